//! The public behaviour of the clusterings.

use proptest::prelude::*;
use wellfit_cluster::*;
use wellfit_conformance::{
    Case, Check, Conformance, Reference, Subject, assert_close, assert_refused, seeded,
    with_threads,
};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::*;
use wellfit_metrics::adjusted_rand_index;
use wellfit_persist::Persist;

const KINDS: [(&str, CovarianceKind); 4] = [
    ("full", CovarianceKind::Full),
    ("tied", CovarianceKind::Tied),
    ("diag", CovarianceKind::Diagonal),
    ("spherical", CovarianceKind::Spherical),
];
const SAMPLED: &str = "the start is drawn from the rows, so weights hold in distribution";

fn reference() -> Reference {
    Reference::parse(include_str!("reference.json"))
}

/// Normal rows round `k` centres that are `gap` apart.
fn blobs(rows: usize, cols: usize, k: usize, gap: f64, seed: u64) -> DMatrix<f64> {
    let centres = Case::new(k, cols, 2, seed + 1).x;
    Case::new(rows, cols, 2, seed)
        .x
        .map_with_location(|row, col, value| value + gap * centres[(row % k, col)])
}

/// A mixture's outputs are its log densities.
struct Mixture(GaussianMixture);

impl Subject for Mixture {
    type Model = MixtureModel;

    fn fit(&self, data: Dataset<'_, AnyView<'_>, Case>) -> Result<MixtureModel> {
        with_view!(*data.x, x => self.0.fit_dataset(data.with_x(&x, None)))
    }

    fn fit_sparse(&self, data: Dataset<'_, Frame<f64>, Case>) -> Result<MixtureModel> {
        self.0.fit_dataset(data)
    }

    fn outputs(&self, model: &MixtureModel, x: AnyView<'_>) -> Result<DMatrix<f64>> {
        Ok(DMatrix::from_vec(x.n_rows(), 1, with_view!(x, x => model.log_density(&x))?))
    }

    fn row(&self, model: &MixtureModel, row: &[f64], batch: &[f64]) -> Result<Vec<f64>> {
        let agrees = [model.predict_row(row, &mut Scratch::new())?]
            == *model.predict(&View::row_major(row, row.len())?)?;
        Ok(if agrees { batch.to_vec() } else { Vec::new() })
    }

    fn supervised(&self) -> bool {
        false
    }
}

#[test]
fn keeps_the_contract() {
    let suite = Conformance::new().cases(4).large_rows(6000).exempt(Check::Weights, SAMPLED);
    suite.transformer(&KMeans::new(3).max_iter(20));
    suite.transformer(&MiniBatchKMeans::new(3).batch_size(50).max_epochs(2));
    KINDS.iter().for_each(|&(_, kind)| {
        suite.run(&Mixture(GaussianMixture::new(2).covariance(kind).max_iter(5)))
    });
    Conformance::new()
        .cases(4)
        .large_rows(2000)
        .tolerance(1e-7)
        .run(&Mixture(GaussianMixture::new(1)));
}

#[test]
fn matches_scikit_learn_and_scipy() -> Result<()> {
    let r = reference();
    let (x, apart, w) = (r.matrix("x"), r.matrix("apart"), r.values("w"));
    let means = KMeans::new(5)
        .centers(&x.rows(0, 5).into_owned())
        .tol(0.0)
        .fit_dataset(Dataset::unlabelled(&x).weights(&w))?;
    r.assert_matrix("centers", &means.centers(), 1e-12);
    r.assert("inertia", &[means.inertia()], 1e-12);

    for (name, kind) in KINDS {
        let model = GaussianMixture::new(3)
            .covariance(kind)
            .regularization(1e-6)
            .tol(1e-13)
            .restarts(3)
            .fit_unsupervised(&apart)?;
        r.assert(
            name,
            &[model.log_density(&x.rows(0, 10))?, vec![model.aic(&apart)?, model.bic(&apart)?]]
                .concat(),
            1e-5,
        );
    }

    let (found, expected) =
        (Dbscan::new(1.3).min_samples(4).fit_unsupervised(&x)?, r.labels("dbscan"));
    let core: Vec<usize> = (0..60).filter(|&row| found.core[row]).collect();
    r.assert("core", &core.iter().map(|&row| row as f64).collect::<Vec<_>>(), 0.0);
    assert_eq!(
        adjusted_rand_index(&found.labels.take_rows(&core), &expected.take_rows(&core), None)?,
        1.0
    );
    assert!(
        found.n_clusters() > 1
            && found
                .labels
                .iter()
                .zip(expected)
                .all(|(ours, theirs)| ours.is_none() == (theirs < 0))
    );

    for (name, linkage) in [
        ("ward", Linkage::Ward),
        ("average", Linkage::Average),
        ("complete", Linkage::Complete),
        ("single", Linkage::Single),
    ] {
        let tree = Agglomerative::new().linkage(linkage).fit_unsupervised(&x.add_scalar(1e6))?;
        let rows = tree
            .merges()
            .iter()
            .flat_map(|m| [m.clusters[0] as f64, m.clusters[1] as f64, m.height, m.size as f64]);
        r.assert(name, &rows.collect::<Vec<_>>(), 1e-8);
    }
    Ok(())
}

#[test]
fn empty_clusters_are_refilled_but_not_for_ever() -> Result<()> {
    for scale in [1.0, 0.1] {
        let model = KMeans::new(4)
            .max_iter(1_000_000)
            .tol(0.0)
            .fit_unsupervised(&(dmatrix![0.0; 0.0; 0.0; 5.0; 5.0; 9.0] * scale))?;
        assert!(
            model.iterations() < 5
                && model.inertia() < 1e-25
                && model.centers().iter().all(|value| value.is_finite())
        );
    }
    let stranded = KMeans::new(2)
        .centers(&dmatrix![0.0; 1e3])
        .fit_unsupervised(&dmatrix![0.0; 1.0; 10.0; 11.0])?;
    assert_eq!((stranded.inertia(), stranded.sizes()), (1.0, &[2.0, 2.0][..]));
    Ok(())
}

#[test]
fn distances_do_not_cancel_far_from_the_origin() -> Result<()> {
    let x = dmatrix![1e9; 1e9 + 1.0; 1e9 + 3.0];
    assert_eq!(
        KMeans::new(3)
            .centers(&x)
            .fit_unsupervised(&x)?
            .transform(&dmatrix![1e9 + 2.25])?
            .to_matrix(),
        dmatrix![2.25, 1.25, 0.75]
    );
    assert_eq!(
        KMeans::new(1)
            .fit_unsupervised(&dmatrix![20000.0_f32])?
            .transform(&dmatrix![20001.0_f32])?
            .to_matrix()[0],
        1.0
    );
    Ok(())
}

#[test]
fn restarts_keep_the_best_and_batches_come_close() -> Result<()> {
    let x = blobs(3000, 2, 12, 6.0, 0);
    let inertia = |restarts| {
        KMeans::new(12).restarts(restarts).fit_unsupervised(&x).map(|model| model.inertia())
    };
    assert!(inertia(10)? <= inertia(1)?);
    assert!(
        MiniBatchKMeans::new(12).batch_size(200).fit_unsupervised(&x)?.inertia()
            < 1.1 * inertia(10)?
    );
    assert_refused(KMeans::new(3001).fit_unsupervised(&x), "`k` is 3001");
    assert_refused(
        KMeans::new(1).centers(&dmatrix![0.0, 0.0]).restarts(2).fit_unsupervised(&x),
        "restarts",
    );
    Ok(())
}

#[test]
fn a_mixture_survives_columns_of_zeros_and_ones() -> Result<()> {
    let x = DMatrix::from_fn(10, 2, |row, col| f64::from((row < 5) == (col == 0)));
    let model = GaussianMixture::new(2).regularization(1e-6).fit_unsupervised(&x)?;
    assert_close(model.shares(), &[0.5, 0.5], 1e-12);
    assert_close((&model.covariances()[1] * 1e6).as_slice(), &[1.0, 0.0, 0.0, 1.0], 1e-9);
    assert_close(&model.log_density(&x)?, &[11.284486; 10], 1e-7);
    assert_refused(GaussianMixture::new(2).regularization(0.0).fit_unsupervised(&x), "collapsed");
    Ok(())
}

#[test]
fn a_mixture_ignores_units_and_its_samples_follow_it() -> Result<()> {
    let x = reference().matrix("apart");
    let (model, tiny) = (
        GaussianMixture::new(3).fit_unsupervised(&x)?,
        GaussianMixture::new(3).fit_unsupervised(&(&x * 1e-9))?,
    );
    assert_close(
        tiny.predict_proba(&(&x * 1e-9))?.values.as_slice(),
        model.predict_proba(&x)?.values.as_slice(),
        1e-8,
    );
    let (rows, labels) = model.sample(40_000, 1)?;
    let own = rows.select_rows(&(0..40_000).filter(|&row| labels[row] == 0).collect::<Vec<_>>());
    let again = GaussianMixture::new(1).fit_unsupervised(&own)?;
    assert_close(
        &[own.nrows() as f64 / 4e4, again.means()[0]],
        &[model.shares()[0], model.means()[0]],
        0.03,
    );
    assert_close(again.covariances()[0].as_slice(), model.covariances()[0].as_slice(), 0.08);
    Ok(())
}

#[test]
fn labellings_take_weights_or_refuse_them_and_save() -> Result<()> {
    let x = dmatrix![0.0; 1.0; 2.0; 9.0];
    let weighted = Dataset::unlabelled(&x).weights(&[2.0, 0.0, 2.0, 1.0]);
    assert_eq!(
        Dbscan::new(1.0).min_samples(2).fit_dataset(weighted)?.labels,
        [Some(0), Some(0), Some(1), None]
    );
    assert_refused(Agglomerative::new().fit_dataset(weighted), "no weights");
    let gappy = dmatrix![0.0; f64::NAN];
    assert_refused(Dbscan::new(1.0).fit_unsupervised(&gappy), "row 1");
    assert_refused(Agglomerative::new().fit_unsupervised(&gappy), "row 1");

    let x = blobs(1200, 3, 4, 4.0, 0);
    let run = || {
        Ok::<_, Error>((
            Dbscan::new(0.6).fit_unsupervised(&x)?.to_bytes()?,
            Agglomerative::new().fit_unsupervised(&x)?.to_bytes()?,
        ))
    };
    let (dense, tree) = with_threads(1, run)?;
    assert_eq!(
        (DbscanModel::from_bytes(&dense)?.to_bytes()?, Dendrogram::from_bytes(&tree)?.to_bytes()?),
        with_threads(7, run)?
    );
    for linkage in [Linkage::Ward, Linkage::Average, Linkage::Single] {
        let tree =
            Agglomerative::new().linkage(linkage).fit_unsupervised(&DMatrix::repeat(30, 2, 1.5))?;
        assert_eq!((tree.cut(0.0)?, tree.labels(30)?), (vec![0; 30], (0..30).collect()));
    }
    Ok(())
}

/// Lloyd's iteration without any bounds, or `None` if a cluster empties.
fn plain_lloyd(x: &DMatrix<f64>, mut centres: DMatrix<f64>, steps: usize) -> Option<DMatrix<f64>> {
    for _ in 0..steps {
        let labels = KMeans::new(centres.nrows())
            .centers(&centres)
            .fit_unsupervised(&centres)
            .ok()?
            .predict(x)
            .ok()?;
        for cluster in 0..centres.nrows() {
            let rows: Vec<usize> = (0..x.nrows()).filter(|&row| labels[row] == cluster).collect();
            centres.set_row(cluster, &(!rows.is_empty()).then(|| x.select_rows(&rows).row_mean())?);
        }
    }
    Some(centres)
}

#[test]
fn meeting_only_nearby_centres_changes_nothing() -> Result<()> {
    // All centres are within the rings in the first case, and some beyond them in the second.
    for (cols, k) in [(2, 20), (7, 90)] {
        let x = blobs(70 * k, cols, 5, 1.0, 3);
        let start = x.rows(0, k).into_owned();
        let model = KMeans::new(k).centers(&start).tol(0.0).max_iter(6).fit_unsupervised(&x)?;
        let expected = plain_lloyd(&x, start, 6).unwrap();
        assert_close(model.centers().as_slice(), expected.as_slice(), 1e-10);
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(16))]

    /// The shapes reach one bound, bounds for groups, and a bound for each centre.
    #[test]
    fn bounds_change_nothing_and_inertia_never_rises(
        (cols, k) in prop::sample::select(vec![(2, 7), (9, 110), (40, 9)]), seed in 0_u64..1000,
    ) {
        let x = blobs(700, cols, 5, 1.0, seed);
        let start = x.rows(0, k).into_owned();
        let run = |steps| KMeans::new(k).centers(&start).tol(0.0).max_iter(steps).fit_unsupervised(&x).unwrap();
        prop_assert!((1..8).map(|steps| run(steps).inertia()).is_sorted_by(|a, b| a >= b));
        let expected = plain_lloyd(&x, start.clone(), 7);
        prop_assume!(expected.is_some());
        assert_close(run(7).centers().as_slice(), expected.unwrap().as_slice(), 1e-10);
    }

    #[test]
    fn the_likelihood_never_falls(kind in 0_usize..4, cols in 1_usize..14, seed in 0_u64..1000) {
        let settings = GaussianMixture::new(3).covariance(KINDS[kind].1).tol(0.0).max_iter(20);
        let model = settings.fit_unsupervised(&blobs(400, cols, 3, 1.0, seed))?;
        prop_assert!(model.history().len() == 21 && model.history().is_sorted_by(|a, b| *a <= b + 1e-9));
        prop_assert_eq!(model.stop_reason(), StopReason::BudgetSpent);
    }
}
