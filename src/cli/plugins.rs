//! `backtrail plugins`, and the subcommands that other programs provide.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;

use super::{Exit, output};
use crate::config::Settings;
use crate::llm::programs::{folders_on_path, is_executable, on_path};
use crate::plugins::Plugins;
use crate::tools::signature;

const PREFIX: &str = "backtrail-";

#[derive(clap::Args)]
#[command(
    after_help = "A plugin is an MCP server under [plugins.NAME] in the config file, or an executable backtrail-NAME on PATH. The
exit status is 1 when a server does not start.

Example:
  backtrail plugins --json"
)]
pub struct Args {
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

pub async fn list(args: Args, settings: Settings, cli: &clap::Command) -> Result<Exit> {
    let plugins = Plugins::start(&settings.plugins).await;
    plugins.shut_down().await;
    let (mut servers, mut lines, commands) = (Vec::new(), Vec::new(), commands(cli));
    for plugin in &plugins.0 {
        let specs: Vec<_> = plugin.tools.iter().flatten().map(|(spec, _)| spec).collect();
        let problem = plugin.tools.as_ref().err();
        servers
            .push(json!({"name": plugin.name, "source": plugin.source(), "tools": specs, "error": problem}));
        lines.push(format!("{} (MCP server: {})", plugin.name, plugin.source()));
        lines.extend(problem.map(|problem| format!("  failed: {problem}")));
        lines.extend(specs.iter().map(|spec| format!("  {}  [{}]", signature(spec), spec.class)));
    }
    lines.extend(commands.iter().map(|(name, path)| format!("{name} (subcommand: {})", path.display())));
    if args.json {
        let commands: Vec<_> =
            commands.iter().map(|(name, path)| json!({"name": name, "path": path})).collect();
        output::json(&json!({"servers": servers, "commands": commands}))?;
    } else if lines.is_empty() {
        output::line(
            "No plugins. Name an MCP server under [plugins.NAME] in the config file, or put backtrail-NAME on PATH.",
        );
    } else {
        output::line(&lines.join("\n"));
    }
    Ok(Exit::found_if(plugins.0.iter().any(|plugin| plugin.tools.is_err())))
}

/// Becomes `backtrail-NAME` if the first argument names one. Returns only when it does not, or on a failure.
pub fn hand_over(arguments: &[OsString], cli: &clap::Command) -> Result<()> {
    let [_, name, rest @ ..] = arguments else { return Ok(()) };
    let program =
        name.to_str().filter(|name| is_free(name, cli)).and_then(|name| on_path(format!("{PREFIX}{name}")));
    let Some(program) = program else { return Ok(()) };
    let mut command = std::process::Command::new(&program);
    command.args(rest).envs(std::env::current_exe().map(|own| ("BACKTRAIL", own)));
    Err(command.exec()).with_context(|| format!("cannot run {}", program.display()))
}

/// A plugin cannot take the place of one of backtrail's own commands.
fn is_free(name: &str, cli: &clap::Command) -> bool {
    let is_word = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_word && name != "help" && cli.find_subcommand(name).is_none()
}

/// By name. The first on PATH counts.
fn commands(cli: &clap::Command) -> BTreeMap<String, PathBuf> {
    let entries = folders_on_path().into_iter().rev().flat_map(std::fs::read_dir).flatten().flatten();
    let command = |entry: std::fs::DirEntry| {
        let name = entry.file_name().to_str()?.strip_prefix(PREFIX)?.to_owned();
        (is_free(&name, cli) && is_executable(&entry.path())).then(|| (name, entry.path()))
    };
    entries.filter_map(command).collect()
}
