//! Measures how bias and variance move with each kind of setting, and which methods depend on
//! where they start. It prints the tables of `docs/bias-and-variance.md` when given `--full`, and
//! otherwise a rough version from a few resamples.

use std::fmt::Display;

use wellfit::model_selection::{BiasVariance, Decomposition, Estimate, Resampling};
use wellfit::nn::{MlpRegressor, Rbm};
use wellfit::prelude::*;
use wellfit::rand::RngExt;
use wellfit::reinforcement::{Exploration, GridWorld, QLearning};
use wellfit::{CrossFit, Encodes, Rows, random};

/// How hard to work.
#[derive(Clone, Copy)]
struct Effort {
    rounds: usize,
    /// The rows that samples are drawn from; a twentieth of them are held out.
    pool: usize,
    starts: u64,
}

/// Rows from −1 to 1, with their targets with and without noise.
struct Known<T> {
    x: DMatrix<f64>,
    y: Vec<T>,
    truth: Vec<T>,
    effort: Effort,
}

fn even(rows: usize, cols: usize, seed: u64) -> DMatrix<f64> {
    let mut generator = random::generator(seed, 0);
    DMatrix::from_fn(rows, cols, |_, _| generator.random_range(-1.0..1.0))
}

/// A wave in two columns, with noise of variance 0.25.
fn wave(effort: Effort) -> Known<f64> {
    let x = even(effort.pool, 2, 1);
    let truth: Vec<f64> = x.row_iter().map(|row| (3.0 * row[0]).sin() + row[1] * row[1]).collect();
    let y =
        truth.iter().zip(&even(effort.pool, 1, 2)).map(|(f, e)| f + 0.75_f64.sqrt() * e).collect();
    Known { x, y, truth, effort }
}

/// Two classes by a rule, with a tenth of the labels flipped.
fn classes(effort: Effort, cols: usize, rule: fn(&[f64]) -> bool) -> Known<bool> {
    let columns = even(cols, effort.pool, 3);
    let truth: Vec<bool> = columns.as_slice().chunks(cols).map(rule).collect();
    let y = truth
        .iter()
        .zip(&even(effort.pool, 1, 4))
        .map(|(&class, &luck)| class != (luck > 0.8))
        .collect();
    Known { x: columns.transpose(), y, truth, effort }
}

impl<T> Known<T> {
    fn measure<E>(&self, models: &[E], rows: usize, cols: usize) -> Result<Vec<Decomposition>>
    where
        E: CrossFit<Frame<f64>, Task: Encodes<Vec<T>>>,
    {
        let plan = BiasVariance::new().rounds(self.effort.rounds).test_share(0.05);
        let x = self.x.columns(0, cols);
        plan.resampling(Resampling::Rows(rows)).run_each(
            models,
            Dataset::new(&x, &self.y),
            Some(&self.truth),
        )
    }

    /// The table of one setting, on 200 training rows.
    fn sweep<V: Display + Copy, E>(
        &self,
        title: &str,
        values: &[V],
        model: impl Fn(V) -> E,
    ) -> Result<()>
    where
        E: CrossFit<Frame<f64>, Task: Encodes<Vec<T>>>,
    {
        let models: Vec<E> = values.iter().map(|&value| model(value)).collect();
        table(title, values, &self.measure(&models, 200, self.x.ncols())?);
        Ok(())
    }
}

fn print_rows(title: &str, values: &[impl Display], rows: &[(&str, Vec<String>)]) {
    let values: Vec<String> = values.iter().map(ToString::to_string).collect();
    println!("| {title} | {} |\n|---|{}", values.join(" | "), "---|".repeat(values.len()));
    rows.iter().for_each(|(name, cells)| println!("| {name} | {} |", cells.join(" | ")));
    println!();
}

fn table(title: &str, values: &[impl Display], found: &[Decomposition]) {
    let cells = |of: fn(&Decomposition) -> Estimate| {
        found.iter().map(|own| format!("{:.3}", of(own))).collect()
    };
    let bias = cells(|own| own.bias.unwrap_or_default());
    let rows = [
        ("bias", bias),
        ("variance", cells(|own| own.variance)),
        ("error", cells(|own| own.error)),
    ];
    print_rows(title, values, &rows);
}

fn settings(effort: Effort) -> Result<()> {
    let wave = wave(effort);
    wave.sweep("Neighbours, k", &[1, 3, 10, 30, 100], |k| KnnRegressor::new().k(k))?;
    wave.sweep("Tree depth", &[1, 2, 4, 6, 12], |depth: usize| {
        DecisionTreeRegressor::new().max_depth(depth)
    })?;
    let network = MlpRegressor::new().learning_rate(0.02).epochs(3 * effort.rounds).patience(None);
    wave.sweep("Network width", &[1, 2, 8, 32, 128], |width| {
        network.clone().hidden([width]).l2(0.0)
    })?;
    wave.sweep("Network L2", &[0.0, 0.001, 0.01, 0.1, 1.0], |l2| {
        network.clone().hidden([128]).l2(l2)
    })?;

    // Each column counts less than the one before.
    let plane = classes(effort, 30, |x| {
        x.iter().zip(1..).map(|(x, at)| x / f64::from(at)).sum::<f64>() > 0.3
    });
    let logistic = |lambda: f64| LogisticRegression::new().c(lambda.recip());
    let one = |rows, cols| plane.measure(&[logistic(0.1)], rows, cols).map(|found| found[0]);
    let (sizes, widths) = ([50, 100, 400, 1600], [1, 2, 5, 15, 30]);
    table(
        "Logistic, rows",
        &sizes,
        &sizes.iter().map(|&rows| one(rows, 30)).collect::<Result<Vec<_>>>()?,
    );
    plane.sweep("Logistic, λ", &[0.01, 1.0, 10.0, 100.0, 1000.0], logistic)?;
    table(
        "Logistic, columns",
        &widths,
        &widths.iter().map(|&cols| one(200, cols)).collect::<Result<Vec<_>>>()?,
    );

    let curved = classes(effort, 2, |x| x[1] > 0.6 * (4.0 * x[0]).sin());
    for c in [0.1, 100.0] {
        let svm = |sigma| Svc::new().kernel(Kernel::rbf_sigma(sigma)).c(c);
        curved.sweep(&format!("RBF σ at C = {c}"), &[0.03, 0.1, 0.3, 1.0, 3.0], svm)?;
    }
    curved.sweep("AdaBoost rounds", &[1, 5, 25, 100, 500], |rounds| {
        AdaBoostClassifier::new().rounds(rounds)
    })
}

/// Points in `blobs` bell-shaped heaps on a grid.
fn heaps(rows: usize, blobs: usize, seed: u64) -> DMatrix<f64> {
    let (noise, place) = (even(rows, 6, seed), random::permutation(rows * blobs, seed));
    DMatrix::from_fn(rows, 2, |row, col| {
        let heap = place[row] % blobs;
        4.0 * [heap % 3, heap / 3][col] as f64 + noise.row(row).columns(3 * col, 3).sum()
    })
}

/// A density has no target, so its loss is the negative log-likelihood. The mean of the fitted
/// densities plays the main prediction, and variance is what a single fit loses against it.
fn mixtures(effort: Effort) -> Result<()> {
    let (held, counts, mut rows) =
        (heaps(effort.pool / 20, 4, 0), [1, 2, 4, 8, 16], [const { Vec::new() }; 3]);
    for k in counts {
        let density = |round| {
            GaussianMixture::new(k).fit_unsupervised(&heaps(200, 4, round))?.log_density(&held)
        };
        let logs: Vec<Vec<f64>> = (1..=effort.rounds as u64).map(density).collect::<Result<_>>()?;
        let logs = DMatrix::from_vec(held.nrows(), logs.len(), logs.concat());
        let (error, pooled) = (-logs.mean(), -logs.map(f64::exp).column_mean().map(f64::ln).mean());
        rows.iter_mut()
            .zip([pooled, error - pooled, error])
            .for_each(|(row, value)| row.push(format!("{value:.3}")));
    }
    let named: Vec<_> = ["bias + noise", "variance", "error"].into_iter().zip(rows).collect();
    print_rows("Mixture components", &counts, &named);
    Ok(())
}

/// Prints where a method ends from each start, on the same data.
fn ends(effort: Effort, name: &str, mut end: impl FnMut(u64) -> Result<f64>) -> Result<()> {
    let mut values: Vec<f64> = (0..effort.starts).map(&mut end).collect::<Result<_>>()?;
    values.sort_by(f64::total_cmp);
    let (least, most) = (values[0], values[values.len() - 1]);
    values.dedup_by(|next, kept| (*next - *kept).abs() < 1e-3 * kept.abs());
    println!("| {name} | {} | {least:.4} | {most:.4} |", values.len());
    Ok(())
}

fn optima(effort: Effort) -> Result<()> {
    println!("| Method and objective | Different ends | Least | Most |\n|---|---|---|---|");
    let points = heaps(450, 9, 0);
    ends(effort, "k-means, inertia", |seed| {
        Ok(KMeans::new(9).restarts(1).seed(seed).fit_unsupervised(&points)?.inertia())
    })?;
    ends(effort, "Mixture, mean log density", |seed| {
        Ok(GaussianMixture::new(9).tol(1e-8).seed(seed).fit_unsupervised(&points)?.log_likelihood())
    })?;

    let first: Vec<usize> = (0..200).collect();
    let (wave, plane) = (wave(effort), classes(effort, 2, |x| x[0] > x[1]));
    let (x, y) = (wave.x.take_rows(&first), wave.y.take_rows(&first));
    let network =
        MlpRegressor::new().hidden([3]).learning_rate(0.02).batch_size(200).patience(None);
    ends(effort, "Network of 3 units, squared error", |seed| {
        metrics::mse(
            &y,
            &network.clone().epochs(60 * effort.rounds).seed(seed).fit(&x, &y)?.predict(&x)?,
            None,
        )
    })?;
    let bars = DMatrix::from_fn(64, 12, |row, col| f64::from(row >> (col / 2) & 1 == 1));
    ends(effort, "RBM of 4 units, mean log-likelihood", |seed| {
        let rbm =
            Rbm::new().n_components(4).learning_rate(0.5).epochs(30 * effort.rounds).seed(seed);
        Ok(rbm.fit_unsupervised(&bars)?.log_likelihood(&bars)?.iter().sum::<f64>() / 64.0)
    })?;

    // Solvers of convex problems have no seed, so the order of the rows stands in for a start.
    let shuffled = |seed| Dataset::new(&plane.x, &plane.y).subset(&random::permutation(200, seed));
    ends(effort, "Logistic regression, log loss", |seed| {
        let rows = shuffled(seed)?;
        metrics::log_loss(
            &rows.y,
            &LogisticRegression::new().fit(&rows.x, &rows.y)?.predict_proba(&rows.x)?,
            None,
        )
    })?;
    ends(effort, "SVM, mean size of the margins", |seed| {
        let rows = shuffled(seed)?;
        Ok(Svc::new().tol(1e-6).fit(&rows.x, &rows.y)?.decision_function(&rows.x)?.abs().mean())
    })?;
    ends(effort, "Linear SGD, squared error", |seed| {
        metrics::mse(
            &y,
            &SgdRegressor::new().epochs(10 * effort.rounds).seed(seed).fit(&x, &y)?.predict(&x)?,
            None,
        )
    })?;
    ends(effort, "Q-learning, sum of the states' values", |seed| {
        let learner =
            QLearning::new().exploration(Exploration::EpsilonGreedy(1.0.into())).rate(0.5);
        let learner = learner.episodes(40 * effort.rounds).initial_value(-(seed as f64)).seed(seed);
        let table = learner.learn(&mut GridWorld::new("S...\n....\n...G")?)?.table;
        // The goal is never acted in, and keeps its first value.
        Ok(table.state_values()[..11].iter().sum())
    })
}

/// The class is whether two columns differ. A third agrees with it on three rows in four.
fn greedy_tree() -> Result<()> {
    let y: Vec<bool> = (0..16).map(|row| (row ^ row >> 1) & 1 == 1).collect();
    let x = DMatrix::from_fn(16, 3, |row, col| {
        f64::from([row & 1 == 1, row & 2 == 2, y[row] != (row < 4)][col])
    });
    let accuracy = |cols| {
        let x = x.columns(0, cols);
        metrics::accuracy(
            &y,
            &DecisionTreeClassifier::new().max_depth(2).fit(&x, &y)?.predict(&x)?,
            None,
        )
    };
    println!(
        "\nA tree of depth 2 has a training accuracy of {} on the two columns alone,",
        accuracy(2)?
    );
    println!("and of {} once it may also split on the third.", accuracy(3)?);
    Ok(())
}

fn main() -> Result<()> {
    let effort = match std::env::args().nth(1).as_deref() {
        Some("--full") => Effort { rounds: 50, pool: 40_000, starts: 20 },
        None => Effort { rounds: 4, pool: 2000, starts: 3 },
        Some(other) => return Err(Error::setting("the argument", other, "--full, or absent")),
    };
    settings(effort)?;
    mixtures(effort)?;
    optima(effort)?;
    greedy_tree()
}
