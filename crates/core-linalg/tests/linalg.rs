//! The kernels against plain loops.

use proptest::prelude::*;
use wellfit_conformance::{Case, assert_close, assert_refused, seeded, with_threads};
use wellfit_core::nalgebra::{DMatrix, dmatrix};
use wellfit_core::{Result, View};
use wellfit_core_linalg::parallel::sum_by;
use wellfit_core_linalg::{
    Cholesky, Eigen, Real, Svd, column_moments, column_ranges, covariance, product,
};

fn assert_within_ulps<T: Real>(
    kernel: fn(&mut [T]),
    exact: fn(f64) -> f64,
    inputs: impl Iterator<Item = f64>,
) {
    let inputs: Vec<T> = inputs.map(T::of).collect();
    let mut outputs = inputs.clone();
    kernel(&mut outputs);
    for (x, found) in inputs.iter().zip(outputs) {
        let (found, exact) = (found.as_f64(), exact(x.as_f64()));
        assert!(
            (found - exact).abs() <= 4.0 * T::PRECISION * exact.abs(),
            "at {x}: {found}, not {exact}"
        );
    }
}

fn elementary_functions<T: Real>(reach: f64) {
    let span = |reach: f64| (-5000..=5000).map(move |step| reach * f64::from(step) / 5000.0);
    let both = || span(reach).chain(span(1.0)).chain(span(1e-9));
    assert_within_ulps(T::exp_each, f64::exp, both());
    assert_within_ulps(T::ln_each, f64::ln, both().chain([-reach - 12.0]).map(f64::exp));
    assert_within_ulps(T::tanh_each, f64::tanh, both());
    assert_within_ulps(T::sigmoid_each, |x| 1.0 / (1.0 + (-x).exp()), both());
    assert_within_ulps(T::softplus_each, |x| x.max(0.0) + (-x.abs()).exp().ln_1p(), both());
    for len in [0, 1, 7, 2001] {
        for (least, most) in [(-reach, reach), (-1.0, 1.0), (-reach, -40.0)] {
            let x = (0..len).map(|at| T::of(least + (most - least) * f64::from(at) / 2000.0));
            let [mut chances, mut costs, mut fused] = [(); 3].map(|()| Vec::from_iter(x.clone()));
            T::sigmoid_each(&mut chances);
            T::softplus_each(&mut costs);
            let exact: f64 = costs.iter().map(|cost| cost.as_f64()).sum();
            let found = T::sigmoid_with_softplus(&mut fused);
            assert!((found - exact).abs() <= 32.0 * T::PRECISION * exact, "{found}, not {exact}");
            assert_eq!(fused, chances);
        }
    }

    let (inf, nan) = (f64::INFINITY, f64::NAN);
    for (kernel, expected) in [
        (T::exp_each as fn(&mut [T]), [0.0, inf, nan, 1.0, 0.0]),
        (T::ln_each, [nan, inf, nan, -inf, nan]),
        (T::tanh_each, [-1.0, 1.0, nan, 0.0, -1.0]),
        (T::sigmoid_each, [0.0, 1.0, nan, 0.5, 0.0]),
    ] {
        let mut values = [-inf, inf, nan, 0.0, -1e4].map(T::of);
        kernel(&mut values);
        assert_close(&values.map(T::as_f64), &expected, 0.0);
    }
    let (mut scores, mut excess) =
        ([1e8, 1000.0, 0.0, 1e8, -1000.0, -50.0].map(T::of), [T::of(0.0); 3]);
    T::softmax(&mut scores, &mut excess);
    assert_close(&scores.map(T::as_f64), &[0.5, 1.0, 1.0, 0.5, 0.0, 0.0], 1e-15);
    assert_close(
        &[excess[0].as_f64(), excess[2].as_f64() / (-50_f64).exp()],
        &[2_f64.ln(), 1.0],
        1e-6,
    );
}

#[test]
fn vector_math_is_accurate() {
    elementary_functions::<f32>(86.0);
    elementary_functions::<f64>(707.0);
}

#[test]
fn long_sums_neither_drift_nor_depend_on_threads() {
    let tenths = vec![0.1_f32; 1_000_000];
    let mean = column_moments(View::row_major(&tenths, 1).unwrap().erase(), None)[0].mean;
    assert!((mean - 0.1).abs() < 1e-7);
    let sum = |threads| with_threads(threads, || sum_by(1_000_003, |i| (i as f64).sin()));
    assert!(sum(1) == sum(2) && sum(1) == sum(7));
}

#[test]
fn a_shift_that_misses_the_weighty_rows_loses_no_digits() -> Result<()> {
    let x =
        DMatrix::from_fn(300, 1, |row, _| if row % 20 == 0 { 0.0 } else { 1e9 + (row % 2) as f64 });
    let weights: Vec<f64> = (0..300).map(|row| if row % 20 == 0 { 1e-30 } else { 1.0 }).collect();
    let (x, variance) = (View::of(&x).erase(), 150.0 * 135.0 / 285.0 / 285.0);
    assert_close(covariance(x, Some(&weights), 0.0)?.1.as_slice(), &[variance], 1e-9);
    assert_close(&[column_moments(x, Some(&weights))[0].scatter / 285.0], &[variance], 1e-9);
    Ok(())
}

#[test]
fn factorizations_rebuild_their_matrix() -> Result<()> {
    let a = Case::new(30, 7, 2, 0).x;
    let Svd { u, values, v } = Svd::new(View::of(&a.map(|value| value as f32)))?;
    assert_close(
        (u * DMatrix::from_diagonal(&values.clone().into()) * v.transpose()).as_slice(),
        a.as_slice(),
        1e-12,
    );
    let gram = a.transpose() * &a;
    let eigen = Eigen::new(View::of(&gram))?;
    assert_close(
        &eigen.values,
        &values.iter().map(|value| value * value).collect::<Vec<_>>(),
        1e-12,
    );
    assert_close(
        (&gram * eigen.vectors.column(0)).as_slice(),
        (eigen.vectors.column(0) * eigen.values[0]).as_slice(),
        1e-12,
    );

    let mut solved = gram.column(2).as_slice().to_vec();
    Cholesky::<f32>::new(&gram, &[0.0; 7]).unwrap().solve(&mut solved);
    assert_close(&solved, &[0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0], 1e-5);
    let (whitener, _) = Cholesky::<f64>::new(&gram, &[0.0; 7]).unwrap().whitener();
    assert_close(
        (whitener.transpose() * gram * whitener).as_slice(),
        DMatrix::identity(7, 7).as_slice(),
        1e-12,
    );

    assert!(Cholesky::<f64>::new(&dmatrix![1.0, 2.0; 2.0, 1.0], &[0.0; 2]).is_none());
    assert_refused(Eigen::new(View::of(&dmatrix![f64::NAN])), "row 0");
    assert_refused(product(View::of(&a), View::of(&a)), "rows of the right factor");
    Ok(())
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn products_match_in_every_shape_and_layout(rows in 1_usize..80, cols in 1_usize..80, count in 1_usize..12, by_rows in prop::bool::ANY) {
        let (a, b) = (Case::new(rows, cols, 2, 0).x, Case::new(cols, count, 2, 1).x);
        let (expected, flipped) = (&a * &b, a.transpose());
        let view = if by_rows { View::of(&flipped).transposed() } else { View::of(&a) };
        let mut out = vec![f64::NAN; rows * count];
        f64::multiply(view, b.as_slice(), &mut out);
        assert_close(&out, expected.as_slice(), 1e-12);
        assert_close(product(view, View::of(&b))?.as_slice(), expected.as_slice(), 1e-12);

        let (single, mut out) = (flipped.map(|value| value as f32), vec![0.0; rows * count]);
        f32::multiply(View::of(&single).transposed(), b.map(|value| value as f32).as_slice(), &mut out);
        assert_close(&out.iter().map(|&value| value.into()).collect::<Vec<_>>(), expected.as_slice(), 1e-4);
    }

    #[test]
    fn column_statistics_match_on_offset_data(
        (rows, cols) in prop::sample::select(vec![(5, 1), (77, 30), (9000, 3), (40, 400)]), by_rows in prop::bool::ANY,
    ) {
        let x = Case::new(rows, cols, 2, 0).x;
        let kept: Vec<usize> = (0..rows).flat_map(|row| std::iter::repeat_n(row, row % 3)).collect();
        let (weights, copies) = ((0..rows).map(|row| (row % 3) as f64).collect::<Vec<_>>(), x.select_rows(&kept));
        let centre = copies.row_mean();
let centred = DMatrix::from_fn(kept.len(), cols, |row, col| copies[(row, col)] - centre[col]);
        let expected = centred.transpose() * &centred;
        let (far, flipped) = (x.add_scalar(1e9), x.transpose().add_scalar(1e9));
        let view = if by_rows { View::of(&flipped).transposed() } else { View::of(&far) }.erase();

        let (means, found) = covariance(view, Some(&weights), 1.0)?;
        assert_close((found * (kept.len() - 1) as f64).as_slice(), expected.as_slice(), 1e-10);
        for (col, (moments, range)) in column_moments(view, Some(&weights)).iter().zip(column_ranges(view, Some(&weights))).enumerate() {
            assert_close(&[moments.mean, moments.scatter], &[means[col], expected[(col, col)]], 1e-12);
            prop_assert_eq!(range, (copies.column(col).min() + 1e9, copies.column(col).max() + 1e9));
        }
    }
}
