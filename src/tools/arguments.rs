//! Checks a call's arguments against the tool's schema, and says how to mend them.

use serde_json::{Map, Value};

use crate::protocol::tool::ToolSpec;
use crate::text;

/// Gives the arguments in the declared types. A slip with only one reading, such as `"5"` for 5, is mended.
pub(super) fn check(spec: &ToolSpec, arguments: Value) -> Result<Value, String> {
    let given = match arguments {
        Value::Null => Map::new(),
        Value::Object(given) => given,
        other => return Err(format!("The arguments must be a JSON object, not {other}.")),
    };
    let mut checked = Map::new();
    for (name, value) in given {
        let Some(schema) = spec.parameters["properties"].get(&name) else {
            let hint = text::did_you_mean(&name, properties(spec).map(|(name, _)| name.as_str()));
            return Err(format!("There is no argument `{name}`.{hint}"));
        };
        if !value.is_null() {
            let mended = coerce(schema, &value)
                .ok_or_else(|| format!("`{name}` must be of type {}, not {value}.", type_name(schema)))?;
            checked.insert(name, mended);
        }
    }
    match properties(spec).find(|(name, _)| is_required(spec, name) && !checked.contains_key(*name)) {
        Some((name, _)) => Err(format!("The argument `{name}` is missing.")),
        None => Ok(Value::Object(checked)),
    }
}

/// Such as `linux_grep(pattern: string, recursive?: boolean)`.
pub fn signature(spec: &ToolSpec) -> String {
    let argument = |(name, schema): (&String, &Value)| {
        format!("{name}{}: {}", if is_required(spec, name) { "" } else { "?" }, type_name(schema))
    };
    format!("{}({})", spec.name, properties(spec).map(argument).collect::<Vec<_>>().join(", "))
}

pub(super) fn properties(spec: &ToolSpec) -> impl Iterator<Item = (&String, &Value)> {
    spec.parameters["properties"].as_object().into_iter().flatten()
}

fn is_required(spec: &ToolSpec, name: &str) -> bool {
    spec.parameters["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
}

fn type_name(schema: &Value) -> String {
    let either = |names: Vec<String>| names.join("|");
    if let Some(values) = schema["enum"].as_array() {
        either(values.iter().map(Value::to_string).collect())
    } else if let Some(options) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        either(options.iter().map(type_name).collect())
    } else if let Some(constant) = schema.get("const") {
        constant.to_string()
    } else {
        schema["type"].as_str().unwrap_or("any").into()
    }
}

fn coerce(schema: &Value, value: &Value) -> Option<Value> {
    let Some(wanted) = schema["type"].as_str() else { return Some(value.clone()) };
    let fits = |value: &Value| match wanted {
        "string" => value.is_string(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        _ => value.is_object(),
    };
    match value {
        _ if fits(value) => Some(value.clone()),
        Value::Number(_) | Value::Bool(_) if wanted == "string" => Some(value.to_string().into()),
        Value::Number(number) if wanted == "integer" => number.to_string().strip_suffix(".0")?.parse().ok(),
        Value::String(text) if wanted == "boolean" => text.to_lowercase().parse().ok().filter(fits),
        Value::String(text) => text.parse().ok().filter(fits),
        _ => None,
    }
}
