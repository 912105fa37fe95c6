//! Settings, one section a file. A flag beats a `BACKTRAIL_*` variable, which beats the config file.

pub mod gate;
pub mod gdb;
pub mod gdbmcp;
pub mod knowledge;
pub mod manifest;
pub mod model;
pub mod target;
pub mod toml_file;
pub mod ui;

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub target: target::TargetSettings,
    pub model: model::ModelSettings,
    pub knowledge: knowledge::KnowledgeSettings,
    pub gdb: gdb::GdbSettings,
    pub gate: gate::GateSettings,
    pub ui: ui::UiSettings,
    #[serde(skip)]
    pub dirs: Dirs,
    /// Where this run records, when the user named a folder.
    #[serde(skip)]
    pub session_dir: Option<PathBuf>,
    /// Where to serve this run's events.
    #[serde(skip)]
    pub share: Option<String>,
    /// By a flag or a variable, and not by default.
    #[serde(skip)]
    pub is_target_named: bool,
}

/// The user's home, and backtrail's own folder under each XDG base folder. They may not exist yet.
#[derive(Clone, Debug, Default)]
pub struct Dirs {
    pub home: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
    pub state: PathBuf,
}
