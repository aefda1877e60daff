//! Least squares and ridge regression on a stream, in one pass.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Context, Dataset, Features, Fit, FitStream, Frame, Layout, RealTargets, Result, Stream, stream,
};
use wellfit_core_linalg::Condensed;

use crate::problem::with_problem;
use crate::{LinearModel, LinearRegression, Ridge};

fn fit<X: Features + ?Sized, Y: RealTargets + ?Sized>(
    estimator: &impl Fit<Frame<f64>, DMatrix<f64>, Model = LinearModel<DMatrix<f64>>>,
    stream: &dyn Stream<X, Y>,
    context: Context<'_>,
) -> Result<LinearModel<Y::Shape>> {
    let mut condensed: Option<Condensed> = None;
    stream::pass(stream, context, |batch| {
        with_problem(batch, true, |problem| match &mut condensed {
            Some(all) => all.add(&problem),
            None => Condensed::new(&problem).map(|first| condensed = Some(first)),
        })
    })?;
    let condensed = condensed.expect("a pass has rows");
    let (x, y, weights) = condensed.rows();
    let x = Frame::dense(x.data.into(), weights.len(), Layout::ColumnMajor, condensed.schema)?;
    Ok(estimator
        .fit_dataset(Dataset { context, ..Dataset::new(&x, &y).weights(&weights) })?
        .reshaped())
}

impl<X: Features + ?Sized, Y: RealTargets + ?Sized> FitStream<X, Y> for LinearRegression {
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        fit(self, stream, context)
    }
}

impl<X: Features + ?Sized, Y: RealTargets + ?Sized> FitStream<X, Y> for Ridge {
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        fit(self, stream, context)
    }
}
