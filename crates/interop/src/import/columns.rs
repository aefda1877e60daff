//! Turning a caller's values into those that the imported trees test.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Feature, Float, Frame, Layout, Result, Schema, View, check};
use wellfit_core_linalg::parallel;
use wellfit_data::{Column, Table, Tabular, Value};

/// LightGBM takes anything up to this size for zero.
pub(super) const ZERO: f64 = 1e-35_f32 as f64;

/// A library's rule for one column that wellfit's trees do not share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Rule {
    ZeroIsMissing,
    /// Fractions are dropped. Values below `least`, or past `other`, become `other`, which no split
    /// of the file names.
    Category {
        least: f64,
        other: u32,
    },
}

impl Rule {
    fn apply(self, value: f64) -> f64 {
        match self {
            Self::ZeroIsMissing if value.abs() <= ZERO => f64::NAN,
            Self::Category { least, other } if value.is_finite() => {
                f64::from(if value < least { other } else { other.min(value as u32) })
            }
            _ => value,
        }
    }
}

/// The categories of a data frame's column, in the order of their codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Categories {
    Named(Vec<String>),
    /// Why the names cannot be told from the file.
    Lost(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Columns {
    pub(super) rules: BTreeMap<usize, Rule>,
    pub(super) categories: BTreeMap<usize, Categories>,
    /// Whether a category that the data frame lacked is an error, and not missing.
    pub(super) refuses_unseen: bool,
}

/// The columns of a file, which has a name for each or for none.
pub(super) fn schema(count: usize, names: &[impl AsRef<str>]) -> Result<Schema> {
    if names.is_empty() {
        return Ok(Schema::Unnamed(super::stated("columns", count)?));
    }
    check::same_len("column names", count, names.len())?;
    Ok(names.iter().map(|name| Feature::numeric(name.as_ref())).collect())
}

/// LightGBM stores the spaces of a name as underscores.
fn find<'a>(table: &'a Table, name: &str) -> Result<&'a Column> {
    let respelled = || table.columns().find(|(own, _)| own.replace(' ', "_") == name);
    table.column(name).or_else(|error| respelled().map(|found| found.1).ok_or(error))
}

impl Columns {
    /// Runs `body` on the values of `x` that the trees test.
    pub(super) fn with<X: Tabular + ?Sized, T>(
        &self,
        x: &X,
        inputs: &Schema,
        body: impl FnOnce(View<'_, X::Float>) -> Result<T>,
    ) -> Result<T> {
        if x.has_names() {
            return body(self.of_table(&*x.as_table()?, inputs)?.view()?);
        }
        let input = x.features_like(inputs)?;
        let x = input.dense()?;
        if self.rules.is_empty() { body(x) } else { body(self.recoded(x)?.view()?) }
    }

    fn recoded<F: Float>(&self, x: View<'_, F>) -> Result<Frame<F>> {
        let (p, rules): (_, Vec<_>) = (x.n_cols(), self.rules.iter().collect());
        let mut values = vec![F::of(0.0); x.n_rows() * p];
        parallel::Chunks::new(x.n_rows(), p).fill_rows(&mut values, |rows, values| {
            let mut buffer = Vec::new();
            for (row, out) in rows.zip(values.chunks_exact_mut(p)) {
                out.copy_from_slice(x.read_row(row, &mut buffer));
                for &(&col, rule) in &rules {
                    out[col] = F::of(rule.apply(out[col].as_f64()));
                }
            }
            true
        });
        Frame::dense(values, x.n_rows(), Layout::RowMajor, Schema::Unnamed(p))
    }

    pub(super) fn push_row<F: Float>(&self, row: &[F], out: &mut Vec<f64>) {
        out.extend(row.iter().map(|value| value.as_f64()));
        for (&col, rule) in self.rules.range(..row.len()) {
            out[col] = rule.apply(out[col]);
        }
    }

    fn of_table<F: Float>(&self, table: &Table, inputs: &Schema) -> Result<Frame<F>> {
        let columns: Vec<&Column> = match inputs {
            Schema::Named(all) => {
                all.iter().map(|f| find(table, &f.name)).collect::<Result<_>>()?
            }
            Schema::Unnamed(_) => table.columns().map(|(_, column)| column).collect(),
        };
        check::same_len("columns", inputs.len(), columns.len())?;
        let mut values = Vec::with_capacity(table.n_rows() * columns.len());
        for (col, column) in columns.into_iter().enumerate() {
            let text =
                || Error::Data(format!("column {:?} is text, not numbers", inputs.name(col)));
            let numbers = match self.categories.get(&col) {
                Some(Categories::Named(names)) => self.codes(column, names, inputs, col)?.into(),
                Some(Categories::Lost(why)) => {
                    return Err(Error::Data(format!("pass a matrix with category codes: {why}")));
                }
                None => column.numbers().ok_or_else(text)?,
            };
            let rule = self.rules.get(&col);
            values.extend(numbers.iter().map(|&v| F::of(rule.map_or(v, |rule| rule.apply(v)))));
        }
        Frame::dense(values, table.n_rows(), Layout::ColumnMajor, inputs.clone())
    }

    fn codes(
        &self,
        column: &Column,
        names: &[String],
        inputs: &Schema,
        col: usize,
    ) -> Result<Vec<f64>> {
        // A reader may have typed the column, so names are compared as that type spells them.
        let spelled = |name: &String| match Value::parse(name, column.kind()) {
            Some(Value::Missing) | None => name.clone(),
            Some(value) => value.to_string(),
        };
        let known: HashMap<String, u32> = names.iter().map(spelled).zip(0..).collect();
        let text = column.to_text();
        let levels: Vec<_> = text.levels().iter().map(|level| known.get(level)).collect();
        let code = |(row, &level): (usize, &u32)| match levels.get(level as usize) {
            Some(Some(code)) => Ok(f64::from(**code)),
            Some(None) if self.refuses_unseen => {
                let name = &text.levels()[level as usize];
                Err(inputs.error_at(row, col, format_args!("no training row had {name:?}")))
            }
            _ => Ok(f64::NAN),
        };
        text.codes().iter().enumerate().map(code).collect()
    }

    pub(super) fn validate(&self, count: usize) -> Result<()> {
        let within = self.rules.keys().chain(self.categories.keys()).all(|&col| col < count);
        check::invariant(within && count > 0, "its rules do not match its columns")
    }
}
