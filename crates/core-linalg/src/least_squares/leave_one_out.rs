//! Leave-one-out errors from leverages, for many penalties in one pass.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Result, View};

use super::tall::Tall;
use crate::dense::times;
use crate::{Dense, Eigen, Real};

/// The widest ratio of penalties that one eigendecomposition serves without losing accuracy.
const SPAN: f64 = 1e7;

/// A row's squared leave-one-out error, from its residual and 1 less its leverage.
fn squared_error(residual: f64, freedom: f64) -> f64 {
    if freedom > 1e-12 { (residual / freedom).powi(2) } else { f64::INFINITY }
}

impl Tall<'_> {
    /// `spent` is the leverage that each row has already, from an intercept taken out earlier.
    pub(super) fn leave_one_out(&self, alphas: &[f64], spent: Option<&[f64]>) -> Result<Vec<f64>> {
        let mut order: Vec<usize> = (0..alphas.len()).collect();
        order.sort_by(|&a, &b| alphas[a].total_cmp(&alphas[b]));
        let mut errors = vec![0.0; alphas.len()];
        let mut rest = order.as_slice();
        while let Some(&first) = rest.first() {
            let base = alphas[first];
            let mut factor = self.factor(base)?;
            if factor.gram_condition() > 1e10 {
                factor = self.stable_factor(base)?;
            }
            let reach = if factor.rank() == self.active.len() { SPAN * base } else { base };
            let group;
            (group, rest) = rest.split_at(rest.partition_point(|&k| alphas[k] <= reach));
            let extras: Vec<f64> = group.iter().map(|&k| alphas[k] - base).collect();
            let sums = self.errors(&factor.whitener(), &extras, spent)?;
            group.iter().zip(sums).for_each(|(&k, sum)| errors[k] = sum / self.total_weight);
        }
        Ok(errors)
    }

    /// With `W Wᵀ` the inverse at the base penalty and `WᵀW = U·diag(μ)·Uᵀ`, the inverse at any
    /// larger one is `WU · diag(1 / (1 + extra·μ)) · (WU)ᵀ`. Unlike the eigenvectors of the Gram
    /// matrix itself, this stays accurate whatever the columns' units.
    fn errors(
        &self,
        whitener: &DMatrix<f64>,
        extras: &[f64],
        spent: Option<&[f64]>,
    ) -> Result<Vec<f64>> {
        let (w, rank) = (View::of(whitener), whitener.ncols());
        let (basis, mu) = if rank == 0 || extras.iter().all(|&extra| extra == 0.0) {
            (whitener.clone(), vec![0.0; rank])
        } else {
            let Eigen { values, vectors } = Eigen::new(View::of(&times(w.transposed(), w)))?;
            (times(w, View::of(&vectors)), values)
        };
        let shrink =
            DMatrix::from_fn(rank, extras.len(), |k, a| (1.0 + extras[a] * mu[k].max(0.0)).recip());
        let target = |k: usize| f64::dot(basis.column(k).as_slice(), self.xy.column(0).as_slice());
        let targets: Vec<f64> = (0..rank).map(target).collect();
        let fits = DMatrix::from_fn(rank, extras.len(), |k, a| shrink[(k, a)] * targets[k]);
        let (y_shift, y_offset) = (self.y.shift[0], self.offsets[self.x.shift.len()]);
        let mean_share = f64::from(self.problem.intercept) / self.total_weight;
        Ok(self.sum_scores(&basis, extras.len(), &|rows, mut scores, sums| {
            let mut fitted = vec![0.0; rows.len() * extras.len()];
            let mut leverages = fitted.clone();
            f64::gemm(View::of(&scores), View::of(&fits), &mut fitted);
            scores.as_mut_slice().iter_mut().for_each(|score| *score *= *score);
            f64::gemm(View::of(&scores), View::of(&shrink), &mut leverages);
            for (a, sum) in sums.iter_mut().enumerate() {
                for (cell, row) in (a * rows.len()..).zip(rows.clone()) {
                    let weight = self.problem.weight(row);
                    if weight > 0.0 {
                        let residual = self.problem.y[row] - y_shift - y_offset - fitted[cell];
                        let leverage =
                            weight * (leverages[cell] + mean_share) + spent.map_or(0.0, |s| s[row]);
                        *sum += weight * squared_error(residual, 1.0 - leverage);
                    }
                }
            }
        }))
    }
}
