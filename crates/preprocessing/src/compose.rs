//! Different steps for different columns.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyFrame, AnyMatrix, Complexity, Dataset, Estimator, Fit, FitTransform, Float, Frame, Layout,
    Result, Saved, Schema, Scratch, TransformRow, Transformation, Transformer, check,
};
use wellfit_core_linalg::map_columns;
use wellfit_data::{Record, Table, Tabular};

use crate::numeric::{Sample, in_float_of, numeric_model, numeric_step};
use crate::sparse::{join, map_entries, matrix_of};

/// Runs a step on the named columns only. [`and`](Self::and) puts the results of several side by
/// side; columns that none of them names are left out.
///
/// The columns of a bare matrix are called `x0`, `x1` and so on. The result is in `f64`.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer};
/// use wellfit_data::Table;
/// use wellfit_preprocessing::{OnColumns, OneHotEncoder, StandardScaler};
///
/// let table = Table::new().with("size", vec![1.0, 3.0])?.with("year", vec![2007.0, 2008.0])?;
/// let steps = OnColumns::new(["size"], StandardScaler::new()).and(["year"], OneHotEncoder::new());
/// let features = steps.fit_unsupervised(&table)?.transform(&table)?;
/// assert_eq!(features.schema().names(), ["size", "year=2007", "year=2008"]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OnColumns<T> {
    /// The names of the columns.
    pub columns: Vec<String>,
    /// The step that gets them.
    pub step: T,
}

/// A fitted [`OnColumns`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OnColumnsModel<M> {
    columns: Vec<String>,
    /// The fitted step.
    pub step: M,
}

/// Two steps that get the same rows, with their results side by side, and sparse if either is.
/// Fitted, it holds their models.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Union<A, B> {
    /// The step whose columns come first.
    pub left: A,
    /// The step whose columns follow.
    pub right: B,
}

impl<T> OnColumns<T> {
    /// Runs `step` on the named columns.
    pub fn new<S: Into<String>>(columns: impl IntoIterator<Item = S>, step: T) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), step }
    }

    /// Also runs `step` on the named columns.
    pub fn and<S: Into<String>, U>(
        self,
        columns: impl IntoIterator<Item = S>,
        step: U,
    ) -> Union<Self, OnColumns<U>> {
        Union { left: self, right: OnColumns::new(columns, step) }
    }

    fn with_selection<X: Tabular + ?Sized, Y: ?Sized, R>(
        &self,
        data: Dataset<'_, X, Y>,
        body: impl FnOnce(Dataset<'_, Table, Y>) -> Result<R>,
    ) -> Result<R> {
        let held =
            data.validation.map(|held| held.x.as_table()?.select(&self.columns)).transpose()?;
        body(data.with_x(&data.x.as_table()?.select(&self.columns)?, held.as_ref()))
    }

    fn fitted<M>(&self, step: M) -> OnColumnsModel<M> {
        OnColumnsModel { columns: self.columns.clone(), step }
    }
}

impl<A, B> Union<A, B> {
    /// Also runs `step` on the named columns.
    pub fn and<S: Into<String>, U>(
        self,
        columns: impl IntoIterator<Item = S>,
        step: U,
    ) -> Union<Self, OnColumns<U>> {
        Union { left: self, right: OnColumns::new(columns, step) }
    }
}

impl<T> Estimator for OnColumns<T> {
    type Task = Transformation;
}

impl<A, B> Estimator for Union<A, B> {
    type Task = Transformation;
}

impl<T> Complexity for OnColumns<T> {}

impl<A, B> Complexity for Union<A, B> {}

impl<X: Tabular + ?Sized, Y: ?Sized, T: Fit<Table, Y>> Fit<X, Y> for OnColumns<T> {
    type Model = OnColumnsModel<T::Model>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        Ok(self.fitted(self.with_selection(data, |data| self.step.fit_dataset(data))?))
    }
}

impl<X: Tabular + ?Sized, Y: ?Sized, T: FitTransform<Table, Y>> FitTransform<X, Y>
    for OnColumns<T>
{
    fn fit_transform_dataset(
        &self,
        data: Dataset<'_, X, Y>,
    ) -> Result<(Self::Model, <T::Model as Transformer<Table>>::Output)> {
        let (step, features) =
            self.with_selection(data, |data| self.step.fit_transform_dataset(data))?;
        Ok((self.fitted(step), features))
    }
}

impl<X: Tabular + ?Sized, M: Transformer<Table>> Transformer<X> for OnColumnsModel<M> {
    type Output = M::Output;

    fn transform(&self, x: &X) -> Result<M::Output> {
        self.step.transform(&x.as_table()?.select(&self.columns)?)
    }
}

/// The step picks its own columns from the record.
impl<'a, M: TransformRow<Record<'a>>> TransformRow<Record<'a>> for OnColumnsModel<M> {
    type Float = M::Float;

    fn transform_row(
        &self,
        row: &Record<'a>,
        out: &mut Vec<M::Float>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        self.step.transform_row(row, out, scratch)
    }
}

impl<M: Saved> Saved for OnColumnsModel<M> {
    fn tag() -> String {
        format!("on-columns({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        self.step.validate()
    }
}

impl<X: ?Sized, Y: ?Sized, A: Fit<X, Y>, B: Fit<X, Y>> Fit<X, Y> for Union<A, B> {
    type Model = Union<A::Model, B::Model>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        Ok(Union { left: self.left.fit_dataset(data)?, right: self.right.fit_dataset(data)? })
    }
}

impl<X: ?Sized, Y: ?Sized, F: Float, A, B> FitTransform<X, Y> for Union<A, B>
where
    A: FitTransform<X, Y, Model: Transformer<X, Output = Frame<F>>>,
    B: FitTransform<X, Y, Model: Transformer<X, Output = Frame<F>>>,
{
    fn fit_transform_dataset(&self, data: Dataset<'_, X, Y>) -> Result<(Self::Model, Frame<F>)> {
        let ((left, first), (right, second)) =
            (self.left.fit_transform_dataset(data)?, self.right.fit_transform_dataset(data)?);
        Ok((Union { left, right }, side_by_side(&first, &second)?))
    }
}

impl<X: ?Sized, F: Float, A, B> Transformer<X> for Union<A, B>
where
    A: Transformer<X, Output = Frame<F>>,
    B: Transformer<X, Output = Frame<F>>,
{
    type Output = Frame<F>;

    fn transform(&self, x: &X) -> Result<Frame<F>> {
        side_by_side(&self.left.transform(x)?, &self.right.transform(x)?)
    }
}

impl<R: ?Sized, A: TransformRow<R>, B: TransformRow<R, Float = A::Float>> TransformRow<R>
    for Union<A, B>
{
    type Float = A::Float;

    fn transform_row(&self, row: &R, out: &mut Vec<A::Float>, scratch: &mut Scratch) -> Result<()> {
        self.left.transform_row(row, out, scratch)?;
        self.right.transform_row(row, out, scratch)
    }
}

impl<A: Saved, B: Saved> Saved for Union<A, B> {
    fn tag() -> String {
        format!("union({}, {})", A::tag(), B::tag())
    }

    fn validate(&self) -> Result<()> {
        self.left.validate().and(self.right.validate())
    }
}

fn side_by_side<F: Float>(left: &Frame<F>, right: &Frame<F>) -> Result<Frame<F>> {
    check::same_len("rows", left.n_rows(), right.n_rows())?;
    let features = |frame: &Frame<F>| {
        (0..frame.n_cols()).map(|col| frame.schema().feature(col)).collect::<Vec<_>>()
    };
    let schema = [left, right].into_iter().flat_map(features).collect();
    if left.as_sparse().or(right.as_sparse()).is_some() {
        return join(&[matrix_of(left)?, matrix_of(right)?], left.n_rows(), schema);
    }
    let mut values = Vec::with_capacity(left.n_rows() * (left.n_cols() + right.n_cols()));
    let mut buffer = Vec::new();
    for frame in [left, right] {
        for col in 0..frame.n_cols() {
            values.extend_from_slice(frame.view()?.transposed().read_row(col, &mut buffer));
        }
    }
    Frame::dense(values, left.n_rows(), Layout::ColumnMajor, schema)
}

/// Keeps numeric columns as they are; use it with [`OnColumns`]. Infinite values are errors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Passthrough;

/// A fitted [`Passthrough`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassthroughModel {
    inputs: Schema,
    outputs: Schema,
}

impl Passthrough {
    fn learn(&self, sample: Sample<'_>) -> Result<PassthroughModel> {
        Ok(PassthroughModel { inputs: sample.schema.clone(), outputs: sample.schema.clone() })
    }
}

impl PassthroughModel {
    fn apply(&self, x: AnyMatrix<'_>) -> Result<AnyFrame> {
        let AnyMatrix::Dense(x) = x else {
            return in_float_of!(x, map_entries(x, self.outputs.clone(), |_, value| value));
        };
        map_columns(
            x,
            self.outputs.clone(),
            [&vec![0.0; x.n_cols()]; 2].map(Vec::as_slice),
            |value, _, _| value,
        )
    }

    fn apply_row<F: Float>(&self, row: &[F], out: &mut Vec<F>) {
        out.extend_from_slice(row);
    }
}

numeric_step!(Passthrough => PassthroughModel, with_matrix_shard);
numeric_model!(PassthroughModel);

impl Complexity for Passthrough {}

impl Saved for PassthroughModel {
    fn tag() -> String {
        "passthrough".into()
    }

    fn validate(&self) -> Result<()> {
        check::invariant(self.inputs == self.outputs, "its columns do not match")
    }
}
