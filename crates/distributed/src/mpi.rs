//! The processes that `mpirun` or a scheduler started.

use std::sync::Mutex;

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use mpi::{Count, Threading};
use wellfit_core::{Collective, Error, Result};

/// The bytes that travel with their count, so that a short message takes one exchange.
const SHORT: usize = 248;
const SLOT: usize = SHORT + size_of::<u64>();

pub(crate) struct Mpi {
    /// Any thread may call MPI, but one at a time.
    universe: Mutex<Universe>,
    rank: usize,
    size: usize,
}

impl Mpi {
    pub(crate) fn start() -> Result<Self> {
        let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
            .ok_or_else(|| Error::data("MPI has been started before"))?;
        if threading < Threading::Serialized {
            return Err(Error::data("this MPI cannot be called from several threads in turn"));
        }
        let world = universe.world();
        Ok(Self {
            rank: world.rank() as usize,
            size: world.size() as usize,
            universe: Mutex::new(universe),
        })
    }

    /// Runs an exchange of `len` values, which is the same number on all ranks.
    fn exchange<T>(&self, len: usize, body: impl FnOnce(SimpleCommunicator) -> T) -> Result<T> {
        Count::try_from(len)
            .map_err(|_| Error::data("MPI exchanges fewer than 2³¹ values at once"))?;
        let universe = self.universe.lock().map_err(Error::data)?;
        Ok(body(universe.world()))
    }

    /// Every rank's `tail`, one after the other. They have the lengths `lens`.
    fn all_gather_tails(&self, tail: &[u8], lens: &[usize]) -> Result<Vec<u8>> {
        let total = lens.iter().sum();
        self.exchange(total, |world| {
            let counts: Vec<Count> = lens.iter().map(|&len| len as Count).collect();
            let starts: Vec<Count> = counts
                .iter()
                .scan(0, |end, count| Some(std::mem::replace(end, *end + count)))
                .collect();
            // An empty slice's address is 1, which Open MPI takes for "in place".
            let (own, mut all) = ([tail, &[0]].concat(), vec![0_u8; total]);
            world.all_gather_varcount_into(
                &own[..tail.len()],
                &mut PartitionMut::new(&mut all[..], counts, starts),
            );
            all
        })
    }
}

/// Ending MPI waits for all ranks, which a panic on one must not do.
impl Drop for Mpi {
    fn drop(&mut self) {
        if std::thread::panicking() {
            SimpleCommunicator::world().abort(101);
        }
    }
}

impl Collective for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    /// MPI does not promise that an all-reduce rounds alike everywhere, so one rank sums for all.
    fn sum(&self, values: &mut [f64]) -> Result<()> {
        self.exchange(values.len(), |world| {
            let (root, own) = (world.process_at_rank(0), values.to_vec());
            match self.rank {
                0 => root.reduce_into_root(&own[..], values, SystemOperation::sum()),
                _ => root.reduce_into(&own[..], SystemOperation::sum()),
            }
            root.broadcast_into(values);
        })
    }

    fn sum_parts(&self, parts: &[i64], own: &mut [i64]) -> Result<()> {
        self.exchange(parts.len(), |world| {
            world.reduce_scatter_block_into(parts, own, SystemOperation::sum())
        })
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let (head, tail) = bytes.split_at(bytes.len().min(SHORT));
        let (mut slot, mut slots) = ([0; SLOT], vec![0_u8; SLOT * self.size]);
        slot[..head.len()].copy_from_slice(head);
        slot[SHORT..].copy_from_slice(&(bytes.len() as u64).to_le_bytes());
        self.exchange(slots.len(), |world| world.all_gather_into(&slot[..], &mut slots[..]))?;
        let open = |slot: &[u8; SLOT]| {
            let len = u64::from_le_bytes(std::array::from_fn(|at| slot[SHORT + at])) as usize;
            (slot[..len.min(SHORT)].to_vec(), len.saturating_sub(SHORT))
        };
        let (mut all, lens): (Vec<_>, Vec<_>) = slots.as_chunks().0.iter().map(open).unzip();
        if lens.iter().any(|&len| len > 0) {
            let tails = self.all_gather_tails(tail, &lens)?;
            let mut rest = &tails[..];
            for (bytes, len) in all.iter_mut().zip(lens) {
                bytes.extend_from_slice(rest.split_off(..len).unwrap_or_default());
            }
        }
        Ok(all)
    }
}
