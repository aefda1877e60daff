//! Naive Bayes: classifiers that take the columns to be independent within each class.

mod gaussian;
mod multinomial;

use wellfit_core::{Classes, Dataset, Features, Label, Labels, Result, Schema};

pub use gaussian::{GaussianNaiveBayes, GaussianNaiveBayesModel};
pub use multinomial::{MultinomialNaiveBayes, MultinomialNaiveBayesModel};

use crate::smooth::{Sample, with_sample};

/// The rows of a batch, with codes among the classes of this batch and all earlier ones.
struct Batch<'a> {
    sample: Sample<'a>,
    codes: &'a [u32],
    /// For each class, its code before this batch, if it had one.
    earlier: &'a [Option<usize>],
}

impl Batch<'_> {
    /// Each class's run of `width` earlier values, or defaults for a new class.
    fn carry<T: Clone + Default>(&self, values: &[T], width: usize) -> Vec<T> {
        let mut all = vec![T::default(); self.earlier.len() * width];
        for (run, earlier) in all.chunks_exact_mut(width).zip(self.earlier) {
            earlier.inspect(|class| run.clone_from_slice(&values[class * width..][..width]));
        }
        all
    }
}

/// Checks a batch against what is `known` so far, and runs `body` on it and on all classes.
fn with_batch<X: Features + ?Sized, Y: Labels + ?Sized, T>(
    data: Dataset<'_, X, Y>,
    known: Option<(&Schema, &[Y::Label])>,
    body: impl FnOnce(Classes<Y::Label>, &Batch<'_>) -> Result<T>,
) -> Result<T> {
    with_sample(data, known.map(|known| known.0), |sample| {
        let (mut own, mut codes) = data.y.encode()?;
        own.retain_weighted(&mut codes, data.weights);
        let (schema, before) = known.unwrap_or((sample.schema, &[]));
        let (classes, renumbered) = Classes::encode(own.iter().chain(before));
        data.context.limits.check_matrix::<[f64; 4]>(
            "the statistics",
            classes.len(),
            schema.len(),
        )?;
        codes.iter_mut().for_each(|code| *code = renumbered[*code as usize]);
        let earlier = earlier_codes(&classes, before);
        body(
            classes,
            &Batch { sample: Sample { schema, ..sample }, codes: &codes, earlier: &earlier },
        )
    })
}

fn earlier_codes<L: Label>(classes: &[L], before: &[L]) -> Vec<Option<usize>> {
    classes.iter().map(|label| before.binary_search(label).ok()).collect()
}

/// Implements the fitting traits for settings with `learn(data, Option<&$model>)`.
macro_rules! batch_learner {
    ($settings:ty => $model:ident) => {
        impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for $settings {
            type Model = $model<Y::Label>;

            fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
                let model = self.learn(data, None)?;
                wellfit_core::Classes::encode(model.classes()).0.require_two().map(|()| model)
            }
        }

        /// One pass. The first batches need not have two classes.
        impl<X: Features + ?Sized, Y: Labels + ?Sized> wellfit_core::FitStream<X, Y> for $settings {
            fn fit_batches(
                &self,
                stream: &dyn wellfit_core::Stream<X, Y>,
                context: wellfit_core::Context<'_>,
            ) -> Result<Self::Model> {
                let mut model = None;
                wellfit_core::stream::pass(stream, context, |batch| {
                    self.learn(batch, model.as_ref()).map(|next| model = Some(next))
                })?;
                let model = model.expect("a pass has rows");
                wellfit_core::Classes::encode(model.classes()).0.require_two().map(|()| model)
            }
        }

        impl<X: Features + ?Sized, Y: Labels + ?Sized> PartialFit<X, Y> for $settings {
            fn partial_fit(&self, model: &mut Self::Model, batch: Dataset<'_, X, Y>) -> Result<()> {
                *model = self.learn(batch, Some(model))?;
                Ok(())
            }
        }

        impl<X: Features> CrossFit<X> for $settings {}
    };
}

use batch_learner;
