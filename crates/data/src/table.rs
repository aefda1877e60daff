//! Named columns of one length.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use wellfit_core::{Error, Result, check};

use crate::{Column, Record, Value};

/// Named, typed columns of one length. Cloning a table, or picking columns, copies no values.
///
/// ```
/// use wellfit_data::Table;
///
/// let table = Table::new()
///     .with("size", vec![1.5, f64::NAN])?
///     .with("colour", vec!["red", "blue"])?;
/// let (features, target) = table.split_target("colour")?;
/// assert_eq!((features.names().len(), target.len()), (1, 2));
/// assert!(table.column("color").unwrap_err().to_string().contains("\"colour\""));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Table {
    pub(crate) header: Arc<Header>,
    pub(crate) columns: Vec<Arc<Column>>,
    pub(crate) n_rows: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Header {
    names: Vec<String>,
    positions: HashMap<String, usize>,
}

impl Table {
    /// A table without columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// The table with one more column. Its name must be new, and its length that of the others.
    pub fn with(self, name: impl Into<String>, column: impl Into<Column>) -> Result<Self> {
        self.with_shared(name.into(), Arc::new(column.into()))
    }

    fn with_shared(mut self, name: String, column: Arc<Column>) -> Result<Self> {
        if self.columns.is_empty() {
            self.n_rows = column.len();
        }
        check::same_len("rows in the new column", self.n_rows, column.len())?;
        let header = Arc::make_mut(&mut self.header);
        if header.positions.insert(name.clone(), header.names.len()).is_some() {
            return Err(Error::Data(format!("two columns are called {name:?}")));
        }
        header.names.push(name);
        self.columns.push(column);
        Ok(self)
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    pub fn n_cols(&self) -> usize {
        self.columns.len()
    }

    /// The names of the columns.
    pub fn names(&self) -> &[String] {
        &self.header.names
    }

    /// Each column with its name.
    pub fn columns(&self) -> impl ExactSizeIterator<Item = (&str, &Column)> {
        self.names().iter().zip(&self.columns).map(|(name, column)| (name.as_str(), &**column))
    }

    /// The index of the column called `name`. The error lists the closest names.
    pub fn position(&self, name: &str) -> Result<usize> {
        let found = self.header.positions.get(name).copied();
        found.ok_or_else(|| Self::unknown_column(name, self.names().iter().map(String::as_str)))
    }

    /// The error for asking for `name` among `names`, with the closest of them.
    pub fn unknown_column<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Error {
        let fold = |name: &str| name.chars().take(100).collect::<String>().to_lowercase();
        let wanted = fold(name);
        let likeness = |other: &str| {
            let other = fold(other);
            strsim::jaro_winkler(&wanted, &other) + 0.5 * f64::from(other.contains(&wanted))
        };
        let mut ranked: Vec<(f64, &str)> = names.map(|other| (likeness(other), other)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let close = ranked.iter().filter(|(likeness, _)| *likeness > 0.75).count();
        let near = ranked.iter().take(if close == 0 { 5 } else { close.min(5) });
        Error::UnknownColumn { name: name.into(), near: near.map(|near| near.1.into()).collect() }
    }

    /// The column called `name`.
    pub fn column(&self, name: &str) -> Result<&Column> {
        Ok(&self.columns[self.position(name)?])
    }

    fn pick(&self, positions: impl IntoIterator<Item = usize>) -> Result<Self> {
        let empty = Self { n_rows: self.n_rows, ..Self::default() };
        positions.into_iter().try_fold(empty, |table, col| {
            table.with_shared(self.names()[col].clone(), self.columns[col].clone())
        })
    }

    fn positions<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Result<Vec<usize>> {
        names.into_iter().map(|name| self.position(name.as_ref())).collect()
    }

    /// The named columns, in that order.
    pub fn select<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Result<Self> {
        self.pick(self.positions(names)?)
    }

    /// All columns but the named ones.
    pub fn without<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Result<Self> {
        let mut kept = vec![true; self.n_cols()];
        self.positions(names)?.into_iter().for_each(|col| kept[col] = false);
        self.pick((0..self.n_cols()).filter(|&col| kept[col]))
    }

    /// The other columns, and the one called `target`.
    pub fn split_target(&self, target: &str) -> Result<(Self, Column)> {
        Ok((self.without([target])?, self.column(target)?.clone()))
    }

    /// The rows of all `tables`, one after another. They must have the same columns, but one
    /// of nothing but missing numbers goes with any type.
    pub fn concat(tables: &[Self]) -> Result<Self> {
        let Some(first) = tables.first() else { return Ok(Self::new()) };
        if tables.iter().any(|table| table.names() != first.names()) {
            return Err(Error::data("the tables do not have the same columns"));
        }
        first.names().iter().enumerate().try_fold(Self::new(), |all, (col, name)| {
            let joined = Column::concat(tables.iter().map(|table| &*table.columns[col]));
            all.with(
                name,
                joined.ok_or_else(|| Error::Data(format!("column {name:?} changes its type")))?,
            )
        })
    }

    /// One row as names and values, which is what a pipeline's `predict_row` takes.
    ///
    /// # Panics
    /// If the row is out of range.
    pub fn row(&self, row: usize) -> Record<'_> {
        self.columns().map(|(name, column)| (name, column.get(row))).collect()
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.n_rows == other.n_rows && self.columns().eq(other.columns())
    }
}

impl std::hash::Hash for Table {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.columns().for_each(|column| column.hash(state));
    }
}

/// The size, then each column's type and first values.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows, {} columns", self.n_rows, self.n_cols())?;
        let width = self.names().iter().map(|name| name.chars().count()).max().unwrap_or(0);
        for (name, column) in self.columns() {
            write!(f, "\n{name:width$}  {:13}", column.kind().to_string(), width = width.min(40))?;
            for value in column.iter().take(5) {
                write!(f, "  {}", if value == Value::Missing { Value::Text("NA") } else { value })?;
            }
        }
        Ok(())
    }
}
