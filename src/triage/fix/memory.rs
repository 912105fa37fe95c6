//! Runs a copy that is built with the sanitizers. A patch may turn a crash into a memory error that does not crash.

use std::ops::RangeInclusive;

use anyhow::Result;

use super::outcome::Bench;
use super::patch::Patch;
use crate::exec::{Command, Output, WriteOptions, shell_line};
use crate::program::sanitizer::{self, Finding};
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::Kind;
use crate::protocol::wire::Status;
use crate::run::build::{Project, Rebuilder, Workspace};

const OPTIONS: &str =
    "allocator_may_return_null=1:detect_odr_violation=0:verify_asan_link_order=0:symbolize=0";
/// A program with the sanitizers is slower by about this factor.
const SLOWDOWN: u32 = 3;
/// With these exit codes a shell tells that a program did not start, or that a signal ended it.
const NOT_ITS_OWN: RangeInclusive<i32> = 126..=192;

/// Whether this kind of fault can pass unseen in a run without a checker.
pub(super) fn can_be_silent(kind: Kind) -> bool {
    is_damage(kind) || matches!(kind, Kind::Leak | Kind::UndefinedBehavior)
}

pub(super) fn is_damage(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, BufferOverflow | UseAfterFree | DoubleFree | HeapCorruption | BadAccess)
}

#[derive(Default)]
pub(super) struct Errors {
    pub kinds: Vec<Kind>,
    /// The program ran to its own end, so what was not found is not there.
    pub is_complete: bool,
}

impl Errors {
    fn of(output: &Output) -> Self {
        let findings = sanitizer::parse(&output.stderr_text());
        // The sanitizer fills new memory with garbage, so a pointer that was never set faults only in this copy.
        let is_fault = |it: &Finding| ["SEGV", "BUS"].iter().any(|signal| it.error.contains(signal));
        let kind = |it: &Finding| it.kind().or(is_fault(it).then_some(Kind::BadAccess));
        let has_exited = matches!(output.status, Status::Exited(code) if !NOT_ITS_OWN.contains(&code));
        Self {
            kinds: findings.iter().filter_map(kind).collect(),
            is_complete: has_exited && findings.iter().all(|it| it.tool != "AddressSanitizer"),
        }
    }
}

pub(super) struct Checker<'a> {
    pub bench: &'a Bench<'a>,
    pub project: &'a Project,
    pub rebuilder: &'a Rebuilder<'a>,
    pub patch: &'a Patch,
    pub run: &'a Invocation,
    pub seeks_leaks: bool,
}

impl Checker<'_> {
    /// With the patch, or without it.
    pub async fn errors(&self, is_patched: bool) -> Result<Errors> {
        let Bench { workspace, runner, scope, limit } = *self.bench;
        let Workspace::Contained(sandbox) = workspace else { return Ok(Errors::default()) };
        sandbox.reset(scope).await?;
        let content = if is_patched { &self.patch.new } else { &self.patch.old };
        sandbox
            .target()
            .write_file(&self.patch.path, content.clone(), WriteOptions::default(), scope)
            .await?;
        if self.project.sanitize_as(self.rebuilder, sandbox, scope).await?.is_none() {
            return Ok(Errors::default());
        }
        let mut run = self.run.clone();
        run.stdin.get_or_insert("/dev/null".into());
        run.env
            .insert("ASAN_OPTIONS".into(), format!("{OPTIONS}:detect_leaks={}", u8::from(self.seeks_leaks)));
        let command = Command::shell(format!("{} >/dev/null", shell_line(&run))).shown_as(run.to_string());
        let ran = runner.run_in(sandbox, command.timeout(limit * SLOWDOWN).hide_output(), scope).await?;
        Ok(if ran.obstacle.is_none() { Errors::of(&ran.output) } else { Errors::default() })
    }
}
