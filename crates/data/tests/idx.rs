//! IDX files.
#![cfg(feature = "idx")]

use std::io::Write;

use wellfit_conformance::assert_refused;
use wellfit_core::Result;
use wellfit_data::Idx;

fn file(kind: u8, shape: &[u32], values: &[u8]) -> Vec<u8> {
    let sides: Vec<u8> = shape.iter().flat_map(|side| side.to_be_bytes()).collect();
    [&[0, 0, kind, shape.len() as u8], &sides[..], values].concat()
}

fn zipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn read(bytes: &[u8]) -> Result<Idx> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Idx::read(&file)
}

#[test]
fn images_read_alike_plain_and_compressed() -> Result<()> {
    let plain = file(0x08, &[2, 1, 3], &[1, 2, 3, 4, 5, 255]);
    let images = read(&plain)?;
    assert_eq!(images, read(&zipped(&plain))?);
    assert_eq!(images, read(&[zipped(&plain[..7]), zipped(&plain[7..])].concat())?);
    assert_eq!(images.shape(), [2, 1, 3]);
    assert_eq!(images.frame()?.to_matrix(), nalgebra::dmatrix![1.0, 2.0, 3.0; 4.0, 5.0, 255.0]);
    Ok(())
}

#[test]
fn every_type_is_big_endian_and_signed() -> Result<()> {
    let kinds: [(u8, &[u8]); 5] = [
        (0x09, &[0xfe]),
        (0x0b, &[0xff, 0xfe]),
        (0x0c, &[0xff, 0xff, 0xff, 0xfe]),
        (0x0d, &[0xc0, 0, 0, 0]),
        (0x0e, &[0xc0, 0, 0, 0, 0, 0, 0, 0]),
    ];
    for (kind, bytes) in kinds {
        let array = read(&file(kind, &[1], bytes))?;
        assert_eq!(array.frame::<f64>()?.to_matrix()[0], -2.0);
        assert_refused(array.into_bytes(), "unsigned bytes");
    }
    Ok(())
}

#[test]
fn damaged_files_are_refused() {
    let plain = file(0x08, &[2, 3], &[1, 2, 3, 4, 5, 6]);
    let mut packed = zipped(&plain);
    for whole in [&plain, &packed] {
        (0..whole.len()).for_each(|len| assert!(read(&whole[..len]).is_err(), "{len} bytes"));
    }
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    assert_refused(read(&packed), "checksum");
    assert_refused(read(&[&plain[..], &[7]].concat()), "longer");
    assert_refused(read(b"<html>Not found</html>"), "not an IDX file");
    assert_refused(read(&file(0x08, &[u32::MAX; 40], &[])), "would need");
    assert_refused(read(&file(0x08, &[0, u32::MAX, u32::MAX, 9], &[])), "would need");
    assert_refused(read(&file(0x08, &[u32::MAX], &[1])), "cut short");
}
