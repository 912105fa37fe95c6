//! Finds a tool by its name.

use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use serde_json::Value;

use super::{Context, Effect, Output, Tool, schema};
use crate::protocol::tool::ToolSpec;
use crate::text;

/// The tools that exist, with nothing to run them on.
#[derive(Default)]
pub struct Catalog {
    entries: Vec<Entry>,
}

pub(super) struct Entry {
    pub spec: ToolSpec,
    pub parse: Box<Parse>,
}

pub(super) type Parse = dyn Fn(Value) -> serde_json::Result<Box<dyn Call>> + Send + Sync;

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

    pub(super) fn entry(&self, name: &str) -> Result<&Entry> {
        self.entries
            .iter()
            .find(|entry| entry.spec.name == name)
            .ok_or_else(|| no_such_tool(name, self.specs()))
    }
}

pub(super) fn no_such_tool<'a>(name: &str, specs: impl IntoIterator<Item = &'a ToolSpec>) -> anyhow::Error {
    let hint = text::did_you_mean(name, specs.into_iter().map(|spec| spec.name.as_str()));
    anyhow!("There is no tool `{name}`.{hint}")
}
