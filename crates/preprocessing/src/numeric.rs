//! What every step from numbers to numbers has in common.

use wellfit_core::{AnyMatrix, AnyView, Float, Result, Schema, View};
use wellfit_data::{ColumnType, Record};

pub(crate) use wellfit_core::MatrixSample as Sample;

/// The values, for a step that cannot keep them sparse.
pub(crate) fn dense<'a>(x: AnyMatrix<'a>, step: &str) -> Result<AnyView<'a>> {
    match x {
        AnyMatrix::Dense(x) => Ok(x),
        AnyMatrix::Sparse(_) => Err(wellfit_core::Error::Data(format!(
            "{step} takes dense input, and was given a sparse matrix"
        ))),
    }
}

/// Evaluates a `Result<Frame<_>>` in the float type of `$x`, and hides that type.
macro_rules! in_float_of {
    ($x:expr, $frame:expr) => {
        if $x.precision() == <f32 as wellfit_core::Float>::PRECISION {
            $frame.map(wellfit_core::AnyFrame::F32)
        } else {
            $frame.map(wellfit_core::AnyFrame::F64)
        }
    };
}

/// Checks the result of transforming one row, as the batch kernels do.
pub(crate) fn check_row<F: Float>(inputs: &Schema, row: &[F], out: &[F]) -> Result<()> {
    if out.iter().fold(false, |any, value| any | value.as_f64().is_infinite()) {
        return Err(inputs.blame(View::row_major(row, row.len())?.erase(), true));
    }
    Ok(())
}

/// Appends the record's numbers for the columns of `inputs`.
pub(crate) fn numbers_by_name(
    inputs: &Schema,
    record: &Record<'_>,
    out: &mut Vec<f64>,
) -> Result<()> {
    let mut cursor = 0;
    for col in 0..inputs.len() {
        let name = inputs.name(col);
        out.push(crate::encode::number_of(
            record.find(&name, &mut cursor)?,
            ColumnType::Numeric,
            &name,
            0,
        )?);
    }
    Ok(())
}

/// Implements the estimator traits for settings with `fn learn(&self, Sample) -> Result<$model>`.
/// `$with` is the way of making that sample.
macro_rules! numeric_step {
    ($settings:ty => $model:ty, $with:ident $(, sparse if $keeps:expr)?) => {
        impl wellfit_core::Estimator for $settings {
            type Task = wellfit_core::Transformation;
            $(
            fn takes_sparse(&self, later: bool) -> bool {
                later && $keeps(self)
            }
            )?
        }

        impl<X: wellfit_core::Features + ?Sized, Y: ?Sized> wellfit_core::Fit<X, Y> for $settings {
            type Model = $model;

            fn fit_dataset(
                &self,
                data: wellfit_core::Dataset<'_, X, Y>,
            ) -> wellfit_core::Result<$model> {
                wellfit_core::Sample::$with(data, None, |sample| self.learn(sample))
            }
        }

        impl<X: wellfit_core::Features + ?Sized, Y: ?Sized> wellfit_core::FitTransform<X, Y>
            for $settings
        {
        }
    };
}

/// Implements the transformer traits for a model with `inputs` and `outputs` schemas,
/// `fn apply(&self, AnyMatrix) -> Result<AnyFrame>` and `fn apply_row(&self, &[F], &mut Vec<F>)`.
macro_rules! numeric_model {
    ($model:ty) => {
        impl $model {
            /// The columns that it was fitted on.
            pub fn inputs(&self) -> &wellfit_core::Schema {
                &self.inputs
            }

            /// The columns that it makes.
            pub fn outputs(&self) -> &wellfit_core::Schema {
                &self.outputs
            }
        }

        impl<X: wellfit_core::Features + ?Sized> wellfit_core::Transformer<X> for $model {
            type Output = wellfit_core::Frame<X::Float>;

            fn transform(&self, x: &X) -> wellfit_core::Result<Self::Output> {
                let input = x.features_like(&self.inputs)?;
                self.apply(input.matrix()?).map(wellfit_core::Float::restore)
            }
        }

        impl<F: wellfit_core::Float> wellfit_core::TransformRow<[F]> for $model {
            type Float = F;

            fn transform_row(
                &self,
                row: &[F],
                out: &mut Vec<F>,
                _: &mut wellfit_core::Scratch,
            ) -> wellfit_core::Result<()> {
                wellfit_core::check::same_len("columns", self.inputs.len(), row.len())?;
                let start = out.len();
                self.apply_row(row, out);
                crate::numeric::check_row(&self.inputs, row, &out[start..])
            }
        }

        impl wellfit_core::TransformRow<wellfit_data::Record<'_>> for $model {
            type Float = f64;

            fn transform_row(
                &self,
                record: &wellfit_data::Record<'_>,
                out: &mut Vec<f64>,
                scratch: &mut wellfit_core::Scratch,
            ) -> wellfit_core::Result<()> {
                scratch.with(|row, scratch| {
                    crate::numeric::numbers_by_name(&self.inputs, record, row)?;
                    self.transform_row(row.as_slice(), out, scratch)
                })
            }
        }
    };
}

pub(crate) use {in_float_of, numeric_model, numeric_step};
