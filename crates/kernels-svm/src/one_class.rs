//! The one-class support vector machine.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classification, Dataset, DecisionFunction, Features, Fit, Float, Predict, PredictRow, Result,
    Scratch, check,
};

use crate::expansion::Expansion;
use crate::kernel::Needs;
use crate::machine::{saved_model, support_accessors, svm_estimator};
use crate::solver::{Budget, Gram, Problem, solve};
use crate::training::{Training, with_sample};
use crate::{AsKernel, Convergence, Kernel};

svm_estimator! {
    /// The one-class support vector machine. It learns the region where the training rows lie, so
    /// as to flag new rows that are unlike them. It needs no targets.
    ///
    /// It minimises `½ βᵀKβ` with each `βᵢ` from 0 to its row's weight, and `Σβ` equal to `nu` times
    /// the total weight. At most that share of the training rows then lies outside the region.
    /// Of new rows it can be as many as the share of support vectors, so lower `gamma` if that is high.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `nu` | 0.1 | Above 0, and at most 1 |
    ///
    /// The other settings, the costs, the errors and the treatment of weights and sparse input are
    /// those of [`Svc`](crate::Svc).
    ///
    /// ```
    /// use wellfit_core::{FitUnsupervised, Predict, nalgebra::dmatrix};
    /// use wellfit_kernels_svm::{Kernel, OneClassSvm};
    ///
    /// let x = dmatrix![-1.0; -0.5; 0.0; 0.5; 1.0];
    /// let model = OneClassSvm::new().kernel(Kernel::rbf(0.1)).nu(0.3).fit_unsupervised(&x)?;
    /// assert_eq!(model.predict(&dmatrix![0.2; 5.0])?, [true, false]);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    ///
    /// The problem is that of Schölkopf and others (2001), scaled as in libsvm. scikit-learn's
    /// default `nu` is 0.5.
    OneClassSvm: Classification {
        /// The largest share of training rows outside the region, and the least of support vectors.
        nu: f64 = 0.1,
    }
}

impl<K> OneClassSvm<K> {
    wellfit_core::setters! { nu: f64 }
}

/// A fitted [`OneClassSvm`]. It predicts `true` for a row inside the region: one whose decision
/// value is above minus the fit's `tol`, so that rows on the boundary are inside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OneClassSvmModel<K = Kernel> {
    kernel: K,
    expansion: Expansion,
    tol: f64,
    convergence: Convergence,
}

impl<K> OneClassSvmModel<K> {
    support_accessors!();

    /// How the solver ended.
    pub fn convergence(&self) -> Convergence {
        self.convergence
    }
}

/// Solves for coefficients that sum to `mass`.
fn enclose(
    training: &Training<'_>,
    mut mass: f64,
    budget: Budget,
) -> Result<(Expansion, Convergence)> {
    let rows = &training.rows;
    let bounds = rows.iter().map(|&row| (0.0, training.weight(row))).collect();
    let problem = Problem { targets: vec![0.0; rows.len()], bounds, epsilon: 0.0 };
    let (mut start, mut moves) = (problem.at_zero(), Vec::new());
    for var in wellfit_core::random::permutation(rows.len(), wellfit_core::random::DEFAULT_SEED) {
        start.beta[var] = mass.min(problem.bounds[var].1);
        mass -= start.beta[var];
        moves.extend((start.beta[var] > 0.0).then_some((var as u32, start.beta[var])));
    }
    let found = with_sample!(training, sample => {
        let gram = &mut Gram::new(sample, rows, budget.cache_bytes);
        gram.update_some(&moves, &Vec::from_iter(0..rows.len() as u32), &mut start.residual);
        solve(gram, &problem, start, budget, training.context)?
    });
    Ok((training.single_output(&found.state.beta, found.intercept), found.convergence))
}

impl<X: Features + ?Sized, Y: ?Sized, K: AsKernel> Fit<X, Y> for OneClassSvm<K> {
    type Model = OneClassSvmModel<K>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        check::setting(self.nu > 0.0 && self.nu <= 1.0, "nu", self.nu, "above 0 and at most 1")?;
        let (budget, mass) = (self.budget()?, self.nu * data.check()?);
        // Decision values are no larger than the mass, so a small one needs a finer tolerance.
        let budget = Budget { tol: budget.tol * mass.min(1.0), ..budget };
        // The coefficients share a sign, so their rounding errors grow with their sum too.
        let rough = budget.allows_single(4.0, data.weights, data.x.n_rows());
        let needs = Needs { balanced: false, rough };
        let (expansion, convergence) =
            Training::with(self.kernel.as_kernel(), data, None, needs, |own| {
                enclose(own, mass, budget)
            })?;
        Ok(OneClassSvmModel {
            kernel: self.kernel.clone(),
            expansion,
            tol: budget.tol,
            convergence,
        })
    }
}

/// One column, which is above 0 inside the region.
impl<X: Features + ?Sized, K: AsKernel> DecisionFunction<X> for OneClassSvmModel<K> {
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        self.expansion.values(self.kernel.as_kernel(), x)
    }
}

impl<X: Features + ?Sized, K: AsKernel> Predict<X> for OneClassSvmModel<K> {
    type Output = Vec<bool>;

    fn predict(&self, x: &X) -> Result<Vec<bool>> {
        Ok(self.decision_function(x)?.iter().map(|&value| value > -self.tol).collect())
    }
}

impl<F: Float, K: AsKernel> PredictRow<[F]> for OneClassSvmModel<K> {
    type Value<'a>
        = bool
    where
        K: 'a;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<bool> {
        Ok(self.expansion.value_of_row(self.kernel.as_kernel(), row, scratch)? > -self.tol)
    }
}

saved_model!(OneClassSvmModel, "one-class-svm", _model => 1);
