use wellfit_conformance::{Case, assert_close, assert_refused};
use wellfit_core::nalgebra::dmatrix;
use wellfit_core::{Feature, Fit, Frame, Kind, Result};
use wellfit_trees::*;

use crate::mixed;

/// A tree's expected output when only the columns in the bit set `known` are.
fn expectation(tree: &Tree, node: usize, row: &[f64], known: usize, output: u32) -> f64 {
    let of = |child: usize| expectation(tree, child, row, known, output);
    match tree.node(node) {
        NodeView::Leaf(entries) => {
            entries.iter().filter(|entry| entry.0 == output).map(|entry| entry.1).sum()
        }
        NodeView::Split { column, condition, missing_right, children }
            if known >> column & 1 == 1 =>
        {
            let right = match condition {
                _ if row[column].is_nan() => missing_right,
                Condition::AtMost(limit) => row[column] > limit,
                Condition::Among(codes) => codes.contains(&(row[column] as u32)) != missing_right,
            };
            of(children[usize::from(right)])
        }
        NodeView::Split { children, .. } => {
            children.iter().map(|&child| of(child) * tree.weight(child) / tree.weight(node)).sum()
        }
    }
}

#[test]
fn shap_values_are_the_shapley_values_and_sum_to_the_score() -> Result<()> {
    let Case { x, labels, .. } = mixed(200, 3);
    let forest = RandomForestClassifier::new().trees(2).categorical([0]).fit(&x, &labels)?;
    let boosting = GradientBoostingClassifier::new()
        .rounds(2)
        .min_samples_leaf(4)
        .categorical([0])
        .fit(&x, &labels)?;
    for (model, divisor) in [(&*forest, 2.0), (&*boosting, 1.0)] {
        for (output, shap) in model.shap(&x)?.into_iter().enumerate() {
            assert_close(
                shap.values.column_sum().add_scalar(shap.expected).as_slice(),
                model.raw_scores(&x)?.column(output).as_slice(),
                1e-12,
            );
            for (row, col) in (0..5).flat_map(|row| (0..4).map(move |col| (row, col))) {
                let values = x.row(row).transpose();
                let worth = |known| {
                    model
                        .trees()
                        .iter()
                        .map(|tree| expectation(tree, 0, values.as_slice(), known, output as u32))
                        .sum::<f64>()
                };
                let gain = |known: usize| {
                    (worth(known | 1 << col) - worth(known))
                        / [4.0, 12.0, 12.0, 4.0][known.count_ones() as usize]
                };
                let exact: f64 = (0..16).filter(|known| known >> col & 1 == 0).map(gain).sum();
                assert_close(&[shap.values[(row, col)]], &[exact / divisor], 1e-12);
            }
        }
    }
    Ok(())
}

#[test]
fn importances_find_the_column_that_matters() -> Result<()> {
    let x = Case::new(500, 4, 2, 0).x;
    let model = GradientBoostingRegressor::new().rounds(10).fit(&x, &x.column(2))?;
    assert!(model.gain_importances()[2] > 0.99 && model.impurity_importances()[2] > 0.99);
    Ok(())
}

#[test]
fn exports_name_columns_and_keep_names_as_text() -> Result<()> {
    let kind = Kind::Categorical(vec!["red".into(), "blue".into()]);
    let schema = [Feature::numeric("a\"];\n\\N&lt;"), Feature { name: "colour".into(), kind }]
        .into_iter()
        .collect();
    let x = Frame::from(dmatrix![1.0, 0.0; 2.0, 0.0; 2.0, 1.0; 1.0, 1.0; 1.0, 1.0])
        .with_schema(schema)?;
    let model = DecisionTreeClassifier::new().fit(&x, &["no", "yes", "no", "no", "no"])?;
    let text = r#"all rows
|  a"];\n\N&lt; <= 1.5 or missing -> no: 1.0 (weight 3.0)
|  a"];\n\N&lt; > 1.5
|  |  colour not in {"red"} -> no: 1.0 (weight 1.0)
|  |  colour in {"red"} -> yes: 1.0 (weight 1.0)
"#;
    assert_eq!(model.to_text(0)?, text);
    assert!(model.to_dot(0)?.contains(r#"0 [label="a\"];\\n\\N&amp;lt; <= 1.5 or missing"];"#));
    assert_refused(model.to_dot(1), "below 1");
    Ok(())
}
