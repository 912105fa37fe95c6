//! backtrail: a terminal IDE for agent-driven debugging. `docs/architecture.md` explains the layers.

// The layout of a deeply nested future needs more than the default.
#![recursion_limit = "256"]

mod agent;
mod app;
mod bridge;
mod bus;
mod cli;
mod config;
mod exec;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod gdb;
mod inspect;
mod journal;
mod lab;
mod llm;
mod mcp;
mod overwrite;
mod perf;
mod plugins;
mod profile;
mod program;
mod protocol;
mod rag;
mod reports;
mod run;
mod secrets;
mod state;
mod text;
mod tools;
mod travel;
mod triage;
mod ui;
mod viewer;

/// Boxes the future of an `async fn` that many others await. The compiler proves that a future is `Send` anew for each
/// path to it, and a box ends those paths.
use async_recursion::async_recursion as boxed;

// Without it, the fuzzer's build leaves out all but the parsers.
#[cfg(not(fuzzing))]
pub use cli::main;

/// The unit tests use the same real parts as the integration tests.
#[cfg(test)]
#[path = "../tests/it/support/parts.rs"]
mod parts;

#[cfg(test)]
#[path = "../tests/it/support/machines.rs"]
mod machines;
#[cfg(test)]
#[path = "../tests/it/support/model.rs"]
mod scripted;
#[cfg(test)]
#[path = "../tests/it/support/sshd.rs"]
mod sshd;
