use std::ops::ControlFlow;

use serde_json::json;
use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::random::generator;
use wellfit_core::*;
use wellfit_linear_models::LogisticRegression;
use wellfit_nn::{Field, Loss, Parameters, ResNet, Samples, Trainer, Weights};
use wellfit_persist::Persist;
use wellfit_pretrained::ImageEncoder;

use crate::{Model, pictures, reference, values};

fn tiny() -> Model {
    Model::parse(include_str!("../tiny_resnet.json"))
}

fn small() -> ImageEncoder {
    let settings = ResNet::new(3, 2).width(16).blocks(vec![1, 1]).small_images(true);
    ImageEncoder::untrained(&settings, 12, &mut generator(0, 0)).unwrap().images([8, 8, 1])
}

/// Noisy stripes that run across, or down.
fn stripes() -> (Vec<f32>, Vec<usize>) {
    let stripe = |at: usize| [at / 16 % 2, at / 2 % 2][at / 64 % 2] as f64;
    let pixels = (0..32 * 64).map(|at| (0.2 + 0.6 * stripe(at) + 0.2 * crate::wave(at, 0)) as f32);
    (pixels.collect(), (0..32).map(|at| at % 2).collect())
}

#[test]
fn outputs_match_timm_at_any_size() -> Result<()> {
    let (encoder, reference) = (ImageEncoder::load(tiny().folder())?, reference());
    assert_eq!((encoder.size, encoder.images), ([224; 2], [224, 224, 3]));
    for (name, shape, side) in [
        ("colour", [3, 64, 64, 3], 64),
        ("enlarged", [2, 9, 14, 1], 40),
        ("shrunk", [2, 90, 47, 3], 33),
    ] {
        let encoder = encoder.clone().images([shape[1], shape[2], shape[3]]).size([side; 2]);
        let x = pictures(shape);
        let features =
            Vec::from_iter(values(&encoder.transform(&x.matrix())?).into_iter().step_by(8));
        reference.assert(&format!("tiny {name} features"), &features, 1e-4);
        let bytes = x.matrix().to_matrix().cast::<f64>() * 255.0;
        let scores = encoder.white(255.0).scores(&bytes)?;
        reference.assert(&format!("tiny {name} scores"), &values(&scores), 1e-4);
    }
    Ok(())
}

#[test]
fn a_bad_tensor_is_named() {
    let (model, name) = (tiny(), "layer2.0.downsample.0.weight");
    let load = |model: Model| ImageEncoder::load(model.folder());
    assert_refused(
        load(model.clone().without(name)),
        &format!("`{name}`: the weights have no such"),
    );
    let turned = model.clone().with_tensor(name, [64, 128, 1, 1], 0.0);
    assert_refused(load(turned), &format!("`{name}`: expected the shape [128, 64, 1, 1]"));
    assert_refused(load(model.clone().with_tensor("fc.bias", [5], f32::NAN)), "`fc.bias`: a value");
    let headless = model.with("config.json", "num_classes", 0);
    assert_refused(load(headless.clone()), "`fc.bias`: the network has no such");
    let encoder = load(headless.without("fc.bias").without("fc.weight")).unwrap();
    assert_refused(encoder.scores(&pictures([1, 8, 8, 3]).matrix()), "no head");
}

#[test]
fn a_setting_that_cannot_be_represented_is_named() {
    let model = Model { weights: Weights::default(), ..tiny() };
    for (key, value, words) in [
        ("architecture", json!("resnet50"), "`architecture` is \"resnet50\""),
        ("global_pool", json!("max"), "`global_pool` is \"max\""),
        ("model_args.stem_type", json!("deep"), "`stem_type` is \"deep\""),
        ("model_args.layers", json!([1, 1, 1, 4_000_000_000_u32]), "`layers`"),
        ("num_classes", json!(-1), "`num_classes`"),
        ("pretrained_cfg.std", json!([1, 0, 1]), "`std` is [1,0,1]"),
        ("pretrained_cfg.mean", json!([0.5]), "`mean` is [0.5]"),
        ("pretrained_cfg.input_size", json!(null), "`input_size` is null"),
    ] {
        assert_refused(
            ImageEncoder::load(model.clone().with("config.json", key, value).folder()),
            words,
        );
    }
    let folder = model.folder();
    std::fs::write(folder.path().join("model.safetensors"), "not weights").unwrap();
    assert_refused(ImageEncoder::load(&folder), "no sound safetensors file");
    std::fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    assert_refused(ImageEncoder::load(&folder), "has no model.safetensors");
    assert_refused(ImageEncoder::load(folder.path().join("elsewhere")), "elsewhere");
}

#[test]
fn bad_images_are_refused() -> Result<()> {
    let (mut pixels, _) = stripes();
    let run =
        |encoder: ImageEncoder, pixels: &[f32]| encoder.transform(&View::row_major(pixels, 64)?);
    assert_refused(run(small().images([8, 7, 1]), &pixels), "`images`");
    assert_refused(run(small().images([8, 4, 2]), &pixels), "1 or 3 channels");
    assert_refused(run(small().size([0, 4]), &pixels), "`size`");
    assert_refused(run(small().size([1 << 30; 2]), &pixels), "`size`");
    assert_refused(run(small().white(0.0), &pixels), "`white`");
    assert_eq!(run(small(), &[])?.n_rows(), 0);
    for bad in [f32::NAN, 200.0, -3.0] {
        pixels[3 * 64 + 5] = bad;
        assert_refused(run(small(), &pixels), &format!("row 3 of column 5: {bad}"));
    }
    Ok(())
}

#[test]
fn features_depend_on_neither_threads_nor_batch() -> Result<()> {
    let (encoder, (pixels, _)) = (small().size([130; 2]), stripes());
    let x = View::row_major(&pixels, 64)?;
    let [one, three] = [1, 3].map(|threads| with_threads(threads, || encoder.transform(&x)));
    let all = values(&one?);
    assert_eq!(all, values(&three?));
    assert_close(&values(&encoder.transform(&x.rows(31..32))?), &all[31 * 32..], 1e-5);
    Ok(())
}

#[test]
fn a_pipeline_learns_and_reloads() -> Result<()> {
    let (pixels, classes) = stripes();
    let (x, pipeline) =
        (View::row_major(&pixels, 64)?, small().then(LogisticRegression::new().c(1e4)));
    let model = pipeline.fit(&x, &classes)?;
    assert_eq!(model.predict(&x)?, classes);
    let mut loaded = model.clone();
    loaded.first.size = [1; 2];
    assert_ne!(loaded, model);
    loaded = Persist::from_bytes(&model.to_bytes()?)?;
    assert_eq!(loaded, model);
    assert_eq!(loaded.predict_proba(&x)?.values, model.predict_proba(&x)?.values);
    let stop = |_: Progress<'_>| ControlFlow::Break(());
    assert_refused(pipeline.fit_dataset(Dataset::new(&x, &classes).observer(&stop)), "cancelled");
    Ok(())
}

#[test]
fn fine_tuning_moves_only_what_is_thawed() -> Result<()> {
    let (pixels, classes) = stripes();
    let data = Samples::new([Field::new(&pixels, [8, 8, 1]), Field::classes(classes.clone())])?;
    let mut net = small().with_head(2, &mut generator(0, 0))?;
    net.set_frozen("encoder", true)?;
    net.set_frozen("encoder.layer2", false)?;
    let before = Weights::of(&net)?;
    Trainer::new().learning_rate(0.01).epochs(60).on(&data).fit(&mut net, Loss::CROSS_ENTROPY)?;
    assert_eq!(data.infer(&net, 32)?.arg_max(), classes);
    for (name, tensor) in Weights::of(&net)?.tensors {
        let thawed = name.starts_with("encoder.layer2") || name.starts_with("head");
        assert_eq!(tensor != before.tensors[&name], thawed, "{name}");
    }
    let tuned = net.get::<ImageEncoder>(0).unwrap();
    assert_ne!(*tuned, small());
    assert_eq!(ImageEncoder::from_bytes(&tuned.to_bytes()?)?, *tuned);
    Ok(())
}
