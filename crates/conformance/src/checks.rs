//! What each check does.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use wellfit_core::nalgebra::{DMatrix, Dyn};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::split::{Fold, Plan};
use wellfit_core::{AnyView, Dataset, Error, Progress, Result, View};
use wellfit_persist::Persist;

use crate::{Case, Check, Conformance, Subject, first_gap, with_threads};

/// What is wrong, if anything.
type Verdict<T = ()> = Result<T, String>;

pub(crate) struct Probe<'a, S> {
    pub(crate) subject: &'a S,
    pub(crate) suite: &'a Conformance,
}

fn any(x: &DMatrix<f64>) -> AnyView<'_> {
    View::of(x).erase()
}

fn good<T>(result: Result<T>) -> Verdict<T> {
    result.map_err(|error| format!("unexpected error: {error}"))
}

fn refused<T>(what: &str, result: Result<T>) -> Verdict {
    result.map_or(Ok(()), |_| Err(format!("{what} was accepted")))
}

fn agree(what: &str, found: &DMatrix<f64>, expected: &DMatrix<f64>, tolerance: f64) -> Verdict {
    first_gap(found.as_slice(), expected.as_slice(), tolerance)
        .map_or(Ok(()), |gap| Err(format!("{what}: {gap}")))
}

fn with_value(x: &DMatrix<f64>, value: f64) -> DMatrix<f64> {
    let mut x = x.clone();
    x[(7, 1)] = value;
    x
}

impl<S: Subject> Probe<'_, S> {
    fn fit(&self, case: &Case, x: AnyView<'_>, weights: Option<&[f64]>) -> Result<S::Model> {
        self.subject.fit(Dataset { weights, ..Dataset::new(&x, case) })
    }

    fn model(&self, case: &Case) -> Verdict<S::Model> {
        good(self.fit(case, any(&case.x), None))
    }

    fn outputs(&self, model: &S::Model, x: AnyView<'_>) -> Verdict<DMatrix<f64>> {
        let outputs = good(self.subject.outputs(model, x))?;
        if outputs.nrows() == x.n_rows() {
            Ok(outputs)
        } else {
            Err("there is not one output for each row".into())
        }
    }

    /// The outputs for the rows that it was fitted on.
    fn round_trip(&self, case: &Case, x: AnyView<'_>) -> Verdict<DMatrix<f64>> {
        self.outputs(&good(self.fit(case, x, None))?, x)
    }

    pub(crate) fn check(&self, check: Check, case: &Case) -> Verdict {
        let (x, tolerance) = (any(&case.x), self.suite.tolerance);
        match check {
            Check::BadInput => self.bad_input(case),
            Check::Missing => self.missing(case),
            Check::Weights => self.weights(case),
            Check::WeightsMatter => {
                // Only the rows with low targets and a low first column count for much.
                let light = |row: usize| case.y[row] > 1.0 || case.x[(row, 0)] > 0.0;
                let weights: Vec<f64> = (0..case.y.len())
                    .map(|row| if light(row) { f64::from(row % 3 == 0) } else { 5.0 })
                    .collect();
                let Ok(model) = self.fit(case, x, Some(&weights)) else { return Ok(()) };
                let same = self.outputs(&model, x)? == self.round_trip(case, x)?;
                if same { Err("weights were accepted and ignored".into()) } else { Ok(()) }
            }
            Check::Threads => {
                let run = |threads| {
                    with_threads(threads, || {
                        self.model(case)
                            .and_then(|m| Ok((good(m.to_bytes())?, self.outputs(&m, x)?)))
                    })
                };
                let alone = run(1)?;
                if alone == run(2)? && alone == run(7)? {
                    Ok(())
                } else {
                    Err("the bits depend on the threads".into())
                }
            }
            Check::Layouts => self.layouts(case),
            Check::Precision => {
                let single = case.x.map(|value| value as f32);
                agree(
                    "f32",
                    &self.round_trip(case, View::of(&single).erase())?,
                    &self.round_trip(case, x)?,
                    tolerance.max(2e-3),
                )
            }
            Check::Sparse => {
                let case =
                    &case.with_x(case.x.map(|value| if value.abs() < 0.7 { 0.0 } else { value }));
                let Ok(model) =
                    self.subject.fit_sparse(Dataset::new(&CsrMatrix::from(&case.x).into(), case))
                else {
                    return Ok(());
                };
                agree(
                    "sparse",
                    &self.outputs(&model, any(&case.x))?,
                    &self.round_trip(case, any(&case.x))?,
                    tolerance,
                )
            }
            Check::Batches => self.batches(case),
            Check::Saving => self.saving(case),
            Check::AwkwardData => self.awkward_data(case),
            Check::Offsets => {
                let far = case.x.add_scalar(1e9);
                agree(
                    "offset",
                    &self.round_trip(case, any(&far))?,
                    &self.round_trip(case, x)?,
                    tolerance.max(1e-5),
                )
            }
            Check::Search => self.search(case),
            Check::Cancelling => {
                let heard = AtomicBool::new(false);
                let stop = |_: Progress<'_>| {
                    heard.store(true, Ordering::Relaxed);
                    ControlFlow::Break(())
                };
                let cancelled = matches!(
                    self.subject.fit(Dataset::new(&x, case).observer(&stop)),
                    Err(Error::Cancelled)
                );
                if cancelled == heard.into_inner() {
                    Ok(())
                } else {
                    Err("the observer was not obeyed".into())
                }
            }
        }
    }

    fn bad_input(&self, case: &Case) -> Verdict {
        let (x, n, model) = (any(&case.x), case.y.len(), self.model(case)?);
        refused("no rows", self.fit(&case.take(&[]), x.rows(0..0), None))?;
        refused("no columns", self.fit(case, any(&DMatrix::zeros(n, 0)), None))?;
        for value in [f64::INFINITY, f64::NEG_INFINITY] {
            let bad = with_value(&case.x, value);
            refused(
                "fitting on infinity",
                self.fit(case, any(&bad), None).and_then(|m| self.subject.outputs(&m, any(&bad))),
            )?;
            if self
                .subject
                .outputs(&model, any(&bad))
                .is_ok_and(|outputs| outputs.iter().any(|v| !v.is_finite()))
            {
                return Err("infinity gave an output that is not finite".into());
            }
        }
        for (what, weight) in [
            ("a negative weight", -1.0),
            ("a NaN weight", f64::NAN),
            ("an infinite weight", f64::INFINITY),
        ] {
            refused(what, self.fit(case, x, Some(&[vec![1.0; n - 1], vec![weight]].concat())))?;
        }
        refused("weights of 0", self.fit(case, x, Some(&vec![0.0; n])))?;
        refused("too few weights", self.fit(case, x, Some(&vec![1.0; n - 1])))?;
        if self.subject.supervised() {
            refused("too many targets", self.fit(case, x.rows(0..n - 1), None))?;
            let mut hopeless = Case { labels: vec![1; n], ..case.clone() };
            hopeless.y[3] = f64::NAN;
            refused("a NaN target, or one class", self.fit(&hopeless, x, None))?;
        }
        let batch = self.outputs(&model, x.rows(0..1))?;
        for cols in [case.x.ncols() - 1, case.x.ncols() + 1] {
            refused(
                "the wrong number of columns",
                self.subject.outputs(&model, any(&DMatrix::zeros(2, cols))),
            )?;
            refused(
                "a row of the wrong length",
                self.subject.row(&model, &vec![0.0; cols], batch.as_slice()),
            )?;
        }
        self.outputs(&model, x.rows(0..0)).map(drop)
    }

    fn missing(&self, case: &Case) -> Verdict {
        let gappy = with_value(&case.x, f64::NAN);
        let predicted = self.subject.outputs(&self.model(case)?, any(&gappy));
        for result in [
            predicted,
            self.fit(case, any(&gappy), None).and_then(|m| self.subject.outputs(&m, any(&gappy))),
        ] {
            match result {
                Err(Error::Value { row: 7, .. }) if !self.suite.takes_missing => {}
                Ok(outputs) if self.suite.takes_missing => {
                    let outputs =
                        if self.subject.supervised() { outputs } else { outputs.remove_row(7) };
                    if outputs.iter().any(|value| !value.is_finite()) {
                        return Err("a missing value spread to other outputs".into());
                    }
                }
                Ok(_) => return Err("a missing value was accepted".into()),
                Err(error) => return Err(format!("a missing value in row 7 gave: {error}")),
            }
        }
        Ok(())
    }

    fn weights(&self, case: &Case) -> Verdict {
        let copies = |row: usize| [1, 0, 3, 1, 2][row % 5];
        let weights: Vec<f64> = (0..case.y.len()).map(|row| copies(row) as f64).collect();
        let rows: Vec<usize> =
            (0..case.y.len()).flat_map(|row| std::iter::repeat_n(row, copies(row))).collect();
        let (weighted, repeated) =
            (good(self.fit(case, any(&case.x), Some(&weights)))?, self.model(&case.take(&rows))?);
        agree(
            "weights",
            &self.outputs(&weighted, any(&case.x))?,
            &self.outputs(&repeated, any(&case.x))?,
            self.suite.tolerance,
        )
    }

    fn layouts(&self, case: &Case) -> Verdict {
        let ((n, p), expected) = (case.x.shape(), self.round_trip(case, any(&case.x))?);
        let rows = case.x.transpose();
        let spread = DMatrix::from_fn(2 * n, 3 * p, |i, j| {
            if i % 2 + j % 3 == 0 { case.x[(i / 2, j / 3)] } else { f64::NAN }
        });
        let strided = spread.generic_view_with_steps((0, 0), (Dyn(n), Dyn(p)), (1, 2));
        agree(
            "row-major",
            &self.round_trip(case, View::of(&rows).transposed().erase())?,
            &expected,
            self.suite.tolerance,
        )?;
        agree(
            "strided",
            &self.round_trip(case, View::of(&strided).erase())?,
            &expected,
            self.suite.tolerance,
        )
    }

    fn batches(&self, case: &Case) -> Verdict {
        let (model, x) = (self.model(case)?, any(&case.x));
        let all = self.outputs(&model, x)?;
        // Rounding is that of the model's own arithmetic, which may be `f32`.
        let tolerance = self.suite.tolerance.min(1e-5);
        for rows in [0..1, 5..8, 20..57] {
            agree(
                "a part",
                &self.outputs(&model, x.rows(rows.clone()))?,
                &all.rows_range(rows).into_owned(),
                tolerance,
            )?;
        }
        (0..20).try_for_each(|row| {
            let (values, batch) = (case.x.row(row).transpose(), all.row(row).transpose());
            let single = good(self.subject.row(&model, values.as_slice(), batch.as_slice()))?;
            first_gap(&single, batch.as_slice(), tolerance)
                .map_or(Ok(()), |gap| Err(format!("row {row} alone: {gap}")))
        })
    }

    fn saving(&self, case: &Case) -> Verdict {
        let (model, x) = (self.model(case)?, any(&case.x));
        let bytes = good(model.to_bytes())?;
        let loaded = good(S::Model::from_bytes(&bytes))?;
        if good(loaded.to_bytes())? != bytes
            || self.outputs(&loaded, x)? != self.outputs(&model.clone(), x)?
        {
            return Err("the loaded model differs".into());
        }
        let (body, x) = (bytes.len() - 4, x.rows(0..5));
        for at in (0..body).step_by(body / 300 + 1) {
            refused("a file cut short", S::Model::from_bytes(&bytes[..at]))?;
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << (at % 8);
            refused("a flipped bit", S::Model::from_bytes(&damaged))?;
            // With its checksum mended, the file may load, but then nothing may panic.
            let checksum = crc32fast::hash(&damaged[..body]);
            damaged[body..].copy_from_slice(&checksum.to_le_bytes());
            if let Ok(model) = S::Model::from_bytes(&damaged) {
                self.subject.exercise(&model, x);
            }
        }
        Ok(())
    }

    fn awkward_data(&self, case: &Case) -> Verdict {
        let (n, p) = case.x.shape();
        let odd = DMatrix::from_fn(n, p + 4, |row, col| match col.checked_sub(p) {
            None => case.x[(row, col)],
            Some(0) => 0.1,
            Some(1) => case.x[(row, 0)],
            Some(2) => 1e6 * case.x[((row + 1) % n, 0)],
            Some(_) => 1e-6 * case.x[((row + 2) % n, 0)],
        });
        let wide = Case::new(24, 40, 2, p as u64);
        let wide = if self.suite.categorical { wide.with_x(wide.x.map(f64::signum)) } else { wide };
        [case.with_x(odd), wide].iter().try_for_each(|case| {
            let finite = self.round_trip(case, any(&case.x))?.iter().all(|value| value.is_finite());
            if finite { Ok(()) } else { Err("an output is not finite".into()) }
        })
    }

    fn search(&self, case: &Case) -> Verdict {
        let (_, codes) = wellfit_core::Classes::encode(&case.labels);
        let parts = good(
            Plan { n_rows: codes.len(), classes: Some(&codes), groups: None, seed: Some(0) }
                .folds(3),
        )?;
        let folds: Vec<Fold> = (0..3).map(|part| Fold::leaving_out(&parts, part)).collect();
        let Some(searched) = self.subject.search(case, &folds).map(good).transpose()? else {
            return Ok(());
        };
        if searched.len() != folds.len() {
            return Err("the search did not answer once for each fold".into());
        }
        folds.iter().zip(searched).try_for_each(|(fold, found)| {
            let expected =
                self.outputs(&self.model(&case.take(&fold.train))?, any(&case.take(&fold.test).x))?;
            agree("a fold", &found, &expected, self.suite.tolerance)
        })
    }
}
