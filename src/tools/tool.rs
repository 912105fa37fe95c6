//! What it takes to be a tool.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Services;
use crate::bus::Scope;
use crate::protocol::tool::{Class, ToolResult};

/// A tool is its argument type. The type's doc comment describes the tool, and its fields' describe the
/// arguments. Small models read them, so keep them short.
pub trait Tool: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &'static str;
    /// The class of a usual call, as listings show it.
    const CLASS: Class;

    /// What this very call would do. `None` means `CLASS`, shown as the name and the arguments.
    fn effect(&self, _: &Context) -> impl Future<Output = Result<Option<Effect>>> + Send {
        async { Ok(None) }
    }

    /// An error goes back to the caller, so it says how to mend the call. When `scope.cancel` fires, the
    /// tool stops its work on the target and returns.
    fn run(self, context: &Context) -> impl Future<Output = Result<Output>> + Send;
}

pub struct Context {
    pub scope: Scope,
    pub services: Arc<Services>,
}

/// What the gate decides on.
#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    pub class: Class,
    /// The exact command or diff, for the person who approves.
    pub action: String,
    /// The files that it changes.
    pub paths: Vec<String>,
    /// The addresses that it writes to.
    pub memory: Option<std::ops::Range<u64>>,
    /// Why only a person may allow it, whatever the policy: "it reboots the target".
    pub needs_person: Option<String>,
}

impl Effect {
    pub fn new(class: Class, action: impl Into<String>) -> Self {
        Self { class, action: action.into(), paths: Vec::new(), memory: None, needs_person: None }
    }
}

pub struct Output(pub(super) ToolResult);

impl Output {
    /// `text` is for a model or a person. `data`, which serialises to an object, is for a script.
    pub fn new(text: impl Into<String>, data: impl Serialize) -> Result<Self> {
        let data = match serde_json::to_value(data)? {
            object @ Value::Object(_) => object,
            other => json!({ "result": other }),
        };
        Ok(Self(ToolResult { ok: true, text: text.into(), data }))
    }

    /// A failure that still has a result to show, such as a compiler's diagnostics.
    pub fn failed(mut self, error: impl Into<String>) -> Self {
        self.0.ok = false;
        self.0.data["error"] = Value::String(error.into());
        self
    }
}
