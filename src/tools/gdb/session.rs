//! Tools that choose what is debugged.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::common::{is_named, reported_look};
use crate::gdb::{Hold, StopReport};
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;
use crate::tools::commands::Words;
use crate::tools::{Context, Effect, Output, Tool, restraint};

/// Load a program in gdb, in place of any other. Then call gdb_run.
#[derive(Deserialize, JsonSchema)]
pub struct StartRun {
    binary: String,
    args: Option<Words>,
    sudo: Option<bool>,
}

impl StartRun {
    async fn subject(&self, context: &Context) -> Result<Subject> {
        let args = self.args.as_ref().map(|words| Words::split(Some(words))).transpose()?;
        // The user's program keeps its folder, variables and input, and its arguments unless others are given.
        if let Some(Subject::Program(named)) = &context.services.subject {
            let same = Invocation { program: self.binary.clone(), ..named.clone() };
            if is_named(&Subject::Program(same.clone()), context).await? {
                return Ok(Subject::Program(Invocation { args: args.unwrap_or(same.args), ..same }));
            }
        }
        Ok(Subject::Program(Invocation::new(&self.binary, args.unwrap_or_default())))
    }
}

impl Tool for StartRun {
    const NAME: &'static str = "gdb_start_session_run";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let subject = self.subject(context).await?;
        unless_named(&subject, self.sudo, format!("gdb --args {subject}"), context).await
    }

    async fn run(self, context: &Context) -> Result<Output> {
        load(&self.subject(context).await?, self.sudo, context).await
    }
}

/// Attach gdb to a running process, and show where it is.
#[derive(Deserialize, JsonSchema)]
pub struct StartAttach {
    pid: u32,
    sudo: Option<bool>,
}

impl Tool for StartAttach {
    const NAME: &'static str = "gdb_start_session_attach";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        unless_named(&Subject::Pid { pid: self.pid }, self.sudo, format!("gdb -p {}", self.pid), context)
            .await
    }

    async fn run(self, context: &Context) -> Result<Output> {
        load(&Subject::Pid { pid: self.pid }, self.sudo, context).await
    }
}

/// Open a core file in gdb.
#[derive(Deserialize, JsonSchema)]
pub struct StartCore {
    binary: String,
    core: String,
    sudo: Option<bool>,
}

impl Tool for StartCore {
    const NAME: &'static str = "gdb_start_session_core";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let action = shell_words::join(["sudo", "gdb", &self.binary, &self.core]);
        let as_root = (self.sudo == Some(true)).then(|| Effect::new(Class::Write, action));
        Ok(as_root.or(restraint::ending_a_run(context).await))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        load(&Subject::Core { program: self.binary, core: self.core }, self.sudo, context).await
    }
}

/// End gdb. An attached process runs on.
#[derive(Deserialize, JsonSchema)]
pub struct Quit {}

impl Tool for Quit {
    const NAME: &'static str = "gdb_quit";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        Ok(restraint::ending_a_run(context).await)
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let Some(debugger) = context.services.debuggers.current() else {
            return Output::new("gdb was not running.", json!({ "detached": null }));
        };
        let detached = debugger.pid().filter(|_| debugger.hold() == Some(Hold::Attached));
        debugger.echo("quit", &context.scope);
        debugger.close().await;
        let text =
            detached.map_or("gdb has ended.".into(), |pid| format!("gdb has ended. Process {pid} runs on."));
        Output::new(text, json!({ "detached": detached }))
    }
}

async fn unless_named(
    subject: &Subject,
    sudo: Option<bool>,
    action: String,
    context: &Context,
) -> Result<Option<Effect>> {
    Ok(match sudo {
        Some(true) => Some(Effect::new(Class::Write, format!("sudo {action}"))),
        _ if is_named(subject, context).await? => restraint::ending_a_run(context).await,
        _ => Some(Effect::new(Class::Write, action)),
    })
}

async fn load(subject: &Subject, sudo: Option<bool>, context: &Context) -> Result<Output> {
    let debugger = context.services.debuggers.load_as(subject, sudo.unwrap_or(false), &context.scope).await?;
    reported_look(&debugger, &StopReport::of(&debugger, &context.scope).await?, context)
}
