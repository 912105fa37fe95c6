//! What the panes and the live tools ask of a stopped or running program, and what the person's keys do to it.

mod changes;
mod fetcher;
mod inspector;
pub mod live;
mod machine;
mod moves;
mod points;
mod rebuild;
mod recall;
mod remembered;
mod stack;
mod symbols;
mod threads;
mod values;

pub use inspector::Inspector;
#[cfg(test)]
pub use moves::require_own_program;
pub use rebuild::named_build;
pub use symbols::{code_locations, open_source, own_files};
