//! Learning from another model's probabilities.

use serde::{Deserialize, Serialize};
use wellfit_core::{Error, Result, check};
use wellfit_core_linalg::Real;

use crate::{Loss, Scalar, Tape, Var, kernel, kernels};

/// The loss of a student that learns from a teacher as well as from the labels (Hinton, Vinyals
/// and Dean, 2015):
///
/// `share · T² · KL(teacher at T ‖ student at T) + (1 − share) · cross-entropy`
///
/// At the temperature `T`, probabilities are raised to the power `1 / T` and normalised. So the
/// teacher can be any model with probabilities. [`MlpClassifier::distil`](crate::MlpClassifier::distil)
/// is the short way; [`loss`](Self::loss) serves any network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distillation {
    /// Above 0. The default is 2.
    pub temperature: f64,
    /// The teacher's share of the loss, from 0 to 1. The default is 0.9.
    pub share: f64,
}

impl Default for Distillation {
    fn default() -> Self {
        Self { temperature: 2.0, share: 0.9 }
    }
}

kernel! {
    fn soften<T>(probabilities: &mut [T], width: usize, temperature: f64) {
        T::ln_each(probabilities);
        kernels::scale(probabilities, temperature.recip() as T);
        kernels::softmax_rows(probabilities, width);
    }
}

impl Distillation {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { temperature: f64, share: f64 }

    /// The loss of the student's `scores`, given the `teacher`'s probabilities and the class
    /// `labels`. A label of NaN is missing, so unlabelled samples can join in.
    pub fn loss<T: Scalar>(
        self,
        tape: &mut Tape<T>,
        scores: Var,
        teacher: Var,
        labels: Var,
    ) -> Result<Var> {
        let hard = tape.loss(Loss::CROSS_ENTROPY, scores, labels)?;
        self.mix(tape, hard, scores, teacher, None)
    }

    /// Mixes the teacher's part into the `hard` loss of the labels.
    pub(crate) fn mix<T: Scalar>(
        self,
        tape: &mut Tape<T>,
        hard: Var,
        scores: Var,
        teacher: Var,
        weights: Option<Var>,
    ) -> Result<Var> {
        let Self { temperature, share } = self;
        check::positive("temperature", temperature)?;
        check::setting((0.0..=1.0).contains(&share), "share", share, "from 0 to 1")?;
        let (mut soft, width) =
            (tape.pool().copy(tape.value(teacher)), tape.shape(teacher).width());
        if let Some(at) = soft.iter().position(|p| !(0.0..=1.0).contains(&p.as_f64())) {
            return Err(Error::value(
                at / width,
                "the teacher's outputs",
                format_args!("{} is not a probability", soft[at]),
            ));
        }
        soften(&mut soft, width, temperature);
        let (soft, warm) = (tape.constant(soft), tape.scale(scores, temperature.recip())?);
        let gap = tape.weighted_loss(Loss::KlDivergence, warm, soft, weights)?;
        let hard = tape.scale(hard, 1.0 - share)?;
        tape.add_scaled(hard, share * temperature * temperature, gap)
    }
}
