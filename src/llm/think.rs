//! Splits reasoning that a model writes inline, in `<think>` tags, from its answer.

use super::Delta;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub(super) struct ThinkSplitter {
    stage: Stage,
    /// Text that may be the start of a tag.
    held: String,
}

#[derive(Default, PartialEq)]
enum Stage {
    /// Only here does a tag open: further on it is a part of the answer, such as quoted code.
    #[default]
    Start,
    Thinking,
    Answering,
}

impl ThinkSplitter {
    pub fn feed(&mut self, text: &str) -> Vec<Delta> {
        self.held.push_str(text);
        let mut deltas = Vec::new();
        loop {
            match self.stage {
                Stage::Start => {
                    let text = self.held.trim_start();
                    if let Some(rest) = text.strip_prefix(OPEN) {
                        (self.stage, self.held) = (Stage::Thinking, rest.into());
                    } else if OPEN.starts_with(text) {
                        return deltas;
                    } else {
                        (self.stage, self.held) = (Stage::Answering, text.into());
                    }
                }
                Stage::Thinking => {
                    if let Some((thought, rest)) = self.held.split_once(CLOSE) {
                        deltas.push(Delta::Reasoning(thought.into()));
                        (self.stage, self.held) = (Stage::Start, rest.into());
                    } else {
                        let sure = self.held.len() - unfinished(&self.held, CLOSE);
                        deltas.push(Delta::Reasoning(self.held.drain(..sure).collect()));
                        return deltas;
                    }
                }
                Stage::Answering => {
                    deltas.push(Delta::Answer(std::mem::take(&mut self.held)));
                    return deltas;
                }
            }
        }
    }

    pub fn finish(&mut self) -> Delta {
        let held = std::mem::take(&mut self.held);
        if self.stage == Stage::Thinking { Delta::Reasoning(held) } else { Delta::Answer(held.trim().into()) }
    }
}

/// The length of the longest end of `text` that starts the ASCII `marker`.
pub(super) fn unfinished(text: &str, marker: &str) -> usize {
    (1..marker.len()).rev().find(|&length| text.ends_with(&marker[..length])).unwrap_or(0)
}
