//! `[knowledge]`: the store of docs, source and logs, and its embedding server.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KnowledgeSettings {
    /// The store. By default `knowledge.db` in the data folder.
    pub db: Option<PathBuf>,
    /// An OpenAI-compatible base URL.
    pub embed_url: Option<String>,
    pub embed_model: Option<String>,
    pub embed_api_key: Option<String>,
    /// By default the model's name decides.
    pub embed_family: Option<Family>,
    /// What the managed embedding server runs: a name from `backtrail model list`, or a GGUF file.
    pub managed: Option<String>,
    /// The most characters of one hit that the model gets.
    pub text_chars: usize,
    /// The most tokens of one search's hits.
    pub budget_tokens: usize,
    /// The most distinct lines that are kept of one followed log.
    pub log_lines: usize,
}

impl Default for KnowledgeSettings {
    fn default() -> Self {
        Self {
            db: None,
            embed_url: None,
            embed_model: None,
            embed_api_key: None,
            embed_family: None,
            managed: None,
            text_chars: 1200,
            budget_tokens: 1200,
            log_lines: 20_000,
        }
    }
}

/// Which prefixes an embedding model was trained with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    /// `search_document:` and `search_query:`
    Nomic,
    /// `passage:` and `query:`
    E5,
    /// None
    Generic,
}
