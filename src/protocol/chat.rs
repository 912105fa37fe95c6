//! Events of the conversation with the model.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    #[serde(rename = "chat.usage")]
    Usage(Usage),
    #[serde(rename = "chat.turn_ended")]
    TurnEnded { outcome: Outcome, detail: Option<String> },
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
