//! Bayesian linear regression.

mod evidence;

use serde::{Deserialize, Serialize};
use statrs::function::erf::erf_inv;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    AnyMatrix, Complexity, CrossFit, Dataset, Error, Features, Fit, Layout, PartialFit, Regression,
    Result, Saved, Schema, Values, View, check,
};
use wellfit_core_linalg::{Dense, Design, Gram, MatrixProblem, Real, product};

use evidence::Evidence;

use crate::IterativeModel;
use crate::family::{estimator, wraps_regressor};
use crate::smooth::{Sample, factor_with_jitter, with_sample};

/// Linear regression with a normal prior on the coefficients, which says how sure each prediction
/// is, and needs no cross-validation to set its penalty.
///
/// The targets are `x·β + b` plus normal noise. Each coefficient has a prior of mean 0, and the
/// intercept a flat one. The posterior's mean and mode is [`Ridge`](crate::Ridge) with `alpha` of
/// `noise_variance / prior_variance`.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `prior_variance` | `None` | Above 0; infinity is a flat prior, and gives least squares |
/// | `noise_variance` | `None` | Finite and above 0 |
/// | `intercept` | `true` | |
///
/// A variance of `None` is set to make the data likeliest (evidence maximisation). It takes
/// `O(n p² + p³)` time and `O(p²)` memory, also on sparse input, since the covariance is dense.
/// `partial_fit` gives what one fit on all rows so far would. Missing or infinite values are
/// errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{Fit, nalgebra::dmatrix};
/// use wellfit_linear_models::BayesianRegression;
///
/// let model = BayesianRegression::new().fit(&dmatrix![1.0; 2.0; 3.0; 4.0], &[2.1, 3.9, 6.1, 7.9])?;
/// let [near, far] = model.predict_interval(&dmatrix![2.5; 20.0], 0.95)?[..] else { unreachable!() };
/// assert!(near.0 < 5.0 && 5.0 < near.1 && far.1 - far.0 > 3.0 * (near.1 - near.0));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Bishop (2006), sections 3.3 and 3.5. Unlike scikit-learn's `BayesianRidge`, it counts the
/// intercept's uncertainty, and puts no prior on the variances.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BayesianRegression {
    /// The variance of each coefficient before any data.
    pub prior_variance: Option<f64>,
    /// The variance of a target around its mean.
    pub noise_variance: Option<f64>,
    /// Whether to fit an intercept.
    pub intercept: bool,
}

estimator!(BayesianRegression: Regression {
    prior_variance: Option<f64> = None, noise_variance: Option<f64> = None, intercept: bool = true,
} sparse = false);

/// All that the posterior needs of the rows: the moments of the columns and then the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sums {
    weight: f64,
    means: Vec<f64>,
    scatter: Vec<f64>,
}

impl Sums {
    fn of(problem: &MatrixProblem<'_>) -> Result<Self> {
        let size = problem.x.n_cols() + 2;
        problem.context.limits.check_matrix::<[f64; 8]>("the posterior's matrices", size, size)?;
        let [x, y] =
            [problem.x, problem.targets()].map(|values| Design::new(values, problem.weights, true));
        let gram = Gram::new::<f64>(&[&x, &y], problem.weights);
        if !gram.is_finite() {
            return Err(problem.schema.blame(problem.x, false));
        }
        let offsets = gram.offsets();
        let means = [x.means(&offsets), y.means(&offsets[size - 2..])].concat();
        Ok(Self { weight: gram.weight(), means, scatter: gram.scatter(true).data.into() })
    }

    /// Adds `factor` times the outer product of `vector` with itself.
    fn add_outer(scatter: &mut [f64], factor: f64, vector: &[f64]) {
        let columns = scatter.chunks_exact_mut(vector.len()).zip(vector);
        columns.for_each(|(column, value)| f64::add_scaled(column, factor * value, vector));
    }

    fn merge(mut self, other: &Self) -> Self {
        let gaps: Vec<f64> = other.means.iter().zip(&self.means).map(|(a, b)| a - b).collect();
        let share = other.weight / (self.weight + other.weight);
        f64::add_scaled(&mut self.scatter, 1.0, &other.scatter);
        Self::add_outer(&mut self.scatter, self.weight * share, &gaps);
        f64::add_scaled(&mut self.means, share, &gaps);
        Self { weight: self.weight + other.weight, ..self }
    }
}

impl BayesianRegression {
    fn learn(
        &self,
        sample: Sample<'_>,
        y: &[f64],
        earlier: Option<&BayesianModel>,
    ) -> Result<BayesianModel> {
        let Self { prior_variance, noise_variance, intercept } = *self;
        prior_variance.map_or(Ok(()), |prior| {
            check::setting(prior > 0.0, "prior_variance", prior, "above 0")
        })?;
        noise_variance.map_or(Ok(()), |noise| check::positive("noise_variance", noise))?;
        let sums = Sums::of(&MatrixProblem { y, ..sample.problem(intercept) })?;
        let (sums, inputs) = match earlier {
            Some(earlier) => (sums.merge(&earlier.sums), earlier.inputs()),
            None => (sums, sample.schema),
        };
        let (p, freedom) = (inputs.len(), sums.weight - f64::from(intercept));
        let mut scatter = DMatrix::from_vec(p + 1, p + 1, sums.scatter.clone());
        Sums::add_outer(scatter.as_mut_slice(), sums.weight * f64::from(!intercept), &sums.means);
        let (prior, noise) = match (prior_variance, noise_variance) {
            (Some(prior), Some(noise)) => (prior, noise),
            (_, None) if freedom <= 0.0 => {
                return Err(Error::data(
                    "estimating the noise needs a total weight above 1; or set `noise_variance`",
                ));
            }
            _ => Evidence::new(&scatter, freedom, prior_variance, noise_variance)?.maximize(),
        };
        let products = scatter.view((0, 0), (p, p)).into_owned();
        let overflow = || sample.schema.blame(sample.x, false);
        let cholesky =
            factor_with_jitter(&products, usize::MAX, noise / prior).ok_or_else(overflow)?;
        if prior.is_infinite()
            && (cholesky.least_pivot() < 1e-12 || products.diagonal().min() <= 0.0)
        {
            return Err(Error::data(
                "a flat prior needs independent columns, but some are constant or follow from others",
            ));
        }
        let mut parameters = scatter.as_slice()[p * (p + 1)..][..p].to_vec();
        cholesky.solve(&mut parameters);
        parameters
            .push(f64::from(intercept) * (sums.means[p] - f64::dot(&parameters, &sums.means[..p])));
        check::finite("the coefficients", &parameters).map_err(|_| overflow())?;
        let root = (cholesky.whitener().0 * noise.sqrt()).data.into();
        Ok(BayesianModel {
            model: IterativeModel::new(inputs, parameters, 0, None),
            sums,
            root,
            prior,
            noise,
            intercept,
        })
    }
}

impl Complexity for BayesianRegression {}

impl<X: Features + ?Sized, Y: Values + ?Sized> Fit<X, Y> for BayesianRegression {
    type Model = BayesianModel;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<BayesianModel> {
        with_sample(data, None, |sample| self.learn(sample, &data.y.values()?, None))
    }
}

impl<X: Features + ?Sized, Y: Values + ?Sized> PartialFit<X, Y> for BayesianRegression {
    fn partial_fit(&self, model: &mut BayesianModel, batch: Dataset<'_, X, Y>) -> Result<()> {
        *model = with_sample(batch, Some(model.inputs()), |sample| {
            self.learn(sample, &batch.y.values()?, Some(model))
        })?;
        Ok(())
    }
}

impl<X: Features> CrossFit<X> for BayesianRegression {}

/// A fitted [`BayesianRegression`]. It dereferences to the linear model of the posterior mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BayesianModel {
    model: IterativeModel,
    sums: Sums,
    /// A square matrix whose product with its transpose is the posterior covariance.
    root: Vec<f64>,
    prior: f64,
    noise: f64,
    intercept: bool,
}

wraps_regressor!(BayesianModel: IterativeModel);

impl BayesianModel {
    /// The prior's variance, given or estimated.
    pub fn prior_variance(&self) -> f64 {
        self.prior
    }

    /// The noise's variance, given or estimated.
    pub fn noise_variance(&self) -> f64 {
        self.noise
    }

    fn root(&self) -> View<'_, f64> {
        View::new(&self.root, self.inputs().len(), self.inputs().len(), Layout::ColumnMajor)
    }

    /// The posterior covariance of the coefficients.
    pub fn covariance(&self) -> DMatrix<f64> {
        product(self.root(), self.root().transposed()).expect("the root is square")
    }

    /// The standard deviation of a new target at each row, noise included. It takes `O(p²)` time
    /// for each.
    pub fn predict_std<X: Features + ?Sized>(&self, x: &X) -> Result<Vec<f64>> {
        self.deviations(x.features_like(self.inputs())?.matrix()?, self.inputs())
    }

    fn deviations(&self, x: AnyMatrix<'_>, inputs: &Schema) -> Result<Vec<f64>> {
        let (p, centred) = (x.n_cols(), f64::from(self.intercept));
        let centre: Vec<f64> = self.sums.means[..p].iter().map(|mean| centred * mean).collect();
        let floor = self.noise * (1.0 + centred / self.sums.weight);
        let deviations = Design::map_blocks(x, &centre, p * p / 8, &|block, out| {
            let mut spread = vec![0.0; out.len() * p];
            f64::gemm(self.root().transposed(), block.transposed(), &mut spread);
            out.iter_mut()
                .zip(spread.chunks_exact(p))
                .for_each(|(out, row)| *out = (floor + f64::dot(row, row)).sqrt());
        });
        check::finite("deviations", &deviations).map_err(|_| inputs.blame(x, false))?;
        Ok(deviations)
    }

    /// For each row, the central range in which a new target lies with this `probability`.
    pub fn predict_interval<X: Features + ?Sized>(
        &self,
        x: &X,
        probability: f64,
    ) -> Result<Vec<(f64, f64)>> {
        check::fraction("probability", probability)?;
        let reach = std::f64::consts::SQRT_2 * erf_inv(probability);
        let rows = self.model.scorer.scores(x)?.into_iter().zip(self.predict_std(x)?);
        Ok(rows
            .map(|(mean, deviation)| (mean - reach * deviation, mean + reach * deviation))
            .collect())
    }
}

impl Saved for BayesianModel {
    fn tag() -> String {
        "bayesian-linear".into()
    }

    fn validate(&self) -> Result<()> {
        self.model.validate()?;
        let (p, Sums { weight, means, scatter }) = (self.inputs().len(), &self.sums);
        let sound =
            [self.root.len(), means.len(), scatter.len()] == [p * p, p + 1, (p + 1) * (p + 1)];
        check::invariant(sound && *weight > 0.0, "its posterior does not match its columns")
    }
}
