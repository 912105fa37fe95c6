//! One request for a reply, and its body in the usual dialect.

use serde_json::{Value, json};

use super::probe::Make;
use super::{Message, dialect};
use crate::config::model::ModelSettings;
use crate::protocol::tool::ToolSpec;

const TEXT_TOOLS_PROMPT: &str = include_str!("../../assets/prompts/text-tools.md");
/// Without it, a model whose reasoning is cut off reasons on in its answer.
const ENOUGH_THOUGHT: &str = "\nThat is enough. I reply now.\n";
/// llama-server counts the line break with which a template opens the reasoning as the first token of this message.
const NO_THOUGHT: &str = "\n";
/// A small model may otherwise repeat itself to the end of its window.
const BRIEF_REPLY_TOKENS: u32 = 400;
const REFLEX_TOKENS: u32 = 48;
const GUESS_TEMPERATURE: f64 = 0.9;

pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [ToolSpec],
    pub expect: Expect<'a>,
    pub effort: Effort,
    /// Whether JSON in the text that has this name is a call.
    pub is_tool: &'a (dyn Fn(&str) -> bool + Sync),
}

/// What the reply should be. The tools stay in the prompt in any case, which keeps the server's cache.
#[derive(Clone, Copy, PartialEq)]
pub enum Expect<'a> {
    Anything,
    Words,
    Call,
    /// With this schema. The prompt has to describe it too, since a server may not enforce it.
    Json(&'a Value),
}

/// How long the model may reason. Only llama-server takes a number of tokens, and only it and Ollama can forbid reasoning.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    Usual,
    Brief(u32),
    /// No reasoning, and another reply each time.
    Guess,
    /// No reasoning, and the likeliest reply.
    Reflex,
}

/// What is known of the server that gets a request.
pub(super) struct Recipient<'a> {
    pub make: Make,
    pub model: &'a str,
    pub provider: &'a str,
    pub has_native_tools: bool,
    pub takes_constraints: bool,
    pub settings: &'a ModelSettings,
}

impl Request<'_> {
    pub(super) fn body(&self, to: &Recipient<'_>) -> Value {
        let function = |it: &ToolSpec| json!({"name": it.name, "description": it.description, "parameters": it.parameters});
        let mut system = self.system.to_owned();
        let mut body = json!({"model": to.model, "stream": true, "stream_options": {"include_usage": true}});
        if to.has_native_tools && !self.tools.is_empty() {
            let tool = |spec| json!({"type": "function", "function": function(spec)});
            body["tools"] = self.tools.iter().map(tool).collect();
            match self.expect {
                Expect::Words | Expect::Json(_) => body["tool_choice"] = json!("none"),
                Expect::Call if to.takes_constraints => body["tool_choice"] = json!("required"),
                _ if to.make.is_llama() => body["parallel_tool_calls"] = json!(true),
                _ => {}
            }
        } else if !self.tools.is_empty() {
            let tools: Vec<_> = self.tools.iter().map(|spec| function(spec).to_string()).collect();
            system =
                format!("{system}\n\n{}", TEXT_TOOLS_PROMPT.trim_end().replace("{tools}", &tools.join("\n")));
        }
        if let (Expect::Json(schema), true) = (self.expect, to.takes_constraints) {
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}});
        }
        body["messages"] = dialect::encode(&system, self.messages, to.provider, to.has_native_tools).into();
        if to.make.is_llama() {
            body["return_progress"] = json!(true);
        }
        if let Some(temperature) = to.settings.temperature {
            body["temperature"] = temperature.into();
        }
        let most_tokens = self.effort.limit(to.make, &mut body);
        if let Some(most) = to.settings.max_tokens.or(most_tokens) {
            body["max_tokens"] = most.into();
        }
        body
    }
}

impl Effort {
    /// Tells the server in `body`. Gives the most tokens that the reply then needs.
    fn limit(self, make: Make, body: &mut Value) -> Option<u32> {
        match self {
            Self::Brief(tokens) if make.is_llama() => {
                body["thinking_budget_tokens"] = tokens.into();
                body["reasoning_budget_message"] =
                    if tokens == 0 { NO_THOUGHT } else { ENOUGH_THOUGHT }.into();
                Some(tokens + BRIEF_REPLY_TOKENS)
            }
            Self::Guess if make.is_llama() => {
                if body.get("temperature").is_none() {
                    body["temperature"] = GUESS_TEMPERATURE.into();
                }
                Self::Brief(0).limit(make, body)
            }
            Self::Reflex if make.is_llama() => {
                (body["chat_template_kwargs"], body["temperature"]) =
                    (json!({"enable_thinking": false}), json!(0));
                Some(REFLEX_TOKENS)
            }
            Self::Reflex if make == Make::Ollama => {
                (body["reasoning_effort"], body["temperature"]) = (json!("none"), json!(0));
                Some(REFLEX_TOKENS)
            }
            _ => None,
        }
    }
}
