//! The processes that `mpirun` or a scheduler started.

use std::sync::Mutex;

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use mpi::{Count, Threading};
use wellfit_core::{Collective, Error, Result};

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

    fn sum_integers(&self, values: &mut [i64]) -> Result<()> {
        let own = values.to_vec();
        self.exchange(own.len(), |world| {
            world.all_reduce_into(&own[..], values, SystemOperation::sum())
        })
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut lens = vec![0_usize; self.size];
        self.exchange(1, |world| world.all_gather_into(&bytes.len(), &mut lens[..]))?;
        let total = lens.iter().sum();
        let all = self.exchange(total, |world| {
            let counts: Vec<Count> = lens.iter().map(|&len| len as Count).collect();
            let starts: Vec<Count> = counts
                .iter()
                .scan(0, |end, count| Some(std::mem::replace(end, *end + count)))
                .collect();
            // An empty slice's address is 1, which Open MPI takes for "in place".
            let (own, mut all) = ([bytes, &[0]].concat(), vec![0_u8; total + 1]);
            world.all_gather_varcount_into(
                &own[..bytes.len()],
                &mut PartitionMut::new(&mut all[..], counts, starts),
            );
            all
        })?;
        let mut rest = &all[..];
        Ok(lens.into_iter().filter_map(|len| rest.split_off(..len).map(<[u8]>::to_vec)).collect())
    }
}
