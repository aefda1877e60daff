//! Fitted centres.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    AnyFrame, AnyView, Feature, Features, Float, Frame, Layout, Predict, PredictRow, Result, Saved,
    Schema, Scratch, StopReason, TransformRow, Transformer, View, check, with_view,
};
use wellfit_core_linalg::parallel::Chunks;

use super::kernels::{Scalar, squared, with_simd};
use super::scan::{all_panels, assign, scan};

/// The centres of a [`KMeans`](crate::KMeans) or [`MiniBatchKMeans`](crate::MiniBatchKMeans).
///
/// It predicts the index of each row's nearest centre, and transforms a row into its distances
/// from all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KMeansModel {
    pub(super) inputs: Schema,
    /// Row after row.
    pub(crate) centres: Vec<f64>,
    pub(super) weights: Vec<f64>,
    pub(super) inertia: f64,
    pub(super) iterations: usize,
    pub(super) stop: StopReason,
}

impl KMeansModel {
    pub(super) fn new<T: Float>(
        inputs: &Schema,
        centres: &[T],
        weights: Vec<f64>,
        inertia: f64,
        iterations: usize,
        stop: StopReason,
    ) -> Self {
        Self {
            inputs: inputs.clone(),
            centres: T::widen(centres).into_owned(),
            weights,
            inertia,
            iterations,
            stop,
        }
    }

    /// The centres, one for each row.
    pub fn centers(&self) -> DMatrix<f64> {
        DMatrix::from_row_slice(self.weights.len(), self.inputs.len(), &self.centres)
    }

    /// The total weight of each cluster's training rows.
    pub fn sizes(&self) -> &[f64] {
        &self.weights
    }

    /// The weighted sum of the training rows' squared distances from their centres. After
    /// `partial_fit`, it is that of the last batch before the centres moved.
    pub fn inertia(&self) -> f64 {
        self.inertia
    }

    /// How many times the centres moved.
    pub fn iterations(&self) -> usize {
        self.iterations
    }

    /// Why the fit stopped.
    pub fn stop_reason(&self) -> StopReason {
        self.stop
    }

    fn centres_as<T: Float>(&self) -> Vec<T> {
        self.centres.iter().map(|&value| T::of(value)).collect()
    }

    /// Each row's nearest centre, and its squared distance from it.
    pub(crate) fn assign(&self, x: AnyView<'_>) -> Result<Vec<(usize, f64)>> {
        let found = with_view!(x, x => assign(x, &self.centres_as()));
        if found.iter().all(|(_, square)| square.is_finite()) {
            Ok(found)
        } else {
            Err(self.inputs.blame(x, false))
        }
    }

    fn distances(&self, x: AnyView<'_>) -> Result<AnyFrame> {
        with_view!(x, x => self.distances_of(x).map(Into::into))
    }

    fn distances_of<T: Scalar>(&self, x: View<'_, T>) -> Result<Frame<T>> {
        let (n, k, panels) =
            (x.n_rows(), self.weights.len(), all_panels(&self.centres_as::<T>(), x.n_cols()));
        wellfit_core::Limits::default().check_matrix::<T>("the distances", n, k)?;
        let mut values = vec![T::of(0.0); n * k];
        let finite =
            Chunks::new(n, self.centres.len() / 8 + k).fill_rows(&mut values, |rows, out| {
                scan(
                    x,
                    rows.clone(),
                    &panels,
                    |_| true,
                    |row, squares| {
                        out[(row - rows.start) * k..]
                            .iter_mut()
                            .zip(&squares[..k])
                            .for_each(|(out, square)| *out = square.sqrt());
                    },
                );
                out.iter().all(|value| value.as_f64().is_finite())
            });
        if !finite {
            return Err(self.inputs.blame(x.erase(), false));
        }
        Frame::dense(
            values,
            n,
            Layout::RowMajor,
            (0..k).map(|at| Feature::numeric(format!("distance to cluster {at}"))).collect(),
        )
    }

    /// Hands `visit` the squared distance of one row from each centre.
    fn each_square<F: Float>(
        &self,
        row: &[F],
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, f64),
    ) -> Result<()> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        let finite = scratch.with(|wide: &mut Vec<f64>, _| {
            wide.extend(row.iter().map(|value| value.as_f64()));
            let mut finite = true;
            with_simd!(simd => for (at, centre) in self.centres.chunks_exact(wide.len()).enumerate() {
                let square = squared(simd, wide, centre);
                finite &= square.is_finite();
                visit(at, square);
            });
            finite
        });
        if finite {
            Ok(())
        } else {
            Err(self.inputs.blame(View::row_major(row, row.len())?.erase(), false))
        }
    }
}

impl<X: Features + ?Sized> Predict<X> for KMeansModel {
    type Output = Vec<usize>;

    fn predict(&self, x: &X) -> Result<Vec<usize>> {
        Ok(self
            .assign(x.features_like(&self.inputs)?.dense()?.erase())?
            .into_iter()
            .map(|(label, _)| label)
            .collect())
    }
}

impl<X: Features + ?Sized> Transformer<X> for KMeansModel {
    type Output = Frame<X::Float>;

    fn transform(&self, x: &X) -> Result<Self::Output> {
        self.distances(x.features_like(&self.inputs)?.dense()?.erase()).map(Float::restore)
    }
}

impl<F: Float> PredictRow<[F]> for KMeansModel {
    type Value<'a> = usize;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<usize> {
        let mut best = (0, f64::INFINITY);
        self.each_square(row, scratch, |at, square| {
            best = if square < best.1 { (at, square) } else { best }
        })?;
        Ok(best.0)
    }
}

impl<F: Float> TransformRow<[F]> for KMeansModel {
    type Float = F;

    fn transform_row(&self, row: &[F], out: &mut Vec<F>, scratch: &mut Scratch) -> Result<()> {
        self.each_square(row, scratch, |_, square| out.push(F::of(square.sqrt())))
    }
}

impl Saved for KMeansModel {
    fn tag() -> String {
        "k-means".into()
    }

    fn validate(&self) -> Result<()> {
        check::counters(&[self.iterations as u64])?;
        let sized = !self.centres.is_empty()
            && self.weights.len().checked_mul(self.inputs.len()) == Some(self.centres.len());
        check::invariant(
            sized && self.centres.iter().all(|value| value.is_finite()),
            "its centres do not match its columns",
        )
    }
}
