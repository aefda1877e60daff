//! Dealing out the jobs of searches, and keeping their results on disk.
//!
//! A rank appends to one file for each search. A line is a checksum, a job, and the bits of its
//! scores, all in hexadecimal, so one that a kill has torn is just passed over.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use wellfit_core::{Collective, Error, Ledger, Result};

use crate::{decode, encode};

/// A job's scores, or its error in words.
type Results = BTreeMap<usize, Result<Vec<f64>, String>>;

#[derive(Default)]
struct State {
    searches: usize,
    jobs: usize,
    /// What all ranks knew at the start, and what this one has found since.
    known: Results,
    found: BTreeMap<usize, Result<Vec<f64>>>,
    file: Option<(PathBuf, File)>,
}

pub(crate) struct Journal<'a> {
    collective: &'a dyn Collective,
    folder: Option<&'a Path>,
    key: u64,
    state: Mutex<State>,
}

fn parse(line: &str) -> Option<(usize, Vec<f64>)> {
    let (checksum, rest) = line.split_once(' ')?;
    (u32::from_str_radix(checksum, 16) == Ok(crc32fast::hash(rest.as_bytes()))).then_some(())?;
    let mut words = rest.split(' ').map(|word| u64::from_str_radix(word, 16).ok());
    Some((
        words.next()?? as usize,
        words.map(|bits| bits.map(f64::from_bits)).collect::<Option<_>>()?,
    ))
}

/// The results in the files whose names start with `prefix`.
fn read(folder: &Path, prefix: &str) -> std::io::Result<Results> {
    fs::create_dir_all(folder)?;
    let mut results = Results::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            let bytes = fs::read(entry.path())?;
            results.extend(
                String::from_utf8_lossy(&bytes)
                    .lines()
                    .filter_map(parse)
                    .map(|(job, scores)| (job, Ok(scores))),
            );
        }
    }
    Ok(results)
}

impl<'a> Journal<'a> {
    pub(crate) fn new(collective: &'a dyn Collective, folder: Option<&'a Path>, key: u64) -> Self {
        Self { collective, folder, key, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under the lock")
    }

    /// The results of all ranks, or the first one's error. All ranks return the same.
    fn pool(&self, own: Result<Results>) -> Result<Results> {
        let told = encode(&own.as_ref().map_err(Error::to_string))?;
        let all = self.collective.all_gather(&told)?;
        let parts: Vec<Result<Results, String>> =
            all.iter().map(|bytes| decode(bytes)).collect::<Result<_>>()?;
        // An error that every rank has met keeps its kind.
        if all.iter().all(|theirs| *theirs == told) {
            return own;
        } else if parts.contains(&Err(Error::Cancelled.to_string())) {
            return Err(Error::Cancelled);
        }
        let part = |(rank, part): (usize, Result<Results, String>)| {
            part.map_err(|error| Error::Data(format!("on rank {rank}: {error}")))
        };
        Ok(parts
            .into_iter()
            .enumerate()
            .map(part)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }
}

impl Ledger for Journal<'_> {
    fn open(&self, jobs: usize) -> Result<Vec<bool>> {
        let (mut state, rank) = (self.state(), self.collective.rank());
        *state = State { searches: state.searches + 1, jobs, ..State::default() };
        let prefix = format!("{:016x}-{}-{jobs}-", self.key, state.searches);
        let own = self.folder.map_or(Ok(Results::new()), |folder| {
            let results = read(folder, &prefix).map_err(|error| Error::io(folder, error))?;
            let path = folder.join(format!("{prefix}{rank}.journal"));
            let file = File::options()
                .create(true)
                .append(true)
                .open(&path)
                .map_err(|error| Error::io(&path, error))?;
            state.file = Some((path, file));
            Ok(results)
        });
        state.known = self.pool(own)?;
        let (open, size) = (
            Vec::from_iter((0..jobs).filter(|job| !state.known.contains_key(job))),
            self.collective.size(),
        );
        let mut wanted = vec![false; jobs];
        open[rank * open.len() / size..(rank + 1) * open.len() / size]
            .iter()
            .for_each(|&job| wanted[job] = true);
        Ok(wanted)
    }

    fn record(&self, job: usize, result: Result<Vec<f64>>) -> Result<()> {
        let mut state = self.state();
        if let (Some((path, file)), Ok(scores)) = (&mut state.file, &result) {
            let line = scores
                .iter()
                .fold(format!("{job:x}"), |line, score| format!("{line} {:x}", score.to_bits()));
            // The line feed comes first, to end any torn line.
            let line = format!("\n{:x} {line}", crc32fast::hash(line.as_bytes()));
            file.write_all(line.as_bytes()).map_err(|error| Error::io(path, error))?;
        }
        state.found.insert(job, result);
        Ok(())
    }

    fn close(&self, ran: Result<()>) -> Result<Vec<Result<Vec<f64>>>> {
        let mut state = self.state();
        let in_words = |(&job, result): (&usize, &Result<Vec<f64>>)| {
            (job, result.clone().map_err(|error| error.to_string()))
        };
        let mut all = self.pool(ran.map(|()| state.found.iter().map(in_words).collect()))?;
        all.append(&mut state.known);
        let lost = || Err("the estimator sent no result for a fold".into());
        Ok((0..state.jobs)
            .map(|job| all.remove(&job).unwrap_or_else(lost).map_err(Error::Data))
            .collect())
    }
}
