//! What is known of a debugger's program.

use std::sync::Arc;

use super::frames;
use crate::parse::mi::Value;
use crate::protocol::debug::Stop;
use crate::protocol::event::Origin;
use crate::protocol::subject::Subject;

#[derive(Clone, Debug, Default)]
pub enum Phase {
    #[default]
    Empty,
    /// Loaded, and not yet started.
    Ready,
    Running,
    Stopped(Arc<Halt>),
    Exited(Exit),
    /// gdb itself is gone, for this reason.
    Ended(String),
}

#[derive(Debug)]
pub struct Halt {
    pub stop: Stop,
    /// The fields of gdb's `*stopped`, where there was one.
    pub record: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<String>,
    pub summary: String,
}

/// How gdb came by its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Started,
    Attached,
    Core,
    Stub,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Status {
    pub phase: Phase,
    /// Counts the changes after which the stack or the locals may differ.
    pub epoch: u64,
    /// Counts the times that the program was set running, or replaced.
    pub moves: u64,
    pub subject: Option<Subject>,
    /// Each of gdb's inferiors that has a process, newest last.
    pub processes: Vec<(String, u32)>,
    /// `None` when the person made the process in the console, until gdb has been asked.
    pub hold: Option<Hold>,
    /// Of the process that is about to come.
    pub expected_hold: Option<Hold>,
    pub mover: Origin,
    /// The move is an MI one, whose end gdb does not print.
    pub is_unprinted: bool,
    /// Why the last move did not happen after all.
    pub aborted: Option<String>,
    /// The stop to go back to then.
    pub last_halt: Option<Arc<Halt>>,
    pub is_interrupting: bool,
    /// A load is under way, and sets the phase itself.
    pub is_loading: bool,
    /// MI does not announce every change, so gdb has to be asked.
    pub is_uncertain: bool,
    pub is_link_down: bool,
    /// gdb logs what the program does, to go back through it.
    pub is_recording: bool,
    /// The process is paused for a live read, which nobody else is to notice.
    pub is_hushed: bool,
    /// backtrail has asked gdb to end, while it still lived.
    pub is_closing: bool,
    pub has_ended_with_process: bool,
}

impl Status {
    pub fn pid(&self) -> Option<u32> {
        self.processes.last().map(|(_, pid)| *pid)
    }
}

impl Phase {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running)
    }

    /// There is a process, or a core.
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Running | Self::Stopped(_))
    }

    /// Reads a `*stopped` record.
    pub(super) fn from_record(record: Value, was_interrupted: bool) -> Self {
        let signal = record["signal-name"].owned().filter(|name| name != "0");
        let meaning = || format!("{}, {}", record["signal-name"].str(), record["signal-meaning"].str());
        let (reason, summary) = match record["reason"].str() {
            // The code is in octal.
            "exited" | "exited-normally" => {
                return Self::Exited(Exit::with_code(
                    i32::from_str_radix(record["exit-code"].str(), 8).unwrap_or(0),
                ));
            }
            "exited-signalled" => {
                return Self::Exited(Exit {
                    code: None,
                    summary: format!("killed by {}", meaning()),
                    signal,
                });
            }
            // A hook has a number below 0. It stops the program when the budget of a run is spent.
            _ if stopping_point(&record).starts_with('-') => ("interrupted", "stopped by a hook".into()),
            "signal-received"
                if was_interrupted && matches!(signal.as_deref(), Some("SIGSTOP" | "SIGINT") | None) =>
            {
                ("interrupted", "interrupted".into())
            }
            "signal-received" if signal.is_some() => ("signal-received", meaning()),
            "signal-received" | "" => ("paused", "paused".into()),
            reason => (reason, summarize(reason, &record)),
        };
        let stop = Stop {
            signal: signal.filter(|_| reason == "signal-received"),
            reason: reason.into(),
            summary,
            thread: record["thread-id"].number(),
            frame: record["frame"].is_present().then(|| frames::parse(&record["frame"])),
        };
        Self::Stopped(Arc::new(Halt { stop, record }))
    }
}

impl Halt {
    /// A step, a finish or an `until` ended where it was meant to.
    pub(super) fn is_step(&self) -> bool {
        matches!(self.stop.reason.as_str(), "end-stepping-range" | "function-finished" | "location-reached")
    }
}

impl Exit {
    pub(super) fn with_code(code: i32) -> Self {
        Self { code: Some(code), signal: None, summary: format!("exited with status {code}") }
    }
}

fn stopping_point(record: &Value) -> &str {
    let numbers = [
        &record["bkptno"],
        &record["wpt"]["number"],
        &record["hw-rwpt"]["number"],
        &record["hw-awpt"]["number"],
    ];
    numbers.into_iter().find_map(Value::text).unwrap_or_default()
}

fn summarize(reason: &str, record: &Value) -> String {
    let value = &record["value"];
    match reason {
        "breakpoint-hit" if record["disp"].str() == "del" => "temporary breakpoint".into(),
        "breakpoint-hit" => format!("breakpoint {}", record["bkptno"].str()),
        "end-stepping-range" => "stepped".into(),
        "function-finished" => format!("returned {}", record["return-value"].str()).trim_end().into(),
        "watchpoint-trigger" | "read-watchpoint-trigger" | "access-watchpoint-trigger" => {
            let point = [&record["wpt"], &record["hw-rwpt"], &record["hw-awpt"]]
                .into_iter()
                .find(|it| it.is_present());
            let point = point.unwrap_or(record);
            let change = match (value["old"].text(), value["new"].text().or(value["value"].text())) {
                (Some(old), Some(new)) => format!("changed from {old} to {new}"),
                (_, now) => format!("is {}", now.unwrap_or("unreadable")),
            };
            format!("watchpoint {}: {} {change}", point["number"].str(), point["exp"].str())
        }
        "watchpoint-scope" => format!("watchpoint {} went out of scope", record["wpnum"].str()),
        "no-history" => "end of the recorded history".into(),
        "syscall-entry" | "syscall-return" => {
            format!("{} {}", reason.replace('-', " "), record["syscall-name"].str())
        }
        other => other.replace('-', " "),
    }
}
