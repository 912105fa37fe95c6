//! Events of the commands that run on the target.

use serde::{Deserialize, Serialize};

use super::payload::{BlobId, Payload};
use super::tagged::tagged;

pub type CommandId = u64;

tagged!(
    #[serde(tag = "type")]
    pub enum WireEvent {
        #[serde(rename = "wire.started")]
        Started { id: CommandId, command: String },
        #[serde(rename = "wire.output")]
        Output { id: CommandId, stream: Stream, data: Payload },
        /// `skipped` bytes were left out of the events here. `blob` has the output up to the spool's cap.
        #[serde(rename = "wire.cut")]
        Cut { id: CommandId, skipped: u64, blob: Option<BlobId> },
        #[serde(rename = "wire.ended")]
        Ended { id: CommandId, status: Status },
    }
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Exited(i32),
    /// By the signal of this name, such as `SIGKILL`.
    Killed(String),
    TimedOut,
    Cancelled,
    /// The link dropped, so the outcome is unknown.
    Lost,
}

impl Status {
    pub fn code(&self) -> Option<i32> {
        if let Self::Exited(code) = self { Some(*code) } else { None }
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exited(code) => match signal_behind(*code) {
                Some(signal) => write!(f, "exit {code} ({signal})"),
                None => write!(f, "exit {code}"),
            },
            Self::Killed(signal) => write!(f, "killed by {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("cancelled"),
            Self::Lost => f.write_str("link lost"),
        }
    }
}

/// A shell reports death by a signal as 128 plus its number.
fn signal_behind(code: i32) -> Option<&'static str> {
    Some(match code.checked_sub(128)? {
        1 => "SIGHUP",
        2 => "SIGINT",
        3 => "SIGQUIT",
        4 => "SIGILL",
        5 => "SIGTRAP",
        6 => "SIGABRT",
        7 => "SIGBUS",
        8 => "SIGFPE",
        9 => "SIGKILL",
        11 => "SIGSEGV",
        13 => "SIGPIPE",
        14 => "SIGALRM",
        15 => "SIGTERM",
        _ => return None,
    })
}
