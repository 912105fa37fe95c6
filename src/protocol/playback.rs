//! Moving through a recording. None of this is recorded.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::chat::{ChatEvent, Outcome};
use super::debug::DebugEvent;
use super::event::{Body, Event, Seq};
use super::run::{Level, RunEvent};
use super::tool::ToolEvent;

/// Of one query.
pub const MAX_MATCHES: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub enum PlaybackCommand {
    TogglePause,
    Faster,
    Slower,
    ToggleSkipIdle,
    /// By one event, or to the nearest mark of a kind.
    Step(Direction, Option<MarkKind>),
    /// To an event. At a stop it goes on until the stack and the variables are in.
    Seek(Seq),
    /// To a time in microseconds.
    SeekTime(u64),
    End,
    /// Back to the present of the live run.
    Now,
    /// Shows another recording.
    Open(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Back,
    Forward,
}

/// Where a replay stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Playback {
    pub source: Source,
    /// A live run goes on behind it.
    pub has_now: bool,
    pub paused: bool,
    /// It keeps up with a run that goes on.
    pub following: bool,
    /// The speed is two to this power.
    pub doublings: i8,
    pub skips_idle: bool,
    /// Microseconds.
    pub position: u64,
    pub length: u64,
    pub events: Seq,
    pub marks: Arc<[Mark]>,
    /// What the recording lacks.
    pub damage: Vec<String>,
    /// Slow work, or why the last command did nothing.
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Source {
    /// The past of this run.
    #[default]
    Own,
    /// A recording, by its folder.
    Recorded(PathBuf),
    /// Another's run, and the state of the link to it.
    Shared(Link),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Up,
    Down,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub seq: Seq,
    pub t: u64,
    pub kind: MarkKind,
}

/// Where marks collide on the timeline, the later kind wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum MarkKind {
    Call,
    Turn,
    Stop,
    Approval,
    Error,
    Finding,
}

impl MarkKind {
    pub fn of(event: &Event) -> impl Iterator<Item = Self> {
        let (kind, failed) = match &event.body {
            Body::Tool(ToolEvent::Finished(result)) => (Some(Self::Call), !result.ok),
            Body::Tool(ToolEvent::Decided { .. }) => (Some(Self::Approval), false),
            Body::Chat(ChatEvent::TurnEnded { outcome, .. }) => {
                (Some(Self::Turn), *outcome == Outcome::Failed)
            }
            Body::Debug(DebugEvent::Stopped(_) | DebugEvent::Exited { .. }) => (Some(Self::Stop), false),
            Body::Run(RunEvent::Notice { level, .. }) => (None, *level == Level::Error),
            Body::Finding(_) => (Some(Self::Finding), false),
            _ => (None, false),
        };
        kind.into_iter().chain(failed.then_some(Self::Error))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Call => "tool call",
            Self::Turn => "turn",
            Self::Stop => "stop",
            Self::Approval => "approval",
            Self::Error => "error",
            Self::Finding => "finding",
        }
    }

    /// Calls are so many that they would hide the rest.
    pub fn is_drawn(self) -> bool {
        self != Self::Call
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Query {
    /// Text anywhere in the recording that is shown.
    Text(String),
    /// Words of a recording's questions and outcome.
    Sessions(String),
}

/// A line of a picker, and what picking it does.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// A time or a date.
    pub when: String,
    pub kind: String,
    pub text: String,
    pub go: PlaybackCommand,
}
