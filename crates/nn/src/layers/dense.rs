//! The fully connected layer.

use serde::{Deserialize, Serialize};
use wellfit_core::Result;
use wellfit_core::random::Generator;

use crate::parallel::{Shards, part};
use crate::{
    Activation, Backward, Forward, Init, Module, Operation, Param, Parameters, Product, Role,
    Scalar, Tape, Tensor, Var, kernels, parameters,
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

struct Affine<T> {
    activation: Activation,
    slopes: Tensor<T>,
}

impl<T: Scalar> Operation<T> for Affine<T> {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (activation, x, weight) = (self.activation, pass.input(0), pass.input(1));
        let (inputs, outputs) = (weight.shape().rows(), weight.shape().width());
        activation.check()?;
        x.shape().require(
            x.shape().width() == inputs,
            format_args!("{inputs} values on the last axis"),
        )?;
        let mut product =
            Product::new(x.matrix(), weight.matrix()).relu(activation == Activation::Relu);
        if let Some(bias) = pass.optional(2) {
            bias.shape()
                .require(bias.len() == outputs, format_args!("a bias of {outputs} values"))?;
            product = product.bias(bias);
        }
        let mut y = pass.pool().tensor(x.shape().with_width(outputs));
        product.write(&mut y);
        if !matches!(activation, Activation::Identity | Activation::Relu) {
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
        pass.input(0).len() * pass.input(1).shape().width()
    }

    fn ends_with(&self) -> Activation {
        self.activation
    }
}
