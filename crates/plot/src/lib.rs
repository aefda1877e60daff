//! SVG charts for wellfit. Titles and labels stay text, whatever they contain.

mod bars;
mod canvas;
mod heatmap;
mod lines;
mod scatter;

pub use bars::Bars;
pub use heatmap::Heatmap;
pub use lines::Lines;
pub use scatter::Scatter;
