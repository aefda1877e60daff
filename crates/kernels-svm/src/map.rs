//! Features that are sums of kernel values, for methods outside this crate.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Dataset, Features, Float, Result, Scratch, TransformRow, Transformer, View, check,
};
use wellfit_core_linalg::product;

use crate::expansion::{Expansion, Group};
use crate::kernel::Needs;
use crate::machine::saved_model;
use crate::training::{Sample, Training};
use crate::{AsKernel, Kernel, symmetric};

/// Up to this many columns, computing the kernel again is quicker than reading it from memory.
const CHEAP_COLUMNS: usize = 48;

/// The largest kernel matrix that is kept, in bytes.
const MAX_STORED: usize = 2_000_000_000;

/// The kernel matrix of the training rows that have weight.
pub struct KernelOperator<'a> {
    training: &'a Training<'a>,
    sample: &'a Sample<'a, f64>,
    stored: Option<DMatrix<f64>>,
}

impl KernelOperator<'_> {
    /// The weight of each of its rows.
    pub fn weights(&self) -> Vec<f64> {
        self.training.rows.iter().map(|&row| self.training.weight(row)).collect()
    }

    fn expansion(&self, coefficients: &DMatrix<f64>, intercepts: Vec<f64>) -> Result<Expansion> {
        let (rows, outputs) = coefficients.shape();
        check::same_len("rows of coefficients", self.training.rows.len(), rows)?;
        check::same_len("intercepts", outputs, intercepts.len())?;
        let group = Group::whole(rows, outputs, coefficients.as_slice().to_vec());
        Ok(self.training.expansion(&self.training.rows, vec![group], intercepts))
    }

    /// The matrix times `block`.
    pub fn times(&self, block: &DMatrix<f64>) -> Result<DMatrix<f64>> {
        if let Some(stored) = &self.stored {
            return Ok(product(View::of(block).transposed(), View::of(stored))?.transpose());
        }
        check::same_len("rows of coefficients", self.training.rows.len(), block.nrows())?;
        let rows = &self.training.rows[..];
        let packed = self.sample.evaluator.pack_all(&self.sample.points, rows);
        let sums = symmetric::times(self.sample, (rows, &packed), block.as_slice());
        let product = DMatrix::from_vec(rows.len(), block.ncols(), sums);
        let finite = product.iter().all(|value| value.is_finite());
        finite.then_some(product).ok_or_else(|| self.training.source.blame(&self.training.schema))
    }
}

/// Transforms a row `x` into `Σᵢ coefficientsᵢ · kernel(x, xᵢ) + intercepts`, over training rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelMap<K = Kernel> {
    kernel: K,
    expansion: Expansion,
}

impl<K: AsKernel> KernelMap<K> {
    /// The map whose coefficients, a column for each output, and intercepts `learn` returns.
    ///
    /// `learn` must centre the kernel, so that each column sums to 0: a linear kernel is taken
    /// around the middle of the data, which keeps it accurate far from the origin.
    pub fn fit_centred<X: Features + ?Sized, Y: ?Sized>(
        kernel: &K,
        data: Dataset<'_, X, Y>,
        learn: impl FnOnce(&KernelOperator<'_>) -> Result<(DMatrix<f64>, Vec<f64>)>,
    ) -> Result<Self> {
        data.check()?;
        let needs = Needs { balanced: true, ..Needs::default() };
        let expansion = Training::with(kernel.as_kernel(), data, None, needs, |training| {
            let (sample, rows) = (training.sample::<f64>()?, &training.rows);
            let bytes = rows.len().pow(2).saturating_mul(size_of::<f64>());
            let fits = bytes <= MAX_STORED && bytes as u64 <= data.context.limits.max_bytes;
            let costly = training.schema.len() > CHEAP_COLUMNS || training.space.kernel.is_none();
            let operator = KernelOperator {
                training,
                sample: &sample,
                stored: (fits && costly).then(|| sample.matrix(rows, rows)),
            };
            let (coefficients, intercepts) = learn(&operator)?;
            operator.expansion(&coefficients, intercepts)
        })?;
        Ok(Self { kernel: kernel.clone(), expansion })
    }

    /// The number of features that it makes.
    pub fn n_outputs(&self) -> usize {
        self.expansion.n_outputs()
    }
}

impl<X: Features + ?Sized, K: AsKernel> Transformer<X> for KernelMap<K> {
    type Output = DMatrix<f64>;

    fn transform(&self, x: &X) -> Result<DMatrix<f64>> {
        self.expansion.values(self.kernel.as_kernel(), x)
    }
}

impl<F: Float, K: AsKernel> TransformRow<[F]> for KernelMap<K> {
    type Float = f64;

    fn transform_row(&self, row: &[F], out: &mut Vec<f64>, scratch: &mut Scratch) -> Result<()> {
        self.expansion.push_row(self.kernel.as_kernel(), row, out, scratch)
    }
}

saved_model!(KernelMap, "kernel-map", model => model.expansion.n_outputs());
