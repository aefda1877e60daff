//! One run of a trainer.

use std::path::PathBuf;

use wellfit_core::random::derive_seed;
use wellfit_core::{Context, Error, Observer, Result, StopReason};
use wellfit_persist::Persist;

use super::findings::Evidence;
use super::state::{Checkpoint, Fingerprints, Snapshot, State};
use super::{Batching, Epoch, Fault, Source, Trainer, Training};
use crate::learner::mix;
use crate::parallel::in_pool;
use crate::tape::Trace;
use crate::{Learner, Loss, Mode, Module, Parameters, Role, Scalar, Tape, Tensor, Var};

/// The steps between two calls of the observer within an epoch.
const REPORT_EVERY: u64 = 64;

/// A [`Trainer`] with its data, ready to fit a network.
#[derive(Clone)]
pub struct Run<'a, T: Scalar = f32> {
    trainer: Trainer,
    data: &'a dyn Source<T>,
    validation: Option<&'a dyn Source<T>>,
    checkpoint: Option<PathBuf>,
    context: Context<'a>,
}

impl Trainer {
    /// Prepares a run on this data.
    pub fn on<'a, T: Scalar>(&self, data: &'a dyn Source<T>) -> Run<'a, T> {
        Run {
            trainer: *self,
            data,
            validation: None,
            checkpoint: None,
            context: Context::default(),
        }
    }
}

/// The number of a batch's samples.
fn count<T: Scalar>(batch: &[Tensor<T>]) -> Result<usize> {
    let samples = batch.first().and_then(|field| field.shape().first().copied());
    samples.filter(|&samples| samples > 0).ok_or_else(|| Error::data("a batch has no samples"))
}

/// Moves a batch onto the tape.
fn load<T: Scalar>(tape: &mut Tape<T>, batch: &mut Vec<Tensor<T>>, fields: &mut Vec<Var>) {
    fields.clear();
    fields.extend(batch.drain(..).map(|field| tape.constant(field)));
}

impl<'a, T: Scalar> Run<'a, T> {
    /// Sets the data whose loss is watched. It never enters the weights.
    #[must_use]
    pub fn validation(self, data: &'a dyn Source<T>) -> Self {
        Self { validation: Some(data), ..self }
    }

    /// Replaces this file after every epoch, atomically, and resumes from it if it is there.
    ///
    /// Given the same data, a run that was killed ends with the same bits as one that was not.
    /// Raising `epochs` carries a finished run on. A file of another network, other settings or
    /// other [`Samples`](super::Samples) is an error.
    #[must_use]
    pub fn checkpoint(self, path: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(path.into()), ..self }
    }

    /// Sets who hears of progress, in epochs, and may cancel.
    #[must_use]
    pub fn observer(self, observer: &'a dyn Observer) -> Self {
        self.context(Context { observer: Some(observer), ..self.context })
    }

    /// Sets the observer, the limits and the collective. With several processes, each step follows
    /// the mean gradient of a batch from each, and only the first one needs the checkpoint's file.
    #[must_use]
    pub fn context(&self, context: Context<'a>) -> Self {
        Self { context, ..self.clone() }
    }

    /// Trains a module on data whose fields are inputs, targets and perhaps weights.
    ///
    /// A loss that is not finite is [`Error::NotConverged`], whose text has the findings. The model
    /// then has the weights of the best epoch that are known to be sound.
    pub fn fit<M: Module<T> + ?Sized>(&self, model: &mut M, loss: Loss) -> Result<Training> {
        self.fit_with(model, |model, tape, fields| match *fields {
            [x, y] => tape.layer("", model, x).and_then(|scores| tape.loss(loss, scores, y)),
            [x, y, w] => tape.layer("", model, x).and_then(|scores| tape.weighted_loss(loss, scores, y, w)),
            _ => Err(Error::data("the data needs the fields inputs, targets and perhaps weights; for others, use `fit_with`")),
        })
    }

    /// As [`fit`](Self::fit), with any function from a batch's fields to its mean loss.
    pub fn fit_with<M: Parameters<T> + Send + ?Sized>(
        &self,
        model: &mut M,
        loss: impl Fn(&M, &mut Tape<T>, &[Var]) -> Result<Var> + Sync,
    ) -> Result<Training> {
        self.trainer.check()?;
        // All processes start from the first one's weights.
        let collective = self.context.collective;
        collective.same("trainer", &self.trainer)?;
        mix(model, collective, f64::from(collective.rank() == 0), |_| true)?;
        // The weights, their gradient, two moments and three snapshots.
        self.context.limits.check_matrix::<T>("training the weights", model.n_parameters(), 7)?;
        let learner = Learner::new(self.trainer.optimizer, model)?
            .seed(derive_seed(self.trainer.seed, u64::MAX) ^ collective.rank() as u64);
        let state = State::new(Snapshot::of(model));
        let mut underway =
            Underway { run: self, model, loss: &loss, learner, state, data: Vec::new() };
        underway.resume()?;
        match in_pool(|| underway.train()) {
            Err(Error::NotConverged { solver, iterations, reason }) => {
                underway.state.sound.restore(underway.model);
                let findings = underway.evidence(usize::MAX).findings();
                let others = findings.iter().filter(|finding| finding.fault != Fault::Divergence);
                let reason =
                    others.fold(reason, |reason, finding| format!("{reason}. Also {finding}"));
                Err(Error::NotConverged { solver, iterations, reason })
            }
            result => result.map(|()| underway.finish()),
        }
    }
}

struct Underway<'a, T: Scalar, M: ?Sized> {
    run: &'a Run<'a, T>,
    model: &'a mut M,
    loss: &'a (dyn Fn(&M, &mut Tape<T>, &[Var]) -> Result<Var> + Sync),
    learner: Learner<T>,
    state: State<T>,
    data: Fingerprints,
}

impl<T: Scalar, M: Parameters<T> + ?Sized> Underway<'_, T, M> {
    fn resume(&mut self) -> Result<()> {
        let Run { trainer, data, validation, checkpoint: Some(path), context } = self.run else {
            return Ok(());
        };
        self.data = [data].into_iter().chain(validation).map(|data| data.fingerprint()).collect();
        let collective = context.collective;
        let prints = collective.all_gather(format!("{:?}", self.data).as_bytes())?;
        if collective.size() > 1 {
            self.data = prints
                .iter()
                .map(|print| {
                    Some(print.iter().fold(0, |hash, &byte| derive_seed(hash, byte.into())))
                })
                .collect();
        }
        let found =
            collective.rank() == 0 && path.try_exists().map_err(|error| Error::io(path, error))?;
        let bytes = found.then(|| wellfit_persist::read_file(path, context.limits)).transpose()?;
        if collective.count(found.into())? > 0 {
            let bytes = collective.all_gather(&bytes.unwrap_or_default())?.swap_remove(0);
            let located = |error| Error::Format(format!("{}: {error}", path.display()));
            let saved = Checkpoint::from_bytes(&bytes).map_err(located)?;
            saved.check(trainer, &self.state.best, &self.data).map_err(located)?;
            saved.weights.restore(self.model);
            (self.learner.stepper, self.state) = (saved.stepper, saved.state);
        }
        Ok(())
    }

    fn is_out_of_patience(&self) -> bool {
        self.run.trainer.patience.is_some_and(|patience| self.state.waited >= patience)
    }

    fn train(&mut self) -> Result<()> {
        let Run { trainer, checkpoint, context, .. } = self.run;
        while self.state.history.len() < trainer.epochs && !self.is_out_of_patience() {
            let start = Snapshot::of(self.model);
            let mut epoch = self.epoch()?;
            epoch.validation_loss =
                self.run.validation.map(|data| self.validate(data)).transpose()?;
            self.learner.stepper.observe(epoch.watched());
            self.state.record(epoch, start, Snapshot::of(self.model), trainer.tol);
            if let Some(path) = checkpoint.as_ref().filter(|_| context.collective.rank() == 0) {
                let (stepper, state) = (self.learner.stepper.clone(), self.state.clone());
                Checkpoint {
                    trainer: *trainer,
                    data: self.data.clone(),
                    weights: Snapshot::of(self.model),
                    stepper,
                    state,
                }
                .save(path)?;
            }
            context.report(
                "training",
                self.state.history.len(),
                trainer.epochs,
                Some(epoch.watched()),
            )?;
        }
        Ok(())
    }

    fn epoch(&mut self) -> Result<Epoch> {
        let Self { run: Run { trainer, data, context, .. }, model, loss, learner, state, .. } =
            self;
        let (epoch, pool, rate) =
            (state.history.len(), &learner.tape.pool().clone(), learner.stepper.rate());
        let seed = trainer.shuffle.then(|| derive_seed(trainer.seed, epoch as u64));
        let plan = Batching { epoch, size: trainer.batch_size, seed, pool, limits: context.limits };
        let (mut seen, mut losses, mut norms, mut fields) = (0.0, 0.0, 0.0, Vec::new());
        let collective = context.collective;
        // Returns whether any process had a batch.
        let mut step = |mut batch: Option<&mut Vec<Tensor<T>>>| {
            let before = state.watch.is_opening().then(|| Snapshot::of(*model));
            let own = batch.as_deref().map_or(Ok(0), |batch| count(batch))?;
            learner.tape.trace = (own > 0 && state.watch.is_due()).then(Trace::default);
            let of_batch = |model: &M, tape: &mut Tape<T>| {
                batch.iter_mut().for_each(|batch| load(tape, batch, &mut fields));
                loss(model, tape, &fields)
            };
            let outcome = match collective.size() {
                1 => learner.step(*model, of_batch).map(|report| Some((report, own as f64))),
                _ => learner.step_together(*model, collective, own, of_batch),
            };
            if own > 0 {
                let movement = before.and_then(|before| before.movement(*model));
                let report = outcome.as_ref().ok().and_then(|taken| Some(taken.as_ref()?.0));
                state.watch.note(&mut learner.tape, own, report, movement);
            }
            let Some((report, samples)) =
                outcome.map_err(|error| blame(error, &learner.tape, &fields))?
            else {
                return Ok(false);
            };
            seen += samples;
            losses += samples * report.loss;
            norms += samples * report.gradient_norm;
            if state.watch.steps % REPORT_EVERY == 0 {
                context.report("training", epoch, trainer.epochs, Some(losses / seen))?;
            }
            Ok::<_, Error>(true)
        };
        data.batches(plan, &mut |batch| step(Some(batch)).map(drop))?;
        while collective.size() > 1 && step(None)? {}
        mix(*model, collective, (collective.size() as f64).recip(), |param| {
            param.role() == Role::State
        })?;
        if seen == 0.0 {
            return Err(Error::Data(format!("the data has no samples in epoch {epoch}")));
        }
        Ok(Epoch {
            train_loss: losses / seen,
            validation_loss: None,
            rate,
            gradient_norm: norms / seen,
        })
    }

    fn validate(&mut self, data: &dyn Source<T>) -> Result<f64> {
        let (tape, iterations) = (&mut self.learner.tape, self.learner.stepper.steps() as usize);
        let (epoch, size, pool) =
            (self.state.history.len(), self.run.trainer.batch_size.max(64), &tape.pool().clone());
        let (mut seen, mut losses, mut fields) = (0.0, 0.0, Vec::new());
        data.batches(
            Batching { epoch, size, seed: None, pool, limits: self.run.context.limits },
            &mut |batch| {
                tape.reset(Mode::Inference);
                tape.set_seed(derive_seed(self.run.trainer.seed, seen as u64));
                let samples = count(batch)? as f64;
                load(tape, batch, &mut fields);
                let loss = (self.loss)(self.model, tape, &fields)?;
                let loss = tape.value(loss)[0].as_f64();
                if !loss.is_finite() {
                    let reason =
                        format!("the validation loss is {loss}; {}", Fault::Divergence.remedy());
                    return Err(blame(
                        Error::NotConverged { solver: "training", iterations, reason },
                        tape,
                        &fields,
                    ));
                }
                (seen, losses) = (seen + samples, losses + samples * loss);
                Ok(())
            },
        )?;
        let collective = self.run.context.collective;
        let (seen, losses) = (collective.total(seen)?, collective.total(losses)?);
        if seen == 0.0 {
            Err(Error::data("the validation data has no samples"))
        } else {
            Ok(losses / seen)
        }
    }

    fn evidence(&self, kept: usize) -> Evidence<'_> {
        Evidence {
            trainer: &self.run.trainer,
            watch: &self.state.watch,
            history: &self.state.history,
            kept,
        }
    }

    fn finish(self) -> Training {
        let mut kept_epoch = self.state.history.len() - 1;
        if self.run.trainer.patience.is_some() {
            kept_epoch = self.state.best_epoch;
            self.state.best.restore(self.model);
        }
        let findings = self.evidence(kept_epoch).findings();
        let stop = match findings.first() {
            Some(finding) if finding.fault == Fault::Divergence => StopReason::Diverged,
            _ if self.is_out_of_patience() => StopReason::Converged,
            _ => StopReason::BudgetSpent,
        };
        let layers = self.state.watch.latest().layers.clone();
        Training { history: self.state.history, kept_epoch, stop, layers, findings }
    }
}

/// Puts a loss that is not finite down to the inputs, if they are not finite either.
fn blame<T: Scalar>(error: Error, tape: &Tape<T>, fields: &[Var]) -> Error {
    let inputs = fields.first().and_then(|inputs| tape.node_value(inputs.node));
    match (&error, inputs.and_then(|inputs| inputs.iter().find(|value| !value.is_finite()))) {
        (Error::NotConverged { .. }, Some(value)) => {
            Error::Data(format!("a sample's inputs hold {value}; drop it, or impute the value"))
        }
        _ => error,
    }
}
