//! The matrices that coordinate descent runs on.

use wellfit_core::Result;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core_linalg::{Design, Gram, Lines, Real, parallel};

use super::Quadratic;
use super::descent::Hessian;

/// The weighted products of a design's columns, with the intercept minimised out.
pub(crate) struct Centred {
    storage: Storage,
    /// How far each column's mean lies from its shift; 0 without an intercept.
    pub(crate) offsets: Vec<f64>,
}

enum Storage {
    Explicit(Explicit),
    Single(Columns<f32>),
    Double(Columns<f64>),
}

/// What is left of a sum of squares after centring, or 0 if that is only rounding.
fn spread(centred: f64, raw: f64, precision: f64) -> f64 {
    if centred <= 100.0 * precision * raw { 0.0 } else { centred }
}

impl Centred {
    /// Whether the Gram matrix is quicker than the columns, up to `most` dense columns.
    pub(crate) fn suits_gram(design: &Design<'_>, most: usize) -> bool {
        let (n, p) = (design.matrix().n_rows(), design.shift().len());
        p <= 64 || (p <= n.min(most) && design.affords_gram())
    }

    /// From the first `p` columns of a Gram matrix.
    pub(crate) fn of_gram(gram: &Gram, p: usize, intercept: bool) -> Self {
        let matrix = gram.scatter(intercept).resize(p, p, 0.0);
        let diagonal =
            (0..p).map(|j| spread(matrix[(j, j)], gram.lower[(j, j)], f64::EPSILON)).collect();
        let offsets = if intercept { gram.offsets()[..p].to_vec() } else { vec![0.0; p] };
        Self { storage: Storage::Explicit(Explicit { matrix, diagonal }), offsets }
    }

    /// From a copy of the columns, in `f32` if `single`.
    pub(crate) fn of_columns(
        design: &Design<'_>,
        weights: &[f64],
        intercept: bool,
        single: bool,
    ) -> Self {
        if single {
            let columns = Columns::new(design, weights, intercept);
            Self { offsets: columns.offsets.clone(), storage: Storage::Single(columns) }
        } else {
            let columns = Columns::new(design, weights, intercept);
            Self { offsets: columns.offsets.clone(), storage: Storage::Double(columns) }
        }
    }

    pub(crate) fn is_single(&self) -> bool {
        matches!(self.storage, Storage::Single(_))
    }

    pub(crate) fn matrix(&self) -> Option<&DMatrix<f64>> {
        if let Storage::Explicit(explicit) = &self.storage { Some(&explicit.matrix) } else { None }
    }

    pub(crate) fn diagonal(&self) -> &[f64] {
        match &self.storage {
            Storage::Explicit(hessian) => &hessian.diagonal,
            Storage::Single(hessian) => &hessian.diagonal,
            Storage::Double(hessian) => &hessian.diagonal,
        }
    }

    /// Turns a gradient that ends in the intercept's entry into that of the centred columns, and
    /// returns the entry.
    pub(crate) fn centre(&self, gradient: &mut Vec<f64>) -> f64 {
        let total = gradient.pop().unwrap_or_default();
        f64::add_scaled(gradient, -total, &self.offsets);
        total
    }

    pub(crate) fn descend(
        &self,
        problem: &Quadratic<'_>,
        x: &mut [f64],
        sweeps: &mut usize,
    ) -> Result<()> {
        match &self.storage {
            Storage::Explicit(hessian) => problem.descend(hessian, x, sweeps),
            Storage::Single(hessian) => problem.descend(hessian, x, sweeps),
            Storage::Double(hessian) => problem.descend(hessian, x, sweeps),
        }
    }
}

struct Explicit {
    matrix: DMatrix<f64>,
    diagonal: Vec<f64>,
}

impl Hessian for Explicit {
    type State = Vec<f64>;

    fn zero(&self) -> Vec<f64> {
        vec![0.0; self.diagonal.len()]
    }

    fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    fn add(&self, j: usize, delta: f64, state: &mut Vec<f64>) {
        let p = state.len();
        f64::add_scaled(state, delta, &self.matrix.as_slice()[j * p..][..p]);
    }

    fn dot(&self, j: usize, state: &Vec<f64>) -> f64 {
        state[j]
    }

    fn work(&self) -> (usize, usize) {
        (self.diagonal.len(), 1)
    }
}

/// Columns times root weights. Centring stays implicit, so that sparse ones stay sparse.
struct Columns<T> {
    lines: Lines<T>,
    n_rows: usize,
    total_weight: f64,
    offsets: Vec<f64>,
    diagonal: Vec<f64>,
}

impl<T: Real> Columns<T> {
    fn new(design: &Design<'_>, weights: &[f64], intercept: bool) -> Self {
        // Weights of mean 1 stay within the range of `f32`.
        let (n_rows, total_weight) = (weights.len(), weights.iter().sum::<f64>());
        let mean = total_weight / n_rows as f64;
        let roots: Vec<f64> = weights.iter().map(|weight| (weight / mean).sqrt()).collect();
        let lines = Lines::<T>::columns(design, &roots);
        let roots: Vec<T> = roots.into_iter().map(T::of).collect();
        let moments = parallel::map(lines.count(), lines.n_stored() / lines.count(), |j| {
            let line = lines.line(j);
            let raw = mean * T::dot(line.values(), line.values()).as_f64();
            let offset = if intercept { line.dot(&roots).as_f64() / n_rows as f64 } else { 0.0 };
            (offset, spread(raw - total_weight * offset * offset, raw, T::PRECISION))
        });
        let (offsets, diagonal) = moments.into_iter().unzip();
        Self { lines, n_rows, total_weight, offsets, diagonal }
    }
}

impl<T: Real> Hessian for Columns<T> {
    /// The step's effect on each row, and its mean.
    type State = (Vec<T>, f64);

    fn zero(&self) -> Self::State {
        (vec![T::of(0.0); self.n_rows], 0.0)
    }

    fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    fn add(&self, j: usize, delta: f64, (effects, mean): &mut Self::State) {
        self.lines.line(j).add_to(T::of(delta), effects);
        *mean += delta * self.offsets[j];
    }

    fn dot(&self, j: usize, (effects, mean): &Self::State) -> f64 {
        let product = self.lines.line(j).dot(effects).as_f64() / self.n_rows as f64;
        self.total_weight * (product - self.offsets[j] * mean)
    }

    fn work(&self) -> (usize, usize) {
        let each = self.lines.n_stored() / self.lines.count() + 8;
        (each, each)
    }

    fn precision(&self) -> f64 {
        T::PRECISION
    }
}

/// The Hessian of the softmax loss, over all classes' coefficients and intercepts.
pub(super) struct Softmax {
    lines: Lines<f64>,
    /// The column of the intercepts.
    roots: Vec<f64>,
    /// One run for each class.
    probabilities: Vec<f64>,
    diagonal: Vec<f64>,
}

impl Softmax {
    pub(super) fn new(design: &Design<'_>, weights: &[f64], intercept: bool) -> Self {
        let mut roots: Vec<f64> = weights.iter().map(|weight| weight.sqrt()).collect();
        let lines = Lines::columns(design, &roots);
        if !intercept {
            roots.fill(0.0);
        }
        Self { lines, roots, probabilities: Vec::new(), diagonal: Vec::new() }
    }

    pub(super) fn update(&mut self, mut scores: Vec<f64>) {
        let n = self.roots.len();
        f64::softmax(&mut scores, &mut vec![0.0; n]);
        self.probabilities = scores;
        let count = self.probabilities.len() / n * (self.lines.count() + 1);
        self.diagonal = parallel::map(count, self.work().1, |j| {
            let (start, line) = self.locate(j);
            let (p, mut sum) = (&self.probabilities[start..], 0.0);
            line.each(|row, value| sum += value * value * p[row] * (1.0 - p[row]).max(1e-12));
            sum
        });
    }

    /// Where a coordinate's class starts among the probabilities, and its column.
    fn locate(&self, j: usize) -> (usize, wellfit_core_linalg::Line<'_, f64>) {
        let p = self.lines.count();
        let (start, col) = (j / (p + 1) * self.roots.len(), j % (p + 1));
        (
            start,
            if col < p {
                self.lines.line(col)
            } else {
                wellfit_core_linalg::Line::Dense(&self.roots)
            },
        )
    }
}

impl Hessian for Softmax {
    /// The step's effect on each score, and each row's expected effect.
    type State = (Vec<f64>, Vec<f64>);

    fn zero(&self) -> Self::State {
        (vec![0.0; self.probabilities.len()], vec![0.0; self.roots.len()])
    }

    fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    fn add(&self, j: usize, delta: f64, (effects, expected): &mut Self::State) {
        let (start, line) = self.locate(j);
        let p = &self.probabilities[start..];
        line.add_to(delta, &mut effects[start..]);
        line.each(|row, value| expected[row] += delta * value * p[row]);
    }

    fn dot(&self, j: usize, (effects, expected): &Self::State) -> f64 {
        let (start, line) = self.locate(j);
        let (p, effects, mut sum) = (&self.probabilities[start..], &effects[start..], 0.0);
        line.each(|row, value| sum += value * p[row] * (effects[row] - expected[row]));
        sum
    }

    fn work(&self) -> (usize, usize) {
        let each = 4 * self.lines.n_stored() / self.lines.count() + 8;
        (each, each)
    }
}
