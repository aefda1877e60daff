//! Inputs
