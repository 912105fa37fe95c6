//! The command line: one file a command.

mod args;
mod ask;
mod cast;
mod demo;
mod descriptors;
mod doctor;
mod doubts;
mod exit;
mod experiment_options;
mod flame;
mod generate;
mod help;
mod ide;
mod knowledge_options;
mod lab;
mod line_editor;
mod mcp;
mod model;
mod options;
mod output;
mod plugins;
mod profile;
mod project;
mod prune;
mod rag;
mod recordings;
mod redirected;
mod repeat;
mod repl;
mod replay;
mod reports;
mod resume;
mod sessions;
mod share;
mod subject;
mod tool;
mod triage;
mod verify;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};

use crate::config::gate::Approve;
use args::{Cli, Subcommand};

use exit::Exit;

/// As much as the main thread has: the frames of an unoptimised build are large.
const STACK_BYTES: usize = 8 << 20;

/// Runs backtrail with the process's arguments.
pub fn main() -> ExitCode {
    let given: Vec<_> = std::env::args_os().collect();
    descriptors::withhold(&given);
    let command = help::arranged_if_asked(Cli::command(), &given);
    match plugins::hand_over(&given, &command).and_then(|()| run(command)) {
        Ok(_) if crate::app::stdout::is_lost() => ExitCode::from(2),
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => {
            output::warn(&format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn run(command: clap::Command) -> Result<Exit> {
    let matches = command.get_matches_from(share::arguments());
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()
        .context("cannot start the runtime")?;
    let outcome = runtime.block_on(dispatch(&matches));
    // A thread that is blocked on stdin must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_millis(50));
    outcome
}

async fn dispatch(matches: &ArgMatches) -> Result<Exit> {
    let cli = Cli::from_arg_matches(matches).unwrap_or_else(|error| error.exit());
    // These must work while the config file has a mistake, or is being written by them.
    let mut settings = match cli.command {
        Some(Subcommand::Completions(_) | Subcommand::Man(_) | Subcommand::ConfigExample(_)) => {
            Default::default()
        }
        _ => cli.options.settings()?,
    };
    let is_typed = |flag| matches.value_source(flag) == Some(ValueSource::CommandLine);
    settings.has_agreed =
        is_typed("yes") || (is_typed("approve") && settings.gate.approve == Some(Approve::All));
    if cli.command.is_some() && cli.ide.subject.subject().is_some() {
        anyhow::bail!("Put --pid, --name or --kernel after the command.");
    }
    match cli.command {
        Some(Subcommand::Demo(args)) => Box::pin(demo::run(args, settings)).await,
        Some(Subcommand::Ask(args)) => Box::pin(ask::run(args, settings)).await,
        Some(Subcommand::Repl(args)) => Box::pin(repl::run(args, settings)).await,
        Some(Subcommand::Doctor(_)) => Box::pin(doctor::run(settings)).await,
        Some(Subcommand::Triage(args)) => Box::pin(triage::run(args, settings)).await,
        Some(Subcommand::Tools(args)) => Box::pin(tool::list(args, settings)).await,
        Some(Subcommand::Tool(args)) => Box::pin(tool::call(args, settings)).await,
        Some(Subcommand::Profile(args)) => Box::pin(profile::run(args, settings)).await,
        Some(Subcommand::Flame(args)) => Box::pin(flame::run(args, settings)).await,
        Some(Subcommand::Mcp(args)) => Box::pin(mcp::run(args, settings)).await,
        Some(Subcommand::Rag(args)) => Box::pin(rag::run(args, settings)).await,
        Some(Subcommand::Model(command)) => Box::pin(model::run(command, settings)).await,
        Some(Subcommand::Replay(args)) => Box::pin(replay::run(args, settings)).await,
        Some(Subcommand::Resume(args)) => Box::pin(resume::run(args, settings)).await,
        Some(Subcommand::Sessions(command)) => Box::pin(sessions::run(command, &settings)).await,
        Some(Subcommand::Analyze(args)) => reports::analyze(&args, &settings),
        Some(Subcommand::Compare(args)) => reports::compare(&args, &settings),
        Some(Subcommand::Verify(args)) => Box::pin(verify::run(args, settings)).await,
        Some(Subcommand::Completions(args)) => Ok(generate::completions(&args, Cli::command())),
        Some(Subcommand::Man(_)) => generate::manual(Cli::command()),
        Some(Subcommand::ConfigExample(_)) => Ok(generate::config_example()),
        Some(Subcommand::Record(args)) => Box::pin(lab::record::run(args, settings)).await,
        Some(Subcommand::Probe(args)) => Box::pin(lab::probe::run(args, settings)).await,
        Some(Subcommand::Symbols(command)) => lab::symbols::run(command, &settings),
        Some(Subcommand::Inject(args)) => Box::pin(lab::inject::run(args, settings)).await,
        Some(Subcommand::Bridge(args)) => Box::pin(lab::bridge::run(args, settings)).await,
        Some(Subcommand::Run(args)) => Box::pin(lab::script::run(args, settings)).await,
        Some(Subcommand::Plugins(args)) => Box::pin(plugins::list(args, settings, &Cli::command())).await,
        None => Box::pin(ide::run(cli.ide, settings, &Cli::command())).await,
    }
}
