//! The specimens that predict.

use std::path::Path;

use wellfit::cluster::CovarianceKind;
use wellfit::kernels_svm::{KernelMap, SvcModel};
use wellfit::neighbors::Algorithm;
use wellfit::nn::{Dense, Field, Loss, Module, Samples, Tensor, Trainer};
use wellfit::optim::{Optimizer, PoissonLoss, Rule};
use wellfit::prelude::*;
use wellfit::reinforcement::{CartPole, Dqn, GridWorld, ValueIteration};
use wellfit::trees::{Ensemble, Origin, TreeClassifier, TreeRegressor};
use wellfit::{FeatureWeights, random};

use super::answers::{Answer, export, run};
use super::inputs::*;
use super::{Answers, Specimen, Zoo};

fn regresses<M>(model: &mut M, answers: &mut Answers)
where
    M: Predict<Frame<f64>, Output: Answer> + Predict<Frame<f32>> + PredictRow<[f64]> + ToOnnx,
{
    answers.predicts(model);
    export(model);
}

pub fn linear(zoo: &mut Zoo) {
    zoo.add(
        "linear",
        || LinearRegression::new().inference(true).fit(&*X, &*Y),
        |m, a| {
            regresses(m, a);
            run!(m.inference(), m.feature_weights());
        },
    );
    zoo.add(
        "multi-target-linear",
        || Ridge::new().fit(&*X, &*TWO_TARGETS),
        |m, a| {
            a.keep(m.predict(&*QUERY));
            run!(m.transform_row(ROW, &mut Vec::new(), &mut Scratch::new()));
            export(m);
        },
    );
    zoo.add("ridge-cv", || RidgeCv::new().alphas([0.1, 1.0]).fit(&*X, &*Y), regresses);
    zoo.add("lasso", || Lasso::new().alpha(0.01).fit(&*X, &*Y), regresses);
    let alphas = || wellfit::linear_models::Alphas::Given(vec![0.1, 0.01]);
    zoo.add("lasso-cv", move || LassoCv::new().alphas(alphas()).fit(&*X, &*Y), regresses);
    zoo.add("huber", || HuberRegression::new().fit(&*X, &*Y), regresses);
    zoo.add("poisson", || PoissonRegression::new().fit(&*X, &*Y), regresses);
    zoo.add(
        "bayesian",
        || BayesianRegression::new().fit(&*X, &*Y),
        |m, a| {
            regresses(m, a);
            a.keep(m.predict_std(&*QUERY));
            run!(m.covariance(), m.predict_interval(&*QUERY, 0.9));
            run!(BayesianRegression::new().partial_fit(m, Dataset::new(&*X, &*Y)));
        },
    );
    zoo.add(
        "sgd-regressor",
        || SgdRegressor::new().fit(&*X, &*Y),
        |m, a| {
            regresses(m, a);
            run!(SgdRegressor::new().partial_fit(m, Dataset::new(&*X, &*Y)));
        },
    );

    let batch = || Dataset::new(&*SPARSE_X, &*LABELS);
    for (name, labels) in [("logistic", &TWO_LABELS), ("softmax", &LABELS)] {
        zoo.add(
            name,
            move || LogisticRegression::new().fit(&*X, &**labels),
            |m, a| {
                a.classifies(m);
                run!(m.decision_function(&*QUERY), m.feature_weights());
                export(m);
            },
        );
    }
    zoo.add(
        "sgd-classifier",
        move || SgdClassifier::new().fit_dataset(batch()),
        move |m, a| {
            a.classifies(m);
            run!(SgdClassifier::new().partial_fit(m, batch()));
        },
    );
    zoo.add(
        "gaussian-naive-bayes",
        || GaussianNaiveBayes::new().fit(&*X, &*LABELS),
        move |m, a| {
            a.classifies(m);
            run!(m.moments().count(), GaussianNaiveBayes::new().partial_fit(m, batch()));
        },
    );
    zoo.add(
        "multinomial-naive-bayes",
        || MultinomialNaiveBayes::new().fit(&*X, &*LABELS),
        move |m, a| {
            a.classifies(m);
            run!(MultinomialNaiveBayes::new().partial_fit(m, batch()));
        },
    );

    zoo.add(
        "stepper-f32",
        || Optimizer::new(Rule::RMSPROP, 0.1).start::<f32>(2),
        |m, a| {
            let mut x = vec![1.0; 2];
            a.keep(m.step(&mut x, &[1.0, -2.0]).map(|()| x));
        },
    );
    let stepped = || {
        let mut stepper = Optimizer::new(Rule::ADAM, 0.1).start::<f64>(3)?;
        stepper.step(&mut [0.0; 3], ROW).map(|()| stepper)
    };
    zoo.add("stepper", stepped, |m, a| {
        let mut x = vec![1.0; 3];
        a.keep(m.step(&mut x, &[1.0, -2.0, 0.5]).map(|()| x));
        m.observe(1.0);
        run!(m.rate(), m.step_sparse(&mut [0.0; 3], &[1], &[1.0]));
    });
}

fn machine(model: &mut SvcModel<String>, answers: &mut Answers) {
    answers.classifies(model);
    answers.keep(model.decision_function(&*QUERY));
    run!(model.support_vectors(), model.dual_coefficients(), model.weights(), model.margins());
    export(model);
}

pub fn kernels(zoo: &mut Zoo) {
    zoo.add("svc", || Svc::new().fit(&*X, &*LABELS), machine);
    zoo.add("linear-kernel-svc", || Svc::linear().fit(&*X, &*TWO_LABELS), machine);
    zoo.add(
        "sparse-svc",
        || Svc::new().kernel(Kernel::polynomial(2)).fit(&*SPARSE_X, &*TWO_LABELS),
        machine,
    );
    let learned = || {
        Ok((
            DMatrix::from_fn(Y.len(), 2, |row, col| [1.0, -1.0, 0.0][(row + col) % 3]),
            vec![0.5, 1.0],
        ))
    };
    let map =
        move || KernelMap::fit_centred(&Kernel::rbf(1.0), Dataset::unlabelled(&*X), |_| learned());
    zoo.add("kernel-map", map, |m, a| a.transforms(m));
    let gram = dmatrix![2.0, 1.0, 0.0; 1.0, 2.0, 1.0; 0.0, 1.0, 2.0];
    zoo.add(
        "precomputed-svc",
        move || {
            Svc::new().kernel(Kernel::Precomputed).fit(&gram, &["a", "a", "b"].map(String::from))
        },
        machine,
    );
    zoo.add("svr", || Svr::new().kernel(Kernel::laplacian(0.5)).fit(&*X, &*Y), regresses);
    zoo.add(
        "kernel-ridge",
        || KernelRidge::new().kernel(Kernel::sigmoid(0.1, 0.0)).fit(&*X, &*Y),
        regresses,
    );
    zoo.add(
        "one-class-svm",
        || OneClassSvm::new().fit_unsupervised(&*X),
        |m, a| {
            a.predicts(m);
            a.keep(m.decision_function(&*QUERY));
        },
    );
    zoo.add(
        "nystroem",
        || Nystroem::new().n_components(3).fit_unsupervised(&*X),
        |m, a| {
            a.transforms(m);
            export(m);
        },
    );
    zoo.add(
        "fourier",
        || FourierFeatures::new().n_components(4).fit_unsupervised(&*X),
        |m, a| a.transforms(m),
    );
}

pub fn neighbors(zoo: &mut Zoo) {
    let weights: Vec<f64> = (0..Y.len()).map(|row| 1.0 + (row % 3) as f64).collect();
    zoo.add(
        "knn-classifier",
        move || KnnClassifier::new().fit_dataset(Dataset::new(&*X, &*LABELS).weights(&weights)),
        |m, a| a.classifies(m),
    );
    let single = || X.to_matrix().cast::<f32>();
    zoo.add(
        "knn-f32",
        move || KnnRegressor::new().distance(Distance::Minkowski(3.0)).fit(&single(), &*Y),
        |m, a| a.predicts(m),
    );
    let knn = KnnRegressor::new().weighting(Weighting::Distance).algorithm(Algorithm::BruteForce);
    zoo.add("knn-regressor", move || knn.fit(&*X, &*Y), |m, a| a.predicts(m));
    zoo.add(
        "neighbor-index",
        || NeighborSearch::new().distance(Distance::Cosine).index(&*X),
        |m, a| {
            a.keep(m.nearest(&*QUERY, 3).map(|found| found.distances(0).to_vec()));
            run!(m.nearest_others(2), m.within(&*BATCH, 0.1));
        },
    );
}

fn explains(trees: &Ensemble, answers: &mut Answers) {
    answers.keep(trees.raw_scores(&*GAPPY_QUERY));
    run!(trees.shap(&*QUERY), trees.impurity_importances(), trees.gain_importances());
}

fn tree_regressor<O: Origin>(model: &mut TreeRegressor<O>, answers: &mut Answers) {
    regresses(model, answers);
    explains(model, answers);
    run!(model.to_text(0), model.to_dot(0));
}

fn tree_classifier<O: Origin>(model: &mut TreeClassifier<String, O>, answers: &mut Answers) {
    answers.classifies(model);
    explains(model, answers);
    run!(model.to_text(0), model.to_dot(0));
    export(model);
}

pub fn trees(zoo: &mut Zoo) {
    let numbers = || DecisionTreeRegressor::new().max_depth(2);
    let classes = || DecisionTreeClassifier::new().max_depth(2);
    zoo.add("tree-regressor", move || numbers().fit(&*GAPPY_X, &*Y), tree_regressor);
    zoo.add("tree-classifier", move || classes().fit(&*X, &*LABELS), tree_classifier);
    let shops = || TABLE.select(["shop", "open"]);
    zoo.add(
        "categorical-tree",
        move || TableEncoder::new().then(numbers()).fit(&shops()?, &*Y),
        |m, a| {
            a.keep(m.predict(&*TABLE_QUERY));
            run!(m.predict(&*TABLE), m.predict_row(&TABLE.row(0), &mut Scratch::new()));
            run!(m.next.to_text(0), m.next.shap(&dmatrix![1.0, 0.0; 700.0, f64::NAN]));
            export(m);
        },
    );
    zoo.add(
        "forest-regressor",
        || RandomForestRegressor::new().trees(2).max_depth(2).fit(&*X, &*Y),
        tree_regressor,
    );
    zoo.add(
        "forest-classifier",
        || RandomForestClassifier::new().trees(2).max_depth(2).fit(&*X, &*LABELS),
        tree_classifier,
    );

    let poisson =
        || GradientBoostingRegressor::new().loss(PoissonLoss).rounds(2).min_samples_leaf(5);
    zoo.add(
        "boosting-regressor",
        move || poisson().fit(&*GAPPY_X, &*Y),
        move |m, a| {
            tree_regressor(m, a);
            run!(poisson().partial_fit(m, Dataset::new(&*X, &*Y)));
        },
    );
    let boosting = || GradientBoostingClassifier::new().rounds(2).min_samples_leaf(7);
    for (name, labels) in [("boosting-two-classes", &TWO_LABELS), ("boosting-classifier", &LABELS)]
    {
        zoo.add(
            name,
            move || boosting().fit(&*X, &**labels),
            move |m, a| {
                tree_classifier(m, a);
                run!(boosting().partial_fit(m, Dataset::new(&*X, &**labels)));
            },
        );
    }

    zoo.add(
        "adaboost-regressor",
        || AdaBoostRegressor::new().rounds(2).fit(&*X, &*Y),
        |m, a| {
            regresses(m, a);
            run!(m.staged_predict(&*QUERY), m.impurity_importances());
        },
    );
    zoo.add(
        "adaboost-classifier",
        || AdaBoostClassifier::new().rounds(2).fit(&*X, &*LABELS),
        |m, a| {
            a.classifies(m);
            run!(m.staged_predict(&*QUERY), m.decision_function(&*QUERY), m.impurity_importances());
            export(m);
        },
    );
    zoo.add(
        "bagging-regressor",
        || Bagging::new(Ridge::new()).bags(2).fit(&*X, &*Y),
        |m, a| a.predicts(m),
    );
    zoo.add(
        "bagging-classifier",
        move || Bagging::new(classes()).bags(2).fit(&*X, &*LABELS),
        |m, a| a.classifies(m),
    );

    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../interop/tests/boosters/lightgbm_frame.txt");
    zoo.add("imported-booster", move || Booster::read_lightgbm(&path), |m, a| a.booster(m));
}

pub fn clusters(zoo: &mut Zoo) {
    zoo.add(
        "k-means",
        || KMeans::new(3).fit_unsupervised(&*X),
        |m, a| {
            a.predicts(m);
            a.transforms(m);
            run!(m.centers(), MiniBatchKMeans::new(3).partial_fit(m, Dataset::unlabelled(&*X)));
        },
    );
    use CovarianceKind::*;
    for (name, kind) in
        [("full", Full), ("tied", Tied), ("diagonal", Diagonal), ("spherical", Spherical)]
    {
        zoo.add(
            &format!("{name}-mixture"),
            move || GaussianMixture::new(2).covariance(kind).fit_unsupervised(&*X),
            |m, a| {
                a.classifies(m);
                a.keep(m.log_density(&*QUERY));
                run!(
                    m.means(),
                    m.covariances(),
                    m.log_likelihood(),
                    m.bic(&*QUERY),
                    m.sample(3, 0)
                );
            },
        );
    }
    zoo.add(
        "dbscan",
        || Dbscan::new(0.3).min_samples(2).fit_unsupervised(&*X),
        |m, a| {
            a.keep(Ok(m.labels.clone()));
            run!(m.n_clusters());
        },
    );
    zoo.add(
        "dendrogram",
        || Agglomerative::new().fit_unsupervised(&*X),
        |m, a| {
            a.keep(m.labels(3));
            a.keep(m.cut(0.5));
            run!(m.labels(1));
        },
    );
}

/// Trains a layer for so many epochs in all, going on from the checkpoint if there is one.
fn trained(checkpoint: &Path, epochs: usize) -> Result<Vec<f32>> {
    let rows = vec![0.0_f32, 1.0, 1.0, 0.0, 1.0, 1.0];
    let data = Samples::new([Field::new(&rows[..], [2]), Field::classes([0, 1, 1])])?;
    let mut layer = Dense::<f32>::new(2, 2, &mut random::generator(0, 0));
    let run = Trainer::new().epochs(epochs).on(&data).checkpoint(checkpoint);
    run.fit(&mut layer, Loss::CROSS_ENTROPY)?;
    Ok(layer.infer(&Tensor::new([3, 2], &rows)?)?.to_vec())
}

pub fn networks(zoo: &mut Zoo) {
    zoo.add(
        "mlp-classifier",
        || MlpClassifier::new().hidden([4]).epochs(2).fit(&*X, &*LABELS),
        |m, a| {
            a.classifies(m);
            run!(m.training().last());
            export(m);
        },
    );
    let mlp = || MlpRegressor::new().hidden([4]).epochs(2);
    zoo.add("mlp-regressor", move || mlp().fit(&*X, &*Y), regresses);
    zoo.add(
        "mlp-multi-regressor",
        move || mlp().fit(&*X, &*TWO_TARGETS),
        |m, a| {
            a.keep(m.predict(&*QUERY));
            run!(m.predict_row_into(ROW, &mut [0.0; 2], &mut Scratch::new()));
        },
    );
    zoo.add(
        "autoencoder",
        || Autoencoder::new(2).hidden([3]).epochs(2).fit_unsupervised(&*X),
        |m, a| {
            a.transforms(m);
            a.keep(m.reconstruction_errors(&*QUERY));
            run!(m.inverse_transform(&dmatrix![0.5, 0.1]));
        },
    );
    zoo.add(
        "rbm",
        || Rbm::new().n_components(2).fit_unsupervised(&*X),
        |m, a| {
            a.transforms(m);
            a.keep(m.free_energy(&*QUERY));
            run!(m.weights(), m.log_likelihood(&*QUERY), m.pseudo_likelihood(&*QUERY));
            run!(m.gibbs(&*QUERY, 2, 0));
        },
    );

    // A checkpoint is loaded only by the run that goes on from it, which also replaces it.
    let ask = |path: &Path| {
        let (copy, mut answers) = (tempfile::NamedTempFile::new().unwrap(), Answers::default());
        std::fs::copy(path, &copy).unwrap();
        answers.keep(Ok(trained(copy.path(), 2)?));
        run!(trained(copy.path(), 3));
        Ok(answers)
    };
    let write = Box::new(|path: &Path| trained(path, 2).map(drop));
    zoo.0.push(Specimen { name: "checkpoint".into(), write, ask: Box::new(ask) });
}

pub fn agents(zoo: &mut Zoo) {
    zoo.add(
        "q-table",
        || ValueIteration::new().solve(&GridWorld::new("S.\n.G")?),
        |m, a| {
            a.keep(Ok(m.state_values()));
            run!(m.policy(), m.best_action(3));
        },
    );
    let dqn = Dqn::new().hidden([3]).steps(100).warm_up(50);
    zoo.add(
        "q-network",
        move || Ok(dqn.learn(&mut CartPole::new())?.network),
        |m, a| {
            a.keep(m.values([0.1, 0.2, -0.1, 0.0]));
            run!(m.best_action([0.0; 4]));
        },
    );
}
