//! Saves that the operating system cuts off, in a child process with a limit on the size of files.
#![cfg(unix)]

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};

use serde::{Deserialize, Serialize};
use wellfit_conformance::assert_refused;
use wellfit_core::{Result, Saved};
use wellfit_persist::Persist;

const PATH: &str = "WELLFIT_TEST_SAVE_TO";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Values(Vec<f64>);

impl Saved for Values {
    fn tag() -> String {
        "values".into()
    }

    fn validate(&self) -> Result<()> {
        Ok(())
    }
}

/// Runs the test below again in a child, whose writes fail some kilobytes into a file.
fn child(path: &Path, prelude: &str) -> Output {
    Command::new("sh")
        .args(["-c", &format!("ulimit -c 0; ulimit -f 16; {prelude} exec \"$0\"")])
        .arg(std::env::current_exe().unwrap())
        .env(PATH, path)
        .output()
        .unwrap()
}

#[test]
fn a_full_disk_or_a_kill_during_a_save_leaves_the_old_file_whole() -> Result<()> {
    let (old, new) = (Values(vec![1.0]), Values(vec![2.0; 100_000]));
    if let Some(path) = std::env::var_os(PATH) {
        assert_refused(new.save(path), "model.wellfit");
        return Ok(());
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.wellfit");
    let sizes =
        || folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    old.save(&path)?;

    // With the limit's signal ignored, the write fails as on a full disk.
    let full = child(&path, "trap '' XFSZ;");
    assert!(full.status.success(), "{full:?}");
    assert_eq!((&Values::load(&path)?, sizes().count()), (&old, 1));

    // Otherwise the signal kills the child in the middle of the write, and its draft stays.
    let killed = child(&path, "");
    assert!(killed.status.signal().is_some(), "{killed:?}");
    assert!(sizes().any(|size| size >= 8192));
    assert_eq!(Values::load(&path)?, old);

    new.save(&path)?;
    assert_eq!(Values::load(&path)?, new);
    Ok(())
}
