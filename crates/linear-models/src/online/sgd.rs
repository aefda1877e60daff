//! The classifier and the regressor that learn by stochastic gradient descent.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::stream::{Coded, Unsorted, by_batches};
use wellfit_core::{
    Adjustment, Classification, Complexity, Context, CrossFit, Dataset, Encodes, Error, Features,
    Fit, FitStream, Label, Labels, PartialFit, Regression, Result, Saved, Schema, StopReason,
    Stream, Values, View, check, random,
};
use wellfit_core_linalg::column_moments;
use wellfit_optim::{
    HuberLoss, LogisticLoss, MarginLoss, Optimizer, QuantileLoss, Rule, SoftmaxLoss, SquaredLoss,
    sharpness,
};

use super::learner::{Learner, Session, respond};
use crate::family::{estimator, wraps_classifier, wraps_regressor};
use crate::smooth::{Sample, with_sample};
use crate::{IterativeModel, LogisticModel};

/// The loss of an [`SgdClassifier`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SgdLoss {
    /// Cross-entropy, as in logistic regression.
    Logistic,
    /// A loss of each class against the others.
    Margin(MarginLoss),
}

/// The loss of an [`SgdRegressor`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum SgdRegressionLoss {
    /// Half the squared error.
    Squared,
    /// Squared up to this error, in the targets' unit, and absolute beyond.
    Huber(f64),
    /// The pinball loss of this quantile.
    Quantile(f64),
}

/// Defines settings with the fields that both estimators have.
macro_rules! sgd {
    ($(#[$doc:meta])* $name:ident: $task:ty, $loss:ty = $default:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name {
            /// What is minimised.
            pub loss: $loss,
            /// The rule, rate, schedule, penalty and clipping of each step.
            pub optimizer: Optimizer,
            /// The passes of `fit` over its rows. `partial_fit` makes one.
            pub epochs: usize,
            /// The rows of one step.
            pub batch_size: usize,
            /// Whether to fit an intercept.
            pub intercept: bool,
            /// The seed of the shuffles.
            pub seed: u64,
        }

        estimator!($name: $task {
            loss: $loss = $default, optimizer: Optimizer = Optimizer::new(Rule::ADAGRAD, 0.2),
            epochs: usize = 10, batch_size: usize = 16, intercept: bool = true,
            seed: u64 = random::DEFAULT_SEED,
        });

        impl $name {
            fn session(&self, epochs: usize) -> Session {
                Session { epochs, batch_size: self.batch_size, intercept: self.intercept, seed: self.seed }
            }

            /// A copy of `learner` to go on with, so that an error leaves the model as it was.
            fn resume(&self, learner: &Learner) -> Result<Learner> {
                let same = *learner.optimizer() == self.optimizer;
                check::setting(same, "optimizer", "new", "the one that the model started with")?;
                Ok(learner.clone())
            }
        }

        impl $name {
            fn with_l2(&self, l2: [f64; 2]) -> Vec<Adjustment<Self>> {
                let set = |to| self.clone().optimizer(self.optimizer.l2(to));
                Adjustment::each("l2", self.optimizer.penalty.l2, l2, set)
            }
        }

        impl Complexity for $name {
            fn simpler(&self) -> Vec<Adjustment<Self>> {
                self.with_l2([10.0, 100.0].map(|by| by * self.optimizer.penalty.l2.max(0.003)))
            }

            fn richer(&self) -> Vec<Adjustment<Self>> {
                self.with_l2([0.1, 0.01].map(|by| by * self.optimizer.penalty.l2))
            }

            fn longer(&self) -> Vec<Adjustment<Self>> {
                let (rate, epochs) = (self.optimizer.rate, [self.epochs.saturating_mul(4)]);
                let set = |to| self.clone().optimizer(self.optimizer.rate(to));
                let rates = Adjustment::each("the rate", rate, [10.0 * rate, rate / 10.0], set);
                let set = |to| self.clone().epochs(to);
                [Adjustment::counts("epochs", self.epochs, epochs, set), rates].concat()
            }
        }

        impl<X: Features> CrossFit<X> for $name {}
    };
}

sgd! {
    /// A linear classifier that learns by stochastic gradient descent. Choose it for data that
    /// arrives in batches or does not fit in memory; otherwise
    /// [`LogisticRegression`](crate::LogisticRegression) is exact.
    ///
    /// It descends the mean loss plus the optimizer's penalty. It takes the columns' units out
    /// first, as measured on the rows given to `fit`, so the rate and the penalty act on
    /// standardised columns. Those that are mostly 0 are only scaled, and a step leaves them alone
    /// unless its rows have a value there.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `loss` | Logistic | See [`SgdLoss`] |
    /// | `optimizer` | Adagrad at a rate of 0.2 | See [`Optimizer`]; schedules count steps |
    /// | `epochs` | 10 | At least 1; all are run |
    /// | `batch_size` | 16 | At least 1 |
    /// | `intercept` | `true` | |
    /// | `seed` | 0 | |
    ///
    /// An epoch takes time in proportion to the non-zeros, on one copy of them. Weights multiply
    /// gradients. Missing or infinite values and divergence are errors. The rows given to `fit`
    /// must name every class, for which a row of weight 0 is enough. Under a margin loss,
    /// probabilities are calibrated on the latest rows.
    ///
    /// ```
    /// use wellfit_core::{Dataset, Fit, PartialFit, Predict, nalgebra::dmatrix};
    /// use wellfit_linear_models::SgdClassifier;
    ///
    /// let sgd = SgdClassifier::new();
    /// let mut model = sgd.fit(&dmatrix![1.0; 8.0], &["low", "high"])?;
    /// sgd.partial_fit(&mut model, Dataset::new(&dmatrix![2.0; 3.0], &["low", "low"]))?;
    /// assert_eq!(model.predict(&dmatrix![2.5; 9.0])?, ["low", "high"]);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    SgdClassifier: Classification, SgdLoss = SgdLoss::Logistic
}

sgd! {
    /// A linear regressor that learns by stochastic gradient descent.
    ///
    /// It behaves as [`SgdClassifier`] does, with an [`SgdRegressionLoss`] that is squared by
    /// default. It standardises the targets too.
    ///
    /// ```
    /// use wellfit_core::{Fit, nalgebra::dmatrix};
    /// use wellfit_linear_models::SgdRegressor;
    ///
    /// let model = SgdRegressor::new().epochs(200).fit(&dmatrix![1.0; 2.0; 3.0], &[30.0, 50.0, 70.0])?;
    /// assert!((model.coefficients()[0] - 20.0).abs() < 0.01);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    SgdRegressor: Regression, SgdRegressionLoss = SgdRegressionLoss::Squared
}

/// A fitted [`SgdClassifier`], with its optimizer's state. It dereferences to its linear model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SgdClassifierModel<L> {
    model: LogisticModel<L>,
    learner: Learner,
}

/// A fitted [`SgdRegressor`], with its optimizer's state. It dereferences to its linear model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SgdRegressorModel {
    model: IterativeModel,
    learner: Learner,
    /// The centre and the scale of the targets.
    target: (f64, f64),
}

wraps_classifier!(SgdClassifierModel);
wraps_regressor!(SgdRegressorModel: IterativeModel);

impl SgdClassifier {
    /// Learns from the rows, and returns the factor from scores to log-odds.
    fn learn(
        &self,
        learner: &mut Learner,
        sample: Sample<'_>,
        codes: &[u32],
        n_classes: usize,
        epochs: usize,
    ) -> Result<f64> {
        let (buffer, code) = (&mut Vec::new(), |row: usize| codes[row]);
        learner.learn(sample, self.session(epochs), &mut |rows, weights, scores| {
            let batch = (rows, weights);
            match self.loss {
                SgdLoss::Logistic if n_classes == 2 => {
                    respond(&LogisticLoss, code, buffer, batch, scores)
                }
                SgdLoss::Logistic => {
                    respond(&SoftmaxLoss { n_classes }, code, buffer, batch, scores)
                }
                SgdLoss::Margin(loss) => (scores
                    .chunks_exact_mut(rows.len())
                    .zip(u32::from(n_classes == 2)..))
                .map(|(scores, class)| {
                    respond(&loss, |row| u32::from(codes[row] == class), buffer, batch, scores)
                })
                .sum(),
            }
        })?;
        if self.loss == SgdLoss::Logistic {
            return Ok(1.0);
        }
        sharpness(&learner.scorer(sample.schema).checked_scores(sample.x)?, codes, sample.weights)
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for SgdClassifier {
    type Model = SgdClassifierModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        with_sample(data, None, |sample| {
            let (classes, codes) = data.y.encode()?;
            classes.require_two()?;
            let outputs = if classes.len() == 2 { 1 } else { classes.len() };
            let mut learner = Learner::new(sample, self.optimizer, outputs, self.intercept)?;
            let sharpness = self.learn(&mut learner, sample, &codes, classes.len(), self.epochs)?;
            let (scorer, stop) = (learner.scorer(sample.schema), StopReason::BudgetSpent);
            let model = LogisticModel { scorer, classes, sharpness, iterations: self.epochs, stop };
            Ok(SgdClassifierModel { model, learner })
        })
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> PartialFit<X, Y> for SgdClassifier {
    fn partial_fit(&self, fitted: &mut Self::Model, batch: Dataset<'_, X, Y>) -> Result<()> {
        let (mut learner, model) = (self.resume(&fitted.learner)?, &mut fitted.model);
        let codes = <Classification as Encodes<Y>>::encode_like(&model.classes, batch.y)?;
        model.sharpness = with_sample(batch, Some(model.inputs()), |sample| {
            self.learn(&mut learner, sample, &codes, model.classes.len(), 1)
        })?;
        (model.scorer, model.iterations) =
            (learner.scorer(model.inputs()), learner.epochs as usize);
        fitted.learner = learner;
        Ok(())
    }
}

/// One pass finds the classes, and each epoch is another. The rows should be in random order, and a
/// stream that is sorted by class is an error.
impl<X: Features + ?Sized, Y: Labels<Label: Sync> + ?Sized> FitStream<X, Y> for SgdClassifier {
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        let stream = &Unsorted::labels(stream);
        by_batches(&self.clone().epochs(1), &Coded::new(stream, context)?, context, self.epochs)
    }
}

/// Each epoch is a pass. The rows should be in random order, and a stream that is sorted by its
/// target is an error.
impl<X: Features + ?Sized, Y: Values + ?Sized> FitStream<X, Y> for SgdRegressor {
    fn fit_batches(&self, stream: &dyn Stream<X, Y>, context: Context<'_>) -> Result<Self::Model> {
        by_batches(&self.clone().epochs(1), &Unsorted::numbers(stream), context, self.epochs)
    }
}

impl SgdRegressor {
    fn learn(
        &self,
        mut learner: Learner,
        (centre, scale): (f64, f64),
        (sample, inputs): (Sample<'_>, &Schema),
        y: &[f64],
        epochs: usize,
    ) -> Result<SgdRegressorModel> {
        match self.loss {
            SgdRegressionLoss::Squared => {}
            SgdRegressionLoss::Huber(delta) => check::positive("delta", delta)?,
            SgdRegressionLoss::Quantile(quantile) => check::fraction("quantile", quantile)?,
        }
        let (buffer, target) = (&mut Vec::new(), |row: usize| (y[row] - centre) / scale);
        learner.learn(sample, self.session(epochs), &mut |rows, weights, scores| {
            let batch = (rows, weights);
            match self.loss {
                SgdRegressionLoss::Squared => respond(&SquaredLoss, target, buffer, batch, scores),
                SgdRegressionLoss::Huber(delta) => {
                    respond(&HuberLoss { delta: delta / scale }, target, buffer, batch, scores)
                }
                SgdRegressionLoss::Quantile(quantile) => {
                    respond(&QuantileLoss { quantile }, target, buffer, batch, scores)
                }
            }
        })?;
        let mut parameters = learner.scorer(inputs).parameters;
        parameters.iter_mut().for_each(|parameter| *parameter *= scale);
        parameters[inputs.len()] += centre;
        let mut model = IterativeModel::new(inputs, parameters, learner.epochs as usize, None);
        model.stop = StopReason::BudgetSpent;
        Ok(SgdRegressorModel { model, learner, target: (centre, scale) })
    }

    fn begin(&self, sample: Sample<'_>, y: &[f64]) -> Result<SgdRegressorModel> {
        let m = column_moments(View::padded(y, y.len(), 1, 1).erase(), sample.weights)[0];
        let centre = if self.intercept { m.mean } else { 0.0 };
        let scale = (m.scatter / m.weight).sqrt().hypot(m.mean - centre);
        if !scale.is_finite() {
            return Err(Error::data(
                "the targets are so large that their squares overflow; rescale them",
            ));
        }
        let learner = Learner::new(sample, self.optimizer, 1, self.intercept)?;
        self.learn(
            learner,
            (centre, if scale > 0.0 { scale } else { 1.0 }),
            (sample, sample.schema),
            y,
            self.epochs,
        )
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized> Fit<X, Y> for SgdRegressor {
    type Model = SgdRegressorModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<SgdRegressorModel> {
        with_sample(data, None, |sample| self.begin(sample, &data.y.values()?))
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized> PartialFit<X, Y> for SgdRegressor {
    fn partial_fit(&self, model: &mut SgdRegressorModel, batch: Dataset<'_, X, Y>) -> Result<()> {
        *model = with_sample(batch, Some(model.inputs()), |sample| {
            self.learn(
                self.resume(&model.learner)?,
                model.target,
                (sample, model.inputs()),
                &batch.y.values()?,
                1,
            )
        })?;
        Ok(())
    }
}

impl<L: Label + Serialize + DeserializeOwned> Saved for SgdClassifierModel<L> {
    fn tag() -> String {
        "sgd-classifier".into()
    }

    fn validate(&self) -> Result<()> {
        self.model.validate()?;
        self.learner.validate(&self.model.scorer)
    }
}

impl Saved for SgdRegressorModel {
    fn tag() -> String {
        "sgd-regressor".into()
    }

    fn validate(&self) -> Result<()> {
        self.model.validate()?;
        self.learner.validate(&self.model.scorer)
    }
}
