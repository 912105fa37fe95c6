//! One thing in which two runs differ.

use serde::Serialize;

use crate::protocol::event::Seq;

#[derive(Debug, Serialize)]
pub struct Difference {
    pub kind: &'static str,
    pub symbol: String,
    /// `None` where that run has no such thing.
    pub a: Option<Side>,
    pub b: Option<Side>,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub text: String,
    pub seq: Seq,
}
