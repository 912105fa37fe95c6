//! How a turn went, for whoever asked.

use serde::Serialize;
use serde_json::Value;

use super::budget::Cut;
use super::fix::TestedFix;
use crate::protocol::chat::{Conclusion, Outcome};
use crate::protocol::triage::Suspect;

#[derive(Clone, Debug)]
pub struct TurnReport {
    pub answer: String,
    pub outcome: Outcome,
    /// Why the turn ended without an answer, and the remedy.
    pub detail: Option<String>,
    pub tool_calls: Vec<CallReport>,
    /// What code established in this turn, before the model was asked.
    pub facts: String,
    /// Triage's, as the model and its tested fix have reordered them.
    pub suspects: Vec<Suspect>,
    pub conclusion: Option<Conclusion>,
    pub fix: Option<TestedFix>,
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
