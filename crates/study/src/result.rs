//! A finished study.

use std::fmt;
use std::path::Path;

use wellfit_core::{Result, Subset};
use wellfit_data::{Column, Table};
use wellfit_metrics::Metric;
use wellfit_model_selection::SearchReport;
use wellfit_persist::write_atomically;

use crate::{Diagnosis, StudyModel, Summary};

/// A finished [`Study`](crate::Study). It prints as a leaderboard and a diagnosis.
#[derive(Clone, Debug)]
pub struct StudyResult {
    pub(crate) model: StudyModel,
    pub(crate) summary: Summary,
    pub(crate) test_rows: Vec<usize>,
    pub(crate) test: Subset<Table, Column>,
    pub(crate) search: SearchReport,
    /// The metric that ranked the models.
    pub(crate) metric: Metric,
}

impl StudyResult {
    /// The winner, fitted on all training rows. It is the very model that the test rows scored.
    pub fn model(&self) -> &StudyModel {
        &self.model
    }

    /// The leaderboard, the test scores and the rest of the findings.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The diagnosis of the winner, unless it was turned off.
    pub fn diagnosis(&self) -> Option<&Diagnosis> {
        self.summary.diagnosis.as_ref()
    }

    /// Every setting that was tried of the winner's family.
    pub fn search(&self) -> &SearchReport {
        &self.search
    }

    /// The rows of the table that were set aside for the test.
    pub fn test_rows(&self) -> &[usize] {
        &self.test_rows
    }

    /// Writes the [`Summary`] as JSON, replacing the file atomically.
    pub fn write_json(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), |out| {
            serde_json::to_writer_pretty(&mut *out, &self.summary)?;
            writeln!(out)
        })
    }

    /// The report: one HTML page that runs no script and loads nothing.
    pub fn report(&self) -> Result<String> {
        crate::report::render(self)
    }

    /// Writes the [`report`](Self::report), replacing the file atomically.
    pub fn write_report(&self, path: impl AsRef<Path>) -> Result<()> {
        let page = self.report()?;
        write_atomically(path.as_ref(), |out| out.write_all(page.as_bytes()))
    }
}

impl fmt::Display for StudyResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.fmt(f)
    }
}
