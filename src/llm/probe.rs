//! Asks a server what it serves, and how much context that has.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use serde_json::Value;

use super::Error;
use super::endpoint::Endpoint;
use crate::text::{self, file_name};

/// How long a look may take that no question waits for.
pub(super) const GLANCE: Duration = Duration::from_secs(5);
/// What Ollama gives a model that it has not loaded yet, on a machine with little video memory.
const OLLAMA_WINDOW: u64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Make {
    LlamaServer,
    Ollama,
    #[default]
    Other,
}

#[derive(Debug, Default)]
pub(super) struct Served {
    pub make: Make,
    pub name: String,
    pub window: Option<u64>,
    pub lacks_tools: bool,
    /// It is of a make that can hold its output to a schema.
    pub constrains: bool,
}

/// The server on these loopback ports whose answer to `/v1/models` has the lowest `rank`. Anything may
/// listen there, so no key is sent.
pub(super) async fn discover(
    ports: impl Iterator<Item = u16>,
    patience: Duration,
    rank: impl Fn(u16, &Result<Value, Error>) -> Option<u8>,
) -> Result<Option<Endpoint>> {
    let mut looks = Vec::new();
    for port in ports {
        let endpoint = Endpoint::new(&format!("127.0.0.1:{port}"), None, patience)?;
        looks.push(async move { (port, endpoint.with_patience(GLANCE).get("models").await, endpoint) });
    }
    let answers = join_all(looks).await.into_iter();
    let ranked = answers.filter_map(|(port, list, endpoint)| Some((rank(port, &list)?, endpoint)));
    Ok(ranked.min_by_key(|(rank, _)| *rank).map(|(_, endpoint)| endpoint))
}

/// For a person. llama-server names a model by its file's path.
pub(super) fn short_name(model: &str) -> String {
    let file = model.strip_suffix(".gguf").and_then(|path| path.rsplit('/').next());
    text::printable(file.unwrap_or(model)).into_owned()
}

/// The names in an answer to `/v1/models`, or `None` when it is no such list.
pub(super) fn names(list: &Value) -> Option<Vec<&str>> {
    let models = list["data"].as_array().map(Vec::as_slice);
    // Ollama with no models says `"data": null`.
    let models = models.or((list["object"] == "list").then_some(&[]))?;
    Some(models.iter().filter_map(|model| model["id"].as_str()).collect())
}

pub(super) fn is_embedding_model(name: &str) -> bool {
    let name = file_name(name).to_lowercase();
    ["embed", "minilm", "e5-", "bge-", "gte-", "mpnet", "rerank"].iter().any(|sign| name.contains(sign))
}

/// Describes `wanted`, or else the chat model that is loaded or comes first. `None` when there is none.
pub(super) async fn describe(endpoint: &Endpoint, list: &Value, wanted: Option<&str>) -> Option<Served> {
    let endpoint = endpoint.with_patience(GLANCE);
    let ask = async |path| endpoint.get(path).await.unwrap_or_default();
    let owner = list["data"][0]["owned_by"].as_str().unwrap_or_default();
    let props = ask("/props").await;
    let is_llama = owner == "llamacpp" || props.get("default_generation_settings").is_some();
    let (ollama, studio) =
        if is_llama { Default::default() } else { tokio::join!(ask("/api/ps"), ask("/api/v0/models")) };

    let loaded = items(&ollama["models"]).chain(items(&studio["data"]).filter(|it| it["state"] == "loaded"));
    let candidates = loaded.filter_map(name_of).chain(names(list).unwrap_or_default());
    let name = wanted.or(candidates.into_iter().find(|name| !is_embedding_model(name)))?;

    let entries = [&ollama["models"], &studio["data"], &list["data"]].into_iter().flat_map(items);
    let mut entries = entries.filter(|it| name_of(it).is_some_and(|it| same_model(it, name)));
    let fields = ["loaded_context_length", "context_length", "max_model_len", "context_window"];
    let listed = entries.find_map(|entry| fields.iter().find_map(|field| entry[field].as_u64()));
    let make = match (is_llama, ollama["models"].is_array()) {
        (true, _) => Make::LlamaServer,
        (_, true) => Make::Ollama,
        _ => Make::Other,
    };
    let window = props["default_generation_settings"]["n_ctx"].as_u64().or(listed).filter(|&it| it > 0);
    let caps = &props["chat_template_caps"];
    Some(Served {
        make,
        name: name.into(),
        window: window.or((make == Make::Ollama).then_some(OLLAMA_WINDOW)),
        lacks_tools: caps["supports_tools"] == false || caps["supports_tool_calls"] == false,
        constrains: ["llamacpp", "vllm"].contains(&owner)
            || make == Make::Ollama
            || studio["data"].is_array(),
    })
}

/// Ollama tells a model's window only while it is loaded.
pub(super) async fn ollama_window(endpoint: &Endpoint, name: &str) -> Option<u64> {
    let running = endpoint.with_patience(GLANCE).get("/api/ps").await.ok()?;
    let mut models = items(&running["models"]);
    models.find(|it| name_of(it).is_some_and(|it| same_model(it, name)))?["context_length"].as_u64()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn name_of(entry: &Value) -> Option<&str> {
    entry["id"].as_str().or(entry["name"].as_str())
}

pub(super) fn same_model(a: &str, b: &str) -> bool {
    a.trim_end_matches(":latest") == b.trim_end_matches(":latest")
}
