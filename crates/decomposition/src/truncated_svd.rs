//! The leading singular vectors of a matrix that is not centred, and may be sparse.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{
    AnyView, Complexity, Context, Dataset, Error, Estimator, Features, Fit, FitTransform, Float,
    Frame, Layout, Result, Saved, Schema, Scratch, TransformRow, Transformation, Transformer,
    check,
};
use wellfit_core_linalg::parallel::Chunks;
use wellfit_core_linalg::{Design, Eigen, vectorized};

use crate::leading;
use crate::projection::{Projection, numbered};

/// Projects rows onto the leading right singular vectors, without centring them, so that sparse
/// input stays sparse. On word counts this is latent semantic analysis.
///
/// Its one setting is the number of `components`, from 1 to the number of columns. Block Lanczos
/// iteration finds them to a residual of 10⁻⁸, where scikit-learn's default only approximates them.
/// A step takes time in proportion to the stored values times the components, and memory is
/// `O((n + p) · components)`.
///
/// Missing or infinite values are errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix, nalgebra_sparse::CsrMatrix};
/// use wellfit_decomposition::TruncatedSvd;
///
/// let x = CsrMatrix::from(&dmatrix![3.0, 0.0; 4.0, 0.0; 0.0, 1.0]);
/// assert!((TruncatedSvd::new(1).fit_unsupervised(&x)?.singular_values()[0] - 5.0).abs() < 1e-12);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TruncatedSvd {
    /// The number of directions to keep.
    pub components: usize,
}

/// A fitted [`TruncatedSvd`]. It transforms dense or sparse rows into dense ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SvdModel {
    projection: Projection,
    singular_values: Vec<f64>,
}

/// The transpose of `x · factorᵀ`; both it and `factor` keep what one index needs together.
fn sparse_times<F: Float>(x: &CsrMatrix<F>, factor: &DMatrix<f64>) -> DMatrix<f64> {
    let (width, mut out) = (factor.nrows(), DMatrix::zeros(factor.nrows(), x.nrows()));
    Chunks::new(x.nrows(), (x.nnz() / x.nrows().max(1) + 1) * width).fill_rows(
        out.as_mut_slice(),
        |rows, out| {
            vectorized(
                #[inline(always)]
                || {
                    for (row, out) in rows.map(|row| x.row(row)).zip(out.chunks_exact_mut(width)) {
                        for (&col, value) in row.col_indices().iter().zip(row.values()) {
                            out.iter_mut()
                                .zip(&factor.as_slice()[col * width..])
                                .for_each(|(out, f)| *out += value.as_f64() * f);
                        }
                    }
                },
            );
            true
        },
    );
    out
}

fn check_sparse<F: Float>(x: &CsrMatrix<F>, schema: &Schema) -> Result<()> {
    let bad = x.triplet_iter().find(|(.., value)| !value.as_f64().is_finite());
    bad.map_or(Ok(()), |(row, col, value)| {
        Err(schema.error_at(row, col, format_args!("{value} is not a finite number")))
    })
}

impl TruncatedSvd {
    /// The settings for this many components.
    pub fn new(components: usize) -> Self {
        Self { components }
    }

    /// `apply` multiplies a block of vectors by `XᵀWX`.
    fn learn(
        &self,
        schema: &Schema,
        context: Context<'_>,
        apply: &dyn Fn(&DMatrix<f64>) -> Result<DMatrix<f64>>,
    ) -> Result<SvdModel> {
        let (k, p) = (self.components, schema.len());
        check::setting(
            (1..=p).contains(&k),
            "components",
            k,
            format_args!("from 1 to the number of columns, {p}"),
        )?;
        let Eigen { values, vectors } = leading::of_map(p, k, 1e-8, context, apply)?;
        let projection =
            Projection::new(schema, numbered("component", k), vec![0.0; p], &vectors, |_| 0.0);
        Ok(SvdModel {
            projection,
            singular_values: values.iter().map(|value| value.max(0.0).sqrt()).collect(),
        })
    }

    fn learn_dense(
        &self,
        x: AnyView<'_>,
        schema: &Schema,
        weights: Option<&[f64]>,
        context: Context<'_>,
    ) -> Result<SvdModel> {
        let (design, p) = (Design::with_shift(x, vec![0.0; x.n_cols()]), x.n_cols());
        self.learn(schema, context, &|block| {
            let (_, sums) = design.gradient(
                block.clone().insert_row(p, 0.0).as_slice(),
                &|rows, scores: &mut [f64]| {
                    let weights = weights.map_or(&[][..], |weights| &weights[rows.clone()]);
                    scores.chunks_exact_mut(rows.len()).for_each(|run| {
                        run.iter_mut().zip(weights).for_each(|(score, w)| *score *= w)
                    });
                    0.0
                },
            );
            check::finite("sums", &sums).map_err(|_| schema.blame(x, false))?;
            Ok(DMatrix::from_vec(p + 1, block.ncols(), sums).remove_row(p))
        })
    }
}

impl Estimator for TruncatedSvd {
    type Task = Transformation;
}

impl Complexity for TruncatedSvd {}

impl<X: Features + ?Sized, Y: ?Sized> Fit<X, Y> for TruncatedSvd {
    type Model = SvdModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<SvdModel> {
        data.check()?;
        let input = data.x.features()?;
        let schema = &input.schema();
        let Some(x) = input.sparse() else {
            return self.learn_dense(input.dense()?.erase(), schema, data.weights, data.context);
        };
        check_sparse(x, schema)?;
        let flipped = x.transpose();
        self.learn(schema, data.context, &|block| {
            data.context.limits.check_matrix::<f64>("the scores", x.nrows(), block.ncols())?;
            let mut scores = sparse_times(x, &block.transpose());
            scores
                .column_iter_mut()
                .zip(data.weights.unwrap_or_default())
                .for_each(|(mut row, &weight)| row *= weight);
            Ok(sparse_times(&flipped, &scores).transpose())
        })
    }
}

impl<X: Features + ?Sized, Y: ?Sized> FitTransform<X, Y> for TruncatedSvd {}

impl SvdModel {
    /// The right singular vectors, one for each row.
    pub fn components(&self) -> DMatrix<f64> {
        self.projection.weights()
    }

    /// The singular values, falling.
    pub fn singular_values(&self) -> &[f64] {
        &self.singular_values
    }
}

impl<X: Features + ?Sized> Transformer<X> for SvdModel {
    type Output = Frame<X::Float>;

    fn transform(&self, x: &X) -> Result<Self::Output> {
        let input = x.features_like(&self.projection.inputs)?;
        let Some(sparse) = input.sparse() else { return self.projection.transform(x) };
        check_sparse(sparse, &self.projection.inputs)?;
        let values: Vec<X::Float> = sparse_times(sparse, &self.components())
            .iter()
            .map(|&value| Float::of(value))
            .collect();
        if values.iter().any(|value| !value.as_f64().is_finite()) {
            return Err(Error::data(
                "the values are so large that arithmetic on them overflows; rescale them",
            ));
        }
        Frame::dense(values, sparse.nrows(), Layout::RowMajor, self.projection.outputs.clone())
    }
}

impl<F: Float> TransformRow<[F]> for SvdModel {
    type Float = F;

    fn transform_row(&self, row: &[F], out: &mut Vec<F>, scratch: &mut Scratch) -> Result<()> {
        self.projection.each_score(row, scratch, |_, score| out.push(F::of(score)))
    }
}

impl Saved for SvdModel {
    fn tag() -> String {
        "truncated-svd".into()
    }

    fn validate(&self) -> Result<()> {
        self.projection.validate()
    }
}
