//! The constant, linear and boosted models that an estimator is judged against.

use wellfit_core::{Classification, Error, Estimator, Regression, Result};
use wellfit_linear_models::{LogisticRegression, Ridge};
use wellfit_trees::{GradientBoosting, GradientBoostingClassifier, GradientBoostingRegressor};

use super::lab::{Lab, Run, Truth};
use super::pool::{Batch, Inputs, Pool, Variants};
use crate::families::{encoder, standardised};
use crate::{MajorityBaseline, MeanBaseline};

/// From this many rows, boosting can spare some to stop by, and a penalty matters little.
const MANY_ROWS: usize = 1000;

/// The values, counted for each output, past which boosting takes one setting and larger steps.
const HURRIED: usize = 500_000;

/// The values past which it is left out.
const TOO_SLOW: usize = 50_000_000;

/// One family's few settings.
pub(super) struct Baseline {
    pub(super) name: &'static str,
    pub(super) pool: Box<dyn Pool>,
    size: usize,
}

impl Baseline {
    /// The member and run of each setting that could be fitted, best first; at least one.
    pub(super) fn runs(&self, lab: &Lab<'_>, inputs: &Inputs) -> Result<Vec<(usize, Run)>> {
        if self.size == 0 {
            return Err(Error::data("it would be slow on so many columns and classes"));
        }
        let members: Vec<usize> = (0..self.size).collect();
        let all = lab.run(&*self.pool, Batch::new(&members, inputs, &lab.folds))?;
        let mut runs: Vec<(usize, Run)> =
            all.iter().zip(0..).filter_map(|(run, at)| Some((at, run.clone().ok()?))).collect();
        runs.sort_by(|a, b| a.1.loss.total_cmp(&b.1.loss));
        if runs.is_empty() { all[0].clone().map(|_| runs) } else { Ok(runs) }
    }
}

fn boosters<G: Clone>(lab: &Lab<'_>, boosting: GradientBoosting<G>) -> Vec<GradientBoosting<G>> {
    let (rows, outputs) = (lab.folds[0].train.len(), lab.truth.n_classes().filter(|&k| k > 2));
    // Searching a column's bins costs something however few its rows are.
    let values = (rows + 2000) * lab.table.n_cols() * outputs.unwrap_or(1);
    let boosting = boosting
        .seed(lab.seed)
        .min_samples_leaf((rows / 40).clamp(2, 20))
        .max_bins(rows.clamp(8 * 32, 8 * 255) / 8);
    let sized = |leaves: usize, rounds: usize| boosting.clone().max_leaves(leaves).rounds(rounds);
    let stopping = |leaves, rounds| sized(leaves, rounds).validation_share(0.1).patience(20);
    match values {
        _ if values > TOO_SLOW => Vec::new(),
        _ if values > HURRIED && rows < MANY_ROWS => vec![sized(4, 40).learning_rate(0.2)],
        _ if values > HURRIED => vec![stopping(16, 200).learning_rate(0.2).patience(10)],
        _ if rows < MANY_ROWS => vec![sized(3, 40), sized(4, 150), sized(12, 80)],
        _ if rows < 10 * MANY_ROWS => vec![stopping(6, 400), stopping(31, 300)],
        _ => vec![stopping(31, 300)],
    }
}

/// The constant, the linear and the boosted baseline.
pub(super) fn baselines(lab: &Lab<'_>) -> [Baseline; 3] {
    let cols: Vec<usize> = (0..lab.table.n_cols()).collect();
    macro_rules! family {
        ($name:literal, $y:expr, $members:expr) => {{
            let members: Vec<_> = $members.into_iter().collect();
            let size = members.len();
            let pool = Variants::new(lab.table.clone(), cols.clone(), $y.clone(), members);
            Baseline { name: $name, pool: Box::new(pool), size }
        }};
    }
    // The strongest penalty leaves almost a constant, which shows a faint signal best.
    let rows = lab.working().len() as f64;
    let penalties: Vec<f64> = match lab.working().len() {
        ..MANY_ROWS => vec![10.0 * rows, rows, rows / 10.0, rows / 100.0, rows / 1e4],
        _ => vec![rows, rows / 100.0, rows / 1e5],
    };
    match &lab.truth {
        Truth::Numbers(y) => {
            let ridge =
                |alpha| standardised::<Regression>(lab.seed).then(Ridge::new().alpha(alpha));
            let trees = boosters(lab, GradientBoostingRegressor::new()).into_iter();
            [
                family!("constant", y, [MeanBaseline]),
                family!("linear", y, penalties.into_iter().map(ridge)),
                family!("boosted", y, trees.map(|own| encoder::<Regression>(lab.seed).then(own))),
            ]
        }
        Truth::Classes { codes, .. } => {
            // The logistic loss curves at most a quarter as much as the squared one.
            let logistic = |alpha: f64| {
                standardised::<Classification>(lab.seed)
                    .then(LogisticRegression::new().c(4.0 / alpha))
            };
            let trees = boosters(lab, GradientBoostingClassifier::new()).into_iter();
            [
                family!("constant", codes, [MajorityBaseline]),
                family!("linear", codes, penalties.into_iter().map(logistic)),
                family!(
                    "boosted",
                    codes,
                    trees.map(|own| encoder::<Classification>(lab.seed).then(own))
                ),
            ]
        }
    }
}
