//! Threads that stand in for processes.

use std::sync::{Arc, Condvar, Mutex};

use wellfit_core::{Collective, Error, Result};

#[derive(Default)]
struct Board {
    /// What has been posted in this round, and all of the last one.
    posted: Vec<(usize, Vec<u8>)>,
    last: Vec<Vec<u8>>,
    round: usize,
    /// Whether a rank has ended, so that no round can any more.
    broken: bool,
}

pub(crate) struct Rank {
    rank: usize,
    size: usize,
    shared: Arc<(Mutex<Board>, Condvar)>,
}

/// Runs `body` for each rank, in a pool of one thread.
pub(crate) fn run<T: Send>(size: usize, body: &(dyn Fn(Rank) -> T + Sync)) -> Vec<T> {
    let shared = Arc::default();
    std::thread::scope(|scope| {
        let start = |rank| {
            let own = Rank { rank, size, shared: Arc::clone(&shared) };
            let pool =
                rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("a thread can start");
            scope.spawn(move || pool.install(|| body(own)))
        };
        let running: Vec<_> = (0..size).map(start).collect();
        running
            .into_iter()
            .map(|rank| rank.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

impl Drop for Rank {
    fn drop(&mut self) {
        if let Ok(mut board) = self.shared.0.lock() {
            board.broken = true;
        }
        self.shared.1.notify_all();
    }
}

impl Rank {
    /// Sets `sums` to the sum of every rank's `values`, from the one at `first` on.
    fn add<T: Copy>(
        &self,
        (values, first): (Vec<[u8; 8]>, usize),
        sums: &mut [T],
        value: fn([u8; 8]) -> T,
        add: fn(T, T) -> T,
    ) -> Result<()> {
        for (rank, theirs) in self.all_gather(values.as_flattened())?.iter().enumerate() {
            let pairs = sums.iter_mut().zip(&theirs.as_chunks().0[first..]);
            pairs.for_each(|(sum, &next)| {
                *sum = if rank == 0 { value(next) } else { add(*sum, value(next)) }
            });
        }
        Ok(())
    }
}

impl Collective for Rank {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn sum(&self, values: &mut [f64]) -> Result<()> {
        let bytes = values.iter().map(|value| value.to_le_bytes()).collect();
        self.add((bytes, 0), values, f64::from_le_bytes, |a, b| a + b)
    }

    fn sum_parts(&self, parts: &[i64], own: &mut [i64]) -> Result<()> {
        let bytes = parts.iter().map(|value| value.to_le_bytes()).collect();
        self.add((bytes, self.rank * own.len()), own, i64::from_le_bytes, i64::wrapping_add)
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (board, changed) = &*self.shared;
        let mut board = board.lock().map_err(Error::data)?;
        let round = board.round;
        board.posted.push((self.rank, bytes.to_vec()));
        if board.posted.len() == self.size {
            board.posted.sort_by_key(|post| post.0);
            (board.last, board.round) =
                (board.posted.drain(..).map(|post| post.1).collect(), round + 1);
            changed.notify_all();
        }
        let board = changed
            .wait_while(board, |board| board.round == round && !board.broken)
            .map_err(Error::data)?;
        (board.round > round)
            .then(|| board.last.clone())
            .ok_or_else(|| Error::data("another rank has ended"))
    }
}
