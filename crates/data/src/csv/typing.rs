//! Deciding what each column holds, and refusing to guess where that is ambiguous.

use rayon::prelude::*;
use wellfit_core::{Error, Result};

use super::CsvReader;
use super::layout::Layout;
use super::records::Records;
use super::scan::{Mode, Scanned, scan};
use crate::parse::{self, Unit};
use crate::{Column, ColumnType, DateOrder, DecimalMark, Table, TextColumn, Value};

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
const ORDERS: [DateOrder; 2] = [DateOrder::DayFirst, DateOrder::MonthFirst];

const TOTALS: &str = "looks like a row of totals; remove it, or set `skip_footer`";

/// A level's value under each of two conventions; NaN if it is missing.
type Reading = [Option<f64>; 2];

/// The levels of a column, read as numbers or as dates.
struct Readings {
    kind: ColumnType,
    levels: Vec<Reading>,
    /// The conventions under which every level has a value.
    valid: [bool; 2],
}

/// A level that stops a column from being read, and why.
struct Fault {
    level: usize,
    problem: String,
}

/// The conventions that some column of the file can only be read under.
#[derive(Clone, Copy, Default)]
struct Evidence {
    marks: [bool; 2],
    orders: [bool; 2],
    /// Some column of numbers spells a missing value `NA`.
    na: bool,
}

/// What earlier batches of a file have settled, which later ones must keep to.
#[derive(Default)]
pub(super) struct Settled {
    evidence: Evidence,
    columns: Vec<Habit>,
}

#[derive(Clone, Default)]
struct Habit {
    kind: Option<ColumnType>,
    /// Whether the user set the kind, which makes codes such as `007` numbers.
    chosen: bool,
    /// The convention that its values have depended on.
    way: Option<usize>,
    words: Option<[String; 2]>,
    na_is_code: Option<bool>,
    kept: Option<bool>,
}

/// Types the rows of `layout`, which are the file's `last` or not.
pub(super) fn table(
    reader: &CsvReader,
    layout: &Layout<'_>,
    settled: &mut Settled,
    last: bool,
) -> Result<Table> {
    let Settled { evidence, columns: habits } = settled;
    if habits.is_empty() {
        habits.extend(given_types(reader, layout)?.into_iter().map(|kind| Habit {
            kind,
            chosen: kind.is_some(),
            ..Habit::default()
        }));
    }
    let bound = [0, 1].map(|way| reader.clone().decimal(MARKS[way]).date_order(ORDERS[way]));
    let (readers, types): (Vec<&CsvReader>, Vec<_>) = habits
        .iter()
        .map(|habit| (habit.way.map_or(reader, |way| &bound[way]), habit.kind))
        .unzip();
    let modes: Vec<Mode> =
        (0..types.len()).map(|col| mode(readers[col], layout, col, types[col])).collect();
    let (mut columns, first_modes) = (scan(reader, layout, &modes)?, modes.clone());
    for (column, mode) in columns.iter().zip(&modes) {
        if let Scanned::Numbers(_, seen) = column
            && !seen.failed
        {
            evidence.marks[usize::from(*mode == Mode::Numbers(DecimalMark::Comma))] |=
                seen.proves_mark;
            evidence.na |= seen.na;
        }
    }
    // Columns that were not plain numbers after all, or whose mark is in doubt, are read again.
    let again = |col: usize| match (&columns[col], &modes[col]) {
        (Scanned::Numbers(_, seen), &Mode::Numbers(mark)) => {
            let settled = !seen.marked
                || seen.proves_mark
                || evidence.mark(readers[col], layout, mark == MARKS[0]) == Some(mark);
            if seen.failed || !settled { Mode::Text } else { Mode::Skip }
        }
        _ => Mode::Skip,
    };
    let modes: Vec<Mode> = (0..columns.len()).map(again).collect();
    if modes.contains(&Mode::Text) {
        let rescanned = scan(reader, layout, &modes)?.into_iter().zip(&mut columns);
        rescanned
            .filter(|(new, _)| matches!(new, Scanned::Text(_)))
            .for_each(|(new, old)| *old = new);
    }

    let grain = if layout.text.len() > 1 << 18 { 1 } else { 1024 };
    let read = |col: usize| match &columns[col] {
        Scanned::Text(text) => read_levels(readers[col], text, &habits[col]),
        _ => Ok(None),
    };
    let readings: Vec<_> =
        (0..columns.len()).into_par_iter().with_min_len(grain).map(read).collect();
    for Readings { kind, valid, .. } in readings.iter().flatten().flatten() {
        let proven =
            if *kind == ColumnType::Date { &mut evidence.orders } else { &mut evidence.marks };
        (0..2).for_each(|way| proven[way] |= valid[way] && !valid[1 - way]);
    }

    let mut table = Table::new();
    for (col, (column, readings)) in columns.into_iter().zip(readings).enumerate() {
        let (reader, habit) = (readers[col], &mut habits[col]);
        let mut column = match column {
            Scanned::Numbers(values, seen) => {
                let way = usize::from(first_modes[col] == Mode::Numbers(MARKS[1]));
                habit.way = habit.way.or(seen.marked.then_some(way));
                Column::Numeric(values)
            }
            Scanned::Text(text) => {
                let typed = readings.and_then(|readings| match readings {
                    Some(readings) => {
                        readings.column(&text, reader, layout, evidence, &mut habit.way).map(Some)
                    }
                    None => booleans(reader, &text, types[col]),
                });
                let located = |Fault { level, problem }| {
                    let row =
                        text.codes.iter().position(|&code| code as usize == level).unwrap_or(0);
                    error_in_row(
                        layout,
                        row,
                        Some(col),
                        format!("{:?} {problem}", shortened(&text.levels[level])),
                    )
                };
                match typed.map_err(located)? {
                    Some(column) => column,
                    None => words(reader, text, evidence.na, &mut habit.na_is_code),
                }
            }
            Scanned::Skipped => unreachable!("the first scan reads every column"),
        };
        habit.kind = habit.kind.or((!column.is_blank()).then(|| column.kind()));
        if let Column::Bool { words, .. } = &mut column {
            *words = habit.words.get_or_insert(words.clone()).clone();
        }
        let filled = || (0..column.len()).find(|&row| column.get(row) != Value::Missing);
        if *habit.kept.get_or_insert_with(|| {
            layout.named[col] || !layout.named.contains(&true) || filled().is_some()
        }) {
            table = table.with(&layout.names[col], column)?;
        } else if let Some(row) = filled() {
            let problem = "this column has no name, and was empty so far; give it a name".into();
            return Err(error_in_row(layout, row, Some(col), problem));
        }
    }
    if last && reader.footer.is_none() && ends_in_totals(&table) {
        let problem = format!("this {TOTALS} (to 0 to keep it)");
        return Err(error_in_row(layout, table.n_rows() - 1, None, problem));
    }
    Ok(table)
}

fn given_types(reader: &CsvReader, layout: &Layout<'_>) -> Result<Vec<Option<ColumnType>>> {
    let mut types = vec![reader.others; layout.names.len()];
    let names = layout.names.iter().map(String::as_str);
    let positions: foldhash::HashMap<&str, usize> = names.clone().zip(0..).collect();
    for (name, kind) in &reader.types {
        let col = positions
            .get(name.as_str())
            .ok_or_else(|| Table::unknown_column(name, names.clone()))?;
        types[*col] = Some(*kind);
    }
    Ok(types)
}

/// Plain numbers, if the first rows are.
fn mode(reader: &CsvReader, layout: &Layout<'_>, col: usize, kind: Option<ColumnType>) -> Mode {
    let cells = || layout.sample.iter().filter_map(|row| row.cells.get(col));
    let plain = |mark: DecimalMark| {
        cells().all(|cell| {
            parse::plain_number(cell.as_bytes(), mark).is_some() || reader.is_missing_number(cell)
        })
    };
    // A column that has shown nothing but dashes or `none` may be one of categories.
    let shown = cells().all(|cell| reader.is_missing(cell))
        || !cells().all(|cell| reader.is_missing_number(cell));
    let mark = MARKS
        .into_iter()
        .find(|&mark| reader.decimal.is_none_or(|given| given == mark) && plain(mark));
    mark.filter(|_| shown && kind.is_none_or(|kind| kind == ColumnType::Numeric))
        .map_or(Mode::Text, Mode::Numbers)
}

impl Evidence {
    /// The decimal mark of a column that could have either. `points` is whether its numbers are
    /// spelled like 1.234, not like 1,234.
    fn mark(&self, reader: &CsvReader, layout: &Layout<'_>, points: bool) -> Option<DecimalMark> {
        reader.decimal.or(match self.marks {
            [true, false] => Some(DecimalMark::Point),
            [false, true] => Some(DecimalMark::Comma),
            // Semicolons are how spreadsheets make room for decimal commas.
            _ => (points && layout.dialect.separator != b';').then_some(DecimalMark::Point),
        })
    }

    fn order(&self, reader: &CsvReader) -> Option<DateOrder> {
        let proven =
            (self.orders[0] != self.orders[1]).then(|| ORDERS[usize::from(self.orders[1])]);
        reader.date_order.or(proven)
    }
}

/// Reads a column's levels as numbers or dates, if it holds those.
fn read_levels(
    reader: &CsvReader,
    text: &TextColumn,
    habit: &Habit,
) -> Result<Option<Readings>, Fault> {
    let mut counts = vec![0_usize; text.levels.len()];
    text.codes.iter().for_each(|&code| counts[code as usize] += 1);
    for kind in [ColumnType::Numeric, ColumnType::Date] {
        if habit.kind.is_some_and(|given| given != kind) {
            continue;
        }
        if let Some(readings) = read_as(reader, text, &counts, kind, habit)? {
            return Ok(Some(readings));
        }
    }
    Ok(None)
}

fn read_as(
    reader: &CsvReader,
    text: &TextColumn,
    counts: &[usize],
    kind: ColumnType,
    habit: &Habit,
) -> Result<Option<Readings>, Fault> {
    let (dates, given) = (kind == ColumnType::Date, habit.kind.is_some());
    let allowed = [0, 1].map(|way| match dates {
        true => reader.date_order.is_none_or(|order| order == ORDERS[way]),
        false => reader.decimal.is_none_or(|mark| mark == MARKS[way]),
    });
    let (mut levels, mut strays, mut units) = (Vec::new(), Vec::new(), Vec::new());
    let (mut stray_rows, mut good_rows, mut good_levels) = (0, 0, 0);
    for (level, cell) in text.levels.iter().enumerate() {
        if reader.is_missing_number(cell) {
            levels.push([Some(f64::NAN); 2]);
            continue;
        }
        let number = |mark, lenient| parse::written_number(cell, mark, lenient);
        let numbers = if dates { [None; 2] } else { MARKS.map(|mark| number(mark, habit.chosen)) };
        units.extend(numbers[0].or(numbers[1]).map(|(_, unit)| (level, unit)));
        let reading =
            if dates { parse::date(cell) } else { numbers.map(|n| n.map(|(value, _)| value)) };
        if reading == [None; 2] {
            strays.push(level);
            stray_rows += counts[level];
            // One postcode with a zero in front shows that the others are codes too.
            let is_code = !dates && cell.bytes().all(|byte| byte.is_ascii_digit());
            if !given && (is_code || (strays.len() > 3 && 50 * stray_rows > text.codes.len())) {
                return Ok(None);
            }
        } else {
            (good_rows, good_levels) = (good_rows + counts[level], good_levels + 1);
        }
        levels.push([0, 1].map(|way| reading[way].filter(|_| allowed[way])));
    }
    let as_text = "or read the column as text";
    if let Some(&level) = strays.first() {
        let rare = stray_rows <= (good_rows / 50).max(1) && good_levels >= 2;
        let few_words = strays.len() <= 3 && good_levels >= 20 && stray_rows < good_rows;
        let problem = match is_total(&text.levels[level]) {
            true => TOTALS.into(),
            false => format!("stands among {kind}; correct it, list it under `missing`, {as_text}"),
        };
        return if given || rare || few_words { Err(Fault { level, problem }) } else { Ok(None) };
    } else if good_rows == 0 && !given && !text.levels.iter().all(|cell| reader.is_missing(cell)) {
        return Ok(None);
    }
    if let Some(&(first, unit)) = units.iter().find(|(_, unit)| *unit != Unit::None)
        && let Some(&(level, _)) = units.iter().find(|&&(level, other)| {
            other != unit
                && (other != Unit::None || (unit == Unit::Percent && levels[level][0] != Some(0.0)))
        })
    {
        let problem =
            format!("is not in the unit of {:?}; correct it, {as_text}", text.levels[first]);
        return Err(Fault { level, problem });
    }
    let failure = |way: usize| levels.iter().position(|reading| reading[way].is_none());
    let valid = [0, 1].map(|way| allowed[way] && failure(way).is_none());
    if valid == [false; 2] {
        let level = (0..2).filter(|&way| allowed[way]).filter_map(failure).max().unwrap_or(0);
        let convention = if dates { "order of day and month" } else { "decimal mark" };
        return Err(Fault {
            level,
            problem: format!("does not have the column's {convention}; correct it, {as_text}"),
        });
    }
    Ok(Some(Readings { kind, levels, valid }))
}

impl Readings {
    fn column(
        &self,
        text: &TextColumn,
        reader: &CsvReader,
        layout: &Layout<'_>,
        evidence: &Evidence,
        relied_on: &mut Option<usize>,
    ) -> Result<Column, Fault> {
        let differs = |[a, b]: &Reading| a.map(f64::to_bits) != b.map(f64::to_bits);
        let doubtful = self.levels.iter().position(differs).filter(|_| self.valid == [true; 2]);
        let way = match (doubtful, self.kind) {
            (None, _) => usize::from(!self.valid[0]),
            (Some(level), ColumnType::Date) => {
                let problem = "could have the day or the month first; set `date_order`".into();
                usize::from(evidence.order(reader).ok_or(Fault { level, problem })? == ORDERS[1])
            }
            (Some(level), _) => {
                let points = !text.levels.iter().any(|cell| cell.contains(','));
                let problem =
                    "could have a decimal mark or a thousands separator; set `decimal`".into();
                usize::from(
                    evidence.mark(reader, layout, points).ok_or(Fault { level, problem })?
                        == MARKS[1],
                )
            }
        };
        *relied_on = relied_on.or(self.levels.iter().any(differs).then_some(way));
        let values = text
            .codes
            .iter()
            .map(|&code| self.levels[code as usize][way].unwrap_or(f64::NAN))
            .collect();
        Ok(if self.kind == ColumnType::Date {
            Column::Date(values)
        } else {
            Column::Numeric(values)
        })
    }
}

fn booleans(
    reader: &CsvReader,
    text: &TextColumn,
    given: Option<ColumnType>,
) -> Result<Option<Column>, Fault> {
    if given.is_some_and(|given| given != ColumnType::Bool) {
        return Ok(None);
    }
    let (mut words, mut levels) = ([None; 2], Vec::new());
    for (level, cell) in text.levels.iter().enumerate() {
        let short = || {
            ["0", "f", "n", "1", "t", "y"].iter().position(|word| word.eq_ignore_ascii_case(cell))
        };
        let value =
            parse::boolean(cell).or_else(|| short().filter(|_| given.is_some()).map(|at| at >= 3));
        match value.filter(|_| !reader.is_missing(cell)) {
            Some(yes) => _ = words[usize::from(yes)].get_or_insert(cell.as_str()),
            None if reader.is_missing(cell) => {}
            None if given.is_none() => return Ok(None),
            None if reader.is_missing_number(cell) => {}
            None => return Err(Fault { level, problem: "is neither yes nor no".into() }),
        }
        levels.push(value);
    }
    let words = [words[0].unwrap_or("false").to_owned(), words[1].unwrap_or("true").to_owned()];
    Ok(Some(Column::Bool {
        values: text.codes.iter().map(|&code| levels[code as usize]).collect(),
        words,
    }))
}

/// The column as text, with its missing values marked.
fn words(
    reader: &CsvReader,
    mut text: TextColumn,
    na_is_missing: bool,
    na_is_code: &mut Option<bool>,
) -> Column {
    // Among codes of two capitals, NA is Namibia or North America.
    let is_code =
        |cell: &&String| cell.len() == 2 && cell.bytes().all(|byte| byte.is_ascii_uppercase());
    let mut filled = text.levels.iter().filter(|cell| !cell.is_empty());
    let codes = reader.missing.is_none()
        && !na_is_missing
        && filled.clone().count() > 2
        && filled.all(|cell| is_code(&cell));
    let codes = *na_is_code.get_or_insert(codes);
    let is_missing = |cell: &str| reader.is_missing(cell) && !(codes && cell == "NA");
    if text.levels.iter().any(|cell| is_missing(cell)) {
        let mut next = 0..;
        let recode = |cell: &String| {
            if is_missing(cell) { None } else { next.next() }.unwrap_or(TextColumn::MISSING)
        };
        let recoded: Vec<u32> = text.levels.iter().map(recode).collect();
        text.codes.iter_mut().for_each(|code| *code = recoded[*code as usize]);
        std::sync::Arc::make_mut(&mut text.levels).retain(|cell| !is_missing(cell));
    }
    Column::Text(text)
}

/// Whether the last row, alone in its column, starts with a word such as "Total".
fn ends_in_totals(table: &Table) -> bool {
    let Some(last) = table.n_rows().checked_sub(1).filter(|&last| last >= 2) else { return false };
    let first =
        table.columns().map(|(_, column)| column).find(|column| column.get(last) != Value::Missing);
    let Some(Column::Text(text)) = first else { return false };
    text.get(last).is_some_and(is_total) && !text.codes[..last].contains(&text.codes[last])
}

fn is_total(cell: &str) -> bool {
    ["total", "totals", "grand total", "sum"]
        .iter()
        .any(|word| word.eq_ignore_ascii_case(cell.trim_end_matches(':')))
}

fn shortened(cell: &str) -> String {
    let mut chars = cell.chars();
    chars.by_ref().take(60).collect::<String>() + if chars.next().is_some() { "…" } else { "" }
}

fn error_in_row(layout: &Layout<'_>, row: usize, col: Option<usize>, problem: String) -> Error {
    let mut records = Records::new(layout.text, layout.start, layout.dialect);
    for _ in 0..=row {
        records.release();
        let _ = records.advance(layout.text.len());
    }
    records.error(col.map(|col| layout.names[col].as_str()), problem)
}
