//! Fisher's linear discriminant, as a classifier and as a projection.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{
    Adjustment, Classes, Classification, Complexity, CrossFit, Dataset, DecisionFunction,
    Estimator, Features, Fit, FitTransform, Float, Label, Labels, Predict, PredictProba,
    PredictRow, Probabilities, Result, Sample, Saved, Scratch, Transformation, View, check,
};
use wellfit_core_linalg::{Cholesky, Design, Real, Svd};

use crate::Shrinkage;
use crate::leading::fix_signs;
use crate::moments::{cross, times};
use crate::projection::{Projection, numbered, projects};

/// The share of a column's whole variance that is added to its variance within the classes. It
/// keeps a column that is constant within them finite, and as telling as it should be.
const FLOOR: f64 = 1e-11;

/// Classifies by Gaussians that share one covariance matrix, which gives linear boundaries. It has
/// no iteration and no setting that must be tuned, so it is a quick baseline.
///
/// The classes' shares of the weight are the priors. Its one setting is the [`Shrinkage`], by
/// default none; use it when rows are few beside the columns. It acts on the correlations within
/// the classes, so the columns' units do not matter. Dependent columns, and ones without spread
/// within the classes, are handled.
///
/// Fitting takes `O(n p² + p³)` time and no copy of the data. Missing or infinite values, sparse
/// input and a single class are errors. Weights count as repeated rows.
///
/// ```
/// use wellfit_core::{Fit, Predict, nalgebra::dmatrix};
/// use wellfit_decomposition::LinearDiscriminant;
///
/// let model = LinearDiscriminant::new().fit(&dmatrix![1.0; 2.0; 5.0; 6.0], &["a", "a", "b", "b"])?;
/// assert_eq!(model.predict(&dmatrix![3.4; 3.6])?, ["a", "b"]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// scikit-learn estimates a Ledoit-Wolf share for each class; this estimates one for the pooled rows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinearDiscriminant {
    /// How far to shrink the correlations within the classes.
    pub shrinkage: Shrinkage,
}

/// The same fit as a step of a pipeline: it projects rows onto the directions that best part the
/// classes, each with unit variance within them. There is at most one fewer than the classes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FisherProjection {
    /// How many directions to keep; by default all.
    pub components: Option<usize>,
    /// How far to shrink the correlations within the classes.
    pub shrinkage: Shrinkage,
}

/// A fitted [`LinearDiscriminant`] or [`FisherProjection`]. It both predicts and transforms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiscriminantModel<L> {
    classes: Classes<L>,
    scores: Projection,
    projection: Projection,
    separations: Vec<f64>,
}

impl LinearDiscriminant {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { shrinkage: Shrinkage }
}

impl FisherProjection {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    wellfit_core::setters! { shrinkage: Shrinkage }

    /// Keeps this many directions.
    #[must_use]
    pub fn components(self, count: usize) -> Self {
        Self { components: Some(count), ..self }
    }

    fn learn(
        &self,
        sample: Sample<'_>,
        codes: &[u32],
        k: usize,
    ) -> Result<(Projection, Projection, Vec<f64>)> {
        let (p, total) = (sample.x.n_cols(), sample.total_weight);
        let (most, count) = (p.min(k - 1), self.components.unwrap_or(p.min(k - 1)));
        check::setting(
            (1..=most).contains(&count),
            "components",
            count,
            format_args!("from 1 to {most}"),
        )?;
        sample.context.limits.check_matrix::<[f64; 8]>("the classes' means", k, p)?;
        let (mean, scatter) = crate::moments::scatter::<f64>(sample)?;
        let (gaps, shares) = class_gaps(sample, &mean, codes, k);
        let spread = gaps.map_with_location(|_, class, gap| gap * shares[class].sqrt());
        let mut within = &scatter / total - times(&spread, &spread.transpose());

        let whole =
            |j: usize| if scatter[(j, j)] > 0.0 { scatter[(j, j)] / total } else { f64::INFINITY };
        let scale: Vec<f64> =
            (0..p).map(|j| (within[(j, j)].max(0.0) + FLOOR * whole(j)).sqrt().recip()).collect();
        within = within.map_with_location(|i, j, value| value * scale[i] * scale[j]);
        let centres = gaps.map_with_location(|j, _, gap| mean[j] + gap);
        self.shrinkage.apply(
            &mut within,
            sample,
            &|row| &centres.as_slice()[codes[row] as usize * p..][..p],
            &scale,
        )?;
        let floors = |boost: f64| {
            (0..p)
                .map(|j| {
                    if scale[j] > 0.0 {
                        boost * FLOOR * whole(j) * scale[j] * scale[j]
                    } else {
                        1.0
                    }
                })
                .collect::<Vec<_>>()
        };
        let cholesky = [1.0, 1e2, 1e4]
            .into_iter()
            .find_map(|boost| Cholesky::<f64>::new(&within, &floors(boost)));
        let whitener = cholesky
            .ok_or_else(|| sample.blame())?
            .whitener()
            .0
            .map_with_location(|j, _, value| value * scale[j]);

        let white = cross(&whitener, &gaps);
        let level = |class: usize| shares[class].ln() - 0.5 * white.column(class).norm_squared();
        let scores = Projection::new(
            sample.schema,
            numbered("class", k),
            mean.clone(),
            &times(&whitener, &white),
            level,
        );
        let Svd { u, values, .. } = Svd::new(View::of(&cross(&whitener, &spread)))?;
        let mut directions = times(&whitener, &u.columns(0, count).into_owned());
        fix_signs(&mut directions);
        let projection = Projection::new(
            sample.schema,
            numbered("discriminant", count),
            mean,
            &directions,
            |_| 0.0,
        );
        Ok((scores, projection, values[..count].iter().map(|value| value * value).collect()))
    }
}

/// Each class's mean less `mean`, as a column, and its share of the weight.
fn class_gaps(
    sample: Sample<'_>,
    mean: &[f64],
    codes: &[u32],
    k: usize,
) -> (DMatrix<f64>, Vec<f64>) {
    let p = mean.len();
    let sums = Design::with_shift(sample.x, mean.to_vec()).sum_blocks(
        k * (p + 1),
        p,
        &|rows, block, sums| {
            let mut buffer = Vec::new();
            for (at, row) in rows.enumerate().filter(|&(_, row)| sample.weight(row) > 0.0) {
                let (weight, sums) =
                    (sample.weight(row), &mut sums[codes[row] as usize * (p + 1)..][..=p]);
                sums.iter_mut()
                    .zip(block.read_row(at, &mut buffer))
                    .for_each(|(sum, value)| *sum += weight * value);
                sums[p] += weight;
            }
        },
    );
    let weight = |class: usize| sums[class * (p + 1) + p];
    (
        DMatrix::from_fn(p, k, |j, class| sums[class * (p + 1) + j] / weight(class)),
        (0..k).map(|class| weight(class) / sample.total_weight).collect(),
    )
}

impl Estimator for LinearDiscriminant {
    type Task = Classification;
}

impl Estimator for FisherProjection {
    type Task = Transformation;
}

impl Complexity for LinearDiscriminant {
    fn simpler(&self) -> Vec<Adjustment<Self>> {
        let change = || Adjustment {
            change: "shrink the covariance".into(),
            estimator: Self { shrinkage: Shrinkage::LedoitWolf },
        };
        (self.shrinkage == Shrinkage::None).then(change).into_iter().collect()
    }
}

impl Complexity for FisherProjection {}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for FisherProjection {
    type Model = DiscriminantModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        data.check_supervised()?;
        let (mut classes, mut codes) = data.y.encode()?;
        classes.retain_weighted(&mut codes, data.weights);
        classes.require_two()?;
        let (scores, projection, separations) =
            Sample::with(data, None, |sample| self.learn(sample, &codes, classes.len()))?;
        Ok(DiscriminantModel { classes, scores, projection, separations })
    }
}

impl<X: Features + ?Sized, Y: Labels + ?Sized> FitTransform<X, Y> for FisherProjection {}

impl<X: Features + ?Sized, Y: Labels + ?Sized> Fit<X, Y> for LinearDiscriminant {
    type Model = DiscriminantModel<Y::Label>;

    fn fit_dataset(&self, data: Dataset<'_, X, Y>) -> Result<Self::Model> {
        FisherProjection::new().shrinkage(self.shrinkage).fit_dataset(data)
    }
}

impl<X: Features> CrossFit<X> for LinearDiscriminant {}

impl<L> DiscriminantModel<L> {
    /// The classes, sorted.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The directions of the projection, one for each row.
    pub fn directions(&self) -> DMatrix<f64> {
        self.projection.weights()
    }

    /// Along each direction, the variance between the classes over that within them.
    pub fn separations(&self) -> &[f64] {
        &self.separations
    }

    fn class_scores<X: Features + ?Sized>(&self, x: &X) -> Result<DMatrix<f64>> {
        let scores = self.scores.scores(x.features_like(&self.scores.inputs)?.dense()?.erase())?;
        Ok(DMatrix::from_vec(x.n_rows(), self.classes.len(), scores))
    }
}

projects!([L] DiscriminantModel<L>, projection);

impl<X: Features + ?Sized, L: Label> Predict<X> for DiscriminantModel<L> {
    type Output = Vec<L>;

    fn predict(&self, x: &X) -> Result<Vec<L>> {
        let scores = self.class_scores(x)?;
        let best = |row: usize| {
            (1..scores.ncols())
                .fold(0, |best, at| if scores[(row, at)] > scores[(row, best)] { at } else { best })
                as u32
        };
        Ok(self.classes.decode((0..scores.nrows()).map(best)))
    }
}

impl<X: Features + ?Sized, L: Label> PredictProba<X> for DiscriminantModel<L> {
    type Label = L;

    fn predict_proba(&self, x: &X) -> Result<Probabilities<L>> {
        let mut values = self.class_scores(x)?;
        f64::softmax(values.as_mut_slice(), &mut vec![0.0; x.n_rows()]);
        Ok(Probabilities { classes: self.classes.clone(), values })
    }
}

impl<X: Features + ?Sized, L> DecisionFunction<X> for DiscriminantModel<L> {
    fn decision_function(&self, x: &X) -> Result<DMatrix<f64>> {
        let scores = self.class_scores(x)?;
        Ok(if scores.ncols() == 2 { scores.columns(1, 1) - scores.columns(0, 1) } else { scores })
    }
}

impl<F: Float, L> PredictRow<[F]> for DiscriminantModel<L> {
    type Value<'a>
        = &'a L
    where
        L: 'a;

    fn predict_row<'a>(&'a self, row: &[F], scratch: &mut Scratch) -> Result<&'a L> {
        let mut best = (0, f64::NEG_INFINITY);
        self.scores.each_score(row, scratch, |at, score| {
            best = if score > best.1 { (at, score) } else { best }
        })?;
        Ok(&self.classes[best.0])
    }
}

impl<L: Label + Serialize + DeserializeOwned> Saved for DiscriminantModel<L> {
    fn tag() -> String {
        "linear-discriminant".into()
    }

    fn validate(&self) -> Result<()> {
        self.classes.validate().and(self.scores.validate()).and(self.projection.validate())?;
        check::invariant(
            self.scores.outputs.len() == self.classes.len(),
            "its scores do not match its classes",
        )
    }
}
