//! The rows of one fit, set up for its kernel.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Context, Dataset, Error, Features, Result, Schema};

use crate::expansion::{Expansion, Group};
use crate::kernel::{Evaluator, KernelRef, Needs, Number, Points, Source, Space};

pub(crate) struct Training<'a> {
    pub(crate) source: Source<'a>,
    pub(crate) schema: Schema,
    pub(crate) space: Space,
    pub(crate) kernel: KernelRef<'a>,
    /// The rows of positive weight.
    pub(crate) rows: Vec<u32>,
    weights: Option<&'a [f64]>,
    pub(crate) context: Context<'a>,
}

/// All rows in the float type of the kernel.
pub(crate) struct Sample<'a, T> {
    pub(crate) evaluator: Evaluator<'a>,
    pub(crate) points: Points<T>,
}

/// Evaluates an expression on the [`Sample`] of a [`Training`], in the float type that it allows.
macro_rules! with_sample {
    ($training:expr, $sample:ident => $body:expr) => {
        if $training.space.single {
            let $sample = &$training.sample::<f32>()?;
            $body
        } else {
            let $sample = &$training.sample::<f64>()?;
            $body
        }
    };
}

pub(crate) use with_sample;

impl Training<'_> {
    /// Runs `body` on data that has passed its checks. `weights` replace the data's own in the
    /// loss, but not in the kernel's scale.
    pub(crate) fn with<X: Features + ?Sized, Y: ?Sized, T>(
        kernel: KernelRef<'_>,
        data: Dataset<'_, X, Y>,
        weights: Option<&[f64]>,
        needs: Needs,
        body: impl FnOnce(&Training<'_>) -> Result<T>,
    ) -> Result<T> {
        let input = data.x.features()?;
        let (source, schema) = (Source::new(&input)?, input.schema());
        let count = u32::try_from(source.n_rows())
            .map_err(|_| Error::data("a kernel method takes fewer than 2³² rows"))?;
        let space = Space::new(kernel, &source, &schema, data.weights, needs)?;
        let weights = weights.or(data.weights);
        let rows =
            (0..count).filter(|&row| weights.is_none_or(|all| all[row as usize] > 0.0)).collect();
        body(&Training { source, schema, space, kernel, rows, weights, context: data.context })
    }

    pub(crate) fn weight(&self, row: u32) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row as usize])
    }

    pub(crate) fn sample<T: Number>(&self) -> Result<Sample<'_, T>> {
        let (n, cols) = (self.source.n_rows(), self.source.n_cols());
        if self.space.shift.is_some() {
            self.context.limits.check_matrix::<T>("a dense copy of the rows", n, cols)?;
        }
        let points = Points::read(&self.source, 0..n, self.space.shift.as_deref())
            .ok_or_else(|| self.source.blame(&self.schema))?;
        if self.space.is_precomputed() {
            check_symmetric(&points, n)?;
        }
        Ok(Sample { evaluator: Evaluator { space: &self.space, kernel: self.kernel }, points })
    }

    /// The model with one output, given a coefficient for each row of positive weight.
    pub(crate) fn single_output(&self, coefs: &[f64], intercept: f64) -> Expansion {
        let support = self.rows.iter().zip(coefs).filter(|vector| *vector.1 != 0.0);
        let (rows, coefs): (Vec<u32>, Vec<f64>) = support.unzip();
        self.expansion(&rows, vec![Group::whole(rows.len(), 1, coefs)], vec![intercept])
    }

    /// The model whose support vectors are `rows`. A sample must have shown that they are finite.
    pub(crate) fn expansion(
        &self,
        rows: &[u32],
        groups: Vec<Group>,
        intercepts: Vec<f64>,
    ) -> Expansion {
        // Predictions keep the precision of the data, even where the solver needed less.
        let single = self.space.single && matches!(self.source, Source::Dense(AnyView::F32(_)));
        let space = Space::with_precision(&self.space, single);
        let rows: Vec<usize> = rows.iter().map(|&row| row as usize).collect();
        let points = if space.is_precomputed() {
            Points::default()
        } else {
            Points::pick(&self.source, &rows, space.shift.is_none())
        };
        Expansion::new(self.schema.clone(), space, points, rows, groups, intercepts)
            .ready(self.kernel)
    }
}

impl<T: Number> Sample<'_, T> {
    /// The kernel's values between two lists of rows.
    pub(crate) fn matrix(&self, down: &[u32], across: &[u32]) -> DMatrix<f64> {
        self.evaluator.matrix(
            &self.evaluator.pack_all(&self.points, down),
            self.points.left(),
            across,
        )
    }

    /// The kernel's value between each of `rows` and itself.
    pub(crate) fn diagonal(&self, rows: &[u32]) -> Vec<f64> {
        if self.evaluator.space.kernel.is_some_and(|kernel| kernel.is_radial()) {
            return vec![1.0; rows.len()];
        }
        rows.chunks(16)
            .flat_map(|rows| Vec::from(self.matrix(rows, rows).diagonal().data))
            .collect()
    }
}

fn check_symmetric<T: Number>(points: &Points<T>, n: usize) -> Result<()> {
    if points.cols != n {
        return Err(Error::Data(format!(
            "a precomputed kernel needs one column for each training row, but is {n} by {}; in a \
             search it must be the only step",
            points.cols
        )));
    }
    let at = |row: usize, col: usize| points.values[row * n + col].as_f64();
    let size = points.values.iter().fold(0.0, |most, value| value.as_f64().abs().max(most));
    for strip in wellfit_core_linalg::parallel::blocks(0..n, 32) {
        for col in 0..strip.end {
            if let Some(row) =
                strip.clone().find(|&row| (at(row, col) - at(col, row)).abs() > 1e-4 * size)
            {
                let problem = format!(
                    "a precomputed kernel must be symmetric, but row {col} of column {row} differs"
                );
                return Err(Error::value(row, format_args!("column {col}"), problem));
            }
        }
    }
    Ok(())
}
