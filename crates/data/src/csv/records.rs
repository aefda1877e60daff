//! Records and their positions, on top of `csv-core`'s tokenizer.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use wellfit_core::{Error, Result};

/// How the text divides into cells.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    pub(super) quotes: bool,
}

/// The error for the line that holds byte `at`.
pub(super) fn error_at(text: &[u8], at: usize, column: Option<&str>, problem: String) -> Error {
    let line = 1 + line_ends(text).take_while(|&end| end <= at).count();
    Error::Parse { line, column: column.map(str::to_owned), problem }
}

/// The position after each LF, CRLF or lone CR.
pub(super) fn line_ends(text: &[u8]) -> impl DoubleEndedIterator<Item = usize> {
    let ends_line = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', text).filter(ends_line).map(|at| at + 1)
}

/// A cursor over the records that are not blank.
pub(super) struct Records<'a> {
    text: &'a [u8],
    reader: Reader,
    /// Where the current record starts, and where the next one does.
    pub(super) start: usize,
    pub(super) position: usize,
    bytes: Vec<u8>,
    /// Where each cell starts, followed by where the last one ends.
    bounds: Vec<usize>,
    len: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a [u8], position: usize, dialect: Dialect) -> Self {
        let reader =
            ReaderBuilder::new().delimiter(dialect.separator).quoting(dialect.quotes).build();
        Self {
            text,
            reader,
            start: position,
            position,
            bytes: vec![0; 1024],
            bounds: vec![0; 64],
            len: 0,
        }
    }

    /// Moves to the next record, unless there is none that starts before `end`.
    #[inline]
    pub(super) fn advance(&mut self, end: usize) -> Result<bool> {
        loop {
            while self.position < end && matches!(self.text[self.position], b'\n' | b'\r') {
                self.position += 1;
            }
            if self.position >= end {
                return Ok(false);
            }
            self.read()?;
            if !self.cells().all(<[u8]>::is_empty) {
                return Ok(true);
            }
        }
    }

    #[inline]
    fn read(&mut self) -> Result<()> {
        (self.start, self.len) = (self.position, 0);
        let mut written = 0;
        loop {
            // A line feed of our own ends the last record, unless its quote is still open.
            let rest = &self.text[self.position..];
            let input = if rest.is_empty() { b"\n" } else { rest };
            let (result, read, bytes, cells) = self.reader.read_record(
                input,
                &mut self.bytes[written..],
                &mut self.bounds[self.len + 1..],
            );
            self.position += read.min(rest.len());
            (written, self.len) = (written + bytes, self.len + cells);
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(()),
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull => self.bounds.resize(2 * self.bounds.len(), 0),
                ReadRecordResult::InputEmpty if rest.is_empty() => {
                    let problem =
                        "a quote opens here and never closes; close it, or turn `quotes` off";
                    return Err(self.error(None, problem.into()));
                }
                ReadRecordResult::InputEmpty => {}
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The current record's cells, without the spaces around them.
    #[inline]
    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.bounds[..=self.len]
            .windows(2)
            .map(|bounds| self.bytes[bounds[0]..bounds[1]].trim_ascii())
    }

    pub(super) fn error(&self, column: Option<&str>, problem: String) -> Error {
        error_at(self.text, self.start, column, problem)
    }
}

/// A cell's text, without the marks that only protect it from a spreadsheet.
pub(super) fn clean(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(cell);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let guarded = text.strip_prefix('\'').filter(|rest| super::write::looks_like_formula(rest));
    guarded.unwrap_or(text).replace("\r\n", "\n")
}
