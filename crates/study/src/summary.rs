//! What a study found, as plain data.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use wellfit_model_selection::{Param, SearchReport};

use crate::{Diagnosis, ModelKind, TaskKind};

/// Where the rows of the table went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    /// All rows.
    pub total: usize,
    /// Rows that were left out because their target is missing.
    pub without_target: usize,
    /// Rows that were cross-validated and fitted on.
    pub train: usize,
    /// Rows that were scored once, at the end.
    pub test: usize,
}

/// One family's best candidate. Scores are means over the folds, by the name of their metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The family.
    pub model: ModelKind,
    /// Its best settings.
    pub settings: BTreeMap<String, Param>,
    /// The scores on held-out rows.
    pub validation: BTreeMap<String, f64>,
    /// Their standard deviations over the folds.
    pub validation_std: BTreeMap<String, f64>,
    /// The scores on the rows that it was fitted on.
    pub train: BTreeMap<String, f64>,
    /// How many settings were tried.
    pub candidates: usize,
    /// The settings that could not be fitted, each with its error.
    pub failures: BTreeMap<String, String>,
    /// How the model departs from what the family's name says, if it does.
    pub note: Option<String>,
}

impl Entry {
    pub(crate) fn new(model: ModelKind, report: &SearchReport, note: Option<String>) -> Self {
        let by_metric = |of: fn(&wellfit_model_selection::MetricScores) -> f64| {
            report.best_scores().iter().map(|scores| (scores.metric.clone(), of(scores))).collect()
        };
        let failures = report
            .candidates()
            .iter()
            .filter_map(|c| Some((c.label(), c.scores.as_ref().err()?.clone())));
        Self {
            model,
            settings: report.best().settings.iter().cloned().collect(),
            validation: by_metric(|scores| scores.mean()),
            validation_std: by_metric(|scores| scores.std()),
            train: by_metric(|scores| scores.train_mean().unwrap_or(f64::NAN)),
            candidates: report.candidates().len(),
            failures: failures.collect(),
            note,
        }
    }

    pub(crate) fn label(&self) -> String {
        self.settings
            .iter()
            .fold(self.model.to_string(), |label, (name, value)| format!("{label} {name}={value}"))
    }
}

/// Everything that a study found. It prints as a leaderboard, and is the content of its JSON file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The column that was predicted.
    pub target: String,
    /// Whether it holds classes or numbers.
    pub task: TaskKind,
    /// The classes; empty for numbers.
    pub classes: Vec<String>,
    /// The seed of all splits.
    pub seed: u64,
    /// Where the rows went.
    pub rows: RowCounts,
    /// The number of folds.
    pub folds: usize,
    /// The metrics of the leaderboard. The first one ranks.
    pub metrics: Vec<String>,
    /// Each family's best candidate, best first.
    pub leaderboard: Vec<Entry>,
    /// The families that have no entry, each with the reason.
    pub skipped: BTreeMap<String, String>,
    /// The columns that no model saw, each with the reason.
    pub dropped_columns: BTreeMap<String, String>,
    /// The winner's scores on the test rows.
    pub test: BTreeMap<String, f64>,
    /// The diagnosis of the winner, unless it was turned off.
    pub diagnosis: Option<Diagnosis>,
}

/// A score with four significant digits, and at most four decimals if it is of ordinary size.
pub(crate) fn figure(value: f64) -> String {
    match value.abs() {
        size if size >= 1e7 || (size > 0.0 && size < 1e-3) => format!("{value:.3e}"),
        size => {
            format!("{value:.*}", 4_usize.saturating_sub((size.log10() + 1.0).max(0.0) as usize))
        }
    }
}

impl Summary {
    /// The leaderboard as cells, with its header first.
    pub(crate) fn table(&self) -> Vec<Vec<String>> {
        let first = self.metrics.first().map_or("", String::as_str);
        let header = ["model".into()]
            .into_iter()
            .chain(self.metrics.iter().cloned())
            .chain([format!("train {first}")]);
        let mut lines: Vec<Vec<String>> = vec![header.collect()];
        for entry in &self.leaderboard {
            let of = |scores: &BTreeMap<String, f64>, metric: &str| {
                scores.get(metric).map_or(String::new(), |&score| figure(score))
            };
            let scores = self.metrics.iter().map(|m| {
                format!("{} ± {}", of(&entry.validation, m), of(&entry.validation_std, m))
            });
            lines.push(
                [entry.label()]
                    .into_iter()
                    .chain(scores)
                    .chain([of(&entry.train, first)])
                    .collect(),
            );
        }
        lines
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RowCounts { total, without_target, train, test } = self.rows;
        write!(f, "Target {:?}: {}", self.target, self.task)?;
        if !self.classes.is_empty() {
            write!(f, ", {} classes", self.classes.len())?;
        }
        write!(f, "\n{total} rows: {train} to train on, {test} to test on")?;
        if without_target > 0 {
            write!(f, ", {without_target} without a target left out")?;
        }
        for (name, reason) in &self.dropped_columns {
            write!(f, "\nColumn {name:?} is not used: it {reason}")?;
        }
        writeln!(f, "\n\nLeaderboard, by {}-fold cross-validation:", self.folds)?;
        let lines = self.table();
        let width =
            |col: usize| lines.iter().map(|line| line[col].chars().count()).max().unwrap_or(0);
        for line in &lines {
            write!(f, "  {:1$}", line[0], width(0))?;
            (1..line.len()).try_for_each(|col| write!(f, "   {:>1$}", line[col], width(col)))?;
            writeln!(f)?;
        }
        for entry in &self.leaderboard {
            entry.note.iter().try_for_each(|note| writeln!(f, "  {}: {note}", entry.model))?;
        }
        for (model, reason) in &self.skipped {
            writeln!(f, "  {model} was skipped: {reason}")?;
        }
        let scores: Vec<String> = self
            .test
            .iter()
            .map(|(metric, &score)| format!("{metric} {}", figure(score)))
            .collect();
        write!(
            f,
            "\nTest scores of {}: {}",
            self.leaderboard.first().map_or(String::new(), Entry::label),
            scores.join(", ")
        )?;
        self.diagnosis.iter().try_for_each(|diagnosis| write!(f, "\n\n{diagnosis}"))
    }
}
