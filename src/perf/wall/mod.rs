//! The wall-clock profile. A sampler on the target copies each thread's stack, whether it runs or waits. The copies are
//! unwound here, and go back to the target as `perf script` text.

mod call_frames;
mod frame_base;
mod sampler;
mod script;
mod snapshots;
mod unwind;

pub(super) use sampler::{USUAL_HERTZ, command};
pub(super) use script::{Script, convert};
pub(super) use snapshots::waiting_share;
