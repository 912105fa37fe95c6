//! What triage can ask of a stopped program. gdb answers, or in unit tests a made-up program.

mod datum;
#[cfg(test)]
pub mod fake;
mod gdb;
mod questions;

pub use datum::{Datum, as_text};
pub use gdb::{Cache, GdbProbe};
pub use questions::{MAX_FRAMES, Probe, signal_fields};
