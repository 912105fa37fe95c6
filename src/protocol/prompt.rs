//! A question to the person: an approval, a host key, a password, a download.

use serde::{Deserialize, Serialize};

pub type PromptId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub title: String,
    /// What exactly is at stake: the command, the diff, the fingerprint.
    pub detail: String,
    pub input: Input,
    /// It comes unasked, so it must not cover what the person is looking at.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_offer: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// One key picks one choice.
    Choices(Vec<Choice>),
    Text,
    /// Text that is not echoed.
    Secret,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub key: char,
    pub label: String,
}

/// Not `Debug` or `Serialize`, so that a password cannot slip into a log.
#[derive(Clone, PartialEq)]
pub enum Reply {
    Chose(char),
    Typed(String),
    /// The person backed out, or the wait was cancelled or timed out.
    Dismissed,
    /// There is no terminal to ask on.
    Nobody,
}

impl Prompt {
    /// An escape code is shown, where elsewhere it is dropped, so that it cannot hide part of a command.
    pub fn new(title: impl Into<String>, detail: impl Into<String>, input: Input) -> Self {
        let [title, detail]: [String; 2] = [title.into(), detail.into()];
        Self {
            title: title.replace('\x1b', "␛"),
            detail: detail.replace('\x1b', "␛"),
            input,
            is_offer: false,
        }
    }

    pub fn choose(title: impl Into<String>, detail: impl Into<String>, choices: &[(char, &str)]) -> Self {
        let choices = choices.iter().map(|&(key, label)| Choice { key, label: label.into() }).collect();
        Self::new(title, detail, Input::Choices(choices))
    }
}
