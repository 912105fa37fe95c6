//! Where the threads of a hang wait, and where each lock was taken.

use anyhow::Result;
use async_trait::async_trait;

use crate::gdb::mi::Location;
use crate::protocol::triage::Site;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::failure::{Holder, Symptom, Wait, Waiter, locked_on};
use crate::triage::scene::Scene;
use crate::triage::source::{Cost, Means, Source};

const MAX_WAITERS: usize = 8;
const MAX_TAKERS: usize = 5;
/// How far up a lambda or a closure is searched, which has no definition by name.
const CLOSURE_LINES: u32 = 20;

pub struct Locks;

fn waiters(symptom: &Symptom) -> &[Waiter] {
    match symptom {
        Symptom::Deadlock(waiters) | Symptom::Blocked { waiters, .. } => {
            &waiters[..waiters.len().min(MAX_WAITERS)]
        }
        _ => &[],
    }
}

#[async_trait]
impl Source for Locks {
    fn activity(&self) -> &'static str {
        "Finding who holds the locks"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        (!waiters(&case.failure.symptom).is_empty()).then_some(Cost::Reading)
    }

    async fn gather(&self, case: &mut Case, _: &mut Means<'_>) -> Result<()> {
        case.evidence.extend(find(waiters(&case.failure.symptom)).await?);
        Ok(())
    }
}

pub async fn find(waiters: &[Waiter]) -> Result<Vec<Evidence>> {
    let mut found = Vec::new();
    for Waiter { scene, wait, .. } in waiters {
        let Wait::Lock { lock, holder } = wait else { continue };
        let Some(holding) = waiters.iter().find(|other| Holder::Thread(other.scene.thread) == *holder) else {
            found.extend(
                other_takers(scene, lock.address)
                    .await?
                    .into_iter()
                    .map(|site| Evidence::inferred(Claim::TakesLock, site)),
            );
            continue;
        };
        let site = acquisition(&holding.scene, lock.address, holding.scene.thread == scene.thread).await?;
        let claim = Claim::HoldsLock { thread: holding.scene.thread, lock: lock.clone() };
        found.extend(site.or(holding.site.clone()).map(|site| Evidence::inferred(claim, site)));
    }
    let waits =
        |it: &Waiter| Some(Evidence::observed(Claim::Waits { thread: it.scene.thread }, it.site.clone()?));
    found.extend(waiters.iter().skip(1).filter_map(waits));
    Ok(found)
}

/// The nearest line above where the holder is, in any of its own frames, that locks the lock at `address`.
async fn acquisition(scene: &Scene, address: u64, is_waiting_for_it: bool) -> Result<Option<Site>> {
    for (index, own) in scene.own_frames().into_iter().enumerate() {
        let site = scene.place(own);
        let Some((source, line)) = scene.source_of(&site).await? else { continue };
        let first =
            source.function_at(line).map_or(line.saturating_sub(CLOSURE_LINES), |it| *it.lines.start());
        for line in (first..=line - u32::from(is_waiting_for_it && index == 0)).rev() {
            let locks = source.code(line).is_some_and(|code| code.to_lowercase().contains("lock"));
            if locks && locked_on(scene, own, line, address).await?.is_some() {
                return scene.probe.quoted(Site { line: Some(line), ..site }).await.map(Some);
            }
        }
    }
    Ok(None)
}

/// The other lines of the waiter's file that lock something of the same name. One of them has left it locked.
async fn other_takers(scene: &Scene, address: u64) -> Result<Vec<Site>> {
    let own = scene.own().unwrap_or(0);
    let site = scene.place(own);
    let (Some((source, line)), Some(file)) = (scene.source_of(&site).await?, site.file) else {
        return Ok(Vec::new());
    };
    let Some(lock) = locked_on(scene, own, line, address).await? else { return Ok(Vec::new()) };
    let member = |expr: &str| expr.rsplit(['.', '>', '&']).next().map(str::to_owned);
    let calls = source
        .lines_with("lock")
        .into_iter()
        .filter(|&other| other != line)
        .flat_map(|other| source.calls(other..=other));
    let takers = calls.filter(|call| call.name.ends_with("lock") && !call.name.contains("unlock"));
    let takers: Vec<_> = takers
        .filter(|call| call.arguments.iter().any(|it| member(it) == member(&lock)))
        .take(MAX_TAKERS)
        .collect();
    let mut sites = Vec::new();
    for call in takers {
        sites.extend(scene.locate_first(Location::Line { file: file.clone(), line: call.line }).await?);
    }
    Ok(sites)
}
