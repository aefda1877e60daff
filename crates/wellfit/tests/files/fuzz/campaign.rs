//! Running cases, and catching panics, hangs and runaway allocation.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};
use wellfit::Result;
use wellfit::random::{Generator, generator};
use wellfit_conformance::with_threads;

/// No input is larger than a few hundred kilobytes.
const MOST_BYTES: u64 = 100 << 20;

/// Processor time, so that a busy or paused machine shows no hangs.
const HANG: Duration = Duration::from_secs(20);

/// A file, and how to read and use it.
pub struct Case<'a> {
    pub name: &'a str,
    pub bytes: Vec<u8>,
    pub read: &'a dyn Fn(&Path) -> Result<()>,
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect("a whole number"))
}

/// Ends the process if no case ends for too long, since a thread cannot be stopped.
fn watch(ended: Receiver<()>, folder: &Path) {
    let mut last = ProcessTime::now();
    loop {
        std::thread::sleep(Duration::from_millis(200));
        match ended.recv_timeout(Duration::ZERO) {
            Ok(()) => last = ProcessTime::now(),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) if last.elapsed() < HANG => {}
            Err(RecvTimeoutError::Timeout) => {
                let _ = writeln!(std::io::stderr(), "the newest file in {folder:?} hangs");
                std::process::abort();
            }
        }
    }
}

/// Whether the file was read, or what went wrong.
fn attempt(case: &Case<'_>, path: &Path) -> Result<bool, String> {
    // Emptying a file first would make some file systems flush it.
    let mut file = File::options().create(true).write(true).truncate(false).open(path).unwrap();
    file.write_all(&case.bytes).and(file.set_len(case.bytes.len() as u64)).unwrap();
    let mut outcome = Ok(false);
    let memory = allocation_counter::measure(|| {
        outcome = catch_unwind(AssertUnwindSafe(|| (case.read)(path).is_ok()));
    });
    let read = outcome.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned()
    })?;
    if memory.bytes_max > MOST_BYTES {
        Err(format!("{} bytes are allocated", memory.bytes_max))
    } else {
        Ok(read)
    }
}

/// Tries cases from `make`. Those that fail stay in a temporary folder, as does the last one of a
/// process that dies.
pub fn run<'a>(reader: &str, cases: u64, make: impl Fn(&mut Generator) -> Case<'a> + Sync) {
    let (seconds, seed) = (setting("WELLFIT_FUZZ_SECONDS"), setting("WELLFIT_FUZZ_SEED"));
    let folder = tempfile::TempDir::with_prefix(format!("wellfit-fuzz-{reader}-")).unwrap().keep();
    let (report, ended) = mpsc::sync_channel(1);
    if seconds.is_some() {
        let folder = folder.clone();
        std::thread::spawn(move || watch(ended, &folder));
    }
    // Allocations and time are counted by thread, so all work stays on one.
    let (tried, read, faults, time) = with_threads(1, || {
        let (mut tried, mut read, mut faults, start) = (0, 0, BTreeMap::new(), ThreadTime::now());
        while seconds.map_or(tried < cases, |seconds| start.elapsed().as_secs() < seconds) {
            let case = make(&mut generator(seed.unwrap_or(0), tried));
            match attempt(&case, &folder.join(case.name)) {
                Ok(accepted) => read += u64::from(accepted),
                Err(fault) => {
                    let kind = (case.name, fault.replace(char::is_numeric, ""));
                    faults.entry(kind).or_insert_with(|| {
                        let kept = folder.join(format!("{tried}-{}", case.name));
                        fs::write(&kept, &case.bytes).unwrap();
                        format!("{}: {fault}\n", kept.display())
                    });
                }
            }
            let _ = report.try_send(());
            tried += 1;
        }
        (tried, read, faults, start.elapsed())
    });
    println!("{reader}: {tried} cases in {time:.1?} of processor time; {read} were read");
    assert!(faults.is_empty(), "\n{}", String::from_iter(faults.into_values()));
    fs::remove_dir_all(folder).unwrap();
    assert!(read > tried / 50 && read < tried, "the changes are too rough, or do nothing");
}
