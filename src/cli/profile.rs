//! `backtrail profile`: records the subject, and shows or exports its profile.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::flame::Exports;
use super::options::seconds;
use super::redirected::{self, Redirected};
use super::subject::SubjectArgs;
use super::{Exit, ide, output};
use crate::app::{App, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::perf::{CallGraph, Clock, Loaded};
use crate::protocol::event::Actor;
use crate::protocol::invocation::OWN_INPUT;
use crate::protocol::subject::Subject;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail profile -- ./encoder input.y4m
  backtrail profile --clock wall -- ./importer < rows.csv
  backtrail profile --target pi@board --name kiosk --duration 30
  backtrail profile --svg flame.svg --top 10 -- ./encoder input.y4m")]
pub struct ProfileArgs {
    /// End the program after this long; by default its first 10 s are measured, and it runs on
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Option<f64>,
    /// cpu by default; wall also shows locks, I/O and sleep, and needs no perf; auto picks wall if it mostly waits
    #[arg(long)]
    clock: Option<Clock>,
    /// Samples a second; by default 499 with DWARF stacks, 99 by the wall clock, and else 999
    #[arg(long, value_name = "HZ")]
    frequency: Option<u32>,
    /// How to find the callers; dwarf by default, if the target's perf can
    #[arg(long, value_name = "METHOD")]
    call_graph: Option<CallGraph>,
    /// Keep the recording at this path on the target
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
    let ProfileArgs { duration, clock, frequency, call_graph, output, sudo, exports, subject } = args;
    let subject = subject
        .subject()
        .filter(|it| !matches!(it, Subject::Core { .. } | Subject::Remote { .. } | Subject::Kernel { .. }));
    let mut subject =
        Some(subject.context("Name something that runs: `-- PROGRAM ARGS`, --pid N or --name PROCESS.")?);
    exports.check(&settings)?;
    let mut redirected = None;
    let is_empty = std::fs::canonicalize(OWN_INPUT).is_ok_and(|path| path == Path::new("/dev/null"));
    if redirected::is_for(subject.as_ref()) && !is_empty {
        redirected = Redirected::take(&mut subject, &settings)?;
        if exports.is_empty() && std::io::stdout().is_terminal() {
            // Without a terminal to read keys from, the account is printed.
            let _ = redirected::read_the_terminal();
        }
    }
    let input = &mut None;
    let launch = Launch { layout: "profile", ..Launch::plain("profile", subject) };
    let mut arguments = json!({
        "duration": duration, "clock": clock, "frequency": frequency, "call_graph": call_graph,
        "output": output, "sudo": sudo.then_some(true),
    });
    if let Some(fields) = arguments.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    if exports.is_empty() && ide::has_terminal() {
        return ide::open(settings, launch, async move |app, mut scope| {
            if let Some(redirected) = redirected {
                *input = Some(redirected.store(&app, &scope).await?);
            }
            scope.origin.actor = Actor::User;
            // The panes and the transcript show the outcome.
            app.registry.call("perf_record", arguments, &scope).await;
            Ok(())
        })
        .await;
    }
    let app = App::start(settings, launch)?;
    let printer = app.print_progress(Default::default());
    let scope = app.scope(Actor::User);
    let outcome = async {
        if let Some(redirected) = &redirected {
            *input = redirected.pass_on(&app, &scope).await?;
        }
        record(&app, arguments, &scope).await
    };
    let outcome = outcome.await;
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
