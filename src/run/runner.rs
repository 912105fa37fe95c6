//! Decides whether a run is real or contained, and starts it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, bail};

use super::cannot_contain::CannotContain;
use super::debugged::Run;
use super::real_runs::{RealRun, RealRuns};
use super::sandbox::Sandbox;
use super::spare::Spare;
use super::watch::Journal;
use crate::bus::Scope;
use crate::config::Settings;
use crate::exec::{Command, Executor, Output, Targets};
use crate::gdb::{Debugger, Debuggers};
use crate::protocol::event::Actor;
use crate::protocol::footprint::{Footprint, Obstacle, RunCounts};
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;
use crate::protocol::wire::Status;

/// Who is asked before a program that changes things is run for real once more.
#[async_trait::async_trait]
pub trait Consent: Send + Sync {
    /// The error is a sentence that says why not.
    async fn allow(&self, action: String, scope: &Scope) -> Result<(), String>;
}

pub struct Runner {
    debuggers: Arc<Debuggers>,
    pub(super) targets: Arc<Targets>,
    settings: Arc<Settings>,
    pub(super) real_runs: Arc<RealRuns>,
    /// The targets that have been seen to contain a run.
    pub(super) able_targets: Mutex<HashSet<String>>,
    pub(super) contained_starts: Arc<AtomicU32>,
    consent: OnceLock<Arc<dyn Consent>>,
    spare: Spare,
    /// Nobody is known to have asked for a run, so the agent's first is contained too.
    withholds_real_run: AtomicBool,
}

pub struct Ran {
    pub output: Output,
    pub obstacle: Option<Obstacle>,
}

/// An invocation, resolved on the current target.
struct Located {
    target: Executor,
    invocation: Invocation,
    real: Arc<RealRun>,
}

impl Runner {
    pub fn new(debuggers: Arc<Debuggers>, targets: Arc<Targets>, settings: Arc<Settings>) -> Self {
        let real_runs = Arc::<RealRuns>::default();
        debuggers.observe(real_runs.clone());
        Self {
            debuggers,
            targets,
            settings,
            real_runs,
            able_targets: Mutex::default(),
            contained_starts: Arc::default(),
            consent: OnceLock::new(),
            spare: Spare::default(),
            withholds_real_run: AtomicBool::default(),
        }
    }

    /// Without it, no further real run is allowed.
    pub fn ask_through(&self, consent: Arc<dyn Consent>) {
        self.consent.get_or_init(|| consent);
    }

    /// Says that a person can type at the program on the shared gdb. Such a program cannot be let go unharmed.
    pub fn expect_typing(&self) {
        self.real_runs.has_keyboard.store(true, Ordering::Relaxed);
    }

    /// While this holds, no run of the agent's counts as the one that the user asked for.
    pub fn withhold_real_run(&self, withholds: bool) {
        self.withholds_real_run.store(withholds, Ordering::Relaxed);
    }

    fn may_be_first(&self, located: &Located, scope: &Scope) -> bool {
        let is_withheld =
            scope.origin.actor == Actor::Agent && self.withholds_real_run.load(Ordering::Relaxed);
        !located.real.has_happened() && !is_withheld
    }

    fn is_real(&self, located: &Located, scope: &Scope) -> bool {
        scope.origin.actor == Actor::User || self.may_be_first(located, scope)
    }

    pub fn debuggers(&self) -> &Debuggers {
        &self.debuggers
    }

    /// Of the whole session.
    pub fn counts(&self) -> RunCounts {
        RunCounts { real: self.real_runs.count(), contained: self.contained_starts.load(Ordering::Relaxed) }
    }

    #[crate::boxed]
    async fn locate(&self, invocation: &Invocation, scope: &Scope) -> Result<Located> {
        let target = self.targets.current();
        let (invocation, _) = target.resolved(invocation, false, scope).await?;
        Ok(Located { real: self.real_runs.of(&target, &invocation), target: target.outside(), invocation })
    }

    /// Whether a start now is the one real run that the user asked for. A program that is not there has not run.
    pub async fn is_asked_for(&self, invocation: &Invocation, scope: &Scope) -> bool {
        self.locate(invocation, scope).await.ok().is_none_or(|it| self.is_real(&it, scope))
    }

    /// Says that `part` has had its real run within that of `whole`, and so finds the files as that did. Gives it resolved.
    pub async fn as_part_of(
        &self,
        part: &Invocation,
        whole: &Invocation,
        scope: &Scope,
    ) -> Result<Invocation> {
        let part = self.targets.current().resolve(part, false, scope).await?;
        self.real_runs.add_part(&part, self.locate(whole, scope).await?.real);
        Ok(part)
    }

    /// What the latest real run has been seen to do so far.
    pub async fn footprint(&self, invocation: &Invocation, scope: &Scope) -> Result<Footprint> {
        Ok(self.locate(invocation, scope).await?.real.journal(scope).await?.footprint)
    }

    /// The run that the user asked for, which is real and must be started only once. After that, like `debug_again`.
    pub async fn debug(&self, invocation: &Invocation, scope: &Scope) -> Result<Run> {
        let located = self.locate(invocation, scope).await?;
        if !self.is_real(&located, scope) {
            return Box::pin(self.again(located, scope)).await;
        }
        let (gdb, _) =
            tokio::join!(self.debuggers.private(scope), self.real_runs.scratch_on(&located.target, scope));
        let gdb = gdb?;
        let prepare = async {
            gdb.load(&Subject::Program(located.invocation), scope).await?;
            self.real_runs.follow(&gdb, scope).await
        };
        ready(Box::pin(prepare).await, gdb, None).await
    }

    /// A run of backtrail's own accord. It is real only where the target cannot contain it, and then only if the first
    /// run changed nothing or the user agrees. Otherwise the error is `CannotContain`.
    pub async fn debug_again(&self, invocation: &Invocation, scope: &Scope) -> Result<Run> {
        Box::pin(self.again(self.locate(invocation, scope).await?, scope)).await
    }

    /// Does `work`, which is likely to call `debug_again` with this very invocation, and prepares for that meanwhile.
    pub async fn expecting_reruns<T>(
        &self,
        invocation: &Invocation,
        work: impl Future<Output = T>,
        scope: &Scope,
    ) -> T {
        let prepare = async {
            let located = self.locate(invocation, scope).await.ok()?;
            let sandbox = self.open(&located, Journal::default(), scope).await.ok()?;
            let run = self.debug_in(&sandbox, &located.invocation, scope).await.ok()?;
            Some((located.invocation, run))
        };
        self.spare.hold_during(Box::pin(prepare), work).await
    }

    async fn again(&self, located: Located, scope: &Scope) -> Result<Run> {
        let journal = located.real.journal(scope).await?;
        if let Some(run) = self.spare.take(&located.invocation, &journal.footprint).await {
            return Ok(run);
        }
        if let Some(sandbox) = self.sandbox_or_consent(&located, journal, scope).await? {
            return self.debug_in(&sandbox, &located.invocation, scope).await;
        }
        self.again_for_real(located, scope).await
    }

    /// A further real run, which the gate must have allowed.
    pub async fn debug_for_real(&self, invocation: &Invocation, scope: &Scope) -> Result<Run> {
        self.again_for_real(self.locate(invocation, scope).await?, scope).await
    }

    async fn again_for_real(&self, located: Located, scope: &Scope) -> Result<Run> {
        let gdb = self.debuggers.private(scope).await?;
        gdb.count_starts(Some(located.real.starts.clone()));
        ready(Box::pin(gdb.load(&Subject::Program(located.invocation), scope)).await, gdb, None).await
    }

    /// A gdb inside `sandbox`, which must have no other.
    pub async fn debug_in(&self, sandbox: &Sandbox, invocation: &Invocation, scope: &Scope) -> Result<Run> {
        let start = Box::pin(self.debuggers.private_inside(sandbox.target(), scope));
        // The load takes what is found meanwhile, and else tells what is missing.
        let gdb = tokio::join!(start, sandbox.target().resolve(invocation, false, scope)).0?;
        let prepare = async {
            settle_in(sandbox, &gdb, self.contained_starts.clone(), scope).await?;
            gdb.load(&Subject::Program(invocation.clone()), scope).await
        };
        ready(Box::pin(prepare).await, gdb, Some(sandbox.clone())).await
    }

    /// Runs the program without gdb, through `command`, under the same rule as `debug_again`.
    pub async fn run_again(&self, invocation: &Invocation, command: Command, scope: &Scope) -> Result<Ran> {
        let located = self.locate(invocation, scope).await?;
        let Some(sandbox) =
            self.sandbox_or_consent(&located, located.real.journal(scope).await?, scope).await?
        else {
            located.real.starts.fetch_add(1, Ordering::Relaxed);
            return Ok(Ran { output: located.target.run(command, scope).await?, obstacle: None });
        };
        self.run_in(&sandbox, command, scope).await
    }

    /// Runs the program without gdb, through `command`, on the files that `sandbox` has now.
    pub async fn run_in(&self, sandbox: &Sandbox, command: Command, scope: &Scope) -> Result<Ran> {
        self.contained_starts.fetch_add(1, Ordering::Relaxed);
        let output = sandbox.target().run(command, scope).await?;
        let obstacle = match output.status {
            Status::TimedOut => Some(Obstacle::Time),
            _ => sandbox.obstacle(&(output.stdout_text() + output.stderr_text()), scope).await?,
        };
        Ok(Ran { output, obstacle })
    }

    /// Counts a start that the caller makes by itself, and gives the sandbox to make it in. It gives none for the first
    /// run, for one that the user `has_asked` for, and where `debug_again` would be real.
    pub async fn admit(
        &self,
        invocation: &Invocation,
        has_asked: bool,
        scope: &Scope,
    ) -> Result<Option<Sandbox>> {
        let located = self.locate(invocation, scope).await?;
        let sandbox = match has_asked || self.may_be_first(&located, scope) {
            true => None,
            false => self.sandbox_or_consent(&located, located.real.journal(scope).await?, scope).await?,
        };
        let starts = if sandbox.is_some() { &self.contained_starts } else { &located.real.starts };
        starts.fetch_add(1, Ordering::Relaxed);
        Ok(sandbox)
    }

    /// A sandbox that shows the files as the real run of `invocation` found them.
    pub async fn sandbox(&self, invocation: &Invocation, scope: &Scope) -> Result<Sandbox> {
        let located = self.locate(invocation, scope).await?;
        self.open(&located, located.real.journal(scope).await?, scope).await
    }

    /// Finds out whether the current target can contain a run.
    pub async fn try_containing(&self, scope: &Scope) -> Result<()> {
        let target = self.targets.current();
        let sandbox = Sandbox::open(&target, &["."], Journal::default(), &self.settings.containment, scope);
        Box::pin(sandbox).await?.reset(scope).await
    }

    async fn open(&self, located: &Located, journal: Journal, scope: &Scope) -> Result<Sandbox> {
        let Invocation { program, cwd, .. } = &located.invocation;
        let beside_program = program.rsplit_once('/').map_or(".", |(folder, _)| folder);
        let folders =
            [cwd.as_deref().unwrap_or("."), beside_program, &located.target.account(scope).await?.cwd];
        Box::pin(Sandbox::open(&located.target, &folders, journal, &self.settings.containment, scope)).await
    }

    /// `None` means that a real run may go ahead instead.
    async fn sandbox_or_consent(
        &self,
        located: &Located,
        journal: Journal,
        scope: &Scope,
    ) -> Result<Option<Sandbox>> {
        let Located { invocation, real, .. } = located;
        let footprint = journal.footprint.clone();
        let mut cannot: CannotContain = match self.open(located, journal, scope).await {
            Ok(sandbox) => return Ok(Some(sandbox)),
            Err(error) => error.downcast()?,
        };
        let first_run = match (real.has_happened() && real.is_over(), footprint.is_harmless()) {
            (true, true) => return Ok(None),
            (false, true) => "No run of it has been seen to its end.".into(),
            (_, false) => format!("Its first run {footprint}."),
        };
        let action = format!("run {invocation} again for real, perhaps many times\n{first_run} {cannot}");
        let refusal = match self.consent.get() {
            Some(consent) => consent.allow(action, scope).await.err(),
            None => Some(String::new()),
        };
        let Some(refusal) = refusal else { return Ok(None) };
        cannot.remedy = format!("{} {first_run} {refusal}", cannot.remedy).trim_end().into();
        bail!(cannot)
    }

    /// Removes the records of the real runs from the targets.
    pub async fn shut_down(&self) {
        self.real_runs.remove_records().await;
    }
}

/// Readies a gdb that was started in `sandbox` for its load.
pub(super) async fn settle_in(
    sandbox: &Sandbox,
    gdb: &Debugger,
    starts: Arc<AtomicU32>,
    scope: &Scope,
) -> Result<()> {
    gdb.count_starts(Some(starts));
    gdb.use_terminal(sandbox.admit_terminal(&gdb.terminal_path(), scope).await?);
    Ok(())
}

async fn ready(prepared: Result<()>, gdb: Arc<Debugger>, sandbox: Option<Sandbox>) -> Result<Run> {
    if prepared.is_err() {
        gdb.close().await;
    }
    prepared.map(|()| Run { gdb, sandbox })
}
