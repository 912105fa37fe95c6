//! What a front asks of the running application.

use super::debug::DebugCommand;
use super::playback::PlaybackCommand;
use super::prompt::{PromptId, Reply};

pub enum Command {
    Ask(String),
    /// A tool call by the user. Its result shows in the transcript.
    Tool {
        name: String,
        arguments: serde_json::Value,
    },
    /// Goes into the recording and the transcript.
    Note(String),
    /// Makes the model forget the conversation.
    Clear,
    /// Switches to a profile, a model or a URL. Empty, it lists them.
    Model(String),
    /// Gives the agent a role. Empty, it lists them.
    Role(String),
    Debug(DebugCommand),
    Reply {
        id: PromptId,
        reply: Reply,
    },
    Playback(PlaybackCommand),
}

/// Text that only the target can complete. Each answer is the same text, completed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Completion {
    /// A whole gdb command line.
    Gdb(String),
    /// The name of a program on the target's `PATH`.
    Program(String),
    /// A path on the target. The answer for a folder ends in `/`.
    Path(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// The agent's turn, and tool calls that the user made.
    Agent,
    Program,
}
