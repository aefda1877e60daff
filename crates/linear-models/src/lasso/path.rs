//! The fits along a falling sequence of penalties.

use serde::{Deserialize, Serialize};
use wellfit_core::{Dataset, Features, Result, Schema, Values, check};
use wellfit_core_linalg::MatrixProblem;

use super::solver::{Solver, designs};
use super::{ElasticNet, GRAM_FOR_PATH};
use crate::IterativeModel;
use crate::problem::with_problem;

/// The penalties of a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Alphas {
    /// Evenly spaced in logarithm, down from the least penalty that keeps no column.
    Grid {
        /// How many; from 1 to 100,000, and 100 by default.
        count: usize,
        /// The last over the first; between 0 and 1, and `1e-3` by default.
        ratio: f64,
    },
    /// These, each above 0. They are fitted from the largest down.
    Given(Vec<f64>),
}

impl Default for Alphas {
    fn default() -> Self {
        Self::Grid { count: 100, ratio: 1e-3 }
    }
}

impl Alphas {
    pub(super) fn falling(&self, solver: &Solver<'_>, l1_ratio: f64) -> Result<Vec<f64>> {
        match *self {
            Self::Grid { count, ratio } => {
                check::setting(
                    (1..=100_000).contains(&count),
                    "count",
                    count,
                    "from 1 to 100,000",
                )?;
                check::fraction("ratio", ratio)?;
                let allowed = "above 0, unless the alphas are given";
                check::setting(l1_ratio > 0.0, "l1_ratio", l1_ratio, allowed)?;
                // Where no column explains anything, every penalty gives the same fit.
                let first =
                    Some(solver.largest_alpha() / l1_ratio).filter(|&a| a > 0.0).unwrap_or(1.0);
                let share = |k: usize| k as f64 / (count - 1).max(1) as f64;
                Ok((0..count).map(|k| first * ratio.powf(share(k))).collect())
            }
            Self::Given(ref alphas) => {
                check::at_least("the number of alphas", alphas.len(), 1)?;
                alphas.iter().try_for_each(|&alpha| check::positive("alphas", alpha))?;
                let mut alphas = alphas.clone();
                alphas.sort_by(|a, b| b.total_cmp(a));
                Ok(alphas)
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Stop {
    kept: Vec<(usize, f64)>,
    intercept: f64,
    sweeps: usize,
    gap: f64,
}

/// The fits of [`ElasticNet::path`]. It stores only the coefficients that are not 0.
#[derive(Clone, Debug, PartialEq)]
pub struct RegularizationPath {
    inputs: Schema,
    alphas: Vec<f64>,
    stops: Vec<Stop>,
}

impl RegularizationPath {
    /// The penalties, from the largest down.
    pub fn alphas(&self) -> &[f64] {
        &self.alphas
    }

    /// For each penalty, the index and coefficient of each column that it keeps.
    pub fn kept(&self) -> impl Iterator<Item = &[(usize, f64)]> {
        self.stops.iter().map(|stop| stop.kept.as_slice())
    }

    /// The model of each penalty.
    pub fn models(&self) -> impl Iterator<Item = IterativeModel> {
        self.stops.iter().map(|Stop { kept, intercept, sweeps, gap }| {
            let mut parameters = vec![0.0; self.inputs.len()];
            kept.iter().for_each(|&(col, beta)| parameters[col] = beta);
            parameters.push(*intercept);
            IterativeModel::new(&self.inputs, parameters, *sweeps, Some(*gap))
        })
    }
}

impl ElasticNet {
    /// Fits each of `alphas` in place of `alpha`, each starting where the last one ended.
    ///
    /// ```
    /// use wellfit_core::{Dataset, nalgebra::dmatrix};
    /// use wellfit_linear_models::{Alphas, Lasso};
    ///
    /// let (x, y) = (dmatrix![1.0, 0.0; 2.0, 1.0; 3.0, 0.0; 4.0, 1.0], [1.0, 3.0, 3.0, 5.0]);
    /// let path = Lasso::new().path(Dataset::new(&x, &y), &Alphas::Grid { count: 3, ratio: 0.1 })?;
    /// assert_eq!(path.kept().map(<[_]>::len).collect::<Vec<_>>(), [0, 1, 2]);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    pub fn path<X: Features + ?Sized, Y: Values + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
        alphas: &Alphas,
    ) -> Result<RegularizationPath> {
        with_problem(data, self.intercept, |problem| self.trace(problem, alphas))
    }

    fn trace(&self, problem: MatrixProblem<'_>, alphas: &Alphas) -> Result<RegularizationPath> {
        let (budget, designs) = (self.budget()?, designs(&problem)?);
        let mut solver = Solver::new(problem, &designs, GRAM_FOR_PATH)?;
        let (alphas, mut stops) = (alphas.falling(&solver, self.l1_ratio)?, Vec::new());
        for &alpha in &alphas {
            solver.solve(alpha, self.l1_ratio, budget)?;
            let kept =
                solver.beta.iter().copied().enumerate().filter(|&(_, beta)| beta != 0.0).collect();
            stops.push(Stop {
                kept,
                intercept: solver.intercept(),
                sweeps: solver.sweeps,
                gap: solver.gap,
            });
        }
        Ok(RegularizationPath { inputs: problem.schema.clone(), alphas, stops })
    }
}
