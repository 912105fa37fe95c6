//! Tests that drive the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cli;
mod containment;
mod debugging;
mod docs;
mod experiments;
mod faults;
mod first_run;
mod fix;
mod formats;
mod gate;
mod gdb;
mod ide;
mod invocation;
mod knowledge;
mod layers;
mod mcp;
mod measure;
mod model;
mod perf;
mod recordings;
mod secrets;
mod support;
mod system;
mod travel;
mod triage;

use support::parts;
