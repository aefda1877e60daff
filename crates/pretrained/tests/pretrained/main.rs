//! Tiny models in the formats of timm and sentence-transformers, and the published ones.

mod images;
#[cfg(feature = "hub")]
mod published;
mod texts;

use std::collections::BTreeMap;

use serde_json::Value;
use tempfile::TempDir;
use wellfit_conformance::Reference;
use wellfit_core::Frame;
use wellfit_nn::{Shape, Tensor, Weights};

fn reference() -> Reference {
    Reference::parse(include_str!("../reference.json"))
}

/// A value between −1 and 1 that the reference script computes too.
fn wave(at: usize, seed: usize) -> f64 {
    ((at * at % 1009) as f64 + 0.37 * at as f64 + seed as f64).sin()
}

/// Pixels from 0 to 1, with an image in each row.
fn pictures([count, height, width, channels]: [usize; 4]) -> Tensor {
    Tensor::from_fn([count, height * width * channels], |at| (0.5 + 0.5 * wave(at, 0)) as f32)
}

/// Awkward texts, and one that is past every limit.
fn texts() -> Vec<String> {
    let texts: Vec<String> = serde_json::from_str(include_str!("../texts.json")).unwrap();
    [texts, vec!["the cats sat ".repeat(200)]].concat()
}

fn values(frame: &Frame<f32>) -> Vec<f64> {
    frame.to_matrix().transpose().iter().map(|&value| value.into()).collect()
}

/// The files of a model, to change and then write to a folder.
#[derive(Clone)]
struct Model {
    files: BTreeMap<String, Value>,
    weights: Weights,
}

impl Model {
    /// The files that the reference script stored, with the weights that it used.
    fn parse(json: &str) -> Self {
        let mut files: BTreeMap<String, Value> = serde_json::from_str(json).unwrap();
        let shapes: BTreeMap<String, Vec<usize>> =
            serde_json::from_value(files.remove("model.safetensors").unwrap()).unwrap();
        let tensor = |(seed, (name, sizes)): (usize, (String, Vec<usize>))| {
            let shape = Shape::new(&sizes).unwrap();
            let (scale, shift) = match sizes.len() {
                1 => (0.2, f64::from(name.ends_with("weight") || name.ends_with("running_var"))),
                _ => (2.0 / ((shape.size() / sizes[0]) as f64).sqrt(), 0.0),
            };
            (name, Tensor::from_fn(shape, |at| (scale * wave(at, seed) + shift) as f32))
        };
        let tensors = shapes.into_iter().enumerate().map(tensor).collect();
        Self { files, weights: Weights { tensors, ..Weights::default() } }
    }

    /// The model with one setting changed. Dots in `key` lead into sections.
    fn with(mut self, file: &str, key: &str, value: impl Into<Value>) -> Self {
        let file = self.files.get_mut(file).unwrap();
        *key.split('.').fold(file, |own, key| match key.parse::<usize>() {
            Ok(at) => &mut own[at],
            Err(_) => &mut own[key],
        }) = value.into();
        self
    }

    fn without(mut self, name: &str) -> Self {
        assert!(self.files.remove(name).is_some() || self.weights.tensors.remove(name).is_some());
        self
    }

    fn with_tensor(mut self, name: &str, shape: impl Into<Shape>, value: f32) -> Self {
        self.weights.tensors.insert(name.into(), Tensor::from_fn(shape, |_| value));
        self
    }

    fn folder(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, json) in &self.files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, json.to_string()).unwrap();
        }
        self.weights.save(folder.path().join("model.safetensors")).unwrap();
        folder
    }
}
