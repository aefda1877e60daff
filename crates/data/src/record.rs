//! One row, by column name.

use wellfit_core::Result;

use crate::{Table, Value};

/// The named values of one row, for predicting it without building a table.
///
/// ```
/// use wellfit_data::{Record, Value};
///
/// let mut row = Record::new().with("island", "Dream").with("mass", 3700.0);
/// row.set("mass", Value::Missing);
/// assert_eq!(row.get("mass")?, Value::Missing);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record<'a>(Vec<(&'a str, Value<'a>)>);

impl<'a> Record<'a> {
    /// A row without values.
    pub fn new() -> Self {
        Self::default()
    }

    /// The row with one more value.
    #[must_use]
    pub fn with(mut self, name: &'a str, value: impl Into<Value<'a>>) -> Self {
        self.set(name, value);
        self
    }

    /// Sets a value. Replacing one allocates nothing.
    pub fn set(&mut self, name: &'a str, value: impl Into<Value<'a>>) {
        match self.0.iter_mut().find(|(other, _)| *other == name) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((name, value.into())),
        }
    }

    /// The value called `name`. The error lists the closest names.
    pub fn get(&self, name: &str) -> Result<Value<'a>> {
        self.find(name, &mut 0)
    }

    /// As [`get`](Self::get), looking from `cursor` on first, and moving it past the value.
    /// Asking for names in their own order then takes constant time for each.
    pub fn find(&self, name: &str, cursor: &mut usize) -> Result<Value<'a>> {
        let from = self.0.len().min(*cursor);
        let at = (from..self.0.len()).chain(0..from).find(|&at| self.0[at].0 == name);
        let at = at.ok_or_else(|| Table::unknown_column(name, self.0.iter().map(|cell| cell.0)))?;
        *cursor = at + 1;
        Ok(self.0[at].1)
    }
}

impl<'a> FromIterator<(&'a str, Value<'a>)> for Record<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, Value<'a>)>>(cells: I) -> Self {
        Self(cells.into_iter().collect())
    }
}
