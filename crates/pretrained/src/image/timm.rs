//! The `config.json` that timm publishes beside a network's weights.

use serde::{Deserialize, Serialize};
use wellfit_core::{Result, check};
use wellfit_nn::ResNet;

use crate::config::Config;

/// A residual network, and the pixels that it was trained on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Architecture {
    pub(super) width: usize,
    pub(super) blocks: Vec<usize>,
    pub(super) small_images: bool,
    /// The outputs of its head, which it lacks if there are none.
    pub(super) classes: usize,
    /// Each channel's mean and deviation, for pixels from 0 to 1.
    pub(super) channels: Vec<[f32; 2]>,
}

/// The most blocks of a stage. It keeps a damaged number from filling the memory.
const MOST_BLOCKS: usize = 256;

impl Architecture {
    /// The network, and the height and width of its training images.
    pub(super) fn read(config: &Config) -> Result<(Self, [usize; 2])> {
        let blocks = match config.optional::<String>("architecture")?.as_deref() {
            Some("resnet18") => [2, 2, 2, 2],
            Some("resnet34") => [3, 4, 6, 3],
            _ => return Err(config.refuse("architecture", "\"resnet18\" or \"resnet34\"")),
        };
        config.expect("global_pool", "avg")?;
        let (arguments, data) = (config.section("model_args")?, config.section("pretrained_cfg")?);
        arguments.only(&["layers", "global_pool"])?;
        arguments.expect("global_pool", "avg")?;
        let [channels, height, width]: [usize; 3] = data.get("input_size")?;
        let [mean, deviation]: [Vec<f32>; 2] = [data.get("mean")?, data.get("std")?];
        data.check(channels.min(height).min(width) > 0, "input_size", "three sizes above 0")?;
        data.check(mean.len() == channels, "mean", format_args!("{channels} numbers"))?;
        let sound = deviation.len() == channels && deviation.iter().all(|&value| value > 0.0);
        data.check(sound, "std", format_args!("{channels} numbers above 0"))?;
        let architecture = Self {
            width: 64,
            blocks: arguments.optional("layers")?.unwrap_or(blocks).to_vec(),
            small_images: false,
            classes: config.optional("num_classes")?.map_or_else(|| data.get("num_classes"), Ok)?,
            channels: mean.into_iter().zip(deviation).map(Into::into).collect(),
        };
        Ok((architecture, [height, width]))
    }

    /// The settings that build it, with a head in any case.
    pub(super) fn settings(&self) -> Result<ResNet> {
        let fits = self.blocks.iter().all(|blocks| (1..=MOST_BLOCKS).contains(blocks));
        let allowed = format_args!("from 1 to {MOST_BLOCKS} in each stage");
        check::setting(fits, "layers", format_args!("{:?}", self.blocks), allowed)?;
        let net = ResNet::new(self.channels.len(), self.classes.max(1)).width(self.width);
        Ok(net.blocks(self.blocks.clone()).small_images(self.small_images))
    }
}
