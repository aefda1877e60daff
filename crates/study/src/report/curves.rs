//! The charts of the cross-validation and the diagnosis.

use wellfit_plot::{Bars, Lines};

use super::Figure;
use crate::{Diagnosis, Interval, Performance, RemedyKind, StudyResult};

pub(super) fn figures(study: &StudyResult) -> Vec<Figure> {
    let searched = study.search().curves().into_iter().filter(|curve| curve.points.len() >= 3).map(|curve| {
        let caption = "The search along one setting, with the others at their best. The band is one \
                       standard deviation of the folds.";
        Figure::new(format!("Validation curve: {}", curve.axis), caption, Lines::curve(&curve).to_svg())
    });
    let diagnosed = study
        .diagnosis()
        .into_iter()
        .flat_map(|own| [learning(own), baselines(own), flexibility(own)]);
    diagnosed.flatten().chain(searched).collect()
}

fn with_band(chart: Lines, name: &str, x: &[f64], errors: &[Interval]) -> Lines {
    let part = |of: fn(&Interval) -> f64| errors.iter().map(of).collect::<Vec<_>>();
    chart.band(name, x, &part(|e| e.low), &part(|e| e.high)).line(name, x, &part(|e| e.value))
}

fn learning(diagnosis: &Diagnosis) -> Option<Figure> {
    let curve = &diagnosis.learning_curve;
    let last = curve.last().filter(|_| curve.len() >= 2)?;
    let (rows, errors): (Vec<f64>, Vec<Interval>) =
        curve.iter().map(|p| (p.rows as f64, p.error)).unzip();
    let train: Vec<f64> = curve.iter().map(|point| point.train).collect();
    let chart = with_band(Lines::new("training rows", "error").log_x(), "held out", &rows, &errors);
    let mut chart = chart.line("training", &rows, &train);
    let ahead = diagnosis
        .more_rows
        .iter()
        .flat_map(|more| &more.forecasts)
        .map(|f| (f.rows as f64, f.error));
    let (ahead, ranges): (Vec<f64>, Vec<Interval>) =
        [(last.rows as f64, last.error)].into_iter().chain(ahead).unzip();
    if ahead.len() > 1 {
        chart = with_band(chart, "forecast", &ahead, &ranges);
    }
    let caption = "Curves that have met and gone flat gain little from more rows. A held-out error \
                   that is still falling does.";
    Some(Figure::new("Learning curve", caption, chart.to_svg()))
}

fn baselines(diagnosis: &Diagnosis) -> Option<Figure> {
    let others =
        diagnosis.baselines.iter().map(|(name, own)| (format!("{name} baseline"), own.error));
    let name = if diagnosis.leaks.is_empty() { "best change" } else { "without the leak" };
    let remedy = diagnosis.remedies.iter().find(|remedy| remedy.kind != RemedyKind::OtherModel);
    let remedy = remedy.and_then(|own| own.trial).map(|own| (name.into(), own.performance.error));
    let mut bars: Vec<(String, Interval)> = others.chain(remedy).collect();
    bars.push(("this model".into(), diagnosis.model?.error));
    bars.sort_by(|a, b| a.1.value.total_cmp(&b.1.value));
    let chart = bars.iter().fold(Bars::new("held-out error"), |chart, (name, error)| {
        chart.bar(name, error.value, Some([error.low, error.high]))
    });
    let caption = format!(
        "All on the same {} folds, with 95% intervals. Shorter is better.",
        diagnosis.folds
    );
    Some(Figure::new("Against the baselines", caption, chart.to_svg()))
}

/// The validation curve that the simpler and richer remedies trace out.
fn flexibility(diagnosis: &Diagnosis) -> Option<Figure> {
    let tried = (diagnosis.remedies.iter().zip(1..))
        .filter(|(remedy, _)| matches!(remedy.kind, RemedyKind::Simpler | RemedyKind::Richer))
        .filter_map(|(remedy, rank)| Some((format!("{rank}"), remedy.trial?.performance)));
    let mut steps: Vec<(String, Performance)> =
        tried.chain([("now".into(), diagnosis.model?)]).collect();
    steps.sort_by(|a, b| b.1.train.total_cmp(&a.1.train));
    let x: Vec<f64> = (0..steps.len()).map(|at| at as f64).collect();
    let (errors, train): (Vec<Interval>, Vec<f64>) =
        steps.iter().map(|(_, own)| (own.error, own.train)).unzip();
    let chart = Lines::new("simpler ← remedy → richer", "error")
        .marks(x.iter().zip(&steps).map(|(&x, step)| (x, &step.0)));
    let chart = with_band(chart, "held out", &x, &errors).line("training", &x, &train);
    let caption = "The model now, and the numbered remedies below, by how closely they fit their \
                   training rows. Bias lies to the left of the lowest point, and variance to the right.";
    (steps.len() > 1).then(|| Figure::new("Validation curve: complexity", caption, chart.to_svg()))
}
