//! `backtrail profile`: records the subject, and shows or exports its profile.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::flame::Exports;
use super::options::seconds;
use super::subject::SubjectArgs;
use super::{Exit, ide, output};
use crate::app::{App, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::perf::{CallGraph, Loaded};
use crate::protocol::event::Actor;
use crate::protocol::subject::Subject;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail profile -- ./encoder input.y4m
  backtrail profile --target pi@board --name kiosk --duration 30
  backtrail profile --svg flame.svg --top 10 -- ./encoder input.y4m")]
pub struct ProfileArgs {
    /// End the program after this long; by default its first 10 s are measured, and it runs on
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<f64>,
    /// Samples a second; by default 499 with DWARF stacks, and else 999
    #[arg(long, value_name = "HZ")]
    frequency: Option<u32>,
    /// How to find the callers; dwarf by default, if the target's perf can
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<CallGraph>,
    /// Keep perf.data at this path on the target
    #[arg(long, value_name = "FILE")]
    output: Option<String>,
    /// Run perf, and so the program, as root
    #[arg(long)]
    sudo: bool,
    #[command(flatten)]
    exports: Exports,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn run(args: ProfileArgs, settings: Settings) -> Result<Exit> {
    let ProfileArgs { duration, frequency, call_graph, output, sudo, exports, subject } = args;
    let subject = subject
        .subject()
        .filter(|it| !matches!(it, Subject::Core { .. } | Subject::Remote { .. } | Subject::Kernel { .. }));
    let subject =
        subject.context("Name something that runs: `-- PROGRAM ARGS`, --pid N or --name PROCESS.")?;
    exports.check(&settings)?;
    let launch = Launch { layout: "profile", ..Launch::plain("profile", Some(subject)) };
    let mut arguments = json!({
        "duration": duration, "frequency": frequency, "call_graph": call_graph, "output": output,
        "sudo": sudo.then_some(true),
    });
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    if exports.is_empty() && ide::has_terminal() {
        return ide::open(settings, launch, async |app, mut scope| {
            scope.origin.actor = Actor::User;
            // The panes and the transcript show the outcome.
            app.registry.call("perf_record", arguments, &scope).await;
            Ok(())
        })
        .await;
    }
    let app = App::start(settings, launch)?;
    let printer = app.print_progress(Default::default());
    let outcome = record(&app, arguments, &app.scope(Actor::User)).await;
    app.shut_down().await;
    printer.finish().await;
    let (account, loaded) = outcome?;
    if exports.is_empty() {
        output::line(&account);
    } else {
        loaded.stored.notes.iter().for_each(|note| output::warn(note));
        exports.write(&loaded.profile, &loaded.stored.title)?;
    }
    output::where_recorded(&app);
    Ok(Exit::Success)
}

async fn record(app: &App, arguments: Value, scope: &Scope) -> Result<(String, Arc<Loaded>)> {
    let result = app.registry.call("perf_record", arguments, scope).await;
    ensure!(result.ok, result.text);
    Ok((result.text, app.services().profiler.current(None, scope).await?))
}
