//! Builds one reply from the chunks of a stream, in each server's dialect.

use serde_json::{Map, Value};

use super::leak::LeakFilter;
use super::message::{EXTRA, REASONING};
use super::think::ThinkSplitter;
use super::{Delta, Reply, ToolCall};
use crate::protocol::chat::Usage;

pub struct Completion {
    pub reply: Reply,
    pub usage: Option<Usage>,
    /// The server stopped the model at a limit of tokens.
    pub cut_short: bool,
}

pub(super) struct Assembler<'a> {
    show: &'a mut (dyn FnMut(Delta) + Send),
    reply: Reply,
    calls: Vec<PartialCall>,
    think: ThinkSplitter,
    leaks: LeakFilter,
    usage: Option<Usage>,
    pub finish_reason: Option<String>,
    /// Whether any chunk had a choice in it.
    pub began: bool,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    echo: Map<String, Value>,
}

impl<'a> Assembler<'a> {
    pub fn new(show: &'a mut (dyn FnMut(Delta) + Send)) -> Self {
        Self {
            show,
            reply: Reply::default(),
            calls: Vec::new(),
            think: ThinkSplitter::default(),
            leaks: LeakFilter::default(),
            usage: None,
            finish_reason: None,
            began: false,
        }
    }

    /// Takes a chunk of a stream, or a whole response.
    pub fn feed(&mut self, chunk: &Value) {
        if let Some(prompt) = chunk["usage"]["prompt_tokens"].as_u64() {
            let cached = chunk["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64();
            let cached = cached.or(chunk["timings"]["cache_n"].as_u64()).unwrap_or(0);
            let completion = chunk["usage"]["completion_tokens"].as_u64().unwrap_or(0);
            self.usage = Some(Usage { prompt, cached, completion });
        }
        let Some(choice) = chunk["choices"].get(0) else { return };
        self.began = true;
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.finish_reason = Some(reason.into());
        }
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        self.feed_reasoning(delta);
        keep_extra(&mut self.reply.echo, delta);
        let parts = delta["content"].as_array().into_iter().flatten().map(|part| &part["text"]);
        for text in parts.chain([&delta["content"], &delta["refusal"]]).filter_map(Value::as_str) {
            for delta in self.think.feed(text) {
                self.pass(delta);
            }
        }
        for call in delta["tool_calls"].as_array().into_iter().flatten() {
            self.feed_call(call);
        }
    }

    fn feed_reasoning(&mut self, delta: &Value) {
        let text_of = |field: &str| delta[field].as_str().filter(|text| !text.is_empty());
        let text = REASONING.into_iter().find_map(|field| Some((field, text_of(field)?)));
        if let Some((field, text)) = text
            && let Value::String(all) = self.reply.echo.entry(field).or_insert("".into())
        {
            all.push_str(text);
        }
        let details = delta["reasoning_details"].as_array().map(Vec::as_slice).unwrap_or_default();
        for detail in details {
            if let Value::Array(all) =
                self.reply.echo.entry("reasoning_details").or_insert(Value::Array(vec![]))
            {
                add_detail(all, detail);
            }
        }
        let in_details =
            || details.iter().filter_map(|it| it["text"].as_str().or(it["summary"].as_str())).collect();
        self.pass(Delta::Reasoning(text.map_or_else(in_details, |(_, text)| text.into())));
    }

    fn feed_call(&mut self, delta: &Value) {
        let index = delta["index"].as_u64();
        let id = delta["id"].as_str().unwrap_or_default();
        let name = delta["function"]["name"].as_str().unwrap_or_default();
        // `index` and `id` may each be absent or the same for every call. A second name then begins a new one.
        let known =
            self.calls.iter().rposition(|call| index.is_none() || call.index == index).filter(|&at| {
                let call = &self.calls[at];
                let other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
                let whole = || serde_json::from_str::<Value>(&call.arguments).is_ok();
                name.is_empty() || call.name.is_empty() || !(other_id || call.name != name || whole())
            });
        let at = known.unwrap_or_else(|| {
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        keep_extra(&mut call.echo, delta);
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value.into();
            }
        }
        match &delta["function"]["arguments"] {
            Value::Null => {}
            Value::String(piece) => call.arguments.push_str(piece),
            object => call.arguments = object.to_string(),
        }
    }

    fn pass(&mut self, delta: Delta) {
        match delta {
            Delta::Answer(text) => {
                let free = self.leaks.feed(&text);
                self.answer(free);
            }
            Delta::Reasoning(text) if text.is_empty() => {}
            reasoning => (self.show)(reasoning),
        }
    }

    fn answer(&mut self, text: String) {
        if !text.is_empty() {
            self.reply.text.push_str(&text);
            (self.show)(Delta::Answer(text));
        }
    }

    pub fn finish(mut self, is_tool: &dyn Fn(&str) -> bool) -> Completion {
        let last = self.think.finish();
        self.pass(last);
        let (text, leaked) = self.leaks.finish(is_tool);
        self.answer(text);
        let native = self.calls.into_iter().filter(|call| !call.name.trim().is_empty());
        self.reply.calls = native
            .map(|it| ToolCall { id: it.id, echo: it.echo, ..ToolCall::new(&it.name, &it.arguments) })
            .collect();
        if self.reply.calls.is_empty() {
            self.reply.calls = leaked;
        }
        let cut_short = self.finish_reason.as_deref() == Some("length");
        Completion { reply: self.reply, usage: self.usage, cut_short }
    }
}

fn keep_extra(echo: &mut Map<String, Value>, delta: &Value) {
    if !delta[EXTRA].is_null() {
        echo.insert(EXTRA.into(), delta[EXTRA].clone());
    }
}

/// The pieces of one block of reasoning must go back joined, with the signature that ends it.
fn add_detail(all: &mut Vec<Value>, detail: &Value) {
    let same_block = |last: &&mut Value| {
        last["type"] == detail["type"] && last["index"] == detail["index"] && last.get("data").is_none()
    };
    let (Some(Value::Object(last)), Some(fields)) = (all.last_mut().filter(same_block), detail.as_object())
    else {
        return all.push(detail.clone());
    };
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        match (last.get_mut(name), value.as_str()) {
            (Some(Value::String(text)), Some(more)) if name == "text" || name == "summary" => {
                text.push_str(more)
            }
            _ => drop(last.insert(name.clone(), value.clone())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The reasoning that was shown, and the reply.
    fn assemble(deltas: impl IntoIterator<Item = Value>) -> (String, Reply) {
        let (mut reasoning, mut answer) = (String::new(), String::new());
        let mut show = |delta| match delta {
            Delta::Reasoning(text) => reasoning += &text,
            Delta::Answer(text) => answer += &text,
        };
        let mut assembler = Assembler::new(&mut show);
        deltas.into_iter().for_each(|delta| assembler.feed(&json!({"choices": [{"delta": delta}]})));
        let reply = assembler.finish(&|_| true).reply;
        assert_eq!(answer, reply.text);
        (reasoning, reply)
    }

    #[test]
    fn reasoning_is_kept_apart_in_each_of_its_three_forms() {
        let answer = "Use <think> here.";
        let inline = format!("\n<think>a < b</think>\n\n{answer}");
        for deltas in [
            vec![json!({"content": null}), json!({"reasoning_content": "a < b"}), json!({"content": answer})],
            vec![json!({"reasoning": "a < b", "content": ""}), json!({"content": answer})],
            vec![json!({"content": inline})],
            inline.chars().map(|c| json!({"content": c})).collect(),
        ] {
            let (reasoning, reply) = assemble(deltas);
            assert_eq!((reasoning.as_str(), reply.text.as_str()), ("a < b", answer));
        }
    }

    #[test]
    fn reasoning_details_go_back_joined() {
        let detail = |fields: Value| json!({"reasoning_details": [fields]});
        let (reasoning, reply) = assemble([
            detail(json!({"type": "reasoning.text", "index": 0, "text": "a"})),
            detail(json!({"type": "reasoning.text", "index": 0, "text": "b", "signature": "s"})),
            detail(json!({"type": "reasoning.encrypted", "data": "x"})),
        ]);
        assert_eq!(reasoning, "ab");
        let joined = json!({"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"});
        assert_eq!(
            reply.echo["reasoning_details"],
            json!([joined, {"type": "reasoning.encrypted", "data": "x"}])
        );
    }

    #[test]
    fn two_calls_stay_two_with_or_without_index_and_id() {
        let piece = |index: Value, id: Value, name: Value, arguments: Value| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
        let none = || Value::Null;
        for deltas in [
            vec![
                piece(json!(0), json!("a"), json!("f"), json!("{\"n\"")),
                piece(json!(1), json!("b"), json!("f"), json!("{\"n\":2}")),
                piece(json!(0), none(), none(), json!(":1}")),
            ],
            vec![
                piece(none(), none(), json!("f"), json!("{\"n\"")),
                piece(none(), none(), json!("f"), json!(":1}")),
                piece(none(), none(), json!("f"), json!("{\"n\":2}")),
            ],
            vec![
                piece(json!(0), json!(""), json!("f"), json!({"n": 1})),
                piece(json!(0), json!(""), json!("f"), json!({"n": 2})),
            ],
        ] {
            let arguments: Vec<_> = assemble(deltas).1.calls.into_iter().map(|call| call.arguments).collect();
            assert_eq!(arguments, [json!({"n": 1}), json!({"n": 2})]);
        }
    }
}
