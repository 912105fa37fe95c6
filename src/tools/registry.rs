//! The path of every call: look up, check, gate, run, record.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::gate::{Request, Reruns};
use super::{Context, Effect, Gate, Output, Services, Tool, arguments, schema};
use crate::bus::{Cancelled, Scope};
use crate::protocol::event::Actor;
use crate::protocol::tool::{ToolEvent, ToolResult, ToolSpec};
use crate::text;

/// How long a cancelled tool may take to stop its work on the target.
const CANCEL_GRACE: Duration = Duration::from_secs(3);

/// The tools that exist, with nothing to run them on.
#[derive(Default)]
pub struct Catalog {
    entries: Vec<Entry>,
}

struct Entry {
    spec: ToolSpec,
    parse: Box<Parse>,
}

type Parse = dyn Fn(Value) -> serde_json::Result<Box<dyn Call>> + Send + Sync;

/// `Tool`, in a form that can be boxed.
pub(super) trait Call: Send + Sync {
    fn effect<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Option<Effect>>>;
    fn run(self: Box<Self>, context: &Context) -> BoxFuture<'_, Result<Output>>;
}

impl<T: Tool> Call for T {
    fn effect<'a>(&'a self, context: &'a Context) -> BoxFuture<'a, Result<Option<Effect>>> {
        Box::pin(Tool::effect(self, context))
    }

    fn run(self: Box<Self>, context: &Context) -> BoxFuture<'_, Result<Output>> {
        Box::pin(Tool::run(*self, context))
    }
}

impl Catalog {
    pub fn add<T: Tool>(&mut self) {
        let parse = |arguments| Ok(Box::new(serde_json::from_value::<T>(arguments)?) as Box<dyn Call>);
        self.add_entry(schema::spec::<T>(), Box::new(parse));
    }

    pub(super) fn add_entry(&mut self, spec: ToolSpec, parse: Box<Parse>) {
        self.entries.push(Entry { spec, parse });
    }

    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.entries.iter().map(|entry| &entry.spec)
    }

    /// The error names the nearest tool.
    pub fn spec(&self, name: &str) -> Result<&ToolSpec> {
        self.entry(name).map(|entry| &entry.spec)
    }

    fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries.iter().find(|entry| entry.spec.name == name).ok_or_else(|| {
            let hint = text::did_you_mean(name, self.specs().map(|spec| spec.name.as_str()));
            anyhow!("There is no tool `{name}`.{hint}")
        })
    }
}

pub struct Registry {
    pub catalog: Catalog,
    pub services: Arc<Services>,
    gate: Arc<Gate>,
    reruns: Arc<Reruns>,
}

impl Registry {
    pub fn new(catalog: Catalog, services: Arc<Services>, gate: Gate) -> Self {
        let gate = Arc::new(gate);
        let reruns = Arc::new(Reruns::new(gate.clone(), services.prompter.clone()));
        services.runner.ask_through(reruns.clone());
        Self { catalog, services, gate, reruns }
    }

    /// Every outcome, a bad call included, is a result and is recorded.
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
        if context.scope.origin.actor == Actor::Agent {
            result.text = secrets.mask(&result.text);
        }
        context.scope.emit(ToolEvent::Finished(result.clone()));
        result
    }

    async fn attempt(&self, name: &str, arguments: Value, context: &Context) -> Result<Output> {
        let Entry { spec, parse } = self.catalog.entry(name)?;
        let misuse = |problem: String| anyhow!("{problem} Call it as {}.", arguments::signature(spec));
        let arguments = arguments::check(spec, arguments).map_err(misuse)?;
        let call = parse(arguments.clone()).map_err(|error| misuse(format!("Bad argument: {error}.")))?;
        let effect = call.effect(context).await?;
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
