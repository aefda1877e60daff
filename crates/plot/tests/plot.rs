//! The charts.

use wellfit_conformance::assert_refused;
use wellfit_core::nalgebra::dmatrix;
use wellfit_core::{Frame, Result};
use wellfit_plot::{Bars, Heatmap, Lines, Scatter};

#[test]
fn names_labels_and_titles_stay_text() -> Result<()> {
    let markup = "</text><script>a&b\u{1}";
    let frame = Frame::from(dmatrix![0.0, 1.0; 2.0, 3.0]).with_names([markup, "y"])?;
    let svg = Scatter::new(&frame)?.labels(&[markup, "b"])?.title(markup).to_svg()?;
    assert!(!svg.contains("<script") && !svg.contains('\u{1}'));
    assert_eq!(
        (svg.matches("&lt;script&gt;a&amp;b").count(), svg.matches("<circle").count()),
        (3, 4)
    );
    Ok(())
}

#[test]
fn one_point_is_drawn_and_bad_input_is_refused() -> Result<()> {
    assert_eq!(Scatter::new(&dmatrix![1e9, 0.0])?.to_svg()?.matches("<circle").count(), 1);
    assert_refused(Scatter::new(&dmatrix![1.0]), "columns");
    assert_refused(Scatter::new(&dmatrix![1.0, f64::NAN]), "row 0");
    assert_refused(Scatter::new(&dmatrix![1.0, 2.0])?.labels(&[1, 2]), "labels");
    Ok(())
}

#[test]
fn every_chart_keeps_markup_as_text() -> Result<()> {
    let markup = "<a>&\u{1}";
    let matrix = wellfit_metrics::confusion_matrix(&[markup, "b"], &["b", "b"], None)?;
    let lines = Lines::new(markup, markup).line(markup, &[1.0], &[2.0]).marks([(1.0, markup)]);
    for (svg, uses) in [
        (lines.title(markup).to_svg()?, 5),
        (Bars::new(markup).bar(markup, 1.0, None).title(markup).to_svg()?, 3),
        (Heatmap::confusion(&matrix).title(markup).to_svg()?, 3),
    ] {
        assert!(!svg.contains("<a>") && !svg.contains('\u{1}'));
        assert_eq!(svg.matches("&lt;a&gt;&amp;").count(), uses);
    }
    Ok(())
}

#[test]
fn lines_span_any_finite_values_and_refuse_others() -> Result<()> {
    let chart = |x: &[f64], y: &[f64]| Lines::new("x", "y").line("", x, y);
    for values in [[0.0, 0.0], [1e9, 1e9 + 1e-6], [-1e300, 1e300], [1e-310, 2e-310], [1e-20, 3e-20]]
    {
        assert_eq!(chart(&values, &values).to_svg()?.matches("<circle").count(), 2);
    }
    assert!(chart(&[1.0, 1e4], &[0.0, 1.0]).log_x().to_svg()?.contains("\n1000\n"));
    let long: Vec<f64> = (0..100_000).map(f64::from).collect();
    assert!(chart(&long, &long).to_svg()?.len() < 20_000);
    assert_refused(chart(&[0.0], &[1.0]).log_x().to_svg(), "logarithmic");
    assert_refused(chart(&[1.0], &[f64::NAN]).to_svg(), "row 0");
    assert_refused(chart(&[1.0], &[]).to_svg(), "values of the series");
    assert_refused(chart(&[], &[]).to_svg(), "points");
    assert_refused(Bars::new("x").bar("a", f64::INFINITY, None).to_svg(), "the bar \"a\"");
    Ok(())
}
