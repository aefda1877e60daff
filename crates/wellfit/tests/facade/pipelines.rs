use std::sync::Mutex;

use wellfit::prelude::*;
use wellfit_conformance::{Case, Conformance, assert_close};

#[test]
fn polynomial_regression_keeps_the_contract() {
    Conformance::new()
        .cases(3)
        .large_rows(3000)
        .tolerance(1e-7)
        .regressor(&polynomial_regression(2, 1.0));
}

#[test]
fn unlike_estimators_share_a_list() -> Result<()> {
    let (features, species) = datasets::penguins().split_target("species")?;
    let encoded = || TableEncoder::new().then(StandardScaler::new());
    let search = GridSearch::new(LogisticRegression::new()).axis("c", [0.1, 1.0], |l, c| l.c = c);
    for estimator in
        [encoded().then(LogisticRegression::new()).boxed(), encoded().then(search).boxed()]
    {
        assert!(cross_validate(&estimator, &features, &species, 3)?.mean() > 0.95);
        assert_eq!(estimator.fit(&features, &species)?.predict(&features)?[0], "Adelie");
    }
    let case = Case::new(30, 2, 2, 0);
    let boxed = [Ridge::new().boxed(), LinearRegression::new().boxed()];
    assert_close(
        &boxed[0].fit(&case.x, &case.y)?.predict(&case.x)?,
        &Ridge::new().fit(&case.x, &case.y)?.predict(&case.x)?,
        1e-12,
    );
    Ok(())
}

/// Keeps the validation features that it is given.
struct Spy(Mutex<Option<DMatrix<f64>>>);

impl Estimator for &Spy {
    type Task = wellfit::Transformation;
}

impl Fit<Frame<f64>, ()> for &Spy {
    type Model = ();

    fn fit_dataset(&self, data: Dataset<'_, Frame<f64>, ()>) -> Result<()> {
        *self.0.lock().unwrap() = data.validation.map(|held| held.x.to_matrix());
        Ok(())
    }
}

#[test]
fn validation_rows_pass_through_the_fitted_prefix() -> Result<()> {
    let (x, held, spy) = (dmatrix![1.0; 3.0], dmatrix![7.0], Spy(Mutex::default()));
    StandardScaler::new().then(&spy).fit_dataset(Dataset::unlabelled(&x).validation(&held, &()))?;
    assert_eq!(spy.0.into_inner().unwrap(), Some(dmatrix![5.0]));
    Ok(())
}

#[test]
fn later_batches_reach_only_the_last_step() -> Result<()> {
    let steps = MinMaxScaler::new().then(StandardScaler::new());
    let mut model = steps.fit_unsupervised(&dmatrix![0.0; 2.0])?;
    steps.partial_fit(&mut model, Dataset::unlabelled(&dmatrix![10.0]))?;
    assert_eq!((model.first.scales(), model.next.centers()), (&[2.0][..], &[2.0][..]));
    Ok(())
}

#[test]
fn a_searched_pipeline_with_labels_of_our_own_saves_and_loads() -> Result<()> {
    #[derive(
        Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
    )]
    enum Size {
        Small,
        Large,
    }
    fn reload<M: Persist>(model: &M) -> Result<M> {
        let folder = tempfile::tempdir().unwrap();
        model.save(folder.path().join("model")).and_then(|()| M::load(folder.path().join("model")))
    }
    let (features, mass) = datasets::penguins().split_target("body_mass_g")?;
    let sizes: Vec<Size> = mass
        .numbers()
        .unwrap()
        .iter()
        .map(|&g| if g > 4000.0 { Size::Large } else { Size::Small })
        .collect();
    let steps = OnColumns::new(["species"], TargetEncoder::classification())
        .and(["bill_depth_mm"], Imputer::new());
    let search = GridSearch::new(steps.then(LogisticRegression::new())).axis(
        "weights",
        [ClassWeight::Uniform, ClassWeight::Balanced],
        |p, w| p.next.class_weight = w,
    );
    let model = search.fit(&features, &sizes)?;
    assert_eq!(reload(&model)?, model);
    assert!(metrics::accuracy(&sizes, &model.predict(&features)?, None)? > 0.75);
    Ok(())
}
