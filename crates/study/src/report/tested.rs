//! The charts of the winner on the test rows.

use std::collections::BTreeSet;

use wellfit_core::{
    Dataset, Labels, Predict, PredictProba, Probabilities, RealTargets, Result, Rows, random,
};
use wellfit_data::Column;
use wellfit_metrics::{confusion_matrix, roc_curve};
use wellfit_model_selection::{PermutationImportance, Reliability};
use wellfit_plot::{Bars, Heatmap, Lines};

use super::Figure;
use crate::{StudyResult, TaskKind};

/// The most rows that are drawn as dots, or shuffled for importances.
const SAMPLE: usize = 2000;

/// The most values that are predicted for importances: rows × columns × shuffles × columns.
const SHUFFLED_VALUES: usize = 100_000_000;

/// The most classes of a confusion matrix that can still be read, and of ROC curves.
const MAX_CLASSES: [usize; 2] = [26, 6];

const MAX_BARS: usize = 15;

fn sample(study: &StudyResult, most: usize) -> Vec<usize> {
    let mut rows = random::permutation(study.test.y.len(), study.summary.seed);
    rows.truncate(most);
    rows
}

pub(super) fn figures(study: &StudyResult) -> Result<Vec<Figure>> {
    let (x, y) = (&study.test.x, &study.test.y);
    let predicted = study.model.predict(x)?;
    let mut figures = match study.model.task() {
        TaskKind::Regression => {
            residuals(&y.values()?, &predicted.values()?, &sample(study, SAMPLE))
        }
        TaskKind::Classification => classes(y, &predicted, &study.model.predict_proba(x)?)?,
    };
    let caption = format!(
        "How much worse the {} gets when one column is shuffled. Columns that can stand in for each \
         other share their importance.",
        study.metric
    );
    figures
        .extend(importances(study).transpose().map(|svg| Figure::new("Importances", caption, svg)));
    Ok(figures)
}

fn residuals(truth: &[f64], predicted: &[f64], shown: &[usize]) -> Vec<Figure> {
    let misses: Vec<f64> = shown.iter().map(|&row| truth[row] - predicted[row]).collect();
    let x = predicted.take_rows(shown);
    let ends = |x: &[f64]| {
        [x.iter().copied().fold(f64::MAX, f64::min), x.iter().copied().fold(f64::MIN, f64::max)]
    };
    let dots = Lines::new("predicted", "true less predicted").dots("", &x, &misses).guide(
        "",
        &ends(&x),
        &[0.0; 2],
    );

    let mut order: Vec<usize> = (0..truth.len()).collect();
    order.sort_by(|&a, &b| predicted[a].total_cmp(&predicted[b]));
    let means = |values: &[f64]| -> Vec<f64> {
        let mean =
            |rows: &[usize]| rows.iter().map(|&row| values[row]).sum::<f64>() / rows.len() as f64;
        order.chunks(order.len().div_ceil(10)).map(mean).collect()
    };
    let (x, y) = (means(predicted), means(truth));
    let tenths = Lines::new("mean prediction", "mean true value")
        .guide("", &ends(&x), &ends(&x))
        .line("", &x, &y);
    vec![
        Figure::new(
            "Residuals",
            "A shape other than an even cloud round 0 is structure that the model missed.",
            dots.to_svg(),
        ),
        Figure::new(
            "Calibration",
            "The rows in tenths, by their prediction. On the diagonal, predictions are right on average.",
            tenths.to_svg(),
        ),
    ]
}

fn classes(
    truth: &Column,
    predicted: &Column,
    chances: &Probabilities<String>,
) -> Result<Vec<Figure>> {
    let (present, codes) = truth.encode()?;
    let mut counts = vec![0_usize; present.len()];
    codes.iter().for_each(|&code| counts[code as usize] += 1);
    let mut commonest: Vec<&String> = present.iter().collect();
    commonest.sort_by_key(|class| {
        std::cmp::Reverse(present.code(class).map(|code| counts[code as usize]))
    });

    let kept: BTreeSet<&str> =
        commonest.iter().take(MAX_CLASSES[0]).map(|class| class.as_str()).collect();
    let names = |column: &Column| -> Result<Vec<String>> {
        let (classes, codes) = column.encode()?;
        let name = |class: String| match present.len() <= MAX_CLASSES[0]
            || kept.contains(class.as_str())
        {
            true => class,
            false => "(others)".into(),
        };
        Ok(classes.decode(codes).into_iter().map(name).collect())
    };
    let matrix = confusion_matrix(&names(truth)?, &names(predicted)?, None)?;
    let confusion = Figure::new(
        "Confusion matrix",
        "Counts of rows, shaded by their share of the true class.",
        Heatmap::confusion(&matrix).to_svg(),
    );

    let two = chances.classes.len() == 2;
    let drawn = if two {
        vec![&chances.classes[1]]
    } else {
        commonest.into_iter().take(MAX_CLASSES[1]).collect()
    };
    let curve = |class: &&String| {
        Some((class.to_string(), roc_curve(truth, chances.of(class)?, class, None).ok()?))
    };
    let curves: Vec<_> = drawn.iter().filter_map(curve).collect();
    let roc = Lines::roc(curves.iter().map(|(name, curve)| (name.as_str(), curve)));
    let caption = if two {
        "Every threshold's trade-off."
    } else {
        "The commonest classes, each against the rest."
    };
    let roc = Figure::new("ROC curve", format!("{caption} The diagonal is a guess."), roc.to_svg());

    // Many classes are judged by the one that each row is given.
    let claim = |(row, &code): (usize, &u32)| {
        let own = chances.values.row(row);
        let class = if two { 1 } else { own.transpose().imax() };
        (chances.classes[class] == present[code as usize], own[class])
    };
    let (came_true, claimed): (Vec<bool>, Vec<f64>) = codes.iter().enumerate().map(claim).unzip();
    let reliability =
        Reliability::new(&came_true, &claimed, (codes.len() / 30).clamp(4, 10), None)?;
    let of = if two { format!("{:?}", chances.classes[1]) } else { "the predicted class".into() };
    let caption = format!(
        "The probability of {of} against how often it came true. Rows are on average {:.3} from the diagonal.",
        reliability.error()
    );
    Ok(vec![
        confusion,
        roc,
        Figure::new("Calibration", caption, Lines::reliability(&reliability).to_svg()),
    ])
}

/// The chart, unless the model uses no column.
fn importances(study: &StudyResult) -> Result<Option<String>> {
    let Some(encoder) = study.model.encoder() else { return Ok(None) };
    let (used, repeats) = (encoder.inputs().map(|(name, _)| name).collect::<Vec<_>>(), 3);
    let affordable = SHUFFLED_VALUES / (repeats * used.len().pow(2)).max(1);
    if affordable < 30 {
        return Err(wellfit_core::Error::Data(format!(
            "shuffling {} columns would be slow",
            used.len()
        )));
    }
    let rows = Dataset::new(&study.test.x, &study.test.y)
        .subset(&sample(study, affordable.min(SAMPLE)))?;
    let plan = PermutationImportance::new()
        .metric(study.metric)
        .repeats(repeats)
        .seed(study.summary.seed)
        .columns(used);
    let ranked = match study.model.task() {
        TaskKind::Regression => plan.regressor(&study.model, rows.dataset())?,
        TaskKind::Classification => plan.classifier(&study.model, rows.dataset())?,
    };
    let chart = Bars::new(&format!("loss in {}", study.metric));
    let chart = ranked
        .iter()
        .take(MAX_BARS)
        .fold(chart, |chart, own| chart.bar(&own.column, own.loss.value, None));
    chart.to_svg().map(Some)
}
