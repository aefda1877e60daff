//! The model of every scaler.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyFrame, AnyMatrix, Feature, Features, Float, Frame, Kind, Result, Saved, Schema, check,
};
use wellfit_core_linalg::{Moments, map_columns};

use crate::numeric::{Sample, in_float_of, numeric_model};
use crate::sparse::map_entries;

/// What a scaler needs in order to learn from more rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Summary {
    None,
    Moments(Vec<Moments>),
    Ranges(Vec<(f64, f64)>),
}

/// A fitted scaler: `(x − center) / scale + base` for each column. Missing values stay missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScalerModel {
    inputs: Schema,
    outputs: Schema,
    centers: Vec<f64>,
    scales: Vec<f64>,
    base: f64,
    pub(crate) summary: Summary,
}

impl ScalerModel {
    /// `columns` gives each column's center and scale.
    pub(crate) fn new(
        sample: Sample<'_>,
        columns: impl Iterator<Item = (f64, f64)>,
        base: f64,
        summary: Summary,
    ) -> Result<Self> {
        let (centers, scales): (Vec<f64>, Vec<f64>) = columns.unzip();
        if !centers.iter().chain(&scales).all(|value| value.is_finite()) {
            return Err(sample.schema.blame(sample.x, true));
        }
        let inputs = sample.schema.clone();
        let output = |col: usize| {
            let untouched = (centers[col], scales[col], base) == (0.0, 1.0, 0.0);
            let kind = if untouched && *inputs.kind(col) == Kind::Indicator {
                Kind::Indicator
            } else {
                Kind::Numeric
            };
            Feature { name: inputs.name(col).into(), kind }
        };
        let outputs = if let Schema::Named(_) = inputs {
            (0..inputs.len()).map(output).collect()
        } else {
            inputs.clone()
        };
        Ok(Self { inputs, outputs, centers, scales, base, summary })
    }

    /// What is subtracted from each column.
    pub fn centers(&self) -> &[f64] {
        &self.centers
    }

    /// What each column is then divided by.
    pub fn scales(&self) -> &[f64] {
        &self.scales
    }

    /// What is then added.
    pub fn base(&self) -> f64 {
        self.base
    }

    /// Turns scaled rows back into their first units.
    pub fn inverse_transform<X: Features + ?Sized>(&self, x: &X) -> Result<Frame<X::Float>> {
        self.unapply(x.features_like(&self.outputs)?.matrix()?).map(Float::restore)
    }

    fn map(
        &self,
        x: AnyMatrix<'_>,
        schema: &Schema,
        map: impl Fn(f64, f64, f64) -> f64 + Sync,
    ) -> Result<AnyFrame> {
        let Self { centers, scales, .. } = self;
        match x {
            AnyMatrix::Dense(x) => map_columns(x, schema.clone(), [centers, scales], map),
            _ => in_float_of!(
                x,
                map_entries(x, schema.clone(), |col, value| map(value, centers[col], scales[col]))
            ),
        }
    }

    fn unapply(&self, x: AnyMatrix<'_>) -> Result<AnyFrame> {
        let base = self.base;
        self.map(x, &self.inputs, move |x, center, scale| (x - base) * scale + center)
    }

    fn apply(&self, x: AnyMatrix<'_>) -> Result<AnyFrame> {
        let base = self.base;
        self.map(x, &self.outputs, move |x, center, scale| scaled(x, center, scale, base))
    }

    fn apply_row<F: Float>(&self, row: &[F], out: &mut Vec<F>) {
        let cells = row.iter().zip(self.centers.iter().zip(&self.scales));
        out.extend(
            cells.map(|(x, (&center, &scale))| F::of(scaled(x.as_f64(), center, scale, self.base))),
        );
    }
}

#[inline(always)]
fn scaled(x: f64, center: f64, scale: f64, base: f64) -> f64 {
    (x - center) / scale + base
}

numeric_model!(ScalerModel);

impl Saved for ScalerModel {
    fn tag() -> String {
        "scaler".into()
    }

    fn validate(&self) -> Result<()> {
        let p = self.inputs.len();
        let summarised = match &self.summary {
            Summary::None => p,
            Summary::Moments(all) => all.len(),
            Summary::Ranges(all) => all.len(),
        };
        let lens = [self.outputs.len(), self.centers.len(), self.scales.len(), summarised];
        check::invariant(p > 0 && lens == [p; 4], "its scales do not match its columns")?;
        let finite = self
            .centers
            .iter()
            .chain(&self.scales)
            .chain([&self.base])
            .all(|value| value.is_finite());
        check::invariant(finite && !self.scales.contains(&0.0), "a scale is 0 or not finite")
    }
}
