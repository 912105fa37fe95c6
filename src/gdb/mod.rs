//! Drives gdb through its machine interface. `Debuggers` hands out instances of `Debugger`.

mod architecture;
mod attach;
pub mod breakpoints;
pub mod classify;
mod console;
mod context;
mod debugger;
mod debuggers;
mod execute;
mod follower;
pub mod frames;
mod hooks;
mod ide;
mod invocation;
mod keys;
mod line_editor;
pub mod live;
mod load;
mod looks;
pub mod mi;
mod motion;
mod placement;
mod program_terminal;
mod python;
mod recorder;
mod remote;
mod report;
mod requests;
mod settings;
mod signals;
mod simulator;
mod source;
mod status;
mod succession;
mod supervision;
mod system_calls;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod tracker;
pub mod transport;

pub use architecture::Architecture;
pub use context::shorten;
pub use debugger::Debugger;
pub use debuggers::{Debuggers, Rejoined};
pub use mi::{Calls, Halt};
pub use motion::Move;
pub use report::{Report, fold};
pub use status::{Hold, Phase};
pub use supervision::LoadObserver;
pub use transport::gdbserver::private_folder;

use crate::exec::lock;
