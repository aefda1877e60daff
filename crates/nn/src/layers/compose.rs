//! Networks made of other networks, and the changes of shape between them.

use std::any::Any;
use std::fmt;

use wellfit_core::Result;

use crate::conv::{fused, fuses};
use crate::{
    BatchNorm, Conv, Module, Param, Parameters, Path, Scalar, Shape, Tape, Var, parameters,
};

trait Layer<T: Scalar>: Module<T> + Any {
    fn boxed_clone(&self) -> Box<dyn Layer<T>>;
}

impl<T: Scalar, M: Module<T> + Clone + 'static> Layer<T> for M {
    fn boxed_clone(&self) -> Box<dyn Layer<T>> {
        Box::new(self.clone())
    }
}

/// Layers that each feed the next. Their names are their places from 0, as in PyTorch, unless
/// they are given others.
#[derive(Default)]
pub struct Sequential<T: Scalar = f32> {
    layers: Vec<(String, Box<dyn Layer<T>>)>,
}

impl<T: Scalar> Sequential<T> {
    /// No layers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a layer.
    #[must_use]
    pub fn then(self, layer: impl Module<T> + Clone + 'static) -> Self {
        let place = self.layers.len();
        self.named(place, layer)
    }

    /// Appends a layer with a name.
    #[must_use]
    pub fn named(
        mut self,
        name: impl fmt::Display,
        layer: impl Module<T> + Clone + 'static,
    ) -> Self {
        self.layers.push((name.to_string(), Box::new(layer)));
        self
    }

    /// The number of layers.
    pub fn len(&self) -> usize {
        self.layers.len()
    }

    /// Whether it has no layers.
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// Keeps the first `len` layers, so that another head can follow them.
    #[must_use]
    pub fn truncated(mut self, len: usize) -> Self {
        self.layers.truncate(len);
        self
    }

    /// The layer in this place, if it is an `M`.
    pub fn get<M: 'static>(&self, place: usize) -> Option<&M> {
        (&*self.layers.get(place)?.1 as &dyn Any).downcast_ref()
    }

    /// As [`get`](Self::get), for changing it.
    pub fn get_mut<M: 'static>(&mut self, place: usize) -> Option<&mut M> {
        (&mut *self.layers.get_mut(place)?.1 as &mut dyn Any).downcast_mut()
    }
}

impl<T: Scalar> Clone for Sequential<T> {
    fn clone(&self) -> Self {
        Self {
            layers: self
                .layers
                .iter()
                .map(|(name, layer)| (name.clone(), (**layer).boxed_clone()))
                .collect(),
        }
    }
}

impl<T: Scalar> fmt::Debug for Sequential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.layers.iter().map(|(name, layer)| (name, layer.kind()))).finish()
    }
}

impl<T: Scalar> Parameters<T> for Sequential<T> {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param<T>)) {
        self.layers.iter().for_each(|(name, layer)| layer.visit(path.join(name), visit));
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param<T>)) {
        self.layers.iter_mut().for_each(|(name, layer)| layer.visit_mut(path.join(name), visit));
    }
}

impl<T: Scalar> Module<T> for Sequential<T> {
    fn forward(&self, tape: &mut Tape<T>, mut x: Var) -> Result<Var> {
        let (mark, mut place) = (tape.mark(), 0);
        while let Some((name, layer)) = self.layers.get(place) {
            let pair = self.get::<Conv<T>>(place).zip(self.get::<BatchNorm<T>>(place + 1));
            // A pair that does not fit runs apart, so that the error names the layer at fault.
            let joined = pair
                .filter(|(conv, _)| fuses(tape, conv))
                .and_then(|pair| fused(tape, x, pair, None).ok());
            place += 1 + usize::from(joined.is_some());
            x = joined.map_or_else(|| tape.layer(name, &**layer, x), Ok)?;
            tape.release(mark, &[x]);
        }
        Ok(x)
    }
}

/// Layers of one type that each feed the next.
impl<T: Scalar, M: Module<T>> Module<T> for Vec<M> {
    fn forward(&self, tape: &mut Tape<T>, mut x: Var) -> Result<Var> {
        let mark = tape.mark();
        for (place, layer) in self.iter().enumerate() {
            x = tape.layer(place, layer, x)?;
            tape.release(mark, &[x]);
        }
        Ok(x)
    }
}

/// `body(x) + x`, or `body(x) + shortcut(x)` where the body changes the shape.
#[derive(Clone, Debug)]
pub struct Residual<T: Scalar = f32> {
    /// The branch that learns the difference.
    pub body: Sequential<T>,
    /// The other branch. It is empty unless set.
    pub shortcut: Sequential<T>,
}

impl<T: Scalar> Residual<T> {
    /// Adds the input to the output of `body`.
    pub fn new(body: Sequential<T>) -> Self {
        Self { body, shortcut: Sequential::new() }
    }

    wellfit_core::setters! { shortcut: Sequential<T> }
}

impl<T: Scalar> Parameters<T> for Residual<T> {
    parameters!(T: body, shortcut);
}

impl<T: Scalar> Module<T> for Residual<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        let (body, shortcut) =
            (tape.layer("body", &self.body, x)?, tape.layer("shortcut", &self.shortcut, x)?);
        let (found, expected) = (tape.shape(body), tape.shape(shortcut));
        found.require(
            found == expected,
            format_args!("the body to give the shortcut's shape {expected}"),
        )?;
        tape.add(body, shortcut)
    }
}

/// Makes each sample one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flatten;

impl<T: Scalar> Parameters<T> for Flatten {
    parameters!(T);
}

impl<T: Scalar> Module<T> for Flatten {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        let [_, samples, width] = tape.shape(x).around(0)?;
        tape.reshape(x, [samples, width])
    }
}

/// Gives each sample this shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reshape(pub Shape);

impl Reshape {
    /// The layer for samples of this shape.
    pub fn new(sample: impl Into<Shape>) -> Self {
        Self(sample.into())
    }
}

impl<T: Scalar> Parameters<T> for Reshape {
    parameters!(T);
}

impl<T: Scalar> Module<T> for Reshape {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        tape.reshape(x, self.0.inserted(0, tape.shape(x).around(0)?[1])?)
    }
}
