//! The vocabulary that all layers share: events out, commands in, and the traits for upward calls.

pub mod chat;
pub mod command;
pub mod debug;
pub mod event;
pub mod finding;
pub mod footprint;
mod frame;
pub mod input;
pub mod inspect;
pub mod invocation;
pub mod knowledge;
pub mod lab;
mod line;
pub mod memory_place;
pub mod payload;
pub mod perf;
pub mod playback;
pub mod plugin;
pub mod ports;
pub mod prompt;
pub mod run;
pub mod subject;
mod tagged;
pub mod tool;
pub mod triage;
pub mod wire;

/// An event's place in its recording, counted from 1.
pub type Seq = u64;
