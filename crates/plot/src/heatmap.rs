//! A confusion matrix as shaded cells.

use std::fmt::Display;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Result, check};
use wellfit_metrics::ConfusionMatrix;

use crate::canvas::{
    Area, Drawn, FONT, WIDTH, below_title, check_values, clipped, colour, line, number, render,
    title_height, width_of,
};

const MAX_CLASSES: usize = 100;

/// A confusion matrix, with each cell shaded by its share of the true class.
///
/// ```
/// use wellfit_metrics::confusion_matrix;
/// use wellfit_plot::Heatmap;
///
/// let matrix = confusion_matrix(&["cat", "dog", "dog"], &["cat", "cat", "dog"], None)?;
/// assert_eq!(Heatmap::confusion(&matrix).to_svg()?.matches("dog").count(), 2);
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Heatmap {
    names: Vec<String>,
    counts: DMatrix<f64>,
    title: String,
}

impl Heatmap {
    /// The chart of a matrix, with true classes down and predicted ones across.
    pub fn confusion<L: Display + Clone + Ord>(matrix: &ConfusionMatrix<L>) -> Self {
        let names = matrix.classes.iter().map(|class| clipped(class, 16)).collect();
        Self { names, counts: matrix.counts.clone(), title: String::new() }
    }

    /// Sets the title.
    #[must_use]
    pub fn title(self, title: &str) -> Self {
        Self { title: line(title), ..self }
    }

    /// The chart as a self-contained SVG document. It takes up to 100 classes.
    pub fn to_svg(&self) -> Result<String> {
        let (count, allowed) = (self.names.len(), format_args!("from 1 to {MAX_CLASSES}"));
        check::setting(
            (1..=MAX_CLASSES).contains(&count),
            "the number of classes",
            count,
            allowed,
        )?;
        check::same_len("rows of counts", count, self.counts.nrows())?;
        check::same_len("columns of counts", count, self.counts.ncols())?;
        check_values("the counts", self.counts.as_slice())?;
        let (longest, count) = (width_of(&self.names), count as u32);
        let left = longest + 34;
        let wide = ((WIDTH - 10 - left) / count).max(14);
        let (high, upright) = (wide.min(160 / count + 20), longest <= wide);
        let top = 32 + if upright { 16 } else { longest };
        let size = (WIDTH.max(left + count * wide + 10), top + count * high + 8);
        render((size.0, size.1 + title_height(&self.title)), |root| {
            self.draw(
                &below_title(root, &self.title)?,
                [left, top, wide, high].map(|v| v as i32),
                upright,
            )
        })
    }

    fn draw(&self, area: &Area<'_>, [left, top, wide, high]: [i32; 4], upright: bool) -> Drawn {
        let anchored = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
        let turned = |side| anchored(side).transform(FontTransform::Rotate270);
        let count = self.names.len() as i32;
        area.draw_text("predicted", &anchored(HPos::Center), (left + count * wide / 2, 12))?;
        area.draw_text("true", &turned(HPos::Center), (12, top + count * high / 2))?;
        for ((name, counts), row) in self.names.iter().zip(self.counts.row_iter()).zip(0..) {
            let (x, y) = (left + row * wide + wide / 2, top + row * high);
            area.draw_text(name, &anchored(HPos::Right), (left - 6, y + high / 2))?;
            if upright {
                area.draw_text(name, &anchored(HPos::Center), (x, top - 12))?;
            } else {
                area.draw_text(name, &turned(HPos::Left), (x, top - 6))?;
            }
            let total = counts.sum().max(f64::MIN_POSITIVE);
            for (&value, col) in counts.iter().zip(0..) {
                let (x, share, text) = (left + col * wide, value / total, number(value));
                let shade = colour(0).mix(0.04 + 0.96 * share).filled();
                area.draw(&Rectangle::new([(x, y), (x + wide - 1, y + high - 1)], shade))?;
                if width_of([&text]) as i32 <= wide && (value != 0.0 || count <= 10) {
                    let style =
                        anchored(HPos::Center).color(if share > 0.6 { &WHITE } else { &BLACK });
                    area.draw_text(&text, &style, (x + wide / 2, y + high / 2))?;
                }
            }
        }
        Ok(())
    }
}
