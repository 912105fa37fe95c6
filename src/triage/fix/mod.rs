//! Tries a patch in a copy, and changes the user's files only when the fault is gone.

mod install;
mod outcome;
mod patch;
mod trial;
mod verdict;

pub use patch::Patch;
pub use trial::{Trial, Tried};
pub use verdict::Verdict;
