//! The conversation as the answer and reasoning panes show it.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::chat::{ChatEvent, Outcome, Usage};
use crate::protocol::event::{Actor, Body, Event, Seq};
use crate::protocol::finding::{Finding, FindingEvent};
use crate::protocol::run::{Level, RunEvent};
use crate::protocol::tool::{CallId, ToolEvent, ToolResult};
use crate::protocol::triage::{Report, TriageEvent};
use crate::text::head_and_tail;

/// Older entries stay in the recording only.
const MAX_ENTRIES: usize = 2000;
/// The same goes for the middle of a long result.
const MAX_RESULT_BYTES: usize = 32 * 1024;
/// And for all but the first line of the results that are older than this much of others.
const MAX_RESULTS_WEIGHT: usize = 4 << 20;
/// What a pane needs to lay out a line, beside its text.
const LINE_WEIGHT: usize = 160;
const LIGHT_RESULT: usize = 1024;
const SHORTENED_BYTES: usize = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct Transcript {
    pub entries: VecDeque<Entry>,
    pub turn_running: bool,
    /// Of the newest request.
    pub usage: Option<Usage>,
    /// The event that began the newest request. Later deltas extend the entries made since.
    request: Seq,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// The event that began it, which serves as its identity.
    pub seq: Seq,
    /// The event that last changed it, so that a pane can keep its rendering until then.
    pub changed: Seq,
    pub content: Content,
}

#[derive(Serialize, Deserialize)]
pub enum Content {
    Question(String),
    Reasoning(String),
    /// Markdown.
    Answer(String),
    Call(Call),
    Notice(Level, String),
    Note(String),
    Finding {
        finding: Finding,
        /// It only says again what the report above it does.
        is_restated: bool,
    },
    Triage(Arc<Report>),
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub actor: Actor,
    pub name: String,
    pub arguments: Value,
    pub started: u64,
    pub end: Option<CallEnd>,
    /// Its result is a report, which has an entry of its own.
    pub has_report: bool,
}

#[derive(Serialize, Deserialize)]
pub struct CallEnd {
    pub ok: bool,
    pub text: String,
    pub micros: u64,
    /// Nothing for a short result.
    weight: usize,
}

impl CallEnd {
    fn new(result: &ToolResult, micros: u64) -> Self {
        let text: String = head_and_tail(&result.text, MAX_RESULT_BYTES).into();
        let weight = text.len() + LINE_WEIGHT * memchr::memchr_iter(b'\n', text.as_bytes()).count();
        Self { ok: result.ok, text, micros, weight: if weight > LIGHT_RESULT { weight } else { 0 } }
    }

    fn shorten(&mut self) {
        let first = self.text.lines().next().unwrap_or_default();
        let first = &first[..first.floor_char_boundary(SHORTENED_BYTES)];
        (self.text, self.weight) = (format!("{first}\n[… the rest is in the recording …]"), 0);
    }
}

impl Transcript {
    pub fn entry(&self, seq: Seq) -> Option<&Entry> {
        self.entries.get(self.entries.binary_search_by_key(&seq, |entry| entry.seq).ok()?)
    }

    /// The newest call of the agent or the user that has not ended.
    pub fn running_call(&self) -> Option<&Call> {
        self.entries.iter().rev().find_map(|entry| match &entry.content {
            Content::Call(call) if call.end.is_none() && call.actor != Actor::Client => Some(call),
            _ => None,
        })
    }

    /// Whether Esc has something to interrupt.
    pub fn is_busy(&self) -> bool {
        self.turn_running || self.running_call().is_some()
    }

    /// The newest part of the reply that is coming in.
    pub fn streaming(&self) -> Option<&Content> {
        let reply = self.entries.iter().rev().take_while(|entry| entry.seq > self.request);
        reply
            .map(|entry| &entry.content)
            .find(|content| matches!(content, Content::Reasoning(_) | Content::Answer(_)))
    }

    /// The newest error since the event `seen`, or else the newest warning.
    pub fn trouble_after(&self, seen: Seq) -> Option<(Level, &str)> {
        [Level::Error, Level::Warning].into_iter().find_map(|wanted| {
            let mut unseen = self.entries.iter().rev().take_while(|entry| entry.seq > seen);
            unseen.find_map(|entry| match &entry.content {
                Content::Notice(level, text) if *level == wanted => Some((wanted, &**text)),
                _ => None,
            })
        })
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::Chat(chat) => self.apply_chat(event.seq, chat),
            Body::Tool(tool) => self.apply_tool(event, tool),
            Body::Run(RunEvent::Note { text }) => self.push(event.seq, Content::Note(text.clone())),
            Body::Run(RunEvent::Notice { level, text }) => {
                self.push(event.seq, Content::Notice(*level, text.clone()));
            }
            Body::Triage(TriageEvent::Reported { report, revised }) => self.report(event, report, *revised),
            Body::Finding(FindingEvent::Recorded(finding)) => {
                let is_restated = self.restates(finding);
                self.push(event.seq, Content::Finding { finding: finding.clone(), is_restated });
            }
            _ => {}
        }
    }

    fn apply_chat(&mut self, seq: Seq, event: &ChatEvent) {
        match event {
            ChatEvent::Question { text } => self.push(seq, Content::Question(text.clone())),
            ChatEvent::TurnStarted => self.turn_running = true,
            ChatEvent::Facts { text } => self.push(seq, Content::Note(text.clone())),
            ChatEvent::Request => self.request = seq,
            ChatEvent::Reasoning { text } => self.extend(seq, text, Content::Reasoning),
            ChatEvent::Answer { text } => self.extend(seq, text, Content::Answer),
            ChatEvent::Message { .. } | ChatEvent::Concluded(_) => {}
            ChatEvent::Flagged { text } => self.push(seq, Content::Notice(Level::Warning, text.clone())),
            ChatEvent::Cleared => {
                self.usage = None;
                self.push(seq, Content::Notice(Level::Info, "The model starts afresh from here.".into()));
            }
            ChatEvent::Usage(usage) => self.usage = Some(*usage),
            ChatEvent::TurnEnded { outcome, detail } => {
                self.turn_running = false;
                let (level, plain) = match outcome {
                    Outcome::Answered => return,
                    Outcome::Interrupted => (Level::Info, "Interrupted."),
                    Outcome::OutOfSteps => (Level::Warning, "The step budget is used up."),
                    Outcome::Failed => (Level::Error, "The turn failed."),
                };
                self.push(seq, Content::Notice(level, detail.clone().unwrap_or_else(|| plain.into())));
            }
        }
    }

    fn apply_tool(&mut self, event: &Event, tool: &ToolEvent) {
        let Some(id) = event.origin.call else { return };
        match tool {
            ToolEvent::Called { name, arguments } => {
                let (actor, name, arguments) = (event.origin.actor, name.clone(), arguments.clone());
                let call =
                    Call { id, actor, name, arguments, started: event.t, end: None, has_report: false };
                self.push(event.seq, Content::Call(call));
            }
            ToolEvent::Finished(result) => {
                for entry in self.entries.iter_mut().rev() {
                    if let Content::Call(call) = &mut entry.content
                        && call.id == id
                    {
                        let end = call.end.insert(CallEnd::new(result, event.t.saturating_sub(call.started)));
                        entry.changed = event.seq;
                        if end.weight > 0 {
                            self.shorten_old_results(event.seq);
                        }
                        return;
                    }
                }
            }
            ToolEvent::Decided { .. } => {}
        }
    }

    fn shorten_old_results(&mut self, seq: Seq) {
        let mut newer = 0;
        for entry in self.entries.iter_mut().rev() {
            let Content::Call(Call { end: Some(end), .. }) = &mut entry.content else { continue };
            if newer > MAX_RESULTS_WEIGHT && end.weight > 0 {
                end.shorten();
                entry.changed = seq;
            }
            newer += end.weight;
        }
    }

    /// Whether the finding only says again what the report above it does.
    fn restates(&self, finding: &Finding) -> bool {
        let mut before =
            self.entries.iter().rev().filter(|entry| !matches!(entry.content, Content::Notice(..)));
        let is_its = |report: &Report| finding.claim.starts_with(&format!("{}: ", report.kind));
        before.next().is_some_and(|entry| matches!(&entry.content, Content::Triage(report) if is_its(report)))
    }

    fn report(&mut self, event: &Event, report: &Arc<Report>, revised: bool) {
        let seq = event.seq;
        for entry in self.entries.iter_mut().rev() {
            if let Content::Call(call) = &mut entry.content
                && Some(call.id) == event.origin.call
            {
                (call.has_report, entry.changed) = (true, seq);
                break;
            }
        }
        let content = Content::Triage(report.clone());
        let earlier = self.entries.iter_mut().rev().find(|entry| matches!(entry.content, Content::Triage(_)));
        match earlier.filter(|_| revised) {
            Some(entry) => (entry.content, entry.changed) = (content, seq),
            None => self.push(seq, content),
        }
    }

    /// Adds a delta to the current reply, even when a question or a notice came in between.
    fn extend(&mut self, seq: Seq, delta: &str, kind: fn(String) -> Content) {
        let wanted = std::mem::discriminant(&kind(String::new()));
        for entry in self.entries.iter_mut().rev().take_while(|entry| entry.seq > self.request) {
            if std::mem::discriminant(&entry.content) == wanted
                && let Content::Reasoning(text) | Content::Answer(text) = &mut entry.content
            {
                text.push_str(delta);
                entry.changed = seq;
                return;
            }
        }
        if !delta.trim().is_empty() {
            self.push(seq, kind(delta.into()));
        }
    }

    fn push(&mut self, seq: Seq, content: Content) {
        if self.entries.len() == MAX_ENTRIES {
            self.entries.pop_front();
        }
        self.entries.push_back(Entry { seq, changed: seq, content });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::event::Origin;

    #[test]
    fn old_long_results_shrink_to_their_first_line_and_short_ones_stay() {
        let mut transcript = Transcript::default();
        let long = format!("first\n{}", "more\n".repeat(2000));
        for id in 1..=300 {
            let text = if id == 2 { "a\nb".into() } else { long.clone() };
            let called = ToolEvent::Called { name: "tool".into(), arguments: Value::Null };
            for body in [called, ToolEvent::Finished(ToolResult { ok: true, text, data: Value::Null })] {
                let origin = Origin { call: Some(id), ..Origin::default() };
                transcript.apply(&Event { seq: id, t: 0, body: body.into(), origin });
            }
        }
        let results = Vec::from_iter(transcript.entries.iter().filter_map(|entry| match &entry.content {
            Content::Call(call) => Some(call.end.as_ref()?.text.as_str()),
            _ => None,
        }));
        assert_eq!(results[..2], ["first\n[… the rest is in the recording …]", "a\nb"]);
        assert_eq!(results[299], long);
        assert_eq!(results.iter().filter(|text| **text == long).count(), 13);
    }
}
