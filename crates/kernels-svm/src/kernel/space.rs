//! A kernel made ready for one data set: its gamma, and the arithmetic that is safe there.

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, Schema, check};
use wellfit_core_linalg::parallel::{Chunks, blocks};
use wellfit_core_linalg::{Moments, Real, column_moments};

use super::{Amount, Kernel, KernelRef, Source};

/// From this many columns on, squared distances are much quicker from products.
const WIDE: usize = 33;

/// What a method allows.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Needs {
    /// Its coefficients sum to 0, so moving the origin does not change a linear kernel's model.
    pub(crate) balanced: bool,
    /// Kernel values with the precision of `f32` are enough.
    pub(crate) rough: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Space {
    /// With an absolute gamma; `None` stands for the user's own.
    pub(crate) kernel: Option<Kernel>,
    /// What is taken from each dense row. Without it, rows stay compressed.
    pub(crate) shift: Option<Vec<f64>>,
    /// Whether squared distances may come from products.
    pub(super) expanded: bool,
    /// Whether `f32` is accurate enough.
    pub(crate) single: bool,
}

/// The moments of the columns; for sparse data, of those that are `used`, which come first.
fn moments(source: &Source<'_>, weights: Option<&[f64]>) -> (Vec<usize>, Vec<Moments>) {
    let indices = match source {
        Source::Dense(x) => return ((0..x.n_cols()).collect(), column_moments(*x, weights)),
        Source::Sparse { indices, .. } => indices,
    };
    // Hashed features can have far more columns than values.
    let used = if source.n_cols() <= indices.len() {
        (0..source.n_cols()).collect()
    } else {
        let mut used = indices.to_vec();
        used.sort_unstable();
        used.dedup();
        used
    };
    let (mut all, mut total) = (vec![Moments::default(); used.len()], 0.0);
    for row in 0..source.n_rows() {
        let weight = weights.map_or(1.0, |weights| weights[row]);
        total += weight;
        source.each(row, |col, mean| {
            let at = if used.len() == source.n_cols() {
                col
            } else {
                used.partition_point(|&c| c < col)
            };
            all[at] = all[at].merge(Moments { weight, mean, scatter: 0.0 });
        });
    }
    let zeros = |stored: Moments| Moments {
        weight: (total - stored.weight).max(0.0),
        ..Moments::default()
    };
    (used, all.into_iter().map(|stored| stored.merge(zeros(stored))).collect())
}

impl Space {
    pub(crate) fn new(
        kernel: KernelRef<'_>,
        source: &Source<'_>,
        schema: &Schema,
        weights: Option<&[f64]>,
        needs: Needs,
    ) -> Result<Self> {
        let (n, cols) = (source.n_rows(), source.n_cols());
        let plain =
            |kernel| Self { kernel, shift: Some(vec![0.0; cols]), expanded: false, single: false };
        let mut kernel = match kernel {
            KernelRef::Own(_) => return Ok(plain(None)),
            KernelRef::BuiltIn(Kernel::Precomputed) => return Ok(plain(Some(Kernel::Precomputed))),
            KernelRef::BuiltIn(kernel) => kernel,
        };
        kernel.check()?;
        let (used, moments) = moments(source, weights);
        let spread = |m: &Moments| match kernel {
            Kernel::Rbf { .. } => m.scatter / m.weight,
            Kernel::Laplacian { .. } => (m.scatter / m.weight).sqrt(),
            _ => m.scatter / m.weight + m.mean * m.mean,
        };
        let spread: f64 = moments.iter().map(spread).sum();
        let scale = if spread > 0.0 { spread.recip() } else { 1.0 };
        let gamma = kernel.gamma().map_or(1.0, |gamma| gamma.at(scale));
        if !(spread.is_finite() && gamma.is_finite() && gamma > 0.0) {
            return Err(source.blame(schema));
        }
        if let Some(own) = kernel.gamma_mut() {
            *own = Amount::Absolute(gamma);
        }
        // Dense tiles are so much quicker that they win until most of the values are 0.
        if matches!(source, Source::Sparse { values, .. } if values.len() as f64 * 10.0 < n as f64 * cols as f64)
        {
            return Ok(Self { kernel: Some(kernel), shift: None, expanded: false, single: false });
        }
        let mut shift = vec![0.0; cols];
        if kernel.is_radial() || (kernel == Kernel::Linear && needs.balanced) {
            used.iter().zip(&moments).for_each(|(&col, moments)| shift[col] = moments.mean);
        }
        let (mut expanded, mut single) = (false, false);
        if kernel.is_radial() && (needs.rough || cols >= WIDE) {
            // Rounding a row moves the exponent by ε times the root of this reach, and expanding a
            // square by ε times the reach itself.
            let squared = matches!(kernel, Kernel::Rbf { .. });
            let reach = gamma * largest_norm(source, &shift, weights, squared);
            single = needs.rough
                && (1e-20..1e20).contains(&gamma)
                && reach <= if squared { 1024.0 } else { 32.0 };
            expanded = squared && cols >= WIDE && reach <= if single { 32.0 } else { 1e5 };
        }
        Ok(Self { kernel: Some(kernel), shift: Some(shift), expanded, single })
    }

    pub(crate) fn with_precision(&self, single: bool) -> Self {
        Self { single, ..self.clone() }
    }

    pub(crate) fn is_precomputed(&self) -> bool {
        self.kernel == Some(Kernel::Precomputed)
    }

    pub(crate) fn validate(&self, kernel: KernelRef<'_>, cols: usize) -> Result<()> {
        let known = match (self.kernel, kernel) {
            (Some(kernel), KernelRef::BuiltIn(_)) => kernel.check().is_ok(),
            (None, KernelRef::Own(_)) => true,
            _ => false,
        };
        let shaped = match &self.shift {
            Some(shift) => shift.len() == cols && shift.iter().all(|value| value.is_finite()),
            None => self.kernel.is_some() && !self.is_precomputed(),
        };
        check::invariant(known && shaped && cols > 0, "its kernel does not match its columns")
    }
}

/// The largest squared Euclidean, or else Manhattan, norm of a shifted row that counts.
fn largest_norm(source: &Source<'_>, shift: &[f64], weights: Option<&[f64]>, squared: bool) -> f64 {
    const STRIP: usize = 64;
    let chunk = |rows| {
        let (mut buffer, mut largest) = (vec![0.0; STRIP * shift.len()], 0.0_f64);
        for rows in blocks(rows, STRIP) {
            let buffer = &mut buffer[..rows.len() * shift.len()];
            source.read::<f64>(rows.start, shift, buffer);
            for (row, values) in rows.zip(buffer.chunks(shift.len())) {
                if weights.is_none_or(|weights| weights[row] > 0.0) {
                    let norm = if squared {
                        f64::dot(values, values)
                    } else {
                        values.iter().map(|v| v.abs()).sum()
                    };
                    largest = largest.max(norm);
                }
            }
        }
        largest
    };
    Chunks::new(source.n_rows(), shift.len()).reduce(chunk, f64::max)
}
