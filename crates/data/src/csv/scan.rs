//! One parallel pass over the rows, straight into the final columns.
//!
//! A column is read either as plain numbers or as a dictionary of its distinct cells. Everything
//! subtler then works on the dictionary, once for each distinct cell.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;
use wellfit_core::Result;

use super::CsvReader;
use super::layout::Layout;
use super::records::{Cell, Records, clean, line_ends};
use crate::{DecimalMark, TextColumn, parse};

/// The cells that are split off before any is converted; they stay in the first-level cache.
const BATCH_CELLS: usize = 2048;

/// How to read one column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Skip,
    Numbers(DecimalMark),
    Text,
}

/// What a column of plain numbers showed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Seen {
    /// Some cell was something else, so the values are of no use.
    pub(super) failed: bool,
    pub(super) marked: bool,
    pub(super) proves_mark: bool,
    /// Some missing value was spelled `NA`.
    pub(super) na: bool,
}

pub(super) enum Scanned {
    Skipped,
    Numbers(Vec<f64>, Seen),
    /// Nothing is missing yet: every cell has a level.
    Text(TextColumn),
}

/// One chunk's part of one column.
enum Sink<'a> {
    Skip,
    Numbers(&'a mut [f64], DecimalMark, Seen),
    Text(&'a mut [u32], Dictionary),
}

impl Sink<'_> {
    /// Takes the cells of `rows`. A column at a time keeps the branches predictable.
    fn fill<'a>(
        &mut self,
        rows: Range<usize>,
        cells: impl Iterator<Item = Cell<'a>>,
        reader: &CsvReader,
    ) {
        match self {
            Self::Skip => {}
            Self::Numbers(values, mark, seen) => {
                for (value, cell) in values[rows].iter_mut().zip(cells) {
                    // The user's own words for a missing value can be numbers, such as -999.
                    let whole = cell
                        .short()
                        .filter(|_| reader.missing.is_none())
                        .and_then(parse::short_integer);
                    *value = whole.unwrap_or_else(|| seen.number(cell.bytes(), *mark, reader));
                }
            }
            Self::Text(codes, dictionary) => {
                codes[rows]
                    .iter_mut()
                    .zip(cells)
                    .for_each(|(code, cell)| *code = dictionary.code(cell));
            }
        }
    }
}

impl Seen {
    fn number(&mut self, cell: &[u8], mark: DecimalMark, reader: &CsvReader) -> f64 {
        let missing = || str::from_utf8(cell).is_ok_and(|text| reader.is_missing_number(text));
        match parse::plain_number(cell, mark) {
            Some(number) if reader.missing.is_none() || !missing() => {
                self.marked |= number.marked;
                self.proves_mark |= number.proves_mark;
                number.value
            }
            _ => {
                self.failed = self.failed || !missing();
                self.na |= cell == b"NA";
                f64::NAN
            }
        }
    }
}

/// The codes of one chunk's distinct cells.
#[derive(Default)]
struct Dictionary {
    all: HashMap<Box<[u8]>, u32>,
    /// The same for short cells, which compare as one number.
    short: HashMap<u64, u32>,
}

impl Dictionary {
    #[inline]
    fn code(&mut self, cell: Cell<'_>) -> u32 {
        let mut by_bytes = || {
            let next = self.all.len() as u32;
            self.all.get(cell.bytes()).copied().unwrap_or_else(|| {
                self.all.insert(cell.bytes().into(), next);
                next
            })
        };
        match cell.short() {
            Some((word, len)) => {
                *self.short.entry(word | (len as u64) << 56).or_insert_with(by_bytes)
            }
            None => by_bytes(),
        }
    }
}

/// Cuts the rows into pieces at line ends that, going by the number of quotes, are outside any.
fn chunks(layout: &Layout<'_>) -> Vec<Range<usize>> {
    let (text, size) = (layout.text, layout.text.len() - layout.start);
    let count = (size >> 18).clamp(1, 2 * rayon::current_num_threads());
    let odd = |range: Range<usize>| {
        layout.dialect.quotes && memchr::memchr_iter(b'"', &text[range]).count() % 2 == 1
    };
    let (mut pieces, mut start) = (Vec::new(), layout.start);
    for piece in 1..count {
        let guess = (layout.start + size / count * piece).max(start);
        let (mut counted, mut open) = (start, false);
        let mut ends = line_ends(&text[guess..]).take(1000).map(|end| guess + end);
        if let Some(end) = ends.find(|&end| {
            open ^= odd(std::mem::replace(&mut counted, end)..end);
            !open
        }) {
            pieces.push(std::mem::replace(&mut start, end)..end);
        }
    }
    pieces.push(start..text.len());
    pieces
}

/// Reads every column as its mode says. The result does not depend on how the file was cut.
pub(super) fn scan(
    reader: &CsvReader,
    layout: &Layout<'_>,
    modes: &[Mode],
) -> Result<Vec<Scanned>> {
    if let Some(columns) = scan_chunks(reader, layout, modes, &chunks(layout))? {
        return Ok(columns);
    }
    // A stray quote misled the cut.
    let whole = layout.start..layout.text.len();
    Ok(scan_chunks(reader, layout, modes, &[whole])?.expect("one chunk has no cut"))
}

/// Returns `None` if a cut fell inside a record.
fn scan_chunks(
    reader: &CsvReader,
    layout: &Layout<'_>,
    modes: &[Mode],
    chunks: &[Range<usize>],
) -> Result<Option<Vec<Scanned>>> {
    let least_cells = if reader.short_rows {
        1
    } else {
        layout.named.iter().rposition(|&named| named).map_or(modes.len(), |last| last + 1)
    };
    let room = |chunk: &Range<usize>| {
        let text = &layout.text[chunk.clone()];
        let feeds = memchr::memchr_iter(b'\n', text).count();
        let lines =
            if memchr::memchr(b'\r', text).is_some() { line_ends(text).count() } else { feeds };
        (lines + usize::from(text.last() != Some(&b'\n'))).min(text.len() / least_cells + 1)
    };
    let rooms: Vec<usize> = chunks.par_iter().map(room).collect();
    let total = rooms.iter().sum();
    reader.limits.check_matrix::<f64>("the table", total, modes.len())?;
    let mut columns: Vec<(Vec<f64>, Vec<u32>)> = (modes.iter())
        .map(|mode| match mode {
            Mode::Skip => (Vec::new(), Vec::new()),
            Mode::Numbers(_) => (vec![0.0; total], Vec::new()),
            Mode::Text => (Vec::new(), vec![0; total]),
        })
        .collect();
    let mut sinks: Vec<Vec<Sink<'_>>> = chunks.iter().map(|_| Vec::new()).collect();
    for ((values, codes), mode) in columns.iter_mut().zip(modes) {
        let (mut values, mut codes) = (values.as_mut_slice(), codes.as_mut_slice());
        for (sinks, &room) in sinks.iter_mut().zip(&rooms) {
            sinks.push(match (mode, values.split_off_mut(..room), codes.split_off_mut(..room)) {
                (&Mode::Numbers(mark), Some(values), _) => {
                    Sink::Numbers(values, mark, Seen::default())
                }
                (Mode::Text, _, Some(codes)) => Sink::Text(codes, Dictionary::default()),
                _ => Sink::Skip,
            });
        }
    }
    let outcomes: Vec<Result<Option<usize>>> = (sinks.par_iter_mut().zip(chunks).with_max_len(1))
        .map(|(sinks, chunk)| read_rows(reader, layout, chunk, least_cells, sinks))
        .collect();
    let mut spans = Vec::new();
    for (outcome, before) in outcomes.into_iter().zip(0..) {
        let Some(rows) = outcome? else { return Ok(None) };
        let first: usize = rooms[..before].iter().sum();
        spans.push(first..first + rows);
    }

    let mut by_column: Vec<Vec<Sink<'_>>> = modes.iter().map(|_| Vec::new()).collect();
    for sinks in sinks {
        by_column.iter_mut().zip(sinks).for_each(|(column, sink)| column.push(sink));
    }
    let grain = if chunks.len() > 1 { 1 } else { 1024 };
    let merged: Vec<(Seen, Vec<String>)> =
        by_column.into_par_iter().with_min_len(grain).map(merge).collect();
    let finish = |((mode, (values, codes)), (seen, levels))| match mode {
        &Mode::Skip => Scanned::Skipped,
        Mode::Numbers(_) => Scanned::Numbers(close_gaps(values, &spans), seen),
        Mode::Text => {
            Scanned::Text(TextColumn { levels: Arc::new(levels), codes: close_gaps(codes, &spans) })
        }
    };
    Ok(Some(modes.iter().zip(columns).zip(merged).map(finish).collect()))
}

/// The number of rows, or `None` if the last one runs past the chunk.
fn read_rows(
    reader: &CsvReader,
    layout: &Layout<'_>,
    chunk: &Range<usize>,
    least_cells: usize,
    sinks: &mut [Sink<'_>],
) -> Result<Option<usize>> {
    let (mut records, width) =
        (Records::new(layout.text, chunk.start, layout.dialect), sinks.len());
    let (batch, mut rows) = ((BATCH_CELLS / width).max(8), 0..0);
    loop {
        while rows.len() < batch && records.advance(chunk.end)? {
            let found = records.len();
            let misfit = |fix| {
                records.error(
                    None,
                    format!("the table has {width} columns, and this row {found}; {fix}"),
                )
            };
            if records.position > chunk.end {
                return Ok(None);
            } else if found < least_cells {
                return Err(misfit("complete the row, or set `short_rows` or `skip_footer`"));
            } else if found > width && records.cells().skip(width).any(|cell| !cell.is_empty()) {
                return Err(misfit(
                    "put quotes round a cell that holds the separator, or set `separator` or `skip_lines`",
                ));
            }
            records.set_width(width);
            rows.end += 1;
        }
        if rows.is_empty() {
            return Ok((records.position <= chunk.end).then_some(rows.end));
        }
        for (col, sink) in sinks.iter_mut().enumerate() {
            sink.fill(
                rows.clone(),
                (0..rows.len()).map(|row| records.cell(row * width + col)),
                reader,
            );
        }
        records.release();
        rows.start = rows.end;
    }
}

/// Joins what the chunks of one column found, and recodes them to one list of levels.
fn merge(sinks: Vec<Sink<'_>>) -> (Seen, Vec<String>) {
    let (mut all, mut known) = (Seen::default(), HashMap::<String, u32>::default());
    for sink in sinks {
        match sink {
            Sink::Skip => {}
            Sink::Numbers(_, _, seen) => {
                all.failed |= seen.failed;
                all.marked |= seen.marked;
                all.proves_mark |= seen.proves_mark;
                all.na |= seen.na;
            }
            Sink::Text(codes, own) => {
                known.reserve(own.all.len());
                let mut global = |cell: Box<[u8]>| {
                    let next = known.len() as u32;
                    *known.entry(clean(&cell)).or_insert(next)
                };
                let recoded: Vec<u32> = in_order(own.all).into_iter().map(&mut global).collect();
                codes
                    .iter_mut()
                    .for_each(|code| *code = recoded.get(*code as usize).copied().unwrap_or(0));
            }
        }
    }
    (all, in_order(known))
}

fn in_order<K: Default + Clone>(codes: HashMap<K, u32>) -> Vec<K> {
    let mut keys = vec![K::default(); codes.len()];
    codes.into_iter().for_each(|(key, code)| keys[code as usize] = key);
    keys
}

/// Drops the room that blank lines and quoted line ends left unused.
fn close_gaps<T: Copy>(mut values: Vec<T>, spans: &[Range<usize>]) -> Vec<T> {
    let mut len = 0;
    for span in spans {
        if span.start > len {
            values.copy_within(span.clone(), len);
        }
        len += span.len();
    }
    values.truncate(len);
    values.shrink_to(len + len / 8);
    values
}
