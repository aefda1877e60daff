//! Encoders. Each only plans what becomes of every column; one model carries all plans out.

mod categories;
mod dates;
mod model;
mod sampled;
mod simple;
mod table;
mod target;
mod values;

pub use model::EncoderModel;
pub use simple::{Missing, OneHotEncoder, OrdinalEncoder, Unseen};
pub use table::{TableEncoder, Treatment};
pub use target::{TargetEncoder, TargetSignal};
pub(crate) use values::number_of;

use wellfit_core::{Context, Dataset, Result, Transformation};
use wellfit_core_linalg::parallel;
use wellfit_data::{Column, Table, Tabular};

use model::Encoding;
use target::Signal;

/// The training rows of an encoder.
#[derive(Clone, Copy)]
struct Rows<'a> {
    table: &'a Table,
    weights: Option<&'a [f64]>,
    signal: Option<&'a Signal>,
    context: Context<'a>,
}

impl Rows<'_> {
    fn counts(&self, row: usize) -> bool {
        self.weights.is_none_or(|weights| weights[row] > 0.0)
    }
}

/// What becomes of one column, and the features that it makes.
struct Plan {
    encoding: Encoding,
    features: Vec<wellfit_core::Feature>,
    /// For target encoding, the lookup table that each fold's rows use in training.
    held_out: Vec<Vec<f64>>,
}

/// The part of an encoder that is its own.
trait Planner: Sync {
    /// Checks the settings against the table.
    fn check(&self, _: &Table) -> Result<()> {
        Ok(())
    }

    /// The number of folds and the seed of target encoding.
    fn cross_fitting(&self) -> (usize, u64) {
        (0, 0)
    }

    /// Whether the features of these plans are to be sparse.
    fn sparse(&self, _: &[Plan], _: Rows<'_>) -> bool {
        false
    }

    fn plan(&self, name: &str, column: &Column, rows: Rows<'_>) -> Result<Plan>;
}

/// A model, with what it needs to encode its own training rows without their own targets.
struct Fitted {
    model: EncoderModel,
    folds: Vec<u32>,
    held_out: Vec<Vec<Vec<f64>>>,
}

/// Fits `planner`, and hands the result to `finish` with the table that it was fitted on.
fn fit<T: TargetSignal<Y>, X: Tabular + ?Sized, Y: ?Sized, R>(
    planner: &dyn Planner,
    data: Dataset<'_, X, Y>,
    finish: impl FnOnce(Fitted, &Table) -> Result<R>,
) -> Result<R> {
    data.check()?;
    let table = data.x.as_table()?;
    planner.check(&table)?;
    let signal = Signal::new(
        T::columns(data.y)?,
        &table,
        data.weights,
        data.groups,
        planner.cross_fitting(),
    )?;
    let rows = Rows {
        table: &table,
        weights: data.weights,
        signal: signal.as_ref(),
        context: data.context,
    };
    let (model, held_out) = plan_all(planner, rows, data.x.has_names())?;
    finish(
        Fitted { model, held_out, folds: signal.map(|signal| signal.folds).unwrap_or_default() },
        &table,
    )
}

type HeldOut = Vec<Vec<Vec<f64>>>;

fn plan_all(
    planner: &dyn Planner,
    rows: Rows<'_>,
    by_name: bool,
) -> Result<(EncoderModel, HeldOut)> {
    let columns: Vec<_> = rows.table.columns().collect();
    let plan = |col: usize| planner.plan(columns[col].0, columns[col].1, rows);
    let plans = parallel::map(columns.len(), 8 * rows.table.n_rows(), plan);
    let mut plans: Vec<Plan> = plans.into_iter().collect::<Result<_>>()?;
    let held_out = plans.iter_mut().map(|plan| std::mem::take(&mut plan.held_out)).collect();
    let sparse = planner.sparse(&plans, rows);
    Ok((EncoderModel::new(rows.table, plans, by_name, sparse, rows.context.limits)?, held_out))
}

/// Implements the estimator traits for a [`Planner`] that learns from the targets of `$task`.
macro_rules! encoder {
    (impl<$($param:ident)?> $settings:ty, $task:ty) => {
        impl<$($param)?> wellfit_core::Estimator for $settings {
            type Task = Transformation;
        }

        impl<$($param)?> wellfit_core::Complexity for $settings {}

        impl<X: Tabular + ?Sized, Y: ?Sized $(, $param: TargetSignal<Y>)?> wellfit_core::Fit<X, Y> for $settings {
            type Model = EncoderModel;

            fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<EncoderModel> {
                fit::<$task, X, Y, _>(self, data, |fitted, _| Ok(fitted.model))
            }
        }

        impl<X: Tabular + ?Sized, Y: ?Sized $(, $param: TargetSignal<Y>)?> wellfit_core::FitTransform<X, Y> for $settings {
            fn fit_transform_dataset(&self, data: Dataset<'_, X, Y>) -> Result<(EncoderModel, wellfit_core::Frame<X::Float>)> {
                fit::<$task, X, Y, _>(self, data, |Fitted { model, folds, held_out }, table| {
                    let features = model.encode(table, &folds, &held_out)?;
                    Ok((model, features))
                })
            }
        }
    };
}

encoder!(impl<> OneHotEncoder, Transformation);
encoder!(impl<> OrdinalEncoder, Transformation);
encoder!(impl<T> TargetEncoder<T>, T);
encoder!(impl<T> TableEncoder<T>, T);

/// What a fitted encoder does to each column, for programs that translate it.
pub mod encoding {
    pub use super::categories::{Categories, Keys, NO_SLOT, REFUSED};
    pub use super::dates::DatePart;
    pub use super::model::Encoding;
}
