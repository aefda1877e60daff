//! The ways to cut rows into folds.

use serde::Serialize;
use wellfit_core::split::{Fold, Plan};
use wellfit_core::{Error, Limits, Result, check, random};

#[derive(Clone, Debug, PartialEq, Serialize)]
enum Scheme {
    KFold(usize),
    Shuffle { test: f64 },
    LeaveOneOut,
    TimeSeries { folds: usize },
    Given(Vec<Fold>),
}

/// How to cut rows into folds. A number converts into that many shuffled folds.
///
/// Unless told otherwise, folds are shuffled, give each class its share (for a classifier), and
/// keep the groups of a [`Dataset`](wellfit_core::Dataset) whole.
///
/// ```
/// use wellfit_model_selection::Cv;
///
/// let splits = Cv::time_series(2).split(6, None, None)?;
/// assert_eq!((splits.fold(1).train, splits.fold(1).test), (vec![0, 1, 2, 3], vec![4, 5]));
/// assert_eq!(Cv::k_fold(10).repeats(3).split(100, None, None)?.len(), 30);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cv {
    scheme: Scheme,
    repeats: usize,
    seed: Option<u64>,
    shuffle: bool,
    stratify: bool,
    gap: usize,
}

impl Default for Cv {
    fn default() -> Self {
        Self::k_fold(5)
    }
}

impl From<usize> for Cv {
    fn from(k: usize) -> Self {
        Self::k_fold(k)
    }
}

impl Cv {
    fn of(scheme: Scheme) -> Self {
        Self { scheme, repeats: 1, seed: None, shuffle: true, stratify: true, gap: 0 }
    }

    /// `k` folds, so that each row is held out once.
    pub fn k_fold(k: usize) -> Self {
        Self::of(Scheme::KFold(k))
    }

    /// `splits` independent splits that each hold out the share `test` of the rows.
    pub fn shuffle_split(splits: usize, test: f64) -> Self {
        Self::of(Scheme::Shuffle { test }).repeats(splits)
    }

    /// One fold for each row, or for each group if there are groups.
    pub fn leave_one_out() -> Self {
        Self::of(Scheme::LeaveOneOut)
    }

    /// `folds` equal runs at the end of the rows, each scored by a fit on all rows before it.
    /// Rows must be in order of time, and without groups.
    pub fn time_series(folds: usize) -> Self {
        Self::of(Scheme::TimeSeries { folds })
    }

    /// Folds of your own. A row that is in both halves of one is an error.
    pub fn given(folds: Vec<Fold>) -> Self {
        Self::of(Scheme::Given(folds))
    }

    /// Repeats shuffled folds, each time with another shuffle.
    #[must_use]
    pub fn repeats(self, repeats: usize) -> Self {
        Self { repeats, ..self }
    }

    /// Sets the seed of shuffled folds.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Takes neighbouring rows for each fold.
    #[must_use]
    pub fn unshuffled(self) -> Self {
        Self { shuffle: false, ..self }
    }

    /// Deals rows without regard to their class.
    #[must_use]
    pub fn unstratified(self) -> Self {
        Self { stratify: false, ..self }
    }

    /// Leaves this many rows unused before each test run of a time series.
    #[must_use]
    pub fn gap(self, gap: usize) -> Self {
        Self { gap, ..self }
    }

    /// The folds of `n_rows` rows with these class codes and groups.
    pub fn split(
        &self,
        n_rows: usize,
        classes: Option<&[u32]>,
        groups: Option<&[usize]>,
    ) -> Result<Splits> {
        let random =
            self.shuffle && matches!(self.scheme, Scheme::KFold(_) | Scheme::Shuffle { .. });
        check::at_least("repeats", self.repeats, 1)?;
        check::setting(
            random || self.repeats == 1,
            "repeats",
            self.repeats,
            "1 for folds that are not shuffled",
        )?;
        check::setting(
            random || self.seed.is_none(),
            "seed",
            "set",
            "left alone for folds that are not shuffled",
        )?;
        let timed = matches!(self.scheme, Scheme::TimeSeries { .. });
        check::setting(
            timed || self.gap == 0,
            "gap",
            self.gap,
            "0 unless the folds are a time series",
        )?;
        Limits::default().check_matrix::<u32>("the repeated folds", self.repeats, n_rows)?;
        let dealt = |deal: &dyn Fn(Plan<'_>) -> Result<Vec<u32>>| -> Result<Vec<Vec<u32>>> {
            let seed = |repeat| {
                self.shuffle
                    .then(|| random::derive_seed(self.seed.unwrap_or(random::DEFAULT_SEED), repeat))
            };
            let classes = classes.filter(|_| self.stratify);
            (0..self.repeats as u64)
                .map(|repeat| deal(Plan { n_rows, classes, groups, seed: seed(repeat) }))
                .collect()
        };
        let (layout, per_repeat) = match self.scheme {
            Scheme::KFold(k) => {
                (Layout::Parts { parts: dealt(&|plan| plan.folds(k))?, first: 0 }, k)
            }
            Scheme::Shuffle { test } => {
                check::fraction("test", test)?;
                (
                    Layout::Parts {
                        parts: dealt(&|plan| plan.parts(&[1.0 - test, test]))?,
                        first: 1,
                    },
                    1,
                )
            }
            Scheme::LeaveOneOut => {
                let rows: Vec<usize> = (0..n_rows).collect();
                let (units, parts) = wellfit_core::Classes::encode(groups.unwrap_or(&rows));
                check::same_len("groups", n_rows, parts.len())?;
                check::at_least("the number of rows or groups", units.len(), 2)?;
                (Layout::Parts { parts: vec![parts], first: 0 }, units.len())
            }
            Scheme::TimeSeries { folds } => {
                check::at_least("folds", folds, 1)?;
                check::setting(groups.is_none(), "groups", "set", "absent for a time series")?;
                let size = n_rows / folds.saturating_add(1);
                if size == 0 || n_rows - folds * size <= self.gap {
                    return Err(Error::Data(format!(
                        "{n_rows} rows are too few for {folds} folds and a gap of {}",
                        self.gap
                    )));
                }
                (Layout::Runs { start: n_rows - folds * size, size, gap: self.gap }, folds)
            }
            Scheme::Given(ref folds) => {
                check::at_least("the number of folds", folds.len(), 1)?;
                folds
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, fold)| check_fold(index, fold, n_rows))?;
                (Layout::Given(folds.clone()), folds.len())
            }
        };
        Ok(Splits { layout, per_repeat, repeats: self.repeats })
    }
}

fn check_fold(index: usize, Fold { train, test }: &Fold, n_rows: usize) -> Result<()> {
    let mut trains = vec![false; n_rows];
    let problem = if train.is_empty() || test.is_empty() {
        "has an empty half"
    } else if train.iter().chain(test).any(|&row| row >= n_rows) {
        "names a row that does not exist"
    } else {
        train.iter().for_each(|&row| trains[row] = true);
        if !test.iter().any(|&row| trains[row]) {
            return Ok(());
        }
        "scores a row that it also fits on"
    };
    Err(Error::Data(format!("fold {index} {problem}")))
}

#[derive(Clone, Debug)]
enum Layout {
    /// Each repetition's part for every row; folds hold out the parts from `first` on.
    Parts {
        parts: Vec<Vec<u32>>,
        first: u32,
    },
    Runs {
        start: usize,
        size: usize,
        gap: usize,
    },
    Given(Vec<Fold>),
}

/// The folds of one data set. Each is made when asked for, so that many take little memory.
#[derive(Clone, Debug)]
pub struct Splits {
    layout: Layout,
    per_repeat: usize,
    repeats: usize,
}

impl Splits {
    /// Folds that were cut from checked ones.
    pub(crate) fn given(folds: Vec<Fold>) -> Self {
        Self { per_repeat: folds.len(), repeats: 1, layout: Layout::Given(folds) }
    }

    /// The number of folds, over all repetitions.
    #[expect(clippy::len_without_is_empty, reason = "there is always a fold")]
    pub fn len(&self) -> usize {
        self.per_repeat * self.repeats
    }

    /// The number of folds in one repetition.
    pub fn per_repeat(&self) -> usize {
        self.per_repeat
    }

    /// One fold.
    ///
    /// # Panics
    /// If there are not that many.
    pub fn fold(&self, index: usize) -> Fold {
        assert!(index < self.len());
        match self.layout {
            Layout::Parts { ref parts, first } => Fold::leaving_out(
                &parts[index / self.per_repeat],
                first + (index % self.per_repeat) as u32,
            ),
            Layout::Runs { start, size, gap } => {
                let from = start + index * size;
                Fold { train: (0..from - gap).collect(), test: (from..from + size).collect() }
            }
            Layout::Given(ref folds) => folds[index].clone(),
        }
    }

    /// Every fold.
    pub fn iter(&self) -> impl Iterator<Item = Fold> {
        (0..self.len()).map(|index| self.fold(index))
    }
}
