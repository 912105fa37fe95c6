//! Runs perf or the wall-clock sampler on the target, and turns what it records into profiles.

pub mod account;
mod data_file;
pub mod export;
mod folder;
pub mod hotspot;
mod install;
pub mod load;
mod loaded;
pub mod notes;
mod parallel;
mod profiler;
mod record;
mod spared;
pub mod stat;
mod symbols;
mod wall;
mod workload;

pub use loaded::Loaded;
pub use profiler::Profiler;
pub use record::{CallGraph, Clock, Recording};
pub use spared::Spared;
pub use workload::{Job, Workload};
