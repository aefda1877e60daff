//! One small model of every saveable type, and what to ask of it once it is loaded.

mod answers;
mod inputs;
mod models;
mod steps;
mod wrappers;

use std::path::{Path, PathBuf};

use wellfit::Saved;
use wellfit::prelude::*;

pub use answers::Answers;

pub struct Specimen {
    pub name: String,
    /// Fits the model, and saves it.
    pub write: Box<dyn Fn(&Path) -> Result<()> + Sync>,
    /// Loads a file of the model's type, and uses the model in every way that it offers.
    pub ask: Box<dyn Fn(&Path) -> Result<Answers> + Sync>,
}

impl Specimen {
    /// Where its frozen file is.
    pub fn path(&self) -> PathBuf {
        folder().join(format!("{}.wellfit", self.name))
    }
}

#[derive(Default)]
struct Zoo(Vec<Specimen>);

impl Zoo {
    fn add<M: Saved + 'static>(
        &mut self,
        name: &str,
        fit: impl Fn() -> Result<M> + Sync + 'static,
        ask: impl Fn(&mut M, &mut Answers) + Sync + 'static,
    ) {
        let ask = move |path: &Path| {
            let mut answers = Answers::default();
            ask(&mut M::load(path)?, &mut answers);
            Ok(answers)
        };
        let write = Box::new(move |path: &Path| fit()?.save(path));
        self.0.push(Specimen { name: name.into(), write, ask: Box::new(ask) });
    }
}

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1")
}

pub fn specimens() -> Vec<Specimen> {
    let mut zoo = Zoo::default();
    let families = [
        steps::numeric,
        steps::encoders,
        steps::decomposition,
        models::linear,
        models::kernels,
        models::neighbors,
        models::trees,
        models::clusters,
        models::networks,
        models::agents,
        wrappers::selection,
        wrappers::studies,
    ];
    families.iter().for_each(|add| add(&mut zoo));
    zoo.0
}
