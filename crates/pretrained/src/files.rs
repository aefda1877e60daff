//! The files of one model, wherever they are kept.

use std::path::{Path, PathBuf};

use wellfit_core::{Error, Limits, Result};
use wellfit_nn::Weights;
use wellfit_persist::read_file;

use crate::config::Config;

pub(crate) trait Files {
    /// Where the file of this name is on disk, unless the model has none.
    fn find(&self, name: &str) -> Result<Option<PathBuf>>;

    /// What errors call the model.
    fn name(&self) -> String;

    fn require(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.ok_or_else(|| Error::Format(format!("{} has no {name}", self.name())))
    }

    fn text(&self, name: &str) -> Result<String> {
        String::from_utf8(read_file(&self.require(name)?, Limits::default())?)
            .map_err(|error| Error::Format(format!("{name}: {error}")))
    }

    fn config(&self, name: &str) -> Result<Config> {
        Config::parse(name, &self.text(name)?)
    }

    /// As [`config`](Self::config), where a missing file sets nothing.
    fn optional_config(&self, name: &str) -> Result<Config> {
        if self.find(name)?.is_some() { self.config(name) } else { Config::parse(name, "{}") }
    }

    fn weights(&self) -> Result<Weights> {
        Weights::load(self.require("model.safetensors")?)
    }
}

pub(crate) struct Folder<'a>(&'a Path);

impl<'a> Folder<'a> {
    pub(crate) fn open(path: &'a Path) -> Result<Self> {
        path.read_dir().map(|_| Self(path)).map_err(|error| Error::io(path, error))
    }
}

impl Files for Folder<'_> {
    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let path = self.0.join(name);
        Ok(path.try_exists().map_err(|error| Error::io(&path, error))?.then_some(path))
    }

    fn name(&self) -> String {
        self.0.display().to_string()
    }
}
