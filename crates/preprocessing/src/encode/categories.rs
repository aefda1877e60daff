//! The categories of one column, and the slot of each.

use serde::{Deserialize, Serialize};
use wellfit_core::{Feature, Kind, Result};
use wellfit_data::{Column, ColumnType, TextColumn, Value};

use super::values::{number_of, numbers_of, value_error};
use super::{Encoding, Plan, Rows};

/// The slot of a value that belongs to no category.
pub const NO_SLOT: u32 = u32::MAX;

/// The slot of a value that is an error.
pub const REFUSED: u32 = u32::MAX - 1;

/// Distinct values, sorted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Keys {
    /// Those of a text column.
    Text(Vec<String>),
    /// Those of any other.
    Numbers(Vec<f64>),
}

/// Maps values to slots: each known value has its index, and the others share one or two more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Categories {
    keys: Keys,
    pub(super) missing: u32,
    pub(super) unseen: u32,
}

/// The categories of the training rows, with the number of rows in each.
pub(super) struct Census {
    keys: Keys,
    names: Vec<String>,
    pub(super) counts: Vec<usize>,
    pub(super) missing: usize,
}

/// A reader keeps `NA` as text only in some files, so here it is missing in all.
fn is_present(text: &str) -> bool {
    text != "NA"
}

impl Census {
    pub(super) fn take(name: &str, column: &Column, rows: Rows<'_>) -> Result<Self> {
        let text = column.to_text();
        let mut tally = vec![(0, 0); text.levels().len() + 1];
        for (row, &code) in text.codes().iter().enumerate().filter(|&(row, _)| rows.counts(row)) {
            let (count, example) = &mut tally[(code as usize).min(text.levels().len())];
            (*count, *example) = (*count + 1, row);
        }
        let total: usize = tally.iter().map(|(count, _)| count).sum();
        let mut levels: Vec<_> = text
            .levels()
            .iter()
            .zip(tally)
            .filter(|(level, (count, _))| *count > 0 && is_present(level))
            .collect();
        let keys = if let Column::Text(_) = column {
            levels.sort_unstable_by_key(|&(level, _)| level);
            Keys::Text(levels.iter().map(|&(level, _)| level.clone()).collect())
        } else {
            let numbers = numbers_of(column, column.kind(), name)?;
            levels.sort_unstable_by(|a, b| numbers[a.1.1].total_cmp(&numbers[b.1.1]));
            Keys::Numbers(levels.iter().map(|(_, (_, row))| numbers[*row] + 0.0).collect())
        };
        let (names, counts): (Vec<String>, Vec<usize>) =
            levels.into_iter().map(|(level, (count, _))| (level.clone(), count)).unzip();
        Ok(Self { keys, names, missing: total - counts.iter().sum::<usize>(), counts })
    }

    /// Keeps at most `most` categories of at least `least` rows, the largest first. Returns
    /// whether any went.
    pub(super) fn keep_frequent(&mut self, least: usize, most: usize) -> bool {
        fn retain<T>(items: &mut Vec<T>, kept: &[bool]) {
            let mut kept = kept.iter();
            items.retain(|_| kept.next() == Some(&true));
        }
        let mut order: Vec<usize> =
            (0..self.counts.len()).filter(|&key| self.counts[key] >= least).collect();
        order.sort_by_key(|&key| std::cmp::Reverse(self.counts[key]));
        let mut kept = vec![false; self.counts.len()];
        order.into_iter().take(most).for_each(|key| kept[key] = true);
        match &mut self.keys {
            Keys::Text(keys) => retain(keys, &kept),
            Keys::Numbers(keys) => retain(keys, &kept),
        }
        retain(&mut self.names, &kept);
        retain(&mut self.counts, &kept);
        kept.contains(&false)
    }

    /// The slots and their names. Missing and unseen values get the slot given, or one of their
    /// own for `None`.
    pub(super) fn slots(
        self,
        missing: Option<u32>,
        unseen: Option<u32>,
    ) -> (Categories, Vec<String>) {
        let mut names = self.names;
        let mut own = |name: &str| {
            names.push(name.into());
            names.len() as u32 - 1
        };
        let (missing, unseen) =
            (missing.unwrap_or_else(|| own("(missing)")), unseen.unwrap_or_else(|| own("(other)")));
        (Categories { keys: self.keys, missing, unseen }, names)
    }
}

impl Plan {
    pub(super) fn new(encoding: Encoding, features: Vec<Feature>) -> Self {
        Self { encoding, features, held_out: Vec::new() }
    }

    pub(super) fn one_hot(name: &str, (categories, slots): (Categories, Vec<String>)) -> Self {
        let features = slots
            .iter()
            .map(|slot| Feature { name: format!("{name}={slot}"), kind: Kind::Indicator });
        Self::new(Encoding::OneHot { categories, width: slots.len() }, features.collect())
    }

    pub(super) fn codes(name: &str, (categories, slots): (Categories, Vec<String>)) -> Self {
        Self::new(
            Encoding::Code(categories),
            vec![Feature { name: name.into(), kind: Kind::Categorical(slots) }],
        )
    }
}

/// The number that the text of a category stands for in a column of type `kind`.
fn spelled(text: &str, kind: ColumnType) -> Option<f64> {
    Value::parse(text, kind)?.number().filter(|number| !number.is_nan())
}

impl Categories {
    /// The known values.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The slot of missing values.
    pub fn missing(&self) -> u32 {
        self.missing
    }

    /// The slot of all other values.
    pub fn unseen(&self) -> u32 {
        self.unseen
    }

    /// The number of known values.
    #[allow(clippy::len_without_is_empty, reason = "nothing asks that")]
    pub fn len(&self) -> usize {
        match &self.keys {
            Keys::Text(keys) => keys.len(),
            Keys::Numbers(keys) => keys.len(),
        }
    }

    fn find_number(&self, number: f64, find: impl FnOnce(f64) -> Option<usize>) -> u32 {
        if number.is_nan() {
            self.missing
        } else {
            find(number + 0.0).map_or(self.unseen, |key| key as u32)
        }
    }

    fn find(&self, value: Value<'_>, kind: ColumnType, name: &str, row: usize) -> Result<u32> {
        Ok(match (&self.keys, value, value.kind()) {
            (Keys::Text(keys), Value::Text(text), _) if is_present(text) => keys
                .binary_search_by(|key| key.as_str().cmp(text))
                .map_or(self.unseen, |key| key as u32),
            (Keys::Text(keys), _, Some(found)) => self
                .find_number(value.number().unwrap_or(f64::NAN), |number| {
                    keys.iter().position(|key| spelled(key, found) == Some(number))
                }),
            (Keys::Numbers(keys), _, Some(_)) => self
                .find_number(number_of(value, kind, name, row)?, |number| {
                    keys.binary_search_by(|key| key.total_cmp(&number)).ok()
                }),
            (.., None) => self.missing,
        })
    }

    /// The slot of one value of a column that was fitted as `kind`.
    pub(super) fn slot(
        &self,
        value: Value<'_>,
        kind: ColumnType,
        name: &str,
        row: usize,
    ) -> Result<u32> {
        match self.find(value, kind, name, row)? {
            REFUSED if value.kind().is_none() || value == Value::Text("NA") => {
                Err(value_error(name, row, "the value is missing; fill it in, or set `missing`"))
            }
            REFUSED => Err(value_error(
                name,
                row,
                format_args!(
                    "no training row has {:?}; set `unseen` to allow that",
                    value.to_string()
                ),
            )),
            slot => Ok(slot),
        }
    }

    /// The slot of each row.
    pub(super) fn slots(&self, column: &Column, kind: ColumnType, name: &str) -> Result<Vec<u32>> {
        let slots: Vec<u32> = match (column, &self.keys) {
            (Column::Text(text), _) if text.levels().len() <= text.codes().len() => {
                // A level that fails is only an error if some row still has it.
                let of_level = |level: &String| {
                    self.find(Value::Text(level), kind, name, 0).unwrap_or(REFUSED)
                };
                let levels: Vec<u32> = text.levels().iter().map(of_level).collect();
                let slot = |&code: &u32| {
                    if code == TextColumn::MISSING { self.missing } else { levels[code as usize] }
                };
                text.codes().iter().map(slot).collect()
            }
            (_, Keys::Text(keys)) if column.kind() != ColumnType::Text => {
                let numbered = keys
                    .iter()
                    .enumerate()
                    .filter_map(|(at, key)| Some((spelled(key, column.kind())? + 0.0, at)));
                let mut known: Vec<(f64, usize)> = numbered.collect();
                known.sort_by(|a, b| a.0.total_cmp(&b.0));
                let find = |number: f64| {
                    known
                        .get(known.partition_point(|key| key.0 < number))
                        .filter(|key| key.0 == number)
                        .map(|key| key.1)
                };
                column
                    .numbers()
                    .unwrap_or_default()
                    .iter()
                    .map(|&number| self.find_number(number, find))
                    .collect()
            }
            _ => column
                .iter()
                .map(|value| self.find(value, kind, name, 0).unwrap_or(REFUSED))
                .collect(),
        };
        match slots.iter().position(|&slot| slot == REFUSED) {
            Some(row) => self.slot(column.get(row), kind, name, row).map(|_| slots),
            None => Ok(slots),
        }
    }

    /// Whether every slot is below `count`, or one of the special ones that `allowed` lists.
    pub(super) fn fits(&self, count: usize, allowed: &[u32]) -> bool {
        let fits = |slot: &u32| (*slot as usize) < count || allowed.contains(slot);
        self.len() <= count && [self.missing, self.unseen].iter().all(fits)
    }
}
