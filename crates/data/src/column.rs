//! One typed column.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use wellfit_core::Rows;

use crate::{ColumnType, Value};

/// Strings, each distinct one stored once.
#[derive(Clone, Debug)]
pub struct TextColumn {
    pub(crate) levels: Arc<Vec<String>>,
    pub(crate) codes: Vec<u32>,
}

impl TextColumn {
    /// The code of a missing value.
    pub const MISSING: u32 = u32::MAX;

    /// The distinct strings. After rows have been picked, some may no longer occur.
    pub fn levels(&self) -> &[String] {
        &self.levels
    }

    /// Each row's index into [`levels`](Self::levels), or [`MISSING`](Self::MISSING).
    pub fn codes(&self) -> &[u32] {
        &self.codes
    }

    /// One row's string.
    pub fn get(&self, row: usize) -> Option<&str> {
        self.levels.get(self.codes[row] as usize).map(String::as_str)
    }

    /// Codes the rows by `key`, and names each new key by `name`.
    fn collect<K: std::hash::Hash + Eq + Copy>(
        keys: impl Iterator<Item = Option<K>>,
        mut name: impl FnMut(K) -> String,
    ) -> Self {
        let (mut levels, mut known) = (Vec::new(), HashMap::default());
        let mut code = |key: K| {
            *known.entry(key).or_insert_with(|| {
                levels.push(name(key));
                levels.len() as u32 - 1
            })
        };
        let codes = keys.map(|key| key.map_or(Self::MISSING, &mut code)).collect();
        Self { levels: Arc::new(levels), codes }
    }
}

impl<'a> FromIterator<Option<&'a str>> for TextColumn {
    fn from_iter<I: IntoIterator<Item = Option<&'a str>>>(cells: I) -> Self {
        Self::collect(cells.into_iter(), str::to_owned)
    }
}

/// The values of one column. Vectors of numbers, strings and booleans convert with `into`.
#[derive(Clone, Debug)]
pub enum Column {
    /// Numbers; NaN is missing.
    Numeric(Vec<f64>),
    /// Categories or free text.
    Text(TextColumn),
    /// Yes or no.
    Bool {
        /// The values.
        values: Vec<Option<bool>>,
        /// How the source spelled no and yes, so that predicted labels read the same.
        words: [String; 2],
    },
    /// Seconds since 1970, as in [`Value::Date`]; NaN is missing.
    Date(Vec<f64>),
}

impl Column {
    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Numeric(values) | Self::Date(values) => values.len(),
            Self::Text(text) => text.codes.len(),
            Self::Bool { values, .. } => values.len(),
        }
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What it holds.
    pub fn kind(&self) -> ColumnType {
        match self {
            Self::Numeric(_) => ColumnType::Numeric,
            Self::Text(_) => ColumnType::Text,
            Self::Bool { .. } => ColumnType::Bool,
            Self::Date(_) => ColumnType::Date,
        }
    }

    /// One row's value.
    ///
    /// # Panics
    /// If the row is out of range.
    pub fn get(&self, row: usize) -> Value<'_> {
        match self {
            Self::Numeric(values) => values[row].into(),
            Self::Text(text) => text.get(row).into(),
            Self::Bool { values, .. } => values[row].into(),
            Self::Date(values) if values[row].is_nan() => Value::Missing,
            Self::Date(values) => Value::Date(values[row]),
        }
    }

    /// Every row's value.
    pub fn iter(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The rows that have a value.
    pub fn present_rows(&self) -> Vec<usize> {
        (0..self.len()).filter(|&row| self.get(row) != Value::Missing).collect()
    }

    /// The values as numbers, unless they are text: yes is 1, a date is its seconds, and a
    /// missing value is NaN.
    pub fn numbers(&self) -> Option<Cow<'_, [f64]>> {
        match self {
            Self::Numeric(values) | Self::Date(values) => Some(values.into()),
            Self::Text(_) => None,
            Self::Bool { values, .. } => {
                Some(values.iter().map(|v| v.map_or(f64::NAN, f64::from)).collect())
            }
        }
    }

    /// The values as strings, spelled as a CSV file would have them.
    pub fn to_text(&self) -> Cow<'_, TextColumn> {
        // Adding 0 makes −0 and 0 one value.
        let key = |value: &f64| (!value.is_nan()).then(|| (value + 0.0).to_bits());
        let spell = |values: &[f64], wrap: fn(f64) -> Value<'static>| {
            TextColumn::collect(values.iter().map(key), |bits| {
                wrap(f64::from_bits(bits)).to_string()
            })
        };
        Cow::Owned(match self {
            Self::Text(text) => return Cow::Borrowed(text),
            Self::Numeric(values) => spell(values, Value::Number),
            Self::Date(values) => spell(values, Value::Date),
            Self::Bool { values, words } => TextColumn {
                levels: Arc::new(words.to_vec()),
                codes: values.iter().map(|v| v.map_or(TextColumn::MISSING, u32::from)).collect(),
            },
        })
    }

    /// Whether it is of numbers only for want of any value.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(self, Self::Numeric(values) if values.iter().all(|value| value.is_nan()))
    }

    /// The values of all `parts`, if there are any and those that are not blank have one type.
    pub(crate) fn concat<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Option<Self> {
        let mut typed = parts.clone().filter(|part| !part.is_blank());
        let first = typed.next().or(parts.clone().next())?;
        let values = parts.clone().flat_map(Self::iter);
        let numbers = || parts.clone().filter_map(Self::numbers).collect::<Vec<_>>().concat();
        typed.all(|part| part.kind() == first.kind()).then(|| match first {
            Self::Numeric(_) => Self::Numeric(numbers()),
            Self::Date(_) => Self::Date(numbers()),
            Self::Text(_) => Self::Text(
                values.map(|v| if let Value::Text(text) = v { Some(text) } else { None }).collect(),
            ),
            Self::Bool { words, .. } => {
                let values =
                    values.map(|v| if let Value::Bool(yes) = v { Some(yes) } else { None });
                Self::Bool { values: values.collect(), words: words.clone() }
            }
        })
    }

    /// A copy of the given rows.
    ///
    /// # Panics
    /// If one is out of range.
    pub fn take(&self, rows: &[usize]) -> Self {
        match self {
            Self::Numeric(values) => Self::Numeric(values.take_rows(rows)),
            Self::Date(values) => Self::Date(values.take_rows(rows)),
            Self::Bool { values, words } => {
                Self::Bool { values: values.take_rows(rows), words: words.clone() }
            }
            Self::Text(TextColumn { levels, codes }) => {
                Self::Text(TextColumn { levels: levels.clone(), codes: codes.take_rows(rows) })
            }
        }
    }
}

/// Columns are equal if their types and values are; two missing values are equal.
impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.iter().eq(other.iter())
    }
}

impl std::hash::Hash for Column {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.kind() as u8, self.len()).hash(state);
        for value in self.iter() {
            match value {
                Value::Text(text) => text.hash(state),
                Value::Missing => state.write_u8(0xfe),
                value => value.number().map(|number| (number + 0.0).to_bits()).hash(state),
            }
        }
    }
}

impl From<Vec<f64>> for Column {
    fn from(values: Vec<f64>) -> Self {
        Self::Numeric(values)
    }
}

impl From<Vec<Option<&str>>> for Column {
    fn from(values: Vec<Option<&str>>) -> Self {
        Self::Text(values.into_iter().collect())
    }
}

impl From<Vec<&str>> for Column {
    fn from(values: Vec<&str>) -> Self {
        Self::Text(values.into_iter().map(Some).collect())
    }
}

impl From<Vec<String>> for Column {
    fn from(values: Vec<String>) -> Self {
        Self::Text(values.iter().map(|value| Some(value.as_str())).collect())
    }
}

impl From<Vec<Option<bool>>> for Column {
    fn from(values: Vec<Option<bool>>) -> Self {
        Self::Bool { values, words: ["false", "true"].map(str::to_owned) }
    }
}

impl From<Vec<bool>> for Column {
    fn from(values: Vec<bool>) -> Self {
        values.into_iter().map(Some).collect::<Vec<_>>().into()
    }
}
