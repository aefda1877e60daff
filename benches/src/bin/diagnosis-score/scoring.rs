//! The problems that score the rules. They were written after the rules were fixed, with other
//! functions, columns and noise, and mostly other models.

use wellfit::nn::{MlpClassifier, MlpRegressor};
use wellfit::optim::{Optimizer, Rule};
use wellfit::prelude::*;
use wellfit::rand::RngExt;
use wellfit::random::Generator;
use wellfit::study::Verdict::*;

use crate::problem::Set;
use crate::world::{World, even, normal};

fn skewed(random: &mut Generator) -> f64 {
    (0.6 * normal(random)).exp()
}

fn flag(random: &mut Generator) -> f64 {
    random.random_bool(0.5).into()
}

fn rating(random: &mut Generator) -> f64 {
    random.random_range(1..=5).into()
}

/// Coefficients that alternate in sign and shrink.
fn fading(x: &[f64]) -> f64 {
    x.iter().zip(1..).map(|(x, at)| x * (-1.0_f64).powi(at) / f64::from(at).sqrt()).sum()
}

pub fn problems() -> Set {
    let outliers =
        |_: &[f64], random: &mut Generator| if random.random_bool(0.05) { 4.0 } else { 1.0 };
    let linked =
        |cols, noise| World::numbers("fading plane", (cols, normal), noise, fading).correlated(0.5);
    let wild = |noise| {
        World::numbers("fading plane", (6, normal), noise, fading).uneven("outliers", outliers)
    };
    let fanning = |noise| {
        World::numbers("prices", (4, skewed), noise, |x| 2.0 * x[0] + x[1] - x[3])
            .uneven("growing", |x, _| x[0])
    };
    let bump = |noise| {
        World::numbers("bump", (2, normal), noise, |x| {
            3.0 * (-(x[0] * x[0] + x[1] * x[1]) / 2.0).exp()
        })
    };
    let kink =
        |noise| World::numbers("kinks", (5, normal), noise, |x| 2.0 * x[0].abs() + x[1].max(0.0));
    let synergy = |noise| {
        World::numbers("synergy", (6, normal), noise, |x| x[0] + 1.5 * x[1] * x[2]).correlated(0.2)
    };
    let ripple = |noise| {
        World::numbers("damped ripple", (1, even), noise, |x| (9.0 * x[0]).cos() * (-x[0]).exp())
    };
    let survey = |noise| World::numbers("ratings", (6, rating), noise, |x| x[0].min(x[1]));
    let needle = |cols, noise| {
        World::numbers("three of many", (cols, normal), noise, |x| 1.5 * (x[0] + x[1] - x[2]))
    };
    let tilt = |cols, scale: f64| {
        World::classes("fading plane", (cols, normal), 0.0, move |x| [scale * fading(x)])
            .correlated(0.3)
    };
    let sectors = |scale: f64| {
        World::classes("three sectors", (4, normal), 0.0, move |x| [scale * x[0], scale * x[1]])
    };
    let band =
        |noise| World::classes("band", (3, normal), noise, |x| [6.0 * (0.9 - (x[0] + x[1]).abs())]);
    let board = |noise| {
        World::classes("chessboard", (2, even), noise, |x| {
            [12.0 * (4.7 * x[0]).cos() * (4.7 * x[1]).cos()]
        })
    };
    let rare = World::classes("rare class", (5, normal), 0.0, |x| [2.0 * x[0] + x[1] - 3.5]);
    let rule = |noise| {
        World::classes("rule", (8, flag), noise, |x| [16.0 * (x[0] * x[1]).max(x[2] * x[3]) - 8.0])
    };
    let shells = |noise| {
        World::classes("three shells", (2, normal), noise, |x| {
            let radius = x[0].hypot(x[1]);
            [8.0 * (radius - 0.9), 8.0 * (2.0 * radius - 2.4)]
        })
    };

    let (tree, sorter) = (DecisionTreeRegressor::new, DecisionTreeClassifier::new);
    let (logistic, booster) = (LogisticRegression::new, GradientBoostingClassifier::new);
    let kernel_ridge =
        |gamma: f64, alpha| KernelRidge::new().kernel(Kernel::rbf(gamma)).alpha(alpha);
    let network = |width: usize| MlpRegressor::new().hidden([width]).learning_rate(0.01).epochs(60);
    let mut set = Set::default();

    set.add(
        HighBias,
        ("least squares", LinearRegression::new()),
        &[&bump(0.3), &kink(0.8), &synergy(1.0), &survey(0.3)],
        &[250, 3000],
    );
    set.add(HighBias, ("Huber", HuberRegression::new()), &[&ripple(0.4), &kink(0.3)], &[300]);
    set.add(
        HighBias,
        ("heavy lasso", Lasso::new().alpha(1.1)),
        &[&needle(10, 1.0), &fanning(0.5)],
        &[200, 900],
    );
    set.add(
        HighBias,
        ("discriminant", LinearDiscriminant::new()),
        &[&band(0.1), &shells(0.1)],
        &[300, 2000],
    );
    set.add(HighBias, ("naive Bayes", GaussianNaiveBayes::new()), &[&board(0.05)], &[600, 2000]);
    set.add(
        HighBias,
        ("one component", Pca::new().components(1).then(Ridge::new())),
        &[&linked(6, 0.7)],
        &[200, 900],
    );
    set.add(
        HighBias,
        ("forest of stumps", RandomForestRegressor::new().max_depth(1)),
        &[&kink(0.5), &needle(5, 0.5)],
        &[500],
    );
    set.add(
        HighBias,
        ("smooth kernel ridge", kernel_ridge(0.05, 3.0)),
        &[&ripple(0.2), &bump(0.2)],
        &[300],
    );
    set.add(
        HighBias,
        ("shallow tree", sorter().max_depth(1)),
        &[&rule(0.1), &sectors(3.0)],
        &[400, 1500],
    );
    set.add(
        HighBias,
        ("penalised network", network(16).l2(1.0)),
        &[&kink(0.5), &synergy(0.5)],
        &[500],
    );

    set.add(
        HighVariance,
        ("tree", tree()),
        &[&wild(1.2), &bump(0.8), &survey(1.2), &fanning(1.5)],
        &[250, 2000],
    );
    set.add(HighVariance, ("tree", sorter()), &[&sectors(1.5), &rare, &band(0.3)], &[400, 2000]);
    set.add(
        HighVariance,
        ("2 neighbours", KnnRegressor::new().k(2)),
        &[&bump(1.2), &ripple(1.2)],
        &[300, 1200],
    );
    set.add(
        HighVariance,
        ("least squares", LinearRegression::new()),
        &[&needle(100, 2.0), &linked(110, 1.5)],
        &[210, 300],
    );
    set.add(
        HighVariance,
        ("discriminant", LinearDiscriminant::new()),
        &[&tilt(60, 1.5)],
        &[150, 240],
    );
    set.add(
        HighVariance,
        ("loose kernel ridge", kernel_ridge(2.0, 1e-5)),
        &[&bump(0.6)],
        &[150, 450],
    );
    set.add(
        HighVariance,
        ("cubic", polynomial_regression(3, 1e-3)),
        &[&synergy(1.5), &wild(1.0)],
        &[250],
    );
    let eager = booster().rounds(200).learning_rate(0.5).min_samples_leaf(3);
    set.add(HighVariance, ("eager boosting", eager), &[&tilt(5, 1.2), &band(0.4)], &[500]);
    set.add(
        HighVariance,
        ("forest of 2", RandomForestRegressor::new().trees(2)),
        &[&kink(1.5), &wild(1.0)],
        &[500],
    );
    set.add(
        HighVariance,
        ("unchecked network", network(96).l2(0.0).epochs(120).patience(None)),
        &[&wild(1.2), &linked(8, 1.5)],
        &[200],
    );

    set.add(
        GoodFit,
        ("least squares", LinearRegression::new()),
        &[&linked(6, 0.2), &linked(4, 2.0), &wild(1.0), &fanning(0.7)],
        &[400, 3000],
    );
    set.add(
        GoodFit,
        ("lasso", Lasso::new().alpha(0.15)),
        &[&needle(60, 1.0), &needle(60, 2.5)],
        &[300, 900],
    );
    set.add(
        GoodFit,
        ("logistic", logistic()),
        &[&sectors(2.0), &rare, &tilt(6, 1.5)],
        &[500, 2500],
    );
    set.add(
        GoodFit,
        ("forest", RandomForestClassifier::new()),
        &[&shells(0.05), &band(0.1), &rule(0.1)],
        &[900, 2500],
    );
    set.add(
        GoodFit,
        ("extra trees", RandomForestRegressor::extra_trees().min_samples_leaf(5)),
        &[&bump(0.5), &survey(0.7)],
        &[1200],
    );
    set.add(GoodFit, ("kernel ridge", kernel_ridge(0.5, 1.0)), &[&bump(0.3), &bump(1.2)], &[500]);
    set.add(
        GoodFit,
        ("support vectors", Svr::new().kernel(Kernel::rbf(15.0))),
        &[&ripple(0.3), &ripple(0.8)],
        &[500],
    );
    set.add(
        GoodFit,
        ("boosting", booster().max_leaves(5).rounds(60)),
        &[&rule(0.2), &shells(0.2)],
        &[1500],
    );
    set.add(
        GoodFit,
        ("30 neighbours", KnnClassifier::new().k(30)),
        &[&shells(0.2), &band(0.2)],
        &[2000],
    );
    set.add(GoodFit, ("network", network(32)), &[&kink(0.7), &bump(0.4)], &[900]);

    let hasty = SgdRegressor::new().optimizer(Optimizer::new(Rule::ADAM, 3e-4)).epochs(5);
    set.add(NotConverged, ("hasty SGD", hasty), &[&linked(8, 0.8), &fanning(0.5)], &[300, 1200]);
    set.add(
        NotConverged,
        ("1 epoch", MlpRegressor::new().hidden([32]).epochs(1)),
        &[&kink(0.5), &synergy(0.7)],
        &[600],
    );
    set.add(
        NotConverged,
        ("crawling network", MlpClassifier::new().hidden([32]).learning_rate(5e-5).epochs(20)),
        &[&band(0.05), &sectors(3.0)],
        &[600],
    );
    let cut_short = Svc::new().c(10.0).max_iter(8).fixed_budget(true);
    set.add(NotConverged, ("8 SVM steps", cut_short), &[&shells(0.05), &band(0.1)], &[500]);
    set.add(
        NotConverged,
        ("1 lasso pass", Lasso::new().alpha(0.001).max_iter(1)),
        &[&linked(30, 0.5)],
        &[300],
    );

    let taxed = fanning(1.0).leaking("the price after tax", |y, _| (120.0 * y).round() / 100.0);
    let squashed =
        kink(1.0).leaking("a squashed copy", |y, random| (y / 4.0).tanh() + 0.01 * normal(random));
    let graded = linked(5, 1.0)
        .leaking("the target in 12 grades", |y, _| (2.0 * y).round().clamp(-6.0, 6.0));
    let billed =
        rare.clone().leaking("an amount for one class", |y, random| y * (1.0 + skewed(random)));
    let coded = sectors(1.5).leaking("a code of the class", |y, _| [7.0, 2.0, 4.0][y as usize]);
    let scored = tilt(6, 1.0).leaking("a later score", |y, random| y + 0.15 * normal(random));
    set.add(
        Leakage,
        ("boosting", GradientBoostingRegressor::new()),
        &[&taxed, &squashed, &graded],
        &[300, 1500],
    );
    set.add(Leakage, ("logistic", logistic()), &[&billed, &coded, &scored], &[300, 1500]);

    let hiss =
        |cols| World::numbers("nothing", (cols, skewed), 1.0, |_| 5.0).uneven("outliers", outliers);
    let dice = World::classes("three-sided die", (10, rating), 0.0, |_| [0.0, -1.0]);
    let lottery = World::classes("lottery", (6, normal), 0.0, |_| [-2.5]).correlated(0.6);
    set.add(NoSignal, ("lasso", Lasso::new().alpha(0.02)), &[&hiss(3), &hiss(150)], &[120, 700]);
    set.add(NoSignal, ("boosting", booster().rounds(40)), &[&dice, &lottery], &[200, 1500]);
    set.add(NoSignal, ("neighbours", KnnClassifier::new()), &[&dice, &lottery], &[100, 600]);
    set
}
