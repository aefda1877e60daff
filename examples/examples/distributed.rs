//! Fits and searches on several processes, and prints the time and the bytes that each job takes.
//!
//! Build it with `--features mpi` and start it with `mpirun`. Without that, it is one process.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use wellfit::data::Npy;
use wellfit::distributed::Cluster;
use wellfit::nn::MlpClassifier;
use wellfit::prelude::*;
use wellfit::{Float, Labels, Rows};

#[derive(Parser)]
struct Arguments {
    /// A .npy file of features, read as f32, and one of whole-number labels; without them, bundled data
    #[arg(num_args = 2)]
    files: Vec<PathBuf>,
    /// Run only the job of this name; repeat it for more
    #[arg(long)]
    only: Vec<String>,
    /// The folder in which the search keeps its finished fits
    #[arg(long)]
    journal: Option<PathBuf>,
}

fn bundled() -> Result<(Frame<f64>, Vec<i64>)> {
    let (x, y) = datasets::breast_cancer().split_target("diagnosis")?;
    let rows = wellfit::random::permutation(x.n_rows(), 0);
    Ok((
        x.take_rows(&rows).to_frame()?,
        y.take(&rows).encode()?.1.into_iter().map(i64::from).collect(),
    ))
}

fn work(Arguments { files, only, journal }: Arguments) -> Result<()> {
    let cluster = journal.into_iter().fold(wellfit_examples::cluster()?, Cluster::journal);
    let [x, y] = &files[..] else { return fit_all(&cluster, bundled()?, &only) };
    // A real job would read only its own rows.
    let read = cluster.run(|_| Ok((Npy::open(x)?.frame::<f32>()?, Npy::open(y)?.integers()?)))?;
    fit_all(&cluster, read, &only)
}

fn fit_all<F: Float>(
    cluster: &Cluster,
    (x, y): (Frame<F>, Vec<i64>),
    only: &[String],
) -> Result<()> {
    let (rank, size, x) = (cluster.rank(), cluster.size(), x.view()?);
    let own = rank * y.len() / size..(rank + 1) * y.len() / size;
    let (rows, labels) = (x.rows(own.clone()), cluster.labels(&y[own.clone()])?);
    let numbers = Vec::from_iter(y[own].iter().map(|&label| label as f64));
    let (classes, numbers, some) =
        (Dataset::new(&rows, &labels), Dataset::new(&rows, &numbers), x.rows(0..100));
    let first = y.len().min(50_000);

    let job = |name: &str, body: &dyn Fn() -> Result<f64>| {
        if only.is_empty() || only.iter().any(|wanted| wanted == name) {
            let (start, sent) = (Instant::now(), cluster.bytes_sent());
            let (result, seconds) = (body()?, start.elapsed().as_secs_f64());
            if rank == 0 {
                println!(
                    "{name:9} {result:<20.12e} {seconds:8.3} s {:12} bytes",
                    cluster.bytes_sent() - sent
                );
            }
        }
        Ok::<_, Error>(())
    };
    let chance = |of: wellfit::Probabilities<i64>| of.values.column(0).mean();
    let boosting = GradientBoostingClassifier::new().max_leaves(63);
    job("ridge", &|| Ok(cluster.fit(&Ridge::new(), numbers)?.predict(&some)?.iter().sum()))?;
    job("logistic", &|| {
        cluster.fit(&LogisticRegression::new(), classes)?.predict_proba(&some).map(chance)
    })?;
    job("pca", &|| Ok(cluster.fit(&Pca::new(), numbers)?.variances()[0]))?;
    job("k-means", &|| Ok(cluster.fit(&KMeans::new(8).restarts(1), numbers)?.centers().mean()))?;
    job("boosting", &|| cluster.fit(&boosting, classes)?.predict_proba(&some).map(chance))?;
    job("forest", &|| {
        cluster
            .fit(&RandomForestClassifier::new().trees(16), classes)?
            .predict_proba(&some)
            .map(chance)
    })?;
    job("network", &|| {
        cluster
            .fit(&MlpClassifier::new().epochs(2).batch_size(128), classes)?
            .predict_proba(&some)
            .map(chance)
    })?;
    job("search", &|| {
        let search = GridSearch::new(boosting.clone().rounds(30)).axis(
            "l2",
            [0.1, 1.0, 10.0, 100.0],
            |p, l2| p.l2 = l2,
        );
        let model = cluster.search(
            &search.metric(Metric::LogLoss),
            Dataset::new(&x.rows(0..first), &y[..first]),
        )?;
        Ok(model.report.best_scores().mean())
    })
}

fn main() -> ExitCode {
    wellfit_examples::run(work)
}
