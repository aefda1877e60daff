//! Turning the ranks of a node's rows into a short range of slots in the same order.

/// The slot of each row. Equal ranks share a slot; a slot may be empty, but not the first or last.
#[derive(Default)]
pub(super) struct Slots {
    of_row: Vec<u32>,
    /// Indexed by rank; only the node's own entries mean anything.
    pub(super) of_rank: Vec<u32>,
    /// One bit for each rank, all clear between calls.
    seen: Vec<u64>,
    sorted: Vec<u32>,
}

impl Slots {
    /// The spare entries that a buffer of ranks needs after those of the rows.
    pub(super) const PADDING: usize = 64;

    pub(super) fn new(n_rows: usize, n_ranks: usize) -> Self {
        let (of_row, of_rank) = (vec![0; n_rows + Self::PADDING], vec![0; n_ranks]);
        Self { of_row, of_rank, seen: vec![0; n_ranks.div_ceil(64)], sorted: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn of_rows(&self, n: usize) -> &[u32] {
        &self.of_row[..n]
    }

    /// Sets each row's slot from its rank.
    #[inline(always)]
    pub(super) fn map(&mut self, ranks: &[u32], slot: impl Fn(u32) -> u32) {
        self.of_row.iter_mut().zip(ranks).for_each(|(out, &rank)| *out = slot(rank));
    }

    /// A row's slot is the number of lower ranks, which takes no branches to count.
    #[inline(always)]
    fn count_lower<const N: usize>(&mut self, padded: &[u32], n: usize, high: u32) -> usize {
        let (lanes, mut lower): (&[u32; N], _) = (padded.first_chunk().expect("padding"), [0; N]);
        let mut below_high = 0;
        for &rank in &padded[..n] {
            for lane in 0..N {
                lower[lane] += u32::from((rank as i32) < lanes[lane] as i32);
            }
            below_high += usize::from(rank < high);
        }
        self.of_row[..N].copy_from_slice(&lower);
        below_high + 1
    }

    /// Gives slots to the first `n` ranks, which span `low..=high`. Returns the number of slots.
    #[inline(always)]
    pub(super) fn assign(&mut self, padded: &[u32], n: usize, (low, high): (u32, u32)) -> usize {
        let (ranks, span) = (&padded[..n], (high - low) as usize + 1);
        if span <= n || (n > 64 && span <= 3 * n) {
            self.map(ranks, |rank| rank - low);
            return span;
        }
        match n {
            ..=16 => return self.count_lower::<16>(padded, n, high),
            17..=32 => return self.count_lower::<32>(padded, n, high),
            33..=64 => return self.count_lower::<64>(padded, n, high),
            _ => {}
        }
        let mut count = 0;
        if span / 64 > 8 * n {
            self.sorted.clear();
            self.sorted.extend_from_slice(ranks);
            self.sorted.sort_unstable();
            self.sorted.dedup();
            self.sorted
                .iter()
                .zip(0..)
                .for_each(|(&rank, slot)| self.of_rank[rank as usize] = slot);
            count = self.sorted.len() as u32;
            self.of_row
                .iter_mut()
                .zip(ranks)
                .for_each(|(slot, &rank)| *slot = self.of_rank[rank as usize]);
        } else {
            let words = low as usize / 64..high as usize / 64 + 1;
            let (seen, before) = (&mut self.seen[..words.end], &mut self.of_rank[..words.end]);
            for &rank in ranks {
                seen[rank as usize / 64] |= 1 << (rank % 64);
            }
            for word in words.clone() {
                before[word] = count;
                count += seen[word].count_ones();
            }
            for (slot, &rank) in self.of_row.iter_mut().zip(ranks) {
                let word = rank as usize / 64;
                *slot = before[word] + (seen[word] & ((1 << (rank % 64)) - 1)).count_ones();
            }
            seen[words].fill(0);
        }
        count as usize
    }
}

/// The rows of each slot, for criteria that take rows one at a time.
#[derive(Default)]
pub(super) struct Members {
    first: Vec<u32>,
    next: Vec<u32>,
}

impl Members {
    const END: u32 = u32::MAX;

    #[inline(always)]
    pub(super) fn fill(&mut self, slots: &[u32], count: usize) {
        self.first.clear();
        self.first.resize(count, Self::END);
        self.next.clear();
        let link =
            |(&slot, row): (&u32, u32)| std::mem::replace(&mut self.first[slot as usize], row);
        self.next.extend(slots.iter().zip(0..).map(link));
    }

    /// The positions of a slot's rows within the node.
    #[inline(always)]
    pub(super) fn of(&self, slot: usize) -> impl Iterator<Item = usize> {
        let some = |row: u32| (row != Self::END).then_some(row as usize);
        std::iter::successors(some(self.first[slot]), move |&row| some(self.next[row]))
    }

    /// The weighted mean of `item(position)`, a weight and a value, over a slot that has rows.
    pub(super) fn mean(&self, slot: usize, item: impl Fn(usize) -> (f64, f64)) -> Option<f64> {
        let add = |sums: (f64, f64), (weight, value): (f64, f64)| {
            (sums.0 + weight, sums.1 + weight * value)
        };
        let (weight, sum) = self.of(slot).map(item).fold((0.0, 0.0), add);
        (weight > 0.0).then(|| sum / weight)
    }
}
