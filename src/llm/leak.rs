//! Recovers the tool calls that a model wrote into its text, as XML or JSON.

use serde_json::{Map, Value};

use super::ToolCall;
use super::think::unfinished;

/// After one of these, a call to any name is a call.
const TAGS: [&str; 5] = ["<tool_call>", "<function=", "[TOOL_CALLS]", "<|python_tag|>", "<function_call>"];
/// At the start of a line, these begin a call only if it names a tool.
const BARE: [&str; 5] = ["{", "[{", "[\n", "```json", "```\n{"];
/// What may stand around and between calls.
const WRAPPING: [&str; 9] = [
    "<tool_call>",
    "</tool_call>",
    "<function_call>",
    "</function_call>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "```json",
    "```",
    ",",
];

/// Lets text through until what may be a call begins, so that the answer pane never shows one.
#[derive(Default)]
pub(super) struct LeakFilter {
    held: String,
    mid_line: bool,
    holding: bool,
}

impl LeakFilter {
    /// The text that is surely no call.
    pub fn feed(&mut self, text: &str) -> String {
        self.held.push_str(text);
        if self.holding {
            return String::new();
        }
        let start = starts(&self.held, self.mid_line).find(|&at| may_be_call(&self.held[at..]));
        let sure = start.unwrap_or_else(|| {
            let line = self.held.rfind('\n').map_or(0, |at| at + 1);
            let tag = TAGS.iter().map(|tag| unfinished(&self.held, tag)).max().unwrap_or(0);
            let mut lines = line_starts(&self.held, self.mid_line).filter(|&at| at + 8 >= line);
            let bare = lines.find(|&at| BARE.iter().any(|bare| bare.starts_with(&self.held[at..])));
            bare.unwrap_or(self.held.len()).min(self.held.len() - tag)
        });
        // A brace alone may yet turn out to open a block of C.
        self.holding = start.is_some_and(|at| self.held.len() - at > 64);
        let free: String = self.held.drain(..sure).collect();
        if !free.is_empty() {
            self.mid_line = !free.ends_with('\n');
        }
        free
    }

    /// Parts what was held back into text and calls.
    pub fn finish(&mut self, is_tool: &dyn Fn(&str) -> bool) -> (String, Vec<ToolCall>) {
        let held = std::mem::take(&mut self.held);
        let (mut text, mut calls, mut done) = (String::new(), Vec::new(), 0);
        for at in starts(&held, self.mid_line).take(256) {
            if at < done {
                continue;
            }
            let tagged = TAGS.iter().any(|tag| held[at..].starts_with(tag));
            let (found, rest) = read_calls(&held[at..]);
            if !found.is_empty() && (tagged || found.iter().all(|call| is_tool(&call.name))) {
                text += &held[done..at];
                calls.extend(found);
                done = held.len() - rest.len();
            } else if let Some(call) = broken_call(&held[at..]).filter(|_| tagged) {
                text += &held[done..at];
                calls.push(call);
                done = held.len();
            }
        }
        (text + &held[done..], calls)
    }
}

fn line_starts(text: &str, mid_line: bool) -> impl Iterator<Item = usize> {
    (!mid_line).then_some(0).into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1))
}

/// The offsets at which a call may begin, in order.
fn starts(text: &str, mid_line: bool) -> impl Iterator<Item = usize> {
    let bare = line_starts(text, mid_line).filter(|&at| BARE.iter().any(|it| text[at..].starts_with(it)));
    let tags = TAGS.iter().flat_map(|tag| text.match_indices(tag).map(|(at, _)| at));
    let mut all: Vec<_> = bare.chain(tags).collect();
    all.sort_unstable();
    all.into_iter()
}

fn may_be_call(text: &str) -> bool {
    let inside = text.strip_prefix('{').map(str::trim_start);
    inside.is_none_or(|inside| inside.is_empty() || inside.starts_with('"'))
}

/// The calls at the start of `text`, and what follows them.
fn read_calls(mut text: &str) -> (Vec<ToolCall>, &str) {
    let mut calls = Vec::new();
    loop {
        text = text.trim_start();
        if let Some(rest) = WRAPPING.iter().find_map(|it| text.strip_prefix(it)) {
            text = rest;
        } else if let Some((found, rest)) = xml_call(text).or_else(|| json_calls(text)) {
            calls.extend(found);
            text = rest;
        } else {
            return (calls, text);
        }
    }
}

fn json_calls(text: &str) -> Option<(Vec<ToolCall>, &str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let items = match values.next()?.ok()? {
        Value::Array(items) => items,
        one => vec![one],
    };
    let call = |item: &Value| {
        let item = item.get("function").filter(|inner| inner.is_object()).unwrap_or(item);
        let name = ["name", "tool", "function"].iter().find_map(|key| item[key].as_str())?;
        let arguments = ["arguments", "parameters", "args"].iter().find_map(|key| item.get(key));
        Some(ToolCall::new(name, &arguments.map(Value::to_string).unwrap_or_default()))
    };
    Some((items.iter().map(call).collect::<Option<_>>()?, &text[values.byte_offset()..]))
}

/// `<function=NAME>`, then `<parameter=KEY>VALUE</parameter>` for each argument, or one JSON object.
fn xml_call(text: &str) -> Option<(Vec<ToolCall>, &str)> {
    let (name, rest) = text.strip_prefix("<function=")?.split_once('>')?;
    let (body, rest) = rest.split_once("</function>").unwrap_or((rest, ""));
    if body.trim_start().starts_with('{') {
        return Some((vec![ToolCall::new(name, body)], rest));
    }
    let parameter = |part: &str| {
        let (key, value) = part.split_once('>')?;
        let value = value.split_once("</parameter>").map_or(value, |(value, _)| value);
        let value = value.strip_prefix('\n').unwrap_or(value);
        Some((key.to_owned(), Value::from(value.strip_suffix('\n').unwrap_or(value))))
    };
    let arguments: Map<_, _> = body.split("<parameter=").skip(1).filter_map(parameter).collect();
    Some((vec![ToolCall::new(name, &Value::Object(arguments).to_string())], rest))
}

/// A tagged call whose JSON is not valid. It is kept, so that the model is told what to mend.
fn broken_call(text: &str) -> Option<ToolCall> {
    let name = text.split_once("\"name\"")?.1.split('"').nth(1)?;
    let arguments =
        text.split_once("\"arguments\"").map_or("", |(_, rest)| rest.trim_start_matches([':', ' ']));
    Some(ToolCall::new(name, arguments))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn filter(text: &str, size: usize) -> (String, Vec<ToolCall>) {
        let mut filter = LeakFilter::default();
        let chars: Vec<char> = text.chars().collect();
        let shown: String = chars.chunks(size).map(|it| filter.feed(&String::from_iter(it))).collect();
        let (rest, calls) = filter.finish(&|name| name == "gdb_print");
        (shown + &rest, calls)
    }

    #[test]
    fn each_form_of_leak_becomes_a_call_and_is_never_shown() {
        let call = r#"{"name": "gdb_print", "arguments": {"expr": "p"}}"#;
        for leak in [
            format!("<tool_call>\n{call}\n</tool_call>"),
            format!("<tool_call>[{call}]"),
            format!("<tool_call>[{call}</tool_call>"),
            format!("[TOOL_CALLS][{call}]"),
            format!("```json\n{call}\n```"),
            format!("```\n{call}\n```"),
            call.replace("arguments", "parameters"),
            r#"<function=gdb_print>{"expr": "p"}</function>"#.into(),
            "<tool_call>\n<function=gdb_print>\n<parameter=expr>\np\n</parameter>\n</function>\n</tool_call>"
                .into(),
        ] {
            for size in [1, 3, 1000] {
                let (text, calls) = filter(&format!("Lét me look.\n{leak}"), size);
                assert_eq!(text, "Lét me look.\n", "{leak}");
                assert_eq!(calls.len(), 1, "{leak}");
                assert_eq!(
                    (calls[0].name.as_str(), &calls[0].arguments),
                    ("gdb_print", &json!({"expr": "p"}))
                );
            }
        }
    }

    #[test]
    fn code_and_data_in_an_answer_stay_text() {
        for text in
            ["int f()\n{\n  return a < b;\n}\n", "```json\n{\"name\": \"Ada\"}\n```\nis the record.", "a <"]
        {
            for size in [1, 4, 1000] {
                assert_eq!(filter(text, size), (text.into(), Vec::new()));
            }
        }
    }
}
