//! Parquet files.

use std::fs::File;
use std::path::{Path, PathBuf};

use arrow_array::{RecordBatch, RecordBatchReader};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use wellfit_core::{Error, Limits, Result, check};

use crate::{ColumnType, Table, arrow};

/// Reads Parquet files, whole or in batches. Types map as in [`Table::from_arrow`].
///
/// ```
/// use wellfit_data::{ParquetReader, Table};
///
/// let path = std::env::temp_dir().join("wellfit-sizes.parquet");
/// Table::new().with("id", vec!["a", "b", "c"])?.with("size", vec![1.0, 2.0, 3.0])?.write_parquet(&path)?;
/// let mut batches = ParquetReader::new().columns(["size"]).batches(&path, 2)?;
/// assert_eq!(batches.next().unwrap()?, Table::new().with("size", vec![1.0, 2.0])?);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ParquetReader {
    columns: Option<Vec<String>>,
    limits: Limits,
}

fn damaged(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::Format(format!("{} is not a whole Parquet file: {problem}", path.display()))
}

impl ParquetReader {
    /// A reader of all columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads only these columns, in the file's order.
    pub fn columns<S: Into<String>>(self, names: impl IntoIterator<Item = S>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the largest table, in bytes.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Reads the whole file.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Table> {
        self.batches(path, usize::MAX)?.next().unwrap_or_else(|| Ok(Table::new()))
    }

    /// Reads the file as tables of up to `rows` rows, so that it need not fit in memory. A file
    /// without rows gives one empty table.
    pub fn batches(&self, path: impl AsRef<Path>, rows: usize) -> Result<ParquetBatches> {
        check::at_least("rows", rows, 1)?;
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::io(path, error))?;
        let builder =
            ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| damaged(path, error))?;
        let names = || builder.schema().fields().iter().map(|field| field.name().as_str());
        let position = |name: &String| {
            names().position(|own| own == name).ok_or_else(|| Table::unknown_column(name, names()))
        };
        let kept: Vec<usize> = match &self.columns {
            Some(columns) => columns.iter().map(position).collect::<Result<_>>()?,
            // pandas stores its row numbers like this once rows have been picked or shuffled.
            None => (0..)
                .zip(names())
                .filter(|pair| !pair.1.starts_with("__index_level_"))
                .map(|pair| pair.0)
                .collect(),
        };
        let rows = rows.min(builder.metadata().file_metadata().num_rows().max(1) as usize);
        self.limits.check_matrix::<f64>("the table", rows, kept.len())?;
        let mask = ProjectionMask::roots(builder.parquet_schema(), kept);
        let reader = builder
            .with_projection(mask)
            .with_batch_size(rows)
            .build()
            .map_err(|error| damaged(path, error))?;
        let empty = Some(RecordBatch::new_empty(reader.schema()));
        Ok(ParquetBatches { path: path.into(), reader: Some(reader), empty, kinds: Vec::new() })
    }
}

/// The tables of a Parquet file, from [`ParquetReader::batches`]. An error ends them.
pub struct ParquetBatches {
    path: PathBuf,
    reader: Option<ParquetRecordBatchReader>,
    /// What to give if there is no first batch.
    empty: Option<RecordBatch>,
    kinds: Vec<ColumnType>,
}

impl Iterator for ParquetBatches {
    type Item = Result<Table>;

    fn next(&mut self) -> Option<Result<Table>> {
        let batch = self.reader.as_mut()?.next().or(self.empty.take().map(Ok))?;
        let table = batch
            .map_err(|error| damaged(&self.path, error))
            .and_then(|batch| arrow::table(&batch, &mut self.kinds));
        self.reader = self.reader.take().filter(|_| table.is_ok());
        Some(table)
    }
}

impl Table {
    /// Reads all columns of a Parquet file.
    pub fn read_parquet(path: impl AsRef<Path>) -> Result<Self> {
        ParquetReader::new().read(path)
    }

    /// Writes a Parquet file with the types of [`to_arrow`](Self::to_arrow), replacing any file
    /// there atomically.
    pub fn write_parquet(&self, path: impl AsRef<Path>) -> Result<()> {
        let batch = self.to_arrow()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let bytes = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties))
            .and_then(|mut writer| writer.write(&batch).and_then(|()| writer.into_inner()))
            .map_err(Error::data)?;
        wellfit_persist::write_atomically(path.as_ref(), |out| out.write_all(&bytes))
    }
}
