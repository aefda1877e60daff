//! A fitted machine: features, energies, likelihoods and samples.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    AnyMatrix, Features, Float, Frame, Layout, Limits, Result, Saved, Schema, Scratch,
    TransformRow, Transformer, View, check,
};
use wellfit_core_linalg::Real;
use wellfit_core_linalg::parallel::{self, Chunks, blocks};

use super::check_unit;
use super::machine::{Machine, Sampler, read_rows};
use crate::kernels::sum_of;

/// The rows worked on together.
const BLOCK: usize = 96;

/// The most units of the smaller layer whose states can all be summed.
const MAX_EXACT: usize = 24;

/// A fitted [`Rbm`](crate::Rbm). It transforms a row into the chance that each hidden unit is on.
///
/// `transform` and `free_energy` take any finite values, since a scaler maps some new rows past 0
/// or 1. The other methods need values from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RbmModel {
    pub(super) inputs: Schema,
    pub(super) machine: Machine,
}

fn softplus_sum(values: &mut [f32]) -> f64 {
    f32::softplus_each(values);
    values.iter().map(|&value| f64::from(value)).sum()
}

impl RbmModel {
    /// A machine with these `weights`, a row for each visible unit, and these biases.
    pub fn new(weights: &DMatrix<f32>, visible_bias: &[f32], hidden_bias: &[f32]) -> Result<Self> {
        check::same_len("visible biases", weights.nrows(), visible_bias.len())?;
        check::same_len("hidden biases", weights.ncols(), hidden_bias.len())?;
        let machine = Machine {
            weights: weights.transpose().as_slice().to_vec(),
            visible: visible_bias.to_vec(),
            hidden: hidden_bias.to_vec(),
        };
        let model = Self { inputs: Schema::Unnamed(visible_bias.len()), machine };
        model.validate().map(|()| model)
    }

    /// `W`, with a row for each visible unit and a column for each hidden one.
    pub fn weights(&self) -> View<'_, f32> {
        let (p, m) = self.machine.shape();
        View::new(&self.machine.weights, p, m, Layout::RowMajor)
    }

    /// `a`.
    pub fn visible_bias(&self) -> &[f32] {
        &self.machine.visible
    }

    /// `b`.
    pub fn hidden_bias(&self) -> &[f32] {
        &self.machine.hidden
    }

    /// Hands `fill` each block's first row, its rows, their hidden scores, and its part of the
    /// result, which has `width` values for each row.
    fn each_block<T: Copy + Default + Send>(
        &self,
        x: AnyMatrix<'_>,
        width: usize,
        fill: &(dyn Fn(usize, &[f32], &mut [f32], &mut [T]) + Sync),
    ) -> Result<Vec<T>> {
        let (n, (p, m)) = (x.n_rows(), self.machine.shape());
        Limits::default().check_matrix::<T>("the RBM's output", n, width)?;
        let mut out = vec![T::default(); n * width];
        let finite = Chunks::new(n, p * m / 16).fill_rows(&mut out, |rows, out| {
            let most = BLOCK.min(rows.len());
            let (mut visible, mut scores) = (vec![0.0; most * p], vec![0.0; most * m]);
            blocks(rows, BLOCK).zip(out.chunks_mut(BLOCK * width)).all(|(rows, out)| {
                let (visible, scores) =
                    (&mut visible[..rows.len() * p], &mut scores[..rows.len() * m]);
                read_rows(x, rows.clone(), visible);
                let finite = self.finite_scores(visible, scores);
                fill(rows.start, visible, scores, out);
                finite
            })
        });
        if finite { Ok(out) } else { Err(self.inputs.blame(x, false)) }
    }

    fn finite_scores(&self, visible: &[f32], scores: &mut [f32]) -> bool {
        self.machine.hidden_scores(visible, scores);
        scores.iter().fold(true, |all, score| all & score.is_finite())
    }

    /// One number for each row, from the row and its hidden scores.
    fn each_row(
        &self,
        x: AnyMatrix<'_>,
        number: &(dyn Fn(&[f32], &mut [f32]) -> f64 + Sync),
    ) -> Result<Vec<f64>> {
        let (p, m) = self.machine.shape();
        self.each_block(x, 1, &|_, visible, scores, out| {
            for ((out, row), scores) in
                out.iter_mut().zip(visible.chunks(p)).zip(scores.chunks_mut(m))
            {
                *out = number(row, scores);
            }
        })
    }

    /// Each row's `−a·v − Σ ln(1 + exp(b + Wᵀv))`: minus its log-likelihood, up to a constant.
    pub fn free_energy<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        self.each_row(x.features_like(&self.inputs)?.matrix()?, &|row, scores| {
            -f64::from(f32::dot(row, &self.machine.visible)) - softplus_sum(scores)
        })
    }

    /// Each row's sum, over all columns, of the log-probability of its value given the others.
    /// It tracks the likelihood where that cannot be computed.
    ///
    /// scikit-learn's `score_samples` estimates this from one random column.
    pub fn pseudo_likelihood<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        let input = x.features_like(&self.inputs)?;
        check_unit(input.matrix()?, &self.inputs)?;
        self.each_row(input.matrix()?, &|row, scores| self.conditionals(row, scores))
    }

    fn conditionals(&self, row: &[f32], scores: &[f32]) -> f64 {
        let mut own = scores.to_vec();
        f32::softplus_each(&mut own);
        let (mut flipped, mut odds) = (own.clone(), Vec::with_capacity(row.len()));
        let units =
            row.iter().zip(&self.machine.visible).zip(self.machine.weights.chunks(own.len()));
        for ((value, bias), weights) in units {
            let change = 1.0 - 2.0 * value;
            flipped.copy_from_slice(scores);
            f32::add_scaled(&mut flipped, change, weights);
            f32::softplus_each(&mut flipped);
            odds.push(change * bias + sum_of(&flipped, &own, |flipped, own| flipped - own));
        }
        -softplus_sum(&mut odds)
    }

    /// Each row's exact log-likelihood. It sums over all states of the smaller layer, so that may
    /// have at most 24 units.
    pub fn log_likelihood<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        check_unit(x.features_like(&self.inputs)?.matrix()?, &self.inputs)?;
        let (energies, log_total) = (self.free_energy(x)?, self.log_partition()?);
        Ok(energies.iter().map(|energy| -energy - log_total).collect())
    }

    /// `ln Z`.
    fn log_partition(&self) -> Result<f64> {
        let (p, m) = self.machine.shape();
        let allowed = format_args!("at most {MAX_EXACT} for an exact likelihood");
        check::setting(p.min(m) <= MAX_EXACT, "the size of the smaller layer", p.min(m), allowed)?;
        let (weights, few, many) = match p <= m {
            true => (self.weights().transposed(), self.visible_bias(), self.hidden_bias()),
            false => (self.weights(), self.hidden_bias(), self.visible_bias()),
        };
        let weights = weights.to_matrix();
        let log_weight = |state: usize| {
            let (mut scores, mut linear) = (many.to_vec(), 0.0);
            for unit in (0..few.len()).filter(|unit| state >> unit & 1 == 1) {
                f32::add_scaled(&mut scores, 1.0, weights.column(unit).as_slice());
                linear += f64::from(few[unit]);
            }
            linear + softplus_sum(&mut scores)
        };
        let terms = parallel::map(1 << few.len(), p * m, log_weight);
        let largest = terms.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        Ok(largest + terms.iter().map(|term| (term - largest).exp()).sum::<f64>().ln())
    }

    /// Runs a Gibbs chain from each row for some `steps`, and returns where the chains end. After
    /// enough steps these are samples of the model.
    pub fn gibbs<X: Features + ?Sized>(
        &self,
        x: &X,
        steps: usize,
        seed: u64,
    ) -> Result<Frame<f32>> {
        check::at_least("steps", steps, 1)?;
        let input = x.features_like(&self.inputs)?;
        check_unit(input.matrix()?, &self.inputs)?;
        let ends =
            self.each_block(input.matrix()?, self.inputs.len(), &|first, start, hidden, out| {
                let mut sampler = Sampler::new(seed, first as u64);
                out.copy_from_slice(start);
                for _ in 0..steps {
                    self.machine.hidden_chances(out, hidden);
                    sampler.draw(hidden);
                    self.machine.sample_visible(hidden, out, &mut sampler);
                }
            })?;
        Frame::dense(ends, x.n_rows(), Layout::RowMajor, self.inputs.clone())
    }

    fn features<F: Float>(&self, x: AnyMatrix<'_>) -> Result<Frame<F>> {
        let m = self.machine.hidden.len();
        let chances = self.each_block(x, m, &|_, _, scores, out| {
            f32::sigmoid_each(scores);
            out.iter_mut().zip(scores).for_each(|(out, chance)| *out = F::of(f64::from(*chance)));
        })?;
        Frame::dense(chances, x.n_rows(), Layout::RowMajor, Schema::Unnamed(m))
    }
}

impl<X: Features + ?Sized> Transformer<X> for RbmModel {
    type Output = Frame<X::Float>;

    fn transform(&self, x: &X) -> Result<Self::Output> {
        self.features(x.features_like(&self.inputs)?.matrix()?)
    }
}

impl<F: Float> TransformRow<[F]> for RbmModel {
    type Float = F;

    fn transform_row(&self, row: &[F], out: &mut Vec<F>, scratch: &mut Scratch) -> Result<()> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        scratch.with(|units: &mut Vec<f32>, _| {
            units.extend(row.iter().map(|value| value.as_f64() as f32));
            units.resize(row.len() + self.machine.hidden.len(), 0.0);
            let (visible, hidden) = units.split_at_mut(row.len());
            if !self.finite_scores(visible, hidden) {
                return Err(self.inputs.blame(View::row_major(row, row.len())?.erase(), false));
            }
            f32::sigmoid_each(hidden);
            out.extend(hidden.iter().map(|&chance| F::of(chance.into())));
            Ok(())
        })
    }
}

impl Saved for RbmModel {
    fn tag() -> String {
        "rbm".into()
    }

    fn validate(&self) -> Result<()> {
        let (p, m) = self.machine.shape();
        let size = p.checked_mul(m).filter(|&size| size > 0);
        let shaped = p == self.inputs.len() && size == Some(self.machine.weights.len());
        check::invariant(
            shaped && self.machine.is_finite(),
            "its weights are misshapen or not finite",
        )
    }
}
