//! What more rows would buy.

use super::growth::Level;
use super::lab::{Lab, Z95, clear};
use super::{Forecast, Interval, MoreRows};

/// The exponents of the power laws that are weighed.
const EXPONENTS: [f64; 9] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0, 1.4];

/// How far real curves stray from a power law, as a share of their fall.
const STRAY: f64 = 0.1;

/// The doubt that no curve removes, as a share of the forecast fall.
const DOUBT: f64 = 0.25;

/// A fall in the squared error, and its standard deviation.
struct Fall {
    mean: f64,
    spread: f64,
}

/// The fall from `levels[0]` to `rows`, by the laws `floor + b · rows⁻ᶜ` that fit the smaller levels.
fn extrapolate(lab: &Lab<'_>, levels: &[Level], rows: usize) -> Fall {
    let last = &levels[0];
    let relative =
        |rows: usize, exponent: f64| (last.rows as f64 / rows as f64).powf(exponent) - 1.0;
    let rise = |level: &Level| {
        let rises = level.run.losses.iter().zip(&last.run.losses).map(|(own, last)| own - last);
        let rise = lab.estimate(&lab.held, &rises.collect::<Vec<_>>());
        // The further back a point lies, the less it says of what is ahead.
        let stray = STRAY * rise.value * (last.rows as f64 / level.rows as f64).log2();
        let noise =
            rise.standard_error.hypot(stray).max(1e-4 * last.run.loss).max(f64::MIN_POSITIVE);
        (level.rows, rise.value, noise)
    };
    let points: Vec<(usize, f64, f64)> = levels[1..].iter().map(rise).collect();
    let laws = EXPONENTS.map(|exponent| {
        let scaled = || {
            points.iter().map(|&(rows, rise, noise)| {
                (relative(rows, exponent) * last.run.loss / noise, rise / noise)
            })
        };
        let information: f64 = scaled().map(|(x, _)| x * x).sum();
        // The share of the last loss that rows can still remove.
        let share = (scaled().map(|(x, y)| x * y).sum::<f64>() / information).clamp(0.0, 1.0);
        let misfit: f64 = scaled().map(|(x, y)| (y - share * x).powi(2)).sum();
        let ahead = -relative(rows, exponent) * last.run.loss;
        (misfit, share * ahead, ahead * information.sqrt().recip().min(0.5))
    });
    let least = laws.iter().map(|law| law.0).fold(f64::INFINITY, f64::min);
    let weights = laws.map(|law| ((least - law.0) / 2.0).exp());
    let average = |of: &dyn Fn(f64, f64) -> f64| {
        laws.iter().zip(weights).map(|(law, w)| w * of(law.1, law.2)).sum::<f64>()
            / weights.iter().sum::<f64>()
    };
    let mean = average(&|fall, _| fall);
    Fall { mean, spread: average(&|fall, error| (fall - mean).powi(2) + error * error).sqrt() }
}

pub(super) fn more_rows(lab: &Lab<'_>, levels: &[Level]) -> MoreRows {
    let declined = |reason: &str| MoreRows {
        forecasts: Vec::new(),
        back_test: None,
        declined: Some(reason.into()),
    };
    let last = &levels[0].run;
    if lab.available > lab.working().len() {
        return declined("the diagnosis used only a sample of the rows");
    }
    if levels.len() < 4 {
        return declined("the learning curve has fewer than four points");
    }
    if last.loss <= 1e-12 * levels[levels.len() - 1].run.loss || last.loss == 0.0 {
        return declined("there is no error left to lower");
    }
    if levels[..3].windows(2).any(|pair| {
        clear(lab.gain(&pair[0].run, &pair[1].run), 2.0)
            && pair[0].run.loss > 1.02 * pair[1].run.loss
    }) {
        return declined("the learning curve is irregular: the error rose as rows were added");
    }
    let level = lab.estimate(&lab.held, &last.losses).standard_error;
    if level > 0.5 * last.loss {
        return declined("the error rests on too few rows to be carried on");
    }
    let predicted = levels[1].run.loss - extrapolate(lab, &levels[1..], levels[0].rows).mean;
    let miss = (predicted / last.loss).ln().abs();
    if !(0.0..=0.7).contains(&miss) {
        return declined(
            "the learning curve is irregular: it does not foretell its own last point",
        );
    }
    let forecast = |factor: usize| {
        let rows = factor * lab.working().len();
        let Fall { mean, spread } = extrapolate(lab, levels, rows);
        let loss = last.loss - mean;
        // On the logarithm of the loss, so that the range stays above 0.
        let doubts =
            [level / last.loss, spread / loss, DOUBT * (last.loss / loss).ln(), miss / 2.0];
        let doubt = doubts.into_iter().fold(0.0, f64::hypot);
        // Flexible models often keep their pace, or gain speed, where the laws level off.
        let doublings = (rows as f64 / levels[0].rows as f64).log2();
        let unslowed = (levels[2].run.loss / last.loss).ln() / 2.0 * doublings;
        let below = doubt.hypot((unslowed - (last.loss / loss).ln()).max(0.0) / 2.0);
        let end = |doubt: f64| (loss * (Z95 * doubt).exp()).sqrt();
        let error = Interval { value: loss.sqrt(), low: end(-below), high: end(doubt) };
        Forecast { factor, rows, error }
    };
    MoreRows {
        forecasts: [2, 4].map(forecast).into(),
        back_test: Some([predicted.sqrt(), last.error()]),
        declined: None,
    }
}
