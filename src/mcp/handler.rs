//! Translates between MCP's requests and the registry.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use crate::bus::Scope;
use crate::protocol::tool::{Class, ToolSpec, group_of};
use crate::text;
use crate::tools::Registry;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const INSTRUCTIONS: &str = include_str!("../../assets/prompts/mcp.md");

#[derive(Clone)]
pub struct Handler {
    registry: Arc<Registry>,
    pub(super) scope: Scope,
    tools: Arc<Vec<Tool>>,
}

impl Handler {
    /// Serves the tools of `groups`, or all of them when it is empty.
    pub fn new(registry: Arc<Registry>, scope: Scope, groups: &[String]) -> Result<Self> {
        let mut known: Vec<&str> = registry.catalog.specs().map(|spec| group_of(&spec.name)).collect();
        known.sort_unstable();
        known.dedup();
        let groups: Vec<&str> =
            groups.iter().map(|group| group.trim().trim_end_matches(['_', '*'])).collect();
        if let Some(stranger) = groups.iter().find(|group| !known.contains(group)) {
            let hint = text::did_you_mean(stranger, known.iter().copied());
            bail!("There is no tool group `{stranger}`.{hint} The groups are {}.", known.join(", "));
        }
        let is_served = |spec: &&ToolSpec| groups.is_empty() || groups.contains(&group_of(&spec.name));
        let tools = Arc::new(registry.catalog.specs().filter(is_served).map(describe).collect());
        registry.services.intent.serve_a_model();
        Ok(Self { registry, scope, tools })
    }

    /// Tells the client that the call is alive, and what it waits for, if it asked to be told.
    async fn report_progress(&self, context: &RequestContext<RoleServer>) {
        let Some(token) = context.meta.get_progress_token() else { return };
        for tick in 1.. {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            let mut progress =
                ProgressNotificationParam::new(token.clone(), (PROGRESS_INTERVAL * tick).as_secs_f64());
            progress.message = self.activity();
            let _ = context.peer.notify_progress(progress).await;
        }
    }

    fn activity(&self) -> Option<String> {
        let state = self.scope.bus.state().read();
        if let Some((_, prompt)) = state.run.prompts.first() {
            return Some(format!("Waiting for the user: {}", prompt.title));
        }
        let task = state.run.progress.last().map(|it| format!("{} {}", it.task, it.detail));
        task.or_else(|| state.wire.commands.back().filter(|it| it.end.is_none()).map(|it| it.command.clone()))
    }
}

fn describe(spec: &ToolSpec) -> Tool {
    let schema = spec.parameters.as_object().cloned().unwrap_or_default();
    let annotations = ToolAnnotations::new()
        .read_only(spec.class == Class::Read)
        .destructive(spec.class == Class::Write)
        .idempotent(spec.class == Class::Read);
    Tool::new(spec.name.clone(), spec.description.clone(), schema).with_annotations(annotations)
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut instructions = INSTRUCTIONS.to_owned();
        if let Some(subject) = &self.registry.services.subject {
            instructions += &self.scope.bus.secrets().mask(&format!("The user is debugging {subject}.\n"));
        }
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("backtrail", env!("CARGO_PKG_VERSION")))
            .with_instructions(instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = &*request.name;
        if !self.tools.iter().any(|tool| tool.name == name) {
            let hint = text::did_you_mean(name, self.tools.iter().map(|tool| &*tool.name));
            return Err(ErrorData::invalid_params(format!("This server has no tool `{name}`.{hint}"), None));
        }
        let scope = self.scope.child();
        let _cancel_if_dropped = scope.cancel.clone().drop_guard();
        // A task of its own, so that the call cleans up and is recorded even when the client is gone.
        let call = tokio::spawn({
            let (registry, name, scope) = (self.registry.clone(), name.to_owned(), scope.clone());
            let arguments = request.arguments.map_or(Value::Null, Value::Object);
            async move { registry.call(&name, arguments, &scope).await }
        });
        let cancelled = async { tokio::join!(self.report_progress(&context), std::future::pending::<()>()) };
        let result = tokio::select! {
            result = call => result.map_err(|error| ErrorData::internal_error(error.to_string(), None))?,
            _ = context.ct.run_until_cancelled(cancelled) => return Err(ErrorData::internal_error("cancelled", None)),
        };
        let content = vec![ContentBlock::text(result.text)];
        let mut reply =
            if result.ok { CallToolResult::success(content) } else { CallToolResult::error(content) };
        reply.structured_content = Some(result.data);
        Ok(reply.into())
    }
}
