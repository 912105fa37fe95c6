//! Asks for one JSON object, and finds it in a reply that no server has held to its schema.

use serde_json::{Value, json};

use crate::text::printable;

/// An object with all of these properties, in their order, and no other.
pub(super) fn schema(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(|it| it.keys().cloned()).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub(super) fn text(most_chars: usize) -> Value {
    json!({"type": "string", "maxLength": most_chars})
}

/// The first object in `reply` that has this key.
pub(super) fn object_with(key: &str, reply: &str) -> Option<Value> {
    let object_at =
        |(at, _)| serde_json::Deserializer::from_str(&reply[at..]).into_iter::<Value>().next()?.ok();
    reply.match_indices('{').take(8).filter_map(object_at).find(|it| it.get(key).is_some())
}

/// A field that holds a sentence or code, without the backticks that models put round it.
pub(super) fn field(object: &Value, key: &str) -> String {
    printable(object[key].as_str().unwrap_or_default()).trim().trim_matches('`').into()
}
