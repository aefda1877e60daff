//! Fits from a stream, and on simulated ranks.

use criterion::{Criterion, criterion_group, criterion_main};
use wellfit::distributed::Cluster;
use wellfit::{Rows, prelude::*};

fn scaling(c: &mut Criterion) {
    let copies: Vec<usize> = (0..442).cycle().take(100_000).collect();
    let table = datasets::diabetes().take_rows(&copies);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("rows.csv");
    table.write_csv(&path).unwrap();

    let rows = TableFile::new(path).target("progression");
    let ridge = TableEncoder::new().then(Ridge::new());
    let boosting = GradientBoostingRegressor::new().rounds(20);
    let trees = TableEncoder::new().then(boosting.clone());
    c.bench_function("stream/ridge", |b| b.iter(|| ridge.fit_stream(&rows).unwrap()));
    c.bench_function("stream/boosting", |b| b.iter(|| trees.fit_stream(&rows).unwrap()));

    let (x, y) = table.split_target("progression").unwrap();
    let x = TableEncoder::new().fit_unsupervised(&x).unwrap().transform(&x).unwrap();
    let on_rank = |cluster: Cluster| cluster.fit(&boosting, Dataset::new(&x, &y)).unwrap();
    c.bench_function("ranks/boosting", |b| b.iter(|| Cluster::simulate(2, on_rank)));
}

criterion_group!(benches, scaling);
criterion_main!(benches);
