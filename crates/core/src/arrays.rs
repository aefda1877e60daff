//! ndarray's arrays as features and targets.

use std::borrow::Cow;

use ndarray::{ArrayBase, Axis, Data, Ix1, Ix2};

use crate::{
    Classes, Features, Float, Frame, Input, Label, Labels, Layout, RealTargets, Result, Rows,
    Schema, Targets, View,
};

fn frame<F: Float>(array: &ArrayBase<impl Data<Elem = F>, Ix2>) -> Frame<F> {
    let (values, schema) = (array.iter().copied().collect(), Schema::Unnamed(array.ncols()));
    Frame::dense(values, array.nrows(), Layout::RowMajor, schema)
        .expect("the values fill the shape")
}

impl<F: Float, S: Data<Elem = F> + Sync> Rows for ArrayBase<S, Ix2> {
    type Owned = Frame<F>;

    fn n_rows(&self) -> usize {
        self.nrows()
    }

    fn take_rows(&self, rows: &[usize]) -> Frame<F> {
        View::of_array(self)
            .map_or_else(|| frame(&self.select(Axis(0), rows)), |x| x.take_rows(rows))
    }
}

/// Only an array with a reversed axis is copied.
impl<F: Float, S: Data<Elem = F> + Sync> Features for ArrayBase<S, Ix2> {
    type Float = F;

    fn features(&self) -> Result<Input<'_, F>> {
        Ok(View::of_array(self).map_or_else(|| Input::Frame(Cow::Owned(frame(self))), Input::Dense))
    }
}

impl<T: Clone, S: Data<Elem = T>> Targets for ArrayBase<S, Ix1> {
    type Owned = Vec<T>;

    fn n_targets(&self) -> usize {
        self.len()
    }

    fn take_targets(&self, rows: &[usize]) -> Vec<T> {
        rows.iter().map(|&row| self[row].clone()).collect()
    }
}

impl<F: Float, S: Data<Elem = F>> RealTargets for ArrayBase<S, Ix1> {
    type Shape = Vec<f64>;

    fn values(&self) -> Result<Cow<'_, [f64]>> {
        Ok(self.to_vec().values()?.into_owned().into())
    }
}

impl<L: Label, S: Data<Elem = L>> Labels for ArrayBase<S, Ix1> {
    type Label = L;

    fn encode(&self) -> Result<(Classes<L>, Vec<u32>)> {
        Ok(Classes::encode(self))
    }
}
