//! What a recording proves: findings, their checks, reports and comparisons.

mod describe;
mod finding;

pub use finding::{Reference, TOOL as FINDING_TOOL, record_finding};
