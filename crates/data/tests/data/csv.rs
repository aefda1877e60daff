use proptest::prelude::*;
use wellfit_conformance::{assert_close, assert_refused, seeded, with_threads};
use wellfit_core::{Limits, Result};
use wellfit_data::{
    Column, ColumnType, CsvReader, CsvWriter, DateOrder, DecimalMark, Table, Value,
};

const CLEAN: &str =
    "town,price,sold,new\nKöln,1234.5,2024-01-31,yes\nOslo,,2024-02-01,no\nSan José,-0.25,,yes\n";

/// The column `v` of a file with these cells, beside a column of text.
fn column(reader: CsvReader, cells: &[&str]) -> Result<Column> {
    let text = cells.iter().fold("v\tother\n".to_owned(), |text, cell| text + cell + "\tx\n");
    Ok(reader.separator(b'\t').parse(text)?.column("v")?.clone())
}

fn spelled(cells: &[&str]) -> Result<Vec<String>> {
    Ok(column(CsvReader::new(), cells)?.iter().map(|value| value.to_string()).collect())
}

fn written(table: &Table) -> Vec<u8> {
    let mut out = Vec::new();
    CsvWriter::new().write_to(table, &mut out).unwrap();
    out
}

#[test]
fn files_as_people_save_them_give_the_same_table() -> Result<()> {
    let clean = Table::parse_csv(CLEAN)?;
    assert_eq!(
        clean.columns().map(|(_, column)| column.kind()).collect::<Vec<_>>(),
        [ColumnType::Text, ColumnType::Numeric, ColumnType::Date, ColumnType::Bool]
    );
    assert_eq!(written(&clean), CLEAN.as_bytes());
    let variants: Vec<Vec<u8>> = vec![
        CLEAN.replace(',', ";").replace("1234.5", "1.234,5").replace("0.25", "0,25").into(),
        CLEAN.replace(',', "\t").into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace(',', " , ").into(),
        CLEAN.replace('\n', ",\n").into(),
        CLEAN.replace('\n', "\n\n,,,\n").into(),
        CLEAN
            .replace(',', ", ")
            .replace("1234.5", "\"1,234.5\" ")
            .replace("Oslo", " \"Oslo\"")
            .into(),
        CLEAN.trim_end().into(),
        CLEAN.replace(",,", ",NA,").into(),
        CLEAN.replace(",,", ",?,").into(),
        CLEAN.replace(",,", ",-,").into(),
        CLEAN.replace("1234.5", "\"$1,234.50\"").replace("-0.25", "($0.25)").into(),
        CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024").into(),
        CLEAN.replace("2024-01-31", "1/31/24").replace("2024-02-01", "2/1/24").into(),
        CLEAN
            .replace("2024-01-31", "31 Jan 2024")
            .replace("2024-02-01", "\"February 1, 2024\"")
            .into(),
        format!("\u{feff}{CLEAN}").into(),
        format!("Sales by town\n\n{CLEAN}").into(),
        format!("Sales by town,,,\nExported,2024-03-01,,\n,,,\n{CLEAN}").into(),
        format!("# a comment, with a comma\n{CLEAN}").into(),
        format!("sep=;\n{}", CLEAN.replace(',', ";")).into(),
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        CLEAN.chars().map(|c| c as u8).collect(),
    ];
    for bytes in variants {
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(
            Table::parse_csv(&bytes).map_err(|error| format!("{error} in {text}")),
            Ok(clean.clone()),
            "{text}"
        );
    }
    Ok(())
}

#[test]
fn a_header_or_a_blank_never_becomes_a_number() -> Result<()> {
    let table = Table::parse_csv("a,b\n1,2\n,4\n5,6\n")?;
    assert_close(
        table.to_frame::<f64>()?.to_matrix().as_slice(),
        &[1.0, f64::NAN, 5.0, 2.0, 4.0, 6.0],
        0.0,
    );
    Ok(())
}

#[test]
fn headers_are_told_from_data() -> Result<()> {
    for (text, names, rows) in [
        ("name,town\nAda,Oslo\nBo,Rome\n", &["name", "town"][..], 2),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", &["column_1", "column_2", "column_3"], 2),
        ("land,2019,2020\nPeru,1.5,2.5\nChad,3.5,4.5\n", &["land", "2019", "2020"], 2),
        (",x\n0,1.5\n1,2.5\n", &["column_1", "x"], 2),
        ("x,x,y\n1,2,3\n", &["x", "x_2", "y"], 1),
        ("full name\nAda Byron\nBo Li\n", &["full name"], 2),
        ("a,b\n", &["a", "b"], 0),
        ("id;price, net\n1;2,5\n2;3,5\n", &["id", "price, net"], 2),
        ("id,tags\n1,a;b\n2,c;d\n", &["id", "tags"], 2),
        ("Sales, by month\n\nmonth,sum\n1,2.5\n", &["month", "sum"], 1),
    ] {
        let table = Table::parse_csv(text)?;
        assert_eq!(
            (table.names().iter().map(String::as_str).collect::<Vec<_>>(), table.n_rows()),
            (names.to_vec(), rows),
            "{text}"
        );
    }
    assert_refused(Table::parse_csv("land,2019\nPeru,1.5\nChad,3.5\n"), "set `header`");
    assert_eq!(CsvReader::new().header(false).skip_lines(1).parse("a,b\nc,d\n")?.n_rows(), 1);
    Ok(())
}

#[test]
fn cells_are_read_for_what_they_mean() -> Result<()> {
    assert_eq!(spelled(&["1 234,5", "12%", "7"][..1])?, ["1234.5"]);
    assert_eq!(spelled(&["12.5%", "0", "−3%"])?, ["0.125", "0", "-0.03"]);
    assert_eq!(
        spelled(&["1,23,456.5", "+1e3", ".5", "-inf", "1'000"])?,
        ["123456.5", "1000", "0.5", "-inf", "1000"]
    );
    assert_eq!(
        spelled(&["2024-03-01T12:30:00+02:00", "2024/3/1 1:05 PM", "01.03.2024"])?,
        ["2024-03-01T10:30:00", "2024-03-01T13:05:00", "2024-03-01"]
    );
    for codes in [
        &["00501", "10001", "10002"][..],
        &["12345678901234567890", "1"],
        &["EU", "NA", "AS"],
        &["None", "Some", "-"],
        &["1.2.10", "1.2.11"],
        &["2", "3", "5more", "5more"],
    ] {
        assert!(
            spelled(codes)? == codes && column(CsvReader::new(), codes)?.kind() == ColumnType::Text,
            "{codes:?}"
        );
    }
    assert_eq!(
        Table::parse_csv("a,b\n\"two\r\nlines, \"\"quoted\"\"\",5\" nail\n")?.row(0).get("a")?,
        Value::Text("two\nlines, \"quoted\"")
    );
    Ok(())
}

#[test]
fn what_is_ambiguous_or_broken_is_named_with_its_line() {
    for (text, message) in [
        ("a,b\n1,2\n\n3,oops\n5,6\n", "line 4, column \"b\": \"oops\" stands among numbers"),
        (
            "a;b\nx;1.234\ny;2.500\n",
            "line 2, column \"b\": \"1.234\" could have a decimal mark or a thousands",
        ),
        (
            "a;b\nx;1.5\ny;2,5\n",
            "line 3, column \"b\": \"2,5\" does not have the column's decimal mark",
        ),
        (
            "a,b\nx,01/02/2024\n",
            "line 2, column \"b\": \"01/02/2024\" could have the day or the month first",
        ),
        ("a,b\nx,2024-01-30\ny,2024-01-31\nz,2024-02-31\n", "line 4, column \"b\""),
        ("a,b\nx,$5\ny,€5\n", "line 3, column \"b\": \"€5\" is not in the unit"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: the table has 3 columns, and this row 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: the table has 2 columns, and this row 3"),
        ("a,b\n1,\"open\n2,shut\n", "line 2: a quote opens here"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4: this looks like a row of totals"),
        ("PK\u{3}\u{4}\0\0", "save the file as CSV"),
        ("\n\n", "no table"),
    ] {
        assert_refused(Table::parse_csv(text), message);
    }
}

#[test]
fn every_guess_can_be_overridden() -> Result<()> {
    let reader = CsvReader::new;
    let first = |reader: CsvReader, cells: &[&str]| {
        Ok::<_, wellfit_core::Error>(column(reader, cells)?.get(0).to_string())
    };
    assert_eq!(first(reader().decimal(DecimalMark::Comma), &["1.234"])?, "1234");
    assert_eq!(first(reader().decimal(DecimalMark::Point), &["1,234"])?, "1234");
    assert_eq!(first(reader().date_order(DateOrder::MonthFirst), &["01/02/2024"])?, "2024-01-02");
    assert_eq!(first(reader().missing(["-999"]), &["-999", "1"])?, "");
    assert_eq!(first(reader().missing(["-999"]), &["NA", "x"])?, "NA");
    assert_eq!(first(reader().column("v", ColumnType::Numeric), &["007"])?, "7");
    assert_eq!(first(reader().other_columns(ColumnType::Text), &["1.50"])?, "1.50");
    assert_eq!(first(reader().column("v", ColumnType::Bool), &["Y", "0"])?, "true");
    assert_eq!(first(reader().quotes(false), &["\"a"])?, "\"a");
    assert_eq!(reader().encoding("koi8-r").parse(b"\xc1,b\n1,2\n")?.names()[0], "а");
    assert_eq!(
        reader().short_rows(true).parse("a,b\n1,2\n3\n4,5\n")?.column("b")?.get(1),
        Value::Missing
    );
    assert_eq!(reader().skip_footer(2).parse("a,b\nx,1\nTotal,1\nSource: us\n\n")?.n_rows(), 1);
    assert_refused(reader().column("pirce", ColumnType::Text).parse(CLEAN), "\"price\"");
    assert_refused(reader().limits(Limits { max_bytes: 50 }).parse(CLEAN), "the table");
    Ok(())
}

#[test]
fn a_large_file_reads_the_same_however_it_is_cut() -> Result<()> {
    for stray in ["", "5\" "] {
        let row = |i: usize| {
            format!(
                "{i},\"a\n{},b\nc\",{}\n\n",
                i % 7,
                if i == 11 { format!("{stray}x") } else { "y".into() }
            )
        };
        let text = format!("id,note,word\n{}", (0..60_000).map(row).collect::<String>());
        let read = |threads| with_threads(threads, || Table::parse_csv(&text));
        assert!(read(1)?.n_rows() == 60_000 && read(1)? == read(7)?);
        assert_refused(
            Table::parse_csv(text.replace("\n59990,", "\nlate,")),
            "line 239962, column \"id\"",
        );
    }
    Ok(())
}

#[test]
fn text_that_a_spreadsheet_would_run_stays_text() -> Result<()> {
    let table = Table::new().with("=name", vec!["=1+1", "@sum", "-2+3", "'=x", "-", "a;=b"])?;
    assert_eq!(
        String::from_utf8(written(&table)).unwrap(),
        "'=name\n'=1+1\n'@sum\n'-2+3\n''=x\n-\n\"a;=b\"\n"
    );
    assert_eq!(Table::parse_csv(written(&table))?, table);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn numbers_survive_writing_and_reading(values in prop::collection::vec(prop_oneof![any::<f64>(), -1e6..1e6, (-99_999_999..99_999_999, 0..8_u32).prop_map(|(n, cut)| f64::from(n / 10_i32.pow(cut))), Just(f64::NAN)], 1..20)) {
        let table = Table::new().with("x", values.clone())?.with("y", values.iter().map(|v| (v * 100.0).round() / 100.0).collect::<Vec<_>>())?;
        prop_assert_eq!(Table::parse_csv(written(&table))?, table);
    }

    #[test]
    fn no_text_makes_the_reader_panic(
        pieces in prop::collection::vec(prop::sample::select(vec![
            ",", ",", ";", "\t", "\n", "\n", "\r", "\"", " ", "-", ".", "/", "e", "0", "1", "12", "2024", "a", "NA", "é", "€", "%", "(", ")", "#", "\u{feff}", ":", "Jan",
        ]), 0..60),
    ) {
        if let Ok(table) = Table::parse_csv(pieces.concat()) {
            prop_assert!(table.columns().all(|(_, column)| column.iter().count() == table.n_rows()));
        }
    }
}
