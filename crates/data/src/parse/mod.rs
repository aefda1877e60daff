//! Reading one cell as people write it.

mod dates;
mod numbers;

pub use dates::DateOrder;
pub(crate) use dates::date;
pub use numbers::DecimalMark;
pub(crate) use numbers::plain_number;
#[cfg(feature = "csv")]
pub(crate) use numbers::{Unit, short_integer, written_number};

/// Whether the cell stands for a missing value in a column of any type.
pub(crate) fn is_missing(text: &str) -> bool {
    matches!(
        text,
        "" | "NA" | "N/A" | "n/a" | "NaN" | "nan" | "NULL" | "null" | "?" | "#N/A" | "<NA>" | "\\N"
    )
}

/// Whether the cell stands for a missing value among numbers or dates. Among text, these can be
/// real categories.
pub(crate) fn is_missing_number(text: &str) -> bool {
    const WORDS: [&str; 21] = [
        "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "missing", "-", "--",
        "\u{2013}", "\u{2014}", ".", "..", "#div/0!", "#value!", "#num!", "#ref!", "#null!",
        "#name?",
    ];
    text.len() <= 7 && WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 2]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    among(["true", "yes"]).then_some(true).or(among(["false", "no"]).then_some(false))
}
