//! `[target]`: where the program runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TargetSettings {
    /// `local`, `vm` or `[USER@]HOST[:PORT]`.
    pub host: String,
    pub identity: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    pub ssh_config: Option<PathBuf>,
    /// Variables for every command on the target.
    pub env: BTreeMap<String, String>,
    #[serde(skip)]
    pub start: Start,
}

/// How commands on the local target start, where that is not as backtrail itself did.
#[derive(Clone, Debug, Default)]
pub struct Start {
    pub folder: Option<PathBuf>,
    /// One without a value is unset.
    pub variables: BTreeMap<String, Option<String>>,
}

impl Default for TargetSettings {
    fn default() -> Self {
        Self {
            host: "local".into(),
            identity: None,
            known_hosts: None,
            ssh_config: None,
            start: Start::default(),
            env: BTreeMap::new(),
        }
    }
}
