//! The messages of a conversation, and their form in a request.

use serde_json::{Map, Value, json};

use crate::text;

/// The fields in which servers put a reply's reasoning as text.
pub(super) const REASONING: [&str; 2] = ["reasoning_content", "reasoning"];
/// Where Gemini puts the signature of a reply or a call.
pub(super) const EXTRA: &str = "extra_content";

#[derive(Debug, PartialEq)]
pub enum Delta {
    Reasoning(String),
    Answer(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User(String),
    Assistant(Reply),
    Tool { id: String, text: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The reasoning and the signatures that came with it, under the names that the server used.
    pub echo: Map<String, Value>,
    /// The server and the model that it came from. No other gets `echo`.
    pub provider: String,
}

impl Reply {
    /// Keeps only the start of the reasoning. Some servers refuse a reply that has lost all of it.
    pub fn shorten_reasoning(&mut self, bytes: usize) {
        for field in REASONING {
            if let Some(Value::String(reasoning)) = self.echo.get_mut(field) {
                reasoning.truncate(reasoning.floor_char_boundary(bytes));
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object: invalid JSON in the history would make llama-server refuse every later request.
    pub arguments: Value,
    /// Why the model's arguments could not be read.
    pub flaw: Option<String>,
    /// What the server sent with the call, and wants back.
    pub echo: Map<String, Value>,
}

impl ToolCall {
    pub fn new(name: &str, arguments: &str) -> Self {
        let (arguments, flaw) = match read_arguments(arguments) {
            Ok(arguments) => (arguments, None),
            Err(why) => {
                let quoted = text::head_and_tail(arguments, 200);
                (json!({}), Some(format!("The arguments are not a JSON object ({why}): {quoted}")))
            }
        };
        // A name with other characters would be refused when it is sent back.
        let name = name.trim().trim_start_matches("functions.").chars().take(64);
        let name = name.map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
        Self { id: String::new(), name, arguments, flaw, echo: Map::new() }
    }
}

/// Takes the first JSON value, also when it is encoded twice or junk follows it.
fn read_arguments(text: &str) -> Result<Value, String> {
    match serde_json::Deserializer::from_str(text).into_iter().next() {
        None | Some(Ok(Value::Null)) => Ok(json!({})),
        Some(Ok(object @ Value::Object(_))) => Ok(object),
        Some(Ok(Value::String(inner))) => read_arguments(&inner),
        Some(Ok(Value::Array(items))) if items.is_empty() => Ok(json!({})),
        Some(Ok(_)) => Err("it has no named arguments".into()),
        Some(Err(error)) => Err(error.to_string()),
    }
}

impl Message {
    /// For a recording: the chat-completions shape, and who is to get a reply's further fields.
    pub fn to_json(&self) -> Value {
        let mut message = self.to_request();
        if let Self::Assistant(Reply { provider, .. }) = self
            && !provider.is_empty()
        {
            message["provider"] = json!(provider);
        }
        message
    }

    pub(super) fn to_request(&self) -> Value {
        match self {
            Self::User(text) => json!({"role": "user", "content": text}),
            Self::Tool { id, text } => json!({"role": "tool", "tool_call_id": id, "content": text}),
            Self::Assistant(reply) => {
                let mut message = with(json!({"role": "assistant", "content": reply.text}), &reply.echo);
                let call = |call: &ToolCall| {
                    let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
                    with(json!({"id": call.id, "type": "function", "function": function}), &call.echo)
                };
                if !reply.calls.is_empty() {
                    message["tool_calls"] = reply.calls.iter().map(call).collect();
                }
                message
            }
        }
    }

    /// Reads what `to_json` wrote.
    pub fn from_json(message: &Value) -> Option<Self> {
        let text = message["content"].as_str().unwrap_or_default().into();
        let call = |call: &Value| {
            let (name, arguments) =
                (call["function"]["name"].as_str()?, call["function"]["arguments"].as_str()?);
            Some(ToolCall {
                id: call["id"].as_str()?.into(),
                echo: echo_in(call),
                ..ToolCall::new(name, arguments)
            })
        };
        match message["role"].as_str()? {
            "user" => Some(Self::User(text)),
            "tool" => Some(Self::Tool { id: message["tool_call_id"].as_str()?.into(), text }),
            "assistant" => {
                let calls = message["tool_calls"].as_array().into_iter().flatten().filter_map(call).collect();
                let provider = message["provider"].as_str().unwrap_or_default().into();
                Some(Self::Assistant(Reply { text, calls, echo: echo_in(message), provider }))
            }
            _ => None,
        }
    }

    /// For a model without native tool calls, which reads and writes them as text.
    pub(super) fn to_plain_request(&self) -> Value {
        match self {
            Self::User(_) => self.to_request(),
            Self::Tool { text, .. } => json!({"role": "user", "content": format!("Tool result:\n{text}")}),
            Self::Assistant(reply) => {
                let call = |call: &ToolCall| {
                    format!(
                        "<tool_call>{}</tool_call>",
                        json!({"name": call.name, "arguments": call.arguments})
                    )
                };
                let calls: String = reply.calls.iter().map(call).collect();
                json!({"role": "assistant", "content": format!("{}{calls}", reply.text)})
            }
        }
    }
}

fn with(mut object: Value, fields: &Map<String, Value>) -> Value {
    for (field, value) in fields {
        object[field] = value.clone();
    }
    object
}

fn echo_in(object: &Value) -> Map<String, Value> {
    let mut echo = object.as_object().cloned().unwrap_or_default();
    echo.retain(|field, _| field.starts_with("reasoning") || field == EXTRA);
    echo
}
