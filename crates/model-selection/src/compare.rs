//! Figures with their uncertainty, and the comparison of two models.

use std::fmt;

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use wellfit_core::{CrossFit, Dataset, Encodes, Result, Rows, check};

use crate::evaluate::Bench;
use crate::scores::mean;
use crate::{CrossValidation, Scores};

/// A measured figure. It prints as `value ± standard error`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The figure.
    pub value: f64,
    /// Its standard error.
    pub standard_error: f64,
}

impl Estimate {
    /// The mean of independent values.
    pub(crate) fn of(values: &[f64]) -> Self {
        let (value, count) = (mean(values), values.len() as f64);
        let squares: f64 = values.iter().map(|own| (own - value).powi(2)).sum();
        Self { value, standard_error: (squares / (count * (count - 1.0).max(1.0))).sqrt() }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(4);
        write!(f, "{:.digits$} ± {:.digits$}", self.value, self.standard_error)
    }
}

/// How much better one model is than another on the same folds, by the first metric.
///
/// Folds share training rows, so their scores are not independent, and a plain paired t-test finds
/// differences that are not there. This one multiplies the variance of the `J` folds' differences
/// by `1 / J + held-out rows / training rows`, which is Nadeau and Bengio's correction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The scores of the two models.
    pub scores: [Scores; 2],
    /// The first one's advantage, which is above 0 if it is the better.
    pub advantage: Estimate,
    /// The 95% interval of the advantage.
    pub interval: [f64; 2],
    /// The two-sided chance of so large a difference between equally good models.
    pub p_value: f64,
}

impl Comparison {
    /// Compares scores from the same folds, whose held-out rows over their training rows are
    /// `held_out_ratio`: 0.25 for 5 folds.
    pub fn new(first: Scores, second: Scores, held_out_ratio: f64) -> Result<Self> {
        let folds = first.validation.len();
        check::same_len("folds", folds, second.validation.len())?;
        check::at_least("the number of folds", folds, 2)?;
        check::positive("held_out_ratio", held_out_ratio)?;
        check::setting(first.metric == second.metric, "metric", &second.metric, &first.metric)?;
        let gain = |(&a, &b): (&f64, &f64)| first.cost(b) - first.cost(a);
        let gains: Vec<f64> = first.validation.iter().zip(&second.validation).map(gain).collect();
        check::finite("the differences of the scores", &gains)?;
        let Estimate { value, standard_error } = Estimate::of(&gains);
        let standard_error = standard_error * (1.0 + folds as f64 * held_out_ratio).sqrt();
        let law = StudentsT::new(0.0, 1.0, folds as f64 - 1.0).expect("there are two folds");
        let p_value = if value == 0.0 { 1.0 } else { 2.0 * law.sf(value.abs() / standard_error) };
        let reach = law.inverse_cdf(0.975) * standard_error;
        let (advantage, interval) =
            (Estimate { value, standard_error }, [value - reach, value + reach]);
        Ok(Self { scores: [first, second], advantage, interval, p_value })
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scores, advantage, interval: [low, high], p_value } = self;
        let (metric, value) = (&scores[0].metric, advantage.value);
        write!(f, "advantage in {metric} {value:.4} ({low:.4} to {high:.4}), p = {p_value:.3}")
    }
}

/// Cross-validates two estimators on the same folds, and tests their difference.
///
/// ```
/// use wellfit_core::{Dataset, nalgebra::DMatrix};
/// use wellfit_linear_models::{LinearRegression, Ridge};
/// use wellfit_model_selection::{CrossValidation, Cv, compare};
///
/// let x = DMatrix::from_fn(60, 1, |row, _| row as f64);
/// let (data, plan) = (Dataset::new(&x, x.as_slice()), CrossValidation::new(Cv::k_fold(5).repeats(3)));
/// let found = compare(&LinearRegression::new(), &Ridge::new().alpha(1e5), data, &plan)?;
/// assert!(found.interval[0] > 0.0 && found.p_value < 0.01);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
pub fn compare<X: Rows + ?Sized, Y: ?Sized, A, B>(
    first: &A,
    second: &B,
    data: Dataset<'_, X, Y>,
    plan: &CrossValidation,
) -> Result<Comparison>
where
    A: CrossFit<X::Owned, Task: Encodes<Y>>,
    B: CrossFit<X::Owned, Task: Encodes<Y>>,
{
    let (first, second) = (plan.scores(first, data)?, plan.scores(second, data)?);
    A::Task::with_encoded(data, |_, data| {
        let bench = Bench::<X, A::Task>::new(data, &plan.cv)?;
        let ratio =
            |fold: wellfit_core::split::Fold| fold.test.len() as f64 / fold.train.len() as f64;
        Comparison::new(first, second, mean(&bench.splits.iter().map(ratio).collect::<Vec<_>>()))
    })
}
