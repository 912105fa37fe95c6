//! How a turn went, for whoever asked.

use serde::Serialize;
use serde_json::Value;

use super::budget::Cut;
use crate::protocol::chat::{Conclusion, Outcome};

#[derive(Clone, Debug)]
pub struct TurnReport {
    pub answer: String,
    pub outcome: Outcome,
    /// Why the turn ended without an answer, and the remedy.
    pub detail: Option<String>,
    pub tool_calls: Vec<CallReport>,
    pub conclusion: Option<Conclusion>,
    /// What the facts do not bear out.
    pub flags: Vec<String>,
    pub cut: Option<Cut>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallReport {
    pub name: String,
    pub arguments: Value,
    pub ok: bool,
}
