//! gdb's machine interface, typed. A `Request` is tied to the type of its reply, and `Debugger::request` sends it.
//! Nothing here does I/O.

mod batch;
mod breakpoints;
mod data;
pub(super) mod engine;
mod error;
mod exec;
mod program;
pub mod record;
mod request;
mod stack;
mod stop;
mod threads;

pub use batch::*;
pub use breakpoints::*;
pub use data::*;
pub use error::*;
pub use exec::*;
pub use program::*;
pub use record::Value;
pub use request::*;
pub use stack::*;
pub use stop::*;
pub use threads::*;
