//! Why a model falls short, and what helps.

mod baselines;
mod columns;
mod examine;
mod findings;
mod forecast;
mod growth;
mod lab;
mod pool;
mod remedies;
mod result;
mod rules;
mod words;

use wellfit_core::split::Fold;
use wellfit_core::{
    Complexity, CrossFit, Dataset, Encodes, Error, Result, Rows, Supervised, check, random,
};
use wellfit_model_selection::{Columns, Cv, growing_order};

use lab::{Lab, Truth};
use pool::Variants;
pub use result::{
    Confirmation, Diagnosis, Evidence, Finding, FindingKind, Forecast, GrowthPoint, Interval,
    MoreRows, Performance, Remedy, RemedyKind, Trial, Verdict,
};

/// Once the folds have held out this many rows, further ones add more time than precision.
const ENOUGH_HELD_OUT: usize = 8000;

/// The columns of a sparse matrix that the baselines and the column checks see.
const SPARSE_COLUMNS: usize = 500;

/// The most values, counted once for each class past two, that the default `max_rows` allows.
const MAX_VALUES: usize = 4_000_000;

/// Says why a regressor, classifier or pipeline falls short, and tries the remedies.
///
/// It cross-validates the estimator beside constant, linear and boosted baselines, tries changes
/// to it on the same folds, and confirms the best one on rows that were set aside. Errors are root
/// mean squared errors: of the predictions, or for classes of the probabilities. [`Verdict`] has
/// the rules.
///
/// | Setting | Default |
/// |---|---|
/// | `cv` | 6 folds, of which the last is set aside to confirm; 5 with `confirm_on` |
/// | `confirm_on` | That last fold |
/// | `budget` | 20 remedies; 0 tries none, which weakens the verdict |
/// | `max_rows` | 40,000, or down to 2,000 for many columns or classes |
/// | `seed` | 0 |
///
/// It cross-validates each remedy, a few settings of each baseline, and four smaller sizes.
/// Folds are fitted until 8,000 rows have been held out, and at least two. Weights and groups enter
/// the fits, the errors and their intervals. A fit that ends in [`Error::NotConverged`] is a verdict;
/// any other failure of the estimator itself is an error.
///
/// ```
/// use wellfit_core::nalgebra::DMatrix;
/// use wellfit_linear_models::LinearRegression;
/// use wellfit_study::{Verdict, diagnose};
///
/// let x = DMatrix::from_fn(120, 1, |row, _| row as f64 / 30.0);
/// let y: Vec<f64> = x.iter().map(|x| x * x).collect();
/// let diagnosis = diagnose(&LinearRegression::new(), &x, &y)?;
/// assert_eq!(diagnosis.verdict, Verdict::HighBias);
/// assert!(diagnosis.remedies[0].change.contains("squares"));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnose {
    /// The folds.
    pub cv: Option<Cv>,
    /// The rows that confirm the best remedy, and have no other part.
    pub confirm_on: Option<Vec<usize>>,
    /// The most remedies to try.
    pub budget: usize,
    /// The most rows to diagnose on; more are sampled down to it.
    pub max_rows: Option<usize>,
    /// The seed of the default folds, the samples and the baselines.
    pub seed: u64,
}

impl Default for Diagnose {
    fn default() -> Self {
        Self { cv: None, confirm_on: None, budget: 20, max_rows: None, seed: random::DEFAULT_SEED }
    }
}

impl Diagnose {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { budget: usize, seed: u64 }

    /// Sets the folds, or their number. With `confirm_on`, they cut the other rows.
    #[must_use]
    pub fn cv(self, cv: impl Into<Cv>) -> Self {
        Self { cv: Some(cv.into()), ..self }
    }

    /// Sets the rows that confirm the best remedy.
    #[must_use]
    pub fn confirm_on(self, rows: impl IntoIterator<Item = usize>) -> Self {
        Self { confirm_on: Some(rows.into_iter().collect()), ..self }
    }

    /// Sets the most rows to diagnose on; at least 10.
    #[must_use]
    pub fn max_rows(self, rows: usize) -> Self {
        Self { max_rows: Some(rows), ..self }
    }

    /// Diagnoses `estimator` on `data`.
    pub fn run<X: Rows<Owned: Columns> + ?Sized, Y: ?Sized, E>(
        &self,
        estimator: &E,
        data: Dataset<'_, X, Y>,
    ) -> Result<Diagnosis>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>> + Complexity + Clone + PartialEq,
    {
        E::Task::with_encoded(data, |_, data| {
            data.check_supervised()?;
            let unused = data.validation.is_none();
            check::setting(unused, "validation", "set", "absent; use `confirm_on` for such rows")?;
            let cols = seen_columns(&data.x.take_rows(&sample_of(data.y.len())));
            let codes = E::Task::codes(data.y);
            let plan = self.plan(data.y.len(), cols.len(), codes, data.groups, data.weights)?;
            let rows = data.subset(&plan.rows)?;
            let lab = Lab::new(
                Truth::new::<E::Task>(&rows.y),
                rows.x.to_table(&cols)?,
                (rows.weights, rows.groups),
                plan,
                data.context,
                self.seed,
            );
            let mut subject = Variants::new(rows.x, cols, rows.y, vec![estimator.clone()]);
            examine::examine(&lab, &mut subject, self.budget)
        })
    }

    fn plan(
        &self,
        n_rows: usize,
        n_cols: usize,
        classes: Option<&[u32]>,
        groups: Option<&[usize]>,
        weights: Option<&[f64]>,
    ) -> Result<Plan> {
        let mut aside = vec![false; n_rows];
        for &row in self.confirm_on.iter().flatten() {
            *aside
                .get_mut(row)
                .ok_or_else(|| Error::Data(format!("row {row} is not among {n_rows} rows")))? =
                true;
        }
        let counts = |row: &usize| weights.is_none_or(|weights| weights[*row] > 0.0);
        let cut: Vec<usize> = (0..n_rows).filter(|&row| !aside[row]).collect();
        let usual = if self.confirm_on.is_some() { 5 } else { 6 };
        let cv = self.cv.clone().unwrap_or_else(|| Cv::k_fold(usual).seed(self.seed));
        let (own_classes, own_groups) =
            (classes.map(|c| c.take_rows(&cut)), groups.map(|g| g.take_rows(&cut)));
        let splits = cv.split(cut.len(), own_classes.as_deref(), own_groups.as_deref())?;
        let n_folds = splits.len() - usize::from(self.confirm_on.is_none());
        if self.confirm_on.is_none() {
            splits.fold(n_folds).test.iter().for_each(|&row| aside[row] = true);
        }

        let n_classes =
            classes.and_then(|codes| codes.iter().max()).map_or(0, |&last| last as usize + 1);
        let width = n_cols.max(1) * if n_classes > 2 { n_classes } else { 1 };
        let most = self.max_rows.unwrap_or((MAX_VALUES / width).clamp(2000, 40_000));
        check::at_least("max_rows", most, 10)?;
        let sample = |side: bool, most: usize| {
            let all: Vec<usize> =
                (0..n_rows).filter(|&row| aside[row] == side).filter(counts).collect();
            let mut kept = growing_order(&all, classes, groups, self.seed);
            kept.truncate(most);
            kept.sort_unstable();
            (kept, all.len())
        };
        let ((working, available), (confirming, _)) =
            (sample(false, most), sample(true, ENOUGH_HELD_OUT));

        let mut place = vec![None; n_rows];
        working.iter().enumerate().for_each(|(at, &row)| place[row] = Some(at));
        let kept =
            |rows: Vec<usize>| rows.into_iter().filter_map(|at| place[cut[at]]).collect::<Vec<_>>();
        let mut folds: Vec<Fold> = Vec::new();
        // The last folds of a time series have the most rows.
        for Fold { train, test } in (0..n_folds).rev().map(|index| splits.fold(index)) {
            let fold = Fold { train: kept(train), test: kept(test) };
            folds.extend((!fold.train.is_empty() && !fold.test.is_empty()).then_some(fold));
            if folds.len() >= 2
                && folds.iter().map(|f| f.test.len()).sum::<usize>() >= ENOUGH_HELD_OUT
            {
                break;
            }
        }
        check::at_least("the number of folds besides the confirming rows", folds.len(), 1)?;
        Ok(Plan {
            n_working: working.len(),
            rows: [working, confirming].concat(),
            available,
            folds,
        })
    }
}

/// Which rows a diagnosis uses, and for what.
struct Plan {
    /// The working rows, and then the confirming ones. All else counts within this list.
    rows: Vec<usize>,
    n_working: usize,
    /// The working rows that there would be without `max_rows`.
    available: usize,
    folds: Vec<Fold>,
}

/// Up to about 2,000 rows at even distances.
fn sample_of(n_rows: usize) -> Vec<usize> {
    (0..n_rows).step_by(n_rows.div_ceil(2000).max(1)).collect()
}

/// All columns, or the fullest of a sparse matrix.
fn seen_columns(x: &impl Columns) -> Vec<usize> {
    let mut cols: Vec<usize> = (0..x.column_names().len()).collect();
    if let Some(stored) = x.stored() {
        cols.sort_by_key(|&col| std::cmp::Reverse(stored[col]));
        cols.truncate(SPARSE_COLUMNS);
        cols.sort_unstable();
    }
    cols
}

/// Diagnoses `estimator` with the default settings of [`Diagnose`].
pub fn diagnose<X: Rows<Owned: Columns> + ?Sized, Y: ?Sized, E>(
    estimator: &E,
    x: &X,
    y: &Y,
) -> Result<Diagnosis>
where
    E: CrossFit<X::Owned, Task: Encodes<Y>> + Complexity + Clone + PartialEq,
{
    Diagnose::new().run(estimator, Dataset::new(x, y))
}
