//! backtrail: a terminal IDE for agent-driven debugging. `docs/architecture.md` explains the layers.

mod agent;
mod bus;
mod config;
mod exec;
mod gdb;
mod journal;
mod llm;
mod parse;
mod protocol;
mod state;
mod tools;
mod ui;

/// The unit tests use the same real parts as the integration tests.
#[cfg(test)]
#[path = "../tests/it/support/parts.rs"]
mod parts;
