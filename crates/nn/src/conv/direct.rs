//! Filters of any shape: patches copied into rows and multiplied, or depthwise sums in place.

use std::ops::Range;

use wellfit_core::View;
use wellfit_core_linalg::parallel::blocks;

use super::plan::{Plan, matrix};
use crate::{Product, Scalar};

/// The pixels of one block of patches, unless a row of the output is longer.
const PIXELS: usize = 128;

/// The channels that are worked on as one vector.
const LANES: usize = 16;

/// The pixels of one output row for which one tap reads no padding.
#[derive(Clone, Copy)]
struct Run {
    tap: usize,
    /// The first output pixel, the input pixel that it reads, and the distance to the next one's.
    pixel: usize,
    source: usize,
    step: usize,
    len: usize,
}

impl Run {
    /// Each output pixel with its input pixel.
    #[inline(always)]
    fn pairs(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.len).map(move |at| (self.pixel + at, self.source + at * self.step))
    }
}

/// Visits the runs of some `rows`, which count over all images. Output pixels count from the first.
#[inline(always)]
fn each_run(plan: &Plan, rows: Range<usize>, mut visit: impl FnMut(Run)) {
    let (slide, step) = (&plan.slide, plan.slide.stride[1]);
    for across in 0..slide.kernel[1] {
        let (outputs, first) = slide.reach(1, across, plan.input[1], plan.output[1]);
        let (mut image, mut y) = (rows.start / plan.output[0], rows.start % plan.output[0]);
        for row in 0..if outputs.is_empty() { 0 } else { rows.len() } {
            for down in 0..slide.kernel[0] {
                let Some(source) = slide.source(0, y, down, plan.input[0]) else { continue };
                let source = (image * plan.input[0] + source) * plan.input[1] + first;
                let (tap, pixel) =
                    (down * slide.kernel[1] + across, row * plan.output[1] + outputs.start);
                visit(Run { tap, pixel, source, step, len: outputs.len() });
            }
            (image, y) = if y + 1 == plan.output[0] { (image + 1, 0) } else { (image, y + 1) };
        }
    }
}

/// The values that are copied as one.
const RUN: usize = 8;

/// As [`gather`], where each line of a patch is adjacent in the image and at least a [`RUN`] long.
#[inline(always)]
fn gather_lines<F: Scalar>(plan: &Plan, rows: Range<usize>, x: &[F], patches: &mut [F]) {
    let (slide, c) = (&plan.slide, plan.inputs);
    let (line, width) = (slide.kernel[1] * c, plan.input[1] * c);
    let (depth, step, padding) =
        (slide.kernel[0] * line, slide.stride[1] * c, slide.padding[1] * c);
    for (row, patches) in rows.zip(patches.chunks_exact_mut(plan.output[1] * depth)) {
        let (image, y) = (row / plan.output[0], row % plan.output[0]);
        for down in 0..slide.kernel[0] {
            let source = slide.source(0, y, down, plan.input[0]);
            let source =
                source.map_or(&[][..], |y| &x[(image * plan.input[0] + y) * width..][..width]);
            for (col, patch) in patches.chunks_exact_mut(depth).enumerate() {
                let (to, start) =
                    (&mut patch[down * line..][..line], (col * step).wrapping_sub(padding));
                if let Some(from) = source.get(start..start.wrapping_add(line)) {
                    // A call to `memcpy` would cost more than the few channels of a first layer.
                    if line > 4 * RUN {
                        to.copy_from_slice(from);
                        continue;
                    }
                    for at in [0, RUN, 2 * RUN, 3 * RUN].map(|at| at.min(line - RUN)) {
                        to[at..][..RUN].copy_from_slice(&from[at..][..RUN]);
                    }
                } else {
                    let before = padding.saturating_sub(col * step).min(line);
                    let from =
                        source.get((col * step).saturating_sub(padding)..).unwrap_or_default();
                    let len = from.len().min(line - before);
                    to.fill(F::of(0.0));
                    to[before..][..len].copy_from_slice(&from[..len]);
                }
            }
        }
    }
}

/// The patches of one bundle, whose channels begin `x`: a row for each output pixel.
#[inline(always)]
pub(super) fn gather<'a, F: Scalar>(
    plan: &Plan,
    rows: Range<usize>,
    x: &[F],
    patches: &'a mut [F],
) -> View<'a, F> {
    let (taps, inputs, n) = (plan.slide.taps(), plan.inputs, rows.len() * plan.output[1]);
    let depth = taps * plan.bundle.0;
    if plan.bundles == 1 && plan.slide.dilation[1] == 1 && plan.slide.kernel[1] * inputs >= RUN {
        gather_lines(plan, rows, x, patches);
        return matrix(patches, n, depth, depth);
    }
    if plan.slide.padding != [0, 0] {
        patches[..n * depth].fill(F::of(0.0));
    }
    // With one channel, a run is adjacent in the image, and stays so if patches are stored by tap.
    if inputs == 1 && plan.slide.stride[1] == 1 {
        each_run(plan, rows, |Run { tap, pixel, source, len, .. }| {
            patches[tap * n + pixel..][..len].copy_from_slice(&x[source..][..len]);
        });
        return matrix(patches, taps, n, n).transposed();
    }
    // A call to `memcpy` would cost more than the few channels of a first layer.
    macro_rules! copy {
        ($c:expr) => {
            each_run(plan, rows, |run| {
                for (pixel, source) in run.pairs() {
                    patches[pixel * depth + run.tap * $c..][..$c]
                        .copy_from_slice(&x[source * inputs..][..$c]);
                }
            })
        };
    }
    match plan.bundle.0 {
        1 => copy!(1),
        3 => copy!(3),
        c => copy!(c),
    }
    matrix(patches, n, depth, depth)
}

/// The output rows of one block.
pub(super) fn height(plan: &Plan) -> usize {
    (PIXELS / plan.output[1]).max(1)
}

/// The blocks of output rows in `len` output values, with their first pixels and their pixels.
fn row_blocks(plan: &Plan, len: usize) -> impl Iterator<Item = (Range<usize>, usize, usize)> {
    let width = plan.output[1];
    blocks(0..len / (width * plan.outputs), height(plan))
        .map(move |rows| (rows.clone(), rows.start * width, rows.len() * width))
}

pub(super) fn forward<F: Scalar>(
    plan: &Plan,
    filters: &[F],
    x: &[F],
    y: &mut [F],
    patches: &mut [F],
) {
    let (depth, (c, k)) = (plan.slide.taps() * plan.bundle.0, plan.bundle);
    for (rows, first, _) in row_blocks(plan, y.len()) {
        for bundle in 0..plan.bundles {
            let filters = matrix(&filters[bundle * k..], depth, k, plan.outputs);
            let product =
                Product::new(gather(plan, rows.clone(), &x[bundle * c..], patches), filters);
            plan.write(product.stride(plan.outputs), &mut y[first * plan.outputs + bundle * k..]);
        }
    }
}

#[inline(always)]
pub(super) fn backward<F: Scalar>(
    plan: &Plan,
    dy: &[F],
    mut to_input: Option<(&[F], &mut [F])>,
    mut to_filters: Option<(&[F], &mut [F])>,
    patches: &mut [F],
) {
    let (depth, (c, k)) = (plan.slide.taps() * plan.bundle.0, plan.bundle);
    for (rows, first, n) in row_blocks(plan, dy.len()) {
        for bundle in 0..plan.bundles {
            let dy = matrix(&dy[first * plan.outputs + bundle * k..], n, k, plan.outputs);
            if let Some((x, sums)) = &mut to_filters {
                let patches = gather(plan, rows.clone(), &x[bundle * c..], patches);
                let product = Product::new(patches.transposed(), dy);
                plan.write(product.accumulate(true).stride(plan.outputs), &mut sums[bundle * k..]);
            }
            let Some((filters, dx)) = &mut to_input else { continue };
            let filters = matrix(&filters[bundle * k..], depth, k, plan.outputs);
            plan.write(Product::new(dy, filters.transposed()), patches);
            each_run(
                plan,
                rows.clone(),
                #[inline(always)]
                |run| {
                    for (pixel, source) in run.pairs() {
                        let (to, to_rest) =
                            dx[source * plan.inputs + bundle * c..][..c].as_chunks_mut::<LANES>();
                        let (from, rest) =
                            patches[pixel * depth + run.tap * c..][..c].as_chunks::<LANES>();
                        for (to, from) in to.iter_mut().zip(from) {
                            *to = add_product(*to, *from, [F::of(1.0); LANES]);
                        }
                        to_rest.iter_mut().zip(rest).for_each(|(to, &from)| *to += from);
                    }
                },
            );
        }
    }
}

#[inline(always)]
fn add_product<F: Scalar, const N: usize>(mut sums: [F; N], a: [F; N], b: [F; N]) -> [F; N] {
    (0..N).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    sums
}

/// `N` channels of one run of [`depthwise`]. The tap's values stay in a register.
#[inline(always)]
fn depthwise_run<F: Scalar, const TO: usize, const N: usize>(
    run: Run,
    c: usize,
    to: &mut [F],
    [next, last]: [&[F]; 2],
) {
    let read = |all: &[F], at: usize| *all[at * c..].first_chunk::<N>().expect("a whole pixel");
    let mut tap = read([next, to, last][TO], run.tap);
    for (pixel, source) in run.pairs() {
        let (at, other) = if TO == 0 {
            (pixel, read(last, source))
        } else {
            (source, read(if TO == 1 { last } else { next }, pixel))
        };
        if TO == 1 {
            tap = add_product(tap, other, read(next, source));
        } else {
            let sums = add_product(read(to, at), tap, other);
            to[at * c..][..N].copy_from_slice(&sums);
        }
    }
    if TO == 1 {
        to[run.tap * c..][..N].copy_from_slice(&tap);
    }
}

/// Depthwise filters and both their gradients are one sum: over every pair, two of its output
/// pixel (role 0), tap (1) and input pixel (2) multiply, and add to the third.
#[inline(always)]
pub(super) fn depthwise<F: Scalar, const TO: usize>(
    plan: &Plan,
    images: usize,
    to: &mut [F],
    [next, last]: [&[F]; 2],
) {
    let c = plan.inputs;
    for (rows, first, _) in row_blocks(plan, images * plan.output_len()) {
        each_run(
            plan,
            rows,
            #[inline(always)]
            |run| {
                let (run, whole) = (Run { pixel: first + run.pixel, ..run }, c - c % LANES);
                for at in (0..whole).step_by(LANES) {
                    depthwise_run::<F, TO, LANES>(
                        run,
                        c,
                        &mut to[at..],
                        [&next[at..], &last[at..]],
                    );
                }
                for at in whole..c {
                    depthwise_run::<F, TO, 1>(run, c, &mut to[at..], [&next[at..], &last[at..]]);
                }
            },
        );
    }
}
