//! Splits, labels and frames.

use proptest::prelude::*;
use wellfit_conformance::{assert_refused, seeded};
use wellfit_core::nalgebra::dmatrix;
use wellfit_core::nalgebra_sparse::CsrMatrix;
use wellfit_core::split::Plan;
use wellfit_core::{ClassWeight, Features, Frame, Labels, Limits, Result, Rows, View, random};

#[test]
fn labels_are_coded_in_sorted_order() -> Result<()> {
    let (classes, codes) = ["pear", "apple", "pear", "fig"].encode()?;
    assert_eq!((&*classes, codes.as_slice()), (&["apple", "fig", "pear"][..], &[2, 0, 2, 1][..]));
    assert_eq!(
        ClassWeight::Balanced.apply(&[0, 0, 0, 1], 2, None)?,
        Some(vec![2.0 / 3.0, 2.0 / 3.0, 2.0 / 3.0, 2.0])
    );
    Ok(())
}

#[test]
fn rows_are_taken_alike_from_every_kind_of_matrix() -> Result<()> {
    let (x, expected) =
        (dmatrix![1.0, 0.0; 0.0, 4.0; 5.0, 6.0], dmatrix![5.0, 6.0; 1.0, 0.0; 5.0, 6.0]);
    let by_rows = View::row_major(&[1.0, 0.0, 0.0, 4.0, 5.0, 6.0], 2)?;
    for taken in [
        x.take_rows(&[2, 0, 2]),
        by_rows.take_rows(&[2, 0, 2]),
        CsrMatrix::from(&x).take_rows(&[2, 0, 2]),
    ] {
        assert_eq!(taken.to_matrix(), expected);
    }
    assert_refused(View::row_major(&[1.0, 2.0, 3.0], 2), "do not fill");
    Ok(())
}

#[test]
fn columns_in_another_order_are_refused() -> Result<()> {
    let named = |names| Frame::from(dmatrix![1.0, 2.0]).with_names(names);
    assert_refused(
        named(["b", "a"])?.features_like(named(["a", "b"])?.schema()),
        "fitted with \"a\"",
    );
    Ok(())
}

#[test]
fn a_refusal_gives_the_size() {
    assert_refused(Limits { max_bytes: 1_000_000 }.check_matrix::<f64>("it", 1000, 1000), "8.0 MB");
}

#[test]
fn seeds_give_fixed_and_unrelated_streams() {
    assert_eq!(random::permutation(6, 0), [3, 2, 1, 4, 0, 5]);
    assert_ne!(random::derive_seed(0, 1), random::derive_seed(1, 0));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn folds_are_even_in_size_and_in_every_class(
        classes in prop::collection::vec(0_u32..4, 10..90), k in 2_usize..10, seed in prop::option::of(0_u64..9),
    ) {
        let parts = Plan { n_rows: classes.len(), classes: Some(&classes), groups: None, seed }.folds(k)?;
        for class in (0..4).map(Some).chain([None]) {
            let size = |part| parts.iter().zip(&classes).filter(|&(&p, &c)| p == part && class.is_none_or(|class| c == class)).count();
            let sizes: Vec<usize> = (0..k as u32).map(size).collect();
            prop_assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1, "{sizes:?}");
        }
    }

    #[test]
    fn groups_stay_whole_and_no_part_is_empty(extra in prop::collection::vec(0_usize..12, 0..90), seed in 0_u64..9) {
        let groups = [vec![0, 1, 2], extra].concat();
        let classes: Vec<u32> = (0..groups.len() as u32).map(|row| row % 2).collect();
        let parts = Plan { n_rows: groups.len(), classes: Some(&classes), groups: Some(&groups), seed: Some(seed) }.parts(&[0.9, 0.05, 0.05])?;
        prop_assert!((0..3).all(|part| parts.contains(&part)));
        let first = |group: &usize| parts[groups.iter().position(|other| other == group).unwrap()];
        prop_assert_eq!(groups.iter().map(first).collect::<Vec<_>>(), parts);
    }
}
