//! The options of every command, and how they merge with the environment and the config file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::builder::BoolishValueParser;
use etcetera::BaseStrategy;

use super::knowledge_options::{KnowledgeOptions, address};
use crate::app::files::read_toml;
use crate::config::gate::Approve;
use crate::config::gdb::Seconds;
use crate::config::model::CHAT_PORT;
use crate::config::{Dirs, Hints, Settings};

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// local, vm, or [USER@]HOST[:PORT] over SSH
    #[arg(long, global = true, env = "BACKTRAIL_TARGET")]
    target: Option<String>,
    /// SSH private key
    #[arg(long, global = true, env = "BACKTRAIL_IDENTITY", value_name = "FILE")]
    identity: Option<PathBuf>,
    /// In place of ~/.ssh/known_hosts
    #[arg(long, global = true, env = "BACKTRAIL_KNOWN_HOSTS", value_name = "FILE")]
    known_hosts: Option<PathBuf>,
    /// In place of ~/.ssh/config
    #[arg(long, global = true, env = "BACKTRAIL_SSH_CONFIG", value_name = "FILE")]
    ssh_config: Option<PathBuf>,

    /// An OpenAI-compatible server, such as http://127.0.0.1:53425/v1. Its key goes in BACKTRAIL_API_KEY
    #[arg(long, global = true, env = "BACKTRAIL_MODEL_URL", value_name = "URL")]
    model_url: Option<String>,
    /// The model to ask for, or a profile from the config file
    #[arg(long, global = true, env = "BACKTRAIL_MODEL", value_name = "NAME")]
    model: Option<String>,
    /// The chat server's host, in place of --model-url
    #[arg(long, global = true, value_name = "HOST")]
    llama_host: Option<String>,
    /// The chat server's port, in place of --model-url
    #[arg(long, global = true, value_name = "PORT")]
    llama_port: Option<u16>,
    /// triage, hypothesis, reverse-engineering, portability, injection, verification, or a file
    #[arg(long, global = true, env = "BACKTRAIL_ROLE", value_name = "ROLE")]
    role: Option<String>,
    /// Chat only: give the model no tools
    #[arg(long, global = true)]
    no_tools: bool,
    /// The most model requests in one turn
    #[arg(long, global = true, env = "BACKTRAIL_MAX_STEPS", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    max_steps: Option<u32>,
    /// Set up a managed model server without asking, when none is found
    #[arg(long, short, global = true, env = "BACKTRAIL_YES", value_parser = BoolishValueParser::new())]
    yes: bool,
    #[command(flatten)]
    knowledge: KnowledgeOptions,

    /// What the agent or a client may do
    #[arg(long, global = true, env = "BACKTRAIL_APPROVE", value_name = "POLICY")]
    approve: Option<Approve>,
    /// Writes that are granted ahead of time
    #[arg(long, global = true, env = "BACKTRAIL_MANIFEST", value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Record in this folder, not in a new one under the XDG data folder
    #[arg(long, global = true, env = "BACKTRAIL_SESSION_DIR", value_name = "DIR")]
    session_dir: Option<PathBuf>,
    /// Replace a file that is there and is not of the kind being written
    #[arg(long, global = true)]
    force: bool,
    /// Do not mask the passwords and tokens in the program's arguments and variables
    #[arg(long, global = true)]
    show_secrets: bool,
    /// Let others follow this run with `backtrail replay URL`; on a free loopback port by default
    #[arg(long, global = true, value_name = "HOST:PORT", require_equals = true)]
    #[arg(num_args = 0..=1, default_missing_value = "0")]
    share: Option<String>,

    /// The shell command that builds the program on the target, where backtrail cannot tell
    #[arg(long, global = true, env = "BACKTRAIL_BUILD", value_name = "COMMAND")]
    build: Option<String>,
    /// Other arguments, with which the program works. May be repeated
    #[arg(long, global = true, value_name = "ARGS", allow_hyphen_values = true)]
    passing: Vec<String>,
    /// A file on the target with the output of a right run
    #[arg(long, global = true, value_name = "FILE")]
    expect: Option<String>,
    /// A git commit at which it worked
    #[arg(long, global = true, value_name = "REV")]
    good: Option<String>,
    /// Run it up to N times, until it fails
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeat: Option<u32>,
    /// The gdb to run
    #[arg(long, global = true, env = "BACKTRAIL_GDB_PATH", value_name = "FILE")]
    gdb_path: Option<String>,
    /// The target's libraries on this machine, for a cross-built program
    #[arg(long, global = true, env = "BACKTRAIL_SYSROOT", value_name = "DIR")]
    sysroot: Option<PathBuf>,
    /// Look for source that was built in FROM under TO. May be repeated
    #[arg(long, global = true, env = "BACKTRAIL_SOURCE_MAP", value_name = "FROM=TO", value_parser = from_to)]
    source_map: Vec<(String, String)>,

    #[command(flatten)]
    experiments: super::experiment_options::ExperimentOptions,

    /// In place of config.toml in the XDG config folder
    #[arg(long, global = true, env = "BACKTRAIL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A built-in theme, or a file
    #[arg(long, global = true, env = "BACKTRAIL_THEME", value_name = "NAME")]
    theme: Option<String>,
    /// A built-in keymap, or a file
    #[arg(long, global = true, env = "BACKTRAIL_KEYMAP", value_name = "NAME")]
    keymap: Option<String>,
}

impl Options {
    pub fn settings(self) -> Result<Settings> {
        let dirs = dirs()?;
        let usual = Some(dirs.config.join("config.toml")).filter(|path| path.exists());
        let mut settings = match self.config.as_ref().or(usual.as_ref()) {
            Some(path) => read_config(path)?,
            None => Settings::default(),
        };
        settings.ui.file = self.config.clone().or(usual);
        settings.dirs = dirs;
        apply_variables(&mut settings)?;
        self.knowledge.apply(&mut settings)?;
        self.experiments.apply(&mut settings);
        self.apply(&mut settings);
        Ok(settings)
    }

    fn apply(self, settings: &mut Settings) {
        let llama_url = self.llama_url();
        settings.is_target_named = self.target.is_some();
        let Settings { target, model, gdb, gate, ui, .. } = settings;
        if let Some(host) = self.target {
            target.host = host;
        }
        prefer(self.identity, &mut target.identity);
        prefer(self.known_hosts, &mut target.known_hosts);
        prefer(self.ssh_config, &mut target.ssh_config);
        let url = llama_url.or(self.model_url);
        // A profile that the file chose must not beat a flag.
        model.name.take_if(|name| url.is_some() && model.profiles.contains_key(name));
        prefer(url, &mut model.url);
        prefer(self.model, &mut model.name);
        prefer(self.role, &mut model.role);
        model.max_steps = self.max_steps.unwrap_or(model.max_steps);
        model.tools &= !self.no_tools;
        model.yes |= self.yes;
        prefer(self.approve, &mut gate.approve);
        prefer(self.manifest, &mut gate.manifest);
        prefer(self.gdb_path, &mut gdb.path);
        prefer(self.sysroot, &mut gdb.sysroot);
        gdb.source_map.extend(self.source_map);
        prefer(self.theme, &mut ui.theme);
        prefer(self.keymap, &mut ui.keymap);
        settings.session_dir = self.session_dir;
        settings.share = self.share;
        settings.build = self.build.filter(|command| !command.trim().is_empty());
        settings.hints =
            Hints { passing: self.passing, expect: self.expect, good: self.good, repeat: self.repeat };
        settings.force = self.force;
        settings.shows_secrets = self.show_secrets;
    }

    fn llama_url(&self) -> Option<String> {
        if self.llama_host.is_none() && self.llama_port.is_none() {
            return None;
        }
        let port = self.llama_port.unwrap_or(CHAT_PORT);
        Some(format!("http://{}/v1", address(self.llama_host.as_deref(), port.into())))
    }
}

fn prefer<T>(given: Option<T>, setting: &mut Option<T>) {
    if given.is_some() {
        *setting = given;
    }
}

/// For each flag that takes a time. It keeps out `inf` and `nan`, which JSON would turn into no value.
pub(super) fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.trim_end_matches('s').parse::<f64>().ok().filter(|it| Seconds::try_from(*it).is_ok());
    seconds.ok_or_else(|| "give a time over 0 seconds and at most 86400, such as 2 or 0.5".into())
}

fn pair(text: &str, form: &str) -> Result<(String, String), String> {
    let split = text.split_once('=').filter(|(name, _)| !name.is_empty());
    split.map(|(name, value)| (name.into(), value.into())).ok_or_else(|| format!("`{text}` is not {form}"))
}

fn from_to(text: &str) -> Result<(String, String), String> {
    pair(text, "FROM=TO")
}

fn dirs() -> Result<Dirs> {
    let base = etcetera::choose_base_strategy().context("cannot find your home folder. Set HOME")?;
    Ok(Dirs {
        home: base.home_dir().into(),
        work: std::env::current_dir().unwrap_or_default(),
        config: base.config_dir().join("backtrail"),
        data: base.data_dir().join("backtrail"),
        cache: base.cache_dir().join("backtrail"),
        state: base.state_dir().unwrap_or_else(|| base.data_dir()).join("backtrail"),
    })
}

fn read_config(path: &Path) -> Result<Settings> {
    let file = read_toml(path)?;
    // No TOML file starts with a brace.
    if file.text().trim_start().starts_with('{') {
        return Ok(crate::config::gdbmcp::parse(&path.display().to_string(), file.text())?);
    }
    Ok(file.parse()?)
}

/// The variables that have no flag.
fn apply_variables(settings: &mut Settings) -> Result<()> {
    let variable = |name| std::env::var(name).ok();
    prefer(variable("BACKTRAIL_API_KEY").filter(|key| !key.is_empty()), &mut settings.model.api_key);
    for profile in settings.model.profiles.values_mut() {
        prefer(profile.api_key_env.as_ref().and_then(|name| std::env::var(name).ok()), &mut profile.api_key);
    }
    if let Some(ports) = variable("BACKTRAIL_DISCOVER") {
        let ports = ports.split([',', ' ']).filter(|port| !port.is_empty()).map(|port| {
            port.parse()
                .map_err(|_| anyhow!("BACKTRAIL_DISCOVER: `{port}` is not a port. Write it as 8080,1234."))
        });
        settings.model.discover = ports.collect::<Result<_>>()?;
    }
    for name in ["LLAMA_DEBUGGER_REMOTE_ENV", "BACKTRAIL_REMOTE_ENV"] {
        for entry in variable(name).unwrap_or_default().split(',').filter(|entry| !entry.trim().is_empty()) {
            match pair(entry.trim_start(), "NAME=VALUE") {
                Ok((key, value)) => drop(settings.target.env.insert(key, value)),
                Err(problem) => bail!("{name}: {problem}. Write it as K=V,K=V."),
            }
        }
    }
    Ok(())
}
