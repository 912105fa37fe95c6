//! What the `gdb_*` tools share, with each other and with other tools that use the shared debugger.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};

use crate::bus::Scope;
use crate::exec::Executor;
use crate::gdb::mi::{Refusal, RefusalKind};
use crate::gdb::{Debugger, Hold, Phase, StopReport};
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;
use crate::tools::{Context, Effect, Output, restraint};

const NOTHING_LOADED: &str =
    "No program is loaded. Call gdb_start_session_run or gdb_start_session_attach first.";

/// The shared debugger, with the user's subject loaded if nothing else is.
pub async fn debugger(context: &Context) -> Result<Arc<Debugger>> {
    let services = &context.services;
    if services.subject.is_none() && services.debuggers.current().is_none() {
        bail!(NOTHING_LOADED);
    }
    services.debuggers.shared_with(services.subject.as_ref(), &context.scope).await
}

/// The same, with an attached process standing still until the call ends.
pub(super) async fn debugger_to_look(context: &Context) -> Result<Arc<Debugger>> {
    let debugger = debugger(context).await?;
    debugger.begin_look(&context.scope).await?;
    Ok(debugger)
}

/// Says so if the stop lasts only as long as the call.
pub(super) fn reported_look(debugger: &Debugger, report: &StopReport, context: &Context) -> Result<Output> {
    let runs_on = context.is_models() && debugger.hold() == Some(Hold::Attached) && !debugger.is_held();
    let note = if runs_on { "\nThe process now runs on. Each read pauses it for a moment." } else { "" };
    let mut data = serde_json::to_value(report)?;
    data["runs_on"] = runs_on.into();
    Output::new(format!("{report}{note}"), data)
}

/// Adds to gdb's error which tool helps.
pub fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    let remedy = match Refusal::kind_of(&error) {
        Some(RefusalKind::NoExecutable) => return anyhow!(NOTHING_LOADED),
        Some(RefusalKind::NotRunning) => "Call gdb_run to start it.",
        Some(RefusalKind::NoStack | RefusalKind::NoRegisters) => "The program is not running. Call gdb_run.",
        Some(RefusalKind::Running) => "Call gdb_interrupt first.",
        Some(RefusalKind::NoSymbolTable) => "The program needs debug info: rebuild it with -g.",
        Some(RefusalKind::NoSymbol) => {
            "A local is visible only in its own frame: select that with gdb_send_command `frame N`."
        }
        Some(RefusalKind::CallsForbidden) => "To allow the call, use gdb_send_command `call EXPRESSION`.",
        Some(RefusalKind::NoFunctionBounds) => "There is no debug info here. Use gdb_finish or gdb_continue.",
        _ => return error,
    };
    anyhow!("{} {remedy}", error.to_string().trim_end_matches(" Interrupt it first."))
}

pub(super) fn reported(report: &StopReport) -> Result<Output> {
    Output::new(report.to_string(), report)
}

/// Waits for the end of a move, and says where that left the program.
pub(super) async fn report_stop(
    debugger: &Debugger,
    seconds: Option<f64>,
    context: &Context,
) -> Result<StopReport> {
    let limit = time_limit(seconds, context)?;
    let mut report = StopReport::awaited(debugger, limit, &context.scope).await.map_err(with_remedy)?;
    if report.state == "running" {
        report.summary = format!(
            "The program is still running after {} s. Call gdb_interrupt to see where, or gdb_continue to wait on",
            limit.as_secs_f64()
        );
    }
    Ok(report)
}

pub(super) fn time_limit(seconds: Option<f64>, context: &Context) -> Result<std::time::Duration> {
    match seconds.map(crate::config::gdb::Seconds::try_from) {
        Some(seconds) => Ok(seconds.map_err(|problem| anyhow!("Bad argument: {problem}."))?.0),
        None => Ok(context.services.settings.gdb.timeouts.run_seconds.0),
    }
}

/// Whether `subject` is what the user named on the command line.
pub(super) async fn is_named(subject: &Subject, context: &Context) -> Result<bool> {
    let (services, scope) = (&context.services, &context.scope);
    let Some(named) = services.subject.as_ref().filter(|_| services.debuggers.is_on_first_target()) else {
        return Ok(false);
    };
    Ok(match (named, subject) {
        (Subject::Program(named), Subject::Program(run)) => {
            let target = services.targets.current();
            let is_same_but_for_path = *named == Invocation { program: named.program.clone(), ..run.clone() };
            is_same_but_for_path && is_same_program(named, &run.program, &target, scope).await
        }
        (Subject::Name { .. }, Subject::Pid { pid }) => services
            .debuggers
            .current()
            .is_some_and(|it| it.subject().as_ref() == Some(named) && it.pid() == Some(*pid)),
        _ => named == subject,
    })
}

/// Whether `program` is another way to write the program of `run`.
pub async fn is_same_program(run: &Invocation, program: &str, target: &Executor, scope: &Scope) -> bool {
    let find = async |program: &str| {
        let run = Invocation { program: program.into(), ..run.clone() };
        target.resolve(&run, false, scope).await.ok().map(|run| run.program)
    };
    run.program == program
        || matches!((find(&run.program).await, find(program).await), (Some(a), Some(b)) if a == b)
}

/// Starting a program is a write, unless the user chose it and its arguments. A process that is already there was
/// allowed when it came, so moving it on is not.
pub async fn effect_of_move(restarts: bool, context: &Context) -> Result<Option<Effect>> {
    if let Some(effect) = restraint::unasked_run(restarts, context) {
        return Ok(Some(effect));
    }
    let Some(debugger) = context.services.debuggers.current() else { return Ok(None) };
    let is_foreign = matches!(debugger.hold(), Some(Hold::Attached | Hold::Stub | Hold::Core));
    let starts =
        !is_foreign && !debugger.is_simulated() && (restarts || matches!(debugger.phase(), Phase::Ready));
    let action = match debugger.subject() {
        _ if !starts => return Ok(None),
        // The user's subject is about to be loaded.
        None if context.services.subject.is_some() && context.services.debuggers.is_on_first_target() => {
            return Ok(None);
        }
        Some(subject @ Subject::Program { .. }) if debugger.runs_as_loaded(&context.scope).await? => {
            if debugger.is_users_choice() || !debugger.has_sudo() && is_named(&subject, context).await? {
                return Ok(None);
            }
            format!("{}gdb -ex run --args {subject}", if debugger.has_sudo() { "sudo " } else { "" })
        }
        _ => "run the program and the arguments that gdb's console has set".into(),
    };
    Ok(Some(Effect::new(Class::Write, action)))
}
