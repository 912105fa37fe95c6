//! Mends a call's name and arguments where only one reading is likely. The gate judges the mended call.

use serde_json::{Map, Value};

use crate::llm::ToolCall;
use crate::protocol::tool::{Class, ToolSpec};
use crate::text;

/// A short name is two slips away from many others, so only one that changes nothing is taken so.
const MIN_LENGTH_FOR_SLIPS: usize = 12;
const MAX_SLIPS: usize = 2;

/// Gives the call that was meant, and what the model is told if that differs.
pub(super) fn mend(mut call: ToolCall, specs: &[&ToolSpec]) -> (ToolCall, Option<String>) {
    let Some(spec) = meant(&call.name, specs) else { return (call, None) };
    let arguments =
        call.arguments.as_object().map(|given| arguments(given.clone(), spec)).unwrap_or_default();
    let is_same = spec.name == call.name && call.arguments.as_object() == Some(&arguments);
    (call.name, call.arguments) = (spec.name.clone(), arguments.into());
    let note = (!is_same).then(|| {
        format!("(Taken as {} {}.)", call.name, crate::gdb::shorten(&call.arguments.to_string(), 120))
    });
    (call, note)
}

fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|it| it.to_ascii_lowercase()).collect()
}

fn meant<'a>(name: &str, specs: &[&'a ToolSpec]) -> Option<&'a ToolSpec> {
    let typed = plain(name);
    let is_slip = |spec: &ToolSpec| {
        (name.len() >= MIN_LENGTH_FOR_SLIPS || spec.class == Class::Read && name.len() > 2 * MAX_SLIPS + 1)
            && strsim::damerau_levenshtein(&typed, &plain(&spec.name)) <= MAX_SLIPS
    };
    let readings: [&dyn Fn(&ToolSpec) -> bool; 5] = [
        &|spec| spec.name == name,
        &|spec| plain(&spec.name) == typed,
        &|spec| spec.name.split_once('_').is_some_and(|(_, rest)| plain(rest) == typed),
        &|spec| name.split_once('_').is_some_and(|(_, rest)| rest == spec.name && spec.class != Class::Write),
        &is_slip,
    ];
    let matches =
        readings.iter().map(|fits| specs.iter().copied().filter(|spec| fits(spec)).collect::<Vec<_>>());
    matches.into_iter().find(|found| !found.is_empty()).filter(|found| found.len() == 1)?.pop()
}

fn arguments(mut given: Map<String, Value>, spec: &ToolSpec) -> Map<String, Value> {
    let Some(known) = spec.parameters["properties"].as_object() else { return given };
    if let Some((key, Value::Object(inner))) = given.iter().next().filter(|_| given.len() == 1)
        && !known.contains_key(key)
    {
        given = inner.clone();
    }
    let required = spec.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let missing: Vec<_> = required.filter(|name| !given.contains_key(*name)).collect();
    let strangers = given.keys().filter(|key| !known.contains_key(*key)).count();
    let mut mended = Map::new();
    for (key, value) in &given {
        let free = known
            .keys()
            .map(String::as_str)
            .filter(|it| !given.contains_key(*it) && !mended.contains_key(*it));
        // A wrong guess at an optional name could turn on `sudo` or `recursive`, so that takes a mere slip.
        let is_slip = |name: &&str| {
            missing.contains(name) || strsim::damerau_levenshtein(&plain(key), &plain(name)) <= 1
        };
        let name = match (known.contains_key(key), &missing[..]) {
            (true, _) => key,
            (false, [only]) if strangers == 1 => *only,
            _ => text::nearest(key, free).filter(is_slip).unwrap_or(key),
        };
        mended.insert(name.into(), typed(value, known.get(name).and_then(|schema| schema["type"].as_str())));
    }
    mended
}

/// The registry itself reads `"5"` as 5, and the like.
fn typed(value: &Value, wanted: Option<&str>) -> Value {
    match (value, wanted) {
        (Value::Array(items), Some("string" | "integer" | "number")) if items.len() == 1 => items[0].clone(),
        (Value::String(text), Some("array")) if !text.trim_start().starts_with('[') => {
            vec![value.clone()].into()
        }
        (Value::String(text), Some("integer")) if text.starts_with("0x") => {
            super::shown::number(text).map_or_else(|| value.clone(), Value::from)
        }
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_with_one_reading_is_mended_and_any_other_is_left() {
        let catalog = crate::tools::catalog();
        let specs: Vec<_> = catalog.specs().collect();
        for (name, arguments, meant) in [
            ("backtrace", r#"{"depth": "0x10"}"#, r#"gdb_backtrace {"depth":16}"#),
            ("gdbPrint", r#"{"variable": ["n"]}"#, r#"gdb_print {"expr":"n"}"#),
            ("gdb_prnt", r#"{"arguments": {"expr": "n"}}"#, r#"gdb_print {"expr":"n"}"#),
            ("gdb_triage", "{}", "triage {}"),
            ("linux_grep", r#"{"patern": "a", "paths": "b"}"#, r#"linux_grep {"pattern":"a","path":"b"}"#),
            ("gdb_stop", "{}", "gdb_stop {}"),
            ("linux_rmove", r#"{"path": "a"}"#, r#"linux_rmove {"path":"a"}"#),
            (
                "linux_remove",
                r#"{"path": "a", "no_sudo": true}"#,
                r#"linux_remove {"path":"a","no_sudo":true}"#,
            ),
        ] {
            let (call, _) = mend(ToolCall::new(name, arguments), &specs);
            assert_eq!(format!("{} {}", call.name, call.arguments), meant);
        }
    }
}
