//! Naive Bayes for measurements.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyMatrix, Classes, Classification, Complexity, CrossFit, Dataset, Features, Fit, Float, Label,
    Labels, PartialFit, Predict, PredictProba, PredictRow, Probabilities, Result, Saved, Schema,
    Scratch, View, check,
};
use wellfit_core_linalg::parallel::{self, Chunks, blocks};
use wellfit_core_linalg::{Line, Lines, Moments, column_moments, vectorized};

use super::{Batch, with_batch};
use crate::family::estimator;
use crate::logistic::{leaders, probabilities};

/// Naive Bayes with a normal distribution for each column of each class. It is a baseline that
/// needs few rows, and no scaling of the columns.
///
/// A class's prior is its share of the rows. The only setting, `smoothing`, is the share of each
/// column's variance that is added within every class; it is above 0, and `1e-9` by default.
///
/// It fits in one pass for each class, also batch by batch, where new classes may appear. Missing
/// or infinite values are errors. Weights count as repeated rows, and sparse input stays sparse.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_linear_models::GaussianNaiveBayes;
///
/// let x = dmatrix![-0.1; 0.1; -5.0; 5.0];
/// let model = GaussianNaiveBayes::new().fit(&x, &["calm", "calm", "wild", "wild"])?;
/// assert_eq!(model.predict(&dmatrix![0.0; 3.0])?, ["calm", "wild"]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// scikit-learn adds a share of the largest column's variance, which drowns columns in small units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GaussianNaiveBayes {
    /// The share of each column's variance that is added within every class.
    pub smoothing: f64,
}

estimator!(GaussianNaiveBayes: Classification { smoothing: f64 = 1e-9 } sparse = false);

/// A fitted [`GaussianNaiveBayes`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GaussianNaiveBayesModel<L> {
    classes: Classes<L>,
    densities: Densities,
}

/// The first three vectors hold one run for each class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Densities {
    moments: Vec<Moments>,
    means: Vec<f64>,
    /// One over twice the variance; 0 for a constant column.
    precisions: Vec<f64>,
    /// Each class's log prior and log density at its mean.
    peaks: Vec<f64>,
    inputs: Schema,
}

impl GaussianNaiveBayes {
    fn densities(&self, batch: &Batch<'_>, earlier: &[Moments]) -> Result<Densities> {
        check::positive("smoothing", self.smoothing)?;
        let (sample, p) = (batch.sample, batch.sample.x.n_cols());
        sample.schema.check_finite(sample.x)?;
        let fresh = parallel::map(batch.earlier.len(), sample.x.n_stored(), |class| {
            let own = |(row, &code): (usize, &u32)| {
                sample.weight(row) * f64::from(code as usize == class)
            };
            column_moments(
                sample.x,
                Some(&batch.codes.iter().enumerate().map(own).collect::<Vec<_>>()),
            )
        });
        let moments: Vec<Moments> = batch
            .carry(earlier, p)
            .iter()
            .zip(fresh.concat())
            .map(|(old, new)| old.merge(new))
            .collect();
        let mut precisions = vec![0.0; moments.len()];
        let mut peaks: Vec<f64> = moments.iter().step_by(p).map(|m| m.weight.ln()).collect();
        for col in 0..p {
            let all =
                moments[col..].iter().step_by(p).fold(Moments::default(), |all, &m| all.merge(m));
            let variance = all.scatter / all.weight;
            if !variance.is_finite() {
                return Err(sample.schema.blame(sample.x, false));
            } else if variance.sqrt() > 4.0 * f64::EPSILON * all.mean.abs() {
                for (at, peak) in (col..).step_by(p).zip(&mut peaks) {
                    let own = moments[at].scatter / moments[at].weight + self.smoothing * variance;
                    (precisions[at], *peak) = (0.5 / own, *peak - 0.5 * own.ln());
                }
            }
        }
        let means = moments.iter().map(|m| m.mean).collect();
        Ok(Densities { moments, means, precisions, peaks, inputs: sample.schema.clone() })
    }

    fn learn<X: Features + ?Sized, Y: Labels + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
        known: Option<&GaussianNaiveBayesModel<Y::Label>>,
    ) -> Result<GaussianNaiveBayesModel<Y::Label>> {
        with_batch(data, known.map(|known| (known.inputs(), known.classes())), |classes, batch| {
            let densities =
                self.densities(batch, known.map_or(&[], |known| &known.densities.moments))?;
            Ok(GaussianNaiveBayesModel { classes, densities })
        })
    }
}

impl Complexity for GaussianNaiveBayes {}

super::batch_learner!(GaussianNaiveBayes => GaussianNaiveBayesModel);

impl Densities {
    fn of(&self, class: usize) -> (&[f64], &[f64]) {
        let p = self.inputs.len();
        (&self.means[class * p..][..p], &self.precisions[class * p..][..p])
    }

    #[inline(always)]
    fn score(&self, class: usize, row: &[f64]) -> f64 {
        let ((means, precisions), mut lanes) = (self.of(class), [0.0; 8]);
        let term = |at: usize| precisions[at] * (row[at] - means[at]).powi(2);
        let whole = row
            .as_chunks::<8>()
            .0
            .iter()
            .zip(means.as_chunks::<8>().0)
            .zip(precisions.as_chunks::<8>().0);
        for ((row, means), precisions) in whole {
            (0..8).for_each(|k| lanes[k] += precisions[k] * (row[k] - means[k]).powi(2));
        }
        self.peaks[class]
            - lanes.iter().sum::<f64>()
            - (row.len() / 8 * 8..row.len()).map(term).sum::<f64>()
    }

    /// One run of log joint densities for each class.
    fn scores(&self, x: AnyMatrix<'_>) -> Result<Vec<f64>> {
        let (n, p, count) = (x.n_rows(), x.n_cols(), self.peaks.len());
        let mut scores = vec![0.0; n * count];
        let chunks = Chunks::new(n, count * x.n_stored() / n.max(1));
        if let AnyMatrix::Dense(x) = x {
            let shift = vec![0.0; p];
            chunks.fill_columns(&mut scores, |chunk, columns| {
                for rows in blocks(chunk.clone(), 64) {
                    let lines = Lines::rows(x.rows(rows.clone()).into(), &shift);
                    vectorized(
                        #[inline(always)]
                        || {
                            for (class, column) in columns.iter_mut().enumerate() {
                                for at in 0..rows.len() {
                                    column[rows.start - chunk.start + at] =
                                        self.score(class, lines.line(at).values());
                                }
                            }
                        },
                    );
                }
                true
            });
        } else {
            // A sparse row starts from the score of zeros, which would cancel for a column far from 0.
            let far = |col: usize| {
                (col..count * p)
                    .step_by(p)
                    .all(|at| self.precisions[at] * self.means[at].powi(2) > 100.0)
            };
            let shift: Vec<f64> =
                (0..p).map(|col| if far(col) { self.means[col] } else { 0.0 }).collect();
            let (lines, bases): (_, Vec<f64>) = (
                Lines::rows(x, &shift),
                (0..count).map(|class| self.score(class, &shift)).collect(),
            );
            chunks.fill_columns(&mut scores, |rows, columns| {
                for (class, column) in columns.iter_mut().enumerate() {
                    let (means, precisions) = self.of(class);
                    for (score, row) in column.iter_mut().zip(rows.clone()) {
                        *score = bases[class];
                        Line::each(lines.line(row), |col, z| {
                            *score -= precisions[col] * z * (z - 2.0 * (means[col] - shift[col]))
                        });
                    }
                }
                true
            });
        }
        check::finite("scores", &scores).map_err(|_| self.inputs.blame(x, false))?;
        Ok(scores)
    }
}

impl<L> GaussianNaiveBayesModel<L> {
    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The columns that it was fitted on.
    pub fn inputs(&self) -> &Schema {
        &self.densities.inputs
    }

    /// For each class, the weight, mean and spread of each column.
    pub fn moments(&self) -> impl Iterator<Item = &[Moments]> {
        self.densities.moments.chunks_exact(self.inputs().len())
    }

    fn scores<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        self.densities.scores(x.features_like(self.inputs())?.matrix()?)
    }
}

impl<X: Features + ?Sized, L: Label> Predict<X> for GaussianNaiveBayesModel<L> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        Ok(self.classes.decode(leaders(&self.scores(x)?, self.classes.len())))
    }
}

impl<X: Features + ?Sized, L: Label> PredictProba<X> for GaussianNaiveBayesModel<L> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let values = probabilities(self.scores(x)?, self.classes.len());
        Ok(Probabilities { classes: self.classes.clone(), values })
    }
}

impl<F: Float, L> PredictRow<[F]> for GaussianNaiveBayesModel<L> {
    type Value<'a>
        = &'a L
    where
        L: 'a;

    fn predict_row<'a>(&'a self, row: &[F], scratch: &mut Scratch) -> Result<&'a L> {
        check::same_len("columns", self.inputs().len(), row.len())?;
        scratch.with(|wide: &mut Vec<f64>, _| {
            wide.extend(row.iter().map(|value| value.as_f64()));
            let mut best = (0, f64::NEG_INFINITY);
            for class in 0..self.classes.len() {
                let score = self.densities.score(class, wide);
                if !score.is_finite() {
                    return Err(self
                        .inputs()
                        .blame(View::row_major(row, row.len())?.erase(), false));
                }
                best = if score > best.1 { (class, score) } else { best };
            }
            Ok(&self.classes[best.0])
        })
    }
}

impl<L: Label + Serialize + DeserializeOwned> Saved for GaussianNaiveBayesModel<L> {
    fn tag() -> String {
        "gaussian-naive-bayes".into()
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate()?;
        let Densities { moments, means, precisions, peaks, inputs } = &self.densities;
        let cells = self.classes.len().saturating_mul(inputs.len());
        let sound = cells > 0 && [moments.len(), means.len(), precisions.len()] == [cells; 3];
        check::invariant(
            sound && peaks.len() == self.classes.len(),
            "its statistics do not match its columns",
        )
    }
}
