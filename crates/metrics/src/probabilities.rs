//! Scores of predicted probabilities.

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Error, Labels, Probabilities, Result, check};
use wellfit_core_linalg::Real;
use wellfit_core_linalg::parallel::sum_by;

use crate::ranking::Ranking;

/// Checked probabilities, and each row's true column. A class without one has a code past the end.
pub(crate) struct Forecast<'a> {
    truth: &'a [u32],
    values: &'a DMatrix<f64>,
    weights: Option<&'a [f64]>,
    total: f64,
}

impl<'a> Forecast<'a> {
    pub(crate) fn new(
        truth: &'a [u32],
        values: &'a DMatrix<f64>,
        weights: Option<&'a [f64]>,
    ) -> Result<Self> {
        check::same_len("rows of probabilities", truth.len(), values.nrows())?;
        let total = check::weights(weights, truth.len())?;
        let mut sums = vec![0.0; truth.len()];
        for column in values.as_slice().chunks_exact(truth.len()) {
            sums.iter_mut()
                .zip(column)
                .for_each(|(sum, &p)| *sum += if p >= 0.0 { p } else { f64::NAN });
        }
        if let Some(row) = sums.iter().position(|sum| !(0.999..=1.001).contains(sum)) {
            return Err(Error::value(
                row,
                "the probabilities",
                "they must be at least 0, and sum to 1",
            ));
        }
        Ok(Self { truth, values, weights, total })
    }

    fn column(&self, class: usize) -> &[f64] {
        &self.values.as_slice()[class * self.truth.len()..][..self.truth.len()]
    }

    fn of_truth(&self) -> Vec<f64> {
        let own = |(row, &class): (usize, &u32)| {
            self.values.get((row, class as usize)).copied().unwrap_or(0.0)
        };
        self.truth.iter().enumerate().map(own).collect()
    }

    fn mean(&self, values: &[f64]) -> f64 {
        sum_by(values.len(), |row| self.weights.map_or(1.0, |weights| weights[row]) * values[row])
            / self.total
    }

    pub(crate) fn log_loss(&self) -> f64 {
        let mut logs = self.of_truth();
        logs.iter_mut().for_each(|p| *p = p.clamp(f64::EPSILON, 1.0));
        f64::ln_each(&mut logs);
        0.0 - self.mean(&logs)
    }

    pub(crate) fn brier(&self) -> f64 {
        let classes = self.values.ncols();
        let mut squares: Vec<f64> =
            self.truth.iter().map(|&class| f64::from(class as usize >= classes)).collect();
        for class in 0..classes {
            for ((square, p), &truth) in squares.iter_mut().zip(self.column(class)).zip(self.truth)
            {
                *square += (p - f64::from(truth as usize == class)).powi(2);
            }
        }
        self.mean(&squares) / if classes == 2 { 2.0 } else { 1.0 }
    }

    /// The area for the second of two classes, or else its mean over the classes that occur.
    pub(crate) fn area(&self, area: fn(Ranking) -> f64) -> Result<f64> {
        let mut occurs = vec![false; self.values.ncols()];
        for (row, &class) in self.truth.iter().enumerate() {
            if let Some(occurs) = occurs.get_mut(class as usize) {
                *occurs |= self.weights.is_none_or(|weights| weights[row] > 0.0);
            }
        }
        let classes: Vec<usize> = if occurs.len() == 2 {
            vec![1]
        } else {
            (0..occurs.len()).filter(|&class| occurs[class]).collect()
        };
        check::at_least("the number of true classes that have probabilities", classes.len(), 1)?;
        let of = |&class: &usize| {
            Ranking::new(self.truth, class as u32, self.column(class), self.weights).map(area)
        };
        Ok(classes.iter().map(of).sum::<Result<f64>>()? / classes.len() as f64)
    }
}

fn with_forecast<Y: Labels + ?Sized>(
    truth: &Y,
    predicted: &Probabilities<Y::Label>,
    weights: Option<&[f64]>,
    score: impl FnOnce(Forecast<'_>) -> Result<f64>,
) -> Result<f64> {
    check::same_len("columns of probabilities", predicted.classes.len(), predicted.values.ncols())?;
    let (classes, mut codes) = truth.encode()?;
    let columns: Vec<u32> =
        classes.iter().map(|label| predicted.classes.code(label).unwrap_or(u32::MAX)).collect();
    codes.iter_mut().for_each(|code| *code = columns[*code as usize]);
    score(Forecast::new(&codes, &predicted.values, weights)?)
}

/// The mean of minus the natural logarithm of the true class's probability.
///
/// A probability of 0, as for a class that the model never saw, counts as `f64::EPSILON`.
pub fn log_loss<Y: Labels + ?Sized>(
    truth: &Y,
    predicted: &Probabilities<Y::Label>,
    weights: Option<&[f64]>,
) -> Result<f64> {
    with_forecast(truth, predicted, weights, |forecast| Ok(forecast.log_loss()))
}

/// The mean squared distance of the probabilities from the truth, summed over the classes. For two
/// classes it is that of one of them, as is usual.
pub fn brier<Y: Labels + ?Sized>(
    truth: &Y,
    predicted: &Probabilities<Y::Label>,
    weights: Option<&[f64]>,
) -> Result<f64> {
    with_forecast(truth, predicted, weights, |forecast| Ok(forecast.brier()))
}

/// The mean [`roc_auc`](crate::roc_auc) of each class that occurs, against all others.
pub fn roc_auc_one_vs_rest<Y: Labels + ?Sized>(
    truth: &Y,
    predicted: &Probabilities<Y::Label>,
    weights: Option<&[f64]>,
) -> Result<f64> {
    with_forecast(truth, predicted, weights, |forecast| {
        forecast.area(|ranking| ranking.roc().area())
    })
}
