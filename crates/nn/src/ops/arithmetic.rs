//! Sums and products of tensors.

use wellfit_core::{Result, View};

use super::PASS;
use crate::parallel::{Shards, part};
use crate::{
    Backward, Forward, Operation, Product, Scalar, Shape, Step, Tape, Tensor, Var, kernel, kernels,
};

impl<T: Scalar> Tape<T> {
    /// `a + b`. The shape of `b` is that of `a` or of its last axes, and then `b` repeats.
    pub fn add(&mut self, a: Var, b: Var) -> Result<Var> {
        self.apply(Pairwise::Add(1.0), &[a, b])
    }

    /// `a − b`, with shapes as for [`add`](Self::add).
    pub fn sub(&mut self, a: Var, b: Var) -> Result<Var> {
        self.apply(Pairwise::Add(-1.0), &[a, b])
    }

    /// `a + factor · b`, with shapes as for [`add`](Self::add).
    pub fn add_scaled(&mut self, a: Var, factor: f64, b: Var) -> Result<Var> {
        self.apply(Pairwise::Add(factor), &[a, b])
    }

    /// The product of each pair of values, with shapes as for [`add`](Self::add).
    pub fn mul(&mut self, a: Var, b: Var) -> Result<Var> {
        self.apply(Pairwise::Multiply, &[a, b])
    }

    /// `factor · x`.
    pub fn scale(&mut self, x: Var, factor: f64) -> Result<Var> {
        self.apply(Scale(factor), &[x])
    }

    /// The sum of all the values.
    pub fn sum(&mut self, x: Var) -> Result<Var> {
        self.apply(Reduce { axis: None, mean: false }, &[x])
    }

    /// The mean of all the values.
    pub fn mean(&mut self, x: Var) -> Result<Var> {
        self.apply(Reduce { axis: None, mean: true }, &[x])
    }

    /// The sums along an axis, which the result lacks.
    pub fn sum_over(&mut self, x: Var, axis: usize) -> Result<Var> {
        self.apply(Reduce { axis: Some(axis), mean: false }, &[x])
    }

    /// The means along an axis, which the result lacks.
    pub fn mean_over(&mut self, x: Var, axis: usize) -> Result<Var> {
        self.apply(Reduce { axis: Some(axis), mean: true }, &[x])
    }

    /// The matrix products over the last two axes. `b` is one matrix, or has the other axes of `a`.
    pub fn matmul(&mut self, a: Var, b: Var) -> Result<Var> {
        self.apply(MatMul { transposed: false }, &[a, b])
    }

    /// As [`matmul`](Self::matmul), with the last two axes of `b` exchanged.
    pub fn matmul_transposed(&mut self, a: Var, b: Var) -> Result<Var> {
        self.apply(MatMul { transposed: true }, &[a, b])
    }
}

#[derive(Clone, Copy)]
enum Pairwise {
    Add(f64),
    Multiply,
}

kernel! {
    fn combine<T>(how: Pairwise, a: &[T], b: &[T], out: &mut [T]) {
        let width = b.len().max(1);
        for (out, a) in out.chunks_exact_mut(width).zip(a.chunks_exact(width)) {
            let cells = out.iter_mut().zip(a).zip(b);
            match how {
                Pairwise::Add(factor) => cells.for_each(|((out, a), b)| *out = a + factor as T * b),
                Pairwise::Multiply => cells.for_each(|((out, a), b)| *out = a * b),
            }
        }
    }

    /// Sets the rows of each block of `out` to `factor` times that block's row of `rows`.
    fn spread<T>(rows: &[T], width: usize, factor: T, out: &mut [T]) {
        let blocks = out.chunks_exact_mut((out.len() / rows.len().max(1) * width).max(1));
        for (block, row) in blocks.zip(rows.chunks_exact(width.max(1))) {
            for out in block.chunks_exact_mut(width) {
                out.iter_mut().zip(row).for_each(|(out, value)| *out = factor * value);
            }
        }
    }
}

impl Pairwise {
    fn of<T: Scalar>(self, pass: &Forward<'_, T>, a: &Tensor<T>, b: &[T]) -> Tensor<T> {
        let (mut out, whole) = (pass.pool().tensor(a.shape()), a.len() == b.len());
        let width = if whole { 1 } else { b.len() };
        Shards::new(a.len() / width, width * PASS).fill([&mut out], |rows, [out]| {
            combine(self, part(a, &rows, width), if whole { &b[rows] } else { b }, out);
        });
        out
    }
}

impl<T: Scalar> Operation<T> for Pairwise {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (a, b) = (pass.input(0), pass.input(1));
        b.shape().require(
            a.shape().ends_with(&b.shape()),
            format_args!("{} or its last axes", a.shape()),
        )?;
        Ok(self.of(pass, a, b))
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let (a, b) = (pass.input(0), pass.input(1));
        if pass.wants(1) {
            let product = matches!(self, Self::Multiply).then(|| self.of(pass, &gradient, a));
            let terms = product.as_ref().unwrap_or(&gradient);
            let mut sums = if a.len() == b.len() {
                pass.pool().copy(terms)
            } else {
                Shards::new(a.len() / b.len(), b.len()).sum(
                    pass.pool(),
                    b.len(),
                    [],
                    |rows, [], sums| {
                        kernels::add_rows(sums, part(terms, &rows, b.len()));
                    },
                )
            };
            match *self {
                Self::Add(factor) if factor != 1.0 => kernels::scale(&mut sums, T::of(factor)),
                _ => {}
            }
            pass.give(1, sums);
        }
        match self {
            Self::Multiply if pass.wants(0) => pass.give(0, self.of(pass, &gradient, b)),
            _ => pass.give(0, gradient),
        }
    }

    fn step(&self) -> Option<Step> {
        Some(if let Self::Add(factor) = *self { Step::Add(factor) } else { Step::Multiply })
    }
}

struct Scale(f64);

impl<T: Scalar> Operation<T> for Scale {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let mut out = pass.pool().copy(pass.input(0));
        kernels::scale(&mut out, T::of(self.0));
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, mut gradient: Tensor<T>) {
        kernels::scale(&mut gradient, T::of(self.0));
        pass.give(0, gradient);
    }

    fn step(&self) -> Option<Step> {
        Some(Step::Scale(self.0))
    }
}

struct Reduce {
    axis: Option<usize>,
    mean: bool,
}

impl Reduce {
    fn factor<T: Scalar>(&self, x: &[T], out: &[T]) -> T {
        T::of(if self.mean { out.len() as f64 / x.len().max(1) as f64 } else { 1.0 })
    }
}

impl<T: Scalar> Operation<T> for Reduce {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let x = pass.input(0);
        let (shape, [outer, size, inner]) = match self.axis {
            Some(axis) => (x.shape().removed(axis)?, x.shape().around(axis)?),
            None => (Shape::SCALAR, [1, x.len(), 1]),
        };
        let mut out = pass.pool().zeros(shape);
        Shards::new(outer, size * inner).fill([&mut out], |blocks, [out]| {
            for (block, sums) in blocks.zip(out.chunks_exact_mut(inner.max(1))) {
                kernels::add_rows(sums, &x[block * size * inner..][..size * inner]);
            }
        });
        let factor = self.factor(x, &out);
        kernels::scale(&mut out, factor);
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let x = pass.input(0);
        let inner = self.axis.map_or(1, |axis| x.shape()[axis + 1..].iter().product());
        let mut spread_out = pass.pool().tensor(x.shape());
        spread(&gradient, inner, self.factor(x, &gradient), &mut spread_out);
        pass.give(0, spread_out);
    }
}

struct MatMul {
    transposed: bool,
}

/// Equal matrices that follow one another, each perhaps read as its transpose.
#[derive(Clone, Copy)]
struct Stack<'a, T> {
    tensor: &'a Tensor<T>,
    transposed: bool,
}

impl<'a, T: Scalar> Stack<'a, T> {
    fn get(&self, at: usize, count: usize) -> View<'a, T> {
        let rows = self.tensor.shape().rows() / count;
        let matrix = self.tensor.matrix().rows(at * rows..(at + 1) * rows);
        if self.transposed { matrix.transposed() } else { matrix }
    }

    fn flipped(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    fn times(self, right: Self, count: usize, out: &mut [T], accumulate: bool) {
        let product =
            |at| Product::new(self.get(at, count), right.get(at, count)).accumulate(accumulate);
        let size = out.len() / count.max(1);
        Shards::new(count, size * self.tensor.shape().width() / 8).fill([out], |run, [out]| {
            run.zip(out.chunks_exact_mut(size.max(1))).for_each(|(at, out)| product(at).write(out));
        });
    }
}

impl MatMul {
    /// The factors, and the number of their matrices.
    fn factors<'a, T: Scalar>(&self, pass: &Forward<'a, T>) -> (Stack<'a, T>, Stack<'a, T>, usize) {
        let (a, b) = (pass.input(0), pass.input(1));
        let count = b.shape().iter().rev().skip(2).product();
        (
            Stack { tensor: a, transposed: false },
            Stack { tensor: b, transposed: self.transposed },
            count,
        )
    }
}

impl<T: Scalar> Operation<T> for MatMul {
    fn forward(&mut self, pass: &Forward<'_, T>) -> Result<Tensor<T>> {
        let (left, right) = (pass.input(0).shape(), pass.input(1).shape());
        let (batch, own) = right.split_at(right.len().saturating_sub(2));
        let [inner, outer] = if self.transposed { [1, 0] } else { [0, 1] };
        let stacked = batch.is_empty() || (left.len() == right.len() && left.starts_with(batch));
        let fits = own.len() == 2 && own[inner] == left.width() && stacked;
        right.require(fits, format_args!("matrices that {left} can be multiplied by"))?;
        let ((a, b, count), mut out) =
            (self.factors(pass), pass.pool().tensor(left.with_width(own[outer])));
        a.times(b, count, &mut out, false);
        Ok(out)
    }

    fn backward(&mut self, pass: &mut Backward<'_, T>, gradient: Tensor<T>) {
        let ((a, b, count), g) =
            (self.factors(pass), Stack { tensor: &gradient, transposed: false });
        pass.write(0, |out, begun| g.times(b.flipped(), count, out, begun));
        let (left, right) = if self.transposed { (g, a) } else { (a, g) };
        pass.write(1, |out, begun| left.flipped().times(right, count, out, begun));
    }

    fn multiply_adds(&self, pass: &Forward<'_, T>) -> usize {
        let right = pass.input(1).shape();
        pass.input(0).len() * right[right.len() - 1 - usize::from(self.transposed)]
    }
}
