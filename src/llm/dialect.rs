//! How one server wants a request to differ from the usual. Each difference is learnt from a refusal.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Message;
use crate::protocol::payload::hex;

/// A request means the same without these fields, at its top or in a message or a call.
const OPTIONAL: [&str; 9] = [
    "reasoning_content",
    "reasoning_details",
    "reasoning",
    "extra_content",
    "stream_options",
    "parallel_tool_calls",
    "reasoning_effort",
    "chat_template_kwargs",
    "temperature",
];
const WANTED_BACK: [&str; 3] = ["passed back", "missing", "is required"];
const WRONG_ORDER: [&str; 2] = ["after role 'tool'", "roles must alternate"];
/// What Gemini takes for the signature of a call that it did not make itself.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Quirk {
    Refuses(&'static str),
    /// OpenAI's reasoning models have another name for `max_tokens`.
    CountsCompletionTokens,
    /// DeepSeek wants reasoning with each of the assistant's messages.
    WantsReasoning,
    /// Gemini wants a signature with each step's first call.
    WantsSignature,
    /// Mistral lets only the assistant follow a tool's result.
    WantsReplyToResults,
}

#[derive(Default)]
pub(super) struct Dialect {
    quirks: BTreeSet<Quirk>,
}

impl Dialect {
    /// True if the refusal of `sent` tells of a difference that was not known, so that another try may work.
    pub fn learn(&mut self, refusal: &str, sent: &Value) -> bool {
        let refusal = refusal.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| refusal.contains(sign));
        let names = |field: &str| {
            refusal.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').any(|word| word == field)
        };
        let quirk = if names("thought_signature") {
            Some(Quirk::WantsSignature)
        } else if names("reasoning_content") && says(&WANTED_BACK) {
            Some(Quirk::WantsReasoning)
        } else if names("max_completion_tokens") && sent.get("max_tokens").is_some() {
            Some(Quirk::CountsCompletionTokens)
        } else if says(&WRONG_ORDER) {
            Some(Quirk::WantsReplyToResults)
        } else {
            OPTIONAL.into_iter().find(|field| names(field) && holds(sent, field)).map(Quirk::Refuses)
        };
        quirk.is_some_and(|quirk| self.quirks.insert(quirk))
    }

    /// Rewrites a request's body, whose messages `encode` made.
    pub fn apply(&self, body: &mut Value) {
        for quirk in &self.quirks {
            match quirk {
                Quirk::Refuses(field) => remove(body, field),
                Quirk::CountsCompletionTokens => {
                    if let Some(most) = body.as_object_mut().and_then(|it| it.shift_remove("max_tokens")) {
                        body["max_completion_tokens"] = most;
                    }
                }
                Quirk::WantsReasoning => {
                    for reply in replies(body).filter(|it| it.get("reasoning_content").is_none()) {
                        reply["reasoning_content"] = " ".into();
                    }
                }
                Quirk::WantsSignature => {
                    let first_calls = replies(body).filter_map(|it| it.get_mut("tool_calls")?.get_mut(0));
                    for call in first_calls.filter(|it| it.get("extra_content").is_none()) {
                        call["extra_content"] = json!({"google": {"thought_signature": NO_SIGNATURE}});
                    }
                }
                Quirk::WantsReplyToResults => {
                    let Some(messages) = body["messages"].as_array_mut() else { continue };
                    for at in (1..messages.len()).rev() {
                        if messages[at - 1]["role"] == "tool" && messages[at]["role"] == "user" {
                            messages
                                .insert(at, json!({"role": "assistant", "content": "I have the result."}));
                        }
                    }
                }
            }
        }
    }
}

fn replies(body: &mut Value) -> impl Iterator<Item = &mut Value> {
    body["messages"].as_array_mut().into_iter().flatten().filter(|it| it["role"] == "assistant")
}

fn holds(body: &Value, field: &str) -> bool {
    let mut without = body.clone();
    remove(&mut without, field);
    without != *body
}

fn remove(body: &mut Value, field: &str) {
    let remove_from = |object: &mut Value| drop(object.as_object_mut().map(|it| it.shift_remove(field)));
    remove_from(body);
    for reply in replies(body) {
        remove_from(reply);
        reply.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten().for_each(remove_from);
    }
}

/// The messages as `provider` is to get them. What another provider sent with a reply stays behind.
pub(super) fn encode(system: &str, messages: &[Message], provider: &str, native_tools: bool) -> Vec<Value> {
    let mut encoded = vec![json!({"role": "system", "content": system})];
    let mut new_ids = HashMap::new();
    for message in messages {
        let mut message = message.clone();
        match &mut message {
            Message::Assistant(reply) if reply.provider != provider => {
                reply.echo.clear();
                for call in &mut reply.calls {
                    let plain = plain_id(&call.id);
                    new_ids.insert(std::mem::replace(&mut call.id, plain.clone()), plain);
                    call.echo.clear();
                }
            }
            Message::Tool { id, .. } => new_ids.get(id).into_iter().for_each(|new| id.clone_from(new)),
            _ => {}
        }
        let next = if native_tools { message.to_request() } else { message.to_plain_request() };
        // Some templates insist that roles alternate.
        let last = encoded.last_mut().filter(|last| last["role"] == "user" && next["role"] == "user");
        match (last.map(|last| &mut last["content"]), next["content"].as_str()) {
            (Some(Value::String(text)), Some(more)) => *text = format!("{text}\n\n{more}"),
            _ => encoded.push(next),
        }
    }
    encoded
}

/// Each provider has its own rules for a call's id. Nine letters or digits, as Mistral demands, suit them all.
fn plain_id(id: &str) -> String {
    hex(&Sha256::digest(id))[..9].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_given_up_only_if_it_was_sent_and_only_once() {
        let mut sent = json!({"temperature": 0.2, "messages": [{"role": "assistant", "reasoning": "so"}]});
        let mut dialect = Dialect::default();
        assert!(!dialect.learn("property 'reasoning_content' is unsupported", &sent));
        assert!(dialect.learn("'temperature' does not support 0.2 with this model", &sent));
        assert!(!dialect.learn("'temperature' does not support 0.2 with this model", &sent));
        assert!(dialect.learn("messages[0].reasoning: reasoning is not supported with this model", &sent));
        dialect.apply(&mut sent);
        assert_eq!(sent, json!({"messages": [{"role": "assistant"}]}));
    }
}
