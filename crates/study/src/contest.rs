//! One family's search, and the means to refit its winner.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use wellfit_core::{Complexity, CrossFit, Dataset, Encodes, Fit, Observer, Progress, Result};
use wellfit_data::{Column, Table};
use wellfit_metrics::Metric;
use wellfit_model_selection::{Cv, GridSearch, SearchReport};

use crate::model::Pipeline;
use crate::{Diagnose, Diagnosis};

pub(crate) type Data<'a> = Dataset<'a, Table, Column>;

/// What every family is judged on: the same rows, folds and metrics.
pub(crate) struct Contest<'a> {
    pub(crate) train: Data<'a>,
    pub(crate) cv: Cv,
    pub(crate) metrics: &'a [Metric],
    pub(crate) seed: u64,
    /// The columns that the encoder makes.
    pub(crate) n_features: usize,
    /// 1 for numbers or two classes, and else the number of classes.
    pub(crate) n_outputs: usize,
}

/// A family's search, and what can be done with its best settings.
pub(crate) struct Finalist {
    pub(crate) report: SearchReport,
    pub(crate) refit: Box<dyn Fn(Data<'_>) -> Result<Pipeline>>,
    pub(crate) diagnose: Box<dyn Fn(&Diagnose, Data<'_>) -> Result<Diagnosis>>,
    /// How the model departs from what the family's name says.
    pub(crate) note: Option<String>,
}

pub(crate) enum Outcome {
    Searched(Finalist),
    /// Why the family was not tried.
    Skipped(String),
}

impl Outcome {
    pub(crate) fn too_slow() -> Self {
        Self::Skipped("it would be slow on this table; ask for it by name to try it".into())
    }

    pub(crate) fn noting(mut self, text: String) -> Self {
        if let Self::Searched(finalist) = &mut self {
            finalist.note = Some(text);
        }
        self
    }
}

impl Contest<'_> {
    pub(crate) fn search<E>(&self, search: GridSearch<E>) -> Result<Outcome>
    where
        E: Clone + CrossFit<Table, Task: Encodes<Column>> + Fit<Table, Column> + 'static,
        E: Complexity + PartialEq,
        Pipeline: From<<E as Fit<Table, Column>>::Model>,
    {
        let search =
            search.cv(self.cv.clone()).metrics(self.metrics.iter().copied()).train_scores(true);
        let (best, report) = search.select(self.train)?;
        let same = best.clone();
        Ok(Outcome::Searched(Finalist {
            report,
            refit: Box::new(move |data| {
                Ok(<E as Fit<Table, Column>>::fit_dataset(&best, data)?.into())
            }),
            diagnose: Box::new(move |plan, data| plan.run(&same, data)),
            note: None,
        }))
    }
}

/// Reports everything inside one stage as that stage, counted in cross-validation fits.
pub(crate) struct Stage<'a> {
    name: &'a str,
    observer: Option<&'a dyn Observer>,
    done: AtomicUsize,
    total: AtomicUsize,
}

impl<'a> Stage<'a> {
    pub(crate) fn new(name: &'a str, observer: Option<&'a dyn Observer>) -> Self {
        Self { name, observer, done: AtomicUsize::new(0), total: AtomicUsize::new(1) }
    }
}

impl Observer for Stage<'_> {
    fn observe(&self, progress: Progress<'_>) -> ControlFlow<()> {
        if progress.stage == "cross-validation" {
            if progress.done == 0 {
                self.done.store(0, Ordering::Relaxed);
            }
            self.done.fetch_max(progress.done, Ordering::Relaxed);
            self.total.store(progress.total, Ordering::Relaxed);
        }
        let (done, total) = (self.done.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed));
        let progress = Progress { stage: self.name, done, total, loss: None };
        self.observer.map_or(ControlFlow::Continue(()), |observer| observer.observe(progress))
    }
}
