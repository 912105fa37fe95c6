//! Tests that drive the real binary.

#![allow(clippy::unwrap_used, clippy::expect_used)]

mod layers;
mod perf;
mod support;
mod system;

use support::parts;
