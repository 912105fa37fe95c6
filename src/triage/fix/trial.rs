//! One patch, from the run without it to the user's files.

use std::time::Duration;

use anyhow::{Context, Result};

use super::checks::{Checks, Others};
use super::install::install;
use super::memory::{self, Checker, Errors};
use super::outcome::{Bench, Outcome};
use super::patch::Patch;
use super::verdict::Verdict;
use super::{project_tests, silencing};
use crate::bus::Scope;
use crate::exec::{Executor, WriteOptions};
use crate::protocol::triage::{Kind, Site};
use crate::run::build::{Built, Mirror, Project, Rebuilder, Workspace};
use crate::run::{CannotContain, Runner};

/// One that takes longer is a hang, whose every run takes the whole time limit.
const QUICK_SECONDS: f32 = 1.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Nobody has read the patch, so it is also distrusted. No file changes.
    Check,
    /// The user's files change if the fault is gone.
    Keep,
}

pub struct Trial {
    pub patch: Patch,
    /// Of the program, or of its library that the patch is for.
    pub project: Project,
    pub checks: Checks,
    /// What triage has seen of the failure, and where.
    pub seen: Option<(Kind, Option<Site>)>,
    /// Text that a right run prints.
    pub expect: Option<String>,
    /// A run that takes longer counts as hung.
    pub limit: Duration,
    pub purpose: Purpose,
}

pub struct Tried {
    pub verdict: Verdict,
    /// The runs, or the build's errors.
    pub detail: String,
    /// Why the verdict is as it is, with nothing in it that the patched program has printed.
    pub reason: String,
    /// The command that was seen to give the user's program.
    pub build: String,
    /// How many runs that passed were seen to pass still.
    pub passing: usize,
    /// A copy with the sanitizers found no memory error.
    pub is_memory_clean: bool,
}

impl Tried {
    fn ending(mut self, verdict: Verdict, reason: String) -> Result<Self> {
        self.detail = format!("{}\n{reason}", self.detail).trim().into();
        Ok(Self { verdict, reason, ..self })
    }
}

impl Trial {
    /// Where the target cannot contain, the build and the runs are real, in a copy of the project's folders. They are
    /// made only if `may_be_real`.
    pub async fn make(
        &self,
        runner: &Runner,
        target: &Executor,
        may_be_real: bool,
        scope: &Scope,
    ) -> Result<Tried> {
        let workspace = match runner.sandbox(self.checks.whole(), scope).await {
            Ok(sandbox) => Workspace::Contained(sandbox),
            Err(error) if may_be_real && error.is::<CannotContain>() => {
                Workspace::Copied(Box::new(Mirror::new(target, self.folders(), scope).await?))
            }
            Err(error) => return Err(error),
        };
        let bench = Bench { workspace: &workspace, runner, limit: self.limit, scope };
        let before = self.checks.outcome(&bench).await?;
        let mut is_steady = true;
        for _ in (0..bench.further_runs()).filter(|_| before.has_fault() && before.seconds < QUICK_SECONDS) {
            is_steady &= self.checks.outcome(&bench).await?.has_fault();
        }
        let baseline = self.checks.baseline(&bench).await?;
        workspace.reset(scope).await?;
        let rebuilder = Box::pin(Rebuilder::find(&self.project, &workspace, &self.patch.path, scope)).await?;
        let mut tried = Tried {
            verdict: Verdict::Gone,
            detail: String::new(),
            reason: String::new(),
            build: rebuilder.command(),
            passing: 0,
            is_memory_clean: false,
        };
        let (path, content) = (workspace.translate(&self.patch.path), self.patch.new.clone());
        workspace.target().write_file(&path, content, WriteOptions::default(), scope).await?;
        let built = match rebuilder.build().await? {
            Built::Failed(log) => return tried.ending(Verdict::BrokeBuild, log),
            Built::Unchanged => {
                tried.detail = format!("Before: {before}");
                let verdict = Verdict::of(&before, &before, self.expect.as_deref());
                return tried.ending(verdict, "The patch changes no code or data of the program.".into());
            }
            Built::Changed(files) => files,
        };
        if let Workspace::Contained(sandbox) = &workspace {
            sandbox.keep(scope).await?;
        }
        let after = self.checks.outcome(&bench).await?;
        tried.detail = format!("Before: {before}\nAfter: {after}");
        tried = Box::pin(self.judge(tried, &before, &after, is_steady, &bench)).await?;
        if tried.verdict == Verdict::Gone {
            match Box::pin(self.checks.others(&baseline, &bench)).await? {
                Others::Pass(count) => tried.passing = count,
                Others::Fail(verdict, reason) => return tried.ending(verdict, reason),
            }
            tried = Box::pin(self.check_memory(tried, &before, &bench, &rebuilder)).await?;
        }
        let is_unguarded = self.purpose == Purpose::Check && self.checks.test_name().is_none();
        if let Some(tests) = rebuilder.test_run().filter(|_| is_unguarded && tried.verdict == Verdict::Gone) {
            match Box::pin(project_tests::compare(&tests, &self.checks.failing, &bench)).await? {
                Others::Pass(count) => tried.passing += count,
                Others::Fail(verdict, reason) => return tried.ending(verdict, reason),
            }
        }
        if tried.verdict != Verdict::Gone || self.purpose == Purpose::Check && bench.is_contained() {
            return Ok(tried);
        }

        workspace.reset(scope).await?;
        if let Workspace::Contained(sandbox) = &workspace {
            install(&self.patch, &built, sandbox.target(), target, scope).await?;
            return Ok(tried);
        }
        // A real run may have used up an input outside the copy. Then the fault is gone without the patch too.
        let again = self.checks.outcome(&bench).await?;
        if !again.fails_like(&before) || Verdict::of(&again, &after, self.expect.as_deref()) != Verdict::Gone
        {
            return tried.ending(Verdict::Unjudged, format!("Without the patch again: {again}"));
        }
        if self.purpose == Purpose::Keep {
            // What was built in the copy has the copy's paths in it.
            install(&self.patch, &[], target, target, scope).await?;
            let built = rebuilder.build_outside().await;
            built.context("The fault is gone and the source is patched, but the build failed")?;
        }
        Ok(tried)
    }

    /// A fault that only a memory checker has shown.
    fn silent_fault(&self, before: &Outcome) -> Option<Kind> {
        self.seen
            .as_ref()
            .map(|(kind, _)| *kind)
            .filter(|&kind| !before.has_fault() && memory::can_be_silent(kind))
    }

    /// By the failing run alone.
    async fn judge(
        &self,
        tried: Tried,
        before: &Outcome,
        after: &Outcome,
        is_steady: bool,
        bench: &Bench<'_>,
    ) -> Result<Tried> {
        let verdict_on = |after: &Outcome| match Verdict::of(before, after, self.expect.as_deref()) {
            Verdict::Unjudged if self.silent_fault(before).is_some() => Verdict::Gone,
            verdict => verdict,
        };
        let verdict = verdict_on(after);
        if verdict != Verdict::Gone {
            return Ok(Tried { verdict, reason: format!("With the patch: {}.", after.brief()), ..tried });
        } else if !is_steady {
            let reason = "It does not always fail without the patch, so that may be chance.";
            return tried.ending(Verdict::Unjudged, reason.into());
        }
        let place =
            self.seen.as_ref().and_then(|(_, site)| site.as_ref()).or(before.report.location.as_ref());
        if let Some(objection) = silencing::objection(&self.patch, place, before, after)
            && self.purpose == Purpose::Check
        {
            return tried.ending(Verdict::Silenced, format!("The run passes, but {objection}."));
        }
        for _ in 0..bench.further_runs() {
            let again = self.checks.outcome(bench).await?;
            if verdict_on(&again) != Verdict::Gone {
                return tried.ending(verdict_on(&again), format!("In another run: {}.", again.brief()));
            }
        }
        Ok(tried)
    }

    async fn check_memory(
        &self,
        tried: Tried,
        before: &Outcome,
        bench: &Bench<'_>,
        rebuilder: &Rebuilder<'_>,
    ) -> Result<Tried> {
        let sought = self.silent_fault(before);
        let is_due =
            self.purpose == Purpose::Check && self.project.is_worth_checking() && !self.project.is_rust();
        if !is_due && sought.is_none() {
            return Ok(tried);
        }
        let (project, patch, run) = (&self.project, &self.patch, &self.checks.failing);
        let checker =
            Checker { bench, project, rebuilder, patch, run, seeks_leaks: sought == Some(Kind::Leak) };
        let is_telling = |kind: &Kind| memory::is_damage(*kind) || sought == Some(*kind);
        let Errors { kinds, is_complete } = checker.errors(true).await?;
        let had = async |kind: Option<Kind>| {
            let errors = checker.errors(false).await?.kinds;
            anyhow::Ok(errors.iter().any(|it| kind.map_or(is_telling(it), |kind| *it == kind)))
        };
        let is_wrong_result = matches!(before.report.kind, Kind::WrongOutput | Kind::ExitStatus);
        match kinds.into_iter().find(is_telling) {
            // It was there before, and has nothing to do with the result.
            Some(kind) if is_wrong_result && had(Some(kind)).await? => Ok(tried),
            Some(kind) => {
                let verdict = if sought == Some(kind) { Verdict::Remains } else { Verdict::Changed };
                tried.ending(
                    verdict,
                    format!("The run ends well, but the sanitizers find an error in it: {kind}."),
                )
            }
            None if is_complete && (sought.is_none() || had(None).await?) => {
                Ok(Tried { is_memory_clean: true, ..tried })
            }
            None if sought.is_none() => Ok(tried),
            None if !is_complete => {
                tried.ending(Verdict::Unjudged, "No copy with the sanitizers has run to its end.".into())
            }
            None => tried
                .ending(Verdict::Unjudged, "No run of a copy with the sanitizers shows the fault.".into()),
        }
    }

    fn folders(&self) -> Vec<String> {
        let run = &self.checks.failing;
        let files = [&self.patch.path, &run.program];
        let beside = files.into_iter().filter_map(|file| Some(file.rsplit_once('/')?.0.to_string()));
        self.project.folders.iter().cloned().chain(beside).chain(run.cwd.clone()).collect()
    }
}
