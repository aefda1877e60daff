//! A model's files from the Hugging Face hub, by way of its cache on disk.

use std::path::PathBuf;

use hf_hub::{HFClient, HFClientSync, HFError, split_id};
use wellfit_core::{Error, Result, check};

use crate::files::Files;

pub(crate) struct Hub<'a> {
    client: HFClientSync,
    model: &'a str,
    revision: &'a str,
}

fn failed(what: &str, error: HFError) -> Error {
    Error::io(what.as_ref(), std::io::Error::other(error))
}

impl<'a> Hub<'a> {
    /// `name` is `OWNER/MODEL`, perhaps with `@REVISION` after it.
    pub(crate) fn open(name: &'a str) -> Result<Self> {
        let (model, revision) = name.split_once('@').unwrap_or((name, "main"));
        // The parts go into an address, and into the path of the cache.
        let plain = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let sound = model.splitn(2, '/').chain(revision.split('/')).all(plain);
        let allowed = "OWNER/MODEL or OWNER/MODEL@REVISION";
        check::setting(sound, "name", format_args!("{name:?}"), allowed)?;
        let client = HFClient::builder().build_sync().map_err(|error| failed(name, error))?;
        Ok(Self { client, model, revision })
    }
}

impl Files for Hub<'_> {
    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let (owner, model) = split_id(self.model);
        let repository = self.client.model(owner, model);
        match repository.download_file().filename(name).revision(self.revision).send() {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            Err(error) => Err(failed(&format!("{}/{name}", self.model), error)),
        }
    }

    fn name(&self) -> String {
        format!("the hub's {}", self.model)
    }
}
