//! Takes back the write at which the trail begins, and sees whether the failure goes away.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::protocol::triage::{Basis, Kind};
use crate::run::timeline::Aftermath;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::past::{Mark, Store};
use crate::triage::source::{Cost, Means, Source};

/// A run that gets past its failure has more to do than the one that failed.
const GRACE: Duration = Duration::from_secs(2);
/// One run may pass by chance.
const RUNS: usize = 2;

pub struct Intervention;

/// The write, if it has replaced one value by another.
fn undoable(origin: &Evidence) -> Option<(&Mark, Store, u64)> {
    let (Claim::Wrote { old: Some(old), new, .. }, Some(mark)) = (&origin.claim, &origin.mark) else {
        return None;
    };
    Some((mark, mark.store?, old.bits)).filter(|_| old != new && (old.bits != 0 || !old.is_pointer))
}

#[async_trait]
impl Source for Intervention {
    fn activity(&self) -> &'static str {
        "Trying without that write"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        // A status is set on the way out, so taking that back only hides the failure.
        let is_fault = !matches!(case.kind(), Kind::None | Kind::ExitStatus)
            && !case.is_wrong_result()
            && !case.is_flaky();
        case.origin().and_then(undoable).filter(|_| is_fault).map(|_| Cost::Search(1))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (Some(past), Some(origin)) =
            (&mut means.past, case.trail.as_mut().and_then(|it| it.steps.last_mut()))
        else {
            return Ok(());
        };
        let Some((mark, store, old)) = undoable(origin) else { return Ok(()) };
        // What a variable held before its declaration is chance.
        if let (Claim::Wrote { what, is_local: true, .. }, Some((source, line))) =
            (&origin.claim, past.scene.source_of(&origin.site).await?)
            && what.last_name().is_none_or(|name| source.declaration(name, line) == Some(line))
        {
            return Ok(());
        }
        let (failing, limit) = (past.failing_instruction, GRACE + 3 * means.run_time);
        let Some(runs) = past.timeline.runs() else { return Ok(()) };
        for _ in 0..RUNS {
            let aftermath =
                Box::pin(runs.experiment(&mark.moment, (store.address, store.size, old), failing, limit))
                    .await?;
            // A run that gives up for another reason before it comes to the failing line proves nothing.
            if !matches!(aftermath, Aftermath::Exited { status: Some(status), has_passed } if status == 0 || has_passed)
            {
                return Ok(());
            }
        }
        origin.basis = Basis::Proven;
        Ok(())
    }
}
