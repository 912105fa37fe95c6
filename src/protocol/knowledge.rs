//! Events of the knowledge store.

use serde::{Deserialize, Serialize};

use super::payload::BlobId;
use super::tagged::tagged;

tagged!(
    #[serde(tag = "type")]
    pub enum KnowledgeEvent {
        #[serde(rename = "rag.searched")]
        Searched(Search),
        /// What the store holds now.
        #[serde(rename = "rag.store")]
        Store(StoreInfo),
        /// The user put this hit into the conversation.
        #[serde(rename = "rag.pinned")]
        Pinned { hit: Hit },
    }
);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    pub query: String,
    pub hits: Vec<Hit>,
    /// Why it could not search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why only keywords were used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// In the store, without the wait for the query's vector.
    pub micros: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hit {
    /// From 0 to 1. Only the definition of a name in the query has 1.
    pub score: f64,
    pub path: String,
    pub heading: String,
    pub text: String,
    pub source: String,
    pub kind: Kind,
    pub line: u32,
    pub end_line: u32,
    /// The chunk's, in the store.
    pub id: i64,
    /// The whole file, in the recording.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<BlobId>,
}

impl Hit {
    /// Such as `src/a.c:10-24`. A log's line has no number.
    pub fn place(&self) -> String {
        match self.line {
            0 => self.path.clone(),
            line => format!("{}:{line}-{}", self.path, self.end_line),
        }
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Doc,
    Code,
    #[default]
    Text,
    Log,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Doc => "doc",
            Self::Code => "code",
            Self::Text => "text",
            Self::Log => "log",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoreInfo {
    pub path: String,
    pub format: String,
    pub bytes: u64,
    /// The embedding model, once there are vectors.
    pub model: Option<String>,
    pub dimension: Option<usize>,
    pub chunks: u64,
    /// The chunks that have a vector.
    pub vectors: u64,
    pub sources: Vec<SourceInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceInfo {
    pub name: String,
    pub location: String,
    pub commit: Option<String>,
    pub files: u64,
    pub chunks: u64,
    pub is_log: bool,
    /// Whether this run follows it.
    pub following: bool,
    /// When its last build ended. `None` while the first one is unfinished.
    pub updated: Option<String>,
}

impl std::fmt::Display for StoreInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(f, "Store: {} ({}, {:.1} MB)", self.path, self.format, self.bytes as f64 / 1e6)?;
        match self.model.as_ref().zip(self.dimension) {
            Some((model, dimension)) => write!(
                f,
                "Vectors: {} of {} chunks, from {model} ({dimension} dimensions)",
                self.vectors, self.chunks
            )?,
            None => write!(f, "Vectors: none, so only keywords are searched")?,
        }
        self.sources.iter().try_for_each(|source| write!(f, "\nSource {}: {source}", source.name))
    }
}

impl std::fmt::Display for SourceInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.is_log {
            true => write!(f, "{} distinct lines from {}", self.chunks, self.location)?,
            false => write!(f, "{} chunks in {} files from {}", self.chunks, self.files, self.location)?,
        }
        self.commit.iter().try_for_each(|commit| write!(f, " at commit {commit}"))?;
        match &self.updated {
            _ if self.following => write!(f, ", being followed"),
            Some(time) => write!(f, ", updated {time}"),
            None => write!(f, ", unfinished"),
        }
    }
}
