//! The support vector classifier: its settings.

mod calibration;
mod fit;
mod model;

use wellfit_core::{
    Adjustment, Candidate, ClassWeight, Classification, Complexity, CrossFit, Dataset, Features,
    Fit, Labels, Result, Trial, check, group_candidates,
};

use crate::AsKernel;
use crate::kernel::Needs;
use crate::machine::{and_gamma, scaled, svm_estimator};
use crate::training::Training;
pub use calibration::Calibration;
use fit::Contest;
pub use model::SvcModel;

svm_estimator! {
    /// The support vector classifier. With the RBF kernel it is often the most accurate model for
    /// up to some tens of thousands of rows of comparably scaled numbers.
    ///
    /// For each pair of classes it minimises `½ ‖w‖² + c Σ wᵢ · max(0, 1 − yᵢ f(xᵢ))` in the
    /// kernel's space, and the pairs then vote.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `kernel` | RBF, scaled to the data | See [`Kernel`](crate::Kernel) |
    /// | `c` | 1 | Above 0; infinity for a hard margin |
    /// | `class_weight` | Uniform | See [`ClassWeight`] |
    /// | `calibration` | Leave-one-out | See [`Calibration`] |
    /// | `tol` | `1e-3` | Above 0, in units of the decision value |
    /// | `max_iter` | Ten million, or 2,000 a row | At least 1 |
    /// | `fixed_budget` | `false` | Whether reaching `max_iter` gives a model, not an error |
    /// | `cache_bytes` | 256 MiB | Any |
    ///
    /// Fitting `n` rows of `p` columns takes about `O(n s p)` time for `s` support vectors, and the
    /// memory of the rows plus the cache. Predicting a row takes `O(s p)`. A search over `c` keeps
    /// the cache, and starts each fit from the last.
    ///
    /// Missing or infinite values, a single class and a missed tolerance are errors; so is a hard
    /// margin on classes that the kernel does not separate. Weights count as repeated rows. Input
    /// may be sparse.
    ///
    /// The margin is the full width between the classes, `2 / ‖w‖`:
    ///
    /// ```
    /// use wellfit_core::{Fit, nalgebra::dmatrix};
    /// use wellfit_kernels_svm::Svc;
    ///
    /// let model = Svc::linear().hard_margin().fit(&dmatrix![0.0, 0.0; 2.0, 2.0], &[0, 1])?;
    /// assert!((model.margin().unwrap() - 2.0 * 2.0_f64.sqrt()).abs() < 1e-12);
    /// assert_eq!(model.weights(), Some(dmatrix![0.5, 0.5]));
    /// assert_eq!(model.intercepts(), [-1.0]);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    ///
    /// The problem is libsvm's C-SVC (Chang and Lin, 2011). Unlike scikit-learn's, the
    /// probabilities always agree with `predict`, and need no further fits.
    Svc: Classification {
        /// What a violation of the margin costs.
        c: f64 = 1.0,
        /// How much each class counts.
        class_weight: ClassWeight = ClassWeight::Uniform,
        /// How decision values become probabilities.
        calibration: Calibration = Calibration::LeaveOneOut,
    }
}

impl<K: AsKernel> Svc<K> {
    wellfit_core::setters! { c: f64, class_weight: ClassWeight, calibration: Calibration }

    /// Allows no row inside the margin, by setting `c` to infinity.
    #[must_use]
    pub fn hard_margin(self) -> Self {
        self.c(f64::INFINITY)
    }

    /// Fits for each of the rising `cs`, and hands `send` each index and model. Without
    /// `calibrate`, the models' probabilities are not to be used.
    fn fit_path<X: Features + ?Sized, Y: Labels + ?Sized, T>(
        &self,
        data: Dataset<'_, X, Y>,
        cs: &[f64],
        calibrate: bool,
        send: impl FnOnce(&mut dyn Iterator<Item = Result<SvcModel<Y::Label, K>>>) -> T,
    ) -> Result<T> {
        let budget = self.budget()?;
        cs.iter().try_for_each(|&c| check::setting(c > 0.0, "c", c, "above 0"))?;
        self.calibration.check()?;
        data.check_supervised()?;
        let (mut classes, mut codes) = data.y.encode()?;
        classes.retain_weighted(&mut codes, data.weights);
        classes.require_two()?;
        let weights = self.class_weight.apply(&codes, classes.len(), data.weights)?;
        let rough = budget.allows_single(cs[cs.len() - 1], weights.as_deref(), codes.len());
        let needs = Needs { balanced: true, rough };
        Training::with(self.kernel.as_kernel(), data, weights.as_deref(), needs, |training| {
            let contest = Contest::new(training, &codes, classes.len())?;
            let path = contest.solve(cs, budget, calibrate.then_some(self.calibration))?;
            Ok(send(&mut path.into_iter().map(|duels| {
                let (expansion, slopes, convergence) = contest.assemble(duels?);
                let (kernel, classes) = (self.kernel.clone(), classes.clone());
                Ok(SvcModel { kernel, expansion, classes, slopes, convergence })
            })))
        })
    }
}

impl<K: AsKernel> Complexity for Svc<K> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        let from = if self.c.is_finite() { self.c } else { 100.0 };
        let changes = scaled("c", from.into(), 0.1, |c| self.clone().c(c.at(1.0)));
        and_gamma(changes, &self.kernel, 0.2, |kernel| self.clone().kernel(kernel))
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        let changes = scaled("c", self.c.into(), 10.0, |c| self.clone().c(c.at(1.0)));
        and_gamma(changes, &self.kernel, 5.0, |kernel| self.clone().kernel(kernel))
    }

    fn longer(&self) -> Vec<Adjustment<Self>> {
        let unlimited = Self { max_iter: None, ..self.clone() };
        let change = Adjustment { change: "remove max_iter".into(), estimator: unlimited };
        self.max_iter.map(|_| change).into_iter().collect()
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized, K: AsKernel> Fit<X, Y> for Svc<K> {
    type Model = SvcModel<Y::Label, K>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        self.fit_path(data, &[self.c], true, |models| models.next().expect("one model for each c"))?
    }
}

/// Candidates that differ only in `c` share their kernel values, and are fitted from the lowest `c`
/// to the highest, each starting where the last one ended.
impl<X: Features, K: AsKernel> CrossFit<X> for Svc<K> {
    crate::search::cross_fit_kernels!(u32);

    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, u32>) -> Result<()> {
        // A run that is cut short must not depend on where it started.
        let groups = group_candidates(candidates, |a, b| !a.fixed_budget && a.clone().c(b.c) == *b);
        let calibrate = trial.sink.request().probabilities.is_some();
        trial.sink.run(groups.len(), &|group| {
            let mut path = groups[group].clone();
            path.sort_by(|a, b| a.1.c.total_cmp(&b.1.c));
            let cs: Vec<f64> = path.iter().map(|candidate| candidate.1.c).collect();
            let sent = path[0].1.fit_path(trial.train, &cs, calibrate, |models| {
                (path.iter().zip(models)).try_for_each(|(own, model)| {
                    trial.submit::<Classification, _>(own.0, model.as_ref())
                })
            });
            sent.unwrap_or_else(|error| trial.fail(&path, &error))
        })
    }
}
