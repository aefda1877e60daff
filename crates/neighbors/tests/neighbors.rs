//! The search against a naive one, and the kNN models.

use proptest::prelude::*;
use wellfit_conformance::{
    Case, Check, Conformance, Reference, assert_close, assert_refused, seeded,
};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{Dataset, Fit, Limits, Predict, PredictProba, PredictRow, Result, Scratch};
use wellfit_model_selection::{Cv, GridSearch};
use wellfit_neighbors::{
    Algorithm, Distance, KnnClassifier, KnnRegressor, NeighborSearch, Neighbors, Weighting,
};

const ALGORITHMS: [Algorithm; 2] = [Algorithm::Tree, Algorithm::BruteForce];
const DISTANCES: [Distance; 6] = [
    Distance::Euclidean,
    Distance::Manhattan,
    Distance::Minkowski(3.0),
    Distance::Cosine,
    Distance::Minkowski(1.2),
    Distance::Minkowski(1.7),
];

fn between(distance: Distance, a: &[f64], b: &[f64]) -> f64 {
    let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    match distance {
        Distance::Euclidean => gaps.map(|gap| gap * gap).sum::<f64>().sqrt(),
        Distance::Manhattan => gaps.sum(),
        Distance::Minkowski(p) => gaps.map(|gap| gap.powf(p)).sum::<f64>().powf(1.0 / p),
        Distance::Cosine => match (dot(a, a), dot(b, b)) {
            (0.0, 0.0) => 0.0,
            (0.0, _) | (_, 0.0) => 1.0,
            (first, second) => 1.0 - dot(a, b) / (first * second).sqrt(),
        },
    }
}

/// Asserts that both algorithms give the same answers, and that those are a naive search's.
fn check(x: &DMatrix<f64>, queries: &DMatrix<f64>, distance: Distance, k: usize) -> Result<()> {
    let mut answers: Vec<(Neighbors, Neighbors)> = Vec::new();
    for algorithm in ALGORITHMS {
        let index = NeighborSearch::new().distance(distance).algorithm(algorithm).index(x)?;
        let nearest = index.nearest(queries, k)?;
        answers.push((index.within(queries, nearest.distances(0)[k - 1])?, nearest));
    }
    assert!(answers[0] == answers[1], "the algorithms differ");
    let ((within, nearest), rows) = (&answers[0], x.transpose());
    let radius = nearest.distances(0)[k - 1];
    assert!(within.indices(0).starts_with(nearest.indices(0)));
    for (at, query) in queries.transpose().column_iter().enumerate().take(12) {
        let all =
            rows.as_slice().chunks(x.ncols()).map(|row| between(distance, query.as_slice(), row));
        let mut sorted: Vec<(f64, usize)> = all.clone().zip(0..).collect();
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (distances, order): (Vec<f64>, Vec<usize>) = sorted.into_iter().unzip();
        assert_close(nearest.distances(at), &distances[..k], 1e-12);
        // Sums of whole squares and differences are exact, so even their ties must agree.
        if matches!(distance, Distance::Euclidean | Distance::Manhattan) {
            assert_eq!(nearest.indices(at), &order[..k]);
            assert_eq!(within.indices(at), &order[..distances.partition_point(|&d| d <= radius)]);
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn searches_match_a_naive_one(
        n in 1_usize..1500,
        cols in proptest::sample::select(&[1, 2, 3, 6, 16, 17, 40][..]),
        distance in proptest::sample::select(&DISTANCES[..]),
        k in prop_oneof![1_usize..12, 60_usize..140],
        coarse in any::<bool>(),
        offset in prop_oneof![Just(0.0), Just(1e9)],
    ) {
        let offset = if distance == Distance::Cosine { 0.0 } else { offset };
        let all = Case::new(n + 100, cols, 2, n as u64).x.map(|v| offset + if coarse { v.round() } else { v });
        check(&all.rows(0, n).into(), &all.rows(n, 100).into(), distance, k.min(n)).unwrap();
    }
}

#[test]
fn pruning_by_principal_axes_is_exact() -> Result<()> {
    let (n, cols) = (6400, 100);
    let (hidden, noise) = (Case::new(n + 20, 8, 2, 1).x, Case::new(97, cols, 2, 2).x);
    let mut all = DMatrix::from_fn(n + 20, cols, |row, col| {
        hidden[(row, col % 8)] * (1 + col % 3) as f64 + noise[(row % 97, col)] / 8.0
    });
    // Rows too long for `f32`, and a copy.
    (all[(5, 0)], all[(n + 1, 3)]) = (1e40, -1e25);
    all.set_row(n + 2, &all.row(77).into_owned());
    let (x, queries) = (all.rows(0, n).into(), all.rows(n, 20).into());
    check(&x, &queries, Distance::Euclidean, 5)?;
    check(&x, &queries.remove_row(1), Distance::Cosine, 3)
}

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = Reference::parse(include_str!("reference.json"));
    let (x, new) = (r.matrix("x"), r.matrix("new"));
    for (name, distance) in ["euclidean", "manhattan", "minkowski", "cosine"].iter().zip(DISTANCES)
    {
        let found = NeighborSearch::new().distance(distance).index(&x)?.nearest(&new, 3)?;
        let queries = 0..found.n_queries();
        let rows = queries.clone().flat_map(|at| found.indices(at)).map(|&row| row as f64);
        r.assert(&format!("{name}_rows"), &Vec::from_iter(rows), 0.0);
        let distances = Vec::from_iter(queries.flat_map(|at| found.distances(at)).copied());
        r.assert(&format!("{name}_distances"), &distances, 1e-12);
    }
    for (name, weighting) in [("uniform", Weighting::Uniform), ("distance", Weighting::Distance)] {
        let model = KnnClassifier::new().k(7).weighting(weighting).fit(&x, &r.labels("three"))?;
        r.assert_matrix(&format!("{name}_proba"), &model.predict_proba(&new)?.values, 1e-12);
        let model = KnnRegressor::new().k(7).weighting(weighting).fit(&x, &r.values("y"))?;
        r.assert(&format!("{name}_means"), &model.predict(&new)?, 1e-12);
    }
    Ok(())
}

#[test]
fn keeps_the_contract() {
    let suite = Conformance::new()
        .cases(4)
        .large_rows(2000)
        .exempt(Check::Weights, "k counts rows of positive weight, and copies of a row fill it");
    suite.classifier(&KnnClassifier::new());
    suite.regressor(
        &KnnRegressor::new().weighting(Weighting::Distance).distance(Distance::Manhattan),
    );
}

#[test]
fn weights_multiply_votes_and_zero_removes_a_row() -> Result<()> {
    let (x, y) = (dmatrix![0.0; 1.0; 2.0; 9.0], [100.0, 1.0, 5.0, 50.0]);
    let model = KnnRegressor::new()
        .k(2)
        .fit_dataset(Dataset::new(&x, &y).weights(&[0.0, 3.0, 1.0, 1.0]))?;
    assert_eq!(model.predict(&dmatrix![0.0])?, [2.0]);
    Ok(())
}

#[test]
fn distances_do_not_cancel_far_from_zero() -> Result<()> {
    for algorithm in ALGORITHMS {
        let search = NeighborSearch::new().algorithm(algorithm);
        let found = search
            .index(&dmatrix![1e9; 1e9 + 1.0; 1e9 + 3.0])?
            .nearest(&dmatrix![1e9 + 2.25], 3)?;
        assert_eq!(found.distances(0), [0.75, 1.25, 2.25]);
        let found = search.index(&dmatrix![20_000.0_f32])?.nearest(&dmatrix![20_001.0_f32], 1)?;
        assert_eq!(found.distances(0), [1.0]);
    }
    Ok(())
}

#[test]
fn exact_matches_share_all_the_weight() -> Result<()> {
    let knn = KnnRegressor::new().k(3).weighting(Weighting::Distance);
    assert_eq!(
        knn.fit(&dmatrix![0.0; 0.0; 1.0], &[2.0, 4.0, 100.0])?.predict(&dmatrix![0.0])?,
        [3.0]
    );
    Ok(())
}

#[test]
fn ties_go_to_what_comes_first() -> Result<()> {
    let (x, y, query) = (dmatrix![1.0; -1.0], ["b", "a"], dmatrix![0.0]);
    assert_eq!(KnnClassifier::new().k(1).fit(&x, &y)?.predict(&query)?, ["b"]);
    assert_eq!(KnnClassifier::new().k(2).fit(&x, &y)?.predict(&query)?, ["a"]);
    let others = NeighborSearch::new().index(&DMatrix::<f64>::zeros(500, 2))?.nearest_others(2)?;
    assert_eq!([others.indices(1), others.indices(499)], [[0, 2], [0, 1]]);
    Ok(())
}

#[test]
fn a_search_over_k_scores_as_separate_fits_do() -> Result<()> {
    let Case { x, y, .. } = Case::new(90, 3, 2, 0);
    let search = |ks: &[usize]| {
        let grid = GridSearch::new(KnnRegressor::new()).axis("k", ks.to_vec(), |knn, k| knn.k = k);
        grid.cv(Cv::k_fold(3)).fit(&x, &y)
    };
    // The last k is more than a fold has rows, which must not spoil the others.
    let shared = search(&[1, 9, 80])?;
    assert_eq!(shared.report.best().scores, search(&[9])?.report.best().scores);
    Ok(())
}

#[test]
fn one_row_allocates_nothing() -> Result<()> {
    let case = Case::new(900, 4, 3, 0);
    for algorithm in ALGORITHMS {
        let model = KnnClassifier::new().algorithm(algorithm).fit(&case.x, &case.labels)?;
        let mut scratch = Scratch::new();
        model.predict_row(&[0.5; 4][..], &mut scratch)?;
        let again = || assert!(model.predict_row(&[-1.0; 4][..], &mut scratch).is_ok());
        assert_eq!(allocation_counter::measure(again).count_total, 0);
    }
    Ok(())
}

#[test]
fn bad_requests_are_refused() -> Result<()> {
    let (x, search) = (dmatrix![0.0; 1.0], NeighborSearch::new());
    let index = search.index(&x)?;
    assert_refused(index.nearest(&x, 0), "`k`");
    assert_refused(index.nearest(&x, 3), "only 2 rows");
    assert_refused(index.nearest_others(2), "only 1 rows");
    assert_refused(index.within(&x, -1.0), "`radius`");
    assert_refused(index.nearest(&dmatrix![1e200], 1), "overflow");
    assert_refused(search.distance(Distance::Minkowski(0.5)).index(&x), "`p`");
    let small = search.limits(Limits { max_bytes: 100 }).index(&x)?;
    assert_refused(small.nearest(&x, 2), "max_bytes");
    assert_refused(small.within(&x, 5.0), "max_bytes");
    Ok(())
}
