//! Correcting a classifier's probabilities, or the threshold of its decisions.

mod map;
mod reliability;
mod threshold;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Adjustment, Classes, Classification, Complexity, CrossFit, Dataset, Encodes, Estimator, Fit,
    Labels, Predict, PredictProba, Probabilities, Respond, Result, Rows, Saved, check,
};
use wellfit_metrics::Metric;

use map::Map;
pub use reliability::{Reliability, ReliabilityBin};
pub use threshold::best_threshold;

use crate::cross_validation::Classifies;
use crate::{CrossValidation, Cv};

/// Each row's first likeliest column.
pub(crate) fn likeliest(values: &DMatrix<f64>) -> impl Iterator<Item = u32> {
    values
        .row_iter()
        .map(|row| (0..row.len()).min_by(|&a, &b| row[b].total_cmp(&row[a])).unwrap_or(0) as u32)
}

/// The shape of the correction of a probability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CalibrationMethod {
    /// A straight line in the log-odds. It needs few rows.
    Sigmoid,
    /// Any rising function. It needs about a thousand rows.
    Isotonic,
}

/// Corrects a classifier's probabilities, so that of the rows given 0.8, about 80% are of that class.
///
/// | Setting | Default |
/// |---|---|
/// | `method` | Sigmoid; see [`CalibrationMethod`] |
/// | `cv` | 5 folds, which must hold out each row once |
///
/// It learns the correction from out-of-fold probabilities, and then fits the classifier on all
/// rows, so it costs one fit more than there are folds. Three or more classes are each corrected
/// against the rest, and then scaled to sum to 1. Weights enter the fits and the correction.
/// Where sureness grows with the rows, as under a strong penalty, more folds match the last fit better.
///
/// ```
/// use wellfit_core::{Fit, PredictProba, nalgebra::DMatrix};
/// use wellfit_linear_models::LogisticRegression;
/// use wellfit_model_selection::Calibrated;
///
/// let x = DMatrix::from_fn(100, 1, |row, _| row as f64 / 100.0);
/// let y: Vec<bool> = (0..100).map(|row| row >= 50).collect();
/// let timid = LogisticRegression::new().c(0.1);
/// assert!(timid.fit(&x, &y)?.predict_proba(&x)?.values[0] < 0.7);
/// assert!(Calibrated::new(timid).fit(&x, &y)?.predict_proba(&x)?.values[0] > 0.95);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Calibrated<E> {
    /// The classifier.
    pub estimator: E,
    /// The shape of the correction.
    pub method: CalibrationMethod,
    /// The folds.
    pub cv: Cv,
}

impl<E> Calibrated<E> {
    /// The default settings.
    pub fn new(estimator: E) -> Self {
        Self { estimator, method: CalibrationMethod::Sigmoid, cv: Cv::default() }
    }

    wellfit_core::setters! { method: CalibrationMethod, cv: Cv }

    fn learn(
        &self,
        values: &DMatrix<f64>,
        codes: &[u32],
        weights: Option<&[f64]>,
    ) -> Result<Vec<Map>> {
        let map = |class: usize| {
            let positive: Vec<bool> = codes.iter().map(|&code| code as usize == class).collect();
            let column = &values.as_slice()[class * codes.len()..][..codes.len()];
            Map::fit(self.method, column, &positive, weights)
        };
        (usize::from(values.ncols() == 2)..values.ncols()).map(map).collect()
    }
}

/// Moves the threshold of a two-class classifier to where `metric` is best.
///
/// The threshold comes from out-of-fold probabilities on `cv`, by default 5 folds, as
/// [`best_threshold`] finds it. The classifier is then fitted on all rows. The fitted model's
/// probabilities have their odds scaled so that the threshold lies at a half, and so still agree
/// with its predictions; its `model` gives the unscaled ones.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::DMatrix};
/// use wellfit_linear_models::LogisticRegression;
/// use wellfit_metrics::Metric;
/// use wellfit_model_selection::TunedThreshold;
///
/// let x = DMatrix::from_fn(100, 1, |row, _| row as f64 / 100.0);
/// let rare: Vec<bool> = (0..100).map(|row| row >= 90).collect();
/// let model = TunedThreshold::new(LogisticRegression::new(), Metric::F1).fit(&x, &rare)?;
/// assert!(model.predict(&x)?[95] && !model.model.predict(&x)?[95]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TunedThreshold<E> {
    /// The classifier.
    pub estimator: E,
    /// The score of the decisions, such as F1 or balanced accuracy.
    pub metric: Metric,
    /// The folds.
    pub cv: Cv,
}

impl<E> TunedThreshold<E> {
    /// Tunes `estimator` for `metric`.
    pub fn new(estimator: E, metric: Metric) -> Self {
        Self { estimator, metric, cv: Cv::default() }
    }

    wellfit_core::setters! { cv: Cv }

    fn learn(
        &self,
        values: &DMatrix<f64>,
        codes: &[u32],
        weights: Option<&[f64]>,
    ) -> Result<Vec<Map>> {
        check::same_len("classes for a threshold", 2, values.ncols())?;
        let positive: Vec<bool> = codes.iter().map(|&code| code == 1).collect();
        let second = &values.as_slice()[codes.len()..];
        Ok(vec![Map::Threshold(best_threshold(&positive, second, self.metric, weights)?)])
    }
}

/// Implements the traits of settings that wrap an `estimator` and `learn` from its probabilities.
macro_rules! corrects {
    ($name:ident) => {
        impl<E: Estimator> Estimator for $name<E> {
            type Task = Classification;
            const NATIVE_INPUT: bool = E::NATIVE_INPUT;

            fn takes_sparse(&self, later: bool) -> bool {
                self.estimator.takes_sparse(later)
            }
        }

        impl<X: Rows + ?Sized, Y: Labels + ?Sized, E> Fit<X, Y> for $name<E>
        where
            E: CrossFit<X::Owned, Task: Encodes<Y, Key = Classes<Y::Label>> + Classifies>
                + Fit<X, Y>,
        {
            type Model = CalibratedModel<<E as Fit<X, Y>>::Model>;

            fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
                let model = <E as Fit<X, Y>>::fit_dataset(&self.estimator, data)?;
                // The model has no column for a class whose rows all have weight 0.
                let (mut classes, mut codes) = data.y.encode()?;
                classes.retain_weighted(&mut codes, data.weights);
                let plan = CrossValidation::new(self.cv.clone());
                let values = plan.out_of_fold_proba(&self.estimator, data)?.over(&classes);
                let maps = self.learn(&values, &codes, data.weights)?;
                Ok(CalibratedModel { model, maps })
            }
        }

        impl<X: Sync, E: Estimator + Sync> CrossFit<X> for $name<E> where
            Self:
                Estimator<Task = Classification> + Fit<X, [u32], Model: Respond<X, Classification>>
        {
        }

        impl<E: Clone> $name<E> {
            fn adjusted(&self, changes: Vec<Adjustment<E>>) -> Vec<Adjustment<Self>> {
                let wrap = |estimator| Self { estimator, ..self.clone() };
                changes.into_iter().map(|change| change.map(wrap)).collect()
            }
        }

        impl<E: Complexity + Clone> Complexity for $name<E> {
            fn simpler(&self) -> Vec<Adjustment<Self>> {
                self.adjusted(self.estimator.simpler())
            }

            fn richer(&self) -> Vec<Adjustment<Self>> {
                self.adjusted(self.estimator.richer())
            }

            fn longer(&self) -> Vec<Adjustment<Self>> {
                self.adjusted(self.estimator.longer())
            }
        }
    };
}

corrects!(Calibrated);
corrects!(TunedThreshold);

/// A fitted [`Calibrated`] or [`TunedThreshold`]. It predicts batches; it has no `predict_row`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CalibratedModel<M> {
    /// The classifier, fitted on all rows.
    pub model: M,
    /// One for the second of two classes, and else one for each class.
    maps: Vec<Map>,
}

impl<M> CalibratedModel<M> {
    /// The classifier's probability of the second class above which that is predicted, if tuned.
    pub fn threshold(&self) -> Option<f64> {
        if let [Map::Threshold(threshold)] = self.maps[..] { Some(threshold) } else { None }
    }
}

impl<X: ?Sized, M: PredictProba<X>> PredictProba<X> for CalibratedModel<M> {
    type Label = M::Label;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<M::Label>> {
        let Probabilities { classes, mut values } = self.model.predict_proba(x)?;
        let first = usize::from(classes.len() == 2);
        check::same_len("calibrated classes", self.maps.len() + first, classes.len())?;
        for mut row in values.row_iter_mut() {
            row.iter_mut().skip(first).zip(&self.maps).for_each(|(p, map)| *p = map.apply(*p));
            match row.sum() {
                _ if first == 1 => row[0] = 1.0 - row[1],
                0.0 => row.fill(1.0 / classes.len() as f64),
                sum => row /= sum,
            }
        }
        Ok(Probabilities { classes, values })
    }
}

impl<X: ?Sized, M: PredictProba<X>> Predict<X> for CalibratedModel<M> {
    type Output = Vec<M::Label>;

    fn predict(&self, x: &X) -> Result<Self::Output> {
        let Probabilities { classes, values } = self.predict_proba(x)?;
        Ok(classes.decode(likeliest(&values)))
    }
}

impl<M: Saved> Saved for CalibratedModel<M> {
    fn tag() -> String {
        format!("calibrated({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        check::invariant(self.maps.iter().all(Map::is_sound), "its calibration is out of range")?;
        self.model.validate()
    }
}
