//! A diagnosis in plain words.

use std::fmt;

use wellfit_core::Error;

use super::{
    Confirmation, Diagnosis, Evidence, Interval, Performance, Remedy, RemedyKind, Verdict,
};
use crate::summary::figure;

pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Up to five names in quotes, and the count of the rest.
pub(super) fn quoted(names: &[String]) -> String {
    let shown: Vec<String> = names.iter().take(5).map(|name| format!("{name:?}")).collect();
    let rest = names.len() - shown.len();
    shown.join(", ") + &if rest > 0 { format!(" and {rest} more") } else { String::new() }
}

impl Verdict {
    /// Its name in JSON, such as `high_bias`.
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// One sentence that says what it means.
    pub fn headline(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::HighBias => ("high_bias", "High bias: the model misses structure in the data"),
            Self::HighVariance => {
                ("high_variance", "High variance: the model follows the noise of its rows")
            }
            Self::GoodFit => ("good_fit", "Good fit: nothing tried is materially better"),
            Self::NotConverged => ("not_converged", "Not converged: training stopped too soon"),
            Self::Leakage => ("leakage", "Leakage: a column gives the target away"),
            Self::NoSignal => ("no_signal", "No signal: nothing tried beats a constant"),
            Self::Inconclusive => ("inconclusive", "Inconclusive: the evidence does not settle it"),
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Interval {
    /// The value and the two ends, to the second digit of the standard error.
    pub(crate) fn figures(self) -> [String; 3] {
        let (all, decimals) = (
            [self.value, self.low, self.high],
            1.0 - ((self.high - self.low) / 4.0).log10().floor(),
        );
        match decimals {
            -5.0..=7.0 if self.value.abs() < 1e7 => {
                all.map(|own| format!("{own:.*}", decimals as usize))
            }
            _ => all.map(figure),
        }
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [value, low, high] = self.figures();
        write!(f, "{value} ({low} to {high})")
    }
}

impl Remedy {
    /// `helps`, `no clear change`, `hurts` or `failed`; or `honest` once a leak is gone.
    pub fn outcome(&self) -> &'static str {
        match self.trial {
            None => "failed",
            Some(_) if self.kind == RemedyKind::WithoutLeak => "honest",
            Some(_) if self.helps() => "helps",
            Some(trial) if trial.gain.high < 0.0 => "hurts",
            Some(_) => "no clear change",
        }
    }
}

impl Diagnosis {
    /// Sets the verdict and its explanation, given the `failure` of the model's fit.
    pub(super) fn concluded(mut self, verdict: Verdict, failure: Option<&Error>) -> Self {
        self.verdict = verdict;
        self.explanation = match (self.model, self.evidence) {
            (Some(model), Some(evidence)) => self.weighed(model, evidence),
            (Some(model), None) => {
                let honest = self.remedies.first().and_then(|remedy| remedy.trial);
                let honest = honest.map(|own| format!(", and {} without", own.performance.error));
                format!(
                    "The target can be read off {}, as if derived from it. The error is {} with that{}. \
                     Unless you will know it when you predict, leave it out, and trust no score \
                     that used it.",
                    quoted(&self.leaks),
                    figure(model.error.value),
                    honest.unwrap_or_default()
                )
            }
            (None, _) => format!(
                "There is no model to judge: {}.",
                failure.map_or(String::new(), Error::to_string)
            ),
        };
        self
    }

    fn weighed(&self, model: Performance, evidence: Evidence) -> String {
        let Evidence { best_error, shortfall, allowance, variance_share, .. } = evidence;
        let constant = self.baselines.get("constant").map_or(f64::NAN, |own| own.error.value);
        let facts = format!(
            "{} is {} on held-out rows and {} on training rows; a constant has {}.",
            if model.accuracy.is_some() { "The error of its probabilities" } else { "Its error" },
            model.error,
            figure(model.train),
            figure(constant),
        );
        let (best, allowed) = (figure(best_error), figure(allowance));
        let behind = format!("The best alternative has {best}, which is lower by {shortfall}");
        let reason = match (self.verdict, evidence.variance_share_of_shortfall) {
            (Verdict::HighBias, Some(share)) if share <= 0.5 => format!(
                "{behind}. Variance explains {} of that shortfall; the rest is missed on any sample of this size.",
                percent(share)
            ),
            (Verdict::HighBias, _) => format!("{behind}. A richer model makes up most of that."),
            (Verdict::HighVariance, Some(share)) if share > 0.5 => format!(
                "{behind}. Fits on different rows disagree enough to explain {} of that shortfall.",
                percent(share)
            ),
            (Verdict::HighVariance, Some(_)) => {
                format!("{behind}. A simpler model makes up most of that.")
            }
            (Verdict::HighVariance, None) => format!(
                "Nothing tried is clearly better, but {} of its squared error is variance, and the error \
                 still falls as rows are added. It needs more rows.",
                percent(variance_share)
            ),
            (Verdict::NotConverged, _) => {
                format!(
                    "{behind}. Letting the optimiser go further lowers the error on both kinds of rows."
                )
            }
            (Verdict::GoodFit, _) if shortfall.value <= 0.0 => {
                "No baseline or remedy does better.".into()
            }
            (Verdict::GoodFit, _) => {
                format!("{behind}; it would take more than {allowed} to matter.")
            }
            (Verdict::NoSignal, _) => format!(
                "The best of all models tried has {best}, which luck can explain. Look for other columns, or more rows."
            ),
            _ => format!(
                "The best of all models tried has {best}, but on {} rows the differences may be luck.",
                self.rows
            ),
        };
        format!("{facts} {reason}")
    }

    /// The best remedy and its confirmation, in words, unless none gained anything of use.
    pub fn advice(&self) -> Option<String> {
        let best = self.remedies.first().filter(|_| self.verdict != Verdict::NoSignal)?;
        let gain = best.trial?.gain;
        if gain.value <= 0.0 || (self.verdict == Verdict::GoodFit && !best.helps()) {
            return None;
        }
        let confirmed = self.confirmation.map(|Confirmation { rows, gain, .. }| {
            let outcome = match gain {
                _ if gain.low > 0.0 => "which confirms it",
                _ if gain.value > 0.0 => "which agrees, but could be luck",
                _ => "which does not confirm it",
            };
            format!(" On {rows} rows that did not choose it, the gain is {gain}, {outcome}.")
        });
        Some(format!(
            "Best remedy: {}. It lowers the error by {gain}.{}",
            best.change,
            confirmed.unwrap_or_default()
        ))
    }

    /// What more rows would buy, in words.
    pub fn outlook(&self) -> Option<String> {
        let more = self.more_rows.as_ref()?;
        if let Some(reason) = &more.declined {
            return Some(format!("There is no forecast for more rows, since {reason}."));
        }
        let each = more.forecasts.iter().map(|own| {
            let [_, low, high] = own.error.figures();
            format!("{low} to {high} with {} rows", own.rows)
        });
        Some(format!("More rows: expect an error of {}.", each.collect::<Vec<_>>().join(", and ")))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.\n{}", self.verdict.headline(), self.explanation)?;
        [self.advice(), self.outlook()]
            .iter()
            .flatten()
            .try_for_each(|line| write!(f, "\n{line}"))?;
        self.findings.iter().try_for_each(|finding| write!(f, "\nNote: {}", finding.message))?;
        if !self.remedies.is_empty() {
            write!(f, "\n\nRemedies tried, by the fall in the error:")?;
        }
        for remedy in &self.remedies {
            let result =
                remedy.trial.map(|trial| trial.gain.to_string()).or(remedy.failure.clone());
            write!(
                f,
                "\n  {:15}  {}: {}",
                remedy.outcome(),
                remedy.change,
                result.unwrap_or_default()
            )?;
        }
        Ok(())
    }
}
