//! Seeds. Every random choice is keyed by a seed and an item, never by a thread.

use rand::SeedableRng;
use rand::seq::SliceRandom;

/// The generator used everywhere; its output is the same in every version of rand.
pub type Generator = rand::rngs::Xoshiro256PlusPlus;

/// The seed of every setting that is left alone.
pub const DEFAULT_SEED: u64 = 0;

/// The generator of one item, such as a tree or a repetition. Items get unrelated streams.
pub fn generator(seed: u64, item: u64) -> Generator {
    // Hashing the seed first keeps (seed, item + 1) apart from (seed + 1, item).
    let key = rand::Rng::next_u64(&mut Generator::seed_from_u64(seed));
    Generator::seed_from_u64(key ^ item)
}

/// A seed for the item, for handing on to something that takes one.
pub fn derive_seed(seed: u64, item: u64) -> u64 {
    rand::Rng::next_u64(&mut generator(seed, item))
}

/// The numbers `0..len` in random order.
pub fn permutation(len: usize, seed: u64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..len).collect();
    order.shuffle(&mut generator(seed, 0));
    order
}
