//! Judges the results of a finding's check.

use serde::Serialize;
use serde_json::Value;

use super::describe;
use super::finding::{MAX_STEPS, TOOL, can_fail};
use crate::protocol::finding::Step;
use crate::protocol::tool::ToolResult;
use crate::text::head_and_tail;

const SHOWN_BYTES: usize = 600;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    Reproduced,
    Refuted { counter_example: CounterExample },
    NotCheckable { reason: String },
}

#[derive(Debug, PartialEq, Serialize)]
pub struct CounterExample {
    pub call: String,
    pub expected: Value,
    /// The same fields as `expected`, or the text.
    pub actual: Value,
    /// The whole result in words.
    pub result: String,
}

impl Verdict {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Reproduced => "reproduced",
            Self::Refuted { .. } => "refuted",
            Self::NotCheckable { .. } => "not checkable",
        }
    }
}

/// The debugged program after a call.
pub enum Program {
    Stopped,
    /// With how it ended.
    Exited(String),
    Other,
}

/// Why this check is not worth running. A recording may have been written by anyone.
pub fn flaw(steps: &[Step]) -> Option<String> {
    if steps.is_empty() {
        Some("it has no check".into())
    } else if steps.len() > MAX_STEPS {
        Some(format!("its check has over {MAX_STEPS} calls"))
    } else if !steps.iter().any(|step| step.tool != TOOL && step.expect.as_ref().is_some_and(can_fail)) {
        Some("its check expects nothing of the program, so it cannot fail".into())
    } else {
        None
    }
}

/// `None` when the step went as expected. A call that could not be made refutes nothing, unless the reason is
/// the state of the program, such as that it ran to its end where it used to crash.
pub fn judge(step: &Step, result: &ToolResult, was_denied: bool, program: &Program) -> Option<Verdict> {
    let call = describe::call(&step.tool, &step.arguments.clone().into());
    let text = head_and_tail(result.text.trim(), SHOWN_BYTES).into_owned();
    let has_no_result = !result.ok && result.data.as_object().is_none_or(|fields| fields.len() <= 1);
    let expect = step.expect.as_ref().filter(|expect| can_fail(expect));
    let is_met = expect.is_none_or(|expect| meets(expect, result));
    let (actual, result_text) = match (program, expect) {
        _ if was_denied => return Some(Verdict::NotCheckable { reason: format!("{call}: {text}") }),
        _ if !has_no_result && is_met => return None,
        (Program::Stopped, Some(_)) if is_met => return None,
        (Program::Exited(how), _) if has_no_result => (how.as_str().into(), format!("{how}\n{text}")),
        (_, Some(expect @ Value::Object(_))) if !has_no_result => (same_fields(expect, &result.data), text),
        _ if !has_no_result => (text.as_str().into(), text),
        _ => return Some(Verdict::NotCheckable { reason: format!("{call} failed: {text}") }),
    };
    let expected = expect.cloned().unwrap_or_else(|| "that the program is still there".into());
    Some(Verdict::Refuted { counter_example: CounterExample { call, expected, actual, result: result_text } })
}

fn meets(expect: &Value, result: &ToolResult) -> bool {
    match expect {
        Value::Object(_) => is_part(expect, &result.data),
        Value::Array(all) => all.iter().all(|expect| meets(expect, result)),
        // A value's own text is tried where there is one, or `1` would be found in `$1 = 7`.
        scalar => holds_words(
            result.data["value"].as_str().filter(|_| is_number(scalar)).unwrap_or(&result.text),
            &text_of(scalar),
        ),
    }
}

fn is_number(value: &Value) -> bool {
    text_of(value).trim().parse::<f64>().is_ok()
}

fn is_part(expect: &Value, actual: &Value) -> bool {
    match (expect, actual) {
        (Value::Object(fields), _) => fields.iter().all(|(name, expect)| is_part(expect, &actual[name])),
        (Value::Array(expected), Value::Array(actual)) => {
            expected.iter().all(|expect| actual.iter().any(|actual| is_part(expect, actual)))
        }
        // gdb gives every value as text.
        _ => text_of(expect) == text_of(actual),
    }
}

fn same_fields(expect: &Value, actual: &Value) -> Value {
    match (expect, actual) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().map(|(name, expect)| (name.clone(), same_fields(expect, &actual[name]))).collect()
        }
        _ => actual.clone(),
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// `n = 1` is not in `n = 10`, nor `5` in `-5` or `5.5`.
fn holds_words(text: &str, wanted: &str) -> bool {
    let wanted = wanted.trim();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_digit = |c: char| c.is_ascii_digit();
    text.match_indices(wanted).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + wanted.len()..]);
        let joins_before = wanted.starts_with(is_word) && before.ends_with(is_word)
            || wanted.starts_with(is_digit) && before.ends_with(['-', '.', '$']);
        let joins_after = wanted.ends_with(is_word) && after.starts_with(is_word)
            || wanted.ends_with(is_digit)
                && after.strip_prefix('.').is_some_and(|it| it.starts_with(is_digit));
        !joins_before && !joins_after
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(expect: Value, ok: bool, text: &str, data: Value, program: Program) -> &'static str {
        let step = Step { tool: "gdb_print".into(), arguments: Default::default(), expect: Some(expect) };
        match judge(&step, &ToolResult { ok, text: text.into(), data }, false, &program) {
            None | Some(Verdict::Reproduced) => "met",
            Some(Verdict::Refuted { .. }) => "refuted",
            Some(Verdict::NotCheckable { .. }) => "not checkable",
        }
    }

    #[test]
    fn text_is_met_by_whole_words_only() {
        for (expect, text, wanted) in [
            ("n = 1", "n = 1.", "met"),
            ("n = 1", "n = 10", "refuted"),
            ("5", "n = -5", "refuted"),
            ("5", "n = 5.5", "refuted"),
            ("1", "$1 = 7", "refuted"),
            ("0x0", "(int *) 0x0", "met"),
        ] {
            assert_eq!(
                verdict(json!(expect), true, text, json!({}), Program::Stopped),
                wanted,
                "{expect} in {text}"
            );
        }
    }

    #[test]
    fn an_object_is_met_by_a_result_that_has_its_fields() {
        let data = || json!({"kind": "leak", "location": {"line": 3, "function": "f"}, "related": [1, 2]});
        let of = |expect| verdict(expect, true, "", data(), Program::Other);
        assert_eq!(of(json!({"location": {"line": "3"}, "related": [2]})), "met");
        assert_eq!(of(json!({"location": {"function": "g"}})), "refuted");
    }

    #[test]
    fn a_failed_call_refutes_only_when_the_program_is_gone() {
        let of = |program| verdict(json!("crash"), false, "no file ./crash", json!({"error": "x"}), program);
        assert_eq!(of(Program::Other), "not checkable");
        assert_eq!(of(Program::Exited("exited normally".into())), "refuted");
    }
}
