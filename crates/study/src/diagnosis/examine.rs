//! The procedure: measure, look for leaks, try remedies, judge, and confirm.

use wellfit_core::{Error, Result};

use super::baselines::{Baseline, baselines};
use super::columns::{self, Suspect};
use super::lab::{Lab, Run};
use super::pool::{Batch, Inputs, Pool};
use super::remedies::{self, Attempt};
use super::rules::{self, Case};
use super::{
    Confirmation, Diagnosis, Evidence, GrowthPoint, Remedy, RemedyKind, Trial, Verdict, findings,
    forecast, growth,
};

/// A failure as a value, unless it is the observer's call to stop.
fn tolerate<T>(outcome: Result<T>) -> Result<Result<T>> {
    if let Err(Error::Cancelled) = outcome { Err(Error::Cancelled) } else { Ok(outcome) }
}

pub(super) fn examine(lab: &Lab<'_>, subject: &mut dyn Pool, budget: usize) -> Result<Diagnosis> {
    if lab.truth.is_constant(lab.working()) {
        return Err(Error::data("every row has the same target, so there is nothing to diagnose"));
    }
    let own = lab.run(subject, Batch::new(&[0], &Inputs::All, &lab.folds))?.remove(0);
    if let Err(error) = &own
        && !matches!(error, Error::NotConverged { .. })
    {
        return Err(error.clone());
    }
    let [constant, rivals @ ..] = baselines(lab);
    let constant = constant.runs(lab, &Inputs::All)?.remove(0).1;
    // Without a model of its own, the estimator stands where the constant does.
    let start = own.as_ref().unwrap_or(&constant);
    let (mut attempts, others) = try_baselines(lab, &rivals, &Inputs::All)?;
    let mut diagnosis = Diagnosis::new(Verdict::Inconclusive, String::new());
    diagnosis.rows = lab.working().len();
    diagnosis.folds = lab.folds.len();
    diagnosis.model = own.as_ref().ok().map(|run| lab.performance(run));
    diagnosis.baselines.insert("constant".into(), lab.performance(&constant));
    for (rival, attempt) in rivals.iter().zip(&attempts) {
        let measured = attempt.run.iter().map(|run| (rival.name.into(), lab.performance(run)));
        diagnosis.baselines.extend(measured);
    }

    let fingerprints = columns::fingerprints(lab);
    let suspects = columns::suspects(lab, &fingerprints);
    let with =
        remedies::best(&attempts, &[]).map_or(start.loss, |(_, run)| run.loss.min(start.loss));
    let leaks = own.is_ok() && leak(lab, &rivals, &suspects, with, &constant)?;
    diagnosis.findings = findings::of_data(lab, &fingerprints, if leaks { &[] } else { &suspects });
    if leaks {
        let names = suspects.iter().map(|suspect| lab.table.names()[suspect.col].clone());
        diagnosis.leaks = names.collect();
        let inputs = Inputs::Without(suspects.iter().map(|suspect| suspect.col).collect());
        let run = lab.run(subject, Batch::new(&[0], &inputs, &lab.folds))?.remove(0);
        let (kind, steps) = (
            RemedyKind::WithoutLeak,
            vec![format!("leave out {}", super::words::quoted(&diagnosis.leaks))],
        );
        diagnosis.remedies = vec![remedy(
            lab,
            start,
            &Attempt { kind, steps, baseline: None, member: 0, inputs, run },
        )];
        return Ok(diagnosis.concluded(Verdict::Leakage, None));
    }

    attempts.extend(remedies::try_all(lab, subject, start, budget)?);
    attempts.sort_by(|a, b| a.loss().total_cmp(&b.loss()));
    diagnosis.remedies = attempts.iter().map(|attempt| remedy(lab, start, attempt)).collect();
    let subject = &*subject;
    let pool_of = |attempt: &Attempt| attempt.baseline.map_or(subject, |at| &*rivals[at].pool);
    let winner = remedies::best(&attempts, &[]).filter(|(_, run)| run.loss < start.loss);
    if let Some((winner, _)) = winner.filter(|_| own.is_ok()) {
        diagnosis.confirmation = confirm(lab, subject, pool_of(winner), winner)?;
    }
    let own = match &own {
        Ok(own) => own,
        Err(error) => return Ok(diagnosis.concluded(Verdict::NotConverged, Some(error))),
    };

    let levels = growth::levels(lab, (subject, 0, &Inputs::All), own, 4)?;
    let runs = attempts.iter().flat_map(|attempt| &attempt.run).chain(&others).chain([own]);
    let (best, signal) =
        (winner.map_or(own, |(_, run)| run), rules::has_signal(lab, &constant, runs));
    let case =
        Case { lab, constant: &constant, levels: &levels, attempts: &attempts, best, signal };
    let best_variance = match winner.filter(|_| signal && case.loses_to(best)) {
        Some((rival, run)) => Some(growth::variance(&growth::levels(
            lab,
            (pool_of(rival), rival.member, &rival.inputs),
            run,
            2,
        )?)),
        None => None,
    };
    let variance = case.variance();
    let extra = |other: f64| ((variance - other) / (own.loss - best.loss)).clamp(0.0, 1.0);
    diagnosis.evidence = Some(Evidence {
        best_error: best.error(),
        shortfall: lab.gain(own, best).into(),
        allowance: case.allowance(),
        variance_share: if own.loss > 0.0 { variance / own.loss } else { 0.0 },
        variance_share_of_shortfall: best_variance.map(extra),
    });
    let point = |level: &growth::Level| GrowthPoint {
        rows: level.rows,
        error: lab.error(&level.run.losses),
        train: level.run.train.sqrt(),
    };
    diagnosis.learning_curve = levels.iter().rev().map(point).collect();
    diagnosis.more_rows = Some(forecast::more_rows(lab, &levels));
    Ok(diagnosis.concluded(case.verdict(best_variance.unwrap_or(0.0)), None))
}

/// Each family's best setting, and the runs of the other settings.
fn try_baselines(
    lab: &Lab<'_>,
    rivals: &[Baseline],
    inputs: &Inputs,
) -> Result<(Vec<Attempt>, Vec<Run>)> {
    let (mut attempts, mut others) = (Vec::new(), Vec::new());
    for (at, rival) in rivals.iter().enumerate() {
        let mut member = 0;
        let run = tolerate(rival.runs(lab, inputs))?.map(|mut runs| {
            others.extend(runs.drain(1..).map(|(_, run)| run));
            member = runs[0].0;
            runs.remove(0).1
        });
        let (kind, steps) =
            (RemedyKind::OtherModel, vec![format!("switch to the {} baseline", rival.name)]);
        attempts.push(Attempt {
            kind,
            steps,
            baseline: Some(at),
            member,
            inputs: inputs.clone(),
            run,
        });
    }
    Ok((attempts, others))
}

/// Whether the suspects give the target away, given the least loss `with` them.
///
/// A strong cause of the target predicts it well too. But then other causes add to it, or there are
/// none; what is derived from the target makes the real predictors redundant.
fn leak(
    lab: &Lab<'_>,
    rivals: &[Baseline],
    suspects: &[Suspect],
    with: f64,
    constant: &Run,
) -> Result<bool> {
    if suspects.is_empty() || suspects.len() == lab.table.n_cols() {
        return Ok(false);
    }
    let inputs = Inputs::Without(suspects.iter().map(|suspect| suspect.col).collect());
    let (attempts, others) = try_baselines(lab, rivals, &inputs)?;
    let without = remedies::best(&attempts, &[]).map_or(1.0, |(_, run)| run.loss / constant.loss);
    let left = suspects.iter().map(|suspect| suspect.left).fold(1.0, f64::min);
    let copied = suspects.iter().any(|suspect| suspect.copy);
    let needed = without > 3.0 * with / constant.loss + if copied { 0.0 } else { 0.05 };
    let runs = attempts.iter().flat_map(|attempt| &attempt.run).chain(&others);
    let displaced = 1.0 - without > left + 0.05 && rules::has_signal(lab, constant, runs);
    Ok(needed && (copied || displaced))
}

fn remedy(lab: &Lab<'_>, start: &Run, attempt: &Attempt) -> Remedy {
    let trial =
        |run: &Run| Trial { performance: lab.performance(run), gain: lab.gain(start, run).into() };
    Remedy {
        change: attempt.steps.join(", and "),
        kind: attempt.kind,
        trial: attempt.run.as_ref().ok().map(trial),
        failure: attempt.run.as_ref().err().map(Error::to_string),
    }
}

/// Fits the estimator and the winner on all working rows, and compares them on the confirming ones.
fn confirm(
    lab: &Lab<'_>,
    subject: &dyn Pool,
    pool: &dyn Pool,
    winner: &Attempt,
) -> Result<Option<Confirmation>> {
    let (folds, rows) = (std::slice::from_ref(&lab.last), &lab.last.test);
    if rows.len() < 2 {
        return Ok(None);
    }
    let before = lab.run(subject, Batch::new(&[0], &Inputs::All, folds))?.remove(0);
    let after = lab.run(pool, Batch::new(&[winner.member], &winner.inputs, folds))?.remove(0);
    Ok(before.ok().zip(after.ok()).map(|(before, after)| Confirmation {
        rows: rows.len(),
        before: before.error(),
        after: after.error(),
        gain: lab.fall(rows, &before.losses, &after.losses).into(),
    }))
}
