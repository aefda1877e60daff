//! Networks.

use wellfit::Float;
use wellfit::prelude::*;

use crate::job::{Inputs, Job};

pub fn run<F: Float>(_: &Job, _: &Inputs<F>) -> Result<Option<()>> {
    Ok(None)
}
