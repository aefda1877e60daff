//! One array of a data set, kept as it came and widened a batch at a time.

use std::borrow::Cow;

use half::f16;
use half::slice::HalfFloatSliceExt;
use serde::{Deserialize, Serialize};
use wellfit_core::{AnyMatrix, AnyView, Float, Layout, Result, View, with_view};
use wellfit_core_linalg::parallel::blocks;
use wellfit_core_linalg::prefetch;

use crate::parallel::Shards;
use crate::{Pool, Scalar, Shape, Tensor, kernel};

/// The numbers of a [`Field`].
#[derive(Clone, Debug)]
pub enum Values<'a> {
    Bytes(Cow<'a, [u8]>),
    Halves(Cow<'a, [f16]>),
    Singles(Cow<'a, [f32]>),
    Doubles(Cow<'a, [f64]>),
    Matrix(AnyMatrix<'a>),
}

macro_rules! values_from {
    ($($variant:ident: $number:ty),*) => {$(
        impl<'a> From<&'a [$number]> for Values<'a> {
            fn from(values: &'a [$number]) -> Self {
                Self::$variant(values.into())
            }
        }

        impl<'a> From<&'a Vec<$number>> for Values<'a> {
            fn from(values: &'a Vec<$number>) -> Self {
                Self::$variant(values.into())
            }
        }

        impl From<Vec<$number>> for Values<'_> {
            fn from(values: Vec<$number>) -> Self {
                Self::$variant(values.into())
            }
        }
    )*};
}

values_from!(Bytes: u8, Halves: f16, Singles: f32, Doubles: f64);

/// `(value − shift) · scale` for each value of a sample, worked out in `f64`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scaling {
    pub(crate) shift: Vec<f64>,
    pub(crate) scale: Vec<f64>,
}

impl Scaling {
    pub(crate) fn uniform(len: usize, shift: f64, scale: f64) -> Self {
        Self { shift: vec![shift; len], scale: vec![scale; len] }
    }

    #[inline(always)]
    fn apply<V: Copy + Into<f64>, T: Scalar>(&self, first: usize, values: &[V], out: &mut [T]) {
        let own = self.shift[first..].iter().zip(&self.scale[first..]);
        for ((out, &value), (shift, scale)) in out.iter_mut().zip(values).zip(own) {
            *out = T::of((value.into() - shift) * scale);
        }
    }

    /// Writes a range of the rows of `x` to `out`.
    pub(crate) fn read<T: Scalar>(
        &self,
        x: AnyMatrix<'_>,
        rows: std::ops::Range<usize>,
        out: &mut [T],
    ) {
        gather(
            &Values::Matrix(x),
            self,
            Picks::From(rows.start),
            &mut out[..rows.len() * self.shift.len()],
        );
    }
}

#[derive(Clone, Copy)]
enum Picks<'a> {
    From(usize),
    List(&'a [usize]),
}

kernel! {
    fn gather<T>(values: &Values<'_>, scaling: &Scaling, picks: Picks<'_>, out: &mut [T]) {
        let width = scaling.shift.len();
        for (at, out) in out.chunks_exact_mut(width).enumerate() {
            let (row, next) = match picks {
                Picks::From(first) => (first + at, None),
                Picks::List(rows) => (rows[at], rows.get(at + 2)),
            };
            let run = row * width..(row + 1) * width;
            match values {
                Values::Bytes(values) => scaling.apply(0, &values[run], out),
                Values::Singles(values) => scaling.apply(0, &values[run], out),
                Values::Doubles(values) => scaling.apply(0, &values[run], out),
                Values::Halves(values) => {
                    let (halves, mut singles) = (&values[run], [0.0_f32; 256]);
                    for part in blocks(0..width, singles.len()) {
                        halves[part.clone()].convert_to_f32_slice(&mut singles[..part.len()]);
                        scaling.apply(part.start, &singles, &mut out[part]);
                    }
                }
                Values::Matrix(AnyMatrix::Dense(x)) => with_view!(x, x => match x.row(row) {
                    Some(values) => {
                        let ahead = next.and_then(|&next| x.row(next)).unwrap_or_default();
                        ahead.chunks(64 / size_of_val(&values[0])).for_each(|line| prefetch(line.as_ptr()));
                        scaling.apply(0, values, out);
                    }
                    None => (0..width).for_each(|col| scaling.apply(col, &[x.get(row, col)], &mut out[col..])),
                }),
                Values::Matrix(x) => {
                    scaling.shift.iter().zip(&scaling.scale).zip(&mut *out).for_each(|((shift, scale), out)| *out = (-shift * scale) as T);
                    x.each_in_row(row, |col, value| scaling.apply(col, &[value], &mut out[col..]));
                }
            }
        }
    }
}

/// The inputs, the targets or the weights of a data set: an array with one entry for each sample.
#[derive(Clone, Debug)]
pub struct Field<'a> {
    values: Values<'a>,
    sample: Shape,
    pub(crate) scaling: Scaling,
}

impl<'a> Field<'a> {
    /// Samples of this shape, one after another, in a slice or `Vec` of `u8`, [`f16`](struct@f16),
    /// `f32` or `f64`. The shape of single numbers is `[]`.
    pub fn new(values: impl Into<Values<'a>>, sample: impl Into<Shape>) -> Self {
        let sample = sample.into();
        Self { values: values.into(), sample, scaling: Scaling::uniform(sample.size(), 0.0, 1.0) }
    }

    /// The rows of a dense or sparse matrix. One that is stored by columns is copied into rows.
    pub fn matrix(x: impl Into<AnyMatrix<'a>>) -> Self {
        fn by_rows<F: Float>(x: View<'_, F>) -> Vec<F> {
            let (cols, mut values) = (x.n_cols(), vec![F::of(0.0); x.n_rows() * x.n_cols()]);
            Shards::new(x.n_rows(), 4 * cols).fill([&mut values], |rows, [out]| {
                for (rows, out) in blocks(rows, 16).zip(out.chunks_mut(16 * cols)) {
                    for col in 0..cols {
                        rows.clone()
                            .enumerate()
                            .for_each(|(at, row)| out[at * cols + col] = x.get(row, col));
                    }
                }
            });
            values
        }
        let x = x.into();
        let values = match x {
            AnyMatrix::Dense(view)
                if x.n_cols() > 1 && with_view!(view, x => x.layout()) == Layout::ColumnMajor =>
            {
                match view {
                    AnyView::F32(x) => by_rows(x).into(),
                    AnyView::F64(x) => by_rows(x).into(),
                }
            }
            _ => Values::Matrix(x),
        };
        Self::new(values, [x.n_cols()])
    }

    /// One class number for each sample. `None` is a missing label.
    pub fn classes(classes: impl IntoIterator<Item: Into<Option<usize>>>) -> Self {
        let number = |class: Option<usize>| class.map_or(f64::NAN, |class| class as f64);
        Self::new(classes.into_iter().map(|class| number(class.into())).collect::<Vec<_>>(), [])
    }

    /// Has batches hold `(value − shift) · scale`.
    #[must_use]
    pub fn scaled(self, shift: f64, scale: f64) -> Self {
        Self { scaling: Scaling::uniform(self.sample.size(), shift, scale), ..self }
    }

    /// The number of samples, unless the values do not fill them.
    pub(super) fn count(&self) -> Result<usize> {
        let len = match &self.values {
            Values::Bytes(values) => values.len(),
            Values::Halves(values) => values.len(),
            Values::Singles(values) => values.len(),
            Values::Doubles(values) => values.len(),
            Values::Matrix(x) => x.n_rows() * x.n_cols(),
        };
        let size = self.sample.inserted(0, 1)?.size();
        self.sample
            .require(size > 0 && len % size == 0, format_args!("samples that {len} values fill"))?;
        Ok(len / size)
    }

    pub(super) fn size(&self) -> usize {
        self.sample.size()
    }

    pub(super) fn batch<T: Scalar>(&self, rows: &[usize], pool: &Pool<T>) -> Result<Tensor<T>> {
        let mut batch = pool.tensor(self.sample.inserted(0, rows.len())?);
        Shards::new(rows.len(), 8 * self.size()).fill([&mut batch], |part, [out]| {
            gather(&self.values, &self.scaling, Picks::List(&rows[part]), out);
        });
        Ok(batch)
    }
}
