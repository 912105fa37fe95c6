//! What a recording proves: findings, their checks, reports and comparisons.

mod addresses;
mod analysis;
pub mod check;
pub mod compare;
mod compare_memory;
pub mod describe;
mod difference;
mod document;
mod experiment;
mod facts;
mod finding;
mod html;
pub mod library;
pub mod search;
mod story;
mod write_up;

pub use analysis::Analysis;
pub use experiment::simulator_note;
pub use finding::{Reference, TOOL as FINDING_TOOL, record_finding};
pub use story::whole_story;
pub use write_up::summary;

use anyhow::Result;

use crate::journal::Recording;
use library::Library;

/// At the end of a run: writes `summary.md`, and enters the recording in the library.
pub fn conclude(recording: &Recording, library: &Library) -> Result<()> {
    let report = Analysis::of(recording)?;
    recording.save_summary(&summary(&report).markdown())?;
    library.enter(recording, &report);
    Ok(())
}
