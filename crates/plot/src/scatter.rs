//! Points in a plane, coloured by class.

use std::fmt::Display;

use plotters::prelude::*;
use wellfit_core::{Features, Float, Labels, Result, check};

use crate::canvas::{Area, Drawn, MAX_POINTS, colour, extent, line, render};

/// The most classes that a legend names.
const MAX_LEGEND: usize = 30;

/// A scatter plot of a matrix's first two columns, whose names label the axes.
///
/// ```
/// use wellfit_core::nalgebra::dmatrix;
/// use wellfit_plot::Scatter;
///
/// let chart = Scatter::new(&dmatrix![0.0, 1.0; 2.0, 3.0])?.labels(&["<b>", "plain"])?;
/// assert!(chart.title("Two points").to_svg()?.contains("&lt;b&gt;"));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scatter {
    points: Vec<(f64, f64)>,
    axes: [String; 2],
    title: String,
    classes: Vec<String>,
    codes: Vec<u32>,
}

impl Scatter {
    /// The plot of `x`, which needs two columns of finite values, and at most a million rows.
    pub fn new<X: Features + ?Sized>(x: &X) -> Result<Self> {
        let input = x.features()?;
        let (view, schema) = (input.dense()?, input.schema());
        check::at_least("the number of columns", view.n_cols(), 2)?;
        let rows = view.n_rows();
        check::setting(
            (1..=MAX_POINTS).contains(&rows),
            "the number of points",
            rows,
            format_args!("from 1 to {MAX_POINTS}"),
        )?;
        let points: Vec<(f64, f64)> =
            (0..rows).map(|row| (view.get(row, 0).as_f64(), view.get(row, 1).as_f64())).collect();
        if !points.iter().all(|(x, y)| (x * x + y * y).is_finite()) {
            return Err(schema.blame(view.cols(0..2).erase(), false));
        }
        Ok(Self {
            points,
            axes: [0, 1].map(|col| line(schema.name(col))),
            title: String::new(),
            classes: Vec::new(),
            codes: vec![0; rows],
        })
    }

    /// Colours the points by their labels, and names up to 30 classes in a legend.
    pub fn labels<Y: Labels<Label: Display> + ?Sized>(self, labels: &Y) -> Result<Self> {
        let (classes, codes) = labels.encode()?;
        check::same_len("labels", self.points.len(), codes.len())?;
        Ok(Self { classes: classes.iter().map(line).collect(), codes, ..self })
    }

    /// Sets the title.
    #[must_use]
    pub fn title(self, title: &str) -> Self {
        Self { title: line(title), ..self }
    }

    /// The chart as a self-contained SVG document.
    pub fn to_svg(&self) -> Result<String> {
        render((760, 560), |root| self.draw(root))
    }

    fn draw(&self, root: &Area<'_>) -> Drawn {
        let named = if self.classes.len() <= MAX_LEGEND { &self.classes[..] } else { &[] };
        let (plot, legend) = root.split_horizontally(if named.is_empty() { 760 } else { 620 });
        let (across, up) = (
            extent(self.points.iter().map(|point| point.0)),
            extent(self.points.iter().map(|point| point.1)),
        );
        let mut chart = ChartBuilder::on(&plot);
        chart
            .caption(&self.title, ("sans-serif", 22))
            .margin(12)
            .x_label_area_size(48)
            .y_label_area_size(64);
        let mut chart = chart.build_cartesian_2d(across, up)?;
        chart
            .configure_mesh()
            .disable_mesh()
            .label_style(("sans-serif", 15))
            .x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .draw()?;
        let radius = if self.points.len() > 2000 { 1 } else { 3 };
        let dot = |(&point, &code): (&(f64, f64), &u32)| {
            Circle::new(point, radius, colour(code as usize).mix(0.75).filled())
        };
        chart.draw_series(self.points.iter().zip(&self.codes).map(dot))?;
        for ((class, name), top) in named.iter().enumerate().zip((44..).step_by(17)) {
            legend.draw(&Circle::new((8, top + 6), 5, colour(class).filled()))?;
            legend.draw(&Text::new(name.as_str(), (20, top), ("sans-serif", 15)))?;
        }
        Ok(())
    }
}
