//! MCP servers whose tools join the registry. Each is another process, so its crash or hang is only a failed call.

mod connection;
mod log;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use futures::future::join_all;
use serde_json::{Map, Value, json};

use crate::bus::Scope;
use crate::config::manifest::wildcard_covers;
use crate::config::plugins::{PluginName, PluginSettings, Server};
use crate::protocol::plugin::SEPARATOR;
use crate::protocol::run::Level;
use crate::protocol::tool::{Class, ToolResult, ToolSpec};
use crate::text::head_and_tail;
use connection::Connection;
use log::Log;

const MAX_TOOL_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 2000;

pub struct Plugins(pub Vec<Arc<Plugin>>);

pub struct Plugin {
    pub name: String,
    settings: PluginSettings,
    /// Each with the server's own name for it. Or why the plugin did not start.
    pub tools: Result<Vec<(ToolSpec, String)>, String>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    log: Arc<Log>,
}

impl Plugins {
    /// Starts them side by side. One that fails has no tools.
    pub async fn start(settings: &BTreeMap<PluginName, PluginSettings>) -> Self {
        Self(join_all(settings.iter().map(|(name, settings)| Plugin::start(&name.0, settings))).await)
    }

    pub fn record_in(&self, scope: &Scope) {
        for plugin in &self.0 {
            plugin.log.change(|state| state.scope = Some(scope.clone()));
            if let Err(problem) = &plugin.tools {
                scope.notice(Level::Warning, format!("The plugin {} has no tools: {problem}", plugin.name));
            }
        }
    }

    pub async fn shut_down(&self) {
        join_all(self.0.iter().map(|plugin| plugin.disconnect())).await;
    }
}

impl Plugin {
    async fn start(name: &str, settings: &PluginSettings) -> Arc<Self> {
        let log = Arc::new(Log { plugin: name.into(), state: Mutex::default() });
        let (connection, tools) = match Connection::open(settings, &log).await {
            Ok((connection, tools)) => (
                Some(Arc::new(connection)),
                Ok(tools.iter().map(|tool| (spec(name, tool, settings), tool.name.to_string())).collect()),
            ),
            Err(error) => (None, Err(format!("{error:#}"))),
        };
        Arc::new(Self {
            name: name.into(),
            settings: settings.clone(),
            tools,
            connection: connection.into(),
            log,
        })
    }

    /// Its command line or its URL.
    pub fn source(&self) -> String {
        match &self.settings.server {
            Server::Program { program, args, .. } => shell_words::join([program].into_iter().chain(args)),
            Server::Http { url, .. } => url.clone(),
        }
    }

    /// A plugin that has died or hung is started again for the next call. A call is never repeated.
    pub async fn call(&self, tool: &str, arguments: Map<String, Value>, scope: &Scope) -> Result<ToolResult> {
        let connection = scope
            .cancellable(self.connect())
            .await?
            .with_context(|| format!("The plugin {} did not start again", self.name))?;
        let outcome = connection.call(tool, arguments, self.settings.call_timeout, scope).await;
        if connection.is_broken() {
            connection.close().await;
        }
        outcome.with_context(|| format!("The plugin {} failed", self.name))
    }

    async fn connect(&self) -> Result<Arc<Connection>> {
        let mut connection = self.connection.lock().await;
        match connection.clone().filter(|it| !it.is_broken()) {
            Some(alive) => Ok(alive),
            None => {
                Ok(connection.insert(Arc::new(Connection::open(&self.settings, &self.log).await?.0)).clone())
            }
        }
    }

    async fn disconnect(&self) {
        if let Some(connection) = self.connection.lock().await.take() {
            connection.close().await;
        }
    }
}

fn spec(plugin: &str, tool: &rmcp::model::Tool, settings: &PluginSettings) -> ToolSpec {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name =
        format!("{plugin}{SEPARATOR}{}", tool.name).chars().map(plain).take(MAX_TOOL_NAME_CHARS).collect();
    let is_read_only = settings.read_only.iter().any(|pattern| wildcard_covers(pattern, &tool.name));
    let mut parameters = Value::Object((*tool.input_schema).clone());
    if !parameters["properties"].is_object() {
        parameters["properties"] = json!({});
    }
    let description =
        head_and_tail(tool.description.as_deref().unwrap_or_default().trim(), MAX_DESCRIPTION_BYTES).into();
    ToolSpec { name, description, class: if is_read_only { Class::Read } else { Class::Write }, parameters }
}
