//! C, C++ and Rust source, read with tree-sitter. What it finds are candidates: the program's values decide.

mod definitions;
mod formats;
mod near_misses;
mod outline;
mod statement;
#[cfg(test)]
mod tests;
mod tree;

pub use definitions::Definition;
pub use formats::Format;
pub use outline::{Assignment, Condition, Function, Loop};
pub use statement::{Mention, Usage};
pub use tree::{Syntax, grammar};
