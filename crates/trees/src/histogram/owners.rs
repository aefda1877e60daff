//! The columns that each process sums and searches for all.

use std::ops::Range;

use wellfit_core::{Collective, Error, Result};

use super::bins::Binned;
use super::split::Found;
use super::sums::Bin;

pub(super) struct Owners<'a> {
    collective: &'a dyn Collective,
    /// The bins of each process: those of a run of whole columns.
    bins: Vec<Range<usize>>,
    own_columns: Range<usize>,
}

impl<'a> Owners<'a> {
    pub(super) fn new(binned: &Binned, collective: &'a dyn Collective) -> Self {
        let (starts, size, rank) = (&binned.starts, collective.size(), collective.rank());
        // A column belongs to the process in whose share of the bins its middle lies.
        let middles = Vec::from_iter(starts.windows(2).map(|ends| ends[0].midpoint(ends[1])));
        let first = |rank: usize| middles.partition_point(|&at| at * size < rank * binned.n_bins());
        Self {
            collective,
            bins: (0..size).map(|rank| starts[first(rank)]..starts[first(rank + 1)]).collect(),
            own_columns: first(rank)..first(rank + 1),
        }
    }

    pub(super) fn alone(&self) -> bool {
        self.bins.len() == 1
    }

    pub(super) fn own_bins(&self) -> Range<usize> {
        self.bins[self.collective.rank()].clone()
    }

    /// This process's part of some sorted columns.
    pub(super) fn own_among<'c>(&self, columns: &'c [usize]) -> &'c [usize] {
        let before = |bound: usize| columns.partition_point(|&column| column < bound);
        &columns[before(self.own_columns.start)..before(self.own_columns.end)]
    }

    /// The sum of every process's `bin`.
    pub(super) fn total(&self, mut bin: Bin) -> Result<Bin> {
        self.collective.sum_parts(&bin.0.repeat(self.bins.len()), &mut bin.0).map(|()| bin)
    }

    /// Adds the other processes' rows to the own bins. All other bins then mean nothing.
    pub(super) fn sum(&self, histogram: &mut [Bin]) -> Result<()> {
        if self.alone() {
            return Ok(());
        }
        let len = self.bins.iter().map(Range::len).max().unwrap_or(0);
        let (mut parts, mut sums) = (Vec::with_capacity(len * self.bins.len()), vec![[0; 2]; len]);
        for (rank, bins) in self.bins.iter().enumerate() {
            parts.extend(histogram[bins.clone()].iter().map(|bin| bin.0));
            parts.resize((rank + 1) * len, [0; 2]);
        }
        self.collective.sum_parts(parts.as_flattened(), sums.as_flattened_mut())?;
        histogram[self.own_bins()].iter_mut().zip(sums).for_each(|(bin, sum)| bin.0 = sum);
        Ok(())
    }

    /// For each node, the splits that all processes found, in the order of their columns.
    pub(super) fn gather<const N: usize>(&self, own: [Vec<Found>; N]) -> Result<[Vec<Found>; N]> {
        if self.alone() {
            return Ok(own);
        }
        let (own, mut all) =
            (rmp_serde::to_vec(&own[..]).map_err(Error::data)?, [const { Vec::new() }; N]);
        for bytes in self.collective.all_gather(&own)? {
            let theirs: Vec<Vec<Found>> = rmp_serde::from_slice(&bytes).map_err(Error::data)?;
            all.iter_mut().zip(theirs).for_each(|(all, theirs)| all.extend(theirs));
        }
        Ok(all)
    }
}
