//! `backtrail run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::net::UnixListener;
use tokio::process::Command;
use tokio::time::timeout;

use super::{Experiment, conduct, seconds};
use crate::bridge::{Bridge, SOCKET_VARIABLE};
use crate::cli::subject::SubjectArgs;
use crate::cli::{Exit, output};
use crate::config::Settings;
use crate::gdb::private_folder;
use crate::llm::programs::{is_executable, on_path};
use crate::protocol::run::RunEvent;
use crate::reports::simulator_note;

const MODULE: &str = include_str!("../../../assets/python/backtrail.py");

#[derive(clap::Args)]
#[command(
    after_help = "A Python script can `import backtrail`. Any other calls `backtrail tool NAME ARGS_JSON`, which then reaches this
run. The exit status is 1 when the script's is not 0.

Examples:
  backtrail run harness.py --kernel fw.elf
  backtrail run ./check.sh fast --manifest writes.toml --remote board:3333 -- fw.elf"
)]
pub struct Args {
    /// An executable, or a Python file
    script: PathBuf,
    /// The script's own arguments
    #[arg(value_name = "ARGS")]
    arguments: Vec<OsString>,
    /// End the script after this long
    #[arg(long, value_name = "S", default_value = "3600", value_parser = seconds)]
    timeout: f64,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn run(args: Args, settings: Settings) -> Result<Exit> {
    let command = command_for(&args.script)?;
    let conducted = conduct("run", args.subject.subject(), settings, async |experiment| {
        supervise(command, &args, experiment).await
    });
    let (status, app) = conducted.await?;
    if let Some(simulator) = &app.bus.state().read().lab.simulator {
        output::warn(&simulator_note(simulator));
    }
    if !status.success() {
        output::warn(&format!("{} failed ({status}).", args.script.display()));
    }
    output::where_recorded(&app);
    Ok(Exit::found_if(!status.success()))
}

fn command_for(script: &Path) -> Result<Command> {
    let name = script.display();
    if !script.exists() && on_path(script).is_some() {
        return Ok(Command::new(script));
    }
    std::fs::metadata(script).with_context(|| format!("cannot read {name}"))?;
    let path = std::path::absolute(script)?;
    if is_executable(script) {
        return Ok(Command::new(path));
    }
    if script.extension().is_none_or(|extension| extension != "py") {
        bail!("{name} is not an executable file. Give it a #! line and run `chmod +x {name}`.");
    }
    let mut python = Command::new("python3");
    python.arg(path);
    Ok(python)
}

async fn supervise(mut command: Command, args: &Args, experiment: &Experiment<'_>) -> Result<ExitStatus> {
    let Experiment { app, scope } = experiment;
    app.load_subject(scope).await?;
    let folder = private_folder()?;
    let socket = folder.path().join("socket");
    let listener = UnixListener::bind(&socket).context("cannot make a socket for the script")?;
    std::fs::write(folder.path().join("backtrail.py"), MODULE)?;
    // The script finds this very backtrail, whatever is installed.
    std::os::unix::fs::symlink(std::env::current_exe()?, folder.path().join("backtrail"))?;
    for name in ["PYTHONPATH", "PATH"] {
        let usual = std::env::var_os(name).filter(|paths| !paths.is_empty());
        let paths =
            [folder.path().to_owned()].into_iter().chain(usual.iter().flat_map(std::env::split_paths));
        command.env(name, std::env::join_paths(paths)?);
    }
    command.args(&args.arguments).env(SOCKET_VARIABLE, &socket).env("BACKTRAIL_RECORDING", &app.dir);
    command.env_remove("BACKTRAIL_SESSION_DIR").kill_on_drop(true);
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {program}. Is it, or the program of its #! line, installed?"))?;

    let calls = scope.child();
    let bridge = Bridge { registry: app.registry.clone(), scope: calls.clone(), token: None };
    let accept = async {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(bridge.clone().serve(stream));
        }
    };
    let waited = tokio::select! {
        waited = scope.cancellable(timeout(Duration::from_secs_f64(args.timeout), child.wait())) => waited,
        () = accept => bail!("cannot accept the script's connection."),
    };
    calls.cancel.cancel();
    let Ok(Ok(status)) = waited else {
        if let Some(pid) = child.id() {
            app.services().targets.host().kill_tree(pid, false, scope).await;
        }
        let _ = child.kill().await;
        bail!("The script did not end in {} s, and was stopped. --timeout gives it longer.", args.timeout);
    };
    let status = status?;
    scope.emit(RunEvent::Note { text: format!("The script {} ended ({status}).", args.script.display()) });
    Ok(status)
}
