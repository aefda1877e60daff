//! Logistic regression: its settings.

mod model;

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, Candidate, ClassWeight, Classes, Classification, Complexity, CrossFit, Dataset,
    Error, Features, Fit, Labels, Result, Trial, check, group_candidates,
};
use wellfit_optim::{Minimum, Penalty, Stopping};

pub use model::LogisticModel;
pub(crate) use model::{leaders, probabilities};

use crate::dual::{Dual, DualLoss, signs};
use crate::family::estimator;
use crate::proximal;
use crate::smooth::{Family, Likelihood, with_classes};

/// Logistic regression for two or more classes. It is the first classifier to try, and its
/// probabilities are usually well calibrated. An L1 penalty leaves columns out.
///
/// It minimises `Σ wᵢ · cross-entropyᵢ + (l1_ratio · ‖β‖₁ + (1 − l1_ratio) · ‖β‖² / 2) / c`, as
/// scikit-learn does. Two classes share one row of coefficients; more get one each (multinomial).
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `c` | 1 | Above 0; infinity for no penalty |
/// | `l1_ratio` | 0 | From 0 (L2) to 1 (L1) |
/// | `intercept` | `true` | |
/// | `class_weight` | Uniform | See [`ClassWeight`] |
/// | `tol` | `1e-9` | The objective's distance from its minimum, relative |
/// | `max_iter` | 1,000 | At least 1 |
/// | `fixed_budget` | `false` | Whether reaching `max_iter` gives a model, not an error |
///
/// An iteration on `n` rows, `p` columns and `k` classes takes `O(n p k)` time. Where it pays, the
/// solver also factors the Hessian or its blocks, in `O(n p²)` time and `O(k p²)` memory, which
/// makes the number of iterations independent of the columns' units and correlations. Sparse
/// input stays sparse: an iteration then takes time in proportion to the non-zeros.
///
/// Missing or infinite values, a single class, a missed tolerance, and classes that
/// a plane separates when there is no penalty are errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{Fit, Predict, PredictProba, nalgebra::dmatrix};
/// use wellfit_linear_models::LogisticRegression;
///
/// let x = dmatrix![-2.0; -1.0; 1.0; 2.0];
/// let model = LogisticRegression::new().fit(&x, &["no", "no", "yes", "yes"])?;
/// assert_eq!(model.predict(&dmatrix![3.0])?, ["yes"]);
/// assert!(model.predict_proba(&dmatrix![3.0])?.of(&"yes").unwrap()[0] > 0.9);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogisticRegression {
    /// One over the strength of the penalty.
    pub c: f64,
    /// The share of the penalty that is L1.
    pub l1_ratio: f64,
    /// Whether to fit an intercept.
    pub intercept: bool,
    /// How much each class counts.
    pub class_weight: ClassWeight,
    /// How close to its minimum the objective must come, relative to its value.
    pub tol: f64,
    /// The most iterations.
    pub max_iter: usize,
    /// Whether missing `tol` gives the model so far, not an error.
    pub fixed_budget: bool,
}

estimator!(LogisticRegression: Classification {
    c: f64 = 1.0, l1_ratio: f64 = 0.0, intercept: bool = true,
    class_weight: ClassWeight = ClassWeight::Uniform, tol: f64 = 1e-9, max_iter: usize = 1000,
    fixed_budget: bool = false,
});

impl LogisticRegression {
    /// Checks the data, and runs `body` on its likelihood.
    fn with_likelihood<X: Features + ?Sized, Y: Labels + ?Sized, T>(
        &self,
        data: Dataset<'_, X, Y>,
        body: impl FnOnce(Classes<Y::Label>, &mut Likelihood<'_>) -> Result<T>,
    ) -> Result<T> {
        with_classes(data, &self.class_weight, |classes, sample, codes| {
            let family = Family::Classes(codes, classes.len());
            body(classes, &mut Likelihood::new(sample, family, self.intercept)?)
        })
    }

    /// Minimises from `start`, or from the best constant model.
    fn minimize(
        &self,
        likelihood: &mut Likelihood<'_>,
        start: Option<Vec<f64>>,
    ) -> Result<Minimum> {
        let Self { c, l1_ratio, intercept, tol, max_iter, .. } = *self;
        check::setting(c > 0.0 && c.recip().is_finite(), "c", c, "above 0")?;
        check::setting((0.0..=1.0).contains(&l1_ratio), "l1_ratio", l1_ratio, "from 0 to 1")?;
        let stopping = Stopping { tol, abs_tol: 0.0, max_iter };
        let found = match likelihood.family {
            _ if l1_ratio > 0.0 && c.is_finite() => {
                let start = likelihood.begin(c, start);
                let [l1, l2] = [l1_ratio, 1.0 - l1_ratio].map(|share| share * likelihood.penalty);
                proximal::minimize(likelihood, Penalty { l1, l2 }, stopping, start)?
            }
            Family::Classes(codes, 2) if likelihood.sample.x.is_sparse() => {
                let (sample, design) = (likelihood.sample, &likelihood.design.clone());
                let (loss, targets) = (DualLoss::Logistic, &signs(codes, 1));
                let dual = Dual { sample, design, intercept, loss, targets, penalty: c.recip() };
                dual.minimize_smooth(stopping, |stopping, near| {
                    likelihood.minimize(c, stopping, near.or(start))
                })?
            }
            _ => likelihood.minimize(c, stopping, start)?,
        };
        if self.fixed_budget {
            Ok(found)
        } else if self.c.is_infinite() && likelihood.separates(found.value) {
            Err(Error::data(
                "a plane separates the classes, so the coefficients grow without end; give `c` a finite value",
            ))
        } else {
            found.converged("logistic regression")
        }
    }

    fn with_cs(&self, cs: [f64; 2]) -> Vec<Adjustment<Self>> {
        Adjustment::each("c", self.c, cs, |c| self.clone().c(c))
    }
}

impl Complexity for LogisticRegression {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        let from = self.c.min(100.0);
        self.with_cs([from / 10.0, from / 100.0])
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.with_cs([10.0 * self.c, 100.0 * self.c])
    }

    fn longer(&self) -> Vec<Adjustment<Self>> {
        let usual = [self.max_iter.max(Self::new().max_iter)];
        Adjustment::counts("max_iter", self.max_iter, usual, |to| self.clone().max_iter(to))
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for LogisticRegression {
    type Model = LogisticModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        self.with_likelihood(data, |classes, likelihood| {
            let found = self.minimize(likelihood, None)?;
            Ok(LogisticModel::new(likelihood.scorer(&found.x), classes, &found))
        })
    }
}

/// Candidates that differ only in `c` are fitted from the strongest penalty to the weakest, each
/// starting where the last one ended.
impl<X: Features> CrossFit<X> for LogisticRegression {
    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, u32>) -> Result<()> {
        // A run that is cut short must not depend on where it started.
        let groups = group_candidates(candidates, |a, b| !a.fixed_budget && a.clone().c(b.c) == *b);
        trial.sink.run(groups.len(), &|group| {
            let mut path = groups[group].clone();
            path.sort_by(|a, b| a.1.c.total_cmp(&b.1.c));
            let sent = path[0].1.with_likelihood(trial.train, |classes, likelihood| {
                let mut start = None;
                Ok(path.iter().try_for_each(|&(index, settings)| {
                    let model = settings.minimize(likelihood, start.take()).map(|found| {
                        let model = LogisticModel::new(
                            likelihood.scorer(&found.x),
                            classes.clone(),
                            &found,
                        );
                        start = Some(found.x);
                        model
                    });
                    trial.submit::<Classification, _>(index, model.as_ref())
                }))
            });
            sent.unwrap_or_else(|error| trial.fail(&path, &error))
        })
    }
}
