//! Checks of settings and inputs, so that every estimator words its errors alike.

use crate::{Error, Result};

/// The setting is finite and above zero.
pub fn positive(name: &'static str, value: f64) -> Result<()> {
    setting(value > 0.0 && value.is_finite(), name, value, "finite and above 0")
}

/// The setting is finite and not below zero.
pub fn non_negative(name: &'static str, value: f64) -> Result<()> {
    setting(value >= 0.0 && value.is_finite(), name, value, "finite and at least 0")
}

/// The setting lies strictly between 0 and 1.
pub fn fraction(name: &'static str, value: f64) -> Result<()> {
    setting(value > 0.0 && value < 1.0, name, value, "above 0 and below 1")
}

/// The count is at least `least`.
pub fn at_least(name: &'static str, value: usize, least: usize) -> Result<()> {
    setting(value >= least, name, value, format_args!("at least {least}"))
}

/// The setting meets `condition`, which `allowed` puts in words.
pub fn setting(
    condition: bool,
    name: &'static str,
    value: impl std::fmt::Display,
    allowed: impl std::fmt::Display,
) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::setting(name, value, allowed)) }
}

/// Two counts of `what` agree.
pub fn same_len(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Shape { what, expected, found }) }
}

/// Every value of the vector called `name` is finite.
pub fn finite(name: &str, values: &[f64]) -> Result<()> {
    if values.iter().fold(true, |all, value| all & value.is_finite()) {
        return Ok(());
    }
    let row = values.iter().position(|value| !value.is_finite()).unwrap_or(0);
    Err(Error::value(row, name, format_args!("{} is not a finite number", values[row])))
}

/// There are rows, and their weights are usable. Returns the total weight.
pub fn weights(weights: Option<&[f64]>, n_rows: usize) -> Result<f64> {
    if n_rows == 0 {
        return Err(Error::data("the data has no rows"));
    }
    let Some(weights) = weights else { return Ok(n_rows as f64) };
    same_len("weights", n_rows, weights.len())?;
    if let Some(row) = weights.iter().position(|w| !(*w >= 0.0 && w.is_finite())) {
        let problem = format_args!("{} is not a finite number of at least 0", weights[row]);
        return Err(Error::value(row, "the weights", problem));
    }
    let total: f64 = weights.iter().sum();
    if total > 0.0 && total.is_finite() {
        Ok(total)
    } else {
        Err(Error::data(format_args!("the weights sum to {total}; the sum must be above 0")))
    }
}

/// A loaded model keeps an invariant, which `what` puts in words.
pub fn invariant(condition: bool, what: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Format(format!("the model is damaged: {what}"))) }
}

/// The counters of a loaded model must have room to go on counting.
pub fn counters(counters: &[u64]) -> Result<()> {
    invariant(counters.iter().all(|&count| count < 1 << 62), "a counter is out of range")
}
