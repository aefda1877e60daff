//! Weights by name, and the safetensors files that hold them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use wellfit_core::{Error, Limits, Result};
use wellfit_persist::{read_file, write_atomically};

use crate::{Parameters, Path, Scalar, Shape, Tensor};

/// A network's tensors by their paths, with PyTorch's names and shapes.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Dense, Weights};
///
/// let rng = &mut generator(0, 0);
/// let (trained, mut fresh): (Dense, Dense) = (Dense::new(3, 2, rng), Dense::new(3, 2, rng));
/// let bytes = Weights::of(&trained)?.to_bytes()?;
/// Weights::from_bytes(&bytes)?.apply(&mut fresh)?;
/// assert_eq!(fresh, trained);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights<T: Scalar = f32> {
    /// The tensors.
    pub tensors: BTreeMap<String, Tensor<T>>,
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::Format(format!("this is no sound safetensors file: {error}"))
}

fn decode<T: Scalar, const N: usize>(
    shape: Shape,
    bytes: &[u8],
    value: impl Fn([u8; N]) -> f64,
) -> Tensor<T> {
    let words = bytes.as_chunks().0;
    Tensor::from_fn(shape, |at| T::of(value(words[at])))
}

impl<T: Scalar> Weights<T> {
    fn collect(named: impl IntoIterator<Item = Result<(String, Tensor<T>)>>) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for entry in named {
            let (name, tensor) = entry?;
            match tensors.entry(name) {
                Entry::Vacant(place) => place.insert(tensor),
                Entry::Occupied(place) => {
                    return Err(Error::Data(format!("two tensors are called `{}`", place.key())));
                }
            };
        }
        Ok(Self { tensors })
    }

    /// A copy of a network's parameters and running statistics.
    pub fn of(model: &(impl Parameters<T> + ?Sized)) -> Result<Self> {
        let mut named = Vec::new();
        model.visit(Path::default(), &mut |path, param| {
            named.push(param.exported().map(|tensor| (path.to_string(), tensor)))
        });
        Self::collect(named)
    }

    /// Gives each tensor the name that `rename` returns, and drops those for which it returns `None`.
    pub fn renamed(self, rename: impl Fn(&str) -> Option<String>) -> Result<Self> {
        Self::collect(
            self.tensors
                .into_iter()
                .filter_map(|(name, tensor)| Some(Ok((rename(&name)?, tensor)))),
        )
    }

    /// Sets every parameter of `model`.
    ///
    /// A tensor that is missing, misshapen, not finite or left over is an error that names it, and
    /// then the model is as it was.
    pub fn apply(&self, model: &mut (impl Parameters<T> + ?Sized)) -> Result<()> {
        let (mut unused, mut loaded) =
            (self.tensors.iter().collect::<BTreeMap<_, _>>(), Vec::new());
        model.visit(Path::default(), &mut |path, param| {
            let (name, mut param) = (path.to_string(), param.clone());
            let imported = match unused.remove(&name) {
                None => Err(Error::data("the weights have no such tensor")),
                Some(tensor) if tensor.iter().any(|value| !value.is_finite()) => {
                    Err(Error::data("a value is not finite"))
                }
                Some(tensor) => param.import(tensor),
            };
            loaded.push(
                imported
                    .map(|()| param.shared())
                    .map_err(|error| Error::Format(format!("tensor `{name}`: {error}"))),
            );
        });
        let mut loaded = loaded.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        if let Some(name) = unused.keys().next() {
            return Err(Error::Format(format!(
                "tensor `{name}`: the network has no such parameter; drop it with `renamed`"
            )));
        }
        model.visit_mut(Path::default(), &mut |_, param| {
            loaded.next().iter().for_each(|value| param.set_shared(value))
        });
        Ok(())
    }

    /// The bytes of a safetensors file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let encode = |tensor: &Tensor<T>| -> Vec<u8> {
            let values = tensor.iter().map(|value| value.as_f64());
            match size_of::<T>() {
                4 => values.flat_map(|value| (value as f32).to_le_bytes()).collect(),
                _ => values.flat_map(f64::to_le_bytes).collect(),
            }
        };
        let (dtype, data) = (
            if size_of::<T>() == 4 { Dtype::F32 } else { Dtype::F64 },
            self.tensors.values().map(encode).collect::<Vec<_>>(),
        );
        let views = (self.tensors.iter().zip(&data)).map(|((name, tensor), data)| {
            Ok((name, TensorView::new(dtype, tensor.shape().to_vec(), data)?))
        });
        let bytes = views
            .collect::<Result<Vec<_>, _>>()
            .and_then(|views| safetensors::serialize(views, None));
        bytes.map_err(|error| Error::Format(format!("the weights cannot be saved: {error}")))
    }

    /// Reads the F16, BF16, F32 and F64 tensors of a safetensors file. It passes over I64 and
    /// boolean ones, which are PyTorch's counters and masks, and refuses any other.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let file = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let weights =
            file.iter().filter(|(_, view)| !matches!(view.dtype(), Dtype::I64 | Dtype::BOOL));
        Self::collect(weights.map(|(name, view)| {
            let (shape, data) = (Shape::new(view.shape()).map_err(damaged)?, view.data());
            let tensor = match view.dtype() {
                Dtype::F16 => decode(shape, data, |word| f16::from_le_bytes(word).into()),
                Dtype::BF16 => decode(shape, data, |word| bf16::from_le_bytes(word).into()),
                Dtype::F32 => decode(shape, data, |word| f32::from_le_bytes(word).into()),
                Dtype::F64 => decode(shape, data, f64::from_le_bytes),
                other => {
                    return Err(Error::Format(format!(
                        "tensor `{name}` holds {other:?} values, which cannot be read"
                    )));
                }
            };
            Ok((name.to_owned(), tensor))
        }))
    }

    /// Writes a safetensors file, replacing any file there atomically.
    pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        let bytes = self.to_bytes()?;
        write_atomically(path.as_ref(), |out| out.write_all(&bytes))
    }

    /// Reads a safetensors file, as [`from_bytes`](Self::from_bytes) does.
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&read_file(path, Limits::default())?)
            .map_err(|error| Error::Format(format!("{}: {error}", path.display())))
    }
}
