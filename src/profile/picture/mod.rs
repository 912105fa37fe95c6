//! Pictures of a profile that need no display.

mod canvas;
pub mod heatmap;
pub mod svg;
