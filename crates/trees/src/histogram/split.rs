//! The best split of a histogram, by the second-order objective of Chen and Guestrin (2016).

use serde::{Deserialize, Serialize};
use wellfit_core_linalg::{parallel, vectorized};

use super::bins::Binned;
use super::sums::{Bin, Gradients};
use crate::tree::{ALL_PRESENT, Split, Test};

/// Scores this close, relatively, are a tie that the earlier split wins. Gradients are `f32`.
const TIE: f64 = 1e-6;

/// Added to a category's curvature when ordering them, so that rare ones land in the middle.
const SMOOTHING: f64 = 10.0;

/// Categories with fewer rows in a node, and too few for a leaf, stay with the missing values.
const RARE: usize = 10;

/// The columns that one thread searches.
const RUN: usize = 64;

#[inline(always)]
fn ties(score: f64, top: f64) -> bool {
    score >= top - TIE * top.abs()
}

/// The least and the greatest step that a node's leaves may take.
pub(super) type Bounds = (f64, f64);

/// What a split must respect.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub(crate) l1: f64,
    pub(crate) l2: f64,
    pub(crate) min_gain: f64,
    pub(crate) min_child_weight: f64,
    pub(crate) min_leaf: usize,
    pub(crate) max_step: f64,
    /// For each column: 1 if scores must rise with it, −1 if they must fall, and else 0.
    pub(crate) directions: Vec<f64>,
}

impl Rules {
    /// A leaf's best step, and twice the fall in the objective that it brings.
    #[inline(always)]
    pub(super) fn step(
        &self,
        (gradient, curvature): (f64, f64),
        (low, high): Bounds,
    ) -> (f64, f64) {
        let (shrunk, bend) =
            ((gradient.abs() - self.l1).max(0.0).copysign(gradient), curvature + self.l2);
        let step = if bend > 0.0 { -shrunk / bend } else { 0.0 }.max(low).min(high);
        (step, -step * (2.0 * gradient + bend * step) - 2.0 * self.l1 * step.abs())
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Found {
    pub(super) column: usize,
    /// The children's score, until [`Search::choose`] takes the parent's from it.
    pub(super) gain: f64,
    pub(super) left: Bin,
    /// A bit for each bin that goes left.
    bins: [u64; 4],
    /// The bin that a threshold follows, unless all present values go left.
    threshold: Option<usize>,
    has_missing: bool,
}

impl Found {
    fn goes_left(&self, bin: usize) -> bool {
        self.bins[bin / 64] >> (bin % 64) & 1 == 1
    }

    /// The side of each bin at the `split` that this became. Rows that sampling left out may be in
    /// bins that were empty, and must go where a prediction would.
    pub(super) fn goes_right(
        &self,
        binned: &Binned,
        split: &Split,
        missing_right: bool,
    ) -> [bool; 256] {
        let (cuts, mut right) = (&binned.cuts[self.column], [true; 256]);
        match split.test {
            Test::Threshold(threshold) => right[..=cuts.position(threshold)].fill(false),
            Test::Categories(_) => {
                (0..cuts.n_bins()).for_each(|bin| right[bin] = !self.goes_left(bin))
            }
        }
        right[cuts.n_bins()] = missing_right;
        right
    }

    /// Notes what [`split`](Self::split) needs of the column's bins, which other processes lack.
    fn locate(&mut self, bins: &[Bin]) {
        let count = bins.len() - 1;
        let on_left = self.bins.iter().map(|word| word.count_ones() as usize).sum::<usize>()
            - usize::from(self.goes_left(count));
        // The threshold lies midway through the empty bins between the sides.
        let empty = bins[on_left..count].iter().position(|&bin| bin != Bin::default());
        self.threshold = empty.map(|empty| on_left - 1 + empty / 2);
        self.has_missing = bins[count] != Bin::default();
    }

    /// The split in terms of values.
    pub(super) fn split(&self, binned: &Binned) -> Split {
        let cuts = &binned.cuts[self.column];
        let count = cuts.n_bins();
        let missing_right =
            (cuts.is_categorical() || self.has_missing).then_some(!self.goes_left(count));
        let test = if cuts.is_categorical() {
            let side = |left: bool| {
                (0..count)
                    .filter(|&bin| self.goes_left(bin) == left)
                    .map(|bin| cuts.values[bin] as u32)
                    .collect()
            };
            Test::Categories([side(true), side(false)].into())
        } else {
            Test::Threshold(self.threshold.map_or(ALL_PRESENT, |bin| cuts.values[bin]))
        };
        Split { column: self.column, test, missing_right, gain: self.gain }
    }
}

/// The search of one node.
pub(super) struct Search<'a> {
    pub(super) binned: &'a Binned,
    pub(super) gradients: &'a Gradients<'a>,
    pub(super) rules: &'a Rules,
    pub(super) total: Bin,
    pub(super) bounds: Bounds,
}

struct Scan {
    /// The two halves of the running sums, apart so that they load as vectors.
    sums: [[i64; 256]; 2],
    scores: [f64; 256],
    /// The score to beat within this column.
    bar: f64,
    /// The best score of the earlier columns.
    record: f64,
}

impl Search<'_> {
    fn whole(&self) -> f64 {
        self.rules.step(self.gradients.values(self.total), self.bounds).1
    }

    /// The splits on `columns` that might win, in order. The winner is the first that ties with the
    /// best of all, so it does not matter how columns are shared among threads and processes.
    pub(super) fn contenders(&self, histogram: &[Bin], columns: &[usize]) -> Vec<Found> {
        let whole = self.whole();
        let least = whole + self.rules.min_gain + TIE * whole.abs();
        let run = |columns: &[usize]| {
            vectorized(
                #[inline(always)]
                || {
                    let (sums, scores, mut contenders) = ([[0; 256]; 2], [0.0; 256], Vec::new());
                    let mut scan = Scan { sums, scores, bar: least, record: least };
                    for &column in columns {
                        scan.bar = least;
                        if let Some(found) = self.try_column(histogram, column, &mut scan) {
                            scan.record = scan.record.max(found.gain);
                            contenders.push(found);
                            contenders.retain(|found| ties(found.gain, scan.record));
                        }
                    }
                    contenders
                },
            )
        };
        let mut contenders = match columns.len().div_ceil(RUN) {
            0 | 1 => run(columns),
            runs => {
                let of_run = |at: usize| run(&columns[at * RUN..columns.len().min((at + 1) * RUN)]);
                parallel::map(runs, 16 * histogram.len() / runs, of_run).concat()
            }
        };
        let Binned { cuts, starts, .. } = self.binned;
        for found in contenders.iter_mut().filter(|found| !cuts[found.column].is_categorical()) {
            found.locate(&histogram[starts[found.column]..starts[found.column + 1]]);
        }
        contenders
    }

    pub(super) fn choose(&self, contenders: &[Found]) -> Option<Found> {
        let top = contenders.iter().map(|found| found.gain).fold(f64::MIN, f64::max);
        let found = contenders.iter().find(|found| ties(found.gain, top))?;
        Some(Found { gain: found.gain - self.whole(), ..*found })
    }

    /// The column's best split, if it beats the bar and the record.
    #[inline(always)]
    fn try_column(&self, histogram: &[Bin], column: usize, scan: &mut Scan) -> Option<Found> {
        let (&missing, bins) =
            histogram[self.binned.starts[column]..self.binned.starts[column + 1]].split_last()?;
        if self.binned.cuts[column].is_categorical() {
            return self.try_categories(bins, column, scan);
        }
        let mut best = None;
        for missing_left in [false, true] {
            if missing_left && missing == Bin::default() {
                break;
            }
            let start = if missing_left { missing } else { Bin::default() };
            // Missing values alone on the left are the last cut of the first scan.
            let first = if missing_left {
                bins.iter().take_while(|&&bin| bin == Bin::default()).count()
            } else {
                0
            };
            if let Some((last, gain, left)) =
                self.scan(start, &bins[first..], self.rules.directions[column], scan)
            {
                let below = |word: usize| (first + last + 1).saturating_sub(64 * word).min(64);
                let mut set: [u64; 4] =
                    std::array::from_fn(|word| ((1_u128 << below(word)) - 1) as u64);
                set[bins.len() / 64] |= u64::from(missing_left) << (bins.len() % 64);
                best = Some(Found { column, gain, left, bins: set, ..Found::default() });
            }
        }
        best
    }

    /// Orders the categories by their mean gradient, and tries the runs from either end. Missing
    /// values and rare categories stay on the right.
    #[inline(always)]
    fn try_categories(&self, bins: &[Bin], column: usize, scan: &mut Scan) -> Option<Found> {
        let (mut order, mut count) = ([0_u64; 256], 0);
        for (index, &bin) in bins.iter().enumerate() {
            let (gradient, curvature) = self.gradients.values(bin);
            order[count] =
                crate::input::sort_key(gradient / (curvature + SMOOTHING)) & !0xff | index as u64;
            count += usize::from(self.gradients.rows(bin) >= RARE.min(self.rules.min_leaf));
        }
        let (order, mut best) = (&mut order[..count], None);
        order.sort_unstable();
        let mut sorted = [Bin::default(); 256];
        for _ in 0..2 {
            sorted.iter_mut().zip(&*order).for_each(|(bin, &key)| *bin = bins[key as u8 as usize]);
            if let Some((last, gain, left)) = self.scan(Bin::default(), &sorted[..count], 0.0, scan)
            {
                let mut set = [0; 4];
                order[..=last]
                    .iter()
                    .for_each(|&key| set[key as u8 as usize / 64] |= 1 << (key % 64));
                best = Some(Found { column, gain, left, bins: set, ..Found::default() });
            }
            order.reverse();
        }
        // Categories that the node lacks count as missing, and so follow the heavier side if they can.
        best.map(|found| {
            let (right, listed) = (
                self.total - found.left,
                sorted[..count].iter().fold(Bin::default(), |a, &b| a + b),
            );
            if listed != self.total
                || self.gradients.values(found.left).1 <= self.gradients.values(right).1
            {
                return found;
            }
            let mut set = found.bins.map(|word| !word);
            let mut present = [0; 4];
            order.iter().for_each(|&key| present[key as u8 as usize / 64] |= 1 << (key % 64));
            set.iter_mut().zip(present).for_each(|(word, present)| *word &= present);
            Found { left: right, bins: set, ..found }
        })
    }

    /// Adds `bins` one by one to `start`. If a cut beats the bar and the record, returns the last bin on the left
    /// of the best, its score and the left side's sums.
    #[inline(always)]
    fn scan(
        &self,
        start: Bin,
        bins: &[Bin],
        direction: f64,
        scan: &mut Scan,
    ) -> Option<(usize, f64, Bin)> {
        let (Scan { sums: [gradients, curvatures], scores, bar, record }, rules) =
            (scan, self.rules);
        let (mut sum, len) = (start, bins.len().next_multiple_of(16).min(256));
        for ((gradient, curvature), &bin) in gradients.iter_mut().zip(&mut *curvatures).zip(bins) {
            sum = sum + bin;
            [*gradient, *curvature] = sum.0;
        }
        // The padding has no rows on its left.
        curvatures[bins.len()..len].fill(0);
        let (scores, halves) = (&mut scores[..len], [&gradients[..len], &curvatures[..len]]);
        let top = if rules.l1 == 0.0
            && direction == 0.0
            && self.bounds == (f64::NEG_INFINITY, f64::INFINITY)
        {
            self.score_each(
                halves,
                scores,
                #[inline(always)]
                |(a, h), (b, k)| {
                    let (h, k) = (h + rules.l2, k + rules.l2);
                    if h * k > 0.0 { (a * a * k + b * b * h) / (h * k) } else { f64::MIN }
                },
            )
        } else {
            self.score_each(
                halves,
                scores,
                #[inline(always)]
                |left, right| {
                    let (left, right) =
                        (rules.step(left, self.bounds), rules.step(right, self.bounds));
                    if direction * (right.0 - left.0) >= 0.0 { left.1 + right.1 } else { f64::MIN }
                },
            )
        };
        if top <= *bar {
            return None;
        }
        *bar = top + TIE * top.abs();
        if top <= *record {
            return None;
        }
        let last = scores.iter().position(|&score| ties(score, top))?;
        Some((last, scores[last], Bin([gradients[last], curvatures[last]])))
    }

    /// Scores each cut that leaves enough on both sides, and returns the highest score.
    #[inline(always)]
    fn score_each(
        &self,
        halves: [&[i64]; 2],
        scores: &mut [f64],
        score: impl Fn((f64, f64), (f64, f64)) -> f64,
    ) -> f64 {
        let (gradients, total, lightest) =
            (*self.gradients, self.total, self.rules.min_child_weight);
        let fewest = (self.rules.min_leaf as i64) << gradients.count_shift;
        // The maximum of integers needs no care for NaN, so it runs in vectors.
        let (ordered, mut top) = (|bits: i64| bits ^ (bits >> 63 & i64::MAX), i64::MIN);
        for ((out, &gradient), &packed) in scores.iter_mut().zip(halves[0]).zip(halves[1]) {
            let (left, right) = (Bin([gradient, packed]), total - Bin([gradient, packed]));
            let sides = (gradients.values(left), gradients.values(right));
            let allowed = (packed >= fewest)
                & (right.0[1] >= fewest)
                & (sides.0.1 >= lightest)
                & (sides.1.1 >= lightest);
            let value = score(sides.0, sides.1);
            *out = if allowed { value } else { f64::MIN };
            top = top.max(ordered(out.to_bits() as i64));
        }
        f64::from_bits(ordered(top) as u64).max(f64::MIN)
    }
}
