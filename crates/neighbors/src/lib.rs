//! Exact nearest neighbours for wellfit.
