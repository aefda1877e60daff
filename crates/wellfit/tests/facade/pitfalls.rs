//! Small inputs on which other libraries have gone wrong.

use wellfit::neighbors::Algorithm;
use wellfit::prelude::*;
use wellfit_conformance::Case;

#[test]
fn a_tie_at_rank_k_pushes_out_no_closer_row() -> Result<()> {
    let (x, y, query) =
        (dmatrix![12.0; 8.0; 11.0; 9.0; 10.0], [0.0, 0.0, 4.0, 4.0, 8.0], dmatrix![10.0]);
    for algorithm in [Algorithm::Auto, Algorithm::Tree, Algorithm::BruteForce] {
        let index = NeighborSearch::new().algorithm(algorithm).index(&x)?;
        assert_eq!(index.nearest(&query, 4)?.distances(0), [0.0, 1.0, 1.0, 2.0]);
        assert_eq!(
            KnnRegressor::new().k(4).algorithm(algorithm).fit(&x, &y)?.predict(&query)?,
            [4.0]
        );
    }
    Ok(())
}

#[test]
fn the_nearest_neighbours_class_keeps_its_column_when_a_fold_lacks_one() -> Result<()> {
    let (x, y) = (dmatrix![0.0; 10.0; 20.0; 11.0; 21.0; 22.0], [0, 1, 2, 1, 2, 2]);
    let found = CrossValidation::new(Cv::k_fold(2).unshuffled().unstratified())
        .out_of_fold_proba(&KnnClassifier::new().k(1), Dataset::new(&x, &y))?;
    assert_eq!(
        found.values,
        DMatrix::from_fn(6, 3, |row, col| f64::from([1, 1, 2, 1, 2, 2][row] == col))
    );
    Ok(())
}

#[test]
fn a_score_of_exactly_zero_has_one_class_in_batch_and_row() -> Result<()> {
    let model = Perceptron::new().intercept(false).fit(&dmatrix![-1.0; 1.0], &[0, 1])?;
    assert_eq!(model.decision_function(&dmatrix![0.0])?[0], 0.0);
    let alone = *model.predict_row(&[0.0][..], &mut Scratch::new())?;
    assert_eq!(model.predict(&DMatrix::<f64>::zeros(40, 1))?, [alone; 40]);
    Ok(())
}

#[test]
fn tsne_keeps_neighbours_far_from_the_origin() -> Result<()> {
    let noise = Case::new(60, 2, 2, 0).x;
    let x = DMatrix::from_fn(60, 2, |row, col| 1e9 + (row % 3) as f64 + 0.05 * noise[(row, col)]);
    for exact in [true, false] {
        let points = Tsne::new().perplexity(10.0).exact(exact).fit_unsupervised(&x)?.points();
        let nearest = NeighborSearch::new().index(&points)?.nearest_others(1)?;
        assert!((0..60).all(|row| nearest.indices(row)[0] % 3 == row % 3));
    }
    Ok(())
}
