//! The contract of wellfit estimators, as checks. Run your own estimators through it too.
//!
//! Each check is a property over seeded random problems. One that fails panics with the check's
//! name and the smallest problem that shows the fault.
//!
//! ```
//! use wellfit_conformance::Conformance;
//! use wellfit_linear_models::Ridge;
//!
//! Conformance::new().regressor(&Ridge::new());
//! ```
//!
//! The crate also has small tools for other tests: [`Case`], [`Reference`], [`assert_close`],
//! [`assert_refused`], [`seeded`] and [`with_threads`].

mod case;
mod checks;
mod reference;
mod subjects;
mod suite;

pub use case::Case;
pub use reference::Reference;
pub use subjects::{Accepts, Subject};
pub use suite::{Check, Conformance};

/// Runs `body` in a pool of this many threads.
pub fn with_threads<T: Send>(threads: usize, body: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .expect("a thread pool")
        .install(body)
}

/// The first pair that differs by more than `tolerance` times the larger of 1 and its size.
pub(crate) fn first_gap(found: &[f64], expected: &[f64], tolerance: f64) -> Option<String> {
    if found.len() != expected.len() {
        return Some(format!("{} values, not {}", found.len(), expected.len()));
    }
    let close = |a: f64, b: f64| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * b.abs().max(1.0)
    };
    let at = found.iter().zip(expected).position(|(&a, &b)| !close(a, b))?;
    Some(format!("value {at} is {:e}, not {:e}", found[at], expected[at]))
}

/// Asserts that each value is within `tolerance` of the expected one: absolutely for values below
/// 1, and relatively above.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    if let Some(gap) = first_gap(found, expected, tolerance) {
        panic!("{gap} (tolerance {tolerance:e})");
    }
}

/// Asserts that `result` is an error whose message contains `words`.
#[track_caller]
pub fn assert_refused<T>(result: wellfit_core::Result<T>, words: &str) {
    match result {
        Ok(_) => panic!("expected an error about {words:?}"),
        Err(error) => assert!(error.to_string().contains(words), "{words:?} is not in: {error}"),
    }
}

/// Settings for `proptest!` that run this many cases from a fixed seed, and write no files.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Default::default()
    }
}
