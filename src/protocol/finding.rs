//! A claim, the events that support it, and how to test it again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Seq;
use super::tagged::tagged;

tagged!(
    #[serde(tag = "type")]
    pub enum FindingEvent {
        #[serde(rename = "finding")]
        Recorded(Finding),
    }
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub claim: String,
    pub evidence: Vec<Citation>,
    /// Made in order on a fresh run. Empty when the claim has no check.
    #[serde(default)]
    pub check: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Citation {
    pub seq: Seq,
    /// The cited event in one line.
    #[serde(default)]
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    #[serde(alias = "name")]
    pub tool: String,
    #[serde(default, alias = "args")]
    pub arguments: Map<String, Value>,
    /// Text that the result must hold, or an object of fields that it must have.
    #[serde(default, alias = "expected", skip_serializing_if = "Option::is_none")]
    pub expect: Option<Value>,
}
