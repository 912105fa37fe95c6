//! One thread at one stop, and what can be read there without running anything.

pub mod ahead;
pub mod calls;
mod frames;
pub mod heap;
pub mod naming;
pub mod recall;

pub use frames::{Scene, Spot, Stack};

pub use super::probe::MAX_FRAMES;
