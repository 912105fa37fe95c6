//! The models that backtrail knows how to get and run.

use std::path::PathBuf;

use super::download;
use crate::config::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Chat,
    Embedding,
}

pub struct Weights {
    pub name: &'static str,
    pub purpose: Purpose,
    /// Taken without being named: the first of a purpose is its default, and the second its fallback.
    pub automatic: bool,
    pub(super) repository: &'static str,
    /// One GGUF file, or the files to convert.
    pub(super) files: &'static [&'static str],
    megabytes: u64,
    /// In tokens.
    pub(super) window: u64,
    /// Its own template has no tool calls.
    pub(super) needs_template: bool,
    pub(super) flags: &'static [&'static str],
}

const LLAMA_FILES: &[&str] = &["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];
/// A model this small rambles when it is free to.
const TERSE: &[&str] =
    &["--temp", "0.2", "--n-predict", "320", "--dry-multiplier", "0.4", "--dry-allowed-length", "24"];

pub const CATALOG: &[Weights] = &[
    Weights {
        name: "Qwen3.5-4B",
        purpose: Purpose::Chat,
        automatic: true,
        repository: "unsloth/Qwen3.5-4B-GGUF",
        files: &["Qwen3.5-4B-Q4_K_M.gguf"],
        megabytes: 2700,
        window: 32_768,
        needs_template: false,
        flags: &["--temp", "0.6", "--top-k", "20", "--min-p", "0", "--n-predict", "8192"],
    },
    Weights {
        name: "SmolLM2-1.7B",
        purpose: Purpose::Chat,
        automatic: true,
        repository: "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        files: LLAMA_FILES,
        megabytes: 3400,
        window: 8192,
        needs_template: true,
        flags: TERSE,
    },
    Weights {
        name: "SmolLM2-135M",
        purpose: Purpose::Chat,
        automatic: false,
        repository: "HuggingFaceTB/SmolLM2-135M-Instruct",
        files: LLAMA_FILES,
        megabytes: 270,
        window: 8192,
        needs_template: true,
        flags: TERSE,
    },
    Weights {
        name: "nomic-embed-text-v1.5",
        purpose: Purpose::Embedding,
        automatic: true,
        repository: "nomic-ai/nomic-embed-text-v1.5-GGUF",
        files: &["nomic-embed-text-v1.5.Q8_0.gguf"],
        megabytes: 146,
        window: 2048,
        needs_template: false,
        flags: &[],
    },
    Weights {
        name: "all-MiniLM-L6-v2",
        purpose: Purpose::Embedding,
        automatic: true,
        repository: "sentence-transformers/all-MiniLM-L6-v2",
        files: &["config.json", "vocab.txt", "model.safetensors"],
        megabytes: 91,
        window: 512,
        needs_template: false,
        flags: &[],
    },
];

impl Weights {
    /// Of the download.
    pub fn size(&self) -> String {
        download::size(self.megabytes * 1_000_000)
    }

    /// It is there only once it is whole and checked.
    pub fn file(&self, settings: &Settings) -> PathBuf {
        settings.dirs.cache.join("models").join(format!("{}.gguf", self.name))
    }
}
