//! The charts.

use wellfit_conformance::assert_refused;
use wellfit_core::nalgebra::dmatrix;
use wellfit_core::{Frame, Result};
use wellfit_plot::Scatter;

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
