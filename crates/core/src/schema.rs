//! Column names and kinds, which travel with the data.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{AnyMatrix, Error, Result, check};

/// What the numbers of a column stand for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// A quantity.
    Numeric,
    /// 1 for yes and 0 for no.
    Indicator,
    /// An index into the given category names.
    Categorical(Vec<String>),
}

/// One named column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    /// The column's name.
    pub name: String,
    /// What its numbers stand for.
    pub kind: Kind,
}

impl Feature {
    /// A column of quantities.
    pub fn numeric(name: impl Into<String>) -> Self {
        Self { name: name.into(), kind: Kind::Numeric }
    }
}

/// The columns of a matrix. Cloning one is cheap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Schema {
    /// This many numeric columns, called `x0`, `x1` and so on where a name is needed.
    Unnamed(usize),
    /// Columns with names and kinds.
    Named(Arc<[Feature]>),
}

impl FromIterator<Feature> for Schema {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        Self::Named(features.into_iter().collect())
    }
}

impl Schema {
    /// The number of columns.
    pub fn len(&self) -> usize {
        match self {
            Self::Unnamed(len) => *len,
            Self::Named(features) => features.len(),
        }
    }

    /// Whether there are no columns.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name of one column.
    pub fn name(&self, col: usize) -> Cow<'_, str> {
        match self {
            Self::Unnamed(_) => format!("x{col}").into(),
            Self::Named(features) => features[col].name.as_str().into(),
        }
    }

    /// The names of all columns.
    pub fn names(&self) -> Vec<String> {
        (0..self.len()).map(|col| self.name(col).into_owned()).collect()
    }

    /// The kind of one column.
    pub fn kind(&self, col: usize) -> &Kind {
        match self {
            Self::Unnamed(_) => &Kind::Numeric,
            Self::Named(features) => &features[col].kind,
        }
    }

    /// One column's name and kind.
    pub fn feature(&self, col: usize) -> Feature {
        Feature { name: self.name(col).into_owned(), kind: self.kind(col).clone() }
    }

    /// The same names, with every column numeric.
    pub fn to_numeric(&self) -> Self {
        match self {
            Self::Unnamed(_) => self.clone(),
            Self::Named(features) => features.iter().map(|f| Feature::numeric(&f.name)).collect(),
        }
    }

    /// Checks that `found` has these columns: as many, and the same names if both have names.
    pub fn check(&self, found: &Self) -> Result<()> {
        check::same_len("columns", self.len(), found.len())?;
        if let (Self::Named(ours), Self::Named(theirs)) = (self, found)
            && !Arc::ptr_eq(ours, theirs)
            && let Some(col) = ours.iter().zip(theirs.iter()).position(|(a, b)| a.name != b.name)
        {
            let (ours, theirs) = (&ours[col].name, &theirs[col].name);
            return Err(Error::Data(format!(
                "column {col} is {theirs:?}, but the model was fitted with {ours:?} there"
            )));
        }
        Ok(())
    }

    /// The error for the value at `row` and `col`.
    pub fn error_at(&self, row: usize, col: usize, problem: impl std::fmt::Display) -> Error {
        match self {
            Self::Unnamed(_) => Error::value(row, format_args!("column {col}"), problem),
            Self::Named(all) => Error::value(row, format_args!("{:?}", all[col].name), problem),
        }
    }

    /// Explains a result that came out as NaN or infinite, by finding the value of `x` to blame.
    ///
    /// Kernels let bad values spread into their sums and call this afterwards, so that good data
    /// pays for no checking pass. NaN is blamed only if `missing_allowed` is false.
    pub fn blame<'a>(&self, x: impl Into<AnyMatrix<'a>>, missing_allowed: bool) -> Error {
        self.first_fault(x.into(), missing_allowed).unwrap_or_else(|| {
            Error::data("the values are so large that arithmetic on them overflows; rescale them")
        })
    }

    /// Checks that no value of `x` is missing or infinite, where no kernel would show it.
    pub fn check_finite(&self, x: AnyMatrix<'_>) -> Result<()> {
        self.first_fault(x, false).map_or(Ok(()), Err)
    }

    fn first_fault(&self, x: AnyMatrix<'_>, missing_allowed: bool) -> Option<Error> {
        let (row, col, value) =
            x.find(|value| value.is_infinite() | (value.is_nan() & !missing_allowed))?;
        Some(if value.is_nan() {
            let problem = "the value is missing (NaN); put an `Imputer` or a `TableEncoder` \
                           before this step";
            self.error_at(row, col, problem)
        } else {
            self.error_at(row, col, format_args!("{value} is not a finite number"))
        })
    }
}
