//! One triage from start to end: which gdb looks at what, and what becomes of the program.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::case::Case;
use super::experiments::Bench;
use super::failure::{self, Debuggee, Failure, Note, Patience, Purpose, Verdict, post_mortem};
use super::hints::Hints;
use super::landmarks::Landmarks;
use super::past::Mark;
use super::plan::Plan;
use super::source::{Cost, Means};
use super::{report, sources};
use crate::bus::Scope;
use crate::exec::{Executor, NoSuchProcess, lock};
use crate::gdb::mi::{SelectFrame, SelectThread, StopReason};
use crate::gdb::{Debugger, Hold, Move, Phase};
use crate::program::kernel::{OomKill, task_name};
use crate::protocol::footprint::RunCounts;
use crate::protocol::invocation::Invocation;
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Kind, Report, TriageEvent};
use crate::run::timeline::{Moment, Route, Trigger};
use crate::run::{Runner, Startup, suite};

pub const DEFAULT_BUDGET: Duration = Duration::from_secs(60);
/// When a program that is still there is first looked at.
const FIRST_LOOK: Duration = Duration::from_secs(10);
/// A process that was already there has had its time.
const ATTACHED_TIME: Duration = Duration::from_secs(1);
/// For a wrong result the experiments tell more than the trail, which therefore gets only this share of the time.
const TRAIL_SHARE: f32 = 0.2;

/// One for gdb, one for the scratch folder or the sandbox, and one for short commands.
const SHELLS_FOR_A_RUN: usize = 3;

pub struct Job<'a> {
    pub runner: &'a Runner,
    pub landmarks: &'a Landmarks,
    pub target: &'a Executor,
    pub scope: &'a Scope,
    /// After this the program counts as hung, and is ended.
    pub timeout: Option<Duration>,
    /// Whether to search for the cause.
    pub origin: bool,
    /// For the whole search.
    pub budget: Duration,
    /// A file on the target, in place of the program's own input.
    pub stdin: Option<String>,
    /// The command that builds the program, if the user has given it.
    pub build: Option<&'a str>,
    pub hints: Arc<Hints>,
    pub runs_before: RunCounts,
    /// The report that was last published.
    pub shown: Mutex<Option<Arc<Report>>>,
}

/// A program that has been watched to its verdict.
pub(super) struct Seen {
    pub debuggee: Debuggee,
    pub case: Case,
    /// It is still there, and was seen to be stuck or not.
    pub is_stuck: Option<bool>,
    pub purpose: Purpose,
    took: Duration,
    patience: Patience,
    was_running: bool,
}

/// Runs the program that is loaded in `gdb` once, and tells how that ends. Nothing is shown, and no cause is sought.
pub async fn judge(gdb: Arc<Debugger>, timeout: Duration, scope: &Scope) -> Result<Report> {
    let debuggee = Debuggee::new(gdb, scope);
    let verdict =
        Box::pin(failure::until_verdict(&debuggee, Patience::Exactly(timeout), Purpose::Verdict, &|_, _| {}))
            .await?;
    Ok(report::report(&Case::new(verdict.failure)))
}

impl Job<'_> {
    /// Shows the report if it says something new, or with `is_last` if it differs at all.
    pub fn publish(&self, case: &Case, is_last: bool) -> Report {
        let mut report = report::report(case);
        report.runs = self.runner.counts() - self.runs_before;
        let reruns = report.runs.contained + report.runs.real.saturating_sub(1);
        report.origin.iter_mut().for_each(|trail| trail.reruns = reruns);
        let mut shown = lock(&self.shown);
        let is_new = shown.as_deref().is_none_or(|last| match is_last {
            true => *last != report,
            false => {
                (
                    &last.summary,
                    &last.suspects,
                    &last.cause,
                    &last.origin.as_ref().map(|it| &it.steps),
                    &last.parting,
                ) != (
                    &report.summary,
                    &report.suspects,
                    &report.cause,
                    &report.origin.as_ref().map(|it| &it.steps),
                    &report.parting,
                )
            }
        });
        self.landmarks.note_case(case);
        if is_new {
            let report = Arc::new(report.clone());
            self.scope.emit(TriageEvent::Reported {
                report: report.clone(),
                revised: shown.replace(report).is_some(),
            });
        }
        let only_failing = case.results.only_failing.clone();
        if !only_failing.is_empty() && only_failing != self.scope.bus.state().read().trail.only_failing {
            self.scope.emit(TriageEvent::Contrasted { only_failing });
        }
        report
    }

    /// What the shared gdb has loaded, or else `named`.
    pub async fn shared(&self, named: Option<&Subject>) -> Result<Case> {
        let gdb = self.runner.debuggers().shared_with(named, self.scope).await?;
        let subject = gdb.subject().context("No program is loaded. Name one after `--` on the command line, or load one with gdb_start_session_run.")?;
        let Some(mut startup) = Startup::of(&gdb, self.scope).await? else {
            return Box::pin(
                self.conclude(self.watch(gdb, self.patience(&subject), Purpose::Stay).await?, None),
            )
            .await;
        };
        // Going on from a stop that the person chose would lose it, and a second run is a contained one.
        let is_elsewhere = match gdb.phase() {
            Phase::Stopped(halt) => is_chosen(&halt.reason),
            phase => !phase.is_live() && !self.runner.is_asked_for(&startup.invocation, self.scope).await,
        };
        let needs_own_runs =
            self.hints.expected.is_some() || self.hints.repeat > 1 || suite::is_runner(&startup.invocation);
        startup.invocation.stdin = self.stdin.clone().or(startup.invocation.stdin);
        if is_elsewhere || self.stdin.is_some() || needs_own_runs && !failure::is_at_fault(&gdb.phase()) {
            return Box::pin(self.program(startup)).await;
        }
        let work = async {
            let seen = self.watch(gdb.clone(), self.patience(&subject), Purpose::Stay).await?;
            Box::pin(self.explain(seen, startup.clone())).await
        };
        self.with_spare(!gdb.is_contained() && gdb.is_native(), &startup, Box::pin(work)).await
    }

    /// In a gdb of its own. If a process is gone, what is left of its last crash stands in.
    pub async fn private(&self, subject: &Subject) -> Result<Case> {
        if let Subject::Program(invocation) = subject {
            let invocation =
                Invocation { stdin: self.stdin.clone().or(invocation.stdin.clone()), ..invocation.clone() };
            let shells = if self.origin { 2 * SHELLS_FOR_A_RUN } else { SHELLS_FOR_A_RUN + 1 };
            self.target.expect_commands(shells, self.scope).await?;
            let placed = self.runner.debuggers().is_native(self.scope);
            let invocation = tokio::join!(self.target.resolve(&invocation, false, self.scope), placed).0?;
            return Box::pin(self.program(Startup::new(invocation))).await;
        }
        match self.examine(subject, self.patience(subject), Purpose::Verdict).await {
            Err(error) if error.is::<NoSuchProcess>() => self.remains(subject).await?.ok_or(error),
            examined => examined,
        }
    }

    pub async fn last_crash(&self, subject: &Subject) -> Result<Case> {
        match self.remains(subject).await? {
            Some(case) => Ok(case),
            None => bail!(
                "No core of {subject} was found, and no OOM kill. kernel.core_pattern is `{}`. Allow cores with `ulimit -c \
                 unlimited`, or name one with --core.",
                post_mortem::core_pattern(self.target, self.scope).await?
            ),
        }
    }

    pub(super) fn patience(&self, subject: &Subject) -> Patience {
        match (self.timeout, subject) {
            (None, Subject::Program(_)) => {
                Patience::Default { first: FIRST_LOOK, last: self.budget.max(FIRST_LOOK) }
            }
            (None, Subject::Remote { .. } | Subject::Kernel { .. }) => Patience::Exactly(FIRST_LOOK),
            (timeout, _) => Patience::Exactly(timeout.unwrap_or(ATTACHED_TIME)),
        }
    }

    /// The subject's newest core, or its kill by the OOM killer.
    pub(super) async fn remains(&self, subject: &Subject) -> Result<Option<Case>> {
        let (target, scope) = (self.target, self.scope);
        let name =
            if let Subject::Name { name } = subject { name } else { subject.program().unwrap_or_default() };
        let is_subject =
            |kill: &OomKill| *subject == Subject::Pid { pid: kill.pid } || kill.name == task_name(name);
        let killed = post_mortem::oom_kill(target, is_subject, scope).await?;
        let core = match subject {
            Subject::Pid { pid } => post_mortem::stored_core(target, &pid.to_string(), scope).await?,
            Subject::Name { name } => post_mortem::stored_core(target, task_name(name), scope).await?,
            _ => post_mortem::newest_core(target, name, scope).await?,
        };
        let Some(core) = core else { return Ok(killed.map(Case::new)) };
        let examined = self.examine(&core.subject, Patience::Exactly(Duration::ZERO), Purpose::Verdict).await;
        let from = Note::FromCore(core.subject.clone());
        core.remove(target, scope).await;
        let mut case = examined?;
        case.failure
            .notes
            .extend([from].into_iter().chain(killed.map(|killed| Note::AtAnotherTime(Box::new(killed)))));
        Ok(Some(case))
    }

    /// A subject that is not ours to start.
    #[crate::boxed]
    pub(super) async fn examine(
        &self,
        subject: &Subject,
        patience: Patience,
        purpose: Purpose,
    ) -> Result<Case> {
        let gdb = self.runner.debuggers().private_for(subject, self.scope).await?;
        let case = async {
            gdb.load(subject, self.scope).await?;
            Box::pin(self.conclude(self.watch(gdb.clone(), patience, purpose).await?, None)).await
        };
        let case = Box::pin(case).await;
        gdb.close().await;
        case
    }

    /// The first rerun is got ready during `work`, if one is likely.
    pub(super) async fn with_spare<T>(
        &self,
        is_watched: bool,
        startup: &Startup,
        work: impl Future<Output = T>,
    ) -> T {
        // Behind gdbserver the real run is not watched, so a sandbox from before it would go unused.
        match self.origin && is_watched {
            true => self.runner.expecting_reruns(&startup.unattended(), work, self.scope).await,
            false => work.await,
        }
    }

    pub(super) async fn watch(
        &self,
        gdb: Arc<Debugger>,
        patience: Patience,
        purpose: Purpose,
    ) -> Result<Seen> {
        let was_running = gdb.phase().is_running() && matches!(gdb.hold(), Some(Hold::Attached | Hold::Stub));
        let debuggee = Debuggee {
            logs_as: gdb.pid().filter(|_| purpose == Purpose::AwaitCrash),
            ..Debuggee::new(gdb, self.scope)
        };
        let _progress = (purpose != Purpose::AwaitCrash).then(|| self.scope.progress("Running triage"));
        let on_wait = |doing: &Failure, in_all: Duration| {
            let text = format!(
                "{} It may only be slow, so it gets {} s in all.",
                report::summary(doing),
                in_all.as_secs()
            );
            self.scope.notice(Level::Info, format!("The program has not ended: {text}"));
        };
        let Verdict { failure, may_leak, is_stuck, took } =
            Box::pin(failure::until_verdict(&debuggee, patience, purpose, &on_wait)).await?;
        let case = Case { may_leak, hints: self.hints.clone(), ..Case::new(failure) };
        Ok(Seen { debuggee, case, is_stuck, purpose, took, patience, was_running })
    }

    /// Gives the sources their turns, and then leaves the program as it should be left.
    pub(super) async fn conclude(&self, seen: Seen, startup: Option<Startup>) -> Result<Case> {
        let Seen { debuggee, mut case, is_stuck, purpose, took, patience, was_running } = seen;
        if let Some(startup) = &startup {
            case.course = Some(sources::reproduction::course(&debuggee, startup, &case.failure).await?);
        }
        let ending = match debuggee.gdb.phase() {
            Phase::Exited(_) => Some(Trigger::Call { function: "_exit", argument: None }),
            phase => (failure::is_at_fault(&phase) || case.failure.kind() == Kind::Panic)
                .then_some(Trigger::Fault { address: None }),
        };
        let end = |it| Mark {
            moment: Moment::Reached(Route::default().then(&[it], 1)),
            store: None,
            course: case.course.clone(),
        };
        case.end = ending.map(end);
        let mut means = Means {
            debuggee: &debuggee,
            runner: self.runner,
            startup,
            build: self.build,
            past: None,
            run_time: took,
            deadline: Instant::now() + self.budget,
            trail_share: if case.is_wrong_result() { TRAIL_SHARE } else { 1.0 },
            bench: Bench::new(self.runner, self.scope),
            landmarks: self.landmarks,
            publish: &|case| drop(self.publish(case, false)),
        };
        let ceiling = if self.origin { Cost::Search(u32::MAX) } else { Cost::Check(u32::MAX) };
        let searched =
            Box::pin(Plan::new(sources::of(self.hints.method), ceiling).carry_out(&mut case, &mut means))
                .await;
        let startup = means.startup.take();
        means.close().await.and(searched)?;
        // Nobody said that it is hung, so it is ended only if it is stuck, and has begun nothing that it could leave half done.
        let is_unfinished = match (is_stuck, patience, startup) {
            (Some(is_stuck), Patience::Default { .. }, Some(startup)) if case.kind() != Kind::Deadlock => {
                !(debuggee.gdb.is_contained()
                    || is_stuck
                        && self.runner.footprint(&startup.invocation, self.scope).await?.is_harmless())
            }
            _ => false,
        };
        if purpose == Purpose::Stay {
            self.hand_back(&debuggee, &case.failure, was_running || is_unfinished && is_stuck == Some(false))
                .await?;
        } else if is_unfinished {
            let pid = debuggee.gdb.pid();
            let output = crate::run::let_go(&debuggee.gdb, self.scope).await?;
            case.failure.notes.extend(pid.map(|pid| Note::LeftRunning { pid, output }));
        }
        Ok(case)
    }

    /// Leaves the shared gdb in the user's own frame, or lets a program run on that has not failed.
    async fn hand_back(&self, debuggee: &Debuggee, failure: &Failure, should_run: bool) -> Result<()> {
        let gdb = &debuggee.gdb;
        if should_run && gdb.phase().is_live() && !failure::is_at_fault(&gdb.phase()) {
            return gdb.resume(Move::Continue, self.scope).await;
        }
        if let Some(at) = failure.scene.as_ref().and_then(|scene| Some(scene.at(scene.own()?))) {
            debuggee.ask((SelectThread(at.thread), SelectFrame(at.level))).await?.1?;
            gdb.invalidate();
        }
        Ok(())
    }
}

/// The stop at `main` with which the IDE opens, an interrupt and a fault are not the person's choice.
fn is_chosen(reason: &StopReason) -> bool {
    !matches!(
        reason,
        StopReason::Signal(_) | StopReason::Interrupted | StopReason::Breakpoint { is_temporary: true, .. }
    )
}
