//! The command line: one file a command.

mod args;
mod ask;
mod demo;
mod doctor;
mod flame;
mod ide;
mod line_editor;
mod mcp;
mod model;
mod options;
mod output;
mod repl;
mod subject;
mod tool;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;

use args::{Cli, Subcommand};

/// How a command that did its job ends. An error ends with status 2.
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Success = 0,
    /// It found a fault or a difference, or a tool failed.
    Found = 1,
}

impl Exit {
    fn found_if(found: bool) -> Self {
        if found { Self::Found } else { Self::Success }
    }
}

/// Runs backtrail with the process's arguments.
pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            output::warn(&format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn run(cli: Cli) -> Result<Exit> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start the runtime")?;
    let outcome = runtime.block_on(dispatch(cli));
    // A thread that is blocked on stdin must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_millis(50));
    outcome
}

async fn dispatch(cli: Cli) -> Result<Exit> {
    let settings = cli.options.settings()?;
    if cli.command.is_some() && cli.ide.subject.subject().is_some() {
        anyhow::bail!("Put --pid or --name after the command.");
    }
    match cli.command {
        Some(Subcommand::Demo(_)) => demo::run(settings).await,
        Some(Subcommand::Ask(args)) => ask::run(args, settings).await,
        Some(Subcommand::Repl(args)) => repl::run(args, settings).await,
        Some(Subcommand::Doctor(_)) => doctor::run(settings).await,
        Some(Subcommand::Tools(args)) => tool::list(&args),
        Some(Subcommand::Tool(args)) => tool::call(args, settings).await,
        Some(Subcommand::Flame(args)) => flame::run(args, settings).await,
        Some(Subcommand::Mcp(args)) => mcp::run(args, settings).await,
        Some(Subcommand::Model(command)) => model::run(command, settings).await,
        None => ide::run(cli.ide, settings).await,
    }
}
