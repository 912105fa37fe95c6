//! Where the program stands, briefly enough for a slow reader.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use tokio::time::Instant;

use super::mi::StopReason;
use super::{Debugger, Phase, frames};
use crate::bus::{Cancelled, Scope};
use crate::program::own::is_own_code;
use crate::protocol::debug::{Frame, Variable};
use crate::text::{self, shorten};

const LINES_AROUND: u32 = 2;
const SHOWN_LOCALS: usize = 12;
const SHOWN_VALUE_BYTES: usize = 100;
const SHOWN_LINE_BYTES: usize = 160;
const SHOWN_STACK_LINES: usize = 6;
const SHOWN_OUTPUT_BYTES: usize = 600;
const KEPT_OUTPUT_BYTES: usize = 16 * 1024;

/// Its `Display` is the brief text. Its fields have more.
#[derive(Default, Serialize)]
pub struct StopReport {
    /// `empty`, `ready`, `running`, `stopped` or `exited`.
    pub state: &'static str,
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<u32>,
    /// The selected frame, which `source` and `locals` belong to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frame: Option<Frame>,
    pub source: Vec<SourceLine>,
    pub locals: Vec<Variable>,
    pub stack: Vec<Frame>,
    /// What the program has printed since the last report.
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

#[derive(Serialize)]
pub struct SourceLine {
    pub line: u32,
    pub text: String,
}

impl StopReport {
    /// Waits up to `limit` for the program to stop, and reports.
    pub async fn awaited(gdb: &Debugger, limit: Duration, scope: &Scope) -> Result<Self> {
        let deadline = Instant::now() + limit;
        loop {
            let was_running =
                gdb.wait(deadline.saturating_duration_since(Instant::now()), scope).await?.is_running();
            let report = Self::of(gdb, scope).await?;
            // A breakpoint's commands may have sent it on.
            if was_running || !gdb.phase().is_running() {
                return Ok(report);
            }
        }
    }

    pub async fn of(gdb: &Debugger, scope: &Scope) -> Result<Self> {
        let subject = gdb.subject().map_or("The program".into(), |subject| subject.to_string());
        let brief = |state, summary| StopReport { state, summary, ..StopReport::default() };
        let mut report = match gdb.phase() {
            Phase::Empty | Phase::Ended(_) => return Ok(brief("empty", "No program is loaded".into())),
            Phase::Ready => brief("ready", format!("{subject} is loaded and not started")),
            Phase::Running => brief("running", "The program is running".into()),
            Phase::Exited(exit) => StopReport {
                exit_code: exit.code,
                signal: exit.signal.clone(),
                ..brief("exited", format!("The program {}", exit.told()))
            },
            Phase::Stopped(halt) => {
                let stop = halt.stop.clone();
                let (reason, signal, thread, frame) =
                    (Some(stop.reason), stop.signal, stop.thread, stop.frame);
                let mut report =
                    StopReport { reason, signal, thread, frame, ..brief("stopped", stop.summary) };
                match report.add_context(gdb, scope).await {
                    Err(error) if error.is::<Cancelled>() => return Err(error),
                    Err(error) => report.warning = Some(format!("{error:#}")),
                    Ok(()) => {}
                }
                report
            }
        };
        // Output that a step just misses comes with the next report.
        if report.state != "ready" && !report.is_step() {
            gdb.await_output(scope).await;
        }
        report.output = text::head_and_tail(&gdb.take_new_output(), KEPT_OUTPUT_BYTES).into();
        if report.source.is_empty() && report.state != "exited" {
            report.warning = gdb.debug_info_warning().or(report.warning);
        }
        Ok(report)
    }

    async fn add_context(&mut self, gdb: &Debugger, scope: &Scope) -> Result<()> {
        let context = gdb.context(scope).await?;
        (self.stack, self.locals) = (context.stack.clone(), context.locals.clone());
        let frame = self.frame.insert(context.frame.clone());
        if let (Some(file), Some(current)) = (&frame.file, frame.line) {
            let source = gdb.source(file, scope).await?;
            let lines = current.saturating_sub(LINES_AROUND)..=current.saturating_add(LINES_AROUND);
            self.source =
                lines.filter_map(|line| Some(SourceLine { line, text: source.line(line)?.into() })).collect();
        }
        Ok(())
    }
}

impl StopReport {
    fn is_step(&self) -> bool {
        self.reason.as_deref() == Some(StopReason::StepEnded.word())
    }

    fn lines(&self) -> Vec<String> {
        let Some(frame) = &self.frame else { return vec![format!("{}.", self.summary)] };
        let thread = self.thread.filter(|&thread| thread != 1).map(|thread| format!(", thread {thread}"));
        let (summary, thread) = (shorten(&self.summary, 300), thread.unwrap_or_default());
        let mut lines = match self.stack.first().filter(|_| frame.level > 0) {
            Some(innermost) => vec![
                format!("Stopped ({summary}{thread}) in {}", frames::short_function(&innermost.function)),
                format!("Frame #{}: {}", frame.level, frames::label(frame)),
            ],
            None => vec![format!("Stopped ({summary}{thread}) in {}", frames::label(frame))],
        };
        for SourceLine { line, text } in self.source.iter().filter(|line| !line.text.trim().is_empty()) {
            let marker = if Some(*line) == frame.line { ">" } else { " " };
            lines.push(format!("{marker}{line} {}", shorten(text.trim(), SHOWN_LINE_BYTES)));
        }
        let local =
            |local: &Variable| format!("{} = {}", local.name, shorten(&local.value, SHOWN_VALUE_BYTES));
        let mut locals: Vec<_> = self.locals.iter().take(SHOWN_LOCALS).map(local).collect();
        if self.locals.len() > SHOWN_LOCALS {
            locals.push(format!("{} more", self.locals.len() - SHOWN_LOCALS));
        }
        if !locals.is_empty() {
            lines.push(format!("Locals: {}", locals.join("; ")));
        }
        let callers = &self.stack[self.stack.len().min(frame.level as usize + 1)..];
        let has_own_code = is_own_code(frame);
        let callers = callers.iter().filter(|caller| !has_own_code || is_own_code(caller));
        let mut callers = fold(callers.map(|caller| (caller.level, frames::label(caller))));
        if callers.len() > SHOWN_STACK_LINES {
            callers.splice(SHOWN_STACK_LINES.., ["…".into()]);
        }
        if !callers.is_empty() && !self.is_step() {
            lines.push(format!("Callers: {}", callers.join("; ")));
        }
        lines
    }
}

impl fmt::Display for StopReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = self.lines();
        lines.extend(self.warning.clone());
        if !self.output.trim().is_empty() {
            lines.push(format!(
                "Program output:\n{}",
                text::head_and_tail(self.output.trim_end(), SHOWN_OUTPUT_BYTES)
            ));
        }
        f.write_str(&text::printable(&lines.join("\n")))
    }
}

/// Numbers the frames, and writes a run of equal ones once.
pub fn fold(frames: impl Iterator<Item = (u32, String)>) -> Vec<String> {
    let frames: Vec<_> = frames.collect();
    let line = |run: &[(u32, String)]| match run {
        [(first, label), .., (last, _)] => format!("#{first}-{last} {label}"),
        [(level, label)] => format!("#{level} {label}"),
        [] => String::new(),
    };
    frames.chunk_by(|a, b| a.1 == b.1).map(line).collect()
}
