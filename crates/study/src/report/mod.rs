//! The HTML page of a study.

mod curves;
mod tested;

use minijinja::value::Serde;
use minijinja::{Environment, context};
use serde::Serialize;
use wellfit_core::{Error, Result};

use crate::summary::figure;
use crate::{Diagnosis, Remedy, StudyResult};

/// A chart with its words. Only `svg` is markup, and `plot` has escaped the text in it.
#[derive(Serialize)]
struct Figure {
    title: String,
    caption: String,
    svg: String,
}

impl Figure {
    /// A chart that cannot be drawn costs the page only itself, and says why.
    fn new(title: impl Into<String>, caption: impl Into<String>, svg: Result<String>) -> Self {
        let (title, caption) = (title.into(), caption.into());
        match svg {
            Ok(svg) => Self { title, caption, svg },
            Err(error) => {
                Self { title, caption: format!("Not drawn: {error}."), svg: String::new() }
            }
        }
    }
}

#[derive(Serialize)]
struct RemedyRow<'a> {
    change: &'a str,
    outcome: &'a str,
    failure: Option<&'a str>,
    gain: Option<[String; 3]>,
    error: Option<String>,
}

fn remedy_row(remedy: &Remedy) -> RemedyRow<'_> {
    RemedyRow {
        change: &remedy.change,
        outcome: remedy.outcome(),
        failure: remedy.failure.as_deref(),
        gain: remedy.trial.map(|own| own.gain.figures()),
        error: remedy.trial.map(|own| figure(own.performance.error.value)),
    }
}

pub(crate) fn render(study: &StudyResult) -> Result<String> {
    let (summary, diagnosis) = (study.summary(), study.diagnosis());
    let remedies: Vec<_> = diagnosis.iter().flat_map(|own| &own.remedies).map(remedy_row).collect();
    let test: Vec<_> =
        summary.test.iter().map(|(metric, &score)| (metric, figure(score))).collect();
    let values = context! {
        summary => Serde(summary),
        winner => summary.leaderboard[0].label(),
        headline => Serde(diagnosis.map(|own| own.verdict.headline())),
        advice => Serde(diagnosis.and_then(Diagnosis::advice)),
        outlook => Serde(diagnosis.and_then(Diagnosis::outlook)),
        leaderboard => Serde(summary.table()),
        test => Serde(test),
        remedies => Serde(remedies),
        curves => Serde(curves::figures(study)),
        tested => Serde(tested::figures(study)?),
    };
    // The name's ending turns on the escaping of every value.
    (Environment::new().render_named_str("report.html", include_str!("report.html"), values))
        .map_err(|error| Error::Data(format!("the report cannot be written: {error}")))
}
