//! Runs a copy that is built with the sanitizers. A patch may turn a crash into a memory error that does not crash.

use anyhow::Result;

use super::outcome::Bench;
use super::patch::Patch;
use crate::exec::{Command, WriteOptions, shell_line};
use crate::program::sanitizer;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::Kind;
use crate::run::build::{Project, Rebuilder, Workspace};

const OPTIONS: &str =
    "allocator_may_return_null=1:detect_odr_violation=0:verify_asan_link_order=0:symbolize=0";
/// A program with the sanitizers is slower by about this factor.
const SLOWDOWN: u32 = 3;

/// Whether this kind of fault can pass unseen in a run without a checker.
pub(super) fn can_be_silent(kind: Kind) -> bool {
    is_damage(kind) || matches!(kind, Kind::Leak | Kind::UndefinedBehavior)
}

pub(super) fn is_damage(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, BufferOverflow | UseAfterFree | DoubleFree | HeapCorruption | BadAccess)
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
    /// The kinds of error with the patch, or without it. `None` where no such copy can be built or run to its end.
    pub async fn errors(&self, is_patched: bool) -> Result<Option<Vec<Kind>>> {
        let Bench { workspace, runner, scope, limit } = *self.bench;
        let Workspace::Contained(sandbox) = workspace else { return Ok(None) };
        sandbox.reset(scope).await?;
        let content = if is_patched { &self.patch.new } else { &self.patch.old };
        sandbox
            .target()
            .write_file(&self.patch.path, content.clone(), WriteOptions::default(), scope)
            .await?;
        if self.project.sanitize_as(self.rebuilder, sandbox, scope).await?.is_none() {
            return Ok(None);
        }
        let mut run = self.run.clone();
        run.stdin.get_or_insert("/dev/null".into());
        run.env
            .insert("ASAN_OPTIONS".into(), format!("{OPTIONS}:detect_leaks={}", u8::from(self.seeks_leaks)));
        let command = Command::shell(format!("{} >/dev/null", shell_line(&run))).shown_as(run.to_string());
        let ran = runner.run_in(sandbox, command.timeout(limit * SLOWDOWN).hide_output(), scope).await?;
        let findings = sanitizer::parse(&ran.output.stderr_text());
        Ok(ran.obstacle.is_none().then(|| findings.iter().filter_map(|it| it.kind()).collect()))
    }
}
