//! Covariance and correlation, with shrinkage.

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Complexity, Float, Result, Sample, Saved, check, unsupervised, with_view};
use wellfit_core_linalg::parallel::sum_by;

use crate::moments::freedom;

/// How far a covariance matrix is pulled towards a multiple of the identity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Shrinkage {
    /// Not at all.
    #[default]
    None,
    /// By the share that is estimated to give the least squared error (Ledoit and Wolf, 2004).
    LedoitWolf,
    /// By this share, from 0 to 1.
    Fixed(f64),
}

impl Shrinkage {
    /// Shrinks `matrix`, the weighted mean of products of the rows `scale · (x − centre(row))`.
    /// Returns the share.
    pub(crate) fn apply<'c>(
        self,
        matrix: &mut DMatrix<f64>,
        sample: Sample<'_>,
        centre: &(dyn Fn(usize) -> &'c [f64] + Sync),
        scale: &[f64],
    ) -> Result<f64> {
        let (p, level) = (matrix.nrows(), matrix.trace() / matrix.nrows() as f64);
        let share = match self {
            Self::None => return Ok(0.0),
            Self::Fixed(share) => share,
            Self::LedoitWolf => {
                let fourth = |row: usize| {
                    let terms = centre(row).iter().zip(scale).enumerate();
                    let square: f64 = with_view!(sample.x, x => terms.map(|(col, (c, s))| ((x.get(row, col).as_f64() - c) * s).powi(2)).sum());
                    if sample.weight(row) > 0.0 {
                        sample.weight(row) * square * square
                    } else {
                        0.0
                    }
                };
                let (size, total) = (matrix.norm_squared(), sample.total_weight);
                let (noise, gap) = (
                    (sum_by(sample.x.n_rows(), fourth) / total - size) / total,
                    size - p as f64 * level * level,
                );
                if gap > 0.0 { (noise / gap).clamp(0.0, 1.0) } else { 0.0 }
            }
        };
        check::setting((0.0..=1.0).contains(&share), "shrinkage", share, "from 0 to 1")?;
        *matrix *= 1.0 - share;
        (0..p).for_each(|j| matrix[(j, j)] += share * level);
        Ok(share)
    }
}

/// The means, covariances and correlations of the columns.
///
/// Its one setting is the [`Shrinkage`], by default none. Shrink when rows are few beside the
/// columns, and standardise first if the columns are in different units.
///
/// Without shrinkage it divides by the total weight less 1, as NumPy does, and with it by the total
/// weight, as scikit-learn does. It takes `O(n p²)` time and no copy of the data. Missing or infinite
/// values and sparse input are errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{FitUnsupervised, nalgebra::dmatrix};
/// use wellfit_decomposition::Covariance;
///
/// let model = Covariance::new().fit_unsupervised(&dmatrix![1.0, 6.0; 2.0, 4.0; 3.0, 2.0])?;
/// assert_eq!((model.covariance()[(0, 1)], model.correlation()[(0, 1)]), (-2.0, -1.0));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Covariance {
    /// How far to shrink.
    pub shrinkage: Shrinkage,
}

/// A fitted [`Covariance`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CovarianceModel {
    means: Vec<f64>,
    values: Vec<f64>,
    shrinkage: f64,
}

impl Covariance {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { shrinkage: Shrinkage }

    fn learn(&self, sample: Sample<'_>) -> Result<CovarianceModel> {
        let (means, mut matrix) = crate::moments::scatter::<f64>(sample)?;
        matrix /= if self.shrinkage == Shrinkage::None {
            freedom(sample.total_weight)
        } else {
            sample.total_weight
        };
        let shrinkage =
            self.shrinkage.apply(&mut matrix, sample, &|_| &means, &vec![1.0; means.len()])?;
        Ok(CovarianceModel { means, values: matrix.data.into(), shrinkage })
    }
}

unsupervised!(Covariance => CovarianceModel);

impl Complexity for Covariance {}

impl CovarianceModel {
    /// Each column's mean.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// The covariance matrix.
    pub fn covariance(&self) -> DMatrix<f64> {
        DMatrix::from_column_slice(self.means.len(), self.means.len(), &self.values)
    }

    /// The correlation matrix. A constant column has 0 with every other.
    pub fn correlation(&self) -> DMatrix<f64> {
        let matrix = self.covariance();
        matrix.map_with_location(|i, j, value| {
            match matrix[(i, i)].sqrt() * matrix[(j, j)].sqrt() {
                _ if i == j => 1.0,
                spread if spread > 0.0 => (value / spread).clamp(-1.0, 1.0),
                _ => 0.0,
            }
        })
    }

    /// The share by which it was shrunk.
    pub fn shrinkage(&self) -> f64 {
        self.shrinkage
    }
}

impl Saved for CovarianceModel {
    fn tag() -> String {
        "covariance".into()
    }

    fn validate(&self) -> Result<()> {
        check::invariant(
            self.means.len().checked_pow(2) == Some(self.values.len()),
            "its matrix does not match its columns",
        )
    }
}
