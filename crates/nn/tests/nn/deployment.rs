//! Quantization and distillation.

use wellfit_conformance::{assert_close, assert_refused, with_threads};
use wellfit_core::random::generator;
use wellfit_core::{Dataset, Error, Fit, Predict, PredictProba, PredictRow, Result, Scratch};
use wellfit_nn::*;
use wellfit_persist::Persist;

use crate::{normal, quadrants, samples, stack};

pub fn distance(exact: &[f32], rough: &[f32]) -> f64 {
    let squares =
        |values: &mut dyn Iterator<Item = f32>| values.map(|v| f64::from(v).powi(2)).sum::<f64>();
    (squares(&mut exact.iter().zip(rough).map(|(a, b)| a - b))
        / squares(&mut exact.iter().copied()))
    .sqrt()
}

fn wide(seed: u64) -> Sequential {
    stack(&[301, 270, 130, 7], Activation::Relu, Init::He, seed)
}

#[test]
fn quantized_networks_stay_close_shrink_and_reload() -> Result<()> {
    let (x, size) = (normal([203, 301], 0), Weights::of(&wide(0))?.to_bytes()?.len());
    for quantizer in [Quantizer::Dynamic, Quantizer::Calibrated] {
        let (mut net, mut loaded) = (wide(0), wide(1));
        let (report, rough) = (quantizer.apply(&mut net, &x)?, net.infer(&x)?);
        assert!(
            report.weights.len() == 3
                && report.weights.iter().all(|(_, error)| (1e-3..0.015).contains(error)),
            "{report}"
        );
        assert_close(&[report.outputs[2].1], &[distance(&wide(0).infer(&x)?, &rough)], 1e-6);
        assert!(report.outputs[2].1 < 0.04, "{report}");

        let bytes = Weights::of(&net)?.to_bytes()?;
        assert!(size as f64 / bytes.len() as f64 > 3.8);
        Weights::from_bytes(&bytes)?.apply(&mut loaded)?;
        assert_eq!(with_threads(3, || loaded.infer(&x))?, rough);
        assert_eq!(net.infer(&Tensor::new([1, 301], &x[..301])?)?[..], rough[..7]);
        assert!(
            net.infer(&Tensor::from_fn([1, 301], |at| if at == 9 { f32::NAN } else { 1.0 }))?[0]
                .is_nan()
        );
    }
    Ok(())
}

#[test]
fn only_calibration_clips_and_every_channel_has_its_scale() -> Result<()> {
    let mut layer: Dense = Dense::new(64, 2, &mut generator(0, 0));
    layer.weight.values_mut().iter_mut().step_by(2).for_each(|weight| *weight *= 1e-6);
    let (x, far) = (normal([50, 64], 0), Tensor::from_fn([50, 64], |at| 100.0 * (at as f32).sin()));
    let small =
        |layer: &Dense| layer.infer(&far).map(|y| y.iter().step_by(2).copied().collect::<Vec<_>>());
    let error = |quantizer: Quantizer| {
        let mut rough = layer.clone();
        quantizer.apply(&mut rough, &x)?;
        Ok::<_, Error>(distance(&small(&layer)?, &small(&rough)?))
    };
    assert!(error(Quantizer::Dynamic)? < 0.03 && error(Quantizer::Calibrated)? > 0.9);
    assert_refused(Quantizer::Calibrated.apply(&mut layer, &Tensor::zeros([0, 64])), "some values");
    Ok(())
}

#[test]
fn training_makes_floats_of_quantized_weights() -> Result<()> {
    let mut net = stack(&[4, 8, 2], Activation::Relu, Init::He, 0);
    Quantizer::Dynamic.apply(&mut net, &normal([9, 4], 0))?;
    net.set_frozen("0", true)?;
    Trainer::new().patience(2).on(&samples(quadrants(64, 0))).fit(&mut net, Loss::CROSS_ENTROPY)?;
    assert_eq!(Weights::of(&net)?.quantized.keys().collect::<Vec<_>>(), ["0.weight"]);
    Ok(())
}

#[test]
fn a_quantized_classifier_predicts_alike_and_survives_damage() -> Result<()> {
    let (x, y) = quadrants(600, 0);
    let (x, scratch) = (x.matrix(), &mut Scratch::new());
    let exact = MlpClassifier::new().hidden([24]).epochs(20).fit(&x, &y)?;
    let mut model = exact.clone();
    model.quantize(Quantizer::Calibrated, &x)?;
    assert_close(
        model.predict_proba(&x)?.values.as_slice(),
        exact.predict_proba(&x)?.values.as_slice(),
        0.03,
    );
    let (bytes, row) = (model.to_bytes()?, x.row(5).unwrap());
    assert_eq!(MlpClassifierModel::from_bytes(&bytes)?, model);
    assert_eq!(*model.predict_row(row, scratch)?, model.predict(&x)?[5]);
    assert_eq!(
        allocation_counter::measure(|| drop(model.predict_row(row, scratch))).count_total,
        0
    );

    let mut layers = model.layers().to_vec();
    let file = Weights::of(&layers)?.to_bytes()?;
    for at in 0..file.len() {
        let mut damaged = file.clone();
        damaged[at] ^= 1 << (at % 8);
        if Weights::from_bytes(&damaged).and_then(|weights| weights.apply(&mut layers)).is_ok() {
            layers.infer(&normal([7, 4], 0))?;
        }
    }
    Ok(())
}

#[test]
fn the_distillation_loss_is_the_papers() -> Result<()> {
    let run = |distillation: Distillation, teacher: [f64; 3], label: f64| {
        let mut tape = Tape::new(Mode::Inference);
        let [scores, teacher] =
            [[0.0, 2.0, 4.0], teacher].map(|row| tape.constant(Tensor::new([1, 3], &row).unwrap()));
        let label = tape.constant(Tensor::new([1], &[label])?);
        distillation.loss(&mut tape, scores, teacher, label).map(|loss| tape.value(loss)[0])
    };
    // At a temperature of 2, the teacher's 0.1, 0 and 0.9 become ¼, 0 and ¾.
    let surprise = |score: f64, step: f64| (1.0 + step.exp() + (2.0 * step).exp()).ln() - score;
    let gap =
        0.25 * (0.25_f64.ln() + surprise(0.0, 1.0)) + 0.75 * (0.75_f64.ln() + surprise(2.0, 1.0));
    let found = [
        run(Distillation::new(), [0.1, 0.0, 0.9], 1.0)?,
        run(Distillation::new(), [0.1, 0.0, 0.9], f64::NAN)?,
    ];
    assert_close(&found, &[3.6 * gap + 0.1 * surprise(2.0, 2.0), 3.6 * gap], 1e-12);
    assert_refused(run(Distillation::new(), [-1.0, 0.0, 2.0], 1.0), "not a probability");
    assert_refused(run(Distillation::new().temperature(0.0), [0.1, 0.0, 0.9], 1.0), "temperature");
    Ok(())
}

#[test]
fn a_student_follows_its_teacher_past_wrong_labels() -> Result<()> {
    let ((x, y), (few, mut noisy), (test, truth)) =
        (quadrants(2000, 0), quadrants(200, 1), quadrants(1000, 2));
    noisy.iter_mut().step_by(4).for_each(|label| *label = 1 - *label);
    let (teacher, student, few) = (
        MlpClassifier::new().fit(&x.matrix(), &y)?,
        MlpClassifier::new().hidden([16]).learning_rate(0.01),
        few.matrix(),
    );
    let right = |model: MlpClassifierModel<usize>| {
        model
            .predict(&test.matrix())
            .map(|found| found.iter().zip(&truth).filter(|(a, b)| a == b).count())
    };
    let taught = student.distil(&teacher, Distillation::new(), Dataset::new(&few, &noisy))?;
    assert!(right(taught)? > right(student.fit(&few, &noisy)?)? + 100);
    assert_refused(
        student.distil(&teacher, Distillation::new(), Dataset::new(&few, &vec![2; 200])),
        "class",
    );
    Ok(())
}

#[test]
fn a_student_gains_from_rows_that_only_its_teacher_labels() -> Result<()> {
    let ((x, y), (test, truth)) = (quadrants(2000, 0), quadrants(1000, 2));
    let (x, student) = (x.matrix(), MlpClassifier::new().hidden([16]).learning_rate(0.01));
    let teacher = MlpClassifier::new().fit(&x, &y)?;
    let mut labels = teacher.predict(&x)?;
    labels[..20].copy_from_slice(&y[..20]);
    let right = |model: MlpClassifierModel<usize>| {
        let found = model.predict(&test.matrix())?;
        Ok::<_, Error>(found.iter().zip(&truth).filter(|(a, b)| a == b).count())
    };
    let alone = right(student.fit(&x.rows(0..20), &y[..20])?)?;
    let taught =
        right(student.distil(&teacher, Distillation::new(), Dataset::new(&x, &labels))?)?;
    assert!(taught > 950 && taught > alone + 100, "{alone} {taught}");
    Ok(())
}
