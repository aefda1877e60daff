//! Changes to a file that know nothing of its format but some of its words.

use std::io::Write;

use rand::RngExt;
use rand::seq::IndexedRandom;
use wellfit::random::Generator;

/// Where integers and floats change their behaviour.
const NUMBERS: &str = "0 1 2 -1 -0 255 256 65535 65536 499999 2147483647 2147483648 -2147483648 \
    4294967295 4294967296 9007199254740993 9223372036854775807 18446744073709551615 \
    99999999999999999999999 0.5 1e39 1e308 1e999 1e-320 nan inf -inf";

/// Makes one to four changes.
pub fn mutate(mut bytes: Vec<u8>, words: &[&str], rng: &mut Generator) -> Vec<u8> {
    for _ in 0..*[1, 1, 2, 4].choose(rng).unwrap() {
        change(&mut bytes, words, rng);
    }
    bytes
}

fn change(bytes: &mut Vec<u8>, words: &[&str], rng: &mut Generator) {
    // Headers are short, and decide most.
    let reach = if rng.random_bool(0.25) { bytes.len().min(100) } else { bytes.len() };
    let at = rng.random_range(0..=reach);
    let up_to = |len: usize| at..bytes.len().min(at + len);
    let word = words.choose(rng).map_or(&[][..], |word| word.as_bytes());
    let run = |from: usize, belongs: fn(&u8) -> bool| {
        let start = from + bytes[from..].iter().take_while(|byte| !belongs(byte)).count();
        start..start + bytes[start..].iter().take_while(|byte| belongs(byte)).count()
    };
    let (old, new) = match rng.random_range(0..16) {
        0 => {
            (up_to(1), Vec::from_iter(bytes.get(at).map(|byte| byte ^ 1 << rng.random_range(0..8))))
        }
        1 => (up_to(1), vec![rng.random()]),
        2 => {
            let len = *[1, 1, 2, 4, 8].choose(rng).unwrap();
            (up_to(len), vec![*[0, 1, 2, 0x7f, 0x80, 0xff].choose(rng).unwrap(); len])
        }
        3 => (up_to(rng.random_range(1..20)), Vec::new()),
        4 => (at..bytes.len(), Vec::new()),
        5 => {
            let from = rng.random_range(0..=bytes.len());
            (at..at, bytes[from..bytes.len().min(from + rng.random_range(1..60))].to_vec())
        }
        6 | 7 => (at..at, word.to_vec()),
        // Depth and length, which recursive and quadratic code cannot take.
        8 => (at..at, word.repeat(*[3, 3, 3, 40, 40, 40, 40, 3000].choose(rng).unwrap())),
        9 | 10 => {
            (run(at, |byte| byte.is_ascii_alphanumeric() || b"._/:-".contains(byte)), word.to_vec())
        }
        11 => (run(at, u8::is_ascii_digit), rng.random_range(0..12).to_string().into()),
        12 => {
            // One character everywhere, as another convention would have it.
            let (old, all) = (bytes.get(at), bytes.iter());
            let new = all.flat_map(|byte| {
                if Some(byte) == old && bytes.len() < 20_000 {
                    word
                } else {
                    std::slice::from_ref(byte)
                }
            });
            (0..bytes.len(), new.copied().collect())
        }
        _ => {
            let numbers: Vec<&str> = NUMBERS.split(' ').collect();
            (run(at, u8::is_ascii_digit), numbers.choose(rng).unwrap().as_bytes().to_vec())
        }
    };
    bytes.splice(old, new);
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}
