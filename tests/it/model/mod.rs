//! The agent on a real gdb, and the managed model server.

mod evaluation;
mod guided;
mod harness;
mod investigation;
mod restraint;
mod set_up;
