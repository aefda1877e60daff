//! The readers of data files and of other libraries' models.

use std::fs;
use std::path::Path;

use rand::RngExt;
use rand::seq::IndexedRandom;
use wellfit::data::{Idx, LibsvmReader, Npy};
use wellfit::prelude::*;

use super::bytes::{gzip, mutate};
use super::campaign::{self, Case};
use crate::zoo::Answers;

const TABLES: [&str; 6] = [
    "id,name,price,day,open\n1,\"Lee, A\",1.5,2024-01-31,yes\n2,\"two\nlines\",-2e3,2024-02-01,no\n3,,NA,,\n",
    "Sales 2024\n\nshop;revenue;opened\nNord;1.234,50 €;31.01.2020\nSüd;(12,00 €);01.02.2020 13:05\n",
    "# made by a tool\r\nshare\twhen\tcode\r\n5%\t3 Jan 2024\t007\r\n12.5%\tFebruary 13, 2024\t010\r\n",
    "1|2.5|13/02/2024|2024-03-10T02:30:00+01:00\n2|3.5|01/02/2024|2024-03-10T02:30:00.25Z\n",
    "\u{feff}a,a,,b\r1,$1'000,,'=1+1\r2,$2,,\"say \"\"hi\"\"\"\r",
    "x\n1\n2\n",
];

const CSV_WORDS: [&str; 40] = [
    ",",
    ";",
    "\t",
    "|",
    "\n",
    "\r",
    "\r\n",
    "\"",
    "\"\"",
    " ",
    "\u{a0}",
    "\u{feff}",
    "#",
    "sep=;\n",
    "Total",
    "NA",
    "-",
    "#DIV/0!",
    "true",
    ".",
    "'",
    "€",
    "$",
    "%",
    "(",
    ")",
    "−",
    "e",
    "é",
    "日",
    "1,234",
    "1.234,5",
    "29/02/2023",
    "0000-00-00",
    "9999-12-31 23:59:60-23:59",
    "12:00 PM",
    "Sept",
    "T",
    ":",
    "\0",
];

fn read_csv(path: &Path, reader: CsvReader) -> Result<()> {
    let in_batches = reader.batches(path, 1024)?.collect::<Result<Vec<_>>>();
    let table = reader.read(path)?;
    let _ = in_batches.and_then(|batches| Table::concat(&batches));
    assert!(table.columns().all(|(_, column)| column.len() == table.n_rows()));
    CsvWriter::new().write_to(&table, std::io::sink()).map_err(Error::data)?;
    let _ = TableEncoder::new().fit_transform(&table, &());
    Ok(())
}

#[test]
fn csv() {
    let guessing = |path: &Path| read_csv(path, CsvReader::new());
    let told = |path: &Path| {
        let reader = CsvReader::new().skip_lines(1).skip_footer(1).short_rows(true).quotes(false);
        read_csv(path, reader.header(false))
    };
    let typed = |path: &Path| {
        read_csv(
            path,
            CsvReader::new().other_columns(ColumnType::Date).column("id", ColumnType::Numeric),
        )
    };
    campaign::run("csv", 500, |rng| {
        let text = *TABLES.choose(rng).unwrap();
        // Some are long enough to be read in several batches.
        let more = if rng.random_bool(0.01) { 70_000 } else { *[0, 0, 1000].choose(rng).unwrap() };
        let last = text.split_inclusive(['\n', '\r']).rfind(|line| line.len() > 1).unwrap();
        let text = text.to_owned() + &last.repeat(more / last.len().max(8));
        let bytes = match rng.random_range(0..10) {
            0 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            1 => text.chars().map(|c| c as u8).collect(),
            _ => text.into_bytes(),
        };
        let bytes = mutate(bytes, &CSV_WORDS, rng);
        match rng.random_range(0..20) {
            0 => Case {
                name: "table.csv.gz",
                bytes: mutate(gzip(&bytes), &[], rng),
                read: &guessing,
            },
            1 => Case { name: "typed.csv", bytes, read: &typed },
            2..5 => Case { name: "told.csv", bytes, read: &told },
            _ => Case { name: "table.csv", bytes, read: &guessing },
        }
    });
}

#[test]
fn npy() {
    let words = [
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        ",",
        "'",
        "\"",
        "\\",
        " ",
        "-",
        "+",
        "j",
        "L",
        "True",
        "f2",
        "U3",
        "S0",
        "O",
        "M8[ns]",
        "c16",
        "V0",
        "[('a', '<f8', (4294967296, 4294967296))]",
        "0x10000000000",
        "1_0",
        "#",
        "\n",
    ];
    let read = |path: &Path| {
        let open = || Npy::open(path);
        let _ = (open()?.numbers(), open()?.integers(), open()?.frame::<f32>());
        let frame = open()?.frame::<f64>()?;
        let _ = StandardScaler::new().fit_unsupervised(&frame);
        Ok(())
    };
    campaign::run("npy", 1000, |rng| {
        let kind = *["<f8", ">f4", "|b1", "|u1", "<i2", ">i4", "<i8", "<u8"].choose(rng).unwrap();
        let shape =
            ["(6,)", "(2, 3)", "(6, 1)", "(0, 3)", "(3, 0)", "(1, 2, 3)"].choose(rng).unwrap();
        let order = ["True", "False"].choose(rng).unwrap();
        let header =
            format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}\n");
        // A change to the header alone keeps its stated length right.
        let (inside, version) = (rng.random_bool(0.7), rng.random_range(1..=3));
        let header = if inside { mutate(header.into(), &words, rng) } else { header.into() };
        let length = &(header.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
        let values = [0, 1].repeat(3 * kind[2..].parse::<usize>().unwrap());
        let bytes = [b"\x93NUMPY", &[version, 0][..], length, &header, &values].concat();
        let bytes = if inside { bytes } else { mutate(bytes, &words, rng) };
        Case { name: "array.npy", bytes, read: &read }
    });
}

#[test]
fn idx() {
    let read = |path: &Path| {
        let array = Idx::read(path)?;
        let _ = (array.frame::<f32>(), array.clone().into_bytes());
        let _ = StandardScaler::new().fit_unsupervised(&array.frame::<f64>()?);
        Ok(())
    };
    campaign::run("idx", 2000, |rng| {
        let &(kind, width) =
            [(8, 1), (9, 1), (11, 2), (12, 4), (13, 4), (14, 8)].choose(rng).unwrap();
        let shape: &[u32] =
            [&[6][..], &[2, 3], &[2, 2, 2], &[0, 3], &[3, 0, 2]].choose(rng).unwrap();
        let mut bytes = vec![0, 0, kind, shape.len() as u8];
        bytes.extend(shape.iter().flat_map(|side| side.to_be_bytes()));
        bytes.extend((0..width * shape.iter().product::<u32>()).map(|_| rng.random::<u8>()));
        let bytes = match rng.random_range(0..10) {
            0 => gzip(&mutate(bytes, &[], rng)),
            1 => mutate(gzip(&bytes), &[], rng),
            _ => mutate(bytes, &["\0", "\0\0\0\0"], rng),
        };
        Case { name: "array.idx", bytes, read: &read }
    });
}

#[test]
fn libsvm() {
    let files = [
        "+1 1:0.5 3:2\n-1 2:1 # a comment\n\n1\n",
        "\u{feff}# title\r\n2.5 qid:7 3:1e-1\t1:-2\r\n0 qid:8 2:.5",
    ];
    let words = [
        " ", "\t", "\n", "\r", "\r\n", ":", "#", "qid:", ",", "-", "+", ".", "\u{feff}", "é", "\0",
        "1 1:1\n",
    ];
    let read = |path: &Path| {
        let narrow = LibsvmReader::new().zero_based(true).columns(4);
        narrow.batches(path, 2)?.for_each(drop);
        let data = LibsvmReader::new().read(path)?;
        assert_eq!(data.x.nrows(), data.y.len());
        let _ = data.labels();
        Ok(())
    };
    campaign::run("libsvm", 2000, |rng| {
        let bytes = mutate(files.choose(rng).unwrap().as_bytes().to_vec(), &words, rng);
        match rng.random_range(0..20) {
            0 => Case { name: "rows.svm.gz", bytes: mutate(gzip(&bytes), &[], rng), read: &read },
            _ => Case { name: "rows.svm", bytes, read: &read },
        }
    });
}

#[test]
fn boosters() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../interop/tests/boosters");
    let mut seeds = Vec::from_iter(folder.read_dir().unwrap().map(|entry| {
        let entry = entry.unwrap();
        (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
    }));
    seeds.sort();
    let words = [
        "[",
        "]",
        "{",
        "}",
        ",",
        "\"",
        "\\",
        "null",
        "NaN",
        "[]",
        " ",
        "\n",
        "=",
        "-",
        "Tree=9\n",
        "average_output\n",
        "[$",
        "#L",
        "multi:softprob",
        "binary:logistic",
        "multiclass",
        "dart",
        "é",
    ];
    let read = |path: &Path| {
        let lightgbm = path.extension().is_some_and(|extension| extension == "txt");
        let booster =
            if lightgbm { Booster::read_lightgbm(path) } else { Booster::read_xgboost(path) }?;
        Answers::default().booster(&booster);
        Booster::from_bytes(&booster.to_bytes()?).expect("what was imported must save and load");
        Ok(())
    };
    campaign::run("boosters", 1500, |rng| {
        let (name, bytes) = seeds.choose(rng).unwrap();
        Case { name, bytes: mutate(bytes.clone(), &words, rng), read: &read }
    });
}
