//! The problems on which the rules and their thresholds were settled.

use std::f64::consts::PI;

use wellfit::optim::{Optimizer, Rule};
use wellfit::prelude::*;
use wellfit::rand::RngExt;
use wellfit::study::Verdict::*;

use crate::problem::Set;
use crate::world::{World, even, normal};

fn friedman(x: &[f64]) -> f64 {
    let u = |col: usize| (x[col] + 1.0) / 2.0;
    10.0 * (PI * u(0) * u(1)).sin() + 20.0 * (u(2) - 0.5).powi(2) + 10.0 * u(3) + 5.0 * u(4)
}

pub fn problems() -> Set {
    let line = |cols, noise| {
        World::numbers("plane", (cols, normal), noise, |x| 2.0 * x[0] - x[1] + 0.5 * x[2])
    };
    let dense = |cols, noise| {
        World::numbers("dense plane", (cols, normal), noise, |x| {
            x.iter().sum::<f64>() / (x.len() as f64).sqrt()
        })
    };
    let wave = |noise| World::numbers("sine", (1, even), noise, |x| (2.0 * PI * x[0]).sin());
    let bowl = |noise| World::numbers("parabola", (2, even), noise, |x| (x[0] + 1.0).powi(2) * 2.0);
    let steps = |noise| {
        World::numbers("steps", (4, even), noise, |x| {
            2.0 * f64::from(x[0] > 0.0) + f64::from(x[1] > 0.3)
        })
    };
    let friedman = |noise| World::numbers("Friedman", (8, even), noise, friedman);
    let logit = |cols, scale: f64| {
        World::classes("plane", (cols, normal), 0.0, move |x| [scale * (x[0] - x[1] + 0.5 * x[2])])
    };
    let ring = |noise| {
        World::classes("ring", (2, even), noise, |x| [20.0 * (0.6 - x[0] * x[0] - x[1] * x[1])])
    };
    let xor = |noise| World::classes("xor", (4, even), noise, |x| [8.0 * (x[0] * x[1]).signum()]);
    let boxed = |noise| {
        World::classes("corner", (5, even), noise, |x| {
            [if x[0] > -0.4 && x[1] > -0.4 { 9.0 } else { -9.0 }]
        })
    };
    let static_ = |cols| World::numbers("nothing", (cols, normal), 1.0, |_| 0.0);
    let coin = |cols, odds: f64| World::classes("nothing", (cols, normal), 0.0, move |_| [odds]);

    let (ridge, logistic) = (|alpha| Ridge::new().alpha(alpha), |c| LogisticRegression::new().c(c));
    let (tree, sorter) = (DecisionTreeRegressor::new, DecisionTreeClassifier::new);
    let (forest, boosting) = (RandomForestClassifier::new, GradientBoostingRegressor::new);
    let svc = |gamma: f64, c| Svc::new().kernel(Kernel::rbf(gamma)).c(c);
    let mut set = Set::default();

    set.add(
        HighBias,
        ("ridge", ridge(1.0)),
        &[&wave(0.3), &bowl(0.1), &friedman(1.0)],
        &[150, 1000],
    );
    set.add(HighBias, ("heavy ridge", ridge(1e5)), &[&line(5, 1.0), &line(5, 4.0)], &[200, 1000]);
    set.add(
        HighBias,
        ("stump", tree().max_depth(1)),
        &[&line(5, 0.5), &friedman(1.0)],
        &[200, 1000],
    );
    set.add(HighBias, ("logistic", logistic(1.0)), &[&ring(0.1), &xor(0.2)], &[200, 1000]);
    set.add(HighBias, ("90 neighbours", KnnRegressor::new().k(90)), &[&wave(0.3)], &[180, 250]);
    set.add(HighBias, ("3 rounds", boosting().rounds(3)), &[&friedman(1.0), &steps(0.5)], &[400]);
    set.add(HighBias, ("wide SVM", svc(0.001, 0.1)), &[&ring(0.0), &xor(0.0)], &[400]);

    set.add(
        HighVariance,
        ("tree", tree()),
        &[&line(5, 2.0), &wave(0.5), &steps(1.0)],
        &[150, 1000],
    );
    set.add(HighVariance, ("tree", sorter()), &[&logit(5, 1.5), &ring(0.3)], &[200, 1000]);
    set.add(
        HighVariance,
        ("1 neighbour", KnnClassifier::new().k(1)),
        &[&ring(0.3), &logit(3, 1.5)],
        &[200, 800],
    );
    set.add(
        HighVariance,
        ("least squares", ridge(1e-6)),
        &[&line(50, 1.5), &dense(50, 0.5)],
        &[90, 120],
    );
    set.add(HighVariance, ("ridge", ridge(3.0)), &[&dense(80, 0.7)], &[150]);
    set.add(HighVariance, ("degree 15", polynomial_regression(15, 0.0)), &[&wave(0.4)], &[40, 60]);
    set.add(
        HighVariance,
        ("degree 4", polynomial_regression(4, 1e-6)),
        &[&line(4, 1.0)],
        &[150, 300],
    );
    set.add(HighVariance, ("free logistic", logistic(1e4)), &[&logit(40, 2.0)], &[150, 250]);
    let greedy = boosting().rounds(150).learning_rate(0.7).min_samples_leaf(2);
    set.add(HighVariance, ("greedy boosting", greedy), &[&line(4, 2.5), &steps(1.5)], &[300]);
    set.add(HighVariance, ("tight SVM", svc(30.0, 1e3)), &[&ring(0.4)], &[300]);

    set.add(
        GoodFit,
        ("ridge", ridge(1.0)),
        &[&line(5, 0.1), &line(5, 1.5), &line(3, 5.0)],
        &[200, 1500],
    );
    set.add(GoodFit, ("logistic", logistic(1.0)), &[&logit(4, 0.8), &logit(4, 4.0)], &[300, 1500]);
    set.add(
        GoodFit,
        ("forest", forest()),
        &[&boxed(0.0), &boxed(0.1), &ring(0.0), &ring(0.1)],
        &[400, 1200],
    );
    set.add(
        GoodFit,
        ("degree 2", polynomial_regression(2, 0.01)),
        &[&bowl(0.1), &bowl(2.0)],
        &[150],
    );
    set.add(GoodFit, ("degree 7", polynomial_regression(7, 1e-4)), &[&wave(0.3)], &[150, 600]);
    set.add(GoodFit, ("small tree", tree().max_depth(2)), &[&steps(0.3), &steps(1.5)], &[600]);
    set.add(
        GoodFit,
        ("15 neighbours", KnnRegressor::new().k(15)),
        &[&wave(0.3), &wave(0.7)],
        &[600],
    );
    set.add(GoodFit, ("SVM", svc(1.0, 3.0)), &[&ring(0.0), &ring(0.2)], &[600]);
    set.add(
        GoodFit,
        ("boosting", boosting().max_leaves(4)),
        &[&steps(0.5), &friedman(3.0)],
        &[1500],
    );

    let slow = Optimizer::new(Rule::ADAGRAD, 0.003);
    set.add(
        NotConverged,
        ("slow SGD", SgdRegressor::new().optimizer(slow).epochs(2)),
        &[&line(5, 1.0), &dense(20, 0.5)],
        &[200, 1000],
    );
    set.add(
        NotConverged,
        ("slow SGD", SgdClassifier::new().optimizer(slow)),
        &[&logit(5, 3.0)],
        &[200, 1000],
    );
    set.add(NotConverged, ("2 iterations", logistic(1.0).max_iter(2)), &[&logit(5, 3.0)], &[300]);

    let copy = line(5, 1.0).leaking("a noisy copy", |y, random| y + 0.1 * normal(random));
    let exact = static_(4).leaking("a multiple", |y, _| 3.0 * y + 1.0);
    let label = logit(5, 1.5).leaking("the label, 1% flipped", |y, random| {
        if random.random_bool(0.01) { 1.0 - y } else { y }
    });
    set.add(Leakage, ("ridge", ridge(1.0)), &[&copy, &exact], &[100, 1000]);
    set.add(Leakage, ("tree", sorter().max_depth(4)), &[&label], &[200, 1000]);

    set.add(NoSignal, ("ridge", ridge(1.0)), &[&static_(2), &static_(30)], &[80, 1000]);
    set.add(NoSignal, ("tree", tree()), &[&static_(5)], &[80, 500]);
    set.add(NoSignal, ("forest", forest()), &[&coin(5, 0.0), &coin(20, -2.0)], &[150, 500]);
    set
}
