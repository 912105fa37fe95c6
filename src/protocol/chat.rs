//! Events of the conversation with the model.

use serde::{Deserialize, Serialize};

use super::tagged::tagged;

tagged!(
    #[serde(tag = "type")]
    pub enum ChatEvent {
        /// What the user typed. During a turn it waits for the next request.
        #[serde(rename = "chat.question")]
        Question { text: String },
        #[serde(rename = "chat.turn_started")]
        TurnStarted,
        /// What code found out before the model was asked.
        #[serde(rename = "chat.facts")]
        Facts { text: String },
        /// A request went to the model. The deltas up to the next one make up its reply.
        #[serde(rename = "chat.request")]
        Request,
        #[serde(rename = "chat.reasoning")]
        Reasoning { text: String },
        #[serde(rename = "chat.answer")]
        Answer { text: String },
        /// A whole message as it joined the model's context, in the chat-completions shape.
        #[serde(rename = "chat.message")]
        Message { message: serde_json::Value },
        /// The model has forgotten all messages so far.
        #[serde(rename = "chat.cleared")]
        Cleared,
        /// The reply to one more request, which asked for it in this form.
        #[serde(rename = "chat.conclusion")]
        Concluded(Conclusion),
        /// Something in the answer that the facts do not bear out.
        #[serde(rename = "chat.flag")]
        Flagged { text: String },
        #[serde(rename = "chat.usage")]
        Usage(Usage),
        #[serde(rename = "chat.turn_ended")]
        TurnEnded { outcome: Outcome, detail: Option<String> },
    }
);

/// What the model holds to be wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    /// Where the failure shows.
    pub fault: CitedLine,
    /// The line that is wrong.
    pub cause: CitedLine,
    pub why: String,
    /// The code of a tested fix that changes the cause's line.
    pub fix: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CitedLine {
    pub file: String,
    pub line: u32,
}

impl std::fmt::Display for CitedLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Token counts of one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub prompt: u64,
    pub cached: u64,
    pub completion: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Answered,
    Interrupted,
    OutOfSteps,
    Failed,
}
