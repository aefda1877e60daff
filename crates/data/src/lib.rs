//! Typed tables; CSV, Parquet, npy, IDX and libsvm files; Arrow batches; and small data sets.
//!
//! ```
//! use wellfit_data::{ColumnType, Table};
//!
//! let table = Table::parse_csv("Sales 2024\n\nshop;revenue;opened\nA;1.234,5;31.01.2020\nB;NA;\n")?;
//! assert_eq!(table.column("revenue")?.numbers().unwrap()[0], 1234.5);
//! assert_eq!(table.column("opened")?.kind(), ColumnType::Date);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

#[cfg(feature = "arrow")]
mod arrow;
mod column;
#[cfg(feature = "csv")]
mod csv;
#[cfg(feature = "datasets")]
pub mod datasets;
#[cfg(feature = "csv")]
mod file;
#[cfg(feature = "idx")]
mod idx;
mod learning;
mod libsvm;
#[cfg(feature = "npy")]
mod npy;
#[cfg(feature = "parquet")]
mod parquet;
mod parse;
mod record;
mod table;
mod unpack;
mod value;

#[cfg(feature = "arrow")]
pub use arrow_array;
pub use column::{Column, TextColumn};
#[cfg(feature = "csv")]
pub use csv::{CsvBatches, CsvReader, CsvWriter};
#[cfg(feature = "csv")]
pub use file::{LabelledFile, TableFile};
#[cfg(feature = "idx")]
pub use idx::Idx;
pub use learning::Tabular;
pub use libsvm::{LibsvmData, LibsvmReader};
#[cfg(feature = "npy")]
pub use npy::{Npy, write_npy, write_npy_vector};
#[cfg(feature = "parquet")]
pub use parquet::{ParquetBatches, ParquetReader};
pub use parse::{DateOrder, DecimalMark};
pub use record::Record;
pub use table::Table;
pub use value::{Calendar, ColumnType, Value};
