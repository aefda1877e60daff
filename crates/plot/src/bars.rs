//! Named amounts, with their intervals.

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use wellfit_core::{Result, check};

use crate::canvas::{
    Area, Axis, Drawn, FONT, GREY, GRID, WIDTH, below_title, check_values, clipped, colour, extent,
    line, render, title_height, width_of,
};

const MAX_BARS: usize = 1000;

/// Horizontal bars from 0, first at the top. Those below 0 have another colour.
///
/// ```
/// use wellfit_plot::Bars;
///
/// let chart = Bars::new("importance").bar("age", 0.3, Some([0.2, 0.4])).bar("<id>", -0.01, None);
/// assert!(chart.to_svg()?.contains("&lt;id&gt;"));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Bars {
    axis: String,
    title: String,
    bars: Vec<(String, [f64; 3])>,
}

impl Bars {
    /// An empty chart, with the name of what its bars measure.
    pub fn new(axis: &str) -> Self {
        Self { axis: clipped(axis, 48), title: String::new(), bars: Vec::new() }
    }

    /// Adds a bar, with a line across its interval if it has one.
    #[must_use]
    pub fn bar(mut self, name: &str, value: f64, interval: Option<[f64; 2]>) -> Self {
        let [low, high] = interval.unwrap_or([value; 2]);
        self.bars.push((clipped(name, 24), [value, low, high]));
        self
    }

    /// Sets the title.
    #[must_use]
    pub fn title(self, title: &str) -> Self {
        Self { title: line(title), ..self }
    }

    /// The chart as a self-contained SVG document. It needs 1 to 1,000 bars of finite values.
    pub fn to_svg(&self) -> Result<String> {
        let (count, allowed) = (self.bars.len(), format_args!("from 1 to {MAX_BARS}"));
        check::setting((1..=MAX_BARS).contains(&count), "the number of bars", count, allowed)?;
        for (name, values) in &self.bars {
            check_values(&format!("the bar {name:?}"), values)?;
        }
        let height = 22 * count as u32 + 56 + title_height(&self.title);
        render((WIDTH, height), |root| self.draw(&below_title(root, &self.title)?))
    }

    fn draw(&self, area: &Area<'_>) -> Drawn {
        let across = Axis::even(extent(self.bars.iter().flat_map(|bar| bar.1).chain([0.0])), 5);
        let left = width_of(self.bars.iter().map(|bar| &bar.0)).min(200) as i32 + 14;
        let mut chart = ChartBuilder::on(area)
            .margin(6)
            .margin_left(left)
            .margin_right(20)
            .x_label_area_size(42)
            .build_cartesian_2d(across.clone(), -(self.bars.len() as f64)..0.0)?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .bold_line_style(GRID)
            .light_line_style(TRANSPARENT)
            .axis_style(GREY)
            .label_style(FONT)
            .x_label_formatter(&|&at| across.label(at))
            .x_desc(&self.axis)
            .draw()?;
        let style = TextStyle::from(FONT).pos(Pos::new(HPos::Right, VPos::Center));
        for (at, &(ref name, [value, low, high])) in self.bars.iter().enumerate() {
            let (y, ink) = (-0.5 - at as f64, colour(usize::from(value < 0.0)).mix(0.7));
            chart.draw_series([Rectangle::new(
                [(0.0, y - 0.34), (value, y + 0.34)],
                ink.filled(),
            )])?;
            chart.draw_series([PathElement::new([(low, y), (high, y)], BLACK)])?;
            let top = chart.backend_coord(&(0.0, y)).1 - area.get_base_pixel().1;
            area.draw_text(name, &style, (left - 6, top))?;
        }
        Ok(())
    }
}
