//! Events of profiling. A profile itself is a blob, so that a replay can explore it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::debug::SourceText;
use super::payload::BlobId;
use super::tagged::tagged;

tagged!(
    #[serde(tag = "type")]
    pub enum PerfEvent {
        /// `title` is being recorded or read. Until that ends, no older profile is the current one.
        #[serde(rename = "perf.recording")]
        Recording { title: String },
        #[serde(rename = "perf.failed")]
        Failed { reason: String },
        /// The profile to show, compared with `baseline` if there is one.
        #[serde(rename = "perf.profile")]
        Shown { profile: StoredProfile, baseline: Option<StoredProfile> },
    }
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredProfile {
    /// The command that was recorded, or the file that was opened.
    pub title: String,
    /// A `profile::Profile` as JSON.
    pub blob: BlobId,
    /// What limits the profile, each with its remedy.
    pub notes: Vec<String>,
    /// The files that its lines name.
    pub sources: BTreeMap<String, SourceText>,
}
