//! Splits reasoning that a model writes inline, in `<think>` tags, from its answer.

use super::Delta;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

#[derive(Default)]
pub(super) struct ThinkSplitter {
    place: Place,
    /// Text that may be the start of a tag.
    held: String,
}

#[derive(Default, PartialEq)]
enum Place {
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
            match self.place {
                Place::Start => {
                    let text = self.held.trim_start();
                    if let Some(rest) = text.strip_prefix(OPEN) {
                        (self.place, self.held) = (Place::Thinking, rest.into());
                    } else if OPEN.starts_with(text) {
                        return deltas;
                    } else {
                        (self.place, self.held) = (Place::Answering, text.into());
                    }
                }
                Place::Thinking => {
                    if let Some((thought, rest)) = self.held.split_once(CLOSE) {
                        deltas.push(Delta::Reasoning(thought.into()));
                        (self.place, self.held) = (Place::Start, rest.into());
                    } else {
                        let sure = self.held.len() - unfinished(&self.held, CLOSE);
                        deltas.push(Delta::Reasoning(self.held.drain(..sure).collect()));
                        return deltas;
                    }
                }
                Place::Answering => {
                    deltas.push(Delta::Answer(std::mem::take(&mut self.held)));
                    return deltas;
                }
            }
        }
    }

    pub fn finish(&mut self) -> Delta {
        let held = std::mem::take(&mut self.held);
        if self.place == Place::Thinking { Delta::Reasoning(held) } else { Delta::Answer(held.trim().into()) }
    }
}

/// The length of the longest end of `text` that starts the ASCII `marker`.
pub(super) fn unfinished(text: &str, marker: &str) -> usize {
    (1..marker.len()).rev().find(|&length| text.ends_with(&marker[..length])).unwrap_or(0)
}
