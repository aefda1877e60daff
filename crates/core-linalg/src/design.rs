//! Passes over the rows of a linear model: scores, and scores fused with a gradient.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use wellfit_core::{AnyMatrix, AnyView, Layout, View};

use crate::pack::{Block, Pick, anchors, block_layout};
use crate::parallel::{Chunks, blocks};
use crate::{Lines, Real, sparse};

/// The features of a linear model, seen as `[x − shift | 1]` without ever being copied whole.
///
/// The shift is a typical row, so that columns far from 0 lose no precision. A model's parameters
/// are one run for each output: a weight for each column, then the score of the shift itself.
///
/// Of sparse features it keeps a compact copy, and shifts only columns that have hardly any zeros.
#[derive(Clone, Debug)]
pub struct Design<'a> {
    pub(crate) x: AnyMatrix<'a>,
    /// The shifted rows, if the features are sparse.
    pub(crate) packed: Option<Arc<Lines<f64>>>,
    pub(crate) shift: Vec<f64>,
    /// Whether subtracting the shift after each product is accurate enough.
    near_origin: bool,
    single: bool,
}

impl<'a> Design<'a> {
    /// The features, shifted if `shifted`. Rows of weight 0 have no say in the shift.
    pub fn new(x: impl Into<AnyMatrix<'a>>, weights: Option<&[f64]>, shifted: bool) -> Self {
        match x.into() {
            AnyMatrix::Dense(x) => Self::dense(x, weights, shifted),
            x if shifted => Self::with_shift(x, sparse::shift(x, weights)),
            x => Self::with_shift(x, vec![0.0; x.n_cols()]),
        }
    }

    fn dense(x: AnyView<'a>, weights: Option<&[f64]>, shifted: bool) -> Self {
        let anchors = anchors(x, weights);
        let shift = anchors.iter().map(|a| if shifted { a.median } else { 0.0 }).collect();
        let near_origin = !shifted || anchors.iter().all(|a| a.median.abs() <= 4.0 * a.spread);
        let ordinary = |size: f64| size == 0.0 || (1e-9..1e9).contains(&size);
        let single =
            anchors.iter().all(|a| ordinary(a.spread) && (shifted || a.median.abs() < 1e9));
        Self { x: x.into(), packed: None, shift, near_origin, single }
    }

    /// The same features under the first process's shift, so that sums over all processes add up.
    pub fn shared(self, collective: &dyn wellfit_core::Collective) -> wellfit_core::Result<Self> {
        if collective.size() == 1 {
            return Ok(self);
        }
        let mut shift =
            if collective.rank() == 0 { self.shift } else { vec![0.0; self.shift.len()] };
        collective.sum(&mut shift)?;
        let single = collective.count(usize::from(!self.single))? == 0;
        Ok(Self { single, ..Self::with_shift(self.x, shift) })
    }

    /// The features under a shift chosen elsewhere.
    pub fn with_shift(x: impl Into<AnyMatrix<'a>>, shift: Vec<f64>) -> Self {
        let x = x.into();
        let packed = x.is_sparse().then(|| Arc::new(Lines::rows(x, &shift)));
        Self { x, packed, near_origin: shift.iter().all(|&s| s == 0.0), shift, single: false }
    }

    /// The features as they were given.
    ///
    /// # Panics
    /// If they are sparse; [`matrix`](Self::matrix) gives either kind.
    pub fn x(&self) -> AnyView<'a> {
        let AnyMatrix::Dense(x) = self.x else { panic!("the features are sparse") };
        x
    }

    /// The features as they were given, dense or sparse.
    pub fn matrix(&self) -> AnyMatrix<'a> {
        self.x
    }

    /// The shifted rows, without the 1. Dense ones are copied.
    pub fn rows(&self) -> Cow<'_, Lines<f64>> {
        let copy = || Cow::Owned(Lines::rows(self.x, &self.shift));
        self.packed.as_deref().map_or_else(copy, Cow::Borrowed)
    }

    /// Whether a square matrix with a row for each column is no burden beside the data itself.
    pub fn affords_gram(&self) -> bool {
        affords(self.x, self.shift.len().saturating_pow(2))
    }

    /// The sum of the rows, each with its 1 and multiplied by its entry of `factors`.
    pub fn combine(&self, factors: &[f64]) -> Vec<f64> {
        let respond = |rows: Range<usize>, scores: &mut [f64]| {
            scores.copy_from_slice(&factors[rows]);
            0.0
        };
        self.gradient(&vec![0.0; self.shift.len() + 1], &respond).1
    }

    /// The row that is subtracted from every other.
    pub fn shift(&self) -> &[f64] {
        &self.shift
    }

    /// Whether the columns are of a size whose squares `f32` can hold.
    pub fn suits_f32(&self) -> bool {
        self.single
    }

    /// One output's score at the origin: its intercept.
    pub fn intercept(&self, parameters: &[f64]) -> f64 {
        let p = self.shift.len();
        parameters[p] - f64::dot(&parameters[..p], &self.shift)
    }

    /// The scores of all rows, one run for each output, computed in `T`.
    pub fn scores<T: Real>(&self, parameters: &[f64]) -> Vec<T> {
        if let Some(lines) = &self.packed {
            return sparse::scores(self.x, parameters, |row, run| lines.line(row).dot(run));
        }
        let pass = Pass::<T>::new(self, parameters);
        let mut out = vec![T::of(0.0); self.x.n_rows() * pass.levels.len()];
        pass.chunks().fill_columns(&mut out, |rows, columns| {
            let first = rows.start;
            pass.each_block(rows, |rows, _, scores| {
                for (column, scores) in columns.iter_mut().zip(scores.chunks_exact(rows.len())) {
                    column[rows.start - first..rows.end - first].copy_from_slice(scores);
                }
            });
            true
        });
        out
    }

    /// A loss and its gradient, reading each block of rows once while it is in cache.
    ///
    /// `respond` gets some rows' scores, one run for each output. It replaces them by the loss's
    /// derivatives, and returns those rows' loss.
    pub fn gradient<T: Real>(
        &self,
        parameters: &[f64],
        respond: &(dyn Fn(Range<usize>, &mut [T]) -> f64 + Sync),
    ) -> (f64, Vec<f64>) {
        if let Some(lines) = &self.packed {
            return sparse::gradient(lines, self.shift.len(), parameters, respond);
        }
        let (pass, p) = (Pass::<T>::new(self, parameters), self.shift.len());
        let mut sums = pass.chunks().sum(|rows| {
            let mut sums = vec![0.0; parameters.len() + 1];
            let mut partial = vec![T::of(0.0); pass.weights.len()];
            let ones = vec![T::of(1.0); pass.block_rows.min(rows.len())];
            pass.each_block(rows, |rows, x, scores| {
                sums[parameters.len()] += respond(rows.clone(), scores);
                T::multiply(x.transposed(), scores, &mut partial);
                let outputs = partial.chunks_exact(p).zip(scores.chunks_exact(rows.len()));
                for (sums, (partial, slopes)) in sums.chunks_exact_mut(p + 1).zip(outputs) {
                    sums.iter_mut().zip(partial).for_each(|(sum, part)| *sum += part.as_f64());
                    sums[p] += T::dot(slopes, &ones[..slopes.len()]).as_f64();
                }
            });
            sums
        });
        let loss = sums.pop().unwrap_or_default();
        if pass.direct.is_some() {
            for output in sums.chunks_exact_mut(p + 1) {
                let total = output[p];
                output.iter_mut().zip(&self.shift).for_each(|(sum, shift)| *sum -= shift * total);
            }
        }
        (loss, sums)
    }

    /// Visits the shifted rows in blocks, in parallel, and adds up what `visit` makes of them.
    pub fn sum_blocks(
        &self,
        len: usize,
        work: usize,
        visit: &(dyn Fn(Range<usize>, View<'_, f64>, &mut [f64]) + Sync),
    ) -> Vec<f64> {
        Chunks::new(self.x.n_rows(), work).sum(|rows| {
            let mut sums = vec![0.0; len];
            each_shifted(self.x, &self.shift, rows, |rows, block| visit(rows, block, &mut sums));
            sums
        })
    }

    /// A number for each row of `x − shift`, which `visit` writes for one dense block at a time.
    pub fn map_blocks(
        x: AnyMatrix<'_>,
        shift: &[f64],
        work: usize,
        visit: &(dyn Fn(View<'_, f64>, &mut [f64]) + Sync),
    ) -> Vec<f64> {
        let mut out = vec![0.0; x.n_rows()];
        Chunks::new(x.n_rows(), work).fill_rows(&mut out, |chunk, out| {
            let first = chunk.start;
            each_shifted(x, shift, chunk, |rows, block| {
                visit(block, &mut out[rows.start - first..rows.end - first])
            });
            true
        });
        out
    }
}

fn each_shifted(
    x: AnyMatrix<'_>,
    shift: &[f64],
    rows: Range<usize>,
    mut visit: impl FnMut(Range<usize>, View<'_, f64>),
) {
    const ROWS: usize = 256;
    let mut block = Block::new(ROWS.min(rows.len()), shift.len(), block_layout(x));
    for rows in blocks(rows, ROWS) {
        block.fill(0, x, &Pick::Run(rows.clone()), shift, &[1.0; ROWS]);
        visit(rows, block.view());
    }
}

/// Whether this many more numbers would stay in proportion to the data.
pub(crate) fn affords(x: AnyMatrix<'_>, numbers: usize) -> bool {
    numbers <= (2 * x.n_stored()).max(1 << 18)
}

/// One set of parameters, laid out for a pass in `T`.
struct Pass<'a, T> {
    design: &'a Design<'a>,
    /// The features, if the kernels can read them in place.
    direct: Option<View<'a, T>>,
    weights: Vec<T>,
    levels: Vec<T>,
    layout: Layout,
    block_rows: usize,
}

impl<'a, T: Real> Pass<'a, T> {
    fn new(design: &'a Design<'a>, parameters: &[f64]) -> Self {
        let (p, layout) = (design.shift.len(), block_layout(design.x));
        let adjacent = |x: &View<'_, T>| x.lines(layout).strides().1 == 1;
        let direct = T::downcast(design.x()).filter(|x| design.near_origin && adjacent(x));
        let outputs = parameters.chunks_exact(p + 1);
        let level = |run: &[f64]| if direct.is_some() { design.intercept(run) } else { run[p] };
        // A block stays in the second-level cache, unless that would leave its columns too
        // short to stream from memory.
        let fitting = (1 << 18) / (size_of::<T>() * (p + outputs.len()));
        let least = if layout == Layout::RowMajor { 16 } else { 2048 / size_of::<T>() };
        Self {
            design,
            direct,
            weights: outputs.clone().flat_map(|run| &run[..p]).map(|&w| T::of(w)).collect(),
            levels: outputs.map(|run| T::of(level(run))).collect(),
            layout,
            block_rows: fitting.clamp(least, 1024).next_multiple_of(16),
        }
    }

    fn chunks(&self) -> Chunks {
        let (n, outputs) = (self.design.x.n_rows(), self.levels.len());
        let work = self.design.shift.len() * outputs.div_ceil(4) + 8 * outputs;
        Chunks::at_most(n, work, n / self.block_rows.min(256) / 2)
    }

    fn each_block(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(Range<usize>, View<'_, T>, &mut [T]),
    ) {
        let (Design { x, shift, .. }, most) = (self.design, self.block_rows.min(rows.len()));
        let mut scores = vec![T::of(0.0); most * self.levels.len()];
        let mut packed = None;
        for rows in blocks(rows, self.block_rows) {
            let block = match self.direct {
                Some(x) => x.rows(rows.clone()),
                None => {
                    let fresh = || (Block::new(most, shift.len(), self.layout), vec![1.0; most]);
                    let (block, ones) = packed.get_or_insert_with(fresh);
                    block.fill(0, *x, &Pick::Run(rows.clone()), shift, ones);
                    block.view()
                }
            };
            let scores = &mut scores[..rows.len() * self.levels.len()];
            T::multiply(block, &self.weights, scores);
            for (scores, &level) in scores.chunks_exact_mut(rows.len()).zip(&self.levels) {
                scores.iter_mut().for_each(|score| *score += level);
            }
            visit(rows, block, scores);
        }
    }
}

/// `x · weights + intercept` in `f64`, one run for each output.
///
/// `parameters` holds each output's weights, followed by its intercept.
pub fn linear_scores<'a>(x: impl Into<AnyMatrix<'a>>, parameters: &[f64]) -> Vec<f64> {
    unshifted_scores(x.into(), parameters)
}

fn unshifted_scores(x: AnyMatrix<'_>, parameters: &[f64]) -> Vec<f64> {
    if !x.is_sparse() {
        return Design::with_shift(x, vec![0.0; x.n_cols()]).scores(parameters);
    }
    sparse::scores(x, parameters, |row, weights| {
        let mut sum = 0.0;
        x.each_in_row(row, |col, value| sum += value * weights[col]);
        sum
    })
}

/// One row's score for one output, whose weights are followed by its intercept.
#[inline]
pub fn linear_row(row: &[f64], parameters: &[f64]) -> f64 {
    f64::dot(row, &parameters[..row.len()]) + parameters[row.len()]
}
