//! Stored results of other libraries.

use serde_json::Value;
use wellfit_core::nalgebra::DMatrix;

/// A JSON object of named numbers, lists and matrices, as a reference script writes them.
///
/// `null` stands for NaN. Asking for a name that is not there panics.
#[derive(Clone, Debug)]
pub struct Reference(Value);

fn flatten(value: &Value, out: &mut Vec<f64>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| flatten(item, out)),
        Value::Null => out.push(f64::NAN),
        other => out.push(other.as_f64().expect("a number")),
    }
}

impl Reference {
    /// Reads the text of a reference file.
    pub fn parse(json: &str) -> Self {
        Self(serde_json::from_str(json).expect("a valid reference file"))
    }

    /// All numbers under `name`, row after row.
    #[track_caller]
    pub fn values(&self, name: &str) -> Vec<f64> {
        let mut values = Vec::new();
        flatten(
            self.0.get(name).unwrap_or_else(|| panic!("the reference has no {name:?}")),
            &mut values,
        );
        values
    }

    /// The whole numbers under `name`.
    #[track_caller]
    pub fn labels(&self, name: &str) -> Vec<i64> {
        self.values(name).iter().map(|&value| value as i64).collect()
    }

    /// The list of rows under `name`.
    #[track_caller]
    pub fn matrix(&self, name: &str) -> DMatrix<f64> {
        let (values, rows) = (self.values(name), self.0[name].as_array().map_or(1, Vec::len));
        DMatrix::from_row_slice(rows, values.len() / rows, &values)
    }

    /// Asserts that `found` matches the numbers under `name`, as [`assert_close`](crate::assert_close) does.
    #[track_caller]
    pub fn assert(&self, name: &str, found: &[f64], tolerance: f64) {
        if let Some(gap) = crate::first_gap(found, &self.values(name), tolerance) {
            panic!("{name}: {gap} (tolerance {tolerance:e})");
        }
    }

    /// As [`assert`](Self::assert), for a matrix.
    #[track_caller]
    pub fn assert_matrix(&self, name: &str, found: &DMatrix<f64>, tolerance: f64) {
        self.assert(name, found.transpose().as_slice(), tolerance);
    }
}
