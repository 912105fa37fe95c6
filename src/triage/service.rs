//! Waits for a systemd unit's next crash.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::field::{self, Unit};
use super::job::Job;
use super::watch::Purpose;
use crate::bus::Cancelled;
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Kind, Report};

/// systemd-coredump stores a core some time after the process has gone.
const CORE_PATIENCE: Duration = Duration::from_secs(10);

/// Where systemd keeps cores the service runs untouched, and its core is read. Elsewhere gdb waits in it.
pub async fn next_crash(job: &Job<'_>, name: &str) -> Result<Report> {
    let (target, scope) = (job.target, job.scope);
    let keeps_cores = field::core_pattern(target, scope).await?.contains("systemd-coredump");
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
                let logged = field::journal(target, pid, scope).await?;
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
