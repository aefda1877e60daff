//! Any number of rows, kept as a few that have the same means and products.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Result, Schema, View, check};

use super::MatrixProblem;
use crate::Design;
use crate::dense::{WeightedRows, triangle};
use crate::parallel::Chunks;

/// The `R` of a QR factorization of the weighted rows of `parts`, with a last column of ones.
pub fn triangle_of(parts: &[&Design<'_>], weights: Option<&[f64]>) -> DMatrix<f64> {
    let rows = WeightedRows::new(parts, weights);
    let (n, size) = (rows.len(), rows.width());
    let block_rows = (4 * size).max(1024);
    Chunks::at_most(n, size * size, n / (2 * block_rows)).reduce(
        |chunk| {
            let mut r = DMatrix::zeros(0, size);
            rows.each_block(chunk, block_rows, |block| r = triangle(View::of(&r), block));
            r
        },
        |a, b| triangle(View::of(&a), View::of(&b)),
    )
}

/// Centres the columns of such a triangle, by projecting out the ones, and drops those.
pub(super) fn centred(mut r: DMatrix<f64>) -> DMatrix<f64> {
    let ones = r.column(r.ncols() - 1).normalize();
    r.column_iter_mut().for_each(|mut column| column.axpy(-column.dot(&ones), &ones, 1.0));
    let last = r.ncols() - 1;
    r.remove_column(last)
}

/// The least-squares problems of many batches, in memory that does not grow with their rows.
pub struct Condensed {
    /// The columns of the first batch.
    pub schema: Schema,
    shifts: [Vec<f64>; 2],
    r: DMatrix<f64>,
}

impl Condensed {
    /// Starts with one batch.
    pub fn new(first: &MatrixProblem<'_>) -> Result<Self> {
        let size = first.x.n_cols() + first.n_targets() + 1;
        first.context.limits.check_matrix::<[f64; 16]>("the condensed rows", size, size)?;
        let shifts =
            [first.x, first.targets()].map(|values| Design::new(values, first.weights, true).shift);
        let mut all = Self { schema: first.schema.clone(), shifts, r: DMatrix::zeros(0, size) };
        all.add(first).map(|()| all)
    }

    /// Adds a batch with the same columns.
    pub fn add(&mut self, batch: &MatrixProblem<'_>) -> Result<()> {
        self.schema.check(batch.schema)?;
        check::same_len("target columns", self.shifts[1].len(), batch.n_targets())?;
        check::setting(!batch.x.is_sparse(), "the stream", "sparse", "dense for least squares")?;
        batch.schema.check_finite(batch.x)?;
        let [x, y] = self.shifts.clone();
        let own = triangle_of(
            &[&Design::with_shift(batch.x, x), &Design::with_shift(batch.targets(), y)],
            batch.weights,
        );
        self.r = triangle(View::of(&self.r), View::of(&own));
        Ok(())
    }

    /// Features, targets and weights on which least squares finds what it would on all batches:
    /// a pair of rows on either side of the mean for each row of the triangle.
    pub fn rows(&self) -> (DMatrix<f64>, DMatrix<f64>, Vec<f64>) {
        let (size, shifts) = (self.r.ncols(), self.shifts.concat());
        let ones = self.r.column(size - 1);
        let (total, spread) = (ones.norm_squared(), centred(self.r.clone()));
        let means: Vec<f64> =
            (0..size - 1).map(|col| shifts[col] + self.r.column(col).dot(&ones) / total).collect();
        let reach = (size as f64 / total).sqrt();
        let all = DMatrix::from_fn(2 * size, size - 1, |row, col| {
            means[col] + [reach, -reach][row % 2] * spread[(row / 2, col)]
        });
        let p = self.shifts[0].len();
        (
            all.columns(0, p).into(),
            all.columns(p, size - 1 - p).into(),
            vec![total / (2 * size) as f64; 2 * size],
        )
    }
}
