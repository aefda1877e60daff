//! A collective on which no rank waits for one that has given up.
//!
//! Before each exchange, ranks tell each other what they are about to do. One that has failed
//! tells its error in place of that, and so all of them stop at the same point.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use wellfit_core::{Collective, Error, Result};

use crate::encode;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Intent {
    Sum(usize),
    SumParts(usize),
    Gather,
    Finish,
    Cancel,
    /// A message, and whether it points at a value. Other ranks may only have seen its effects.
    Fail(String, bool),
}

pub(crate) struct Lockstep<'a> {
    transport: &'a dyn Collective,
    sent: &'a AtomicU64,
    /// The error that all ranks have. Nothing is exchanged after it.
    failure: OnceLock<Error>,
}

impl<'a> Lockstep<'a> {
    pub(crate) fn new(transport: &'a dyn Collective, sent: &'a AtomicU64) -> Self {
        Self { transport, sent, failure: OnceLock::new() }
    }

    /// Tells the `intent` of an exchange of `later` bytes. A `message` travels with it, and those
    /// of all ranks are returned.
    fn agree(&self, intent: &Intent, later: usize, message: &[u8]) -> Result<Vec<Vec<u8>>> {
        if let Some(error) = self.failure.get() {
            return Err(error.clone());
        }
        let own = [&encode(intent)?, message].concat();
        self.sent.fetch_add((own.len() + later) as u64, Ordering::Relaxed);
        let mut messages = self.transport.all_gather(&own)?;
        let take_intent = |bytes: &mut Vec<u8>| {
            let mut rest = &bytes[..];
            let intent = rmp_serde::from_read(&mut rest).map_err(Error::data);
            bytes.drain(..bytes.len() - rest.len());
            intent
        };
        let all: Vec<Intent> = messages.iter_mut().map(take_intent).collect::<Result<_>>()?;
        verdict(&all).map_or(Ok(messages), |error| Err(self.failure.get_or_init(|| error).clone()))
    }

    /// Ends this rank's part, and returns its `outcome` if every rank has succeeded.
    pub(crate) fn finish<T>(self, outcome: Result<T>) -> Result<T> {
        self.agree(&intent(outcome.as_ref().err()), 0, &[]).and(outcome)
    }
}

fn intent(error: Option<&Error>) -> Intent {
    match error {
        None => Intent::Finish,
        Some(Error::Cancelled) => Intent::Cancel,
        Some(error) => Intent::Fail(error.to_string(), matches!(error, Error::Value { .. })),
    }
}

fn verdict(all: &[Intent]) -> Option<Error> {
    let failed = all.iter().enumerate().filter_map(|(rank, intent)| match intent {
        Intent::Fail(message, located) => Some((!located, rank, message)),
        _ => None,
    });
    let differs = all.iter().position(|intent| *intent != all[0]);
    match (failed.min(), differs) {
        (Some((.., message)), None) => Some(Error::data(message)),
        (Some((_, rank, message)), _) => Some(Error::Data(format!("on rank {rank}: {message}"))),
        _ if all.contains(&Intent::Cancel) => Some(Error::Cancelled),
        (None, rank) => rank.map(|rank| {
            Error::Data(format!("ranks 0 and {rank} are out of step; give all the same settings, and validation rows or none"))
        }),
    }
}

impl Collective for Lockstep<'_> {
    fn rank(&self) -> usize {
        self.transport.rank()
    }

    fn size(&self) -> usize {
        self.transport.size()
    }

    fn sum(&self, values: &mut [f64]) -> Result<()> {
        self.agree(&Intent::Sum(values.len()), size_of_val(values), &[])?;
        self.transport.sum(values)
    }

    fn sum_parts(&self, parts: &[i64], own: &mut [i64]) -> Result<()> {
        self.agree(&Intent::SumParts(own.len()), size_of_val(parts), &[])?;
        self.transport.sum_parts(parts, own)
    }

    fn all_gather(&self, bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.agree(&Intent::Gather, 0, bytes)
    }
}
