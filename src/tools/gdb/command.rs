//! Tools that take text in gdb's own language.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::common::{debugger, debugger_to_look, report_stop, with_remedy};
use super::restart::{effect_of_real_move, effect_of_start, place_start, remember_set_up, with_containment};
use crate::gdb::classify::{self, Deferred, Shape};
use crate::gdb::{Calls, breakpoints};
use crate::protocol::tool::Class;
use crate::text;
use crate::tools::{Context, Effect, Output, Tool, restraint};

/// A condition such as `counts[key] == 1` looks like a read, and inserts the key each time that it is tested.
async fn calling_later(command: &str, context: &Context) -> Result<Option<Effect>> {
    for deferred in Deferred::in_command(command) {
        if debugger(context).await?.may_call_later(deferred, &context.scope).await {
            let action = format!("(gdb) {command}, which may call a function of the program at each stop");
            return Ok(Some(Effect::new(Class::Write, action)));
        }
    }
    Ok(None)
}

/// Set a breakpoint.
#[derive(Deserialize, JsonSchema)]
pub struct Break {
    /// FUNCTION or FILE:LINE, then optionally `if CONDITION`.
    location: String,
    pending: Option<bool>,
}

impl Tool for Break {
    const NAME: &'static str = "gdb_break";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let command = format!("break {}", self.location);
        let usual = Effect::new(classify::location(&self.location), format!("(gdb) {command}"));
        match restraint::holding_a_process(&command, context) {
            None if usual.class != Class::Write => {
                Ok(calling_later(&command, context).await?.or(Some(usual)))
            }
            holding => Ok(holding.or(Some(usual))),
        }
    }

    async fn run(self, context: &Context) -> Result<Output> {
        ensure!(!self.location.trim().is_empty(), "`location` is empty. Give a function, or FILE:LINE.");
        let debugger = debugger_to_look(context).await?;
        let pending = self.pending.unwrap_or(debugger.may_load_code());
        let made =
            debugger.set_breakpoint(&self.location, pending, &context.scope).await.map_err(with_remedy)?;
        let text = match made.is_pending() {
            true => breakpoints::why_pending(&made),
            false => format!("{}.", breakpoints::describe(&made)),
        };
        Output::new(text, made)
    }
}

/// Run any gdb command.
#[derive(Deserialize, JsonSchema)]
pub struct SendCommand {
    command: String,
}

impl SendCommand {
    fn has(&self, shape: Shape) -> bool {
        self.command.lines().any(|line| classify::shape(line) == shape)
    }
}

impl Tool for SendCommand {
    const NAME: &'static str = "gdb_send_command";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let class = classify::command(&self.command);
        let usual = Effect::new(class, format!("(gdb) {}", self.command));
        if class != Class::Write
            && let Some(calling) = calling_later(&self.command, context).await?
        {
            return Ok(Some(calling));
        }
        if class != Class::Observe {
            return Ok(Some(usual));
        }
        let restarts = self.has(Shape::Motion { restarts: true });
        let start = match (restarts, self.has(Shape::Motion { restarts: false })) {
            (true, _) => effect_of_start(true, false, context).await?,
            (_, true) => effect_of_real_move(false, context).await?,
            _ => None,
        };
        let end =
            if restarts || self.has(Shape::Quit) { restraint::ending_a_run(context).await } else { None };
        Ok(end.or(start).or_else(|| restraint::holding_a_process(&self.command, context)).or(Some(usual)))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let services = &context.services;
        let mut debugger = services.debuggers.shared_with(services.subject.as_ref(), &context.scope).await?;
        let restarts = self.has(Shape::Motion { restarts: true });
        if restarts {
            debugger = place_start(debugger, true, false, context).await?;
        }
        debugger.begin_look(&context.scope).await?;
        let calls =
            if classify::command(&self.command) == Class::Write { Calls::Allowed } else { Calls::Forbidden };
        let executed = debugger.execute(&self.command, calls, &context.scope).await.map_err(with_remedy)?;
        remember_set_up(&debugger, &self.command);
        let output = text::printable(executed.output.trim_end());
        if !executed.resumed {
            return Output::new(
                if output.is_empty() { "Done." } else { &output },
                json!({ "output": output }),
            );
        }
        let report = report_stop(&debugger, None, context).await?;
        let is_script = classify::shape(&self.command) == Shape::Script;
        let text = if is_script { format!("{output}\n{report}").trim().into() } else { report.to_string() };
        Ok(with_containment(Output::new(text, report)?, restarts, &debugger, context).await)
    }
}
