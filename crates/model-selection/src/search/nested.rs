//! Scoring a whole search on rows that it never saw.

use wellfit_core::{CrossFit, Dataset, Encodes, Fit, Respond, Result, Rows};

use super::space::Strategy;
use super::{CandidateReport, Search};
use crate::evaluate::{Bench, collect, in_fold};
use crate::{Cv, Scores};

/// The result of nested cross-validation.
#[derive(Clone, Debug, PartialEq)]
pub struct NestedReport {
    /// The scores on the outer folds: an estimate, without the optimism of choosing, of how well
    /// the search's winner does on new rows.
    pub scores: Scores,
    /// The winner inside each outer fold, with its inner scores.
    pub winners: Vec<CandidateReport>,
}

impl<E: Clone, S: Strategy> Search<E, S> {
    /// Runs the search inside each fold of `outer`, and scores its winner on the held-out rows.
    ///
    /// Cross-validating the search gives the same scores, without the winners.
    pub fn nested<X: Rows + ?Sized, Y: ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
        outer: impl Into<Cv>,
    ) -> Result<NestedReport>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        E::Task::with_encoded(data, |_, data| {
            let bench = Bench::<X, E::Task>::new(data, &outer.into())?;
            let metrics = bench.metrics(&self.metrics)?;
            let held = data.validation.map(|held| held.x.as_owned());
            let (mut winners, mut scores) = (Vec::new(), Vec::new());
            for (index, fold) in bench.splits.iter().enumerate() {
                let rows = data.subset(&fold.train)?;
                let train = rows.like(data, held.as_deref());
                let (best, report) = self.select_encoded::<X::Owned>(train)?;
                let model =
                    Fit::fit_dataset(&best, train).map_err(|error| in_fold(error, index))?;
                let response =
                    model.respond(&data.x.take_rows(&fold.test), bench.request(&metrics, false))?;
                scores
                    .push(bench.score(&metrics, &fold.test, &response).map(|scores| vec![scores]));
                winners.push(report.best().clone());
            }
            Ok(NestedReport { scores: collect(&metrics, scores)?, winners })
        })
    }
}
