//! Texts as token numbers.

use std::fmt;
use std::sync::Arc;

use tokenizers::{EncodeOptions, TruncationParams};
use wellfit_core::{Error, Result};

use crate::config::Config;
use crate::files::Files;

const FILE: &str = "tokenizer.json";

#[derive(Clone)]
pub(super) struct Tokenizer {
    /// The file that it was read from.
    pub(super) json: Arc<str>,
    engine: tokenizers::Tokenizer,
}

impl Tokenizer {
    /// The file's text, and the most tokens of a text if its settings limit that.
    pub(super) fn read(files: &dyn Files) -> Result<(Arc<str>, Option<usize>)> {
        let (json, settings) = (files.text(FILE)?, files.optional_config("tokenizer_config.json")?);
        settings.expect("truncation_side", "right")?;
        // transformers lets these settings override the file, so the two must agree.
        let normalizer = Config::parse(FILE, &json)?.section("normalizer")?;
        for (setting, own) in [
            ("do_lower_case", "lowercase"),
            ("strip_accents", "strip_accents"),
            ("tokenize_chinese_chars", "handle_chinese_chars"),
        ] {
            if let Some(value) = normalizer.optional::<bool>(own)? {
                settings.expect(setting, value)?;
            }
        }
        // A tokenizer without a limit writes 1e30.
        Ok((json.into(), settings.optional::<f64>("model_max_length")?.map(|most| most as usize)))
    }

    /// The tokenizer in `json`, for a network that knows this many `words`.
    pub(super) fn new(json: Arc<str>, words: usize) -> Result<Self> {
        let engine = tokenizers::from_str(&json)
            .map_err(|error| Error::Format(format!("{FILE}: {error}")))?;
        let known = engine.get_vocab_size(true);
        if known > words {
            return Err(Error::Format(format!(
                "{FILE} has {known} tokens, but `vocab_size` is {words}"
            )));
        }
        Ok(Self { json, engine })
    }

    /// At most this many tokens, the special ones at both ends included.
    pub(super) fn tokens(&self, text: &str, most: usize) -> tokenizers::Result<Vec<usize>> {
        let options =
            EncodeOptions::default().without_padding().with_truncation(TruncationParams::new(most));
        let encodings = self.engine.encode(text, &options).wait()?;
        Ok(encodings.iter().flat_map(|own| own.ids()).map(|&id| id as usize).collect())
    }
}

impl PartialEq for Tokenizer {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tokenizer of {} tokens", self.engine.get_vocab_size(true))
    }
}
