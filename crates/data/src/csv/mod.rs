//! CSV files: the reader's settings, and the order of its stages.

mod batches;
mod layout;
mod records;
mod scan;
mod typing;
mod write;

use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;
use wellfit_core::{Error, Limits, Result};

pub use batches::CsvBatches;
pub use write::CsvWriter;

use crate::unpack::{is_gzipped, open};
use crate::{ColumnType, DateOrder, DecimalMark, Table, parse};

/// Reads CSV files as people save them. Each setting overrides one guess.
///
/// It finds the encoding, the separator, a title above the header, and each column's type. What
/// could be read in two ways, or a column of numbers or dates with a stray word, is an error that
/// names the line and column. `docs/data.md` has the rules.
///
/// ```
/// use wellfit_data::{ColumnType, CsvReader, DateOrder};
///
/// let text = "day,code\n01/02/2024,7\n";
/// assert!(CsvReader::new().parse(text).is_err());
///
/// let reader = CsvReader::new().date_order(DateOrder::DayFirst).column("code", ColumnType::Text);
/// assert_eq!(reader.parse(text)?.column("day")?.get(0).to_string(), "2024-02-01");
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CsvReader {
    encoding: Option<String>,
    separator: Option<u8>,
    no_quotes: bool,
    skip_lines: Option<usize>,
    header: Option<bool>,
    footer: Option<usize>,
    short_rows: bool,
    decimal: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    missing: Option<Vec<String>>,
    types: Vec<(String, ColumnType)>,
    others: Option<ColumnType>,
    limits: Limits,
}

impl CsvReader {
    /// A reader that guesses everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the encoding, by a label such as `"windows-1252"` or `"utf-16le"`.
    pub fn encoding(self, label: &str) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// Sets the byte between cells.
    pub fn separator(self, separator: u8) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// Sets whether `"` encloses cells, as it does by default, or is an ordinary character.
    pub fn quotes(self, quotes: bool) -> Self {
        Self { no_quotes: !quotes, ..self }
    }

    /// Sets how many lines come before the table.
    pub fn skip_lines(self, lines: usize) -> Self {
        Self { skip_lines: Some(lines), ..self }
    }

    /// Sets whether the first row holds names. If not, they are `column_1`, `column_2` and so on.
    pub fn header(self, header: bool) -> Self {
        Self { header: Some(header), ..self }
    }

    /// Sets how many lines of totals or notes follow the table, not counting blank ones at the end.
    pub fn skip_footer(self, lines: usize) -> Self {
        Self { footer: Some(lines), ..self }
    }

    /// Sets whether a row with too few cells is filled with missing values, or is an error.
    pub fn short_rows(self, allowed: bool) -> Self {
        Self { short_rows: allowed, ..self }
    }

    /// Sets the decimal mark. The other mark then separates thousands.
    pub fn decimal(self, mark: DecimalMark) -> Self {
        Self { decimal: Some(mark), ..self }
    }

    /// Sets how to read dates such as `01/02/2024`.
    pub fn date_order(self, order: DateOrder) -> Self {
        Self { date_order: Some(order), ..self }
    }

    /// Sets the words that stand for a missing value, in place of the usual ones. An empty cell
    /// always does.
    pub fn missing<S: Into<String>>(self, words: impl IntoIterator<Item = S>) -> Self {
        Self { missing: Some(words.into_iter().map(Into::into).collect()), ..self }
    }

    /// Sets the type of one column, which must exist.
    pub fn column(mut self, name: impl Into<String>, kind: ColumnType) -> Self {
        self.types.push((name.into(), kind));
        self
    }

    /// Sets the type of every column that [`column`](Self::column) does not name.
    pub fn other_columns(self, kind: ColumnType) -> Self {
        Self { others: Some(kind), ..self }
    }

    /// Sets the largest file, and the largest table, in bytes.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Reads the file at `path`, which is unpacked if its name ends in `.gz`.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Table> {
        let path = path.as_ref();
        if !is_gzipped(path) {
            return self.parse(wellfit_persist::read_file(path, self.limits)?);
        }
        let (mut bytes, most) = (Vec::new(), self.limits.max_bytes.saturating_add(1));
        open(path)?.take(most).read_to_end(&mut bytes).map_err(|error| Error::io(path, error))?;
        self.limits.check("the first part alone of the unpacked file", bytes.len() as f64)?;
        self.parse(bytes)
    }

    /// Reads the file at `path` as tables of about `bytes` of text each, so that it need not fit in
    /// memory. [`CsvBatches::BYTES`] is a good size.
    ///
    /// The first batch in which a column has values settles its type and conventions; until then it
    /// is missing numbers. A later value that does not keep to them is an error that names its line
    /// and column.
    pub fn batches(&self, path: impl AsRef<Path>, bytes: usize) -> Result<CsvBatches> {
        CsvBatches::new(self.clone(), path.as_ref(), open(path.as_ref())?, bytes)
    }

    /// Reads the bytes of a file.
    pub fn parse(&self, bytes: impl AsRef<[u8]>) -> Result<Table> {
        self.parse_bytes(bytes.as_ref())
    }

    fn parse_bytes(&self, bytes: &[u8]) -> Result<Table> {
        let (text, encoding, malformed) = self.encoding_of(bytes)?.decode(bytes);
        check_text(&text, 0, encoding, malformed)?;
        let dialect = layout::dialect(self, text.as_bytes())?;
        let text = dialect.tightened(text.as_bytes());
        typing::table(self, &layout::find(self, &text, dialect)?, &mut Default::default(), true)
    }

    fn encoding_of(&self, bytes: &[u8]) -> Result<&'static Encoding> {
        let label =
            self.encoding.as_deref().unwrap_or_else(|| csv_nose::detect_encoding(bytes).name);
        Encoding::for_label(label.as_bytes())
            .ok_or_else(|| Error::setting("encoding", label, "a label such as \"windows-1252\""))
    }

    /// Whether a cell is missing in a column of any type.
    fn is_missing(&self, text: &str) -> bool {
        match &self.missing {
            Some(words) => text.is_empty() || words.iter().any(|word| word == text),
            None => parse::is_missing(text),
        }
    }

    /// Whether a cell is missing in a column of numbers or dates.
    fn is_missing_number(&self, text: &str) -> bool {
        self.is_missing(text) || (self.missing.is_none() && parse::is_missing_number(text))
    }
}

/// Refuses what was decoded to `text[from..]`, if it was not text in that encoding.
fn check_text(text: &str, from: usize, encoding: &'static Encoding, malformed: bool) -> Result<()> {
    let binary = text[from..].bytes().take(4096).position(|byte| byte == 0);
    let Some(at) = binary.or_else(|| malformed.then(|| text[from..].find('\u{fffd}')).flatten())
    else {
        return Ok(());
    };
    let problem =
        format!("this is not {} text; save the file as CSV, or set `encoding`", encoding.name());
    Err(records::error_at(text.as_bytes(), from + at, None, problem))
}

impl Table {
    /// Reads a CSV file with [`CsvReader`]'s defaults.
    pub fn read_csv(path: impl AsRef<Path>) -> Result<Self> {
        CsvReader::new().read(path)
    }

    /// Reads CSV text or bytes with [`CsvReader`]'s defaults.
    pub fn parse_csv(bytes: impl AsRef<[u8]>) -> Result<Self> {
        CsvReader::new().parse(bytes)
    }

    /// Writes a CSV file with [`CsvWriter`]'s defaults.
    pub fn write_csv(&self, path: impl AsRef<Path>) -> Result<()> {
        CsvWriter::new().write(self, path)
    }
}
