//! Asks a server what it serves, and how much context that has.

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use serde_json::{Value, json};

use super::Error;
use super::endpoint::Endpoint;
use crate::text::{self, file_name};

/// How long a look may take that no question waits for.
pub(super) const GLANCE: Duration = Duration::from_secs(5);
/// What Ollama gives a model on a machine with little video memory.
const OLLAMA_WINDOW: u64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Make {
    LlamaServer,
    /// A llama-server that starts another for each model.
    LlamaRouter,
    Ollama,
    #[default]
    Other,
}

impl Make {
    pub fn is_llama(self) -> bool {
        matches!(self, Self::LlamaServer | Self::LlamaRouter)
    }
}

/// What a server may tell only once it has loaded the model.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Abilities {
    pub window: Option<u64>,
    pub lacks_tools: bool,
    pub parameters: Option<u64>,
}

impl Abilities {
    fn in_props(props: &Value) -> Self {
        let caps = &props["chat_template_caps"];
        Self {
            window: props["default_generation_settings"]["n_ctx"].as_u64().filter(|&it| it > 0),
            lacks_tools: caps["supports_tools"] == false || caps["supports_tool_calls"] == false,
            parameters: None,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Served {
    pub make: Make,
    pub name: String,
    pub abilities: Abilities,
    /// It keeps what it has read of a prompt, and reading is slow enough for that to count.
    pub keeps_prompts: bool,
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
    let loaded = loaded.chain(items(&list["data"]).filter(|it| it["status"]["value"] == "loaded"));
    let candidates = loaded.filter_map(name_of).chain(names(list).unwrap_or_default());
    let name = wanted.or(candidates.into_iter().find(|name| !is_embedding_model(name)))?;

    let entries = [&ollama["models"], &studio["data"], &list["data"]].into_iter().flat_map(items);
    let mut entries = entries.filter(|it| name_of(it).is_some_and(|it| same_model(it, name)));
    let fields = ["loaded_context_length", "context_length", "max_model_len", "context_window"];
    let listed = entries.find_map(|entry| fields.iter().find_map(|field| entry[field].as_u64()));
    let make = match (is_llama, ollama["models"].is_array()) {
        (true, _) if props["role"] == "router" || list["data"][0]["status"].is_object() => Make::LlamaRouter,
        (true, _) => Make::LlamaServer,
        (_, true) => Make::Ollama,
        _ => Make::Other,
    };
    let mut abilities = Abilities::in_props(&props);
    abilities.window = abilities.window.or(listed).filter(|&it| it > 0);
    let counted =
        items(&list["data"]).find(|it| it["id"] == name).and_then(|it| it["meta"]["n_params"].as_u64());
    abilities.parameters = counted.or_else(|| parameters_in(name));
    Some(Served {
        keeps_prompts: props.get("total_slots").is_some() || make == Make::LlamaRouter,
        make,
        name: name.into(),
        abilities,
        constrains: ["llamacpp", "vllm"].contains(&owner)
            || make == Make::Ollama
            || studio["data"].is_array(),
    })
}

/// Has a server that loads models on demand load this one. Any failure shows again at the first request.
pub(super) async fn load(endpoint: &Endpoint, make: Make, name: &str) -> Abilities {
    match make {
        Make::LlamaRouter => {
            Abilities::in_props(&endpoint.with_query("model", name).get("/props").await.unwrap_or_default())
        }
        Make::Ollama => load_in_ollama(endpoint, name).await,
        Make::LlamaServer | Make::Other => Abilities::default(),
    }
}

/// `/api/show` has the window that the model was trained for. The one that it runs with is often far smaller.
async fn load_in_ollama(endpoint: &Endpoint, name: &str) -> Abilities {
    let model = json!({ "model": name });
    let shown = endpoint.with_patience(GLANCE).exchange("/api/show", &model).await.unwrap_or_default();
    // With no prompt, this only loads.
    let _ = endpoint.exchange("/api/generate", &model).await;

    let parameters = shown["parameters"].as_str().unwrap_or_default();
    let set = parameters.lines().find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
    let mut about = shown["model_info"].as_object().into_iter().flatten();
    let trained = about.find(|(key, _)| key.ends_with(".context_length")).and_then(|(_, it)| it.as_u64());
    let window = match running_in_ollama(endpoint, name).await {
        Some(running) => running["context_length"].as_u64().or(set),
        // A cloud model is never listed as running, and has its whole window.
        None => set.or(trained),
    };
    Abilities {
        window: window.or(Some(OLLAMA_WINDOW.min(trained.unwrap_or(u64::MAX)))),
        lacks_tools: shown["capabilities"].as_array().is_some_and(|it| !it.contains(&json!("tools"))),
        parameters: shown["model_info"]["general.parameter_count"].as_u64(),
    }
}

/// The model's entry among those that are loaded.
pub(super) async fn running_in_ollama(endpoint: &Endpoint, name: &str) -> Option<Value> {
    let running = endpoint.with_patience(GLANCE).get("/api/ps").await.ok()?;
    items(&running["models"]).find(|it| name_of(it).is_some_and(|it| same_model(it, name))).cloned()
}

/// The size that a name such as `Qwen3.5-4B` or `gemma:270m` states.
fn parameters_in(name: &str) -> Option<u64> {
    let name = name.to_lowercase();
    let mut words = name.trim_end_matches(".gguf").split(['-', '_', ':', '/', ' ']);
    words.find_map(|word| {
        // A name may state the window in the same way, as `1m`.
        let (count, unit) =
            word.strip_suffix('b').map(|it| (it, 1e9)).or(word.strip_suffix('m').map(|it| (it, 1e6)))?;
        let is_number = count.starts_with(|it: char| it.is_ascii_digit());
        Some(count.parse::<f64>().ok().filter(|_| is_number)? * unit)
            .filter(|&it| it >= 5e7)
            .map(|it| it as u64)
    })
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

#[cfg(test)]
mod tests {
    use super::parameters_in;

    #[test]
    fn a_name_tells_the_size_only_if_it_states_one() {
        let names = [
            "org/Qwen3.5-4B-Q4_K_M.gguf",
            "gemma:270m",
            "Qwen3-30B-A3B",
            "mixtral-8x7b",
            "large-1m",
            "gpt-5",
        ];
        let millions = names.map(|name| parameters_in(name).map(|count| count / 1_000_000));
        assert_eq!(millions, [Some(4000), Some(270), Some(30_000), None, None, None]);
    }
}
