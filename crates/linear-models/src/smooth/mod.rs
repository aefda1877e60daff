//! The solver of every smooth loss with an L2 penalty: Newton's method, or L-BFGS that builds on
//! as much of the Hessian as pays.

mod hessian;
mod objective;

use std::ops::Range;

use wellfit_core::{
    AnyMatrix, ClassWeight, Classes, Collective, Context, Dataset, Features, Labels, MatrixSample,
    Result, Schema, Targets, check,
};
use wellfit_core_linalg::{MatrixProblem, Real};
use wellfit_optim::{
    HuberLoss, LogisticLoss, Loss, MarginLoss, PoissonLoss, SoftmaxLoss, shared_baseline,
};

pub(crate) use hessian::factor_with_jitter;
pub(crate) use objective::Likelihood;

/// A loss with its targets.
#[derive(Clone, Copy)]
pub(crate) enum Family<'a> {
    /// Cross-entropy of the codes of this many classes.
    Classes(&'a [u32], usize),
    SquaredHinge(&'a [u32]),
    Poisson(&'a [f64]),
    Huber(&'a [f64], HuberLoss),
}

/// Evaluates an expression on a family's loss and targets.
macro_rules! with_loss {
    ($family:expr, $loss:ident, $y:ident => $body:expr) => {
        with_loss!(@arms $family, $loss, $body,
            Family::Classes($y, 2) => LogisticLoss,
            Family::Classes($y, n_classes) => SoftmaxLoss { n_classes },
            Family::SquaredHinge($y) => MarginLoss::SquaredHinge,
            Family::Poisson($y) => PoissonLoss,
            Family::Huber($y, huber) => huber)
    };
    (@arms $family:expr, $loss:ident, $body:expr, $($case:pat => $value:expr),*) => {
        match $family { $($case => { let $loss = $value; $body })* }
    };
}

impl Family<'_> {
    pub(crate) fn outputs(self) -> usize {
        match self {
            Self::Classes(_, n_classes) if n_classes > 2 => n_classes,
            _ => 1,
        }
    }

    fn baseline(self, weights: Option<&[f64]>, collective: &dyn Collective) -> Result<Vec<f64>> {
        with_loss!(self, loss, y => shared_baseline(&loss, y, weights, collective))
    }

    /// [`Loss::evaluate`] on some rows.
    pub(crate) fn evaluate<T: Real>(
        self,
        rows: Range<usize>,
        weights: Option<&[f64]>,
        scores: &mut [T],
        curvature: Option<&mut [T]>,
    ) -> f64 {
        let weights = weights.map(|all| &all[rows.clone()]);
        with_loss!(self, loss, y => loss.evaluate(&y[rows], weights, scores, curvature))
    }
}

/// The rows of a fit, with their float and label types hidden.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub(crate) x: AnyMatrix<'a>,
    pub(crate) schema: &'a Schema,
    pub(crate) weights: Option<&'a [f64]>,
    pub(crate) context: Context<'a>,
}

impl<'a> Sample<'a> {
    pub(crate) fn of(
        &MatrixProblem { x, schema, weights, context, .. }: &MatrixProblem<'a>,
    ) -> Result<Self> {
        context.require_local().map(|()| Self { x, schema, weights, context })
    }

    /// A least-squares problem on these rows, still without targets.
    pub(crate) fn problem(self, intercept: bool) -> MatrixProblem<'a> {
        let Self { x, schema, weights, context } = self;
        MatrixProblem { x, schema, y: &[], weights, intercept, context }
    }

    pub(crate) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub(crate) fn all_weights(&self) -> Vec<f64> {
        (0..self.x.n_rows()).map(|row| self.weight(row)).collect()
    }

    pub(crate) fn total_weight(&self) -> f64 {
        self.weights.map_or(self.x.n_rows() as f64, |weights| weights.iter().sum())
    }
}

/// Checks the data, against the columns of an earlier fit if given, and runs `body` on its rows.
pub(crate) fn with_sample<X: Features + ?Sized, Y: Targets + ?Sized, T>(
    data: Dataset<'_, X, Y>,
    fitted: Option<&Schema>,
    body: impl FnOnce(Sample<'_>) -> Result<T>,
) -> Result<T> {
    data.context.require_local()?;
    with_shard(data, fitted, body)
}

fn with_shard<X: Features + ?Sized, Y: Targets + ?Sized, T>(
    data: Dataset<'_, X, Y>,
    fitted: Option<&Schema>,
    body: impl FnOnce(Sample<'_>) -> Result<T>,
) -> Result<T> {
    check::same_len("targets", data.x.n_rows(), data.y.n_targets())?;
    MatrixSample::with_matrix_shard(
        data,
        fitted,
        |MatrixSample { x, schema, weights, context, .. }| {
            body(Sample { x, schema, weights, context })
        },
    )
}

/// Checks a classifier's data, and runs `body` on its classes, its rows and their codes.
pub(crate) fn with_classes<X: Features + ?Sized, Y: Labels + ?Sized, T>(
    data: Dataset<'_, X, Y>,
    class_weight: &ClassWeight,
    body: impl FnOnce(Classes<Y::Label>, Sample<'_>, &[u32]) -> Result<T>,
) -> Result<T> {
    data.context.require_local()?;
    with_classes_of_shard(data, class_weight, body)
}

/// The same, for a fit that sums its statistics through the collective.
pub(crate) fn with_classes_of_shard<X: Features + ?Sized, Y: Labels + ?Sized, T>(
    data: Dataset<'_, X, Y>,
    class_weight: &ClassWeight,
    body: impl FnOnce(Classes<Y::Label>, Sample<'_>, &[u32]) -> Result<T>,
) -> Result<T> {
    with_shard(data, None, |sample| {
        let (classes, codes) = data.classes()?;
        let weights =
            class_weight.apply_in(&codes, classes.len(), data.weights, data.context.collective)?;
        let (limits, p) = (data.context.limits, sample.x.n_cols());
        limits.check_matrix::<f64>("the coefficients", classes.len(), p)?;
        body(classes, Sample { weights: weights.as_deref(), ..sample }, &codes)
    })
}
