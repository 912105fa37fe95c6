//! The place of the failure, and its callers.

use anyhow::Result;
use async_trait::async_trait;

use crate::protocol::triage::Kind;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::failure::Failure;
use crate::triage::source::{Cost, Means, Source};

const MAX_CALLERS: usize = 6;

pub struct Stack;

#[async_trait]
impl Source for Stack {
    fn activity(&self) -> &'static str {
        "Reading the stack"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        (case.failure.location.is_some() && case.failure.kind() != Kind::None).then_some(Cost::Reading)
    }

    async fn gather(&self, case: &mut Case, _: &mut Means<'_>) -> Result<()> {
        case.evidence.extend(find(&case.failure));
        Ok(())
    }
}

pub fn find(failure: &Failure) -> Vec<Evidence> {
    let Some(location) = &failure.location else { return Vec::new() };
    let callers =
        failure.stack.entries.iter().map(|(site, _)| site).filter(|site| !site.is_same_line(location));
    let called = (1..)
        .zip(callers.take(MAX_CALLERS))
        .map(|(depth, site)| Evidence::observed(Claim::Called { depth }, site.clone()));
    [Evidence::observed(Claim::Failed, location.clone())].into_iter().chain(called).collect()
}
