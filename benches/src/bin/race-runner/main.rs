//! Runs one job of the race through the public API; `benches/race/README.md` has the protocol.

mod deep;
mod import;
mod job;
mod linear;
mod nn;
mod pretrained;
mod rounds;
mod svm;
mod trees;
mod unsupervised;
mod workflow;

use std::process::ExitCode;

use wellfit::Float;
use wellfit::prelude::*;

use job::{Inputs, Job};

/// Runs the job's model, if some family has it.
fn run_model<F: Float>(job: &Job) -> Result<()> {
    let inputs = Inputs::<F>::read(job)?;
    let families = [
        deep::run,
        import::run,
        linear::run,
        nn::run,
        pretrained::run,
        svm::run,
        trees::run,
        unsupervised::run,
        workflow::run,
    ];
    let found = families.iter().find_map(|run| run(job, &inputs).transpose());
    found.unwrap_or_else(|| Err(Error::Data(format!("wellfit has no model {:?}", job.model))))
}

fn run() -> Result<()> {
    let path =
        std::env::args_os().nth(1).ok_or_else(|| Error::data("usage: race-runner JOB.json"))?;
    let job = Job::read(path.as_ref())?;
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(job.threads).build().map_err(Error::data)?;
    pool.install(|| match job.x_train.as_ref().or(job.x_test.as_ref()) {
        None if job.model == "bert" => pretrained::bert(&job),
        None => workflow::read_csv(&job),
        Some(source) if source.is_f32()? => run_model::<f32>(&job),
        Some(_) => run_model::<f64>(&job),
    })
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
