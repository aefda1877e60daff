//! The rows that an index searches.

use serde::{Deserialize, Serialize};
use wellfit_core::{AnyView, Layout, Result, Schema, View, check};
use wellfit_core_linalg::parallel::Chunks;
use wellfit_core_linalg::tiles::Tiled;

use crate::Distance;
use crate::distance::sum_of_powers;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// Row-major rows, in the float type that they came in. For the cosine distance they have length
/// 1, and one more column, which is 1 only in a row of zeros.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Points {
    values: Values,
    pub(crate) cols: usize,
}

/// Evaluates an expression on the values, whichever their type.
macro_rules! with_values {
    ($points:expr, $values:ident => $body:expr) => {
        match &$points.values {
            Values::F32($values) => $body,
            Values::F64($values) => $body,
        }
    };
}

fn copy<T: Tiled>(x: AnyView<'_>) -> Option<Vec<T>> {
    let (mut values, shift) = (vec![T::of(0.0); x.n_rows() * x.n_cols()], vec![0.0; x.n_cols()]);
    let fill = |rows, out: &mut [T]| T::read_rows(x.rows(rows), &shift, 1.0, out);
    Chunks::new(x.n_rows(), x.n_cols()).fill_rows(&mut values, fill).then_some(values)
}

/// Appends one finite row in the form that [`Points`] holds.
pub(crate) fn push_row(distance: Distance, row: impl Iterator<Item = f64>, out: &mut Vec<f64>) {
    let start = out.len();
    out.extend(row);
    if distance == Distance::Cosine {
        let row = &mut out[start..];
        // Dividing by the largest value first keeps the squares in range.
        let largest = row.iter().fold(0.0, |most, value| value.abs().max(most));
        if largest > 0.0 {
            row.iter_mut().for_each(|value| *value /= largest);
            let length = row.iter().map(|value| value * value).sum::<f64>().sqrt();
            row.iter_mut().for_each(|value| *value /= length);
        }
        out.push(f64::from(largest == 0.0));
    }
}

impl Points {
    pub(crate) fn new(x: AnyView<'_>, schema: &Schema, distance: Distance) -> Result<Self> {
        let values = match x {
            AnyView::F32(_) => copy(x).map(Values::F32),
            AnyView::F64(_) => copy(x).map(Values::F64),
        };
        let points =
            Self { values: values.ok_or_else(|| schema.blame(x, false))?, cols: x.n_cols() };
        if distance != Distance::Cosine {
            return Ok(points);
        }
        let mut units = Vec::with_capacity(points.len() * (points.cols + 1));
        let mut row = vec![0.0; points.cols];
        for index in 0..points.len() {
            points.read(index, &mut row);
            push_row(distance, row.iter().copied(), &mut units);
        }
        Ok(Self { values: Values::F64(units), cols: points.cols + 1 })
    }

    pub(crate) fn len(&self) -> usize {
        with_values!(self, values => values.len() / self.cols.max(1))
    }

    pub(crate) fn view(&self) -> AnyView<'_> {
        with_values!(self, values => View::new(values, self.len(), self.cols, Layout::RowMajor).erase())
    }

    /// Drops the rows that are not among the sorted `rows`.
    pub(crate) fn retain(&mut self, rows: &[usize]) {
        fn compact<T: Copy>(values: &mut Vec<T>, cols: usize, rows: &[usize]) {
            for (to, &from) in rows.iter().enumerate() {
                values.copy_within(from * cols..(from + 1) * cols, to * cols);
            }
            values.truncate(rows.len() * cols);
        }
        match &mut self.values {
            Values::F32(values) => compact(values, self.cols, rows),
            Values::F64(values) => compact(values, self.cols, rows),
        }
    }

    #[inline]
    pub(crate) fn read(&self, row: usize, out: &mut [f64]) {
        match &self.values {
            Values::F32(values) => {
                let values = &values[row * self.cols..][..self.cols];
                out.iter_mut().zip(values).for_each(|(out, &value)| *out = value.into());
            }
            Values::F64(values) => out.copy_from_slice(&values[row * self.cols..][..self.cols]),
        }
    }

    pub(crate) fn spatial_order(&self, leaf: usize) -> Vec<u32> {
        with_values!(self, values => crate::partition::spatial_order(values, self.cols, self.cols, leaf))
    }

    /// The sum of powers of the differences between `query` and one row.
    #[inline(always)]
    pub(crate) fn sum(&self, query: &[f64], row: u32, power: f64) -> f64 {
        let start = row as usize * self.cols;
        with_values!(self, values => sum_of_powers(query, &values[start..][..self.cols], power))
    }

    pub(crate) fn validate(&self, cols: usize) -> Result<()> {
        let (len, finite) =
            with_values!(self, values => (values.len(), values.iter().all(|v| v.is_finite())));
        let whole = self.cols == cols && len > 0 && len.is_multiple_of(cols);
        let sound = whole && finite && u32::try_from(self.len()).is_ok();
        check::invariant(sound, "its rows are misshapen or not finite")
    }
}
