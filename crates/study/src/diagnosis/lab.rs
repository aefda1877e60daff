//! The rows and folds on which every model of a diagnosis is measured.

use std::sync::OnceLock;

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::split::Fold;
use wellfit_core::{Classes, Context, Error, Result, Rows, Supervised};
use wellfit_data::Table;
use wellfit_model_selection::Estimate;

use super::pool::{Batch, Pool};
use super::{Interval, Performance, Plan};

/// The standard errors that a 95% interval reaches to each side.
pub(super) const Z95: f64 = 1.96;

pub(super) enum Truth {
    Numbers(Vec<f64>),
    Classes { codes: Vec<u32>, count: usize },
}

impl Truth {
    pub(super) fn new<T: Supervised>(y: &[T::Target]) -> Self {
        match T::codes(y) {
            Some(codes) => {
                let count = codes.iter().max().map_or(0, |&last| last as usize + 1);
                Self::Classes { codes: codes.to_vec(), count }
            }
            None => Self::Numbers(T::numbers(y).unwrap_or_default().to_vec()),
        }
    }

    pub(super) fn codes(&self) -> Option<&[u32]> {
        if let Self::Classes { codes, .. } = self { Some(codes) } else { None }
    }

    pub(super) fn n_classes(&self) -> Option<usize> {
        if let Self::Classes { count, .. } = self { Some(*count) } else { None }
    }

    pub(super) fn is_constant(&self, rows: &[usize]) -> bool {
        rows.windows(2).all(|pair| match self {
            Self::Numbers(y) => y[pair[0]] == y[pair[1]],
            Self::Classes { codes, .. } => codes[pair[0]] == codes[pair[1]],
        })
    }

    /// Two classes have one probability between them, so their Brier score counts it once.
    pub(super) fn scale(&self) -> f64 {
        if self.n_classes() == Some(2) { 0.5 } else { 1.0 }
    }

    /// The squared error of each answer: a column of numbers, or one for each class.
    pub(super) fn losses(&self, rows: &[usize], answers: &DMatrix<f64>) -> Vec<f64> {
        let (mut losses, scale) = (vec![0.0; rows.len()], self.scale());
        for (output, column) in answers.as_slice().chunks_exact(rows.len()).enumerate() {
            for ((loss, answer), &row) in losses.iter_mut().zip(column).zip(rows) {
                let truth = match self {
                    Self::Numbers(y) => y[row],
                    Self::Classes { codes, .. } => f64::from(codes[row] as usize == output),
                };
                *loss += scale * (answer - truth) * (answer - truth);
            }
        }
        losses
    }

    /// 1 for each row whose likeliest class is the true one.
    fn hits(&self, rows: &[usize], answers: &DMatrix<f64>) -> Option<Vec<f64>> {
        let (codes, values) = (self.codes()?, answers.as_slice());
        let hit = |(at, &row): (usize, &usize)| {
            let chance = |class: usize| values[class * rows.len() + at];
            let likeliest = (0..answers.ncols()).min_by(|&a, &b| chance(b).total_cmp(&chance(a)));
            f64::from(likeliest == Some(codes[row] as usize))
        };
        Some(rows.iter().enumerate().map(hit).collect())
    }
}

/// One model's squared errors on some folds.
#[derive(Clone, Debug)]
pub(super) struct Run {
    /// Of each held-out row, fold after fold.
    pub(super) losses: Vec<f64>,
    /// Their weighted mean.
    pub(super) loss: f64,
    /// The same on the training rows.
    pub(super) train: f64,
    pub(super) accuracy: Option<f64>,
}

impl Run {
    pub(super) fn error(&self) -> f64 {
        self.loss.sqrt()
    }
}

pub(super) struct Lab<'a> {
    pub(super) truth: Truth,
    /// The features as the baselines and the checks of columns see them.
    pub(super) table: Table,
    /// For each of its columns, whether an encoder leaves it out as an identifier.
    pub(super) identifiers: Vec<bool>,
    pub(super) weights: Option<Vec<f64>>,
    /// Counted from 0.
    pub(super) groups: Option<Vec<usize>>,
    pub(super) folds: Vec<Fold>,
    /// All working rows, and the confirming ones.
    pub(super) last: Fold,
    pub(super) available: usize,
    /// The held-out rows, fold after fold.
    pub(super) held: Vec<usize>,
    pub(super) context: Context<'a>,
    pub(super) seed: u64,
}

/// What one fit leaves behind.
#[derive(Clone)]
struct Cell {
    losses: Vec<f64>,
    hits: Option<Vec<f64>>,
    train: f64,
}

impl<'a> Lab<'a> {
    pub(super) fn new(
        truth: Truth,
        table: Table,
        (weights, groups): (Option<Vec<f64>>, Option<Vec<usize>>),
        Plan { rows, n_working, available, folds }: Plan,
        context: Context<'a>,
        seed: u64,
    ) -> Self {
        let groups =
            groups.map(|ids| Classes::encode(&ids).1.iter().map(|&id| id as usize).collect());
        let last =
            Fold { train: (0..n_working).collect(), test: (n_working..rows.len()).collect() };
        let held = folds.iter().flat_map(|fold| &fold.test).copied().collect();
        let identifiers = super::columns::identifiers(&table.take_rows(&last.train));
        Self {
            truth,
            table,
            identifiers,
            weights,
            groups,
            folds,
            last,
            available,
            held,
            context,
            seed,
        }
    }

    pub(super) fn working(&self) -> &[usize] {
        &self.last.train
    }

    fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    pub(super) fn mean(&self, rows: &[usize], values: &[f64]) -> f64 {
        let total: f64 = rows.iter().map(|&row| self.weight(row)).sum();
        rows.iter().zip(values).map(|(&row, value)| self.weight(row) / total * value).sum()
    }

    /// The mean, with a standard error in which a group, or a row held out twice, counts once.
    pub(super) fn estimate(&self, rows: &[usize], values: &[f64]) -> Estimate {
        let value = self.mean(rows, values);
        let total: f64 = rows.iter().map(|&row| self.weight(row)).sum();
        let mut units = vec![None; self.last.train.len() + self.last.test.len()];
        for (&row, own) in rows.iter().zip(values) {
            let unit = self.groups.as_ref().map_or(row, |groups| groups[row]);
            *units[unit].get_or_insert(0.0) += self.weight(row) / total * (own - value);
        }
        let count = units.iter().flatten().count() as f64;
        let spread = units.iter().flatten().fold(0.0, |spread: f64, sum| spread.hypot(*sum));
        Estimate { value, standard_error: spread * (count / (count - 1.0).max(1.0)).sqrt() }
    }

    /// How far the error falls from one set of squared errors of `rows` to another.
    pub(super) fn fall(&self, rows: &[usize], from: &[f64], to: &[f64]) -> Estimate {
        // √a − √b is (a − b) / (√a + √b).
        let roots = self.mean(rows, from).sqrt() + self.mean(rows, to).sqrt();
        let share = |(from, to): (&f64, &f64)| (from - to) / roots.max(f64::MIN_POSITIVE);
        self.estimate(rows, &from.iter().zip(to).map(share).collect::<Vec<_>>())
    }

    pub(super) fn gain(&self, from: &Run, to: &Run) -> Estimate {
        self.fall(&self.held, &from.losses, &to.losses)
    }

    /// The root of the mean of held-out squared errors.
    pub(super) fn error(&self, losses: &[f64]) -> Interval {
        let Interval { value, low, high } = self.estimate(&self.held, losses).into();
        Interval { value: value.sqrt(), low: low.max(0.0).sqrt(), high: high.sqrt() }
    }

    pub(super) fn performance(&self, run: &Run) -> Performance {
        Performance {
            error: self.error(&run.losses),
            train: run.train.sqrt(),
            accuracy: run.accuracy,
        }
    }

    /// Each member's run, or why it failed. Only cancelling is an error of the whole.
    pub(super) fn run(&self, pool: &dyn Pool, batch: Batch<'_>) -> Result<Vec<Result<Run>>> {
        let (members, folds) = (batch.members, batch.folds);
        let cells = vec![OnceLock::<Result<Cell>>::new(); members.len() * folds.len()];
        let outcome = pool.fit(self, batch, &|member, fold, answers| {
            let Fold { train, test } = &folds[fold];
            let _ = cells[member * folds.len() + fold].set(answers.map(|[held, fitted]| Cell {
                losses: self.truth.losses(test, &held),
                hits: self.truth.hits(test, &held),
                train: self.mean(train, &self.truth.losses(train, &fitted)),
            }));
        });
        match outcome {
            Ok(()) => {
                Ok(cells.chunks(folds.len()).map(|cells| self.gather(folds, cells)).collect())
            }
            Err(Error::Cancelled) => Err(Error::Cancelled),
            Err(error) if members.len() == 1 => Ok(vec![Err(error)]),
            // One member's setting is out of range, which must not cost the others their turn.
            Err(_) => (members.chunks(1))
                .map(|members| Ok(self.run(pool, Batch { members, ..batch })?.remove(0)))
                .collect(),
        }
    }

    fn gather(&self, folds: &[Fold], cells: &[OnceLock<Result<Cell>>]) -> Result<Run> {
        let (mut losses, mut hits, mut train) = (Vec::new(), Vec::new(), 0.0);
        for cell in cells {
            let cell =
                cell.get().ok_or_else(|| Error::data("the estimator sent no result for a fold"))?;
            let cell = cell.as_ref().map_err(Clone::clone)?;
            losses.extend(&cell.losses);
            hits.extend(cell.hits.iter().flatten());
            train += cell.train / folds.len() as f64;
        }
        let rows: Vec<usize> = folds.iter().flat_map(|fold| &fold.test).copied().collect();
        let loss = self.mean(&rows, &losses);
        if !(loss + train).is_finite() {
            return Err(Error::data("the squared errors are not finite"));
        }
        Ok(Run {
            accuracy: self.truth.codes().map(|_| self.mean(&rows, &hits)),
            losses,
            loss,
            train,
        })
    }
}

/// Whether the figure is above 0 by this many standard errors.
pub(super) fn clear(estimate: Estimate, errors: f64) -> bool {
    estimate.value > errors * estimate.standard_error
}
