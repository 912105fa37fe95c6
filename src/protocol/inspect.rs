//! What the debugger's panes ask for, and what they get.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::frame::{Access, Frame, Variable};
use super::payload::BlobId;
use super::tagged::tagged;

/// Every stop comes with this many frames. The rest are paged.
pub const CONTEXT_FRAMES: usize = 64;

/// What a pane in sight needs. It is fetched again at each stop.
#[derive(Clone, Debug, PartialEq)]
pub enum Want {
    /// With the paths of the rows that are unfolded.
    Variables(Vec<String>),
    Watches(Vec<String>),
    Frames(Range<u32>),
    Threads {
        /// In the list.
        places: Range<u32>,
        /// The first thread of each group whose members are listed.
        unfolded: Vec<u32>,
    },
    Registers {
        all: bool,
    },
    /// Around an address, or else around the selected frame's.
    Disassembly(Option<u64>),
    /// `None` until something has been examined.
    Memory(Option<Range<u64>>),
    /// Whether this text is newer than the binary.
    Age {
        path: String,
        text: BlobId,
    },
}

tagged!(
    #[serde(tag = "what", rename_all = "snake_case")]
    pub enum Inspected {
        Variables {
            rows: Vec<Node>,
        },
        /// `is_live` when they were read while the program ran.
        Watches {
            rows: Vec<Node>,
            is_live: bool,
        },
        Frames(FramePage),
        Threads(ThreadPage),
        Registers {
            registers: Vec<Register>,
        },
        Disassembly(Listing),
        /// Where the memory pane goes.
        Examined {
            label: String,
            address: u64,
        },
        Memory(MemoryPage),
        Age {
            path: String,
            is_newer: bool,
        },
        Recording {
            is_on: bool,
        },
        Build(Build),
    }
);

/// A row of a tree of values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    /// Names it from one stop to the next.
    pub path: String,
    pub depth: u16,
    pub name: String,
    pub fold: Fold,
    pub value: String,
    pub type_name: String,
    /// Empty when gdb has no way to name it.
    pub expression: String,
    /// Its own, or for a pointer the one that it holds.
    pub address: Option<u64>,
    pub number: Option<f64>,
    /// Not yet declared, or not readable here.
    pub is_unset: bool,
    pub is_changed: bool,
}

impl From<&Variable> for Node {
    fn from(variable: &Variable) -> Self {
        Self {
            path: variable.name.clone(),
            name: variable.name.clone(),
            expression: variable.name.clone(),
            value: variable.value.clone(),
            type_name: variable.type_name.clone(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fold {
    #[default]
    Leaf,
    Closed,
    Open,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FramePage {
    pub first: u32,
    pub frames: Vec<Frame>,
    pub is_last: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadPage {
    /// Of the rows.
    pub total: u32,
    /// Of the threads.
    #[serde(default)]
    pub count: u32,
    /// The selected one's place in the whole list.
    pub selected: u32,
    pub first: u32,
    pub threads: Vec<Thread>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub id: u32,
    pub name: String,
    /// The innermost one in the program's own code, or else the innermost.
    pub frame: Frame,
    /// The function that this frame has called.
    pub inside: Option<String>,
    #[serde(default)]
    pub role: ThreadRole,
}

/// What a row of the list of threads stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadRole {
    #[default]
    Alone,
    /// All the threads that have the same stack as this one, which is the first of them.
    Group { size: u32, is_unfolded: bool },
    /// One of the group above.
    Member,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Register {
    pub name: String,
    pub hex: String,
    /// As its type has it: a number, flags or a symbol.
    pub natural: String,
    pub is_changed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// The address that it was made around.
    pub anchor: u64,
    pub rows: Vec<ListingRow>,
    /// Why there are no rows.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListingRow {
    Function(String),
    Source { file: String, line: u32, text: String },
    Instruction { address: u64, text: String },
}

impl ListingRow {
    pub fn address(&self) -> Option<u64> {
        match self {
            Self::Instruction { address, .. } => Some(*address),
            Self::Function(_) | Self::Source { .. } => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemoryPage {
    pub start: u64,
    /// Two digits a byte, and `??` for one that cannot be read.
    pub hex: String,
    /// The offsets of the bytes that differ from the last stop.
    pub changed: Vec<u32>,
}

/// The shell command that builds the program.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Build {
    pub command: String,
    /// The person has yet to confirm it.
    pub is_guess: bool,
}

/// What the person does in the debugger's panes.
#[derive(Clone, Debug, PartialEq)]
pub enum PaneCommand {
    /// Takes the place of the last one.
    Show(Vec<Want>),
    RunTo(Spot),
    Restart,
    Rebuild {
        command: String,
    },
    ToggleRecording,
    SelectFrame(FrameChoice),
    SelectThread(u32),
    Assign {
        expression: String,
        value: String,
    },
    /// Adds, replaces or removes a watch expression.
    Watch {
        old: Option<String>,
        new: Option<String>,
    },
    Examine {
        label: String,
        expression: String,
    },
    Break(BreakCommand),
    /// The file has been edited.
    Reread {
        path: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Spot {
    Line {
        file: String,
        line: u32,
    },
    Address(u64),
    /// As `break` takes it.
    Typed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameChoice {
    Level(u32),
    Caller,
    Callee,
    Outermost,
}

#[derive(Clone, Debug, PartialEq)]
pub enum BreakCommand {
    Add {
        spot: Spot,
        condition: Option<String>,
        skip: u64,
    },
    /// `{EXPRESSION}` in the message stands for its value.
    Log {
        spot: Spot,
        message: String,
        replaces: Option<u32>,
    },
    /// `by_address` outlasts the frame in which the expression has a meaning.
    Watch {
        expression: String,
        access: Access,
        by_address: bool,
    },
    /// Stops where an exception is thrown, or a Rust panic begins.
    ToggleCatch,
    Condition {
        number: u32,
        condition: String,
    },
    Skip {
        number: u32,
        hits: u64,
    },
    Enable {
        number: u32,
        is_enabled: bool,
    },
    Delete {
        number: u32,
    },
}
