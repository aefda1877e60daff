//! Choosing how to invert the penalised Gram matrix, and finding its rank.

use wellfit_core::nalgebra::{DMatrix, DVector};
use wellfit_core::{Result, View};

use super::tall::Tall;
use crate::dense::{pivoted_qr, times};
use crate::{Cholesky, Eigen, Svd};

/// The largest bound on the condition number at which refining a Cholesky solution converges
/// quickly, and at which rounding cannot pass a singular matrix off as a regular one.
pub(super) const MAX_CONDITION: f64 = 0.005 / f64::EPSILON;

/// A way to apply the inverse of `XᵀWX + alpha·I`.
pub(super) enum Factor {
    Cholesky { cholesky: Cholesky<f64>, size: usize, condition: f64 },
    Spectral(Spectral),
}

/// The singular values and vectors of the design with its columns scaled to unit length.
pub(super) struct Spectral {
    scale: DVector<f64>,
    /// The directions that the data determines, and their singular values.
    strong: DMatrix<f64>,
    values: DVector<f64>,
    /// The directions that it does not, and the largest of their singular values.
    null: DMatrix<f64>,
    null_value: f64,
    /// The targets in the basis of the left vectors, if QR found them.
    projected: Option<DMatrix<f64>>,
}

fn scale_rows(mut matrix: DMatrix<f64>, scale: &DVector<f64>) -> DMatrix<f64> {
    matrix.column_iter_mut().for_each(|mut column| column.component_mul_assign(scale));
    matrix
}

fn dot_columns(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    times(View::of(a).transposed(), View::of(b))
}

fn combine(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    times(View::of(a), View::of(b))
}

impl Factor {
    pub(super) fn rank(&self) -> usize {
        match self {
            Self::Cholesky { size, .. } => *size,
            Self::Spectral(spectral) => spectral.values.len(),
        }
    }

    /// How much the rounding of the Gram matrix is magnified; 0 if the factor does not use it.
    pub(super) fn gram_condition(&self) -> f64 {
        match self {
            Self::Cholesky { condition, .. } => *condition,
            Self::Spectral(Spectral { projected: Some(_), .. }) => 0.0,
            Self::Spectral(Spectral { values, .. }) => (values.max() / values.min()).powi(2),
        }
    }

    /// A `W` for which `W Wᵀ` is the inverse.
    pub(super) fn whitener(&self) -> DMatrix<f64> {
        match self {
            Self::Cholesky { cholesky, .. } => cholesky.whitener().0,
            Self::Spectral(Spectral { scale, strong, values, .. }) => {
                DMatrix::from_fn(scale.len(), values.len(), |i, k| {
                    scale[i] * strong[(i, k)] / values[k]
                })
            }
        }
    }

    pub(super) fn apply(&self, right: &DMatrix<f64>) -> DMatrix<f64> {
        let Self::Cholesky { cholesky, size, .. } = self else {
            let whitener = self.whitener();
            return combine(&whitener, &dot_columns(&whitener, right));
        };
        let mut solved = right.clone();
        solved.as_mut_slice().chunks_mut((*size).max(1)).for_each(|column| cholesky.solve(column));
        solved
    }

    pub(super) fn solution(&self, xy: &DMatrix<f64>) -> DMatrix<f64> {
        match self {
            Self::Spectral(Spectral { projected: Some(y), .. }) => combine(&self.whitener(), y),
            _ => self.apply(xy),
        }
    }

    /// Moves `beta` to the shortest solution in the user's units. Returns whether it moved.
    pub(super) fn shorten(&self, beta: &mut DMatrix<f64>) -> bool {
        let Self::Spectral(Spectral { scale, strong, values, null, null_value, .. }) = self else {
            return false;
        };
        if null.ncols() == 0 {
            return false;
        }
        // Undoing the scaling would magnify the rounding in the rows of uninvolved columns.
        let slack = 1e-9 + 10.0 * null_value;
        let involved = |i: usize| if null.row(i).norm() > slack { scale[i] } else { 0.0 };
        let (basis, ..) = pivoted_qr(&scale_rows(
            null.clone(),
            &DVector::from_fn(scale.len(), |i, _| involved(i)),
        ));
        let step = combine(&basis, &dot_columns(&basis, beta));
        // In units many powers of ten apart the shortest solution cannot be told from rounding.
        // The fit matters more, so it stays as it is if it would change.
        let norms = scale.map(f64::recip);
        let scaled = scale_rows(step.clone(), &norms);
        let change =
            scale_rows(dot_columns(strong, &scaled), values).norm() + null_value * scaled.norm();
        let harmless = change <= slack * scale_rows(beta.clone(), &norms).norm();
        if harmless {
            *beta -= step;
        }
        harmless
    }
}

impl Tall<'_> {
    /// The cheapest factor that is accurate enough, given refinement.
    pub(super) fn factor(&self, alpha: f64) -> Result<Factor> {
        if let Some(factor) = self.cholesky(alpha) {
            return Ok(factor);
        }
        let clear = if alpha == 0.0 { self.plainly_dependent()? } else { None };
        clear.map_or_else(|| self.stable_factor(alpha), |spectral| Ok(Factor::Spectral(spectral)))
    }

    fn cholesky(&self, alpha: f64) -> Option<Factor> {
        let size = self.active.len();
        let cholesky = Cholesky::new(&self.xx, &vec![alpha; size])?;
        let noise: f64 = self.noise.iter().map(|noise| 4.0 * noise * noise).sum();
        // The penalty alone bounds the least eigenvalue, which often spares the inversion.
        let mut condition = (self.xx.trace() + alpha * size as f64) / alpha;
        if size == 0 {
            condition = 1.0;
        } else if condition > 1e-5 / f64::EPSILON || noise >= alpha {
            let whitener;
            (whitener, condition) = cholesky.whitener();
            let magnified = 4.0 * scale_rows(whitener, &self.noise.clone().into()).norm_squared();
            if !(condition <= MAX_CONDITION && magnified < 1.0) {
                return None;
            }
        }
        Some(Factor::Cholesky { cholesky, size, condition })
    }

    fn scale(&self, alpha: f64) -> DVector<f64> {
        self.xx.diagonal().map(|square| (square + alpha).sqrt().recip())
    }

    /// The singular value below which direction `k` of `vectors` is rounding and nothing else.
    fn floor(&self, scale: &DVector<f64>, vectors: &DMatrix<f64>, k: usize, largest: f64) -> f64 {
        let rows = self.total_weight.max(self.active.len() as f64).clamp(16.0, 4096.0);
        let stored = (0..scale.len()).map(|i| (self.noise[i] * scale[i] * vectors[(i, k)]).powi(2));
        (16.0 * f64::EPSILON * rows * largest).max(2.0 * stored.sum::<f64>().sqrt())
    }

    /// The factor of a design that is well conditioned but for exact dependencies, such as a full
    /// set of indicator columns.
    fn plainly_dependent(&self) -> Result<Option<Spectral>> {
        let scale = self.scale(0.0);
        let scaled = scale_rows(scale_rows(self.xx.clone(), &scale).transpose(), &scale);
        let Eigen { values, vectors } = Eigen::new(View::of(&scaled))?;
        let rank = values.iter().take_while(|&&value| value > 1e-7 * values[0]).count();
        let null = vectors.columns(rank, values.len() - rank).into_owned();
        let floor = |k: usize| self.floor(&scale, &vectors, k, values[0].sqrt());
        let doubtful = |k: usize| values[k] > 1e-12 * values[0] + floor(k).powi(2);
        if rank == values.len() || (rank..values.len()).any(doubtful) {
            return Ok(None);
        }
        // The Gram matrix cannot tell 1e-9 from 0, so ask the data.
        let directions = scale_rows(null.clone(), &scale);
        let mut squares = self.sum_scores(&directions, null.ncols(), &|rows, scores, sums| {
            for (sum, scores) in sums.iter_mut().zip(scores.column_iter()) {
                *sum += rows
                    .clone()
                    .zip(&scores)
                    .map(|(row, s)| self.problem.weight(row) * s * s)
                    .sum::<f64>();
            }
        });
        self.problem.context.collective.sum(&mut squares)?;
        let confirmed = squares.iter().zip(rank..).all(|(square, k)| square.sqrt() <= floor(k));
        Ok(confirmed.then(|| Spectral {
            strong: vectors.columns(0, rank).into_owned(),
            values: DVector::from_fn(rank, |k, _| values[k].sqrt()),
            null_value: squares.iter().fold(0.0, |most, square| square.sqrt().max(most)),
            projected: None,
            scale,
            null,
        }))
    }

    /// Adds up what `visit` makes of the centred rows times `directions`, block by block.
    pub(super) fn sum_scores(
        &self,
        directions: &DMatrix<f64>,
        len: usize,
        visit: &(dyn Fn(std::ops::Range<usize>, DMatrix<f64>, &mut [f64]) + Sync),
    ) -> Vec<f64> {
        let (p, count) = (self.x.shift.len(), directions.ncols());
        let levels = self.centring(directions);
        let parameters = self.parameters(directions, &levels);
        let weights = View::padded(&parameters, count, p, p + 1).transposed();
        self.x.sum_blocks(len, p * count.div_ceil(8), &|rows, block, sums| {
            let mut scores = DMatrix::zeros(rows.len(), count);
            <f64 as crate::Dense>::gemm(block, weights, scores.as_mut_slice());
            for (scores, level) in scores.as_mut_slice().chunks_exact_mut(rows.len()).zip(&levels) {
                scores.iter_mut().for_each(|score| *score += level);
            }
            visit(rows, scores, sums);
        })
    }

    /// The factor from the data's own QR, which never squares the condition number.
    pub(super) fn stable_factor(&self, alpha: f64) -> Result<Factor> {
        if self.reduced.get().is_none() {
            // Not `get_or_init`: a thread that blocks there could be the one rayon needs next.
            let _ = self.reduced.set(self.reduce()?);
        }
        let data = self.reduced.get().expect("just set");
        let (scale, size, p) = (self.scale(alpha), self.active.len(), self.x.shift.len());
        let rows = data.nrows() + if alpha > 0.0 { size } else { 0 };
        let design = DMatrix::from_fn(rows, size, |i, j| match i.checked_sub(data.nrows()) {
            None => data[(i, self.active[j])] * scale[j],
            Some(i) => f64::from(i == j) * alpha.sqrt() * scale[j],
        });
        let Svd { u, values, v } = Svd::new(View::of(&design))?;
        let (strong, null): (Vec<usize>, Vec<usize>) =
            (0..size).partition(|&k| values[k] > self.floor(&scale, &v, k, values[0]));
        let left = u.select_columns(&strong);
        let targets = View::of(data).cols(p..data.ncols());
        Ok(Factor::Spectral(Spectral {
            projected: Some(times(View::of(&left).rows(0..data.nrows()).transposed(), targets)),
            values: DVector::from_fn(strong.len(), |k, _| values[strong[k]]),
            strong: v.select_columns(&strong),
            null_value: null.first().map_or(0.0, |&k| values[k]),
            null: v.select_columns(&null),
            scale,
        }))
    }

    fn reduce(&self) -> Result<DMatrix<f64>> {
        let own = super::triangle_of(&[&self.x, &self.y], self.problem.weights);
        let size = own.ncols();
        let collective = self.problem.context.collective;
        let mut r = DMatrix::zeros(size * collective.size(), size);
        r.rows_mut(size * collective.rank(), own.nrows()).copy_from(&own);
        collective.sum(r.as_mut_slice())?;
        Ok(if self.problem.intercept {
            super::condensed::centred(r)
        } else {
            r.remove_column(size - 1)
        })
    }
}
