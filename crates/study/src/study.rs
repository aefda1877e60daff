//! The procedure: split, search, choose, test once, diagnose.

use std::collections::BTreeMap;

use wellfit_core::{
    Classification, Dataset, Encodes, Error, Fit, Labels, Limits, Observer, Predict, PredictProba,
    RealTargets, Regression, Response, Result, check, random,
};
use wellfit_data::{Column, Table, Value};
use wellfit_metrics::Metric;
use wellfit_model_selection::{Cv, HoldOut};

use crate::contest::{Contest, Data, Finalist, Outcome, Stage};
use crate::families::encoder;
use crate::target::task_of;
use crate::{
    Diagnose, Diagnosis, Entry, ModelKind, RowCounts, StudyModel, StudyResult, Summary, TaskKind,
    Verdict,
};

/// The fewest rows with a target that can be split and cross-validated.
const LEAST_ROWS: usize = 10;

/// The whole procedure, from a table and the name of its target to a tested model.
///
/// It leaves out rows without a target, sets test rows aside, and cross-validates each
/// [`ModelKind`] over its settings on the same folds. It refits the best on all training rows, and
/// scores that model once on the test rows. Last, it [diagnoses](Diagnose) the winner's settings on
/// the training rows, which changes no model. Text and yes/no targets are classes, and so are numbers
/// with two values or up to ten whole ones; other numbers are regression.
///
/// | Setting | Default |
/// |---|---|
/// | `model` | Every family that is quick enough for the table |
/// | `task` | Detected |
/// | `metric` | Log loss, or root mean squared error |
/// | `test_share` | 0.2 |
/// | `folds` | 10, or 5 from 2,000 training rows |
/// | `groups` | None: rows are independent |
/// | `diagnose` | `true` |
/// | `seed` | 0 |
///
/// An unknown or constant target, fewer than 10 rows, more than 1,000 classes, and infinite values
/// are errors. Rows are shuffled, so the test score of a time series says nothing of its future.
#[derive(Clone)]
pub struct Study<'a> {
    table: &'a Table,
    target: String,
    models: Vec<ModelKind>,
    task: Option<TaskKind>,
    metric: Option<Metric>,
    test_share: f64,
    folds: Option<usize>,
    groups: Option<String>,
    diagnose: bool,
    seed: u64,
    observer: Option<&'a dyn Observer>,
    limits: Limits,
}

impl<'a> Study<'a> {
    /// A study that predicts the column `target` from all others.
    pub fn new(table: &'a Table, target: &str) -> Self {
        Self {
            table,
            target: target.into(),
            models: Vec::new(),
            task: None,
            metric: None,
            test_share: 0.2,
            folds: None,
            groups: None,
            diagnose: true,
            seed: random::DEFAULT_SEED,
            observer: None,
            limits: Limits::default(),
        }
    }

    /// Tries only this family, and any others named by further calls.
    #[must_use]
    pub fn model(mut self, model: ModelKind) -> Self {
        self.models.push(model);
        self
    }

    /// Sets whether the target holds classes or numbers.
    #[must_use]
    pub fn task(self, task: TaskKind) -> Self {
        Self { task: Some(task), ..self }
    }

    /// Sets the score that picks the winner.
    #[must_use]
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    /// Sets the share of the rows that is set aside for the test.
    #[must_use]
    pub fn test_share(self, test_share: f64) -> Self {
        Self { test_share, ..self }
    }

    /// Sets the number of folds.
    #[must_use]
    pub fn folds(self, folds: usize) -> Self {
        Self { folds: Some(folds), ..self }
    }

    /// Keeps rows with the same value in this column, such as a patient's id, on one side of every
    /// split. The column is then no feature.
    #[must_use]
    pub fn groups(self, column: &str) -> Self {
        Self { groups: Some(column.into()), ..self }
    }

    /// Sets whether to diagnose the winner.
    #[must_use]
    pub fn diagnose(self, diagnose: bool) -> Self {
        Self { diagnose, ..self }
    }

    /// Sets the seed of all splits.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets who hears of progress and may cancel. Its stages are the families' names, then `refit`
    /// and `diagnosis`.
    #[must_use]
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        Self { observer: Some(observer), ..self }
    }

    /// Sets the largest requests allowed.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Runs the study.
    pub fn run(&self) -> Result<StudyResult> {
        check::fraction("test_share", self.test_share)?;
        let (features, target) = self.table.split_target(&self.target)?;
        let groups =
            self.groups.as_ref().map(|name| features.column(name).map(group_ids)).transpose()?;
        let features = features.without(&self.groups)?;
        let all = Dataset { groups: groups.as_deref(), ..Dataset::new(&features, &target) };
        let usable = self.usable_rows(&features, &target)?;
        let known = target.take(&usable);
        let task = task_of(&self.target, &known, self.task)?;
        let (classes, codes) =
            if task == TaskKind::Classification { Some(known.encode()?) } else { None }.unzip();
        let classes = classes.map_or(Vec::new(), |classes| classes.to_vec());

        let groups: Option<Vec<usize>> =
            all.groups.map(|ids| usable.iter().map(|&row| ids[row]).collect());
        let split = HoldOut::new([1.0 - self.test_share, self.test_share]).seed(self.seed);
        let [train_rows, test_rows] =
            (split.rows(usable.len(), codes.as_deref(), groups.as_deref())?)
                .map(|part| part.into_iter().map(|at| usable[at]).collect::<Vec<_>>());
        let train = all.subset(&train_rows)?;
        let train = train.dataset().limits(self.limits);
        let units = train.groups.map_or(train_rows.len(), |ids| {
            ids.iter().collect::<std::collections::BTreeSet<_>>().len()
        });
        let folds =
            self.folds.unwrap_or(if train_rows.len() < 2000 { 10 } else { 5 }.min(units.max(2)));

        let encoded = match task {
            TaskKind::Classification => encoder::<Classification>(self.seed).fit_dataset(train)?,
            TaskKind::Regression => encoder::<Regression>(self.seed).fit_dataset(train)?,
        };
        let metrics = self.metrics(task);
        let contest = Contest {
            train,
            cv: Cv::k_fold(folds).seed(self.seed),
            metrics: &metrics,
            seed: self.seed,
            n_features: encoded.outputs().len(),
            n_outputs: if classes.len() > 2 { classes.len() } else { 1 },
        };
        let (leaderboard, skipped, winner) = self.compete(task, contest)?;
        let stage = Stage::new("refit", self.observer);
        train.observer(&stage).context.report("refit", 0, 1, None)?;
        let pipeline = (winner.refit)(train.observer(&stage))?;
        let model = StudyModel { target: self.target.clone(), pipeline };
        let diagnosis = (self.diagnose)
            .then(|| self.diagnosis(&winner, all, [&train_rows, &test_rows], units))
            .transpose()?;
        let test = all.subset(&test_rows)?;
        let summary = Summary {
            target: self.target.clone(),
            rows: RowCounts {
                total: target.len(),
                without_target: target.len() - usable.len(),
                train: train_rows.len(),
                test: test_rows.len(),
            },
            test: test_scores(&model, test.dataset(), &known, &metrics)?,
            metrics: metrics.iter().map(Metric::to_string).collect(),
            dropped_columns: encoded
                .dropped()
                .map(|(name, reason)| (name.into(), reason.into()))
                .collect(),
            seed: self.seed,
            task,
            classes,
            folds,
            leaderboard,
            skipped,
            diagnosis,
        };
        Ok(StudyResult {
            model,
            summary,
            test_rows,
            test,
            search: winner.report,
            metric: metrics[0],
        })
    }

    /// Diagnoses the winner on the training rows, and confirms its remedy on the test rows.
    fn diagnosis(
        &self,
        winner: &Finalist,
        all: Data<'_>,
        [train, test]: [&[usize]; 2],
        units: usize,
    ) -> Result<Diagnosis> {
        let (rows, stage) =
            (all.subset(&[train, test].concat())?, Stage::new("diagnosis", self.observer));
        let plan =
            Diagnose::new().seed(self.seed).cv(Cv::k_fold(units.clamp(2, 5)).seed(self.seed));
        let plan = plan.confirm_on(train.len()..train.len() + test.len());
        let mut diagnosis =
            match (winner.diagnose)(&plan, rows.dataset().limits(self.limits).observer(&stage)) {
                Err(Error::Cancelled) => return Err(Error::Cancelled),
                // The model is sound and tested, and must not be lost for want of a diagnosis.
                Err(error) => {
                    Diagnosis::new(Verdict::Inconclusive, format!("The diagnosis failed: {error}."))
                }
                Ok(diagnosis) => diagnosis,
            };
        if !matches!(diagnosis.verdict, Verdict::NoSignal | Verdict::Leakage) {
            diagnosis.note_edges(&winner.report);
        }
        Ok(diagnosis)
    }

    /// The rows that have a target. Infinite values are refused here, while rows still have the
    /// numbers that the user knows.
    fn usable_rows(&self, features: &Table, target: &Column) -> Result<Vec<usize>> {
        let usable = target.present_rows();
        for (name, column) in features.columns().chain([(self.target.as_str(), target)]) {
            if let Column::Numeric(values) = column
                && let Some(&row) = usable.iter().find(|&&row| values[row].is_infinite())
            {
                return Err(Error::value(
                    row,
                    format_args!("{name:?}"),
                    "the value is infinite; correct it, or make it missing",
                ));
            }
        }
        if usable.len() < LEAST_ROWS {
            let (found, name) = (usable.len(), &self.target);
            return Err(Error::Data(format!(
                "a study needs {LEAST_ROWS} rows with a value of {name:?}, and the table has {found}"
            )));
        }
        Ok(usable)
    }

    fn metrics(&self, task: TaskKind) -> Vec<Metric> {
        let usual = match task {
            TaskKind::Classification => [Metric::LogLoss, Metric::Accuracy],
            TaskKind::Regression => [Metric::Rmse, Metric::Mae],
        };
        self.metric
            .into_iter()
            .chain(usual.into_iter().filter(|&metric| Some(metric) != self.metric))
            .collect()
    }

    /// The leaderboard, the families without an entry, and the winner.
    fn compete(
        &self,
        task: TaskKind,
        contest: Contest<'_>,
    ) -> Result<(Vec<Entry>, BTreeMap<String, String>, Finalist)> {
        let (mut ranked, mut skipped, mut failure) = (Vec::new(), BTreeMap::new(), None);
        for &kind in ModelKind::ALL
            .iter()
            .filter(|kind| self.models.is_empty() || self.models.contains(kind))
        {
            let stage = Stage::new(kind.name(), self.observer);
            let contest = Contest {
                train: contest.train.observer(&stage),
                cv: contest.cv.clone(),
                ..contest
            };
            let reason = match kind.search(task, &contest, !self.models.is_empty()) {
                Ok(Outcome::Searched(finalist)) => {
                    let scores = finalist.report.best_scores();
                    let entry = Entry::new(kind, &finalist.report, finalist.note.clone());
                    ranked.push((scores.cost(scores.mean()), entry, finalist));
                    continue;
                }
                Ok(Outcome::Skipped(reason)) => reason,
                Err(error @ (Error::Cancelled | Error::Setting { .. })) => return Err(error),
                Err(error) => failure.insert(error).to_string(),
            };
            skipped.insert(kind.to_string(), reason);
        }
        // A baseline that wins only because the real models failed is no result.
        if let Some(error) = failure
            .filter(|_| ranked.iter().all(|(_, entry, _)| entry.model == ModelKind::Baseline))
        {
            return Err(error);
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let leaderboard = ranked.iter().map(|(_, entry, _)| entry.clone()).collect();
        Ok((leaderboard, skipped, ranked.swap_remove(0).2))
    }
}

/// Rows without a group are each a group of their own.
fn group_ids(column: &Column) -> Vec<usize> {
    let text = column.to_text();
    let id = |(row, &code): (usize, &u32)| {
        if column.get(row) == Value::Missing { text.levels().len() + row } else { code as usize }
    };
    text.codes().iter().enumerate().map(id).collect()
}

/// The ranking metrics and the usual ones. One that these rows leave undefined is left out.
fn test_scores(
    model: &StudyModel,
    test: Data<'_>,
    known: &Column,
    ranking: &[Metric],
) -> Result<BTreeMap<String, f64>> {
    let predicted = model.predict(test.x)?;
    let all = |usual: &[Metric], score: &dyn Fn(&Metric) -> Result<f64>| {
        ranking
            .iter()
            .chain(usual)
            .filter_map(|metric| Some((metric.to_string(), score(metric).ok()?)))
            .collect()
    };
    if model.task() == TaskKind::Regression {
        let (truth, response) =
            (test.y.values()?, Response::from(predicted.values()?.into_owned()));
        return Ok(all(&[Metric::R2], &|metric| {
            metric.score::<Regression>(&truth, &response, None)
        }));
    }
    let (classes, _) = known.encode()?;
    let codes =
        |column: &Column| <Classification as Encodes<Column>>::encode_like(&classes, column);
    let probabilities = Some(model.predict_proba(test.x)?.over(&classes));
    let (truth, response) =
        (codes(test.y)?, Response { predictions: codes(&predicted)?, probabilities });
    Ok(all(&[Metric::BalancedAccuracy, Metric::RocAuc], &|metric| {
        metric.score::<Classification>(&truth, &response, None)
    }))
}
