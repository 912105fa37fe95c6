//! Starts every run of the program under study.
//!
//! The run that the user asks for is real, and is watched. Every other run is contained in a sandbox, which shows it
//! the files as the real run found them.

pub mod build;
mod cannot_contain;
mod debugged;
pub mod history;
mod real_runs;
pub mod rig;
mod runner;
mod sandbox;
mod scratch;
mod shared;
mod spare;
mod startup;
pub mod suite;
pub mod timeline;
mod watch;

pub use cannot_contain::CannotContain;
pub use debugged::{Run, let_go, obstacle_of_shared};
pub use runner::{Consent, Runner};
pub use sandbox::Sandbox;
pub use scratch::Scratch;
pub use startup::Startup;
