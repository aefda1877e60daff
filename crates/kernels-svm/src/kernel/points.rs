//! Rows as they come in, and as the kernels read them.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{AnyView, Error, Float, Frame, Input, Layout, Result, Schema, View, check};
use wellfit_core_linalg::parallel::Chunks;
use wellfit_core_linalg::tiles::Tiled;

/// A caller's features, with their float type hidden.
pub(crate) enum Source<'a> {
    Dense(AnyView<'a>),
    Sparse { offsets: &'a [usize], indices: &'a [usize], values: Cow<'a, [f64]>, cols: usize },
}

impl<'a> Source<'a> {
    pub(crate) fn new<F: Float>(input: &'a Input<'_, F>) -> Result<Self> {
        match input.sparse() {
            Some(matrix) if matrix.ncols() == 0 => Err(Error::data("the data has no columns")),
            Some(matrix) => {
                let (offsets, indices, values) = matrix.csr_data();
                Ok(Self::Sparse {
                    offsets,
                    indices,
                    values: F::widen(values),
                    cols: matrix.ncols(),
                })
            }
            None => Ok(Self::Dense(input.dense()?.erase())),
        }
    }

    pub(crate) fn n_rows(&self) -> usize {
        match self {
            Self::Dense(x) => x.n_rows(),
            Self::Sparse { offsets, .. } => offsets.len() - 1,
        }
    }

    pub(crate) fn n_cols(&self) -> usize {
        match self {
            Self::Dense(x) => x.n_cols(),
            Self::Sparse { cols, .. } => *cols,
        }
    }

    /// Visits the columns and values that one row stores.
    pub(crate) fn each(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(x) => (0..x.n_cols()).for_each(|col| visit(col, x.get(row, col))),
            Self::Sparse { offsets, indices, values, .. } => {
                (offsets[row]..offsets[row + 1]).for_each(|at| visit(indices[at], values[at]));
            }
        }
    }

    /// Writes the rows from `first` on, less `shift`, to `out`. Returns whether they are finite.
    pub(crate) fn read<T: Tiled>(&self, first: usize, shift: &[f64], out: &mut [T]) -> bool {
        let rows = first..first + out.len() / shift.len();
        if let Self::Dense(x) = self {
            return T::read_rows(x.rows(rows), shift, 1.0, out);
        }
        let mut finite = true;
        for (row, out) in rows.zip(out.chunks_mut(shift.len())) {
            out.iter_mut().zip(shift).for_each(|(out, shift)| *out = T::of(0.0 - shift));
            self.each(row, |col, value| {
                finite &= value.is_finite();
                out[col] = T::of(value - shift[col]);
            });
        }
        finite
    }

    /// The error for a result that is not finite.
    pub(crate) fn blame(&self, schema: &Schema) -> Error {
        match self {
            Self::Dense(x) => schema.blame(*x, false),
            Self::Sparse { offsets, indices, values, .. } => {
                let Some(at) = values.iter().position(|value| !value.is_finite()) else {
                    return schema.blame(View::<f64>::padded(&[], 0, 0, 0).erase(), false);
                };
                let row = offsets.partition_point(|&start| start <= at) - 1;
                schema.error_at(
                    row,
                    indices[at],
                    format_args!("{} is not a finite number", values[at]),
                )
            }
        }
    }
}

/// Row-major rows, dense or compressed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Points<T> {
    pub(crate) cols: usize,
    pub(crate) values: Vec<T>,
    /// Where each row starts, and each value's column.
    pattern: Option<(Vec<usize>, Vec<usize>)>,
}

/// Borrowed [`Points`]: the left side of a tile.
#[derive(Clone, Copy)]
pub(crate) struct Left<'a, T> {
    pub(crate) cols: usize,
    pub(crate) values: &'a [T],
    pattern: Option<(&'a [usize], &'a [usize])>,
}

impl<'a, T: Float> Left<'a, T> {
    pub(crate) fn dense(values: &'a [T], cols: usize) -> Self {
        Self { cols, values, pattern: None }
    }

    /// The values that one row stores, and their columns if it is compressed.
    pub(crate) fn row(&self, row: u32) -> (&'a [T], Option<&'a [usize]>) {
        let row = row as usize;
        match self.pattern {
            None => (&self.values[row * self.cols..][..self.cols], None),
            Some((offsets, indices)) => {
                let range = offsets[row]..offsets[row + 1];
                (&self.values[range.clone()], Some(&indices[range]))
            }
        }
    }

    /// The columns and values of one row that are not 0.
    pub(crate) fn entries(&self, row: u32) -> impl Iterator<Item = (usize, f64)> + use<'a, T> {
        let (values, indices) = self.row(row);
        let entry =
            move |(at, value): (usize, &T)| (indices.map_or(at, |all| all[at]), value.as_f64());
        values.iter().enumerate().map(entry).filter(|entry| entry.1 != 0.0)
    }
}

impl<T: Tiled> Points<T> {
    pub(crate) fn dense(values: Vec<T>, cols: usize) -> Self {
        Self { cols, values, pattern: None }
    }

    /// Compressed rows, or `None` if a value is not finite.
    pub(crate) fn compressed(
        source: &Source<'_>,
        rows: impl Iterator<Item = usize>,
    ) -> Option<Self> {
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in rows {
            source.each(row, |col, value| {
                if value != 0.0 {
                    indices.push(col);
                    values.push(T::of(value));
                }
            });
            offsets.push(values.len());
        }
        let finite = values.iter().all(|value| value.is_finite());
        finite.then_some(Self { cols: source.n_cols(), values, pattern: Some((offsets, indices)) })
    }

    /// A run of rows less `shift`, or compressed if there is none. `None` if a value is not finite.
    pub(crate) fn read(
        source: &Source<'_>,
        rows: std::ops::Range<usize>,
        shift: Option<&[f64]>,
    ) -> Option<Self> {
        let Some(shift) = shift else { return Self::compressed(source, rows) };
        let mut values = vec![T::of(0.0); rows.len() * shift.len()];
        let fill = |part: std::ops::Range<usize>, out: &mut [T]| {
            source.read(rows.start + part.start, shift, out)
        };
        let finite = Chunks::new(rows.len(), shift.len()).fill_rows(&mut values, fill);
        finite.then(|| Self::dense(values, shift.len()))
    }

    pub(crate) fn len(&self) -> usize {
        self.pattern.as_ref().map_or(self.values.len() / self.cols.max(1), |p| p.0.len() - 1)
    }

    pub(crate) fn left(&self) -> Left<'_, T> {
        let pattern = self.pattern.as_ref().map(|(offsets, indices)| (&offsets[..], &indices[..]));
        Left { cols: self.cols, values: &self.values, pattern }
    }

    /// A copy of some rows.
    pub(crate) fn take(&self, rows: &[u32]) -> Self {
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for &row in rows {
            let (own, cols) = self.left().row(row);
            values.extend_from_slice(own);
            indices.extend_from_slice(cols.unwrap_or_default());
            offsets.push(values.len());
        }
        Self {
            cols: self.cols,
            values,
            pattern: self.pattern.is_some().then_some((offsets, indices)),
        }
    }
}

impl Points<f64> {
    /// Some finite rows as they came in.
    pub(crate) fn pick(source: &Source<'_>, rows: &[usize], sparse: bool) -> Self {
        if sparse {
            return Self::compressed(source, rows.iter().copied()).expect("the rows are finite");
        }
        let (cols, mut values) = (source.n_cols(), vec![0.0; rows.len() * source.n_cols()]);
        let shift = vec![0.0; cols];
        Chunks::new(rows.len(), 4 * cols).fill_rows(&mut values, |part, out| {
            (rows[part].iter().zip(out.chunks_mut(cols)))
                .all(|(&row, out)| source.read(row, &shift, out))
        });
        Self::dense(values, cols)
    }

    pub(crate) fn source(&self) -> Source<'_> {
        match &self.pattern {
            None => {
                Source::Dense(View::padded(&self.values, self.len(), self.cols, self.cols).erase())
            }
            Some((offsets, indices)) => Source::Sparse {
                offsets,
                indices,
                values: Cow::Borrowed(&self.values),
                cols: self.cols,
            },
        }
    }

    fn to_csr(&self, (offsets, indices): (Vec<usize>, Vec<usize>)) -> Option<CsrMatrix<f64>> {
        let rows = offsets.len().checked_sub(1)?;
        CsrMatrix::try_from_csr_data(rows, self.cols, offsets, indices, self.values.clone()).ok()
    }

    pub(crate) fn to_frame(&self, schema: Schema) -> Frame<f64> {
        match self.pattern.clone() {
            None => Frame::dense(self.values.clone(), self.len(), Layout::RowMajor, schema),
            Some(pattern) => {
                Frame::from(self.to_csr(pattern).expect("a valid pattern")).with_schema(schema)
            }
        }
        .expect("the schema has these columns")
    }

    pub(crate) fn validate(&self, rows: usize, cols: usize, sparse: bool) -> Result<()> {
        let shaped = match &self.pattern {
            None => !sparse && rows.checked_mul(cols) == Some(self.values.len()),
            Some((offsets, indices)) => {
                let bounded = offsets.iter().all(|&offset| offset <= indices.len());
                let matrix = || self.to_csr((offsets.clone(), indices.clone()));
                sparse && bounded && matrix().is_some_and(|matrix| matrix.nrows() == rows)
            }
        };
        let sound =
            shaped && self.cols == cols && self.values.iter().all(|value| value.is_finite());
        check::invariant(sound, "its support vectors are misshapen or not finite")
    }
}
