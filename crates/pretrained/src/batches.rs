//! Running a network over many rows, a few at a time on each thread.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;
use wellfit_core::{Context, Error, Frame, Layout, Result, Schema};
use wellfit_nn::parallel::in_pool;
use wellfit_nn::{Mode, Tape, Var};

/// Tapes between calls. Their buffers spare each call the page faults of fresh memory.
#[derive(Default)]
pub(crate) struct Tapes(Mutex<Vec<Tape>>);

impl Tapes {
    fn idle(&self) -> MutexGuard<'_, Vec<Tape>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The `width` outputs of every row. The `batches` hold each row's number once.
    pub(crate) fn run(
        &self,
        batches: &[&[usize]],
        width: usize,
        context: Context<'_>,
        forward: &(dyn Fn(&mut Tape, &[usize]) -> Result<Var> + Sync),
    ) -> Result<Frame<f32>> {
        let (total, done) = (batches.iter().map(|rows| rows.len()).sum(), AtomicUsize::new(0));
        context.limits.check_matrix::<f32>("the features", total, width)?;
        let one = |rows: &[usize]| {
            let mut tape = self.idle().pop().unwrap_or_else(|| Tape::new(Mode::Inference));
            let output = forward(&mut tape, rows).map(|output| tape.value(output).to_vec());
            tape.reset(Mode::Inference);
            self.idle().push(tape);
            let output = output?;
            if let Some(at) = output.iter().position(|value| !value.is_finite()) {
                let problem = "the network's output is not finite";
                return Err(Error::value(rows[at / width], "the features", problem));
            }
            let done = done.fetch_add(rows.len(), Ordering::Relaxed) + rows.len();
            context.report("encoding", done, total, None).map(|()| output)
        };
        let outputs: Vec<_> = in_pool(|| {
            batches.par_iter().with_max_len(1).map(|rows| one(rows)).collect::<Result<_>>()
        })?;
        let mut values = vec![0.0; total * width];
        for (rows, output) in batches.iter().zip(outputs) {
            for (row, output) in rows.iter().zip(output.chunks_exact(width)) {
                values[row * width..][..width].copy_from_slice(output);
            }
        }
        Frame::dense(values, total, Layout::RowMajor, Schema::Unnamed(width))
    }
}

impl Clone for Tapes {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// They are no part of a model's value.
impl PartialEq for Tapes {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for Tapes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Tapes")
    }
}
