//! A recording as a list of moments, for a reader who has no backtrail.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::analysis::Analysis;
use super::describe;
use super::document::{Block, Document, Moment};
use super::experiment::Experiment;
use super::write_up::summary;
use crate::journal::{Blobs, Recording};
use crate::protocol::chat::ChatEvent;
use crate::protocol::debug::{DebugEvent, Frame, SourceText};
use crate::protocol::event::{Body, DebuggerId, Event, Seq};
use crate::protocol::finding::FindingEvent;
use crate::protocol::lab::LabEvent;
use crate::protocol::payload::BlobId;
use crate::protocol::run::{Level, RunEvent};
use crate::protocol::tool::{CallId, ToolEvent};
use crate::text::{clock, decode, head_and_tail, plural};

/// Past this, only what is cited is told.
const MAX_MOMENTS: usize = 5000;
const MAX_TEXT_BYTES: usize = 16 * 1024;
const SOURCE_MARGIN: usize = 4;

#[derive(Default)]
struct Story {
    moments: Vec<Moment>,
    cited: BTreeSet<Seq>,
    left_out: u64,
    /// These name the moments that later events add to.
    calls: HashMap<CallId, usize>,
    stops: HashMap<Option<DebuggerId>, usize>,
    reasoning: Option<usize>,
    answer: Option<usize>,
    /// A stop's source may be recorded after it.
    places: Vec<(usize, Frame)>,
    sources: HashMap<String, BlobId>,
}

/// The summary, and then all that happened, with each citation as a link.
pub fn whole_story(recording: &Recording, report: &Analysis) -> Result<Document> {
    let mut document = summary(report);
    document.has_anchors = true;
    document.blocks.push(Block::Section("What happened"));
    document.blocks.extend(tell(recording, report)?);
    Ok(document)
}

fn tell(recording: &Recording, report: &Analysis) -> Result<Vec<Block>> {
    let evidence = report.findings.iter().flat_map(|it| &it.finding.evidence);
    let cited = evidence.chain(&report.last_stop).chain(&report.notes).map(|it| it.seq);
    let cited = cited.chain(report.experiment.iter().flat_map(Experiment::cited)).collect();
    let mut story = Story { cited, ..Story::default() };
    recording.events()?.for_each(|event| story.read(&event));
    story.add_source(&recording.blobs());
    let rest =
        format!("{} left out. `backtrail replay` shows them all.", plural(story.left_out, "later moment"));
    let rest = (story.left_out > 0).then_some(Block::Text(rest));
    Ok(story.moments.into_iter().map(Block::Moment).chain(rest).collect())
}

impl Story {
    fn read(&mut self, event: &Event) {
        let observed = || describe::observation(event).unwrap_or_default();
        match &event.body {
            Body::Chat(chat) => self.read_chat(event, chat),
            Body::Tool(tool) => self.read_tool(event, tool),
            Body::Finding(FindingEvent::Recorded(finding)) => {
                self.add(event, "finding", &finding.claim, super::write_up::support(finding).collect());
            }
            Body::Run(RunEvent::Note { text }) => _ = self.add(event, "note", text, Vec::new()),
            Body::Run(RunEvent::Notice { level, text }) => {
                let kind = match level {
                    Level::Info => "notice",
                    Level::Warning => "warning",
                    Level::Error => "error",
                };
                self.add(event, kind, text, Vec::new());
            }
            Body::Debug(DebugEvent::Source { path, text: SourceText::Stored(id), .. }) => {
                self.sources.entry(path.clone()).or_insert_with(|| id.clone());
            }
            Body::Debug(DebugEvent::Stopped(stop)) => {
                self.stops.remove(&event.origin.debugger);
                let Some(at) = self.add(event, "stop", &observed(), Vec::new()) else { return };
                self.moments[at].folded = stop.signal.is_none() && !self.cited.contains(&event.seq);
                self.stops.insert(event.origin.debugger, at);
                self.places.extend(stop.frame.clone().map(|frame| (at, frame)));
            }
            Body::Debug(DebugEvent::Exited { .. }) => _ = self.add(event, "exit", &observed(), Vec::new()),
            Body::Debug(DebugEvent::Context { .. }) if self.stops.contains_key(&event.origin.debugger) => {
                let at = self.stops.remove(&event.origin.debugger);
                self.append(at, event, &observed());
            }
            Body::Lab(LabEvent::Missing(_)) => _ = self.add(event, "warning", &observed(), Vec::new()),
            Body::Plugin(_) => _ = self.add(event, "notice", &observed(), Vec::new()),
            _ if self.cited.contains(&event.seq) => {
                self.add(event, "output", "", vec![code(&observed())]);
            }
            _ => {}
        }
    }

    fn read_chat(&mut self, event: &Event, chat: &ChatEvent) {
        match chat {
            ChatEvent::Question { text } => _ = self.add(event, "question", text, Vec::new()),
            ChatEvent::Request => (self.reasoning, self.answer) = (None, None),
            ChatEvent::Reasoning { text } => {
                self.reasoning = self.stream(self.reasoning, event, "reasoning", text)
            }
            ChatEvent::Answer { text } => self.answer = self.stream(self.answer, event, "answer", text),
            ChatEvent::TurnEnded { detail: Some(detail), .. } => {
                self.add(event, "warning", detail, Vec::new());
            }
            _ => {}
        }
    }

    fn stream(&mut self, at: Option<usize>, event: &Event, kind: &'static str, delta: &str) -> Option<usize> {
        if at.is_none() && (delta.trim().is_empty() || self.moments.len() >= MAX_MOMENTS) {
            return None;
        }
        let at = at.or_else(|| self.add(event, kind, "", vec![Block::Markdown(String::new())]))?;
        let moment = &mut self.moments[at];
        moment.folded = kind == "reasoning";
        if let Some(Block::Markdown(text)) = moment.body.first_mut() {
            *text += delta;
        }
        Some(at)
    }

    fn read_tool(&mut self, event: &Event, tool: &ToolEvent) {
        let id = event.origin.call.unwrap_or_default();
        match tool {
            ToolEvent::Called { name, arguments } => {
                let title = describe::call(name, arguments);
                if let Some(at) = self.add(event, "call", &title, Vec::new()) {
                    self.moments[at].folded = true;
                    self.calls.insert(id, at);
                }
            }
            ToolEvent::Decided { action, allowed, reason } => {
                let title = format!("{}: {reason}", if *allowed { "Allowed" } else { "Denied" });
                self.add(event, "approval", &title, vec![code(action)]);
            }
            ToolEvent::Finished(result) => {
                let at = self.calls.remove(&id);
                if let Some(at) = at.filter(|_| !result.ok) {
                    self.moments[at].kind = "failed";
                }
                self.append(at, event, &result.text);
            }
        }
    }

    fn append(&mut self, at: Option<usize>, event: &Event, text: &str) {
        let is_cited = self.cited.contains(&event.seq);
        match at.map(|at| &mut self.moments[at]) {
            Some(moment) => {
                moment.seqs.push(event.seq);
                moment.body.push(code(text));
                moment.folded &= !is_cited;
            }
            None if is_cited => _ = self.add(event, "output", "", vec![code(text)]),
            None => {}
        }
    }

    fn add(&mut self, event: &Event, kind: &'static str, title: &str, body: Vec<Block>) -> Option<usize> {
        if self.moments.len() >= MAX_MOMENTS && !self.cited.contains(&event.seq) {
            self.left_out += 1;
            return None;
        }
        let title = head_and_tail(title, MAX_TEXT_BYTES).into();
        self.moments.push(Moment {
            seqs: vec![event.seq],
            when: clock(event.t),
            kind,
            title,
            body,
            folded: false,
        });
        Some(self.moments.len() - 1)
    }

    fn add_source(&mut self, blobs: &Blobs) {
        let mut texts: HashMap<&BlobId, Option<String>> = HashMap::new();
        for (at, frame) in &self.places {
            let Some((id, line)) =
                frame.file.as_ref().and_then(|file| self.sources.get(file)).zip(frame.line)
            else {
                continue;
            };
            if let Some(text) =
                texts.entry(id).or_insert_with(|| blobs.read(id).ok().map(|bytes| decode(&bytes)))
            {
                self.moments[*at].body.insert(0, code(&excerpt(text, line as usize)));
            }
        }
    }
}

fn code(text: &str) -> Block {
    Block::Code(head_and_tail(text, MAX_TEXT_BYTES).into())
}

fn excerpt(source: &str, line: usize) -> String {
    let numbered = (1..).zip(source.lines()).skip(line.saturating_sub(SOURCE_MARGIN + 1));
    let shown = numbered.take_while(|(number, _)| *number <= line + SOURCE_MARGIN);
    shown
        .map(|(number, text)| format!("{} {number:4}  {text}\n", if number == line { '>' } else { ' ' }))
        .collect()
}
