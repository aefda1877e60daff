//! Telling attention where each step is.

use wellfit_core::Result;
use wellfit_core::random::Generator;

use crate::{Init, Module, Param, Parameters, Role, Scalar, Tape, Tensor, Var, parameters};

/// Adds a vector for its position to each step of `[batch, steps, width]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Positions<T: Scalar = f32> {
    /// One row for each position.
    pub weight: Param<T>,
}

impl<T: Scalar> Positions<T> {
    /// Vectors that are learned, for up to `steps` positions.
    pub fn learned(steps: usize, width: usize, rng: &mut Generator) -> Self {
        Self {
            weight: Param::new(
                Init::Normal(0.02).tensor([steps, width], [1, 1], rng),
                Role::Weight,
            ),
        }
    }

    /// The fixed waves of Vaswani and others (2017): the sine and the cosine of
    /// `position / 10000^(2i / width)` in columns `2i` and `2i + 1`.
    pub fn sinusoidal(steps: usize, width: usize) -> Self {
        let wave = |at: usize| {
            let (position, column) = (at / width, at % width);
            let angle = position as f64 / 1e4_f64.powf((column - column % 2) as f64 / width as f64);
            T::of(if column % 2 == 0 { angle.sin() } else { angle.cos() })
        };
        Self { weight: Param::new(Tensor::from_fn([steps, width], wave), Role::State) }
    }

    /// As [`forward`](Module::forward), for steps that begin at position `first`.
    pub fn starting_at(&self, tape: &mut Tape<T>, x: Var, first: usize) -> Result<Var> {
        let (shape, table) = (tape.shape(x), self.weight.shape());
        let (room, width) = (table.rows().saturating_sub(first), table.width());
        let fits = shape.len() == 3 && shape[1] <= room && shape[2] == width;
        shape.require(fits, format_args!("[batch, at most {room} steps, {width}]"))?;
        let table = tape.param(&self.weight);
        let rows = tape.slice(table, 0, first..first + shape[1])?;
        tape.add(x, rows)
    }
}

impl<T: Scalar> Parameters<T> for Positions<T> {
    parameters!(T: weight);
}

impl<T: Scalar> Module<T> for Positions<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        self.starting_at(tape, x, 0)
    }
}
