//! Filters of any shape: patches copied into rows and multiplied, or depthwise sums in place.

use std::ops::Range;

use wellfit_core_linalg::parallel::blocks;

use super::plan::{Plan, matrix};
use crate::{Product, Scalar};

/// The pixels of one block of patches, unless a row of the output is longer.
const PIXELS: usize = 128;

/// Calls `visit` with the output pixel, the tap and the input pixel of every pair that is not in
/// the padding. `rows` count the output's rows over all images, and output pixels count from them.
#[inline(always)]
fn each_pair(plan: &Plan, rows: Range<usize>, mut visit: impl FnMut(usize, usize, usize)) {
    let slide = &plan.slide;
    for across in 0..slide.kernel[1] {
        let (outputs, first) = slide.reach(1, across, plan.input[1], plan.output[1]);
        let (mut image, mut y) = (rows.start / plan.output[0], rows.start % plan.output[0]);
        for row in 0..rows.len() {
            for down in 0..slide.kernel[0] {
                let Some(source) = slide.source(0, y, down, plan.input[0]) else { continue };
                let start = (image * plan.input[0] + source) * plan.input[1] + first;
                for (index, x) in outputs.clone().enumerate() {
                    let tap = down * slide.kernel[1] + across;
                    visit(row * plan.output[1] + x, tap, start + index * slide.stride[1]);
                }
            }
            (image, y) = if y + 1 == plan.output[0] { (image + 1, 0) } else { (image, y + 1) };
        }
    }
}

/// Copies the patches of one bundle, whose channels begin `x`.
fn gather<F: Scalar>(plan: &Plan, rows: Range<usize>, x: &[F], patches: &mut [F]) {
    let (taps, inputs) = (plan.slide.taps(), plan.inputs);
    if plan.slide.padding != [0, 0] {
        patches.fill(F::of(0.0));
    }
    // A call to `memcpy` would cost more than the few channels of a first layer.
    macro_rules! copy {
        ($c:expr) => {
            each_pair(plan, rows, |pixel, tap, source| {
                patches[(pixel * taps + tap) * $c..][..$c]
                    .copy_from_slice(&x[source * inputs..][..$c])
            })
        };
    }
    match plan.bundle.0 {
        1 => copy!(1),
        3 => copy!(3),
        c => copy!(c),
    }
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
    for (rows, first, n) in row_blocks(plan, y.len()) {
        for bundle in 0..plan.bundles {
            gather(plan, rows.clone(), &x[bundle * c..], patches);
            let filters = matrix(&filters[bundle * k..], depth, k, plan.outputs);
            let product = Product::new(matrix(patches, n, depth, depth), filters);
            product.stride(plan.outputs).write_here(&mut y[first * plan.outputs + bundle * k..]);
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
                gather(plan, rows.clone(), &x[bundle * c..], patches);
                let product = Product::new(matrix(patches, n, depth, depth).transposed(), dy);
                product.accumulate(true).stride(plan.outputs).write_here(&mut sums[bundle * k..]);
            }
            let Some((filters, dx)) = &mut to_input else { continue };
            let filters = matrix(&filters[bundle * k..], depth, k, plan.outputs);
            Product::new(dy, filters.transposed()).write_here(patches);
            each_pair(
                plan,
                rows.clone(),
                #[inline(always)]
                |pixel, tap, source| {
                    let to = &mut dx[source * plan.inputs + bundle * c..][..c];
                    let from = &patches[pixel * depth + tap * c..][..c];
                    to.iter_mut().zip(from).for_each(|(to, &from)| *to += from);
                },
            );
        }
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
        each_pair(
            plan,
            rows,
            #[inline(always)]
            |pixel, tap, source| {
                let at = [(first + pixel) * c, tap * c, source * c];
                let (a, b) = (&next[at[(TO + 1) % 3]..][..c], &last[at[(TO + 2) % 3]..][..c]);
                let terms = to[at[TO]..][..c].iter_mut().zip(a).zip(b);
                terms.for_each(|((to, &a), &b)| *to += a * b);
            },
        );
    }
}
