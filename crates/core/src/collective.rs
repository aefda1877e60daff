//! Several processes at work on one fit, or on one search.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Error, Result};

/// The processes that fit one model together, each on its own rows.
///
/// Every process makes the same calls in the same order, one at a time.
pub trait Collective: Sync {
    /// This process's index.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// Replaces `values` by their sum over all processes, with the same bits on each.
    fn sum(&self, values: &mut [f64]) -> Result<()>;

    /// `parts` has a run of the length of `own` for each process. Sets `own` to the wrapping sum of
    /// the runs that all have for this one.
    fn sum_parts(&self, parts: &[i64], own: &mut [i64]) -> Result<()>;

    /// Every process's `bytes`, in the order of their ranks.
    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>>;
}

impl dyn Collective + '_ {
    /// The sum of every process's `value`.
    pub fn total(&self, value: f64) -> Result<f64> {
        let mut values = [value];
        self.sum(&mut values).map(|()| values[0])
    }

    /// The sum of every process's `count`.
    pub fn count(&self, count: usize) -> Result<usize> {
        Ok(self.total(count as f64)? as usize)
    }

    /// Every process's `values`, in the order of their ranks.
    pub fn gather(&self, values: Vec<f64>) -> Result<Vec<Vec<f64>>> {
        if self.size() == 1 {
            return Ok(vec![values]);
        }
        let bytes: Vec<[u8; 8]> = values.into_iter().map(f64::to_le_bytes).collect();
        let numbers =
            |bytes: Vec<u8>| bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
        Ok(self.all_gather(bytes.as_flattened())?.into_iter().map(numbers).collect())
    }

    /// The sum of `value` over the processes before this one, and over all.
    pub fn running(&self, value: f64) -> Result<(f64, f64)> {
        let all = self.gather(vec![value])?.concat();
        Ok((all[..self.rank()].iter().sum(), all.iter().sum()))
    }

    /// Checks that `value` prints alike on every process. `what` names it.
    pub fn same(&self, what: &str, value: &dyn Debug) -> Result<()> {
        if self.size() == 1 {
            return Ok(());
        }
        let mut hasher = DefaultHasher::new();
        format!("{value:?}").hash(&mut hasher);
        let all = self.all_gather(&hasher.finish().to_le_bytes())?;
        let differs = |rank| Error::Data(format!("ranks 0 and {rank} do not have the same {what}"));
        all.iter().position(|own| *own != all[0]).map_or(Ok(()), |rank| Err(differs(rank)))
    }
}

/// The collective of one process.
#[derive(Clone, Copy, Debug)]
pub struct Local;

impl Collective for Local {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn sum(&self, _: &mut [f64]) -> Result<()> {
        Ok(())
    }

    fn sum_parts(&self, parts: &[i64], own: &mut [i64]) -> Result<()> {
        own.copy_from_slice(parts);
        Ok(())
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        Ok(vec![bytes.to_vec()])
    }
}

/// Deals the fits of a search out among processes that all hold all rows, and remembers those that
/// are finished. A job is one candidate on one fold, and its result is a list of scores.
pub trait Ledger: Sync {
    /// Starts the next search, and returns whether each of its jobs is this process's to run.
    fn open(&self, jobs: usize) -> Result<Vec<bool>>;

    /// Takes the result of one of those jobs, from any thread.
    fn record(&self, job: usize, result: Result<Vec<f64>>) -> Result<()>;

    /// Ends the search, which `ran` to its end here or not, and returns the results of all jobs.
    fn close(&self, ran: Result<()>) -> Result<Vec<Result<Vec<f64>>>>;
}
