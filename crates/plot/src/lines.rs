//! Curves, bands and dots against two numeric axes.

use plotters::element::DashedPathElement;
use plotters::prelude::*;
use wellfit_core::{Result, check};
use wellfit_metrics::RocCurve;
use wellfit_model_selection::{Curve, Reliability};

use crate::canvas::{
    Area, Axis, Drawn, FONT, GREY, GRID, MAX_POINTS, WIDTH, below_title, check_values, clipped,
    colour, extent, line, number, render, title_height, width_of,
};

/// The most series that a legend names.
const MAX_LEGEND: usize = 12;

/// Up to this many points, each is marked on its line.
const FEW: usize = 24;

#[derive(Clone, Debug)]
enum Mark {
    Line,
    Dots,
    Guide,
    /// The upper ends; the series' own values are the lower ones.
    Band(Vec<f64>),
}

#[derive(Clone, Debug)]
struct Series {
    name: String,
    colour: usize,
    mark: Mark,
    x: Vec<f64>,
    y: Vec<f64>,
}

/// A chart of any curves. Series of the same name share a colour, and an empty name has no legend.
///
/// [`to_svg`](Self::to_svg) refuses lengths that differ, values that are not finite, and more than
/// a million points.
///
/// ```
/// use wellfit_plot::Lines;
///
/// let chart = Lines::new("epoch", "loss").line("training", &[1.0, 2.0, 3.0], &[0.9, 0.4, 0.3]);
/// assert!(chart.title("A < B").to_svg()?.contains("A &lt; B"));
/// # Ok::<(), wellfit_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lines {
    axes: [String; 2],
    title: String,
    series: Vec<Series>,
    log_x: bool,
    marks: Vec<(f64, String)>,
}

impl Lines {
    /// An empty chart with the names of its two axes.
    pub fn new(across: &str, up: &str) -> Self {
        let (axes, title) = ([across, up].map(|name| clipped(name, 48)), String::new());
        Self { axes, title, series: Vec::new(), log_x: false, marks: Vec::new() }
    }

    /// A learning or validation curve, with one standard deviation of the folds round the
    /// validation scores. Values that are not evenly spaced, such as a doubling grid with its 0,
    /// are set at equal distances.
    pub fn curve(curve: &Curve) -> Self {
        let metric = curve.points.first().map_or("", |point| &point.scores.metric);
        let (mut x, validation, train) = (curve.places(), curve.validation(), curve.train());
        let steps: Vec<f64> = x.windows(2).map(|pair| pair[1] - pair[0]).collect();
        if steps.iter().any(|step| (step - steps[0]).abs() > 0.1 * steps[0]) {
            x = (0..x.len()).map(|at| at as f64).collect();
        }
        let edge = |side: f64| -> Vec<f64> {
            curve
                .points
                .iter()
                .map(|point| point.scores.mean() + side * point.scores.std())
                .collect()
        };
        let chart = Self::new(&curve.axis, metric)
            .marks(x.iter().zip(&curve.points).map(|(&x, point)| (x, &point.at)))
            .band("validation", &x, &edge(-1.0), &edge(1.0))
            .line("validation", &x, &validation);
        if train.is_empty() { chart } else { chart.line("training", &x, &train) }
    }

    /// ROC curves with their names, above the diagonal of a guess.
    pub fn roc<'a>(curves: impl IntoIterator<Item = (&'a str, &'a RocCurve)>) -> Self {
        let chart = Self::new("false positive rate", "true positive rate").diagonal();
        curves.into_iter().fold(chart, |chart, (name, curve)| {
            let name = format!("{} (area {:.3})", clipped(name, 16), curve.area());
            chart.line(&name, &curve.false_positive_rates, &curve.true_positive_rates)
        })
    }

    /// A calibration curve, beside the diagonal of perfect calibration.
    pub fn reliability(curve: &Reliability) -> Self {
        let (x, y): (Vec<f64>, Vec<f64>) =
            curve.bins.iter().map(|b| (b.predicted, b.observed)).unzip();
        Self::new("predicted probability", "observed share").diagonal().line("", &x, &y)
    }

    fn diagonal(self) -> Self {
        self.guide("", &[0.0, 1.0], &[0.0, 1.0])
    }

    fn with(mut self, name: &str, mark: Mark, x: &[f64], y: &[f64]) -> Self {
        let name = clipped(name, 32);
        let coloured = || self.series.iter().filter(|series| !matches!(series.mark, Mark::Guide));
        let next = coloured().map(|series| series.colour + 1).max().unwrap_or(0);
        let colour = coloured().find(|series| series.name == name).map_or(next, |same| same.colour);
        self.series.push(Series { name, colour, mark, x: x.to_vec(), y: y.to_vec() });
        self
    }

    /// Adds a line.
    #[must_use]
    pub fn line(self, name: &str, x: &[f64], y: &[f64]) -> Self {
        self.with(name, Mark::Line, x, y)
    }

    /// Adds points that are not joined.
    #[must_use]
    pub fn dots(self, name: &str, x: &[f64], y: &[f64]) -> Self {
        self.with(name, Mark::Dots, x, y)
    }

    /// Adds a dashed grey line to compare with.
    #[must_use]
    pub fn guide(self, name: &str, x: &[f64], y: &[f64]) -> Self {
        self.with(name, Mark::Guide, x, y)
    }

    /// Shades the area between two curves.
    #[must_use]
    pub fn band(self, name: &str, x: &[f64], low: &[f64], high: &[f64]) -> Self {
        self.with(name, Mark::Band(high.to_vec()), x, low)
    }

    /// Makes the horizontal axis logarithmic; its values must then be above 0.
    #[must_use]
    pub fn log_x(self) -> Self {
        Self { log_x: true, ..self }
    }

    /// Marks the horizontal axis at these rising places, as far as the labels fit.
    #[must_use]
    pub fn marks<S: std::fmt::Display>(self, marks: impl IntoIterator<Item = (f64, S)>) -> Self {
        Self {
            marks: marks.into_iter().map(|(at, label)| (at, clipped(label, 12))).collect(),
            ..self
        }
    }

    /// Sets the title.
    #[must_use]
    pub fn title(self, title: &str) -> Self {
        Self { title: line(title), ..self }
    }

    /// The chart as a self-contained SVG document.
    pub fn to_svg(&self) -> Result<String> {
        let points: usize = self.series.iter().map(|series| series.x.len()).sum();
        let allowed = format_args!("from 1 to {MAX_POINTS}");
        check::setting(
            (1..=MAX_POINTS).contains(&points),
            "the number of points",
            points,
            allowed,
        )?;
        for series in &self.series {
            for values in [&series.x, &series.y, series.upper()] {
                check::same_len("values of the series", series.x.len(), values.len())?;
                check_values(&format!("the series {:?}", series.name), values)?;
            }
            let least = series.x.iter().copied().fold(f64::INFINITY, f64::min);
            check::setting(
                !self.log_x || least > 0.0,
                "x",
                least,
                "above 0 on a logarithmic axis",
            )?;
        }
        let legend = self.legend();
        let top = legend.last().map_or(0, |(_, (_, top))| *top as u32 + 14);
        render((WIDTH, 280 + top + title_height(&self.title)), |root| {
            let root = below_title(root, &self.title)?;
            for &(series, (left, top)) in &legend {
                let key =
                    Rectangle::new([(left, top + 4), (left + 14, top + 8)], series.ink().filled());
                root.draw(&key)?;
                root.draw(&Text::new(series.name.as_str(), (left + 19, top), FONT))?;
            }
            self.draw(&root.margin(top, 0, 0, 0))
        })
    }

    /// The first series of each name, with its place.
    fn legend(&self) -> Vec<(&Series, (i32, i32))> {
        let (mut entries, mut place) = (Vec::<(&Series, _)>::new(), (12, 6));
        for series in self.series.iter().filter(|series| !series.name.is_empty()) {
            if entries.len() < MAX_LEGEND && entries.iter().all(|entry| entry.0.name != series.name)
            {
                let width = width_of([&series.name]) as i32 + 26;
                if place.0 + width > WIDTH as i32 {
                    place = (12, place.1 + 18);
                }
                entries.push((series, place));
                place.0 += width;
            }
        }
        entries
    }

    fn place(&self, x: f64) -> f64 {
        if self.log_x { x.log10() } else { x }
    }

    fn across(&self) -> Axis {
        let range = extent(self.series.iter().flat_map(|series| &series.x).map(|&x| self.place(x)));
        let mut marks = self.marks.clone();
        if marks.is_empty() && self.log_x {
            let steps: &[f64] =
                if range.end - range.start < 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
            let powers =
                (range.start.floor() as i32..=range.end as i32).map(|power| 10_f64.powi(power));
            let round = powers.flat_map(|power| steps.iter().map(move |step| step * power));
            marks = round.map(|at| (at, number(at))).collect();
        }
        let marks = marks.into_iter().map(|(at, label)| (self.place(at), label));
        match marks.filter(|mark| range.contains(&mark.0)).collect::<Vec<_>>() {
            marks if marks.is_empty() && !self.log_x => Axis::even(range, 7),
            marks => Axis::marked(range, marks, WIDTH - 90),
        }
    }

    fn draw(&self, area: &Area<'_>) -> Drawn {
        let heights = self.series.iter().flat_map(|series| series.y.iter().chain(series.upper()));
        let (across, up) = (self.across(), Axis::even(extent(heights.copied()), 7));
        let mut chart = ChartBuilder::on(area)
            .margin(6)
            .margin_right(16)
            .x_label_area_size(42)
            .y_label_area_size(up.label_width() + 30)
            .build_cartesian_2d(across.clone(), up.clone())?;
        chart
            .configure_mesh()
            .bold_line_style(GRID)
            .max_light_lines(0)
            .light_line_style(TRANSPARENT)
            .axis_style(GREY)
            .label_style(FONT)
            .x_label_formatter(&|&at| across.label(at))
            .y_label_formatter(&|&at| up.label(at))
            .x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .draw()?;
        for series in &self.series {
            let along = |y: &[f64]| -> Vec<(f64, f64)> {
                series.x.iter().map(|&x| self.place(x)).zip(y.iter().copied()).collect()
            };
            let (mut points, ink) = (along(&series.y), series.ink());
            let dots = |points: Vec<(f64, f64)>, radius: i32, style: ShapeStyle| {
                points.into_iter().map(move |point| Circle::new(point, radius, style))
            };
            match &series.mark {
                Mark::Dots => chart.draw_series(dots(points, 2, ink.mix(0.45).filled()))?,
                Mark::Guide => chart.draw_series([DashedPathElement::new(points, 5, 4, ink)])?,
                Mark::Band(upper) => {
                    points.extend(along(upper).into_iter().rev());
                    chart.draw_series([Polygon::new(points, ink.mix(0.16))])?
                }
                Mark::Line => {
                    let marked = if points.len() <= FEW { points.clone() } else { Vec::new() };
                    // A long curve has many points in each pixel.
                    points.dedup_by_key(|point| chart.backend_coord(point));
                    chart.draw_series([PathElement::new(points, ink.stroke_width(2))])?;
                    chart.draw_series(dots(marked, 3, ink.filled()))?
                }
            };
        }
        Ok(())
    }
}

impl Series {
    fn upper(&self) -> &Vec<f64> {
        if let Mark::Band(upper) = &self.mark { upper } else { &self.y }
    }

    fn ink(&self) -> RGBAColor {
        if matches!(self.mark, Mark::Guide) {
            GREY.to_rgba()
        } else {
            colour(self.colour).to_rgba()
        }
    }
}
