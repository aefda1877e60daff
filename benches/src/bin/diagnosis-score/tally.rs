//! Running a set of problems, and counting.

use std::collections::BTreeMap;

use wellfit::prelude::*;
use wellfit::random::derive_seed;
use wellfit::study::{Diagnosis, Verdict};

use crate::problem::{Gains, Oracle, Set};

const OF_FIT: [Verdict; 3] = [Verdict::HighBias, Verdict::HighVariance, Verdict::GoodFit];

struct Outcome {
    cause: Verdict,
    confirmed: bool,
    diagnosis: Diagnosis,
}

/// The textbook rule, with its errors as shares of the constant's: a wide gap is variance, and
/// otherwise a high training error is bias.
fn gap_rule(diagnosis: &Diagnosis, [gap, high]: [f64; 2]) -> Verdict {
    let Some(model) = diagnosis.model else { return Verdict::NotConverged };
    let constant = diagnosis.baselines["constant"].error.value;
    match model.train / constant {
        train if model.error.value / constant - train > gap => Verdict::HighVariance,
        train if train > high => Verdict::HighBias,
        _ => Verdict::GoodFit,
    }
}

fn report(title: &str, outcomes: &[&Outcome]) {
    let right = |rule: &dyn Fn(&Diagnosis) -> Verdict| {
        outcomes.iter().filter(|own| rule(&own.diagnosis) == own.cause).count()
    };
    let thresholds = (1..100)
        .flat_map(|gap| (1..100).map(move |high| [gap, high].map(|at| f64::from(at) / 100.0)));
    let plain = thresholds.map(|limits| right(&|own| gap_rule(own, limits))).max().unwrap_or(0);
    let (ours, total) = (right(&|own| own.verdict), outcomes.len());
    let percent = |count: usize| 100.0 * count as f64 / total as f64;
    println!(
        "{title}: {ours} of {total} right ({:.1}%); the gap rule at its best thresholds {plain} ({:.1}%)",
        percent(ours),
        percent(plain)
    );
}

pub fn verdicts(set: &Set, seed: u64) -> Result<()> {
    let mut outcomes = Vec::new();
    for (problem, index) in set.0.iter().zip(0..) {
        let (cause, seed) = (problem.cause, derive_seed(seed, index));
        let oracle = problem.model.oracle(&problem.world, problem.rows, seed)?;
        let diagnosis = problem.model.diagnose(&problem.world, problem.rows, seed)?;
        let confirmed = oracle.confirms(cause);
        if diagnosis.verdict != cause {
            let Oracle { bias, variance, noise, signal } = oracle;
            let mark = if confirmed { "wrong" } else { "unconfirmed" };
            println!("{mark}: {} for {cause}: {}", diagnosis.verdict, problem.name);
            println!(
                "    truth: bias {bias:.3}, variance {variance:.3}, noise {noise:.3}, signal {signal:.3}"
            );
            println!("    {}", diagnosis.explanation);
        }
        outcomes.push(Outcome { cause, confirmed, diagnosis });
    }
    let confirmed: Vec<&Outcome> = outcomes.iter().filter(|own| own.confirmed).collect();
    let mut counts = BTreeMap::<Verdict, BTreeMap<&str, usize>>::new();
    for own in &confirmed {
        *counts.entry(own.cause).or_default().entry(own.diagnosis.verdict.name()).or_default() += 1;
    }
    counts.iter().for_each(|(cause, verdicts)| println!("{cause:14} {verdicts:?}"));
    report("All problems as constructed", &outcomes.iter().collect::<Vec<_>>());
    report("Those whose cause the oracle confirms", &confirmed);
    let of_fit: Vec<&Outcome> =
        confirmed.into_iter().filter(|own| OF_FIT.contains(&own.cause)).collect();
    report("Of those, bias, variance and good fits", &of_fit);
    Ok(())
}

pub fn remedies(set: &Set, seed: u64) -> Result<()> {
    let ailing = [Verdict::HighBias, Verdict::HighVariance, Verdict::NotConverged];
    let mut all: Vec<Gains> = Vec::new();
    for (problem, index) in set.0.iter().zip(0..).filter(|(own, _)| ailing.contains(&own.cause)) {
        all.extend(problem.model.gains(&problem.world, problem.rows, derive_seed(seed, index))?);
    }
    let ways: [(&str, fn(&Gains) -> f64); 3] = [
        ("top remedy", |own| own.top_remedy),
        ("one random change", |own| own.random_change),
        ("random search of equal cost", |own| own.random_search),
    ];
    println!("The share of the error removed on unseen rows, over {} problems:", all.len());
    for (name, of) in ways {
        let mean = 100.0 * all.iter().map(of).sum::<f64>() / all.len() as f64;
        let ahead =
            |side: f64| all.iter().filter(|own| side * (own.top_remedy - of(own)) > 0.005).count();
        println!(
            "{name:28} {mean:5.1}%; the top remedy is better on {}, worse on {}",
            ahead(1.0),
            ahead(-1.0)
        );
    }
    Ok(())
}
