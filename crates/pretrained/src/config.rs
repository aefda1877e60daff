//! A JSON file of settings, whose errors name the file and the key.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use wellfit_core::{Error, Result};

pub(crate) struct Config {
    file: String,
    values: Map<String, Value>,
}

pub(crate) fn parse<T: DeserializeOwned>(file: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::Format(format!("{file}: {error}")))
}

impl Config {
    pub(crate) fn parse(file: &str, text: &str) -> Result<Self> {
        Ok(Self { file: file.into(), values: parse(file, text)? })
    }

    /// The error for a setting that is not among those `allowed`.
    pub(crate) fn refuse(&self, key: &str, allowed: impl Display) -> Error {
        let found = self.values.get(key).map_or("missing".into(), Value::to_string);
        Error::Format(format!("{}: `{key}` is {found}, but must be {allowed}", self.file))
    }

    pub(crate) fn check(&self, condition: bool, key: &str, allowed: impl Display) -> Result<()> {
        if condition { Ok(()) } else { Err(self.refuse(key, allowed)) }
    }

    /// A setting, unless it is missing or null.
    pub(crate) fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Option::deserialize(self.values.get(key).unwrap_or(&Value::Null))
            .map_err(|error| Error::Format(format!("{}: `{key}`: {error}", self.file)))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.refuse(key, "set"))
    }

    /// A setting that is a count of at least 1.
    pub(crate) fn count(&self, key: &str) -> Result<usize> {
        self.optional(key)?.filter(|&count| count > 0).ok_or_else(|| self.refuse(key, "at least 1"))
    }

    /// The settings under `key`, of which there are none if it is missing.
    pub(crate) fn section(&self, key: &str) -> Result<Self> {
        let values = self.optional(key)?.unwrap_or_default();
        Ok(Self { file: format!("{}, in `{key}`", self.file), values })
    }

    /// Refuses a setting that is there with another value than the `only` one.
    pub(crate) fn expect(&self, key: &str, only: impl Into<Value>) -> Result<()> {
        let only = only.into();
        self.check(self.optional(key)?.is_none_or(|found: Value| found == only), key, &only)
    }

    /// Refuses every setting but the `known` ones.
    pub(crate) fn only(&self, known: &[&str]) -> Result<()> {
        let mut others = self.values.keys().filter(|key| !known.contains(&key.as_str()));
        others.try_for_each(|key| self.check(self.values[key].is_null(), key, "absent"))
    }
}
