//! A table of learned vectors.

use wellfit_core::random::Generator;
use wellfit_core::{Error, Result};

use crate::{
    Backward, Forward, Init, Module, Operation, Param, Parameters, Role, Scalar, Tape, Tensor, Var,
    parameters,
};

/// Replaces each token number by its row of a table, which adds a last axis.
#[derive(Clone, Debug, PartialEq)]
pub struct Embedding<T: Scalar = f32> {
    /// One row for each token.
    pub weight: Param<T>,
}

impl<T: Scalar> Embedding<T> {
    /// A table of standard normal values.
    pub fn new(tokens: usize, width: usize, rng: &mut Generator) -> Self {
        Self::with_init(tokens, width, Init::Normal(1.0), rng)
    }

    /// A table whose values come from `init`.
    pub fn with_init(tokens: usize, width: usize, init: Init, rng: &mut Generator) -> Self {
        Self { weight: Param::new(init.tensor([tokens, width], [width, width], rng), Role::Weight) }
    }
}

impl<T: Scalar> Parameters<T> for Embedding<T> {
    parameters!(T: weight);
}

impl<T: Scalar> Module<T> for Embedding<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        let table = tape.param(&self.weight);
        tape.lookup(table, x)
    }
}

impl<T: Scalar> Tape<T> {
    /// The rows of `table` that `numbers` name, counting over all its axes but the last.
    pub fn lookup(&mut self, table: Var, numbers: Var) -> Result<Var> {
        self.apply(Lookup, &[table, numbers])
    }
}

struct Lookup;

impl<T: Scalar> Operation<T> for Lookup {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (table, numbers) = (pass.shape(0), pass.input(1));
        let (rows, width) = (table.rows(), table.width());
        // Beyond this, neighbouring numbers would share a float.
        table.require(
            rows as f64 <= 2.0 / T::PRECISION,
            "no more rows than the float type can count",
        )?;
        let mut out = pass.pool().tensor(numbers.shape().inserted(numbers.shape().len(), width)?);
        for (at, number) in numbers.iter().map(|number| number.as_f64()).enumerate() {
            let row = number as usize;
            if row >= rows || row as f64 != number {
                return Err(Error::Data(format!(
                    "token {at} is {number}, but must be a whole number below {rows}"
                )));
            }
            let out = &mut out[at * width..][..width];
            match pass.integers(0) {
                Some(integers) => integers.widen(row, out),
                None => out.copy_from_slice(&pass.input(0)[row * width..][..width]),
            }
        }
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let numbers = pass.input(1);
        pass.add(0, |sums| {
            for (number, g) in numbers.iter().zip(gradient.rows()) {
                T::add_scaled(
                    &mut sums[number.as_f64() as usize * g.len()..][..g.len()],
                    T::of(1.0),
                    g,
                );
            }
        });
    }
}
