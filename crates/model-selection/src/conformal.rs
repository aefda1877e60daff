//! Intervals and sets that hold the truth with a chosen chance.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Error, Labels, Predict, PredictProba, RealTargets, Result, Saved, Values, check,
};

/// The score that a new row stays within with the chance `coverage` or more.
fn quantile(mut scores: Vec<f64>, coverage: f64) -> Result<f64> {
    check::fraction("coverage", coverage)?;
    check::finite("the predictions", &scores)?;
    // The allowance keeps 0.9 × 10 from rounding up to 10.
    let rank = (((scores.len() + 1) as f64 * coverage - 1e-9).ceil() as usize).max(1);
    if rank > scores.len() {
        let (needed, found) = ((coverage / (1.0 - coverage) - 1e-9).ceil(), scores.len());
        return Err(Error::Data(format!(
            "a coverage of {coverage} needs {needed} calibration rows, and there are {found}"
        )));
    }
    Ok(*scores.select_nth_unstable_by(rank - 1, f64::total_cmp).1)
}

/// A fitted regressor with split-conformal intervals.
///
/// Calibrate it on `n` rows that it was not fitted on. If new rows come from the same source, an
/// interval then holds its target with a chance from `coverage` to `coverage + 1 / (n + 1)`, however
/// poor the model. That is on average over the rows, whose intervals are all equally wide.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::LinearRegression;
/// use wellfit_model_selection::ConformalRegressor;
///
/// let model = LinearRegression::new().fit(&dmatrix![0.0; 2.0], &[0.0, 2.0])?;
/// let model = ConformalRegressor::calibrate(model, &dmatrix![1.0; 2.0; 3.0], &[1.1, 1.5, 3.2], 0.75)?;
/// let [low, high] = model.intervals(&dmatrix![10.0])?[0];
/// assert!((low - 9.5).abs() < 1e-9 && (high - 10.5).abs() < 1e-9);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConformalRegressor<M> {
    /// The regressor.
    pub model: M,
    /// How far an interval reaches to each side of the prediction.
    pub radius: f64,
}

impl<M> ConformalRegressor<M> {
    /// Measures the model's errors. Too few rows for the coverage are an error.
    pub fn calibrate<X: ?Sized, Y: Values + ?Sized>(
        model: M,
        x: &X,
        y: &Y,
        coverage: f64,
    ) -> Result<Self>
    where
        M: Predict<X, Output: Values>,
    {
        let (predicted, y) = (model.predict(x)?, y.values()?);
        let predicted = predicted.values()?;
        check::same_len("targets", predicted.len(), y.len())?;
        let errors = predicted.iter().zip(y.iter()).map(|(own, y)| (own - y).abs()).collect();
        Ok(Self { radius: quantile(errors, coverage)?, model })
    }

    /// The lower and upper end for each row.
    pub fn intervals<X: ?Sized>(&self, x: &X) -> Result<Vec<[f64; 2]>>
    where
        M: Predict<X, Output: Values>,
    {
        let round = |centre: &f64| [centre - self.radius, centre + self.radius];
        Ok(self.model.predict(x)?.values()?.iter().map(round).collect())
    }
}

/// A fitted classifier with split-conformal sets of classes.
///
/// A set has the classes whose probability reaches a threshold, and holds the true one with a chance
/// of at least `coverage`, on the terms of [`ConformalRegressor`]. A row that looks like no class
/// may get an empty set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConformalClassifier<M> {
    /// The classifier.
    pub model: M,
    /// The least probability of a class in a set.
    pub threshold: f64,
}

impl<M> ConformalClassifier<M> {
    /// Measures the probabilities of the true classes. Too few rows for the coverage are an error,
    /// and so is a class that the model does not know, since no set could hold it.
    pub fn calibrate<X: ?Sized, Y: Labels + ?Sized>(
        model: M,
        x: &X,
        y: &Y,
        coverage: f64,
    ) -> Result<Self>
    where
        M: PredictProba<X, Label = Y::Label>,
    {
        let found = model.predict_proba(x)?;
        let codes = <wellfit_core::Classification as wellfit_core::Encodes<Y>>::encode_like(
            &found.classes,
            y,
        )?;
        check::same_len("labels", found.values.nrows(), codes.len())?;
        let doubt = |(row, &code): (usize, &u32)| -found.values[(row, code as usize)];
        Ok(Self {
            threshold: -quantile(codes.iter().enumerate().map(doubt).collect(), coverage)?,
            model,
        })
    }

    /// The set of each row, likeliest class first.
    pub fn sets<X: ?Sized>(&self, x: &X) -> Result<Vec<Vec<M::Label>>>
    where
        M: PredictProba<X>,
    {
        let found = self.model.predict_proba(x)?;
        let set = |row: usize| {
            let chance = |code: u32| found.values[(row, code as usize)];
            let mut codes: Vec<u32> = (0..found.classes.len() as u32).collect();
            codes.retain(|&code| chance(code) >= self.threshold);
            codes.sort_by(|&a, &b| chance(b).total_cmp(&chance(a)));
            found.classes.decode(codes)
        };
        Ok((0..found.values.nrows()).map(set).collect())
    }
}

impl<M: Saved> Saved for ConformalRegressor<M> {
    fn tag() -> String {
        format!("conformal-intervals({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        check::invariant(
            (0.0..f64::INFINITY).contains(&self.radius),
            "its radius is out of range",
        )?;
        self.model.validate()
    }
}

impl<M: Saved> Saved for ConformalClassifier<M> {
    fn tag() -> String {
        format!("conformal-sets({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        check::invariant(self.threshold.is_finite(), "its threshold is not finite")?;
        self.model.validate()
    }
}
