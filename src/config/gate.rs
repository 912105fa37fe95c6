//! `[gate]`: what the agent or a client may do.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GateSettings {
    /// When unset, each command has its own default.
    pub approve: Option<Approve>,
    pub manifest: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Approve {
    /// Ask before each write.
    Ask,
    /// Allow every write.
    All,
    /// Refuse every write that no manifest grants.
    ReadOnly,
}
