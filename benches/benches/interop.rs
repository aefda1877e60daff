//! Reading boosters, and writing ONNX.

use criterion::{Criterion, criterion_group, criterion_main};
use wellfit::nn::{Module, ResNet};
use wellfit::prelude::*;

fn interop(c: &mut Criterion) {
    let ubjson = include_bytes!("../../crates/interop/tests/boosters/xgboost_squared.ubj");
    let json = include_bytes!("../../crates/interop/tests/boosters/xgboost_squared.json");
    let text = include_str!("../../crates/interop/tests/boosters/lightgbm_regression.txt");
    c.bench_function("import/ubjson", |b| b.iter(|| Booster::parse_xgboost(ubjson).unwrap()));
    c.bench_function("import/json", |b| b.iter(|| Booster::parse_xgboost(json).unwrap()));
    c.bench_function("import/lightgbm", |b| b.iter(|| Booster::parse_lightgbm(text).unwrap()));

    let (x, y) = datasets::diabetes().split_target("progression").unwrap();
    let forest = TableEncoder::new().then(RandomForestRegressor::new()).fit(&x, &y).unwrap();
    c.bench_function("onnx/forest", |b| b.iter(|| forest.to_onnx().to_bytes().unwrap()));
    let resnet = ResNet::new(3, 10).width(16).build(&mut wellfit::random::generator(0, 0)).unwrap();
    let export = || resnet.traced([64, 64, 3])?.to_onnx().to_bytes();
    c.bench_function("onnx/resnet", |b| b.iter(|| export().unwrap()));
}

criterion_group!(benches, interop);
criterion_main!(benches);
