//! What is worth knowing of the data and the search, whatever the verdict.

use std::collections::HashSet;

use wellfit_model_selection::SearchReport;

use super::columns::{self, Suspect};
use super::lab::Lab;
use super::words::{percent, quoted};
use super::{Diagnosis, Finding, FindingKind};

/// The largest class over the smallest, from which accuracy misleads.
const IMBALANCE: usize = 5;

pub(super) fn of_data(lab: &Lab<'_>, fingerprints: &[u64], suspects: &[Suspect]) -> Vec<Finding> {
    let (used, available) = (lab.working().len(), lab.available);
    let sample = (used < available).then(|| {
        format!("The diagnosis used {used} of the {available} rows. With all, variance is lower than shown.")
    });
    let names: Vec<String> =
        suspects.iter().map(|own| lab.table.names()[own.col].clone()).collect();
    let strong = (!names.is_empty() && lab.table.n_cols() > 1).then(|| {
        format!(
            "The target follows almost wholly from {}. Check that this is known when you predict.",
            quoted(&names)
        )
    });
    let all = [
        (FindingKind::Duplicates, duplicates(lab, fingerprints)),
        (FindingKind::Identifier, identifiers(lab)),
        (FindingKind::Imbalance, imbalance(lab)),
        (FindingKind::StrongColumn, strong),
        (FindingKind::Sample, sample),
    ];
    all.into_iter()
        .filter_map(|(kind, message)| Some(Finding { kind, message: message? }))
        .collect()
}

fn duplicates(lab: &Lab<'_>, fingerprints: &[u64]) -> Option<String> {
    let mut repeated = 0;
    for fold in &lab.folds {
        let seen: HashSet<u64> = fold.train.iter().map(|&row| fingerprints[row]).collect();
        repeated += fold.test.iter().filter(|&&row| seen.contains(&fingerprints[row])).count();
    }
    let share = repeated as f64 / lab.held.len() as f64;
    (share >= 0.02).then(|| {
        format!(
            "{} of the held-out rows have the same features as a training row. If they are copies, \
             the errors are too low: remove them, or group them.",
            percent(share)
        )
    })
}

fn identifiers(lab: &Lab<'_>) -> Option<String> {
    let names: Vec<String> = (lab.table.columns().zip(&lab.identifiers))
        .filter(|&((_, column), &known)| known || columns::counts_rows(column, lab.working()))
        .map(|((name, _), _)| name.into())
        .collect();
    (!names.is_empty()).then(|| {
        format!("Nearly every row has its own value of {}, as of an identifier, which says nothing of new rows.", quoted(&names))
    })
}

fn imbalance(lab: &Lab<'_>) -> Option<String> {
    let (codes, mut counts) = (lab.truth.codes()?, vec![0; lab.truth.n_classes()?]);
    lab.working().iter().for_each(|&row| counts[codes[row] as usize] += 1);
    let (least, most) = (*counts.iter().filter(|&&count| count > 0).min()?, *counts.iter().max()?);
    (most >= IMBALANCE * least).then(|| {
        format!(
            "The classes are unbalanced: the largest has {most} rows, and the smallest {least}. Judge \
             by balanced accuracy or F1, and consider class weights or a tuned threshold."
        )
    })
}

impl Diagnosis {
    /// Adds a finding for each setting whose best value in `search` is at the edge of its grid,
    /// while the score was still improving there.
    pub fn note_edges(&mut self, search: &SearchReport) {
        for curve in search.curves().iter().filter(|curve| curve.points.len() >= 3) {
            let (chosen, last) = (search.best().setting(&curve.axis), curve.points.len() - 1);
            for (edge, inner, side) in [(0, 1, "smallest"), (last, last - 1, "largest")] {
                let (edge, inner) = (&curve.points[edge], curve.points[inner].scores.mean());
                let improving = (edge.scores.mean() - inner).abs() > 1e-3 * inner.abs();
                let open = edge.at.number().is_some_and(|value| value != 0.0);
                if chosen == Some(&edge.at) && open && improving {
                    let (axis, at) = (&curve.axis, &edge.at);
                    let message = format!(
                        "The best {axis}, {at}, is the {side} that was searched, so a better one may lie beyond."
                    );
                    self.findings.push(Finding { kind: FindingKind::GridEdge, message });
                }
            }
        }
    }
}
