//! The distances, and the one way of computing each that decides every answer.

use serde::{Deserialize, Serialize};
use wellfit_core::{Float, Result, check};

/// How far apart two rows are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Distance {
    /// `√Σ (aⱼ − bⱼ)²`.
    #[default]
    Euclidean,
    /// `Σ |aⱼ − bⱼ|`.
    Manhattan,
    /// `(Σ |aⱼ − bⱼ|ᵖ)^(1/p)`, for `p` from 1 to 16.
    Minkowski(f64),
    /// One less the cosine of the angle. A row of zeros is at 0 from another, and at 1 from the rest.
    Cosine,
}

/// Up to this many columns, terms are added in order, as the lanes of a tree's leaf add them.
pub(crate) const IN_ORDER: usize = 16;

impl Distance {
    pub(crate) fn check(self) -> Result<()> {
        // Higher powers of ordinary differences leave the range of `f64`.
        let p = self.power();
        check::setting((1.0..=16.0).contains(&p), "p", p, "from 1 to 16")
    }

    /// Searches compare sums of this power of the differences. Cosine uses rows of length 1.
    pub(crate) fn power(self) -> f64 {
        match self {
            Self::Euclidean | Self::Cosine => 2.0,
            Self::Manhattan => 1.0,
            Self::Minkowski(p) => p,
        }
    }

    /// The distance that a sum of powers stands for.
    pub(crate) fn of_sum(self, sum: f64) -> f64 {
        match self.power() {
            _ if self == Self::Cosine => sum / 2.0,
            2.0 => sum.sqrt(),
            1.0 => sum,
            p => sum.powf(p.recip()),
        }
    }

    /// A sum of powers a little above that of every distance up to `radius`.
    pub(crate) fn sum_above(self, radius: f64) -> f64 {
        let sum = if self == Self::Cosine { 2.0 * radius } else { radius.powf(self.power()) };
        sum * (1.0 + 1e-12)
    }
}

/// `|gap|ᵖ`.
#[inline(always)]
pub(crate) fn raised(gap: f64, power: f64) -> f64 {
    if power.fract() != 0.0 {
        return gap.abs().powf(power);
    }
    (1..power as u32).fold(gap.abs(), |product, _| product * gap.abs())
}

/// The sum of powers of the differences.
#[inline(always)]
pub(crate) fn sum_of_powers<T: Float>(query: &[f64], row: &[T], power: f64) -> f64 {
    match power {
        2.0 => sum_of(query, row, |gap| gap * gap),
        1.0 => sum_of(query, row, f64::abs),
        _ => sum_of(query, row, |gap| raised(gap, power)),
    }
}

#[inline(always)]
fn sum_of<T: Float>(query: &[f64], row: &[T], term: impl Fn(f64) -> f64) -> f64 {
    let whole = if query.len() > IN_ORDER { query.len() - query.len() % IN_ORDER } else { 0 };
    let mut sum = 0.0;
    if whole > 0 {
        let mut lanes = [0.0; IN_ORDER];
        let steps = query.as_chunks::<IN_ORDER>().0.iter().zip(row.as_chunks::<IN_ORDER>().0);
        for (query, row) in steps {
            for lane in 0..IN_ORDER {
                lanes[lane] += term(query[lane] - row[lane].as_f64());
            }
        }
        sum = lanes.iter().sum();
    }
    for (query, value) in query[whole..].iter().zip(&row[whole..]) {
        sum += term(query - value.as_f64());
    }
    sum
}
