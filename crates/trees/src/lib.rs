//! Decision trees, forests and boosting for wellfit.
