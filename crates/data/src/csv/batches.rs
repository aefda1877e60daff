//! Reading a CSV file a piece at a time.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{Decoder, Encoding};
use wellfit_core::{Error, Result, check};

use super::records::{Dialect, Records, error_at, line_ends};
use super::typing::{self, Settled};
use super::{CsvReader, check_text, layout};
use crate::Table;

/// The text that is read past a batch, so that a footer is always in the last one.
const AHEAD: usize = 1 << 16;

/// The longest row.
const LONGEST: usize = 64 << 20;

/// The tables of a CSV file, from [`CsvReader::batches`]. An error ends them.
pub struct CsvBatches {
    reader: CsvReader,
    path: PathBuf,
    /// `None` once the file has ended.
    source: Option<BufReader<Box<dyn Read + Send>>>,
    /// `None` while all has been ASCII, which tells no encoding from another.
    decoder: Option<Decoder>,
    bytes: usize,
    /// Decoded text that starts at a row, and the lines before it.
    text: String,
    lines: usize,
    dialect: Option<Dialect>,
    header: Option<(Vec<String>, Vec<bool>)>,
    settled: Settled,
    done: bool,
}

impl CsvBatches {
    /// The usual size of a batch's text.
    pub const BYTES: usize = 4 << 20;

    pub(super) fn new(
        reader: CsvReader,
        path: &Path,
        source: Box<dyn Read + Send>,
        bytes: usize,
    ) -> Result<Self> {
        check::at_least("bytes", bytes, 1024)?;
        reader.limits.check("a batch", bytes as f64)?;
        Ok(Self {
            reader,
            path: path.into(),
            source: Some(BufReader::new(source)),
            decoder: None,
            bytes,
            text: String::new(),
            lines: 0,
            dialect: None,
            header: None,
            settled: Settled::default(),
            done: false,
        })
    }

    /// Reads until there are `len` bytes of text, or the file ends.
    fn fill(&mut self, len: usize) -> Result<()> {
        while let Some(source) = self.source.as_mut().filter(|_| self.text.len() < len) {
            let (mut bytes, wanted) = (Vec::new(), (len - self.text.len()).max(AHEAD));
            // Ending at a line keeps whole characters together for guessing the encoding.
            (source.by_ref().take(wanted as u64).read_to_end(&mut bytes))
                .and_then(|_| source.by_ref().take(LONGEST as u64).read_until(b'\n', &mut bytes))
                .map_err(|error| Error::io(&self.path, error))?;
            let (last, from) = (bytes.len() < wanted, self.text.len());
            let plain = self.reader.encoding.is_none() && bytes.is_ascii() && !bytes.contains(&0);
            if self.decoder.is_none() && !plain {
                self.decoder = Some(Encoding::new_decoder(self.reader.encoding_of(&bytes)?));
            }
            match &mut self.decoder {
                None => self.text.push_str(&String::from_utf8_lossy(&bytes)),
                Some(decoder) => {
                    self.text.reserve(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or(0));
                    let (.., malformed) = decoder.decode_to_string(&bytes, &mut self.text, last);
                    check_text(&self.text, from, decoder.encoding(), malformed)?;
                }
            }
            self.source = self.source.take().filter(|_| !last);
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Table>> {
        let (mut len, mut reader) = (self.bytes, self.reader.clone());
        let (dialect, end) = loop {
            self.fill(len + AHEAD)?;
            let dialect = match self.dialect {
                Some(dialect) => dialect,
                None => *self.dialect.insert(layout::dialect(&reader, self.text.as_bytes())?),
            };
            if let std::borrow::Cow::Owned(tight) = dialect.tightened(self.text.as_bytes()) {
                self.text = String::from_utf8(tight).map_err(Error::data)?;
            }
            let text = self.text.as_bytes();
            if self.source.is_none() && text.len() <= len + AHEAD {
                self.done = true;
                break (dialect, text.len());
            }
            let end = whole_rows(&text[..len.min(text.len())], dialect);
            // The guesses about the header need some rows to go by.
            if end > 0 && (self.header.is_some() || line_ends(&text[..end]).nth(16).is_some()) {
                reader.footer = None;
                break (dialect, end);
            } else if len > LONGEST {
                let problem = "this row is longer than 64 MB; is a quote left open?";
                return Err(error_at(text, end, None, problem.into()));
            }
            len *= 2;
        };
        let text = &self.text.as_bytes()[..end];
        let layout = match self.header.take() {
            None => Some(layout::find(&reader, text, dialect)?),
            Some(header) => {
                layout::resume(&reader, text, dialect, self.header.insert(header).clone())?
            }
        };
        let table = layout.map(|layout| {
            let table = typing::table(&reader, &layout, &mut self.settled, self.done);
            self.header = Some((layout.names, layout.named));
            table
        });
        let table = table.transpose()?;
        self.lines += line_ends(text).count();
        self.text.drain(..end);
        Ok(table)
    }
}

/// Where the last line of `text` ends that is surely the end of a row.
fn whole_rows(text: &[u8], dialect: Dialect) -> usize {
    // A carriage return at the very end may be half of a line's end.
    let end = line_ends(text.strip_suffix(b"\r").unwrap_or(text)).next_back().unwrap_or(0);
    if !dialect.quotes || memchr::memchr(b'"', text).is_none() {
        return end;
    }
    let mut records = Records::new(&text[..end], 0, dialect);
    loop {
        match records.advance(end) {
            Ok(true) => records.release(),
            Ok(false) => return end,
            Err(_) => return records.start,
        }
    }
}

impl Iterator for CsvBatches {
    type Item = Result<Table>;

    fn next(&mut self) -> Option<Result<Table>> {
        while !self.done {
            match self.read() {
                Ok(None) => {}
                Ok(Some(table)) => return Some(Ok(table)),
                Err(mut error) => {
                    if let Error::Parse { line, .. } = &mut error {
                        *line += self.lines;
                    }
                    self.done = true;
                    return Some(Err(error));
                }
            }
        }
        None
    }
}
