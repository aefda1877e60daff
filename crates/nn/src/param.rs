//! A network's tensors, and the visitor that reaches them by path.

use std::fmt::{self, Display};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::{Deserialize, Serialize};
use wellfit_core::Result;

use crate::held::Held;
use crate::{IntegerMatrix, Scalar, Shape, Tensor, kernels};

/// How training treats a [`Param`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Trained and penalised.
    Weight,
    /// Trained, but free of penalties and weight decay: biases, and the gains of normalisation.
    Bias,
    /// Saved but not trained, as running statistics are.
    State,
}

/// Tells a parameter from every other, its clones included.
#[derive(Debug)]
struct Identity(u64);

impl Default for Identity {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Clone for Identity {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// A tensor that belongs to a module. It derefs to the tensor.
///
/// A clone shares the values until either is changed, so a snapshot of a network is cheap.
///
/// A quantized one holds only its [`integers`](Self::integers). The first deref makes the floats
/// that they stand for, and keeps those too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound = "T: Scalar", into = "Stored<T>", from = "Stored<T>")]
pub struct Param<T: Scalar = f32> {
    held: Held<T>,
    role: Role,
    frozen: bool,
    file_axes: Option<Vec<usize>>,
    identity: Identity,
}

/// The values of a parameter, in the form that is worth saving.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(bound = "T: Scalar")]
pub(crate) enum Contents<T: Scalar> {
    Floats(Arc<Tensor<T>>),
    Integers(Arc<IntegerMatrix>),
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "T: Scalar")]
struct Stored<T: Scalar> {
    contents: Contents<T>,
    role: Role,
    frozen: bool,
    file_axes: Option<Vec<usize>>,
}

impl<T: Scalar> From<Param<T>> for Stored<T> {
    fn from(Param { held, role, frozen, file_axes, .. }: Param<T>) -> Self {
        let contents = match held {
            Held::Floats(value) => Contents::Floats(value),
            Held::Integers(integers, _) => Contents::Integers(integers),
        };
        Self { contents, role, frozen, file_axes }
    }
}

impl<T: Scalar> From<Stored<T>> for Param<T> {
    fn from(Stored { contents, role, frozen, file_axes }: Stored<T>) -> Self {
        let mut param = Self { frozen, file_axes, ..Self::new(Tensor::default(), role) };
        param.set_contents(contents);
        param
    }
}

impl<T: Scalar> Param<T> {
    /// A parameter that starts from `value`.
    pub fn new(value: Tensor<T>, role: Role) -> Self {
        Self {
            held: Held::Floats(Arc::new(value)),
            role,
            frozen: false,
            file_axes: None,
            identity: Identity::default(),
        }
    }

    /// Has files hold it [`permuted`](Tensor::permuted) by `axes`, so that a layer can keep the
    /// layout that is fast and still exchange weights with PyTorch.
    #[must_use]
    pub fn saved_as(self, axes: &[usize]) -> Self {
        Self { file_axes: Some(axes.to_vec()), ..self }
    }

    /// Its shape.
    #[inline]
    pub fn shape(&self) -> Shape {
        self.held.shape()
    }

    /// The number of its values.
    #[inline]
    pub fn len(&self) -> usize {
        self.shape().size()
    }

    /// Whether it has no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its role.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Whether training leaves it alone.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Its bytes, if it is quantized.
    pub fn integers(&self) -> Option<&Arc<IntegerMatrix>> {
        self.held.integers()
    }

    /// Its values, for changing. It is then no longer quantized.
    pub fn values_mut(&mut self) -> &mut [T] {
        self.held.floats_mut()
    }

    /// Its values as files hold them.
    pub fn exported(&self) -> Result<Tensor<T>> {
        self.file_axes.as_ref().map_or_else(|| Ok(Tensor::clone(self)), |axes| self.permuted(axes))
    }

    /// Takes the values of a tensor in the layout of files.
    pub fn import(&mut self, tensor: &Tensor<T>) -> Result<()> {
        let (own, axes) = (self.shape(), self.file_axes.as_deref());
        let expected = axes.map_or(Ok(own), |axes| kernels::permuted_shape(own, axes))?;
        tensor.shape().require(tensor.shape() == expected, format_args!("the shape {expected}"))?;
        self.set_shared(&Arc::new(match axes {
            Some(axes) => tensor.permuted(&kernels::inverse_order(Shape::new(axes)?))?,
            None => tensor.clone(),
        }));
        Ok(())
    }

    pub(crate) fn id(&self) -> u64 {
        self.identity.0
    }

    pub(crate) fn set_shared(&mut self, value: &Arc<Tensor<T>>) {
        if !self.held.gave(value) {
            self.held = Held::Floats(Arc::clone(value));
        }
    }

    pub(crate) fn set_integers(&mut self, integers: Arc<IntegerMatrix>) {
        self.held = Held::of_integers(integers);
    }

    pub(crate) fn set_contents(&mut self, contents: Contents<T>) {
        match contents {
            Contents::Floats(value) => self.set_shared(&value),
            Contents::Integers(integers) => self.set_integers(integers),
        }
    }

    pub(crate) fn shared(&self) -> Arc<Tensor<T>> {
        Arc::clone(self.held.floats())
    }

    pub(crate) fn held(&self) -> Held<T> {
        self.held.clone()
    }
}

impl<T: Scalar> Deref for Param<T> {
    type Target = Tensor<T>;

    #[inline]
    fn deref(&self) -> &Tensor<T> {
        self.held.floats()
    }
}

impl<T: Scalar> PartialEq for Param<T> {
    fn eq(&self, other: &Self) -> bool {
        (&self.held, self.role, self.frozen) == (&other.held, other.role, other.frozen)
    }
}

/// The place of a parameter, such as `encoder.0.weight`. Making one allocates nothing.
#[derive(Clone, Copy, Default)]
pub struct Path<'a>(Option<(&'a Path<'a>, &'a dyn Display)>);

impl<'a> Path<'a> {
    /// The path of a part of this one.
    pub fn join(&'a self, name: &'a dyn Display) -> Self {
        Self(Some((self, name)))
    }
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            None => Ok(()),
            Some((Path(None), name)) => name.fmt(f),
            Some((parent, name)) => write!(f, "{parent}.{name}"),
        }
    }
}

impl fmt::Debug for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

/// Anything that holds parameters. [`parameters!`](crate::parameters) writes the two methods.
pub trait Parameters<T: Scalar = f32> {
    /// Shows `visit` every parameter with its path below `path`, always in the same order.
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param<T>));

    /// As [`visit`](Self::visit), for changing them.
    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param<T>));

    /// The number of trained values, frozen ones included.
    fn n_parameters(&self) -> usize {
        let mut count = 0;
        self.visit(Path::default(), &mut |_, param| {
            count += if param.role == Role::State { 0 } else { param.len() };
        });
        count
    }

    /// Freezes or thaws the parameters at `path` and below it, which is all of them for `""`.
    /// A path that has none is an error.
    fn set_frozen(&mut self, path: &str, frozen: bool) -> Result<()> {
        let mut found = path.is_empty();
        self.visit_mut(Path::default(), &mut |own, param| {
            let own = own.to_string();
            let rest = own.strip_prefix(path);
            if path.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            {
                (param.frozen, found) = (frozen, true);
            }
        });
        wellfit_core::check::setting(
            found,
            "path",
            format_args!("{path:?}"),
            "the path of a layer or parameter",
        )
    }
}

/// Writes the methods of [`Parameters`] for the listed fields, whose names become their paths.
///
/// ```
/// use wellfit_nn::{Dense, Param, Parameters, parameters};
///
/// struct Gated {
///     layers: Vec<Dense>,
///     gate: Option<Param>,
/// }
///
/// impl Parameters for Gated {
///     parameters!(f32: layers, gate);
/// }
/// ```
#[macro_export]
macro_rules! parameters {
    ($float:ty $(: $($field:ident),* $(,)?)?) => {
        #[allow(unused_variables)]
        fn visit(
            &self,
            path: $crate::Path<'_>,
            visit: &mut dyn FnMut($crate::Path<'_>, &$crate::Param<$float>),
        ) {
            $($($crate::Parameters::<$float>::visit(&self.$field, path.join(&stringify!($field)), visit);)*)?
        }

        #[allow(unused_variables)]
        fn visit_mut(
            &mut self,
            path: $crate::Path<'_>,
            visit: &mut dyn FnMut($crate::Path<'_>, &mut $crate::Param<$float>),
        ) {
            $($($crate::Parameters::<$float>::visit_mut(&mut self.$field, path.join(&stringify!($field)), visit);)*)?
        }
    };
}

impl<T: Scalar> Parameters<T> for () {
    parameters!(T);
}

impl<T: Scalar> Parameters<T> for Param<T> {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param<T>)) {
        visit(path, self);
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param<T>)) {
        visit(path, self);
    }
}

impl<T: Scalar, P: Parameters<T>> Parameters<T> for Option<P> {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param<T>)) {
        self.iter().for_each(|part| part.visit(path, visit));
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param<T>)) {
        self.iter_mut().for_each(|part| part.visit_mut(path, visit));
    }
}

impl<T: Scalar, P: Parameters<T> + ?Sized> Parameters<T> for Box<P> {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param<T>)) {
        (**self).visit(path, visit);
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param<T>)) {
        (**self).visit_mut(path, visit);
    }
}

impl<T: Scalar, P: Parameters<T>> Parameters<T> for Vec<P> {
    fn visit(&self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &Param<T>)) {
        self.iter().enumerate().for_each(|(at, part)| part.visit(path.join(&at), visit));
    }

    fn visit_mut(&mut self, path: Path<'_>, visit: &mut dyn FnMut(Path<'_>, &mut Param<T>)) {
        self.iter_mut().enumerate().for_each(|(at, part)| part.visit_mut(path.join(&at), visit));
    }
}
