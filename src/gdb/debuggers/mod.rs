//! The debuggers of a run: the one that the person and the agent share, and private ones for reruns.

mod loading;
mod person;
mod pool;
mod shared;
mod visits;

pub use pool::{Debuggers, Observer};
pub use shared::Rejoined;
