//! Finding the table in a file: its separator, its header, and where its rows start and end.

use foldhash::{HashMap, HashSet};
use wellfit_core::{Error, Result, check};

use super::CsvReader;
use super::records::{Dialect, Records, clean, error_at, line_ends};
use crate::{DecimalMark, parse};

/// The records that the guesses are made from.
const SAMPLE_ROWS: usize = 100;

/// The most columns of a file.
const MAX_COLUMNS: usize = 1_000_000;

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

fn separator(text: &str) -> u8 {
    let end = line_ends(text.as_bytes()).take(40).take_while(|&end| end < 1 << 16).last();
    let sample =
        &text.as_bytes()[..end.filter(|_| text.len() > 2048).unwrap_or(text.len().min(1 << 16))];
    let sniffed = csv_nose::Sniffer::new().sniff_bytes(sample).map(|found| found.dialect.delimiter);
    // In a file of one column, it would take a space or a colon for the separator.
    sniffed.ok().filter(|byte| b",;\t|".contains(byte)).unwrap_or(b',')
}

pub(super) fn find<'a>(reader: &CsvReader, whole: &'a str) -> Result<Layout<'a>> {
    let text = without_footer(whole.as_bytes(), reader.footer.unwrap_or(0));
    let skipped = reader.skip_lines.and_then(|lines| lines.checked_sub(1));
    let from = skipped.map_or(0, |last| line_ends(text).nth(last).unwrap_or(text.len()));
    let separator = reader.separator.unwrap_or_else(|| separator(&whole[from..text.len()]));
    let allowed = separator.is_ascii() && !b"\"\r\n".contains(&separator);
    check::setting(
        allowed,
        "separator",
        separator.escape_ascii(),
        "ASCII, and not a quote or a line end",
    )?;
    let dialect = Dialect { separator, quotes: !reader.no_quotes };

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
    if rows.is_empty() {
        return Err(Error::data("the file holds no table"));
    } else if reader.skip_lines.is_none() {
        rows.drain(..title_rows(&rows, reader.header));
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
fn title_rows(rows: &[Row], header: Option<bool>) -> usize {
    let mut counts = HashMap::<usize, usize>::default();
    rows.iter().for_each(|row| *counts.entry(row.cells.len()).or_default() += 1);
    let width =
        counts.into_iter().max_by_key(|&(len, count)| (count, len)).map_or(0, |(len, _)| len);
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
    // Over nothing but text, a long first row is as likely a header over rows cut short.
    let proven = rows[..titles].iter().all(|row| row.extent() <= width)
        || rows[titles..].iter().flat_map(|row| &row.cells).any(|cell| is_typed(cell));
    comments + if header_follows && proven { titles } else { 0 }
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
