//! The settings that the estimators share, and the training that follows from them.

use wellfit_core::random::{derive_seed, generator};
use wellfit_core::split::{Fold, Plan};
use wellfit_core::{
    AnyMatrix, Context, Dataset, Error, Features, Input, MatrixSample, Result, Schema, StopReason,
    check,
};
use wellfit_core_linalg::{Moments, column_moments, gather_moments};

use crate::train::Scaling;
use crate::{
    Activation, Dense, Dropout, Field, Module, Samples, Source, Tape, Trainer, Training, Var,
};

/// The fewest rows that are worth holding out to stop by.
pub(super) const FEWEST_HELD: f64 = 30.0;

/// Defines settings with the fields of every estimator, followed by their own.
macro_rules! estimator {
    ($(#[$doc:meta])* $name:ident: $task:ty, hidden = $hidden:expr, {
        $($(#[$field_doc:meta])* $field:ident: $type:ty = $default:expr,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            /// The width of each hidden layer.
            pub hidden: Vec<usize>,
            /// What follows each hidden layer.
            pub activation: $crate::Activation,
            /// The share of hidden units that is dropped in training.
            pub dropout: f64,
            /// The factor of the weights' absolute sum in the objective.
            pub l1: f64,
            /// The factor of half the weights' squared sum in the objective.
            pub l2: f64,
            /// The update rule.
            pub rule: wellfit_optim::Rule,
            /// The learning rate.
            pub learning_rate: f64,
            /// How the rate changes.
            pub schedule: wellfit_optim::Schedule,
            /// The most passes over the rows.
            pub epochs: usize,
            /// The rows of one step.
            pub batch_size: usize,
            /// The epochs without a gain after which it stops and keeps the best. With `None` it
            /// runs all the epochs on all the rows.
            pub patience: Option<usize>,
            /// The share of the rows that is held out to stop by, unless validation rows are given.
            /// If that makes fewer than 30 rows, it stops by the training loss.
            pub validation_fraction: f64,
            /// The seed of the first weights, the shuffles and the dropout.
            pub seed: u64,
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self {
                    hidden: $hidden,
                    activation: $crate::Activation::Relu,
                    dropout: 0.0,
                    l1: 0.0,
                    l2: 1e-4,
                    rule: wellfit_optim::Rule::ADAM,
                    learning_rate: 1e-3,
                    schedule: wellfit_optim::Schedule::Constant,
                    epochs: 200,
                    batch_size: 32,
                    patience: Some(10),
                    validation_fraction: 0.1,
                    seed: wellfit_core::random::DEFAULT_SEED,
                    $($field: $default,)*
                }
            }
        }

        impl $name {
            /// Sets [`hidden`](Self#structfield.hidden).
            #[must_use]
            pub fn hidden(self, hidden: impl Into<Vec<usize>>) -> Self {
                Self { hidden: hidden.into(), ..self }
            }

            /// Sets [`patience`](Self#structfield.patience).
            #[must_use]
            pub fn patience(self, patience: impl Into<Option<usize>>) -> Self {
                Self { patience: patience.into(), ..self }
            }

            wellfit_core::setters! {
                activation: $crate::Activation, dropout: f64, l1: f64, l2: f64, rule: wellfit_optim::Rule,
                learning_rate: f64, schedule: wellfit_optim::Schedule, epochs: usize, batch_size: usize,
                validation_fraction: f64, seed: u64, $($field: $type),*
            }

            pub(super) fn recipe(&self) -> Result<super::settings::Recipe<'_>> {
                let Self { activation, dropout, epochs, batch_size, patience, seed, .. } = *self;
                wellfit_core::check::positive("learning_rate", self.learning_rate)?;
                let optimizer = wellfit_optim::Optimizer::new(self.rule, self.learning_rate);
                let optimizer = optimizer.schedule(self.schedule).l1(self.l1).l2(self.l2);
                let trainer = $crate::Trainer { optimizer, epochs, batch_size, patience, seed, ..Default::default() };
                let held_share = self.validation_fraction;
                super::settings::Recipe { hidden: &self.hidden, activation, dropout, trainer, held_share }.checked()
            }
        }

        impl wellfit_core::Estimator for $name {
            type Task = $task;
        }

        impl wellfit_core::Complexity for $name {
            fn simpler(&self) -> Vec<wellfit_core::Adjustment<Self>> {
                let (l2, hidden) = ((10.0 * self.l2).max(1e-3), self.hidden.iter().map(|width| width.div_ceil(2)));
                let dropout = (self.dropout + 0.2).min(0.5);
                self.adjustments([
                    (format!("raise l2 to {l2:.1e}"), self.clone().l2(l2)),
                    ("halve the hidden layers' widths".into(), self.clone().hidden(hidden.collect::<Vec<_>>())),
                    (format!("raise dropout to {dropout:.2}"), self.clone().dropout(if self.hidden.is_empty() { self.dropout } else { dropout.max(self.dropout) })),
                ])
            }

            fn richer(&self) -> Vec<wellfit_core::Adjustment<Self>> {
                let (l2, hidden) = (self.l2 / 10.0, self.hidden.iter().map(|width| width.saturating_mul(2)));
                let width = self.hidden.last().copied().unwrap_or(64);
                self.adjustments([
                    ("double the hidden layers' widths".into(), self.clone().hidden(hidden.collect::<Vec<_>>())),
                    (format!("add a hidden layer of {width}"), self.clone().hidden([&self.hidden[..], &[width]].concat())),
                    (format!("lower l2 to {l2:.1e}"), self.clone().l2(l2)),
                ])
            }

            fn longer(&self) -> Vec<wellfit_core::Adjustment<Self>> {
                use wellfit_core::Adjustment;
                let (rate, epochs) = (self.learning_rate, [self.epochs.saturating_mul(4)]);
                let rates = Adjustment::each("learning_rate", rate, [5.0 * rate, rate / 5.0], |to| self.clone().learning_rate(to));
                [Adjustment::counts("epochs", self.epochs, epochs, |to| self.clone().epochs(to)), rates].concat()
            }
        }

        impl $name {
            fn adjustments(&self, all: [(String, Self); 3]) -> Vec<wellfit_core::Adjustment<Self>> {
                let changed = all.into_iter().filter(|(_, estimator)| estimator != self);
                changed.map(|(change, estimator)| wellfit_core::Adjustment { change, estimator }).collect()
            }
        }
    };
}

pub(super) use estimator;

pub(super) struct Recipe<'a> {
    pub(super) hidden: &'a [usize],
    pub(super) activation: Activation,
    pub(super) dropout: f64,
    pub(super) trainer: Trainer,
    pub(super) held_share: f64,
}

/// Training or validation rows.
pub(super) struct Part<'a> {
    pub(super) x: AnyMatrix<'a>,
    /// As many for each row.
    pub(super) targets: Option<Vec<f32>>,
    pub(super) weights: Option<&'a [f64]>,
}

/// All the rows of a fit, and what a split of them must respect.
pub(super) struct Task<'a> {
    pub(super) train: Part<'a>,
    pub(super) held: Option<Part<'a>>,
    pub(super) classes: Option<&'a [u32]>,
    pub(super) groups: Option<&'a [usize]>,
    pub(super) scaling: &'a Scaling,
    pub(super) schema: &'a Schema,
    pub(super) context: Context<'a>,
}

/// The checked features of a data set's validation rows.
pub(super) fn held_input<'a, X: Features + ?Sized, Y: ?Sized>(
    data: Dataset<'a, X, Y>,
    schema: &Schema,
) -> Result<Option<Input<'a, X::Float>>> {
    let Some(held) = data.validation else { return Ok(None) };
    let input = held.x.features_like(schema)?;
    check::weights(held.weights, held.x.n_rows())?;
    schema.check_finite(input.matrix()?)?;
    Ok(Some(input))
}

/// Each column's moments, unless a value is missing or infinite.
pub(super) fn moments(sample: MatrixSample<'_>) -> Result<Vec<Moments>> {
    let moments = column_moments(sample.x, sample.weights);
    if moments.iter().any(|column| !(column.mean + column.scatter).is_finite()) {
        return Err(sample.schema.blame(sample.x, false));
    }
    let moments = gather_moments(moments, sample.context.collective)?;
    // Moments pass over missing values. Without weights, their count shows whether there were any.
    if sample.weights.is_some() || moments.iter().any(|column| column.weight != sample.total_weight)
    {
        sample.schema.check_finite(sample.x)?;
    }
    Ok(moments)
}

/// A column's standard deviation, which is 0 if it is constant but for rounding.
pub(super) fn deviation(column: &Moments) -> f64 {
    let deviation = (column.scatter / column.weight).sqrt();
    if deviation > 4.0 * f64::EPSILON * column.mean.abs() { deviation } else { 0.0 }
}

/// Centres each column, and divides it by its `deviation`. A constant column becomes 0 for good.
pub(super) fn scaling(moments: &[Moments], deviation: impl Fn(&Moments) -> f64) -> Scaling {
    let scale =
        |column| Some(deviation(column).recip()).filter(|scale| scale.is_finite()).unwrap_or(0.0);
    Scaling {
        shift: moments.iter().map(|column| column.mean).collect(),
        scale: moments.iter().map(scale).collect(),
    }
}

impl<'a> Part<'a> {
    /// The fields inputs, targets if any, and weights if any; and the rows of positive weight.
    /// `mean_weight` is that of a larger set, if this is part of one.
    pub(super) fn samples(
        self,
        scaling: &Scaling,
        mean_weight: Option<f64>,
    ) -> Result<(Samples<'a>, Vec<usize>)> {
        let (rows, mut x) = (self.x.n_rows(), Field::matrix(self.x));
        x.scaling = scaling.clone();
        let counted: Vec<usize> = (0..rows)
            .filter(|&row| self.weights.is_none_or(|weights| weights[row] > 0.0))
            .collect();
        let targets = self
            .targets
            .map(|targets| (targets.len() / rows, targets))
            .map(|(width, targets)| Field::new(targets, [width]));
        // Weights with a mean of 1 leave the penalty its strength.
        let weights = self.weights.map(|weights| {
            let own = || counted.len() as f64 / weights.iter().sum::<f64>();
            Field::new(weights, []).scaled(0.0, mean_weight.map_or_else(own, f64::recip))
        });
        Ok((Samples::new([Some(x), targets, weights].into_iter().flatten())?, counted))
    }
}

impl Recipe<'_> {
    pub(super) fn checked(self) -> Result<Self> {
        self.hidden.iter().try_for_each(|&width| check::at_least("hidden", width, 1))?;
        self.activation.check()?;
        Dropout(self.dropout).check()?;
        check::setting(
            self.dropout == 0.0 || !self.hidden.is_empty(),
            "dropout",
            self.dropout,
            "0 without hidden layers",
        )?;
        check::setting(
            (0.0..1.0).contains(&self.held_share),
            "validation_fraction",
            self.held_share,
            "from 0 to below 1",
        )?;
        Ok(self)
    }

    /// New layers between these widths. All but the last have the activation.
    pub(super) fn layers(
        &self,
        widths: &[usize],
        stream: u64,
        context: Context<'_>,
    ) -> Result<Vec<Dense>> {
        let rng = &mut generator(derive_seed(self.trainer.seed, u64::MAX - 1), stream);
        Dense::stack(widths, self.activation, rng, context.limits)
    }

    /// Runs layers whose names count from `first`, with dropout between them.
    pub(super) fn forward(
        &self,
        layers: &[Dense],
        first: usize,
        tape: &mut Tape,
        mut x: Var,
    ) -> Result<Var> {
        for (at, layer) in layers.iter().enumerate() {
            x = if at > 0 { Dropout(self.dropout).forward(tape, x)? } else { x };
            x = tape.layer(first + at, layer, x)?;
        }
        Ok(x)
    }

    /// Trains `layers` on the `loss` of a batch's inputs and further fields.
    pub(super) fn train(
        &self,
        layers: &mut Vec<Dense>,
        task: Task<'_>,
        loss: &(dyn Fn(&Vec<Dense>, &mut Tape, &[Var]) -> Result<Var> + Sync),
    ) -> Result<Training> {
        let (x, collective) = (task.train.x, task.context.collective);
        let weights =
            (0..x.n_rows()).map(|row| task.train.weights.map_or(1.0, |weights| weights[row]));
        let count = collective.count(weights.clone().filter(|&weight| weight > 0.0).count())?;
        let mean_weight = collective.total(weights.sum())? / count as f64;
        let (all, rows) = task.train.samples(task.scaling, Some(mean_weight))?;
        let widths = layers.iter().map(Dense::n_outputs).sum();
        task.context.limits.check_matrix::<f32>(
            "a batch's activations",
            self.trainer.batch_size.min(rows.len()),
            widths,
        )?;
        let mut train = all.subset(rows.iter().copied())?;
        let mut held = task
            .held
            .map(|held| held.samples(task.scaling, None).and_then(|(all, rows)| all.subset(rows)))
            .transpose()?;
        if held.is_none()
            && self.trainer.patience.is_some()
            && self.held_share * count as f64 >= FEWEST_HELD
        {
            let classes =
                task.classes.map(|codes| rows.iter().map(|&row| codes[row]).collect::<Vec<_>>());
            let groups =
                task.groups.map(|groups| rows.iter().map(|&row| groups[row]).collect::<Vec<_>>());
            let plan = Plan {
                n_rows: rows.len(),
                classes: classes.as_deref(),
                groups: groups.as_deref(),
                seed: Some(self.trainer.seed),
            };
            let fold =
                Fold::leaving_out(&plan.parts(&[1.0 - self.held_share, self.held_share])?, 1);
            (held, train) = (Some(train.subset(fold.test)?), train.subset(fold.train)?);
        }
        match self.run(
            layers,
            (&train, held.as_ref().map(|held| held as &dyn Source)),
            task.context,
            loss,
        ) {
            Err(Error::Data(_)) => Err(task.schema.blame(x, false)),
            result => result,
        }
    }

    /// Runs the trainer, and makes an error of divergence.
    pub(super) fn run(
        &self,
        layers: &mut Vec<Dense>,
        (train, held): (&dyn Source, Option<&dyn Source>),
        context: Context<'_>,
        loss: &(dyn Fn(&Vec<Dense>, &mut Tape, &[Var]) -> Result<Var> + Sync),
    ) -> Result<Training> {
        let run = held
            .into_iter()
            .fold(self.trainer.on(train).context(context), |run, held| run.validation(held));
        match run.fit_with(layers, loss) {
            Ok(training) if training.stop == StopReason::Diverged => {
                let reasons: Vec<String> =
                    training.findings.iter().map(ToString::to_string).collect();
                Err(Error::NotConverged {
                    solver: "training",
                    iterations: training.history.len(),
                    reason: reasons.join(". Also "),
                })
            }
            result => result,
        }
    }
}
