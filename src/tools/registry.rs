//! The path of every call: look up, check, gate, run, record.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::catalog::{Catalog, Entry};
use super::gate::{Request, Reruns};
use super::{Context, Effect, Gate, Output, Services, arguments};
use crate::bus::{Cancelled, Scope};
use crate::protocol::event::Actor;
use crate::protocol::tool::{Class, ToolEvent, ToolResult};

/// How long a cancelled tool may take to stop its work on the target.
const CANCEL_GRACE: Duration = Duration::from_secs(3);

pub struct Registry {
    pub catalog: Catalog,
    pub services: Arc<Services>,
    gate: Arc<Gate>,
    reruns: Arc<Reruns>,
}

impl Registry {
    pub fn new(catalog: Catalog, services: Arc<Services>, gate: Gate) -> Self {
        services.tools.get_or_init(|| catalog.specs().cloned().collect());
        let gate = Arc::new(gate);
        let reruns = Arc::new(Reruns::new(gate.clone(), services.prompter.clone()));
        services.runner.ask_through(reruns.clone());
        Self { catalog, services, gate, reruns }
    }

    /// Every outcome, a bad call included, is a result and is recorded.
    #[crate::boxed]
    pub async fn call(&self, name: &str, mut arguments: Value, scope: &Scope) -> ToolResult {
        let secrets = scope.bus.secrets();
        if let Some(password) = arguments.get_mut("password").filter(|password| !password.is_null()) {
            *password =
                secrets.conceal(&password.as_str().map_or_else(|| password.to_string(), Into::into)).into();
        }
        let mut scope = scope.child();
        scope.origin.call = Some(scope.bus.next_id());
        scope.emit(ToolEvent::Called { name: name.into(), arguments: arguments.clone() });
        let context = Context { scope, services: self.services.clone() };
        let overdue = async {
            context.scope.cancel.cancelled().await;
            tokio::time::sleep(CANCEL_GRACE).await;
        };
        let outcome = tokio::select! {
            outcome = self.attempt(name, arguments, &context) => outcome,
            () = overdue => Err(Cancelled.into()),
        };
        match self.services.debuggers.current() {
            Some(debugger) if context.is_models() => debugger.run_on(&context.scope).await,
            Some(debugger) => debugger.end_look(&context.scope).await,
            None => {}
        }
        let mut result = outcome.map(|output| output.0).unwrap_or_else(|error| {
            let text = format!("{error:#}");
            ToolResult { ok: false, data: json!({ "error": text }), text }
        });
        secrets.mask_values(&mut result.text, &mut result.data);
        if context.scope.origin.actor == Actor::Agent {
            result.text = secrets.mask(&result.text);
        }
        context.scope.emit(ToolEvent::Finished(result.clone()));
        result
    }

    async fn attempt(&self, name: &str, arguments: Value, context: &Context) -> Result<Output> {
        let Entry { spec, parse } = self.catalog.entry(name)?;
        let misuse = |problem: String| anyhow!("{problem} Call it as {}.", arguments::signature(spec));
        let mut arguments = arguments::check(spec, arguments).map_err(misuse)?;
        let revealed = context.scope.bus.secrets().reveal(&mut arguments);
        let call = parse(arguments.clone()).map_err(|error| misuse(format!("Bad argument: {error}.")))?;
        let effect = call.effect(context).await?;
        let is_read = effect.as_ref().map_or(spec.class, |effect| effect.class) == Class::Read;
        // A search for a mask does no harm, and a person who types one means those very letters.
        if !is_read && context.scope.origin.actor != Actor::User {
            revealed?;
        }
        let effect = effect.unwrap_or_else(|| Effect::new(spec.class, format!("{name} {arguments}")));
        self.gate
            .pass(Request { tool: name, arguments: &arguments, effect }, context)
            .await
            .map_err(anyhow::Error::msg)?;
        if context.scope.cancel.is_cancelled() {
            return Err(Cancelled.into());
        }
        let _attended = self.reruns.attend(name, &context.scope);
        call.run(context).await
    }
}
