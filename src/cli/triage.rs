//! `backtrail triage`.

use std::os::unix::fs::FileTypeExt;

use anyhow::{Result, ensure};
use serde_json::json;

use super::options::seconds;
use super::subject::SubjectArgs;
use super::{Exit, output};
use crate::app::{App, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::protocol::event::Actor;
use crate::protocol::subject::Subject;
use crate::protocol::tool::ToolResult;
use crate::tools::Triage;
use crate::triage::{Input, Stdin};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 for a healthy program, 1 for a fault, 2 when it could not be looked at.

Examples:
  backtrail triage --origin -- ./parser config.ini
  backtrail triage --origin -- ctest --test-dir build
  backtrail triage --origin --expect right.txt -- ./report data.csv
  backtrail triage -- ./filter < input.txt
  backtrail triage --pid 4242
  backtrail triage --target pi@board --service sensord"
)]
pub struct Args {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Seconds until the program counts as hung, and is ended [default: a slow program is left to finish]
    #[arg(long, value_name = "S", value_parser = seconds)]
    timeout: Option<f64>,
    /// Run the program again, contained, to find the cause
    #[arg(long)]
    origin: bool,
    /// Seconds for the whole search for a cause [default: 60]
    #[arg(long, value_name = "S", value_parser = seconds)]
    budget: Option<f64>,
    /// Of several tests that fail, explain this one
    #[arg(long, value_name = "NAME")]
    test: Option<String>,
    /// Wait for the next crash of this systemd unit
    #[arg(long, value_name = "UNIT", conflicts_with_all = ["pid", "name", "core", "remote", "program", "cwd", "env", "stdin"])]
    service: Option<String>,
    /// Run nothing: find the subject's newest core, or its kill by the OOM killer
    #[arg(long, conflicts_with_all = ["service", "core", "remote"])]
    last_crash: bool,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn run(args: Args, settings: Settings) -> Result<Exit> {
    let subject = args.subject.subject();
    ensure!(
        subject.is_some() || args.service.is_some(),
        "Name what to look at: `-- PROGRAM ARGS…`, --pid, --name, `--core FILE -- PROGRAM` or --service."
    );
    let reads_ours =
        matches!(&subject, Some(Subject::Program(run)) if run.stdin.is_none()) && !args.last_crash;
    let app = App::start(settings, Launch { layout: "trail", ..Launch::plain("triage", subject) })?;
    let printer = app.print_progress(Default::default());
    let call = Triage {
        origin: args.origin.then_some(true),
        timeout: args.timeout,
        budget: args.budget,
        test: args.test,
        service: args.service,
        last_crash: args.last_crash.then_some(true),
        private: Some(true),
        ..Triage::default()
    };
    let result = call_with_input(&app, call, reads_ours, &app.scope(Actor::User)).await;
    app.shut_down().await;
    printer.finish().await;
    let ToolResult { ok, text, mut data } = result?;
    // A search that was interrupted still has its report.
    ensure!(ok || data["kind"].is_string(), "{text}");
    data["session"] = json!(app.dir);
    if args.json {
        output::json(&data)?;
    } else {
        output::line(&text);
    }
    ensure!(ok, "Interrupted.");
    Ok(Exit::found_if(data["kind"] != "none"))
}

async fn call_with_input(app: &App, mut call: Triage, reads_ours: bool, scope: &Scope) -> Result<ToolResult> {
    let kind = std::fs::metadata("/dev/stdin").map(|about| about.file_type());
    let is_file = kind.as_ref().is_ok_and(|kind| kind.is_file());
    // A terminal and /dev/null are both character devices.
    let has_data = !kind.is_ok_and(|kind| kind.is_char_device());
    let mut input = None;
    if reads_ours && has_data {
        let target = app.services().targets.current();
        match Input::of_stream(&target, Box::new(tokio::io::stdin()), is_file, scope).await? {
            Stdin::Text(text) => call.stdin = Some(text).filter(|text| !text.is_empty()),
            Stdin::Stored(stored) => call.stdin_file = Some(input.insert(stored).path()),
        }
    }
    let result = app.registry.call("triage", json!(call), scope).await;
    if let Some(input) = input {
        input.remove().await;
    }
    Ok(result)
}
