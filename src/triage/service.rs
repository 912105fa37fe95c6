//! Waits for a systemd unit's next crash.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::case::Case;
use super::failure::systemd::Unit;
use super::failure::{Failure, Health, Patience, Purpose, Symptom, post_mortem};
use super::job::Job;
use crate::bus::Cancelled;
use crate::protocol::subject::Subject;
use crate::protocol::triage::Kind;

const POLL: Duration = Duration::from_millis(250);
/// systemd-coredump stores a core some time after the process has gone.
const CORE_PATIENCE: Duration = Duration::from_secs(10);

/// Where systemd keeps cores the service runs untouched, and its core is read. Elsewhere gdb waits in it.
pub async fn next_crash(job: &Job<'_>, name: &str) -> Result<Case> {
    let (target, scope) = (job.target, job.scope);
    let keeps_cores = post_mortem::core_pattern(target, scope).await?.contains("systemd-coredump");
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
            match job
                .examine(&Subject::Pid { pid: known.pid }, Patience::Exactly(left()), Purpose::AwaitCrash)
                .await
            {
                Ok(case) if case.failure.kind() == Kind::None => {}
                Err(error) if !error.is::<Cancelled>() => {
                    progress.update(format!("without gdb: {error:#}"), None, None)
                }
                found => return found,
            }
        }
        scope.cancellable(tokio::time::sleep(POLL)).await?;
        let now = Unit::read(target, name, scope).await?;
        // A run can begin and end between two looks, and a restart can hide the end of the one before.
        let ended = match now.pid == 0 && (known.pid != 0 || now.last_pid != known.last_pid) {
            true => Some(now.last_pid),
            false => Some(known.pid).filter(|&pid| pid != 0 && pid != now.pid),
        };
        let failure = now.failure(name).filter(|_| now.pid == 0);
        if let Some(pid) = ended.filter(|_| now.pid != 0 || failure.is_some()) {
            let may_have_core =
                keeps_cores && failure.as_ref().is_none_or(|it| it.kind() != Kind::OutOfMemory);
            let gives_up = Instant::now() + if may_have_core { CORE_PATIENCE } else { Duration::ZERO };
            loop {
                match job.remains(&Subject::Pid { pid }).await? {
                    Some(case) => return Ok(case),
                    None if Instant::now() >= gives_up => break,
                    None => scope.cancellable(tokio::time::sleep(2 * POLL)).await?,
                }
            }
            if let Some(failure) = failure {
                return Ok(Case::new(Failure {
                    output: post_mortem::journal(target, pid, scope).await?,
                    ..failure
                }));
            }
        }
        known = now;
    }
    Ok(Case::new(Failure::new(Symptom::Healthy(Health::NoCrash {
        unit: name.into(),
        within: began.elapsed(),
    }))))
}
