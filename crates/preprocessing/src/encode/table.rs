//! The sensible encoding of a whole table.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Feature, Kind, Result, Transformation, check};
use wellfit_data::{Column, ColumnType, Table};

use super::categories::{Census, NO_SLOT};
use super::dates::DatePart;
use super::values::numbers_of;
use super::{Encoding, Plan, Planner, Rows, TargetEncoder};
use crate::imputer::missing_flag;
use crate::order::Present;
use crate::text::texts_of;
use crate::{CountVectorizer, Counting, Terms};

/// Fewer rows than this cannot show that a column is an identifier.
const LEAST_ID_ROWS: usize = 20;

/// What to do with one column, whatever it looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Treatment {
    /// Use its values as quantities.
    Number,
    /// Use its values as categories.
    Category,
    /// Use the words of its values.
    Text,
    /// Leave it out.
    Drop,
}

/// Turns a whole table into features, choosing an encoding for each column.
///
/// | Column | Becomes |
/// |---|---|
/// | Numbers, yes/no | Itself. Missing values get the median, and a 0/1 column that marks them |
/// | Text | One 0/1 column for each category. Missing values are a category; rare and unseen ones share `(other)` |
/// | Text with more than `max_categories` | Its mean target after [`with_target`](Self::with_target); else the most frequent categories |
/// | Free text: most rows differ, with three words or more on average | One 0/1 column for each word that `min_count` rows have |
/// | Dates | Days since 1970, and the month, weekday and hour if the dates go round that cycle |
/// | Constant or empty | Nothing |
/// | Identifiers | Nothing: other text in which over 90% of rows differ, or distinct whole numbers under a name such as `id` |
///
/// Before a model that takes categories and missing values as they are, it leaves both alone, and
/// gives each text column as one column of codes.
///
/// A table with free text becomes a sparse frame if the rest of the pipeline takes one. Otherwise
/// it stays dense, and keeps only the commonest words.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `min_count` | 2 | The rows that a category needs to stand alone; at least 1 |
/// | `max_categories` | 50, or 250 as codes | At least 1 |
/// | `max_words` | 50,000 if sparse, else 100 | Of one column; at least 1 |
/// | `sparse` | As above | Whether the result is sparse |
/// | `native` | As the next step asks | Whether to keep categories and missing values |
/// | `columns` | None | A [`Treatment`] for some columns |
///
/// It takes `O(n)` time for each column. Infinite values are errors. Weights enter medians and
/// target means; counts are of rows with positive weight.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::dmatrix};
/// use wellfit_data::Table;
/// use wellfit_preprocessing::TableEncoder;
///
/// let table = Table::new().with("pet", vec!["cat", "dog", "cat", "dog", "eel"])?;
/// let encoder = TableEncoder::new().fit_unsupervised(&table)?;
/// assert_eq!(encoder.outputs().names(), ["pet=cat", "pet=dog", "pet=(other)"]);
/// let unseen = encoder.transform(&Table::new().with("pet", vec!["yak"])?)?;
/// assert_eq!(unseen.to_matrix(), dmatrix![0.0, 0.0, 1.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct TableEncoder<T = Transformation> {
    /// The fewest rows of a category that gets its own column or code.
    pub min_count: usize,
    /// The most categories of one column.
    pub max_categories: Option<usize>,
    /// The most words of one column of free text.
    pub max_words: Option<usize>,
    /// Whether the result is a sparse frame.
    pub sparse: Option<bool>,
    /// Whether to keep categories and missing values as they are.
    pub native: Option<bool>,
    /// What to do with particular columns.
    pub columns: Vec<(String, Treatment)>,
    target: TargetEncoder<T>,
}

impl Default for TableEncoder {
    fn default() -> Self {
        Self {
            min_count: 2,
            max_categories: None,
            max_words: None,
            sparse: None,
            native: None,
            columns: Vec::new(),
            target: TargetEncoder::default(),
        }
    }
}

impl TableEncoder {
    /// The default settings, which never look at the targets.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses `target` for the columns that have too many categories.
    pub fn with_target<T>(self, target: TargetEncoder<T>) -> TableEncoder<T> {
        let Self { min_count, max_categories, max_words, sparse, native, columns, .. } = self;
        TableEncoder { min_count, max_categories, max_words, sparse, native, columns, target }
    }
}

impl<T> TableEncoder<T> {
    wellfit_core::setters! { min_count: usize }

    /// Sets the most categories of one column.
    #[must_use]
    pub fn max_categories(self, most: usize) -> Self {
        Self { max_categories: Some(most), ..self }
    }

    /// Sets whether to keep categories and missing values as they are.
    #[must_use]
    pub fn native(self, native: bool) -> Self {
        Self { native: Some(native), ..self }
    }

    /// Sets the most words of one column of free text.
    #[must_use]
    pub fn max_words(self, most: usize) -> Self {
        Self { max_words: Some(most), ..self }
    }

    /// Sets whether the result is a sparse frame.
    #[must_use]
    pub fn sparse(self, sparse: bool) -> Self {
        Self { sparse: Some(sparse), ..self }
    }

    /// Sets what to do with one column.
    #[must_use]
    pub fn column(mut self, name: impl Into<String>, treatment: Treatment) -> Self {
        self.columns.push((name.into(), treatment));
        self
    }

    fn words(&self, name: &str, column: &Column, rows: Rows<'_>) -> Result<Plan> {
        let sparse = self.sparse.unwrap_or(rows.context.sparse_consumer);
        let most = self.max_words.unwrap_or(if sparse { 50_000 } else { 100 });
        let counter = CountVectorizer::new()
            .counting(Counting::Binary)
            .min_documents(self.min_count)
            .max_terms(Some(most));
        let counted: Vec<f64> = (0..column.len()).map(|row| f64::from(rows.counts(row))).collect();
        let (words, _) =
            counter.tally(&texts_of(&column.to_text()), Some(&counted), &format!("{name}: "))?;
        let features: Vec<Feature> =
            (0..words.outputs().len()).map(|col| words.outputs().feature(col)).collect();
        Ok(if features.is_empty() {
            dropped("is text without a recurring word")
        } else {
            Plan::new(Encoding::Text(words), features)
        })
    }

    fn categories(
        &self,
        name: &str,
        column: &Column,
        rows: Rows<'_>,
        native: bool,
        forced: bool,
    ) -> Result<Plan> {
        let mut census = Census::take(name, column, rows)?;
        let (distinct, present) = (census.counts.len(), census.counts.iter().sum::<usize>());
        if !forced && distinct + usize::from(census.missing > 0) <= 1 {
            return Ok(dropped(if distinct == 0 { "is empty" } else { "is constant" }));
        } else if !forced
            && present >= LEAST_ID_ROWS
            && 2 * distinct > present
            && is_wordy(column, rows)
        {
            return self.words(name, column, rows);
        } else if !forced && present >= LEAST_ID_ROWS && 10 * distinct > 9 * present {
            return Ok(dropped("looks like an identifier"));
        }
        let most = self.max_categories.unwrap_or(if native { 250 } else { 50 });
        let frequent = census.counts.iter().filter(|&&count| count >= self.min_count).count();
        if let Some(signal) = rows.signal.filter(|signal| frequent > most && signal.width <= most) {
            return signal.plan(name, column, census, self.target.smoothing, rows);
        }
        let unseen = (!census.keep_frequent(self.min_count, most)).then_some(NO_SLOT);
        let missing = (native || census.missing == 0).then_some(NO_SLOT);
        Ok(if native { Plan::codes } else { Plan::one_hot }(name, census.slots(missing, unseen)))
    }
}

/// Whether the values have three words or more on average, judging by some of them.
fn is_wordy(column: &Column, rows: Rows<'_>) -> bool {
    let Column::Text(text) = column else { return false };
    let counted = (0..column.len()).filter(|&row| rows.counts(row)).filter_map(|row| text.get(row));
    let (mut values, mut words, mut pieces) = (0, 0, 0);
    for value in counted.step_by(column.len() / 1000 + 1) {
        Terms::Words(1, 1).each(value, false, |_| words += 1);
        // Without spaces, the parts of a code such as a UUID would pass for words.
        (values, pieces) = (values + 1, pieces + value.split_whitespace().count());
    }
    words.min(pieces) >= 3 * values
}

fn dropped(reason: &str) -> Plan {
    Plan::new(Encoding::Dropped { reason: reason.into() }, Vec::new())
}

/// Whether a column of this name, if its values are distinct whole numbers, only numbers the rows.
fn names_an_id(name: &str) -> bool {
    let lower = name.to_lowercase();
    let mut words = lower.split(|c: char| !c.is_alphanumeric());
    let whole = [
        "index",
        "idx",
        "row",
        "rowid",
        "rownames",
        "row number",
        "no",
        "#",
        "column_1",
        "unnamed: 0",
    ];
    whole.contains(&lower.as_str())
        || words.any(|word| word == "id")
        || name.ends_with("Id")
        || name.ends_with("ID")
}

fn quantities(
    name: &str,
    column: &Column,
    rows: Rows<'_>,
    native: bool,
    forced: bool,
) -> Result<Plan> {
    if column.kind() == ColumnType::Text {
        return Err(Error::Data(format!(
            "column {name:?} holds text, so it cannot be used as numbers"
        )));
    }
    let all = numbers_of(column, column.kind(), name)?;
    let counted =
        || all.iter().enumerate().filter(|&(row, _)| rows.counts(row)).map(|(_, &value)| value);
    let present = || counted().filter(|value| !value.is_nan());
    let (first, gaps) = (present().next(), counted().any(f64::is_nan));
    if !forced && first.is_none() {
        return Ok(dropped("is empty"));
    } else if !forced && !gaps && present().all(|value| Some(value) == first) {
        return Ok(dropped("is constant"));
    } else if !forced
        && column.kind() == ColumnType::Numeric
        && names_an_id(name)
        && present().all(|value| value.fract() == 0.0)
    {
        let mut sorted: Vec<f64> = present().collect();
        sorted.sort_unstable_by(f64::total_cmp);
        if sorted.len() >= LEAST_ID_ROWS && sorted.is_sorted_by(|a, b| a < b) {
            return Ok(dropped("looks like an identifier"));
        }
    }
    let mut fill = (!native).then(|| Present::new(&all, rows.weights).quantile(0.5).unwrap_or(0.0));
    let flag = gaps && !native;
    let (encoding, mut features) = match column.kind() {
        ColumnType::Date => {
            let parts = DatePart::choose(present(), native);
            let features = parts.iter().map(|part| part.feature(name)).collect();
            (Encoding::Date { fill, flag, parts }, features)
        }
        ColumnType::Bool => {
            fill = fill.map(f64::floor);
            (
                Encoding::Number { fill, flag },
                vec![Feature { name: name.into(), kind: Kind::Indicator }],
            )
        }
        _ => (Encoding::Number { fill, flag }, vec![Feature::numeric(name)]),
    };
    features.extend(flag.then(|| missing_flag(name)));
    Ok(Plan::new(encoding, features))
}

impl<T> Planner for TableEncoder<T> {
    fn check(&self, table: &Table) -> Result<()> {
        check::at_least("min_count", self.min_count, 1)?;
        check::at_least("max_categories", self.max_categories.unwrap_or(1), 1)?;
        check::at_least("max_words", self.max_words.unwrap_or(1), 1)?;
        self.columns.iter().try_for_each(|(name, _)| table.position(name).map(drop))?;
        self.target.check(table)
    }

    fn sparse(&self, plans: &[Plan], rows: Rows<'_>) -> bool {
        let text = plans.iter().any(|plan| matches!(plan.encoding, Encoding::Text(_)));
        self.sparse.unwrap_or(text && rows.context.sparse_consumer)
    }

    fn cross_fitting(&self) -> (usize, u64) {
        self.target.cross_fitting()
    }

    fn plan(&self, name: &str, column: &Column, rows: Rows<'_>) -> Result<Plan> {
        let native = self.native.unwrap_or(rows.context.native_consumer);
        let given =
            self.columns.iter().rfind(|(other, _)| other == name).map(|(_, treatment)| *treatment);
        match given.unwrap_or(if column.kind() == ColumnType::Text {
            Treatment::Category
        } else {
            Treatment::Number
        }) {
            Treatment::Text => self.words(name, column, rows),
            Treatment::Drop => Ok(dropped("was left out on request")),
            Treatment::Category => self.categories(name, column, rows, native, given.is_some()),
            Treatment::Number => quantities(name, column, rows, native, given.is_some()),
        }
    }
}
