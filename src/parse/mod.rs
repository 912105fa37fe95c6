//! Parsers and text helpers. Bytes in, values out.

pub mod diagnostics;
pub mod drastic;
pub mod fault;
pub mod firmware;
pub mod input;
pub mod lines;
pub mod mi;
pub mod names;
pub mod secrets;
pub mod text;
pub mod tmux;
pub mod words;
