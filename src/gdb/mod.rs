//! Drives gdb through its machine interface. `Debuggers` hands out instances of `Debugger`.

mod architecture;
mod attach;
pub mod breakpoints;
pub mod classify;
pub mod code;
mod connection;
mod console;
mod context;
mod debug_info;
mod debugger;
mod debuggers;
mod debuginfod;
mod deferred;
mod excerpt;
mod execute;
mod follower;
pub mod frames;
pub mod hooks;
mod invocation;
mod library_info;
mod lifecycle;
mod line_editor;
mod load;
mod looks;
pub mod mi;
mod motion;
mod passing;
mod pause;
mod placement;
mod plain_console;
mod program_terminal;
pub mod python;
mod questions;
mod recorder;
mod remote;
mod requests;
mod settings;
mod signals;
mod simulator;
mod source;
mod start;
mod status;
mod stop_report;
mod supervision;
pub mod system_calls;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod threads;
mod tracker;
pub mod transport;
mod visit;

pub use crate::text::shorten;
pub use architecture::Architecture;
pub use debugger::Debugger;
pub use debuggers::{Debuggers, Observer, Rejoined};
pub use mi::{Calls, Halt};
pub use motion::{CORE_CANNOT_RUN, Move};
pub use passing::PASSING_SETTING;
pub use status::{Hold, Phase, Status, StopContext};
pub use stop_report::{StopReport, fold};
pub use transport::gdbserver::private_folder;

use crate::exec::lock;
