//! Events about the run as a whole.

use serde::{Deserialize, Serialize};

use super::footprint::Footprint;
use super::invocation::Surroundings;
use super::prompt::{Prompt, PromptId};
use super::subject::Subject;
use super::tagged::tagged;

tagged!(
    #[serde(tag = "type")]
    pub enum RunEvent {
        #[serde(rename = "run.started")]
        Started {
            /// The command that made the recording, such as `ide` or `ask`.
            command: String,
            subject: Option<Subject>,
            /// The layout that the IDE, and a replay, open on.
            layout: String,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            surroundings: Option<Surroundings>,
        },
        /// Everything that the run owned has ended with it. The panes keep their last picture.
        #[serde(rename = "run.ended")]
        Ended,
        /// What the program's last real run changed and reached, where that was watched.
        #[serde(rename = "run.footprint")]
        Footprint { footprint: Footprint },
        #[serde(rename = "run.link")]
        Link { name: String, state: LinkState },
        /// The chat model in use. `window` is its context in tokens, where the server tells.
        #[serde(rename = "run.model")]
        Model { name: String, url: String, window: Option<u64> },
        /// Something that the user should know. An error names its cause and the remedy.
        #[serde(rename = "run.notice")]
        Notice { level: Level, text: String },
        /// Slow work. A later event with the same `task` replaces this one.
        #[serde(rename = "run.progress")]
        Progress { task: String, detail: String, done: Option<u64>, total: Option<u64> },
        #[serde(rename = "run.progress_ended")]
        ProgressEnded { task: String },
        #[serde(rename = "note")]
        Note { text: String },
        #[serde(rename = "prompt.opened")]
        PromptOpened { id: PromptId, prompt: Prompt },
        /// Typed text is left out, since it may be a password.
        #[serde(rename = "prompt.closed")]
        PromptClosed { id: PromptId, choice: Option<char> },
    }
);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkState {
    Connecting,
    #[default]
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Info,
    Warning,
    Error,
}
