//! The messages of a conversation, and their form in a request.

use serde_json::{Value, json};

use crate::text;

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
    /// The fields of reasoning that the server wants back, under the names that it used.
    pub echo: serde_json::Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object: invalid JSON in the history would make llama-server refuse every later request.
    pub arguments: Value,
    /// Why the model's arguments could not be read.
    pub flaw: Option<String>,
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
        Self { id: String::new(), name, arguments, flaw }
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
    /// In the chat-completions shape.
    pub fn to_json(&self) -> Value {
        match self {
            Self::User(text) => json!({"role": "user", "content": text}),
            Self::Tool { id, text } => json!({"role": "tool", "tool_call_id": id, "content": text}),
            Self::Assistant(reply) => {
                let mut message = json!({"role": "assistant", "content": reply.text});
                for (field, value) in &reply.echo {
                    message[field] = value.clone();
                }
                let call = |call: &ToolCall| {
                    let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
                    json!({"id": call.id, "type": "function", "function": function})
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
            Some(ToolCall { id: call["id"].as_str()?.into(), ..ToolCall::new(name, arguments) })
        };
        match message["role"].as_str()? {
            "user" => Some(Self::User(text)),
            "tool" => Some(Self::Tool { id: message["tool_call_id"].as_str()?.into(), text }),
            "assistant" => {
                let calls = message["tool_calls"].as_array().into_iter().flatten().filter_map(call).collect();
                let mut echo = message.as_object()?.clone();
                echo.retain(|field, _| field.starts_with("reasoning"));
                Some(Self::Assistant(Reply { text, calls, echo }))
            }
            _ => None,
        }
    }

    /// For a model without native tool calls, which reads and writes them as text.
    fn to_plain_json(&self) -> Value {
        match self {
            Self::User(_) => self.to_json(),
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

/// Joins the user's messages that follow each other, since some templates insist that roles alternate.
pub(super) fn encode(system: &str, messages: &[Message], native_tools: bool) -> Vec<Value> {
    let mut encoded = vec![json!({"role": "system", "content": system})];
    for message in messages {
        let next = if native_tools { message.to_json() } else { message.to_plain_json() };
        let last = encoded.last_mut().filter(|last| last["role"] == "user" && next["role"] == "user");
        match (last.map(|last| &mut last["content"]), next["content"].as_str()) {
            (Some(Value::String(text)), Some(more)) => *text = format!("{text}\n\n{more}"),
            _ => encoded.push(next),
        }
    }
    encoded
}
