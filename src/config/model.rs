//! `[model]`: the chat server and the agent's budget.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

pub const CHAT_PORT: u16 = 53425;
pub const EMBEDDING_PORT: u16 = 53426;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// An OpenAI-compatible base URL.
    pub url: Option<String>,
    pub name: Option<String>,
    pub api_key: Option<String>,
    /// Endpoints by name, for `--model` and `/model`.
    pub profiles: BTreeMap<String, Profile>,
    /// A role's name or file.
    pub role: Option<String>,
    /// The loopback ports to look on when there is no `url`.
    pub discover: Vec<u16>,
    /// Sets up the managed server without asking.
    pub yes: bool,
    /// What the managed server runs: a name from `backtrail model list`, or a GGUF file.
    pub managed: Option<String>,
    /// The llama-server to run, in place of the one on PATH.
    pub server: Option<PathBuf>,
    /// The llama.cpp release to install, as a URL of GitHub's API.
    pub release: String,
    /// Off, the model only chats.
    pub tools: bool,
    /// Whether the model is led step by step, in place of what its size suggests.
    pub small: Option<bool>,
    /// The most requests in one turn.
    pub max_steps: u32,
    /// The most tool calls in one turn.
    pub max_calls: u32,
    /// The most tokens in one turn, written or read without the server's cache.
    pub turn_tokens: Option<u64>,
    pub turn_seconds: Option<u32>,
    /// The context in tokens: for a server that does not tell, and for the managed one.
    pub window: Option<u64>,
    /// The most tokens in one reply.
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
    /// How long the server may load, be busy or stay silent.
    pub timeout_seconds: u64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub url: String,
    pub name: Option<String>,
    pub api_key: Option<String>,
    /// The variable that holds the key.
    pub api_key_env: Option<String>,
    pub window: Option<u64>,
}

impl ModelSettings {
    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.api_key.iter().chain(self.profiles.values().filter_map(|profile| profile.api_key.as_ref()))
    }

    /// With the profile that `name` names, if it names one, in place of the server. No key goes to another server.
    pub fn through_profile(&self) -> Self {
        let Some(profile) = self.name.as_ref().and_then(|name| self.profiles.get(name)) else {
            return self.clone();
        };
        let Profile { url, name, api_key, window, .. } = profile.clone();
        Self { url: Some(url), name, api_key, window, ..self.clone() }
    }
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            url: None,
            name: None,
            api_key: None,
            profiles: BTreeMap::new(),
            role: None,
            discover: vec![CHAT_PORT, EMBEDDING_PORT, 8080, 11434, 1234],
            yes: false,
            managed: None,
            server: None,
            release: "https://api.github.com/repos/ggml-org/llama.cpp/releases/tags/b9222".into(),
            tools: true,
            small: None,
            max_steps: 24,
            max_calls: 400,
            turn_tokens: None,
            turn_seconds: None,
            window: None,
            max_tokens: None,
            temperature: None,
            timeout_seconds: 600,
        }
    }
}
