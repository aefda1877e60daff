//! A study's winner as ONNX.

use wellfit_core::Result;
use wellfit_interop::ToOnnx;
use wellfit_interop::onnx::{Answer, Graph, Value, unsupported};

use crate::StudyModel;
use crate::model::Pipeline::*;

impl ToOnnx for StudyModel {
    fn lower<'g>(&self, graph: &'g Graph, before: Option<Value<'g>>) -> Result<Answer<'g>> {
        macro_rules! lower {
            ($($variant:ident)*) => {
                match &self.pipeline {
                    $($variant(model) => model.lower(graph, before),)*
                    Mean(_) | Majority(_) => Err(unsupported("a baseline")),
                    KnnRegressor(_) | KnnClassifier(_) => Err(unsupported("nearest neighbours")),
                }
            };
        }
        lower!(
            Ridge PolynomialRidge TreeRegressor ForestRegressor BoostingRegressor Svr NystroemRidge MlpRegressor
            Logistic PolynomialLogistic TreeClassifier ForestClassifier BoostingClassifier Svc NystroemLogistic MlpClassifier
        )
    }
}
