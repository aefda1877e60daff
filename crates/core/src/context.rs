//! What a fit runs in: its observer, its limits and its collective.

use std::fmt::{self, Display};
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use crate::{AnyMatrix, Collective, Error, Ledger, Local, Result, Schema};

/// How far a long job has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress<'a> {
    /// What is running, such as `"logistic regression"`.
    pub stage: &'a str,
    /// The steps finished.
    pub done: usize,
    /// The most steps there can be.
    pub total: usize,
    /// The current loss, if the stage has one.
    pub loss: Option<f64>,
}

/// Hears of progress, from any thread, and cancels the job by returning `Break`.
pub trait Observer: Sync {
    /// Called after each step.
    fn observe(&self, progress: Progress<'_>) -> ControlFlow<()>;
}

impl<C: Fn(Progress<'_>) -> ControlFlow<()> + Sync> Observer for C {
    fn observe(&self, progress: Progress<'_>) -> ControlFlow<()> {
        self(progress)
    }
}

/// Why an iterative fit stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StopReason {
    /// It met its tolerance.
    Converged,
    /// It ran all the iterations that it was allowed.
    BudgetSpent,
    /// No step could lower the objective any further.
    Stalled,
    /// The objective grew without bound, most likely because the learning rate is too large.
    Diverged,
}

/// Sizes past which a request is refused before any work is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// The largest single matrix or file, in bytes. The default is 16 GB.
    pub max_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_bytes: 16_000_000_000 }
    }
}

impl Limits {
    /// Checks that `what`, which needs this many bytes, is allowed.
    pub fn check(&self, what: impl Display, needed: f64) -> Result<()> {
        if needed <= self.max_bytes as f64 {
            return Ok(());
        }
        Err(Error::Limit { what: what.to_string(), needed, allowed: self.max_bytes })
    }

    /// Checks that a matrix of `T` with this shape is allowed.
    pub fn check_matrix<T>(&self, what: &str, rows: usize, cols: usize) -> Result<()> {
        let needed = rows as f64 * cols as f64 * size_of::<T>() as f64;
        self.check(format_args!("{what} ({rows} by {cols})"), needed)
    }
}

/// Everything about a fit that is neither data nor a setting.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Hears of progress.
    pub observer: Option<&'a dyn Observer>,
    /// The largest requests allowed.
    pub limits: Limits,
    /// The processes that share the fit.
    pub collective: &'a dyn Collective,
    /// What shares out a search, and remembers its results.
    pub ledger: Option<&'a dyn Ledger>,
    /// Whether the next step of the pipeline takes categories and missing values as they are.
    /// [`Chain`](crate::Chain) sets it, so that an encoder can leave them alone.
    pub native_consumer: bool,
    /// Whether the rest of the pipeline takes sparse features. [`Chain`](crate::Chain) sets it.
    pub sparse_consumer: bool,
}

impl Default for Context<'_> {
    fn default() -> Self {
        let limits = Limits::default();
        Self {
            observer: None,
            limits,
            collective: &Local,
            ledger: None,
            native_consumer: false,
            sparse_consumer: false,
        }
    }
}

impl fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("limits", &self.limits).finish_non_exhaustive()
    }
}

impl Context<'_> {
    /// Tells the observer of a step, and returns [`Error::Cancelled`] if it says to stop.
    pub fn report(&self, stage: &str, done: usize, total: usize, loss: Option<f64>) -> Result<()> {
        match self.observer.map(|o| o.observe(Progress { stage, done, total, loss })) {
            Some(ControlFlow::Break(())) => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }

    /// Checks that all processes hold rows of one kind.
    pub fn check_alike(&self, x: AnyMatrix<'_>, schema: &Schema, weighted: bool) -> Result<()> {
        let kind = (schema, x.precision(), x.is_sparse(), weighted);
        self.collective.same("columns, categories, type of matrix or use of weights", &kind)
    }

    /// Refuses a collective of several processes, for a fit that would see only its own rows.
    pub fn require_local(&self) -> Result<()> {
        let size = self.collective.size();
        crate::check::setting(size == 1, "collective size", size, "1 for this estimator")
    }
}
