//! What a search found.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Curve, CurvePoint, Scores};

/// The value of one setting, as reports show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Param {
    /// A number.
    Number(f64),
    /// Anything else, as `Debug` prints it.
    Text(String),
}

impl Param {
    /// The number, if it is one.
    pub fn number(&self) -> Option<f64> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Six digits hide the rounding of a computed grid.
            Self::Number(number) => {
                write!(f, "{}", format!("{number:.5e}").parse().unwrap_or(*number))
            }
            Self::Text(text) => f.write_str(text),
        }
    }
}

/// One candidate's settings and scores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CandidateReport {
    /// The value of each axis.
    pub settings: Vec<(String, Param)>,
    /// Its scores, or the error that it met.
    pub scores: Result<Scores, String>,
    /// The training rows behind those scores, if halving dropped it there.
    pub dropped_at: Option<usize>,
}

impl CandidateReport {
    /// The value of the axis called `name`.
    pub fn setting(&self, name: &str) -> Option<&Param> {
        self.settings.iter().find(|(axis, _)| axis == name).map(|(_, param)| param)
    }

    /// The settings in words, such as `degree=2, alpha=0.1`.
    pub fn label(&self) -> String {
        self.settings
            .iter()
            .map(|(name, param)| format!("{name}={param}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// Every candidate of a search. It prints as a list, best mean first, with the winner starred.
///
/// The winner's score is optimistic, since it was chosen for that score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchReport {
    pub(super) candidates: Vec<CandidateReport>,
    pub(super) best: usize,
}

impl SearchReport {
    /// The candidates, in the order in which they were made. Those that halving dropped come last.
    pub fn candidates(&self) -> &[CandidateReport] {
        &self.candidates
    }

    /// The winner.
    pub fn best(&self) -> &CandidateReport {
        &self.candidates[self.best]
    }

    /// The winner's scores.
    pub fn best_scores(&self) -> &Scores {
        self.best().scores.as_ref().expect("a winner has scores")
    }

    /// The candidates, best mean first and failures last, within each round of halving.
    pub fn ranked(&self) -> Vec<&CandidateReport> {
        let cost = |candidate: &CandidateReport| {
            candidate.scores.as_ref().map_or(f64::NAN, |s| s.cost(s.mean()))
        };
        let mut ranked: Vec<&CandidateReport> = self.candidates.iter().collect();
        ranked.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        ranked.sort_by_key(|own| std::cmp::Reverse(own.dropped_at.unwrap_or(usize::MAX)));
        ranked
    }

    /// The validation curve along each axis, with all other settings at the winner's values.
    /// Numbers are in rising order. Candidates that failed or were dropped have no point.
    pub fn curves(&self) -> Vec<Curve> {
        let best = &self.best().settings;
        let along = |axis: usize| {
            let point = |own: &CandidateReport| {
                let alike =
                    (0..best.len()).all(|at| at == axis || own.settings.get(at) == best.get(at));
                let scores = own.scores.as_ref().ok().filter(|_| alike && own.dropped_at.is_none());
                Some(CurvePoint { scores: scores?.clone(), at: own.settings.get(axis)?.1.clone() })
            };
            let mut points: Vec<CurvePoint> = self.candidates.iter().filter_map(point).collect();
            let place = |point: &CurvePoint| point.at.number().unwrap_or(f64::INFINITY);
            points.sort_by(|a, b| place(a).total_cmp(&place(b)));
            Curve { axis: best[axis].0.clone(), points }
        };
        (0..best.len()).map(along).collect()
    }
}

impl fmt::Display for SearchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self
            .candidates
            .iter()
            .map(|candidate| candidate.label().len())
            .max()
            .unwrap_or(0)
            .min(200);
        for (rank, candidate) in self.ranked().into_iter().enumerate() {
            let star = if std::ptr::eq(candidate, self.best()) { '*' } else { ' ' };
            write!(
                f,
                "{}{star} {:width$}  ",
                if rank == 0 { "" } else { "\n" },
                candidate.label()
            )?;
            match &candidate.scores {
                Ok(scores) => write!(f, "{scores}")?,
                Err(error) => write!(f, "failed: {error}")?,
            }
            if let Some(rows) = candidate.dropped_at {
                write!(f, "; dropped at {rows} rows")?;
            }
        }
        Ok(())
    }
}
