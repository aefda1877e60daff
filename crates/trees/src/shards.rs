//! Forests whose trees grow in several processes, each on its own rows.

use std::ops::Range;

use wellfit_core::{Collective, Error, Result, View};
use wellfit_core_linalg::{Moments, column_moments, gather_moments};

use crate::Tree;
use crate::input::{Sample, Truth};

/// How far a shard's mean may lie from that of all rows: in standard deviations, and in standard errors.
const ALLOWED: (f64, f64) = (0.25, 6.0);

/// The trees that this process grows, in proportion to its weight.
///
/// A tree that sees only an unlike part of the rows is a poor one, so such shards are refused.
pub(crate) fn own_trees(sample: &Sample<'_>, count: usize) -> Result<Range<usize>> {
    let (collective, n) = (sample.context.collective, sample.x.n_rows());
    if collective.size() == 1 {
        return Ok(0..count);
    }
    let of =
        |values: &[f64]| column_moments(View::padded(values, n, 1, 1).erase(), sample.weights)[0];
    let mut moments: Vec<Moments> = match sample.truth {
        Truth::Numbers(targets) => vec![of(targets)],
        Truth::Classes(codes, classes) => (0..classes as u32)
            .map(|class| of(&Vec::from_iter(codes.iter().map(|&code| f64::from(code == class)))))
            .collect(),
    };
    let targets = moments.len();
    moments.extend(column_moments(sample.x, sample.weights));
    let all = gather_moments(moments.clone(), collective)?;
    let unlike = |(own, all): (&Moments, &Moments)| {
        let rows = n as f64 * own.weight / moments[0].weight;
        (own.mean - all.mean).abs()
            > (all.scatter / all.weight).sqrt() * ALLOWED.0.max(ALLOWED.1 / rows.sqrt())
    };
    if let Some(at) = moments.iter().zip(&all).position(unlike) {
        let what = at
            .checked_sub(targets)
            .map_or("targets".into(), |col| format!("values of {:?}", sample.schema.name(col)));
        return Err(Error::Data(format!(
            "its {what} are unlike the others'; a forest needs the rows dealt out at random"
        )));
    }
    let weights = collective.gather(vec![moments[0].weight])?.concat();
    let before = |rank: usize| {
        (count as f64 * (weights[..rank].iter().sum::<f64>() / weights.iter().sum::<f64>())).round()
            as usize
    };
    Ok(before(collective.rank())..before(collective.rank() + 1))
}

/// The trees of all processes.
pub(crate) fn gather(own: Vec<Tree>, collective: &dyn Collective) -> Result<Vec<Tree>> {
    if collective.size() == 1 {
        return Ok(own);
    }
    let all = collective.all_gather(&rmp_serde::to_vec(&own).map_err(Error::data)?)?;
    let parts =
        all.iter().map(|bytes| rmp_serde::from_slice::<Vec<Tree>>(bytes).map_err(Error::data));
    Ok(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}
