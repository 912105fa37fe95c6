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
    /// Taken without being named: the first of a purpose is its default, and the others its fallbacks.
    pub automatic: bool,
    pub(super) repository: &'static str,
    /// One GGUF file, or the files to convert.
    pub(super) files: &'static [&'static str],
    megabytes: u64,
    /// In tokens.
    pub(super) window: u64,
    /// In place of its own, which lacks tool calls.
    pub(super) template: Option<&'static str>,
    pub(super) flags: &'static [&'static str],
}

const TOOLS_TEMPLATE: &str = include_str!("../../../assets/models/tools-chatml.jinja");
/// A smaller model is fast enough with any build, and suffers too much from four bits a weight.
const HEAVY_MEGABYTES: u64 = 1000;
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
        template: None,
        flags: &["--temp", "0.6", "--top-k", "20", "--min-p", "0", "--n-predict", "8192"],
    },
    Weights {
        name: "SmolLM3-3B",
        purpose: Purpose::Chat,
        automatic: true,
        repository: "HuggingFaceTB/SmolLM3-3B",
        files: &[
            "config.json",
            "tokenizer.json",
            "tokenizer_config.json",
            "chat_template.jinja",
            "model-00001-of-00002.safetensors",
            "model-00002-of-00002.safetensors",
        ],
        megabytes: 6200,
        window: 16_384,
        template: Some(include_str!("../../../assets/models/smollm3.jinja")),
        flags: &["--temp", "0.6", "--top-p", "0.95", "--n-predict", "1200", "--reasoning-budget", "400"],
    },
    Weights {
        name: "SmolLM2-1.7B",
        purpose: Purpose::Chat,
        automatic: true,
        repository: "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        files: LLAMA_FILES,
        megabytes: 3400,
        window: 8192,
        template: Some(TOOLS_TEMPLATE),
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
        template: Some(TOOLS_TEMPLATE),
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
        template: None,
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
        template: None,
        flags: &[],
    },
];

impl Weights {
    /// Of the download.
    pub fn size(&self) -> String {
        download::size(self.megabytes * 1_000_000)
    }

    pub(super) fn is_heavy(&self) -> bool {
        self.megabytes >= HEAVY_MEGABYTES
    }

    /// It is there only once it is whole and checked.
    pub fn file(&self, settings: &Settings) -> PathBuf {
        settings.dirs.cache.join("models").join(format!("{}.gguf", self.name))
    }
}
