//! One patch, from the run without it to the user's files.

use std::time::Duration;

use anyhow::{Context, Result};

use super::install::install;
use super::outcome::Outcome;
use super::patch::Patch;
use super::verdict::Verdict;
use crate::bus::Scope;
use crate::exec::{Executor, WriteOptions};
use crate::protocol::invocation::Invocation;
use crate::run::build::{Built, Mirror, Project, Rebuilder, Workspace};
use crate::run::{CannotContain, Runner};

/// A fault that comes by chance may also stay away by chance, so each side is run again.
const FURTHER_RUNS: usize = 3;
/// One that takes longer is a hang, whose every run takes the whole time limit.
const QUICK_SECONDS: f32 = 1.0;

pub struct Trial {
    pub patch: Patch,
    /// Of the program, or of its library that the patch is for.
    pub project: Project,
    /// Resolved.
    pub run: Invocation,
    /// Text that a right run prints.
    pub expect: Option<String>,
    /// A run that takes longer counts as hung.
    pub limit: Duration,
}

pub struct Tried {
    /// The user's files have changed if it is `Gone`, and else not.
    pub verdict: Verdict,
    /// The runs, or the build's errors.
    pub detail: String,
    /// The command that was seen to give the user's program.
    pub build: String,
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
        let workspace = match runner.sandbox(&self.run, scope).await {
            Ok(sandbox) => Workspace::Contained(sandbox),
            Err(error) if may_be_real && error.is::<CannotContain>() => {
                Workspace::Copied(Box::new(Mirror::new(target, self.folders(), scope).await?))
            }
            Err(error) => return Err(error),
        };
        let outcome = async || Box::pin(Outcome::of(&self.run, &workspace, runner, self.limit, scope)).await;

        let before = outcome().await?;
        // Real runs are made only as often as they must be.
        let further_runs = if let Workspace::Contained(_) = workspace { FURTHER_RUNS } else { 0 };
        let mut is_steady = true;
        for _ in (0..further_runs).filter(|_| before.has_fault() && before.seconds < QUICK_SECONDS) {
            is_steady &= outcome().await?.has_fault();
        }
        workspace.reset(scope).await?;
        let rebuilder = Box::pin(Rebuilder::find(&self.project, &workspace, &self.patch.path, scope)).await?;
        let tried = |verdict, detail| Ok(Tried { verdict, detail, build: rebuilder.command() });
        let (path, content) = (workspace.translate(&self.patch.path), self.patch.new.clone());
        workspace.target().write_file(&path, content, WriteOptions::default(), scope).await?;
        let built = match rebuilder.build().await? {
            Built::Failed(log) => return tried(Verdict::BrokeBuild, log),
            Built::Unchanged => {
                let verdict = Verdict::of(&before, &before, self.expect.as_deref());
                return tried(
                    verdict,
                    format!("Before: {before}\nThe patch changes no code or data of the program."),
                );
            }
            Built::Changed(files) => files,
        };
        if let Workspace::Contained(sandbox) = &workspace {
            sandbox.keep(scope).await?;
        }
        let after = outcome().await?;
        let detail = format!("Before: {before}\nAfter: {after}");
        let verdict = Verdict::of(&before, &after, self.expect.as_deref());
        if verdict != Verdict::Gone {
            return tried(verdict, detail);
        } else if !is_steady {
            return tried(
                Verdict::Unjudged,
                format!("{detail}\nIt does not always fail without the patch, so that may be chance."),
            );
        }
        for _ in 0..further_runs {
            let again = outcome().await?;
            let verdict = Verdict::of(&before, &again, self.expect.as_deref());
            if verdict != Verdict::Gone {
                return tried(verdict, format!("{detail}\nIn another run: {again}"));
            }
        }

        workspace.reset(scope).await?;
        if let Workspace::Contained(sandbox) = &workspace {
            install(&self.patch, &built, sandbox.target(), target, scope).await?;
            return tried(verdict, detail);
        }
        // A real run may have used up an input outside the copy. Then the fault is gone without the patch too.
        let again = outcome().await?;
        if !again.fails_like(&before) || Verdict::of(&again, &after, self.expect.as_deref()) != Verdict::Gone
        {
            return tried(Verdict::Unjudged, format!("{detail}\nWithout the patch again: {again}"));
        }
        // What was built in the copy has the copy's paths in it.
        install(&self.patch, &[], target, target, scope).await?;
        rebuilder
            .build_outside()
            .await
            .context("The fault is gone and the source is patched, but the build failed")?;
        tried(verdict, detail)
    }

    fn folders(&self) -> Vec<String> {
        let files = [&self.patch.path, &self.run.program];
        let beside = files.into_iter().filter_map(|file| Some(file.rsplit_once('/')?.0.to_string()));
        self.project.folders.iter().cloned().chain(beside).chain(self.run.cwd.clone()).collect()
    }
}
