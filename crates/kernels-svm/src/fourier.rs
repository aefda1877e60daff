//! Random features whose products approximate the RBF or the Laplacian kernel.

use std::f64::consts::TAU;
use std::sync::{Arc, OnceLock};

use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use wellfit_core::rand::RngExt;
use wellfit_core::{
    Adjustment, Complexity, Dataset, Estimator, Features, Fit, FitTransform, Float, Frame, Layout,
    Limits, Result, Saved, Schema, Scratch, TransformRow, Transformation, Transformer, View, check,
    random,
};
use wellfit_core_linalg::parallel::Chunks;
use wellfit_core_linalg::tiles::{FIRST_ROWS, Measure, Panels, Tiled};
use wellfit_core_linalg::vectorized;

use crate::kernel::{Needs, Source};
use crate::nystroem::resized;
use crate::training::Training;
use crate::{AsKernel, Kernel};

/// Random Fourier features. A linear model on them comes close to a kernel model, at a cost that
/// grows only linearly with the rows. [`Nystroem`](crate::Nystroem) usually needs fewer features
/// for the same accuracy, but each costs more.
///
/// Feature `j` of `m` is `√(2/m) · cos(ωⱼ · x + φⱼ)`, with `ωⱼ` drawn from the kernel's spectrum. The
/// product of two rows' features is the kernel's value, with an error of about `1/√m`.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `kernel` | RBF, scaled to the data | RBF or Laplacian |
/// | `n_components` | 512 | At least 1 |
/// | `seed` | 0 | |
///
/// With `p` columns, the model holds `m p` numbers, and a row takes `O(m p)` time. The features
/// are `f64`.
///
/// Missing or infinite values are errors. Weights count in the scale of a relative gamma. Input may
/// be sparse.
///
/// ```
/// use wellfit_core::{FitTransform, nalgebra::dmatrix};
/// use wellfit_kernels_svm::{FourierFeatures, Kernel};
///
/// let fourier = FourierFeatures::new().kernel(Kernel::rbf(1.0)).n_components(10_000);
/// let z = fourier.fit_transform(&dmatrix![0.0; 1.0], &())?.1.to_matrix();
/// assert!((z.row(0).dot(&z.row(1)) - (-1.0_f64).exp()).abs() < 0.05);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Rahimi and Recht (2007). scikit-learn calls it `RBFSampler`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FourierFeatures {
    /// The kernel to approximate.
    pub kernel: Kernel,
    /// The number of features.
    pub n_components: usize,
    /// The seed of the frequencies and phases.
    pub seed: u64,
}

impl Default for FourierFeatures {
    fn default() -> Self {
        Self { kernel: Kernel::default(), n_components: 512, seed: random::DEFAULT_SEED }
    }
}

/// A fitted [`FourierFeatures`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FourierFeaturesModel {
    inputs: Schema,
    shift: Vec<f64>,
    /// One row for each feature, in turns.
    frequencies: Vec<f64>,
    /// In turns.
    phases: Vec<f64>,
    #[serde(skip)]
    panels: Arc<OnceLock<Panels<f64>>>,
}

impl FourierFeatures {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { kernel: Kernel, n_components: usize, seed: u64 }

    fn draw(&self, training: &Training<'_>) -> Result<FourierFeaturesModel> {
        let (count, cols) = (self.n_components, training.schema.len());
        training.context.limits.check_matrix::<[f64; 2]>("the frequencies", count, cols)?;
        // Reading the rows finds any missing value.
        training.sample::<f64>()?;
        let gamma =
            training.space.kernel.and_then(Kernel::gamma).map_or(1.0, |gamma| gamma.at(1.0));
        let mut generator = random::generator(self.seed, 0);
        let phases = (0..count).map(|_| generator.random()).collect();
        let frequency = |_| match self.kernel {
            Kernel::Rbf { .. } => {
                (2.0 * gamma).sqrt() * generator.sample::<f64, _>(StandardNormal) / TAU
            }
            // The Cauchy distribution.
            _ => gamma * (TAU / 2.0 * generator.random::<f64>()).tan() / TAU,
        };
        let frequencies = (0..count * cols).map(frequency).collect();
        let shift = training.space.shift.clone().unwrap_or_else(|| vec![0.0; cols]);
        Ok(FourierFeaturesModel {
            inputs: training.schema.clone(),
            shift,
            frequencies,
            phases,
            panels: Arc::default(),
        })
    }
}

/// `cos(2π · turns)`, to about `1e-15`, in a form that vectorises.
#[inline(always)]
fn cosine(turns: f64) -> f64 {
    /// Taylor's coefficients of `sin x / x` in `x²`.
    const SERIES: [f64; 10] = {
        let (mut terms, mut k) = ([1.0; 10], 1);
        while k < terms.len() {
            terms[k] = -terms[k - 1] / (2 * k * (2 * k + 1)) as f64;
            k += 1;
        }
        terms
    };
    let x = TAU * (0.25 - (turns - turns.round_ties_even()).abs());
    x * SERIES.iter().rev().fold(0.0, |sum, term| sum * (x * x) + term)
}

impl FourierFeaturesModel {
    /// Writes the features of the rows from `first` on. Returns whether they are finite.
    fn write(&self, x: &Source<'_>, first: usize, out: &mut [f64], buffer: &mut Vec<f64>) -> bool {
        let (count, cols) = (self.phases.len(), self.shift.len());
        let panels = self
            .panels
            .get_or_init(|| Panels::new(&self.frequencies, cols, &Vec::from_iter(0..count as u32)));
        let (scale, height) = ((2.0 / count as f64).sqrt(), 32.min(out.len() / count));
        buffer.resize(height * (cols + panels.stride()), 0.0);
        let (rows, tile) = buffer.split_at_mut(height * cols);
        let mut finite = true;
        for (at, out) in out.chunks_mut(height * count).enumerate() {
            let n = out.len() / count;
            finite &= x.read(first + at * height, &self.shift, &mut rows[..n * cols]);
            f64::tile(Measure::Product, None, rows, &FIRST_ROWS[..n], panels, tile);
            vectorized(
                #[inline(always)]
                || {
                    for (out, turns) in out.chunks_mut(count).zip(tile.chunks(panels.stride())) {
                        for ((out, turns), phase) in out.iter_mut().zip(turns).zip(&self.phases) {
                            *out = scale * cosine(turns + phase);
                        }
                        finite &= out.iter().fold(true, |all, value| all & !value.is_nan());
                    }
                },
            );
        }
        finite
    }

    fn features(&self, x: &Source<'_>) -> Result<Frame<f64>> {
        let (n, count) = (x.n_rows(), self.phases.len());
        Limits::default().check_matrix::<f64>("the Fourier features", n, count)?;
        let mut values = vec![0.0; n * count];
        let chunks = Chunks::new(n, count * (4 + self.shift.len() / 8));
        if !chunks
            .fill_rows(&mut values, |rows, out| self.write(x, rows.start, out, &mut Vec::new()))
        {
            return Err(x.blame(&self.inputs));
        }
        Frame::dense(values, n, Layout::RowMajor, Schema::Unnamed(count))
    }
}

impl PartialEq for FourierFeaturesModel {
    fn eq(&self, other: &Self) -> bool {
        (&self.inputs, &self.shift, &self.frequencies, &self.phases)
            == (&other.inputs, &other.shift, &other.frequencies, &other.phases)
    }
}

impl Estimator for FourierFeatures {
    type Task = Transformation;
}

impl Complexity for FourierFeatures {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        resized(self.n_components, self.n_components / 2, |to| self.clone().n_components(to))
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        resized(self.n_components, self.n_components.saturating_mul(2), |to| {
            self.clone().n_components(to)
        })
    }
}

impl<X: Features + ?Sized, Y: ?Sized> Fit<X, Y> for FourierFeatures {
    type Model = FourierFeaturesModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<FourierFeaturesModel> {
        let kernel = self.kernel;
        check::setting(
            kernel.is_radial(),
            "kernel",
            format_args!("{kernel:?}"),
            "RBF or Laplacian",
        )?;
        check::at_least("n_components", self.n_components, 1)?;
        data.check()?;
        Training::with(kernel.as_kernel(), data, None, Needs::default(), |training| {
            self.draw(training)
        })
    }
}

impl<X: Features + ?Sized, Y: ?Sized> FitTransform<X, Y> for FourierFeatures {}

impl<X: Features + ?Sized> Transformer<X> for FourierFeaturesModel {
    type Output = Frame<f64>;

    fn transform(&self, x: &X) -> Result<Frame<f64>> {
        self.features(&Source::new(&x.features_like(&self.inputs)?)?)
    }
}

impl<F: Float> TransformRow<[F]> for FourierFeaturesModel {
    type Float = f64;

    fn transform_row(&self, row: &[F], out: &mut Vec<f64>, scratch: &mut Scratch) -> Result<()> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        let (row, start) = (Source::Dense(View::row_major(row, row.len())?.erase()), out.len());
        out.resize(start + self.phases.len(), 0.0);
        if scratch.with(|buffer, _| self.write(&row, 0, &mut out[start..], buffer)) {
            return Ok(());
        }
        out.truncate(start);
        Err(row.blame(&self.inputs))
    }
}

impl Saved for FourierFeaturesModel {
    fn tag() -> String {
        "fourier-features".into()
    }

    fn validate(&self) -> Result<()> {
        let size = self.phases.len().checked_mul(self.shift.len()).filter(|&size| size > 0);
        let shaped = self.shift.len() == self.inputs.len() && size == Some(self.frequencies.len());
        let finite = [&self.shift, &self.frequencies, &self.phases]
            .into_iter()
            .flatten()
            .all(|v| v.is_finite());
        check::invariant(shaped && finite, "its frequencies are misshapen or not finite")
    }
}
