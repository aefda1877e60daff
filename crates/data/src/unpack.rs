//! Opening text files that may be gzipped.

use std::io::Read;
use std::path::Path;

use wellfit_core::{Error, Result};

pub(crate) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    let file = std::fs::File::open(path).map_err(|error| Error::io(path, error))?;
    match is_gzipped(path) {
        false => Ok(Box::new(file)),
        #[cfg(feature = "gzip")]
        true => Ok(Box::new(flate2::read::MultiGzDecoder::new(file))),
        #[cfg(not(feature = "gzip"))]
        true => Err(Error::data("reading a gzipped file needs wellfit's feature `gzip`")),
    }
}
