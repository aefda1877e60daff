//! Cutting a text into terms.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, check};

/// The longest run of words or characters that can be a term.
const LONGEST: usize = 32;

/// The terms that a text is cut into: every run of from `.0` to `.1` units, at most 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Terms {
    /// Runs of words. A word is two or more letters, digits or underscores, with their accents.
    Words(usize, usize),
    /// Runs of characters, with each stretch of white space as one space. Choose these for names,
    /// codes, misspellings, and scripts that put no spaces between words.
    Chars(usize, usize),
    /// Runs of characters within each space-separated piece, padded by a space at either end.
    CharsInWords(usize, usize),
}

/// The cleaned text, and where each of its units starts.
#[derive(Default)]
struct Buffers {
    lower: String,
    text: String,
    starts: Vec<usize>,
}

thread_local! {
    // `Scratch` lends only numbers, and a single row must not allocate either.
    static BUFFERS: RefCell<Buffers> = RefCell::default();
}

fn in_word(c: char) -> bool {
    c.is_alphanumeric()
        || c == '_'
        || (!c.is_ascii() && unicode_normalization::char::is_combining_mark(c))
}

impl Terms {
    fn lengths(self) -> (usize, usize) {
        let (Self::Words(least, most) | Self::Chars(least, most) | Self::CharsInWords(least, most)) =
            self;
        (least, most)
    }

    pub(super) fn check(self) -> Result<()> {
        let (least, most) = self.lengths();
        let sound = 1 <= least && least <= most && most <= LONGEST;
        check::setting(
            sound,
            "terms",
            format_args!("{self:?}"),
            "two lengths in order, from 1 to 32",
        )
    }

    /// Hands `visit` each term of `document`.
    pub(crate) fn each(self, document: &str, lowercase: bool, mut visit: impl FnMut(&str)) {
        let (least, most) = self.lengths();
        let mut buffers = BUFFERS.take();
        let Buffers { lower, text, starts } = &mut buffers;
        lower.clear();
        if document.is_ascii() {
            lower.push_str(document);
        } else {
            // An accent may be stored with its letter or after it.
            lower.extend(unicode_normalization::UnicodeNormalization::nfc(document));
        }
        match lowercase {
            true if lower.is_ascii() => lower.make_ascii_lowercase(),
            true => *lower = lower.to_lowercase(),
            false => {}
        }
        // `gap` is what separates one unit from the next.
        let mut runs = |text: &str, starts: &[usize], gap: usize, least: usize| {
            for len in least..=most {
                starts.windows(len + 1).for_each(|run| visit(&text[run[0]..run[len] - gap]));
            }
        };
        let index_chars = |text: &str, starts: &mut Vec<usize>| {
            starts.clear();
            starts.extend(text.char_indices().map(|(at, _)| at).chain([text.len()]));
        };
        text.clear();
        match self {
            Self::Words(..) => {
                starts.clear();
                starts.push(0);
                for word in
                    lower.split(|c| !in_word(c)).filter(|word| word.chars().nth(1).is_some())
                {
                    text.extend([word, " "]);
                    starts.push(text.len());
                }
                runs(text, starts, 1, least);
            }
            Self::Chars(..) => {
                for c in lower.chars() {
                    if !c.is_whitespace() {
                        text.push(c);
                    } else if !text.ends_with(' ') {
                        text.push(' ');
                    }
                }
                index_chars(text, starts);
                runs(text, starts, 0, least);
            }
            Self::CharsInWords(..) => {
                for piece in lower.split_whitespace() {
                    text.clear();
                    text.extend([" ", piece, " "]);
                    index_chars(text, starts);
                    // A piece shorter than any term counts once, whole.
                    runs(text, starts, 0, least.min(starts.len() - 1));
                }
            }
        }
        BUFFERS.set(buffers);
    }
}
