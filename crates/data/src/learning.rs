//! Tables as features, and columns as targets.

use std::borrow::Cow;
use std::sync::Arc;

use rayon::prelude::*;
use wellfit_core::nalgebra::{Dim, Matrix, RawStorage};
use wellfit_core::{
    Classes, Error, Feature, Features, Float, Frame, Input, Kind, Labels, Layout, RealTargets,
    Result, Rows, Schema, Targets, View, check,
};

use crate::{Column, Table, TextColumn};

impl Rows for Table {
    type Owned = Self;

    fn n_rows(&self) -> usize {
        self.n_rows
    }

    fn take_rows(&self, rows: &[usize]) -> Self {
        let columns = self.columns.par_iter().with_min_len(50_000 / rows.len().max(1) + 1);
        let columns = columns.map(|column| Arc::new(column.take(rows))).collect();
        Self { header: self.header.clone(), columns, n_rows: rows.len() }
    }

    fn as_owned(&self) -> Cow<'_, Self> {
        Cow::Borrowed(self)
    }
}

impl Table {
    /// The columns as a matrix, if they are all numbers or yes/no values.
    pub fn to_frame<F: Float>(&self) -> Result<Frame<F>> {
        let mut values = Vec::with_capacity(self.n_rows * self.n_cols());
        let mut features = Vec::with_capacity(self.n_cols());
        for (name, column) in self.columns() {
            let kind = match column {
                Column::Numeric(_) => Kind::Numeric,
                Column::Bool { .. } => Kind::Indicator,
                other => {
                    return Err(Error::Data(format!(
                        "column {name:?} holds {}; put a `TableEncoder` before this step",
                        other.kind()
                    )));
                }
            };
            values.extend(column.numbers().unwrap_or_default().iter().map(|&value| F::of(value)));
            features.push(Feature { name: name.into(), kind });
        }
        Frame::dense(values, self.n_rows, Layout::ColumnMajor, features.into_iter().collect())
    }

    /// A copy of a dense matrix. Its categorical columns become text.
    pub fn from_features<X: Features + ?Sized>(x: &X) -> Result<Self> {
        let input = x.features()?;
        let (view, schema) = (input.dense()?, input.schema());
        (0..view.n_cols()).try_fold(Self::new(), |table, col| {
            let values = (0..view.n_rows()).map(|row| view.get(row, col).as_f64());
            let Kind::Categorical(levels) = schema.kind(col) else {
                return table.with(schema.name(col), values.collect::<Vec<f64>>());
            };
            let code = |(row, value): (usize, f64)| match value {
                _ if value.is_nan() => Ok(TextColumn::MISSING),
                _ if f64::from(value as u32) == value && (value as usize) < levels.len() => {
                    Ok(value as u32)
                }
                _ => Err(schema.error_at(
                    row,
                    col,
                    format_args!("{value} is not a category's index"),
                )),
            };
            let codes = values.enumerate().map(code).collect::<Result<_>>()?;
            table.with(
                schema.name(col),
                Column::Text(TextColumn { levels: Arc::new(levels.clone()), codes }),
            )
        })
    }
}

impl Features for Table {
    type Float = f64;

    fn features(&self) -> Result<Input<'_, f64>> {
        Ok(Input::Frame(Cow::Owned(self.to_frame()?)))
    }

    fn features_like(&self, fitted: &Schema) -> Result<Input<'_, f64>> {
        let frame = match fitted {
            Schema::Named(features) => self.select(features.iter().map(|f| &f.name))?.to_frame()?,
            Schema::Unnamed(_) => self.to_frame()?,
        };
        fitted.check(frame.schema())?;
        Ok(Input::Frame(Cow::Owned(frame)))
    }
}

/// What encoders take: a [`Table`], or a dense matrix whose columns are read as one.
#[diagnostic::on_unimplemented(message = "`{Self}` is neither a `Table` nor a dense matrix")]
pub trait Tabular: Features {
    /// The columns, with the names `x0`, `x1` and so on if they have none.
    fn as_table(&self) -> Result<Cow<'_, Table>> {
        Table::from_features(self).map(Cow::Owned)
    }

    /// Whether the columns have names of their own, so that their order does not matter.
    fn has_names(&self) -> bool {
        false
    }
}

impl Tabular for Table {
    fn as_table(&self) -> Result<Cow<'_, Table>> {
        Ok(Cow::Borrowed(self))
    }

    fn has_names(&self) -> bool {
        true
    }
}

impl<F: Float> Tabular for Frame<F> {
    fn has_names(&self) -> bool {
        matches!(self.schema(), Schema::Named(_))
    }
}

impl<F: Float> Tabular for View<'_, F> {}

impl<F: Float, R: Dim, C: Dim, S: RawStorage<F, R, C> + Sync> Tabular for Matrix<F, R, C, S> {}

#[cfg(feature = "ndarray")]
impl<F: Float, S: ndarray::Data<Elem = F> + Sync> Tabular for ndarray::ArrayBase<S, ndarray::Ix2> {}

impl Targets for Column {
    type Owned = Self;

    fn n_targets(&self) -> usize {
        self.len()
    }

    fn take_targets(&self, rows: &[usize]) -> Self {
        self.take(rows)
    }
}

fn missing_target(row: usize) -> Error {
    Error::value(row, "the targets", "the value is missing; keep only `Column::present_rows`")
}

impl RealTargets for Column {
    type Shape = Vec<f64>;

    fn values(&self) -> Result<Cow<'_, [f64]>> {
        let values = (self.numbers())
            .ok_or_else(|| Error::data("the target column holds text; use a classifier"))?;
        if let Some(row) = values.iter().position(|value| value.is_nan()) {
            return Err(missing_target(row));
        }
        check::finite("the targets", &values).map(|()| values)
    }
}

/// Labels are the values as [`Column::to_text`] spells them.
impl Labels for Column {
    type Label = String;

    fn encode(&self) -> Result<(Classes<String>, Vec<u32>)> {
        let text = self.to_text();
        if let Some(row) = text.codes.iter().position(|&code| code == TextColumn::MISSING) {
            return Err(missing_target(row));
        }
        let (mut classes, ranks) = Classes::encode(text.levels());
        let mut codes: Vec<u32> = text.codes.iter().map(|&code| ranks[code as usize]).collect();
        classes.retain_weighted(&mut codes, None);
        Ok((classes, codes))
    }
}
