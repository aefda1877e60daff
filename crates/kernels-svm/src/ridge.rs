//! Kernel ridge regression.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Adjustment, Complexity, CrossFit, Dataset, Error, Features, Fit, Regression, Result, Values,
    View, check, random,
};
use wellfit_core_linalg::{Cholesky, Real, parallel, product};

use crate::expansion::Expansion;
use crate::kernel::{Block, Needs};
use crate::machine::{and_gamma, kernel_estimator, regression_model, scaled, support_accessors};
use crate::nystroem::landmarks;
use crate::training::{Sample, Training};
use crate::{AsKernel, Kernel, symmetric};

kernel_estimator! {
    /// Kernel ridge regression. It fits a smooth function by squared error, and keeps every
    /// training row; [`Svr`](crate::Svr) keeps fewer, and minds outliers less.
    ///
    /// It minimises `Σ wᵢ (yᵢ − f(xᵢ))² + alpha ‖w‖²` in the kernel's space.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `kernel` | RBF, scaled to the data | Any positive semidefinite [`Kernel`] |
    /// | `alpha` | 1 | Above 0 |
    /// | `intercept` | `true` | |
    /// | `tol` | `1e-8` | Above 0; the residual of the linear system, relative |
    /// | `max_iter` | 1,000 | At least 1 |
    ///
    /// Up to 1,024 rows are solved directly. More are solved by conjugate gradients with a Nyström
    /// preconditioner, in `O(n² p)` time an iteration, and memory for the rows and up to 256 MiB.
    /// Predicting a row takes `O(n p)`.
    ///
    /// Missing or infinite values, an indefinite system and a missed tolerance are errors. Weights
    /// count as repeated rows. Input may be sparse.
    ///
    /// ```
    /// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
    /// use wellfit_kernels_svm::KernelRidge;
    ///
    /// let (x, y) = (dmatrix![0.0; 1.0; 2.0; 3.0], [0.0, 1.0, 0.0, -1.0]);
    /// let model = KernelRidge::rbf().alpha(1e-6).fit(&x, &y)?;
    /// assert!((model.predict(&dmatrix![1.0])?[0] - 1.0).abs() < 1e-4);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    ///
    /// scikit-learn's has no intercept, and the linear kernel by default.
    KernelRidge: Regression {
        /// The strength of the penalty.
        alpha: f64 = 1.0,
        /// Whether to fit an intercept, which is not penalised.
        intercept: bool = true,
        /// How small the residual of the linear system must become, relative to the targets.
        tol: f64 = 1e-8,
        /// The most iterations.
        max_iter: usize = 1000,
    }
}

impl<K> KernelRidge<K> {
    wellfit_core::setters! { alpha: f64, intercept: bool, tol: f64, max_iter: usize }
}

/// A fitted [`KernelRidge`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelRidgeModel<K = Kernel> {
    kernel: K,
    expansion: Expansion,
    iterations: usize,
}

impl<K> KernelRidgeModel<K> {
    support_accessors!();

    /// The steps of conjugate gradients that met the tolerance; 0 after a direct solution.
    pub fn iterations(&self) -> usize {
        self.iterations
    }
}

regression_model!(KernelRidgeModel, "kernel-ridge");

const DIRECT_ROWS: usize = 1024;
const PRECONDITIONER_VALUES: usize = (256 << 20) / size_of::<f64>();

fn indefinite() -> Error {
    Error::data(
        "the kernel matrix plus `alpha` is not finite and positive definite; raise `alpha`, rescale \
         the columns or choose another kernel",
    )
}

/// The system `(K + D) β = v`, where `D` is `alpha` over each row's weight.
struct System<'a> {
    training: &'a Training<'a>,
    sample: Sample<'a, f64>,
    ridge: Vec<f64>,
}

/// The exact inverse of `K + D`, or that of `F Fᵀ + D` for Nyström features `F`.
enum Inverse {
    Exact(Cholesky<f64>),
    /// `D^-½ F` with a column for each row, and the factor of `I` plus its product with itself.
    LowRank(DMatrix<f64>, Cholesky<f64>),
}

impl System<'_> {
    fn inverse(&self) -> Result<Inverse> {
        let rows = &self.training.rows;
        if rows.len() <= DIRECT_ROWS {
            let factor = Cholesky::new(&self.sample.matrix(rows, rows), &self.ridge);
            return factor.map(Inverse::Exact).ok_or_else(indefinite);
        }
        let rank = (4 * rows.len().isqrt()).min(PRECONDITIONER_VALUES / rows.len()).max(1);
        let (basis, whitener) = landmarks(self.training, &self.sample, rank, random::DEFAULT_SEED)?;
        let mut features = DMatrix::zeros(rank, rows.len());
        for run in parallel::blocks(0..rows.len(), 1024) {
            let values = self.sample.matrix(&basis, &rows[run.clone()]);
            let part = product(View::of(&whitener).transposed(), View::of(&values))?;
            for (row, column) in run.zip(part.column_iter()) {
                features.column_mut(row).axpy(self.ridge[row].sqrt().recip(), &column, 0.0);
            }
        }
        let inner = product(View::of(&features), View::of(&features).transposed())?;
        let factor = Cholesky::new(&inner, &vec![1.0; rank]).ok_or_else(indefinite)?;
        Ok(Inverse::LowRank(features, factor))
    }

    fn precondition(&self, inverse: &Inverse, vector: &[f64]) -> Vec<f64> {
        let mut out = vector.to_vec();
        match inverse {
            Inverse::Exact(factor) => factor.solve(&mut out),
            // Woodbury's identity.
            Inverse::LowRank(features, factor) => {
                out.iter_mut().zip(&self.ridge).for_each(|(value, d)| *value /= d.sqrt());
                let (mut short, mut back) = (vec![0.0; features.nrows()], vec![0.0; out.len()]);
                f64::multiply(View::of(features), &out, &mut short);
                factor.solve(&mut short);
                f64::multiply(View::of(features).transposed(), &short, &mut back);
                for ((value, back), d) in out.iter_mut().zip(back).zip(&self.ridge) {
                    *value = (*value - back) / d.sqrt();
                }
            }
        }
        out
    }

    fn times(&self, blocks: &[Block<f64>], vector: &[f64]) -> Vec<f64> {
        let sums = symmetric::times(&self.sample, (&self.training.rows, blocks), vector);
        sums.iter().zip(vector).zip(&self.ridge).map(|((sum, v), d)| sum + d * v).collect()
    }
}

fn add(to: &mut [f64], factor: f64, vector: &[f64]) {
    to.iter_mut().zip(vector).for_each(|(to, value)| *to += factor * value);
}

/// Conjugate gradients. With an intercept, every direction is projected so that `Σβ` stays 0, and
/// the part of the residual that this removes goes to the intercept.
fn fit<K>(
    training: &Training<'_>,
    y: &[f64],
    settings: &KernelRidge<K>,
) -> Result<(Expansion, usize)> {
    let rows = &training.rows;
    let ridge = rows.iter().map(|&row| settings.alpha / training.weight(row)).collect();
    let system = System { training, sample: training.sample()?, ridge };
    let (inverse, ones) = (system.inverse()?, vec![1.0; rows.len()]);
    let level = settings.intercept.then(|| system.precondition(&inverse, &ones));
    let mut residual: Vec<f64> = rows.iter().map(|&row| y[row as usize]).collect();
    let mut intercept = if settings.intercept { residual[0] } else { 0.0 };
    add(&mut residual, -intercept, &ones);
    let mut descend = |residual: &mut [f64]| {
        if let Some(level) = &level {
            let shift = f64::dot(level, residual) / f64::dot(level, &ones);
            add(residual, -shift, &ones);
            intercept += shift;
        }
        system.precondition(&inverse, residual)
    };
    let mut direction = descend(&mut residual);
    let (mut beta, mut iterations) = (vec![0.0; rows.len()], 0);
    if let Inverse::Exact(_) = inverse {
        beta = direction;
    } else {
        let blocks = system.sample.evaluator.pack_all(&system.sample.points, rows);
        let mut size = f64::dot(&residual, &direction);
        let enough = settings.tol.powi(2) * f64::dot(&residual, &residual);
        while f64::dot(&residual, &residual) > enough {
            training.context.report(
                "kernel ridge regression",
                iterations,
                settings.max_iter,
                None,
            )?;
            if iterations == settings.max_iter {
                let reason = "raise `alpha`, `max_iter` or `tol`".into();
                return Err(Error::NotConverged {
                    solver: "kernel ridge regression",
                    iterations,
                    reason,
                });
            }
            let image = system.times(&blocks, &direction);
            let step = size / f64::dot(&direction, &image);
            if !(step > 0.0 && step.is_finite()) {
                return Err(indefinite());
            }
            add(&mut beta, step, &direction);
            add(&mut residual, -step, &image);
            let mut next = descend(&mut residual);
            let before = std::mem::replace(&mut size, f64::dot(&residual, &next));
            add(&mut next, size / before, &direction);
            (direction, iterations) = (next, iterations + 1);
        }
    }
    if !(f64::dot(&residual, &residual).is_finite() && beta.iter().all(|value| value.is_finite())) {
        return Err(Error::data(
            "the targets are so large that their squares overflow; rescale them",
        ));
    }
    Ok((training.single_output(&beta, intercept), iterations))
}

impl<K: AsKernel> Complexity for KernelRidge<K> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        let changes =
            scaled("alpha", self.alpha.into(), 10.0, |alpha| self.clone().alpha(alpha.at(1.0)));
        and_gamma(changes, &self.kernel, 0.2, |kernel| self.clone().kernel(kernel))
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        let changes =
            scaled("alpha", self.alpha.into(), 0.1, |alpha| self.clone().alpha(alpha.at(1.0)));
        and_gamma(changes, &self.kernel, 5.0, |kernel| self.clone().kernel(kernel))
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized, K: AsKernel> Fit<X, Y> for KernelRidge<K> {
    type Model = KernelRidgeModel<K>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        check::positive("alpha", self.alpha)?;
        check::positive("tol", self.tol)?;
        check::at_least("max_iter", self.max_iter, 1)?;
        data.check_supervised()?;
        let y = data.y.values()?;
        let needs = Needs { balanced: self.intercept, rough: false };
        let (expansion, iterations) =
            Training::with(self.kernel.as_kernel(), data, None, needs, |own| fit(own, &y, self))?;
        Ok(KernelRidgeModel { kernel: self.kernel.clone(), expansion, iterations })
    }
}

impl<X: Features, K: AsKernel> CrossFit<X> for KernelRidge<K> {
    crate::search::cross_fit_kernels!(f64);
}
