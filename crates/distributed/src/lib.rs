//! Searches and fits on many processes.
//!
//! A [`Cluster`] is the processes that `mpirun` or a scheduler started, or this one alone.
//!
//! | Method | Each rank holds | Gives |
//! |---|---|---|
//! | [`fit`](Cluster::fit) | Its own rows | The model of all rows |
//! | [`search`](Cluster::search), [`share`](Cluster::share) | All rows | The same bits as one process, sooner; with a [`journal`](Cluster::journal), also after a kill |
//!
//! Every rank makes the same calls, and gets the same model or the same error.
//!
//! ```
//! use wellfit_distributed::Cluster;
//!
//! // Threads stand in for the processes that `Cluster::world` would find.
//! let sums = Cluster::simulate(3, |cluster| cluster.run(|all| all.total(all.rank() as f64)));
//! assert!(sums.into_iter().all(|sum| sum.unwrap() == 3.0));
//! ```

mod cluster;
mod fingerprint;
mod journal;
mod lockstep;
#[cfg(feature = "mpi")]
mod mpi;
mod threads;

pub use cluster::Cluster;
pub use fingerprint::Fingerprint;

use wellfit_core::{Error, Result};

fn encode(value: &impl serde::Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec(value).map_err(Error::data)
}

fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(Error::data)
}
