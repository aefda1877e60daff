//! Curves, comparisons, inspection, calibration and conformal prediction. Give it a folder to
//! save the charts in.

use wellfit::model_selection::*;
use wellfit::plot::Lines;
use wellfit::prelude::*;

fn numbers() -> Result<()> {
    let (x, y) = datasets::diabetes().split_target("progression")?;
    let (data, line) = (Dataset::new(&x, &y), polynomial_regression(1, 1.0));
    let learning = LearningCurve::new(5).metrics([Metric::Rmse]).run(&line, data)?;
    let degrees =
        ValidationCurve::new(line.clone(), "degree", 1..=3, |p, d| p.first.first.next.degree = d);
    let degrees = degrees.metrics([Metric::Rmse]).run(data)?;
    println!("{learning}\n\n{degrees}\n");
    if let Some(folder) = std::env::args_os().nth(1).map(std::path::PathBuf::from) {
        for (name, curve) in [("learning.svg", &learning), ("degrees.svg", &degrees)] {
            let path = folder.join(name);
            std::fs::write(&path, Lines::curve(curve).to_svg()?)
                .map_err(|error| Error::io(&path, error))?;
        }
    }

    let search = GridSearch::new(line.clone())
        .axis("degree", 1..=3, |p, degree| p.first.first.next.degree = degree)
        .axis("lambda", doubling_grid(), |p, lambda| p.next.alpha = lambda)
        .metric(Metric::Rmse);
    let found = search.three_way(data, HoldOut::new([0.6, 0.2, 0.2]))?;
    println!(
        "60/20/20 picks {}, with a test rmse of {:.1}",
        found.report.best().label(),
        found.test.mean()
    );
    println!("Successive halving picks {}", search.halving(3).select(data)?.1.best().label());
    let plan = CrossValidation::new(Cv::k_fold(10).repeats(3)).metrics([Metric::Rmse]);
    println!(
        "The line against a tree: {}",
        compare(&line, &DecisionTreeRegressor::new(), data, &plan)?
    );
    println!("The line: {}", BiasVariance::new().run(&line, data)?);

    let [train, held] = train_test_split(&x, &y)?;
    let model = line.fit(&train.x, &train.y)?;
    let most = &PermutationImportance::new().regressor(&model, held.dataset())?[0];
    let effect = PartialDependence::new(&most.column).points(3).regressor(&model, &held.x)?;
    println!(
        "It relies most on {}, where the mean prediction runs {:.0?}",
        most.column,
        effect.means.as_slice()
    );
    let model = ConformalRegressor::calibrate(model, &held.x, &held.y, 0.9)?;
    println!("Nine in ten new targets lie within {:.0} of its prediction\n", model.radius);
    Ok(())
}

fn classes() -> Result<()> {
    let (x, y) = datasets::breast_cancer().split_target("diagnosis")?;
    let [train, held] = train_test_split(&x, &y)?;
    let bayes = GaussianNaiveBayes::new();
    let loss = |chances| metrics::log_loss(&held.y, &chances, None);
    let (raw, calibrated) =
        (bayes.fit(&train.x, &train.y)?, Calibrated::new(bayes).fit(&train.x, &train.y)?);
    let (before, after) =
        (loss(raw.predict_proba(&held.x)?)?, loss(calibrated.predict_proba(&held.x)?)?);
    println!("Calibration takes naive Bayes from a log loss of {before:.3} to {after:.3}");
    let logistic = StandardScaler::new().then(LogisticRegression::new());
    let tuned = TunedThreshold::new(logistic, Metric::BalancedAccuracy).fit(&train.x, &train.y)?;
    println!("The threshold for balanced accuracy is {:.2}", tuned.threshold().unwrap_or(0.5));
    let sets = ConformalClassifier::calibrate(calibrated, &held.x, &held.y, 0.99)?.sets(&held.x)?;
    let both = sets.iter().filter(|set| set.len() == 2).count();
    println!("To be 99% sure, it must name both classes on {both} of {} rows", sets.len());

    let lines = capacity::Learner(LogisticRegression::new().c(1e6));
    println!(
        "Lines in the plane shatter {} points",
        capacity::VcSearch::new(2).attempts(20).run(&lines)?.nrows()
    );
    Ok(())
}

fn main() -> Result<()> {
    numbers().and_then(|()| classes())
}
