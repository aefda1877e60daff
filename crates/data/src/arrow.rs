//! Arrow record batches, which is how Polars and DataFusion hand tables over.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, LargeStringArray, RecordBatch, RecordBatchOptions,
    TimestampMicrosecondArray,
};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, Field, Schema, TimeUnit};
use wellfit_core::{Error, Result};

use crate::{Column, ColumnType, Table};

/// From here on, an `f64` does not tell neighbouring whole numbers apart.
const EXACT: f64 = (1_u64 << 53) as f64;

fn numbers(array: &dyn Array) -> Result<Vec<f64>, ArrowError> {
    let floats = cast(array, &DataType::Float64)?;
    Ok(floats.as_primitive::<Float64Type>().iter().map(|value| value.unwrap_or(f64::NAN)).collect())
}

fn seconds(array: &dyn Array, unit: TimeUnit) -> Result<Vec<f64>, ArrowError> {
    let ticks = match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    let counts = cast(array, &DataType::Int64)?;
    let seconds = |count: i64| (count / ticks) as f64 + (count % ticks) as f64 / ticks as f64;
    Ok(counts
        .as_primitive::<Int64Type>()
        .iter()
        .map(|count| count.map_or(f64::NAN, seconds))
        .collect())
}

/// An empty string is missing, as in a CSV file.
fn text(array: &dyn Array) -> Result<Column, ArrowError> {
    let strings = cast(array, &DataType::LargeUtf8)?;
    Ok(Column::Text(
        strings
            .as_string::<i64>()
            .iter()
            .map(|cell| cell.filter(|cell| !cell.is_empty()))
            .collect(),
    ))
}

/// `earlier` is the type that the column had in earlier batches.
fn column(array: &dyn Array, earlier: Option<ColumnType>) -> Result<Column, ArrowError> {
    use DataType::*;
    Ok(match array.data_type() {
        Boolean => array.as_boolean().iter().collect::<Vec<_>>().into(),
        Utf8 | LargeUtf8 | Utf8View => text(array)?,
        Dictionary(_, values) => column(&cast(array, values)?, earlier)?,
        Timestamp(unit, _) => Column::Date(seconds(array, *unit)?),
        Date32 | Date64 => Column::Date(seconds(&cast(array, &Date64)?, TimeUnit::Millisecond)?),
        Time32(unit) | Time64(unit) | Duration(unit) => Column::Numeric(seconds(array, *unit)?),
        Int64 | UInt64 => {
            let values = numbers(array)?;
            let codes = earlier == Some(ColumnType::Text)
                || values.iter().any(|value| value.abs() >= EXACT);
            if codes { text(array)? } else { Column::Numeric(values) }
        }
        kind if kind.is_numeric() || *kind == Null => Column::Numeric(numbers(array)?),
        kind => return Err(ArrowError::CastError(format!("a table has no column of {kind}"))),
    })
}

/// The table of a batch, whose columns must keep the `kinds` that earlier batches have left there.
pub(crate) fn table(batch: &RecordBatch, kinds: &mut Vec<ColumnType>) -> Result<Table> {
    let mut table = Table { n_rows: batch.num_rows(), ..Table::new() };
    for (col, (field, array)) in batch.schema_ref().fields().iter().zip(batch.columns()).enumerate()
    {
        let (name, earlier) = (field.name(), kinds.get(col).copied());
        let refuse = |problem: &dyn std::fmt::Display| {
            Error::Data(format!("column {name:?}: {problem}; leave it out"))
        };
        let column = column(array, earlier).map_err(|error| refuse(&error))?;
        match earlier {
            None => kinds.push(column.kind()),
            Some(kind) if kind == column.kind() => {}
            Some(_) => {
                return Err(refuse(&"its whole numbers grow past 2⁵³, and would be rounded"));
            }
        }
        table = table.with(name, column)?;
    }
    Ok(table)
}

impl Table {
    /// A copy of an Arrow batch.
    ///
    /// Numbers, decimals, and times of day and durations in seconds become numbers; strings and
    /// their dictionaries text; dates and timestamps dates, in UTC. A column of whole numbers that
    /// reach 2⁵³ is text, so that no two codes merge. Any other type is an error that names its column.
    ///
    /// ```
    /// use wellfit_data::Table;
    ///
    /// let table = Table::new().with("size", vec![1.5, f64::NAN])?.with("colour", vec!["red", "blue"])?;
    /// let batch = table.to_arrow()?;
    /// assert_eq!(batch.column(0).null_count(), 1);
    /// assert_eq!(Table::from_arrow(&batch)?, table);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    pub fn from_arrow(batch: &RecordBatch) -> Result<Self> {
        table(batch, &mut Vec::new())
    }

    /// An Arrow batch of `Float64`, `LargeUtf8`, `Boolean` and microsecond `Timestamp` columns, in
    /// which missing values are null.
    pub fn to_arrow(&self) -> Result<RecordBatch> {
        let present = |value: &f64| Some(*value).filter(|value| !value.is_nan());
        let array = |column: &Column| -> ArrayRef {
            match column {
                Column::Numeric(values) => {
                    Arc::new(Float64Array::from_iter(values.iter().map(present)))
                }
                Column::Text(text) => Arc::new(LargeStringArray::from_iter(
                    (0..column.len()).map(|row| text.get(row)),
                )),
                Column::Bool { values, .. } => Arc::new(BooleanArray::from_iter(values)),
                Column::Date(values) => {
                    let micros = |seconds: &f64| {
                        present(seconds).map(|seconds| (seconds * 1e6).round() as i64)
                    };
                    Arc::new(TimestampMicrosecondArray::from_iter(values.iter().map(micros)))
                }
            }
        };
        let arrays: Vec<ArrayRef> = self.columns().map(|(_, column)| array(column)).collect();
        let fields = self
            .names()
            .iter()
            .zip(&arrays)
            .map(|(name, array)| Field::new(name, array.data_type().clone(), true));
        let options = RecordBatchOptions::new().with_row_count(Some(self.n_rows));
        RecordBatch::try_new_with_options(
            Arc::new(Schema::new(Vec::from_iter(fields))),
            arrays,
            &options,
        )
        .map_err(Error::data)
    }
}
