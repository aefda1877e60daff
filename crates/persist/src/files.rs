//! Reading whole files within a limit, and replacing them atomically.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use wellfit_core::{Error, Limits, Result};

/// Reads a file, unless it is larger than the limit.
pub fn read_file(path: &Path, limits: Limits) -> Result<Vec<u8>> {
    let failed = |error| Error::io(path, error);
    let file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    limits.check(path.display(), size as f64)?;
    // A pipe has no size, so the limit is applied again to what arrives.
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(limits.max_bytes.saturating_add(1)).read_to_end(&mut bytes).map_err(failed)?;
    limits.check(path.display(), bytes.len() as f64)?;
    Ok(bytes)
}

/// Writes a file so that a crash, a full disk or an error leaves the old one whole.
///
/// The new file keeps the old one's permissions, and a symbolic link keeps pointing to it.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let buffered = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    let replace = || {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            // A device or a pipe must be written to, not replaced.
            return buffered(&File::options().write(true).open(path)?);
        }
        let target =
            if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
        let folder = target.parent().unwrap_or(&target);
        let draft = tempfile::Builder::new()
            .prefix(".wellfit")
            .make_in(folder, |path| File::create_new(path))?;
        if let Some(old) = old {
            draft.as_file().set_permissions(old.permissions())?;
        }
        buffered(draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(|error| Error::io(path, error))
}
