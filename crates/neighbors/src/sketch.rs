//! Short `f32` stand-ins for rows, whose distances bound the true ones from below.
//!
//! A row is centred and scaled to `x`. For a Euclidean bound its sketch is `[z, ρ, n]`, where `z`
//! is `x` along some orthonormal axes, `ρ` is at least the length of the rest, and `n` is a little
//! below `‖x‖²`. By Cauchy and Schwarz, `nₐ + nᵦ − 2 (zₐ · zᵦ + ρₐ ρᵦ)` is then at most `‖xₐ − xᵦ‖²`.
//! For a Manhattan bound the sketch is `[x, 0, ‖x‖₁]`.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{AnyView, Scratch, View};
use wellfit_core_linalg::parallel;
use wellfit_core_linalg::tiles::{FIRST_ROWS, Measure, PANEL, Panels, Tiled};
use wellfit_core_linalg::{Eigen, Real, product};

use crate::points::Points;

/// The most rows that [`Sketcher::sketch`] takes at once.
pub(crate) const BATCH: usize = 96;

const SAMPLE: usize = 1536;
const MOST_AXES: usize = 4 * PANEL;
/// What one column costs in an exact distance, as a multiple of its cost in a tile.
const EXACT_COST: f64 = 12.0;

#[derive(Debug)]
pub(crate) struct Sketcher {
    centre: Vec<f64>,
    pub(crate) scale: f64,
    /// Without axes, `z` is all of `x`.
    axes: Option<Panels<f32>>,
    pub(crate) manhattan: bool,
    /// A bound on the rounding error of a sketch's distance, as a share of the rows' norms.
    pub(crate) slack: f32,
}

impl Sketcher {
    pub(crate) fn new(points: &Points, manhattan: bool) -> Self {
        let (n, cols) = (points.len(), points.cols);
        // A column of `sample` is one row.
        let mut sample = DMatrix::zeros(cols, n.min(SAMPLE));
        let count = sample.ncols();
        for (at, row) in sample.as_mut_slice().chunks_mut(cols).enumerate() {
            points.read(at * n / count, row);
        }
        // A few wild values would drag the mean, and with it every norm and the slack.
        let median = |col: usize| {
            let mut values: Vec<f64> =
                sample.row(col).iter().step_by(count.div_ceil(63)).copied().collect();
            let middle = values.len() / 2;
            *values.select_nth_unstable_by(middle, f64::total_cmp).1
        };
        let centre: Vec<f64> = (0..cols).map(median).collect();
        for row in sample.as_mut_slice().chunks_mut(cols) {
            row.iter_mut().zip(&centre).for_each(|(value, centre)| *value -= centre);
        }
        let scale = Some(sample.amax().recip()).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        sample *= scale;
        let worthwhile = !manhattan && n >= 4 * SAMPLE && cols >= 2 * PANEL;
        let axes = worthwhile.then(|| useful_axes(&sample)).flatten();
        // A coordinate is off by at most `cols · ε/2 · ‖x‖`, and `z` by √axes times that.
        let growth = axes.as_ref().map_or(2.0, |axes| 2.0 + (axes.len() as f32).sqrt());
        let slack = growth * (cols + 8) as f32 * f32::EPSILON;
        Self { centre, scale, axes, manhattan, slack }
    }

    /// The length of `z`.
    pub(crate) fn dims(&self) -> usize {
        self.axes.as_ref().map_or(self.centre.len(), Panels::len)
    }

    /// The length of a sketch.
    pub(crate) fn width(&self) -> usize {
        self.dims() + 2
    }

    /// Sketches up to [`BATCH`] rows. One that is too long for `f32` gets a norm of NaN, which
    /// passes every filter.
    pub(crate) fn sketch(&self, x: AnyView<'_>, out: &mut [f32], scratch: &mut Scratch) {
        let (n, cols, dims) = (x.n_rows(), x.n_cols(), self.dims());
        scratch.with(|buffer: &mut Vec<f32>, _| {
            let stride = self.axes.as_ref().map_or(0, Panels::stride);
            buffer.resize(n * (cols + stride), 0.0);
            let (rows, along) = buffer.split_at_mut(n * cols);
            f32::read_rows(x, &self.centre, self.scale, rows);
            if let Some(axes) = &self.axes {
                f32::tile(Measure::Product, None, rows, &FIRST_ROWS[..n], axes, along);
            }
            for (at, (row, out)) in rows.chunks(cols).zip(out.chunks_mut(dims + 2)).enumerate() {
                let z = if stride > 0 { &along[at * stride..][..dims] } else { row };
                let (rest, norm) = if self.manhattan {
                    (0.0, row.iter().map(|value| value.abs()).sum())
                } else {
                    let norm = f32::dot(row, row);
                    let rest =
                        if stride > 0 { norm * (1.0 + self.slack) - f32::dot(z, z) } else { 0.0 };
                    (rest.max(0.0).sqrt(), norm * (1.0 - self.slack))
                };
                out[..dims].copy_from_slice(z);
                out[dims..].copy_from_slice(&[rest, if norm < 1e30 { norm } else { f32::NAN }]);
            }
        });
    }
}

/// Orthonormal columns that span the main directions of `z`, the strongest first.
fn orthonormal(z: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    let gram = product(View::of(z).transposed(), View::of(z)).ok()?;
    let Eigen { values, mut vectors } = Eigen::new(View::of(&gram)).ok()?;
    // Weaker directions would come out less orthogonal than the slack allows.
    let kept = values.iter().take_while(|&&value| value > 1e-9 * values[0].max(1e-200)).count();
    (0..kept).for_each(|axis| vectors.column_mut(axis).unscale_mut(values[axis].sqrt()));
    product(View::of(z), View::of(&vectors).cols(0..kept)).ok().filter(|_| kept > 0)
}

/// The sample's leading principal axes, as many as make a search cheapest, if any do.
fn useful_axes(sample: &DMatrix<f64>) -> Option<Panels<f32>> {
    const PROBES: usize = 32;
    let ((cols, count), rows) = (sample.shape(), View::of(sample).transposed());
    let most = MOST_AXES.min(cols / 2 / PANEL * PANEL);
    let mut axes = DMatrix::from_fn(cols, most, |col, axis| sample[(col, axis * count / most)]);
    for _ in 0..2 {
        let along = product(rows, View::of(&axes)).ok()?;
        axes = orthonormal(&product(View::of(sample), View::of(&along)).ok()?)?;
    }
    // Count the rows that each number of axes fails to tell from a probe's nearest neighbour.
    let along = product(View::of(&axes).transposed(), View::of(sample)).ok()?;
    let (found, options) = (axes.ncols(), axes.ncols().div_ceil(PANEL));
    let column = |matrix, at| View::of(matrix).transposed().row(at).expect("a whole column");
    let squared = |a: &[f64], b: &[f64]| crate::distance::sum_of_powers(a, b, 2.0);
    let survivors = parallel::map(PROBES, count * cols, |probe| {
        let probe = probe * count / PROBES + 1;
        let others = (0..count).filter(|&other| other != probe);
        let exact =
            others.clone().map(|other| squared(column(sample, probe), column(sample, other)));
        let (nearest, mut survivors) = (exact.fold(f64::INFINITY, f64::min), vec![0.0; options]);
        for other in others {
            let parts =
                column(&along, probe).chunks(PANEL).zip(column(&along, other).chunks(PANEL));
            let mut bound = 0.0;
            for (survivors, (a, b)) in survivors.iter_mut().zip(parts) {
                bound += squared(a, b);
                *survivors += f64::from(bound < nearest);
            }
        }
        survivors
    });
    let cost = |option: usize| {
        let share = survivors.iter().map(|s| s[option]).sum::<f64>() / (PROBES * count) as f64;
        let dims = found.min((option + 1) * PANEL);
        (dims as f64 + share * EXACT_COST * cols as f64, dims)
    };
    let (cost, dims) = (0..options).map(cost).min_by(|a, b| a.0.total_cmp(&b.0))?;
    let values: Vec<f32> = axes.iter().map(|&value| value as f32).collect();
    (cost < 0.8 * cols as f64).then(|| Panels::new(&values, cols, &Vec::from_iter(0..dims as u32)))
}
