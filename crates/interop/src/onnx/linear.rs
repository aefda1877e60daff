//! The linear models.

use wellfit_core::Result;
use wellfit_core::nalgebra::DMatrix;
use wellfit_linear_models::{
    BayesianModel, ElasticNetCvModel, HuberModel, IterativeModel, LinearModel, LogisticModel,
    MultinomialNaiveBayesModel, PoissonModel, RidgeCvModel, SgdClassifierModel, SgdRegressorModel,
};
use wellfit_optim::Link;

use super::{Answer, Element, Graph, ToOnnx, Value};

fn score<'g>(x: Value<'g>, coefficients: &[f64], intercept: f64) -> Value<'g> {
    x.times(&DMatrix::from_row_slice(1, coefficients.len(), coefficients)) + intercept
}

macro_rules! regressors {
    ($($model:ty: |$own:ident| $line:expr, $link:ident;)*) => {$(
        impl ToOnnx for $model {
            fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
                let $own = self;
                let x = graph.features(before, $line.inputs())?;
                Ok(Answer::linked(score(x, $line.coefficients(), $line.intercept()), Link::$link))
            }
        }
    )*};
}

regressors! {
    LinearModel: |model| model, Identity;
    RidgeCvModel: |model| model, Identity;
    IterativeModel: |model| model, Identity;
    ElasticNetCvModel: |model| model, Identity;
    HuberModel: |model| model, Identity;
    BayesianModel: |model| model, Identity;
    SgdRegressorModel: |model| model, Identity;
    PoissonModel: |model| model.log_mean(), Log;
}

impl ToOnnx for LinearModel<DMatrix<f64>> {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        let (x, intercepts) = (graph.features(before, self.inputs())?, self.intercepts());
        Ok(Answer::Numbers(
            x.times(&self.coefficients()) + graph.vector(&intercepts),
            Some(intercepts.len()),
        ))
    }
}

macro_rules! classifiers {
    ($($model:ident)*) => {$(
        impl<L: Element> ToOnnx for $model<L> {
            fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
                let x = graph.features(before, self.inputs())?;
                let scores = x.times(&self.coefficients()) + graph.vector(&self.intercepts());
                Ok(Answer::logistic(self.classes(), scores * self.sharpness()))
            }
        }
    )*};
}

classifiers!(LogisticModel SgdClassifierModel MultinomialNaiveBayesModel);
