//! Fit on one part, choose on a second, and report once on a third.

use wellfit_core::split::Fold;
use wellfit_core::{CrossFit, Dataset, Encodes, Result, Rows, Supervised, check};

use super::space::Strategy;
use super::{Search, SearchReport};
use crate::evaluate::{Bench, score_all};
use crate::{Cv, HoldOut, Scores};

/// The result of [`Search::three_way`].
#[derive(Clone, Debug, PartialEq)]
pub struct ThreeWay<E> {
    /// The winning settings.
    pub estimator: E,
    /// Every candidate's scores on the second part.
    pub report: SearchReport,
    /// The winner's scores on the third part, after a fit on the first.
    pub test: Scores,
    /// The rows of the three parts.
    pub rows: [Vec<usize>; 3],
}

impl<E: Clone, S: Strategy + Clone> Search<E, S> {
    /// Fits every candidate on the first part of `split`, chooses by the scores on the second, and
    /// scores only the winner on the third. The split takes the place of the search's folds.
    ///
    /// ```
    /// use wellfit_core::{Dataset, Estimator, nalgebra::DMatrix};
    /// use wellfit_linear_models::Ridge;
    /// use wellfit_model_selection::{GridSearch, HoldOut, doubling_grid};
    /// use wellfit_preprocessing::PolynomialFeatures;
    ///
    /// let x = DMatrix::from_fn(50, 1, |row, _| row as f64 / 10.0);
    /// let y: Vec<f64> = x.iter().map(|x| x * x).collect();
    /// let search = GridSearch::new(PolynomialFeatures::new().then(Ridge::new()))
    ///     .axis("degree", 1..=2_usize, |p, degree| p.first.degree = degree)
    ///     .axis("lambda", doubling_grid(), |p, lambda| p.next.alpha = lambda);
    /// let found = search.three_way(Dataset::new(&x, &y), HoldOut::new([0.6, 0.2, 0.2]))?;
    /// assert_eq!(found.report.best().label(), "degree=2, lambda=0");
    /// assert!(found.test.mean() < 1e-12);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    pub fn three_way<X: Rows + ?Sized, Y: ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
        split: HoldOut<3>,
    ) -> Result<ThreeWay<E>>
    where
        E: CrossFit<X::Owned, Task: Encodes<Y>>,
    {
        check::setting(self.cv == Cv::default(), "cv", "set", "left alone for a three-way split")?;
        E::Task::with_encoded(data, |_, data| {
            data.check_supervised()?;
            let rows = split.rows(data.y.len(), E::Task::codes(data.y), data.groups)?;
            let scored_on = |part: usize| {
                Cv::given(vec![Fold { train: rows[0].clone(), test: rows[part].clone() }])
            };
            let (estimator, report) = self.clone().cv(scored_on(1)).select_encoded(data)?;
            let bench = Bench::<X, E::Task>::new(data, &scored_on(2))?;
            let (winner, metrics) =
                (std::slice::from_ref(&estimator), bench.metrics(&self.metrics)?);
            let test = score_all(&bench, winner, &metrics, self.train_scores)?.remove(0)?;
            Ok(ThreeWay { estimator, report, test, rows })
        })
    }
}
