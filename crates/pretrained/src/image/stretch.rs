//! Resampling along one axis.

use wellfit_core::{Limits, Result};
use wellfit_nn::{Backward, Forward, Operation, Scalar, Shape, Tape, Tensor, Var, kernel};

/// Gives `axis` this many entries by linear interpolation. Shrinking widens the filter in step,
/// so that every input counts, as PyTorch's `antialias` does.
pub(super) fn stretch<T: Scalar>(
    tape: &mut Tape<T>,
    x: Var,
    axis: usize,
    len: usize,
) -> Result<Var> {
    let [_, old, inner] = tape.shape(x).around(axis)?;
    if old == len {
        return Ok(x);
    }
    let mut shape = tape.shape(x);
    shape[axis] = len;
    Limits::default().check_matrix::<T>("the resized images", Shape::new(&shape)?.size(), 1)?;
    tape.apply(Stretch { shape, lens: [old, len], inner, taps: taps(old, len) }, &[x])
}

/// An input entry and an output entry, and the share of the one in the other.
type Tap = ([usize; 2], f64);

fn taps(old: usize, len: usize) -> Vec<Tap> {
    let (scale, mut taps) = (old as f64 / len as f64, Vec::new());
    for to in 0..len {
        let (centre, reach, first) = ((to as f64 + 0.5) * scale - 0.5, scale.max(1.0), taps.len());
        let near = (centre - reach).ceil() as usize..old.min((centre + reach).ceil() as usize);
        taps.extend(near.map(|from| ([from, to], 1.0 - (from as f64 - centre).abs() / reach)));
        let total: f64 = taps[first..].iter().map(|(_, share)| share).sum();
        taps[first..].iter_mut().for_each(|(_, share)| *share /= total);
    }
    taps
}

struct Stretch {
    shape: Shape,
    /// The entries of the axis in the input and the output, and the values of each.
    lens: [usize; 2],
    inner: usize,
    taps: Vec<Tap>,
}

kernel! {
    /// Adds the shares of the input (`side` 0) to the output, or those of the output to the input.
    fn spread<T>(stretch: &Stretch, side: usize, from: &[T], to: &mut [T]) {
        let Stretch { lens, inner, ref taps, .. } = *stretch;
        let blocks = from.chunks_exact(lens[side] * inner).zip(to.chunks_exact_mut(lens[1 - side] * inner));
        for (from, to) in blocks {
            for &(entries, share) in taps {
                let pairs = to[entries[1 - side] * inner..][..inner].iter_mut().zip(&from[entries[side] * inner..]);
                pairs.for_each(|(to, from)| *to += share as T * from);
            }
        }
    }
}

impl<T: Scalar> Operation<T> for Stretch {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let mut y = pass.pool().zeros(self.shape);
        spread(self, 0, pass.input(0), &mut y);
        Ok(y)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        pass.add(0, |sums| spread(self, 1, &gradient, sums));
    }
}

#[test]
fn its_gradient_matches_finite_differences() -> Result<()> {
    let x = Tensor::from_fn([2, 7, 3], |at| (at as f64).sin());
    for len in [1, 3, 16] {
        let inputs = std::slice::from_ref(&x);
        let worst =
            wellfit_nn::check_gradients(&mut (), inputs, |_, tape, x| stretch(tape, x[0], 1, len))?;
        assert!(worst.error < 1e-7, "{len}: {worst:?}");
    }
    Ok(())
}
