//! Writing CSV.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use wellfit_core::{Result, check};

use crate::{Column, Table, Value};

/// Writes tables as UTF-8 CSV, with decimal points, ISO dates and empty cells for missing values.
///
/// ```
/// use wellfit_data::{CsvWriter, Table};
///
/// let table = Table::new().with("note", vec!["=1+1", "a, b"])?.with("x", vec![0.5, f64::NAN])?;
/// let mut out = Vec::new();
/// CsvWriter::new().write_to(&table, &mut out).unwrap();
/// assert_eq!(out, b"note,x\n'=1+1,0.5\n\"a, b\",\n");
/// assert_eq!(Table::parse_csv(out)?, table);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct CsvWriter {
    /// The byte between cells; a comma by default.
    pub separator: u8,
    /// Whether text that a spreadsheet would run as a formula gets a `'` in front, as it does by
    /// default. [`CsvReader`](crate::CsvReader) takes that off again.
    pub guard_formulas: bool,
    /// Whether to write the names, as it does by default. Turn it off for later batches.
    pub header: bool,
}

impl Default for CsvWriter {
    fn default() -> Self {
        Self { separator: b',', guard_formulas: true, header: true }
    }
}

/// Whether a spreadsheet would run the text, or it looks like text that was guarded against that.
pub(super) fn looks_like_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'').trim_start();
    let harmless = text.len() == 1 || text.parse::<f64>().is_ok_and(f64::is_finite);
    text.starts_with(['=', '+', '-', '@']) && !harmless
}

impl CsvWriter {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { separator: u8, guard_formulas: bool, header: bool }

    /// Writes the file at `path`, replacing any file there atomically.
    pub fn write(&self, table: &Table, path: impl AsRef<Path>) -> Result<()> {
        self.check()?;
        wellfit_persist::write_atomically(path.as_ref(), |out| self.write_to(table, out))
    }

    fn check(&self) -> Result<()> {
        let allowed = b",;\t|".contains(&self.separator);
        check::setting(
            allowed,
            "separator",
            self.separator.escape_ascii(),
            "a comma, semicolon, tab or bar",
        )
    }

    /// Writes to any stream, a line at a time.
    pub fn write_to(&self, table: &Table, mut out: impl Write) -> io::Result<()> {
        self.check().map_err(io::Error::other)?;
        let mut line = String::new();
        if self.header {
            for name in table.names() {
                self.push_text(&mut line, name);
                line.push(self.separator.into());
            }
            end_line(&mut line, &mut out)?;
        }
        for row in 0..table.n_rows() {
            // A row of nothing would be read as a blank line.
            if table.columns().all(|(_, column)| column.get(row) == Value::Missing) {
                line.push_str("NA");
            }
            for (_, column) in table.columns() {
                match (column.get(row), column) {
                    (Value::Text(text), _) => self.push_text(&mut line, text),
                    (Value::Bool(yes), Column::Bool { words, .. }) => {
                        self.push_text(&mut line, &words[usize::from(yes)])
                    }
                    (value, _) => write!(line, "{value}").map_err(io::Error::other)?,
                }
                line.push(self.separator.into());
            }
            end_line(&mut line, &mut out)?;
        }
        out.flush()
    }

    fn push_text(&self, line: &mut String, text: &str) {
        // A spreadsheet may split on another separator than ours, so all of them are quoted.
        let quote = if text.contains([',', ';', '\t', '|', '"', '\n', '\r']) { "\"" } else { "" };
        let guard = if self.guard_formulas && looks_like_formula(text) { "'" } else { "" };
        line.extend([quote, guard]);
        text.split_inclusive('"')
            .for_each(|part| line.extend([part, if part.ends_with('"') { "\"" } else { "" }]));
        line.push_str(quote);
    }
}

/// Writes the line with a line feed in place of its last separator, and empties it.
fn end_line(line: &mut String, out: &mut impl Write) -> io::Result<()> {
    line.pop();
    line.push('\n');
    out.write_all(line.as_bytes())?;
    line.clear();
    Ok(())
}
