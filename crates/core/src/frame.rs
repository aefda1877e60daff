//! An owned matrix with its schema.

use nalgebra::DMatrix;
use nalgebra_sparse::CsrMatrix;

use crate::{Error, Feature, Float, Result, Schema, View, check};

/// The order of a dense matrix's values in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Row after row, as in C and NumPy.
    RowMajor,
    /// Column after column, as in nalgebra.
    ColumnMajor,
}

#[derive(Clone, Debug)]
enum Storage<F> {
    Dense { values: Vec<F>, rows: usize, layout: Layout },
    Sparse(CsrMatrix<F>),
}

/// A dense or sparse matrix with the names and kinds of its columns. NaN is a missing value.
///
/// ```
/// use wellfit_core::{Frame, nalgebra::dmatrix};
///
/// let frame = Frame::from(dmatrix![1.0, 2.0; 3.0, 4.0]).with_names(["width", "height"])?;
/// assert_eq!(frame.schema().name(1), "height");
/// assert_eq!(frame.to_matrix()[(1, 0)], 3.0);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Frame<F> {
    storage: Storage<F>,
    schema: Schema,
}

impl<F: Float> Frame<F> {
    /// A dense frame of `rows` rows and the columns of `schema`.
    pub fn dense(values: Vec<F>, rows: usize, layout: Layout, schema: Schema) -> Result<Self> {
        check::same_len("values", rows.saturating_mul(schema.len()), values.len())?;
        Ok(Self { storage: Storage::Dense { values, rows, layout }, schema })
    }

    /// The same values under another schema.
    pub fn with_schema(self, schema: Schema) -> Result<Self> {
        check::same_len("column names", self.n_cols(), schema.len())?;
        Ok(Self { schema, ..self })
    }

    /// The same values as numeric columns with these names.
    pub fn with_names<S: Into<String>>(self, names: impl IntoIterator<Item = S>) -> Result<Self> {
        self.with_schema(names.into_iter().map(Feature::numeric).collect())
    }

    /// The names and kinds of the columns.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        match &self.storage {
            Storage::Dense { rows, .. } => *rows,
            Storage::Sparse(matrix) => matrix.nrows(),
        }
    }

    /// The number of columns.
    pub fn n_cols(&self) -> usize {
        self.schema.len()
    }

    /// The values, or an error if they are sparse.
    pub fn view(&self) -> Result<View<'_, F>> {
        match &self.storage {
            Storage::Dense { values, rows, layout } => {
                Ok(View::new(values, *rows, self.n_cols(), *layout))
            }
            Storage::Sparse(_) => Err(needs_dense()),
        }
    }

    /// The values, if they are sparse.
    pub fn as_sparse(&self) -> Option<&CsrMatrix<F>> {
        match &self.storage {
            Storage::Dense { .. } => None,
            Storage::Sparse(matrix) => Some(matrix),
        }
    }

    /// A dense copy of the values.
    pub fn to_matrix(&self) -> DMatrix<F> {
        match &self.storage {
            Storage::Dense { values, rows, layout } => {
                View::new(values, *rows, self.n_cols(), *layout).to_matrix()
            }
            Storage::Sparse(matrix) => matrix.into(),
        }
    }
}

pub(crate) fn needs_dense() -> Error {
    Error::data("this step takes dense input, and was given a sparse matrix")
}

/// Frames are equal if their schemas and values are, whatever their layouts.
impl<F: Float> PartialEq for Frame<F> {
    fn eq(&self, other: &Self) -> bool {
        self.schema == other.schema
            && match (self.as_sparse(), other.as_sparse()) {
                (Some(ours), Some(theirs)) if ours.pattern() == theirs.pattern() => ours == theirs,
                _ => self.to_matrix() == other.to_matrix(),
            }
    }
}

impl<F: Float> From<DMatrix<F>> for Frame<F> {
    fn from(matrix: DMatrix<F>) -> Self {
        let (rows, cols) = matrix.shape();
        let (values, layout) = (matrix.data.into(), Layout::ColumnMajor);
        Self { storage: Storage::Dense { values, rows, layout }, schema: Schema::Unnamed(cols) }
    }
}

impl<F: Float> From<CsrMatrix<F>> for Frame<F> {
    fn from(matrix: CsrMatrix<F>) -> Self {
        Self { schema: Schema::Unnamed(matrix.ncols()), storage: Storage::Sparse(matrix) }
    }
}

/// Copies the given rows, in the layout of `x`.
pub(crate) fn take_dense<F: Float>(x: View<'_, F>, rows: &[usize], schema: Schema) -> Frame<F> {
    let layout = x.layout();
    let mut values = Vec::with_capacity(rows.len() * x.n_cols());
    let mut buffer = Vec::new();
    match layout {
        Layout::RowMajor => {
            rows.iter().for_each(|&row| values.extend_from_slice(x.read_row(row, &mut buffer)));
        }
        Layout::ColumnMajor => {
            for col in 0..x.n_cols() {
                let column = x.transposed().read_row(col, &mut buffer);
                values.extend(rows.iter().map(|&row| column[row]));
            }
        }
    }
    Frame { storage: Storage::Dense { values, rows: rows.len(), layout }, schema }
}

/// Copies the given rows of a sparse matrix.
pub(crate) fn take_sparse<F: Float>(x: &CsrMatrix<F>, rows: &[usize], schema: Schema) -> Frame<F> {
    let (mut offsets, mut cols, mut values) = (vec![0], Vec::new(), Vec::new());
    for &row in rows {
        let row = x.row(row);
        cols.extend_from_slice(row.col_indices());
        values.extend_from_slice(row.values());
        offsets.push(cols.len());
    }
    let matrix = CsrMatrix::try_from_csr_data(rows.len(), x.ncols(), offsets, cols, values)
        .expect("rows of a valid matrix form a valid matrix");
    Frame { storage: Storage::Sparse(matrix), schema }
}
