//! One convolution's shapes, its method, and the layout of its filters.
//!
//! Each call works on a few whole images, so that its caller can go on with them
//! while they are in the cache.

use wellfit_core::View;

use super::direct;
use super::slide::Slide;
use super::winograd::{self, POINTS, TILES, WIDTH};
use crate::parallel::Shards;
use crate::{Pool, Product, Scalar, Tensor, kernel};

/// Rows of `cols` values that start `stride` apart.
#[inline(always)]
pub(crate) fn matrix<T: Scalar>(
    values: &[T],
    rows: usize,
    cols: usize,
    stride: usize,
) -> View<'_, T> {
    View::strided(values, rows, cols, (stride, 1))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Patches,
    Depthwise,
    Winograd,
}

/// Below this many tiles in the batch, transforming the filters costs more than it saves.
const FEWEST_TILES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) slide: Slide,
    /// The height and width of an image.
    pub(crate) input: [usize; 2],
    pub(crate) output: [usize; 2],
    /// The channels.
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    pub(super) groups: usize,
    /// Groups too narrow to fill a vector are bundled, with zeros for weights between them.
    pub(super) bundles: usize,
    /// The inputs and outputs of a bundle.
    pub(super) bundle: (usize, usize),
    method: Method,
    /// Whether the batch is one image, so that threads must share out its products instead.
    alone: bool,
}

impl Plan {
    pub(crate) fn new(
        slide: Slide,
        [input, output]: [[usize; 2]; 2],
        [inputs, outputs]: [usize; 2],
        groups: usize,
        batch: usize,
    ) -> Self {
        let (c, k) = (inputs / groups, outputs / groups);
        let fills = |merged: &usize| groups.is_multiple_of(*merged) && merged * c.min(k) >= WIDTH;
        let merged = (1..groups).find(fills).unwrap_or(groups);
        let (bundles, bundle, method) =
            (groups / merged, (merged * c, merged * k), Method::Patches);
        let alone = batch == 1;
        let plan =
            Self { slide, input, output, inputs, outputs, groups, bundles, bundle, method, alone };
        if (c, k) == (1, 1) && groups > 1 {
            return Self { bundles: groups, bundle: (1, 1), method: Method::Depthwise, ..plan };
        }
        let suits = plan.suits_winograd() && batch * plan.tiles() >= FEWEST_TILES;
        if suits { Self { method: Method::Winograd, ..plan } } else { plan }
    }

    /// Whether Winograd's method applies, and at least halves the multiplications.
    fn suits_winograd(&self) -> bool {
        let Self { slide, inputs, outputs, output, .. } = *self;
        (slide.kernel, slide.stride, slide.dilation) == ([3; 2], [1; 2], [1; 2])
            && inputs.is_multiple_of(WIDTH)
            && outputs.is_multiple_of(WIDTH)
            && 2 * POINTS * self.tiles() <= 9 * output[0] * output[1]
    }

    /// Whether the forward pass does best to transform the filters a panel at a time: if they are too large
    /// for the cache, or one image has several runs of tiles for threads to share out.
    pub(super) fn suits_panels(&self, batch: usize) -> bool {
        let large = self.inputs * self.outputs > 64 * 64 || (batch == 1 && self.tiles() > TILES);
        self.groups == 1 && self.suits_winograd() && large
    }

    /// Whether it is one product with the patches of the input.
    pub(super) fn is_one_product(&self) -> bool {
        self.groups == 1 && self.method == Method::Patches
    }

    pub(super) fn write<T: Scalar>(&self, product: Product<'_, T>, out: &mut [T]) {
        if self.alone { product.write(out) } else { product.write_here(out) }
    }

    pub(crate) fn input_len(&self) -> usize {
        self.input[0] * self.input[1] * self.inputs
    }

    pub(crate) fn output_len(&self) -> usize {
        self.output[0] * self.output[1] * self.outputs
    }

    /// The multiply-adds for one image, by the definition.
    pub(crate) fn multiply_adds(&self) -> usize {
        self.output_len() * self.slide.taps() * (self.inputs / self.groups)
    }

    /// The 4×4 tiles of one image's output.
    pub(super) fn tiles(&self) -> usize {
        self.output[0].div_ceil(4) * self.output[1].div_ceil(4)
    }

    /// How many images to pass at a time.
    pub(crate) fn block(&self) -> usize {
        (TILES / self.tiles()).max(1)
    }

    /// Shards of a batch. Each keeps its own sums for the filters, so they are few.
    pub(crate) fn shards(&self, batch: usize) -> Shards {
        Shards::at_most(batch, self.multiply_adds() / 8, (batch / self.block()).clamp(2, 8))
    }

    /// The length of the filters once bundled: taps by a bundle's inputs by all outputs.
    pub(crate) fn taps_len(&self) -> usize {
        self.slide.taps() * self.bundle.0 * self.outputs
    }

    /// The room that [`forward`] and [`backward`] work in.
    pub(crate) fn scratch<T: Scalar>(&self, pool: &Pool<T>) -> Tensor<T> {
        pool.tensor([match self.method {
            Method::Patches => {
                direct::height(self) * self.output[1] * self.slide.taps() * self.bundle.0
            }
            Method::Depthwise => 0,
            Method::Winograd => 2 * POINTS * winograd::slot(self, TILES),
        }])
    }

    /// Visits each run of weights that share a tap, an input and a group: where it starts among
    /// the weights, and its tap, its input within the bundle, and its outputs.
    #[inline(always)]
    fn each_run(&self, mut visit: impl FnMut(usize, usize, usize, std::ops::Range<usize>)) {
        let (c, k) = (self.inputs / self.groups, self.outputs / self.groups);
        for group in 0..self.groups {
            let first = group * c % self.bundle.0;
            for tap in 0..self.slide.taps() {
                for input in 0..c {
                    let own = (tap * c + input) * self.outputs + group * k;
                    visit(own, tap, first + input, group * k..(group + 1) * k);
                }
            }
        }
    }

    /// Lends `body` zeroed sums for [`backward`], and leaves them in `taps`, which are zeros.
    pub(crate) fn with_sums<T: Scalar>(
        &self,
        pool: &Pool<T>,
        taps: &mut [T],
        body: impl FnOnce(&mut [T]),
    ) {
        if self.method != Method::Winograd || taps.is_empty() {
            return body(taps);
        }
        let mut points = pool.zeros([taps.len() / 9 * POINTS]);
        body(&mut points);
        contract(&points, taps);
    }
}

/// The weights, laid out for one direction.
pub(crate) struct Filters<'a, T> {
    weights: &'a [T],
    packed: Option<Tensor<T>>,
}

impl<'a, T: Scalar> Filters<'a, T> {
    pub(crate) fn new(plan: &Plan, pool: &Pool<T>, weights: &'a [T], backward: bool) -> Self {
        Self { weights, packed: pack(plan, pool, weights, backward) }
    }

    pub(crate) fn values(&self) -> &[T] {
        self.packed.as_deref().unwrap_or(self.weights)
    }
}

kernel! {
    fn pack<T>(plan: &Plan, pool: &Pool<T>, weights: &[T], backward: bool) -> Option<Tensor<T>> {
        let (c, outputs) = (plan.bundle.0, plan.outputs);
        let turned = backward && plan.method == Method::Winograd;
        let bundled = (turned || plan.taps_len() > weights.len()).then(|| {
            let mut taps = pool.zeros([plan.taps_len()]);
            let to = &mut *taps;
            plan.each_run(|own, tap, input, run| {
                for (output, &weight) in run.zip(&weights[own..]) {
                    let within = if turned { output * c + input } else { input * outputs + output };
                    to[tap * c * outputs + within] = weight;
                }
            });
            taps
        });
        if plan.method != Method::Winograd {
            return bundled;
        }
        let mut points = pool.tensor([POINTS * c * outputs]);
        winograd::expand(bundled.as_deref().unwrap_or(weights), &mut points);
        Some(points)
    }

    fn contract<T>(points: &[T], taps: &mut [T]) {
        winograd::contract(points, taps);
    }

    /// Adds the sums that [`Plan::with_sums`] left to the weights' gradient.
    pub(crate) fn add_taps<T>(plan: &Plan, taps: &[T], gradient: &mut [T]) {
        plan.each_run(#[inline(always)] |own, tap, input, run| {
            let sums = &taps[(tap * plan.bundle.0 + input) * plan.outputs..][run];
            gradient[own..].iter_mut().zip(sums).for_each(|(to, sum)| *to += sum);
        });
    }

    /// Sets the images `y` to the convolution of `x`.
    pub(crate) fn forward<T>(plan: &Plan, filters: &[T], x: &[T], y: &mut [T], scratch: &mut [T]) {
        match plan.method {
            Method::Patches => direct::forward(plan, filters, x, y, scratch),
            Method::Winograd => winograd::forward(plan, filters, x, y, scratch),
            Method::Depthwise => {
                y.fill(0.0);
                direct::depthwise::<T, 0>(plan, x.len() / plan.input_len(), y, [filters, x]);
            }
        }
    }

    /// Sets `dx` and adds to the filters' `sums`, unless they are empty.
    pub(crate) fn backward<T>(plan: &Plan, filters: &[T], x: &[T], dy: &[T], dx: &mut [T], sums: &mut [T], scratch: &mut [T]) {
        dx.fill(0.0);
        let to_input = (!dx.is_empty()).then_some((filters, dx));
        let to_filters = (!sums.is_empty()).then_some((x, sums));
        match plan.method {
            Method::Patches => direct::backward(plan, dy, to_input, to_filters, scratch),
            Method::Winograd => winograd::backward(plan, dy, to_input, to_filters, scratch),
            Method::Depthwise => {
                let images = dy.len() / plan.output_len();
                if let Some((x, sums)) = to_filters {
                    direct::depthwise::<T, 1>(plan, images, sums, [x, dy]);
                }
                if let Some((filters, dx)) = to_input {
                    direct::depthwise::<T, 2>(plan, images, dx, [dy, filters]);
                }
            }
        }
    }
}
