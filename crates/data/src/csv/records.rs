//! Records and their positions, on top of `csv-core`'s tokenizer.

use std::borrow::Cow;
use std::ops::Range;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use wellfit_core::{Error, Result};

/// The most columns of a file.
pub(super) const MAX_COLUMNS: usize = 1_000_000;

/// How the text divides into cells.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    pub(super) quotes: bool,
}

impl Dialect {
    /// The text without spaces before opening quotes, which the tokenizer would not see as such.
    pub(super) fn tightened(self, text: &[u8]) -> Cow<'_, [u8]> {
        if !self.quotes || memchr::memmem::find(text, b" \"").is_none() {
            return text.into();
        }
        let (mut out, mut copied, mut open, mut closed_at) = (Vec::new(), 0, false, None);
        for at in memchr::memchr_iter(b'"', text) {
            if open || closed_at == Some(at) {
                // Two quotes in a row close the cell and open it again.
                (open, closed_at) = (!open, Some(at + 1));
                continue;
            }
            let start = text[..at]
                .iter()
                .rposition(|&byte| byte != b' ' || byte == self.separator)
                .map_or(0, |last| last + 1);
            open = start == 0 || [self.separator, b'\n', b'\r'].contains(&text[start - 1]);
            if open && start < at {
                out.extend_from_slice(&text[copied..start]);
                copied = at;
            }
        }
        if copied == 0 { text.into() } else { [&out, &text[copied..]].concat().into() }
    }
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

/// The bytes kept free after the last cell, so that any cell can be loaded as one word.
const SLACK: usize = size_of::<u64>();

/// One cell, without regard to the spaces around it.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    raw: &'a [u8],
    /// The eight bytes from its start, whether they are its own or not.
    word: u64,
}

impl<'a> Cell<'a> {
    pub(super) fn bytes(self) -> &'a [u8] {
        self.raw.trim_ascii()
    }

    /// Its untrimmed bytes as a little-endian number, and their count, if there are under eight.
    #[inline]
    pub(super) fn short(self) -> Option<(u64, usize)> {
        (self.raw.len() < SLACK)
            .then(|| (self.word & ((1 << (8 * self.raw.len())) - 1), self.raw.len()))
    }
}

/// A cursor over the records that are not blank. It keeps their cells until they are released.
pub(super) struct Records<'a> {
    text: &'a [u8],
    reader: Reader,
    /// Where the latest record starts, and where the next one does.
    pub(super) start: usize,
    pub(super) position: usize,
    bytes: Vec<u8>,
    /// Where each kept cell starts, followed by where the last one ends.
    bounds: Vec<usize>,
    /// The latest record's cells among those.
    latest: Range<usize>,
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
            latest: 0..0,
        }
    }

    /// Forgets all records so far.
    pub(super) fn release(&mut self) {
        self.latest = 0..0;
    }

    /// Reads the next record, unless there is none that starts before `end`.
    #[inline]
    pub(super) fn advance(&mut self, end: usize) -> Result<bool> {
        self.latest.start = self.latest.end;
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
            self.latest.end = self.latest.start;
        }
    }

    #[inline]
    fn read(&mut self) -> Result<()> {
        let first = self.bounds[self.latest.start];
        let mut written = first;
        self.start = self.position;
        loop {
            // A line feed of our own ends the last record, unless its quote is still open.
            let rest = &self.text[self.position..];
            let input = if rest.is_empty() { b"\n" } else { rest };
            let room = self.bytes.len() - SLACK;
            let (result, read, bytes, cells) = self.reader.read_record(
                input,
                &mut self.bytes[written..room],
                &mut self.bounds[self.latest.end + 1..],
            );
            self.bounds[self.latest.end + 1..][..cells].iter_mut().for_each(|end| *end += first);
            self.position += read.min(rest.len());
            (written, self.latest.end) = (written + bytes, self.latest.end + cells);
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => return Ok(()),
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull if self.len() > MAX_COLUMNS => {
                    return Err(
                        self.error(None, format!("there are more than {MAX_COLUMNS} columns"))
                    );
                }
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

    /// The number of cells in the latest record.
    pub(super) fn len(&self) -> usize {
        self.latest.len()
    }

    /// Cuts the latest record to `width` cells, or fills it up with empty ones.
    #[inline]
    pub(super) fn set_width(&mut self, width: usize) {
        let (old, new) = (self.latest.end, self.latest.start + width);
        if new > old {
            let end = self.bounds[old];
            self.bounds.resize(self.bounds.len().max(new + 1), 0);
            self.bounds[old..=new].fill(end);
        }
        self.latest.end = new;
    }

    /// One of the kept cells, counting through all kept records.
    #[inline]
    pub(super) fn cell(&self, index: usize) -> Cell<'_> {
        let (start, end) = (self.bounds[index], self.bounds[index + 1]);
        let word = self.bytes[start..].first_chunk().expect("there is slack after every cell");
        Cell { raw: &self.bytes[start..end], word: u64::from_le_bytes(*word) }
    }

    /// The latest record's cells.
    #[inline]
    pub(super) fn cells(&self) -> impl Iterator<Item = &[u8]> {
        self.latest.clone().map(|index| self.cell(index).bytes())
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
    let text = guarded.unwrap_or(text);
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text.to_owned() }
}
