//! Tiles against plain loops.

use proptest::prelude::*;
use wellfit_conformance::{Case, assert_close, seeded};
use wellfit_core::View;
use wellfit_core_linalg::tiles::{FIRST_ROWS, Measure, Panels, Tiled};

fn check<T: Tiled>(case: &Case, picked: &[u32], tolerance: f64) {
    let ((n, cols), x) = (case.x.shape(), &case.x);
    let mut rows = vec![T::of(0.0); n * cols];
    assert!(T::read_rows(View::of(x).erase(), &vec![0.0; cols], 1.0, &mut rows));
    let panels = Panels::new(&rows, cols, &Vec::from_iter((0..n as u32).rev()));
    let mut tile = vec![T::of(0.0); picked.len() * panels.stride()];
    for measure in [Measure::Product, Measure::Squared, Measure::Expanded, Measure::Absolute] {
        let term = |a: f64, b: f64| match measure {
            Measure::Product => a * b,
            Measure::Absolute => (a - b).abs(),
            _ => (a - b).powi(2),
        };
        for decay in [None, (measure != Measure::Product).then_some(0.1)] {
            T::tile(measure, decay, &rows, picked, &panels, &mut tile);
            for (line, &row) in tile.chunks(panels.stride()).zip(picked) {
                let sum =
                    |other| (0..cols).map(|j| term(x[(row as usize, j)], x[(other, j)])).sum();
                let finish = |sum: f64| decay.map_or(sum, |decay| (-decay * sum).exp());
                let expected: Vec<f64> = (0..n).rev().map(sum).map(finish).collect();
                assert_close(&T::widen(&line[..n]), &expected, tolerance);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn tiles_match_plain_loops(n in 1_usize..110, cols in 1_usize..70, count in 0_u32..140) {
        let case = Case::new(n, cols, 2, 0);
        let picked: Vec<u32> = (0..count).map(|at| at * 7 % n as u32).collect();
        check::<f32>(&case, &picked, 1e-4);
        check::<f64>(&case, &picked, 1e-12);
    }
}

#[test]
fn decay_is_accurate_down_to_zero_and_keeps_nan() {
    let points = [0.0, 0.3, 40.0, 700.0, 800.0, f64::INFINITY, f64::NAN];
    let panels = Panels::new(&points, 1, &FIRST_ROWS[..7]);
    let mut tile = vec![0.0; panels.stride()];
    f64::tile(Measure::Absolute, Some(1.0), &points, &[0], &panels, &mut tile);
    assert_close(&Vec::from_iter((0..4).map(|at| tile[at] * points[at].exp())), &[1.0; 4], 1e-12);
    assert_close(&tile[4..7], &[0.0, 0.0, f64::NAN], 0.0);
}

#[test]
fn reading_shifts_before_it_rounds_and_reports_bad_values() {
    let mut out = [0.0_f32; 2];
    let read = |values: &[f64], out: &mut [f32]| {
        f32::read_rows(View::row_major(values, 2).unwrap().erase(), &[1e9, 0.0], 2.0, out)
    };
    assert!(read(&[1e9 + 1.0, 3.0], &mut out));
    assert_eq!(out, [2.0, 6.0]);
    assert!(!read(&[f64::NAN, 0.0], &mut out) && !read(&[0.0, f64::INFINITY], &mut out));
}
