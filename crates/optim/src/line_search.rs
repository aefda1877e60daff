//! Finding how far to go along a descent direction.

use wellfit_core::Result;
use wellfit_core_linalg::Real;

use crate::Objective;

/// A point with its value and gradient. The value is NaN if either is not finite.
pub(crate) struct Point {
    pub(crate) x: Vec<f64>,
    pub(crate) value: f64,
    pub(crate) gradient: Vec<f64>,
}

impl Point {
    pub(crate) fn at(x: Vec<f64>, objective: &mut dyn Objective) -> Result<Self> {
        let mut gradient = vec![0.0; x.len()];
        let value = objective.evaluate(&x, &mut gradient)?;
        let finite = gradient.iter().fold(value.is_finite(), |all, slope| all & slope.is_finite());
        Ok(Self { x, value: if finite { value } else { f64::NAN }, gradient })
    }
}

/// A point along `direction` that meets the Wolfe conditions, or failing that a lower one.
pub(crate) fn search(
    objective: &mut dyn Objective,
    from: &Point,
    direction: &[f64],
    mut length: f64,
) -> Result<Option<Point>> {
    let slope = f64::dot(&from.gradient, direction);
    let (mut short, mut long, mut lower) = (0.0, f64::INFINITY, None);
    for _ in 0..60 {
        let mut x = from.x.clone();
        f64::add_scaled(&mut x, length, direction);
        let point = Point::at(x, objective)?;
        let (rise, new_slope) = (point.value - from.value, f64::dot(&point.gradient, direction));
        // Near the minimum the values differ by less than their rounding, but the slopes still
        // tell (Hager and Zhang, 2005).
        let level = rise <= 1e-6 * from.value.abs() && new_slope.abs() <= -0.9 * slope;
        let descends = rise <= 1e-4 * length * slope && rise < 0.0;
        if level || (descends && new_slope >= 0.9 * slope) {
            return Ok(Some(point));
        } else if descends {
            (short, lower) = (length, Some(point));
        } else {
            long = length;
        }
        length = if long.is_infinite() {
            4.0 * length
        } else if short == 0.0 {
            // The lowest point of the parabola through both values and the first slope.
            let vertex = -slope * length * length / (2.0 * (rise - slope * length));
            vertex.max(0.1 * length).min(0.5 * length)
        } else {
            0.5 * (short + long)
        };
    }
    Ok(lower)
}
