//! Saved models, changed from the frozen files.

use std::path::Path;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::campaign::{self, Case};
use super::values::Donors;
use super::{bytes, values};
use crate::zoo;

/// A file's header, and its body.
fn parts(file: &[u8]) -> (&[u8], &[u8]) {
    let tag = u32::from_le_bytes(file[12..16].try_into().unwrap()) as usize;
    file[..file.len() - 4].split_at(16 + tag)
}

fn sealed(mut file: Vec<u8>) -> Vec<u8> {
    file.extend(crc32fast::hash(&file).to_le_bytes());
    file
}

#[test]
fn saved_models() {
    let (specimens, mut donors) = (zoo::specimens(), Donors::default());
    let seeds = Vec::from_iter(specimens.iter().map(|specimen| {
        let file = std::fs::read(specimen.path()).unwrap();
        let mut value = rmpv::decode::read_value(&mut parts(&file).1).unwrap();
        donors.add(&mut value);
        (&specimen.name, file, value, |path: &Path| (specimen.ask)(path).map(drop))
    }));
    campaign::run("saved-models", 12_000, |rng| {
        let (name, file, value, read) = seeds.choose(rng).unwrap();
        let bytes = match rng.random_range(0..10) {
            0 => bytes::mutate(file.clone(), &[], rng),
            1 | 2 => sealed(bytes::mutate(file[..file.len() - 4].to_vec(), &[], rng)),
            _ => {
                let (mut value, mut file) = (value.clone(), parts(file).0.to_vec());
                for _ in 0..*[1, 1, 2, 3].choose(rng).unwrap() {
                    values::mutate(&mut value, &donors, rng);
                }
                rmpv::encode::write_value(&mut file, &value).unwrap();
                sealed(file)
            }
        };
        Case { name, bytes, read }
    });
}
