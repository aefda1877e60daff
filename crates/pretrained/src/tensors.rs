//! An encoder's parameters within a saved model.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use wellfit_core::Result;
use wellfit_nn::{Parameters, Path, Weights};

#[derive(Serialize, Deserialize)]
pub(crate) struct Tensors {
    /// A safetensors file.
    weights: ByteBuf,
    /// The paths of those that are frozen.
    frozen: Vec<String>,
}

impl Tensors {
    pub(crate) fn of(net: &dyn Parameters) -> Result<Self> {
        let mut frozen = Vec::new();
        net.visit(Path::default(), &mut |path, param| {
            frozen.extend(param.is_frozen().then(|| path.to_string()));
        });
        Ok(Self { weights: Weights::of(net)?.to_bytes()?.into(), frozen })
    }

    /// The network that `build` makes of the weights, frozen as it was.
    pub(crate) fn restore<N: Parameters>(
        &self,
        build: impl FnOnce(&Weights) -> Result<N>,
    ) -> Result<N> {
        let mut net = build(&Weights::from_bytes(&self.weights)?)?;
        self.frozen.iter().try_for_each(|path| net.set_frozen(path, true))?;
        Ok(net)
    }
}
