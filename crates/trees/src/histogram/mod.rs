//! Trees on binned columns, for gradient boosting.
//!
//! Gradients are summed as integers, so neither the order of the rows nor their division among
//! threads changes a sum, and one child's histogram is exactly its parent's less its sibling's.

mod bins;
mod bundles;
mod cuts;
mod expand;
mod grow;
mod owners;
mod rows;
mod sampling;
mod split;
mod sums;

pub(crate) use bins::Binned;
pub(crate) use cuts::Cuts;
pub(crate) use grow::{Grower, Grown, Plan};
pub(crate) use split::Rules;
pub(crate) use sums::{Gradients, Pair};
