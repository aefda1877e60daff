//! Building sparse frames.

use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{AnyMatrix, Float, Frame, Result, Schema};

/// A sparse matrix that grows row by row.
pub(crate) struct SparseRows<F> {
    offsets: Vec<usize>,
    cols: Vec<usize>,
    values: Vec<F>,
}

impl<F: Float> SparseRows<F> {
    pub(crate) fn with_capacity(stored: usize) -> Self {
        Self {
            offsets: vec![0],
            cols: Vec::with_capacity(stored),
            values: Vec::with_capacity(stored),
        }
    }

    /// Adds an entry to the right of the present row's others, unless it is 0.
    #[inline]
    pub(crate) fn push(&mut self, col: usize, value: f64) {
        if value != 0.0 {
            self.cols.push(col);
            self.values.push(F::of(value));
        }
    }

    pub(crate) fn end_row(&mut self) {
        self.offsets.push(self.cols.len());
    }

    /// The rows of both, one after the other.
    pub(crate) fn followed_by(mut self, other: Self) -> Self {
        self.offsets.extend(other.offsets[1..].iter().map(|offset| offset + self.cols.len()));
        self.cols.extend(other.cols);
        self.values.extend(other.values);
        self
    }

    pub(crate) fn finish(self, schema: Schema) -> Result<Frame<F>> {
        let Self { offsets, cols, values } = self;
        let matrix =
            CsrMatrix::try_from_csr_data(offsets.len() - 1, schema.len(), offsets, cols, values);
        Frame::from(matrix.expect("each row's columns rise")).with_schema(schema)
    }
}

/// The values of a frame, which may have no columns.
pub(crate) fn matrix_of<F: Float>(frame: &Frame<F>) -> Result<AnyMatrix<'_>> {
    frame.as_sparse().map_or_else(|| Ok(frame.view()?.erase().into()), |sparse| Ok(sparse.into()))
}

/// Matrices of `n_rows` rows each, side by side.
pub(crate) fn join<F: Float>(
    parts: &[AnyMatrix<'_>],
    n_rows: usize,
    schema: Schema,
) -> Result<Frame<F>> {
    let mut rows = SparseRows::with_capacity(parts.iter().map(AnyMatrix::n_stored).sum());
    for row in 0..n_rows {
        let mut first = 0;
        for part in parts {
            part.each_in_row(row, |col, value| rows.push(first + col, value));
            first += part.n_cols();
        }
        rows.end_row();
    }
    rows.finish(schema)
}

/// `map(col, value)` of a sparse matrix. Columns whose zeros it moves get filled in, so long as
/// the result stays in proportion to `x`.
pub(crate) fn map_entries<F: Float>(
    x: AnyMatrix<'_>,
    schema: Schema,
    map: impl Fn(usize, f64) -> f64,
) -> Result<Frame<F>> {
    let filled: Vec<usize> = (0..x.n_cols()).filter(|&col| map(col, 0.0) != 0.0).collect();
    // Judging by columns alone gives a batch of any size the same answer.
    if filled.len() > MOST_FILLED {
        return Err(wellfit_core::Error::Data(format!(
            "shifting {} columns would make this sparse matrix dense; use `StandardScaler::new().center(false)`",
            filled.len()
        )));
    }
    let (mut rows, mut bounded) = (SparseRows::with_capacity(x.n_stored()), true);
    for row in 0..x.n_rows() {
        let mut put = |col: usize, value: f64| {
            let value = map(col, value);
            bounded &= !F::of(value).as_f64().is_infinite();
            rows.push(col, value);
        };
        x.each_in_row_with(row, &filled, &mut put);
        rows.end_row();
    }
    if bounded { rows.finish(schema) } else { Err(schema.blame(x, true)) }
}

/// The most columns of a sparse matrix that a scaler fills in.
const MOST_FILLED: usize = 1000;
