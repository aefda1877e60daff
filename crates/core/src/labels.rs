//! Class labels, and their codes.

use std::collections::BTreeMap;

use nalgebra::{Dim, Matrix, RawStorage, Scalar, U1};
use serde::{Deserialize, Serialize};

use crate::{Collective, Error, Local, Result, Targets, check};

/// A class label: anything that can be copied and sorted.
pub trait Label: Clone + Ord {}

impl<L: Clone + Ord> Label for L {}

/// One class label for each sample.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not hold class labels",
    note = "labels are `Clone + Ord`: integers, strings, booleans or your own enum, but not floats"
)]
pub trait Labels: Targets {
    /// The type of one label.
    type Label: Label;

    /// The sorted classes, and each sample's index among them.
    fn encode(&self) -> Result<(Classes<Self::Label>, Vec<u32>)>;

    /// Whether those are the classes of a larger data set, of which this is a part.
    fn is_part(&self) -> bool {
        false
    }
}

/// The labels of a batch or a shard, which know the classes of all the others.
#[derive(Clone, Debug, PartialEq)]
pub struct CodedLabels<L> {
    classes: Classes<L>,
    codes: Vec<u32>,
}

impl<L: Label> CodedLabels<L> {
    /// `labels`, each of which must be among `classes`.
    pub fn new<Y: Labels<Label = L> + ?Sized>(classes: &Classes<L>, labels: &Y) -> Result<Self> {
        let codes = <crate::Classification as crate::Encodes<Y>>::encode_like(classes, labels)?;
        Ok(Self { classes: classes.clone(), codes })
    }
}

impl<L: Label> Targets for CodedLabels<L> {
    type Owned = Self;

    fn n_targets(&self) -> usize {
        self.codes.len()
    }

    fn take_targets(&self, rows: &[usize]) -> Self {
        Self { classes: self.classes.clone(), codes: self.codes.take_targets(rows) }
    }
}

impl<L: Label> Labels for CodedLabels<L> {
    type Label = L;

    fn encode(&self) -> Result<(Classes<L>, Vec<u32>)> {
        Ok((self.classes.clone(), self.codes.clone()))
    }

    fn is_part(&self) -> bool {
        true
    }
}

/// The distinct labels of a data set, sorted. A class's code is its index here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Classes<L>(Vec<L>);

impl<L: Label> Classes<L> {
    /// The classes of `labels`, and the code of each label.
    pub fn encode<'a>(labels: impl IntoIterator<Item = &'a L>) -> (Self, Vec<u32>)
    where
        L: 'a,
    {
        let mut seen = BTreeMap::new();
        let mut codes: Vec<u32> = (labels.into_iter())
            .map(|label| {
                let next = seen.len() as u32;
                *seen.entry(label).or_insert(next)
            })
            .collect();
        let mut ranks = vec![0; seen.len()];
        for (rank, &arrival) in seen.values().enumerate() {
            ranks[arrival as usize] = rank as u32;
        }
        codes.iter_mut().for_each(|code| *code = ranks[*code as usize]);
        (Self(seen.into_keys().cloned().collect()), codes)
    }

    /// Drops the classes that have no row of positive weight, and renumbers `codes` to match.
    ///
    /// Their rows get code 0, which their weight of 0 makes harmless.
    pub fn retain_weighted(&mut self, codes: &mut [u32], weights: Option<&[f64]>) {
        self.retain_weighted_in(codes, weights, &Local).expect("one process exchanges nothing");
    }

    /// As [`retain_weighted`](Self::retain_weighted), by the rows of all processes.
    pub(crate) fn retain_weighted_in(
        &mut self,
        codes: &mut [u32],
        weights: Option<&[f64]>,
        collective: &dyn Collective,
    ) -> Result<()> {
        let mut seen = vec![0.0; self.len()];
        for (row, &code) in codes.iter().enumerate() {
            if weights.is_none_or(|weights| weights[row] > 0.0) {
                seen[code as usize] = 1.0;
            }
        }
        collective.sum(&mut seen)?;
        let kept: Vec<bool> = seen.into_iter().map(|seen| seen > 0.0).collect();
        let mut renumbered = vec![0; self.len()];
        for (new, old) in (0..self.len()).filter(|&old| kept[old]).enumerate() {
            renumbered[old] = new as u32;
        }
        codes.iter_mut().for_each(|code| *code = renumbered[*code as usize]);
        let mut kept = kept.into_iter();
        self.0.retain(|_| kept.next() == Some(true));
        Ok(())
    }

    /// The labels that `codes` stand for.
    pub fn decode(&self, codes: impl IntoIterator<Item = u32>) -> Vec<L> {
        codes.into_iter().map(|code| self.0[code as usize].clone()).collect()
    }

    /// The code of `label`, if it is a class.
    pub fn code(&self, label: &L) -> Option<u32> {
        self.0.binary_search(label).ok().map(|code| code as u32)
    }

    /// Checks that loaded classes are sorted, and that there are two or more.
    pub fn validate(&self) -> Result<()> {
        let sound = self.len() >= 2 && self.0.is_sorted_by(|a, b| a < b);
        check::invariant(sound, "its classes are too few or out of order")
    }

    /// Checks that there is something to tell apart.
    pub fn require_two(&self) -> Result<()> {
        if self.len() >= 2 {
            return Ok(());
        }
        Err(Error::data("every row has the same label; a classifier needs at least two classes"))
    }
}

impl<L> std::ops::Deref for Classes<L> {
    type Target = [L];

    fn deref(&self) -> &[L] {
        &self.0
    }
}

macro_rules! impl_labels {
    ([$($generics:tt)*] $list:ty) => {
        impl<$($generics)*> Labels for $list {
            type Label = L;

            fn encode(&self) -> Result<(Classes<L>, Vec<u32>)> {
                Ok(Classes::encode(self.iter()))
            }
        }
    };
}

impl_labels!([L: Label][L]);
impl_labels!([L: Label] Vec<L>);
impl_labels!([L: Label, const N: usize] [L; N]);
impl_labels!([L: Label + Scalar, R: Dim, S: RawStorage<L, R>] Matrix<L, R, U1, S>);

/// How much each class counts in a fit. It multiplies the sample weights.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ClassWeight {
    /// Every row counts alike.
    #[default]
    Uniform,
    /// Every class gets the same total weight, and the total over all rows stays as it is.
    Balanced,
    /// One factor above 0 for each class, in the sorted order of the labels.
    Given(Vec<f64>),
}

impl ClassWeight {
    /// The weight of each row, or `None` if all are 1.
    pub fn apply(
        &self,
        codes: &[u32],
        n_classes: usize,
        weights: Option<&[f64]>,
    ) -> Result<Option<Vec<f64>>> {
        self.apply_in(codes, n_classes, weights, &Local)
    }

    /// As [`apply`](Self::apply), balancing by the rows of all processes.
    pub fn apply_in(
        &self,
        codes: &[u32],
        n_classes: usize,
        weights: Option<&[f64]>,
        collective: &dyn Collective,
    ) -> Result<Option<Vec<f64>>> {
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let factors = match self {
            Self::Uniform => return Ok(weights.map(<[f64]>::to_vec)),
            Self::Balanced => {
                let mut totals = vec![0.0; n_classes];
                codes.iter().enumerate().for_each(|(row, &c)| totals[c as usize] += weight(row));
                collective.sum(&mut totals)?;
                let share = totals.iter().sum::<f64>() / n_classes as f64;
                totals.iter().map(|&total| if total > 0.0 { share / total } else { 0.0 }).collect()
            }
            Self::Given(factors) => {
                check::same_len("class weights", n_classes, factors.len())?;
                factors.iter().try_for_each(|&factor| check::positive("class_weight", factor))?;
                factors.clone()
            }
        };
        Ok(Some(
            codes.iter().enumerate().map(|(row, &c)| weight(row) * factors[c as usize]).collect(),
        ))
    }
}
