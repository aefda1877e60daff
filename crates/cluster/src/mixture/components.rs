//! The Gaussians of a mixture, and both steps of EM on a block of rows.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Error, Float, Layout, Result, View, with_view};
use wellfit_core_linalg::parallel::blocks;
use wellfit_core_linalg::{Cholesky, Real, vectorized};

use super::CovarianceKind;

/// The rows of a block.
pub(super) const ROWS: usize = 256;

/// The columns of a triangular factor that are multiplied at a time, so that its zeros are skipped.
const PANEL: usize = 10;

impl CovarianceKind {
    pub(super) fn has_matrix(self) -> bool {
        matches!(self, Self::Full | Self::Tied)
    }

    /// The numbers stored for one component's covariance.
    pub(super) fn len(self, p: usize) -> usize {
        if self.has_matrix() { p.saturating_mul(p) } else { p }
    }
}

/// Some rows, column after column, with room for what is computed from them.
#[derive(Default)]
pub(super) struct Block {
    rows: usize,
    values: Vec<f64>,
    centred: Vec<f64>,
    work: Vec<f64>,
    small: Vec<f64>,
    /// One run for each component.
    pub(super) responsibilities: Vec<f64>,
    pub(super) log_densities: Vec<f64>,
}

impl Block {
    pub(super) fn load(&mut self, x: AnyView<'_>) {
        self.rows = x.n_rows();
        self.values.clear();
        for col in 0..x.n_cols() {
            with_view!(x, x => self.values.extend((0..x.n_rows()).map(|row| x.get(row, col).as_f64())));
        }
        self.centred.resize(self.values.len(), 0.0);
        self.work.resize(self.values.len(), 0.0);
    }

    pub(super) fn assign(&mut self, k: usize, labels: impl Iterator<Item = usize>) {
        self.responsibilities.clear();
        self.responsibilities.resize(k * self.rows, 0.0);
        labels
            .enumerate()
            .for_each(|(row, label)| self.responsibilities[label * self.rows + row] = 1.0);
    }

    #[inline(always)]
    fn centre(&mut self, mean: &[f64]) {
        for ((out, column), mean) in self
            .centred
            .chunks_exact_mut(self.rows)
            .zip(self.values.chunks_exact(self.rows))
            .zip(mean)
        {
            out.iter_mut().zip(column).for_each(|(out, value)| *out = value - mean);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Components {
    pub(super) kind: CovarianceKind,
    pub(super) shares: Vec<f64>,
    /// Row after row.
    pub(super) means: Vec<f64>,
    /// Each component's matrix, or its diagonal.
    pub(super) covariances: Vec<f64>,
    /// For each, the upper triangular `W` for which `W Wᵀ` is its inverse, or that one's diagonal.
    pub(super) whiteners: Vec<f64>,
    /// For each, the logarithm of its share times its density at its mean.
    pub(super) peaks: Vec<f64>,
}

impl Components {
    /// Only means, to gather the first sums around.
    pub(super) fn at(kind: CovarianceKind, means: Vec<f64>, p: usize) -> Self {
        Self {
            kind,
            shares: vec![0.0; means.len() / p],
            means,
            covariances: Vec::new(),
            whiteners: Vec::new(),
            peaks: Vec::new(),
        }
    }

    pub(super) fn k(&self) -> usize {
        self.shares.len()
    }

    pub(super) fn p(&self) -> usize {
        self.means.len() / self.k()
    }

    /// Each component's sums are its weight, then its first and second moments around its mean.
    pub(super) fn sums_len(&self) -> usize {
        self.k() * (1 + self.p() + self.kind.len(self.p()))
    }

    /// Sets the block's responsibilities and log densities.
    pub(super) fn expect(&self, block: &mut Block) {
        let (n, p) = (block.rows, self.p());
        let mut scores = std::mem::take(&mut block.responsibilities);
        scores.resize(self.k() * n, 0.0);
        block.log_densities.clear();
        block.log_densities.resize(n, f64::NEG_INFINITY);
        let each = self
            .means
            .chunks_exact(p)
            .zip(self.whiteners.chunks_exact(self.kind.len(p)))
            .zip(&self.peaks);
        vectorized(
            #[inline(always)]
            || {
                for (((mean, whitener), &peak), scores) in each.zip(scores.chunks_exact_mut(n)) {
                    block.centre(mean);
                    for panel in blocks(0..p, PANEL).filter(|_| self.kind.has_matrix()) {
                        block.small.clear();
                        panel.clone().for_each(|col| {
                            block.small.extend_from_slice(&whitener[col * p..][..panel.end])
                        });
                        let reached = View::new(&block.centred, n, panel.end, Layout::ColumnMajor);
                        f64::multiply(
                            reached,
                            &block.small,
                            &mut block.work[panel.start * n..panel.end * n],
                        );
                    }
                    scores.fill(peak);
                    let whitened =
                        if self.kind.has_matrix() { &block.work } else { &block.centred };
                    for (column, factor) in whitened.chunks_exact(n).zip(whitener) {
                        let half = if self.kind.has_matrix() { 0.5 } else { 0.5 * factor * factor };
                        scores.iter_mut().zip(column).for_each(|(score, z)| *score -= half * z * z);
                    }
                    for (most, &score) in block.log_densities.iter_mut().zip(&*scores) {
                        *most = if score > *most { score } else { *most };
                    }
                }
            },
        );
        f64::softmax(&mut scores, &mut block.work[..n]);
        block.log_densities.iter_mut().zip(&block.work).for_each(|(most, excess)| *most += excess);
        block.responsibilities = scores;
    }

    /// Adds the block's rows to the sums. Taking them around the present means keeps the
    /// covariances from cancelling.
    pub(super) fn accumulate(&self, block: &mut Block, weights: Option<&[f64]>, sums: &mut [f64]) {
        let (n, p) = (block.rows, self.p());
        let mut all = std::mem::take(&mut block.responsibilities);
        let each =
            self.means.chunks_exact(p).zip(sums.chunks_exact_mut(self.sums_len() / self.k()));
        vectorized(
            #[inline(always)]
            || {
                for ((mean, sums), shares) in each.zip(all.chunks_exact_mut(n)) {
                    // Products of such shares would be subnormal, and slow.
                    shares
                        .iter_mut()
                        .for_each(|share| *share = if *share < 1e-100 { 0.0 } else { *share });
                    shares
                        .iter_mut()
                        .zip(weights.unwrap_or_default())
                        .for_each(|(share, weight)| *share *= weight);
                    sums[0] += f64::dot(shares, &[1.0; ROWS][..n]);
                    block.centre(mean);
                    let (first, second) = sums[1..].split_at_mut(p);
                    for (col, (weighted, column)) in block
                        .work
                        .chunks_exact_mut(n)
                        .zip(block.centred.chunks_exact(n))
                        .enumerate()
                    {
                        weighted
                            .iter_mut()
                            .zip(column.iter().zip(&*shares))
                            .for_each(|(out, (z, share))| *out = z * share);
                        first[col] += f64::dot(column, shares);
                        if !self.kind.has_matrix() {
                            second[col] += f64::dot(column, weighted);
                        }
                    }
                    for panel in blocks(0..p, PANEL).filter(|_| self.kind.has_matrix()) {
                        block.small.resize(panel.len() * panel.end, 0.0);
                        let reached = View::new(&block.centred, panel.end, n, Layout::RowMajor);
                        f64::multiply(
                            reached,
                            &block.work[panel.start * n..panel.end * n],
                            &mut block.small,
                        );
                        for (col, products) in
                            panel.clone().zip(block.small.chunks_exact(panel.end))
                        {
                            second[col * p..]
                                .iter_mut()
                                .zip(products)
                                .for_each(|(sum, product)| *sum += product);
                        }
                    }
                }
            },
        );
        block.responsibilities = all;
    }

    /// The components that best explain `sums`, with `added` on each variance.
    pub(super) fn maximised(&self, sums: &[f64], added: &[f64]) -> Result<Self> {
        let (kind, p, len) = (self.kind, self.p(), self.kind.len(self.p()));
        let each = || sums.chunks_exact(1 + p + len);
        let total: f64 = each().map(|sums| sums[0]).sum();
        let mut next = Self::at(kind, self.means.clone(), p);
        for ((sums, mean), share) in
            each().zip(next.means.chunks_exact_mut(p)).zip(&mut next.shares)
        {
            // A component without rows keeps its mean.
            let (weight, (first, second)) = (sums[0] + 1e-15 * total, sums[1..].split_at(p));
            *share = weight / total;
            mean.iter_mut().zip(first).for_each(|(mean, first)| *mean += first / weight);
            let entry = |at: usize, i: usize, j: usize| {
                second[at] / weight - first[i] / weight * first[j] / weight
            };
            let upper = |i: usize, j: usize| entry(i.max(j) * p + i.min(j), i, j);
            next.covariances.extend((0..len).map(|at| {
                if kind.has_matrix() { upper(at / p, at % p) } else { entry(at, at, at).max(0.0) }
            }));
        }
        if kind == CovarianceKind::Tied {
            let pooled = |at: usize| {
                next.covariances
                    .chunks_exact(len)
                    .zip(&next.shares)
                    .map(|(own, share)| share * own[at])
                    .sum()
            };
            next.covariances = (0..len).map(pooled).collect::<Vec<f64>>().repeat(self.k());
        }
        let collapsed = || {
            Error::data(
                "a component has collapsed onto too few distinct rows; raise `regularization`, or lower `k`",
            )
        };
        let step = if kind.has_matrix() { p + 1 } else { 1 };
        for (covariance, share) in next.covariances.chunks_exact_mut(len).zip(&next.shares) {
            covariance
                .iter_mut()
                .step_by(step)
                .zip(added)
                .for_each(|(variance, added)| *variance += added);
            if kind == CovarianceKind::Spherical {
                covariance.fill(covariance.iter().sum::<f64>() / p as f64);
            }
            let start = next.whiteners.len();
            if kind == CovarianceKind::Tied && start > 0 {
                next.whiteners.extend_from_within(..len);
            } else if kind.has_matrix() {
                let cholesky = Cholesky::<f64>::new(
                    &DMatrix::from_column_slice(p, p, covariance),
                    &vec![0.0; p],
                );
                next.whiteners.extend(cholesky.ok_or_else(collapsed)?.whitener().0.iter());
            } else {
                next.whiteners.extend(covariance.iter().map(|variance| variance.sqrt().recip()));
            }
            let volume: f64 = next.whiteners[start..].iter().step_by(step).map(|w| w.ln()).sum();
            next.peaks.push(share.ln() + volume - 0.5 * p as f64 * std::f64::consts::TAU.ln());
        }
        if next.peaks.iter().all(|peak| peak.is_finite()) { Ok(next) } else { Err(collapsed()) }
    }
}
