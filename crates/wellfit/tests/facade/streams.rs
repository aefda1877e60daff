use wellfit::decomposition::IncrementalPca;
use wellfit::nn::{MlpClassifier, MlpRegressor};
use wellfit::prelude::*;
use wellfit::{Stream, metrics};
use wellfit_conformance::{Case, assert_close, assert_refused};

fn batches<Y: Clone>(case: &Case, y: fn(&Case) -> &Vec<Y>) -> impl Stream<DMatrix<f64>, Vec<Y>> {
    move || {
        let rows = Vec::from_iter(0..case.y.len());
        let parts = Vec::from_iter(rows.chunks(70).map(|rows| case.take(rows)));
        Ok(parts.into_iter().map(move |part| Ok((part.x.clone(), y(&part).clone()))))
    }
}

fn sorted_by_class(case: &Case) -> Case {
    let mut rows = Vec::from_iter(0..case.y.len());
    rows.sort_by_key(|&row| case.labels[row]);
    case.take(&rows)
}

#[test]
fn exact_methods_give_the_model_of_all_rows() -> Result<()> {
    let mut case = sorted_by_class(&Case::new(500, 5, 3, 1));
    case.x.column_mut(0).add_scalar_mut(1e6);
    case.x.column_mut(3).fill(0.1);
    case.x.set_column(4, &(case.x.column(1) - case.x.column(2)));
    let (x, numbers, classes) =
        (&case.x, &batches(&case, |c| &c.y), &batches(&case, |c| &c.labels));

    let (ols, whole) =
        (LinearRegression::new().fit_stream(numbers)?, LinearRegression::new().fit(x, &case.y)?);
    assert_close(ols.coefficients(), whole.coefficients(), 1e-8);
    assert_eq!(ols.rank(), 3);
    let ridge = StandardScaler::new().then(MinMaxScaler::new()).then(Ridge::new().intercept(false));
    assert_close(
        &ridge.fit_stream(numbers)?.predict(x)?,
        &ridge.fit(x, &case.y)?.predict(x)?,
        1e-8,
    );
    let pca = IncrementalPca(Pca::new().components(2));
    assert_close(
        pca.fit_stream(numbers)?.variances(),
        pca.0.fit_unsupervised(x)?.variances(),
        1e-8,
    );
    let bayes = GaussianNaiveBayes::new();
    assert_eq!(bayes.fit_stream(classes)?.predict(x)?, bayes.fit(x, &case.labels)?.predict(x)?);
    let boosting = GradientBoostingRegressor::new().rounds(5);
    assert_eq!(boosting.fit_stream(numbers)?, boosting.fit(x, &case.y)?);
    Ok(())
}

#[test]
fn boosting_reads_bundled_columns_from_its_one_copy() -> Result<()> {
    let case = Case::new(9000, 6, 3, 2);
    let case = sorted_by_class(
        &case.with_x(case.x.map(|v| if v > 2.0 { f64::NAN } else { v.round().abs().min(2.0) })),
    );
    let boosting = GradientBoostingClassifier::new().rounds(3).categorical([1]).row_share(0.8);
    assert_eq!(
        boosting.fit_stream(&batches(&case, |c| &c.labels))?,
        boosting.fit(&case.x, &case.labels)?
    );
    Ok(())
}

#[test]
fn stochastic_methods_come_close() -> Result<()> {
    let case = Case::new(700, 4, 3, 3);
    let (x, numbers, classes) =
        (&case.x, &batches(&case, |c| &c.y), &batches(&case, |c| &c.labels));
    let r2 = |predicted: Vec<f64>| metrics::r2(&case.y, &predicted, None);
    let best = r2(Ridge::new().fit(x, &case.y)?.predict(x)?)?;
    assert!(r2(SgdRegressor::new().fit_stream(numbers)?.predict(x)?)? > best - 0.02);
    assert!(r2(MlpRegressor::new().epochs(30).fit_stream(numbers)?.predict(x)?)? > best - 0.02);
    let accuracy = |predicted: Vec<u32>| metrics::accuracy(&case.labels, &predicted, None);
    let best = accuracy(LogisticRegression::new().fit(x, &case.labels)?.predict(x)?)?;
    assert!(accuracy(SgdClassifier::new().fit_stream(classes)?.predict(x)?)? > best - 0.05);
    assert!(
        accuracy(MlpClassifier::new().epochs(30).fit_stream(classes)?.predict(x)?)? > best - 0.05
    );
    let spread = |model: wellfit::cluster::KMeansModel| {
        let centres = model.centers();
        Ok::<_, Error>(
            model
                .predict(x)?
                .iter()
                .zip(x.row_iter())
                .map(|(&k, row)| (centres.row(k) - row).norm_squared())
                .sum::<f64>(),
        )
    };
    assert!(
        spread(MiniBatchKMeans::new(4).fit_stream(numbers)?)?
            < 1.2 * spread(KMeans::new(4).fit_unsupervised(x)?)?
    );
    Ok(())
}

#[test]
fn a_file_streams_through_an_encoder() -> Result<()> {
    let (folder, table) = (tempfile::tempdir().unwrap(), datasets::penguins());
    let path = folder.path().join("penguins.csv");
    table.write_csv(&path)?;
    let pipeline = TableEncoder::new().then(GradientBoostingClassifier::new().rounds(5));
    let (x, y) = table.split_target("species")?;
    assert_eq!(
        pipeline.fit_stream(&TableFile::new(&path).target("species"))?,
        pipeline.fit(&x, &y)?
    );
    assert_eq!(pipeline.fit_stream(&TableFile::new(&path).target("sex"))?.next.classes().len(), 2);
    Ok(())
}

#[test]
fn bad_streams_are_named() {
    let mut case = Case::new(300, 3, 2, 4);
    case.x[(211, 1)] = f64::INFINITY;
    assert_refused(Ridge::new().fit_stream(&batches(&case, |c| &c.y)), "row 211 of column 1");
    assert_refused(
        GradientBoostingRegressor::new().fit_stream(&batches(&case, |c| &c.y)),
        "row 211",
    );
    assert_refused(Ridge::new().fit_stream(&batches(&case.take(&[]), |c| &c.y)), "no rows");
    let passes = std::sync::atomic::AtomicUsize::new(50);
    let growing = || {
        let part = Case::new(passes.fetch_add(1, std::sync::atomic::Ordering::Relaxed), 2, 2, 0);
        Ok([Ok((part.x, part.y))])
    };
    assert_refused(GradientBoostingRegressor::new().fit_stream(&growing), "same rows each time");
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarray_views_are_read_in_place() -> Result<()> {
    use ndarray::{Array1, Array2, s};
    use wellfit::Features;
    let case = Case::new(40, 4, 2, 5);
    let (array, y) =
        (Array2::from_shape_fn((40, 4), |at| case.x[at]), Array1::from(case.y.clone()));
    let part = array.slice(s![.., ..;2]);
    assert_eq!(part.features()?.dense()?.as_ptr(), array.as_ptr());
    let expected = Ridge::new().fit(&case.x.select_columns(&[0, 2]), &case.y)?;
    assert_close(Ridge::new().fit(&part, &y)?.coefficients(), expected.coefficients(), 1e-12);
    let reversed = Ridge::new().fit(&part.slice(s![..;-1, ..]), &y.slice(s![..;-1]))?;
    assert_close(reversed.coefficients(), expected.coefficients(), 1e-12);
    Ok(())
}

#[test]
fn sgd_and_networks_refuse_a_stream_that_is_sorted_by_its_target() -> Result<()> {
    let case = sorted_by_class(&Case::new(700, 4, 3, 3));
    assert_refused(SgdClassifier::new().fit_stream(&batches(&case, |c| &c.labels)), "shuffle");
    assert_refused(SgdRegressor::new().fit_stream(&batches(&case, |c| &c.y)), "shuffle");
    assert_refused(MlpClassifier::new().fit_stream(&batches(&case, |c| &c.labels)), "shuffle");
    assert_refused(MlpRegressor::new().fit_stream(&batches(&case, |c| &c.y)), "shuffle");
    // A rare class is missing from most batches of a shuffled stream too.
    let rare = Case { labels: (0..700).map(|row| u32::from(row % 300 == 7)).collect(), ..case };
    SgdClassifier::new().fit_stream(&batches(&rare, |c| &c.labels)).map(drop)
}
