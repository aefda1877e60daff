//! Boosted trees that another library fitted.

mod columns;
mod lightgbm;
#[cfg(feature = "onnx")]
mod onnx;
mod ubjson;
mod xgboost;

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Classes, Error, Float, Limits, Predict, PredictProba, PredictRow, Probabilities, Result, Saved,
    Schema, Scratch,
};
use wellfit_data::Tabular;
use wellfit_optim::Link;
use wellfit_persist::read_file;
use wellfit_trees::{Ensemble, Origin, Shap, Tree, TreeClassifier, TreeRegressor};

use columns::Columns;

/// The most columns or classes that a file may state.
const MOST: usize = 500_000;

/// A model that XGBoost or LightGBM fitted, run by wellfit's own trees.
///
/// It predicts what the library does, within `1e-5`: a number, or the index of a class. A matrix is
/// read by position, with categories as codes. A [`Table`](wellfit_data::Table) is read like a data
/// frame: by the names of its columns and categories, if the file has them.
///
/// What it cannot represent is refused by name: linear boosters and leaves, several targets, vector
/// leaves, some objectives, and category codes from 65,535. Infinite values are errors.
///
/// ```
/// use wellfit_core::{Predict, nalgebra::{self, dmatrix}};
/// use wellfit_interop::Booster;
///
/// let booster = Booster::parse_lightgbm(
///     "tree\nnum_tree_per_iteration=1\nmax_feature_idx=0\nobjective=regression\n\
///      Tree=0\nnum_leaves=2\nsplit_feature=0\nthreshold=1.5\ndecision_type=2\n\
///      left_child=-1\nright_child=-2\nleaf_value=10 20\nend of trees\n",
/// )?;
/// assert_eq!(booster.predict(&dmatrix![1.0; 2.0])?, [10.0, 20.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Booster {
    columns: Columns,
    trees: Trees,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Trees {
    Numbers(TreeRegressor<Imported>),
    Classes(TreeClassifier<u32, Imported>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Imported(Link);

impl Origin for Imported {
    const TAG: &'static str = "imported";
    const AVERAGED: bool = false;

    fn link(&self) -> Link {
        self.0
    }
}

/// What an objective makes of the sums of the leaves.
#[derive(Clone, Copy, PartialEq)]
enum Objective {
    Number(Link),
    TwoClasses,
    Softmax,
}

impl Objective {
    /// How a tree of one of `outputs` scores enters the ensemble. Two classes share one score
    /// there: the second's less the first's.
    fn leaves(self, outputs: usize, output: u32, factor: f64) -> Leaves {
        match (self, outputs, output) {
            (Self::Softmax, 2, 0) => Leaves { output: 0, factor: -factor },
            (Self::Softmax, 2, 1) => Leaves { output: 0, factor },
            _ => Leaves { output, factor },
        }
    }
}

/// The score that one tree's leaves add to, and what they are multiplied by.
#[derive(Clone, Copy)]
struct Leaves {
    output: u32,
    factor: f64,
}

impl Leaves {
    fn entry(self, value: f64) -> [(u32, f64); 1] {
        [(self.output, self.factor * value)]
    }
}

/// The first category code above all of `codes`.
fn code_after(codes: impl Iterator<Item = u32>) -> Result<u32> {
    match codes.max() {
        Some(code @ 65_535..) => {
            Err(unsupported(format_args!("category code {code}, past 65,534")))
        }
        most => Ok(most.map_or(0, |most| most + 1)),
    }
}

fn unsupported(what: impl Display) -> Error {
    Error::Format(format!("wellfit cannot represent {what}"))
}

fn damaged(library: &str, problem: impl Display) -> Error {
    Error::Format(format!("this is not a whole {library} model: {problem}"))
}

fn stated(what: &str, count: usize) -> Result<usize> {
    let outside = || Error::Format(format!("the model has {count} {what}, not 1 to {MOST}"));
    (1..=MOST).contains(&count).then_some(count).ok_or_else(outside)
}

impl Booster {
    /// Reads what XGBoost's `save_model` wrote, as JSON or UBJSON.
    ///
    /// A model from its scikit-learn interface that stopped early keeps the rounds up to the best,
    /// as that interface does.
    pub fn read_xgboost(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse_xgboost(&read_file(path.as_ref(), Limits::default())?)
    }

    /// As [`read_xgboost`](Self::read_xgboost), from memory.
    pub fn parse_xgboost(bytes: &[u8]) -> Result<Self> {
        xgboost::parse(bytes)
    }

    /// Reads the text that LightGBM's `save_model` wrote.
    pub fn read_lightgbm(path: impl AsRef<Path>) -> Result<Self> {
        let bytes = read_file(path.as_ref(), Limits::default())?;
        Self::parse_lightgbm(str::from_utf8(&bytes).map_err(|error| damaged("LightGBM", error))?)
    }

    /// As [`read_lightgbm`](Self::read_lightgbm), from memory.
    pub fn parse_lightgbm(text: &str) -> Result<Self> {
        lightgbm::parse(text)
    }

    fn new(
        columns: Columns,
        inputs: Schema,
        objective: Objective,
        base: Vec<f64>,
        trees: Vec<Tree>,
    ) -> Result<Self> {
        let count = base.len().max(2) as u32;
        let base = match (objective, &base[..]) {
            (Objective::Softmax, [first, second]) => vec![second - first],
            (Objective::Softmax, [_, _, ..])
            | (Objective::Number(_) | Objective::TwoClasses, [_]) => base,
            _ => {
                return Err(unsupported(format_args!("{} scores with this objective", base.len())));
            }
        };
        let ensemble = Ensemble::from_trees(inputs, base, trees)?;
        let trees = if let Objective::Number(link) = objective {
            Trees::Numbers(TreeRegressor::from_ensemble(ensemble, Imported(link))?)
        } else {
            let (classes, _) = Classes::encode(&(0..count).collect::<Vec<_>>());
            let origin = Imported(Link::Identity);
            Trees::Classes(TreeClassifier::from_ensemble(ensemble, origin, classes)?)
        };
        let booster = Self { columns, trees };
        booster.validate().map(|()| booster)
    }

    fn ensemble(&self) -> &Ensemble {
        match &self.trees {
            Trees::Numbers(trees) => trees,
            Trees::Classes(trees) => trees,
        }
    }

    /// The columns that it takes.
    pub fn inputs(&self) -> &Schema {
        self.ensemble().inputs()
    }

    /// The number of classes, or `None` if it predicts numbers.
    pub fn n_classes(&self) -> Option<usize> {
        if let Trees::Classes(trees) = &self.trees { Some(trees.classes().len()) } else { None }
    }

    /// The scores before the link. With two classes there is one: the log-odds of the second.
    pub fn raw_scores<X: Tabular + ?Sized>(&self, x: &X) -> Result<DMatrix<f64>> {
        self.columns.with(x, self.inputs(), |x| self.ensemble().raw_scores(&x))
    }

    /// Exact TreeSHAP values of the raw scores.
    pub fn shap<X: Tabular + ?Sized>(&self, x: &X) -> Result<Vec<Shap>> {
        self.columns.with(x, self.inputs(), |x| self.ensemble().shap(&x))
    }

    /// Each column's share of the total gain of all splits.
    pub fn gain_importances(&self) -> Vec<f64> {
        self.ensemble().gain_importances()
    }
}

impl<X: Tabular + ?Sized> Predict<X> for Booster {
    type Output = Vec<f64>;

    fn predict(&self, x: &X) -> Result<Vec<f64>> {
        self.columns.with(x, self.inputs(), |x| match &self.trees {
            Trees::Numbers(trees) => trees.predict(&x),
            Trees::Classes(trees) => Ok(trees.predict(&x)?.into_iter().map(f64::from).collect()),
        })
    }
}

impl<X: Tabular + ?Sized> PredictProba<X> for Booster {
    type Label = u32;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<u32>> {
        let Trees::Classes(trees) = &self.trees else {
            return Err(Error::data("the model predicts numbers, so it has no probabilities"));
        };
        self.columns.with(x, self.inputs(), |x| trees.predict_proba(&x))
    }
}

impl<F: Float> PredictRow<[F]> for Booster {
    type Value<'a> = f64;

    fn predict_row(&self, row: &[F], scratch: &mut Scratch) -> Result<f64> {
        scratch.with(|values: &mut Vec<f64>, scratch| {
            self.columns.push_row(row, values);
            match &self.trees {
                Trees::Numbers(trees) => trees.predict_row(&values[..], scratch),
                Trees::Classes(trees) => Ok(f64::from(*trees.predict_row(&values[..], scratch)?)),
            }
        })
    }
}

impl Saved for Booster {
    fn tag() -> String {
        "imported-booster".into()
    }

    fn validate(&self) -> Result<()> {
        self.columns.validate(self.inputs().len())?;
        match &self.trees {
            Trees::Numbers(trees) => trees.validate(),
            Trees::Classes(trees) => trees.validate(),
        }
    }
}
