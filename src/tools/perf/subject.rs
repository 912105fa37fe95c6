//! What a call asks perf to watch, and whether that is what the user named.

use anyhow::{Result, bail};

use crate::gdb::mi::StopReason;
use crate::gdb::{Move, Phase};
use crate::perf::Workload;
use crate::protocol::subject::Subject;
use crate::tools::Context;
use crate::tools::gdb::is_same_program;

/// The workload, and whether it is the subject, just as the user named it.
pub(super) async fn choose(
    command: Option<&str>,
    pid: Option<u32>,
    context: &Context,
) -> Result<(Workload, bool)> {
    let executor = context.services.targets.current();
    let subject =
        context.services.subject.as_ref().filter(|_| context.services.debuggers.is_on_first_target());
    let own = async || match subject {
        Some(Subject::Program(run)) => Ok(Some(Workload::Program(run.clone()))),
        Some(Subject::Pid { pid }) => Ok(Some(Workload::Process(*pid))),
        Some(Subject::Name { name }) => {
            Ok(Some(Workload::Process(executor.find_process(name, false, &context.scope).await?)))
        }
        Some(Subject::Core { .. } | Subject::Remote { .. } | Subject::Kernel { .. }) | None => {
            anyhow::Ok(None)
        }
    };
    match (command, pid) {
        (Some(_), Some(_)) => bail!("Give either `command` or `pid`, not both."),
        (None, Some(0)) => bail!("0 is not a pid."),
        (None, Some(pid)) => {
            let workload = Workload::Process(pid);
            let is_own = own().await.is_ok_and(|own| own.as_ref() == Some(&workload));
            Ok((workload, is_own))
        }
        (None, None) if let Some(pid) = running_under_gdb(subject, context) => {
            Ok((Workload::Process(pid), true))
        }
        (None, None) => match own().await? {
            Some(workload) => Ok((workload, true)),
            None => bail!("There is no running or runnable subject. Give a `command` to run, or a `pid`."),
        },
        (Some(command), None) => {
            // The subject runs from its own words, so nothing in `command` reaches a shell.
            if let (Some(Subject::Program(run)), Ok(words)) = (subject, shell_words::split(command))
                && let [first, rest @ ..] = &words[..]
                && rest == run.args
                && is_same_program(run, first, &executor, &context.scope).await
                && let Some(workload) = own().await?
            {
                return Ok((workload, true));
            }
            Ok((Workload::Shell(command.into()), false))
        }
    }
}

/// The subject's process, if gdb has it under way. A second copy could not have its port or its window.
fn running_under_gdb(subject: Option<&Subject>, context: &Context) -> Option<u32> {
    // In a sandbox, the process has an id that means another process outside.
    let debugger = context.services.debuggers.current().filter(|it| !it.is_contained())?;
    let is_under_way = match debugger.phase() {
        Phase::Stopped(halt) => is_pause(&halt.reason),
        phase => phase.is_running(),
    };
    debugger.pid().filter(|_| is_under_way && subject.is_some() && debugger.subject().as_ref() == subject)
}

fn is_pause(reason: &StopReason) -> bool {
    matches!(
        reason,
        StopReason::Attached | StopReason::Paused { .. } | StopReason::Interrupted | StopReason::Hook
    )
}

/// A process that gdb only paused runs for as long as `measure` takes. A breakpoint or a fault is kept.
pub(super) async fn while_running<T>(
    workload: &Workload,
    context: &Context,
    measure: impl Future<Output = Result<T>>,
) -> Result<T> {
    let debugger = context.services.debuggers.current();
    let holder = debugger.filter(|it| it.pid().map(Workload::Process).as_ref() == Some(workload));
    let Some((Phase::Stopped(halt), debugger)) = holder.map(|it| (it.phase(), it)) else {
        return measure.await;
    };
    if !is_pause(&halt.reason) {
        bail!(
            "gdb has {workload} stopped ({}), so it uses no time. Call gdb_continue first.",
            halt.stop.summary
        );
    }
    debugger.resume(Move::Continue, &context.scope).await?;
    let outcome = measure.await;
    // Also after a cancellation.
    debugger.interrupt(&context.scope.bus.scope(context.scope.origin.actor)).await?;
    outcome
}
