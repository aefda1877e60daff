//! Features whose products approximate any kernel, from its values at some landmark rows.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::rand::RngExt;
use wellfit_core::{
    Adjustment, Complexity, Dataset, Features, Fit, FitTransform, Float, Frame, Result, Scratch,
    TransformRow, Transformation, Transformer, View, check, random,
};
use wellfit_core_linalg::{Cholesky, Eigen, product};

use crate::expansion::{Expansion, Group};
use crate::kernel::{Needs, overflow};
use crate::machine::{kernel_estimator, saved_model};
use crate::training::{Sample, Training};
use crate::{AsKernel, Kernel};

kernel_estimator! {
    /// Nyström features. A linear model on them comes close to a kernel model, at a cost that grows
    /// only linearly with the rows.
    ///
    /// It draws landmark rows `L`, and maps `x` to `K(x, L) W` with `W Wᵀ = K(L, L)⁻¹`. Products of
    /// the features equal the kernel wherever one of the two rows is a landmark.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `kernel` | RBF, scaled to the data | See [`Kernel`] |
    /// | `n_components` | 256 | At least 1; there are never more than rows |
    /// | `seed` | 0 | |
    ///
    /// With `m` components and `p` columns, fitting takes `O(m³)` time beyond one pass over the
    /// data, and each row `O(m p + m²)`. The features are `f64`.
    ///
    /// Missing or infinite values are errors. Rows are drawn in proportion to their weights. Input
    /// may be sparse. Of an indefinite kernel, only the positive part is kept.
    ///
    /// ```
    /// use wellfit_core::{FitTransform, nalgebra::dmatrix};
    /// use wellfit_kernels_svm::{Kernel, Nystroem};
    ///
    /// let nystroem = Nystroem::new().kernel(Kernel::rbf(1.0));
    /// let z = nystroem.fit_transform(&dmatrix![0.0; 1.0; 3.0], &())?.1.to_matrix();
    /// assert!((z.row(0).dot(&z.row(1)) - (-1.0_f64).exp()).abs() < 1e-6);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    ///
    /// See Williams and Seeger (2001). The features are a rotation of scikit-learn's.
    Nystroem: Transformation {
        /// The number of landmarks, and of features.
        n_components: usize = 256,
        /// The seed of the draw.
        seed: u64 = random::DEFAULT_SEED,
    }
}

impl<K> Nystroem<K> {
    wellfit_core::setters! { n_components: usize, seed: u64 }
}

/// A fitted [`Nystroem`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NystroemModel<K = Kernel> {
    kernel: K,
    expansion: Expansion,
}

impl<K> NystroemModel<K> {
    // Its landmarks are its support vectors, and its features their decision values.
    crate::machine::support_accessors!();
}

/// Up to `count` rows, drawn by weight without replacement (Efraimidis and Spirakis, 2006), and a
/// `W` for which `W Wᵀ` inverts their kernel matrix.
pub(crate) fn landmarks(
    training: &Training<'_>,
    sample: &Sample<'_, f64>,
    count: usize,
    seed: u64,
) -> Result<(Vec<u32>, DMatrix<f64>)> {
    let (count, mut generator) = (count.min(training.rows.len()), random::generator(seed, 0));
    training.context.limits.check_matrix::<[f64; 4]>(
        "the landmarks' kernel matrix",
        count,
        count,
    )?;
    let key = |&row: &u32| (-(1.0 - generator.random::<f64>()).ln() / training.weight(row), row);
    let mut keys: Vec<(f64, u32)> = training.rows.iter().map(key).collect();
    keys.select_nth_unstable_by(count - 1, |a, b| a.0.total_cmp(&b.0));
    let mut rows: Vec<u32> = keys[..count].iter().map(|key| key.1).collect();
    rows.sort_unstable();
    let matrix = sample.matrix(&rows, &rows);
    if !matrix.iter().all(|value| value.is_finite()) {
        return Err(overflow());
    }
    // Repeated landmarks make the matrix singular, so its diagonal is lifted a little.
    let lift = 1e-8 * matrix.amax();
    if let Some(factor) = Cholesky::<f64>::new(&matrix, &vec![lift; count]) {
        return Ok((rows, factor.whitener().0));
    }
    let Eigen { values, vectors } = Eigen::new(View::of(&matrix))?;
    let root = |axis: usize| if values[axis] > lift { values[axis].sqrt().recip() } else { 0.0 };
    let scaled = DMatrix::from_fn(count, count, |row, axis| vectors[(row, axis)] * root(axis));
    Ok((rows, product(View::of(&scaled), View::of(&vectors).transposed())?))
}

fn feature_map(training: &Training<'_>, count: usize, seed: u64) -> Result<Expansion> {
    let (rows, whitener) = landmarks(training, &training.sample()?, count, seed)?;
    let group = Group::whole(rows.len(), rows.len(), whitener.data.into());
    Ok(training.expansion(&rows, vec![group], vec![0.0; rows.len()]))
}

/// Twice or half as many components.
pub(crate) fn resized<E>(from: usize, to: usize, set: impl Fn(usize) -> E) -> Vec<Adjustment<E>> {
    let change = format!("{} n_components to {to}", if to > from { "raise" } else { "lower" });
    Vec::from_iter((to > 0).then(|| Adjustment { change, estimator: set(to) }))
}

impl<K: Clone> Complexity for Nystroem<K> {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        resized(self.n_components, self.n_components / 2, |to| self.clone().n_components(to))
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        resized(self.n_components, self.n_components.saturating_mul(2), |to| {
            self.clone().n_components(to)
        })
    }
}

impl<X: Features + ?Sized, Y: ?Sized, K: AsKernel> Fit<X, Y> for Nystroem<K> {
    type Model = NystroemModel<K>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        check::at_least("n_components", self.n_components, 1)?;
        data.check()?;
        let fit = |training: &Training<'_>| feature_map(training, self.n_components, self.seed);
        let expansion = Training::with(self.kernel.as_kernel(), data, None, Needs::default(), fit)?;
        Ok(NystroemModel { kernel: self.kernel.clone(), expansion })
    }
}

impl<X: Features + ?Sized, Y: ?Sized, K: AsKernel> FitTransform<X, Y> for Nystroem<K> {}

impl<X: Features + ?Sized, K: AsKernel> Transformer<X> for NystroemModel<K> {
    type Output = Frame<f64>;

    fn transform(&self, x: &X) -> Result<Frame<f64>> {
        self.expansion.values(self.kernel.as_kernel(), x).map(Frame::from)
    }
}

impl<F: Float, K: AsKernel> TransformRow<[F]> for NystroemModel<K> {
    type Float = f64;

    fn transform_row(&self, row: &[F], out: &mut Vec<f64>, scratch: &mut Scratch) -> Result<()> {
        self.expansion.push_row(self.kernel.as_kernel(), row, out, scratch)
    }
}

saved_model!(NystroemModel, "nystroem", model => model.expansion.rows.len());
