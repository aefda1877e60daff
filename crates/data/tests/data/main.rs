//! The public behaviour of tables and files.

mod csv;
mod npy;
mod tables;
