//! Sources of rows whose true function is known.

use std::sync::Arc;

use rand_distr::StandardNormal;
use wellfit::prelude::*;
use wellfit::rand::RngExt;
use wellfit::random::Generator;
use wellfit::{Classification, Regression, Supervised};

pub fn normal(random: &mut Generator) -> f64 {
    random.sample(StandardNormal)
}

/// From −1 to 1.
pub fn even(random: &mut Generator) -> f64 {
    random.random_range(-1.0..1.0)
}

type Function<T> = Arc<dyn Fn(&[f64]) -> T + Send + Sync>;

#[derive(Clone)]
pub struct World {
    pub name: String,
    features: Arc<dyn Fn(&mut Generator) -> Vec<f64> + Send + Sync>,
    /// A row's mean target, or each class's probability.
    truth: Function<Vec<f64>>,
    noise: Arc<dyn Fn(&[f64], &mut Generator) -> f64 + Send + Sync>,
    /// A last column that is made from the target.
    leak: Option<fn(f64, &mut Generator) -> f64>,
}

/// Rows of a world.
pub struct Draw<T> {
    pub x: Frame<f64>,
    pub y: Vec<T>,
    /// A row for each of them.
    pub truth: DMatrix<f64>,
}

impl World {
    /// Numbers with normal noise of this deviation, from `cols` independent columns.
    pub fn numbers(
        name: &str,
        (cols, column): (usize, fn(&mut Generator) -> f64),
        noise: f64,
        mean: impl Fn(&[f64]) -> f64 + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: format!("{name}, {cols} columns, noise {noise}"),
            features: Arc::new(move |random| (0..cols).map(|_| column(random)).collect()),
            truth: Arc::new(move |x| vec![mean(x)]),
            noise: Arc::new(move |_, random| noise * normal(random)),
            leak: None,
        }
    }

    /// Classes with these log-odds against the first one. The share `noise` of labels is random.
    pub fn classes<const K: usize>(
        name: &str,
        columns: (usize, fn(&mut Generator) -> f64),
        noise: f64,
        scores: impl Fn(&[f64]) -> [f64; K] + Send + Sync + 'static,
    ) -> Self {
        let chances = move |x: &[f64]| {
            let odds: Vec<f64> =
                [0.0].into_iter().chain(scores(x)).map(|s| s.min(50.0).exp()).collect();
            let total: f64 = odds.iter().sum();
            odds.iter().map(|own| (1.0 - noise) * own / total + noise / (K + 1) as f64).collect()
        };
        Self { truth: Arc::new(chances), ..Self::numbers(name, columns, noise, |_| 0.0) }
    }

    /// Mixes into every column one that they all share, which gives normal ones this correlation.
    pub fn correlated(self, correlation: f64) -> Self {
        let (name, own) =
            (format!("{}, correlation {correlation}", self.name), self.features.clone());
        let features = move |random: &mut Generator| {
            let shared = correlation.sqrt() * normal(random);
            own(random).iter().map(|x| shared + (1.0 - correlation).sqrt() * x).collect()
        };
        Self { name, features: Arc::new(features), ..self }
    }

    /// Multiplies the noise by a factor that may depend on the row.
    pub fn uneven(self, name: &str, factor: fn(&[f64], &mut Generator) -> f64) -> Self {
        let (name, own) = (format!("{}, {name}", self.name), self.noise.clone());
        Self { name, noise: Arc::new(move |x, random| factor(x, random) * own(x, random)), ..self }
    }

    pub fn leaking(self, name: &str, leak: fn(f64, &mut Generator) -> f64) -> Self {
        Self { name: format!("{}, with {name}", self.name), leak: Some(leak), ..self }
    }

    pub fn draw<T: Drawn>(&self, rows: usize, random: &mut Generator) -> Draw<T::Target> {
        let (mut values, mut y, mut truths) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..rows {
            let x = (self.features)(random);
            let truth = (self.truth)(&x);
            let (target, number) = T::target(&truth, (self.noise)(&x, random), random);
            values.extend(x.into_iter().chain(self.leak.map(|leak| leak(number, random))));
            y.push(target);
            truths.extend(truth);
        }
        let matrix = |values: Vec<f64>| DMatrix::from_row_slice(rows, values.len() / rows, &values);
        Draw { x: matrix(values).into(), y, truth: matrix(truths) }
    }
}

/// A task whose targets can be drawn.
pub trait Drawn: Supervised {
    /// A target, and the same as a number.
    fn target(truth: &[f64], noise: f64, random: &mut Generator) -> (Self::Target, f64);

    /// The targets in the shape of a [`Draw`]'s truth.
    fn matrix(y: &[Self::Target], outputs: usize) -> DMatrix<f64>;
}

impl Drawn for Regression {
    fn target(truth: &[f64], noise: f64, _: &mut Generator) -> (f64, f64) {
        (truth[0] + noise, truth[0] + noise)
    }

    fn matrix(y: &[f64], _: usize) -> DMatrix<f64> {
        DMatrix::from_column_slice(y.len(), 1, y)
    }
}

impl Drawn for Classification {
    fn target(chances: &[f64], _: f64, random: &mut Generator) -> (u32, f64) {
        let mut left: f64 = random.random();
        let class = chances[..chances.len() - 1].iter().take_while(|&chance| {
            left -= chance;
            left > 0.0
        });
        let class = class.count() as u32;
        (class, class.into())
    }

    fn matrix(y: &[u32], outputs: usize) -> DMatrix<f64> {
        DMatrix::from_fn(y.len(), outputs, |row, class| f64::from(y[row] as usize == class))
    }
}
