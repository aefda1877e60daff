//! One cell of a table.

use std::fmt::{self, Display};

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::{DecimalMark, parse};

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnType {
    /// Numbers.
    Numeric,
    /// Categories or free text.
    Text,
    /// Yes or no.
    Bool,
    /// Dates, perhaps with a time of day.
    Date,
}

impl Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Numeric => "numbers",
            Self::Text => "text",
            Self::Bool => "yes/no values",
            Self::Date => "dates",
        })
    }
}

/// One cell. Numbers, strings, booleans and options of them convert with `into`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// No value.
    Missing,
    /// A number.
    Number(f64),
    /// A category or free text.
    Text(&'a str),
    /// Yes or no.
    Bool(bool),
    /// Seconds since 1970. A time with an offset is in UTC; one without stands as written.
    Date(f64),
}

impl<'a> Value<'a> {
    /// Reads `text` as a value of type `kind`, if it is one and can be read in only one way.
    ///
    /// Numbers have a decimal point here.
    pub fn parse(text: &'a str, kind: ColumnType) -> Option<Self> {
        let text = text.trim();
        match kind {
            ColumnType::Text => Some(Self::Text(text)),
            _ if parse::is_missing(text) || parse::is_missing_number(text) => Some(Self::Missing),
            ColumnType::Numeric => parse::plain_number(text.as_bytes(), DecimalMark::Point)
                .map(|number| number.value)
                .or_else(|| text.parse().ok())
                .map(Self::Number),
            ColumnType::Bool => parse::boolean(text).map(Self::Bool),
            ColumnType::Date => match parse::date(text) {
                [Some(a), Some(b)] if a != b => None,
                [a, b] => a.or(b).map(Self::Date),
            },
        }
    }

    /// The number that stands for it: NaN if it is missing, and `None` for text.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Missing => Some(f64::NAN),
            Self::Number(number) | Self::Date(number) => Some(number),
            Self::Bool(yes) => Some(f64::from(yes)),
            Self::Text(_) => None,
        }
    }

    /// Its type, unless it is missing.
    pub fn kind(&self) -> Option<ColumnType> {
        match self {
            Self::Missing => None,
            Self::Number(number) | Self::Date(number) if number.is_nan() => None,
            Self::Number(_) => Some(ColumnType::Numeric),
            Self::Text(_) => Some(ColumnType::Text),
            Self::Bool(_) => Some(ColumnType::Bool),
            Self::Date(_) => Some(ColumnType::Date),
        }
    }
}

/// Prints numbers so that they read back to the same bits, and dates in ISO 8601.
impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Missing => Ok(()),
            Self::Number(number) if number != 0.0 && !(1e-5..1e15).contains(&number.abs()) => {
                write!(f, "{number:e}")
            }
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => f.write_str(text),
            Self::Bool(yes) => write!(f, "{yes}"),
            Self::Date(seconds) => match civil(seconds) {
                Some(moment) if moment.time() == Time::midnight() => write!(f, "{}", moment.date()),
                Some(moment) => write!(f, "{moment}"),
                None => write!(f, "{seconds}"),
            },
        }
    }
}

fn civil(seconds: f64) -> Option<DateTime> {
    let micros = (seconds * 1e6).round();
    let moment = Timestamp::from_microsecond(micros.is_finite().then_some(micros as i64)?);
    Some(Offset::UTC.to_datetime(moment.ok()?))
}

/// The parts of a date that repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Calendar {
    /// From 0 for January to 11.
    pub month: u8,
    /// From 0 for Monday to 6.
    pub weekday: u8,
    /// From 0 to 23.
    pub hour: u8,
}

impl Calendar {
    /// The parts of a [`Value::Date`], if it lies between the years −9999 and 9999.
    pub fn of(seconds: f64) -> Option<Self> {
        let moment = civil(seconds)?;
        let weekday = moment.weekday().to_monday_zero_offset() as u8;
        Some(Self { month: moment.month() as u8 - 1, weekday, hour: moment.hour() as u8 })
    }
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        if number.is_nan() { Self::Missing } else { Self::Number(number) }
    }
}

impl From<i32> for Value<'_> {
    fn from(number: i32) -> Self {
        Self::Number(number.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for Value<'_> {
    fn from(yes: bool) -> Self {
        Self::Bool(yes)
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}
