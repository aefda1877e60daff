//! Weights by name, and the safetensors files that hold them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use wellfit_core::{Error, Limits, Result};
use wellfit_persist::{read_file, write_atomically};

use crate::param::Contents;
use crate::quantize::Plain;
use crate::{IntegerMatrix, Parameters, Path, Scalar, Shape, Tensor, kernels};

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
    /// The tensors of floats.
    pub tensors: BTreeMap<String, Tensor<T>>,
    /// The quantized ones. A file holds each as I8, with its outputs on the last axis, beside
    /// `NAME.scale` and, if it is calibrated, `NAME.input_range`.
    pub quantized: BTreeMap<String, Arc<IntegerMatrix>>,
}

fn damaged(error: impl std::fmt::Display) -> Error {
    Error::Format(format!("this is no sound safetensors file: {error}"))
}

fn about(name: &str, problem: impl std::fmt::Display) -> Error {
    Error::Format(format!("tensor `{name}`: {problem}"))
}

const MISSING: &str = "the weights have no such tensor";

fn finite<T: Scalar>(values: &[T]) -> Result<()> {
    // The sum is quick, but large `f64` values overflow it.
    let sound =
        kernels::squares(values).is_finite() || values.iter().all(|value| value.is_finite());
    if sound { Ok(()) } else { Err(Error::data("a value is not finite")) }
}

fn by_name<V>(named: impl IntoIterator<Item = (String, V)>) -> Result<BTreeMap<String, V>> {
    let mut all = BTreeMap::new();
    for (name, value) in named {
        if all.insert(name.clone(), value).is_some() {
            return Err(Error::Data(format!("two tensors are called `{name}`")));
        }
    }
    Ok(all)
}

fn encode<T: Scalar>(shape: &[usize], values: &[T]) -> (Dtype, Vec<usize>, Vec<u8>) {
    let (shape, values) = (shape.to_vec(), values.iter().map(|value| value.as_f64()));
    match size_of::<T>() {
        4 => (Dtype::F32, shape, values.flat_map(|value| (value as f32).to_le_bytes()).collect()),
        _ => (Dtype::F64, shape, values.flat_map(f64::to_le_bytes).collect()),
    }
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
    /// A copy of a network's parameters and running statistics.
    pub fn of(model: &(impl Parameters<T> + ?Sized)) -> Result<Self> {
        let (mut floats, mut integers) = (Vec::new(), Vec::new());
        model.visit(Path::default(), &mut |path, param| match param.integers() {
            Some(matrix) => integers.push((path.to_string(), Arc::clone(matrix))),
            None => floats.push(param.exported().map(|tensor| (path.to_string(), tensor))),
        });
        Ok(Self {
            tensors: by_name(floats.into_iter().collect::<Result<Vec<_>>>()?)?,
            quantized: by_name(integers)?,
        })
    }

    /// Gives each tensor the name that `rename` returns, and drops those for which it returns `None`.
    pub fn renamed(self, rename: impl Fn(&str) -> Option<String>) -> Result<Self> {
        Ok(Self {
            tensors: by_name(
                self.tensors.into_iter().filter_map(|(name, own)| Some((rename(&name)?, own))),
            )?,
            quantized: by_name(
                self.quantized.into_iter().filter_map(|(name, own)| Some((rename(&name)?, own))),
            )?,
        })
    }

    /// Removes a tensor of floats, to join or split it. If it is missing, not of this shape or not
    /// finite, the error names it.
    pub fn take(&mut self, name: &str, shape: impl Into<Shape>) -> Result<Tensor<T>> {
        let (tensor, shape) =
            (self.tensors.remove(name).ok_or_else(|| about(name, MISSING))?, shape.into());
        let fits =
            tensor.shape().require(tensor.shape() == shape, format_args!("the shape {shape}"));
        fits.and_then(|()| finite(&tensor)).map(|()| tensor).map_err(|error| about(name, error))
    }

    /// Sets every parameter of `model`.
    ///
    /// A tensor that is missing, misshapen, not finite or left over is an error that names it, and
    /// then the model is as it was.
    pub fn apply(&self, model: &mut (impl Parameters<T> + ?Sized)) -> Result<()> {
        let (mut unused, mut loaded) =
            (self.tensors.keys().chain(self.quantized.keys()).collect::<BTreeSet<_>>(), Vec::new());
        model.visit(Path::default(), &mut |path, param| {
            let (name, mut param) = (path.to_string(), param.clone());
            let contents =
                match (unused.remove(&name), self.tensors.get(&name), self.quantized.get(&name)) {
                    (true, Some(tensor), _) => finite(tensor)
                        .and_then(|()| param.import(tensor))
                        .map(|()| Contents::Floats(param.shared())),
                    (true, _, Some(matrix)) => (matrix.shape().require(
                        matrix.shape() == param.shape(),
                        format_args!("the shape {}", param.shape()),
                    ))
                    .map(|()| Contents::Integers(Arc::clone(matrix))),
                    _ => Err(Error::data(MISSING)),
                };
            loaded.push(contents.map_err(|error| about(&name, error)));
        });
        let mut loaded = loaded.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
        if let Some(name) = unused.first() {
            return Err(about(name, "the network has no such parameter; drop it with `renamed`"));
        }
        model.visit_mut(Path::default(), &mut |_, param| {
            loaded.next().into_iter().for_each(|own| param.set_contents(own))
        });
        Ok(())
    }

    /// The bytes of a safetensors file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut all: Vec<_> = self
            .tensors
            .iter()
            .map(|(name, tensor)| (name.clone(), encode(&tensor.shape(), tensor)))
            .collect();
        for (name, matrix) in &self.quantized {
            let Plain { shape, bytes, scales, range } = IntegerMatrix::clone(matrix).into();
            all.push((name.clone(), (Dtype::I8, shape, bytes)));
            all.push((format!("{name}.scale"), encode(&[scales.len()], &scales)));
            all.extend(range.map(|range| (format!("{name}.input_range"), encode(&[2], &range))));
        }
        let all = by_name(all)?;
        let views = all.iter().map(|(name, (dtype, shape, data))| {
            Ok((name, TensorView::new(*dtype, shape.clone(), data)?))
        });
        let bytes = views
            .collect::<Result<Vec<_>, _>>()
            .and_then(|views| safetensors::serialize(views, None));
        bytes.map_err(|error| Error::Format(format!("the weights cannot be saved: {error}")))
    }

    /// Reads the F16, BF16, F32, F64 and quantized tensors of a safetensors file. It passes over
    /// I64 and boolean ones, which are PyTorch's counters and masks, and refuses any other.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let file = by_name(SafeTensors::deserialize(bytes).map_err(damaged)?.tensors())?;
        let mut weights = Self::default();
        for (name, view) in &file {
            let (shape, data) = (Shape::new(view.shape()).map_err(damaged)?, view.data());
            let tensor = match view.dtype() {
                Dtype::F16 => decode(shape, data, |word| f16::from_le_bytes(word).into()),
                Dtype::BF16 => decode(shape, data, |word| bf16::from_le_bytes(word).into()),
                Dtype::F32 => decode(shape, data, |word| f32::from_le_bytes(word).into()),
                Dtype::F64 => decode(shape, data, f64::from_le_bytes),
                Dtype::I8 | Dtype::I64 | Dtype::BOOL => continue,
                other => {
                    return Err(about(name, format_args!("its {other:?} values cannot be read")));
                }
            };
            weights.tensors.insert(name.clone(), tensor);
        }
        for (name, view) in file.iter().filter(|(_, view)| view.dtype() == Dtype::I8) {
            let mut take = |part| {
                weights
                    .tensors
                    .remove(&format!("{name}.{part}"))
                    .map(|own| own.cast::<f32>().to_vec())
            };
            let scales = take("scale").ok_or_else(|| about(name, "it has no scales"))?;
            let range = take("input_range").map(|range| {
                range.try_into().map_err(|_| about(name, "its range is not two numbers"))
            });
            let plain = Plain {
                shape: view.shape().to_vec(),
                bytes: view.data().to_vec(),
                scales,
                range: range.transpose()?,
            };
            let matrix = IntegerMatrix::try_from(plain).map_err(|error| about(name, error))?;
            weights.quantized.insert(name.clone(), matrix.into());
        }
        Ok(weights)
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
