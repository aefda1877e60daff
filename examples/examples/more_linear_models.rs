//! Robust, count and Bayesian regression, baseline classifiers, and feature selection.

use wellfit::kernels_svm::linear::LinearSvc;
use wellfit::linear_models::*;
use wellfit::prelude::*;
use wellfit::preprocessing::{Anova, RecursiveElimination, SelectBest};

fn main() -> Result<()> {
    let (x, y) = datasets::diabetes().split_target("progression")?;
    let [train, test] = train_test_split(&x, &y)?;
    macro_rules! compare {
        ($metric:ident, $train:ident, $test:ident: $($name:literal => $estimator:expr,)*) => {$(
            let model = StandardScaler::new().then($estimator).fit(&$train.x, &$train.y)?;
            let score = metrics::$metric(&$test.y, &model.predict(&$test.x)?, None)?;
            println!("{:28} {} {score:.3}", $name, stringify!($metric));
        )*};
    }
    compare! { r2, train, test:
        "Huber" => HuberRegression::new(),
        "median" => QuantileRegression::new(),
        "Poisson" => PoissonRegression::new(),
        "stochastic gradient descent" => SgdRegressor::new(),
        "ridge on four columns" => RecursiveElimination::new(Ridge::new(), 4).then(Ridge::new()),
    }
    let bayes = BayesianRegression::new().fit(&train.x, &train.y)?;
    let (low, high) = bayes.predict_interval(&test.x, 0.9)?[0];
    println!("The first test target lies from {low:.0} to {high:.0}, with probability 0.9\n");

    let (x, y) = datasets::breast_cancer().split_target("diagnosis")?;
    let [train, test] = train_test_split(&x, &y)?;
    compare! { accuracy, train, test:
        "naive Bayes" => GaussianNaiveBayes::new(),
        "perceptron" => Perceptron::new(),
        "linear SVM" => LinearSvc::new(),
        "L1 logistic" => LogisticRegression::new().l1_ratio(1.0),
        "logistic on five columns" => SelectBest::new(5, Anova).then(LogisticRegression::new()),
    }
    Ok(())
}
