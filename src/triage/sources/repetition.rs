//! How often a program fails that does not always fail.

use anyhow::Result;
use async_trait::async_trait;

use crate::protocol::triage::Kind;
use crate::triage::case::Case;
use crate::triage::source::{Cost, Means, Source};

pub struct Repetition;

#[async_trait]
impl Source for Repetition {
    fn activity(&self) -> &'static str {
        "Counting how often it fails"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        // Each run of one that hangs would take all the time.
        let ends = !matches!(case.kind(), Kind::None | Kind::Deadlock | Kind::Blocked | Kind::BusyLoop);
        (ends && case.run.is_some() && (case.hints.repeat > 1 || case.is_flaky()))
            .then_some(Cost::Check(case.hints.repeat))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        means.bench.steady(case, means.deadline).await.map(drop)
    }
}
