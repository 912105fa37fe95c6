//! The few tools that the model is shown, and the way to all the others.

use serde_json::json;

use super::notebook::{Kind, NOTE};
use super::repair;
use crate::bus::Scope;
use crate::llm::ToolCall;
use crate::protocol::tool::{ToolEvent, ToolResult, ToolSpec};
use crate::tools::groups::{CALL_TOOL, Groups, LIST_TOOLS, small_tool};
use crate::tools::{Catalog, READ_RESULT, Registry, Results, signature};

/// Each tool that is offered costs a slow model seconds on its first request.
const WITH_SUBJECT: [&str; 11] = [
    "gdb_print",
    "value_origin",
    "gdb_break",
    "gdb_run",
    "gdb_continue",
    "gdb_send_command",
    "linux_read_file",
    "linux_grep",
    "triage",
    "perf_record",
    "fix_check",
];
const WITHOUT_SUBJECT: [&str; 8] = [
    "linux_run_command",
    "linux_read_file",
    "linux_grep",
    "gdb_start_session_run",
    "gdb_start_session_attach",
    "gdb_run",
    "gdb_print",
    "gdb_send_command",
];

pub(super) const SEARCH: &str = "rag_search";
/// Offered without their arguments: with none, each works on the subject.
const BARE: [(&str, &str); 2] = [
    ("triage", "Run the program and diagnose its crash or hang."),
    ("perf_record", "Find out where a slow program spends its time."),
];
const RARE_ARGUMENTS: [&str; 6] = ["sudo", "pending", "max_bytes", "recursive", "ignore_case", "include"];

/// `chosen` are the role's own, if it names any.
pub(super) fn offered(registry: &Registry, chosen: &[String], has_store: bool) -> Vec<ToolSpec> {
    let core: Vec<_> = match (chosen.is_empty(), &registry.services.subject) {
        (false, _) => chosen.iter().map(String::as_str).collect(),
        (true, Some(_)) => WITH_SUBJECT.into(),
        (true, None) => WITHOUT_SUBJECT.into(),
    };
    let names = core.into_iter().chain(has_store.then_some(SEARCH));
    let mut tools: Vec<_> = names.filter_map(|name| registry.catalog.spec(name).ok()).cloned().collect();
    for tool in &mut tools {
        if let Some((_, description)) = BARE.iter().find(|(name, _)| *name == tool.name) {
            tool.description = (*description).into();
            tool.parameters = json!({"type": "object", "properties": {}});
        } else if chosen.is_empty() {
            drop_rare_arguments(tool);
        }
    }
    tools.extend(own_tools(&registry.catalog));
    tools
}

/// They still work, and `list_tools` has them.
fn drop_rare_arguments(tool: &mut ToolSpec) {
    if let Some(properties) = tool.parameters["properties"].as_object_mut() {
        properties.retain(|name, _| !RARE_ARGUMENTS.contains(&name.as_str()));
    }
}

fn own_tools(catalog: &Catalog) -> Vec<ToolSpec> {
    let note = json!({"kind": {"type": "string", "enum": Kind::NAMES}, "text": {"type": "string"}});
    let note = small_tool(NOTE, "Keeps a note for a long investigation.", note, &["kind", "text"]);
    Groups::of(catalog.specs()).tools().into_iter().chain([Results::tool(), note]).collect()
}

pub(super) fn is_tool(catalog: &Catalog, name: &str) -> bool {
    [LIST_TOOLS, CALL_TOOL, READ_RESULT, NOTE].contains(&name)
        || catalog.specs().any(|spec| spec.name == name)
}

/// Whether JSON in the text that has this name is a call.
pub(super) fn may_be_tool(catalog: &Catalog, name: &str) -> bool {
    is_tool(catalog, &meant(&ToolCall::new(name, ""), catalog).0.name)
}

/// Unwrapped and mended, with what the model is told of the mending.
pub(super) fn meant(call: &ToolCall, catalog: &Catalog) -> (ToolCall, Option<String>) {
    let own = own_tools(catalog);
    repair::mend(unwrap(call), &catalog.specs().chain(&own).collect::<Vec<_>>())
}

/// The call that is meant: the one inside, for `call_tool`.
fn unwrap(call: &ToolCall) -> ToolCall {
    match call.arguments["name"].as_str() {
        Some(name) if call.name == CALL_TOOL => ToolCall::new(name, &call.arguments["arguments"].to_string()),
        _ => call.clone(),
    }
}

/// Carries out the agent's own tools and the calls that cannot be read. `None` is one for the registry.
pub(super) fn call_own(
    call: &ToolCall,
    catalog: &Catalog,
    results: &Results,
    page_bytes: usize,
    scope: &Scope,
) -> Option<ToolResult> {
    let outcome = match (&call.flaw, call.name.as_str()) {
        (Some(flaw), name) => {
            let usage = catalog.spec(name).map(|spec| format!(" as {}", signature(spec))).unwrap_or_default();
            Err(format!("{flaw}\nCall it again{usage}, with valid JSON."))
        }
        (None, LIST_TOOLS) => Groups::of(catalog.specs()).list(&call.arguments),
        (None, CALL_TOOL) => Err("Give the tool's `name`, and its `arguments` as an object.".into()),
        (None, NOTE) => {
            match ["kind", "text"].map(|name| call.arguments[name].as_str().unwrap_or_default()) {
                [kind, text] if Kind::named(kind).is_some() && !text.trim().is_empty() => Ok("Noted.".into()),
                _ => Err(format!("Give the `text`, and its `kind`: {}.", Kind::NAMES.join(", "))),
            }
        }
        (None, READ_RESULT) => results.read(&call.arguments, page_bytes),
        _ => return None,
    };
    let result = match outcome {
        Ok(text) => ToolResult { ok: true, text, data: json!({}) },
        Err(text) => ToolResult { ok: false, data: json!({ "error": text }), text },
    };
    let mut scope = scope.clone();
    scope.origin.call = Some(scope.bus.next_id());
    scope.emit(ToolEvent::Called { name: call.name.clone(), arguments: call.arguments.clone() });
    scope.emit(ToolEvent::Finished(result.clone()));
    Some(result)
}
