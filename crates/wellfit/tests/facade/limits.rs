//! Input past a stated limit is refused before the memory or the work is spent.

use std::fs::File;

use allocation_counter::measure;
use wellfit::cluster::Linkage;
use wellfit::data::{Idx, LibsvmReader, Npy};
use wellfit::decomposition::Covariance;
use wellfit::kernels_svm::kernel_matrix;
use wellfit::model_selection::PartialDependence;
use wellfit::model_selection::capacity::{self, OriginSpheres};
use wellfit::nalgebra_sparse::CsrMatrix;
use wellfit::optim::Lbfgs;
use wellfit::prelude::*;
use wellfit::{Context, Limits};
use wellfit_conformance::{Case, assert_refused, with_threads};

const SIZE: &str = "max_bytes";
const HUGE: usize = 1 << 40;

/// The request would take gigabytes. Counting every allocation bounds the work too.
#[track_caller]
fn refused<T>(words: &str, request: impl FnOnce() -> Result<T> + Send) {
    let (outcome, memory) = with_threads(1, || {
        let mut outcome = Ok(());
        let memory = measure(|| outcome = request().map(drop));
        (outcome, memory)
    });
    assert_refused(outcome, words);
    assert!(memory.bytes_total < 200 << 20, "{memory:?}");
}

#[test]
fn files() {
    let folder = tempfile::tempdir().unwrap();
    let (path, limits) = (&folder.path().join("file"), Limits { max_bytes: 5000 });
    // A file of holes takes no room on disk.
    File::create(path).unwrap().set_len(17_000_000_000).unwrap();
    refused(SIZE, || Table::read_csv(path));
    refused(SIZE, || Npy::open(path));
    refused(SIZE, || LinearModel::<Vec<f64>>::load(path));
    refused(SIZE, || Booster::read_xgboost(path));
    refused(SIZE, || Booster::read_lightgbm(path));
    refused(SIZE, || wellfit::nn::Weights::<f32>::load(path));
    refused("line 1", || LibsvmReader::new().read(path));

    std::fs::write(path, [0, 0, 8, 2, 255, 255, 255, 255, 0, 0, 1, 0]).unwrap();
    refused(SIZE, || Idx::read(path));
    wellfit::data::write_npy(path, &DMatrix::<f32>::zeros(1000, 1)).unwrap();
    refused(SIZE, || Npy::open_within(path, limits)?.frame::<f64>());
    refused(SIZE, || {
        CsvReader::new().limits(limits).parse("a,b\n".to_owned() + &"1,2\n".repeat(1000))
    });
    refused(SIZE, || LibsvmReader::new().parse("1 99999999999:1"));
    let wide = "1,".repeat(1_000_001);
    refused("columns", || CsvReader::new().separator(b',').parse(&wide));
}

#[test]
fn data_that_is_too_wide_or_too_long_for_the_method() {
    let (wide, long) = (&Case::new(4, 60_000, 2, 0), &Case::new(100_000, 1, 2, 0));
    refused(SIZE, || PolynomialFeatures::new().degree(9).fit_unsupervised(&wide.x.columns(0, 500)));
    refused(SIZE, || Covariance::new().fit_unsupervised(&wide.x));
    refused(SIZE, || BayesianRegression::new().fit(&wide.x, &wide.y));
    refused(SIZE, || GaussianMixture::new(2).fit_unsupervised(&wide.x));
    refused(SIZE, || LinearDiscriminant::new().fit(&wide.x, &wide.labels));
    refused(SIZE, || Agglomerative::new().linkage(Linkage::Average).fit_unsupervised(&long.x));
    refused(SIZE, || kernel_matrix(&Kernel::Linear, &long.x, &long.x));
    refused(SIZE, || NeighborSearch::new().index(&long.x)?.nearest_others(50_000));
    refused(SIZE, || Nystroem::new().n_components(100_000).fit_unsupervised(&long.x));

    // Identifiers, taken for classes or categories.
    let names = &Vec::from_iter(0..100_000_u32);
    refused(SIZE, || LogisticRegression::new().fit(&long.x, names));
    refused(SIZE, || GradientBoostingClassifier::new().fit(&long.x, names));
    refused(SIZE, || Svc::new().fit(&long.x, names));
    refused(SIZE, || metrics::confusion_matrix(names, names, None));
    let numbered = &DMatrix::from_fn(100_000, 1, |row, _| row as f64);
    refused(SIZE, || OneHotEncoder::new().fit_transform(numbered, &()));
    let classes = Vec::from_iter((0..4004).map(|row| format!("c{}", row % 1001)));
    let table = &Table::new().with("x", vec![0.0; 4004]).unwrap().with("y", classes).unwrap();
    refused("at most 1000", || Study::new(table, "y").run());

    let sparse = &CsrMatrix::<f64>::identity(100_000);
    refused("center(false)", || StandardScaler::new().fit_transform(sparse, &()));
}

#[test]
fn settings() {
    let Case { x, y, labels } = &Case::new(40, 30, 2, 0);
    refused("from 1 to 100", || PolynomialFeatures::new().degree(101).fit_unsupervised(x));
    refused("buckets", || HashingVectorizer::new().buckets((1 << 26) + 1).fit_unsupervised(&["a"]));
    refused(SIZE, || FourierFeatures::new().n_components(HUGE).fit_unsupervised(x));
    refused(SIZE, || MlpClassifier::new().hidden([100_000, 100_000]).fit(x, labels));
    refused(SIZE, || Autoencoder::new(HUGE).fit_unsupervised(x));
    refused(SIZE, || Rbm::new().n_components(HUGE).fit_unsupervised(&x.map(|_| 0.5)));
    refused("at most 24", || {
        Rbm::new()
            .n_components(25)
            .epochs(1)
            .fit_unsupervised(&x.map(|_| 0.5))?
            .log_likelihood(&x.map(|_| 1.0))
    });
    refused(SIZE, || RandomForestRegressor::new().trees(HUGE).fit(x, y));
    refused("`k`", || KMeans::new(HUGE).fit_unsupervised(x));
    refused("only 40 rows", || KnnRegressor::new().k(HUGE).fit(x, y));
    refused(SIZE, || cross_validate(&Ridge::new(), x, y, Cv::k_fold(5).repeats(HUGE)));
    refused(SIZE, || cross_validate(&Ridge::new(), x, y, Cv::shuffle_split(HUGE, 0.2)));
    refused("candidates", || {
        let axis = |search: GridSearch<Ridge>, name| search.axis(name, 0..101, |_, _| {});
        ["a", "b", "c"].into_iter().fold(GridSearch::new(Ridge::new()), axis).fit(x, y)
    });
    refused("20", || capacity::shatters(&OriginSpheres::EitherSide, &x.rows(0, 21).into_owned()));
}

/// `usize::MAX` is how people say "no limit", so it must neither overflow nor be reserved.
#[test]
fn a_cap_may_be_as_large_as_its_type() -> Result<()> {
    const ALL: usize = usize::MAX;
    let Case { x, y, labels } = &Case::new(60, 3, 2, 0);
    LogisticRegression::new().max_iter(ALL).fit(x, labels)?;
    LogisticRegression::new().l1_ratio(1.0).max_iter(ALL).fit(x, labels)?;
    Lasso::new().alpha(0.01).max_iter(ALL).fit(x, y)?;
    LassoCv::new().max_iter(ALL).fit(x, y)?;
    HuberRegression::new().max_iter(ALL).fit(x, y)?;
    QuantileRegression::new().max_iter(ALL).fit(x, y)?;
    LinearSvc::new().max_iter(ALL).fit(x, labels)?;
    SgdRegressor::new().batch_size(ALL).fit(x, y)?;
    Svc::new().max_iter(ALL).cache_bytes(ALL).fit(x, labels)?;
    Svr::new().max_iter(ALL).fit(x, y)?;
    KernelRidge::new().max_iter(ALL).fit(x, y)?;
    KMeans::new(2).max_iter(ALL).fit_unsupervised(x)?;
    MiniBatchKMeans::new(2).batch_size(ALL).max_epochs(ALL).fit_unsupervised(x)?;
    GaussianMixture::new(2).max_iter(ALL).fit_unsupervised(x)?;
    Dbscan::new(0.5).min_samples(ALL).fit_unsupervised(x)?;
    DecisionTreeRegressor::new().max_depth(ALL).max_leaves(ALL).fit(x, y)?;
    GradientBoostingRegressor::new()
        .rounds(ALL)
        .max_depth(ALL)
        .max_leaves(ALL)
        .validation_share(0.3)
        .fit(x, y)?;
    MlpRegressor::new().epochs(2).batch_size(ALL).patience(ALL).fit(x, y)?;
    TableEncoder::new()
        .max_categories(ALL)
        .max_words(ALL)
        .fit_unsupervised(&datasets::penguins())?;
    TfidfVectorizer::new().max_terms(Some(ALL)).fit_unsupervised(&["red fox"])?;
    let model = Ridge::new().fit(x, y)?;
    PartialDependence::new("x0").points(ALL).max_rows(ALL).regressor(&model, x)?;
    let mut bowl = |x: &[f64], gradient: &mut [f64]| {
        gradient[0] = 2.0 * x[0];
        x[0] * x[0]
    };
    let found = Lbfgs { memory: ALL, ..Lbfgs::default() }.minimize(
        &mut bowl,
        vec![1.0],
        Context::default(),
    )?;
    assert!(found.x[0].abs() < 1e-3);
    Ok(())
}
