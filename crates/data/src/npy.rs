//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use npyz::{DType, NpyFile, Order, TypeChar, WriterBuilder};
use wellfit_core::{Error, Features, Float, Frame, Layout, Limits, Result, Schema, with_view};
use wellfit_persist::write_atomically;

/// An open `.npy` file of floats, integers or booleans, in either order and endianness.
///
/// ```
/// use wellfit_core::nalgebra::dmatrix;
/// use wellfit_data::{Npy, write_npy};
///
/// let folder = tempfile::tempdir().unwrap();
/// let (path, x) = (folder.path().join("x.npy"), dmatrix![1.0_f32, 2.0; 3.0, 4.0]);
/// write_npy(&path, &x)?;
/// assert_eq!(Npy::open(&path)?.frame::<f32>()?.to_matrix(), x);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
pub struct Npy {
    path: PathBuf,
    file: NpyFile<BufReader<File>>,
    kind: (TypeChar, u64),
    len: usize,
    limits: Limits,
}

fn invalid(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::Format(format!("{}: {problem}", path.display()))
}

/// Checks what npyz takes on trust. It allocates a header of any stated length, recurses into any
/// depth of brackets, and multiplies the dimensions unchecked.
fn check_header(start: &[u8]) -> Result<(), &'static str> {
    let (len, rest) = match *start.strip_prefix(b"\x93NUMPY").ok_or("not a .npy file")? {
        [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
        [_, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
        _ => return Err("it is cut short"),
    };
    let header = rest.get(..len as usize).ok_or("its header is cut short, or too long")?;
    let header = String::from_utf8_lossy(header.trim_ascii_end());
    if header.contains('[') {
        return Err("it holds records or dates, not plain numbers");
    }
    // That of plain numbers is one short dictionary, with one tuple.
    let flat = header.len() <= 1000 && header.matches(['{', '(']).count() == 2;
    let shape = header.split(['(', ')']).nth(1).filter(|_| flat).ok_or("its header is damaged")?;
    let mut sides = shape.split(',').map(str::trim).filter(|side| !side.is_empty());
    let size =
        sides.try_fold(1_u64, |size, side| size.checked_mul(side.parse::<u64>().ok()?.max(1)));
    size.map(drop).ok_or("its shape is damaged")
}

impl Npy {
    /// Opens the file and checks its header, within the default [`Limits`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_within(path, Limits::default())
    }

    /// Opens the file and checks its header. The limits hold for the file, and for its values once
    /// they are converted.
    pub fn open_within(path: impl AsRef<Path>, limits: Limits) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|error| Error::io(path, error))?;
        let size = file.metadata().map_err(|error| Error::io(path, error))?.len();
        limits.check(path.display(), size as f64)?;
        let mut file = BufReader::with_capacity(1 << 16, file);
        check_header(file.fill_buf().map_err(|error| Error::io(path, error))?)
            .map_err(|problem| invalid(path, problem))?;
        let file = NpyFile::new(file)
            .map_err(|error| invalid(path, format_args!("not a valid .npy file ({error})")))?;
        let DType::Plain(dtype) = file.dtype() else {
            return Err(invalid(path, "it holds records, not plain numbers"));
        };
        let kind = (dtype.type_char(), dtype.size_field());
        let len = file.shape().iter().try_fold(1_u64, |len, &side| len.checked_mul(side));
        let len = len.filter(|len| len.saturating_mul(kind.1.max(1)) <= size);
        let len = len.ok_or_else(|| invalid(path, "it is shorter than its shape says"))? as usize;
        Ok(Self { path: path.into(), file, kind, len, limits })
    }

    /// The length of each dimension.
    pub fn shape(&self) -> &[u64] {
        self.file.shape()
    }

    /// Whether the values are `float32`.
    pub fn is_f32(&self) -> bool {
        self.kind == (TypeChar::Float, 4)
    }

    /// The values as a matrix in the file's own order. A vector becomes one column.
    pub fn frame<F: Float>(self) -> Result<Frame<F>> {
        let (rows, cols) = match *self.shape() {
            [rows] => (rows as usize, 1),
            [rows, cols] => (rows as usize, cols as usize),
            _ => return Err(self.wrong_shape("a matrix")),
        };
        let layout =
            if self.file.order() == Order::C { Layout::RowMajor } else { Layout::ColumnMajor };
        let values = self.read(|value| Some(F::of(value)), |value| Some(F::of(value as f64)))?;
        Frame::dense(values, rows, layout, Schema::Unnamed(cols))
    }

    /// The values of a vector, as numbers.
    pub fn numbers(self) -> Result<Vec<f64>> {
        self.vector()?.read(Some, |value| Some(value as f64))
    }

    /// The values of a vector, which must be whole numbers.
    pub fn integers(self) -> Result<Vec<i64>> {
        let whole = |value: f64| (value as i64 as f64 == value).then_some(value as i64);
        self.vector()?.read(whole, |value| value.try_into().ok())
    }

    fn vector(self) -> Result<Self> {
        if matches!(self.shape(), [_] | [_, 1]) {
            Ok(self)
        } else {
            Err(self.wrong_shape("a vector"))
        }
    }

    fn wrong_shape(&self, wanted: &str) -> Error {
        invalid(&self.path, format_args!("its shape is {:?}, not that of {wanted}", self.shape()))
    }

    fn read<T>(
        self,
        float: impl Fn(f64) -> Option<T>,
        integer: impl Fn(i128) -> Option<T>,
    ) -> Result<Vec<T>> {
        let Self { path, file, kind, len, limits } = self;
        limits.check(path.display(), len as f64 * size_of::<T>() as f64)?;
        let mut values = Vec::with_capacity(len);
        macro_rules! read {
            ($type:ty, $convert:ident) => {
                for value in file.data::<$type>().map_err(|error| invalid(&path, error))? {
                    let value = value.map_err(|error| invalid(&path, error))?;
                    let unfit = || invalid(&path, format_args!("{value} is not a 64-bit integer"));
                    values.push($convert(value.into()).ok_or_else(unfit)?);
                }
            };
        }
        match kind {
            (TypeChar::Float, 4) => read!(f32, float),
            (TypeChar::Float, 8) => read!(f64, float),
            (TypeChar::Bool, 1) => read!(bool, integer),
            (TypeChar::Int, 1) => read!(i8, integer),
            (TypeChar::Int, 2) => read!(i16, integer),
            (TypeChar::Int, 4) => read!(i32, integer),
            (TypeChar::Int, 8) => read!(i64, integer),
            (TypeChar::Uint, 1) => read!(u8, integer),
            (TypeChar::Uint, 2) => read!(u16, integer),
            (TypeChar::Uint, 4) => read!(u32, integer),
            (TypeChar::Uint, 8) => read!(u64, integer),
            _ => {
                let problem =
                    format!("its type is {}; save it as float32 or float64", file.dtype().descr());
                return Err(invalid(&path, problem));
            }
        }
        Ok(values)
    }
}

fn write_array<T: npyz::AutoSerialize>(
    out: &mut dyn Write,
    shape: &[u64],
    order: Order,
    values: impl IntoIterator<Item = T>,
) -> io::Result<()> {
    let options = npyz::WriteOptions::new().default_dtype().shape(shape).order(order);
    let mut writer = options.writer(out).begin_nd()?;
    writer.extend(values)?;
    writer.finish()
}

/// Writes a dense matrix in its own float type and order, replacing the file atomically.
pub fn write_npy<X: Features + ?Sized>(path: impl AsRef<Path>, x: &X) -> Result<()> {
    let input = x.features()?;
    with_view!(input.dense()?.erase(), x => {
        let order = if x.layout() == Layout::RowMajor { Order::C } else { Order::Fortran };
        let (shape, lines) = ([x.n_rows() as u64, x.n_cols() as u64], x.lines(x.layout()));
        let values = (0..lines.n_rows()).flat_map(|i| (0..lines.n_cols()).map(move |j| lines.get(i, j)));
        write_atomically(path.as_ref(), |out| write_array(out, &shape, order, values))
    })
}

/// Writes numbers as a `float64` vector, replacing the file atomically.
pub fn write_npy_vector(path: impl AsRef<Path>, values: &[f64]) -> Result<()> {
    let shape = [values.len() as u64];
    write_atomically(path.as_ref(), |out| {
        write_array(out, &shape, Order::C, values.iter().copied())
    })
}
