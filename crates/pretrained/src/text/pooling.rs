//! One vector for a text, from those of its tokens.

use serde::{Deserialize, Serialize};
use wellfit_core::Result;
use wellfit_nn::kernels::sum_of;
use wellfit_nn::{Backward, Forward, Operation, Scalar, Tape, Tensor, Var};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Pooling {
    First,
    Last,
    Mean,
    /// The sum over the root of the length.
    RootScaled,
    /// The mean, with token `i` counting `i + 1` times.
    Rising,
}

impl Pooling {
    fn share(self, step: usize, len: usize) -> f32 {
        match self {
            _ if step >= len => 0.0,
            Self::First => f32::from(step == 0),
            Self::Last => f32::from(step + 1 == len),
            Self::Mean => 1.0 / len as f32,
            Self::RootScaled => 1.0 / (len as f32).sqrt(),
            Self::Rising => (2 * (step + 1)) as f32 / (len * (len + 1)) as f32,
        }
    }

    /// Turns `[batch, steps, width]` into `[batch, width]`, for texts of these `lengths`.
    pub(super) fn run(self, tape: &mut Tape, x: Var, lengths: Var) -> Result<Var> {
        let [batch, steps, width] = tape.shape(x).around(1)?;
        let mut shares = tape.pool().tensor([batch, 1, steps]);
        for (row, &len) in shares.chunks_exact_mut(steps).zip(tape.value(lengths).iter()) {
            (0..steps).for_each(|step| row[step] = self.share(step, len as usize));
        }
        let shares = tape.constant(shares);
        let pooled = tape.matmul(shares, x)?;
        tape.reshape(pooled, [batch, width])
    }
}

/// Divides each row by its length.
pub(super) struct UnitLength;

/// The inverse of a row's length. The floor is PyTorch's, and leaves a row of zeros as it is.
fn shrinkage<T: Scalar>(row: &[T]) -> T {
    T::of(1.0 / sum_of(row, row, |a, b| a * b).as_f64().sqrt().max(1e-12))
}

impl<T: Scalar> Operation<T> for UnitLength {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (mut y, width) = (pass.pool().copy(pass.input(0)), pass.input(0).shape().width());
        y.chunks_exact_mut(width).for_each(|row| wellfit_nn::kernels::scale(row, shrinkage(row)));
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
        let (x, y) = (pass.input(0), pass.output());
        for ((g, x), y) in gradient.chunks_exact_mut(x.shape().width()).zip(x.rows()).zip(y.rows())
        {
            let (along, factor) = (sum_of(g, y, |g, y| g * y), shrinkage(x));
            g.iter_mut().zip(y).for_each(|(g, &y)| *g = factor * (*g - along * y));
        }
        pass.give(0, gradient);
    }
}

#[test]
fn the_gradient_of_unit_length_matches_finite_differences() -> Result<()> {
    let x = Tensor::from_fn([3, 5], |at| (at as f64).sin());
    let worst = wellfit_nn::check_gradients(&mut (), &[x], |_, tape, x| tape.apply(UnitLength, x))?;
    assert!(worst.error < 1e-7, "{worst:?}");
    Ok(())
}
