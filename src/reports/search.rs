//! Finds text in a recording, also where it was streamed in pieces.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use regex::{Regex, RegexBuilder};

use super::describe;
use crate::protocol::chat::ChatEvent;
use crate::protocol::debug::{DebugEvent, Terminal};
use crate::protocol::event::{Body, Event, Seq};
use crate::protocol::finding::FindingEvent;
use crate::protocol::run::RunEvent;
use crate::protocol::tool::ToolEvent;
use crate::protocol::wire::WireEvent;

const MAX_QUERY_BYTES: usize = 200;
/// How much of the line before a match is shown.
const LEAD_BYTES: usize = 24;

#[derive(Debug, PartialEq)]
pub struct Hit {
    /// The event that completes the match.
    pub seq: Seq,
    pub t: u64,
    pub kind: &'static str,
    pub text: String,
}

pub struct Search {
    pattern: Regex,
    /// The end of what each stream has said, since its last match.
    tails: HashMap<(&'static str, u64), String>,
}

impl Search {
    /// For `text` as it is, in any case.
    pub fn new(text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_QUERY_BYTES, "Search for {MAX_QUERY_BYTES} bytes at most.");
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build()?;
        Ok(Self { pattern, tails: HashMap::new() })
    }

    /// Give it every event in order.
    pub fn look_at(&mut self, event: &Event) -> Option<Hit> {
        match &event.body {
            Body::Chat(ChatEvent::Request) => {
                self.tails.retain(|(kind, _), _| !["answer", "reasoning"].contains(kind))
            }
            Body::Wire(WireEvent::Ended { id, .. }) => drop(self.tails.remove(&("output", *id))),
            _ => {}
        }
        let (kind, stream, text) = searchable(event)?;
        let hit = |text: &str, at: usize| Hit { seq: event.seq, t: event.t, kind, text: around(text, at) };
        let Some(stream) = stream else {
            return self.pattern.find(&text).map(|found| hit(&text, found.start()));
        };
        let tail = self.tails.entry((kind, stream)).or_default();
        *tail += &text;
        let first = self.pattern.find(tail).map(|found| hit(tail, found.start()));
        let matched = self.pattern.find_iter(tail).last().map_or(0, |found| found.end());
        tail.drain(..tail.floor_char_boundary(tail.len().saturating_sub(MAX_QUERY_BYTES)).max(matched));
        first
    }
}

/// The kind of text in an event, the stream that it is a piece of, and the text.
fn searchable(event: &Event) -> Option<(&'static str, Option<u64>, std::borrow::Cow<'_, str>)> {
    let debugger = Some(event.origin.debugger.unwrap_or_default().into());
    let (kind, stream) = match &event.body {
        Body::Chat(ChatEvent::Question { text }) => return Some(("question", None, text.into())),
        Body::Chat(ChatEvent::Reasoning { text }) => return Some(("reasoning", Some(0), text.into())),
        Body::Chat(ChatEvent::Answer { text }) => return Some(("answer", Some(0), text.into())),
        Body::Chat(ChatEvent::TurnEnded { detail: Some(text), .. })
        | Body::Run(RunEvent::Notice { text, .. }) => {
            return Some(("notice", None, text.into()));
        }
        Body::Finding(FindingEvent::Recorded(finding)) => {
            return Some(("finding", None, (&finding.claim).into()));
        }
        Body::Tool(ToolEvent::Called { name, arguments }) => {
            return Some(("call", None, describe::call(name, arguments).into()));
        }
        Body::Tool(ToolEvent::Decided { action, .. }) => return Some(("approval", None, action.into())),
        Body::Tool(_) => ("result", None),
        Body::Wire(WireEvent::Output { id, .. }) => ("output", Some(*id)),
        Body::Wire(_) => ("command", None),
        Body::Debug(DebugEvent::Output { terminal: Terminal::Console, .. }) => ("console", debugger),
        Body::Debug(DebugEvent::Output { .. }) => ("program", debugger),
        Body::Debug(_) => ("stop", None),
        Body::Run(_) => ("note", None),
        Body::Triage(_) => ("triage", None),
        _ => ("other", None),
    };
    Some((kind, stream, describe::observation(event)?))
}

fn around(text: &str, at: usize) -> String {
    let line = text[..at].rfind('\n').map_or(0, |end| end + 1);
    let start = text.floor_char_boundary(at.saturating_sub(LEAD_BYTES)).max(line);
    format!("{}{}", if start > line { "…" } else { "" }, describe::label(&text[start..]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::testing::numbered;

    #[test]
    fn a_word_that_was_streamed_in_pieces_is_found_once() {
        let answer = |text: &str| ChatEvent::Answer { text: text.into() }.into();
        let events = numbered([
            answer("a nu"),
            answer("LL (poi"),
            answer("nter) nu"),
            ChatEvent::Request.into(),
            answer("ll (p"),
        ]);
        let mut search = Search::new("null (p").unwrap();
        let hits: Vec<_> = events.iter().filter_map(|event| search.look_at(event)).collect();
        assert_eq!(hits, [Hit { seq: 2, t: events[1].t, kind: "answer", text: "a nuLL (poi".into() }]);
    }
}
