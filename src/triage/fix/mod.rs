//! Tries a patch in a copy, and changes the user's files only when the fault is gone.

mod checks;
mod install;
mod memory;
mod outcome;
mod patch;
mod project_tests;
mod silencing;
mod trial;
mod verdict;

pub use checks::Checks;
pub use patch::{NO_CHANGE, Patch};
pub use trial::{Purpose, Trial, Tried};
pub use verdict::Verdict;
