//! Statistics and maps of each column. NaN is a missing value, and is passed over.

use std::ops::Range;

use wellfit_core::{
    AnyFrame, AnyMatrix, AnyView, Float, Frame, Layout, Result, Schema, View, with_view,
};

use crate::pack::anchors;
use crate::parallel::Chunks;
use crate::{sparse, vectorized};

/// The weighted mean and spread of the values of one column.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Moments {
    /// The total weight of the values present.
    pub weight: f64,
    /// Their mean; 0 if there are none, and not finite if one of them is infinite.
    pub mean: f64,
    /// The weighted sum of their squared distances from the mean.
    pub scatter: f64,
}

impl Moments {
    /// The moments of both sets of values together (Chan, Golub and LeVeque, 1979).
    pub fn merge(self, other: Self) -> Self {
        if self.weight == 0.0 || other.weight == 0.0 {
            return if self.weight == 0.0 { other } else { self };
        }
        let weight = self.weight + other.weight;
        let (gap, share) = (other.mean - self.mean, other.weight / weight);
        let scatter = self.scatter + other.scatter + gap * gap * self.weight * share;
        Self { weight, mean: self.mean + gap * share, scatter }
    }
}

/// The moments of each column over all processes, given this one's.
pub fn gather_moments(
    own: Vec<Moments>,
    collective: &dyn wellfit_core::Collective,
) -> Result<Vec<Moments>> {
    let all =
        collective.gather(own.iter().flat_map(|m| [m.weight, m.mean, m.scatter]).collect())?;
    let of = |part: &Vec<f64>, col: usize| Moments {
        weight: part[3 * col],
        mean: part[3 * col + 1],
        scatter: part[3 * col + 2],
    };
    Ok((0..own.len())
        .filter_map(|col| all.iter().map(|part| of(part, col)).reduce(Moments::merge))
        .collect())
}

/// The moments of each column, in one pass on ordinary data.
pub fn column_moments<'a>(x: impl Into<AnyMatrix<'a>>, weights: Option<&[f64]>) -> Vec<Moments> {
    match x.into() {
        AnyMatrix::Dense(x) => dense_moments(x, weights),
        x => sparse::moments(x, weights),
    }
}

fn dense_moments(x: AnyView<'_>, weights: Option<&[f64]>) -> Vec<Moments> {
    let around = |shift: &[f64]| -> (Vec<Moments>, bool) {
        let update = |[total, first, second]: State, value: f64, weight: f64, shift: f64| {
            let present = !value.is_nan() & (weight > 0.0);
            let (gap, weight) = if present { (value - shift, weight) } else { (0.0, 0.0) };
            [total + weight, first + weight * gap, second + weight * gap * gap]
        };
        let add = |a: State, b: State| [a[0] + b[0], a[1] + b[1], a[2] + b[2]];
        let sums = with_view!(x, x => fold_columns(x, weights, shift, [0.0; 3], update, add));
        let mut cancelled = false;
        let moments = sums.iter().zip(shift).map(|(&[weight, first, second], shift)| {
            if weight == 0.0 {
                return Moments::default();
            }
            let scatter = second - first * (first / weight);
            cancelled |= scatter < 1e-3 * second;
            let scatter = if scatter < 0.0 { 0.0 } else { scatter };
            Moments { weight, mean: shift + first / weight, scatter }
        });
        (moments.collect(), cancelled)
    };
    let shift: Vec<f64> = anchors(x, weights).iter().map(|anchor| anchor.median).collect();
    match around(&shift) {
        (rough, true) => around(&rough.iter().map(|m| m.mean).collect::<Vec<_>>()).0,
        (moments, false) => moments,
    }
}

/// The least and greatest value of each column, among rows of positive weight.
/// A column without values gets `(∞, −∞)`.
pub fn column_ranges<'a>(x: impl Into<AnyMatrix<'a>>, weights: Option<&[f64]>) -> Vec<(f64, f64)> {
    match x.into() {
        AnyMatrix::Dense(x) => dense_ranges(x, weights),
        x => sparse::ranges(x, weights),
    }
}

fn dense_ranges(x: AnyView<'_>, weights: Option<&[f64]>) -> Vec<(f64, f64)> {
    let merge = |a: State, b: State| {
        [if b[0] < a[0] { b[0] } else { a[0] }, if b[1] > a[1] { b[1] } else { a[1] }, 0.0]
    };
    let update = |state: State, value: f64, weight: f64, _: f64| {
        merge(state, [if weight > 0.0 { value } else { f64::NAN }; 3])
    };
    let (empty, unused) = ([f64::INFINITY, f64::NEG_INFINITY, 0.0], vec![0.0; x.n_cols()]);
    let states = with_view!(x, x => fold_columns(x, weights, &unused, empty, update, merge));
    states.iter().map(|state| (state[0], state[1])).collect()
}

type State = [f64; 3];

/// Folds `update(state, value, weight, parameter)` down each column, in either layout.
fn fold_columns<F: Float>(
    x: View<'_, F>,
    weights: Option<&[f64]>,
    parameters: &[f64],
    empty: State,
    update: impl Fn(State, f64, f64, f64) -> State + Sync,
    merge: impl Fn(State, State) -> State + Sync,
) -> Vec<State> {
    const LANES: usize = 32;
    let chunk = |rows: Range<usize>| {
        let (x, weights) = (x.rows(rows.clone()), weights.map(|weights| &weights[rows]));
        let mut buffer = Vec::new();
        vectorized(
            #[inline(always)]
            || {
                if x.layout() == Layout::RowMajor {
                    let [mut a, mut b, mut c] = empty.map(|value| vec![value; x.n_cols()]);
                    for row in 0..x.n_rows() {
                        let weight = weights.map_or(1.0, |weights| weights[row]);
                        let inputs = x.read_row(row, &mut buffer).iter().zip(parameters);
                        let inputs = inputs.map(|(value, &p)| (value.as_f64(), weight, p));
                        advance([&mut a, &mut b, &mut c], inputs, &update);
                    }
                    return (0..x.n_cols()).map(|col| [a[col], b[col], c[col]]).collect();
                }
                let mut states = Vec::with_capacity(x.n_cols());
                for (col, &p) in parameters.iter().enumerate() {
                    let [mut a, mut b, mut c] = empty.map(|value| [value; LANES]);
                    let (whole, rest) =
                        x.transposed().read_row(col, &mut buffer).as_chunks::<LANES>();
                    for (step, values) in whole.iter().enumerate() {
                        let weights =
                            weights.map_or(&[1.0; LANES][..], |w| &w[step * LANES..][..LANES]);
                        let inputs = values.iter().zip(weights).map(|(v, &w)| (v.as_f64(), w, p));
                        advance([&mut a, &mut b, &mut c], inputs, &update);
                    }
                    let mut state = (0..LANES).fold(empty, |all, i| merge(all, [a[i], b[i], c[i]]));
                    for (row, value) in (whole.len() * LANES..).zip(rest) {
                        state = update(state, value.as_f64(), weights.map_or(1.0, |w| w[row]), p);
                    }
                    states.push(state);
                }
                states
            },
        )
    };
    let merge_all =
        |a: Vec<State>, b: Vec<State>| a.into_iter().zip(b).map(|(a, b)| merge(a, b)).collect();
    Chunks::at_most(x.n_rows(), x.n_cols(), x.n_rows() / 1024).reduce(chunk, merge_all)
}

#[inline(always)]
fn advance(
    [a, b, c]: [&mut [f64]; 3],
    inputs: impl Iterator<Item = (f64, f64, f64)>,
    update: &impl Fn(State, f64, f64, f64) -> State,
) {
    for (((a, b), c), (value, weight, parameter)) in a.iter_mut().zip(b).zip(c).zip(inputs) {
        [*a, *b, *c] = update([*a, *b, *c], value, weight, parameter);
    }
}

/// A frame of `map(value, a[col], b[col])`, in the layout and float type of `x`.
///
/// It is an error if a result is infinite; `schema` then names the column.
pub fn map_columns(
    x: AnyView<'_>,
    schema: Schema,
    [a, b]: [&[f64]; 2],
    map: impl Fn(f64, f64, f64) -> f64 + Sync,
) -> Result<AnyFrame> {
    with_view!(x, view => {
        let (values, bounded) = map_view(view, a, b, &map);
        if !bounded {
            return Err(schema.blame(x, true));
        }
        Ok(Frame::dense(values, view.n_rows(), view.layout(), schema)?.into())
    })
}

fn map_view<F: Float>(
    x: View<'_, F>,
    a: &[f64],
    b: &[f64],
    map: &(impl Fn(f64, f64, f64) -> f64 + Sync),
) -> (Vec<F>, bool) {
    let mut values = vec![F::of(0.0); x.n_rows() * x.n_cols()];
    let (layout, lines) = (x.layout(), x.lines(x.layout()));
    let fill = |indices: Range<usize>, out: &mut [F]| {
        let (mut buffer, mut bounded) = (Vec::new(), true);
        vectorized(
            #[inline(always)]
            || {
                for (index, out) in indices.zip(out.chunks_exact_mut(lines.n_cols())) {
                    let cells = out.iter_mut().zip(lines.read_row(index, &mut buffer));
                    let mut set = |(out, value): (&mut F, &F), a: f64, b: f64| {
                        *out = F::of(map(value.as_f64(), a, b));
                        bounded &= !out.as_f64().is_infinite();
                    };
                    if layout == Layout::RowMajor {
                        for (cell, (&a, &b)) in cells.zip(a.iter().zip(b)) {
                            set(cell, a, b);
                        }
                    } else {
                        let (a, b) = (a[index], b[index]);
                        for cell in cells {
                            set(cell, a, b);
                        }
                    }
                }
                bounded
            },
        )
    };
    let bounded = Chunks::new(lines.n_rows(), lines.n_cols()).fill_rows(&mut values, fill);
    (values, bounded)
}
