//! `[model]`: the chat server and the agent's budget.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    /// An OpenAI-compatible base URL.
    pub url: Option<String>,
    pub name: Option<String>,
    pub api_key: Option<String>,
    /// The loopback ports to look on when there is no `url`.
    pub discover: Vec<u16>,
    /// Sets up the managed server without asking.
    pub yes: bool,
    /// Off, the model only chats.
    pub tools: bool,
    /// The most requests in one turn.
    pub max_steps: u32,
    /// The context in tokens: for a server that does not tell, and for the managed one.
    pub window: Option<u64>,
    /// The most tokens in one reply.
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
    /// How long the server may load, be busy or stay silent.
    pub timeout_seconds: u64,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            url: None,
            name: None,
            api_key: None,
            discover: vec![53425, 8080, 11434, 1234],
            yes: false,
            tools: true,
            max_steps: 24,
            window: None,
            max_tokens: None,
            temperature: None,
            timeout_seconds: 600,
        }
    }
}
