//! The gate for a write that shows only in the middle of a call: a real rerun, where the target cannot contain one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::sync::OnceCell;

use super::{Gate, Request, record};
use crate::bus::Scope;
use crate::exec::lock;
use crate::protocol::ports::Prompter;
use crate::protocol::tool::Class;
use crate::run::Consent;
use crate::tools::Effect;

pub struct Reruns {
    gate: Arc<Gate>,
    prompter: Arc<dyn Prompter>,
    calls: Mutex<HashMap<Option<u64>, Arc<Call>>>,
}

/// One answer holds for all reruns of a call.
struct Call {
    tool: String,
    verdict: OnceCell<Result<(), String>>,
}

pub struct Attended<'a>(&'a Reruns, Option<u64>);

impl Reruns {
    pub fn new(gate: Arc<Gate>, prompter: Arc<dyn Prompter>) -> Self {
        Self { gate, prompter, calls: Mutex::default() }
    }

    /// While the result lives, the reruns of the scope's call are decided in the name of `tool`.
    pub fn attend(&self, tool: &str, scope: &Scope) -> Attended<'_> {
        let call = Call { tool: tool.into(), verdict: OnceCell::new() };
        lock(&self.calls).insert(scope.origin.call, Arc::new(call));
        Attended(self, scope.origin.call)
    }
}

impl Drop for Attended<'_> {
    fn drop(&mut self) {
        lock(&self.0.calls).remove(&self.1);
    }
}

#[async_trait::async_trait]
impl Consent for Reruns {
    /// The user asked for the call, but not for these runs, so this holds for the user's own calls too.
    async fn allow(&self, action: String, scope: &Scope) -> Result<(), String> {
        let call = lock(&self.calls).get(&scope.origin.call).cloned();
        let call = call.ok_or("Only a tool call can be allowed to run it again.")?;
        let request =
            Request { tool: &call.tool, arguments: &Value::Null, effect: Effect::new(Class::Write, action) };
        let decide =
            async || record(&request, self.gate.decide(&request, &*self.prompter, scope).await, scope);
        call.verdict.get_or_init(decide).await.clone()
    }
}
