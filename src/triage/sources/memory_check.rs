//! Finds memory errors that do not crash, or that crash far away. A contained copy is built with the sanitizers, or
//! where the build is not known, the program runs under valgrind.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::checker;
use crate::exec::{Command, shell_line};
use crate::program::sanitizer::{self, Finding};
use crate::program::valgrind;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::Kind;
use crate::triage::case::Case;
use crate::triage::failure::{Failure, Health, Note, Symptom, sanitizer::of_findings};
use crate::triage::rank::has_cause;
use crate::triage::source::{Cost, Means, Source};

const SANITIZER_OPTIONS: [(&str, &str); 2] = [
    (
        "ASAN_OPTIONS",
        "allocator_may_return_null=1:detect_odr_violation=0:verify_asan_link_order=0:allow_addr2line=1",
    ),
    ("UBSAN_OPTIONS", "print_stacktrace=1"),
];

pub struct MemoryCheck;

#[async_trait]
impl Source for MemoryCheck {
    fn activity(&self) -> &'static str {
        "Checking a copy for memory errors"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        use Kind::*;
        match (&case.failure.symptom, case.kind()) {
            (Symptom::Checker { .. }, _) => Option::None,
            _ if case.may_leak || case.suite.is_some() && case.results.proof.is_some() => Option::None,
            (Symptom::Healthy(Health::Ended), _) => Some(Cost::Check(10)),
            (_, BadAccess | BadJump | BufferOverflow | UseAfterFree | DoubleFree | HeapCorruption) => {
                Some(Cost::Search(3))
            }
            // Damaged memory is seldom behind these, so the other searches come first.
            (_, NullDereference | Assertion | Abort | ExitStatus | TestFailure | WrongOutput)
                if !has_cause(case) =>
            {
                Some(Cost::Search(20))
            }
            _ => Option::None,
        }
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let Some(run) = case.run.clone() else { return Ok(()) };
        let is_healthy = case.failure.kind() == Kind::None;
        let left = means.deadline.saturating_duration_since(Instant::now());
        // A long build must leave time for the other searches.
        let limit = if is_healthy { left } else { left / 2 };
        let checked = tokio::time::timeout(
            limit,
            Box::pin(check(&run, is_healthy || case.is_wrong_result(), limit, means)),
        )
        .await;
        let Some((findings, build)) = checked.ok().context("It takes longer than --budget allows.")?? else {
            return Ok(());
        };
        case.sanitizer_build.take_if(|_| build.is_some());
        let Some(mut found) = of_findings(&*means.debuggee.probe(), telling(findings, is_healthy)).await?
        else {
            return Ok(());
        };
        // An error with no frame of the user's is a library's own affair.
        if found.location.as_ref().is_some_and(|site| site.code.is_some()) {
            let note = Note::FoundByChecker { build };
            if is_healthy {
                found.notes.push(note);
                case.failure = Failure { output: std::mem::take(&mut case.failure.output), ..found };
            } else {
                let earlier = Note::Before(Box::new(found));
                case.evidence.extend(checker::find(&Failure {
                    notes: vec![earlier.clone()],
                    ..Failure::new(Symptom::Healthy(Health::Ended))
                }));
                case.failure.notes.extend([earlier, note]);
            }
        }
        Ok(())
    }
}

/// Gives the findings, and the command that the copy was built with if it was. `None` when nothing could check.
async fn check(
    run: &Invocation,
    has_no_crash: bool,
    limit: Duration,
    means: &mut Means<'_>,
) -> Result<Option<(Vec<Finding>, Option<String>)>> {
    let (scope, target) = (&means.debuggee.scope, means.debuggee.gdb.target().outside());
    let project = means.debuggee.project(&run.program, means.build).await?;
    // A Rust program that does not crash has hardly a memory error, and takes long to build.
    if !project.is_worth_checking() || has_no_crash && project.is_rust() {
        return Ok(None);
    }
    let sandbox = means.runner.sandbox(run, scope).await?;
    let build = Box::pin(project.sanitize(&sandbox, scope)).await?;
    let mut checked = run.clone();
    if build.is_some() {
        checked.env.extend(SANITIZER_OPTIONS.map(|(name, value)| (name.into(), value.into())));
    } else if let Some(path) = target.which("valgrind", scope).await?.filter(|_| project.is_dynamic()) {
        sandbox.reset(scope).await?;
        let words = valgrind::OPTIONS.iter().map(ToString::to_string).chain([run.program.clone()]);
        (checked.program, checked.args) = (path, words.chain(run.args.clone()).collect());
    } else {
        return Ok(None);
    }
    let command =
        Command::shell(format!("{} >/dev/null", shell_line(&checked))).shown_as(checked.to_string());
    let ran = means.runner.run_in(&sandbox, command.timeout(limit), scope).await?;
    let parse = if build.is_some() { sanitizer::parse } else { valgrind::parse };
    // A run that was kept from its work takes paths that the real one did not.
    Ok(ran.obstacle.is_none().then(|| (parse(&ran.output.stderr_text()), build)))
}

/// A leak or an overflowing sum explains no failure, and optimised code reads uninitialised bytes without harm.
fn telling(mut findings: Vec<Finding>, is_healthy: bool) -> Vec<Finding> {
    let is_about_memory =
        |it: &Finding| it.tool != "UndefinedBehaviorSanitizer" || it.error.contains("out of bounds");
    // The real run has survived such a signal, so the program has a handler and means it.
    let is_handled = |it: &Finding| {
        it.kind().is_none()
            || ["store to null", "load of null"].iter().any(|start| it.error.starts_with(start))
    };
    findings.retain(|it| match is_healthy {
        true => it.error != valgrind::UNINITIALISED && !is_handled(it),
        false => it.kind() != Some(Kind::Leak) && is_about_memory(it),
    });
    findings
}
