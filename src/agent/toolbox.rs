//! The few tools that the model is shown, and the way to all the others.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::results::Results;
use crate::bus::Scope;
use crate::llm::ToolCall;
use crate::parse::names;
use crate::protocol::tool::{Class, ToolEvent, ToolResult, ToolSpec, group_of};
use crate::tools::{Catalog, Registry, signature};

/// Each tool that is offered costs a slow model seconds on its first request.
const WITH_SUBJECT: [&str; 10] = [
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
const LIST_TOOLS: &str = "list_tools";
/// A server that constrains its output lets the model name only the tools that were offered.
const CALL_TOOL: &str = "call_tool";
const READ_RESULT: &str = "read_result";

pub(super) fn offered(registry: &Registry, has_store: bool) -> Vec<ToolSpec> {
    let core: &[_] = if registry.services.subject.is_some() { &WITH_SUBJECT } else { &WITHOUT_SUBJECT };
    let mut tools: Vec<_> = core
        .iter()
        .chain(has_store.then_some(&SEARCH))
        .filter_map(|name| registry.catalog.spec(name).ok())
        .cloned()
        .collect();
    for tool in &mut tools {
        if let Some((_, description)) = BARE.iter().find(|(name, _)| *name == tool.name) {
            tool.description = (*description).into();
            tool.parameters = json!({"type": "object", "properties": {}});
        }
    }
    let own = |name: &str, description: &str, properties: Value, required: &str| ToolSpec {
        name: name.into(),
        description: description.into(),
        class: Class::Read,
        parameters: json!({"type": "object", "properties": properties, "required": [required]}),
    };
    let groups: Vec<_> = groups(&registry.catalog).into_keys().collect();
    if !groups.is_empty() {
        let group = json!({"group": {"type": "string", "enum": groups}});
        tools.push(own(LIST_TOOLS, "Describes more tools.", group, "group"));
        let call = json!({"name": {"type": "string"}, "arguments": {"type": "object"}});
        tools.push(own(CALL_TOOL, "Calls a tool that list_tools described.", call, "name"));
    }
    let page = json!({"handle": {"type": "integer"}, "line": {"type": "integer"}});
    tools.push(own(READ_RESULT, "Reads on in a result that was cut.", page, "handle"));
    tools
}

pub(super) fn is_tool(catalog: &Catalog, name: &str) -> bool {
    [LIST_TOOLS, CALL_TOOL, READ_RESULT].contains(&name) || catalog.specs().any(|spec| spec.name == name)
}

/// The call that is meant: the one inside, for `call_tool`.
pub(super) fn unwrap(call: &ToolCall) -> ToolCall {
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
    let number =
        |name: &str| call.arguments[name].as_u64().or_else(|| call.arguments[name].as_str()?.parse().ok());
    let outcome = match (&call.flaw, call.name.as_str()) {
        (Some(flaw), name) => {
            let usage = catalog.spec(name).map(|spec| format!(" as {}", signature(spec))).unwrap_or_default();
            Err(format!("{flaw}\nCall it again{usage}, with valid JSON."))
        }
        (None, LIST_TOOLS) => describe_group(catalog, call.arguments["group"].as_str().unwrap_or_default()),
        (None, CALL_TOOL) => Err("Give the tool's `name`, and its `arguments` as an object.".into()),
        (None, READ_RESULT) => match number("handle") {
            Some(handle) => results.page(handle, number("line").unwrap_or(1) as usize, page_bytes),
            None => Err("Give the `handle` that the cut result names, and the `line` to start at.".into()),
        },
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

fn groups(catalog: &Catalog) -> BTreeMap<&str, Vec<&ToolSpec>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for spec in catalog.specs() {
        groups.entry(group_of(&spec.name)).or_default().push(spec);
    }
    groups
}

fn describe_group(catalog: &Catalog, group: &str) -> Result<String, String> {
    let groups = groups(catalog);
    let Some(specs) = names::nearest(group, groups.keys().copied()).and_then(|name| groups.get(name)) else {
        return Err(format!("`group` must be one of: {}.", Vec::from_iter(groups.into_keys()).join(", ")));
    };
    let line = |spec: &&ToolSpec| {
        let summary = spec.description.split_inclusive(". ").next().unwrap_or_default();
        format!("{}: {}\n", signature(spec), summary.trim_end())
    };
    Ok(format!("{}Call these through {CALL_TOOL}.", specs.iter().map(line).collect::<String>()))
}
