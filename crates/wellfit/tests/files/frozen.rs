//! Files of format 1 must load, and answer as they did when they were written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;

use wellfit::prelude::*;

use crate::zoo::{self, Specimen};

/// A line for each file: its name, and then its answers.
const EXPECTED: &str = "expected.txt";

fn answers(specimen: &Specimen, path: &Path) -> Result<Vec<String>> {
    let mut answers = (specimen.ask)(path)?;
    assert!(!answers.words.is_empty() || !answers.errors.is_empty(), "nothing was asked");
    answers.errors.pop().map_or(Ok(answers.words), Err)
}

fn expected() -> BTreeMap<String, Vec<String>> {
    let text = fs::read_to_string(zoo::folder().join(EXPECTED)).unwrap_or_default();
    let line = |line: &str| {
        let mut words = line.split(' ').map(String::from);
        (words.next().unwrap(), words.collect())
    };
    text.lines().map(line).collect()
}

/// The last digits differ between processors.
fn agree(found: &String, expected: &String) -> bool {
    let numbers = found.parse::<f64>().ok().zip(expected.parse::<f64>().ok());
    found == expected || numbers.is_some_and(|(a, b)| (a - b).abs() <= 2e-5 * b.abs().max(1.0))
}

/// Adds the files and answers that are missing, and never changes those that are there.
fn add_missing(specimens: &[Specimen]) {
    fs::create_dir_all(zoo::folder()).unwrap();
    let list = fs::File::options().create(true).append(true).open(zoo::folder().join(EXPECTED));
    let (mut list, known) = (list.unwrap(), expected());
    for specimen in specimens.iter().filter(|specimen| !known.contains_key(&specimen.name)) {
        let (name, path) = (&specimen.name, specimen.path());
        let written = if path.exists() { Ok(()) } else { (specimen.write)(&path) };
        match written.and_then(|()| answers(specimen, &path)) {
            Ok(words) => writeln!(list, "{name} {}", words.join(" ")).unwrap(),
            Err(error) => eprintln!("{name}: {error}"),
        }
    }
}

#[test]
fn every_frozen_file_loads_and_answers_as_it_did() {
    let specimens = zoo::specimens();
    if std::env::var_os("WELLFIT_FREEZE").is_some() {
        add_missing(&specimens);
    }
    let expected = expected();
    let names = BTreeSet::from_iter(specimens.iter().map(|specimen| &specimen.name));
    assert_eq!(names.len(), specimens.len(), "two specimens share a name");
    assert_eq!(names, expected.keys().collect(), "WELLFIT_FREEZE=1 adds missing files");
    for specimen in &specimens {
        let (name, expected) = (&specimen.name, &expected[&specimen.name]);
        let found = answers(specimen, &specimen.path()).unwrap_or_else(|e| panic!("{name}: {e}"));
        let same =
            found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| agree(a, b));
        assert!(same, "{name} answers {found:?}, not {expected:?}");
    }
}

/// Loading must not be stricter than fitting.
#[test]
fn every_specimen_fitted_afresh_loads_and_answers() {
    let folder = tempfile::tempdir().unwrap();
    for specimen in zoo::specimens() {
        let path = folder.path().join(&specimen.name);
        let found = (specimen.write)(&path).and_then(|()| answers(&specimen, &path));
        assert!(found.is_ok(), "{}: {found:?}", specimen.name);
    }
}
