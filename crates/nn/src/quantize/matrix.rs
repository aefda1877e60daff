//! Weights as bytes, with a scale for each output.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i8x64, i32x16};
use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, check};
use wellfit_core_linalg::parallel::blocks;

use super::kernel::{LANES, Line, PANELS, ROWS, Sums, Tile};
use crate::kernels::largest;
use crate::parallel::{Shards, part};
use crate::{Scalar, Shape, Tensor, kernel};

/// The columns of a tile.
const WIDTH: usize = LANES * PANELS;

/// The most inputs whose products cannot overflow 32 bits.
pub(super) const MAX_INPUTS: usize = 1 << 16;

/// The rows that are turned into bytes at a time.
const BLOCK: usize = 16 * ROWS;

/// Quantized weights as files hold them.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plain {
    pub(crate) shape: Vec<usize>,
    /// Signed, and row-major.
    #[serde(with = "serde_bytes")]
    pub(crate) bytes: Vec<u8>,
    pub(crate) scales: Vec<f32>,
    pub(crate) range: Option<[f32; 2]>,
}

/// Weights whose last axis is their outputs, as signed bytes laid out for the integer kernels.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "Plain", try_from = "Plain")]
pub struct IntegerMatrix {
    shape: Shape,
    /// Panel after panel.
    lines: Vec<Line>,
    narrow: bool,
    /// Each column's scale, and the sum of its integers.
    scales: Vec<f32>,
    totals: Vec<i32>,
    /// The calibrated range of the inputs. Without one, each row has its own.
    range: Option<[f32; 2]>,
}

/// The line and the byte that hold a weight.
#[inline(always)]
fn place(depth: usize, row: usize, col: usize) -> (usize, usize) {
    (col / LANES * depth + row / 4, col % LANES * 4 + row % 4)
}

fn blank(depth: usize, cols: usize) -> Vec<Line> {
    vec![Line([0; 4 * LANES]); cols.div_ceil(LANES) * depth]
}

impl TryFrom<Plain> for IntegerMatrix {
    type Error = Error;

    fn try_from(Plain { shape, bytes, scales, range }: Plain) -> Result<Self> {
        let shape = Shape::new(&shape)?;
        let (rows, cols, depth) = (shape.rows(), shape.width(), shape.rows().div_ceil(4));
        let sized = bytes.len() == shape.size()
            && scales.len() == cols
            && cols > 0
            && (1..=MAX_INPUTS).contains(&rows);
        let ranged =
            range.is_none_or(|[low, high]| low <= 0.0 && high >= 0.0 && (high - low).is_finite());
        check::invariant(
            sized && ranged && scales.iter().all(|scale| (128.0 * scale).is_finite()),
            "its quantized weights are unsound",
        )?;
        let (mut lines, mut totals) = (blank(depth, cols), vec![0; cols]);
        for (row, bytes) in bytes.chunks_exact(cols).enumerate() {
            for (col, &byte) in bytes.iter().enumerate() {
                let (line, at) = place(depth, row, col);
                lines[line].0[at] = byte as i8;
                totals[col] += i32::from(byte as i8);
            }
        }
        let mut pairs = lines.iter().flat_map(|line| line.0.as_chunks().0);
        let narrow = pairs.all(|&[a, b]| (i32::from(a) + i32::from(b)).abs() <= 128);
        Ok(Self { shape, lines, narrow, scales, totals, range })
    }
}

impl From<IntegerMatrix> for Plain {
    fn from(matrix: IntegerMatrix) -> Self {
        let bytes = matrix.integers().map(|integer| integer as u8).collect();
        Self { shape: matrix.shape.to_vec(), bytes, scales: matrix.scales, range: matrix.range }
    }
}

impl std::fmt::Debug for IntegerMatrix {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("IntegerMatrix")
            .field("shape", &self.shape)
            .field("range", &self.range)
            .finish_non_exhaustive()
    }
}

/// How a row's bytes stand for its values: `(byte − zero) · step`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Grid {
    step: f32,
    zero: i32,
}

impl Grid {
    /// The byte that stands for exactly 0.
    pub(crate) fn zero(self) -> u8 {
        self.zero as u8
    }
}

/// One of a line's four rows. Shifting whole words is several times faster than picking bytes.
#[inline(always)]
fn integers_of<S: Simd>(simd: S, line: &Line, row: usize) -> [f32; LANES] {
    let above = if cfg!(target_endian = "little") { 3 - row % 4 } else { row % 4 };
    let words: i32x16<S> = i8x64::load_array_ref(simd, &line.0).bitcast();
    (words << (8 * above as u32) >> 24_u32).to_float::<f32x16<S>>().into()
}

kernel! {
    /// Returns the bytes, and each column's scale.
    fn round_weights<T>(weights: &[T], cols: usize) -> (Vec<u8>, Vec<f32>) {
        // Keeping the sums of pairs within a byte too costs about half a bit, and keeps AVX2 exact.
        let mut reach = vec![0.0_f32; cols];
        for pair in weights.chunks(2 * cols) {
            for (col, reach) in reach.iter_mut().enumerate() {
                let (a, b) = (pair[col], pair.get(cols + col).copied().unwrap_or(0.0));
                *reach = reach.max(a.abs().max(b.abs()).max((a + b).abs()) as f32);
            }
        }
        let scales: Vec<f32> = reach.iter().map(|reach| (reach / 127.0).max(f32::MIN_POSITIVE)).collect();
        let rows = weights.chunks_exact(cols).flat_map(|row| row.iter().zip(&scales));
        (rows.map(|(&weight, scale)| (weight as f32 / scale).round() as i8 as u8).collect(), scales)
    }

    /// The grid of a row that is not finite has a step of NaN, which spreads to its outputs.
    fn round_row<T>(x: &[T], range: Option<[f32; 2]>, bytes: &mut [u8]) -> Grid {
        let [low, high] = range.unwrap_or_else(#[inline(always)] || [-crate::kernels::largest_of(x, |x| -x).max(0.0) as f32, largest(x).max(0.0) as f32]);
        let step = ((high - low) / 255.0).max(f32::MIN_POSITIVE);
        let (zero, inverse, mut finite) = ((-low / step).round(), 1.0 / step, true);
        for (byte, &x) in bytes.iter_mut().zip(x) {
            finite &= x.is_finite();
            // Adding 1.5 · 2²³ rounds to an integer, and leaves it in the lowest bits.
            *byte = ((x as f32 * inverse + zero).clamp(0.0, 255.0) + 12_582_912.0).to_bits() as u8;
        }
        Grid { step: if finite { step } else { f32::NAN }, zero: zero as i32 }
    }

    fn widen_rows<T>(matrix: &IntegerMatrix, first: usize, out: &mut [T]) {
        #[inline(always)]
        fn run<S: Simd>(simd: S, matrix: &IntegerMatrix, first: usize, out: &mut [T]) {
            let (depth, (scales, last_scales)) = (matrix.depth(), matrix.scales.as_chunks::<LANES>());
            for (row, out) in (first..).zip(out.chunks_exact_mut(matrix.scales.len())) {
                let (whole, rest) = out.as_chunks_mut::<LANES>();
                let line = |panel: usize| &matrix.lines[panel * depth + row / 4];
                for (panel, (out, scales)) in whole.iter_mut().zip(scales).enumerate() {
                    let integers = integers_of(simd, line(panel), row);
                    *out = std::array::from_fn(|lane| (integers[lane] * scales[lane]) as T);
                }
                if !rest.is_empty() {
                    let terms = integers_of(simd, line(scales.len()), row).into_iter().zip(last_scales);
                    rest.iter_mut().zip(terms).for_each(|(out, (integer, scale))| *out = (integer * scale) as T);
                }
            }
        }
        dispatch!(Level::new(), simd => run(simd, matrix, first, out));
    }

    fn finish<T>(matrix: &IntegerMatrix, sums: &[Sums], grids: &[Grid], cols: Range<usize>, bias: Option<&[T]>, out: &mut [T], stride: usize) {
        let (scales, totals, zeros) = (&matrix.scales[cols.clone()], &matrix.totals[cols.clone()], [0.0; WIDTH]);
        let bias = bias.map_or(&zeros[..], |bias| &bias[cols]);
        for ((sums, grid), out) in sums.iter().zip(grids).zip(out.chunks_mut(stride)) {
            let terms = sums.as_flattened().iter().zip(totals).zip(scales.iter().zip(bias));
            for (out, ((sum, total), (scale, bias))) in out.iter_mut().zip(terms) {
                *out = (sum.wrapping_sub(grid.zero.wrapping_mul(*total)) as f32 * (grid.step * scale)) as T + bias;
            }
        }
    }
}

impl IntegerMatrix {
    pub(super) fn new<T: Scalar>(weights: &Tensor<T>, range: Option<[f32; 2]>) -> Result<Self> {
        let (bytes, scales) = round_weights(weights, weights.shape().width());
        Plain { shape: weights.shape().to_vec(), bytes, scales, range }.try_into()
    }

    /// The shape of the weights.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The weights, row after row, in units of their columns' [`scales`](Self::scales).
    pub fn integers(&self) -> impl Iterator<Item = i8> {
        (0..self.shape.size()).map(|at| self.integer(at))
    }

    /// The scale of each output.
    pub fn scales(&self) -> &[f32] {
        &self.scales
    }

    /// The least and the greatest input that it tells apart, if it is calibrated.
    pub fn input_range(&self) -> Option<[f32; 2]> {
        self.range
    }

    fn depth(&self) -> usize {
        self.shape.rows().div_ceil(4)
    }

    fn integer(&self, at: usize) -> i8 {
        let cols = self.scales.len();
        let (line, at) = place(self.lines.len() / cols.div_ceil(LANES), at / cols, at % cols);
        self.lines[line].0[at]
    }

    /// The weights that the integers stand for.
    pub fn widened<T: Scalar>(&self) -> Tensor<T> {
        let mut floats = Tensor::zeros(self.shape);
        self.widen(0, &mut floats);
        floats
    }

    /// Fills `out` with rows of those weights, from the `first` on.
    pub(crate) fn widen<T: Scalar>(&self, first: usize, out: &mut [T]) {
        widen_rows(self, first, out);
    }

    /// The matrix of some of its outputs, if it has them.
    pub(crate) fn columns(&self, cols: &Range<usize>) -> Option<Self> {
        let scales = self.scales.get(cols.clone()).filter(|own| !own.is_empty())?.to_vec();
        let (depth, totals) = (self.depth(), self.totals[cols.clone()].to_vec());
        let mut lines = blank(depth, cols.len());
        for (new, old) in cols.clone().enumerate() {
            let [(to, at), (from, source)] = [new, old].map(|col| place(depth, 0, col));
            for (to, from) in lines[to..][..depth].iter_mut().zip(&self.lines[from..]) {
                to.0[at..][..4].copy_from_slice(&from.0[source..][..4]);
            }
        }
        Some(Self { shape: self.shape.with_width(cols.len()), lines, scales, totals, ..*self })
    }

    /// Writes `x · self + bias` to `out`, by way of bytes and exact integer sums. Both are
    /// row-major. A row's result depends on nothing but that row.
    ///
    /// # Panics
    /// If the lengths do not agree.
    pub fn multiply<T: Scalar>(&self, x: &[T], bias: Option<&[T]>, out: &mut [T]) {
        let (inputs, cols) = (self.shape.rows(), self.shape.width());
        let rows = x.len() / inputs;
        assert!(x.len() == rows * inputs && out.len() == rows * cols, "the sizes of a product");
        let some = |rows: Range<usize>, cols: Range<usize>, out: &mut [T]| {
            let (x, stride) = (part(x, &rows, inputs), cols.len());
            let round = |row, bytes: &mut [u8]| self.round(&x[row * inputs..][..inputs], bytes);
            self.multiply_bytes(rows.len(), round, bias, cols, out, stride);
        };
        if rows == 1 && self.shape.size() >= 1 << 19 && rayon::current_thread_index().is_some() {
            // Each half of the weights then stays in the cache of its own core.
            let middle = (cols / 2).next_multiple_of(WIDTH).min(cols);
            let (left, right) = out.split_at_mut(middle);
            rayon::join(|| some(0..1, 0..middle, left), || some(0..1, middle..cols, right));
            return;
        }
        Shards::at_most(rows, self.shape.size() / 32, rows / (BLOCK / 2))
            .fill([out], |rows, [out]| some(rows, 0..cols, out));
    }

    /// Turns inputs into `bytes`, on one grid for them all.
    pub(crate) fn round<T: Scalar>(&self, x: &[T], bytes: &mut [u8]) -> Grid {
        round_row(x, self.range, bytes)
    }

    /// Writes some columns of a product on this thread, to rows of `out` that start `stride` apart.
    /// The columns begin a panel. `fill` sets the bytes of each row of the left factor, in order.
    pub(crate) fn multiply_bytes<T: Scalar>(
        &self,
        rows: usize,
        mut fill: impl FnMut(usize, &mut [u8]) -> Grid,
        bias: Option<&[T]>,
        cols: Range<usize>,
        out: &mut [T],
        stride: usize,
    ) {
        thread_local!(static WORDS: RefCell<Vec<[u8; 4]>> = const { RefCell::new(Vec::new()) });
        let (depth, narrow, level) = (self.depth(), self.narrow, Level::new());
        let (mut grids, mut sums) = ([Grid::default(); BLOCK], [[[0; LANES]; PANELS]; ROWS]);
        WORDS.with_borrow_mut(|words| {
            // What lies past a row's end meets weights of 0.
            words.resize(words.len().max(rows.min(BLOCK) * depth), [0; 4]);
            for block in blocks(0..rows, BLOCK) {
                for ((row, words), grid) in
                    block.clone().zip(words.chunks_exact_mut(depth)).zip(&mut grids)
                {
                    *grid = fill(row, words.as_flattened_mut());
                }
                for own in blocks(cols.clone(), WIDTH) {
                    let lines =
                        part(&self.lines, &(own.start / LANES..own.end.div_ceil(LANES)), depth);
                    for rows in blocks(0..block.len(), ROWS) {
                        let sums = &mut sums[..rows.len()];
                        Tile { words: part(words, &rows, depth), lines, depth, narrow }
                            .multiply(level, sums);
                        let out = &mut out
                            [(block.start + rows.start) * stride + own.start - cols.start..];
                        finish(self, sums, &grids[rows], own.clone(), bias, out, stride);
                    }
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::random_bits;

    /// The sums of every row with a matrix of one tile, on every instruction set.
    fn assert_exact(matrix: &IntegerMatrix, bytes: &[u8]) -> i32 {
        let (inputs, cols, depth) = (matrix.shape.rows(), matrix.shape.width(), matrix.depth());
        let mut levels = vec![Level::new(), Level::baseline()];
        #[cfg(target_arch = "x86_64")]
        {
            levels.extend(Level::new().as_avx2().map(Level::Avx2));
            levels.extend(Level::new().as_sse4_2().map(Level::Sse4_2));
        }
        let mut sums = vec![[[0; LANES]; PANELS]; bytes.len() / (4 * depth)];
        for level in levels {
            sums.fill([[-1; LANES]; PANELS]);
            Tile { words: bytes.as_chunks().0, lines: &matrix.lines, depth, narrow: matrix.narrow }
                .multiply(level, &mut sums);
            for (sums, row) in sums.iter().zip(bytes.chunks(4 * depth)) {
                let exact = |col| {
                    (0..inputs)
                        .map(|at| i32::from(row[at]) * i32::from(matrix.integer(at * cols + col)))
                        .sum()
                };
                assert_eq!(
                    sums.as_flattened()[..cols],
                    (0..cols).map(exact).collect::<Vec<i32>>(),
                    "{level:?}"
                );
            }
        }
        sums[0][0][0]
    }

    #[test]
    fn sums_are_exact_on_every_instruction_set() -> Result<()> {
        let column = |len| {
            IntegerMatrix::try_from(Plain {
                shape: vec![len, 1],
                bytes: vec![127; len],
                scales: vec![1.0],
                range: None,
            })
        };
        assert_eq!(assert_exact(&column(1024)?, &[127; 1024]), 16_516_096);
        assert_eq!(assert_exact(&column(2)?, &[255; 4]), 64_770);
        assert_eq!(
            assert_exact(&column(MAX_INPUTS)?, &vec![255; MAX_INPUTS]),
            255 * 127 * MAX_INPUTS as i32
        );
        for rows in 1..=ROWS {
            let weights = Tensor::from_fn([37 * rows, 11 * rows - 2], |at| {
                random_bits(1, at as u32) as i32 as f32
            });
            let matrix = IntegerMatrix::new(&weights, None)?;
            assert!(matrix.narrow);
            let len = 4 * matrix.depth() * rows;
            assert_exact(&matrix, &vec![255; len]);
            assert_exact(
                &matrix,
                &(0..len).map(|at| random_bits(2, at as u32) as u8).collect::<Vec<_>>(),
            );
        }
        Ok(())
    }
}
