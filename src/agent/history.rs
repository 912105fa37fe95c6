//! The conversation as the model sees it. It only grows, which keeps the server's cache, until it must fold.

use std::collections::HashSet;

use super::notebook;
use crate::bus::Scope;
use crate::llm::{Message, Reply};
use crate::protocol::chat::ChatEvent;
use crate::text::head_and_tail;
use crate::tools::Results;

/// Code and addresses take more tokens than prose does.
const USUAL_BYTES_PER_TOKEN: f64 = 3.0;
/// What is left of a result that was folded.
const FOLDED_BYTES: usize = 160;

#[derive(Default)]
pub(super) struct History {
    messages: Vec<Message>,
    /// Where the question of the current turn stands. Folding keeps it.
    question: usize,
    call_ids: HashSet<String>,
    /// As the server last counted.
    bytes_per_token: Option<f64>,
}

impl History {
    /// From a recording, which may have been cut between a call and its result.
    pub fn restored(messages: Vec<Message>) -> Self {
        let mut history = Self::default();
        let mut open: Vec<String> = Vec::new();
        for message in messages.into_iter().map(Some).chain([None]) {
            if let Some(Message::Tool { id, .. }) = &message {
                let Some(at) = open.iter().position(|call| call == id) else { continue };
                open.remove(at);
            } else {
                let unanswered =
                    |id| Message::Tool { id, text: "The run ended before this call did.".into() };
                history.messages.extend(open.drain(..).map(unanswered));
            }
            if let Some(Message::Assistant(reply)) = &message {
                open.extend(reply.calls.iter().map(|call| call.id.clone()));
                history.call_ids.extend(open.clone());
            }
            history.messages.extend(message);
        }
        history
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub fn begin_turn(&mut self) {
        self.question = self.messages.len();
    }

    /// Empties the history, and gives what it held.
    pub fn set_aside(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.messages)
    }

    pub fn rejoin(&mut self, earlier: Vec<Message>) {
        self.question += earlier.len();
        self.messages.splice(..0, earlier);
    }

    pub fn push(&mut self, message: Message, scope: &Scope) {
        scope.emit(ChatEvent::Message { message: message.to_json() });
        self.messages.push(message);
    }

    /// Drops what the model has been told in this turn that begins with `start`.
    pub fn forget(&mut self, start: &str) {
        let mut turn = self.messages.split_off(self.question.min(self.messages.len()));
        turn.retain(|message| !matches!(message, Message::User(said) if said.starts_with(start)));
        self.messages.extend(turn);
    }

    /// Gives an id to each call that has none, or one that was used before.
    pub fn name_calls(&mut self, reply: &mut Reply) {
        for call in &mut reply.calls {
            if call.id.is_empty() || self.call_ids.contains(&call.id) {
                // Mistral's templates insist on nine letters or digits.
                call.id = format!("call{:05}", self.call_ids.len());
            }
            self.call_ids.insert(call.id.clone());
        }
    }

    /// Whether `text` was said to the model, and has not been folded away.
    pub fn has_told(&self, text: &str) -> bool {
        self.messages.iter().any(|message| matches!(message, Message::User(said) if said.contains(text)))
    }

    pub fn bytes(&self) -> usize {
        self.messages.iter().map(size).sum()
    }

    /// Learns from the server's count of a prompt of `bytes`. The bounds keep a server that cut the
    /// prompt without a word, or counted only what it had not cached, from making it look small.
    pub fn calibrate(&mut self, bytes: usize, tokens: u64) {
        self.bytes_per_token = Some((bytes as f64 / tokens.max(1) as f64).clamp(1.0, 4.0));
    }

    pub fn bytes_in(&self, tokens: u64) -> usize {
        (tokens as f64 * self.bytes_per_token.unwrap_or(USUAL_BYTES_PER_TOKEN)) as usize
    }

    /// Shrinks to `target` bytes, giving up the least useful parts first. False when nothing could go.
    /// Results stay within reach by handle, and the notebook's `page` follows the question.
    pub fn fold(&mut self, target: usize, page: Option<String>, results: &mut Results) -> bool {
        let before = self.bytes();
        if let Some(page) = page.filter(|_| self.messages.len() > 1) {
            self.insert_notebook(page);
        }
        let mut excess = self.bytes().saturating_sub(target);
        let newest = self.messages.iter().rposition(|it| matches!(it, Message::Assistant(_))).unwrap_or(0);
        for message in &mut self.messages[..newest] {
            if excess == 0 {
                break;
            }
            let whole = size(message);
            match message {
                Message::Tool { text, .. } if text.len() > 2 * FOLDED_BYTES => {
                    *text = results.fit(text, FOLDED_BYTES)
                }
                Message::Assistant(reply) => reply.shorten_reasoning(FOLDED_BYTES),
                Message::Tool { .. } | Message::User(_) => {}
            }
            excess = excess.saturating_sub(whole.saturating_sub(size(message)));
        }
        while self.bytes() > target && self.drop_oldest() {}
        while self.bytes() > target && self.trim_longest() {}
        self.bytes() < before
    }

    fn insert_notebook(&mut self, page: String) {
        let is_page = |it: &Message| matches!(it, Message::User(text) if text.starts_with(notebook::HEADING));
        if let Some(old) = self.messages.iter().position(is_page).filter(|&old| old != self.question) {
            self.messages.remove(old);
            self.question -= usize::from(old < self.question);
        }
        self.messages.insert(self.messages.len().min(self.question + 1), Message::User(page));
    }

    /// Drops the oldest earlier turn, or else this turn's oldest step but the last, with its results.
    fn drop_oldest(&mut self) -> bool {
        if self.question > 0 {
            let next = (1..self.question)
                .find(|&at| matches!(self.messages[at - 1..=at], [Message::Assistant(_), Message::User(_)]));
            let end = next.unwrap_or(self.question);
            self.messages.drain(..end);
            self.question -= end;
            return true;
        }
        let mut steps =
            self.messages.iter().enumerate().filter(|(_, it)| matches!(it, Message::Assistant(_)));
        let (Some((first, _)), Some(_)) = (steps.next(), steps.next()) else { return false };
        let results = self.messages[first + 1..].iter().take_while(|it| matches!(it, Message::Tool { .. }));
        self.messages.drain(first..=first + results.count());
        true
    }

    fn trim_longest(&mut self) -> bool {
        let texts = self.messages.iter_mut().map(|message| match message {
            Message::User(text) | Message::Tool { text, .. } | Message::Assistant(Reply { text, .. }) => text,
        });
        let longest = texts.max_by_key(|text| text.len()).filter(|text| text.len() > 2 * FOLDED_BYTES);
        longest.map(|text| shorten(text, text.len() * 2 / 3)).is_some()
    }
}

fn shorten(text: &mut String, bytes: usize) {
    // The margin is for the line that marks the cut.
    if text.len() > bytes + 60 {
        *text = head_and_tail(text, bytes).into_owned();
    }
}

fn size(message: &Message) -> usize {
    const FRAMING: usize = 24;
    FRAMING
        + match message {
            Message::User(text) | Message::Tool { text, .. } => text.len(),
            Message::Assistant(_) => message.to_json().to_string().len(),
        }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llm::ToolCall;

    fn investigation(turns: usize, steps: usize) -> History {
        let mut history = History::default();
        for turn in 0..turns {
            history.begin_turn();
            history.messages.push(Message::User(format!("question {turn}")));
            for _ in 0..steps {
                let mut reply = Reply { calls: vec![ToolCall::new("look", "{}"); 2], ..Reply::default() };
                history.name_calls(&mut reply);
                let ids: Vec<_> = reply.calls.iter().map(|call| call.id.clone()).collect();
                history.messages.push(Message::Assistant(reply));
                history
                    .messages
                    .extend(ids.into_iter().map(|id| Message::Tool { id, text: "x\n".repeat(1500) }));
            }
        }
        history
    }

    #[test]
    fn folding_fits_keeps_the_question_and_leaves_each_call_its_result() {
        for (turns, steps, target) in [(1, 1, 2000), (1, 100, 9000), (3, 4, 12_000), (3, 4, 2000)] {
            let mut history = investigation(turns, steps);
            assert!(history.fold(target, Some(notebook::HEADING.into()), &mut Results::default()));
            assert!(history.bytes() <= target, "{} > {target}", history.bytes());
            assert_eq!(history.messages[history.question], Message::User(format!("question {}", turns - 1)));
            assert!(matches!(history.messages[0], Message::User(_)));
            let (mut calls, mut results) = (Vec::new(), Vec::new());
            for message in &history.messages {
                match message {
                    Message::Assistant(reply) => calls.extend(reply.calls.iter().map(|call| &call.id)),
                    Message::Tool { id, .. } => results.push(id),
                    Message::User(_) => {}
                }
            }
            assert!(!calls.is_empty());
            assert_eq!(calls, results);
        }
    }

    #[test]
    fn a_recording_that_was_cut_after_a_call_is_made_whole() {
        let whole = investigation(1, 1).messages;
        let read = whole[..3].iter().map(|message| Message::from_json(&message.to_json()).unwrap());
        let restored = History::restored(read.collect()).messages;
        assert_eq!(restored[..3], whole[..3]);
        assert!(matches!(&restored[3..], [Message::Tool { id, .. }] if id == "call00001"));
    }

    #[test]
    fn what_cannot_shrink_says_so() {
        assert!(!investigation(1, 0).fold(1, Some("page".into()), &mut Results::default()));
    }
}
