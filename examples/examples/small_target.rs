//! Fits, saves, loads and predicts without threads, files or a clock.
//!
//! `.ci/wasm` builds this for `wasm32-unknown-unknown` and runs it in Node.js.

use wellfit::prelude::*;

/// The model after a trip through the bytes of its file, as a program would get it from `include_bytes!`.
fn reloaded<M: Persist>(model: M) -> Result<M> {
    M::from_bytes(&model.to_bytes()?)
}

fn main() -> Result<()> {
    let (x, y) = datasets::wine().split_target("cultivar")?;
    let scaled = StandardScaler::new().fit_unsupervised(&x)?.transform(&x)?;
    macro_rules! classify {
        ($($estimator:expr),*) => {$(
            let found = reloaded($estimator.fit(&scaled, &y)?)?.predict(&scaled)?;
            let accuracy = metrics::accuracy(&y, &found, None)?;
            println!("{accuracy:.3} {}", stringify!($estimator));
            assert!(accuracy > 0.9);
        )*};
    }
    classify!(
        LogisticRegression::new(),
        DecisionTreeClassifier::new(),
        RandomForestClassifier::new().trees(10),
        GradientBoostingClassifier::new().rounds(10),
        Svc::rbf(),
        KnnClassifier::new(),
        Pca::new().then(LinearDiscriminant::new()),
        MlpClassifier::new().hidden([16]).learning_rate(0.01)
    );

    let clusters = reloaded(KMeans::new(3).fit_unsupervised(&scaled)?)?.predict(&scaled)?;
    assert!(metrics::adjusted_rand_index(&y, &clusters, None)? > 0.8);

    let penguins = datasets::penguins();
    let study = Study::new(&penguins, "species").model(ModelKind::Linear).run()?;
    let species = reloaded(study.model().clone())?.predict(&penguins)?.get(0).to_string();
    assert_eq!(species, "Adelie");
    Ok(())
}
