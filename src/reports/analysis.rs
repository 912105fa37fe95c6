//! What a recording comes to.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::describe::{self, Calls};
use super::experiment::Experiment;
use crate::journal::{Counts, Recording};
use crate::protocol::chat::{ChatEvent, Outcome};
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Body, Event, Seq};
use crate::protocol::finding::{Citation, Finding, FindingEvent};
use crate::protocol::footprint::{Change, FileChange};
use crate::protocol::invocation::Surroundings;
use crate::protocol::lab::LabEvent;
use crate::protocol::run::RunEvent;
use crate::protocol::subject::Subject;
use crate::protocol::tool::ToolEvent;
use crate::protocol::triage::{Kind, TriageEvent};
use crate::text::plural;

/// Of notes, and of calls that failed.
const MAX_LISTED: usize = 20;

#[derive(Default, Serialize)]
pub struct Analysis {
    pub name: String,
    #[serde(rename = "session")]
    pub dir: PathBuf,
    pub started: String,
    pub target: String,
    pub command: String,
    pub subject: Option<Subject>,
    #[serde(skip)]
    pub surroundings: Option<Surroundings>,
    /// A program was seen to crash, hang or end with an error.
    #[serde(skip)]
    pub has_failure: bool,
    /// Where the subject ran tests, the failing one's program and the files of its suspects.
    #[serde(skip)]
    pub tested: Vec<String>,
    /// The files that a real run removed or wrote over, and that may have been its input.
    #[serde(skip)]
    pub used_up: Vec<FileChange>,
    pub model: Option<String>,
    pub micros: u64,
    /// From the first question to the first word of an answer.
    pub micros_to_first_answer: Option<u64>,
    pub turns: Vec<Turn>,
    pub findings: Vec<Numbered>,
    /// The program's last stop, or its end.
    pub last_stop: Option<Citation>,
    pub notes: Vec<Citation>,
    /// What the target ran in, if not on real hardware. Nothing in the report is then a claim about timing.
    pub simulator: Option<String>,
    pub experiment: Option<Experiment>,
    pub counts: Counts,
    pub calls_by_tool: BTreeMap<String, u64>,
    pub failed_calls: u64,
    pub model_requests: u64,
    pub tokens: Tokens,
    pub not_established: Vec<String>,
    /// What the recording lacks.
    pub damage: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct Tokens {
    pub prompt: u64,
    pub completion: u64,
}

#[derive(Default, Serialize)]
pub struct Turn {
    pub seq: Seq,
    pub question: String,
    /// The words of its last reply.
    pub answer: String,
    /// `None` when the recording ends first.
    pub outcome: Option<Outcome>,
    pub detail: Option<String>,
}

#[derive(Serialize)]
pub struct Numbered {
    pub seq: Seq,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Default)]
struct Reader {
    report: Analysis,
    calls: Calls,
    asked_at: Option<u64>,
    /// Questions that the model has not yet been given.
    waiting: Vec<(Seq, String)>,
    reply: String,
    reply_began: Option<u64>,
    /// By call, until the same call succeeds.
    failures: Vec<(String, String)>,
    ended: bool,
}

impl Analysis {
    pub fn of(recording: &Recording) -> Result<Self> {
        let header = recording.header();
        let (name, started, target) = (header.name, header.started, header.target);
        let report = Self { name, dir: recording.dir().into(), started, target, ..Self::default() };
        let mut reader = Reader { report, ..Reader::default() };
        let mut events = recording.events()?;
        events.by_ref().for_each(|event| reader.read(event));
        reader.report.damage = events.damage.sentences(&recording.blobs());
        reader.finish(recording)
    }

    /// The last finding, or else the last answer, or else the last stop.
    pub fn outcome(&self) -> String {
        let finding = self.findings.last().map(|it| &it.finding.claim);
        let answer = self.turns.iter().rev().map(|turn| &turn.answer).find(|answer| !answer.is_empty());
        finding.or(answer).or(self.last_stop.as_ref().map(|stop| &stop.label)).cloned().unwrap_or_default()
    }
}

fn shows_failure(body: &Body) -> bool {
    const FATAL: [&str; 5] = ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT"];
    match body {
        Body::Debug(DebugEvent::Stopped(stop)) => {
            stop.signal.as_deref().is_some_and(|name| FATAL.contains(&name))
        }
        Body::Triage(TriageEvent::Reported { report, .. }) => report.kind != Kind::None,
        _ => false,
    }
}

impl Reader {
    fn read(&mut self, event: Event) {
        let report = &mut self.report;
        report.counts.add(&event);
        report.micros = event.t;
        let call = self.calls.follow(&event);
        let cite = |text: &str| Citation { seq: event.seq, label: describe::label(text) };
        if let Body::Debug(DebugEvent::Stopped(_) | DebugEvent::Exited { .. }) = event.body {
            report.last_stop = describe::observation(&event).map(|text| cite(&text));
        }
        report.has_failure |= shows_failure(&event.body);
        if let Body::Triage(TriageEvent::Reported { report: found, .. }) = &event.body
            && let Some(tests) = &found.tests
        {
            let sources = found.suspects.iter().filter_map(|it| it.site.file.clone());
            report.tested = [tests.program.clone()].into_iter().chain(sources).collect();
        }
        match event.body {
            Body::Run(RunEvent::Started { command, subject, surroundings, .. }) => {
                self.ended = false;
                if report.command.is_empty() {
                    (report.command, report.subject, report.surroundings) = (command, subject, surroundings);
                }
            }
            Body::Run(RunEvent::Footprint { footprint }) => {
                let is_lost = |file: &FileChange| matches!(file.change, Change::Removed | Change::Written);
                report.used_up.extend(footprint.files.into_iter().filter(is_lost));
            }
            Body::Run(RunEvent::Ended) => self.ended = true,
            Body::Run(RunEvent::Model { name, .. }) => report.model = Some(name),
            Body::Run(RunEvent::Link { name, .. }) if report.target.is_empty() => report.target = name,
            Body::Run(RunEvent::Note { text }) if report.notes.len() < MAX_LISTED => {
                report.notes.push(cite(&text))
            }
            Body::Debug(DebugEvent::Loaded { subject, .. }) => _ = report.subject.get_or_insert(subject),
            Body::Finding(FindingEvent::Recorded(finding)) => {
                report.findings.push(Numbered { seq: event.seq, finding });
            }
            Body::Tool(ToolEvent::Called { name, .. }) => *report.calls_by_tool.entry(name).or_default() += 1,
            Body::Tool(ToolEvent::Finished(result)) => {
                let call =
                    call.map(|(name, arguments)| describe::call(&name, &arguments)).unwrap_or_default();
                self.failures.retain(|(failed, _)| *failed != call);
                report.failed_calls += u64::from(!result.ok);
                // A missing symbol has a list of its own.
                if !result.ok && result.data["missing"].is_null() && self.failures.len() < MAX_LISTED {
                    let (seq, what, why) = (event.seq, describe::label(&call), describe::label(&result.text));
                    self.failures.push((call, format!("The call {what} failed (#{seq}): {why}")));
                }
            }
            Body::Lab(lab) => {
                if let LabEvent::Opened { simulator: Some(simulator), .. } = &lab {
                    report.simulator = Some(simulator.clone());
                }
                report.experiment.get_or_insert_default().read(event.seq, lab);
            }
            Body::Chat(chat) => self.read_chat(event.seq, event.t, chat),
            _ => {}
        }
    }

    fn read_chat(&mut self, seq: Seq, t: u64, chat: ChatEvent) {
        match chat {
            ChatEvent::Question { text } => {
                self.asked_at.get_or_insert(t);
                self.waiting.push((seq, text));
            }
            ChatEvent::TurnStarted => {
                self.report.turns.push(Turn { seq, ..Turn::default() });
                (self.reply, self.reply_began) = Default::default();
                self.take_questions();
            }
            ChatEvent::Request => {
                self.report.model_requests += 1;
                (self.reply, self.reply_began) = Default::default();
                self.take_questions();
            }
            ChatEvent::Answer { text } => {
                self.reply_began.get_or_insert(t);
                self.reply += &text;
            }
            ChatEvent::Concluded(_) => self.report.model_requests += 1,
            ChatEvent::Flagged { text } => self.reply += &format!("\n\n> {text}"),
            ChatEvent::Usage(usage) => {
                let tokens = &mut self.report.tokens;
                tokens.prompt = tokens.prompt.saturating_add(usage.prompt);
                tokens.completion = tokens.completion.saturating_add(usage.completion);
            }
            ChatEvent::TurnEnded { outcome, detail } => {
                let answer = std::mem::take(&mut self.reply).trim().to_owned();
                if outcome == Outcome::Answered && self.report.micros_to_first_answer.is_none() {
                    self.report.micros_to_first_answer =
                        self.reply_began.zip(self.asked_at).map(|(began, asked)| began.saturating_sub(asked));
                }
                if let Some(turn) = self.report.turns.last_mut() {
                    (turn.answer, turn.outcome, turn.detail) = (answer, Some(outcome), detail);
                }
            }
            _ => {}
        }
    }

    fn take_questions(&mut self) {
        let Some(turn) = self.report.turns.last_mut() else { return };
        for (seq, question) in self.waiting.drain(..) {
            if turn.question.is_empty() {
                (turn.seq, turn.question) = (seq, question);
            } else {
                turn.question = format!("{}\n{question}", turn.question);
            }
        }
    }

    fn finish(mut self, recording: &Recording) -> Result<Analysis> {
        let report = &mut self.report;
        if let Some(turn) = report.turns.last_mut().filter(|turn| turn.outcome.is_none()) {
            turn.answer = self.reply.trim().into();
        }
        report.turns.extend(self.waiting.into_iter().map(|(seq, question)| Turn {
            seq,
            question,
            ..Turn::default()
        }));
        let mut open: Vec<String> = report.turns.iter().filter_map(unanswered).collect();
        if matches!(report.subject, Some(Subject::Kernel { .. })) {
            report.simulator.get_or_insert_with(|| "QEMU".into());
        }
        // An experiment without a question is its own evidence.
        if report.findings.is_empty() && (report.experiment.is_none() || !report.turns.is_empty()) {
            let has_answer = report.turns.iter().any(|turn| !turn.answer.is_empty());
            open.push(match has_answer {
                true => {
                    "No finding was recorded, so the answer is the model's word and cites no evidence.".into()
                }
                false => "No finding was recorded.".into(),
            });
        }
        for (Numbered { seq, finding }, missing) in
            report.findings.iter().zip(unsupported(report, recording)?)
        {
            if finding.evidence.is_empty() {
                open.push(format!("Finding #{seq} cites no evidence."));
            } else if missing > 0 {
                open.push(format!(
                    "Finding #{seq} cites {} that the recording lacks.",
                    plural(missing, "event")
                ));
            }
            if finding.check.is_empty() {
                open.push(format!("Finding #{seq} has no check, so it cannot be verified on a fresh run."));
            }
        }
        open.extend(self.failures.into_iter().map(|(_, sentence)| sentence));
        if !self.ended {
            open.push(match recording.is_live() {
                true => "The run is still going on.".into(),
                false => "The recording stops before its run ended.".into(),
            });
        }
        report.not_established = open;
        Ok(self.report)
    }
}

fn unanswered(turn: &Turn) -> Option<String> {
    let why = match turn.outcome {
        Some(Outcome::Answered) => return None,
        Some(Outcome::Interrupted) => "the turn was interrupted",
        Some(Outcome::OutOfSteps) => "the step budget ran out",
        Some(Outcome::Failed) => "the turn failed",
        None => "the recording ends first",
    };
    let detail =
        turn.detail.as_ref().map(|detail| format!(" {}", describe::label(detail))).unwrap_or_default();
    Some(format!("\"{}\" has no full answer: {why}.{detail}", describe::label(&turn.question)))
}

/// For each finding, how many of its citations name no earlier event.
fn unsupported(report: &Analysis, recording: &Recording) -> Result<Vec<u64>> {
    let cited = report.findings.iter().flat_map(|it| &it.finding.evidence);
    let mut absent: std::collections::BTreeSet<Seq> = cited.map(|citation| citation.seq).collect();
    let mut events = recording.events()?;
    while !absent.is_empty()
        && let Some(event) = events.next()
    {
        absent.remove(&event.seq);
    }
    let lacking = |it: &Numbered| {
        it.finding.evidence.iter().filter(|cited| cited.seq >= it.seq || absent.contains(&cited.seq)).count()
            as u64
    };
    Ok(report.findings.iter().map(lacking).collect())
}
