//! Translates between MCP's requests and the registry.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use super::compact::{MAX_TEXT_BYTES, compact};
use crate::bus::Scope;
use crate::exec::lock;
use crate::protocol::tool::{Class, ToolResult, ToolSpec, group_of};
use crate::text;
use crate::tools::groups::{CALL_TOOL, Groups, LIST_TOOLS};
use crate::tools::{READ_RESULT, Registry, Results};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
const WORKFLOW: &str = include_str!("../../assets/prompts/mcp-workflow.md");
const INSTRUCTIONS: &str = include_str!("../../assets/prompts/mcp.md");
/// Each listed tool takes up room in the client's model, so by default these alone are. The instructions name them.
const STARTING_TOOLS: [&str; 7] = [
    "gdb_start_session_run",
    "triage",
    "gdb_print",
    "value_origin",
    "gdb_send_command",
    "fix_check",
    "perf_record",
];
/// Among the groups, this stands for all of them.
const ALL: &str = "all";

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Form {
    /// For a model: small, with handles for the rest
    #[default]
    Compact,
    /// For a script: all of the text and the data
    Full,
}

#[derive(Clone)]
pub struct Handler {
    registry: Arc<Registry>,
    pub(super) scope: Scope,
    /// Those of the registry that can be called.
    served: Arc<Vec<ToolSpec>>,
    listed: Arc<Vec<Tool>>,
    form: Form,
    results: Arc<Mutex<Results>>,
}

impl Handler {
    /// Serves and lists the tools of `groups`. With none, it serves all and lists a few.
    pub fn new(registry: Arc<Registry>, scope: Scope, groups: &[String], form: Form) -> Result<Self> {
        let known = [Groups::of(registry.catalog.specs()).names(), vec![ALL]].concat();
        let groups: Vec<&str> =
            groups.iter().map(|group| group.trim().trim_end_matches(['_', '*'])).collect();
        if let Some(stranger) = groups.iter().find(|group| !known.contains(group)) {
            let hint = text::did_you_mean(stranger, known.iter().copied());
            bail!("There is no tool group `{stranger}`.{hint} The groups are {}.", known.join(", "));
        }
        let is_served = |spec: &&ToolSpec| {
            groups.is_empty() || groups.contains(&ALL) || groups.contains(&group_of(&spec.name))
        };
        let served: Vec<_> = registry.catalog.specs().filter(is_served).cloned().collect();
        let mut listed = served.clone();
        if groups.is_empty() {
            listed =
                STARTING_TOOLS.iter().filter_map(|name| registry.catalog.spec(name).ok()).cloned().collect();
            listed.extend(Groups::of(served.iter()).tools());
        }
        listed.extend((form == Form::Compact).then(Results::tool));
        let listed = Arc::new(listed.iter().map(describe).collect());
        registry.services.intent.serve_a_model();
        Ok(Self { registry, scope, served: Arc::new(served), listed, form, results: Arc::default() })
    }

    /// Carries out a call of the registry, and keeps the client informed until it ends or is cancelled.
    async fn call(
        &self,
        name: &str,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<ToolResult, ErrorData> {
        if !self.served.iter().any(|tool| tool.name == name) {
            let hint = text::did_you_mean(name, self.served.iter().map(|tool| &*tool.name));
            return Err(ErrorData::invalid_params(format!("This server has no tool `{name}`.{hint}"), None));
        }
        let scope = self.scope.child();
        let _cancel_if_dropped = scope.cancel.clone().drop_guard();
        // A task of its own, so that the call cleans up and is recorded even when the client is gone.
        let call = tokio::spawn({
            let (registry, name, scope) = (self.registry.clone(), name.to_owned(), scope.clone());
            async move { registry.call(&name, arguments, &scope).await }
        });
        let cancelled = async { tokio::join!(self.report_progress(context), std::future::pending::<()>()) };
        let result = tokio::select! {
            result = call => result.map_err(|error| ErrorData::internal_error(error.to_string(), None))?,
            _ = context.ct.run_until_cancelled(cancelled) => return Err(ErrorData::internal_error("cancelled", None)),
        };
        Ok(if self.form == Form::Compact { compact(result, &mut lock(&self.results)) } else { result })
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

fn in_words(outcome: Result<String, String>) -> ToolResult {
    match outcome {
        Ok(text) => ToolResult { ok: true, data: json!({ "text": text }), text },
        Err(text) => ToolResult { ok: false, data: json!({ "error": text }), text },
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let is_served = |name: &&str| self.served.iter().any(|tool| tool.name == *name);
        let workflow = if STARTING_TOOLS.iter().all(is_served) { WORKFLOW } else { "" };
        let mut instructions = format!("{workflow}{INSTRUCTIONS}");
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
        Ok(ListToolsResult::with_all_items(self.listed.to_vec()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.map_or(Value::Null, Value::Object);
        let result = match (&*request.name, arguments["name"].as_str()) {
            (LIST_TOOLS, _) => in_words(Groups::of(self.served.iter()).list(&arguments)),
            (READ_RESULT, _) => in_words(lock(&self.results).read(&arguments, MAX_TEXT_BYTES)),
            (CALL_TOOL, Some(name)) => self.call(name, arguments["arguments"].clone(), &context).await?,
            (CALL_TOOL, None) => {
                in_words(Err("Give the tool's `name`, and its `arguments` as an object.".into()))
            }
            (name, _) => self.call(name, arguments.clone(), &context).await?,
        };
        let content = vec![ContentBlock::text(result.text)];
        let mut reply =
            if result.ok { CallToolResult::success(content) } else { CallToolResult::error(content) };
        reply.structured_content = Some(result.data);
        Ok(reply.into())
    }
}
