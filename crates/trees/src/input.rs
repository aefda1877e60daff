//! The checked rows of a fit, with their float and label types hidden.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyView, Candidate, ClassWeight, Classes, Classification, Context, Dataset, Encodes, Error,
    Estimator, Features, Float, Kind, Labels, Respond, Result, Schema, Target, Trial, Values,
    check, group_candidates, with_view,
};
use wellfit_core_linalg::parallel::{self, Chunks};
use wellfit_core_linalg::vectorized;

use crate::tree::{MAX_CATEGORIES, MAX_COLUMNS, MAX_SPAN, category};

/// The settings that only a classifier has: its criterion or loss `C`, and its class weights.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ForClasses<C> {
    /// What it minimises.
    pub criterion: C,
    /// How much each class counts.
    pub class_weight: ClassWeight,
}

/// Whether any of `values` is missing, and whether any is infinite.
#[inline(always)]
pub(crate) fn flaws<F: Float>(values: &[F]) -> (bool, bool) {
    let flaws = |value: f64| u32::from(value.is_nan()) | u32::from(value.abs() > f64::MAX) << 1;
    let found = values.iter().fold(0, |found, value| found | flaws(value.as_f64()));
    (found & 1 != 0, found & 2 != 0)
}

/// Refuses infinite values, and returns whether any value is missing.
pub(crate) fn inspect(x: AnyView<'_>, schema: &Schema) -> Result<bool> {
    let either = |a: (bool, bool), b: (bool, bool)| (a.0 | b.0, a.1 | b.1);
    let chunk = |rows| {
        with_view!(x.rows(rows), x => vectorized(#[inline(always)] || {
            let (lines, mut buffer, mut found) = (x.lines(x.layout()), Vec::new(), (false, false));
            if let Some(values) = crate::unchecked::adjacent(lines) {
                return flaws(values);
            }
            for line in 0..lines.n_rows() {
                found = either(found, flaws(lines.read_row(line, &mut buffer)));
            }
            found
        }))
    };
    match Chunks::new(x.n_rows(), x.n_cols()).reduce(chunk, either) {
        (_, true) => Err(schema.blame(x, true)),
        (missing, _) => Ok(missing),
    }
}

/// A key that sorts as `value` does, with both zeros equal and missing values last.
#[inline(always)]
pub(crate) fn sort_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if value.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

/// Undoes [`sort_key`].
#[inline(always)]
pub(crate) fn key_value(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | 1 << 63))
}

/// A power of two near `size`, by which dividing is exact.
pub(crate) fn unit_near(size: f64) -> f64 {
    if size.is_normal() { f64::from_bits(size.to_bits() & 0x7ff << 52) } else { 1.0 }
}

/// The targets of a fit.
#[derive(Clone, Copy)]
pub(crate) enum Truth<'a> {
    Numbers(&'a [f64]),
    /// The codes, and the number of classes.
    Classes(&'a [u32], usize),
}

impl Truth<'_> {
    pub(crate) fn n_outputs(&self) -> usize {
        match self {
            Self::Numbers(_) => 1,
            Self::Classes(_, count) => *count,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Sample<'a> {
    pub(crate) x: AnyView<'a>,
    pub(crate) schema: Schema,
    pub(crate) categorical: Vec<bool>,
    pub(crate) truth: Truth<'a>,
    pub(crate) weights: Option<&'a [f64]>,
    pub(crate) context: Context<'a>,
}

impl<'a> Sample<'a> {
    /// Checks the features of `data`, and runs `body` on them.
    pub(crate) fn with<X: Features + ?Sized, Y: ?Sized, T>(
        data: Dataset<'_, X, Y>,
        truth: Truth<'_>,
        listed: &[usize],
        body: impl FnOnce(&Sample<'_>) -> Result<T>,
    ) -> Result<T> {
        let input = data.x.features()?;
        let (x, schema) = (input.dense()?.erase(), input.schema());
        data.context.check_alike(x.into(), &schema, data.weights.is_some())?;
        let categorical = check_columns(x, &schema, listed)?;
        if truth.n_outputs() > MAX_SPAN {
            return Err(Error::Data(format!("trees take at most {MAX_SPAN} classes")));
        }
        body(&Sample {
            x,
            schema,
            categorical,
            truth,
            weights: data.weights,
            context: data.context,
        })
    }

    pub(crate) fn of_numbers<X: Features + ?Sized, Y: Values + ?Sized, T>(
        data: Dataset<'_, X, Y>,
        listed: &[usize],
        body: impl FnOnce(&Sample<'_>) -> Result<T>,
    ) -> Result<T> {
        data.check_supervised_shard()?;
        Self::with(data, Truth::Numbers(&data.y.values()?), listed, body)
    }

    pub(crate) fn of_classes<X: Features + ?Sized, Y: Labels + ?Sized, T>(
        data: Dataset<'_, X, Y>,
        listed: &[usize],
        body: impl FnOnce(&Sample<'_>, &Classes<Y::Label>) -> Result<T>,
    ) -> Result<T> {
        let (classes, codes) = encode(data)?;
        Self::with(data, Truth::Classes(&codes, classes.len()), listed, |sample| {
            body(sample, &classes)
        })
    }

    /// The rows' weights times those of their classes.
    pub(crate) fn weigh(&self, class_weight: &ClassWeight) -> Result<Option<Vec<f64>>> {
        match self.truth {
            Truth::Classes(codes, count) => {
                class_weight.apply_in(codes, count, self.weights, self.context.collective)
            }
            Truth::Numbers(_) => Ok(self.weights.map(<[f64]>::to_vec)),
        }
    }
}

/// The classes that have weight, and each row's code.
pub(crate) fn encode<X: wellfit_core::Rows + ?Sized, Y: Labels + ?Sized>(
    data: Dataset<'_, X, Y>,
) -> Result<(Classes<Y::Label>, Vec<u32>)> {
    data.check_supervised_shard()?;
    data.classes()
}

/// The rows whose weight is above 0.
pub(crate) fn weighted_rows(weights: Option<&[f64]>, n_rows: usize) -> Vec<u32> {
    let mut rows: Vec<u32> = (0..n_rows as u32).collect();
    if let Some(weights) = weights {
        let mut kept = 0;
        for (row, &weight) in (0..).zip(weights) {
            rows[kept] = row;
            kept += usize::from(weight > 0.0);
        }
        rows.truncate(kept);
    }
    rows
}

/// Checks every value, and returns whether each column is categorical.
pub(crate) fn check_columns(
    x: AnyView<'_>,
    schema: &Schema,
    listed: &[usize],
) -> Result<Vec<bool>> {
    let (n, p) = (x.n_rows(), x.n_cols());
    if n >= 1 << 31 || p > MAX_COLUMNS {
        return Err(Error::data("trees take fewer than 2³¹ rows, and at most 2³⁰ columns"));
    }
    let mut categorical: Vec<bool> =
        (0..p).map(|col| matches!(schema.kind(col), Kind::Categorical(_))).collect();
    for &col in listed {
        check::setting(col < p, "categorical", col, format_args!("a column below {p}"))?;
        categorical[col] = true;
    }
    inspect(x, schema)?;
    let columns: Vec<usize> = (0..p).filter(|&col| categorical[col]).collect();
    let first_bad = |at: usize| {
        let bad = |value: f64| !value.is_nan() && category(value).is_none();
        let col = columns[at];
        with_view!(x, x => (0..n).find(|&row| bad(x.get(row, col).as_f64()))).map(|row| (row, col))
    };
    if let Some((row, col)) =
        parallel::map(columns.len(), n, first_bad).into_iter().flatten().next()
    {
        let (value, most) = (x.get(row, col), MAX_CATEGORIES - 1);
        let problem =
            format_args!("{value} is not a category code, a whole number from 0 to {most}");
        return Err(schema.error_at(row, col, problem));
    }
    Ok(categorical)
}

/// Runs `fit` on each group of candidates that can `share` their prepared rows. It returns the
/// error of preparing them, or else the outcome of submitting their models.
pub(crate) fn fit_groups<E: Sync, X: Sync, T: Sync>(
    candidates: &[Candidate<'_, E>],
    trial: &Trial<'_, X, T>,
    share: impl Fn(&E, &E) -> bool,
    fit: impl Fn(&[Candidate<'_, E>]) -> Result<Result<()>> + Sync,
) -> Result<()> {
    let groups = group_candidates(candidates, share);
    trial.each_group(&groups, |group| fit(group).unwrap_or_else(|error| trial.fail(group, &error)))
}

/// Sends the model that `fit` makes of each candidate to the trial's sink.
pub(crate) fn submit_each<E: Estimator + Sync, X: Sync, M: Respond<X, E::Task>>(
    group: &[Candidate<'_, E>],
    trial: &Trial<'_, X, Target<E>>,
    fit: impl Fn(&E) -> Result<M> + Sync,
) -> Result<()> {
    let alone = Vec::from_iter(group.iter().map(|&candidate| vec![candidate]));
    trial.each_group(&alone, |one| trial.submit::<E::Task, _>(one[0].0, fit(one[0].1).as_ref()))
}

/// The `share` of `count`, rounded down but at least 1.
pub(crate) fn share_of(name: &'static str, share: f64, count: usize) -> Result<usize> {
    check::setting(share > 0.0 && share <= 1.0, name, share, "above 0 and at most 1")?;
    Ok(((share * count as f64 + 1e-9) as usize).max(1))
}

/// Runs `body` on `data` with its training and validation labels as codes.
pub(crate) fn with_codes<X: wellfit_core::Rows + ?Sized, Y: Labels + ?Sized, T>(
    data: Dataset<'_, X, Y>,
    body: impl FnOnce(Classes<Y::Label>, Dataset<'_, X, [u32]>) -> Result<T>,
) -> Result<T> {
    let (classes, codes) = encode(data)?;
    let held =
        data.validation.map(|held| Classification::encode_like(&classes, held.y)).transpose()?;
    body(classes, data.with_y(codes.as_slice(), held.as_deref()))
}
