//! What every kernel model is: `fₒ(x) = Σ βₒᵢ · K(xᵢ, x) + bₒ` for each output `o`.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Features, Float, Frame, Limits, Result, Schema, Scratch, View, check};
use wellfit_core_linalg::parallel::{self, Chunks, blocks};
use wellfit_core_linalg::tiles::{FIRST_ROWS, PANEL};

use crate::kernel::{Block, Evaluator, Kernel, KernelRef, Left, Number, Points, Source, Space};

/// A run of support vectors that feed the same outputs, as those of one class do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub(crate) len: usize,
    pub(crate) outputs: Vec<usize>,
    /// `len` coefficients for each output.
    pub(crate) coefs: Vec<f64>,
}

impl Group {
    /// Support vectors that feed every output.
    pub(crate) fn whole(len: usize, outputs: usize, coefs: Vec<f64>) -> Self {
        Self { len, outputs: (0..outputs).collect(), coefs }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Expansion {
    pub(crate) inputs: Schema,
    pub(crate) space: Space,
    /// The support vectors as they came in; none for a precomputed kernel.
    points: Points<f64>,
    /// The training row of each.
    pub(crate) rows: Vec<usize>,
    groups: Vec<Group>,
    /// For rows less the space's shift.
    intercepts: Vec<f64>,
    /// A loaded model builds this again on first use.
    #[serde(skip)]
    plan: Arc<OnceLock<Plan>>,
}

impl PartialEq for Expansion {
    fn eq(&self, other: &Self) -> bool {
        (&self.inputs, &self.space, &self.points) == (&other.inputs, &other.space, &other.points)
            && (&self.rows, &self.groups, &self.intercepts)
                == (&other.rows, &other.groups, &other.intercepts)
    }
}

/// One block of support vectors, with its coefficients.
#[derive(Debug)]
struct Segment<T> {
    block: Block<T>,
    outputs: Vec<usize>,
    coefs: Vec<T>,
}

#[derive(Debug)]
enum Plan {
    F32(Vec<Segment<f32>>),
    F64(Vec<Segment<f64>>),
}

macro_rules! with_segments {
    ($plan:expr, $segments:ident => $body:expr) => {
        match $plan {
            Plan::F32($segments) => $body,
            Plan::F64($segments) => $body,
        }
    };
}

impl Expansion {
    pub(crate) fn new(
        inputs: Schema,
        space: Space,
        points: Points<f64>,
        rows: Vec<usize>,
        groups: Vec<Group>,
        intercepts: Vec<f64>,
    ) -> Self {
        Self { inputs, space, points, rows, groups, intercepts, plan: Arc::default() }
    }

    /// Packs the support vectors now, so that the first prediction does not.
    pub(crate) fn ready(self, kernel: KernelRef<'_>) -> Self {
        self.plan(Evaluator { space: &self.space, kernel });
        self
    }

    pub(crate) fn n_outputs(&self) -> usize {
        self.intercepts.len()
    }

    pub(crate) fn support_vectors(&self) -> Option<Frame<f64>> {
        (!self.space.is_precomputed()).then(|| self.points.to_frame(self.inputs.clone()))
    }

    /// Visits each coefficient that is not 0, with its output and its support vector.
    fn each_coefficient(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let mut first = 0;
        for group in &self.groups {
            for (&output, coefs) in group.outputs.iter().zip(group.coefs.chunks(group.len.max(1))) {
                let used = coefs.iter().enumerate().filter(|coef| *coef.1 != 0.0);
                used.for_each(|(at, &coef)| visit(output, first + at, coef));
            }
            first += group.len;
        }
    }

    pub(crate) fn coefficients(&self) -> DMatrix<f64> {
        let mut all = DMatrix::zeros(self.n_outputs(), self.rows.len());
        self.each_coefficient(|output, vector, coef| all[(output, vector)] = coef);
        all
    }

    /// For a linear kernel, the weights of each output as a column.
    pub(crate) fn weight_columns(&self) -> Option<DMatrix<f64>> {
        (self.space.kernel == Some(Kernel::Linear)).then(|| {
            let (mut weights, source) =
                (DMatrix::zeros(self.inputs.len(), self.n_outputs()), self.points.source());
            let shift = |col: usize| self.space.shift.as_ref().map_or(0.0, |shift| shift[col]);
            self.each_coefficient(|output, vector, coef| {
                source.each(vector, |col, value| {
                    weights[(col, output)] += coef * (value - shift(col))
                });
            });
            weights
        })
    }

    /// The intercepts for rows as they come in.
    pub(crate) fn intercepts(&self) -> Vec<f64> {
        let mut intercepts = self.intercepts.clone();
        if let Some(shift) = &self.space.shift
            && let Some(weights) = self.weight_columns()
        {
            for (intercept, weights) in intercepts.iter_mut().zip(weights.column_iter()) {
                *intercept -= weights.iter().zip(shift).map(|(w, s)| w * s).sum::<f64>();
            }
        }
        intercepts
    }

    fn plan(&self, evaluator: Evaluator<'_>) -> &Plan {
        self.plan.get().unwrap_or_else(|| {
            // Building inside the cell could deadlock: a waiting thread may take up another batch.
            let built = if self.space.single {
                Plan::F32(self.segments(evaluator))
            } else {
                Plan::F64(self.segments(evaluator))
            };
            self.plan.get_or_init(|| built)
        })
    }

    fn segments<T: Number>(&self, evaluator: Evaluator<'_>) -> Vec<Segment<T>> {
        let shift = self.space.shift.as_deref();
        let shorter = shift.is_some() && self.n_outputs() <= self.rows.len();
        if let Some(weights) = shorter.then(|| self.weight_columns()).flatten() {
            // The weights of a linear model stand in for all of its support vectors.
            let points =
                Points::dense(weights.iter().map(|&w| T::of(w)).collect(), weights.nrows());
            let segment = |outputs: std::ops::Range<usize>| Segment {
                block: evaluator.pack(&points, &Vec::from_iter(outputs.clone().map(|o| o as u32))),
                coefs: DMatrix::<T>::identity(outputs.len(), outputs.len()).data.into(),
                outputs: outputs.collect(),
            };
            return blocks(0..self.n_outputs(), PANEL).map(segment).collect();
        }
        let (mut runs, mut first) = (Vec::new(), 0);
        for group in &self.groups {
            runs.extend(blocks(0..group.len, evaluator.block_len()).map(|run| (group, first, run)));
            first += group.len;
        }
        parallel::map(runs.len(), 16 * evaluator.block_len() * evaluator.work(), |at| {
            let (group, first, run) = &runs[at];
            let vectors = first + run.start..first + run.end;
            let block = if self.space.is_precomputed() {
                Block::Columns(self.rows[vectors].iter().map(|&row| row as u32).collect())
            } else {
                let points =
                    Points::read(&self.points.source(), vectors, shift).expect("finite rows");
                evaluator.pack(&points, &Vec::from_iter(0..run.len() as u32))
            };
            let coefs = group.coefs.chunks(group.len).flat_map(|coefs| &coefs[run.clone()]);
            Segment {
                block,
                outputs: group.outputs.clone(),
                coefs: coefs.map(|&c| T::of(c)).collect(),
            }
        })
    }

    /// One row for each row of `x`, and one column for each output.
    pub(crate) fn values<X: Features + ?Sized>(
        &self,
        kernel: KernelRef<'_>,
        x: &X,
    ) -> Result<DMatrix<f64>> {
        self.values_of(kernel, &Source::new(&x.features_like(&self.inputs)?)?)
    }

    pub(crate) fn values_of(&self, kernel: KernelRef<'_>, x: &Source<'_>) -> Result<DMatrix<f64>> {
        let (n, evaluator) = (x.n_rows(), Evaluator { space: &self.space, kernel });
        Limits::default().check_matrix::<f64>("the outputs", n, self.n_outputs())?;
        let mut values = vec![0.0; n * self.n_outputs()];
        let chunks = Chunks::at_most(n, (1 + self.rows.len()) * evaluator.work(), n / 16);
        let finite = with_segments!(self.plan(evaluator), segments => {
            chunks.fill_columns(&mut values, |rows, columns| {
                columns.iter_mut().zip(&self.intercepts).for_each(|(column, &b)| column.fill(b));
                let mut buffer = Vec::new();
                blocks(rows.clone(), evaluator.height()).all(|part| {
                    let (start, count) = (part.start - rows.start, part.len());
                    let points = Points::read(x, part, self.space.shift.as_deref());
                    points.is_some_and(|points| {
                        accumulate(evaluator, segments, points.left(), count, &mut buffer, |output, terms| {
                            let sums = columns[output][start..].iter_mut();
                            sums.zip(terms).for_each(|(sum, term)| *sum += term.as_f64());
                        });
                        true
                    })
                }) && columns.iter().all(|column| column.iter().all(|value| value.is_finite()))
            })
        });
        if finite {
            Ok(DMatrix::from_vec(n, self.n_outputs(), values))
        } else {
            Err(x.blame(&self.inputs))
        }
    }

    /// Appends one row's outputs to `out`, without allocating.
    pub(crate) fn push_row<F: Float>(
        &self,
        kernel: KernelRef<'_>,
        row: &[F],
        out: &mut Vec<f64>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        check::same_len("columns", self.inputs.len(), row.len())?;
        let (row, start) = (Source::Dense(View::row_major(row, row.len())?.erase()), out.len());
        out.extend_from_slice(&self.intercepts);
        if self.add_row(kernel, &row, &mut out[start..], scratch) {
            return Ok(());
        }
        out.truncate(start);
        Err(row.blame(&self.inputs))
    }

    fn add_row(
        &self,
        kernel: KernelRef<'_>,
        row: &Source<'_>,
        out: &mut [f64],
        scratch: &mut Scratch,
    ) -> bool {
        let (evaluator, mut finite) = (Evaluator { space: &self.space, kernel }, true);
        with_segments!(self.plan(evaluator), segments => scratch.with(|values, scratch| {
            row.each(0, |col, value| {
                finite &= value.is_finite();
                values.push(Float::of(value - self.space.shift.as_ref().map_or(0.0, |shift| shift[col])));
            });
            scratch.with(|buffer, _| {
                accumulate(evaluator, segments, Left::dense(values, values.len()), 1, buffer, |output, terms| {
                    out[output] += terms[0].as_f64();
                });
            });
        }));
        finite && out.iter().all(|value| value.is_finite())
    }

    /// The only output of one row.
    pub(crate) fn value_of_row<F: Float>(
        &self,
        kernel: KernelRef<'_>,
        row: &[F],
        scratch: &mut Scratch,
    ) -> Result<f64> {
        scratch.with(|out, scratch| self.push_row(kernel, row, out, scratch).map(|()| out[0]))
    }

    pub(crate) fn validate(&self, kernel: KernelRef<'_>, outputs: usize) -> Result<()> {
        let (cols, finite) =
            (self.inputs.len(), |values: &[f64]| values.iter().all(|v| v.is_finite()));
        self.space.validate(kernel, cols)?;
        if self.space.is_precomputed() {
            check::invariant(
                self.rows.iter().all(|&row| row < cols),
                "a support row is out of range",
            )?;
        } else {
            self.points.validate(self.rows.len(), cols, self.space.shift.is_none())?;
        }
        let sound = |group: &Group| {
            group.len.checked_mul(group.outputs.len()) == Some(group.coefs.len())
                && group.outputs.iter().all(|&output| output < outputs)
                && finite(&group.coefs)
        };
        let total = self.groups.iter().try_fold(0_usize, |sum, group| sum.checked_add(group.len));
        let shaped =
            total == Some(self.rows.len()) && self.intercepts.len() == outputs && outputs > 0;
        let sound = shaped && self.groups.iter().all(sound) && finite(&self.intercepts);
        check::invariant(sound, "its coefficients are misshapen or not finite")
    }
}

/// Hands `add` each segment's terms of each output, for the first `count` rows of `left`.
fn accumulate<T: Number>(
    evaluator: Evaluator<'_>,
    segments: &[Segment<T>],
    left: Left<'_, T>,
    count: usize,
    buffer: &mut Vec<T>,
    mut add: impl FnMut(usize, &[T]),
) {
    for Segment { block, outputs, coefs } in segments {
        let (stride, size) = (block.stride(), count * outputs.len());
        buffer.resize(buffer.len().max(count * stride + size + 16), T::of(0.0));
        let start = buffer.as_ptr().align_offset(64).min(16);
        let (tile, terms) = buffer[start..].split_at_mut(count * stride);
        evaluator.tile(left, &FIRST_ROWS[..count], block, tile);
        T::multiply(View::padded(tile, count, block.len(), stride), coefs, &mut terms[..size]);
        outputs.iter().zip(terms.chunks(count)).for_each(|(&output, terms)| add(output, terms));
    }
}
