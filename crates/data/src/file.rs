//! A table in a file of any kind, to be read whole or as a stream.

use std::path::PathBuf;

use wellfit_core::stream::Visit;
use wellfit_core::{Dataset, Result, Rows, Stream};

use crate::{Column, CsvBatches, CsvReader, Table};

/// The values in a batch of a Parquet file.
#[cfg(feature = "parquet")]
const VALUES: usize = 1 << 19;

/// A Parquet file if its name ends in `.parquet` or `.pq`, and else a CSV file, perhaps gzipped.
///
/// It is a [`Stream`] of rows without targets, and [`target`](Self::target) gives one with them.
///
/// ```
/// use wellfit_data::TableFile;
///
/// let path = std::env::temp_dir().join("wellfit-sizes.csv");
/// std::fs::write(&path, "size;colour\n1,5;red\n2;blue\n").unwrap();
/// let file = TableFile::new(&path);
/// assert_eq!(file.batches()?.next().unwrap()?, file.read()?);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TableFile {
    path: PathBuf,
    csv: CsvReader,
    columns: Option<Vec<String>>,
}

/// A [`TableFile`] with one column as its target. Rows without a target are left out.
#[derive(Clone, Debug)]
pub struct LabelledFile {
    file: TableFile,
    target: String,
}

impl TableFile {
    /// The file at `path`. Nothing is read yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), csv: CsvReader::new(), columns: None }
    }

    /// Sets how to read it if it is CSV.
    pub fn csv(self, csv: CsvReader) -> Self {
        Self { csv, ..self }
    }

    /// Keeps only these columns.
    pub fn columns<S: Into<String>>(self, names: impl IntoIterator<Item = S>) -> Self {
        Self { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// The same rows, with the column called `name` as their target.
    pub fn target(self, name: impl Into<String>) -> LabelledFile {
        LabelledFile { file: self, target: name.into() }
    }

    fn is_parquet(&self) -> bool {
        self.path.extension().is_some_and(|found| {
            ["parquet", "pq"].iter().any(|own| found.eq_ignore_ascii_case(own))
        })
    }

    fn kept(&self, table: Result<Table>) -> Result<Table> {
        self.columns.iter().try_fold(table?, |table, names| table.select(names))
    }

    #[cfg(feature = "parquet")]
    fn parquet(&self, whole: bool) -> Result<crate::ParquetBatches> {
        let reader =
            self.columns.iter().fold(crate::ParquetReader::new(), crate::ParquetReader::columns);
        let width = reader
            .batches(&self.path, 1)?
            .next()
            .transpose()?
            .map_or(1, |first| first.n_cols().max(1));
        reader.batches(&self.path, if whole { usize::MAX } else { VALUES.div_ceil(width) })
    }

    #[cfg(not(feature = "parquet"))]
    fn parquet(&self, _: bool) -> Result<std::iter::Empty<Result<Table>>> {
        Err(wellfit_core::Error::data("reading a Parquet file needs wellfit's feature `parquet`"))
    }

    /// Reads all rows.
    pub fn read(&self) -> Result<Table> {
        self.kept(match self.is_parquet() {
            true => self.parquet(true)?.next().unwrap_or_else(|| Ok(Table::new())),
            false => self.csv.read(&self.path),
        })
    }

    /// Reads the rows as tables of a few megabytes, whose columns keep their types.
    pub fn batches(&self) -> Result<impl Iterator<Item = Result<Table>>> {
        let batches: Box<dyn Iterator<Item = Result<Table>>> = match self.is_parquet() {
            true => Box::new(self.parquet(false)?),
            false => Box::new(self.csv.batches(&self.path, CsvBatches::BYTES)?),
        };
        Ok(batches.map(|table| self.kept(table)))
    }
}

impl Stream<Table, ()> for TableFile {
    fn each(&self, visit: Visit<'_, Table, ()>) -> Result<()> {
        self.batches()?.try_for_each(|table| visit(Dataset::unlabelled(&table?)))
    }
}

impl Stream<Table, Column> for LabelledFile {
    fn each(&self, visit: Visit<'_, Table, Column>) -> Result<()> {
        self.file.batches()?.try_for_each(|table| {
            let (mut x, mut y) = table?.split_target(&self.target)?;
            let rows = y.present_rows();
            if rows.len() < y.len() {
                (x, y) = (x.take_rows(&rows), y.take(&rows));
            }
            visit(Dataset::new(&x, &y))
        })
    }
}
