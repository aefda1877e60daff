//! The function from a classifier's probability to the corrected one.

use serde::{Deserialize, Serialize};
use wellfit_core::Result;
use wellfit_optim::SigmoidCalibration;

use super::CalibrationMethod;

/// Probabilities of exactly 0 or 1, as trees give, would have infinite log-odds.
const SUREST: f64 = 1e-12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Map {
    Sigmoid(SigmoidCalibration),
    /// Straight lines between these rising points, and level beyond them.
    Isotonic(Vec<[f64; 2]>),
    Threshold(f64),
}

fn log_odds(p: f64) -> f64 {
    let p = p.clamp(SUREST, 1.0 - SUREST);
    (p / (1.0 - p)).ln()
}

impl Map {
    pub(super) fn fit(
        method: CalibrationMethod,
        probabilities: &[f64],
        positive: &[bool],
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        Ok(match method {
            CalibrationMethod::Sigmoid => {
                let scores: Vec<f64> = probabilities.iter().map(|&p| log_odds(p)).collect();
                Self::Sigmoid(SigmoidCalibration::fit(&scores, positive, weights)?)
            }
            CalibrationMethod::Isotonic => {
                Self::Isotonic(isotonic(probabilities, positive, weights))
            }
        })
    }

    pub(super) fn apply(&self, p: f64) -> f64 {
        match self {
            Self::Sigmoid(curve) => curve.probability(log_odds(p)),
            Self::Isotonic(points) => {
                let next = points.partition_point(|point| point[0] < p);
                let ([x0, y0], [x1, y1]) =
                    (points[next.max(1) - 1], points[next.min(points.len() - 1)]);
                if x1 > x0 { y0 + (y1 - y0) * (p - x0) / (x1 - x0) } else { y1 }
            }
            Self::Threshold(threshold) => {
                let (yes, no) = (p * (1.0 - threshold), (1.0 - p) * threshold);
                yes / (yes + no)
            }
        }
    }

    pub(super) fn is_sound(&self) -> bool {
        match self {
            Self::Sigmoid(curve) => (curve.slope + curve.intercept).is_finite(),
            Self::Isotonic(points) => {
                !points.is_empty()
                    && points.is_sorted_by(|a, b| a[0] <= b[0])
                    && points.iter().all(|[x, y]| x.is_finite() && (0.0..=1.0).contains(y))
            }
            Self::Threshold(threshold) => *threshold > 0.0 && *threshold < 1.0,
        }
    }
}

/// The least-squares rising fit, by pooling neighbours that are out of order.
fn isotonic(probabilities: &[f64], positive: &[bool], weights: Option<&[f64]>) -> Vec<[f64; 2]> {
    struct Pool {
        ends: [f64; 2],
        hits: f64,
        weight: f64,
    }
    let mut pools: Vec<Pool> = Vec::new();
    for (p, [misses, hits]) in super::threshold::tally(positive, probabilities, weights) {
        let mut pool = Pool { ends: [p, p], hits, weight: misses + hits };
        while let Some(last) =
            pools.pop_if(|last| last.hits / last.weight >= pool.hits / pool.weight)
        {
            let (hits, weight) = (last.hits + pool.hits, last.weight + pool.weight);
            pool = Pool { ends: [last.ends[0], p], hits, weight };
        }
        pools.push(pool);
    }
    pools.iter().flat_map(|pool| pool.ends.map(|p| [p, pool.hits / pool.weight])).collect()
}
