//! Reading and rearranging the columns of any input.

use std::borrow::Cow;

use wellfit_core::nalgebra_sparse::{CooMatrix, CsrMatrix};
use wellfit_core::{Error, Feature, Float, Frame, Layout, Result, Rows, Schema, check};
use wellfit_data::{Column, Table};

/// Owned rows whose columns can be read and rearranged: a [`Table`], a dense or sparse [`Frame`],
/// which is what any matrix is copied to, or a list of texts, which is one column.
///
/// Methods may panic if a column or row is out of range.
pub trait Columns: Rows<Owned = Self> + Clone + Send {
    /// The names of the columns.
    fn column_names(&self) -> Vec<String>;

    /// The same rows, with column `col` of row `i` taken from row `from[i]`.
    fn with_column_from(&self, col: usize, from: &[usize]) -> Result<Self>;

    /// Only these columns.
    fn keep_columns(&self, cols: &[usize]) -> Result<Self>;

    /// The same rows with more named columns of numbers.
    fn with_numbers(&self, columns: Vec<(String, Vec<f64>)>) -> Result<Self>;

    /// These columns as a table.
    fn to_table(&self, cols: &[usize]) -> Result<Table>;

    /// The number of values that each column stores, if the rows are sparse.
    fn stored(&self) -> Option<Vec<usize>> {
        None
    }
}

impl Columns for Table {
    fn column_names(&self) -> Vec<String> {
        self.names().to_vec()
    }

    fn with_column_from(&self, col: usize, from: &[usize]) -> Result<Self> {
        let name = &self.names()[col];
        self.without([name])?.with(name, self.column(name)?.take(from))?.select(self.names())
    }

    fn keep_columns(&self, cols: &[usize]) -> Result<Self> {
        self.select(cols.iter().map(|&col| &self.names()[col]))
    }

    fn with_numbers(&self, columns: Vec<(String, Vec<f64>)>) -> Result<Self> {
        columns.into_iter().try_fold(self.clone(), |table, (name, values)| table.with(name, values))
    }

    fn to_table(&self, cols: &[usize]) -> Result<Table> {
        self.keep_columns(cols)
    }
}

/// Where a new column's values come from.
enum Source<'a> {
    Own(usize),
    Moved(usize, &'a [usize]),
    New(Vec<f64>),
}

/// A frame with the rows and the storage of `x`, and the columns of `sources`.
fn rebuild<F: Float>(x: &Frame<F>, sources: &[Source<'_>], schema: Schema) -> Result<Frame<F>> {
    let rows = x.n_rows();
    let Some(sparse) = x.as_sparse() else {
        let (view, mut values) = (x.view()?, Vec::with_capacity(rows * sources.len()));
        for source in sources {
            match *source {
                Source::Own(col) => values.extend((0..rows).map(|row| view.get(row, col))),
                Source::Moved(col, from) => {
                    values.extend(from.iter().map(|&row| view.get(row, col)))
                }
                Source::New(ref new) => values.extend(new.iter().map(|&value| F::of(value))),
            }
        }
        return Frame::dense(values, rows, Layout::ColumnMajor, schema);
    };
    let (columns, mut out) = (sparse.transpose(), CooMatrix::new(rows, sources.len()));
    for (to, source) in sources.iter().enumerate() {
        let mut push = |row: usize, value: F| {
            if value.as_f64() != 0.0 {
                out.push(row, to, value);
            }
        };
        match *source {
            Source::Own(col) => {
                let column = columns.row(col);
                column
                    .col_indices()
                    .iter()
                    .zip(column.values())
                    .for_each(|(&row, &v)| push(row, v));
            }
            Source::Moved(col, from) => (0..rows)
                .for_each(|row| push(row, columns.index_entry(col, from[row]).into_value())),
            Source::New(ref new) => (0..rows).for_each(|row| push(row, F::of(new[row]))),
        }
    }
    Frame::from(CsrMatrix::from(&out)).with_schema(schema)
}

impl<F: Float> Columns for Frame<F> {
    fn column_names(&self) -> Vec<String> {
        self.schema().names()
    }

    fn with_column_from(&self, col: usize, from: &[usize]) -> Result<Self> {
        check::same_len("rows", self.n_rows(), from.len())?;
        let source = |own| if own == col { Source::Moved(col, from) } else { Source::Own(own) };
        rebuild(self, &(0..self.n_cols()).map(source).collect::<Vec<_>>(), self.schema().clone())
    }

    fn keep_columns(&self, cols: &[usize]) -> Result<Self> {
        let sources: Vec<Source<'_>> = cols.iter().map(|&col| Source::Own(col)).collect();
        rebuild(self, &sources, cols.iter().map(|&col| self.schema().feature(col)).collect())
    }

    fn with_numbers(&self, columns: Vec<(String, Vec<f64>)>) -> Result<Self> {
        let own = |col| (self.schema().feature(col), Source::Own(col));
        let (mut features, mut sources): (Vec<_>, Vec<_>) = (0..self.n_cols()).map(own).unzip();
        for (name, values) in columns {
            check::same_len("rows in the new column", self.n_rows(), values.len())?;
            features.push(Feature::numeric(name));
            sources.push(Source::New(values));
        }
        rebuild(self, &sources, features.into_iter().collect())
    }

    fn to_table(&self, cols: &[usize]) -> Result<Table> {
        let mut kept = self.keep_columns(cols)?;
        if kept.as_sparse().is_some() {
            kept = Frame::from(kept.to_matrix()).with_schema(kept.schema().clone())?;
        }
        Table::from_features(&kept)
    }

    fn stored(&self) -> Option<Vec<usize>> {
        let (sparse, mut counts) = (self.as_sparse()?, vec![0; self.n_cols()]);
        sparse.col_indices().iter().for_each(|&col| counts[col] += 1);
        Some(counts)
    }
}

impl<T: AsRef<str> + Clone + Send + Sync> Columns for Vec<T> {
    fn column_names(&self) -> Vec<String> {
        vec!["text".into()]
    }

    fn with_column_from(&self, _: usize, from: &[usize]) -> Result<Self> {
        Ok(self.take_rows(from))
    }

    fn keep_columns(&self, cols: &[usize]) -> Result<Self> {
        check::same_len("columns", 1, cols.len()).map(|()| self.clone())
    }

    fn with_numbers(&self, _: Vec<(String, Vec<f64>)>) -> Result<Self> {
        Err(Error::data("a list of texts has no room for more columns"))
    }

    fn to_table(&self, cols: &[usize]) -> Result<Table> {
        let texts = Column::from(self.iter().map(T::as_ref).collect::<Vec<&str>>());
        Table::new().with("text", texts)?.keep_columns(cols)
    }
}

/// The index of the named column. The error lists the closest names.
pub(crate) fn position(names: &[String], name: &str) -> Result<usize> {
    let unknown = || Table::unknown_column(name, names.iter().map(String::as_str));
    names.iter().position(|own| own == name).ok_or_else(unknown)
}

/// At most `most` of the rows, drawn at random.
pub(crate) fn sample<X: Rows + ?Sized>(x: &X, most: usize, seed: u64) -> Cow<'_, X::Owned> {
    if x.n_rows() <= most {
        return x.as_owned();
    }
    Cow::Owned(x.take_rows(&wellfit_core::random::permutation(x.n_rows(), seed)[..most]))
}
