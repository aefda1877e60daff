//! The file format, and replacing files safely.

use serde::{Deserialize, Serialize};
use wellfit_conformance::assert_refused;
use wellfit_core::{Limits, Result, Saved, check};
use wellfit_persist::{Persist, read_file, write_atomically};

#[derive(Debug, Serialize, Deserialize)]
struct Values<const KIND: u8>(Vec<f64>);

impl<const KIND: u8> Saved for Values<KIND> {
    fn tag() -> String {
        format!("values-{KIND}")
    }

    fn validate(&self) -> Result<()> {
        check::invariant(!self.0.is_empty(), "it is empty")
    }
}

#[test]
fn every_bit_of_a_float_survives() -> Result<()> {
    let values = [
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::from_bits(0x7ff8_0000_0000_0123),
        -0.0,
        5e-324,
        0.1,
    ];
    let loaded = Values::<0>::from_bytes(&Values::<0>(values.to_vec()).to_bytes()?)?;
    assert_eq!(
        loaded.0.iter().map(|value| value.to_bits()).collect::<Vec<_>>(),
        values.map(f64::to_bits)
    );
    Ok(())
}

#[test]
fn the_wrong_file_is_named_for_what_it_is() -> Result<()> {
    let mut bytes = Values::<0>(vec![1.0]).to_bytes()?;
    assert_refused(Values::<1>::from_bytes(&bytes), "holds a \"values-0\"");
    assert_refused(Values::<0>::from_bytes(b"a,b\n1,2\n"), "not a wellfit model");
    assert_refused(Values::<0>::from_bytes(&Values::<0>(vec![]).to_bytes()?), "it is empty");
    assert_refused(Values::<0>::load("no/such/file"), "no/such/file");
    bytes[8] = 2;
    assert_refused(Values::<0>::from_bytes(&bytes), "damaged");
    bytes.truncate(bytes.len() - 4);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    assert_refused(Values::<0>::from_bytes(&bytes), "format version 2");
    Ok(())
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    Values::<0>(vec![1.0]).save(&path)?;
    let full = write_atomically(&path, |out| {
        out.write_all(&[0; 100_000]).and(Err(std::io::ErrorKind::StorageFull.into()))
    });
    assert_refused(full, "model");
    assert_eq!(
        (Values::<0>::load(&path)?.0, folder.path().read_dir().unwrap().count()),
        (vec![1.0], 1)
    );
    assert_refused(read_file(&path, Limits { max_bytes: 10 }), "max_bytes");
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("model"), folder.path().join("link"));
    Values::<0>(vec![1.0]).save(&path)?;
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    Values::<0>(vec![2.0]).save(&link)?;
    assert_eq!(
        (Values::<0>::load(&path)?.0, path.metadata().unwrap().permissions().mode() & 0o777),
        (vec![2.0], 0o640)
    );
    Ok(())
}

#[test]
fn endless_nesting_is_an_error() -> Result<()> {
    #[derive(Serialize, Deserialize)]
    struct Fields {}

    impl Saved for Fields {
        fn tag() -> String {
            "fields".into()
        }

        fn validate(&self) -> Result<()> {
            Ok(())
        }
    }

    // An unknown field is skipped, and this one is a list within a list, a million deep.
    let mut bytes = Fields {}.to_bytes()?;
    bytes.truncate(bytes.len() - 5);
    bytes.extend([&b"\x81\xa1x"[..], &[0x91; 1_000_000]].concat());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    assert_refused(Fields::from_bytes(&bytes), "depth");
    Ok(())
}
