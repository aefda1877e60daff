//! Seeded random problems.

use rand_distr::StandardNormal;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::rand::RngExt;
use wellfit_core::{Rows, random};

/// A random problem whose targets follow a noisy linear function of its columns.
#[derive(Clone, Debug)]
pub struct Case {
    /// Standard normal values on a grid of 2⁻¹², so that `f32` and large offsets hold them exactly.
    pub x: DMatrix<f64>,
    /// A number for each row.
    pub y: Vec<f64>,
    /// A class for each row. Classes are equally frequent, and their labels have gaps.
    pub labels: Vec<u32>,
}

impl Case {
    /// The problem with this shape, number of classes and seed.
    pub fn new(rows: usize, cols: usize, classes: usize, seed: u64) -> Self {
        let mut generator = random::generator(seed, 0);
        let mut normal = || generator.sample::<f64, _>(StandardNormal);
        let x = DMatrix::from_fn(rows, cols, |_, _| (normal() * 4096.0).round() / 4096.0);
        let slopes: Vec<f64> = (0..cols).map(|_| normal() / (cols as f64).sqrt()).collect();
        let signal = |row: usize| {
            slopes.iter().enumerate().map(|(col, slope)| slope * x[(row, col)]).sum::<f64>()
        };
        let y: Vec<f64> = (0..rows).map(|row| 1.0 + signal(row) + 0.7 * normal()).collect();
        let mut order: Vec<usize> = (0..rows).collect();
        order.sort_by(|&a, &b| y[a].total_cmp(&y[b]));
        let mut labels = vec![0; rows];
        order
            .iter()
            .enumerate()
            .for_each(|(rank, &row)| labels[row] = (3 * (rank * classes / rows) + 2) as u32);
        Self { x, y, labels }
    }

    /// A copy of the given rows.
    pub fn take(&self, rows: &[usize]) -> Self {
        Self {
            x: self.x.select_rows(rows),
            y: self.y.take_rows(rows),
            labels: self.labels.take_rows(rows),
        }
    }

    /// The same targets with other features.
    pub fn with_x(&self, x: DMatrix<f64>) -> Self {
        Self { x, ..self.clone() }
    }
}
