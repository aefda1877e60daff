//! Approximations of the Hessian, and when each is worth its cost.

use rayon::prelude::*;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyMatrix, Limits, Result};
use wellfit_core_linalg::{Cholesky, Gram, Real, column_moments, gather_moments, parallel};
use wellfit_optim::Update;

use super::Family;
use super::objective::Likelihood;

/// Below this pivot, the rounding of `f32` would hide part of the curvature.
const LEAST_SINGLE_PIVOT: f64 = 1e-5;

/// What to build.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Plan {
    Diagonal,
    /// One matrix for all classes.
    Shared,
    /// Each class's own block. Rows below `threshold` times the mean curvature are sampled.
    Blocks {
        threshold: f64,
    },
    Whole,
}

/// Rents cheap steps until a better matrix would pay for itself, so a fit costs a small multiple
/// of what the best choice in hindsight would. Costs are in passes over the data, estimated from
/// shapes alone so that results never depend on a clock.
pub(super) struct Schedule {
    shared: f64,
    blocks: f64,
    whole: f64,
    binary: bool,
    passes: f64,
    passes_at_build: f64,
    threshold: f64,
}

impl Schedule {
    pub(super) fn new(x: AnyMatrix<'_>, rows: usize, outputs: usize, limits: Limits) -> Self {
        let (n, p, k) = (rows as f64, x.n_cols() as f64 + 1.0, outputs as f64);
        // Rough nanoseconds; the constant lets tiny problems take exact steps.
        let (mut row, mut gram, mut room) = (p * (0.4 + 0.03 * k), n * p * (0.007 * p + 0.8), 1e9);
        if x.is_sparse() {
            let stored = x.n_stored() as f64 / n + 1.0;
            (row, gram) =
                (k * (stored + 10.0 * p / n), gram.min(0.5 * n * stored * stored + p * p));
            room = (32.0 * n * stored).clamp(4e6, room);
        }
        let pass = n * (row + 4.0 * k) + 20_000.0;
        let factor = |size: f64| size * size * (0.005 * size + 2.0);
        let cost = |work: f64, cells: f64| {
            let fits = 8.0 * cells <= (limits.max_bytes as f64).min(room);
            if fits { 1.0 + work / pass } else { f64::INFINITY }
        };
        let pairs = (k * (k - 1.0) / 2.0).max(1.0);
        Self {
            shared: cost(gram + factor(p), p * p),
            blocks: cost(gram * k.min(2.0) + k * factor(p), k * p * p),
            whole: cost(pairs * gram + factor(k * p), (k * p).powi(2)),
            binary: outputs == 1,
            passes: 0.0,
            passes_at_build: 0.0,
            threshold: 1.0,
        }
    }

    pub(super) fn always_exact(&self) -> bool {
        self.whole <= 2.5
    }

    pub(super) fn restart(&mut self) {
        (self.passes, self.passes_at_build, self.threshold) = (0.0, 0.0, 1.0);
    }

    pub(super) fn count_pass(&mut self) {
        self.passes += 1.0;
    }

    pub(super) fn next(&mut self, started: bool, steps_left: f64) -> Option<Plan> {
        let pays = |cost: f64, spent: f64| cost <= 3.0 * spent && cost < steps_left;
        let recent = self.passes - self.passes_at_build;
        let plan = if self.always_exact() {
            Plan::Whole
        } else if !started {
            match self.shared <= 40.0 {
                true if self.binary => Plan::Whole,
                true => Plan::Shared,
                false => Plan::Diagonal,
            }
        } else if pays(self.whole, recent)
            || (pays(3.0 * self.whole, self.passes) && pays(self.blocks, recent))
        {
            Plan::Whole
        } else if !self.binary && pays(self.blocks, recent) {
            // If one sample was not enough, the next is larger.
            self.threshold /= 4.0;
            Plan::Blocks { threshold: 4.0 * self.threshold }
        } else if self.passes_at_build <= 1.0 && self.shared > 40.0 && pays(self.shared, recent) {
            Plan::Shared
        } else {
            return None;
        };
        self.passes_at_build = self.passes;
        Some(plan)
    }
}

pub(super) enum Factor {
    Single(Cholesky<f32>),
    Double(Cholesky<f64>),
}

impl Factor {
    fn solve(&self, vector: &mut [f64]) {
        match self {
            Self::Single(cholesky) => cholesky.solve(vector),
            Self::Double(cholesky) => cholesky.solve(vector),
        }
    }
}

pub(super) enum Hessian {
    Diagonal(Vec<f64>),
    /// The blocks of the outputs; one block serves them all.
    Blocks(Vec<Factor>),
    Whole(Factor),
}

impl Hessian {
    pub(super) fn solve(&self, vector: &mut [f64], width: usize) {
        match self {
            Self::Diagonal(diagonal) => {
                vector.iter_mut().zip(diagonal.iter().cycle()).for_each(|(value, d)| *value /= d);
            }
            Self::Blocks(blocks) => {
                let runs_per_task = (1 << 16) / (width * width) + 1;
                (vector.par_chunks_mut(width).enumerate().with_min_len(runs_per_task))
                    .for_each(|(output, run)| blocks[output % blocks.len()].solve(run));
            }
            Self::Whole(factor) => factor.solve(vector),
        }
    }
}

/// Keeps each weight below `threshold` times the mean with a chance in proportion to it, evenly
/// spaced, and raises those kept so that sums stay unbiased.
fn thin(weights: &mut [f64], threshold: f64) {
    let floor = threshold * weights.iter().sum::<f64>() / weights.len() as f64;
    let mut owed = 0.5 * floor;
    for weight in weights.iter_mut().filter(|weight| **weight < floor) {
        owed += *weight;
        *weight = if owed >= floor { floor } else { 0.0 };
        owed -= *weight;
    }
}

impl Likelihood<'_> {
    pub(super) fn build_hessian(&mut self, x: &[f64], plan: Plan) -> Result<(Hessian, Update)> {
        let curvatures = (!matches!(self.family, Family::Classes(..))).then(|| self.curvatures(x));
        let probabilities = if curvatures.is_some() {
            Vec::new()
        } else if self.passes_in_f32() {
            self.probabilities::<f32>(x)
        } else {
            self.probabilities::<f64>(x)
        };
        loop {
            if let Some(built) = self.try_build(&probabilities, curvatures.as_deref(), plan) {
                return Ok(built);
            } else if !std::mem::take(&mut self.single) {
                return Err(self.sample.schema.blame(self.sample.x, false));
            }
        }
    }

    /// One run for each output. With two classes, it is the less likely one's probability.
    fn probabilities<T: Real>(&self, x: &[f64]) -> Vec<f32> {
        let (n, p) = (self.sample.x.n_rows(), self.width() - 1);
        let mut scores: Vec<T> = if x
            .chunks_exact(p + 1)
            .all(|run| run[..p].iter().all(|&w| w == 0.0))
        {
            x.chunks_exact(p + 1).flat_map(|run| std::iter::repeat_n(T::of(run[p]), n)).collect()
        } else {
            self.design.scores(x)
        };
        if self.outputs == 1 {
            scores.iter_mut().for_each(|score| *score = -score.abs());
            T::sigmoid_each(&mut scores);
        } else {
            T::softmax(&mut scores, &mut vec![T::of(0.0); n]);
        }
        scores.iter().map(|p| p.as_f64() as f32).collect()
    }

    /// `given` are the weighted curvatures of a loss that has no probabilities.
    fn try_build(
        &self,
        probabilities: &[f32],
        given: Option<&[f64]>,
        plan: Plan,
    ) -> Option<(Hessian, Update)> {
        let (n, k, width) = (self.sample.x.n_rows(), self.outputs, self.width());
        let p = |class: usize, row: usize| f64::from(probabilities[class * n + row]);
        // Where p rounds to 1 its curvature is tiny, but the rows must not vanish altogether.
        let own = |class: usize, row: usize| p(class, row) * (1.0 - p(class, row)).max(1e-8);
        let weighted = |curvature: &dyn Fn(usize) -> f64| -> Vec<f64> {
            let weights = self.weights.as_deref();
            (0..n).map(|row| weights.map_or(1.0, |weights| weights[row]) * curvature(row)).collect()
        };
        let shared = |row: usize| (0..k).map(|class| own(class, row)).sum::<f64>() / k as f64;
        let mean = || given.map_or_else(|| weighted(&shared), <[f64]>::to_vec);
        match plan {
            Plan::Diagonal => Some((Hessian::Diagonal(self.diagonal(&mean())?), Update::Rough)),
            Plan::Shared => {
                Some((Hessian::Blocks(vec![self.factor(&self.gram(&mean())?)?]), Update::Close))
            }
            Plan::Whole if k == 1 => {
                Some((Hessian::Whole(self.factor(&self.gram(&mean())?)?), Update::Exact))
            }
            Plan::Blocks { threshold } => {
                // Processes must exchange their blocks in one order.
                let work = if self.sample.context.collective.size() == 1 { n * width } else { 0 };
                let blocks = parallel::map(k, work, |class| {
                    let mut weights = weighted(&|row| own(class, row));
                    thin(&mut weights, threshold);
                    self.factor(&self.gram(&weights)?)
                });
                Some((Hessian::Blocks(blocks.into_iter().collect::<Option<_>>()?), Update::Close))
            }
            Plan::Whole => {
                // Each pair of classes adds its Gram to both their blocks, and takes it from the
                // block between them.
                let mut whole = DMatrix::zeros(k * width, k * width);
                for (a, b) in (0..k).flat_map(|a| (0..a).map(move |b| (a, b))) {
                    let mut gram = self.gram(&weighted(&|row| p(a, row) * p(b, row)))?;
                    gram.fill_upper_triangle_with_lower_triangle();
                    for (row, col, sign) in [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0)] {
                        let mut block = whole.view_mut((row * width, col * width), (width, width));
                        block.zip_apply(&gram, |sum, value| *sum += sign * value);
                    }
                }
                // Moving all classes alike changes nothing, so give that direction some curvature.
                for j in 0..width {
                    let lift = (0..k)
                        .map(|a| whole[(a * width + j, a * width + j)])
                        .fold(f64::INFINITY, f64::min);
                    for (a, b) in (0..k).flat_map(|a| (0..=a).map(move |b| (a, b))) {
                        whole[(a * width + j, b * width + j)] += lift / k as f64;
                    }
                }
                Some((Hessian::Whole(self.factor(&whole)?), Update::Exact))
            }
        }
    }

    fn diagonal(&self, weights: &[f64]) -> Option<Vec<f64>> {
        let moments = gather_moments(
            column_moments(self.sample.x, Some(weights)),
            self.sample.context.collective,
        )
        .ok()?;
        let columns = moments.iter().zip(self.design.shift());
        let squares = columns
            .map(|(m, shift)| m.scatter + m.weight * (m.mean - shift).powi(2) + self.penalty);
        Some(
            squares
                .chain([moments[0].weight])
                .map(|square| if square > 0.0 { square } else { 1.0 })
                .collect(),
        )
    }

    fn gram(&self, weights: &[f64]) -> Option<DMatrix<f64>> {
        let gram = if self.single { Gram::new::<f32> } else { Gram::new::<f64> };
        let mut lower = gram(&[&self.design], Some(weights)).lower;
        if !self.intercept {
            lower.row_mut(self.width() - 1).fill(0.0);
        }
        self.sample.context.collective.sum(lower.as_mut_slice()).ok().map(|()| lower)
    }

    /// Factors a matrix plus the penalty. In `f32`, it gives up if that is too imprecise.
    fn factor(&self, matrix: &DMatrix<f64>) -> Option<Factor> {
        if self.single {
            let cholesky = Cholesky::new(matrix, &added(matrix, self.width(), self.penalty, 0.0))?;
            return (cholesky.least_pivot() >= LEAST_SINGLE_PIVOT)
                .then_some(Factor::Single(cholesky));
        }
        factor_with_jitter(matrix, self.width(), self.penalty).map(Factor::Double)
    }
}

/// What the penalty and `jitter` add to the diagonal. Each run of `width` ends in an intercept.
fn added(matrix: &DMatrix<f64>, width: usize, penalty: f64, jitter: f64) -> Vec<f64> {
    let entry = |j: usize| {
        let penalty = if (j + 1).is_multiple_of(width) { 0.0 } else { penalty };
        // A parameter without curvature has no gradient either.
        if matrix[(j, j)] + penalty > 0.0 { penalty + jitter * matrix[(j, j)] } else { 1.0 }
    };
    (0..matrix.nrows()).map(entry).collect()
}

/// Factors a matrix plus the penalty, with the least rise of its diagonal that makes it regular.
pub(crate) fn factor_with_jitter(
    matrix: &DMatrix<f64>,
    width: usize,
    penalty: f64,
) -> Option<Cholesky<f64>> {
    let mut jitters = [1e-14, 1e-12, 1e-9, 1e-6].into_iter();
    jitters.find_map(|jitter| Cholesky::new(matrix, &added(matrix, width, penalty, jitter)))
}
