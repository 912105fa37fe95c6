//! Why the program stopped or ended.

use super::breakpoints::read_watchpoint;
use super::record::Value;
use super::stack::read_frame;
use crate::protocol::debug::{Access, Frame, Stop};

#[derive(Clone, Debug, PartialEq)]
pub enum StopReason {
    Breakpoint {
        number: u32,
        is_temporary: bool,
    },
    /// The values are as gdb prints them, which `read_integer` reads. There is no `old` one unless it has changed.
    Watchpoint {
        number: u32,
        access: Access,
        expression: String,
        old: Option<String>,
        new: Option<String>,
    },
    /// The frame that a watchpoint's expression belongs to has returned.
    WatchpointScope {
        number: u32,
    },
    Signal(Signal),
    Fork {
        child: u32,
    },
    Vfork {
        child: u32,
    },
    Exec {
        program: String,
    },
    Syscall {
        number: Option<u32>,
        name: String,
        is_return: bool,
    },
    StepEnded,
    /// `value` is what the function returned.
    Finished {
        value: Option<String>,
    },
    /// An `until` or an `advance` got there.
    LocationReached,
    /// The recording goes no further.
    NoHistory,
    /// backtrail asked for it.
    Interrupted,
    /// A hook stopped it, since the budget of a run is spent.
    Hook,
    Attached,
    /// gdb gave no reason. It gives the signal 0 when it cannot record an instruction.
    Paused {
        has_null_signal: bool,
    },
    /// gdb's word for it.
    Other(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signal {
    /// Such as `SIGSEGV`.
    pub name: String,
    /// Such as `Segmentation fault`.
    pub meaning: String,
}

/// A stop of a process that can go on, or the state of a core.
#[derive(Debug)]
pub struct Halt {
    pub reason: StopReason,
    pub thread: Option<u32>,
    pub frame: Option<Frame>,
    /// The same as it is recorded.
    pub stop: Stop,
}

#[derive(Clone, Debug, Default)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<String>,
    pub summary: String,
}

impl Exit {
    pub fn with_code(code: i32) -> Self {
        Self { code: Some(code), signal: None, summary: format!("exited with status {code}") }
    }

    /// To follow a subject: "exited with status 1", but "was killed".
    pub fn told(&self) -> String {
        if self.code.is_some() { self.summary.clone() } else { format!("was {}", self.summary) }
    }

    /// `None` for a `*stopped` record after which the process is still there.
    pub fn read(record: &Value) -> Option<Self> {
        match record["reason"].str() {
            // The code is in octal.
            "exited" | "exited-normally" => {
                Some(Self::with_code(i32::from_str_radix(record["exit-code"].str(), 8).unwrap_or(0)))
            }
            "exited-signalled" => {
                let Signal { name, meaning } = read_signal(record);
                Some(Self { code: None, summary: format!("killed by {name}, {meaning}"), signal: Some(name) })
            }
            _ => None,
        }
    }
}

impl Halt {
    pub fn new(reason: StopReason, thread: Option<u32>, frame: Option<Frame>) -> Self {
        let stop = Stop {
            reason: reason.word().into(),
            summary: reason.summary(),
            signal: reason.signal().map(Into::into),
            thread,
            frame: frame.clone(),
        };
        Self { reason, thread, frame, stop }
    }

    /// The thread and the frame are those of a `*stopped` record.
    pub fn at(reason: StopReason, record: &Value) -> Self {
        let frame = record["frame"].is_present().then(|| read_frame(&record["frame"]));
        Self::new(reason, record["thread-id"].number(), frame)
    }
}

impl StopReason {
    /// Reads a `*stopped` record that is no exit.
    pub fn read(record: &Value) -> Self {
        let (watchpoint, value) = (read_watchpoint(record), &record["value"]);
        let point = record["bkptno"].text().or(watchpoint["number"].text()).unwrap_or_default();
        let number = point.parse().unwrap_or(0);
        let watched = |access| Self::Watchpoint {
            number,
            access,
            expression: watchpoint["exp"].str().into(),
            old: value["old"].owned(),
            new: value["new"].owned().or(value["value"].owned()),
        };
        let child = record["newpid"].number().unwrap_or(0);
        match record["reason"].str() {
            // Only a hook has a number below 0.
            _ if point.starts_with('-') => Self::Hook,
            "breakpoint-hit" => Self::Breakpoint { number, is_temporary: record["disp"].str() == "del" },
            "watchpoint-trigger" => watched(Access::Write),
            "read-watchpoint-trigger" => watched(Access::Read),
            "access-watchpoint-trigger" => watched(Access::Any),
            "watchpoint-scope" => Self::WatchpointScope { number: record["wpnum"].number().unwrap_or(0) },
            "signal-received" if !matches!(record["signal-name"].str(), "" | "0") => {
                Self::Signal(read_signal(record))
            }
            "signal-received" | "" => Self::Paused { has_null_signal: record["signal-name"].is_present() },
            "fork" => Self::Fork { child },
            "vfork" => Self::Vfork { child },
            "exec" => Self::Exec { program: record["new-exec"].str().into() },
            word @ ("syscall-entry" | "syscall-return") => Self::Syscall {
                number: record["syscall-number"].number(),
                name: record["syscall-name"].str().into(),
                is_return: word == "syscall-return",
            },
            "end-stepping-range" => Self::StepEnded,
            "function-finished" => Self::Finished { value: record["return-value"].owned() },
            "location-reached" => Self::LocationReached,
            "no-history" => Self::NoHistory,
            other => Self::Other(other.into()),
        }
    }

    /// Reads what `info program` or `core-file` printed, for a stop that MI did not announce.
    pub fn from_account(account: &str) -> Self {
        let after = |start: &str| Some(account.split_once(start)?.1.lines().next()?.trim_end_matches('.'));
        let signal = after("stopped at signal ").or(after("terminated with signal "));
        match (signal, after("stopped at breakpoint ").and_then(|number| number.parse().ok())) {
            (Some(signal), _) => {
                let (name, meaning) = signal.split_once(", ").unwrap_or((signal, ""));
                Self::Signal(Signal { name: name.into(), meaning: meaning.into() })
            }
            (_, Some(number)) => Self::Breakpoint { number, is_temporary: false },
            _ if account.contains("after being stepped") => Self::StepEnded,
            _ => Self::Paused { has_null_signal: false },
        }
    }

    /// The name of the signal that the program got.
    pub fn signal(&self) -> Option<&str> {
        if let Self::Signal(signal) = self { Some(&signal.name) } else { None }
    }

    /// A signal that the program has brought on itself, and cannot go on from.
    pub fn is_fault(&self) -> bool {
        matches!(
            self.signal(),
            Some("SIGSEGV" | "SIGBUS" | "SIGFPE" | "SIGILL" | "SIGABRT" | "SIGTRAP" | "SIGSYS")
        )
    }

    /// A step, a finish or an `until` ended where it was meant to.
    pub fn is_step(&self) -> bool {
        matches!(self, Self::StepEnded | Self::Finished { .. } | Self::LocationReached)
    }

    /// The `reason` of a recorded stop, which is gdb's own word where it has one.
    pub fn word(&self) -> &str {
        match self {
            Self::Breakpoint { .. } => "breakpoint-hit",
            Self::Watchpoint { access: Access::Write, .. } => "watchpoint-trigger",
            Self::Watchpoint { access: Access::Read, .. } => "read-watchpoint-trigger",
            Self::Watchpoint { access: Access::Any, .. } => "access-watchpoint-trigger",
            Self::WatchpointScope { .. } => "watchpoint-scope",
            Self::Signal(_) => "signal-received",
            Self::Fork { .. } => "fork",
            Self::Vfork { .. } => "vfork",
            Self::Exec { .. } => "exec",
            Self::Syscall { is_return: false, .. } => "syscall-entry",
            Self::Syscall { is_return: true, .. } => "syscall-return",
            Self::StepEnded => "end-stepping-range",
            Self::Finished { .. } => "function-finished",
            Self::LocationReached => "location-reached",
            Self::NoHistory => "no-history",
            Self::Interrupted | Self::Hook => "interrupted",
            Self::Attached => "attached",
            Self::Paused { .. } => "paused",
            Self::Other(word) => word,
        }
    }

    /// For a person, such as `SIGSEGV, Segmentation fault`.
    pub fn summary(&self) -> String {
        match self {
            Self::Breakpoint { is_temporary: true, .. } => "temporary breakpoint".into(),
            Self::Breakpoint { number, .. } => format!("breakpoint {number}"),
            Self::Watchpoint { number, expression, old: Some(old), new: Some(new), .. } => {
                format!("watchpoint {number}: {expression} changed from {old} to {new}")
            }
            Self::Watchpoint { number, expression, new, .. } => {
                format!("watchpoint {number}: {expression} is {}", new.as_deref().unwrap_or("unreadable"))
            }
            Self::WatchpointScope { number } => format!("watchpoint {number} went out of scope"),
            Self::Signal(Signal { name, meaning }) => format!("{name}, {meaning}"),
            Self::Syscall { name, .. } => format!("{} {name}", self.word().replace('-', " ")),
            Self::StepEnded => "stepped".into(),
            Self::Finished { value: Some(value) } => format!("returned {value}"),
            Self::Finished { value: None } => "returned".into(),
            Self::NoHistory => "end of the recorded history".into(),
            Self::Hook => "stopped by a hook".into(),
            _ => self.word().replace('-', " "),
        }
    }
}

fn read_signal(record: &Value) -> Signal {
    Signal { name: record["signal-name"].str().into(), meaning: record["signal-meaning"].str().into() }
}
