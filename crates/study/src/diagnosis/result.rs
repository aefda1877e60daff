//! What a diagnosis found, as plain data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wellfit_model_selection::Estimate;

use super::lab::Z95;

/// Why a model falls short, if it does.
///
/// A model falls short when a baseline or a remedy beats its error by more than the
/// [`allowance`](Evidence::allowance), and not by luck.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It falls short, because it misses structure in the same way on any sample of the rows.
    HighBias,
    /// It falls short, because it changes with the sample. Or nothing tried does better, but
    /// variance wastes a quarter of the signal, and the error still falls as rows are added.
    HighVariance,
    /// Nothing tried is materially better. A gap between training and held-out rows is no fault
    /// by itself, and nor is noise.
    GoodFit,
    /// A fit missed its tolerance, or running the optimiser further is materially better.
    NotConverged,
    /// A column gives the target away.
    Leakage,
    /// Nothing tried beats a constant.
    NoSignal,
    /// The rows are too few to tell.
    Inconclusive,
}

/// A figure with the range that is likely to hold it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The figure.
    pub value: f64,
    /// The lower end.
    pub low: f64,
    /// The upper end.
    pub high: f64,
}

/// The 95% interval.
impl From<Estimate> for Interval {
    fn from(Estimate { value, standard_error }: Estimate) -> Self {
        Self { value, low: value - Z95 * standard_error, high: value + Z95 * standard_error }
    }
}

/// One model on the folds. Errors are root mean squared errors; for classes, those of the
/// probabilities, which is the root of the Brier score.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Performance {
    /// The error on held-out rows, with its 95% interval.
    pub error: Interval,
    /// The error on the training rows.
    pub train: f64,
    /// A classifier's accuracy on held-out rows.
    pub accuracy: Option<f64>,
}

/// The figures behind a verdict on bias and variance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The least error of the model, the baselines and the remedies.
    pub best_error: f64,
    /// The model's error less that one.
    pub shortfall: Interval,
    /// The shortfall that is immaterial: 15% of what the best model gains over the constant; for
    /// numbers at most a third of the best error; and at least 2.5% of the constant's error.
    pub allowance: f64,
    /// The share of the model's squared error that is variance.
    pub variance_share: f64,
    /// If it falls short, the share of its extra squared error that is extra variance.
    pub variance_share_of_shortfall: Option<f64>,
}

/// What a remedy changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemedyKind {
    /// A stronger penalty or a smaller model.
    Simpler,
    /// A weaker penalty or a larger model.
    Richer,
    /// More iterations, or another step size.
    Longer,
    /// Only the columns that say most of the target on their own, chosen within each fold.
    FewerColumns,
    /// Squares and products of up to ten standardised columns, besides all the columns.
    Products,
    /// One of the baselines.
    OtherModel,
    /// Without the columns that give the target away.
    WithoutLeak,
}

/// How a remedy did on the folds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    /// Its errors.
    pub performance: Performance,
    /// The model's error less the remedy's, with its 95% interval. If the model could not be
    /// fitted, the constant stands in for it.
    pub gain: Interval,
}

/// A change that was tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remedy {
    /// The change in words.
    pub change: String,
    /// Its kind.
    pub kind: RemedyKind,
    /// How it did, if it could be fitted.
    pub trial: Option<Trial>,
    /// Otherwise, why not.
    pub failure: Option<String>,
}

impl Remedy {
    /// Whether the whole interval of its gain is above 0.
    pub fn helps(&self) -> bool {
        self.trial.is_some_and(|trial| trial.gain.low > 0.0)
    }
}

/// The first remedy on rows that had no part in choosing it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confirmation {
    /// The number of those rows.
    pub rows: usize,
    /// The model's error on them.
    pub before: f64,
    /// The remedy's.
    pub after: f64,
    /// The difference, with its 95% interval.
    pub gain: Interval,
}

/// One point of the learning curve.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GrowthPoint {
    /// The training rows.
    pub rows: usize,
    /// The error on held-out rows.
    pub error: Interval,
    /// The error on the training rows.
    pub train: f64,
}

/// The error that the same settings would have with more rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The multiple of [`Diagnosis::rows`].
    pub factor: usize,
    /// That many rows.
    pub rows: usize,
    /// The error, in a range meant to hold it at least four times in five.
    pub error: Interval,
}

/// What more rows would buy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoreRows {
    /// For two and four times the rows; empty if declined.
    pub forecasts: Vec<Forecast>,
    /// The curve's last error as its earlier points foretold it, and as it was measured.
    pub back_test: Option<[f64; 2]>,
    /// Why there is no forecast.
    pub declined: Option<String>,
}

/// The subject of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// At least 2% of the held-out rows repeat the features of a training row.
    Duplicates,
    /// A column only names its rows.
    Identifier,
    /// The largest class has at least five times the rows of the smallest.
    Imbalance,
    /// A column alone predicts the target almost perfectly, without the other signs of a leak.
    StrongColumn,
    /// The diagnosis used a sample of the rows.
    Sample,
    /// The best value of a setting is the last of its grid.
    GridEdge,
}

/// Something worth knowing, whatever the verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Its subject.
    pub kind: FindingKind,
    /// The finding in words.
    pub message: String,
}

/// A verdict with its evidence, and advice that was tried. It prints as a short report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The verdict.
    pub verdict: Verdict,
    /// The reasons for it, in plain words.
    pub explanation: String,
    /// The rows that the folds were cut from.
    pub rows: usize,
    /// The folds that were fitted.
    pub folds: usize,
    /// The model, unless it could not be fitted.
    pub model: Option<Performance>,
    /// `constant`, `linear` and `boosted`, each at its best setting, if it could be fitted.
    pub baselines: BTreeMap<String, Performance>,
    /// The figures behind the verdict; absent after a leak or a failed fit.
    pub evidence: Option<Evidence>,
    /// The columns that give the target away.
    pub leaks: Vec<String>,
    /// Every change that was tried, largest gain first and failures last.
    pub remedies: Vec<Remedy>,
    /// The first remedy on other rows, if it gained anything on the folds.
    pub confirmation: Option<Confirmation>,
    /// The model with rising numbers of rows.
    pub learning_curve: Vec<GrowthPoint>,
    /// That curve, carried on.
    pub more_rows: Option<MoreRows>,
    /// What else is worth knowing.
    pub findings: Vec<Finding>,
}

impl Diagnosis {
    /// A diagnosis without any figures.
    pub(crate) fn new(verdict: Verdict, explanation: String) -> Self {
        Self {
            verdict,
            explanation,
            rows: 0,
            folds: 0,
            model: None,
            baselines: BTreeMap::new(),
            evidence: None,
            leaks: Vec::new(),
            remedies: Vec::new(),
            confirmation: None,
            learning_curve: Vec::new(),
            more_rows: None,
            findings: Vec::new(),
        }
    }
}
