//! How many points a class of hypotheses can label in every way.
//!
//! A class shatters some points if it has a hypothesis for each way to label them yes and no. Its
//! VC dimension is the most points that it shatters.
//!
//! ```
//! use wellfit_linear_models::LogisticRegression;
//! use wellfit_model_selection::capacity::{Learner, OriginSpheres, VcSearch};
//!
//! let plane = VcSearch::new(2).attempts(20);
//! assert_eq!(plane.run(&OriginSpheres::InsidePositive)?.nrows(), 1);
//! assert_eq!(plane.run(&OriginSpheres::EitherSide)?.nrows(), 2);
//! assert_eq!(plane.run(&Learner(LogisticRegression::new().c(1e6)))?.nrows(), 3);
//! # Ok::<(), wellfit_core::Error>(())
//! ```

use rayon::prelude::*;
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::rand::RngExt;
use wellfit_core::{Fit, Limits, Predict, Result, check, random};

/// The most points, whose labellings number about a million.
pub const MAX_POINTS: usize = 20;

/// A set of yes/no functions of points. A closure with the signature of `realises` is one.
pub trait HypothesisClass: Sync {
    /// Whether some hypothesis gives the rows of `points` exactly these labels.
    fn realises(&self, points: &DMatrix<f64>, labels: &[bool]) -> Result<bool>;
}

impl<C: Fn(&DMatrix<f64>, &[bool]) -> Result<bool> + Sync> HypothesisClass for C {
    fn realises(&self, points: &DMatrix<f64>, labels: &[bool]) -> Result<bool> {
        self(points, labels)
    }
}

/// Spheres round the origin, of any radius.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OriginSpheres {
    /// Points strictly inside are positive.
    InsidePositive,
    /// Each sphere may call either its inside or its outside positive.
    EitherSide,
}

impl HypothesisClass for OriginSpheres {
    fn realises(&self, points: &DMatrix<f64>, labels: &[bool]) -> Result<bool> {
        check::same_len("labels", points.nrows(), labels.len())?;
        let distances = |label: bool| {
            let own = points.row_iter().zip(labels).filter(move |(_, own)| **own == label);
            own.map(|(point, _)| point.norm_squared())
        };
        let encloses = |label: bool| {
            distances(label).fold(-1.0, f64::max) < distances(!label).fold(f64::INFINITY, f64::min)
        };
        Ok(encloses(true) || (*self == Self::EitherSide && encloses(false)))
    }
}

/// The labellings that a classifier reproduces after a fit on them.
///
/// That measures the estimator, with its penalty and its search, which may reach less than its
/// hypotheses could. Labels that are all alike count as reproduced, since no classifier fits them.
#[derive(Clone, Debug, PartialEq)]
pub struct Learner<E>(pub E);

impl<E> HypothesisClass for Learner<E>
where
    E: Fit<DMatrix<f64>, [bool], Model: Predict<DMatrix<f64>, Output = Vec<bool>>> + Sync,
{
    fn realises(&self, points: &DMatrix<f64>, labels: &[bool]) -> Result<bool> {
        let alike = labels.windows(2).all(|pair| pair[0] == pair[1]);
        Ok(alike || self.0.fit(points, labels)?.predict(points)? == labels)
    }
}

fn check_count(name: &'static str, points: usize) -> Result<()> {
    check::setting(points <= MAX_POINTS, name, points, format_args!("at most {MAX_POINTS}"))
}

/// The first labelling of the rows of `points` that the class cannot give, if there is one.
///
/// It tries up to `2ⁿ` labellings in parallel, for at most [`MAX_POINTS`] points.
pub fn counterexample(
    class: &impl HypothesisClass,
    points: &DMatrix<f64>,
) -> Result<Option<Vec<bool>>> {
    check_count("the number of points", points.nrows())?;
    let rows = points.nrows();
    points
        .as_slice()
        .chunks(rows.max(1))
        .try_for_each(|column| check::finite("the points", column))?;
    let fails = |bits: u32| {
        let labels: Vec<bool> = (0..rows).map(|row| bits >> row & 1 == 1).collect();
        class.realises(points, &labels).map(|found| (!found).then_some(labels)).transpose()
    };
    (0..1_u32 << rows).into_par_iter().find_map_first(fails).transpose()
}

/// Whether the class can label the rows of `points` in every way.
pub fn shatters(class: &impl HypothesisClass, points: &DMatrix<f64>) -> Result<bool> {
    Ok(counterexample(class, points)?.is_none())
}

/// A random search for the most points that a class shatters.
///
/// | Setting | Default | Range |
/// |---|---|---|
/// | `dimensions` | | At least 1 |
/// | `max_points` | 10 | At most [`MAX_POINTS`] |
/// | `attempts` | 200 | The sets tried of each size; at least 1 |
/// | `seed` | 0 | |
///
/// Points lie in the cube from −1 to 1. Every other set lies on its inner sphere, where no point is
/// surrounded by the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VcSearch {
    /// The columns of a point.
    pub dimensions: usize,
    /// The size at which the search ends.
    pub max_points: usize,
    /// The sets tried of each size.
    pub attempts: usize,
    /// The seed of the points.
    pub seed: u64,
}

impl VcSearch {
    /// A search among points with this many columns.
    pub fn new(dimensions: usize) -> Self {
        Self { dimensions, max_points: 10, attempts: 200, seed: random::DEFAULT_SEED }
    }

    wellfit_core::setters! { max_points: usize, attempts: usize, seed: u64 }

    /// The largest shattered set found. Its rows are a lower bound on the VC dimension; a search
    /// cannot show that no larger set exists.
    pub fn run(&self, class: &impl HypothesisClass) -> Result<DMatrix<f64>> {
        check::at_least("dimensions", self.dimensions, 1)?;
        check::at_least("attempts", self.attempts, 1)
            .and(check_count("max_points", self.max_points))?;
        Limits::default().check_matrix::<f64>("the points", self.max_points, self.dimensions)?;
        let mut best = DMatrix::zeros(0, self.dimensions);
        for size in 1..=self.max_points {
            let mut generator = random::generator(self.seed, size as u64);
            let attempt = |attempt: usize| {
                let mut points = DMatrix::from_fn(size, self.dimensions, |_, _| {
                    generator.random_range(-1.0..1.0)
                });
                if attempt % 2 == 1 {
                    points.row_iter_mut().for_each(|mut point| _ = point.try_normalize_mut(0.0));
                }
                shatters(class, &points).map(|all| all.then_some(points)).transpose()
            };
            let Some(points) = (0..self.attempts).find_map(attempt) else { break };
            best = points?;
        }
        Ok(best)
    }
}
