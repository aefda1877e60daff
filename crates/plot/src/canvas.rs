//! What all charts share: the document, colours, text and axes.

use std::fmt::Display;
use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use wellfit_core::{Error, Result, check};

/// The most points of one chart; more would make a file that no viewer opens.
pub(crate) const MAX_POINTS: usize = 1_000_000;

/// Narrow enough that the text stays readable when a phone scales the chart down.
pub(crate) const WIDTH: u32 = 440;

pub(crate) const FONT: (&str, u32) = ("sans-serif", 16);
pub(crate) const GRID: RGBColor = RGBColor(229, 231, 235);
pub(crate) const GREY: RGBColor = RGBColor(120, 126, 138);

pub(crate) type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(crate) type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// A self-contained SVG document with a white background.
pub(crate) fn render(size: (u32, u32), draw: impl FnOnce(&Area<'_>) -> Drawn) -> Result<String> {
    let mut svg = String::new();
    let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    let drawn = root.fill(&WHITE).and_then(|()| draw(&root)).and_then(|()| root.present());
    drop(root);
    drawn.map(|()| svg).map_err(|error| Error::Data(format!("the chart cannot be drawn: {error}")))
}

/// The height that a title takes.
pub(crate) fn title_height(title: &str) -> u32 {
    if title.is_empty() { 0 } else { 26 }
}

/// Draws the title, and returns the area below it.
pub(crate) fn below_title<'a>(
    root: &Area<'a>,
    title: &str,
) -> Result<Area<'a>, DrawingAreaErrorKind<std::io::Error>> {
    root.draw(&Text::new(title, (8, 6), (FONT.0, 19)))?;
    Ok(root.margin(title_height(title), 0, 0, 0))
}

/// Hues far apart, in two lightnesses.
pub(crate) fn colour(index: usize) -> HSLColor {
    let lightness = if index.is_multiple_of(2) { 0.38 } else { 0.55 };
    HSLColor((0.6 + 0.381_966 * index as f64).fract(), 0.75, lightness)
}

/// The text as one line of at most `most` characters, without the controls that XML forbids.
pub(crate) fn clipped(text: impl Display, most: usize) -> String {
    let plain =
        |c: char| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c };
    let mut chars: Vec<char> = text.to_string().chars().take(most + 1).map(plain).collect();
    if chars.len() > most {
        chars.truncate(most - 1);
        chars.push('…');
    }
    chars.into_iter().collect()
}

pub(crate) fn line(text: impl Display) -> String {
    clipped(text, 80)
}

/// About the pixels that the longest of these labels takes.
pub(crate) fn width_of<S: AsRef<str>>(labels: impl IntoIterator<Item = S>) -> u32 {
    let width =
        |label: S| label.as_ref().chars().map(|c| if c < '\u{2e80}' { 7 } else { 13 }).sum();
    labels.into_iter().map(width).max().unwrap_or(0)
}

/// A number without the noise of rounding.
pub(crate) fn number(value: f64) -> String {
    let value: f64 = format!("{value:.9e}").parse().unwrap_or(value);
    match value.abs() {
        0.0 => "0".into(),
        size if !(1e-4..1e7).contains(&size) => format!("{value:e}"),
        _ => value.to_string(),
    }
}

/// Checks values that an axis has to span.
pub(crate) fn check_values(name: &str, values: &[f64]) -> Result<()> {
    check::finite(name, values)?;
    let largest = values.iter().fold(0.0, |largest, value| value.abs().max(largest));
    check::setting(largest <= 1e300, "a plotted value", largest, "at most 1e300 in size")
}

/// The range of the values, with a margin.
pub(crate) fn extent(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) = values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
        (low.min(value), high.max(value))
    });
    let margin = match high - low {
        span if span > 1e-300 => (0.04 * span).max(1e-9 * low.abs()),
        _ => low.abs().max(1.0),
    };
    low - margin..high + margin
}

/// An axis with its marks and their labels.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    range: Range<f64>,
    marks: Vec<(f64, String)>,
}

impl Axis {
    /// An axis with at most `most` round marks.
    pub(crate) fn even(range: Range<f64>, most: usize) -> Self {
        let marks = RangedCoordf64::from(range.clone()).key_points(most);
        // A mark that should be 0 is a sum of steps, and can miss it.
        let label =
            |at: f64| number(if at.abs() < 1e-9 * (range.end - range.start) { 0.0 } else { at });
        Self { marks: marks.into_iter().map(|at| (at, label(at))).collect(), range }
    }

    /// An axis with as many of these rising marks as there is room for in `pixels`.
    pub(crate) fn marked(range: Range<f64>, mut marks: Vec<(f64, String)>, pixels: u32) -> Self {
        let per_pixel = (range.end - range.start) / f64::from(pixels);
        let half = |label: &String| f64::from(width_of([label]) + 6) / 2.0 * per_pixel;
        marks.dedup_by(|next, kept| next.0 - kept.0 < half(&next.1) + half(&kept.1));
        Self { range, marks }
    }

    pub(crate) fn label(&self, at: f64) -> String {
        self.marks.iter().find(|mark| mark.0 == at).map_or(String::new(), |mark| mark.1.clone())
    }

    pub(crate) fn label_width(&self) -> u32 {
        width_of(self.marks.iter().map(|mark| &mark.1))
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        RangedCoordf64::from(self.range()).map(value, pixels)
    }

    fn key_points<H: KeyPointHint>(&self, _: H) -> Vec<f64> {
        self.marks.iter().map(|mark| mark.0).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}
