//! Derives a tool's description and JSON Schema from its argument type.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::Tool;
use crate::protocol::tool::ToolSpec;

pub(super) fn spec<T: Tool>() -> ToolSpec {
    let generator =
        SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut parameters = generator.into_root_schema_for::<T>().to_value();
    simplify(&mut parameters);
    let description = parameters.as_object_mut().and_then(|root| root.shift_remove("description"));
    parameters["type"] = json!("object");
    if parameters.get("properties").is_none() {
        parameters["properties"] = json!({});
    }
    let description = description.as_ref().and_then(Value::as_str).unwrap_or_default().into();
    ToolSpec { name: T::NAME.into(), description, class: T::CLASS, parameters }
}

/// Cuts what only costs tokens, and what llama-server refuses: a bare `true` and an unanchored pattern.
fn simplify(schema: &mut Value) {
    if schema.is_boolean() {
        *schema = json!({});
    }
    let Some(fields) = schema.as_object_mut() else { return };
    drop_null(fields);
    for noise in ["$schema", "title", "format", "pattern", "minimum", "maximum", "additionalProperties"] {
        fields.shift_remove(noise);
    }
    if let Some(Value::String(text)) = fields.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(simplify),
            ("anyOf" | "oneOf", Value::Array(options)) => options.iter_mut().for_each(simplify),
            ("items", items) => simplify(items),
            _ => {}
        }
    }
}

/// An optional argument is one that is not `required`. Saying that it may be null as well only confuses.
fn drop_null(fields: &mut Map<String, Value>) {
    for (key, null) in [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
        if let Some(Value::Array(options)) = fields.get_mut(key) {
            options.retain(|option| *option != null);
        }
    }
    if let Some([only]) = fields.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        fields.insert("type".into(), only.clone());
    }
    if let Some([Value::Object(only)]) = fields.get("anyOf").and_then(Value::as_array).cloned().as_deref() {
        fields.shift_remove("anyOf");
        for (key, value) in only {
            fields.entry(key).or_insert_with(|| value.clone());
        }
    }
    if fields.get("default").is_some_and(Value::is_null) {
        fields.shift_remove("default");
    }
}
