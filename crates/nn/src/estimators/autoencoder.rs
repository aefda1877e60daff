//! A network that squeezes rows through a few numbers, and rebuilds them.

use serde::{Deserialize, Serialize};
use wellfit_core::{
    AnyMatrix, Dataset, Feature, Features, Fit, FitTransform, Float, Frame, Layout, MatrixSample,
    Result, Saved, Schema, Scratch, TransformRow, Transformation, Transformer, View, check,
};

use super::network::{Network, accessors, validate_training};
use super::settings::{Part, Task, deviation, estimator, held_input, moments, scaling};
use crate::train::Scaling;
use crate::{
    Activation, Backward, Dense, Dropout, Forward, GaussianNoise, Loss, Module, Operation, Shape,
    Tensor, Training,
};

/// What a denoising [`Autoencoder`] does to a row before it must rebuild the clean one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Corruption {
    /// Nothing.
    None,
    /// Adds normal noise with this standard deviation, in units of the scaled columns.
    Gaussian(f64),
    /// Replaces this share of the values by their columns' means, as dropout does.
    Masking(f64),
}

/// Makes the code of an [`Autoencoder`] sigmoid units that are seldom on.
///
/// The objective gains `strength` times the mean, over the units, of the KL divergence between
/// `target` and the unit's mean in the batch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sparsity {
    /// The mean that each unit should have; above 0 and below 1.
    pub target: f64,
    /// At least 0.
    pub strength: f64,
}

estimator! {
    /// Reduces rows to `components` numbers from which a second network can rebuild them. Choose it
    /// over PCA when the rows lie near a curved surface.
    ///
    /// The encoder has the `hidden` layers, and the decoder the same in reverse. Without any it is
    /// linear, and finds PCA's subspace. It minimises the mean squared error of the centred
    /// columns, all divided by one number so that their mean variance is 1.
    ///
    /// | Setting | Default | Range |
    /// |---|---|---|
    /// | `components` | 2 | At least 1 |
    /// | `hidden` | `[128]` | Each at least 1 |
    /// | `standardize` | `false` | |
    /// | `corruption` | None | See [`Corruption`] |
    /// | `sparsity` | None | See [`Sparsity`] |
    ///
    /// Its other settings, its costs and its treatment of weights and bad values are those of
    /// [`MlpClassifier`](crate::MlpClassifier).
    ///
    /// ```
    /// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::DMatrix};
    /// use wellfit_nn::Autoencoder;
    ///
    /// let arc = DMatrix::from_fn(200, 2, |row, col| (row as f64 / 60.0 + 1.57 * col as f64).sin());
    /// let model = Autoencoder::new(1).fit_unsupervised(&arc)?;
    /// assert_eq!(model.transform(&arc)?.n_cols(), 1);
    /// assert!(model.reconstruction_errors(&arc)?.iter().sum::<f64>() / 200.0 < 0.01);
    /// # Ok::<(), wellfit_core::Error>(())
    /// ```
    ///
    /// Vincent and others (2008) describe denoising, and Ng (2011) this form of sparsity.
    Autoencoder: Transformation, hidden = vec![128], {
        /// The size of the code.
        components: usize = 2,
        /// Whether each column is divided by its own deviation, as columns in unlike units need.
        standardize: bool = false,
        /// The noise that it learns to undo.
        corruption: Corruption = Corruption::None,
        /// The pressure on the code's units to stay off.
        sparsity: Option<Sparsity> = None,
    }
}

impl Autoencoder {
    /// The default settings, for a code of this size.
    pub fn new(components: usize) -> Self {
        Self { components, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        check::at_least("components", self.components, 1)?;
        if let Some(Sparsity { target, strength }) = self.sparsity {
            check::fraction("sparsity target", target)
                .and(check::non_negative("sparsity strength", strength))?;
        }
        match self.corruption {
            Corruption::None => Ok(()),
            Corruption::Gaussian(deviation) => check::non_negative("corruption", deviation),
            Corruption::Masking(share) => check::setting(
                (0.0..1.0).contains(&share),
                "corruption",
                share,
                "from 0 to below 1",
            ),
        }
    }

    fn learn(
        &self,
        sample: MatrixSample<'_>,
        held: Option<Part<'_>>,
        groups: Option<&[usize]>,
    ) -> Result<AutoencoderModel> {
        let (recipe, moments, context) = (self.recipe()?, moments(sample)?, sample.context);
        self.check()?;
        let common = (moments.iter().map(|column| deviation(column).powi(2)).sum::<f64>()
            / moments.len() as f64)
            .sqrt();
        let unit = |column: &_| if self.standardize { deviation(column) } else { common };
        let (scaling, units) = (scaling(&moments, unit), moments.iter().map(unit).collect());

        let mut widths = [&[moments.len()], recipe.hidden, &[self.components]].concat();
        let (mut layers, depth) = (recipe.layers(&widths, 0, context)?, widths.len() - 1);
        if self.sparsity.is_some() {
            layers[depth - 1].activation = Activation::Sigmoid;
        }
        widths.reverse();
        layers.extend(recipe.layers(&widths, 1, context)?);

        let train = Part { x: sample.x, targets: None, weights: sample.weights };
        let task = Task {
            train,
            held,
            classes: None,
            groups,
            scaling: &scaling,
            schema: sample.schema,
            context,
        };
        let training = recipe.train(&mut layers, task, &|layers, tape, fields| {
            let noisy = match self.corruption {
                Corruption::None => fields[0],
                Corruption::Gaussian(deviation) => {
                    GaussianNoise(deviation).forward(tape, fields[0])?
                }
                Corruption::Masking(share) => Dropout(share).forward(tape, fields[0])?,
            };
            let code = recipe.forward(&layers[..depth], 0, tape, noisy)?;
            let rebuilt = recipe.forward(&layers[depth..], depth, tape, code)?;
            let error = match fields.get(1) {
                Some(&weights) => tape.weighted_loss(Loss::Squared, rebuilt, fields[0], weights)?,
                None => tape.loss(Loss::Squared, rebuilt, fields[0])?,
            };
            let Some(Sparsity { target, strength }) = self.sparsity else { return Ok(error) };
            let means = tape.mean_over(code, 0)?;
            let divergence = tape.apply(Divergence(target as f32), &[means])?;
            tape.add_scaled(error, strength, divergence)
        })?;

        let codes = Schema::Named(
            (0..self.components).map(|at| Feature::numeric(format!("code{at}"))).collect(),
        );
        let decoder = Network {
            inputs: codes,
            scaling: Scaling::uniform(self.components, 0.0, 1.0),
            layers: layers.split_off(depth),
        };
        Ok(AutoencoderModel {
            network: Network { inputs: sample.schema.clone(), scaling, layers },
            decoder,
            units,
            training,
        })
    }
}

/// The mean KL divergence from a coin with this bias to coins with the input's.
struct Divergence(f32);

fn inside(mean: f32) -> f32 {
    mean.clamp(1e-6, 1.0 - 1e-6)
}

impl Operation for Divergence {
    fn forward(&mut self, pass: &Forward<'_>) -> Result<Tensor> {
        let (p, means, mut out) = (self.0, pass.input(0), pass.pool().tensor(Shape::SCALAR));
        let divergence = |q: f32| {
            inside(p) * (inside(p) / q).ln() + inside(1.0 - p) * (inside(1.0 - p) / (1.0 - q)).ln()
        };
        out[0] = means.iter().map(|&q| divergence(inside(q))).sum::<f32>() / means.len() as f32;
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_>, gradient: Tensor) {
        let mut slopes = pass.pool().copy(pass.input(0));
        let share = gradient[0] / slopes.len() as f32;
        slopes
            .iter_mut()
            .for_each(|q| *q = share * ((1.0 - self.0) / (1.0 - inside(*q)) - self.0 / inside(*q)));
        pass.give(0, slopes);
    }
}

impl<X: Features + ?Sized, Y: ?Sized> Fit<X, Y> for Autoencoder {
    type Model = AutoencoderModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<AutoencoderModel> {
        MatrixSample::with_matrix(data, None, |sample| {
            let (input, weights) =
                (held_input(data, sample.schema)?, data.validation.and_then(|held| held.weights));
            let held = input
                .as_ref()
                .map(|input| input.matrix().map(|x| Part { x, targets: None, weights }));
            self.learn(sample, held.transpose()?, data.groups)
        })
    }
}

impl<X: Features + ?Sized, Y: ?Sized> FitTransform<X, Y> for Autoencoder {}

/// A fitted [`Autoencoder`]. Its [`layers`](Self::layers) are the encoder's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AutoencoderModel {
    network: Network,
    decoder: Network,
    /// What 1 in each output of the decoder stands for.
    units: Vec<f64>,
    training: Training,
}

fn frame<F: Float>(columns: Vec<f64>, schema: Schema) -> Result<Frame<F>> {
    let rows = columns.len() / schema.len();
    Frame::dense(columns.into_iter().map(F::of).collect(), rows, Layout::ColumnMajor, schema)
}

impl AutoencoderModel {
    accessors!();

    /// The layers from the code to the scaled columns.
    pub fn decoder(&self) -> &[Dense] {
        &self.decoder.layers
    }

    fn decode(&self, codes: AnyMatrix<'_>) -> Result<Vec<f64>> {
        let (mut columns, units) =
            (self.decoder.columns(codes)?, self.units.iter().zip(&self.network.scaling.shift));
        for (column, (unit, mean)) in columns.chunks_mut(codes.n_rows().max(1)).zip(units) {
            column.iter_mut().for_each(|value| *value = mean + unit * *value);
        }
        Ok(columns)
    }

    /// The rows, in the first columns, that these codes stand for.
    pub fn inverse_transform<X: Features + ?Sized>(&self, codes: &X) -> Result<Frame<X::Float>> {
        frame(
            self.decode(codes.features_like(&self.decoder.inputs)?.matrix()?)?,
            self.network.inputs.to_numeric(),
        )
    }

    /// Each row's squared distance from its reconstruction, in the columns' own units.
    pub fn reconstruction_errors<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        self.errors(x.features_like(&self.network.inputs)?.matrix()?)
    }

    fn errors(&self, x: AnyMatrix<'_>) -> Result<Vec<f64>> {
        let (codes, rows) = (self.network.columns(x)?, x.n_rows());
        let codes = View::new(&codes, rows, self.decoder.inputs.len(), Layout::ColumnMajor);
        let mut errors = vec![0.0; rows];
        for (block, errors) in
            wellfit_core_linalg::parallel::blocks(0..rows, 1000).zip(errors.chunks_mut(1000))
        {
            let mut gaps = self.decode(codes.rows(block.clone()).erase().into())?;
            for (at, row) in block.enumerate() {
                x.each_in_row(row, |col, value| gaps[col * errors.len() + at] -= value);
            }
            for gaps in gaps.chunks_exact(errors.len()) {
                errors.iter_mut().zip(gaps).for_each(|(error, gap)| *error += gap * gap);
            }
        }
        Ok(errors)
    }
}

impl<X: Features + ?Sized> Transformer<X> for AutoencoderModel {
    type Output = Frame<X::Float>;

    fn transform(&self, x: &X) -> Result<Self::Output> {
        frame(self.network.outputs(x)?, self.decoder.inputs.clone())
    }
}

impl<F: Float> TransformRow<[F]> for AutoencoderModel {
    type Float = F;

    fn transform_row(&self, row: &[F], out: &mut Vec<F>, scratch: &mut Scratch) -> Result<()> {
        self.network
            .row(row, scratch, |code| out.extend(code.iter().map(|&value| F::of(value.into()))))
    }
}

impl Saved for AutoencoderModel {
    fn tag() -> String {
        "autoencoder".into()
    }

    fn validate(&self) -> Result<()> {
        validate_training(&self.training)?;
        let (code, columns) = (self.network.validate()?, self.decoder.validate()?);
        let fits = code == self.decoder.inputs.len()
            && [self.network.inputs.len(), self.units.len()] == [columns; 2];
        check::invariant(fits, "its encoder and its decoder do not match")
    }
}
