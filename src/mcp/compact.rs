//! Keeps a result small in both of its forms. Some clients give their model the text, and others the data alone.

use serde_json::{Map, Value, json};

use crate::protocol::tool::ToolResult;
use crate::tools::{READ_RESULT, Results};

pub(super) const MAX_TEXT_BYTES: usize = 12_000;
/// Of the fields that stand beside the text.
const MAX_DATA_BYTES: usize = 1000;

/// The data gets the text and its smallest fields. Each other field, and a long text, goes behind a handle.
pub(super) fn compact(ToolResult { ok, text, data }: ToolResult, results: &mut Results) -> ToolResult {
    let Value::Object(mut fields) = data else { return ToolResult { ok, text, data } };
    let mut sizes: Vec<_> =
        fields.iter().map(|(name, it)| (name.len() + it.to_string().len(), name.clone())).collect();
    sizes.sort();
    let (mut room, mut left_out) = (MAX_DATA_BYTES, Map::new());
    for (bytes, name) in sizes {
        if let Some(rest) = room.checked_sub(bytes) {
            room = rest;
        } else if let Some(value) = fields.shift_remove(&name) {
            let lines = value.as_str().map_or_else(|| format!("{value:#}"), String::from);
            left_out.insert(name, results.keep(lines).into());
        }
    }
    let text = results.fit(&text, MAX_TEXT_BYTES);
    if !ok {
        // Scripts tell a failure by this field.
        fields.entry("error").or_insert_with(|| text.lines().next().unwrap_or_default().into());
    }
    if !fields.values().any(|it| *it == *text) {
        let name = if fields.contains_key("text") { "result_text" } else { "text" };
        fields.insert(name.into(), json!(text));
    }
    if !left_out.is_empty() {
        fields.insert(format!("{READ_RESULT}_handles"), left_out.into());
    }
    ToolResult { ok, text, data: fields.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_fields_stay_and_each_large_one_can_be_read() {
        let (mut results, frames) = (Results::default(), Vec::from_iter(1000..2000));
        let result = ToolResult {
            ok: true,
            text: "It stops.".into(),
            data: json!({"frames": frames, "kind": "abort"}),
        };
        let data = compact(result, &mut results).data;
        assert_eq!(data, json!({"kind": "abort", "text": "It stops.", "read_result_handles": {"frames": 1}}));
        let read = results.read(&json!({"handle": 1}), MAX_TEXT_BYTES).unwrap();
        assert_eq!(serde_json::from_str::<Vec<i32>>(&read).unwrap(), frames);
    }
}
