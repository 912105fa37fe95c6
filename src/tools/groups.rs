//! The way to the tools that a model was not offered: by their group, and through one tool that calls any.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::arguments::signature;
use crate::protocol::tool::{Class, ToolSpec, group_of};
use crate::text;

pub const LIST_TOOLS: &str = "list_tools";
/// A server that constrains its output, and an MCP client, let the model name only the tools that were offered.
pub const CALL_TOOL: &str = "call_tool";

pub struct Groups<'a>(BTreeMap<&'a str, Vec<&'a ToolSpec>>);

impl<'a> Groups<'a> {
    pub fn of(specs: impl Iterator<Item = &'a ToolSpec>) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for spec in specs {
            groups.entry(group_of(&spec.name)).or_default().push(spec);
        }
        Self(groups)
    }

    pub fn names(&self) -> Vec<&'a str> {
        self.0.keys().copied().collect()
    }

    /// `list_tools` and `call_tool`.
    pub fn tools(&self) -> [ToolSpec; 2] {
        let group = json!({"group": {"type": "string", "enum": self.names()}});
        let call = json!({"name": {"type": "string"}, "arguments": {"type": "object"}});
        [
            small_tool(LIST_TOOLS, "Describes more tools.", group, &["group"]),
            ToolSpec {
                class: Class::Write,
                ..small_tool(CALL_TOOL, "Calls a tool that list_tools described.", call, &["name"])
            },
        ]
    }

    /// The result of `list_tools`.
    pub fn list(&self, arguments: &Value) -> Result<String, String> {
        let wanted = arguments["group"].as_str().unwrap_or_default();
        match text::nearest(wanted, self.names()).and_then(|name| self.0.get(name)) {
            Some(specs) => Ok(describe(specs.iter().copied()).unwrap_or_default()),
            None => Err(format!("`group` must be one of: {}.", self.names().join(", "))),
        }
    }
}

/// For tools that were not offered. `None` when there are none.
pub fn describe<'a>(specs: impl Iterator<Item = &'a ToolSpec>) -> Option<String> {
    let line = |spec: &ToolSpec| {
        let summary = spec.description.split_inclusive(". ").next().unwrap_or_default();
        format!("{}: {}\n", signature(spec), summary.trim_end())
    };
    let lines: String = specs.map(line).collect();
    (!lines.is_empty()).then(|| format!("{lines}Call these through {CALL_TOOL}."))
}

/// One that a front carries out by itself, and that changes nothing.
pub fn small_tool(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    ToolSpec {
        name: name.into(),
        description: description.into(),
        class: Class::Read,
        parameters: json!({"type": "object", "properties": properties, "required": required}),
    }
}
