//! The rows that the specimens learn from and are asked about. The frozen answers depend on them,
//! so they come from arithmetic and no generator, and must never change.

use std::sync::LazyLock;

use wellfit::nalgebra_sparse::CsrMatrix;
use wellfit::prelude::*;

const ROWS: usize = 18;

fn value(row: usize, col: usize) -> f64 {
    ((row * [7, 11, 5][col] + row * row * col + 3 * col) % 19) as f64 / 19.0
}

fn rows(first: usize, count: usize) -> DMatrix<f64> {
    DMatrix::from_fn(count, 3, |row, col| 0.97 * value(first + row, col) + 0.011)
}

fn sparse(x: DMatrix<f64>) -> Frame<f64> {
    CsrMatrix::from(&x.map(|value| if value < 0.3 { 0.0 } else { value })).into()
}

fn with_gaps(mut x: DMatrix<f64>) -> Frame<f64> {
    (0..x.nrows()).step_by(3).for_each(|row| x[(row, row % 2)] = f64::NAN);
    x.into()
}

fn training() -> DMatrix<f64> {
    DMatrix::from_fn(ROWS, 3, value)
}

/// Every type of column.
fn table(first: usize, count: usize) -> Table {
    let line = |row: usize| {
        let size = if row % 7 == 2 { String::new() } else { value(row, 0).to_string() };
        let (shop, open) = (["north", "south", "east"][row % 3], ["yes", "no"][row % 2]);
        format!("{size},{shop},{open},2024-0{}-1{} 0{}:00\n", 1 + row % 9, row % 7, row % 5)
    };
    let lines: String = (first..first + count).map(line).collect();
    Table::parse_csv(format!("size,shop,open,day\n{lines}")).unwrap()
}

pub static X: LazyLock<Frame<f64>> = LazyLock::new(|| training().into());
pub static SPARSE_X: LazyLock<Frame<f64>> = LazyLock::new(|| sparse(training()));
pub static GAPPY_X: LazyLock<Frame<f64>> = LazyLock::new(|| with_gaps(training()));
pub static TABLE: LazyLock<Table> = LazyLock::new(|| table(0, ROWS));
pub const TEXTS: [&str; 3] = ["a red fox", "red wine", "a fox den"];

pub static Y: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let target = |row| 1.0 + 2.0 * value(row, 0) - value(row, 1) + 0.3 * (row % 3) as f64;
    (0..ROWS).map(target).collect()
});
pub static TWO_TARGETS: LazyLock<DMatrix<f64>> =
    LazyLock::new(|| DMatrix::from_fn(ROWS, 2, |row, col| Y[row].powi(1 + col as i32)));
pub static LABELS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let class = |y: &f64| Y.iter().filter(|&other| other < y).count() * 3 / ROWS;
    Y.iter().map(|y| ["low", "mid", "top"][class(y)].into()).collect()
});
pub static TWO_LABELS: LazyLock<Vec<String>> =
    LazyLock::new(|| LABELS.iter().map(|label| label.replace("mid", "low")).collect());

pub static QUERY: LazyLock<Frame<f64>> = LazyLock::new(|| rows(2, 4).into());
pub static SPARSE_QUERY: LazyLock<Frame<f64>> = LazyLock::new(|| sparse(rows(2, 4)));
pub static GAPPY_QUERY: LazyLock<Frame<f64>> = LazyLock::new(|| with_gaps(rows(2, 4)));
pub static TABLE_QUERY: LazyLock<Table> = LazyLock::new(|| table(ROWS + 2, 4));
/// Enough rows for the routes that work on blocks.
pub static BATCH: LazyLock<Frame<f32>> = LazyLock::new(|| rows(0, 70).cast::<f32>().into());
pub const ROW: &[f64] = &[0.4, 0.1, 0.9];
