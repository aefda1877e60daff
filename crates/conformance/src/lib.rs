//! The contract of wellfit estimators, as checks
