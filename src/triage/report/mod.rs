//! Puts a case into words. This comes last, and nothing reads the words back.

mod claims;
mod experiments;
mod notes;
mod symptom;
mod write;

pub use notes::NEVER_AGAIN;
pub use symptom::summary;
pub use write::{report, trail};
