//! What code can find out before the model is asked.

use anyhow::Result;
use serde_json::json;

use crate::bus::Scope;
use crate::gdb::Phase;
use crate::protocol::subject::Subject;
use crate::tools::{Registry, Services};

/// A program that has neither crashed nor ended by then is paused, and looked at as a hang.
const RUN_SECONDS: u32 = 5;

#[derive(Default)]
pub(super) struct Facts {
    /// Empty when there is no program to speak of.
    pub text: String,
    /// Triage shows its report itself.
    pub is_shown: bool,
}

/// A failure is a fact too.
pub(super) async fn gather(registry: &Registry, is_first: bool, scope: &Scope) -> Facts {
    let failed = |error| Facts { text: format!("gdb cannot show the program: {error:#}"), is_shown: false };
    Box::pin(look(registry, is_first, scope)).await.unwrap_or_else(failed)
}

async fn look(registry: &Registry, is_first: bool, scope: &Scope) -> Result<Facts> {
    let Services { debuggers, subject: named, settings, targets, .. } = &*registry.services;
    // A question about a profile must not start gdb, which would pause the process.
    if debuggers.current().is_none()
        && let Some(text) = registry.services.profiler.facts().await
    {
        return Ok(Facts { text, is_shown: true });
    }
    if named.is_none() && debuggers.current().is_none() {
        return Ok(Facts::default());
    }
    let debugger = debuggers.shared_with(named.as_ref(), scope).await?;
    let Some(subject) = debugger.subject() else { return Ok(Facts::default()) };
    let target = targets.current();
    let place = if target.is_local() { String::new() } else { format!(" on {}", target.name()) };
    let lead = format!("Debugging {subject}{place}");

    // Only the program that the user named may run without approval, and a stop of the user's own stays.
    let is_free = named.as_ref() == Some(&subject) && debuggers.is_on_first_target() && !debugger.has_sudo();
    let is_due = match (&subject, debugger.phase()) {
        (Subject::Program { .. }, Phase::Ready) => true,
        (Subject::Program { .. }, Phase::Stopped(halt)) => {
            let is_fault = |signal: &str| !matches!(signal, "SIGINT" | "SIGSTOP" | "SIGTRAP" | "0");
            is_first && halt.stop.signal.as_deref().is_some_and(is_fault)
        }
        (Subject::Core { .. }, _) => is_first,
        _ => false,
    };
    if is_free && is_due && settings.model.tools {
        let result = registry.call("triage", json!({"origin": true, "timeout": RUN_SECONDS}), scope).await;
        if result.ok {
            return Ok(Facts { text: format!("{lead}\n{}", result.text.trim_end()), is_shown: true });
        }
    }
    Ok(Facts { text: format!("{lead}\n{}", debuggers.describe(scope).await?.trim_end()), is_shown: false })
}
