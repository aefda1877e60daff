//! The bytes of a saved model: magic number, version, tag, MessagePack body and checksum.

use std::path::Path;

use wellfit_core::{Error, Limits, Result, Saved};

use crate::{read_file, write_atomically};

/// The version of the format that this release writes.
pub const FORMAT_VERSION: u32 = 1;

/// The high bit and the line feed show up a transfer in text mode.
const MAGIC: &[u8; 8] = b"\x89WELFIT\n";

/// How deeply lists and fields may nest. The decoder's own bound of 1,024 overflows a thread's stack
/// in a debug build.
const MAX_DEPTH: usize = 128;

/// Saving and loading, for every model.
pub trait Persist: Saved {
    /// Writes the model to `path`, replacing any file there atomically.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let bytes = self.to_bytes()?;
        write_atomically(path.as_ref(), |out| out.write_all(&bytes))
    }

    /// Reads a model of this type from `path`.
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&read_file(path, Limits::default())?)
            .map_err(|error| Error::Format(format!("{}: {error}", path.display())))
    }

    /// The bytes of the model's file.
    fn to_bytes(&self) -> Result<Vec<u8>> {
        let tag = Self::tag();
        let header = [FORMAT_VERSION, tag.len() as u32].map(u32::to_le_bytes);
        let mut bytes = [MAGIC, header.as_flattened(), tag.as_bytes()].concat();
        rmp_serde::encode::write_named(&mut bytes, self)
            .map_err(|error| Error::Format(format!("the model cannot be saved: {error}")))?;
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    /// The model in the bytes of a file, such as those of `include_bytes!`.
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut decoder = rmp_serde::Deserializer::from_read_ref(body(bytes, &Self::tag())?);
        decoder.set_max_depth(MAX_DEPTH);
        let model = Self::deserialize(&mut decoder).map_err(|error| {
            Error::Format(format!(
                "the model does not match its type, or its labels' type: {error}"
            ))
        })?;
        model.validate()?;
        Ok(model)
    }
}

impl<M: Saved> Persist for M {}

fn body<'a>(bytes: &'a [u8], wanted: &str) -> Result<&'a [u8]> {
    let refuse = |problem: &str| Error::Format(problem.to_owned());
    let damaged = || refuse("the file is damaged or cut short");
    let rest =
        bytes.strip_prefix(MAGIC).ok_or_else(|| refuse("this is not a wellfit model file"))?;
    let (rest, checksum) = rest.split_last_chunk().ok_or_else(damaged)?;
    if crc32fast::hash(&bytes[..bytes.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
        return Err(damaged());
    }
    let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let version = u32::from_le_bytes(*version);
    if version != FORMAT_VERSION {
        return Err(Error::Format(format!(
            "the file has format version {version}, and this release reads version {FORMAT_VERSION}"
        )));
    }
    let (length, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
    let (tag, body) =
        rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
    if tag != wanted.as_bytes() {
        let found = String::from_utf8_lossy(tag);
        return Err(Error::Format(format!("the file holds a {found:?}, not a {wanted:?}")));
    }
    Ok(body)
}
