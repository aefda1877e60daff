//! Weighted Gram and covariance matrices, built block by block without a centred copy.

use std::ops::Range;

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Limits, Result, Schema, View, check};

use super::{Dense, add_lower_gram};
use crate::Design;
use crate::pack::{Block, Pick, block_layout};
use crate::parallel::{Chunks, blocks};

/// The rows of `√weight · [parts… | 1]`, each part less its shift. Rows of weight 0 are left out.
pub(crate) struct WeightedRows<'a> {
    parts: &'a [&'a Design<'a>],
    weights: Option<&'a [f64]>,
    kept: Option<Vec<usize>>,
}

impl<'a> WeightedRows<'a> {
    pub(crate) fn new(parts: &'a [&'a Design<'a>], weights: Option<&'a [f64]>) -> Self {
        let kept = (weights.filter(|weights| weights.contains(&0.0)))
            .map(|weights| (0..weights.len()).filter(|&row| weights[row] != 0.0).collect());
        Self { parts, weights, kept }
    }

    pub(crate) fn len(&self) -> usize {
        self.kept.as_ref().map_or(self.parts[0].x.n_rows(), Vec::len)
    }

    pub(crate) fn width(&self) -> usize {
        self.parts.iter().map(|part| part.shift.len()).sum::<usize>() + 1
    }

    /// Visits some of the rows, in blocks of at most `size`.
    pub(crate) fn each_block<T: Dense>(
        &self,
        rows: Range<usize>,
        size: usize,
        mut visit: impl FnMut(View<'_, T>),
    ) {
        let size = rows.len().div_ceil(rows.len().div_ceil(size).max(1)).max(1);
        let mut block = Block::new(size, self.width(), block_layout(self.parts[0].x));
        let mut roots = vec![1.0; size];
        for rows in blocks(rows, size) {
            let pick =
                self.kept.as_ref().map_or(Pick::Run(rows.clone()), |kept| Pick::List(&kept[rows]));
            let roots = &mut roots[..pick.len()];
            if let Some(weights) = self.weights {
                roots
                    .iter_mut()
                    .enumerate()
                    .for_each(|(i, root)| *root = weights[pick.get(i)].sqrt());
            }
            let mut first = 0;
            for part in self.parts {
                block.fill(first, part.x, &pick, &part.shift, roots);
                first += part.shift.len();
            }
            block.fill_column(first, roots);
            visit(block.view());
        }
    }
}

/// The weighted sums of products of the columns of `[x − shift | 1]`.
///
/// Grams of disjoint rows under one shift add up to the Gram of them all.
#[derive(Clone, Debug, PartialEq)]
pub struct Gram {
    /// The lower triangle of the sums. The last row holds each column's sum, then the weight.
    pub lower: DMatrix<f64>,
}

impl Gram {
    /// The Gram of the columns of `parts`, side by side, multiplied in `T` and summed in `f64`.
    ///
    /// # Panics
    /// If there are no parts, or they and the weights differ in length.
    pub fn new<T: Dense>(parts: &[&Design<'_>], weights: Option<&[f64]>) -> Self {
        /// The rows that are summed in `T` before the sum moves to `f64`.
        const RUN: usize = 4096;
        let rows = WeightedRows::new(parts, weights);
        let (n, size) = (rows.len(), rows.width());
        // A scattered product costs as much as some thirty in a dense kernel.
        if parts[0].x.is_sparse() && 6 * parts[0].x.n_stored() < parts[0].x.n_rows() * size {
            return Self::scattered(parts, weights, size);
        }
        // Each chunk has its own sums, so short data shares out the result's columns instead.
        let chunks = Chunks::at_most(n, size * size.div_ceil(16), n / (4 * size).max(256));
        let block_rows = if size < 24 { 1024 } else { 256 };
        let sums = chunks.sum(|chunk| {
            let mut sums = Vec::new();
            let mut partial = vec![T::of(0.0); size * size];
            for run in blocks(chunk, RUN) {
                rows.each_block(run, block_rows, |z| {
                    add_lower_gram(z, &mut partial, chunks.count() < 4)
                });
                sums.resize(size * size, 0.0);
                for lower in (0..size).map(|j| j * size + j..(j + 1) * size) {
                    for (sum, part) in sums[lower.clone()].iter_mut().zip(&mut partial[lower]) {
                        *sum += std::mem::take(part).as_f64();
                    }
                }
            }
            sums.resize(size * size, 0.0);
            sums
        });
        Self { lower: DMatrix::from_vec(size, size, sums) }
    }

    fn scattered(parts: &[&Design<'_>], weights: Option<&[f64]>, size: usize) -> Self {
        let lines: Vec<_> = parts.iter().map(|part| part.rows()).collect();
        let stored = lines.iter().map(|lines| lines.n_stored()).sum();
        let sums = crate::sparse::chunks(lines[0].count(), stored, size * size).sum(|rows| {
            let (mut sums, mut entries) = (vec![0.0; size * size], Vec::new());
            for row in rows {
                let (weight, mut first) = (weights.map_or(1.0, |weights| weights[row]), 0);
                if weight == 0.0 {
                    continue;
                }
                entries.clear();
                for (lines, part) in lines.iter().zip(parts) {
                    lines.line(row).each(|col, value| entries.push((first + col, value)));
                    first += part.shift.len();
                }
                entries.push((first, 1.0));
                for (k, &(col, value)) in entries.iter().enumerate() {
                    let (column, factor) = (&mut sums[col * size..][..size], weight * value);
                    entries[k..].iter().for_each(|&(at, other)| column[at] += factor * other);
                }
            }
            sums
        });
        Self { lower: DMatrix::from_vec(size, size, sums) }
    }

    /// The total weight.
    pub fn weight(&self) -> f64 {
        self.lower[self.lower.len() - 1]
    }

    /// How far each column's mean lies from its shift.
    pub fn offsets(&self) -> Vec<f64> {
        let last = self.lower.nrows() - 1;
        (0..last).map(|col| self.lower[(last, col)] / self.weight()).collect()
    }

    /// Whether every sum is finite.
    pub fn is_finite(&self) -> bool {
        self.lower.diagonal().iter().all(|square| square.is_finite())
    }

    /// Whether some column's shift is so far from its mean that centring would cancel digits.
    pub fn is_off_centre(&self) -> bool {
        let far =
            |(j, offset): (usize, f64)| offset * offset * self.weight() > 0.99 * self.lower[(j, j)];
        self.offsets().into_iter().enumerate().any(far)
    }

    /// The full symmetric sums of products, around the means if `centred` and else the shift.
    pub fn scatter(&self, centred: bool) -> DMatrix<f64> {
        let (offsets, size) = (self.offsets(), self.lower.nrows() - 1);
        let weight = if centred { self.weight() } else { 0.0 };
        let mut scatter = DMatrix::zeros(size, size);
        for j in 0..size {
            let sums = &self.lower.as_slice()[j * (size + 1)..][j..size];
            let out = &mut scatter.as_mut_slice()[j * size..][j..size];
            for (out, (sum, offset)) in out.iter_mut().zip(sums.iter().zip(&offsets[j..])) {
                *out = sum - weight * offsets[j] * offset;
            }
        }
        scatter.fill_upper_triangle_with_lower_triangle();
        scatter
    }
}

impl Design<'_> {
    /// The same features shifted to their means, given how far those lie from the present shift.
    /// Sparse columns that are mostly 0 stay where they are.
    pub fn recentred(&self, offsets: &[f64]) -> Self {
        let mut shift = self.means(offsets);
        if self.x.is_sparse() {
            let counts = shift.iter_mut().zip(crate::nonzero_weights(self.x, None));
            counts
                .filter(|(_, count)| 2.0 * count < self.x.n_rows() as f64)
                .for_each(|(shift, _)| *shift = 0.0);
        }
        Self::with_shift(self.x, shift)
    }

    /// The columns' means, given how far those lie from the shift.
    pub fn means(&self, offsets: &[f64]) -> Vec<f64> {
        self.shift.iter().zip(offsets).map(|(shift, offset)| shift + offset).collect()
    }
}

/// The weighted means of the columns, and their covariance matrix.
///
/// The sums are divided by the total weight less `ddof`: 1 for the sample covariance, 0 for the
/// population's.
pub fn covariance(
    x: AnyView<'_>,
    weights: Option<&[f64]>,
    ddof: f64,
) -> Result<(Vec<f64>, DMatrix<f64>)> {
    let total = check::weights(weights, x.n_rows())?;
    check::setting((0.0..total).contains(&ddof), "ddof", ddof, "from 0 to below the total weight")?;
    Limits::default().check_matrix::<f64>("a covariance matrix", x.n_cols(), x.n_cols())?;
    let mut design = Design::new(x, weights, true);
    let mut gram = Gram::new::<f64>(&[&design], weights);
    if !gram.is_finite() {
        return Err(Schema::Unnamed(x.n_cols()).blame(x, false));
    }
    if gram.is_off_centre() {
        design = design.recentred(&gram.offsets());
        gram = Gram::new::<f64>(&[&design], weights);
    }
    Ok((design.means(&gram.offsets()), gram.scatter(true) / (total - ddof)))
}
