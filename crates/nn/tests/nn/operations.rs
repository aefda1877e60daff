//! Every operation against finite differences, and against PyTorch in both float types.

use wellfit_conformance::assert_close;
use wellfit_core::Result;
use wellfit_core::random::generator;
use wellfit_nn::*;

use crate::{reference, wave};

type Function<T> = Box<dyn Fn(&Sequential<T>, &mut Tape<T>, &[Var]) -> Result<Var>>;

struct Case<T: Scalar> {
    name: String,
    shapes: &'static [&'static [usize]],
    model: Sequential<T>,
    function: Function<T>,
}

type Shapes = &'static [&'static [usize]];

fn operation<T: Scalar>(
    name: &str,
    shapes: Shapes,
    run: impl Fn(&mut Tape<T>, &[Var]) -> Result<Var> + 'static,
) -> Case<T> {
    Case {
        name: name.into(),
        shapes,
        model: Sequential::new(),
        function: Box::new(move |_, tape, x| run(tape, x)),
    }
}

fn layer<T: Scalar>(
    name: &str,
    shapes: Shapes,
    layer: impl Module<T> + Clone + 'static,
) -> Case<T> {
    let (mut model, mut phase) = (Sequential::new().then(layer), 10..);
    model.visit_mut(Path::default(), &mut |_, param| {
        if param.role() != Role::State {
            param.import(&wave(param.exported().unwrap().shape(), phase.next().unwrap())).unwrap();
        }
    });
    let function = Box::new(|model: &Sequential<T>, tape: &mut Tape<T>, x: &[Var]| {
        let tokens = Tensor::new([2, 2], &[3.0, 0.0, 3.0, 1.0].map(T::of))?;
        let x = x.first().copied().unwrap_or_else(|| tape.constant(tokens));
        model.forward(tape, x)
    });
    Case { name: name.into(), shapes, model, function }
}

fn losses<T: Scalar>() -> Vec<Case<T>> {
    let real = wave::<T>([4, 3], 5);
    let (shares, rows) = (Activation::Sigmoid.infer(&real).unwrap(), Softmax.infer(&real).unwrap());
    let classes = Tensor::new([4], &[2.0, 0.0, 1.0, 2.0].map(T::of)).unwrap();
    let all = [
        ("squared", Loss::Squared, &real),
        ("absolute", Loss::Absolute, &real),
        ("huber", Loss::Huber { delta: 1.5 }, &real),
        ("binary", Loss::BINARY_CROSS_ENTROPY, &shares),
        ("binary smoothed", Loss::BinaryCrossEntropy { smoothing: 0.2 }, &shares),
        ("classes", Loss::CROSS_ENTROPY, &classes),
        ("classes smoothed", Loss::CrossEntropy { smoothing: 0.2 }, &classes),
        ("kl", Loss::KlDivergence, &rows),
    ];
    let variants = all
        .into_iter()
        .flat_map(|case| ["", " weighted", " with gaps"].map(|variant| (case, variant)));
    let case = |((name, loss, targets), variant): ((&str, Loss, &Tensor<T>), &'static str)| {
        let (mut targets, each) = (targets.clone(), targets.len() / 4);
        if variant == " with gaps" {
            targets[each..2 * each].fill(T::of(f64::NAN));
        }
        operation(&format!("{name}{variant}"), &[&[4, 3]], move |tape, x| {
            let (y, weights) = (
                tape.input(&targets),
                tape.constant(Tensor::new([4], &[1.0, 0.0, 2.5, 0.5].map(T::of))?),
            );
            if variant == " weighted" {
                tape.weighted_loss(loss, x[0], y, weights)
            } else {
                tape.loss(loss, x[0], y)
            }
        })
    };
    variants.map(case).collect()
}

fn cases<T: Scalar>() -> Vec<Case<T>> {
    let rng = &mut generator(0, 0);
    let mut cases = vec![
        layer("dense without bias", &[&[4, 3]], Dense::new(3, 2, rng).without_bias()),
        layer("softmax", &[&[2, 19]], Softmax),
        layer("embedding", &[], Embedding::new(5, 3, rng)),
        layer("layer norm", &[&[2, 2, 18]], LayerNorm::new(18)),
        layer("batch norm", &[&[5, 3]], BatchNorm::new(3)),
        layer("batch norm relu", &[&[2, 3, 2, 2]], BatchNorm::new(2).relu(true)),
        layer(
            "residual",
            &[&[2, 3]],
            Residual::new(Sequential::new().then(Dense::new(3, 3, rng)).then(Activation::Tanh)),
        ),
        layer("flatten", &[&[2, 3, 2]], Flatten),
        layer("reshape", &[&[2, 6]], Reshape::new([2, 3])),
        layer("random dropout", &[&[4, 9]], Dropout(0.4)),
        layer("random noise", &[&[4, 9]], GaussianNoise(0.4)),
        operation("add", &[&[2, 3], &[2, 3]], |t, x| t.add(x[0], x[1])),
        operation("sub repeated", &[&[2, 2, 3], &[2, 3]], |t, x| t.sub(x[0], x[1])),
        operation("add scaled", &[&[2, 3], &[3]], |t, x| t.add_scaled(x[0], 0.3, x[1])),
        operation("mul", &[&[2, 3], &[2, 3]], |t, x| t.mul(x[0], x[1])),
        operation("mul repeated", &[&[2, 3], &[3]], |t, x| t.mul(x[0], x[1])),
        operation("square", &[&[5]], |t, x| t.mul(x[0], x[0])),
        operation("scale", &[&[5]], |t, x| t.scale(x[0], -1.5)),
        operation("sum", &[&[2, 3]], |t, x| t.sum(x[0])),
        operation("mean", &[&[2, 3]], |t, x| t.mean(x[0])),
        operation("sum over", &[&[2, 3, 2]], |t, x| t.sum_over(x[0], 2)),
        operation("mean over", &[&[2, 3, 2]], |t, x| t.mean_over(x[0], 1)),
        operation("matmul", &[&[2, 2, 3], &[3, 4]], |t, x| t.matmul(x[0], x[1])),
        operation("matmul stacked", &[&[2, 2, 3], &[2, 3, 4]], |t, x| t.matmul(x[0], x[1])),
        operation("matmul transposed", &[&[2, 2, 3], &[2, 4, 3]], |t, x| {
            t.matmul_transposed(x[0], x[1])
        }),
        operation("matmul with itself", &[&[2, 3]], |t, x| t.matmul_transposed(x[0], x[0])),
        operation("permute", &[&[2, 3, 4]], |t, x| t.permute(x[0], &[2, 0, 1])),
        operation("slice", &[&[2, 4, 2]], |t, x| t.slice(x[0], 1, 1..3)),
        operation("select", &[&[2, 4, 2]], |t, x| t.select(x[0], 1, 2)),
        operation("concat", &[&[2, 1, 2], &[2, 3, 2]], |t, x| t.concat(&[x[0], x[1], x[0]], 1)),
        operation("stack", &[&[2, 3], &[2, 3]], |t, x| t.stack(x, 1)),
    ];
    use Activation::*;
    let activations = [
        ("identity", Identity),
        ("relu", Relu),
        ("leaky", LeakyRelu(0.1)),
        ("sigmoid", Sigmoid),
        ("tanh", Tanh),
        ("gelu", Gelu),
    ];
    for (name, activation) in activations {
        cases.push(layer(name, &[&[3, 7]], activation));
        cases.push(layer(
            &format!("dense {name}"),
            &[&[2, 2, 3]],
            Dense::new(3, 4, rng).activation(activation),
        ));
    }
    cases.extend(losses());
    cases
}

impl<T: Scalar> Case<T> {
    fn inputs(&self) -> Vec<Tensor<T>> {
        self.shapes
            .iter()
            .enumerate()
            .map(|(at, shape)| wave(Shape::new(shape).unwrap(), at))
            .collect()
    }

    /// The output and all the gradients, as the reference lists them.
    fn results(&self, tape: &mut Tape<T>) -> Result<Vec<f64>> {
        tape.reset(Mode::Training);
        let inputs: Vec<Var> = self.inputs().iter().map(|x| tape.variable(x)).collect();
        let output = (self.function)(&self.model, tape, &inputs)?;
        let cotangent = tape.constant(wave(tape.shape(output), 20));
        let total = tape.mul(output, cotangent).and_then(|terms| tape.sum(terms))?;
        tape.backward(total)?;
        let mut all = tape.value(output).to_vec();
        inputs.iter().for_each(|&x| all.extend_from_slice(tape.gradient(x).unwrap()));
        self.model.visit(Path::default(), &mut |path, param| {
            let transposed = path.to_string().ends_with("weight")
                && param.shape().len() == 2
                && self.name != "embedding";
            if let Some(gradient) = tape.gradient_of(param) {
                all.extend_from_slice(&if transposed {
                    gradient.permuted(&[1, 0]).unwrap()
                } else {
                    gradient.clone()
                });
            }
        });
        Ok(all.iter().map(|value| value.as_f64()).collect())
    }
}

#[test]
fn every_operation_matches_finite_differences_and_pytorch() -> Result<()> {
    // Reusing the tapes hands each operation buffers that are full of old values.
    let (pytorch, mut doubles, mut singles) =
        (reference(), Tape::new(Mode::Training), Tape::new(Mode::Training));
    for (mut double, single) in cases::<f64>().into_iter().zip(cases::<f32>()) {
        let (name, inputs) = (double.name.clone(), double.inputs());
        let worst = check_gradients(&mut double.model, &inputs, &double.function)?;
        assert!(worst.error < 1e-6, "{name}: {worst:?}");
        let (precise, rough) = (double.results(&mut doubles)?, single.results(&mut singles)?);
        if name.starts_with("random") {
            assert_close(&rough, &precise, 1e-5);
        } else {
            pytorch.assert(&name, &precise, 1e-9);
            pytorch.assert(&name, &rough, 1e-5);
        }
    }
    Ok(())
}

#[test]
fn the_checker_finds_a_wrong_gradient() -> Result<()> {
    let worst = check_gradients(&mut (), &[wave([3], 0)], |_, tape, x| {
        let constant = tape.detach(x[0]);
        tape.mul(x[0], constant)
    })?;
    assert_eq!(worst.tensor, "input 0");
    assert_close(&[worst.numeric], &[2.0 * worst.analytic], 1e-6);
    Ok(())
}

/// Large enough to be cut into shards, and checked along one direction.
#[test]
fn sharded_operations_have_the_right_gradients() -> Result<()> {
    let rng = &mut generator(0, 0);
    let body = Sequential::new()
        .then(Dense::new(24, 24, rng).activation(Activation::Gelu))
        .then(LayerNorm::new(24))
        .then(Dropout(0.1));
    let net = Sequential::<f64>::new()
        .then(BatchNorm::new(24))
        .then(Residual::new(body))
        .then(Activation::Tanh)
        .then(Softmax);
    let (x, direction, targets) = (
        wave::<f64>([5003, 24], 0),
        wave::<f64>([5003, 24], 1),
        Tensor::from_fn([5003], |at| (at % 24) as f64),
    );
    let run = |step: f64| -> Result<_> {
        let (mut tape, mut net) = (Tape::new(Mode::Training), net.clone());
        net.visit_mut(Path::default(), &mut |_, param| {
            param.values_mut().iter_mut().zip(&*direction).for_each(|(w, d)| *w += step * d)
        });
        let (x, y) = (
            tape.variable(&Tensor::from_fn(x.shape(), |at| x[at] + step * direction[at])),
            tape.input(&targets),
        );
        let loss = net
            .forward(&mut tape, x)
            .and_then(|scores| tape.loss(Loss::CROSS_ENTROPY, scores, y))?;
        tape.backward(loss)?;
        let along = |gradient: Option<&Tensor<f64>>| {
            gradient.map_or(0.0, |g| g.iter().zip(&*direction).map(|(g, d)| g * d).sum())
        };
        let mut slope = along(tape.gradient(x));
        net.visit(Path::default(), &mut |_, param| slope += along(tape.gradient_of(param)));
        Ok((tape.value(loss)[0], slope))
    };
    assert_close(&[(run(1e-6)?.0 - run(-1e-6)?.0) / 2e-6 / run(0.0)?.1], &[1.0], 1e-5);
    Ok(())
}
