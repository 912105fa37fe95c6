//! Events of a debugger. Which debugger is in the event's origin.

use serde::{Deserialize, Serialize};

pub use super::frame::{Access, Frame, Variable};
use super::inspect::{Inspected, PaneCommand};
use super::payload::{BlobId, Payload};
use super::subject::Subject;
use super::tagged::tagged;
use super::triage::Destination;

tagged!(
    #[serde(tag = "type")]
    pub enum DebugEvent {
        /// The panes follow the `shared` debugger. Others serve reruns.
        #[serde(rename = "gdb.opened")]
        Opened { shared: bool },
        /// gdb is in a tmux server that has this folder on the target, and outlives backtrail for a while.
        #[serde(rename = "gdb.rejoinable")]
        Rejoinable { folder: String },
        #[serde(rename = "gdb.loaded")]
        Loaded { subject: Subject },
        #[serde(rename = "gdb.running")]
        Running,
        #[serde(rename = "gdb.stopped")]
        Stopped(Stop),
        /// What was gathered about the newest stop, innermost frame first.
        #[serde(rename = "gdb.context")]
        Context { stack: Vec<Frame>, locals: Vec<Variable> },
        /// The frame that the panes show, when it is not the innermost one.
        #[serde(rename = "gdb.selected")]
        Selected { frame: Frame },
        #[serde(rename = "gdb.exited")]
        Exited { summary: String },
        #[serde(rename = "gdb.breakpoints")]
        Breakpoints { breakpoints: Vec<Breakpoint> },
        /// The text of a source file, so that a replay needs no target.
        #[serde(rename = "gdb.source")]
        Source { path: String, text: SourceText },
        /// What was fetched for a pane.
        #[serde(rename = "gdb.inspected")]
        Inspected(Inspected),
        #[serde(rename = "gdb.output")]
        Output { terminal: Terminal, data: Payload },
        /// `skipped` bytes of a flood were left out of the events here.
        #[serde(rename = "gdb.cut")]
        Cut { terminal: Terminal, skipped: u64 },
        #[serde(rename = "gdb.resized")]
        Resized { terminal: Terminal, rows: u16, cols: u16 },
        /// The person is being taken to another moment. The panes stay as they are meanwhile.
        #[serde(rename = "gdb.seeking")]
        Seeking,
        /// The panes follow this gdb, which stands in the past, in place of the shared one.
        #[serde(rename = "gdb.arrived")]
        Arrived { destination: Option<Destination>, stop: Stop },
        /// They follow the shared one again.
        #[serde(rename = "gdb.returned")]
        Returned,
        #[serde(rename = "gdb.closed")]
        Closed { reason: String },
    }
);

impl From<Inspected> for DebugEvent {
    fn from(inspected: Inspected) -> Self {
        Self::Inspected(inspected)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Terminal {
    /// gdb's own.
    Console,
    /// The debugged program's.
    Program,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    /// gdb's word for it, such as `breakpoint-hit` or `signal-received`.
    pub reason: String,
    /// The same for a person, such as `SIGSEGV, Segmentation fault`.
    pub summary: String,
    pub signal: Option<String>,
    pub thread: Option<u32>,
    pub frame: Option<Frame>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Breakpoint {
    pub number: u32,
    /// As it was asked for.
    pub location: String,
    pub enabled: bool,
    pub hits: u64,
    pub condition: Option<String>,
    /// Where it resolved to: several for a template or an inlined function, none while pending.
    pub places: Vec<CodeLocation>,
    pub addresses: Vec<u64>,
    pub kind: BreakpointKind,
    /// How many more hits pass without a stop.
    pub skip: u64,
    /// What a log point prints.
    pub message: Option<String>,
    pub is_temporary: bool,
}

impl Breakpoint {
    /// It waits for a library to bring its code.
    pub fn is_pending(&self) -> bool {
        matches!(self.kind, BreakpointKind::Break | BreakpointKind::Log)
            && self.addresses.is_empty()
            && self.places.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BreakpointKind {
    #[default]
    Break,
    Log,
    Watch(Access),
    Catch,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeLocation {
    pub file: String,
    pub line: u32,
    pub function: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceText {
    Stored(BlobId),
    /// Some lines of a large file, with those before them left empty. The whole file follows.
    Excerpt(BlobId),
    /// Why it could not be read, and the remedy.
    Missing(String),
}

impl SourceText {
    pub fn blob(&self) -> Option<&BlobId> {
        match self {
            Self::Stored(id) | Self::Excerpt(id) => Some(id),
            Self::Missing(_) => None,
        }
    }
}

/// What the person does to the shared debugger by key or mouse.
#[derive(Clone, Debug, PartialEq)]
pub enum DebugCommand {
    Move(Motion),
    Pane(PaneCommand),
    Travel(TravelCommand),
    ToggleBreakpoint {
        file: String,
        line: u32,
    },
    /// `file` is as the debug info has it, or the end of such a path.
    OpenSource {
        file: String,
        /// The one that is to be shown first.
        line: u32,
    },
    Type {
        terminal: Terminal,
        bytes: Vec<u8>,
    },
    Resize {
        terminal: Terminal,
        rows: u16,
        cols: u16,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum TravelCommand {
    Visit(Destination),
    /// To the person's own stop.
    Return,
    /// Follows the value of this expression back from the present moment.
    Trace(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    /// Starts the program when it is not running.
    Continue,
    Next,
    Step,
    Finish,
    Fine(FineMotion),
}

/// These need a process that has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FineMotion {
    StepInstruction,
    NextInstruction,
    ReverseNext,
    ReverseStep,
    ReverseFinish,
    ReverseContinue,
}

impl FineMotion {
    pub fn is_reverse(self) -> bool {
        !matches!(self, Self::StepInstruction | Self::NextInstruction)
    }
}
