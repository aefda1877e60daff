//! Builders of the usual image networks.

use wellfit_core::random::Generator;
use wellfit_core::{Limits, Result, check};

use super::block::normalised;
use super::{Conv, Conv2d, ConvBlock, GlobalPooling, Pooling2d, fused, fuses};
use crate::{
    Activation, BatchNorm, Dense, Init, Module, Parameters, Scalar, Sequential, Tape, Var,
    parameters,
};

/// Filters that keep the size, or divide it by the stride, and feed batch normalisation.
fn filters(inputs: usize, outputs: usize, kernel: usize, stride: usize) -> Conv2d {
    // Normalisation undoes the weights' size, which then only sets how fast they turn. These are
    // smaller than He's, so they learn sooner.
    let bound = (inputs as f64 * (kernel * kernel) as f64).sqrt().recip();
    let conv = Conv2d::new(inputs, outputs, kernel).stride(stride).padding(kernel / 2);
    conv.without_bias().init(Init::Uniform(bound))
}

/// The settings of a VGG-style stack: stages of 3×3 [`ConvBlock`]s, each of which ends by halving
/// the image. Append a head of your own to what it builds.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Dense, Flatten, Module, Sequential, Vgg};
///
/// let rng = &mut generator(0, 0);
/// let stack: Sequential = Vgg::new(1).stage([32, 32]).stage([64, 64]).build(rng)?;
/// let net = stack.then(Flatten).then(Dense::new(7 * 7 * 64, 10, rng));
/// assert_eq!(net.summary([1, 28, 28, 1])?.layers[3].receptive_field, Some(16));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See Simonyan and Zisserman (2015).
#[derive(Clone, Debug, PartialEq)]
pub struct Vgg {
    /// The channels of the images.
    pub inputs: usize,
    /// The channels of each layer of each stage.
    pub stages: Vec<Vec<usize>>,
    /// The groups of every layer but the first; 1 by default.
    pub groups: usize,
}

impl Vgg {
    /// No stages yet, for images of this many channels.
    pub fn new(inputs: usize) -> Self {
        Self { inputs, stages: Vec::new(), groups: 1 }
    }

    /// Appends a stage whose layers have these channels.
    #[must_use]
    pub fn stage(mut self, channels: impl IntoIterator<Item = usize>) -> Self {
        self.stages.push(channels.into_iter().collect());
        self
    }

    wellfit_core::setters! { groups: usize }

    /// Checks the settings, and draws the weights.
    pub fn build<T: Scalar>(&self, rng: &mut Generator) -> Result<Sequential<T>> {
        let (mut stack, mut inputs) = (Sequential::new(), self.inputs);
        check::at_least("stages", self.stages.len(), 1)?;
        for stage in &self.stages {
            check::at_least("the layers of a stage", stage.len(), 1)?;
            for (at, &outputs) in stage.iter().enumerate() {
                let groups = if stack.is_empty() { 1 } else { self.groups };
                let conv = filters(inputs, outputs, 3, 1).groups(groups).build(rng)?;
                stack = stack.then(ConvBlock::new(conv).pool(at + 1 == stage.len()));
                inputs = outputs;
            }
        }
        Ok(stack)
    }
}

/// Two normalised 3×3 convolutions whose result is added to the input, and then a ReLU. Its
/// parameters have the names of torchvision's `BasicBlock`.
#[derive(Clone, Debug)]
pub struct ResidualBlock<T: Scalar = f32> {
    conv1: Conv<T>,
    bn1: BatchNorm<T>,
    conv2: Conv<T>,
    bn2: BatchNorm<T>,
    /// Fits the input to the output, where they differ.
    downsample: Sequential<T>,
}

impl<T: Scalar> ResidualBlock<T> {
    /// A block that divides the height and width by `stride`.
    pub fn new(inputs: usize, outputs: usize, stride: usize, rng: &mut Generator) -> Result<Self> {
        let (conv1, mut downsample) =
            (filters(inputs, outputs, 3, stride).build(rng)?, Sequential::new());
        if stride > 1 || inputs != outputs {
            let conv = filters(inputs, outputs, 1, stride).build(rng)?;
            downsample = downsample.then(conv).then(BatchNorm::new(outputs));
        }
        Ok(Self {
            conv1,
            bn1: BatchNorm::new(outputs).relu(true),
            conv2: filters(outputs, outputs, 3, 1).build(rng)?,
            bn2: BatchNorm::new(outputs),
            downsample,
        })
    }
}

impl<T: Scalar> Parameters<T> for ResidualBlock<T> {
    parameters!(T: conv1, bn1, conv2, bn2, downsample);
}

impl<T: Scalar> Module<T> for ResidualBlock<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        if fuses(tape, &self.conv1) && fuses(tape, &self.conv2) {
            let kind = || self.conv1.kind();
            let body =
                tape.scope("conv1", kind, |tape| fused(tape, x, (&self.conv1, &self.bn1), None))?;
            let shortcut = tape.layer("downsample", &self.downsample, x)?;
            return tape.scope("conv2", kind, |tape| {
                fused(tape, body, (&self.conv2, &self.bn2), Some(shortcut))
            });
        }
        let mut body = x;
        for (name, conv, norm) in
            [("conv1", &self.conv1, &self.bn1), ("conv2", &self.conv2, &self.bn2)]
        {
            let kind = || format!("{}, {}", conv.kind(), norm.kind());
            body = tape.scope(name, kind, |tape| normalised(tape, body, conv, norm, false))?;
        }
        let shortcut = tape.layer("downsample", &self.downsample, x)?;
        let sum = tape.add(body, shortcut)?;
        Activation::Relu.forward(tape, sum)
    }
}

/// The settings of a residual network. The defaults are ResNet-18, with torchvision's names.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Module, ResNet, Tensor};
///
/// let net = ResNet::new(3, 10).width(8).blocks(vec![1, 1]).build(&mut generator(0, 0))?;
/// assert_eq!(net.infer(&Tensor::<f32>::zeros([2, 32, 32, 3]))?.shape(), [2, 10]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
///
/// See He and others (2016).
#[derive(Clone, Debug, PartialEq)]
pub struct ResNet {
    /// The channels of the images.
    pub inputs: usize,
    /// The outputs.
    pub classes: usize,
    /// The channels of the first stage; 64 by default. Each later one has twice as many, on an
    /// image of half the height and width.
    pub width: usize,
    /// The [`ResidualBlock`]s of each stage; four stages of 2 by default.
    pub blocks: Vec<usize>,
    /// Whether it begins with a 3×3 layer that keeps the size, as images of some 32 pixels need.
    /// By default a 7×7 layer and pooling divide the size by 4.
    pub small_images: bool,
}

impl ResNet {
    /// ResNet-18 for images of this many channels.
    pub fn new(inputs: usize, classes: usize) -> Self {
        Self { inputs, classes, width: 64, blocks: vec![2; 4], small_images: false }
    }

    wellfit_core::setters! { width: usize, blocks: Vec<usize>, small_images: bool }

    /// Checks the settings, and draws the weights.
    pub fn build<T: Scalar>(&self, rng: &mut Generator) -> Result<Sequential<T>> {
        check::at_least("classes", self.classes, 1)?;
        let (kernel, stride) = if self.small_images { (3, 1) } else { (7, 2) };
        let mut net = Sequential::new()
            .named("conv1", filters(self.inputs, self.width, kernel, stride).build(rng)?)
            .named("bn1", BatchNorm::new(self.width).relu(true));
        if !self.small_images {
            net = net.named("maxpool", Pooling2d::max(3).stride(2).padding(1));
        }
        let mut channels = self.width;
        for (at, &blocks) in self.blocks.iter().enumerate() {
            check::at_least("the blocks of a stage", blocks, 1)?;
            let mut stage = Sequential::new();
            for block in 0..blocks {
                let stride = if block == 0 && at > 0 { 2 } else { 1 };
                stage = stage.then(ResidualBlock::new(channels, channels * stride, stride, rng)?);
                channels *= stride;
            }
            net = net.named(format_args!("layer{}", at + 1), stage);
        }
        Limits::default().check_matrix::<T>("the head", channels, self.classes)?;
        let head = Dense::new(channels, self.classes, rng);
        Ok(net.named("avgpool", GlobalPooling::Average).named("fc", head))
    }
}
