//! What a front asks of the running application.

use super::debug::DebugCommand;
use super::prompt::{PromptId, Reply};

pub enum Command {
    Ask(String),
    /// A tool call by the user. Its result shows in the transcript.
    Tool {
        name: String,
        arguments: serde_json::Value,
    },
    Debug(DebugCommand),
    Reply {
        id: PromptId,
        reply: Reply,
    },
    /// Only a replay acts on these.
    Playback(PlaybackCommand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// The agent's turn, and tool calls that the user made.
    Agent,
    Program,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PlaybackCommand {
    TogglePause,
}

/// Where a replay stands. It is no part of the recorded state.
#[derive(Clone, Debug, PartialEq)]
pub struct Playback {
    pub paused: bool,
    /// Microseconds.
    pub position: u64,
    pub length: u64,
}
