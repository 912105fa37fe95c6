//! Tests that drive the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod cli;
mod gate;
mod layers;
mod mcp;
mod perf;
mod support;
mod system;

use support::parts;
