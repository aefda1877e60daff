//! One step of one row, for each kind of cell.

use wellfit_core_linalg::Real;

use crate::kernel;

/// What a recurrent layer computes at each step, from the input `x` and the state `h`. The gates
/// have PyTorch's order and formulas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// The plain RNN: `h′ = tanh(W x + U h + b)`.
    Tanh,
    /// The same with a ReLU.
    Relu,
    /// Gates `r`, `z` and `n`: `n = tanh(Wₙ x + bₙ + r ⊙ (Uₙ h + cₙ))`, `h′ = (1 − z) ⊙ n + z ⊙ h`.
    Gru,
    /// Gates `i`, `f`, `g` and `o`: `c′ = f ⊙ c + i ⊙ g`, `h′ = o ⊙ tanh c′`.
    Lstm,
}

impl Cell {
    pub(super) fn gates(self) -> usize {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }

    /// The vectors in its state: `h`, and for an LSTM, `c`.
    pub fn parts(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }

    /// The vectors that a step keeps: the gates, then a GRU's `Uₙ h + cₙ` or an LSTM's `tanh c′`.
    pub(super) fn kept(self) -> usize {
        self.gates() + usize::from(matches!(self, Self::Gru | Self::Lstm))
    }
}

#[inline(always)]
fn runs<T, const N: usize>(values: &[T], len: usize) -> [&[T]; N] {
    std::array::from_fn(|at| &values[at * len..][..len])
}

#[inline(always)]
fn runs_mut<T, const N: usize>(mut values: &mut [T], len: usize) -> [&mut [T]; N] {
    std::array::from_fn(|_| &mut values.split_off_mut(..len).expect("room for every run")[..len])
}

kernel! {
    /// `kept` starts with the input's share of the gates, and `recurrent` is the state's.
    #[allow(clippy::needless_range_loop)]
    pub(super) fn forward<T>(cell: Cell, kept: &mut [T], recurrent: &[T], old: &[T], new: &mut [T]) {
        let n = recurrent.len() / cell.gates();
        let summed = if cell == Cell::Gru { 2 * n } else { recurrent.len() };
        kept[..summed].iter_mut().zip(recurrent).for_each(|(gate, more)| *gate += more);
        match cell {
            Cell::Tanh => {
                T::tanh_each(kept);
                new[..n].copy_from_slice(kept);
            }
            Cell::Relu => {
                kept.iter_mut().for_each(|h| *h = if *h < 0.0 { 0.0 } else { *h });
                new[..n].copy_from_slice(kept);
            }
            Cell::Gru => {
                T::sigmoid_each(&mut kept[..2 * n]);
                let ([r, z, fresh, shown], [_, _, own]) = (runs_mut(kept, n), runs(recurrent, n));
                shown.copy_from_slice(own);
                (0..n).for_each(|j| fresh[j] += r[j] * own[j]);
                T::tanh_each(fresh);
                let (old, new) = (&old[..n], &mut new[..n]);
                (0..n).for_each(|j| new[j] = fresh[j] + z[j] * (old[j] - fresh[j]));
            }
            Cell::Lstm => {
                T::sigmoid_each(&mut kept[..2 * n]);
                let [i, f, g, o, shown] = runs_mut(kept, n);
                T::tanh_each(g);
                T::sigmoid_each(o);
                let ([_, old], [h, c]) = (runs(old, n), runs_mut(new, n));
                for j in 0..n {
                    c[j] = f[j] * old[j] + i[j] * g[j];
                    shown[j] = c[j];
                }
                T::tanh_each(shown);
                (0..n).for_each(|j| h[j] = o[j] * shown[j]);
            }
        }
    }

    /// Turns `carry`, the gradient of the new state, into that of the old one, less what flows
    /// through the weights. It sets the gradients of the input's share of the gates, and for a
    /// GRU, whose shares differ, of the state's.
    #[allow(clippy::needless_range_loop)]
    pub(super) fn backward<T>(cell: Cell, kept: &[T], old: &[T], carry: &mut [T], of_input: &mut [T], of_state: &mut [T]) {
        let n = carry.len() / cell.parts();
        // A gradient that has faded to subnormal numbers would slow every product down.
        carry.iter_mut().for_each(|g| *g = if g.abs() < 1e8 * T::MIN_POSITIVE { 0.0 } else { *g });
        match cell {
            Cell::Tanh | Cell::Relu => {
                for ((d, dh), &h) in of_input.iter_mut().zip(carry).zip(kept) {
                    *d = if cell == Cell::Tanh { *dh * (1.0 - h * h) } else if h > 0.0 { *dh } else { 0.0 };
                    *dh = 0.0;
                }
            }
            Cell::Gru => {
                let ([r, z, fresh, shown], old, dh) = (runs(kept, n), &old[..n], &mut carry[..n]);
                let ([dr, dz, dn], [dr_too, dz_too, dshown]) = (runs_mut(of_input, n), runs_mut(of_state, n));
                for j in 0..n {
                    let through = dh[j] * (1.0 - z[j]);
                    let candidate = through * (1.0 - fresh[j] * fresh[j]);
                    let reset = candidate * shown[j] * r[j] * (1.0 - r[j]);
                    let update = through * (old[j] - fresh[j]) * z[j];
                    (dr[j], dz[j], dn[j]) = (reset, update, candidate);
                    (dr_too[j], dz_too[j], dshown[j]) = (reset, update, candidate * r[j]);
                    dh[j] *= z[j];
                }
            }
            Cell::Lstm => {
                let ([i, f, g, o, shown], [_, old]) = (runs(kept, n), runs(old, n));
                let ([dh, dc], [di, df, dg, d_o]) = (runs_mut(carry, n), runs_mut(of_input, n));
                for j in 0..n {
                    let cell = dc[j] + dh[j] * o[j] * (1.0 - shown[j] * shown[j]);
                    di[j] = cell * g[j] * i[j] * (1.0 - i[j]);
                    df[j] = cell * old[j] * f[j] * (1.0 - f[j]);
                    dg[j] = cell * i[j] * (1.0 - g[j] * g[j]);
                    d_o[j] = dh[j] * shown[j] * o[j] * (1.0 - o[j]);
                    (dh[j], dc[j]) = (0.0, cell * f[j]);
                }
            }
        }
    }
}
