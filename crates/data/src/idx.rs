//! IDX files, the format of MNIST and Fashion-MNIST.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use wellfit_core::{Error, Float, Frame, Layout, Limits, Result, Schema};

/// The array in an IDX file, which may be compressed with gzip.
///
/// ```
/// use wellfit_data::Idx;
///
/// let folder = tempfile::tempdir().unwrap();
/// let path = folder.path().join("labels-idx1-ubyte");
/// std::fs::write(&path, [0, 0, 8, 1, 0, 0, 0, 3, 9, 0, 4]).unwrap();
/// let labels = Idx::read(&path)?;
/// assert_eq!(labels.shape(), [3]);
/// assert_eq!(labels.into_bytes()?, [9, 0, 4]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Idx {
    shape: Vec<usize>,
    /// The format's code for the type of the values.
    kind: u8,
    /// Big-endian.
    bytes: Vec<u8>,
    limits: Limits,
}

const UNSIGNED_BYTE: u8 = 0x08;

impl Idx {
    /// Reads the file, within the default [`Limits`].
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::read_within(path, Limits::default())
    }

    /// Reads the file. The limits apply to its size without compression.
    pub fn read_within(path: impl AsRef<Path>, limits: Limits) -> Result<Self> {
        let path = path.as_ref();
        let invalid = |problem: &str| Error::Format(format!("{}: {problem}", path.display()));
        let failed = |error: io::Error| match error.kind() {
            ErrorKind::UnexpectedEof => invalid("it is cut short"),
            _ => Error::io(path, error),
        };
        let mut file = BufReader::new(File::open(path).map_err(failed)?);
        // Browsers unpack such files and keep the name, so the name says nothing.
        let mut file: Box<dyn Read> = match file.fill_buf().map_err(failed)? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
            _ => Box::new(file),
        };
        let mut word = || {
            let mut word = [0; 4];
            file.read_exact(&mut word).map(|()| word).map_err(failed)
        };
        let (kind, width, rank) = match word()? {
            [0, 0, kind @ (0x08 | 0x09), rank @ 1..=255] => (kind, 1.0, rank),
            [0, 0, kind @ 0x0b, rank @ 1..=255] => (kind, 2.0, rank),
            [0, 0, kind @ (0x0c | 0x0d), rank @ 1..=255] => (kind, 4.0, rank),
            [0, 0, kind @ 0x0e, rank @ 1..=255] => (kind, 8.0, rank),
            _ => return Err(invalid("not an IDX file")),
        };
        let side = |_| Ok(u32::from_be_bytes(word()?) as usize);
        let shape = (0..rank).map(side).collect::<Result<Vec<_>>>()?;
        let row = shape[1..].iter().fold(width, |size, &side| size * side as f64);
        limits.check(path.display(), row * shape[0].max(1) as f64)?;

        // The buffer grows with what is there, whatever the header claims. Asking for one more
        // byte also makes gzip check its sum.
        let (size, mut bytes) = ((row * shape[0] as f64) as u64, Vec::new());
        file.take(size.saturating_add(1)).read_to_end(&mut bytes).map_err(failed)?;
        match (bytes.len() as u64).cmp(&size) {
            std::cmp::Ordering::Less => Err(invalid("it is cut short")),
            std::cmp::Ordering::Equal => Ok(Self { shape, kind, bytes, limits }),
            std::cmp::Ordering::Greater => Err(invalid("it is longer than its shape says")),
        }
    }

    /// The length of each axis, such as images, rows and columns.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The values of a file of unsigned bytes, with the last axis varying fastest.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        if self.kind == UNSIGNED_BYTE {
            return Ok(self.bytes);
        }
        Err(Error::Format("the IDX file does not hold unsigned bytes; read it as a frame".into()))
    }

    /// The values, with one row for each entry of the first axis.
    pub fn frame<F: Float>(&self) -> Result<Frame<F>> {
        fn each<F: Float, const N: usize>(bytes: &[u8], read: impl Fn([u8; N]) -> f64) -> Vec<F> {
            bytes.as_chunks().0.iter().map(|&value| F::of(read(value))).collect()
        }
        let (rows, cols) = (self.shape[0], self.shape[1..].iter().fold(1.0, |n, &s| n * s as f64));
        self.limits.check_matrix::<F>("the IDX array", rows, cols as usize)?;
        let values = match self.kind {
            UNSIGNED_BYTE => each(&self.bytes, |value| u8::from_be_bytes(value).into()),
            0x09 => each(&self.bytes, |value| i8::from_be_bytes(value).into()),
            0x0b => each(&self.bytes, |value| i16::from_be_bytes(value).into()),
            0x0c => each(&self.bytes, |value| i32::from_be_bytes(value).into()),
            0x0d => each(&self.bytes, |value| f32::from_be_bytes(value).into()),
            _ => each(&self.bytes, f64::from_be_bytes),
        };
        Frame::dense(values, rows, Layout::RowMajor, Schema::Unnamed(cols as usize))
    }
}
