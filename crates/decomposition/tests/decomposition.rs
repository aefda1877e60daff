//! The public behaviour of the decompositions.

use std::ops::ControlFlow;

use proptest::prelude::*;
use wellfit_conformance::{
    Case, Check, Conformance, Reference, assert_close, assert_refused, seeded, with_threads,
};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::*;
use wellfit_decomposition::*;
use wellfit_kernels_svm::Kernel;
use wellfit_persist::Persist;

fn reference() -> Reference {
    Reference::parse(include_str!("reference.json"))
}

fn scores<
    E: FitTransform<DMatrix<f64>, (), Model: Transformer<DMatrix<f64>, Output = Frame<f64>>>,
>(
    step: &E,
    x: &DMatrix<f64>,
) -> Result<DMatrix<f64>> {
    Ok(step.fit_transform(x, &())?.1.to_matrix())
}

/// Normal columns whose deviations fall by `ratio` each, turned at random.
fn graded(rows: usize, cols: usize, ratio: f64, seed: u64) -> DMatrix<f64> {
    Case::new(rows, cols, 2, seed)
        .x
        .map_with_location(|_, col, value| value * ratio.powi(col as i32))
        * rotation(cols, seed + 1)
}

fn rotation(size: usize, seed: u64) -> DMatrix<f64> {
    Case::new(size, size, 2, seed).x.qr().q()
}

#[test]
fn keeps_the_contract() {
    let suite = Conformance::new().cases(4).large_rows(6000).tolerance(1e-7);
    suite.transformer(&Pca::new().components(1));
    suite.transformer(&Pca::new().variance(0.7).standardize(true).whiten(true));
    suite.transformer(&IncrementalPca(Pca::new().components(1)));
    suite
        .clone()
        .exempt(Check::Offsets, "it does not centre")
        .exempt(Check::WeightsMatter, "one column has one direction, whatever the weights")
        .transformer(&TruncatedSvd::new(1));
    suite.clone().large_rows(600).tolerance(1e-4).transformer(&KernelPca::new(1));
    suite.classifier(&LinearDiscriminant::new());
    suite.classifier(&LinearDiscriminant::new().shrinkage(Shrinkage::LedoitWolf));
}

#[test]
fn matches_scikit_learn() -> Result<()> {
    let r = reference();
    let (x, wide, labels) = (r.matrix("x"), r.matrix("wide"), r.labels("labels"));
    let pca = Pca::new().components(2).whiten(true).fit_unsupervised(&x)?;
    let whitened = pca.transform(&x.rows(0, 5))?;
    r.assert_matrix("components", &pca.components(), 1e-10);
    r.assert("variances", &[pca.variances(), &pca.variance_shares()].concat(), 1e-10);
    r.assert_matrix("whitened", &whitened.to_matrix(), 1e-10);
    r.assert_matrix("rebuilt", &pca.inverse_transform(&whitened)?.to_matrix(), 1e-10);
    r.assert_matrix(
        "wide_components",
        &Pca::new().components(3).fit_unsupervised(&wide)?.components(),
        1e-10,
    );
    r.assert_matrix(
        "svd",
        &TruncatedSvd::new(2).fit_unsupervised(&CsrMatrix::from(&x))?.components(),
        1e-10,
    );
    let kernel = KernelPca::new(3).kernel(Kernel::rbf(0.2)).fit_unsupervised(&x)?;
    r.assert_matrix("kernel", &kernel.transform(&x.rows(0, 5).add_scalar(0.3))?.to_matrix(), 1e-9);

    let lda = LinearDiscriminant::new().fit(&x, &labels)?;
    r.assert_matrix("lda_proba", &lda.predict_proba(&x.rows_with_step(0, 10, 5))?.values, 1e-8);
    r.assert_matrix("lda_directions", &lda.directions(), 1e-8);
    let first = FisherProjection::new().components(1).fit(&x, &labels)?.directions();
    assert_close(first.as_slice(), lda.directions().row(0).transpose().as_slice(), 1e-12);

    let plain = Covariance::new().fit_unsupervised(&x)?;
    r.assert_matrix("covariance", &plain.covariance(), 1e-12);
    r.assert_matrix("correlation", &plain.correlation(), 1e-12);
    let shrunk = CovarianceModel::from_bytes(
        &Covariance::new().shrinkage(Shrinkage::LedoitWolf).fit_unsupervised(&wide)?.to_bytes()?,
    )?;
    r.assert(
        "ledoit_wolf",
        &[&[shrunk.shrinkage()], shrunk.covariance().column(0).as_slice()].concat(),
        1e-12,
    );
    let (found, expected) =
        (Tsne::new().perplexity(10.0).fit_unsupervised(&x)?.kl_divergence(), r.values("kl")[0]);
    assert!(found < 1.15 * expected, "{found} against {expected}");
    Ok(())
}

#[test]
fn signs_do_not_depend_on_the_order_of_the_rows() -> Result<()> {
    let x = dmatrix![-3.0, 4.0; 0.0, 0.0; 3.0, -4.0];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        for settings in [Pca::new(), Pca::new().components(1)] {
            let model = settings.fit_unsupervised(&x.select_rows(&order))?;
            let found =
                [model.components()[(0, 0)], model.components()[(0, 1)], model.variances()[0]];
            assert_close(
                &[&found, model.transform(&x)?.to_matrix().column(0).as_slice()].concat(),
                &[-0.6, 0.8, 25.0, 5.0, 0.0, -5.0],
                1e-12,
            );
        }
    }
    assert_eq!(scores(&Pca::new().whiten(true), &x)?.column(1).amax(), 0.0);
    Ok(())
}

#[test]
fn tiny_components_survive_and_repeated_ones_are_all_found() -> Result<()> {
    let whitened = scores(&Pca::new().whiten(true), &graded(200, 4, 1e-3, 0))?;
    assert_close(
        (whitened.transpose() * &whitened / 199.0).as_slice(),
        DMatrix::identity(4, 4).as_slice(),
        1e-5,
    );
    // The iterative solver, on a spectrum whose top value is there three times, and on a flat one.
    for top in [9.0, 1.0] {
        let x = DMatrix::from_fn(150, 150, |row, col| {
            f64::from(row == col) * if row < 3 { top } else { 1.0 }
        });
        assert_close(
            TruncatedSvd::new(4).fit_unsupervised(&CsrMatrix::from(&x))?.singular_values(),
            &[top, top, top, 1.0],
            1e-10,
        );
    }
    let x = graded(400, 120, 0.95, 0);
    for (few, tolerance) in [
        (Pca::new().components(5).fit_unsupervised(&x)?, 1e-8),
        (Pca::new().components(5).fit_unsupervised(&x.map(|v| v as f32))?, 1e-3),
    ] {
        assert_close(
            few.components().as_slice(),
            Pca::new().fit_unsupervised(&x)?.components().rows(0, 5).into_owned().as_slice(),
            tolerance,
        );
    }
    Ok(())
}

#[test]
fn batches_give_the_components_of_all_rows() -> Result<()> {
    let (x, pca) =
        (graded(90, 5, 0.7, 0).add_scalar(1e6), Pca::new().components(3).standardize(true));
    let settings = IncrementalPca(pca.clone());
    let mut model = settings.fit_unsupervised(&x.rows(0, 2))?;
    settings.partial_fit(&mut model, Dataset::unlabelled(&x.rows(2, 88)))?;
    assert_close(model.transform(&x)?.to_matrix().as_slice(), scores(&pca, &x)?.as_slice(), 1e-7);
    Ok(())
}

#[test]
fn kernel_pca_does_not_divide_by_a_zero_eigenvalue() -> Result<()> {
    let found =
        scores(&KernelPca::new(2).kernel(Kernel::Linear), &dmatrix![1.0, 1.0; 2.0, 2.0; 3.0, 3.0])?;
    assert_close(found.as_slice(), &[2_f64.sqrt(), 0.0, -(2_f64.sqrt()), 0.0, 0.0, 0.0], 1e-12);
    Ok(())
}

#[test]
fn the_discriminant_needs_no_spread_within_the_classes() -> Result<()> {
    let x = dmatrix![2.0, 0.3, 7.0; 2.0, -1.0, 7.0; 5.0, 0.1, 7.0; 5.0, 2.0, 7.0];
    for x in [x.columns(0, 1).into_owned(), x] {
        let model = LinearDiscriminant::new().fit(&x, &[0, 0, 1, 1])?;
        assert_eq!(model.predict(&x)?, [0, 0, 1, 1]);
        assert_close(model.predict_proba(&x)?.of(&1).unwrap(), &[0.0, 0.0, 1.0, 1.0], 1e-12);
        assert!(model.decision_function(&x)?[0] < 0.0);
    }
    assert_refused(
        LinearDiscriminant::new()
            .shrinkage(Shrinkage::Fixed(2.0))
            .fit(&dmatrix![0.0; 1.0], &[0, 1]),
        "shrinkage",
    );
    Ok(())
}

#[test]
fn tsne_ends_on_coincident_rows_and_refuses_what_it_cannot_do() -> Result<()> {
    let x = DMatrix::from_fn(40, 3, |_, col| col as f64 + 1.0);
    for (exact, dimensions) in [(true, 2), (false, 1), (false, 2), (false, 3)] {
        let points = Tsne::new()
            .perplexity(5.0)
            .exact(exact)
            .dimensions(dimensions)
            .fit_unsupervised(&x)?
            .points();
        assert!(points.shape() == (40, dimensions) && points.iter().all(|value| value.is_finite()));
    }
    assert_refused(Tsne::new().perplexity(39.0).fit_unsupervised(&x), "perplexity");
    assert_refused(
        Tsne::new().fit_dataset(Dataset::unlabelled(&x).weights(&[1.0; 40])),
        "no weights",
    );
    assert_refused(
        Tsne::new().fit_unsupervised(
            &x.map_with_location(|row, _, v| if row == 4 { f64::NAN } else { v }),
        ),
        "row 4",
    );
    let stop = |progress: Progress<'_>| {
        if progress.stage == "t-SNE" && progress.loss.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert_refused(Tsne::new().fit_dataset(Dataset::unlabelled(&x).observer(&stop)), "cancelled");
    Ok(())
}

#[test]
fn the_tree_does_as_well_as_every_pair_on_any_threads() -> Result<()> {
    let x = Case::new(1100, 6, 2, 0)
        .x
        .map_with_location(|row, col, value| value + 8.0 * f64::from(row % 6 == col) + 1e9);
    let run = |threads, exact| {
        with_threads(threads, || Tsne::new().iterations(300).exact(exact).fit_unsupervised(&x))
    };
    let (tree, exact) = (run(1, false)?, run(2, true)?);
    assert_eq!(Embedding::from_bytes(&tree.to_bytes()?)?, run(7, false)?);
    assert!(
        tree.kl_divergence() < 1.15 * exact.kl_divergence(),
        "{} against {}",
        tree.kl_divergence(),
        exact.kl_divergence()
    );
    let found =
        wellfit_neighbors::NeighborSearch::new().index(&tree.points())?.nearest_others(1)?;
    assert!((0..1100).all(|row| found.indices(row)[0] % 6 == row % 6));
    Ok(())
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn covariance_ignores_translation_and_follows_rotation(seed in 0_u64..1000, shift in -1e6..1e6) {
        let (x, turn) = (graded(50, 4, 0.5, seed), rotation(4, seed + 7));
        let covariance = |x: &DMatrix<f64>| Covariance::new().fit_unsupervised(x).unwrap().covariance();
        assert_close(covariance(&x.add_scalar(shift)).as_slice(), covariance(&x).as_slice(), 1e-9);
        let (before, after) = (Pca::new().fit_unsupervised(&x)?, Pca::new().fit_unsupervised(&(&x * &turn))?);
        assert_close(after.variances(), before.variances(), 1e-10);
        assert_close((before.components() * turn * after.components().transpose()).abs().as_slice(), DMatrix::identity(4, 4).as_slice(), 1e-8);
    }

    #[test]
    fn one_columns_unit_can_take_over_the_leading_component(seed in 0_u64..1000, col in 0_usize..4) {
        let x = graded(50, 4, 0.5, seed);
        let scaled = x.map_with_location(|_, at, value| if at == col { 1e4 * value } else { value });
        prop_assert!(Pca::new().fit_unsupervised(&scaled)?.components()[(0, col)] > 0.9999);
        let standard = Pca::new().standardize(true);
        assert_close(scores(&standard, &scaled)?.as_slice(), scores(&standard, &x)?.as_slice(), 1e-8);
    }

    #[test]
    fn the_most_variance_is_the_least_reconstruction_error(seed in 0_u64..1000) {
        let x = graded(50, 5, 0.7, seed);
        let model = Pca::new().components(2).fit_unsupervised(&x)?;
        let centred = x.map_with_location(|_, col, value| value - model.means()[col]);
        let error: f64 = model.reconstruction_errors(&x)?.iter().sum();
        assert_close(&[error + 49.0 * model.variances().iter().sum::<f64>()], &[centred.norm_squared()], 1e-10);
        let nearby = (model.components().transpose() + 0.05 * Case::new(5, 2, 2, seed).x).qr().q();
        let kept = &centred * &nearby;
        prop_assert!((&centred - &kept * nearby.transpose()).norm_squared() > error && kept.norm_squared() < centred.norm_squared() - error);
    }

    #[test]
    fn kernel_pca_with_a_linear_kernel_is_pca(seed in 0_u64..1000, (rows, cols) in prop::sample::select(vec![(30, 4), (200, 6), (120, 60)])) {
        let x = graded(rows, cols, 0.7, seed).add_scalar(1e6);
        let (kernel, plain) = (scores(&KernelPca::new(3).kernel(Kernel::Linear), &x)?, scores(&Pca::new().components(3), &x)?);
        assert_close(kernel.abs().as_slice(), plain.abs().as_slice(), 1e-6);
    }
}
