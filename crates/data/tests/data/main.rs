//! The public behaviour of tables and files.

#[cfg(feature = "parquet")]
mod arrow;
mod batches;
mod csv;
mod npy;
mod tables;
