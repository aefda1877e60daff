//! Support vector regression.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    Adjustment, Candidate, Complexity, CrossFit, Dataset, Error, Features, Fit, Regression, Result,
    Trial, Values, View, check, group_candidates,
};
use wellfit_core_linalg::column_moments;

use crate::expansion::Expansion;
use crate::kernel::Needs;
use crate::machine::{and_gamma, regression_model, scaled, support_accessors, svm_estimator};
use crate::solver::{Budget, Gram, Problem, solve_path};
use crate::training::{Training, with_sample};
use crate::{Amount, AsKernel, Convergence, Kernel};

svm_estimator! {
    /// Support vector regression. It fits a smooth function that ignores small errors and is little
    /// moved by large ones, and suits up to some tens of thousands of rows.
    ///
    /// It minimises `½ ‖w‖² + c Σ wᵢ · max(0, |yᵢ − f(xᵢ)| − epsilon)` in the kernel's space.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `c` | The targets' standard deviation | Finite and above 0 |
    /// | `epsilon` | A tenth of that | At least 0 |
    /// | `tol` | `1e-3` | Above 0, as a share of the targets' standard deviation |
    ///
    /// A plain number for `c` or `epsilon` is in the targets' units, and [`Amount::Relative`] in
    /// their standard deviations. The other settings, the costs, the errors and the treatment of
    /// weights and sparse input are those of [`Svc`](crate::Svc).
    ///
    /// ```
    /// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
    /// use wellfit_kernels_svm::Svr;
    ///
    /// let (x, y) = (dmatrix![0.0; 1.0; 2.0; 3.0; 4.0], [0.0, 1.0, 4.0, 9.0, 16.0]);
    /// let model = Svr::rbf().c(100.0).epsilon(0.1).fit(&x, &y)?;
    /// assert!((model.predict(&dmatrix![2.0])?[0] - 4.0).abs() < 0.11);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    ///
    /// The problem is libsvm's ε-SVR. scikit-learn's defaults do not scale with the targets.
    Svr: Regression {
        /// What an error beyond `epsilon` costs.
        c: Amount = Amount::AUTO,
        /// The largest error that costs nothing.
        epsilon: Amount = Amount::Relative(0.1),
    }
}

/// A fitted [`Svr`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SvrModel<K = Kernel> {
    kernel: K,
    expansion: Expansion,
    convergence: Convergence,
}

impl<K> SvrModel<K> {
    support_accessors!();

    /// How the solver ended.
    pub fn convergence(&self) -> Convergence {
        self.convergence
    }
}

regression_model!(SvrModel, "svr");

/// The model for each of `cs`, fitted to the targets less their `mean`.
fn fit_all(
    training: &Training<'_>,
    y: &[f64],
    mean: f64,
    cs: &[f64],
    epsilon: f64,
    budget: Budget,
) -> Result<Vec<Result<(Expansion, Convergence)>>> {
    let rows = &training.rows;
    let problem = |c: f64| Problem {
        targets: rows.iter().map(|&row| y[row as usize] - mean).collect(),
        bounds: rows
            .iter()
            .map(|&row| (-c * training.weight(row), c * training.weight(row)))
            .collect(),
        epsilon,
    };
    Ok(with_sample!(training, sample => {
        let gram = &mut Gram::new(sample, rows, budget.cache_bytes);
        solve_path(gram, cs, problem, budget, training.context, |_, _, found| {
            Ok((training.single_output(&found.state.beta, found.intercept + mean), found.convergence))
        })
    }))
}

impl<K: AsKernel> Svr<K> {
    /// Sets [`c`](Self#structfield.c).
    #[must_use]
    pub fn c(self, c: impl Into<Amount>) -> Self {
        Self { c: c.into(), ..self }
    }

    /// Sets [`epsilon`](Self#structfield.epsilon).
    #[must_use]
    pub fn epsilon(self, epsilon: impl Into<Amount>) -> Self {
        Self { epsilon: epsilon.into(), ..self }
    }

    /// Fits for each of the rising `cs`.
    fn fit_path<X: Features + ?Sized, Y: Values + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
        cs: &[Amount],
    ) -> Result<Vec<Result<SvrModel<K>>>> {
        let budget = self.budget()?;
        cs.iter().try_for_each(|c| check::positive("c", c.at(1.0)))?;
        check::non_negative("epsilon", self.epsilon.at(1.0))?;
        let (total, y) = (data.check_supervised()?, data.y.values()?);
        let moments = column_moments(View::padded(&y, y.len(), 1, 1).erase(), data.weights)[0];
        if !moments.scatter.is_finite() {
            return Err(Error::data(
                "the targets are so large that their squares overflow; rescale them",
            ));
        }
        let scale = if moments.scatter > 0.0 { (moments.scatter / total).sqrt() } else { 1.0 };
        let cs: Vec<f64> = cs.iter().map(|c| c.at(scale)).collect();
        let rough = budget.allows_single(cs[cs.len() - 1] / scale, data.weights, y.len());
        let budget = Budget { tol: budget.tol * scale, ..budget };
        let path = Training::with(
            self.kernel.as_kernel(),
            data,
            None,
            Needs { balanced: true, rough },
            |training| fit_all(training, &y, moments.mean, &cs, self.epsilon.at(scale), budget),
        )?;
        let model = |(expansion, convergence)| SvrModel {
            kernel: self.kernel.clone(),
            expansion,
            convergence,
        };
        Ok(path.into_iter().map(|fitted| fitted.map(model)).collect())
    }
}

impl<K: AsKernel> Complexity for Svr<K> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        let changes = scaled("c", self.c, 0.1, |c| self.clone().c(c));
        and_gamma(changes, &self.kernel, 0.2, |kernel| self.clone().kernel(kernel))
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        let changes = scaled("c", self.c, 10.0, |c| self.clone().c(c));
        and_gamma(changes, &self.kernel, 5.0, |kernel| self.clone().kernel(kernel))
    }

    fn longer(&self) -> Vec<Adjustment<Self>> {
        let unlimited = Self { max_iter: None, ..self.clone() };
        let change = Adjustment { change: "remove max_iter".into(), estimator: unlimited };
        self.max_iter.map(|_| change).into_iter().collect()
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized, K: AsKernel> Fit<X, Y> for Svr<K> {
    type Model = SvrModel<K>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<SvrModel<K>> {
        self.fit_path(data, &[self.c])?.remove(0)
    }
}

/// Candidates that differ only in `c` share their kernel values, and are fitted from the lowest `c`
/// to the highest, each starting where the last one ended.
impl<X: Features, K: AsKernel> CrossFit<X> for Svr<K> {
    crate::search::cross_fit_kernels!(f64);

    fn fit_trial(candidates: &[Candidate<'_, Self>], trial: &Trial<'_, X, f64>) -> Result<()> {
        let groups = group_candidates(candidates, |a, b| {
            let comparable = std::mem::discriminant(&a.c) == std::mem::discriminant(&b.c);
            comparable && !a.fixed_budget && a.clone().c(b.c) == *b
        });
        trial.sink.run(groups.len(), &|group| {
            let mut path = groups[group].clone();
            path.sort_by(|a, b| a.1.c.at(1.0).total_cmp(&b.1.c.at(1.0)));
            let cs: Vec<Amount> = path.iter().map(|candidate| candidate.1.c).collect();
            match path[0].1.fit_path(trial.train, &cs) {
                Ok(models) => (path.iter().zip(models)).try_for_each(|(own, model)| {
                    trial.submit::<Regression, _>(own.0, model.as_ref())
                }),
                Err(error) => trial.fail(&path, &error),
            }
        })
    }
}
