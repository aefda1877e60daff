//! The fully connected layer.

use serde::{Deserialize, Serialize};
use wellfit_core::random::Generator;
use wellfit_core::{Limits, Result, View, check};

use crate::parallel::{Shards, part};
use crate::{
    Activation, Backward, Forward, Init, Module, Operation, Param, Parameters, Product, Role,
    Scalar, Step, Tape, Tensor, Var, kernels, parameters,
};

/// `activation(x · weight + bias)` over the last axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "T: Scalar")]
pub struct Dense<T: Scalar = f32> {
    /// Inputs by outputs. Files hold its transpose, as PyTorch's do.
    pub weight: Param<T>,
    /// One value for each output. It starts at 0.
    pub bias: Option<Param<T>>,
    /// What it ends with, at less cost than a layer of its own.
    pub activation: Activation,
}

impl<T: Scalar> Dense<T> {
    /// A layer with [`Init::Xavier`] weights and no activation.
    pub fn new(inputs: usize, outputs: usize, rng: &mut Generator) -> Self {
        Self::with_init(inputs, outputs, Init::Xavier, rng)
    }

    /// A layer whose weights come from `init`.
    pub fn with_init(inputs: usize, outputs: usize, init: Init, rng: &mut Generator) -> Self {
        let weight = init.tensor([inputs, outputs], [inputs, outputs], rng);
        Self {
            weight: Param::new(weight, Role::Weight).saved_as(&[1, 0]),
            bias: Some(Param::new(Tensor::zeros([outputs]), Role::Bias)),
            activation: Activation::Identity,
        }
    }

    /// The layers between these widths. All but the last have the `activation`, and
    /// small random biases. Their weights are [`Init::He`] if it is of the ReLU's kind.
    pub fn stack(
        widths: &[usize],
        activation: Activation,
        rng: &mut Generator,
        limits: Limits,
    ) -> Result<Vec<Self>> {
        let weights: f64 =
            widths.windows(2).map(|pair| (pair[0] as f64 + 1.0) * pair[1] as f64).sum();
        limits.check("the network's weights", size_of::<T>() as f64 * weights)?;
        let layer = |(at, pair): (usize, &[usize])| {
            let activation = if at + 2 < widths.len() { activation } else { Activation::Identity };
            let kinked = matches!(
                activation,
                Activation::Relu | Activation::LeakyRelu(_) | Activation::Gelu
            );
            let mut layer = Self::with_init(
                pair[0],
                pair[1],
                if kinked { Init::He } else { Init::Xavier },
                rng,
            );
            if activation != Activation::Identity {
                // With biases of 0 every unit bends at the origin, and on few inputs they are slow to spread.
                let spread = Init::Uniform((pair[0] as f64).sqrt().recip());
                layer.bias = Some(Param::new(spread.tensor([pair[1]], [1, 1], rng), Role::Bias));
            }
            layer.activation(activation)
        };
        Ok(widths.windows(2).enumerate().map(layer).collect())
    }

    /// Checks that loaded layers each fit the next. Returns their inputs and their outputs.
    pub fn validate_stack(layers: &[Self]) -> Result<[usize; 2]> {
        let inputs = layers.first().map_or(0, Self::n_inputs);
        check::invariant(inputs > 0, "it has no inputs")?;
        layers.iter().try_fold([inputs; 2], |[_, width], layer| {
            let outputs = layer.n_outputs();
            let fits = layer.weight.shape() == [width, outputs]
                && outputs > 0
                && layer.bias.iter().all(|bias| bias.len() == outputs);
            check::invariant(
                fits && layer.activation.check().is_ok(),
                "its layers do not fit together",
            )
            .map(|()| [inputs, outputs])
        })
    }

    /// Runs the rows `x` without a tape.
    pub(crate) fn apply(&self, x: &[T], out: &mut [T]) {
        let (bias, inputs, mut activation) =
            (self.bias.as_ref().map(|bias| &bias[..]), self.n_inputs(), self.activation);
        if let Some(integers) = self.weight.integers() {
            integers.multiply(x, bias, out);
        } else {
            let product;
            (product, activation) = fused(
                View::padded(x, x.len() / inputs, inputs, inputs),
                &self.weight,
                bias,
                activation,
            );
            product.write_here(out);
        }
        activation.apply(out, &mut []);
    }

    wellfit_core::setters! { activation: Activation }

    /// Drops the bias.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// The number of inputs.
    pub fn n_inputs(&self) -> usize {
        self.weight.shape().rows()
    }

    /// The number of outputs.
    pub fn n_outputs(&self) -> usize {
        self.weight.shape().width()
    }
}

impl<T: Scalar> Parameters<T> for Dense<T> {
    parameters!(T: weight, bias);
}

impl<T: Scalar> Module<T> for Dense<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        let (weight, bias) =
            (tape.param(&self.weight), self.bias.as_ref().map(|bias| tape.param(bias)));
        tape.dense(x, weight, bias, self.activation)
    }

    fn kind(&self) -> String {
        match self.activation {
            Activation::Identity => "Dense".into(),
            activation => format!("Dense, {activation:?}"),
        }
    }
}

impl<T: Scalar> Tape<T> {
    /// The operation of [`Dense`], on any variables.
    pub fn dense(
        &mut self,
        x: Var,
        weight: Var,
        bias: Option<Var>,
        activation: Activation,
    ) -> Result<Var> {
        let operation = Affine { activation, slopes: Tensor::default() };
        match bias {
            Some(bias) => self.apply(operation, &[x, weight, bias]),
            None => self.apply(operation, &[x, weight]),
        }
    }
}

/// The product of a layer, and what is left of its activation afterwards.
fn fused<'a, T: Scalar>(
    x: View<'a, T>,
    weight: &'a Tensor<T>,
    bias: Option<&'a [T]>,
    activation: Activation,
) -> (Product<'a, T>, Activation) {
    let relu = activation == Activation::Relu;
    let product = bias.into_iter().fold(Product::new(x, weight.matrix()).relu(relu), Product::bias);
    (product, if relu { Activation::Identity } else { activation })
}

struct Affine<T> {
    activation: Activation,
    slopes: Tensor<T>,
}

impl<T: Scalar> Operation<T> for Affine<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (activation, x) = (self.activation, pass.input(0));
        let (inputs, outputs) = (pass.shape(1).rows(), pass.shape(1).width());
        activation.check()?;
        x.shape().require(
            x.shape().width() == inputs,
            format_args!("{inputs} values on the last axis"),
        )?;
        if let Some(bias) = pass.optional(2) {
            bias.shape()
                .require(bias.len() == outputs, format_args!("a bias of {outputs} values"))?;
        }
        let mut y = pass.pool().tensor(x.shape().with_width(outputs));
        let bias = pass.optional(2).map(|bias| &bias[..]);
        let activation = match pass.integers(1) {
            Some(integers) => {
                integers.multiply(x, bias, &mut y);
                activation
            }
            None => {
                let (product, rest) = fused(x.matrix(), pass.input(1), bias, activation);
                product.write(&mut y);
                rest
            }
        };
        if activation != Activation::Identity {
            self.slopes = activation.slopes(pass, &y);
            Shards::new(y.len(), activation.work())
                .fill([&mut y, &mut self.slopes], |_, [y, slopes]| activation.apply(y, slopes));
        }
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
        let (x, weight, shape) = (pass.input(0).matrix(), pass.input(1).matrix(), gradient.shape());
        let kept = if self.activation.keeps_slopes() { &self.slopes } else { pass.output() };
        let (width, biased) = (shape.width(), pass.wants(2));
        let sums = Shards::new(shape.rows(), 8 * width).sum(
            pass.pool(),
            width,
            [&mut gradient],
            |rows, [g], sums| {
                self.activation.chain(g, part(kept, &rows, width));
                if biased {
                    kernels::add_rows(sums, g);
                }
            },
        );
        pass.give(2, sums);
        let g = gradient.matrix();
        pass.write(1, |out, begun| Product::new(x.transposed(), g).accumulate(begun).write(out));
        pass.write(0, |out, begun| {
            Product::new(g, weight.transposed()).accumulate(begun).write(out)
        });
    }

    fn multiply_adds(&self, pass: &Forward<'_, T>) -> usize {
        pass.input(0).len() * pass.shape(1).width()
    }

    fn ends_with(&self) -> Activation {
        self.activation
    }

    fn step(&self) -> Option<Step> {
        Some(Step::Dense(self.activation))
    }
}
