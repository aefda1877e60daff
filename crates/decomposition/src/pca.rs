//! Principal component analysis: the settings, and the choice of solver.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Adjustment, AnyView, Complexity, Context, Features, FitTransform, Result, Sample, View, check,
    unsupervised,
};
use wellfit_core_linalg::{Design, Eigen, Svd, column_moments, gather_moments};

use crate::PcaModel;
use crate::leading;
use crate::moments::{cross, times};

/// How many components to keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Keep {
    /// As many as there are rows or columns, whichever is fewer.
    #[default]
    All,
    /// This many.
    Count(usize),
    /// The fewest that hold at least this share of the variance, above 0 and below 1.
    Variance(f64),
}

/// Projects rows onto the directions in which they vary most. Use it to compress, to draw, or to
/// remove correlation before another model.
///
/// The components are the leading eigenvectors of the covariance matrix. Their span also gives the
/// least squared reconstruction error.
///
/// | Setting | Default | Meaning |
/// |---|---|---|
/// | `keep` | All | See [`Keep`] |
/// | `standardize` | `false` | Scale each column to unit variance first. Without it, the largest unit wins |
/// | `whiten` | `false` | Scale each output to unit variance; one without variance becomes 0 |
///
/// Tall data takes `O(n p²)` time and no copy, through its covariance matrix; wide data takes
/// `O(n² p)`, through the products of its rows. Both square the condition number, so if a wanted
/// component is too small for that, it takes the SVD of a copy instead.
///
/// Missing or infinite values and sparse input are errors; [`TruncatedSvd`](crate::TruncatedSvd)
/// takes sparse input. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
/// use wellfit_decomposition::Pca;
///
/// let x = dmatrix![0.0, 0.1; 1.0, 0.9; 2.0, 2.1; 3.0, 2.9];
/// let model = Pca::new().variance(0.95).fit_unsupervised(&x)?;
/// assert_eq!(model.variances().len(), 1);
/// assert!(model.reconstruction_errors(&x)?.iter().all(|&error| error < 0.01));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pca {
    /// How many components to keep.
    pub keep: Keep,
    /// Whether to scale the columns to unit variance first.
    pub standardize: bool,
    /// Whether to scale the outputs to unit variance.
    pub whiten: bool,
}

/// What the components are found from. Sums are of weighted squares, in the scaled columns.
pub(crate) struct Basis {
    pub(crate) means: Vec<f64>,
    pub(crate) scales: Vec<f64>,
    pub(crate) total_weight: f64,
    pub(crate) sum_of_squares: f64,
    pub(crate) axes: Eigen,
}

impl Pca {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { standardize: bool, whiten: bool }

    /// Keeps this many components.
    #[must_use]
    pub fn components(self, count: usize) -> Self {
        Self { keep: Keep::Count(count), ..self }
    }

    /// Keeps the fewest components that hold this share of the variance.
    #[must_use]
    pub fn variance(self, share: f64) -> Self {
        Self { keep: Keep::Variance(share), ..self }
    }

    /// How many pairs to compute, of the `most` that there are.
    pub(crate) fn wanted(&self, most: usize) -> Result<usize> {
        match self.keep {
            Keep::All => Ok(most),
            Keep::Count(count) => {
                let allowed =
                    format_args!("from 1 to {most}, the fewer of the rows and the columns");
                check::setting((1..=most).contains(&count), "components", count, allowed)
                    .map(|()| count)
            }
            Keep::Variance(share) => check::fraction("variance", share).map(|()| most),
        }
    }

    fn trimmed(&self, axes: Eigen, sum_of_squares: f64) -> Eigen {
        let mut count = axes.values.len();
        if let Keep::Variance(share) = self.keep {
            let held = axes
                .values
                .iter()
                .scan(0.0, |held, value| Some(std::mem::replace(held, *held + value)));
            count = held.take_while(|&before| before < share * sum_of_squares).count().max(1);
        }
        leading::first(axes, count)
    }

    fn scale(&self, mean: f64, scatter: f64, total_weight: f64) -> f64 {
        let deviation = (scatter / total_weight).sqrt();
        if self.standardize && deviation > 4.0 * f64::EPSILON * mean.abs() {
            deviation
        } else {
            1.0
        }
    }

    pub(crate) fn basis_of(
        &self,
        (means, mut scatter): (Vec<f64>, DMatrix<f64>),
        total_weight: f64,
        wanted: usize,
        tol: f64,
        context: Context<'_>,
    ) -> Result<Basis> {
        let scales: Vec<f64> = means
            .iter()
            .enumerate()
            .map(|(j, &mean)| self.scale(mean, scatter[(j, j)], total_weight))
            .collect();
        if self.standardize {
            scatter = scatter.map_with_location(|i, j, value| value / scales[i] / scales[j]);
        }
        let sum_of_squares = scatter.trace();
        let axes =
            self.trimmed(leading::of_matrix(&scatter, wanted, tol, context)?, sum_of_squares);
        Ok(Basis { means, scales, total_weight, sum_of_squares, axes })
    }

    pub(crate) fn learn(&self, sample: Sample<'_>) -> Result<PcaModel> {
        let (rows, p) = (sample.counted_rows(), sample.x.n_cols());
        let collective = sample.context.collective;
        let count = collective.count(rows.len())?;
        let wanted = self.wanted(count.min(p))?;
        let model = |basis| PcaModel::new(sample.schema, basis, self.whiten);
        if count >= p {
            let single = matches!(sample.x, AnyView::F32(_))
                && Design::new(sample.x, sample.weights, true).shared(collective)?.suits_f32();
            if single && self.keep != Keep::All {
                let basis = self.basis_of(
                    crate::moments::scatter::<f32>(sample)?,
                    sample.total_weight,
                    wanted,
                    1e-5,
                    sample.context,
                )?;
                if resolves(&basis.axes.values, 1e-4) {
                    return Ok(model(basis));
                }
            }
            let scatter = crate::moments::scatter::<f64>(sample)?;
            // A constant column's eigenvalue is exactly 0, and says nothing of the condition.
            let varying = scatter.1.diagonal().iter().filter(|&&square| square > 0.0).count();
            let basis =
                self.basis_of(scatter, sample.total_weight, wanted, 1e-10, sample.context)?;
            if resolves(&basis.axes.values[..varying.min(basis.axes.values.len())], 1e-9) {
                return Ok(model(basis));
            }
        }
        self.basis_of_copy(sample, &rows, wanted).map(model)
    }

    fn basis_of_copy(&self, sample: Sample<'_>, rows: &[usize], wanted: usize) -> Result<Basis> {
        let (collective, p, total_weight) =
            (sample.context.collective, sample.x.n_cols(), sample.total_weight);
        let moments = gather_moments(column_moments(sample.x, sample.weights), collective)?;
        sample.context.limits.check_matrix::<[f64; 3]>("the centred data", rows.len(), p)?;
        let (means, scales): (Vec<f64>, Vec<f64>) =
            moments.iter().map(|m| (m.mean, self.scale(m.mean, m.scatter, total_weight))).unzip();
        let roots: Vec<f64> = rows.iter().map(|&row| sample.weight(row).sqrt()).collect();
        // Each column of this is a row of the data.
        let data = DMatrix::from_fn(p, rows.len(), |col, at| {
            roots[at] * (sample.x.get(rows[at], col) - means[col]) / scales[col]
        });
        let data = if collective.size() == 1 {
            data
        } else {
            crate::moments::gather_rows(data, collective)?
        };
        let sum_of_squares = data.norm_squared();
        if !sum_of_squares.is_finite() {
            return Err(sample.blame());
        }
        if data.ncols() < p && self.keep != Keep::All {
            let Eigen { values, vectors } = self.trimmed(
                leading::of_matrix(&cross(&data, &data), wanted, 1e-10, sample.context)?,
                sum_of_squares,
            );
            if resolves(&values, 1e-7) {
                let mut vectors = times(&data, &vectors);
                vectors.column_iter_mut().for_each(|mut column| _ = column.normalize_mut());
                leading::fix_signs(&mut vectors);
                return Ok(Basis {
                    means,
                    scales,
                    total_weight,
                    sum_of_squares,
                    axes: Eigen { values, vectors },
                });
            }
        }
        let Svd { u, values, .. } = Svd::new(View::of(&data))?;
        let axes = leading::first(
            Eigen { values: values.iter().map(|value| value * value).collect(), vectors: u },
            wanted,
        );
        Ok(Basis {
            means,
            scales,
            total_weight,
            sum_of_squares,
            axes: self.trimmed(axes, sum_of_squares),
        })
    }

    fn with_count(&self, verb: &str, count: impl Fn(usize) -> usize) -> Vec<Adjustment<Self>> {
        let Keep::Count(now) = self.keep else { return Vec::new() };
        let change = format!("{verb} the components to {}", count(now));
        (count(now) != now)
            .then(|| Adjustment { change, estimator: self.clone().components(count(now)) })
            .into_iter()
            .collect()
    }
}

/// Whether the least of falling eigenvalues is over `ratio` times the largest.
fn resolves(values: &[f64], ratio: f64) -> bool {
    values.last().is_none_or(|&least| least > ratio * values[0])
}

unsupervised!(Pca => PcaModel, with_shard);

impl<X: Features + ?Sized, Y: ?Sized> FitTransform<X, Y> for Pca {}

impl Complexity for Pca {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        self.with_count("lower", |count| count.div_ceil(2))
    }

    fn richer(&self) -> Vec<Adjustment<Self>> {
        self.with_count("raise", |count| count.saturating_mul(2))
    }
}
