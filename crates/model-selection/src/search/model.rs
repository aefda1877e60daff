//! A fitted search.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    DecisionFunction, Predict, PredictProba, PredictRow, Probabilities, Result, Saved, Scratch,
    check,
};

use super::SearchReport;

/// The winner of a search, refitted on all rows. It dereferences to that model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchModel<M> {
    /// The refitted model.
    pub model: M,
    /// Every candidate's settings and scores.
    pub report: SearchReport,
}

impl<M> std::ops::Deref for SearchModel<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.model
    }
}

impl<X: ?Sized, M: Predict<X>> Predict<X> for SearchModel<M> {
    type Output = M::Output;

    fn predict(&self, x: &X) -> Result<M::Output> {
        self.model.predict(x)
    }
}

impl<X: ?Sized, M: PredictProba<X>> PredictProba<X> for SearchModel<M> {
    type Label = M::Label;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<M::Label>> {
        self.model.predict_proba(x)
    }
}

impl<X: ?Sized, M: DecisionFunction<X>> DecisionFunction<X> for SearchModel<M> {
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        self.model.decision_function(x)
    }
}

impl<R: ?Sized, M: PredictRow<R>> PredictRow<R> for SearchModel<M> {
    type Value<'a>
        = M::Value<'a>
    where
        M: 'a;

    fn predict_row<'a>(&'a self, row: &R, scratch: &mut Scratch) -> Result<M::Value<'a>> {
        self.model.predict_row(row, scratch)
    }
}

impl<M: Saved> Saved for SearchModel<M> {
    fn tag() -> String {
        format!("search({})", M::tag())
    }

    fn validate(&self) -> Result<()> {
        let winner = self.report.candidates.get(self.report.best);
        check::invariant(
            winner.is_some_and(|winner| winner.scores.is_ok()),
            "its search has no winner",
        )?;
        self.model.validate()
    }
}
