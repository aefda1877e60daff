//! Seeded inputs for the criterion benches.

use rand_distr::StandardNormal;
use wellfit::prelude::*;
use wellfit::rand::RngExt;

/// The rows and columns of a small problem, and of a large one.
pub const SIZES: [(usize, usize); 2] = [(200, 10), (100_000, 50)];

/// Standard normal features, with a number and a class that follow from them.
pub struct Problem {
    /// The features.
    pub x: DMatrix<f64>,
    /// A noisy function of a few columns.
    pub y: Vec<f64>,
    /// Whether that is above 0.
    pub labels: Vec<bool>,
}

impl Problem {
    /// The problem of this shape.
    pub fn new((rows, cols): (usize, usize)) -> Self {
        let mut generator = wellfit::random::generator(0, 0);
        let mut normal = || generator.sample::<f64, _>(StandardNormal);
        let x = DMatrix::from_fn(rows, cols, |_, _| normal());
        let y: Vec<f64> =
            x.row_iter().map(|row| row[0] - row[1] + row[2] * row[3] + normal()).collect();
        Self { labels: y.iter().map(|&y| y > 0.0).collect(), x, y }
    }

    /// Its shape, for the name of a bench.
    pub fn name(&self) -> String {
        format!("{}x{}", self.x.nrows(), self.x.ncols())
    }
}

/// Times each named expression, which returns a `Result`, as one bench of a criterion group.
#[macro_export]
macro_rules! time_each {
    ($criterion:expr, $group:expr, { $($name:literal => $body:expr,)* }) => {{
        let mut group = $criterion.benchmark_group($group);
        group.sample_size(10);
        $(group.bench_function($name, |bencher| bencher.iter(|| $body.expect($name)));)*
    }};
}
