//! The few tools that the model is shown, and the way to all the others.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::notebook::{Kind, NOTE};
use super::repair;
use super::results::Results;
use crate::bus::Scope;
use crate::llm::ToolCall;
use crate::protocol::tool::{Class, ToolEvent, ToolResult, ToolSpec, group_of};
use crate::text;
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
const RARE_ARGUMENTS: [&str; 6] = ["sudo", "pending", "max_bytes", "recursive", "ignore_case", "include"];
const LIST_TOOLS: &str = "list_tools";
/// A server that constrains its output lets the model name only the tools that were offered.
const CALL_TOOL: &str = "call_tool";
const READ_RESULT: &str = "read_result";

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
    let mut tools = Vec::new();
    let own = |name: &str, description: &str, properties: Value, required: &[&str]| ToolSpec {
        name: name.into(),
        description: description.into(),
        class: Class::Read,
        parameters: json!({"type": "object", "properties": properties, "required": required}),
    };
    let groups: Vec<_> = groups(catalog).into_keys().collect();
    let group = json!({"group": {"type": "string", "enum": groups}});
    tools.push(own(LIST_TOOLS, "Describes more tools.", group, &["group"]));
    let call = json!({"name": {"type": "string"}, "arguments": {"type": "object"}});
    tools.push(own(CALL_TOOL, "Calls a tool that list_tools described.", call, &["name"]));
    let page = json!({"handle": {"type": "integer"}, "line": {"type": "integer"}});
    tools.push(own(READ_RESULT, "Reads on in a result that was cut.", page, &["handle"]));
    let note = json!({"kind": {"type": "string", "enum": Kind::NAMES}, "text": {"type": "string"}});
    tools.push(own(NOTE, "Keeps a note for a long investigation.", note, &["kind", "text"]));
    tools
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
    let number =
        |name: &str| call.arguments[name].as_u64().or_else(|| call.arguments[name].as_str()?.parse().ok());
    let outcome = match (&call.flaw, call.name.as_str()) {
        (Some(flaw), name) => {
            let usage = catalog.spec(name).map(|spec| format!(" as {}", signature(spec))).unwrap_or_default();
            Err(format!("{flaw}\nCall it again{usage}, with valid JSON."))
        }
        (None, LIST_TOOLS) => describe_group(catalog, call.arguments["group"].as_str().unwrap_or_default()),
        (None, CALL_TOOL) => Err("Give the tool's `name`, and its `arguments` as an object.".into()),
        (None, NOTE) => {
            match ["kind", "text"].map(|name| call.arguments[name].as_str().unwrap_or_default()) {
                [kind, text] if Kind::named(kind).is_some() && !text.trim().is_empty() => Ok("Noted.".into()),
                _ => Err(format!("Give the `text`, and its `kind`: {}.", Kind::NAMES.join(", "))),
            }
        }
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
    let Some(specs) = text::nearest(group, groups.keys().copied()).and_then(|name| groups.get(name)) else {
        return Err(format!("`group` must be one of: {}.", Vec::from_iter(groups.into_keys()).join(", ")));
    };
    Ok(describe(specs.iter().copied()).unwrap_or_default())
}

/// For tools that were not offered. `None` when there are none.
pub(super) fn describe<'a>(specs: impl Iterator<Item = &'a ToolSpec>) -> Option<String> {
    let line = |spec: &ToolSpec| {
        let summary = spec.description.split_inclusive(". ").next().unwrap_or_default();
        format!("{}: {}\n", signature(spec), summary.trim_end())
    };
    let lines: String = specs.map(line).collect();
    (!lines.is_empty()).then(|| format!("{lines}Call these through {CALL_TOOL}."))
}
