//! What code can find out before the model is asked.

use std::time::Duration;

use anyhow::Result;

use crate::bus::Scope;
use crate::gdb::{Move, Phase};
use crate::protocol::subject::Subject;
use crate::tools::Services;

/// A program that has neither crashed nor ended by then is paused, which shows where it hangs.
const RUN_LIMIT: Duration = Duration::from_secs(5);

/// Empty when there is no program to speak of. A failure is a fact too.
pub(super) async fn gather(services: &Services, scope: &Scope) -> String {
    look(services, scope).await.unwrap_or_else(|error| format!("gdb cannot show the program: {error:#}"))
}

async fn look(services: &Services, scope: &Scope) -> Result<String> {
    let Services { debuggers, subject: named, settings, targets, .. } = services;
    if named.is_none() && debuggers.current().is_none() {
        return Ok(String::new());
    }
    let debugger = debuggers.shared_with(named.as_ref(), scope).await?;
    let Some(subject) = debugger.subject() else { return Ok(String::new()) };
    let target = targets.current();
    let place = if target.is_local() { String::new() } else { format!(" on {}", target.name()) };
    let mut facts = format!("Debugging {subject}{place}\n");
    // Only the program that the user named may run without approval.
    let is_free = named.as_ref() == Some(&subject) && debuggers.is_on_first_target() && !debugger.has_sudo();
    let is_waiting = matches!((&subject, debugger.phase()), (Subject::Program { .. }, Phase::Ready));
    if is_free && is_waiting && settings.model.tools {
        let _progress = scope.progress("Running the program");
        let outcome = debugger.go(Move::Run, RUN_LIMIT, scope).await;
        if debugger.phase().is_running() {
            debugger.interrupt(&Scope { cancel: Default::default(), ..scope.clone() }).await?;
            facts += &format!("It was still running after {} s, so it was paused.\n", RUN_LIMIT.as_secs());
        }
        outcome?;
    }
    Ok(facts + debuggers.describe(scope).await?.trim_end())
}
