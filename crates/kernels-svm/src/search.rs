//! What the kernel models share in a search.

use wellfit_core::split::Fold;
use wellfit_core::{
    Candidate, CrossFit, Dataset, Error, Features, Frame, Layout, Result, Rows, Schema, Sink,
    Target, Trial, check, fit_folds,
};

use crate::kernel::{Kernel, KernelRef, Source};

/// Cross-fits as usual, but cuts the columns of a precomputed kernel down to each fold's own.
pub(crate) fn cross_fit<R, E>(
    candidates: &[Candidate<'_, E>],
    data: Dataset<'_, R, [Target<E>]>,
    folds: &[Fold],
    sink: &dyn Sink<Target<E>>,
    kernel: impl Fn(&E) -> KernelRef<'_>,
) -> Result<()>
where
    R: Rows<Owned: Features> + ?Sized,
    E: CrossFit<R::Owned> + CrossFit<Frame<f64>>,
{
    let (given, computed): (Vec<_>, Vec<_>) = (candidates.iter().copied()).partition(|candidate| {
        matches!(kernel(candidate.1), KernelRef::BuiltIn(Kernel::Precomputed))
    });
    if !computed.is_empty() {
        fit_folds(&computed, data, folds, sink)?;
    }
    sink.run(if given.is_empty() { 0 } else { folds.len() }, &|fold| {
        let Fold { train, test } = &folds[fold];
        let cut = |x: &R::Owned| columns(&Source::new(&x.features()?)?, data.x.n_rows(), train);
        let rows = data.subset(train)?;
        let (square, test) = (cut(&rows.x)?, cut(&data.x.take_rows(test))?);
        let queries = &[&test, &square][..1 + usize::from(sink.request().training_rows)];
        let train = rows.like(data, None).with_x(&square, None);
        <E as CrossFit<Frame<f64>>>::fit_trial(&given, &Trial { fold, train, queries, sink })
    })
}

fn columns(source: &Source<'_>, total: usize, kept: &[usize]) -> Result<Frame<f64>, Error> {
    check::same_len("columns of the precomputed kernel", total, source.n_cols())?;
    let (mut values, mut line, shift) = (Vec::new(), vec![0.0; total], vec![0.0; total]);
    for row in 0..source.n_rows() {
        source.read::<f64>(row, &shift, &mut line);
        values.extend(kept.iter().map(|&col| line[col]));
    }
    Frame::dense(values, source.n_rows(), Layout::RowMajor, Schema::Unnamed(kept.len()))
}

/// Defines [`CrossFit::cross_fit`] for an estimator with a `kernel`, whose targets are `$target`.
macro_rules! cross_fit_kernels {
    ($target:ty) => {
        fn cross_fit<R: wellfit_core::Rows<Owned = X> + ?Sized>(
            candidates: &[wellfit_core::Candidate<'_, Self>],
            data: wellfit_core::Dataset<'_, R, [$target]>,
            folds: &[wellfit_core::split::Fold],
            sink: &dyn wellfit_core::Sink<$target>,
        ) -> wellfit_core::Result<()> {
            crate::search::cross_fit(candidates, data, folds, sink, |own: &Self| {
                own.kernel.as_kernel()
            })
        }
    };
}

pub(crate) use cross_fit_kernels;
