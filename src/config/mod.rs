//! Settings, one section a file. A flag beats a `BACKTRAIL_*` variable, which beats the config file.

pub mod containment;
pub mod experiments;
pub mod gate;
pub mod gdb;
pub mod gdbmcp;
pub mod knowledge;
pub mod mailbox;
pub mod manifest;
pub mod model;
pub mod plugins;
pub mod target;
pub mod toml_file;
pub mod ui;

use std::path::PathBuf;

use serde::Deserialize;

pub const EXAMPLE: &str = include_str!("../../assets/config.toml");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub target: target::TargetSettings,
    pub model: model::ModelSettings,
    pub knowledge: knowledge::KnowledgeSettings,
    pub gdb: gdb::GdbSettings,
    pub gate: gate::GateSettings,
    pub containment: containment::ContainmentSettings,
    pub experiments: experiments::ExperimentSettings,
    pub plugins: std::collections::BTreeMap<plugins::PluginName, plugins::PluginSettings>,
    pub ui: ui::UiSettings,
    #[serde(skip)]
    pub dirs: Dirs,
    /// Where this run records, when the user named a folder.
    #[serde(skip)]
    pub session_dir: Option<PathBuf>,
    /// The shell command that builds the program, when the user named one.
    #[serde(skip)]
    pub build: Option<String>,
    /// What the user has said of the failure.
    #[serde(skip)]
    pub hints: Hints,
    /// Where to serve this run's events.
    #[serde(skip)]
    pub share: Option<String>,
    /// The program's secrets are not masked.
    #[serde(skip)]
    pub shows_secrets: bool,
    /// A file of another kind may be replaced.
    #[serde(skip)]
    pub force: bool,
    /// By a flag. A variable or a config file was set before the question was known, and cannot answer it.
    #[serde(skip)]
    pub has_agreed: bool,
    /// By a flag or a variable, and not by default.
    #[serde(skip)]
    pub is_target_named: bool,
}

/// The options of the same names.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub passing: Vec<String>,
    pub expect: Option<String>,
    pub good: Option<String>,
    pub repeat: Option<u32>,
}

/// The user's home, and backtrail's own folder under each XDG base folder. They may not exist yet.
#[derive(Clone, Debug, Default)]
pub struct Dirs {
    pub home: PathBuf,
    /// The folder that backtrail was started in.
    pub work: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
    pub state: PathBuf,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// serde lists a table's fields when it meets an unknown one.
    fn missing(path: &str, table: &toml::Table) -> Vec<String> {
        let probe = format!("{path}no_such_setting = 1");
        let refusal = toml::from_str::<Settings>(&probe).err().map(|it| it.message().to_owned());
        let expected = refusal.as_deref().and_then(|it| it.strip_prefix("unknown field `no_such_setting`"));
        let fields = expected.unwrap_or_default().split('`').skip(1).step_by(2);
        let lacking =
            fields.filter(|field| !table.contains_key(*field)).map(|field| format!("{path}{field}"));
        // The parts of a layout exclude each other, and so do a plugin's.
        let tables = table.iter().filter(|(name, _)| !["layouts", "plugins"].contains(&name.as_str()));
        let tables = tables.filter_map(|(name, value)| Some((name, value.as_table()?)));
        lacking.chain(tables.flat_map(|(name, inner)| missing(&format!("{path}{name}."), inner))).collect()
    }

    #[test]
    fn the_example_changes_nothing_and_holds_every_setting() {
        let as_it_is: Settings = toml::from_str(EXAMPLE).unwrap();
        assert_eq!(format!("{as_it_is:?}"), format!("{:?}", Settings::default()));
        let switch_on =
            |line: &'static str| line.strip_prefix('#').filter(|it| !it.starts_with(' ')).unwrap_or(line);
        let all_set = EXAMPLE.lines().map(switch_on).collect::<Vec<_>>().join("\n");
        toml::from_str::<Settings>(&all_set).unwrap();
        let mut table: toml::Table = all_set.parse().unwrap();
        assert_eq!(missing("", &table), [""; 0], "add these to assets/config.toml");
        table["gdb"]["timeouts"].as_table_mut().unwrap().remove("run_seconds");
        assert_eq!(missing("", &table), ["gdb.timeouts.run_seconds"]);
    }
}
