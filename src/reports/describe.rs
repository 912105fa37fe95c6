//! Events in words.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::protocol::debug::{DebugEvent, Frame};
use crate::protocol::event::{Body, Event};
use crate::protocol::finding::Step;
use crate::protocol::lab::LabEvent;
use crate::protocol::plugin::PluginEvent;
use crate::protocol::run::RunEvent;
use crate::protocol::tool::{CallId, ToolEvent};
use crate::protocol::triage::TriageEvent;
use crate::protocol::wire::WireEvent;
use crate::text::{file_name, printable};

const LABEL_CHARS: usize = 120;

/// Names the calls under way, since a result does not repeat what was called.
#[derive(Default)]
pub struct Calls(HashMap<CallId, (String, serde_json::Value)>);

impl Calls {
    /// Give it every event. For a result it returns the tool's name and arguments.
    pub fn follow(&mut self, event: &Event) -> Option<(String, serde_json::Value)> {
        match &event.body {
            Body::Tool(ToolEvent::Called { name, arguments }) => {
                self.0.insert(event.origin.call?, (name.clone(), arguments.clone()));
                None
            }
            Body::Tool(ToolEvent::Finished(_)) => self.0.remove(&event.origin.call?),
            _ => None,
        }
    }
}

/// What the program, the debugger, a tool or the user told in this event. A model's words are no observation.
pub fn observation(event: &Event) -> Option<Cow<'_, str>> {
    Some(match &event.body {
        Body::Tool(ToolEvent::Finished(result)) => result.text.as_str().into(),
        Body::Debug(DebugEvent::Stopped(stop)) => match &stop.frame {
            Some(frame) => format!("{} in {}", stop.summary, place(frame)).into(),
            None => stop.summary.as_str().into(),
        },
        Body::Debug(DebugEvent::Context { stack, locals, .. }) => {
            let frames = stack.iter().map(|frame| format!("#{} {}\n", frame.level, place(frame)));
            let values = locals.iter().map(|local| format!("{} = {}\n", local.name, local.value));
            frames.chain(values).collect::<String>().into()
        }
        Body::Debug(DebugEvent::Exited { summary, .. }) => summary.as_str().into(),
        Body::Debug(DebugEvent::Output { data, .. }) | Body::Wire(WireEvent::Output { data, .. }) => {
            String::from_utf8_lossy(&data.0)
        }
        Body::Wire(WireEvent::Started { command, .. }) => command.as_str().into(),
        Body::Wire(WireEvent::Ended { status, .. }) => status.to_string().into(),
        Body::Run(RunEvent::Note { text }) => text.as_str().into(),
        Body::Lab(LabEvent::Hit(hit)) => hit.to_string().into(),
        Body::Lab(LabEvent::Missing(missing)) => missing.to_string().into(),
        Body::Lab(LabEvent::Injected(injection)) => injection.to_string().into(),
        Body::Lab(LabEvent::Restarted { why, .. }) => why.as_str().into(),
        Body::Lab(LabEvent::Ran(ran)) => ran.summary.as_str().into(),
        Body::Lab(LabEvent::Snapshot(snapshot)) => snapshot
            .changes
            .iter()
            .fold(snapshot.headline(), |text, change| format!("{text}\n{change}"))
            .into(),
        Body::Plugin(PluginEvent::Log { plugin, text, .. }) => format!("{plugin}: {text}").into(),
        Body::Triage(TriageEvent::Reported { report, .. }) => {
            report.rows().into_iter().map(|row| row.text + "\n").collect::<String>().into()
        }
        _ => return None,
    })
}

/// Such as `parse at main.c:12`.
pub fn place(frame: &Frame) -> String {
    let function = if frame.function.is_empty() { "??" } else { &frame.function };
    match (&frame.file, frame.line, &frame.library) {
        (Some(file), Some(line), _) => format!("{function} at {}:{line}", file_name(file)),
        (_, _, Some(library)) => format!("{function} from {}", file_name(library)),
        _ => function.into(),
    }
}

/// A tool call as `name {"argument":1}`.
pub fn call(name: &str, arguments: &serde_json::Value) -> String {
    match arguments.as_object() {
        Some(fields) if fields.is_empty() => name.into(),
        _ if arguments.is_null() => name.into(),
        _ => format!("{name} {arguments}"),
    }
}

/// The start of `text` as one short, harmless line.
pub fn label(text: &str) -> String {
    let start = printable(&text[..text.floor_char_boundary(16 * LABEL_CHARS)]);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LABEL_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// A call of a check, and what it expects.
pub fn step(step: &Step) -> String {
    let expect = step.expect.as_ref().map(|expect| format!("  expects {expect}")).unwrap_or_default();
    call(&step.tool, &step.arguments.clone().into()) + &expect
}

/// All of `text` on one line, with nothing hidden: for what the user is asked to agree to.
pub fn verbatim(text: &str) -> String {
    let shown = |c: char| if c.is_ascii_graphic() { c.to_string() } else { c.escape_debug().to_string() };
    text.chars().map(shown).collect()
}
