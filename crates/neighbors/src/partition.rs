//! Ordering rows so that those close in the order are close in space.

use wellfit_core::Float;

/// The order of the leaves of a k-d tree on the first `dims` columns of a row-major matrix.
///
/// Every leaf but the last has `leaf` rows, and each aligned run of 2ʲ leaves is a subtree. The
/// order affects only speed, so splits are chosen from a sample and compared in `f32`.
pub(crate) fn spatial_order<T: Float>(
    values: &[T],
    cols: usize,
    dims: usize,
    leaf: usize,
) -> Vec<u32> {
    let mut keys: Vec<u64> = (0..(values.len() / cols) as u64).collect();
    Splitter { values, cols, dims, leaf }.split(&mut keys);
    keys.into_iter().map(|key| key as u32).collect()
}

struct Splitter<'a, T> {
    values: &'a [T],
    cols: usize,
    dims: usize,
    leaf: usize,
}

impl<T: Float> Splitter<'_, T> {
    #[inline(always)]
    fn value(&self, key: u64, col: usize) -> f64 {
        self.values[key as u32 as usize * self.cols + col].as_f64()
    }

    /// The column that varies most.
    fn widest(&self, keys: &[u64]) -> usize {
        let sample =
            keys.iter().step_by(keys.len().div_ceil(if keys.len() > 1024 { 128 } else { 24 }));
        let scatter = |col: usize| {
            let origin = self.value(keys[0], col);
            let gaps = sample.clone().map(|&key| self.value(key, col) - origin);
            let (sum, squares) = gaps.fold((0.0, 0.0), |(s, q), gap| (s + gap, q + gap * gap));
            (squares - sum * sum / sample.len() as f64, col)
        };
        (0..self.dims).map(scatter).max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |best| best.1)
    }

    /// A key holds a row in its low half, which also sends the earlier of equal rows left.
    fn split(&self, keys: &mut [u64]) {
        let leaves = keys.len().div_ceil(self.leaf);
        if leaves <= 1 {
            return;
        }
        let col = self.widest(keys);
        let origin = self.value(keys[0], col);
        for key in keys.iter_mut() {
            let bits = ((self.value(*key, col) - origin) as f32).to_bits();
            let ordered = bits ^ ((bits as i32 >> 31) as u32 | 1 << 31);
            *key = u64::from(ordered) << 32 | u64::from(*key as u32);
        }
        let middle = leaves.next_power_of_two() / 2 * self.leaf;
        keys.select_nth_unstable(middle);
        let (left, right) = keys.split_at_mut(middle);
        if middle >= 4096 {
            rayon::join(|| self.split(left), || self.split(right));
        } else {
            self.split(left);
            self.split(right);
        }
    }
}
