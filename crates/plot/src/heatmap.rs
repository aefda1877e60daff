//! A matrix as shaded cells.

use std::fmt::Display;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use wellfit_core::nalgebra::DMatrix;
use wellfit_core::{Float, Result, View, check};
use wellfit_metrics::ConfusionMatrix;

use crate::canvas::{
    Area, Drawn, FONT, WIDTH, below_title, check_values, clipped, colour, line, number, render,
    title_height, width_of,
};

const MAX_CLASSES: usize = 100;

/// A confusion matrix or a map of attention, with each cell shaded by its share of its row.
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
    /// The labels of the rows and the columns, and what each axis is.
    names: [Vec<String>; 2],
    axes: [&'static str; 2],
    counts: DMatrix<f64>,
    title: String,
}

fn labels(names: impl IntoIterator<Item: Display>) -> Vec<String> {
    names.into_iter().map(|name| clipped(name, 16)).collect()
}

impl Heatmap {
    /// The chart of a matrix, with true classes down and predicted ones across.
    pub fn confusion<L: Display + Clone + Ord>(matrix: &ConfusionMatrix<L>) -> Self {
        let names = [(); 2].map(|()| labels(matrix.classes.iter()));
        let counts = matrix.counts.clone();
        Self { names, axes: ["true", "predicted"], counts, title: String::new() }
    }

    /// The chart of attention `weights`, in per cent, with a row for each of the `outputs` and a
    /// column for each of the `inputs`.
    pub fn attention<F: Float>(
        weights: View<'_, F>,
        outputs: impl IntoIterator<Item: Display>,
        inputs: impl IntoIterator<Item: Display>,
    ) -> Self {
        let counts = weights.to_matrix().map(|weight| (100.0 * weight.as_f64()).round());
        let names = [labels(outputs), labels(inputs)];
        Self { names, axes: ["output", "input"], counts, title: String::new() }
    }

    /// Sets the title.
    #[must_use]
    pub fn title(self, title: &str) -> Self {
        Self { title: line(title), ..self }
    }

    /// The chart as a self-contained SVG document. It takes up to 100 classes.
    pub fn to_svg(&self) -> Result<String> {
        let ([rows, cols], allowed) = (&self.names, format_args!("from 1 to {MAX_CLASSES}"));
        for count in [rows.len(), cols.len()] {
            let fits = (1..=MAX_CLASSES).contains(&count);
            check::setting(fits, "the number of classes", count, allowed)?;
        }
        check::same_len("rows of counts", rows.len(), self.counts.nrows())?;
        check::same_len("columns of counts", cols.len(), self.counts.ncols())?;
        check_values("the counts", self.counts.as_slice())?;
        let (longest, down, across) = (width_of(cols), rows.len() as u32, cols.len() as u32);
        let left = width_of(rows) + 34;
        let wide = ((WIDTH - 10 - left) / across).max(14);
        let (high, upright) = (wide.min(160 / down + 20), longest <= wide);
        let top = 32 + if upright { 16 } else { longest };
        let size = (WIDTH.max(left + across * wide + 10), top + down * high + 8);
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
        let [down, count] = self.names.each_ref().map(|names| names.len() as i32);
        area.draw_text(self.axes[1], &anchored(HPos::Center), (left + count * wide / 2, 12))?;
        area.draw_text(self.axes[0], &turned(HPos::Center), (12, top + down * high / 2))?;
        for (name, x) in self.names[1].iter().zip((left + wide / 2..).step_by(wide as usize)) {
            if upright {
                area.draw_text(name, &anchored(HPos::Center), (x, top - 12))?;
            } else {
                area.draw_text(name, &turned(HPos::Left), (x, top - 6))?;
            }
        }
        for ((name, counts), row) in self.names[0].iter().zip(self.counts.row_iter()).zip(0..) {
            let y = top + row * high;
            area.draw_text(name, &anchored(HPos::Right), (left - 6, y + high / 2))?;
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
