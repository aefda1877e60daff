//! Finding the table in a file: its separator, its header, and where its rows start and end.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use wellfit_core::{Error, Result, check};

use super::CsvReader;
use super::records::{Dialect, MAX_COLUMNS, Records, clean, error_at, line_ends};
use crate::{DecimalMark, parse};

/// The records that the guesses are made from.
const SAMPLE_ROWS: usize = 100;

/// The most rows of a title that only a blank line sets apart.
const MAX_TITLE_ROWS: usize = 10;

pub(super) struct Layout<'a> {
    /// The file up to the end of the table.
    pub(super) text: &'a [u8],
    pub(super) dialect: Dialect,
    /// Where the first row of data starts.
    pub(super) start: usize,
    pub(super) names: Vec<String>,
    /// Whether the file itself names each column.
    pub(super) named: Vec<bool>,
    /// The first rows of data.
    pub(super) sample: Vec<Row>,
}

pub(super) struct Row {
    start: usize,
    end: usize,
    pub(super) cells: Vec<String>,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The number of cells, without the empty ones at the end.
    fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

fn number(cell: &str) -> Option<f64> {
    let read = |mark| parse::written_number(cell, mark, true).map(|(value, _)| value);
    read(DecimalMark::Point).or_else(|| read(DecimalMark::Comma))
}

/// Whether a cell is a number or a date, which names seldom are.
fn is_typed(cell: &str) -> bool {
    number(cell).is_some() || parse::date(cell) != [None; 2]
}

/// The commonest of `widths`, the larger of two that tie, and how often it occurs.
fn commonest(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = HashMap::<usize, usize>::default();
    widths.for_each(|width| *counts.entry(width).or_default() += 1);
    counts.into_iter().max_by_key(|&(width, count)| (count, width)).unwrap_or_default()
}

/// Whether a blank line lies between a record that ends at `end` and one that starts at `start`.
fn blank_between(text: &[u8], end: usize, start: usize) -> bool {
    line_ends(&text[end.saturating_sub(1)..start]).nth(1).is_some()
}

/// The separator under which the most rows have one and the same number of cells.
///
/// A comma loses a tie, because it also stands in numbers and names. csv-nose prefers it, and so
/// misreads a semicolon file with decimal commas under a header such as `price, net`.
fn separator(text: &[u8], quotes: bool) -> u8 {
    let text = &text[..text.len().min(1 << 20)];
    let agreement = |&separator: &u8| {
        let dialect = Dialect { separator, quotes };
        let text = &*dialect.tightened(text);
        let (mut records, mut widths) = (Records::new(text, 0, dialect), Vec::new());
        let (mut end, mut table) = (0, 0);
        while widths.len() < SAMPLE_ROWS && records.advance(text.len()).unwrap_or(false) {
            if table == 0
                && widths.len() < MAX_TITLE_ROWS
                && blank_between(text, end, records.start)
            {
                table = widths.len();
            }
            widths.push(records.len());
            end = records.position;
            records.release();
        }
        // What stands above a blank line may be a title, with any punctuation.
        let widths = &widths[if table + 2 <= widths.len() { table } else { 0 }..];
        let (_, count) = commonest(widths.iter().copied().filter(|&width| width > 1));
        // A mark that splits only a few rows is part of their text.
        if 3 * count > widths.len() {
            (100 * count / widths.len(), separator != b',')
        } else {
            (0, separator == b',')
        }
    };
    (*b",|;\t").into_iter().max_by_key(agreement).unwrap_or(b',')
}

/// The part of the file that the user has not said to skip.
fn bounds(reader: &CsvReader, text: &[u8]) -> Range<usize> {
    let text = without_footer(text, reader.footer.unwrap_or(0));
    let skipped = reader.skip_lines.and_then(|lines| lines.checked_sub(1));
    skipped.map_or(0, |last| line_ends(text).nth(last).unwrap_or(text.len()))..text.len()
}

pub(super) fn dialect(reader: &CsvReader, text: &[u8]) -> Result<Dialect> {
    let quotes = !reader.no_quotes;
    let separator =
        reader.separator.unwrap_or_else(|| separator(&text[bounds(reader, text)], quotes));
    let allowed = separator.is_ascii() && !b"\"\r\n".contains(&separator);
    check::setting(
        allowed,
        "separator",
        separator.escape_ascii(),
        "ASCII, and not a quote or a line end",
    )?;
    Ok(Dialect { separator, quotes })
}

/// The layout of a later part of a file, or `None` if it has no rows.
pub(super) fn resume<'a>(
    reader: &CsvReader,
    text: &'a [u8],
    dialect: Dialect,
    (names, named): (Vec<String>, Vec<bool>),
) -> Result<Option<Layout<'a>>> {
    let text = without_footer(text, reader.footer.unwrap_or(0));
    let sample = first_rows(text, 0, dialect)?;
    Ok((!sample.is_empty()).then_some(Layout { text, dialect, start: 0, names, named, sample }))
}

fn first_rows(text: &[u8], from: usize, dialect: Dialect) -> Result<Vec<Row>> {
    let (mut records, mut rows, mut cells) = (Records::new(text, from, dialect), Vec::new(), 0);
    while rows.len() < SAMPLE_ROWS
        && (cells < 100_000 || rows.len() < 8)
        && records.advance(text.len())?
    {
        if records.len() > MAX_COLUMNS {
            return Err(records.error(None, format!("there are more than {MAX_COLUMNS} columns")));
        }
        cells += records.len();
        rows.push(Row {
            start: records.start,
            end: records.position,
            cells: records.cells().map(clean).collect(),
        });
    }
    Ok(rows)
}

pub(super) fn find<'a>(reader: &CsvReader, text: &'a [u8], dialect: Dialect) -> Result<Layout<'a>> {
    let Range { start: from, end } = bounds(reader, text);
    let text = &text[..end];

    let mut rows = first_rows(text, from, dialect)?;
    if rows.is_empty() {
        return Err(Error::data("the file holds no table"));
    } else if reader.skip_lines.is_none() {
        rows.drain(..title_rows(text, &rows, reader.header));
        rows.drain(..full_title_rows(text, &rows, reader.header));
    }
    let has_header = match reader.header.or_else(|| is_header(&rows[0], &rows[1..])) {
        Some(answer) => answer,
        None => {
            let problem = "this row could be column names or data; set `header`";
            return Err(error_at(text, rows[0].start, None, problem.into()));
        }
    };
    let (start, mut names) = if has_header {
        let header = rows.remove(0);
        (header.end, header.cells)
    } else {
        (rows[0].start, vec![String::new(); rows[0].cells.len()])
    };
    let named = names.iter().map(|name| !name.is_empty()).collect();
    make_distinct(&mut names);
    Ok(Layout { text, dialect, start, names, named, sample: rows })
}

fn without_footer(text: &[u8], lines: usize) -> &[u8] {
    match lines.checked_sub(1) {
        None => text,
        Some(last) => &text[..line_ends(text.trim_ascii_end()).nth_back(last).unwrap_or(0)],
    }
}

/// How many of the first rows are a title or comments.
///
/// Apart from comments, rows go only if a header follows, so that no row of data is ever lost.
fn title_rows(text: &[u8], rows: &[Row], header: Option<bool>) -> usize {
    let (width, _) = commonest(rows.iter().map(|row| row.cells.len()));
    let is_comment = |row: &&Row| {
        row.cells[0].starts_with('#') && (row.cells.len() != width || row.filled() == 1)
    };
    let comments = rows[..rows.len() - 1].iter().take_while(is_comment).count();
    let rows = &rows[comments..];
    // Spreadsheets pad a title with empty cells, and may leave whole columns empty.
    let used =
        rows.iter().filter(|row| row.cells.len() == width).map(Row::filled).max().unwrap_or(0);
    let is_title = |row: &&Row| {
        let index_header =
            row.cells.len() == width && row.cells[0].is_empty() && row.filled() + 1 >= used;
        let short = row.cells.len() < width && row.filled() + 1 < used;
        (2 * row.filled() <= used && !index_header) || short || row.extent() > width
    };
    let titles = rows.iter().take_while(is_title).count();
    let header_follows = rows.get(titles).is_some_and(|row| match header {
        Some(false) => rows[..titles].iter().all(|row| row.cells.len() < width),
        _ => is_header(row, &rows[titles + 1..]) == Some(true),
    });
    // Over nothing but text, a first row of another length is as likely a header over bad rows.
    let set_apart = || titles > 0 && blank_between(text, rows[titles - 1].end, rows[titles].start);
    let proven = || {
        rows[..titles]
            .iter()
            .all(|row| row.extent() <= width && (width > 2 || row.cells.len() == width))
            || set_apart()
            || rows[titles..].iter().flat_map(|row| &row.cells).any(|cell| is_typed(cell))
    };
    comments + if header_follows && proven() { titles } else { 0 }
}

/// How many rows are a title that fills the columns: words, then a blank line, then a row of words
/// over numbers or dates.
fn full_title_rows(text: &[u8], rows: &[Row], header: Option<bool>) -> usize {
    let words = rows
        .iter()
        .take(MAX_TITLE_ROWS)
        .take_while(|row| !row.cells.iter().any(|cell| is_typed(cell)))
        .count();
    let is_name = |cell: &String| !parse::is_missing(cell) && !parse::is_missing_number(cell);
    match rows[..rows.len().min(words + 1)] {
        [.., ref title, ref names, _]
            if words < rows.len()
                && words < MAX_TITLE_ROWS
                && header != Some(false)
                && blank_between(text, title.end, names.start)
                && names.cells.iter().all(is_name) =>
        {
            words - 1
        }
        _ => 0,
    }
}

/// Whether `first` names the columns of `body`, if that can be told.
fn is_header(first: &Row, body: &[Row]) -> Option<bool> {
    let below = |col: usize| {
        let cells = body.iter().filter_map(move |row| row.cells.get(col));
        cells.filter(|cell| !parse::is_missing(cell) && !parse::is_missing_number(cell))
    };
    let present = first.cells.iter().enumerate().filter(|(_, cell)| !parse::is_missing(cell));
    let (typed, words): (Vec<_>, Vec<_>) = present.partition(|(_, cell)| is_typed(cell));
    let heads_values =
        |col: usize| 2 * below(col).filter(|cell| is_typed(cell)).count() > below(col).count();
    if typed.is_empty()
        || words.iter().any(|&(col, cell)| !parse::is_missing_number(cell) && heads_values(col))
    {
        return Some(true);
    }
    let repeats = |&(col, cell): &(usize, &String)| below(col).any(|other| other == cell);
    if words.iter().any(repeats) {
        return Some(false);
    }
    // Years, dates and the counts 0, 1, 2… serve as names too.
    let numbers: Vec<f64> = typed.iter().filter_map(|(_, cell)| number(cell)).collect();
    let counts =
        numbers.len() >= 2 && numbers.iter().zip(0..).all(|(&value, i)| value == f64::from(i));
    let years =
        numbers.iter().all(|value| value.fract() == 0.0 && (1900.0..2100.0).contains(value));
    let alike = |&(col, cell): &(usize, &String)| match number(cell) {
        Some(value) => below(col)
            .filter_map(|cell| number(cell))
            .any(|v| v.fract() == 0.0 && (v - value).abs() <= 100.0),
        None => below(col).any(|other| parse::date(other) != [None; 2]),
    };
    let unlike = typed.iter().filter(|cell| !alike(cell)).count();
    match (counts, years) {
        (true, _) if typed.len() == numbers.len() => (unlike > 0).then_some(true),
        (_, true) if unlike > 0 => (typed.len() > 1 && unlike == typed.len()).then_some(true),
        _ => Some(false),
    }
}

/// Names the unnamed columns, and numbers the repeats of a name.
fn make_distinct(names: &mut [String]) {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut repeats = HashMap::<String, usize>::default();
    for (col, name) in names.iter_mut().enumerate() {
        let count = repeats.entry(name.clone()).or_default();
        *count += 1;
        if name.is_empty() || *count > 1 {
            let mut fresh = if name.is_empty() {
                format!("column_{}", col + 1)
            } else {
                format!("{name}_{count}")
            };
            while !taken.insert(fresh.clone()) {
                fresh.push('_');
            }
            *name = fresh;
        }
    }
}
