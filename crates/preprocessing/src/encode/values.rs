//! Reading a column as the type that a model was fitted on.
//!
//! A small file can be typed differently from the large one that it was cut from: a column of
//! codes may happen to hold only digits, or nothing at all.

use std::borrow::Cow;

use wellfit_core::{Error, Result};
use wellfit_data::{Column, ColumnType, Value};

pub(super) fn value_error(name: &str, row: usize, problem: impl std::fmt::Display) -> Error {
    Error::value(row, format_args!("{name:?}"), problem)
}

/// The finite or missing number that `value` stands for in a column of type `kind`.
pub(crate) fn number_of(value: Value<'_>, kind: ColumnType, name: &str, row: usize) -> Result<f64> {
    let typed = match value {
        Value::Text(text) => {
            Value::parse(text, kind).or_else(|| Value::parse(text, ColumnType::Numeric))
        }
        other => Some(other),
    };
    let fits = |typed: &Value<'_>| match (*typed, kind) {
        (Value::Missing, _) | (Value::Date(_), ColumnType::Date) => true,
        (Value::Number(number), ColumnType::Bool) => {
            number == 0.0 || number == 1.0 || number.is_nan()
        }
        (Value::Date(_), _) | (_, ColumnType::Date) => false,
        _ => true,
    };
    match typed.filter(fits).and_then(|typed| typed.number()) {
        Some(number) if number.is_infinite() => {
            Err(value_error(name, row, format_args!("{number} is not a finite number")))
        }
        Some(number) => Ok(number),
        None => Err(value_error(
            name,
            row,
            format_args!("{:?} stands where the model needs {kind}", value.to_string()),
        )),
    }
}

/// [`number_of`] for a whole column.
pub(super) fn numbers_of<'a>(
    column: &'a Column,
    kind: ColumnType,
    name: &str,
) -> Result<Cow<'a, [f64]>> {
    let bounded =
        |values: &Cow<'_, [f64]>| values.iter().fold(true, |all, value| all & !value.is_infinite());
    match column.numbers().filter(|values| column.kind() == kind && bounded(values)) {
        Some(values) => Ok(values),
        None => column
            .iter()
            .enumerate()
            .map(|(row, value)| number_of(value, kind, name, row))
            .collect(),
    }
}
