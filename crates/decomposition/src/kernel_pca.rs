//! Principal components in the space of a kernel.

use std::cell::OnceCell;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::{DMatrix, DVector};
use wellfit_core::{
    Complexity, Context, Dataset, Estimator, Features, Fit, FitTransform, Float, Frame, Result,
    Saved, Scratch, TransformRow, Transformation, Transformer, check,
};
use wellfit_core_linalg::Eigen;
use wellfit_kernels_svm::{AsKernel, Kernel, KernelMap, KernelOperator};

use crate::leading;
use crate::moments::freedom;
use crate::projection::numbered;

/// PCA in the space of a kernel, which finds curved directions (Schölkopf, Smola and Müller, 1998).
/// With a linear kernel it is [`Pca`](crate::Pca), up to the signs.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `components` | | From 1 to the number of rows |
/// | `kernel` | RBF, scaled to the data | Any [`Kernel`], or one of your own |
///
/// It finds the leading eigenvectors of the centred kernel matrix by block Lanczos iteration, in
/// `O(n² (p + components))` time a step. It keeps that matrix only if it is costly to compute and
/// under 2 GB. The model holds the training rows. A component without variance is all 0, and each
/// other is positive at the training row that is furthest along it.
///
/// Missing or infinite values are errors. It takes sparse input, and its output is in `f64`.
/// Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::dmatrix};
/// use wellfit_decomposition::KernelPca;
/// use wellfit_kernels_svm::Kernel;
///
/// let x = dmatrix![0.0; 0.1; -3.0; 3.0];
/// let model = KernelPca::new(1).kernel(Kernel::rbf(1.0)).fit_unsupervised(&x)?;
/// let scores = model.transform(&x)?.to_matrix();
/// assert!(scores[0] * scores[2] < 0.0 && scores[2] * scores[3] > 0.0);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelPca<K = Kernel> {
    /// The number of directions to keep.
    pub components: usize,
    /// The kernel.
    pub kernel: K,
}

/// A fitted [`KernelPca`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelPcaModel<K = Kernel> {
    map: KernelMap<K>,
    variances: Vec<f64>,
}

impl KernelPca {
    /// The default settings for this many components.
    pub fn new(components: usize) -> Self {
        Self { components, kernel: Kernel::default() }
    }
}

impl<K> KernelPca<K> {
    /// Sets the kernel.
    pub fn kernel<L: AsKernel>(self, kernel: L) -> KernelPca<L> {
        KernelPca { components: self.components, kernel }
    }
}

/// The coefficients and intercepts of `k` components, and their variances.
fn solve(
    operator: &KernelOperator<'_>,
    k: usize,
    tol: f64,
    context: Context<'_>,
) -> Result<(DMatrix<f64>, Vec<f64>, Vec<f64>)> {
    let weights = DVector::from(operator.weights());
    let (n, total, roots) = (weights.len(), weights.sum(), weights.map(f64::sqrt));
    check::setting(
        (1..=n).contains(&k),
        "components",
        k,
        format_args!("from 1 to the number of rows, {n}"),
    )?;
    // Centring removes the direction of the root weights.
    let centred = |mut block: DMatrix<f64>| {
        block
            .column_iter_mut()
            .for_each(|mut column| column.axpy(-column.dot(&roots) / total, &roots, 1.0));
        block
    };
    let weighted =
        |block: DMatrix<f64>| block.map_with_location(|row, _, value| value * roots[row]);
    // The kernel's means ride along with the first product, which computes its values anyway.
    let means = OnceCell::new();
    let apply = |block: &DMatrix<f64>| {
        let (mut block, width) = (weighted(centred(block.clone())), block.ncols());
        if means.get().is_none() {
            block = block.insert_column(width, 0.0);
            block.set_column(width, &(&weights / total));
        }
        let image = operator.times(&block)?;
        means.get_or_init(|| image.column(width).into_owned());
        Ok(centred(weighted(image.resize_horizontally(width, 0.0))))
    };
    let Eigen { values, vectors } = leading::of_map(n, k, tol, context, &apply)?;

    let means = means.into_inner().expect("the eigensolver takes a product");
    // What is left of the kernel after centring is only as exact as the kernel was before.
    let noise = (1e-3 * tol).powf(1.25) * (values[0].abs() + total * means.amax());
    let values: Vec<f64> =
        values.iter().map(|&value| if value > noise { value } else { 0.0 }).collect();
    let mut scores = centred(vectors).map_with_location(|row, _, value| value / roots[row]);
    leading::fix_signs(&mut scores);
    let coefficients = scores.map_with_location(|row, col, value| {
        if values[col] > 0.0 { value * weights[row] / values[col].sqrt() } else { 0.0 }
    });
    let intercepts = coefficients.column_iter().map(|column| -column.dot(&means)).collect();
    Ok((coefficients, intercepts, values.iter().map(|value| value / freedom(total)).collect()))
}

impl<K> Estimator for KernelPca<K> {
    type Task = Transformation;
}

impl<K> Complexity for KernelPca<K> {}

impl<X: Features + ?Sized, Y: ?Sized, K: AsKernel> Fit<X, Y> for KernelPca<K> {
    type Model = KernelPcaModel<K>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        let (tol, mut variances) =
            (if size_of::<X::Float>() == 4 { 1e-3 } else { 1e-7 }, Vec::new());
        let map = KernelMap::fit_centred(&self.kernel, data, |operator| {
            let (coefficients, intercepts);
            (coefficients, intercepts, variances) =
                solve(operator, self.components, tol, data.context)?;
            Ok((coefficients, intercepts))
        })?;
        Ok(KernelPcaModel { map, variances })
    }
}

impl<X: Features + ?Sized, Y: ?Sized, K: AsKernel> FitTransform<X, Y> for KernelPca<K> {}

impl<K> KernelPcaModel<K> {
    /// The variance of the training rows along each component, falling.
    pub fn variances(&self) -> &[f64] {
        &self.variances
    }
}

impl<X: Features + ?Sized, K: AsKernel> Transformer<X> for KernelPcaModel<K> {
    type Output = Frame<f64>;

    fn transform(&self, x: &X) -> Result<Frame<f64>> {
        Frame::from(self.map.transform(x)?).with_schema(numbered("component", self.map.n_outputs()))
    }
}

impl<F: Float, K: AsKernel> TransformRow<[F]> for KernelPcaModel<K> {
    type Float = f64;

    fn transform_row(&self, row: &[F], out: &mut Vec<f64>, scratch: &mut Scratch) -> Result<()> {
        self.map.transform_row(row, out, scratch)
    }
}

impl<K: Serialize + serde::de::DeserializeOwned> Saved for KernelPcaModel<K>
where
    KernelMap<K>: Saved,
{
    fn tag() -> String {
        "kernel-pca".into()
    }

    fn validate(&self) -> Result<()> {
        self.map.validate()
    }
}
