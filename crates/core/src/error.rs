//! The one error type.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of anything that can fail in wellfit.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Rows and columns count from 0, lines of a file from 1.
///
/// `Debug` prints the same sentence as `Display`, so that `?` in `main` reads well.
#[derive(Clone)]
#[non_exhaustive]
pub enum Error {
    /// A setting is outside its range.
    Setting {
        /// The setting's name.
        name: &'static str,
        /// The value given.
        value: String,
        /// What is allowed.
        allowed: String,
    },
    /// Two sizes that must agree do not.
    Shape {
        /// What was counted.
        what: &'static str,
        /// The count needed.
        expected: usize,
        /// The count found.
        found: usize,
    },
    /// One value of the data cannot be used.
    Value {
        /// The value's row.
        row: usize,
        /// The value's column, or the name of its vector.
        column: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The data as a whole cannot be used.
    Data(String),
    /// No column has the name asked for.
    UnknownColumn {
        /// The name asked for.
        name: String,
        /// The closest names that do exist.
        near: Vec<String>,
    },
    /// A text file cannot be read, or can be read in two ways.
    Parse {
        /// The line of the file.
        line: usize,
        /// The column's name, if one column is at fault.
        column: Option<String>,
        /// What is wrong, and how to fix it.
        problem: String,
    },
    /// A binary file is damaged, or holds something else.
    Format(String),
    /// A solver missed its tolerance.
    NotConverged {
        /// The solver's name.
        solver: &'static str,
        /// How many iterations it ran.
        iterations: usize,
        /// Why it stopped, and what to change.
        reason: String,
    },
    /// A request is past a stated limit.
    Limit {
        /// What was asked for.
        what: String,
        /// The bytes that it would need.
        needed: f64,
        /// The bytes allowed.
        allowed: u64,
    },
    /// The observer cancelled the work.
    Cancelled,
    /// The operating system refused a read or a write.
    Io {
        /// The file concerned.
        path: PathBuf,
        /// The system's error.
        source: Arc<std::io::Error>,
    },
}

impl Error {
    /// An [`Error::Setting`].
    pub fn setting(name: &'static str, value: impl Display, allowed: impl Display) -> Self {
        Self::Setting { name, value: value.to_string(), allowed: allowed.to_string() }
    }

    /// An [`Error::Value`].
    pub fn value(row: usize, column: impl Display, problem: impl Display) -> Self {
        Self::Value { row, column: column.to_string(), problem: problem.to_string() }
    }

    /// An [`Error::Data`].
    pub fn data(problem: impl Display) -> Self {
        Self::Data(problem.to_string())
    }

    /// An [`Error::Io`].
    pub fn io(path: &Path, source: std::io::Error) -> Self {
        Self::Io { path: path.to_owned(), source: Arc::new(source) }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting { name, value, allowed } => {
                write!(f, "setting `{name}` is {value}, but must be {allowed}")
            }
            Self::Shape { what, expected, found } => {
                write!(f, "expected {expected} {what}, found {found}")
            }
            Self::Value { row, column, problem } => write!(f, "row {row} of {column}: {problem}"),
            Self::Data(problem) | Self::Format(problem) => f.write_str(problem),
            Self::UnknownColumn { name, near } => {
                write!(f, "there is no column {name:?}")?;
                for (i, other) in near.iter().enumerate() {
                    let lead = if i == 0 { "; the closest names are" } else { "," };
                    write!(f, "{lead} {other:?}")?;
                }
                Ok(())
            }
            Self::Parse { line, column: Some(column), problem } => {
                write!(f, "line {line}, column {column:?}: {problem}")
            }
            Self::Parse { line, column: None, problem } => write!(f, "line {line}: {problem}"),
            Self::NotConverged { solver, iterations, reason } => {
                write!(f, "{solver} did not converge in {iterations} iterations: {reason}")
            }
            Self::Limit { what, needed, allowed } => write!(
                f,
                "{what} would need {}, and the limit (`max_bytes`) is {}",
                Size(*needed),
                Size(*allowed as f64)
            ),
            Self::Cancelled => f.write_str("cancelled by the observer"),
            Self::Io { path, source } => write!(f, "{}: {source}", path.display()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Io { source, .. } => Some(source.as_ref()),
            _ => None,
        }
    }
}

/// A number of bytes, in a readable unit.
struct Size(f64);

impl Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes >= 1e15 => write!(f, "{bytes:.1e} bytes"),
            bytes if bytes >= 1e9 => write!(f, "{:.1} GB", bytes / 1e9),
            bytes if bytes >= 1e6 => write!(f, "{:.1} MB", bytes / 1e6),
            bytes => write!(f, "{bytes} bytes"),
        }
    }
}
