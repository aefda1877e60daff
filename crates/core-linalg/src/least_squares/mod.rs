//! Weighted least squares with an optional ridge penalty.
//!
//! Each problem takes the fastest route that is accurate enough for it:
//!
//! 1. Cholesky of the Gram matrix, refined against the data if its condition calls for that.
//! 2. Its eigenvectors, if the columns are plainly dependent; one pass confirms that they are.
//! 3. A blocked QR of the data, then the SVD of its triangle.
//!
//! With more columns than rows, the same happens among the rows instead. Sparse data for which
//! either matrix would be out of proportion is solved by conjugate gradients.

mod condensed;
mod factor;
mod folds;
mod iterative;
mod leave_one_out;
mod tall;
mod wide;

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyMatrix, AnyView, Context, Error, Layout, Result, Schema, View, check};

use crate::design::affords;
pub use condensed::{Condensed, triangle_of};
use iterative::Iterative;
use tall::Tall;
use wide::Wide;

/// Minimise `Σ weightᵢ · (yᵢ − xᵢ·β − b)² + alpha · ‖β‖²`.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a, X = AnyView<'a>> {
    /// The features.
    pub x: X,
    /// Their names, for errors.
    pub schema: &'a Schema,
    /// The finite targets, column after column.
    pub y: &'a [f64],
    /// How many times each row counts.
    pub weights: Option<&'a [f64]>,
    /// Whether `b` is fitted, or 0.
    pub intercept: bool,
    /// The limits, and the processes that hold the other rows.
    pub context: Context<'a>,
}

/// A [`Problem`] whose features may be sparse.
pub type MatrixProblem<'a> = Problem<'a, AnyMatrix<'a>>;

impl<'a, X: Into<AnyMatrix<'a>> + Copy> Problem<'a, X> {
    fn erased(&self) -> MatrixProblem<'a> {
        let Self { x, schema, y, weights, intercept, context } = *self;
        Problem { x: x.into(), schema, y, weights, intercept, context }
    }
}

impl<'a> MatrixProblem<'a> {
    fn is_iterative(&self) -> bool {
        let (n, p) = (self.x.n_rows(), self.x.n_cols());
        self.x.is_sparse() && !affords(self.x, p * if self.is_wide() { n } else { p })
    }

    fn n_targets(&self) -> usize {
        self.y.len() / self.x.n_rows()
    }

    /// The targets, as the columns of a matrix.
    pub fn targets(&self) -> AnyMatrix<'a> {
        View::new(self.y, self.x.n_rows(), self.n_targets(), Layout::ColumnMajor).erase().into()
    }

    /// The weight of one row.
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    fn is_wide(&self) -> bool {
        let n = self.x.n_rows();
        let rows = self.weights.map_or(n, |weights| weights.iter().filter(|&&w| w > 0.0).count());
        rows < self.x.n_cols() && self.context.collective.size() == 1
    }

    fn check(&self) -> Result<()> {
        let n = self.x.n_rows();
        check::weights(self.weights, n)?;
        check::same_len("targets", n * self.n_targets().max(1), self.y.len())?;
        check::same_len("column names", self.x.n_cols(), self.schema.len())
    }
}

/// What a solution must get right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accuracy {
    /// The coefficients, as well as a QR factorization would.
    Coefficients,
    /// The predictions, to five digits or more; enough to compare candidates.
    Predictions,
}

/// A least-squares fit. If several fit equally well, it is the one with the smallest `‖β‖`.
#[derive(Clone, Debug, PartialEq)]
pub struct Solution {
    /// For each target, a coefficient for each column and then the intercept.
    pub parameters: Vec<f64>,
    /// The number of independent columns, not counting the intercept. A penalty makes all that
    /// are not constant independent.
    pub rank: usize,
}

/// A [`Problem`] with the work done that all penalties share.
///
/// ```
/// use wellfit_core::{Context, Schema, View, nalgebra::dmatrix};
/// use wellfit_core_linalg::{Accuracy, LeastSquares, Problem};
///
/// let x = dmatrix![1.0, 1.0; 2.0, 2.0; 3.0, 3.0];
/// let (x, schema, context) = (View::of(&x).erase(), &Schema::Unnamed(2), Context::default());
/// let problem = Problem { x, schema, y: &[3.0, 5.0, 7.0], weights: None, intercept: true, context };
/// let fit = LeastSquares::new(problem)?.solve(0.0, Accuracy::Coefficients)?;
/// assert_eq!(fit.rank, 1);
/// assert!(fit.parameters.iter().all(|value| (value - 1.0).abs() < 1e-12));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Debug)]
pub struct LeastSquares<'a>(Route<'a>);

#[derive(Debug)]
enum Route<'a> {
    Tall(Box<Tall<'a>>),
    Wide(Box<Wide<'a>>),
    Iterative(Box<Iterative<'a>>),
}

impl<'a> LeastSquares<'a> {
    /// Reads the data. On tall data it keeps only `O(columns²)` numbers.
    pub fn new<X: Into<AnyMatrix<'a>> + Copy>(problem: Problem<'a, X>) -> Result<Self> {
        Self::prepare(problem.erased())
    }

    fn prepare(problem: MatrixProblem<'a>) -> Result<Self> {
        problem.check()?;
        Ok(Self(if problem.is_iterative() {
            Route::Iterative(Box::new(Iterative::new(problem)?))
        } else if problem.is_wide() {
            Route::Wide(Box::new(Wide::new(problem)?))
        } else {
            Route::Tall(Box::new(Tall::new(problem)?))
        }))
    }

    /// Whether it solves by conjugate gradients. It then has no leverages and no inverse, and the
    /// rank that it reports is an upper bound.
    pub fn is_iterative(&self) -> bool {
        matches!(self.0, Route::Iterative(_))
    }

    /// The fit under the penalty `alpha`.
    pub fn solve(&self, alpha: f64, accuracy: Accuracy) -> Result<Solution> {
        check::non_negative("alpha", alpha)?;
        let solution = match &self.0 {
            Route::Tall(tall) => tall.solve(alpha, accuracy)?,
            Route::Wide(wide) => wide.solve(alpha)?,
            Route::Iterative(sparse) => sparse
                .solve(alpha, if accuracy == Accuracy::Coefficients { 1e-11 } else { 1e-7 })?,
        };
        if solution.parameters.iter().all(|value| value.is_finite()) {
            return Ok(solution);
        }
        Err(Error::data("the coefficients overflow; rescale the data"))
    }

    /// For each penalty, the weighted mean squared error of predicting each row's first target
    /// from all other rows. It is infinite if some row cannot be predicted without itself.
    pub fn leave_one_out(&self, alphas: &[f64]) -> Result<Vec<f64>> {
        alphas.iter().try_for_each(|&alpha| check::non_negative("alpha", alpha))?;
        match &self.0 {
            Route::Tall(tall) => {
                tall.problem.context.require_local().and(tall.leave_one_out(alphas, None))
            }
            Route::Wide(wide) => wide.leave_one_out(alphas),
            Route::Iterative(_) => Err(too_many_columns()),
        }
    }

    /// `(XᵀWX)⁻¹` of the features followed by the intercept, or `None` if it does not exist.
    /// Without an intercept, the last row and column are 0.
    pub fn inverse_gram(&self) -> Result<Option<DMatrix<f64>>> {
        match &self.0 {
            Route::Tall(tall) => tall.inverse_gram(),
            Route::Wide(_) => Ok(None),
            Route::Iterative(_) => Err(too_many_columns()),
        }
    }
}

fn too_many_columns() -> Error {
    Error::data("this needs the inverse Gram matrix, which would dwarf these sparse features")
}
