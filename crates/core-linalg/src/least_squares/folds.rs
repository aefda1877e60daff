//! Least squares on the folds of a cross-validation, reading each row once.

use wellfit_core::Result;
use wellfit_core::split::Fold;

use super::tall::{Tall, designs};
use super::{LeastSquares, Problem, Route};
use crate::{Gram, parallel};

/// The most folds whose Gram matrices are kept at once.
const MAX_SHARED: usize = 32;

/// Runs `job(0)` to `job(count - 1)`.
type Runner<'r> = &'r dyn Fn(usize, &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()>;

impl Problem<'_> {
    /// The weights with every row outside `rows` set to 0.
    fn restricted(&self, rows: &[usize]) -> Vec<f64> {
        let mut weights = vec![0.0; self.x.n_rows()];
        rows.iter().for_each(|&row| weights[row] += self.weight(row));
        weights
    }

    /// How many of the first folds hold out each row exactly once, if some do.
    fn partition(&self, folds: &[Fold]) -> Option<usize> {
        let n = self.x.n_rows();
        let (mut held, mut left) = (vec![usize::MAX; n], n);
        for (index, fold) in folds.iter().enumerate().take(MAX_SHARED) {
            let fresh =
                fold.test.iter().all(|&row| std::mem::replace(&mut held[row], index) == usize::MAX);
            let complete = fold.train.len() + fold.test.len() == n
                && fold.train.is_sorted_by(|a, b| a < b)
                && fold.train.iter().all(|&row| held[row] != index);
            if !(fresh && complete) {
                return None;
            }
            left -= fold.test.len();
            if left == 0 {
                return Some(index + 1);
            }
        }
        None
    }

    /// Hands `visit` each fold's index and the problem on its training rows. `run` runs the jobs.
    ///
    /// Where folds hold out each row once, a fold's Gram matrix is the sum of the other folds'
    /// held-out ones. Adding them, unlike subtracting one from the total, cancels no digits.
    ///
    /// # Panics
    /// If a fold names a row that does not exist.
    pub fn each_fold(
        &self,
        folds: &[Fold],
        run: Runner<'_>,
        visit: &(dyn Fn(usize, Result<LeastSquares<'_>>) -> Result<()> + Sync),
    ) -> Result<()> {
        self.check()?;
        self.context.require_local()?;
        let (n, p) = (self.x.n_rows(), self.x.n_cols());
        let mut first = 0;
        while let Some(count) =
            self.partition(&folds[first..]).filter(|count| count * p <= n.max(2048))
        {
            if self.is_wide() {
                break;
            }
            let (group, [x, y]) = (&folds[first..first + count], designs(self)?);
            let held_out =
                |k: usize| Gram::new::<f64>(&[&x, &y], Some(&self.restricted(&group[k].test)));
            let grams = parallel::map(count, n * p / count, held_out);
            run(count, &|k| {
                let weights = self.restricted(&group[k].train);
                let problem = Problem { weights: Some(&weights), ..*self };
                if problem.is_wide() {
                    return visit(first + k, LeastSquares::new(problem));
                }
                let mut gram = Gram { lower: grams[k].lower.map(|_| 0.0) };
                (0..count)
                    .filter(|&other| other != k)
                    .for_each(|other| gram.lower += &grams[other].lower);
                let tall = Tall::from_gram(problem, [x.clone(), y.clone()], gram);
                visit(first + k, tall.map(|tall| LeastSquares(Route::Tall(Box::new(tall)))))
            })?;
            first += count;
        }
        run(folds.len() - first, &|k| {
            let weights = self.restricted(&folds[first + k].train);
            visit(first + k, LeastSquares::new(Problem { weights: Some(&weights), ..*self }))
        })
    }
}
