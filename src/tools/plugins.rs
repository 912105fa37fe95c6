//! The tools of plugins. They take the same path through the registry and the gate as the built-in ones.

use std::sync::Arc;

use anyhow::Result;
use futures::future::BoxFuture;
use serde_json::{Map, Value};

use super::catalog::Call;
use super::{Catalog, Context, Effect, Output};
use crate::plugins::{Plugin, Plugins};

struct PluginCall {
    plugin: Arc<Plugin>,
    /// The plugin's own name for it.
    tool: String,
    arguments: Map<String, Value>,
}

impl Catalog {
    pub fn add_plugins(&mut self, plugins: &Plugins) {
        for plugin in &plugins.0 {
            for (spec, tool) in plugin.tools.iter().flatten() {
                let (plugin, tool) = (plugin.clone(), tool.clone());
                let parse = move |arguments| {
                    let arguments = serde_json::from_value(arguments)?;
                    Ok(Box::new(PluginCall { plugin: plugin.clone(), tool: tool.clone(), arguments })
                        as Box<dyn Call>)
                };
                if self.specs().all(|known| known.name != spec.name) {
                    self.add_entry(spec.clone(), Box::new(parse));
                }
            }
        }
    }
}

impl Call for PluginCall {
    fn effect<'a>(&'a self, _: &'a Context) -> BoxFuture<'a, Result<Option<Effect>>> {
        Box::pin(async { Ok(None) })
    }

    fn run(self: Box<Self>, context: &Context) -> BoxFuture<'_, Result<Output>> {
        Box::pin(async move {
            let result = self.plugin.call(&self.tool, self.arguments, &context.scope).await?;
            let output = Output::new(&result.text, result.data)?;
            Ok(if result.ok { output } else { output.failed(result.text) })
        })
    }
}
