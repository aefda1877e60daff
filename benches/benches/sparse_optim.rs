//! Update rules, the penalised and robust linear models, text and feature selection.

use std::fmt::Write;

use criterion::Criterion;
use wellfit::data::LibsvmReader;
use wellfit::kernels_svm::linear::{Hinge, LinearSvc};
use wellfit::linear_models::*;
use wellfit::optim::{Optimizer, Rule};
use wellfit::prelude::*;
use wellfit::preprocessing::*;
use wellfit::rand::RngExt;
use wellfit_benches::{Problem, SIZES, time_each};

fn rules(criterion: &mut Criterion, len: usize) -> Result<()> {
    let gradient: Vec<f32> = (0..len).map(|at| (at as f32).sin()).collect();
    let (mut x, start) = (gradient.clone(), |rule| Optimizer::new(rule, 1e-3).start(len));
    let (mut adam, mut momentum) = (start(Rule::ADAM)?, start(Rule::Momentum { momentum: 0.9 })?);
    time_each!(criterion, format!("{len} parameters"), {
        "adam" => adam.step(&mut x, &gradient),
        "momentum" => momentum.step(&mut x, &gradient),
    });
    Ok(())
}

fn dense(criterion: &mut Criterion, problem: &Problem) {
    let Problem { x, y, labels } = problem;
    let sizes: Vec<f64> = y.iter().map(|y| y.abs()).collect();
    time_each!(criterion, problem.name(), {
        "lasso" => Lasso::new().alpha(0.01).fit(x, y),
        "lasso, 5 folds" => LassoCv::new().fit(x, y),
        "l1 logistic" => LogisticRegression::new().l1_ratio(1.0).fit(x, labels),
        "bayesian" => BayesianRegression::new().fit(x, y),
        "poisson" => PoissonRegression::new().fit(x, &sizes),
        "huber" => HuberRegression::new().fit(x, y),
        "quantile" => QuantileRegression::new().fit(x, y),
        "squared hinge" => LinearSvc::new().fit(x, labels),
        "hinge" => LinearSvc::new().hinge(Hinge::Plain).fit(x, labels),
        "perceptron" => Perceptron::new().fit(x, labels),
        "sgd" => SgdClassifier::new().fit(x, labels),
        "gaussian naive bayes" => GaussianNaiveBayes::new().fit(x, labels),
        "best k" => SelectBest::new(5, Anova).fit_transform(x, labels),
        "elimination" => RecursiveElimination::new(Ridge::new(), 5).fit(x, y),
    });
}

fn text(criterion: &mut Criterion, rows: usize) -> Result<()> {
    let mut generator = wellfit::random::generator(0, 0);
    let (mut texts, mut labels, mut file) = (Vec::new(), Vec::new(), String::new());
    for _ in 0..rows {
        // Word frequencies fall with their rank, as in real text.
        let words: Vec<u32> = (0..40).map(|_| 1e5_f64.powf(generator.random()) as u32).collect();
        labels.push(words.iter().filter(|&word| word % 2 == 0).count() > 19);
        texts.push(words.iter().map(|word| format!("w{word} ")).collect::<String>());
    }
    let x = TfidfVectorizer::new().fit_transform(&texts, &())?.1;
    for row in x.as_sparse().into_iter().flat_map(|x| x.row_iter()) {
        file.push_str("\n1");
        for (col, value) in row.col_indices().iter().zip(row.values()) {
            write!(file, " {}:{value:.6}", col + 1).map_err(Error::data)?;
        }
    }
    let y: Vec<f64> = labels.iter().map(|&label| label.into()).collect();
    time_each!(criterion, format!("{rows} texts"), {
        "tf-idf" => TfidfVectorizer::new().fit_transform(&texts, &()),
        "hashing" => HashingVectorizer::new().fit_transform(&texts, &()),
        "read libsvm" => LibsvmReader::new().parse(&file),
        "ridge" => Ridge::new().fit(&x, &y),
        "lasso" => Lasso::new().alpha(1e-4).fit(&x, &y),
        "logistic" => LogisticRegression::new().fit(&x, &labels),
        "l1 logistic" => LogisticRegression::new().l1_ratio(1.0).fit(&x, &labels),
        "squared hinge" => LinearSvc::new().fit(&x, &labels),
        "hinge" => LinearSvc::new().hinge(Hinge::Plain).fit(&x, &labels),
        "sgd" => SgdClassifier::new().fit(&x, &labels),
        "multinomial naive bayes" => MultinomialNaiveBayes::new().fit(&x, &labels),
    });
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    [1000, 10_000_000].into_iter().try_for_each(|len| rules(&mut criterion, len))?;
    SIZES.into_iter().for_each(|size| dense(&mut criterion, &Problem::new(size)));
    [200, 50_000].into_iter().try_for_each(|rows| text(&mut criterion, rows))?;
    criterion.final_summary();
    Ok(())
}
