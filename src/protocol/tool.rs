//! Tools as the fronts see them, and the events of a call.

use serde::{Deserialize, Serialize};

use super::tagged::tagged;
use serde_json::Value;

pub type CallId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// Changes nothing.
    Read,
    /// Runs, steps or pauses the program that the user named.
    Observe,
    /// Anything else. It needs approval.
    Write,
}

impl std::fmt::Display for Class {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Observe => "observe",
            Self::Write => "write",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub class: Class,
    /// The JSON Schema of the arguments.
    pub parameters: Value,
}

/// A tool's group is the start of its name, but for a few that go without a prefix.
pub fn group_of(tool: &str) -> &str {
    if let Some((plugin, _)) = tool.split_once(super::plugin::SEPARATOR) {
        return plugin;
    }
    match (tool, tool.split('_').next().unwrap_or(tool)) {
        ("evaluate" | "map_get" | "enumerate", _) => "live",
        ("triage" | "value_origin" | "finding_record", _) => "diagnosis",
        ("output_origin" | "ab_test" | "fix_check" | "fix_try" | "wait_for", _) => "diagnosis",
        (_, prefix @ ("configuration" | "systemd" | "linux" | "compiler" | "gdb" | "perf" | "rag")) => prefix,
        _ => "experiments",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub ok: bool,
    /// For a model or a person. On failure, the cause and how to mend the call.
    pub text: String,
    /// For a script. Always an object; on failure it has `error`.
    pub data: Value,
}

tagged!(
    /// The call that these belong to is in the event's origin.
    #[serde(tag = "type")]
    pub enum ToolEvent {
        #[serde(rename = "tool.called")]
        Called { name: String, arguments: Value },
        /// The gate's verdict on a write.
        #[serde(rename = "tool.decided")]
        Decided { action: String, allowed: bool, reason: String },
        #[serde(rename = "tool.finished")]
        Finished(ToolResult),
    }
);
