//! SVG charts for wellfit. Titles and labels stay text, whatever they contain.

mod scatter;

pub use scatter::Scatter;
