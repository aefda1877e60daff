//! Selectors that ask a model which columns it relies on.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Dataset, Estimator, FeatureWeights, Features, Fit, Frame, Result, Transformer, check,
};
use wellfit_core_linalg::column_moments;

use super::{SelectorModel, best, check_count, selector};

/// Which columns [`SelectByWeights`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Keep {
    /// Those whose weight is at least the mean.
    AboveMean,
    /// Those whose weight is above this. After an L1 penalty, 0 keeps what the model uses.
    Above(f64),
    /// This many, with the largest weights.
    Best(usize),
}

/// The model's weights for one standard deviation of each column of `x`, which have no units.
fn weights_of<X: Features + ?Sized>(
    model: &impl FeatureWeights,
    x: &X,
    row_weights: Option<&[f64]>,
) -> Result<Vec<f64>> {
    let (mut weights, input) = (model.feature_weights(), x.features()?);
    check::same_len("feature weights", input.schema().len(), weights.len())?;
    for (weight, column) in weights.iter_mut().zip(column_moments(input.matrix()?, row_weights)) {
        *weight *= (column.scatter / column.weight.max(f64::MIN_POSITIVE)).sqrt();
    }
    check::finite("the feature weights", &weights).map(|()| weights)
}

/// Fits a model once, and keeps the columns that it relies on most.
///
/// A column's weight is the size of its coefficient times its standard deviation, so its unit
/// matters only through the model's penalty. Cost, errors and row weights are the model's.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::Lasso;
/// use wellfit_preprocessing::{Keep, SelectByWeights};
///
/// let x = dmatrix![-1.0, 1.0; -1.0, -1.0; 1.0, 1.0; 1.0, -1.0];
/// let selector = SelectByWeights::new(Lasso::new().alpha(0.5), Keep::Above(0.0));
/// assert_eq!(selector.fit(&x, &[-1.9, -2.1, 2.1, 1.9])?.kept(), [0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SelectByWeights<E> {
    /// The estimator whose model judges the columns.
    pub estimator: E,
    /// Which to keep.
    pub keep: Keep,
}

impl<E> SelectByWeights<E> {
    /// Keeps these columns of `estimator`'s model.
    pub fn new(estimator: E, keep: Keep) -> Self {
        Self { estimator, keep }
    }
}

selector!(
    SelectByWeights<E>,
    |settings, later| later && settings.estimator.takes_sparse(false),
    Estimator
);

impl<X: Features + ?Sized, Y: ?Sized, E: Fit<X, Y, Model: FeatureWeights>> Fit<X, Y>
    for SelectByWeights<E>
{
    type Model = SelectorModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<SelectorModel> {
        let schema = data.x.features()?.schema();
        match self.keep {
            Keep::AboveMean => {}
            Keep::Above(least) => check::non_negative("keep", least)?,
            Keep::Best(count) => check_count("keep", count, schema.len())?,
        }
        let weights = weights_of(&self.estimator.fit_dataset(data)?, data.x, data.weights)?;
        // Equal weights must not all fall below their rounded mean.
        let mean = weights.iter().sum::<f64>() / weights.len() as f64 * (1.0 - 1e-12);
        let kept = match self.keep {
            Keep::AboveMean => (0..weights.len()).filter(|&col| weights[col] > mean).collect(),
            Keep::Above(least) => (0..weights.len()).filter(|&col| weights[col] > least).collect(),
            Keep::Best(count) => best(&weights, count),
        };
        SelectorModel::new(&schema, kept, weights)
    }
}

/// Fits a model, drops the columns that it relies on least, and repeats until `k` are left (Guyon
/// et al., 2002). Unlike one fit, it notices when a column's twin has gone.
///
/// Each round drops the share `step` of the remaining columns, and at least one; `step` is from 0
/// to below 1, and 0.1 by default. A column's score is the number of rounds that it survived.
/// Otherwise it behaves as [`SelectByWeights`] does.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::DMatrix};
/// use wellfit_linear_models::Ridge;
/// use wellfit_preprocessing::RecursiveElimination;
///
/// let x = DMatrix::from_fn(30, 5, |i, j| ((i * (j + 1)) as f64).sin());
/// let y: Vec<f64> = x.row_iter().map(|row| row[1] - 2.0 * row[3]).collect();
/// assert_eq!(RecursiveElimination::new(Ridge::new(), 2).fit(&x, &y)?.kept(), [1, 3]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecursiveElimination<E> {
    /// The estimator whose models judge the columns.
    pub estimator: E,
    /// How many columns to keep.
    pub k: usize,
    /// The share of the remaining columns that a round drops.
    pub step: f64,
}

impl<E> RecursiveElimination<E> {
    /// Keeps `k` columns.
    pub fn new(estimator: E, k: usize) -> Self {
        Self { estimator, k, step: 0.1 }
    }

    wellfit_core::setters! { step: f64 }
}

selector!(
    RecursiveElimination<E>,
    |settings, later| later && settings.estimator.takes_sparse(false),
    Estimator
);

impl<X: Features + ?Sized, Y: ?Sized, E> Fit<X, Y> for RecursiveElimination<E>
where
    E: Fit<Frame<X::Float>, Y, Model: FeatureWeights>,
{
    type Model = SelectorModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<SelectorModel> {
        data.check()?;
        let schema = data.x.features()?.schema();
        check_count("k", self.k, schema.len())?;
        check::setting((0.0..1.0).contains(&self.step), "step", self.step, "from 0 to below 1")?;
        let mut model =
            SelectorModel::new(&schema, (0..schema.len()).collect(), vec![0.0; schema.len()])?;
        while model.kept.len() > self.k {
            let (x, left) = (model.transform(data.x)?, model.kept.len());
            let held = data.validation.map(|held| model.transform(held.x)).transpose()?;
            let fitted = self.estimator.fit_dataset(data.with_x(&x, held.as_ref()))?;
            let weights = weights_of(&fitted, &x, data.weights)?;
            let count = (left - ((self.step * left as f64) as usize).max(1)).max(self.k);
            let kept: Vec<usize> =
                best(&weights, count).into_iter().map(|at| model.kept[at]).collect();
            kept.iter().for_each(|&col| model.scores[col] += 1.0);
            model = SelectorModel::new(&schema, kept, model.scores)?;
            data.context.report(
                "recursive elimination",
                schema.len() - count,
                schema.len() - self.k,
                None,
            )?;
        }
        Ok(model)
    }
}
