//! Gets a program to its failure, and reads what that is: the symptom, its place, and what to follow back from it.

mod abort;
mod culprit;
mod debuggee;
mod family;
mod gaps;
mod hang;
mod heap;
mod lead;
mod locks;
mod notes;
mod overstay;
pub mod post_mortem;
pub mod sanitizer;
mod signal;
mod smash;
mod spin;
mod stall;
mod symptom;
pub mod systemd;
#[cfg(test)]
mod tests;
mod threads;
mod watch;

pub use abort::panicked;
pub use culprit::explains;
pub use debuggee::Debuggee;
pub use lead::*;
pub use locks::locked_on;
pub use notes::PANIC_FUNCTION;
pub use overstay::Patience;
pub use signal::read as read_signal;
pub use smash::last_line;
pub use stall::*;
pub use symptom::*;
pub use watch::{Purpose, Verdict, is_at_fault, until_verdict};
