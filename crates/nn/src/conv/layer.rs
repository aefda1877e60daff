//! The settings of a convolution, and its layer.

use wellfit_core::random::Generator;
use wellfit_core::{Limits, Result, check};

use super::integer::Filter;
use super::operation::Geometry;
use super::slide::{Sizes, Slide};
use crate::{Init, Module, Param, Parameters, Role, Scalar, Shape, Tape, Tensor, Var, parameters};

/// The settings of a convolution over `[batch, steps, channels]`.
pub type Conv1d = Convolution<1>;

/// The settings of a convolution over `[batch, height, width, channels]`.
pub type Conv2d = Convolution<2>;

/// The settings of a convolution along `D` axes, with PyTorch's meanings.
///
/// ```
/// use wellfit_core::random::generator;
/// use wellfit_nn::{Conv2d, Module, Parameters, Tensor};
///
/// let conv = Conv2d::new(8, 16, 3).stride(2).padding(1).groups(4).build(&mut generator(0, 0))?;
/// assert_eq!(conv.n_parameters(), 3 * 3 * 2 * 16 + 16);
/// assert_eq!(conv.infer(&Tensor::<f32>::zeros([5, 28, 28, 8]))?.shape(), [5, 14, 14, 16]);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convolution<const D: usize> {
    geometry: Geometry,
    bias: bool,
    init: Init,
}

impl<const D: usize> Convolution<D> {
    /// Filters of this size from `inputs` channels to `outputs`, with a bias and [`Init::He`].
    pub fn new(inputs: usize, outputs: usize, kernel: impl Into<Sizes<D>>) -> Self {
        let slide = Slide::new(D, kernel.into().or(1));
        let geometry = Geometry { slide, inputs, outputs, groups: 1, transposed: None };
        Self { geometry, bias: true, init: Init::He }
    }

    /// Sets the distance between the places of the filter; 1 by default.
    #[must_use]
    pub fn stride(mut self, stride: impl Into<Sizes<D>>) -> Self {
        self.geometry.slide.stride = stride.into().or(1);
        self
    }

    /// Sets the zeros added at both ends of each axis; none by default.
    #[must_use]
    pub fn padding(mut self, padding: impl Into<Sizes<D>>) -> Self {
        self.geometry.slide.padding = padding.into().or(0);
        self
    }

    /// Sets the distance between the filter's taps; 1 by default.
    #[must_use]
    pub fn dilation(mut self, dilation: impl Into<Sizes<D>>) -> Self {
        self.geometry.slide.dilation = dilation.into().or(1);
        self
    }

    /// Splits the channels into groups that do not mix, which divides the weights by their number.
    /// With one input in each group, the convolution is depthwise.
    #[must_use]
    pub fn groups(mut self, groups: usize) -> Self {
        self.geometry.groups = groups;
        self
    }

    /// Makes it the transpose of a convolution, so that the stride enlarges. Several sizes shrink
    /// to the same one, and `output_padding`, which is below the stride or the dilation, picks one.
    #[must_use]
    pub fn transposed(mut self, output_padding: impl Into<Sizes<D>>) -> Self {
        self.geometry.transposed = Some(output_padding.into().or(0));
        self
    }

    /// Drops the bias, which is useless before batch normalisation.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: false, ..self }
    }

    /// Sets where the weights start.
    #[must_use]
    pub fn init(self, init: Init) -> Self {
        Self { init, ..self }
    }

    /// Checks the settings, and draws the weights.
    pub fn build<T: Scalar>(self, rng: &mut Generator) -> Result<Conv<T>> {
        let Geometry { slide, inputs, outputs, groups, transposed } = self.geometry;
        slide.check()?;
        check::at_least("inputs", inputs, 1)?;
        check::at_least("outputs", outputs, 1)?;
        let divides = inputs.is_multiple_of(groups) && outputs.is_multiple_of(groups);
        let allowed = format_args!("a divisor of both {inputs} and {outputs} channels");
        check::setting(divides, "groups", groups, allowed)?;
        for (axis, extra) in transposed.into_iter().flatten().enumerate() {
            let fits = extra < slide.stride[axis].max(slide.dilation[axis]);
            check::setting(fits, "output_padding", extra, "below the stride or the dilation")?;
        }
        let shape = self.geometry.weight_shape()?;
        Limits::default().check_matrix::<T>("the filters", shape.rows(), shape.width())?;
        let fans = [inputs, outputs].map(|channels| channels / groups * slide.taps());
        let weight = Param::new(self.init.tensor(shape, fans, rng), Role::Weight);
        Ok(Conv {
            weight: weight.saved_as(if D == 2 { &[3, 2, 0, 1] } else { &[2, 1, 0] }),
            bias: self.bias.then(|| Param::new(Tensor::zeros([outputs]), Role::Bias)),
            geometry: self.geometry,
        })
    }
}

impl Geometry {
    pub(super) fn weight_shape(&self) -> Result<Shape> {
        let ([inputs, outputs], [height, width]) = (self.channels(), self.slide.kernel);
        Shape::new(&[height, width, inputs / self.groups, outputs][2 - self.slide.axes..])
    }
}

/// A convolution, as [`Conv1d`] and [`Conv2d`] build it.
#[derive(Clone, Debug, PartialEq)]
pub struct Conv<T: Scalar = f32> {
    /// The kernel's axes, a group's inputs, and the outputs; if transposed, the last two swap roles.
    /// Files hold PyTorch's order.
    pub weight: Param<T>,
    /// One value for each output channel.
    pub bias: Option<Param<T>>,
    pub(super) geometry: Geometry,
}

impl<T: Scalar> Conv<T> {
    /// The weights, which stay bytes if they are quantized and integer products suit `x`.
    pub(super) fn filters(&self, tape: &mut Tape<T>, x: Var) -> Var {
        if self.geometry.suits_integers(tape.shape(x)) {
            tape.param(&self.weight)
        } else {
            tape.floats(&self.weight)
        }
    }
}

impl<T: Scalar> Parameters<T> for Conv<T> {
    parameters!(T: weight, bias);
}

impl<T: Scalar> Module<T> for Conv<T> {
    fn forward(&self, tape: &mut Tape<T>, x: Var) -> Result<Var> {
        let (operation, weight) = (Filter(self.geometry), self.filters(tape, x));
        match self.bias.as_ref().map(|bias| tape.param(bias)) {
            Some(bias) => tape.apply(operation, &[x, weight, bias]),
            None => tape.apply(operation, &[x, weight]),
        }
    }

    fn kind(&self) -> String {
        let Geometry { slide: Slide { axes, kernel, .. }, groups, transposed, .. } = self.geometry;
        let name = if transposed.is_some() { "Transposed conv" } else { "Conv" };
        let height = if axes == 2 { format!("{}×", kernel[0]) } else { String::new() };
        let groups = if groups > 1 { format!(" in {groups} groups") } else { String::new() };
        format!("{name} {height}{}{groups}", kernel[1])
    }
}
