//! The processes of a job, and what they can do together.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wellfit_core::{
    Classes, CodedLabels, Collective, Context, Dataset, Fit, Labels, Ledger, Local, Result,
};
use wellfit_model_selection::Search;

use crate::journal::Journal;
use crate::lockstep::Lockstep;
use crate::{Fingerprint, decode, encode, threads};

/// This process, among those of its job.
pub struct Cluster {
    transport: Arc<dyn Collective + Send>,
    journal: Option<PathBuf>,
    sent: AtomicU64,
}

impl Cluster {
    fn of(transport: impl Collective + Send + 'static) -> Self {
        Self { transport: Arc::new(transport), journal: None, sent: AtomicU64::new(0) }
    }

    /// This process alone.
    pub fn local() -> Self {
        Self::of(Local)
    }

    /// Starts MPI, which a program can do once. It ends when this is dropped.
    #[cfg(feature = "mpi")]
    pub fn world() -> Result<Self> {
        crate::mpi::Mpi::start().map(Self::of)
    }

    /// Runs `body` on `size` threads that stand in for single-threaded processes, to try a program
    /// without MPI. Returns each rank's result.
    pub fn simulate<T: Send>(size: usize, body: impl Fn(Self) -> T + Sync) -> Vec<T> {
        threads::run(size, &|rank| body(Self::of(rank)))
    }

    /// Keeps the scores of searches in the folder `journal`, so that one that is started again with
    /// the same data and settings skips what is finished. Ranks may share the folder or not.
    ///
    /// It cannot tell that the code of your own estimator or metric has changed; empty it then.
    #[must_use]
    pub fn journal(self, folder: impl Into<PathBuf>) -> Self {
        Self { journal: Some(folder.into()), ..self }
    }

    /// This process's index, from 0.
    pub fn rank(&self) -> usize {
        self.transport.rank()
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.transport.size()
    }

    /// The bytes that this process has put into exchanges so far.
    pub fn bytes_sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// Runs `body` in step with the other ranks. If it fails on any, it fails on all with one error,
    /// so wrap whatever may fail on one rank alone, such as reading its file.
    pub fn run<T>(&self, body: impl FnOnce(&dyn Collective) -> Result<T>) -> Result<T> {
        if self.size() == 1 {
            return body(&Local);
        }
        let lockstep = Lockstep::new(&*self.transport, &self.sent);
        let outcome = body(&lockstep);
        lockstep.finish(outcome)
    }

    /// Every rank's `value`, in their order.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        self.run(|all| all.all_gather(&encode(value)?)?.iter().map(|bytes| decode(bytes)).collect())
    }

    /// What `make` returns on rank 0, such as a fitted encoder. It runs nowhere else.
    pub fn from_first<T: Serialize + DeserializeOwned>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.run(|all| {
            let own = if all.rank() == 0 { encode(&make()?)? } else { Vec::new() };
            decode(&all.all_gather(&own)?[0])
        })
    }

    /// This rank's labels, knowing the classes of all ranks, as [`fit`](Self::fit) needs them.
    pub fn labels<Y: Labels<Label: Serialize + DeserializeOwned> + ?Sized>(
        &self,
        labels: &Y,
    ) -> Result<CodedLabels<Y::Label>> {
        let all = self.gather(&self.run(|_| labels.encode())?.0)?;
        CodedLabels::new(&Classes::encode(all.iter().flat_map(|own| own.iter())).0, labels)
    }

    /// Fits one model to the rows of all ranks, of which `shard` is this one's. An estimator that
    /// cannot sum its statistics over ranks is an error.
    pub fn fit<X: ?Sized, Y: ?Sized, E: Fit<X, Y> + Debug>(
        &self,
        estimator: &E,
        shard: Dataset<'_, X, Y>,
    ) -> Result<E::Model> {
        self.run(|all| {
            all.same("settings", estimator)?;
            estimator.fit_dataset(Dataset {
                context: Context { collective: all, ..shard.context },
                ..shard
            })
        })
    }

    /// Lends `body` a ledger that deals its searches out among the ranks. `key` must cover all
    /// that their scores depend on, and be the same on all ranks.
    ///
    /// A `Study` is such a key, and takes the ledger. So does the context of a `Dataset`.
    pub fn share<T>(
        &self,
        key: &impl Hash,
        body: impl FnOnce(&dyn Ledger) -> Result<T>,
    ) -> Result<T> {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), key).hash(&mut hasher);
        self.run(|all| {
            all.same("data and settings", &hasher.finish())?;
            body(&Journal::new(all, self.journal.as_deref(), hasher.finish()))
        })
    }

    /// Runs a search on data that every rank holds, and refits the winner on each.
    pub fn search<X, Y, E, S>(
        &self,
        search: &Search<E, S>,
        data: Dataset<'_, X, Y>,
    ) -> Result<<Search<E, S> as Fit<X, Y>>::Model>
    where
        X: Fingerprint + ?Sized,
        Y: Fingerprint + ?Sized,
        Search<E, S>: Fit<X, Y> + Serialize,
    {
        self.spread(search, data, |data| search.fit_dataset(data))
    }

    /// Runs `body`, such as a cross-validation or a curve, on `data` with its fits dealt out.
    /// `settings` is whatever else its scores depend on.
    pub fn spread<X: Fingerprint + ?Sized, Y: Fingerprint + ?Sized, T>(
        &self,
        settings: &impl Serialize,
        data: Dataset<'_, X, Y>,
        body: impl FnOnce(Dataset<'_, X, Y>) -> Result<T>,
    ) -> Result<T> {
        let key = self.run(|_| {
            let held = data
                .validation
                .map(|held| Ok((held.x.fingerprint()?, held.y.fingerprint()?, held.weights)));
            let rest =
                (settings, data.weights, data.groups, held.transpose()?, data.context.limits);
            Ok((data.x.fingerprint()?, data.y.fingerprint()?, encode(&rest)?))
        })?;
        self.share(&key, |ledger| {
            body(Dataset { context: Context { ledger: Some(ledger), ..data.context }, ..data })
        })
    }
}
