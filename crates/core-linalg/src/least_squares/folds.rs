//! Least squares on the folds of a cross-validation, reading each row once.

use wellfit_core::split::Fold;
use wellfit_core::{AnyMatrix, Result};

use super::tall::{Tall, designs};
use super::{LeastSquares, MatrixProblem, Problem, Route};
use crate::{Gram, parallel};

/// The most folds whose Gram matrices are kept at once.
const MAX_SHARED: usize = 32;

/// Runs `job(0)` to `job(count - 1)`.
type Runner<'r> = &'r dyn Fn(usize, &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()>;

/// Takes a fold's index, and the problem on its training rows.
type Visitor<'v> = &'v (dyn Fn(usize, Result<LeastSquares<'_>>) -> Result<()> + Sync);

/// If the first folds hold out each row exactly once: the fold of each row, and their number.
fn partition(folds: &[Fold], n_rows: usize) -> Option<(Vec<u32>, usize)> {
    let (mut parts, mut left) = (vec![u32::MAX; n_rows], n_rows);
    for (fold, part) in folds.iter().zip(0..) {
        let fresh =
            fold.test.iter().all(|&row| std::mem::replace(&mut parts[row], part) == u32::MAX);
        let complete = fold.train.len() + fold.test.len() == n_rows
            && fold.train.is_sorted_by(|a, b| a < b)
            && fold.train.iter().all(|&row| parts[row] != part);
        if !(fresh && complete) {
            return None;
        }
        left -= fold.test.len();
        if left == 0 {
            return Some((parts, part as usize + 1));
        }
    }
    None
}

impl<'a, X: Into<AnyMatrix<'a>> + Copy> Problem<'a, X> {
    /// Visits the problem on each fold's training rows; `run` runs the jobs. Runs of folds that
    /// hold out each row once share their work, as in [`each_part`](Self::each_part).
    ///
    /// # Panics
    /// If a fold names a row that does not exist.
    pub fn each_fold(&self, folds: &[Fold], run: Runner<'_>, visit: Visitor<'_>) -> Result<()> {
        self.erased().visit_folds(folds, run, visit)
    }

    /// Visits the problem without each of `count` parts in turn; `parts` gives each row's.
    ///
    /// A fold's Gram matrix is the sum of the other parts' ones. Adding them, unlike subtracting
    /// one from the total, cancels no digits.
    pub fn each_part(
        &self,
        parts: &[u32],
        count: usize,
        run: Runner<'_>,
        visit: Visitor<'_>,
    ) -> Result<()> {
        self.erased().visit_parts(parts, count, run, visit)
    }
}

impl MatrixProblem<'_> {
    fn visit_folds(&self, folds: &[Fold], run: Runner<'_>, visit: Visitor<'_>) -> Result<()> {
        self.check().and(self.context.require_local())?;
        let mut first = 0;
        while let Some((parts, count)) = partition(&folds[first..], self.x.n_rows()) {
            self.each_part(&parts, count, run, &|k, solver| visit(first + k, solver))?;
            first += count;
        }
        run(folds.len() - first, &|k| {
            let mut weights = vec![0.0; self.x.n_rows()];
            folds[first + k].train.iter().for_each(|&row| weights[row] += self.weight(row));
            visit(first + k, LeastSquares::new(Problem { weights: Some(&weights), ..*self }))
        })
    }

    fn visit_parts(
        &self,
        parts: &[u32],
        count: usize,
        run: Runner<'_>,
        visit: Visitor<'_>,
    ) -> Result<()> {
        self.check().and(self.context.require_local())?;
        let (n, p) = (self.x.n_rows(), self.x.n_cols());
        wellfit_core::check::same_len("parts", n, parts.len())?;
        let weights =
            |part: usize, inside: bool| -> Vec<f64> {
                (0..n)
                    .map(|row| {
                        if (parts[row] as usize == part) == inside { self.weight(row) } else { 0.0 }
                    })
                    .collect()
            };
        let shares = count <= MAX_SHARED
            && count * p <= n.max(2048)
            && !self.is_wide()
            && !self.is_iterative();
        let shared = shares.then(|| designs(self)).transpose()?.map(|[x, y]| {
            let gram = |part: usize| Gram::new::<f64>(&[&x, &y], Some(&weights(part, true)));
            (parallel::map(count, n * p / count, gram), [x, y])
        });
        run(count, &|part| {
            let weights = weights(part, false);
            let problem = Problem { weights: Some(&weights), ..*self };
            let Some((grams, designs)) = shared.as_ref().filter(|_| !problem.is_wide()) else {
                return visit(part, LeastSquares::new(problem));
            };
            let mut gram = Gram { lower: grams[part].lower.map(|_| 0.0) };
            (0..count)
                .filter(|&other| other != part)
                .for_each(|other| gram.lower += &grams[other].lower);
            let tall =
                problem.check().and_then(|()| Tall::from_gram(problem, designs.clone(), gram));
            visit(part, tall.map(|tall| LeastSquares(Route::Tall(Box::new(tall)))))
        })
    }
}
