//! Learning from more rows than fit in memory.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::{
    Classes, CodedLabels, Context, Dataset, Error, Fit, Labels, PartialFit, RealTargets, Result,
    Rows,
};

/// What a [`Stream`] hands its batches to.
pub type Visit<'v, X, Y> = &'v mut dyn FnMut(Dataset<'_, X, Y>) -> Result<()>;

/// Batches of rows that can be gone through again and again, with the same rows each time.
///
/// A closure is one, if it returns an iterator over pairs of features and targets.
pub trait Stream<X: ?Sized, Y: ?Sized>: Sync {
    /// Goes through the batches once.
    fn each(&self, visit: Visit<'_, X, Y>) -> Result<()>;
}

impl<X, Y, I: IntoIterator<Item = Result<(X, Y)>>, C: Fn() -> Result<I> + Sync> Stream<X, Y> for C {
    fn each(&self, visit: Visit<'_, X, Y>) -> Result<()> {
        self()?
            .into_iter()
            .try_for_each(|batch| batch.and_then(|(x, y)| visit(Dataset::new(&x, &y))))
    }
}

/// An estimator that can learn from a [`Stream`], holding one batch at a time.
///
/// Each step of a pipeline makes its own passes, after the steps before it are fitted.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot learn from a stream of `{X}`")]
pub trait FitStream<X: ?Sized, Y: ?Sized>: Fit<X, Y> {
    /// Learns from all batches, within `context`.
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model>;

    /// Learns from all batches.
    fn fit_stream(&self, stream: &impl Stream<X, Y>) -> Result<Self::Model> {
        self.fit_batches(stream, Context::default())
    }
}

/// Hands `visit` each batch that has rows, within `context`. Errors count rows through the whole
/// stream, and a stream without rows is one.
pub fn pass<X: Rows + ?Sized, Y: ?Sized>(
    stream: &dyn Stream<X, Y>,
    context: Context<'_>,
    mut visit: impl FnMut(Dataset<'_, X, Y>) -> Result<()>,
) -> Result<()> {
    context.require_local()?;
    let mut rows = 0;
    let outcome = stream.each(&mut |batch| {
        if batch.x.n_rows() > 0 {
            context.report("stream", rows, usize::MAX, None)?;
            visit(Dataset { context, ..batch })?;
        }
        rows += batch.x.n_rows();
        Ok(())
    });
    match outcome {
        Err(Error::Value { row, column, problem }) => {
            Err(Error::Value { row: rows + row, column, problem })
        }
        Ok(()) if rows == 0 => Err(Error::data("the stream has no rows")),
        outcome => outcome,
    }
}

/// Fits `estimator` on the first batch, and then updates it with the others, in `passes` passes.
pub fn by_batches<X: Rows + ?Sized, Y: ?Sized, E: PartialFit<X, Y>>(
    estimator: &E,
    stream: &dyn Stream<X, Y>,
    context: Context<'_>,
    passes: usize,
) -> Result<E::Model> {
    crate::check::at_least("epochs", passes, 1)?;
    let mut fitted = None;
    for _ in 0..passes {
        pass(stream, context, |batch| match &mut fitted {
            Some(model) => estimator.partial_fit(model, batch),
            None => estimator.fit_dataset(batch).map(|model| fitted = Some(model)),
        })?;
    }
    Ok(fitted.expect("a pass has rows"))
}

/// A stream whose every batch knows the classes of all of them.
pub struct Coded<'a, X: ?Sized, Y: Labels + ?Sized> {
    stream: &'a dyn Stream<X, Y>,
    classes: Classes<Y::Label>,
}

impl<'a, X: Rows + ?Sized, Y: Labels + ?Sized> Coded<'a, X, Y> {
    /// Finds the classes, in one pass.
    pub fn new(stream: &'a dyn Stream<X, Y>, context: Context<'_>) -> Result<Self> {
        let mut classes = Classes::encode([]).0;
        pass(stream, context, |batch| {
            classes = Classes::encode(classes.iter().chain(&*batch.y.encode()?.0)).0;
            Ok(())
        })?;
        Ok(Self { stream, classes })
    }
}

impl<X: ?Sized, Y: Labels<Label: Sync> + ?Sized> Stream<X, CodedLabels<Y::Label>>
    for Coded<'_, X, Y>
{
    fn each(&self, visit: Visit<'_, X, CodedLabels<Y::Label>>) -> Result<()> {
        self.stream.each(&mut |batch| {
            visit(batch.with_y(&CodedLabels::new(&self.classes, batch.y)?, None))
        })
    }
}

/// A stream that is refused if it is sorted by its targets. A method that steps batch by batch
/// would lean towards the end of such a stream.
pub struct Unsorted<'a, X: ?Sized, Y: ?Sized, K> {
    stream: &'a dyn Stream<X, Y>,
    /// The least and the greatest target of a batch.
    ends: fn(&Y) -> Result<Option<(K, K)>>,
    passed: AtomicBool,
}

impl<'a, X: ?Sized, Y: RealTargets + ?Sized> Unsorted<'a, X, Y, f64> {
    /// Watches a stream of numbers.
    pub fn numbers(stream: &'a dyn Stream<X, Y>) -> Self {
        let ends = |y: &Y| {
            let values = y.values()?;
            Ok(values.iter().map(|&y| (y, y)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))))
        };
        Self { stream, ends, passed: false.into() }
    }
}

impl<'a, X: ?Sized, Y: Labels + ?Sized> Unsorted<'a, X, Y, Y::Label> {
    /// Watches a stream of labels.
    pub fn labels(stream: &'a dyn Stream<X, Y>) -> Self {
        let ends = |y: &Y| {
            let classes = y.encode()?.0;
            Ok(classes.first().cloned().zip(classes.last().cloned()))
        };
        Self { stream, ends, passed: false.into() }
    }
}

impl<X: Rows + ?Sized, Y: ?Sized, K: PartialOrd> Stream<X, Y> for Unsorted<'_, X, Y, K> {
    fn each(&self, visit: Visit<'_, X, Y>) -> Result<()> {
        // Two batches this long lie wholly apart by a chance of at most 2 in 4⁵⁰.
        const TELLING_ROWS: usize = 50;
        if self.passed.load(Ordering::Relaxed) {
            return self.stream.each(visit);
        }
        // Where the ranges of all batches so far overlap.
        let mut shared: Option<(K, K)> = None;
        self.stream.each(&mut |batch| {
            if batch.x.n_rows() >= TELLING_ROWS
                && let Some((mut low, mut high)) = (self.ends)(batch.y)?
            {
                if let Some((from, to)) = shared.take() {
                    low = if from > low { from } else { low };
                    high = if to < high { to } else { high };
                }
                if low > high {
                    return Err(Error::data(
                        "the stream is sorted by its target, so the model would lean towards its \
                         last rows; shuffle the rows, or call `partial_fit` on each batch",
                    ));
                }
                shared = Some((low, high));
            }
            visit(batch)
        })?;
        self.passed.store(true, Ordering::Relaxed);
        Ok(())
    }
}

/// Implements [`FitStream`] for settings that learn batch by batch in one pass.
#[macro_export]
macro_rules! streams_once {
    ($settings:ty) => {
        impl<X: $crate::Features + ?Sized, Y: ?Sized> $crate::FitStream<X, Y> for $settings {
            fn fit_batches(
                &self,
                stream: &dyn $crate::Stream<X, Y>,
                context: $crate::Context<'_>,
            ) -> $crate::Result<Self::Model> {
                $crate::stream::by_batches(self, stream, context, 1)
            }
        }
    };
}
