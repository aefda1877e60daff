//! Exact splits, for decision trees, forests and AdaBoost.
//!
//! Columns are ranked once. At each node a column's ranks become a few ordered slots, a criterion
//! sums the rows of each slot, and one sweep over the slots finds the best cut.

mod absolute;
mod classes;
mod criterion;
mod grow;
mod prune;
mod ranks;
mod search;
mod slots;
mod squared;

pub(crate) use grow::{Grower, Impurity, Shape};
pub use prune::PruningPath;
pub(crate) use ranks::Ranks;
