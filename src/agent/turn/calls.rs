//! Carries out the calls of one reply.

use serde_json::Value;

use super::Turn;
use super::request::ASSUMED_WINDOW;
use crate::agent::budget::Cut;
use crate::agent::{CallReport, Conversation, toolbox};
use crate::bus::Cancelled;
use crate::llm::{Client, Message, ToolCall};
use crate::protocol::subject::Subject;
use crate::protocol::tool::{Class, ToolResult};
use crate::text::{head_and_tail, printable};

const REPEATED: &str = "You made this call before and got the same result. Try something else, or answer.";
/// What would let a verifier read a report in place of running the program.
const REPORTS: [&str; 3] = ["list_sessions", "open_session", "compare_sessions"];

impl Turn<'_> {
    /// Every call gets a result, made or not, since a server refuses a history in which one has none.
    pub(super) async fn carry_out(&mut self, calls: &[ToolCall], client: &Client) -> Result<(), Cancelled> {
        let window = client.window().unwrap_or(ASSUMED_WINDOW);
        let room = self.talk.history.bytes_in(window / 6).clamp(600, 24_000);
        for call in calls {
            let text = if self.scope.cancel.is_cancelled() {
                "Not run: the turn was stopped.".into()
            } else if self.talk.activity.has_moved() {
                "Not run: the user has moved the program.".into()
            } else if self.cut == Some(Cut::Loop) || !self.budget.spend_call() {
                "Not run: there are no calls left.".into()
            } else {
                let (call, note) = toolbox::meant(call, &self.talk.registry.catalog);
                let (text, _) = self.call(call, room).await;
                note.map_or(text.clone(), |note| format!("{text}\n{note}"))
            };
            self.push(Message::Tool { id: call.id.clone(), text });
        }
        if self.scope.cancel.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    /// Makes one call, and gives its result as the model is to read it, in about `room` bytes, and as data.
    pub(super) async fn call(&mut self, mut call: ToolCall, room: usize) -> (String, Value) {
        let Conversation { registry, memory, role, .. } = &mut *self.talk;
        if role.fresh && REPORTS.contains(&&*call.name) {
            self.calls.push(CallReport { name: call.name, arguments: call.arguments, ok: false });
            return (
                "Error: A verifier reads no earlier report. Run the experiment again.".into(),
                Value::Null,
            );
        } else if role.fresh && call.name == "triage" && registry.services.subject.is_some() {
            // On the shared gdb it would only read the old stop.
            call.arguments["private"] = true.into();
        }
        if let ("triage", Some(arguments)) = (&*call.name, call.arguments.as_object_mut())
            && matches!(registry.services.subject, Some(Subject::Program { .. }))
        {
            // A time-out ends the run, which only the user may decide.
            arguments.remove("timeout");
        }
        let (result, text) =
            match toolbox::call_own(&call, &registry.catalog, &memory.results, room, &self.scope) {
                Some(result) => (result.clone(), result.text),
                None => {
                    let result = registry.call(&call.name, call.arguments.clone(), &self.scope).await;
                    let text = memory.results.fit(&printable(&result.text), room);
                    (result, text)
                }
            };
        let class = registry.catalog.spec(&call.name).map_or(Class::Read, |spec| spec.class);
        let count = if is_still_waiting(&result, class) {
            self.repeats.forget_looks();
            1
        } else {
            self.repeats.count(&call.name, &call.arguments, &result.text, class)
        };
        if count >= 3 {
            self.cut = Some(Cut::Loop);
        }
        memory.follow(&registry.services);
        if result.ok {
            memory.take_result(&call.name, &result.data);
            self.last_result = Some(format!("{}:\n{}", call.name, head_and_tail(&text, 1500)));
        }
        self.calls.push(CallReport { name: call.name, arguments: call.arguments, ok: result.ok });
        let text = if result.ok { text } else { format!("Error: {text}") };
        let text = match count {
            2.. => format!("{}\n{REPEATED}", head_and_tail(&text, 400)),
            _ if text.trim().is_empty() => "Done, with no output.".into(),
            _ => text,
        };
        (text, result.data)
    }
}

/// A wait whose time ran out, which is worth making again. One for a line whose writer has ended is not.
fn is_still_waiting(result: &ToolResult, class: Class) -> bool {
    let is_running = class != Class::Read && result.data["state"] == "running";
    is_running || result.data["happened"] == false && !result.text.starts_with("No such line came")
}
