//! Deciding what kind of problem a target column poses.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result};
use wellfit_data::{Column, ColumnType};

/// Whole numbers with no more distinct values than this are taken for classes.
const MOST_NUMBERED_CLASSES: usize = 10;

/// The most classes of a study.
const MOST_CLASSES: usize = 1000;

/// What a study predicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// A class.
    Classification,
    /// A number.
    Regression,
}

impl fmt::Display for TaskKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Regression { "regression" } else { "classification" })
    }
}

impl std::str::FromStr for TaskKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = [Self::Classification, Self::Regression]
            .into_iter()
            .find(|task| task.to_string() == name);
        found.ok_or_else(|| {
            Error::setting("task", format_args!("{name:?}"), "classification or regression")
        })
    }
}

/// The task of a target without missing values, checked against the one `given`.
pub(crate) fn task_of(name: &str, target: &Column, given: Option<TaskKind>) -> Result<TaskKind> {
    let refuse = |problem: &str| Err(Error::Data(format!("the target {name:?} {problem}")));
    let (n, numbers) = (target.len(), target.numbers());
    let distinct = match (&numbers, target) {
        (Some(numbers), _) => count_distinct(numbers.iter().map(|number| (number + 0.0).to_bits())),
        (None, _) => count_distinct(target.to_text().codes().iter().map(|&code| code.into())),
    };
    let whole = numbers.is_some_and(|numbers| numbers.iter().all(|number| number.fract() == 0.0));
    let few = distinct == 2 || (whole && distinct <= MOST_NUMBERED_CLASSES && 3 * distinct <= n);
    let task = given.unwrap_or(if target.kind() == ColumnType::Numeric && !few {
        TaskKind::Regression
    } else {
        TaskKind::Classification
    });
    match (task, target.kind()) {
        _ if distinct < 2 => {
            refuse("has the same value in every row, so there is nothing to learn")
        }
        (_, ColumnType::Date) => {
            refuse("holds dates; predict a number instead, such as the days from another date")
        }
        (TaskKind::Regression, ColumnType::Text) => {
            refuse("holds text, so it cannot be predicted by regression")
        }
        (TaskKind::Classification, _) if distinct > MOST_CLASSES || 2 * distinct > n => {
            refuse(&format!(
                "has too many different values to be classes: at most {MOST_CLASSES}, and half the rows, are allowed"
            ))
        }
        _ => Ok(task),
    }
}

/// Stops counting just past the most classes.
fn count_distinct(keys: impl Iterator<Item = u64>) -> usize {
    let mut seen = BTreeSet::new();
    let _ = keys.into_iter().find(|&key| seen.insert(key) && seen.len() > MOST_CLASSES);
    seen.len()
}
