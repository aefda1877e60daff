//! The multi-layer perceptron for classes.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    ClassWeight, Classes, Classification, CrossFit, Dataset, DecisionFunction, Encodes, Features,
    Fit, Float, Label, Labels, MatrixSample, Predict, PredictProba, PredictRow, Probabilities,
    Result, Saved, Scratch, check,
};
use wellfit_core_linalg::Real;

use super::network::{Network, accessors, validate_training};
use super::settings::{Part, Task, deviation, estimator, held_input, moments, scaling};
use crate::{Distillation, Loss, Tape, Training, kernels};

estimator! {
    /// A multi-layer perceptron that tells classes apart. Choose it for many rows of smooth,
    /// like-natured columns, such as pixels or sensor readings.
    ///
    /// It minimises the mean cross-entropy plus `l1 · ‖W‖₁ + l2 · ‖W‖² / 2` over the weights `W` of
    /// all layers. It standardises the columns itself, and computes in `f32` after that.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `hidden` | `[64, 64]` | Each at least 1; none makes it linear |
    /// | `activation` | ReLU | See [`Activation`](crate::Activation) |
    /// | `dropout` | 0 | From 0 to below 1 |
    /// | `l1`, `l2` | 0, `1e-4` | At least 0 |
    /// | `rule`, `learning_rate`, `schedule` | Adam, 0.001, constant | See [`Optimizer`](wellfit_optim::Optimizer) |
    /// | `epochs`, `batch_size` | 200, 32 | At least 1 |
    /// | `patience` | 10 | At least 1, or `None` |
    /// | `validation_fraction` | 0.1 | From 0 to below 1 |
    /// | `class_weight` | Uniform | See [`ClassWeight`] |
    /// | `label_smoothing` | 0 | From 0 to 1 |
    /// | `seed` | 0 | |
    ///
    /// An epoch takes three multiply-adds for each row and weight, and a prediction one. Data stored
    /// by columns is copied once, and sparse rows are filled in a batch at a time. Weights multiply
    /// the rows' losses. Missing or infinite values and divergence are errors; other faults are in
    /// the model's [`training`](MlpClassifierModel::training).
    ///
    /// Unlike scikit-learn's, it scales its inputs and stops early by default, and its `l2` is that
    /// library's `alpha` divided by the batch size.
    ///
    /// ```
    /// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
    /// use wellfit_nn::MlpClassifier;
    ///
    /// let (x, xor) = (dmatrix![0.0, 0.0; 0.0, 1.0; 1.0, 0.0; 1.0, 1.0], [false, true, true, false]);
    /// assert_eq!(MlpClassifier::new().fit(&x, &xor)?.predict(&x)?, xor);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    MlpClassifier: Classification, hidden = vec![64, 64], {
        /// How much each class counts.
        class_weight: ClassWeight = ClassWeight::Uniform,
        /// The share of each label that is spread over all the classes.
        label_smoothing: f64 = 0.0,
    }
}

impl MlpClassifier {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<X: Features> CrossFit<X> for MlpClassifier {}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for MlpClassifier {
    type Model = MlpClassifierModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        data.check_supervised_shard()?;
        let (classes, codes) = data.classes()?;
        self.learn(data, classes, &codes, None)
    }
}

/// A teacher's probabilities for the training and the validation rows.
struct Lesson {
    distillation: Distillation,
    train: DMatrix<f64>,
    held: Option<DMatrix<f64>>,
}

impl MlpClassifier {
    /// Fits on the labels and on the probabilities of a `teacher`, whose classes the model gets.
    /// To learn from rows without labels too, add them with the teacher's predictions.
    pub fn distil<X: Features + ?Sized, Y: Labels + ?Sized>(
        &self,
        teacher: &impl PredictProba<X, Label = Y::Label>,
        distillation: Distillation,
        data: Dataset<'_, X, Y>,
    ) -> Result<MlpClassifierModel<Y::Label>> {
        data.check_supervised()?;
        let Probabilities { classes, values } = teacher.predict_proba(data.x)?;
        let codes = <Classification as Encodes<Y>>::encode_like(&classes, data.y)?;
        let held = data.validation.map(|held| teacher.predict_proba(held.x)).transpose()?;
        let lesson = Lesson { distillation, train: values, held: held.map(|held| held.values) };
        self.learn(data, classes, &codes, Some(lesson))
    }

    pub(super) fn entropy(&self) -> Result<Loss> {
        let smoothing = self.label_smoothing;
        check::setting(
            (0.0..=1.0).contains(&smoothing),
            "label_smoothing",
            smoothing,
            "from 0 to 1",
        )?;
        Ok(Loss::CrossEntropy { smoothing })
    }

    fn learn<X: Features + ?Sized, Y: Labels + ?Sized>(
        &self,
        data: Dataset<'_, X, Y>,
        classes: Classes<Y::Label>,
        codes: &[u32],
        lesson: Option<Lesson>,
    ) -> Result<MlpClassifierModel<Y::Label>> {
        let (recipe, entropy, count) = (self.recipe()?, self.entropy()?, classes.len());
        classes.require_two()?;
        let distillation = lesson.as_ref().map(|lesson| lesson.distillation);
        let loss = |tape: &mut Tape, scores, targets, weights| {
            let Some(distillation) = distillation else {
                return tape.weighted_loss(entropy, scores, targets, weights);
            };
            let (labels, teacher) =
                (tape.select(targets, 1, 0)?, tape.slice(targets, 1, 1..1 + count)?);
            let hard = tape.weighted_loss(entropy, scores, labels, weights)?;
            distillation.mix(tape, hard, scores, teacher, weights)
        };
        let weights =
            self.class_weight.apply_in(codes, count, data.weights, data.context.collective)?;
        let (network, training) = MatrixSample::with_matrix_shard(data, None, |sample| {
            let (input, held_weights) = (held_input(data, sample.schema)?, &mut None);
            let held = input.as_ref().zip(data.validation).map(|(input, held)| -> Result<_> {
                let codes = <Classification as Encodes<Y>>::encode_like(&classes, held.y)?;
                check::same_len("validation targets", held.x.n_rows(), codes.len())?;
                *held_weights = self.class_weight.apply(&codes, count, held.weights)?;
                Ok((
                    input.matrix()?,
                    targets(&codes, lesson.as_ref().and_then(|lesson| lesson.held.as_ref()))?,
                ))
            });
            let targets = targets(codes, lesson.as_ref().map(|lesson| &lesson.train))?;
            let task = Task {
                train: Part { x: sample.x, targets: Some(targets), weights: weights.as_deref() },
                held: held.transpose()?.map(|(x, targets)| Part {
                    x,
                    targets: Some(targets),
                    weights: held_weights.as_deref(),
                }),
                classes: Some(codes),
                groups: data.groups,
                scaling: &scaling(&moments(sample)?, deviation),
                schema: sample.schema,
                context: sample.context,
            };
            Network::learn(&recipe, task, count, &loss)
        })?;
        Ok(MlpClassifierModel { network, classes, training })
    }
}

/// Each row's class, and then the teacher's probabilities if there are any.
fn targets(codes: &[u32], teacher: Option<&DMatrix<f64>>) -> Result<Vec<f32>> {
    check::same_len(
        "rows of probabilities",
        codes.len(),
        teacher.map_or(codes.len(), DMatrix::nrows),
    )?;
    let soft = |row| {
        teacher
            .into_iter()
            .flat_map(move |all| (0..all.ncols()).map(move |class| all[(row, class)] as f32))
    };
    Ok(codes
        .iter()
        .enumerate()
        .flat_map(|(row, &code)| [code as f32].into_iter().chain(soft(row)))
        .collect())
}

/// A fitted [`MlpClassifier`] with labels of type `L`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MlpClassifierModel<L> {
    pub(super) network: Network,
    pub(super) classes: Classes<L>,
    pub(super) training: Training,
}

impl<L> MlpClassifierModel<L> {
    accessors!();

    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }
}

impl<X: Features + ?Sized, L: Label> Predict<X> for MlpClassifierModel<L> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        let (scores, rows) = (self.network.outputs(x)?, x.n_rows());
        let leader = |row: usize| {
            (1..self.classes.len()).fold(0, |best, class| {
                if scores[class * rows + row] > scores[best * rows + row] { class } else { best }
            }) as u32
        };
        Ok(self.classes.decode((0..rows).map(leader)))
    }
}

impl<X: Features + ?Sized, L: Label> PredictProba<X> for MlpClassifierModel<L> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let mut scores = self.network.outputs(x)?;
        f64::softmax(&mut scores, &mut vec![0.0; x.n_rows()]);
        Ok(Probabilities {
            classes: self.classes.clone(),
            values: DMatrix::from_vec(x.n_rows(), self.classes.len(), scores),
        })
    }
}

impl<X: Features + ?Sized, L> DecisionFunction<X> for MlpClassifierModel<L> {
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        let scores = DMatrix::from_vec(x.n_rows(), self.classes.len(), self.network.outputs(x)?);
        Ok(if self.classes.len() == 2 {
            scores.columns(1, 1) - scores.columns(0, 1)
        } else {
            scores
        })
    }
}

impl<F: Float, L> PredictRow<[F]> for MlpClassifierModel<L> {
    type Value<'a>
        = &'a L
    where
        L: 'a;

    fn predict_row<'a>(&'a self, row: &[F], scratch: &mut Scratch) -> Result<&'a L> {
        self.network.row(row, scratch, |scores| &self.classes[kernels::arg_max(scores)])
    }
}

impl<L: Label + Serialize + DeserializeOwned> Saved for MlpClassifierModel<L> {
    fn tag() -> String {
        "mlp-classifier".into()
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate()?;
        validate_training(&self.training)?;
        check::invariant(
            self.network.validate()? == self.classes.len(),
            "its outputs do not match its classes",
        )
    }
}
