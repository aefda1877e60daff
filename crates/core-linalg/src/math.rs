//! Elementary functions on SIMD vectors, written once for both float types.

use fearless_simd::SimdFloatElement;
use fearless_simd::prelude::*;
use wellfit_core::Float;

/// The facts of a float format that the kernels need.
pub(crate) trait Lane: Float + SimdFloatElement {
    const FRACTION_BITS: u32;
    const BIAS: f64;
    /// Below this, `exp` is within a factor of 4 of the smallest normal number.
    const EXP_LOW: f64;
    /// Above this, `exp` overflows.
    const EXP_HIGH: f64;
    /// Terms of each series that reach full precision on its reduced range.
    const EXP_TERMS: usize;
    const LN_TERMS: usize;
}

impl Lane for f32 {
    const FRACTION_BITS: u32 = 23;
    const BIAS: f64 = 127.0;
    const EXP_LOW: f64 = -86.5;
    const EXP_HIGH: f64 = 89.0;
    const EXP_TERMS: usize = 7;
    const LN_TERMS: usize = 4;
}

impl Lane for f64 {
    const FRACTION_BITS: u32 = 52;
    const BIAS: f64 = 1023.0;
    const EXP_LOW: f64 = -707.5;
    const EXP_HIGH: f64 = 710.0;
    const EXP_TERMS: usize = 13;
    const LN_TERMS: usize = 10;
}

/// The widest vector of `T` that the processor has.
pub(crate) type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// ln 2 in two parts; the first has so few bits that its multiples are exact.
const LN2_HIGH: f64 = 0.693_359_375;
const LN2_LOW: f64 = -2.121_944_400_546_905_8e-4;

/// `1 / k!`.
const TAYLOR: [f64; 14] = {
    let (mut terms, mut k) = ([1.0; 14], 1);
    while k < terms.len() {
        terms[k] = terms[k - 1] / k as f64;
        k += 1;
    }
    terms
};

/// `2 / (2k + 1)`.
const ATANH: [f64; 11] = {
    let (mut terms, mut k) = ([2.0; 11], 1);
    while k < terms.len() {
        terms[k] /= (2 * k + 1) as f64;
        k += 1;
    }
    terms
};

#[inline(always)]
pub(crate) fn splat<S: Simd, T: Lane>(simd: S, value: f64) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, T::of(value))
}

/// The polynomial with up to 16 `terms`, lowest first. Estrin's scheme sums them in pairs, since a
/// processor cannot look far enough ahead to hide Horner's one long chain.
#[inline(always)]
pub(crate) fn polynomial<S: Simd, T: Lane>(
    simd: S,
    terms: &[f64],
    x: Vector<T, S>,
) -> Vector<T, S> {
    let (mut parts, mut power) = ([x; 16], x);
    for (part, &term) in parts.iter_mut().zip(terms) {
        *part = splat::<S, T>(simd, term);
    }
    macro_rules! levels {
        ($($apart:literal: $($at:literal)*;)*) => {$(
            $(if $at + $apart < terms.len() {
                parts[$at] = parts[$at + $apart].mul_add(power, parts[$at]);
            })*
            if 2 * $apart < terms.len() {
                power *= power;
            }
        )*};
    }
    levels!(1: 0 2 4 6 8 10 12 14; 2: 0 4 8 12; 4: 0 8;);
    if terms.len() > 8 { parts[8].mul_add(power, parts[0]) } else { parts[0] }
}

/// `q` and `h` such that `eˣ = (1 + q) · 2h`, for `x` between `EXP_LOW` and `EXP_HIGH`.
#[inline(always)]
fn exp_parts<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> (Vector<T, S>, Vector<T, S>) {
    let constant = splat::<S, T>;
    // Adding 1.5 · 2^FRACTION_BITS rounds to an integer, and leaves it in the lowest bits.
    let magic = constant(simd, 1.5 * (1_u64 << T::FRACTION_BITS) as f64 + T::BIAS - 1.0);
    let rounded = x.mul_add(constant(simd, std::f64::consts::LOG2_E), magic);
    let n = rounded - magic;
    let r = n.mul_add(constant(simd, -LN2_LOW), n.mul_add(constant(simd, -LN2_HIGH), x));
    let series = polynomial::<S, T>(simd, &TAYLOR[2..=T::EXP_TERMS], r);
    let half_scale = Vector::<T, S>::from_bits(rounded.to_bits() << T::FRACTION_BITS);
    (series.mul_add(r * r, r), half_scale)
}

/// A function of one vector.
pub(crate) trait Kernel {
    fn apply<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> Vector<T, S>;
}

pub(crate) struct Exp;
pub(crate) struct Ln;
pub(crate) struct Tanh;
pub(crate) struct Sigmoid;
pub(crate) struct Softplus;

impl Kernel for Exp {
    #[inline(always)]
    fn apply<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
        let (low, high) = (splat::<S, T>(simd, T::EXP_LOW), splat::<S, T>(simd, T::EXP_HIGH));
        // Comparisons with NaN are false, so selecting keeps it where `min` and `max` may not.
        let tiny = x.simd_lt(low);
        let (q, half) = exp_parts::<S, T>(simd, tiny.select(low, x.simd_gt(high).select(high, x)));
        let two = splat::<S, T>(simd, 2.0);
        tiny.select(splat::<S, T>(simd, 0.0), q.mul_add(two, two) * half)
    }
}

impl Kernel for Ln {
    #[inline(always)]
    fn apply<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
        let constant = splat::<S, T>;
        let (zero, one) = (constant(simd, 0.0), constant(simd, 1.0));
        let big = constant(simd, (1_u64 << T::FRACTION_BITS) as f64);
        let subnormal = x.is_subnormal();
        let root_half = constant(simd, std::f64::consts::FRAC_1_SQRT_2).to_bits();
        // x = m · 2^e, with m between √½ and √2.
        let bits = subnormal.select(x * big, x).to_bits() + (one.to_bits() - root_half);
        let spare = size_of::<T>() as u32 * 8 - T::FRACTION_BITS;
        let m = Vector::<T, S>::from_bits(((bits << spare) >> spare) + root_half);
        let biased = Vector::<T, S>::from_bits((bits >> T::FRACTION_BITS) | big.to_bits()) - big;
        let subnormal_bias = constant(simd, T::BIAS + f64::from(T::FRACTION_BITS));
        let e = biased - subnormal.select(subnormal_bias, constant(simd, T::BIAS));
        // ln m = 2 atanh s.
        let s = (m - one) / (m + one);
        let series =
            polynomial::<S, T>(simd, &ATANH[1..=T::LN_TERMS], s * s).mul_add(s * s, T::of(2.0));
        let ln =
            e.mul_add(constant(simd, LN2_HIGH), e.mul_add(constant(simd, LN2_LOW), series * s));
        let infinity = constant(simd, f64::INFINITY);
        let outside = x.simd_eq(zero).select(-infinity, constant(simd, f64::NAN));
        x.simd_gt(zero).select(x.simd_eq(infinity).select(infinity, ln), outside)
    }
}

impl Kernel for Tanh {
    #[inline(always)]
    fn apply<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
        let (low, exponent) = (splat::<S, T>(simd, -50.0), SimdBase::abs(x) * T::of(-2.0));
        let (q, half) = exp_parts::<S, T>(simd, exponent.simd_lt(low).select(low, exponent));
        // eˣ − 1 without the cancellation near 0.
        let scale = half + half;
        let less_one = q.mul_add(scale, scale - T::of(1.0));
        (less_one / (less_one + T::of(2.0))).copysign(x)
    }
}

/// The sigmoid of `x`, and `e` to the power of `−|x|`.
#[inline(always)]
fn sigmoid<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> (Vector<T, S>, Vector<T, S>) {
    let (e, one) = (Exp::apply::<S, T>(simd, -SimdBase::abs(x)), splat::<S, T>(simd, 1.0));
    (x.simd_gt(T::of(0.0)).select(one, e) / (one + e), e)
}

impl Kernel for Sigmoid {
    #[inline(always)]
    fn apply<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
        sigmoid::<S, T>(simd, x).0
    }
}

/// `ln(1 + x)` for `x` of at least 0.
#[inline(always)]
fn ln_1p<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let sum = x + T::of(1.0);
    Ln::apply::<S, T>(simd, sum) + (x - (sum - T::of(1.0))) / sum
}

impl Kernel for Softplus {
    #[inline(always)]
    fn apply<S: Simd, T: Lane>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
        let zero = splat::<S, T>(simd, 0.0);
        let tail = ln_1p::<S, T>(simd, Exp::apply::<S, T>(simd, -SimdBase::abs(x)));
        x.simd_gt(zero).select(x, zero) + tail
    }
}

/// Loads up to one vector's worth of values, padded with zeros.
#[inline(always)]
fn load<S: Simd, T: Lane>(simd: S, values: &[T]) -> Vector<T, S> {
    if values.len() == Vector::<T, S>::LEN {
        return Vector::<T, S>::from_slice(simd, values);
    }
    let mut padded = splat::<S, T>(simd, 0.0);
    padded.as_mut_slice()[..values.len()].copy_from_slice(values);
    padded
}

#[inline(always)]
fn store<S: Simd, T: Lane>(vector: Vector<T, S>, values: &mut [T]) {
    if values.len() == Vector::<T, S>::LEN {
        vector.store_slice(values);
    } else {
        values.copy_from_slice(&vector.as_slice()[..values.len()]);
    }
}

#[inline(always)]
pub(crate) fn each<S: Simd, T: Lane, K: Kernel>(simd: S, values: &mut [T]) {
    let mut whole = values.chunks_exact_mut(Vector::<T, S>::LEN);
    for chunk in &mut whole {
        K::apply::<S, T>(simd, Vector::<T, S>::from_slice(simd, chunk)).store_slice(chunk);
    }
    let rest = whole.into_remainder();
    if !rest.is_empty() {
        store::<S, T>(K::apply::<S, T>(simd, load(simd, rest)), rest);
    }
}

/// A sum of logarithms is the logarithm of a product, so many values share one.
#[inline(always)]
pub(crate) fn sigmoid_with_softplus<S: Simd, T: Lane>(simd: S, values: &mut [T]) -> f64 {
    /// Factors are at most 2, so this many stay within range.
    const FACTORS: usize = 64;
    let (lanes, zero) = (Vector::<T, S>::LEN, splat::<S, T>(simd, 0.0));
    let (whole, rest) = values.split_at_mut(values.len() / lanes * lanes);
    let mut padded = splat::<S, T>(simd, f64::NEG_INFINITY);
    padded.as_mut_slice()[..rest.len()].copy_from_slice(rest);
    let (last, mut total) = (&mut padded.as_mut_slice()[..rest.len().next_multiple_of(lanes)], 0.0);
    for run in whole.chunks_mut(FACTORS * lanes).chain(last.chunks_mut(lanes)) {
        // The product less 1, which keeps the digits of tiny terms.
        let (mut excess, mut positive) = (zero, zero);
        for part in run.chunks_exact_mut(lanes) {
            let x = Vector::<T, S>::from_slice(simd, part);
            let (chance, e) = sigmoid::<S, T>(simd, x);
            excess = excess.mul_add(e + T::of(1.0), e);
            positive += x.simd_gt(zero).select(x, zero);
            chance.store_slice(part);
        }
        total += (positive + ln_1p::<S, T>(simd, excess)).reduce_sum().as_f64();
    }
    rest.copy_from_slice(&padded.as_slice()[..rest.len()]);
    total
}

#[inline(always)]
pub(crate) fn softmax<S: Simd, T: Lane>(simd: S, scores: &mut [T], excess: &mut [T]) {
    let (n, lanes) = (excess.len(), Vector::<T, S>::LEN);
    for (start, excess) in (0..).step_by(lanes).zip(excess.chunks_mut(lanes)) {
        let part = start..start + excess.len();
        let mut largest = splat::<S, T>(simd, f64::NEG_INFINITY);
        for class in scores.chunks_exact(n) {
            largest = SimdBase::max(largest, load::<S, T>(simd, &class[part.clone()]));
        }
        // The leader's 1 stays out of the sum, which would round the small terms away.
        let (zero, one) = (splat::<S, T>(simd, 0.0), splat::<S, T>(simd, 1.0));
        let (mut others, mut leaders) = (zero, zero);
        for class in scores.chunks_exact_mut(n) {
            let gap = load::<S, T>(simd, &class[part.clone()]) - largest;
            let (e, leads) = (Exp::apply::<S, T>(simd, gap), gap.simd_eq(zero));
            others += leads.select(zero, e);
            leaders += leads.select(one, zero);
            store::<S, T>(e, &mut class[part.clone()]);
        }
        let share = one / (others + leaders);
        for class in scores.chunks_exact_mut(n) {
            let class = &mut class[part.clone()];
            store::<S, T>(load::<S, T>(simd, class) * share, class);
        }
        store::<S, T>(ln_1p::<S, T>(simd, others + (leaders - one)), excess);
    }
}
