//! The list of checks, and running them as properties.

use proptest::test_runner::{TestCaseError, TestRunner};

use crate::checks::Probe;
use crate::{Case, Subject};

/// One clause of the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Empty, misshapen and infinite input, and unusable weights, are errors.
    BadInput,
    /// A missing value is an error that names its row, unless the estimator takes them.
    Missing,
    /// Weight `k` equals `k` copies of a row, and weight 0 its removal.
    Weights,
    /// Weights change the fit, or are refused.
    WeightsMatter,
    /// The saved model and its outputs have the same bits on 1, 2 and 7 threads.
    Threads,
    /// Row-major, column-major and strided input agree.
    Layouts,
    /// `f32` and `f64` input agree.
    Precision,
    /// Sparse input agrees with dense, or is refused.
    Sparse,
    /// A row's outputs do not depend on its batch, nor on the single-row call.
    Batches,
    /// A saved model reloads to the same bits, and a damaged file is an error or harmless.
    Saving,
    /// Constant, repeated and oddly scaled columns and wide data give finite outputs.
    AwkwardData,
    /// Adding 1e9 to the columns changes no output.
    Offsets,
    /// A search gets the outputs of plain fits on the same folds.
    Search,
    /// An observer that says to stop is obeyed.
    Cancelling,
}

const PROPERTIES: [Check; 9] = [
    Check::Weights,
    Check::WeightsMatter,
    Check::Layouts,
    Check::Precision,
    Check::Sparse,
    Check::Batches,
    Check::Offsets,
    Check::Search,
    Check::AwkwardData,
];

/// The conformance suite.
#[derive(Clone, Debug)]
pub struct Conformance {
    pub(crate) tolerance: f64,
    pub(crate) takes_missing: bool,
    pub(crate) categorical: bool,
    cases: u32,
    large_rows: usize,
    exemptions: Vec<Check>,
}

impl Default for Conformance {
    fn default() -> Self {
        Self {
            tolerance: 1e-8,
            takes_missing: false,
            categorical: false,
            cases: 8,
            large_rows: 20_000,
            exemptions: Vec::new(),
        }
    }
}

impl Conformance {
    /// The whole suite.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how closely fits that are equal in exact arithmetic must agree; `1e-8` by default.
    #[must_use]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Says that the estimator takes missing values.
    #[must_use]
    pub fn takes_missing(self) -> Self {
        Self { takes_missing: true, ..self }
    }

    /// Gives the estimator columns of two distinct values, as an encoder needs.
    #[must_use]
    pub fn categorical(self) -> Self {
        Self { categorical: true, ..self }
    }

    /// Sets the number of random problems for each property; 8 by default.
    #[must_use]
    pub fn cases(self, cases: u32) -> Self {
        Self { cases, ..self }
    }

    /// Sets the rows of the problem that must be large enough to use threads; 20,000 by default.
    #[must_use]
    pub fn large_rows(self, large_rows: usize) -> Self {
        Self { large_rows, ..self }
    }

    /// Leaves one check out, for a reason that stands in the test.
    #[must_use]
    pub fn exempt(mut self, check: Check, reason: &str) -> Self {
        assert!(!reason.is_empty(), "an exemption needs its reason");
        self.exemptions.push(check);
        self
    }

    /// Runs every check on `subject`.
    ///
    /// # Panics
    /// If one fails.
    pub fn run<S: Subject>(&self, subject: &S) {
        let probe = Probe { subject, suite: self };
        let run = |check: Check, case: Case| {
            let case = if self.categorical {
                case.with_x(case.x.map(|value| f64::from(value > 0.0)))
            } else {
                case
            };
            if self.exemptions.contains(&check) { Ok(()) } else { probe.check(check, &case) }
        };
        for check in PROPERTIES {
            // Columns on both sides of the kernels' vector widths.
            let cols = proptest::sample::select(&[1, 2, 3, 5, 9, 17, 26][..]);
            let problems = (90_usize..150, cols, 2_usize..5, 0_u64..1000);
            let outcome = TestRunner::new(crate::seeded(self.cases)).run(
                &problems,
                |(rows, cols, classes, seed)| {
                    run(check, Case::new(rows, cols, classes, seed)).map_err(TestCaseError::fail)
                },
            );
            if let Err(failure) = outcome {
                panic!("{check:?} fails; the input is (rows, columns, classes, seed): {failure}");
            }
        }
        for classes in [2, 3] {
            let small = [Check::BadInput, Check::Missing, Check::Saving, Check::Cancelling]
                .map(|check| (check, 60, 3));
            for (check, rows, cols) in
                small.into_iter().chain([(Check::Threads, self.large_rows, 10 * classes)])
            {
                if let Err(failure) = run(check, Case::new(rows, cols, classes, 1)) {
                    panic!("{check:?} fails with {classes} classes: {failure}");
                }
            }
        }
    }
}
