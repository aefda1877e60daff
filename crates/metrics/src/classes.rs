//! Scores of predicted classes.

use std::fmt;

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Classes, Error, Label, Labels, Limits, Result, check};

/// How the scores of single classes become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Average<L> {
    /// The score of this class alone, against all others.
    Binary(L),
    /// The plain mean over the classes that are true or predicted.
    Macro,
    /// The mean weighted by how often each class is true.
    Weighted,
}

/// The truth and the predictions as codes of their joint classes.
fn joint<L: Label, Y, P>(truth: &Y, predicted: &P) -> Result<(Classes<L>, Vec<u32>, Vec<u32>)>
where
    Y: Labels<Label = L> + ?Sized,
    P: Labels<Label = L> + ?Sized,
{
    let ((ours, mut truth), (theirs, mut predicted)) = (truth.encode()?, predicted.encode()?);
    let (classes, ranks) = Classes::encode(ours.iter().chain(theirs.iter()));
    recode(&mut truth, &ranks);
    recode(&mut predicted, &ranks[ours.len()..]);
    Ok((classes, truth, predicted))
}

fn recode(codes: &mut [u32], ranks: &[u32]) {
    codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
}

/// The weight of one class's rows: true, predicted, and both.
#[derive(Clone, Copy, Default)]
struct Tally {
    actual: f64,
    predicted: f64,
    hits: f64,
}

/// The diagonal and margins of the confusion matrix, which is all that the scores need.
pub(crate) struct Tallies(Vec<Tally>);

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Tallies {
    pub(crate) fn new(truth: &[u32], predicted: &[u32], weights: Option<&[f64]>) -> Result<Self> {
        check::same_len("predictions", truth.len(), predicted.len())?;
        check::weights(weights, truth.len())?;
        let classes = truth.iter().chain(predicted).max().map_or(0, |&last| last as usize + 1);
        let mut tallies = vec![Tally::default(); classes];
        for (row, (&truth, &predicted)) in truth.iter().zip(predicted).enumerate() {
            let weight = weights.map_or(1.0, |weights| weights[row]);
            tallies[truth as usize].actual += weight;
            tallies[predicted as usize].predicted += weight;
            tallies[truth as usize].hits += weight * f64::from(truth == predicted);
        }
        Ok(Self(tallies))
    }

    fn sum(&self, term: impl Fn(&Tally) -> f64) -> f64 {
        self.0.iter().map(term).sum()
    }

    pub(crate) fn accuracy(&self) -> f64 {
        self.sum(|t| t.hits) / self.sum(|t| t.actual)
    }

    pub(crate) fn error_rate(&self) -> f64 {
        self.sum(|t| t.actual - t.hits) / self.sum(|t| t.actual)
    }

    pub(crate) fn balanced_accuracy(&self) -> f64 {
        self.sum(|t| ratio(t.hits, t.actual)) / self.sum(|t| f64::from(t.actual > 0.0))
    }

    pub(crate) fn mcc(&self) -> f64 {
        let total = self.sum(|t| t.actual);
        let covariance = self.accuracy() - self.sum(|t| t.actual / total * t.predicted / total);
        let varies = |of: fn(&Tally) -> f64| self.0.iter().filter(|t| of(t) > 0.0).count() > 1;
        let variance = |of: fn(&Tally) -> f64| {
            f64::from(varies(of)) * self.sum(|t| of(t) / total * (1.0 - of(t) / total))
        };
        ratio(covariance, (variance(|t| t.actual) * variance(|t| t.predicted)).sqrt())
    }

    /// The F-score in which recall has this share of the weight: 0 gives precision, 1 recall.
    pub(crate) fn f_score(&self, recall_share: f64, average: Average<u32>) -> f64 {
        let score =
            |t: &Tally| ratio(t.hits, recall_share * t.actual + (1.0 - recall_share) * t.predicted);
        match average {
            Average::Binary(class) => self.0.get(class as usize).map_or(0.0, score),
            Average::Macro => {
                self.sum(score) / self.sum(|t| f64::from(t.actual + t.predicted > 0.0))
            }
            Average::Weighted => self.sum(|t| t.actual * score(t)) / self.sum(|t| t.actual),
        }
    }
}

fn averaged<L: Label, Y, P>(
    truth: &Y,
    predicted: &P,
    recall_share: f64,
    average: Average<L>,
    weights: Option<&[f64]>,
) -> Result<f64>
where
    Y: Labels<Label = L> + ?Sized,
    P: Labels<Label = L> + ?Sized,
{
    let (classes, truth, predicted) = joint(truth, predicted)?;
    let tallies = Tallies::new(&truth, &predicted, weights)?;
    let absent = || {
        Error::data("the positive class is neither among the true labels nor the predicted ones")
    };
    let average = match average {
        Average::Binary(label) => Average::Binary(classes.code(&label).ok_or_else(absent)?),
        Average::Macro => Average::Macro,
        Average::Weighted => Average::Weighted,
    };
    Ok(tallies.f_score(recall_share, average))
}

macro_rules! scores {
    ($($(#[$doc:meta])* $name:ident $(= $recall_share:literal)?;)*) => {$(scores!(@one $(#[$doc])* $name $($recall_share)?);)*};
    (@one $(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        pub fn $name<Y, P>(truth: &Y, predicted: &P, weights: Option<&[f64]>) -> Result<f64>
        where
            Y: Labels + ?Sized,
            P: Labels<Label = Y::Label> + ?Sized,
        {
            let (_, truth, predicted) = joint(truth, predicted)?;
            Ok(Tallies::new(&truth, &predicted, weights)?.$name())
        }
    };
    (@one $(#[$doc:meta])* $name:ident $recall_share:literal) => {
        $(#[$doc])*
        pub fn $name<Y, P>(truth: &Y, predicted: &P, average: Average<Y::Label>, weights: Option<&[f64]>) -> Result<f64>
        where
            Y: Labels + ?Sized,
            P: Labels<Label = Y::Label> + ?Sized,
        {
            averaged(truth, predicted, $recall_share, average, weights)
        }
    };
}

scores! {
    /// The share of rows predicted correctly.
    accuracy;
    /// The share of rows predicted wrongly: the 0/1 error.
    error_rate;
    /// The mean recall of the classes that occur in the truth.
    balanced_accuracy;
    /// The Matthews correlation, from −1 to 1. It is 0 if either side has only one class.
    mcc;
    /// The share of a class's predictions that are right; 0 for a class never predicted.
    precision = 0.0;
    /// The share of a class's rows that are found; 0 for a class without rows.
    recall = 1.0;
    /// The harmonic mean of [`precision`] and [`recall`].
    f1 = 0.5;
}

/// The F-score in which recall counts `beta` times as much as precision.
pub fn f_score<Y, P>(
    truth: &Y,
    predicted: &P,
    beta: f64,
    average: Average<Y::Label>,
    weights: Option<&[f64]>,
) -> Result<f64>
where
    Y: Labels + ?Sized,
    P: Labels<Label = Y::Label> + ?Sized,
{
    check::non_negative("beta", beta)?;
    averaged(truth, predicted, 1.0 - (1.0 + beta * beta).recip(), average, weights)
}

/// How often each true class was predicted as each class. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfusionMatrix<L> {
    /// The classes that are true or predicted, sorted.
    pub classes: Classes<L>,
    /// The weight of the rows of each true class (down) and predicted class (across).
    pub counts: DMatrix<f64>,
}

/// The confusion matrix.
pub fn confusion_matrix<Y, P>(
    truth: &Y,
    predicted: &P,
    weights: Option<&[f64]>,
) -> Result<ConfusionMatrix<Y::Label>>
where
    Y: Labels + ?Sized,
    P: Labels<Label = Y::Label> + ?Sized,
{
    let (classes, truth, predicted) = joint(truth, predicted)?;
    check::same_len("predictions", truth.len(), predicted.len())?;
    check::weights(weights, truth.len())?;
    Limits::default().check_matrix::<f64>("the confusion matrix", classes.len(), classes.len())?;
    let mut counts = DMatrix::zeros(classes.len(), classes.len());
    for (row, (&truth, &predicted)) in truth.iter().zip(&predicted).enumerate() {
        counts[(truth as usize, predicted as usize)] += weights.map_or(1.0, |weights| weights[row]);
    }
    Ok(ConfusionMatrix { classes, counts })
}

impl<L: fmt::Display> fmt::Display for ConfusionMatrix<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let corner = "true \\ predicted";
        let names: Vec<String> = self.classes.iter().map(L::to_string).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).clamp(8, 60);
        let first = width.max(corner.len());
        write!(f, "{corner:first$}")?;
        names.iter().try_for_each(|name| write!(f, "  {name:>width$}"))?;
        for (name, counts) in names.iter().zip(self.counts.row_iter()) {
            write!(f, "\n{name:first$}")?;
            counts
                .iter()
                .try_for_each(|count| write!(f, "  {:>width$}", (count * 1e3).round() / 1e3))?;
        }
        Ok(())
    }
}
