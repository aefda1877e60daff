//! Selectors that judge each column alone.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyMatrix, Dataset, Features, Fit, Labels, Result, Schema, Targets, Values, View, check,
};
use wellfit_core_linalg::{Design, Moments, column_moments, parallel};

use super::{SelectorModel, best, check_count, selector};

/// The sum of squares, or 0 if it is only the rounding of a constant.
fn spread(m: &Moments) -> f64 {
    if m.scatter <= m.weight * (4.0 * f64::EPSILON * m.mean).powi(2) { 0.0 } else { m.scatter }
}

/// Drops the columns whose variance is not above `threshold`; by default, the constant ones.
///
/// It takes one pass, passes over missing values, and counts weights as repeated rows. Infinite
/// values, and keeping no column, are errors.
///
/// ```
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
/// use wellfit_preprocessing::VarianceThreshold;
///
/// let model = VarianceThreshold::new().fit_unsupervised(&dmatrix![0.1, 1.0; 0.1, 2.0; 0.1, 3.0])?;
/// assert_eq!(model.kept(), [1]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct VarianceThreshold {
    /// The largest variance that is dropped; at least 0.
    pub threshold: f64,
}

impl VarianceThreshold {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { threshold: f64 }
}

selector!(VarianceThreshold, |_settings, later| later);

impl<X: Features + ?Sized, Y: ?Sized> Fit<X, Y> for VarianceThreshold {
    type Model = SelectorModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<SelectorModel> {
        check::non_negative("threshold", self.threshold)?;
        data.check()?;
        let input = data.x.features()?;
        let (x, schema) = (input.matrix()?, input.schema());
        let moments = column_moments(x, data.weights);
        if !moments.iter().all(|m| m.mean.is_finite() && m.scatter.is_finite()) {
            return Err(schema.blame(x, true));
        }
        let variances: Vec<f64> =
            moments.iter().map(|m| spread(m) / m.weight.max(f64::MIN_POSITIVE)).collect();
        let kept = (0..variances.len()).filter(|&col| variances[col] > self.threshold).collect();
        SelectorModel::new(&schema, kept, variances)
    }
}

/// How much a column alone says of the targets `Y`. Implement it for a score of your own.
pub trait ColumnScore<Y: ?Sized> {
    /// A score for each of the finite columns `x`; higher is better.
    fn scores(
        &self,
        x: AnyMatrix<'_>,
        schema: &Schema,
        y: &Y,
        weights: Option<&[f64]>,
    ) -> Result<Vec<f64>>;
}

/// For a numeric target: the F statistic of a straight line through each column.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Correlation;

/// For classes: the F statistic of the differences between their means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Anova;

/// For classes and counts: χ² of each class's total against its share. Negative values are errors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChiSquared;

/// The F statistic of a fit with `terms` terms that explains part of a column's `total` squares.
fn f_statistic(explained: f64, total: &Moments, terms: f64) -> f64 {
    let freedom = (total.weight - terms - 1.0).max(1.0);
    let share = if spread(total) > 0.0 && explained > 0.0 {
        (explained / total.scatter).min(1.0)
    } else {
        0.0
    };
    share / (1.0 - share) * freedom / terms
}

impl<Y: Values + ?Sized> ColumnScore<Y> for Correlation {
    fn scores(
        &self,
        x: AnyMatrix<'_>,
        _: &Schema,
        y: &Y,
        weights: Option<&[f64]>,
    ) -> Result<Vec<f64>> {
        let y = y.values()?;
        let target = column_moments(View::padded(&y, y.len(), 1, 1).erase(), weights)[0];
        let centred = |(row, y): (usize, &f64)| {
            weights.map_or(1.0, |weights| weights[row]) * (y - target.mean)
        };
        let products = Design::new(x, weights, true)
            .combine(&y.iter().enumerate().map(centred).collect::<Vec<_>>());
        let explained = |product: f64| {
            if spread(&target) > 0.0 { product / target.scatter * product } else { 0.0 }
        };
        Ok(column_moments(x, weights)
            .iter()
            .zip(products)
            .map(|(m, product)| f_statistic(explained(product), m, 1.0))
            .collect())
    }
}

/// The moments of all rows, the number of classes, and for each column the sum over the classes of
/// their weight times their mean's squared distance from the overall one.
fn between_classes<Y: Labels + ?Sized>(
    x: AnyMatrix<'_>,
    y: &Y,
    weights: Option<&[f64]>,
) -> Result<(Vec<Moments>, usize, Vec<f64>)> {
    let (mut classes, mut codes) = y.encode()?;
    classes.retain_weighted(&mut codes, weights);
    classes.require_two()?;
    let all = column_moments(x, weights);
    let mut between = vec![0.0; all.len()];
    for class in 0..classes.len() as u32 {
        let own = parallel::map(codes.len(), 1, |row| {
            weights.map_or(1.0, |w| w[row]) * f64::from(codes[row] == class)
        });
        for (sum, (own, all)) in
            between.iter_mut().zip(column_moments(x, Some(&own)).iter().zip(&all))
        {
            *sum += own.weight * (own.mean - all.mean).powi(2);
        }
    }
    Ok((all, classes.len(), between))
}

impl<Y: Labels + ?Sized> ColumnScore<Y> for Anova {
    fn scores(
        &self,
        x: AnyMatrix<'_>,
        _: &Schema,
        y: &Y,
        weights: Option<&[f64]>,
    ) -> Result<Vec<f64>> {
        let (all, classes, between) = between_classes(x, y, weights)?;
        Ok(all
            .iter()
            .zip(between)
            .map(|(m, between)| f_statistic(between, m, classes as f64 - 1.0))
            .collect())
    }
}

impl<Y: Labels + ?Sized> ColumnScore<Y> for ChiSquared {
    fn scores(
        &self,
        x: AnyMatrix<'_>,
        schema: &Schema,
        y: &Y,
        weights: Option<&[f64]>,
    ) -> Result<Vec<f64>> {
        if let Some((row, col, value)) = x.find(|value| value < 0.0) {
            return Err(schema.error_at(
                row,
                col,
                format_args!("{value} is below 0, and χ² needs counts"),
            ));
        }
        let (all, _, between) = between_classes(x, y, weights)?;
        Ok(all
            .iter()
            .zip(between)
            .map(|(m, between)| if m.mean > 0.0 { between / m.mean } else { 0.0 })
            .collect())
    }
}

/// Keeps the `k` columns with the best score: [`Correlation`], [`Anova`], [`ChiSquared`] or your own.
///
/// It is quick, and blind to columns that only matter together or that repeat each other. Put it
/// in the pipeline: selecting on all rows first makes cross-validation far too hopeful.
///
/// It takes a pass for each class. A constant column scores 0. Missing or infinite values, and a
/// `k` above the number of columns, are errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_preprocessing::{Anova, SelectBest};
///
/// let x = dmatrix![1.0, 0.1; 2.0, 0.2; 1.0, 5.1; 2.0, 5.2];
/// assert_eq!(SelectBest::new(1, Anova).fit(&x, &["a", "a", "b", "b"])?.kept(), [1]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SelectBest<S> {
    /// How many columns to keep.
    pub k: usize,
    /// What to judge them by.
    pub score: S,
}

impl<S> SelectBest<S> {
    /// Keeps the `k` best by `score`.
    pub fn new(k: usize, score: S) -> Self {
        Self { k, score }
    }
}

selector!(SelectBest<S>, |_settings, later| later);

impl<X: Features + ?Sized, Y: Targets + ?Sized, S: ColumnScore<Y>> Fit<X, Y> for SelectBest<S> {
    type Model = SelectorModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<SelectorModel> {
        data.check_supervised()?;
        let input = data.x.features()?;
        let (x, schema) = (input.matrix()?, input.schema());
        check_count("k", self.k, x.n_cols())?;
        schema.check_finite(x)?;
        let scores = self.score.scores(x, &schema, data.y, data.weights)?;
        check::same_len("scores", x.n_cols(), scores.len())?;
        if scores.iter().any(|score| score.is_nan()) {
            return Err(schema.blame(x, false));
        }
        SelectorModel::new(&schema, best(&scores, self.k), scores)
    }
}
