//! Kernel values, one tile at a time.

use fearless_simd::SimdFloatElement;
use wellfit_core::View;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core_linalg::parallel::{self, Chunks};
use wellfit_core_linalg::tiles::{Measure, PANEL, Panels, Tiled};
use wellfit_core_linalg::vectorized;

use super::sparse::Postings;
use super::{Kernel, KernelRef, Left, Points, Space};

/// `f32` or `f64`.
pub(crate) trait Number: Tiled + SimdFloatElement {}

impl<T: Tiled + SimdFloatElement> Number for T {}

/// The most left rows of a tile.
pub(crate) const HEIGHT: usize = 96;

/// The right side of a tile.
#[derive(Debug)]
pub(crate) enum Block<T> {
    Dense(Panels<T>),
    Sparse(Postings<T>),
    /// For the user's own kernel.
    Plain(Points<T>),
    /// The columns of a precomputed kernel.
    Columns(Vec<u32>),
}

impl<T: Number> Block<T> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Dense(panels) => panels.len(),
            Self::Sparse(postings) => postings.len(),
            Self::Plain(points) => points.len(),
            Self::Columns(columns) => columns.len(),
        }
    }

    /// The length of a row of its tiles, with padding.
    pub(crate) fn stride(&self) -> usize {
        self.len().next_multiple_of(PANEL)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Evaluator<'a> {
    pub(crate) space: &'a Space,
    pub(crate) kernel: KernelRef<'a>,
}

impl Evaluator<'_> {
    /// Whether a cache that holds this `share` of the matrix would save more than it costs.
    pub(crate) fn gains_by_caching(&self, share: f64) -> bool {
        /// The columns at which computing a value takes as long as storing and fetching it.
        const EVEN: f64 = 128.0;
        match (&self.space.shift, self.space.kernel) {
            (_, Some(Kernel::Precomputed)) => false,
            (Some(shift), Some(_)) => share * shift.len() as f64 >= EVEN,
            _ => true,
        }
    }

    /// About how many simple operations one value takes.
    pub(crate) fn work(&self) -> usize {
        match (&self.space.shift, self.space.kernel) {
            (Some(shift), None) => 8 + shift.len(),
            (Some(shift), _) if !self.space.is_precomputed() => 1 + shift.len() / 16,
            _ => 8,
        }
    }

    /// The rows of one block. Sparse tiles look up each column once a block, so theirs are longer.
    pub(crate) fn block_len(&self) -> usize {
        if self.space.shift.is_some() { 8 * PANEL } else { 32 * PANEL }
    }

    /// The left rows of one tile. Cheap values are used while they are in the first cache.
    pub(crate) fn height(&self) -> usize {
        if self.work() > 2 { HEIGHT } else { 16 }
    }

    fn measure(&self) -> Measure {
        match self.space.kernel {
            Some(Kernel::Rbf { .. }) if self.space.expanded => Measure::Expanded,
            Some(Kernel::Rbf { .. }) => Measure::Squared,
            Some(Kernel::Laplacian { .. }) => Measure::Absolute,
            _ => Measure::Product,
        }
    }

    pub(crate) fn pack<T: Number>(&self, points: &Points<T>, rows: &[u32]) -> Block<T> {
        match self.space.kernel {
            None => Block::Plain(points.take(rows)),
            Some(Kernel::Precomputed) => Block::Columns(rows.to_vec()),
            _ if self.space.shift.is_none() => {
                Block::Sparse(Postings::new(points.take(rows), self.measure()))
            }
            _ => Block::Dense(Panels::new(&points.values, points.cols, rows)),
        }
    }

    pub(crate) fn pack_all<T: Number>(&self, points: &Points<T>, rows: &[u32]) -> Vec<Block<T>> {
        let runs: Vec<&[u32]> = rows.chunks(self.block_len()).collect();
        parallel::map(runs.len(), 16 * self.block_len() * self.work(), |at| {
            self.pack(points, runs[at])
        })
    }

    /// Writes [`Block::stride`] values for each of `rows` to `out`.
    pub(crate) fn tile<T: Number>(
        &self,
        left: Left<'_, T>,
        rows: &[u32],
        block: &Block<T>,
        out: &mut [T],
    ) {
        let out = &mut out[..rows.len() * block.stride()];
        let gamma = self.space.kernel.and_then(Kernel::gamma).map_or(1.0, |gamma| gamma.at(1.0));
        let decay = self.space.kernel.is_some_and(Kernel::is_radial).then_some(gamma);
        let lines = out.chunks_mut(block.stride().max(1)).zip(rows);
        match (block, self.kernel) {
            (Block::Dense(panels), _) => {
                T::tile(self.measure(), decay, left.values, rows, panels, out)
            }
            (Block::Sparse(postings), _) => {
                for (out, &row) in lines {
                    postings.line(left, row, out);
                    if let Some(decay) = decay {
                        out.iter_mut().for_each(|value| *value *= T::of(-decay));
                        T::exp_each(out);
                    }
                }
            }
            (Block::Plain(points), KernelRef::Own(own)) => {
                for (out, &row) in lines {
                    let ours = T::widen(left.row(row).0);
                    for (out, theirs) in out.iter_mut().zip(points.values.chunks(points.cols)) {
                        *out = T::of(own.value(&ours, &T::widen(theirs)));
                    }
                }
            }
            (Block::Columns(columns), _) => {
                for (out, &row) in lines {
                    let values = left.row(row).0;
                    out.iter_mut().zip(columns).for_each(|(out, &col)| *out = values[col as usize]);
                }
            }
            (Block::Plain(_), _) => unreachable!("only the user's own kernel packs plain rows"),
        }
        match self.space.kernel {
            Some(Kernel::Polynomial { degree, coef0, .. }) => polynomial(out, gamma, coef0, degree),
            Some(Kernel::Sigmoid { coef0, .. }) => {
                polynomial(out, gamma, coef0, 1);
                T::tanh_each(out);
            }
            _ => {}
        }
    }

    /// `Σ coefs[i] · K(rows[i], ·)` at each row of `block`.
    pub(crate) fn sums<T: Number>(
        &self,
        left: Left<'_, T>,
        rows: &[u32],
        coefs: &[T],
        block: &Block<T>,
    ) -> Vec<f64> {
        let (len, stride, height) =
            (block.len(), block.stride(), self.height().min(rows.len()).max(1));
        let (mut buffer, mut sums) = (vec![T::of(0.0); (height + 1) * stride + 16], vec![0.0; len]);
        let start = buffer.as_ptr().align_offset(64).min(16);
        let (part, tile) = buffer[start..].split_at_mut(stride);
        for (rows, coefs) in rows.chunks(height).zip(coefs.chunks(height)) {
            self.tile(left, rows, block, tile);
            T::multiply(View::padded(tile, rows.len(), stride, stride).transposed(), coefs, part);
            vectorized(
                #[inline(always)]
                || sums.iter_mut().zip(&*part).for_each(|(sum, part)| *sum += part.as_f64()),
            );
        }
        sums
    }

    /// The values between the rows of `blocks`, down, and some `rows` of `left`, across.
    pub(crate) fn matrix<T: Number>(
        &self,
        blocks: &[Block<T>],
        left: Left<'_, T>,
        rows: &[u32],
    ) -> DMatrix<f64> {
        let len = blocks.iter().map(Block::len).sum();
        let mut matrix = DMatrix::zeros(len, rows.len());
        let chunks = Chunks::at_most(rows.len(), len * self.work(), rows.len() / 32);
        chunks.fill_rows(matrix.as_mut_slice(), |part, out| {
            let mut tile = vec![T::of(0.0); HEIGHT.min(part.len()) * blocks[0].stride()];
            for (rows, out) in rows[part].chunks(HEIGHT).zip(out.chunks_mut(HEIGHT * len)) {
                for (at, block) in blocks.iter().enumerate() {
                    self.tile(left, rows, block, &mut tile);
                    for (out, line) in out.chunks_mut(len).zip(tile.chunks(block.stride())) {
                        let out = &mut out[at * blocks[0].len()..][..block.len()];
                        out.iter_mut().zip(line).for_each(|(out, value)| *out = value.as_f64());
                    }
                }
            }
            true
        });
        matrix
    }
}

/// Replaces each `v` by `(gamma · v + coef0)^degree`. The length is a multiple of [`PANEL`].
fn polynomial<T: Number>(values: &mut [T], gamma: f64, coef0: f64, degree: u32) {
    vectorized(
        #[inline(always)]
        || {
            for run in values.as_chunks_mut::<PANEL>().0 {
                run.iter_mut().for_each(|value| *value = *value * T::of(gamma) + T::of(coef0));
                let base = *run;
                for _ in 1..degree {
                    run.iter_mut().zip(&base).for_each(|(value, &base)| *value *= base);
                }
            }
        },
    );
}
