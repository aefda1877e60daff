//! Reading the libsvm format, also called svmlight.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use rayon::prelude::*;
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::{Error, Limits, Result, check};

use crate::unpack::open;

/// The bytes of a file that are parsed at a time.
const BLOCK: usize = 1 << 22;

/// The rows of a libsvm file.
#[derive(Clone, Debug, PartialEq)]
pub struct LibsvmData {
    /// The features.
    pub x: CsrMatrix<f64>,
    /// The number that starts each line.
    pub y: Vec<f64>,
    /// Each line's `qid`, if the lines have one.
    pub groups: Option<Vec<usize>>,
}

impl LibsvmData {
    /// The targets as class labels, or an error if one is not a whole number.
    pub fn labels(&self) -> Result<Vec<i64>> {
        let label = |(row, &y): (usize, &f64)| match y.fract() == 0.0 && y.abs() < 9e15 {
            true => Ok(y as i64),
            false => {
                Err(Error::value(row, "the targets", format_args!("{y} is not a whole number")))
            }
        };
        self.y.iter().enumerate().map(label).collect()
    }
}

/// Reads lines of the form `target [qid:group] index:value … [# comment]` into a sparse matrix.
///
/// | Setting | Default | Meaning |
/// |---|---|---|
/// | `columns` | The largest index | Give a test file the training file's, so that both are as wide |
/// | `zero_based` | `false` | Whether indices start at 0, as scikit-learn writes them by default |
/// | `limits` | 16 GB | Bounds the matrix, and one number for each of its columns |
///
/// Indices may come in any order. A repeated index, a value that is not a finite number and a list
/// of several labels are errors that name their line. Where indices start is never guessed: a file
/// that happens to lack its first column would be read one column off.
///
/// ```
/// use wellfit_data::LibsvmReader;
///
/// let data = LibsvmReader::new().parse("+1 1:0.5 3:2\n-1 2:1 # a comment\n")?;
/// assert_eq!((data.x.ncols(), data.x.values()), (3, &[0.5, 2.0, 1.0][..]));
/// assert_eq!(data.labels()?, [1, -1]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LibsvmReader {
    /// The number of columns.
    pub columns: Option<usize>,
    /// Whether the first column has the index 0.
    pub zero_based: bool,
    /// The largest matrix allowed.
    pub limits: Limits,
}

#[derive(Default)]
struct Rows {
    ends: Vec<usize>,
    cols: Vec<usize>,
    values: Vec<f64>,
    y: Vec<f64>,
    groups: Vec<usize>,
}

/// The start of a token, for a message.
fn quoted(token: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&token[..token.len().min(40)]))
}

fn number(token: &[u8]) -> Result<f64, String> {
    let finite = fast_float2::parse(token).ok().filter(|value: &f64| value.is_finite());
    finite.ok_or_else(|| format!("{} is not a finite number", quoted(token)))
}

fn whole(token: &[u8]) -> Option<usize> {
    std::str::from_utf8(token).ok()?.parse().ok()
}

impl LibsvmReader {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { zero_based: bool, limits: Limits }

    /// Sets the number of columns.
    #[must_use]
    pub fn columns(self, columns: usize) -> Self {
        Self { columns: Some(columns), ..self }
    }

    /// Reads a whole file, which is unpacked if its name ends in `.gz`.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<LibsvmData> {
        let path = path.as_ref();
        self.take(&mut Source::new(BufReader::new(open(path)?), path), usize::MAX)?
            .ok_or_else(no_rows)
    }

    /// Reads the text of a file.
    pub fn parse(&self, text: &str) -> Result<LibsvmData> {
        self.take(&mut Source::new(text.as_bytes(), Path::new("")), usize::MAX)?.ok_or_else(no_rows)
    }

    /// Reads a file `rows` rows at a time, holding no more in memory. It needs `columns`, so that
    /// all batches are as wide. The batches end at the first error.
    pub fn batches<P: AsRef<Path>>(
        &self,
        path: P,
        rows: usize,
    ) -> Result<impl Iterator<Item = Result<LibsvmData>> + use<P>> {
        check::at_least("rows", rows, 1)?;
        check::setting(self.columns.is_some(), "columns", "not set", "set, to read in batches")?;
        let (path, reader) = (path.as_ref(), self.clone());
        let mut source = Some(Source::new(BufReader::new(open(path)?), path));
        Ok(std::iter::from_fn(move || {
            let batch = reader.take(source.as_mut()?, rows).transpose();
            source.take_if(|_| !matches!(batch, Some(Ok(_))));
            batch
        }))
    }

    fn take(&self, source: &mut Source<impl BufRead>, most: usize) -> Result<Option<LibsvmData>> {
        let (mut all, mut text) = (Rows::default(), Vec::new());
        loop {
            let lines = source.fill(&mut text, most - all.y.len(), self.limits)?;
            if lines.is_empty() {
                break;
            }
            let part = |lines: &[(usize, std::ops::Range<usize>)]| {
                let mut rows = Rows::default();
                for (line, span) in lines {
                    let parsed = self.parse_line(&text[span.clone()], &mut rows);
                    parsed.map_err(|problem| Error::Parse {
                        line: *line,
                        column: None,
                        problem,
                    })?;
                }
                Ok(rows)
            };
            for rows in lines
                .par_chunks(lines.len().div_ceil(16).max(64))
                .map(part)
                .collect::<Vec<Result<Rows>>>()
            {
                let rows = rows?;
                all.ends.extend(rows.ends.iter().map(|end| end + all.cols.len()));
                all.cols.extend(rows.cols);
                all.values.extend(rows.values);
                all.y.extend(rows.y);
                all.groups.extend(rows.groups);
            }
            self.limits
                .check("the libsvm file's matrix", 16.0 * (all.cols.len() + all.y.len()) as f64)?;
        }
        let Rows { mut ends, cols, values, y, groups } = all;
        if y.is_empty() {
            return Ok(None);
        } else if !groups.is_empty() && groups.len() != y.len() {
            return Err(Error::Data(format!(
                "only {} of {} rows have a `qid`",
                groups.len(),
                y.len()
            )));
        }
        let width = self
            .columns
            .unwrap_or_else(|| cols.iter().max().map_or(0, |last| last.saturating_add(1)));
        self.limits.check_matrix::<f64>("one number for each column", 1, width)?;
        ends.insert(0, 0);
        let x = CsrMatrix::try_from_csr_data(y.len(), width, ends, cols, values)
            .map_err(Error::data)?;
        Ok(Some(LibsvmData { x, y, groups: (!groups.is_empty()).then_some(groups) }))
    }

    fn parse_line(&self, line: &[u8], rows: &mut Rows) -> Result<(), String> {
        let mut tokens =
            line.split(u8::is_ascii_whitespace).filter(|token| !token.is_empty()).peekable();
        rows.y.push(
            number(tokens.next().unwrap_or_default())
                .map_err(|problem| format!("a line starts with one target, but {problem}"))?,
        );
        if let Some(token) = tokens.next_if(|token| token.starts_with(b"qid:")) {
            rows.groups.push(
                whole(&token[4..]).ok_or_else(|| format!("{} is not a group", quoted(token)))?,
            );
        }
        let start = rows.cols.len();
        for token in tokens {
            let colon = token.iter().position(|&byte| byte == b':');
            let (index, value) = (colon
                .and_then(|at| Some((whole(&token[..at])?, &token[at + 1..]))))
            .ok_or_else(|| format!("{} is not of the form index:value", quoted(token)))?;
            let col = (index.checked_sub(usize::from(!self.zero_based)))
                .ok_or("indices start at 1, but here is a 0; set `zero_based`")?;
            if let Some(columns) = self.columns.filter(|&columns| col >= columns) {
                return Err(format!("index {index} is past the {columns} columns"));
            }
            rows.cols.push(col);
            rows.values.push(number(value)?);
        }
        let (cols, values) = (&mut rows.cols[start..], &mut rows.values[start..]);
        if !cols.is_sorted_by(|a, b| a < b) {
            let mut entries: Vec<(usize, f64)> =
                cols.iter().copied().zip(values.iter().copied()).collect();
            entries.sort_by_key(|entry| entry.0);
            if let Some(twice) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(format!(
                    "index {} appears twice",
                    twice[0].0 + usize::from(!self.zero_based)
                ));
            }
            entries.into_iter().enumerate().for_each(|(at, entry)| (cols[at], values[at]) = entry);
        }
        rows.ends.push(rows.cols.len());
        Ok(())
    }
}

fn no_rows() -> Error {
    Error::data("the libsvm file has no rows")
}

/// A file being read, and the lines read so far.
struct Source<R> {
    reader: R,
    path: std::path::PathBuf,
    line: usize,
}

impl<R: BufRead> Source<R> {
    fn new(reader: R, path: &Path) -> Self {
        Self { reader, path: path.to_owned(), line: 0 }
    }

    /// Why the current line cannot be one of a libsvm file.
    fn fault(&self, line: &[u8]) -> Option<&'static str> {
        // The starts of UTF-16, gzip, xz and bzip2.
        let binary = |byte: &u8| matches!(byte, 0 | 0x1f | 0xff);
        if self.line == 1 && (line.iter().take(8).any(binary) || line.starts_with(b"BZh")) {
            return Some("this is not UTF-8 text; unpack or convert the file first");
        }
        let problem = "a carriage return stands within the line; end lines with a line feed";
        line.trim_ascii_end().contains(&b'\r').then_some(problem)
    }

    /// Appends the next line, and tells whether there was one. It stops early at a fault, since a
    /// file of another kind may be one line of gigabytes.
    fn read_line(&mut self, text: &mut Vec<u8>, limits: Limits) -> Result<bool> {
        let start = text.len();
        self.line += 1;
        loop {
            let read = (&mut self.reader).take(BLOCK as u64).read_until(b'\n', text);
            let read = read.map_err(|error| Error::io(&self.path, error))?;
            limits.check("one line", (text.len() - start) as f64)?;
            let ended = read < BLOCK || text.ends_with(b"\n");
            if ended || (text.len() - start == BLOCK && self.fault(&text[start..]).is_some()) {
                return Ok(text.len() > start);
            }
        }
    }

    /// Reads up to `most` rows into `text`, and returns each one's line number and place.
    fn fill(
        &mut self,
        text: &mut Vec<u8>,
        most: usize,
        limits: Limits,
    ) -> Result<Vec<(usize, std::ops::Range<usize>)>> {
        let mut lines = Vec::new();
        text.clear();
        while lines.len() < most && text.len() < BLOCK {
            let mut start = text.len();
            if !self.read_line(text, limits)? {
                break;
            }
            start += if text[start..].starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
            let line = text[start..].trim_ascii_end();
            if let Some(problem) = self.fault(line) {
                return Err(Error::Parse {
                    line: self.line,
                    column: None,
                    problem: problem.into(),
                });
            }
            let row = line.split(|&byte| byte == b'#').next().unwrap_or_default().trim_ascii_end();
            match row.len() {
                0 => text.truncate(start),
                len => lines.push((self.line, start..start + len)),
            }
        }
        Ok(lines)
    }
}
