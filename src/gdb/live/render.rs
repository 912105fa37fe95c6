//! A typed tree as text, much as gdb would print it.

use serde_json::Value;

pub fn value(node: &Value) -> String {
    if let Some(error) = node["error"].as_str() {
        return format!("<{error}>");
    }
    let more = if node["truncated"] == true { "…" } else { "" };
    let Some(children) = node["children"].as_array() else {
        return match &node["value"] {
            Value::Null if node["address"].is_null() => "void".into(),
            Value::Null => "nullptr".into(),
            // Only a string of the program has a length. Other text names something.
            Value::String(name) if node["length"].is_null() => name.clone(),
            value => format!("{value}{more}"),
        };
    };
    let mut parts: Vec<_> = children.iter().map(|child| entry(child, node["size"].is_null())).collect();
    match node["size"].as_u64() {
        _ if more.is_empty() => {}
        Some(size) => parts.push(format!("… {size} in all")),
        None => parts.push(more.into()),
    }
    format!("{{{}}}", parts.join(", "))
}

/// A member or an element. An entry of a map always shows its key.
pub fn entry(node: &Value, is_named: bool) -> String {
    match (node.get("key"), node["name"].as_str()) {
        (Some(key), _) => format!("[{}] = {}", value(key), value(node)),
        (None, Some(name)) if is_named && !name.is_empty() => format!("{name} = {}", value(node)),
        _ => value(node),
    }
}
