//! The one saveable type that a study returns.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    ChainModel, Error, Predict, PredictProba, PredictRow, Probabilities, Result, Saved, Scratch,
};
use wellfit_data::{Column, ColumnType, CsvReader, Record, Table, Value};
use wellfit_kernels_svm::{NystroemModel, SvcModel, SvrModel};
use wellfit_linear_models::{LinearModel, LogisticModel};
use wellfit_neighbors::{KnnClassifierModel, KnnRegressorModel};
use wellfit_nn::{MlpClassifierModel, MlpRegressorModel};
use wellfit_preprocessing::{EncoderModel, PolynomialModel, ScalerModel};
use wellfit_trees::{Bagged, Boosted, Single, TreeClassifier, TreeRegressor};

use crate::{MajorityModel, MeanModel, TaskKind};

type Scaled = ChainModel<EncoderModel, ScalerModel>;
type Expanded = ChainModel<Scaled, PolynomialModel>;
type Landmarks = ChainModel<Scaled, NystroemModel>;

/// A pipeline's first step, if that is an encoder.
trait Encoded {
    fn encoder(&self) -> Option<&EncoderModel> {
        None
    }
}

impl Encoded for MeanModel {}

impl Encoded for MajorityModel<String> {}

impl Encoded for EncoderModel {
    fn encoder(&self) -> Option<&EncoderModel> {
        Some(self)
    }
}

impl<A: Encoded, B> Encoded for ChainModel<A, B> {
    fn encoder(&self) -> Option<&EncoderModel> {
        self.first.encoder()
    }
}

/// Lists every pipeline once. Files store a variant's name, so a name must never change.
macro_rules! pipelines {
    (regressors { $($regressor:ident($number:ty),)* } classifiers { $($classifier:ident($class:ty),)* }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub(crate) enum Pipeline {
            $($regressor(Box<$number>),)*
            $($classifier(Box<$class>),)*
        }

        $(impl From<$number> for Pipeline {
            fn from(model: $number) -> Self {
                Self::$regressor(Box::new(model))
            }
        })*

        $(impl From<$class> for Pipeline {
            fn from(model: $class) -> Self {
                Self::$classifier(Box::new(model))
            }
        })*

        /// Evaluates one expression on a regressor, and another on a classifier.
        macro_rules! either {
            ($pipeline:expr, $model:pat => $on_regressor:expr, $on_classifier:expr) => {
                match $pipeline {
                    $(Pipeline::$regressor($model) => $on_regressor,)*
                    $(Pipeline::$classifier($model) => $on_classifier,)*
                }
            };
        }
    };
}

pipelines! {
    regressors {
        Mean(MeanModel),
        Ridge(ChainModel<Scaled, LinearModel>),
        PolynomialRidge(ChainModel<Expanded, LinearModel>),
        TreeRegressor(ChainModel<EncoderModel, TreeRegressor<Single>>),
        ForestRegressor(ChainModel<EncoderModel, TreeRegressor<Bagged>>),
        BoostingRegressor(ChainModel<EncoderModel, TreeRegressor<Boosted>>),
        Svr(ChainModel<Scaled, SvrModel>),
        NystroemRidge(ChainModel<Landmarks, LinearModel>),
        KnnRegressor(ChainModel<Scaled, KnnRegressorModel>),
        MlpRegressor(ChainModel<Scaled, MlpRegressorModel>),
    }
    classifiers {
        Majority(MajorityModel<String>),
        Logistic(ChainModel<Scaled, LogisticModel<String>>),
        PolynomialLogistic(ChainModel<Expanded, LogisticModel<String>>),
        TreeClassifier(ChainModel<EncoderModel, TreeClassifier<String, Single>>),
        ForestClassifier(ChainModel<EncoderModel, TreeClassifier<String, Bagged>>),
        BoostingClassifier(ChainModel<EncoderModel, TreeClassifier<String, Boosted>>),
        Svc(ChainModel<Scaled, SvcModel<String>>),
        NystroemLogistic(ChainModel<Landmarks, LogisticModel<String>>),
        KnnClassifier(ChainModel<Scaled, KnnClassifierModel<String>>),
        MlpClassifier(ChainModel<Scaled, MlpClassifierModel<String>>),
    }
}

/// The winning pipeline of a [`Study`](crate::Study), whichever kind it is.
///
/// It takes a table with the study's columns, found by name, and predicts a column of numbers or
/// of class names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StudyModel {
    pub(crate) target: String,
    pub(crate) pipeline: Pipeline,
}

impl StudyModel {
    /// The name of the column that it predicts.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Whether it predicts classes or numbers.
    pub fn task(&self) -> TaskKind {
        either!(&self.pipeline, _ => TaskKind::Regression, TaskKind::Classification)
    }

    /// The step that turns columns into features; a baseline has none.
    pub fn encoder(&self) -> Option<&EncoderModel> {
        either!(&self.pipeline, model => model.encoder(), model.encoder())
    }

    /// `reader`, set to read each column as the type that it had in training. Columns that the
    /// model does not use are read as text, so nothing in them can be an error.
    pub fn csv_reader(&self, reader: CsvReader) -> CsvReader {
        let inputs = self.encoder().into_iter().flat_map(EncoderModel::inputs);
        inputs.fold(reader.other_columns(ColumnType::Text), |reader, (name, kind)| {
            reader.column(name, kind)
        })
    }
}

impl Predict<Table> for StudyModel {
    type Output = Column;

    fn predict(&self, x: &Table) -> Result<Column> {
        Ok(either!(&self.pipeline, model => model.predict(x)?.into(), model.predict(x)?.into()))
    }
}

impl PredictProba<Table> for StudyModel {
    type Label = String;

    #[allow(unused_variables, reason = "a regressor has no probabilities")]
    fn predict_proba(&self, x: &Table) -> Result<Probabilities<String>> {
        let numbers = || Err(Error::data("the model predicts numbers, so it has no probabilities"));
        either!(&self.pipeline, model => numbers(), model.predict_proba(x))
    }
}

impl PredictRow<Record<'_>> for StudyModel {
    type Value<'a> = Value<'a>;

    fn predict_row<'a>(&'a self, row: &Record<'_>, scratch: &mut Scratch) -> Result<Value<'a>> {
        Ok(
            either!(&self.pipeline, model => Value::Number(model.predict_row(row, scratch)?), Value::Text(model.predict_row(row, scratch)?)),
        )
    }
}

impl Saved for StudyModel {
    fn tag() -> String {
        "study".into()
    }

    fn validate(&self) -> Result<()> {
        either!(&self.pipeline, model => model.validate(), model.validate())
    }
}
