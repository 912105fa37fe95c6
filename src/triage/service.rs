//! Waits for a systemd unit's next crash.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::job::Job;
use super::remains;
use super::watch::Purpose;
use crate::bus::{Cancelled, Scope};
use crate::exec::{Command, Executor};
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Kind, Report};

/// systemd-coredump stores a core some time after the process has gone.
const CORE_PATIENCE: Duration = Duration::from_secs(10);

/// Where systemd keeps cores the service runs untouched, and its core is read. Elsewhere gdb waits in it.
pub async fn next_crash(job: &Job<'_>, name: &str) -> Result<Report> {
    let (target, scope) = (job.target, job.scope);
    let keeps_cores = remains::core_pattern(target, scope).await?.contains("systemd-coredump");
    let mut known = Unit::read(target, name, scope).await?;
    let progress = scope.progress(format!("Waiting for {name} to crash"));
    let began = Instant::now();
    let left = || {
        job.timeout
            .map_or(Duration::from_secs(u32::MAX.into()), |limit| limit.saturating_sub(began.elapsed()))
    };
    let mut tried = 0;
    while !left().is_zero() {
        if known.pid != 0 && known.pid != tried && !keeps_cores {
            tried = known.pid;
            match job.examine(&Subject::Pid { pid: known.pid }, left(), Purpose::AwaitCrash).await {
                Ok(report) if report.kind == Kind::None => {}
                Ok(report) => return Ok(report),
                Err(error) if error.is::<Cancelled>() => return Err(error),
                Err(error) => progress.update(format!("without gdb: {error:#}"), None, None),
            }
        }
        scope.cancellable(tokio::time::sleep(Unit::POLL)).await?;
        let now = Unit::read(target, name, scope).await?;
        // A run can begin and end between two looks, and a restart can hide the end of the one before.
        let ended = match () {
            () if now.pid == 0 && (known.pid != 0 || now.last_pid != known.last_pid) => Some(now.last_pid),
            () => Some(known.pid).filter(|&pid| pid != 0 && pid != now.pid),
        };
        let failure = now.failure(name).filter(|_| now.pid == 0);
        if let Some(pid) = ended.filter(|_| now.pid != 0 || failure.is_some()) {
            let may_have_core = keeps_cores && failure.as_ref().is_none_or(|it| it.kind != Kind::OutOfMemory);
            let patience = if may_have_core { CORE_PATIENCE } else { Duration::ZERO };
            if let Some(report) = remains(job, pid, patience).await? {
                return Ok(report);
            }
            if let Some(report) = failure {
                let logged = remains::journal(target, pid, scope).await?;
                return Ok(Report { output: super::last_lines(&logged, &report), ..report });
            }
        }
        known = now;
    }
    Ok(Report::new(Kind::None, format!("{name} did not crash within {} s.", began.elapsed().as_secs())))
}

async fn remains(job: &Job<'_>, pid: u32, patience: Duration) -> Result<Option<Report>> {
    let began = Instant::now();
    loop {
        let report = job.last_crash(&Subject::Pid { pid }).await?;
        if report.is_some() || began.elapsed() >= patience {
            return Ok(report);
        }
        job.scope.cancellable(tokio::time::sleep(2 * Unit::POLL)).await?;
    }
}

/// What systemd says of a unit's main process.
#[derive(Clone, Default, PartialEq)]
struct Unit {
    /// 0 when there is none.
    pid: u32,
    /// Of the newest run, which may have ended.
    last_pid: u32,
    result: String,
    /// `si_code` and `si_status` of the newest run's end.
    ending: (u32, u32),
}

impl Unit {
    const POLL: Duration = Duration::from_millis(250);

    async fn read(target: &Executor, name: &str, scope: &Scope) -> Result<Self> {
        let properties = "--property=LoadState,MainPID,ExecMainPID,ExecMainCode,ExecMainStatus,Result";
        let shown = target
            .run(Command::program(["systemctl", "show", properties, "--", name]).quiet(), scope)
            .await?;
        let shown =
            shown.checked().map_err(|error| error.context("--service needs systemd on the target"))?;
        let shown = shown.stdout_text();
        let text = |key: &str| {
            shown.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default()
        };
        let number = |key: &str| text(key).parse().unwrap_or(0);
        ensure!(
            text("LoadState") != "not-found",
            "There is no unit {name}. `systemctl list-units` lists them."
        );
        Ok(Self {
            pid: number("MainPID"),
            last_pid: number("ExecMainPID"),
            result: text("Result").into(),
            ending: (number("ExecMainCode"), number("ExecMainStatus")),
        })
    }

    /// How the newest run failed, for when there is neither a process nor a core to ask.
    fn failure(&self, name: &str) -> Option<Report> {
        let signal = nix::sys::signal::Signal::try_from(self.ending.1 as i32)
            .map_or("a signal", |signal| signal.as_str());
        let (kind, what) = match (&*self.result, self.ending.0) {
            ("success", _) | (_, 0) => return None,
            ("oom-kill", _) => (Kind::OutOfMemory, "was ended by the OOM killer".into()),
            (_, 1) => (Kind::ExitStatus, format!("exited with status {}", self.ending.1)),
            _ if signal == "SIGABRT" => (Kind::Abort, "aborted, and left no core".into()),
            _ if matches!(signal, "SIGSEGV" | "SIGBUS") => {
                (Kind::BadAccess, format!("died of {signal}, and left no core"))
            }
            _ => (Kind::ExitStatus, format!("was ended by {signal}")),
        };
        Some(Report::new(kind, format!("systemd says that process {} of {name} {what}.", self.last_pid)))
    }
}
