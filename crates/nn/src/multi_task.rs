//! One trunk that serves several tasks.

use wellfit_core::{Error, Result, check};

use crate::{Loss, Mode, Module, Param, Parameters, Path, Scalar, Sequential, Tape, Tensor, Var};

#[derive(Clone, Debug)]
struct Head<T: Scalar> {
    name: String,
    layers: Sequential<T>,
    loss: Loss,
    weight: f64,
}

/// A trunk whose output feeds a head for each task. Its loss is the weighted sum of theirs.
///
/// The data's fields are the inputs and then each head's targets. A target of NaN is missing, so
/// a sample need not be labelled for every task.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Activation, Dense, Field, Loss, MultiTask, Samples, Sequential, Tensor, Trainer};
///
/// let rng = &mut generator(0, 0);
/// let mut net = MultiTask::new(Sequential::new().then(Dense::new(1, 8, rng).activation(Activation::Tanh)))
///     .head("sign", Dense::new(8, 2, rng), Loss::CROSS_ENTROPY, 1.0)
///     .head("size", Dense::new(8, 1, rng), Loss::Squared, 0.5);
/// let data = Samples::new([
///     Field::new(vec![-1.0, -0.5, 0.5, 1.0], [1]),
///     Field::classes([Some(0), Some(0), None, Some(1)]),
///     Field::new(vec![1.0, f32::NAN, 0.5, 1.0], [1]),
/// ])?;
/// Trainer::new().learning_rate(0.05).epochs(100).on(&data).fit_with(&mut net, MultiTask::loss)?;
/// assert_eq!(net.infer(&Tensor::new([1, 1], &[0.9_f32])?)?[0].arg_max(), [1]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MultiTask<T: Scalar = f32> {
    /// The layers that the tasks share.
    pub trunk: Sequential<T>,
    heads: Vec<Head<T>>,
}

impl<T: Scalar> MultiTask<T> {
    /// A trunk without heads yet.
    pub fn new(trunk: Sequential<T>) -> Self {
        Self { trunk, heads: Vec::new() }
    }

    /// Adds a task. Its `weight` is at least 0.
    #[must_use]
    pub fn head(
        mut self,
        name: impl Into<String>,
        layers: impl Module<T> + Clone + 'static,
        loss: Loss,
        weight: f64,
    ) -> Self {
        self.heads.push(Head {
            name: name.into(),
            layers: Sequential::new().then(layers),
            loss,
            weight,
        });
        self
    }

    /// Each head's output.
    pub fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Vec<Var>> {
        let shared = tape.layer("trunk", &self.trunk, x)?;
        self.heads.iter().map(|head| tape.layer(&head.name, &head.layers, shared)).collect()
    }

    /// Each head's output for one batch, in [`Mode::Inference`].
    pub fn infer(&self, x: &Tensor<T>) -> Result<Vec<Tensor<T>>> {
        let mut tape = Tape::new(Mode::Inference);
        let x = tape.input(x);
        Ok(self
            .forward(&mut tape, x)?
            .into_iter()
            .map(|output| tape.value(output).clone())
            .collect())
    }

    /// The loss of a batch's fields, for [`Run::fit_with`](crate::Run::fit_with).
    pub fn loss(&self, tape: &mut Tape<T>, fields: &[Var]) -> Result<Var> {
        check::same_len(
            "fields (the inputs, and targets for each head)",
            1 + self.heads.len(),
            fields.len(),
        )?;
        let (shared, mut total) = (tape.layer("trunk", &self.trunk, fields[0])?, None);
        for (head, &targets) in self.heads.iter().zip(&fields[1..]) {
            check::non_negative("weight", head.weight)?;
            let scores = tape.layer(&head.name, &head.layers, shared)?;
            let loss = tape.scope(
                &head.name,
                || "loss".into(),
                |tape| tape.loss(head.loss, scores, targets),
            )?;
            total = Some(match total {
                Some(total) => tape.add_scaled(total, head.weight, loss)?,
                None => tape.scale(loss, head.weight)?,
            });
        }
        total.ok_or_else(|| Error::data("the network has no heads"))
    }
}

impl<T: Scalar> Parameters<T> for MultiTask<T> {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param<T>)) {
        self.trunk.visit(path.join(&"trunk"), visit);
        self.heads.iter().for_each(|head| head.layers.visit(path.join(&head.name), visit));
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param<T>)) {
        self.trunk.visit_mut(path.join(&"trunk"), visit);
        self.heads.iter_mut().for_each(|head| head.layers.visit_mut(path.join(&head.name), visit));
    }
}
