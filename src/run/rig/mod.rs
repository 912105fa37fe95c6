//! A test rig: thousands of contained runs without gdb, each with a changed instruction, a part of the input, or traps
//! that tell which code ran. The loop runs in gdb's Python on the target, in one sandbox for each core.

mod attempt;
mod pool;
mod survey;
mod worker;

pub use attempt::{Attempt, Ending, Excerpt, Outcome, Patch, Program, Record};
pub use pool::Rig;
pub use survey::Survey;
