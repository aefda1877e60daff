//! Products with a kernel matrix that is not stored. Each tile also serves as its mirror image.

use std::ops::Range;

use wellfit_core::View;
use wellfit_core_linalg::Real;
use wellfit_core_linalg::parallel::{Chunks, blocks};
use wellfit_core_linalg::tiles::PANEL;

use crate::kernel::Block;
use crate::training::Sample;

/// The kernel matrix of `rows`, which are also `packed`, times `vectors`: one column after another.
pub(crate) fn times(
    Sample { evaluator, points }: &Sample<'_, f64>,
    (rows, packed): (&[u32], &[Block<f64>]),
    vectors: &[f64],
) -> Vec<f64> {
    let (n, width) = (rows.len(), vectors.len() / rows.len());
    let part = |run: &Range<usize>| {
        Vec::from_iter(vectors.chunks(n).map(|vector| &vector[run.clone()])).concat()
    };
    // Blocks are whole panels, so a strip lies within one.
    let strips = Vec::from_iter(blocks(0..n, PANEL).map(|run| (part(&run), run)));
    let chunks = Chunks::at_most(strips.len(), PANEL * n * evaluator.work(), 16);
    chunks.sum(|own| {
        let (mut sums, mut tile, mut terms) = (vec![0.0; n * width], Vec::new(), Vec::new());
        let mut add = |tile: View<'_, f64>, factors: &[f64], first: usize| {
            terms.resize(tile.n_rows() * width, 0.0);
            f64::multiply(tile, factors, &mut terms);
            for (sums, terms) in sums.chunks_mut(n).zip(terms.chunks(tile.n_rows())) {
                f64::add_scaled(&mut sums[first..][..terms.len()], 1.0, terms);
            }
        };
        let columns = packed.iter().zip(blocks(0..n, evaluator.block_len()));
        for (block, across) in columns.filter(|(_, across)| across.end > own.start * PANEL) {
            let factors = part(&across);
            tile.resize(PANEL * block.stride(), 0.0);
            for (mirrored, down) in
                strips[own.clone()].iter().filter(|strip| strip.1.start < across.end)
            {
                evaluator.tile(points.left(), &rows[down.clone()], block, &mut tile);
                let tile = View::padded(&tile, down.len(), block.len(), block.stride());
                add(tile, &factors, down.start);
                if down.start < across.start {
                    add(tile.transposed(), mirrored, across.start);
                }
            }
        }
        sums
    })
}
