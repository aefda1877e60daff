use wellfit_conformance::assert_refused;
use wellfit_core::nalgebra::dmatrix;
use wellfit_core::{Result, View};
use wellfit_data::{Npy, write_npy, write_npy_vector};

/// Opens a version 1.0 file, built by the rules of `numpy.lib.format`.
fn open(descr: &str, fortran: &str, shape: &str, body: &[u8]) -> Result<Npy> {
    let header = format!(
        "{:117}\n",
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}")
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), body].concat())
        .unwrap();
    Npy::open(&file)
}

#[test]
fn every_order_and_endianness_is_read() -> Result<()> {
    let body = [0, 1, 0, 2, 0, 3, 0, 4];
    assert_eq!(
        open(">i2", "False", "(2, 2)", &body)?.frame::<f64>()?.to_matrix(),
        dmatrix![1.0, 2.0; 3.0, 4.0]
    );
    assert_eq!(
        open(">i2", "True", "(2, 2)", &body)?.frame::<f32>()?.to_matrix(),
        dmatrix![1.0, 3.0; 2.0, 4.0]
    );
    assert_eq!(open("|b1", "False", "(2,)", &body[..2])?.integers()?, [0, 1]);
    Ok(())
}

#[test]
fn written_files_read_back() -> Result<()> {
    let (folder, x) = (tempfile::tempdir().unwrap(), dmatrix![1.5, 2.0, 3.0; 4.0, 5.0, 6.0]);
    let path = folder.path().join("x.npy");
    write_npy(&path, &View::of(&x).transposed())?;
    assert_eq!(Npy::open(&path)?.frame::<f64>()?.to_matrix(), x.transpose());
    write_npy_vector(&path, &[1.0, 2.5])?;
    assert_eq!(Npy::open(&path)?.numbers()?, [1.0, 2.5]);
    assert_refused(Npy::open(&path)?.integers(), "2.5 is not");
    Ok(())
}

#[test]
fn bad_files_are_refused_before_any_allocation() -> Result<()> {
    assert_refused(open("<f8", "False", "(100000000000, 1000)", &[]), "shorter than its shape");
    assert_refused(open("<f8", "False", "(9999999999999, 9999999999999)", &[]), "");
    assert_refused(open("<f8", "False", "(3,)", &[0; 16]).and_then(Npy::numbers), "");
    assert_refused(open("<f8", "False", "(0x100000000, 0x100000000)", &[]), "shape is damaged");
    assert_refused(open("<f8", "False", &"(".repeat(50), &[]), "header is damaged");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}").unwrap();
    assert_refused(Npy::open(&file), "too long");
    assert_refused(open("<U1", "False", "(1,)", &[0; 4])?.numbers(), "save it as float32");
    assert_refused(open("|u1", "False", "(1, 1, 1)", &[0])?.frame::<f32>(), "shape is [1, 1, 1]");
    Ok(())
}
