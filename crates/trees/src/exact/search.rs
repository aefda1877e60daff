//! The best cut of a node over some of the columns, and dividing its rows by that cut.

use fearless_simd::Simd;
use wellfit_core::rand::RngExt;
use wellfit_core::random::Generator;

use super::criterion::{Bar, Criterion};
use super::ranks::Column;
use super::slots::Slots;
use crate::tree::{ALL_PRESENT, Split, Test, between};
use crate::unchecked::partition;

enum Cut {
    /// Slots up to `last` go left, as do missing values if `missing_left`.
    Slot { last: u32, missing_left: bool },
    /// Slot 0 goes left, by a threshold that was drawn at random.
    Drawn { threshold: f64, missing_left: bool },
    /// The slots that go left.
    Set(Vec<u32>),
}

/// The ranks of a node's rows in one column, and their slots.
struct Gathered {
    ranks: Vec<u32>,
    slots: Slots,
}

/// One thread's search. It keeps what it gathered of the best column, to divide the rows by.
pub(super) struct Search<B> {
    current: Gathered,
    kept: Gathered,
    bins: B,
    order: Vec<(f64, u32)>,
    best: Option<(usize, Cut)>,
    pub(super) bar: Bar,
}

impl<B: Default> Search<B> {
    pub(super) fn new(n_rows: usize, n_ranks: usize) -> Self {
        let gathered = || Gathered {
            ranks: vec![0; n_rows + Slots::PADDING],
            slots: Slots::new(n_rows, n_ranks),
        };
        let bar = Bar { gain: 0.0, margin: 0.0, rows: (0, 0) };
        Self {
            current: gathered(),
            kept: gathered(),
            bins: B::default(),
            order: Vec::new(),
            best: None,
            bar,
        }
    }

    pub(super) fn begin(&mut self, bar: Bar) {
        (self.bar, self.best) = (bar, None);
    }

    pub(super) fn found(&self) -> bool {
        self.best.is_some()
    }

    /// Tries the cuts of one column: all, or one drawn with `random`.
    #[inline(always)]
    pub(super) fn try_column<S: Simd>(
        &mut self,
        simd: S,
        criterion: &impl Criterion<Bins = B>,
        (index, column): (usize, &Column),
        rows: &[u32],
        random: Option<&mut Generator>,
    ) {
        let Gathered { ranks, slots } = &mut self.current;
        let (n, (low, high)) = (rows.len(), column.gather(rows, ranks));
        if low == high {
            return;
        }
        let (missing, mut drawn) = (high == column.missing(), None);
        let count = match random {
            None => slots.assign(ranks, n, (low, high)),
            Some(random) => {
                drawn = draw(column, &ranks[..n], (low, high), slots, random);
                2 + usize::from(missing && drawn.is_some())
            }
        };
        criterion.fill(&mut self.bins, slots.of_rows(n), count);
        let cut = if column.categorical {
            self.best_set(simd, criterion, count)
        } else {
            let mut found = criterion
                .sweep(simd, &mut self.bins, (count, |at| at), &mut self.bar)
                .map(|last| (last, false));
            if missing && count > 2 {
                let order = |at: usize| at.checked_sub(1).unwrap_or(count - 1);
                let last = criterion.sweep(simd, &mut self.bins, (count, order), &mut self.bar);
                // Missing values alone on the left are the last cut of the first sweep.
                found = last
                    .map(|at| at.checked_sub(1).map_or((count - 2, false), |last| (last, true)))
                    .or(found);
            }
            found.map(|(last, missing_left)| match drawn {
                Some(threshold) if last == 0 => Cut::Drawn { threshold, missing_left },
                _ => Cut::Slot { last: last as u32, missing_left },
            })
        };
        if let Some(cut) = cut {
            self.best = Some((index, cut));
            std::mem::swap(&mut self.current, &mut self.kept);
        }
    }

    /// Sorts the categories by their targets, which for two classes or squared error puts the best
    /// of all subsets among the prefixes (Breiman et al., 1984).
    #[inline(always)]
    fn best_set<S: Simd>(
        &mut self,
        simd: S,
        criterion: &impl Criterion<Bins = B>,
        count: usize,
    ) -> Option<Cut> {
        let mut best = None;
        for ordering in 0..criterion.orderings() {
            self.order.clear();
            self.order.extend((0..count).filter_map(|slot| {
                Some((criterion.key(&self.bins, slot, ordering)?, slot as u32))
            }));
            self.order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
            let order = (self.order.len(), |at: usize| self.order[at].1 as usize);
            if let Some(last) = criterion.sweep(simd, &mut self.bins, order, &mut self.bar) {
                best = Some(Cut::Set(self.order[..=last].iter().map(|pair| pair.1).collect()));
            }
        }
        best
    }

    /// Puts the rows that the best cut sends left first. Returns their number, and the split.
    #[inline(always)]
    pub(super) fn divide(
        &mut self,
        columns: &[Column],
        rows: &mut [u32],
    ) -> Option<(usize, Split)> {
        let ((index, cut), n) = (self.best.take()?, rows.len());
        let (column, spare) = (&columns[index], &mut self.current.ranks);
        let (ranks, slots, missing) =
            (&self.kept.ranks[..n], self.kept.slots.of_rows(n), column.missing());
        let (middle, test, missing_right) = match cut {
            Cut::Set(left) => {
                let mut right = vec![true; slots.iter().max().map_or(0, |&most| most as usize + 1)];
                left.iter().for_each(|&slot| right[slot as usize] = false);
                let (mut sides, mut missing_right, listed) =
                    ([Vec::new(), Vec::new()], None, &mut self.current.slots.of_rank);
                ranks.iter().for_each(|&rank| listed[rank as usize] = 0);
                for (&rank, &slot) in ranks.iter().zip(slots) {
                    match (
                        column.values.get(rank as usize),
                        std::mem::replace(&mut listed[rank as usize], 1),
                    ) {
                        (Some(&code), 0) => {
                            sides[usize::from(right[slot as usize])].push(code as u32)
                        }
                        (None, _) => missing_right = Some(right[slot as usize]),
                        _ => {}
                    }
                }
                (
                    partition(rows, spare, |at, _| right[slots[at] as usize]),
                    Test::Categories(sides.into()),
                    missing_right,
                )
            }
            Cut::Slot { missing_left, .. } | Cut::Drawn { missing_left, .. } => {
                let last = if let Cut::Slot { last, .. } = cut { last } else { 0 };
                let (mut below, mut above, mut highest) = (0, missing, 0);
                for (&rank, &slot) in ranks.iter().zip(slots) {
                    below = below.max(if slot <= last { rank } else { 0 });
                    above = above.min(if slot > last { rank } else { missing });
                    highest = highest.max(rank);
                }
                let threshold = match cut {
                    Cut::Drawn { threshold, .. } => threshold,
                    _ if above == missing => ALL_PRESENT,
                    _ => between(column.values[below as usize], column.values[above as usize]),
                };
                let stays = if missing_left { missing } else { u32::MAX };
                let middle =
                    partition(rows, spare, |at, _| (ranks[at] > below) & (ranks[at] != stays));
                (middle, Test::Threshold(threshold), (highest == missing).then_some(!missing_left))
            }
        };
        let gain = (self.bar.gain - self.bar.margin).max(0.0);
        Some((middle, Split { column: index, test, missing_right, gain }))
    }
}

/// Puts the rows in slots 0 and 1 at random, as extra trees do. Returns the threshold, if it drew
/// one; missing values then have slot 2.
fn draw(
    column: &Column,
    ranks: &[u32],
    (low, high): (u32, u32),
    slots: &mut Slots,
    random: &mut Generator,
) -> Option<f64> {
    let missing = column.missing();
    let top = ranks.iter().copied().filter(|&rank| rank != missing).max().unwrap_or(low);
    if column.categorical || top == low {
        let salt = random.random::<u64>() | 1;
        let side = |rank: u32| ((u64::from(rank) + 1).wrapping_mul(salt) >> 63) as u32;
        slots.map(ranks, |rank| {
            if rank == low {
                0
            } else if rank == high {
                1
            } else {
                side(rank)
            }
        });
        return None;
    }
    let (least, most, share) =
        (column.values[low as usize], column.values[top as usize], random.random::<f64>());
    let threshold = Some(least * (1.0 - share) + most * share)
        .filter(|t| (least..most).contains(t))
        .unwrap_or(least);
    let end = column.values.partition_point(|&value| value <= threshold) as u32;
    slots.map(ranks, |rank| u32::from(rank >= end) + u32::from(rank == missing));
    Some(threshold)
}
