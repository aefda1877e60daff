//! Columns of few bins that share one byte of each row, so that one update sums them all.

use super::sums::Bin;

/// The rows for each bin of a bundle from which sorting its sums out is repaid.
const ROWS_FOR_A_BIN: usize = 48;

/// Columns whose codes are the digits of one code, most significant first.
pub(super) struct Bundle {
    /// Each column, with the number of codes that it uses.
    pub(super) digits: Vec<(usize, usize)>,
    /// Where its bins start in a histogram. A lone column uses its own.
    pub(super) start: usize,
}

impl Bundle {
    /// Bundles columns that use `counts` codes each and have their bins at `starts`. Also returns
    /// the length of a histogram with the bundles' bins at its end.
    pub(super) fn pack(counts: &[usize], starts: &[usize], n_rows: usize) -> (Vec<Self>, usize) {
        let mut columns: Vec<(usize, usize)> = counts.iter().copied().enumerate().collect();
        columns.sort_by_key(|column| column.1);
        let (mut columns, most) = (&columns[..], (n_rows / ROWS_FOR_A_BIN).min(256));
        let (mut bundles, mut len) = (Vec::new(), starts[counts.len()]);
        while let Some(&largest) = columns.split_off_last() {
            let (mut digits, mut size) = (vec![largest], largest.1);
            while let Some(&smallest) =
                columns.first().filter(|next| size * next.1 <= most && digits.len() < 8)
            {
                digits.push(smallest);
                (size, columns) = (size * smallest.1, &columns[1..]);
            }
            let start = if digits.len() == 1 { starts[largest.0] } else { len };
            len += if digits.len() == 1 { 0 } else { size };
            bundles.push(Self { digits, start });
        }
        (bundles, len)
    }

    /// Adds its sums to those of its columns.
    pub(super) fn unpack(&self, starts: &[usize], histogram: &mut [Bin]) {
        if self.digits.len() == 1 {
            return;
        }
        let (own, joint) = histogram.split_at_mut(self.start);
        let mut size: usize = self.digits.iter().map(|digit| digit.1).product();
        // Each step sums out the leading digit, which leaves the histogram of the others.
        for &(col, count) in &self.digits {
            size /= count;
            let (first, rest) = joint[..size * count].split_at_mut(size);
            own[starts[col]] = first.iter().fold(Bin::default(), |sum, &bin| sum + bin);
            for (total, run) in own[starts[col] + 1..].iter_mut().zip(rest.chunks_exact(size)) {
                *total = run.iter().fold(Bin::default(), |sum, &bin| sum + bin);
                first.iter_mut().zip(run).for_each(|(sum, &bin)| *sum = *sum + bin);
            }
        }
    }
}
