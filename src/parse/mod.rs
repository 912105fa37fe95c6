//! Parsers. Bytes in, values out.

pub mod fault;
pub mod mi;
pub mod tmux;
