//! One triage from start to end: which gdb looks at what, and what is run again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::input::Input;
use super::origin::{self, Rerun};
use super::probe::{Probe, console};
use super::watch::{self, Purpose, Verdict};
use super::{remains, sanitizer, service};
use crate::bus::{Cancelled, Scope};
use crate::exec::{Command, Executor};
use crate::gdb::{Debugger, Hold, Phase};
use crate::parse::fault::kernel::{OomKill, task_name};
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Kind, Report, TriageEvent};
use crate::run::Runner;

const RUN_TIMEOUT: Duration = Duration::from_secs(10);
/// A process that was already there has had its time.
const ATTACHED_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Wanted {
    /// What the shared gdb has loaded, or else this, which the user named.
    Shared(Option<Subject>),
    /// In a gdb of its own.
    Private(Subject),
    /// What is left of the subject's last crash.
    LastCrash(Subject),
    Service(String),
}

pub struct Job<'a> {
    pub runner: &'a Runner,
    pub target: &'a Executor,
    pub scope: &'a Scope,
    pub timeout: Option<Duration>,
    pub origin: bool,
    /// A file on the target.
    pub stdin: Option<String>,
    /// The symptom is shown while its origin is still being traced.
    pub has_reported: AtomicBool,
}

/// Runs the program that is loaded in `gdb` once, and tells how that ends.
pub async fn judge(gdb: Arc<Debugger>, timeout: Duration, scope: &Scope) -> Result<Report> {
    let probe = Probe::new(gdb, scope).await?;
    Ok(Box::pin(watch::until_verdict(&probe, timeout, Purpose::Verdict)).await?.diagnosis.report)
}

impl Job<'_> {
    pub async fn run(&self, wanted: Wanted) -> Result<Report> {
        let report = Box::pin(self.diagnose(wanted)).await?;
        self.publish(&report);
        Ok(report)
    }

    /// Like `run`, but shows no report.
    pub async fn diagnose(&self, wanted: Wanted) -> Result<Report> {
        match wanted {
            Wanted::Shared(named) => self.shared(named.as_ref()).await,
            Wanted::Private(subject) => match self
                .examine(&subject, self.timeout_for(&subject), Purpose::Verdict)
                .await
            {
                Err(error) if self.is_gone(&subject, &error) => self.last_crash(&subject).await?.ok_or(error),
                examined => examined,
            },
            Wanted::LastCrash(subject) => match self.last_crash(&subject).await? {
                Some(report) => Ok(report),
                None => bail!(
                    "No core of {subject} was found, and no OOM kill. kernel.core_pattern is `{}`. Allow cores with \
                     `ulimit -c unlimited`, or name one with --core.",
                    remains::core_pattern(self.target, self.scope).await?
                ),
            },
            Wanted::Service(name) => service::next_crash(self, &name).await,
        }
    }

    fn is_gone(&self, subject: &Subject, error: &anyhow::Error) -> bool {
        let message = error.to_string();
        subject.program().is_none()
            && (message.starts_with("There is no process") || message.starts_with("No process"))
    }

    fn timeout_for(&self, subject: &Subject) -> Duration {
        self.timeout.unwrap_or(if subject.program().is_some() { RUN_TIMEOUT } else { ATTACHED_TIMEOUT })
    }

    pub(super) async fn last_crash(&self, subject: &Subject) -> Result<Option<Report>> {
        let (target, scope) = (self.target, self.scope);
        let name = match subject {
            Subject::Name { name } => name,
            _ => subject.program().unwrap_or_default(),
        };
        let is_subject =
            |kill: &OomKill| *subject == Subject::Pid { pid: kill.pid } || kill.name == task_name(name);
        let killed = remains::oom_kill(target, is_subject, scope).await?;
        let core = match subject {
            Subject::Pid { pid } => remains::stored_core(target, &pid.to_string(), scope).await?,
            Subject::Name { name } => remains::stored_core(target, task_name(name), scope).await?,
            _ => remains::newest_core(target, name, scope).await?,
        };
        let Some(core) = core else { return Ok(killed) };
        let examined = self.examine(&core.subject, Duration::ZERO, Purpose::Verdict).await;
        let from = format!("This is from the {}.", core.subject);
        core.remove(target, scope).await;
        let mut report = examined?;
        report.facts.push(from);
        report.facts.extend(killed.map(|killed| format!("At another time, {}", killed.summary)));
        Ok(Some(report))
    }

    async fn shared(&self, named: Option<&Subject>) -> Result<Report> {
        let gdb = self.runner.debuggers().shared_with(named, self.scope).await?;
        let subject = gdb.subject().context(
            "No program is loaded. Name one after `--` on the command line, or load one with gdb_start_session_run.",
        )?;
        let timeout = self.timeout_for(&subject);
        let rerun = Rerun::like(&gdb, self.stdin.as_deref(), self.scope).await?;
        // Going on from a stop that the person chose would lose it.
        let is_users_stop = matches!(gdb.phase(), Phase::Stopped(halt) if is_chosen(&halt.stop));
        let is_repeat = match &rerun {
            Some(rerun) if !gdb.phase().is_live() => {
                !self.runner.is_asked_for(&rerun.loaded, self.scope).await
            }
            _ => false,
        };
        match rerun.as_ref().filter(|_| is_users_stop || is_repeat || self.stdin.is_some()) {
            Some(rerun) => self.in_private(&subject, Some(rerun.clone()), timeout, Purpose::Verdict).await,
            None => Box::pin(self.conclude(gdb, rerun, timeout, Purpose::Stay)).await,
        }
    }

    /// In a private gdb.
    pub(super) async fn examine(
        &self,
        subject: &Subject,
        timeout: Duration,
        purpose: Purpose,
    ) -> Result<Report> {
        let subject = &match subject {
            Subject::Program(run) => Subject::Program(self.target.resolve(run, false, self.scope).await?),
            other => other.clone(),
        };
        Box::pin(self.in_private(subject, Rerun::of(subject, self.stdin.as_deref()), timeout, purpose)).await
    }

    async fn in_private(
        &self,
        subject: &Subject,
        rerun: Option<Rerun>,
        timeout: Duration,
        purpose: Purpose,
    ) -> Result<Report> {
        let run = match subject {
            Subject::Program(invocation) => Some(self.runner.debug(invocation, self.scope).await?),
            _ => None,
        };
        let gdb = match &run {
            Some(run) => run.gdb.clone(),
            None => self.runner.debuggers().private_for(subject, self.scope).await?,
        };
        let work = async {
            if run.is_none() {
                gdb.load(subject, self.scope).await?;
            }
            if let Some(rerun) = &rerun {
                let stdin = Input::first_path(self.target, &rerun.stdin, self.scope).await?;
                Rerun { stdin, ..rerun.clone() }.apply(&gdb, self.scope).await?;
            }
            Box::pin(self.conclude(gdb.clone(), rerun, timeout, purpose)).await
        };
        let report = work.await;
        gdb.close().await;
        report
    }

    async fn conclude(
        &self,
        gdb: Arc<Debugger>,
        rerun: Option<Rerun>,
        timeout: Duration,
        purpose: Purpose,
    ) -> Result<Report> {
        let mut probe = Probe::new(gdb, self.scope).await?;
        probe.logs_as = probe.gdb.pid().filter(|_| purpose == Purpose::AwaitCrash);
        let is_attached = matches!(probe.gdb.hold(), Some(Hold::Attached | Hold::Stub));
        let was_running = probe.gdb.phase().is_running();
        let progress = (purpose != Purpose::AwaitCrash).then(|| self.scope.progress("Running triage"));
        let Verdict { mut diagnosis, may_leak } =
            Box::pin(watch::until_verdict(&probe, timeout, purpose)).await?;
        if let Some(rerun) = rerun.as_ref().filter(|_| may_leak) {
            diagnosis.report = self.leaks(&probe, rerun, timeout).await?.unwrap_or(diagnosis.report);
        }
        diagnosis.finish(&probe, &probe.output().await?).await?;
        drop(progress);
        if purpose == Purpose::Stay {
            if is_attached
                && was_running
                && !watch::is_at_fault(&probe.gdb.phase())
                && probe.gdb.phase().is_live()
            {
                probe.gdb.resume(crate::gdb::Move::Continue, self.scope).await?;
            } else if let Some((scene, own)) =
                diagnosis.scene.as_ref().and_then(|scene| Some((scene, scene.own()?)))
            {
                let at = scene.at(own);
                probe
                    .ask_all(&[
                        format!("-thread-select {}", at.thread),
                        format!("-stack-select-frame {}", at.level),
                    ])
                    .await?;
                probe.gdb.invalidate();
            }
        }
        // After an `exec`, gdb would start the new program again, with the old one's arguments.
        if diagnosis.lead.is_some() && diagnosis.is_after_exec {
            let advice = "another program started this one. To trace the value, run triage on it directly.";
            diagnosis.report.advice.insert(0, advice.into());
        } else if diagnosis.lead.is_some() && self.origin {
            self.publish(&diagnosis.report);
            let _progress = self.scope.progress("Tracing the bad value");
            if let Err(error) =
                Box::pin(origin::explain(self.runner, &probe, rerun, timeout, &mut diagnosis)).await
            {
                if error.is::<Cancelled>() {
                    return Err(error);
                }
                diagnosis.report.facts.push(format!("The origin was not traced: {error:#}"));
            }
        } else if diagnosis.lead.is_some() && rerun.is_some() {
            diagnosis.report.advice.insert(
                0,
                "triage with origin (--origin) runs it again to find the line that caused this.".into(),
            );
        }
        Ok(diagnosis.report)
    }

    fn publish(&self, report: &Report) {
        self.scope.emit(TriageEvent::Reported {
            report: Arc::new(report.clone()),
            revised: self.has_reported.swap(true, Ordering::Relaxed),
        });
    }

    /// LeakSanitizer cannot work under ptrace, so this is a second run, without gdb.
    async fn leaks(&self, probe: &Probe, rerun: &Rerun, timeout: Duration) -> Result<Option<Report>> {
        let groups = probe.ask_all(&["-list-thread-groups".into(), console("inferior 1")]).await?;
        let program =
            groups[0]["groups"].items().first().map(|group| group["executable"].str()).unwrap_or_default();
        // The variables may hold secrets.
        let run = Command::shell(rerun.bare_script(program)).shown_as(format!("{program} {}", rerun.words));
        let ran = self.runner.run_again(&rerun.loaded, run.timeout(3 * timeout), self.scope).await?.output;
        let report = sanitizer::first(probe, &ran.stderr_text()).await?;
        Ok(report.filter(|report| report.kind == Kind::Leak))
    }
}

/// The stop at `main` with which the IDE opens, an interrupt and a fault are not.
fn is_chosen(stop: &crate::protocol::debug::Stop) -> bool {
    stop.signal.is_none() && stop.reason != "interrupted" && stop.summary != "temporary breakpoint"
}
