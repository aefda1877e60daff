//! One-hot and ordinal encoding.

use serde::{Deserialize, Serialize};
use wellfit_core::Result;
use wellfit_data::Column;

use super::categories::{Census, NO_SLOT, REFUSED};
use super::{Plan, Planner, Rows};

/// What a category that no training row had becomes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unseen {
    /// An error that names it.
    #[default]
    Error,
    /// All zeros in one-hot columns, or a missing code.
    Ignore,
}

impl Unseen {
    fn slot(self) -> Option<u32> {
        Some(if self == Self::Error { REFUSED } else { NO_SLOT })
    }
}

/// What a missing value becomes, in training and afterwards alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Missing {
    /// An error that names its row.
    #[default]
    Error,
    /// A category of its own, whose column is there even if no training row needed it.
    Category,
}

/// Turns every column into one 0/1 column for each of its values, in sorted order.
///
/// It takes a table or a matrix, and treats numbers as categories too; pick columns with
/// [`OnColumns`](crate::OnColumns), or let [`TableEncoder`](crate::TableEncoder) decide.
///
/// | Setting | Default |
/// |---|---|
/// | `unseen` | An error; see [`Unseen`] |
/// | `missing` | An error; see [`Missing`] |
/// | `sparse` | `false` |
///
/// Fitting takes `O(n)` time for each column. Make the result `sparse` for many values. Rows of weight 0 add no
/// category.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::dmatrix};
/// use wellfit_preprocessing::{OneHotEncoder, Unseen};
///
/// let encoder = OneHotEncoder::new().unseen(Unseen::Ignore).fit_unsupervised(&dmatrix![3.0; 5.0])?;
/// assert_eq!(encoder.transform(&dmatrix![5.0; 4.0])?.to_matrix(), dmatrix![0.0, 1.0; 0.0, 0.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OneHotEncoder {
    /// What a new category becomes.
    pub unseen: Unseen,
    /// What a missing value becomes.
    pub missing: Missing,
    /// Whether the result is a sparse frame.
    pub sparse: bool,
}

impl OneHotEncoder {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { unseen: Unseen, missing: Missing, sparse: bool }
}

impl Planner for OneHotEncoder {
    fn sparse(&self, _: &[Plan], _: Rows<'_>) -> bool {
        self.sparse
    }

    fn plan(&self, name: &str, column: &Column, rows: Rows<'_>) -> Result<Plan> {
        let census = Census::take(name, column, rows)?;
        let refused = self.missing == Missing::Error;
        let gaps = refused && census.missing > 0;
        let slots = census.slots(refused.then_some(REFUSED), self.unseen.slot());
        for row in (0..column.len()).filter(|&row| gaps && rows.counts(row)) {
            slots.0.slot(column.get(row), column.kind(), name, row)?;
        }
        Ok(Plan::one_hot(name, slots))
    }
}

/// Turns every column into the index of its value among the sorted values, and marks it as
/// categorical. Choose it for trees; a linear model would read an order into the indices.
///
/// Missing values stay missing. A new category is an error, unless `unseen` is
/// [`Unseen::Ignore`]. Otherwise it behaves as [`OneHotEncoder`] does.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::dmatrix};
/// use wellfit_data::Table;
/// use wellfit_preprocessing::OrdinalEncoder;
///
/// let table = Table::new().with("colour", vec!["red", "blue", "red"])?;
/// let codes = OrdinalEncoder::new().fit_unsupervised(&table)?.transform(&table)?;
/// assert_eq!(codes.to_matrix(), dmatrix![1.0; 0.0; 1.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OrdinalEncoder {
    /// What a new category becomes.
    pub unseen: Unseen,
}

impl OrdinalEncoder {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { unseen: Unseen }
}

impl Planner for OrdinalEncoder {
    fn plan(&self, name: &str, column: &Column, rows: Rows<'_>) -> Result<Plan> {
        Ok(Plan::codes(
            name,
            Census::take(name, column, rows)?.slots(Some(NO_SLOT), self.unseen.slot()),
        ))
    }
}
