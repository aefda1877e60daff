use std::path::Path;

use wellfit_conformance::assert_refused;
use wellfit_core::Result;
use wellfit_data::{CsvReader, Table};

fn in_batches(reader: &CsvReader, path: &Path) -> Result<Table> {
    let batches: Vec<Table> = reader.batches(path, 2000)?.collect::<Result<_>>()?;
    assert!(batches.len() > 5);
    Table::concat(&batches)
}

fn saved(name: &str, bytes: impl AsRef<[u8]>) -> (tempfile::TempDir, std::path::PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    (folder, path)
}

/// Only early rows prove the decimal mark and the order of dates, and only late ones are not ASCII.
fn shops(end: &str) -> String {
    let row = |row: usize| {
        let (day, price) = if row < 9 { (20 + row, "1,5") } else { (1 + row % 12, "1,250") };
        let note = [
            "plain",
            "\"two\nlines\"",
            "5\" nail",
            " \"a;b\"",
            if row > 3000 { "Café" } else { "" },
        ][row % 5];
        format!(
            "{day:02}/03/2024;{price};{note};{};{row}{end}{}",
            ["ja", "yes", "no"][1 + row % 2],
            if row.is_multiple_of(97) { end } else { "" }
        )
    };
    format!(
        "Shops{end}{end}day;price;note;open;number{end}{}",
        String::from_iter((0..4000).map(row))
    )
}

#[test]
fn batches_add_up_to_the_whole_file_however_it_was_saved() -> Result<()> {
    let whole = Table::parse_csv(shops("\n"))?;
    assert_eq!(whole.column("price")?.numbers().unwrap()[3999], 1.25);
    let utf16 =
        format!("\u{feff}{}", shops("\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = shops("\r\n").chars().map(|c| c as u8).collect();
    for bytes in [shops("\n").into_bytes(), shops("\r").into_bytes(), utf16, latin] {
        assert_eq!(in_batches(&CsvReader::new(), &saved("a.csv", bytes).1)?, whole);
    }
    let (_folder, path) = saved("a.csv", shops("\n") + "Total;9;;;\n");
    assert_refused(in_batches(&CsvReader::new(), &path), "totals");
    assert_eq!(in_batches(&CsvReader::new().skip_footer(1), &path)?, whole);
    Ok(())
}

#[test]
fn a_late_value_that_breaks_with_the_first_batch_is_located() {
    let line = shops("\n").lines().count() + 1;
    for (row, words) in [
        ("01/03/2024;cheap;;no;1", "price"),
        ("03/25/2024;1,5;;no;1", "day"),
        ("01/03/2024;1;\"open", "quote"),
        // Read whole, these would make the column one of codes.
        ("01/03/2024;1,5;;no;00501", "number"),
        ("01/03/2024;1,5;;no;9007199254740993", "number"),
    ] {
        let error = in_batches(&CsvReader::new(), &saved("a.csv", shops("\n") + row).1)
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(&format!("line {line}")) && error.contains(words), "{error}");
    }
}

#[test]
fn a_column_that_starts_empty_takes_the_type_of_its_first_values() -> Result<()> {
    let text = format!("n,note,day,open\n{}2,late,2024-01-31,yes\n", "1,,,\n".repeat(20_000));
    assert_eq!(in_batches(&CsvReader::new(), &saved("a.csv", &text).1)?, Table::parse_csv(text)?);
    Ok(())
}

#[cfg(feature = "gzip")]
#[test]
fn gzipped_files_are_unpacked_within_the_limit() -> Result<()> {
    use std::io::Write;
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(shops("\n").as_bytes()).unwrap();
    let bytes = packer.finish().unwrap();
    let (_folder, path) = saved("a.csv.gz", &bytes);
    assert_eq!(Table::read_csv(&path)?, Table::parse_csv(shops("\n"))?);
    assert_eq!(in_batches(&CsvReader::new(), &path)?, Table::read_csv(&path)?);
    assert_refused(
        CsvReader::new().limits(wellfit_core::Limits { max_bytes: 50_000 }).read(&path),
        "unpacked",
    );
    assert_refused(Table::read_csv(saved("cut.csv.gz", &bytes[..bytes.len() - 9]).1), "cut.csv.gz");
    Ok(())
}
