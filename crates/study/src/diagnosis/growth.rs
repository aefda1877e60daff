//! Fits on disjoint parts of each fold, which give both a learning curve and the variance.

use std::sync::OnceLock;

use wellfit_core::nalgebra::DMatrix;
use wellfit_core::split::Fold;
use wellfit_core::{Error, Result};
use wellfit_model_selection::growing_order;

use super::lab::{Lab, Run};
use super::pool::{Batch, Inputs, Pool};

/// The fewest training rows of a point.
const LEAST_ROWS: usize = 8;

/// The model at one number of training rows.
pub(super) struct Level {
    pub(super) rows: usize,
    pub(super) run: Run,
    /// The variance of its answers; unknown at the full size, which has no two disjoint parts.
    variance: Option<f64>,
}

/// The model at all rows of the folds, at half of them, and so on for as long as it can be fitted.
pub(super) fn levels(
    lab: &Lab<'_>,
    (pool, member, inputs): (&dyn Pool, usize, &Inputs),
    full: &Run,
    halvings: usize,
) -> Result<Vec<Level>> {
    let order = |(fold, index): (&Fold, u64)| {
        growing_order(&fold.train, lab.truth.codes(), lab.groups.as_deref(), lab.seed ^ index)
    };
    let orders: Vec<Vec<usize>> = lab.folds.iter().zip(0..).map(order).collect();
    let rows = orders.iter().map(Vec::len).sum::<usize>() / orders.len();
    let mut levels = vec![Level { rows, run: full.clone(), variance: None }];
    for halving in (1..=halvings).take_while(|halving| rows >> halving >= LEAST_ROWS) {
        let ends = |(order, fold): (&Vec<usize>, &Fold)| {
            let size = (order.len() >> halving).max(1);
            [&order[..size], &order[order.len() - size..]].map(|end| {
                let mut train = end.to_vec();
                train.sort_unstable();
                Fold { train, test: fold.test.clone() }
            })
        };
        let folds: Vec<Fold> = orders.iter().zip(&lab.folds).flat_map(ends).collect();
        match level(lab, pool, Batch::new(&[member], inputs, &folds)) {
            Ok((run, variance)) => {
                levels.push(Level { rows: rows >> halving, run, variance: Some(variance) })
            }
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(_) => break,
        }
    }
    Ok(levels)
}

/// The mean run of pairs of folds that hold out the same rows, and the variance between the two.
fn level(lab: &Lab<'_>, pool: &dyn Pool, batch: Batch<'_>) -> Result<(Run, f64)> {
    let cells = vec![OnceLock::<Result<(DMatrix<f64>, f64)>>::new(); batch.folds.len()];
    pool.fit(lab, batch, &|_, fold, answers| {
        let train = &batch.folds[fold].train;
        let keep =
            |[held, fitted]: [_; 2]| (held, lab.mean(train, &lab.truth.losses(train, &fitted)));
        let _ = cells[fold].set(answers.map(keep));
    })?;
    let lost = || Err(Error::data("the estimator sent no result for a fold"));
    let cells: Vec<_> =
        cells.into_iter().map(|c| c.into_inner().unwrap_or_else(lost)).collect::<Result<_>>()?;
    let (mut losses, mut spreads) = (Vec::new(), Vec::new());
    for (pair, fold) in cells.chunks(2).zip(&lab.folds) {
        let [a, b] = [0, 1].map(|side| lab.truth.losses(&fold.test, &pair[side].0));
        losses.extend(a.iter().zip(b).map(|(a, b)| (a + b) / 2.0));
        // Two independent fits differ, squared, by twice the variance.
        let squares = (&pair[0].0 - &pair[1].0).map(|gap| gap * gap * lab.truth.scale() / 2.0);
        spreads.extend(squares.column_sum().iter());
    }
    let train = cells.iter().map(|cell| cell.1).sum::<f64>() / cells.len() as f64;
    let (loss, variance) = (lab.mean(&lab.held, &losses), lab.mean(&lab.held, &spreads));
    match (loss + train + variance).is_finite() {
        true => Ok((Run { losses, loss, train, accuracy: None }, variance)),
        false => Err(Error::data("the squared errors are not finite")),
    }
}

/// The variance at the full size: that at half of it, falling on as it fell from a quarter.
pub(super) fn variance(levels: &[Level]) -> f64 {
    let at = |halving: usize| levels.get(halving).and_then(|level| level.variance);
    // Variance that is fitted noise opens a gap between training and held-out rows; least squares
    // opens twice its variance. The gap also reins in the wild fits that few rows can give.
    let gap = (levels[0].run.loss - levels[0].run.train).max(0.0);
    match (at(1), at(2)) {
        (Some(half), Some(quarter)) if quarter > 0.0 => {
            gap.min(half * (half / quarter).clamp(0.4, 1.0))
        }
        (Some(half), _) => gap.min(half),
        _ => gap / 2.0,
    }
}
