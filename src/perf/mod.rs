//! Runs perf on the target, and turns what it records into profiles.

pub mod account;
mod data_file;
pub mod export;
pub mod hotspot;
mod install;
pub mod load;
mod loaded;
pub mod notes;
mod parallel;
mod profiler;
mod record;
mod source_lines;
mod spared;
pub mod stat;
mod workload;

pub use loaded::Loaded;
pub use profiler::Profiler;
pub use record::{CallGraph, Recording};
pub use spared::Spared;
pub use workload::{Job, Workload};
