//! The agent on a real gdb, and the managed model server.

mod investigation;
mod set_up;
