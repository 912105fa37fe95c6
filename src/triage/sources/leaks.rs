//! LeakSanitizer cannot work under ptrace, so a program that has it and ends well is run once more, without gdb.

use std::time::Instant;

use anyhow::Result;
use async_trait::async_trait;

use crate::exec::{Command, shell_line};
use crate::protocol::triage::Kind;
use crate::run::Startup;
use crate::triage::case::Case;
use crate::triage::failure::sanitizer;
use crate::triage::source::{Cost, Means, Source};

pub struct Leaks;

#[async_trait]
impl Source for Leaks {
    fn activity(&self) -> &'static str {
        "Checking for leaks"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        case.may_leak.then_some(Cost::Check(1))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let Some(invocation) = means.startup.as_ref().map(Startup::unattended) else { return Ok(()) };
        let command = Command::shell(format!("{} >/dev/null", shell_line(&invocation)))
            .shown_as(invocation.to_string());
        let command = command.timeout(means.deadline.saturating_duration_since(Instant::now()));
        let ran = means.runner.run_again(&invocation, command, &means.debuggee.scope).await?;
        let found = sanitizer::survived(&*means.debuggee.probe(), &ran.output.stderr_text()).await?;
        if let Some(leak) = found.filter(|failure| failure.kind() == Kind::Leak) {
            case.failure = leak;
        }
        Ok(())
    }
}
