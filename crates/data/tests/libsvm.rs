//! The libsvm reader.

use nalgebra::{DMatrix, dmatrix};
use wellfit_conformance::assert_refused;
use wellfit_core::Result;
use wellfit_data::LibsvmReader;

#[test]
fn it_reads_every_part_of_the_format() -> Result<()> {
    let text = "\u{feff}# title\r\n\r\n+1 qid:7 3:1e-1\t1:-2 # 9:9\r\n-1.0 qid:8\n 2 qid:8 2:.5";
    let data = LibsvmReader::new().parse(text)?;
    assert_eq!(DMatrix::from(&data.x), dmatrix![-2.0, 0.0, 0.1; 0.0, 0.0, 0.0; 0.0, 0.5, 0.0]);
    assert_eq!((data.labels()?, data.groups), (vec![1, -1, 2], Some(vec![7, 8, 8])));
    let wide = LibsvmReader::new().zero_based(true).columns(4).parse("0.5 0:1")?;
    assert_eq!(DMatrix::from(&wide.x), dmatrix![1.0, 0.0, 0.0, 0.0]);
    assert_refused(wide.labels(), "whole number");
    Ok(())
}

#[test]
fn faults_are_named() {
    for (text, words) in [
        ("1 1:1\n\n1 0:1", "line 3: indices start at 1"),
        ("1 2:1 2:3", "appears twice"),
        ("1 1:nan", "finite"),
        ("1 1:1,5", "finite"),
        ("1,2 1:1", "one target"),
        ("1 7", "index:value"),
        ("1 1:1 # a\r2 1:1", "carriage return"),
        ("1 qid:1 1:1\n1 1:1", "only 1 of 2"),
        ("1 99999999999999:1", "max_bytes"),
        ("# nothing", "no rows"),
    ] {
        assert_refused(LibsvmReader::new().parse(text), words);
    }
    assert_refused(LibsvmReader::new().columns(2).parse("1 3:1"), "past the 2 columns");
}

#[test]
fn batches_hold_the_rows_of_the_whole_file() -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text: String = (0..1000).map(|row| format!("{row} {}:1\n", row % 9 + 1)).collect();
    std::fs::write(&file, text).unwrap();
    let reader = LibsvmReader::new().columns(9);
    let batches = reader.batches(&file, 300)?.collect::<Result<Vec<_>>>()?;
    assert_eq!(
        batches.iter().map(|batch| batch.x.nrows()).collect::<Vec<_>>(),
        [300, 300, 300, 100]
    );
    assert_eq!(
        batches.into_iter().flat_map(|batch| batch.y).collect::<Vec<_>>(),
        reader.read(&file)?.y
    );
    assert_refused(LibsvmReader::new().batches(&file, 1), "`columns`");
    Ok(())
}

#[cfg(feature = "gzip")]
#[test]
fn a_gzipped_file_is_unpacked() -> Result<()> {
    let (file, text) = (tempfile::NamedTempFile::with_suffix(".gz").unwrap(), "1 2:3\n-1 1:4\n");
    let mut packer = flate2::write::GzEncoder::new(&file, flate2::Compression::fast());
    std::io::Write::write_all(&mut packer, text.as_bytes()).and(packer.try_finish()).unwrap();
    let (reader, expected) = (LibsvmReader::new().columns(2), LibsvmReader::new().parse(text)?);
    assert_eq!(reader.read(&file)?, expected);
    assert_eq!(reader.batches(&file, 5)?.collect::<Result<Vec<_>>>()?, [expected]);
    Ok(())
}
