//! `[gdb]`: the debugger.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GdbSettings {
    pub path: Option<String>,
    pub transport: Transport,
    /// The target's libraries on the host, for a cross-built program.
    pub sysroot: Option<PathBuf>,
    /// From a folder in the debug info to the folder that has the source now.
    pub source_map: BTreeMap<String, String>,
    pub stop_signals: StopSignals,
    /// Whether gdb debugs the children that a program forks, too.
    pub follow_forks: bool,
    /// Whether to use the servers in `DEBUGINFOD_URLS`.
    pub debuginfod: bool,
    pub timeouts: Timeouts,
    pub output: Output,
    /// Nobody will type in gdb's console.
    #[serde(skip)]
    pub is_unattended: bool,
}

impl Default for GdbSettings {
    fn default() -> Self {
        Self {
            path: None,
            transport: Transport::default(),
            sysroot: None,
            source_map: BTreeMap::new(),
            stop_signals: StopSignals::default(),
            follow_forks: true,
            debuginfod: true,
            timeouts: Timeouts::default(),
            output: Output::default(),
            is_unattended: false,
        }
    }
}

/// The signals that stop the program even if it handles or ignores them, by gdb's names.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct StopSignals(Vec<String>);

impl StopSignals {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

impl Default for StopSignals {
    fn default() -> Self {
        Self(
            ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGSYS", "SIGINT"].map(String::from).into(),
        )
    }
}

impl TryFrom<Vec<String>> for StopSignals {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        let is_known = |name: &str| {
            let is_real_time = (32..=64).any(|number| name == format!("SIG{number}"));
            // gdb has no name for that one.
            is_real_time || name.parse::<nix::sys::signal::Signal>().is_ok() && name != "SIGSTKFLT"
        };
        match names.iter().find(|name| !is_known(name)) {
            Some(name) => Err(format!(
                "`{name}` is no signal. Write names such as SIGUSR1, and SIG34 to SIG64 for the real-time ones"
            )),
            None => Ok(Self(names)),
        }
    }
}

/// Of `evaluate`, `map_get` and `enumerate`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub default_format: Format,
    pub max_depth: u32,
    pub max_children: u32,
    /// The most bytes of a string that are shown.
    pub string_truncate: u32,
}

impl Default for Output {
    fn default() -> Self {
        Self { default_format: Format::Text, max_depth: 4, max_children: 100, string_truncate: 1024 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    /// The first of the others that the target has the parts for.
    #[default]
    Auto,
    Tmux,
    Plain,
    Gdbserver,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// Starting gdb, loading a program, attaching, opening a core.
    pub attach_seconds: Seconds,
    /// An expression that calls a function of the program.
    pub call_seconds: Seconds,
    /// Any other gdb command.
    pub eval_seconds: Seconds,
    /// How long a tool waits for the program to stop.
    pub run_seconds: Seconds,
    /// How long gdb waits on the target for a dropped link to come back.
    pub grace_seconds: Seconds,
}

impl Default for Timeouts {
    fn default() -> Self {
        let seconds = |count| Seconds(Duration::from_secs(count));
        Self {
            attach_seconds: seconds(120),
            call_seconds: seconds(5),
            eval_seconds: seconds(30),
            run_seconds: seconds(20),
            grace_seconds: seconds(120),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        match seconds > 0.0 && seconds <= 86_400.0 {
            true => Ok(Self(Duration::from_secs_f64(seconds))),
            false => Err(format!("a time-out must be over 0 and at most 86400 seconds, not {seconds}")),
        }
    }
}

impl GdbSettings {
    /// Where the file that the debug info calls `path` is now. The longest folder that matches decides.
    pub fn mapped_source(&self, path: &str) -> String {
        let mapped = self.source_map.iter().rev().find_map(|(from, to)| {
            let rest = path.strip_prefix(from.trim_end_matches('/')).filter(|rest| rest.starts_with('/'))?;
            Some(format!("{}{rest}", to.trim_end_matches('/')))
        });
        mapped.unwrap_or_else(|| path.into())
    }

    /// What the debug info calls the file that is now at `path`.
    pub fn unmapped_source(&self, path: &str) -> String {
        let source_map = self.source_map.iter().map(|(from, to)| (to.clone(), from.clone())).collect();
        Self { source_map, ..Self::default() }.mapped_source(path)
    }
}
