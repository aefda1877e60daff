use wellfit_conformance::assert_refused;
use wellfit_core::Result;
use wellfit_data::{ParquetReader, Table, TableFile, datasets};

/// Written by pyarrow, as `references/parquet_file.py` says.
const TYPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/types.parquet");

#[test]
fn a_parquet_file_gives_the_table_of_its_csv_file() -> Result<()> {
    let csv = "small,float,decimal,flag,text,category,day,moment,wait,nothing,id\n\
               1,0.5,1.25,true,é,b,1969-12-31,2024-03-01 11:00:00,1.5,,x\n\
               ,,,,,,,,,,x\n\
               -3,2,-0.1,false,7,a,2024-02-29,1900-01-01 00:00:00,60,,x\n";
    let ids = vec!["9007199254740993", "9007199254740992", "1"];
    let expected = Table::parse_csv(csv)?.without(["id"])?.with("id", ids)?;
    let reader = ParquetReader::new().columns(expected.names());
    assert_eq!(reader.read(TYPES)?, expected);
    assert_eq!(Table::concat(&reader.batches(TYPES, 2)?.collect::<Result<Vec<_>>>()?)?, expected);
    assert_refused(Table::read_parquet(TYPES), "column \"list\"");
    assert_refused(ParquetReader::new().columns(["dya"]).read(TYPES), "\"day\"");
    assert_eq!(Table::from_arrow(&expected.to_arrow()?)?, expected);
    Ok(())
}

#[test]
fn tables_survive_parquet_and_cut_files_are_errors() -> Result<()> {
    let (folder, table) = (tempfile::tempdir().unwrap(), datasets::penguins());
    let path = folder.path().join("penguins.parquet");
    table.write_parquet(&path)?;
    assert_eq!(TableFile::new(&path).read()?, table);
    let bytes = std::fs::read(&path).unwrap();
    for len in (0..bytes.len()).step_by(500) {
        std::fs::write(&path, &bytes[..len]).unwrap();
        assert_refused(Table::read_parquet(&path), "not a whole Parquet file");
    }
    Ok(())
}
