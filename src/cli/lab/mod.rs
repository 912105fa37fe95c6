//! The commands of an experiment, and what they share.

pub mod bridge;
pub mod inject;
pub mod probe;
pub mod record;
pub mod script;
pub mod symbols;

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde_json::Value;

use super::options::seconds;
use super::subject::SubjectArgs;
use crate::app::{App, Driver, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::config::gate::Approve;
use crate::lab::{Bench, Tools};
use crate::protocol::event::Actor;
use crate::protocol::subject::Subject;
use crate::protocol::tool::ToolResult;
use crate::tools;

fn required(subject: &SubjectArgs) -> Result<Subject> {
    subject
        .subject()
        .context("Name the target: --kernel ELF, `--remote HOST:PORT -- ELF`, `-- PROGRAM ARGS…` or --pid.")
}

/// A command's own calls. They are recorded and gated as a client's are.
struct Experiment<'a> {
    app: &'a App,
    scope: Scope,
}

/// Whoever typed the command has chosen its writes, so by default they need no second yes. A manifest limits them.
async fn conduct<T>(
    command: &'static str,
    subject: Option<Subject>,
    settings: Settings,
    work: impl AsyncFnOnce(&Experiment) -> Result<T>,
) -> Result<(T, App)> {
    let launch = Launch { approve: Approve::All, layout: "experiment", ..Launch::plain(command, subject) };
    let app = App::start(settings, launch)?;
    let printer = app.print_progress(Default::default());
    let outcome = Box::pin(work(&Experiment { app: &app, scope: app.scope(Actor::Client) })).await;
    let was_interrupted = app.quit.is_cancelled();
    app.spare_unfinished_run(Driver::Caller).await;
    app.shut_down().await;
    printer.finish().await;
    ensure!(
        !was_interrupted || outcome.is_ok(),
        "Interrupted. What was seen so far is in {}.",
        app.dir.display()
    );
    Ok((outcome?, app))
}

impl Experiment<'_> {
    /// Loads the subject, if that has not happened yet.
    async fn bench(&self) -> Result<Arc<Bench>> {
        let context =
            tools::Context { scope: self.scope.clone(), services: self.app.registry.services.clone() };
        tools::bench(None, &context).await
    }
}

impl Tools for Experiment<'_> {
    async fn attempt(&self, tool: &str, arguments: Value) -> ToolResult {
        self.app.registry.call(tool, arguments, &self.scope).await
    }
}
