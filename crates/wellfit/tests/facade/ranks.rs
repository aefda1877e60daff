use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use wellfit::distributed::Cluster;
use wellfit::nn::{MlpClassifier, MlpRegressor};
use wellfit::prelude::*;
use wellfit::{Progress, metrics};
use wellfit_conformance::{Case, assert_close, assert_refused};

/// Shards of unequal sizes.
fn shard(case: &Case, cluster: &Cluster) -> Case {
    let edge = |rank: usize| case.y.len() * rank.pow(2) / cluster.size().pow(2);
    case.take(&Vec::from_iter(edge(cluster.rank())..edge(cluster.rank() + 1)))
}

/// What every rank returns, which must be the same.
#[track_caller]
fn on<T: Send + PartialEq + std::fmt::Debug>(
    size: usize,
    case: &Case,
    body: impl Fn(&Cluster, Case) -> Result<T> + Sync,
) -> Result<T> {
    let mut all = Cluster::simulate(size, |cluster| {
        body(&cluster, shard(case, &cluster)).map_err(|error| error.to_string())
    });
    assert!(all.iter().all(|own| *own == all[0]), "{all:?}");
    all.remove(0).map_err(Error::Data)
}

#[test]
fn deterministic_fits_match_one_process() -> Result<()> {
    // Sorted by class, so that some ranks lack some.
    let case = Case::new(640, 4, 3, 1);
    let mut rows = Vec::from_iter(0..640);
    rows.sort_by_key(|&row| case.labels[row]);
    let case = case.with_x(case.x.add_scalar(1e3)).take(&rows);
    let x = &case.x;
    let fit = |cluster: &Cluster, own: Case| {
        let (labels, weights) = (
            cluster.labels(&own.labels)?,
            Vec::from_iter(own.y.iter().map(|y| y.abs().min(2.0).round())),
        );
        let (numbers, classes) =
            (Dataset::new(&own.x, &own.y).weights(&weights), Dataset::new(&own.x, &labels));
        let logistic =
            MinMaxScaler::new().then(LogisticRegression::new().class_weight(ClassWeight::Balanced));
        Ok([
            cluster.fit(&StandardScaler::new().then(Ridge::new()), numbers)?.predict(x)?,
            cluster.fit(&logistic, classes)?.predict_proba(x)?.values.data.into(),
            cluster
                .fit(&LogisticRegression::new(), classes.weights(&weights))?
                .predict_proba(x)?
                .values
                .data
                .into(),
            cluster.fit(&Pca::new().components(2), numbers)?.transform(x)?.to_matrix().data.into(),
            cluster.fit(&KMeans::new(5), numbers)?.centers().data.into(),
            cluster
                .fit(&GradientBoostingRegressor::new().rounds(8).max_bins(40), numbers)?
                .predict(x)?,
            cluster
                .fit(&GradientBoostingClassifier::new().rounds(8), classes)?
                .predict_proba(x)?
                .values
                .data
                .into(),
        ])
    };
    let alone: [Vec<f64>; 7] = fit(&Cluster::local(), case.clone())?;
    for size in 2..=4 {
        on(size, &case, fit)?
            .iter()
            .zip(&alone)
            .for_each(|(found, expected)| assert_close(found, expected, 1e-9));
    }
    Ok(())
}

#[test]
fn boosting_is_the_same_whichever_rank_searches_a_column() -> Result<()> {
    // Categories, two tied columns with holes, and more ranks than columns.
    let case = Case::new(900, 3, 2, 2);
    let case = case.with_x(DMatrix::from_fn(900, 3, |row, col| match col {
        0 => (2.0 * case.y[row].abs()).round().min(9.0),
        _ if row % 7 == 0 => f64::NAN,
        _ => case.x[(row, 1)],
    }));
    for share in [1.0, 0.67] {
        let boosting = GradientBoostingRegressor::new().rounds(8).categorical(vec![0]);
        let fit = |cluster: &Cluster, own: Case| {
            let model =
                cluster.fit(&boosting.clone().column_share(share), Dataset::new(&own.x, &own.y))?;
            Ok([model.predict(&case.x)?, model.gain_importances()])
        };
        let alone = fit(&Cluster::local(), case.clone())?;
        for size in [2, 3, 5] {
            assert_close(&on(size, &case, fit)?.concat(), &alone.concat(), 1e-9);
        }
    }
    Ok(())
}

#[test]
fn ill_conditioned_and_wide_data_take_their_stable_routes() -> Result<()> {
    for (rows, gap) in [(100, 1e-4), (100, 1e-8), (100, 0.0), (9, 1.0)] {
        let mut case = Case::new(rows, 12, 2, 5);
        case.x.set_column(1, &(case.x.column(0) + gap * case.x.column(1)));
        let fit = |cluster: &Cluster, own: Case| {
            let data = Dataset::new(&own.x, &own.y);
            let variances = cluster.fit(&Pca::new(), data)?.variances().to_vec();
            Ok([cluster.fit(&LinearRegression::new(), data)?.predict(&case.x)?, variances].concat())
        };
        assert_close(&on(2, &case, fit)?, &fit(&Cluster::local(), case.clone())?, 1e-6);
    }
    Ok(())
}

#[test]
fn forests_and_networks_are_as_good_as_one_processs() -> Result<()> {
    let case = Case::new(1500, 4, 3, 2);
    let (train, test) =
        (case.take(&Vec::from_iter(0..1100)), case.take(&Vec::from_iter(1100..1500)));
    let fit = |cluster: &Cluster, own: Case| {
        let labels = cluster.labels(&own.labels)?;
        let (numbers, classes) = (Dataset::new(&own.x, &own.y), Dataset::new(&own.x, &labels));
        let forest = cluster.fit(&RandomForestClassifier::new().trees(40), classes)?;
        assert_eq!(forest.trees().len(), 40);
        Ok([
            metrics::accuracy(&test.labels, &forest.predict(&test.x)?, None)?,
            metrics::accuracy(
                &test.labels,
                &cluster.fit(&MlpClassifier::new().epochs(15), classes)?.predict(&test.x)?,
                None,
            )?,
            metrics::r2(
                &test.y,
                &cluster.fit(&MlpRegressor::new().epochs(15), numbers)?.predict(&test.x)?,
                None,
            )?,
        ])
    };
    assert_close(&on(3, &train, fit)?, &fit(&Cluster::local(), train.clone())?, 0.04);
    Ok(())
}

#[test]
fn a_network_goes_on_from_its_checkpoint_after_one_rank_stops() -> Result<()> {
    use wellfit::nn::*;

    let (case, folder) = (Case::new(400, 3, 2, 5), tempfile::tempdir().unwrap());
    let train = |file: &str, last_epoch: usize| {
        on(2, &case, |cluster, own| {
            let rng = &mut wellfit::random::generator(0, 0);
            let mut net: Sequential = Sequential::new()
                .then(Dense::new(3, 8, rng))
                .then(BatchNorm::new(8))
                .then(Dense::new(8, 2, rng));
            let values = Vec::from_iter(own.x.transpose().iter().map(|&value| value as f32));
            let classes = Vec::from_iter(own.y.iter().map(|&y| usize::from(y > 0.0)));
            let data = Samples::new([Field::new(values, [3]), Field::classes(classes)])?;
            let stop =
                |progress: Progress<'_>| match cluster.rank() == 1 && progress.done > last_epoch {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                };
            cluster.run(|collective| {
                let context = wellfit::Context { collective, ..Default::default() };
                let run = Trainer::new().epochs(5).on(&data).context(context).observer(&stop);
                run.checkpoint(folder.path().join(file)).fit(&mut net, Loss::CROSS_ENTROPY)
            })?;
            Weights::of(&net)
        })
    };
    assert_refused(train("stopped", 2), "cancelled");
    assert!(folder.path().join("stopped").exists());
    assert_eq!(train("stopped", 5)?, train("whole", 5)?);
    Ok(())
}

#[test]
fn trouble_on_one_rank_is_the_same_error_on_all() {
    let case = Case::new(400, 3, 2, 3);
    let spoil = |spoil: fn(&mut Case), words: &str| {
        let spoiled = |cluster: &Cluster, mut own: Case| {
            if cluster.rank() == 1 {
                spoil(&mut own);
            }
            own
        };
        macro_rules! refuse {
            ($($estimator:expr),*) => {$(
                assert_refused(on(3, &case, |cluster, own| {
                    let own = spoiled(cluster, own);
                    cluster.fit(&$estimator, Dataset::new(&own.x, &own.y)).map(drop)
                }), words);
            )*};
        }
        refuse!(
            Ridge::new(),
            Pca::new(),
            KMeans::new(2),
            GradientBoostingRegressor::new(),
            RandomForestRegressor::new(),
            MlpRegressor::new()
        );
    };
    spoil(|own| own.x[(7, 2)] = f64::INFINITY, "on rank 1: row 7 of column 2");
    spoil(|own| *own = own.take(&[]), "on rank 1");
    spoil(|own| own.x = own.x.clone().remove_column(0), "ranks 0 and 1");

    let refused = |words: &str, fit: fn(&Cluster, Case) -> Result<()>| {
        assert_refused(on(2, &case, fit), words)
    };
    refused("Cluster::labels", |c, own| {
        c.fit(&LogisticRegression::new(), Dataset::new(&own.x, &own.labels)).map(drop)
    });
    refused("settings", |c, own| {
        c.fit(&Ridge::new().alpha(c.rank() as f64), Dataset::new(&own.x, &own.y)).map(drop)
    });
    refused("collective", |c, own| c.fit(&Svr::new(), Dataset::new(&own.x, &own.y)).map(drop));
    refused("collective", |c, own| {
        c.fit(&DecisionTreeRegressor::new(), Dataset::new(&own.x, &own.y)).map(drop)
    });
    refused("at random", |c, own| {
        let x = own.x.add_scalar(9.0 * c.rank() as f64);
        c.fit(&RandomForestRegressor::new(), Dataset::new(&x, &own.y)).map(drop)
    });
    refused("data and settings", |c, own| {
        c.search(&GridSearch::new(Ridge::new()), Dataset::new(&own.x, &own.y)).map(drop)
    });
}

#[test]
fn a_search_has_the_same_bits_on_any_ranks_and_after_a_stop() -> Result<()> {
    let (case, folder) = (Case::new(200, 3, 2, 4), tempfile::tempdir().unwrap());
    let search = GridSearch::new(StandardScaler::new().then(LogisticRegression::new()))
        .axis("center", [true, false], |p, center| p.first.center = center)
        .axis("c", [0.01, 0.1, 1.0], |p, c| p.next.c = c)
        .metric(Metric::LogLoss);
    let (data, alone) = (Dataset::new(&case.x, &case.labels), search.fit(&case.x, &case.labels)?);
    for size in 1..=4 {
        assert_eq!(on(size, &case, |cluster, _| cluster.search(&search, data))?, alone);
    }

    let (cluster, fits) = (Cluster::local().journal(folder.path()), AtomicUsize::new(0));
    let stop = |progress: Progress<'_>| match progress.stage == "cross-validation"
        && progress.done >= 14
    {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    assert_refused(cluster.search(&search, data.observer(&stop)), "cancelled");
    let journal = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let text = std::fs::read(&journal).unwrap();
    std::fs::write(&journal, &text[..text.len() - 3]).unwrap();
    let count = |progress: Progress<'_>| {
        fits.fetch_add(
            usize::from(progress.stage == "cross-validation" && progress.done > 0),
            Ordering::Relaxed,
        );
        ControlFlow::Continue(())
    };
    let resumed = Cluster::simulate(2, |cluster| {
        cluster.journal(folder.path()).search(&search, data.observer(&count))
    });
    assert_eq!(resumed[1].as_ref().unwrap(), &alone);
    assert!((1..=17).contains(&fits.swap(0, Ordering::Relaxed)));
    cluster.search(&search.clone().folds(4), data.observer(&count))?;
    assert_eq!(fits.into_inner(), 24);
    Ok(())
}

#[test]
fn a_study_is_the_same_on_three_ranks() -> Result<()> {
    let table = datasets::iris();
    let study = Study::new(&table, "species").folds(4).diagnose(false);
    let alone = study.run()?;
    for shared in Cluster::simulate(3, |cluster| {
        cluster.share(&study, |ledger| study.clone().ledger(ledger).run())
    }) {
        let shared = shared?;
        assert_eq!((shared.model(), shared.summary()), (alone.model(), alone.summary()));
    }
    Ok(())
}
