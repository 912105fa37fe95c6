//! The ways to reach a gdb process, and what gdb reaches the program through.

pub mod gdbserver;
mod link;
pub mod plain;
pub mod qemu;
pub mod tmux;
pub mod tmux_control;
pub mod tty;

pub use link::*;
