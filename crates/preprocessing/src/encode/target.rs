//! Encoding a category by the targets of its rows.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use wellfit_core::split::Plan as Split;
use wellfit_core::{
    Classification, Feature, Labels, Regression, Result, Transformation, Values, check, random,
};
use wellfit_data::{Column, Table};

use super::categories::Census;
use super::{Encoding, Plan, Planner, Rows};

/// The targets that an encoder learns from.
#[derive(Debug)]
pub enum TargetColumns {
    /// It uses none.
    None,
    /// One number for each row.
    Numbers(Vec<f64>),
    /// Each row's class, and the number of classes.
    Classes(Vec<u32>, usize),
}

/// How an encoder reads the targets `Y`: as [`Regression`] or [`Classification`] targets, or for
/// [`Transformation`] not at all.
pub trait TargetSignal<Y: ?Sized> {
    #[doc(hidden)]
    fn columns(y: &Y) -> Result<TargetColumns>;
}

impl<Y: ?Sized> TargetSignal<Y> for Transformation {
    fn columns(_: &Y) -> Result<TargetColumns> {
        Ok(TargetColumns::None)
    }
}

impl<Y: Values + ?Sized> TargetSignal<Y> for Regression {
    fn columns(y: &Y) -> Result<TargetColumns> {
        Ok(TargetColumns::Numbers(y.values()?.into_owned()))
    }
}

impl<Y: Labels + ?Sized> TargetSignal<Y> for Classification {
    fn columns(y: &Y) -> Result<TargetColumns> {
        y.encode().map(|(classes, codes)| TargetColumns::Classes(codes, classes.len()))
    }
}

/// Each row adds its value to one of `width` means, and belongs to one fold.
pub(super) struct Signal {
    cells: Vec<(u32, f64)>,
    pub(super) width: usize,
    pub(super) folds: Vec<u32>,
    n_folds: usize,
}

impl Signal {
    pub(super) fn new(
        targets: TargetColumns,
        table: &Table,
        weights: Option<&[f64]>,
        groups: Option<&[usize]>,
        (folds, seed): (usize, u64),
    ) -> Result<Option<Self>> {
        let (cells, width, classes): (Vec<_>, _, _) = match &targets {
            TargetColumns::None => return Ok(None),
            TargetColumns::Numbers(values) => {
                (values.iter().map(|&value| (0, value)).collect(), 1, None)
            }
            TargetColumns::Classes(codes, ..=2) => {
                (codes.iter().map(|&code| (0, code.into())).collect(), 1, Some(&codes[..]))
            }
            TargetColumns::Classes(codes, count) => {
                (codes.iter().map(|&code| (code, 1.0)).collect(), *count, Some(&codes[..]))
            }
        };
        let n_rows = table.n_rows();
        check::same_len("targets", n_rows, cells.len())?;
        check::weights(weights, n_rows)?;
        let units = groups
            .map_or(n_rows, |ids| ids.iter().collect::<std::collections::BTreeSet<_>>().len());
        let n_folds = folds.min(units.max(2));
        let folds = Split { n_rows, classes, groups, seed: Some(seed) }.folds(n_folds)?;
        Ok(Some(Self { cells, width, folds, n_folds }))
    }

    /// The plan that encodes each category by its shrunken mean target.
    pub(super) fn plan(
        &self,
        name: &str,
        column: &Column,
        census: Census,
        smoothing: f64,
        rows: Rows<'_>,
    ) -> Result<Plan> {
        let (categories, slots) = census.slots(None, None);
        let stride = self.width + 1;
        rows.context.limits.check_matrix::<f64>(
            "the target means",
            slots.len() * self.n_folds,
            stride,
        )?;
        // For each fold and slot: the weighted sum for each mean, then the weight.
        let mut sums = vec![vec![0.0; slots.len() * stride]; self.n_folds];
        for (row, slot) in categories.slots(column, column.kind(), name)?.into_iter().enumerate() {
            let (weight, (mean, value)) =
                (rows.weights.map_or(1.0, |weights| weights[row]), self.cells[row]);
            let sums = &mut sums[self.folds[row] as usize][slot as usize * stride..];
            sums[mean as usize] += weight * value;
            sums[self.width] += weight;
        }
        let means = |left_out: Option<usize>| -> Vec<f64> {
            let (mut kept, mut all) = (vec![0.0; slots.len() * stride], vec![0.0; stride]);
            for (_, sums) in sums.iter().enumerate().filter(|&(fold, _)| Some(fold) != left_out) {
                kept.iter_mut().zip(sums).for_each(|(kept, sum)| *kept += sum);
            }
            kept.iter().enumerate().for_each(|(at, sum)| all[at % stride] += sum);
            let ratio = |sum: f64, weight: f64, otherwise: f64| {
                if weight > 0.0 { sum / weight } else { otherwise }
            };
            let shrunk = |slot: &[f64], mean: usize| {
                let prior = ratio(all[mean], all[self.width], 0.0);
                ratio(slot[mean] + smoothing * prior, slot[self.width] + smoothing, prior)
            };
            kept.chunks_exact(stride)
                .flat_map(|slot| (0..self.width).map(|mean| shrunk(slot, mean)))
                .collect()
        };
        let label = |class: usize| {
            if self.width == 1 {
                format!("{name} (mean target)")
            } else {
                format!("{name} (share of class {class})")
            }
        };
        Ok(Plan {
            encoding: Encoding::Lookup { categories, width: self.width, values: means(None) },
            features: (0..self.width).map(|class| Feature::numeric(label(class))).collect(),
            held_out: (0..self.n_folds).map(|fold| means(Some(fold))).collect(),
        })
    }
}

/// Replaces every category by the mean target of its rows. Choose it for columns with too many
/// categories for one column each, such as postcodes.
///
/// A category of total weight `w` gets `(w · its mean + smoothing · the overall mean) / (w +
/// smoothing)`. Two classes give the share of the second; more give one column for each. Missing
/// values are a category, and unseen ones get the overall mean.
///
/// In a pipeline, or from `fit_transform`, each training row is encoded from the other folds only.
/// Otherwise the next model would learn to trust a feature that contains its own answer. The
/// folds keep groups whole.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `smoothing` | 10 | Finite and at least 0 |
/// | `folds` | 5 | At least 2 |
/// | `seed` | 0 | |
///
/// It takes `O(n + folds² · categories)` time for each column. With a numeric `smooth`,
/// scikit-learn's `TargetEncoder` learns the same values.
///
/// ```
/// use wellfit_core::{Fit, Transformer, nalgebra::dmatrix};
/// use wellfit_preprocessing::TargetEncoder;
///
/// let (x, y) = (dmatrix![1.0; 1.0; 2.0; 2.0], [0.0, 2.0, 4.0, 6.0]);
/// let encoder = TargetEncoder::regression().smoothing(2.0).fit(&x, &y)?;
/// assert_eq!(encoder.transform(&dmatrix![1.0; 9.0])?.to_matrix(), dmatrix![2.0; 3.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetEncoder<T> {
    /// The weight of the overall mean in each category's.
    pub smoothing: f64,
    /// The number of folds for the training rows.
    pub folds: usize,
    /// The seed of those folds.
    pub seed: u64,
    #[serde(skip)]
    task: PhantomData<fn() -> T>,
}

impl<T> Default for TargetEncoder<T> {
    fn default() -> Self {
        Self { smoothing: 10.0, folds: 5, seed: random::DEFAULT_SEED, task: PhantomData }
    }
}

impl TargetEncoder<Regression> {
    /// The default settings, for numeric targets.
    pub fn regression() -> Self {
        Self::default()
    }
}

impl TargetEncoder<Classification> {
    /// The default settings, for class labels.
    pub fn classification() -> Self {
        Self::default()
    }
}

impl<T> TargetEncoder<T> {
    wellfit_core::setters! { smoothing: f64, folds: usize, seed: u64 }
}

impl<T> Planner for TargetEncoder<T> {
    fn check(&self, _: &Table) -> Result<()> {
        check::non_negative("smoothing", self.smoothing)
            .and(check::at_least("folds", self.folds, 2))
    }

    fn cross_fitting(&self) -> (usize, u64) {
        (self.folds, self.seed)
    }

    fn plan(&self, name: &str, column: &Column, rows: Rows<'_>) -> Result<Plan> {
        let signal = rows
            .signal
            .ok_or_else(|| wellfit_core::Error::data("target encoding needs targets"))?;
        signal.plan(name, column, Census::take(name, column, rows)?, self.smoothing, rows)
    }
}
