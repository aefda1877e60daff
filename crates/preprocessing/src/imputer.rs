//! Filling in missing values.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyFrame, AnyMatrix, Complexity, Feature, Float, Frame, Kind, Layout, Result, Saved, Schema,
    View, check, with_view,
};
use wellfit_core_linalg::{column_moments, map_columns};

use crate::numeric::{Sample, numeric_model, numeric_step};
use crate::order::{Present, each_column};

/// What replaces a missing value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Fill {
    /// The column's mean.
    #[default]
    Mean,
    /// The column's median.
    Median,
    /// The column's most frequent value; the least of those that tie.
    MostFrequent,
    /// This finite number.
    Constant(f64),
}

/// Replaces missing values (NaN) by a statistic of their column's training rows.
///
/// | Setting | Default | Meaning |
/// |---|---|---|
/// | `fill` | Mean | See [`Fill`]. Categorical columns take their most frequent value instead of a mean or median |
/// | `indicators` | `false` | Add a 0/1 column for each column that had missing values in training |
///
/// A column without any values is filled with 0, where scikit-learn drops it. Infinite values and
/// sparse input are errors. Weights count as repeated rows. The mean takes one pass, and the most
/// frequent value a sort of each column.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::dmatrix};
/// use wellfit_preprocessing::Imputer;
///
/// let x = dmatrix![1.0; f64::NAN; 5.0];
/// let filled = Imputer::new().indicators(true).fit_unsupervised(&x)?.transform(&x)?;
/// assert_eq!(filled.to_matrix(), dmatrix![1.0, 0.0; 3.0, 1.0; 5.0, 0.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Imputer {
    /// What replaces a missing value.
    pub fill: Fill,
    /// Whether to add columns that mark where values were missing.
    pub indicators: bool,
}

/// The column that marks the missing values of `name`.
pub(crate) fn missing_flag(name: &str) -> Feature {
    Feature { name: format!("{name} (missing)"), kind: Kind::Indicator }
}

impl Imputer {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { fill: Fill, indicators: bool }

    fn learn(&self, sample: Sample<'_>) -> Result<ImputerModel> {
        let x = crate::numeric::dense(sample.x, "`Imputer`")?;
        let (Sample { schema, weights, .. }, p) = (sample, sample.x.n_cols());
        let categorical = |col: usize| matches!(schema.kind(col), Kind::Categorical(_));
        let moments = column_moments(x, weights);
        if !moments.iter().all(|m| m.mean.is_finite()) {
            return Err(schema.blame(x, true));
        }
        let statistic = |col: usize, mut values: Present| match self.fill {
            Fill::Mean if !categorical(col) => moments[col].mean,
            Fill::Median if !categorical(col) => values.quantile(0.5).unwrap_or(0.0),
            _ => values.mode().unwrap_or(0.0),
        };
        let fills = match self.fill {
            Fill::Constant(value) => check::setting(value.is_finite(), "fill", value, "finite")
                .map(|()| vec![value; p])?,
            Fill::Mean if !(0..p).any(categorical) => moments.iter().map(|m| m.mean).collect(),
            _ => each_column(sample, statistic)?,
        };
        let mut gaps = vec![false; p];
        for row in
            (0..x.n_rows()).filter(|&row| self.indicators && weights.is_none_or(|w| w[row] > 0.0))
        {
            with_view!(x, x => gaps.iter_mut().enumerate().for_each(|(col, gap)| *gap |= x.get(row, col).as_f64().is_nan()));
        }
        let flagged: Vec<usize> = (0..p).filter(|&col| gaps[col]).collect();
        let output = |col: usize| {
            let codes =
                if let Kind::Categorical(levels) = schema.kind(col) { levels.len() } else { 2 };
            let keeps_kind = fills[col].fract() == 0.0 && (0.0..codes as f64).contains(&fills[col]);
            if keeps_kind { schema.feature(col) } else { Feature::numeric(schema.name(col)) }
        };
        let outputs = match schema {
            Schema::Unnamed(_) if flagged.is_empty() => schema.clone(),
            _ => (0..p)
                .map(output)
                .chain(flagged.iter().map(|&col| missing_flag(&schema.name(col))))
                .collect(),
        };
        Ok(ImputerModel { inputs: schema.clone(), outputs, fills, flagged })
    }
}

numeric_step!(Imputer => ImputerModel, with_matrix);

impl Complexity for Imputer {}

/// A fitted [`Imputer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImputerModel {
    inputs: Schema,
    outputs: Schema,
    fills: Vec<f64>,
    /// The columns that get an indicator.
    flagged: Vec<usize>,
}

#[inline(always)]
fn filled(value: f64, fill: f64) -> f64 {
    if value.is_nan() { fill } else { value }
}

impl ImputerModel {
    /// What replaces a missing value in each column.
    pub fn fills(&self) -> &[f64] {
        &self.fills
    }

    /// The columns that get an indicator of missing values, after all the others.
    pub fn flagged(&self) -> &[usize] {
        &self.flagged
    }

    fn apply(&self, x: AnyMatrix<'_>) -> Result<AnyFrame> {
        let x = crate::numeric::dense(x, "`Imputer`")?;
        if self.flagged.is_empty() {
            return map_columns(x, self.outputs.clone(), [&self.fills; 2], |value, fill, _| {
                filled(value, fill)
            });
        }
        with_view!(x, x => self.apply_flagged(x).map(Into::into))
    }

    fn apply_flagged<F: Float>(&self, x: View<'_, F>) -> Result<Frame<F>> {
        let (mut values, mut buffer) =
            (Vec::with_capacity(x.n_rows() * self.outputs.len()), Vec::new());
        (0..x.n_rows()).for_each(|row| self.apply_row(x.read_row(row, &mut buffer), &mut values));
        if values.iter().any(|value| value.as_f64().is_infinite()) {
            return Err(self.inputs.blame(x.erase(), true));
        }
        Frame::dense(values, x.n_rows(), Layout::RowMajor, self.outputs.clone())
    }

    fn apply_row<F: Float>(&self, row: &[F], out: &mut Vec<F>) {
        out.extend(
            row.iter().zip(&self.fills).map(|(value, &fill)| F::of(filled(value.as_f64(), fill))),
        );
        out.extend(self.flagged.iter().map(|&col| F::of(row[col].as_f64().is_nan().into())));
    }
}

numeric_model!(ImputerModel);

impl Saved for ImputerModel {
    fn tag() -> String {
        "imputer".into()
    }

    fn validate(&self) -> Result<()> {
        let p = self.fills.len();
        let sized = p > 0 && self.inputs.len() == p && self.outputs.len() == p + self.flagged.len();
        let sound = self.flagged.iter().all(|&col| col < p)
            && self.fills.iter().all(|fill| fill.is_finite());
        check::invariant(sized && sound, "its fill values do not match its columns")
    }
}
