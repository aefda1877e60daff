//! Standard, min-max and robust scaling.

use serde::{Deserialize, Serialize};
use wellfit_core::{Complexity, Dataset, Error, Features, Kind, PartialFit, Result, check};
use wellfit_core_linalg::{Moments, column_moments, column_ranges, gather_moments};

use crate::ScalerModel;
use crate::numeric::{Sample, numeric_step};
use crate::order::each_column;
use crate::scaler_model::Summary;

/// `spread`, or 1 if it is no more than the rounding of values near `level`.
fn usable(spread: f64, level: f64) -> f64 {
    if spread <= 4.0 * f64::EPSILON * level.abs() && level.is_finite() { 1.0 } else { spread }
}

fn other_scaler() -> Error {
    Error::data("the model was fitted by another kind of scaler")
}

/// Gives each column a mean of 0 and a standard deviation of 1. Put it before any model with a
/// penalty or a distance.
///
/// | Setting | Default | Meaning |
/// |---|---|---|
/// | `center` | `true` | Subtract the mean |
/// | `scale` | `true` | Divide by the standard deviation, whose divisor is the total weight |
/// | `skip_indicators` | `false` | Leave 0/1 indicator columns alone, so a penalty shrinks rare ones more |
///
/// It fits in one pass and `O(columns)` memory, also batch by batch. A constant column gets a
/// scale of 1. Missing values are passed over and stay missing; infinite values are errors.
/// Weights count as repeated rows.
///
/// Sparse input stays sparse. Centring fills a column in, so it is refused for more than 1,000
/// columns: turn `center` off for those, since a linear model's intercept does the same job.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::dmatrix};
/// use wellfit_preprocessing::StandardScaler;
///
/// let scaler = StandardScaler::new().fit_unsupervised(&dmatrix![1.0; 3.0])?;
/// assert_eq!(scaler.transform(&dmatrix![5.0])?.to_matrix(), dmatrix![3.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StandardScaler {
    /// Whether to subtract the mean.
    pub center: bool,
    /// Whether to divide by the standard deviation.
    pub scale: bool,
    /// Whether to leave columns of [`Kind::Indicator`] as they are.
    pub skip_indicators: bool,
}

impl Default for StandardScaler {
    fn default() -> Self {
        Self { center: true, scale: true, skip_indicators: false }
    }
}

impl StandardScaler {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { center: bool, scale: bool, skip_indicators: bool }

    fn learn(&self, sample: Sample<'_>) -> Result<ScalerModel> {
        self.model(
            sample,
            gather_moments(column_moments(sample.x, sample.weights), sample.context.collective)?,
        )
    }

    fn model(&self, sample: Sample<'_>, moments: Vec<Moments>) -> Result<ScalerModel> {
        if !moments.iter().all(|m| m.mean.is_finite() && m.scatter.is_finite()) {
            return Err(sample.schema.blame(sample.x, true));
        }
        let columns = moments.clone().into_iter().enumerate().map(|(col, m)| {
            let active = m.weight > 0.0
                && !(self.skip_indicators && *sample.schema.kind(col) == Kind::Indicator);
            let scale = if active && self.scale {
                usable((m.scatter / m.weight).sqrt(), m.mean)
            } else {
                1.0
            };
            (if active && self.center { m.mean } else { 0.0 }, scale)
        });
        ScalerModel::new(sample, columns, 0.0, Summary::Moments(moments))
    }
}

numeric_step!(StandardScaler => ScalerModel, with_matrix_shard, sparse if |s: &Self| !s.center || s.skip_indicators);

impl Complexity for StandardScaler {}

wellfit_core::streams_once!(StandardScaler);

impl<X: Features + ?Sized, Y: ?Sized> PartialFit<X, Y> for StandardScaler {
    fn partial_fit(&self, model: &mut ScalerModel, batch: Dataset<'_, X, Y>) -> Result<()> {
        let Summary::Moments(old) = &model.summary else { return Err(other_scaler()) };
        *model = Sample::with_matrix(batch, Some(model.inputs()), |sample| {
            let merged = old
                .iter()
                .zip(column_moments(sample.x, sample.weights))
                .map(|(old, new)| old.merge(new));
            self.model(Sample { schema: model.inputs(), ..sample }, merged.collect())
        })?;
        Ok(())
    }
}

/// Maps each column's training range onto `low..=high`, by default 0 to 1. Choose it for bounded
/// values such as pixels; one outlier squeezes all other rows together.
///
/// Later rows may fall outside the range, and a constant column becomes `low`. Rows of weight 0
/// are left out. Otherwise it behaves as [`StandardScaler`] does.
///
/// ```
/// use wellfit_core::{FitUnsupervised, Transformer, nalgebra::dmatrix};
/// use wellfit_preprocessing::MinMaxScaler;
///
/// let x = dmatrix![10.0; 15.0; 20.0];
/// let scaled = MinMaxScaler::new().low(-1.0).fit_unsupervised(&x)?.transform(&x)?;
/// assert_eq!(scaled.to_matrix(), dmatrix![-1.0; 0.0; 1.0]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MinMaxScaler {
    /// What a column's least value becomes.
    pub low: f64,
    /// What its greatest value becomes; above `low`.
    pub high: f64,
}

impl Default for MinMaxScaler {
    fn default() -> Self {
        Self { low: 0.0, high: 1.0 }
    }
}

impl MinMaxScaler {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { low: f64, high: f64 }

    fn learn(&self, sample: Sample<'_>) -> Result<ScalerModel> {
        let own =
            column_ranges(sample.x, sample.weights).into_iter().flat_map(|(low, high)| [low, high]);
        let all = sample.context.collective.gather(own.collect())?;
        let range =
            |col: usize| all.iter().map(|part| (part[2 * col], part[2 * col + 1])).reduce(spanning);
        self.model(sample, (0..sample.x.n_cols()).filter_map(range).collect())
    }

    fn model(&self, sample: Sample<'_>, ranges: Vec<(f64, f64)>) -> Result<ScalerModel> {
        check::positive("high - low", self.high - self.low)?;
        let columns = ranges.clone().into_iter().map(|(least, most)| match least <= most {
            true => (least, usable(most - least, least) / (self.high - self.low)),
            false => (0.0, 1.0),
        });
        ScalerModel::new(sample, columns, self.low, Summary::Ranges(ranges))
    }
}

numeric_step!(MinMaxScaler => ScalerModel, with_matrix_shard);

impl Complexity for MinMaxScaler {}

wellfit_core::streams_once!(MinMaxScaler);

fn spanning(a: (f64, f64), b: (f64, f64)) -> (f64, f64) {
    (a.0.min(b.0), a.1.max(b.1))
}

impl<X: Features + ?Sized, Y: ?Sized> PartialFit<X, Y> for MinMaxScaler {
    fn partial_fit(&self, model: &mut ScalerModel, batch: Dataset<'_, X, Y>) -> Result<()> {
        let Summary::Ranges(old) = &model.summary else { return Err(other_scaler()) };
        *model = Sample::with_matrix(batch, Some(model.inputs()), |sample| {
            let merged = old
                .iter()
                .zip(column_ranges(sample.x, sample.weights))
                .map(|(&a, b)| spanning(a, b));
            self.model(Sample { schema: model.inputs(), ..sample }, merged.collect())
        })?;
        Ok(())
    }
}

/// Subtracts each column's median, and divides by the distance between its `lower` and `upper`
/// quantiles, by default 0.25 and 0.75. Choose it when outliers would distort a mean.
///
/// Quantiles interpolate linearly, as NumPy's do, and weights count as repeated rows. If the two
/// coincide, the scale is 1. It copies a few columns at a time, and takes `O(n)` time for each, or
/// `O(n log n)` with weights. Otherwise it behaves as [`StandardScaler`] does.
///
/// ```
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
/// use wellfit_preprocessing::RobustScaler;
///
/// let scaler = RobustScaler::new().fit_unsupervised(&dmatrix![1.0; 2.0; 3.0; 4.0; 1e6])?;
/// assert_eq!((scaler.centers()[0], scaler.scales()[0]), (3.0, 2.0));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RobustScaler {
    /// The lower quantile, from 0.
    pub lower: f64,
    /// The upper quantile, above `lower` and up to 1.
    pub upper: f64,
}

impl Default for RobustScaler {
    fn default() -> Self {
        Self { lower: 0.25, upper: 0.75 }
    }
}

impl RobustScaler {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { lower: f64, upper: f64 }

    fn learn(&self, sample: Sample<'_>) -> Result<ScalerModel> {
        let Self { lower, upper } = *self;
        check::setting((0.0..1.0).contains(&lower), "lower", lower, "from 0 to below 1")?;
        check::setting(
            upper > lower && upper <= 1.0,
            "upper",
            upper,
            "above `lower` and at most 1",
        )?;
        let columns = each_column(sample, |_, mut values| {
            let [low, median, high] =
                [lower, 0.5, upper].map(|share| values.quantile(share).unwrap_or(0.0));
            (median, usable(high - low, median))
        })?;
        ScalerModel::new(sample, columns.into_iter(), 0.0, Summary::None)
    }
}

numeric_step!(RobustScaler => ScalerModel, with_matrix);

impl Complexity for RobustScaler {}
