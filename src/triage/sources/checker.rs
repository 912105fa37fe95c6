//! The other places that a sanitizer's report names: the allocation, the release, the other access.

use anyhow::Result;
use async_trait::async_trait;

use crate::program::sanitizer::Finding;
use crate::protocol::triage::Kind;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Declaration, Evidence, Reported};
use crate::triage::failure::{Failure, Note, Symptom};
use crate::triage::source::{Cost, Means, Source};

const ROLES: [(&str, Reported); 7] = [
    ("freed by", Reported::Freed),
    ("allocated", Reported::Allocated),
    ("previous write", Reported::LastWrite),
    ("previous atomic write", Reported::LastWrite),
    ("previous ", Reported::OtherAccess),
    ("acquired", Reported::HoldsLock),
    ("created by", Reported::ThreadCreated),
];

pub struct Checker;

#[async_trait]
impl Source for Checker {
    fn activity(&self) -> &'static str {
        "Reading the sanitizer's report"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        (!find(&case.failure).is_empty()).then_some(Cost::Reading)
    }

    async fn gather(&self, case: &mut Case, _: &mut Means<'_>) -> Result<()> {
        case.evidence.extend(find(&case.failure));
        Ok(())
    }
}

pub fn find(failure: &Failure) -> Vec<Evidence> {
    let mut found = match &failure.symptom {
        Symptom::Checker { finding, kind } => places(finding, *kind),
        _ => Vec::new(),
    };
    for note in &failure.notes {
        if let Note::Before(earlier) = note {
            let claim = Claim::Reported { role: Reported::EarlierError, title: earlier.kind().to_string() };
            found.extend(
                earlier
                    .location
                    .clone()
                    .map(|site| Evidence::observed(claim, site))
                    .into_iter()
                    .chain(find(earlier)),
            );
        }
    }
    found
}

fn places(finding: &Finding, kind: Kind) -> Vec<Evidence> {
    let mut found = Vec::new();
    // The first stack is the fault's own, which for a leak is the allocation.
    for stack in finding.stacks.iter().skip(usize::from(kind != Kind::Leak)).take(4) {
        let title = stack.title.to_lowercase();
        let Some((_, role)) = ROLES.into_iter().find(|(words, _)| title.contains(words)) else { continue };
        let title = [":", " here", " allocated from"]
            .iter()
            .fold(&*stack.title, |title, end| title.trim_end_matches(end));
        let mut sites = stack.frames.iter().map(|frame| frame.site.clone());
        found.extend(
            sites.next().map(|site| Evidence::observed(Claim::Reported { role, title: title.into() }, site)),
        );
        // A wrapper such as `xmalloc`, or a destructor, says less than its caller.
        let wraps = Claim::Wraps { is_release: role == Reported::Freed };
        let callers =
            sites.take(if matches!(role, Reported::Freed | Reported::Allocated) && kind != Kind::Leak {
                2
            } else {
                0
            });
        found.extend(callers.map(|site| Evidence::observed(wraps.clone(), site)));
    }
    let declared = |(name, site)| Evidence::observed(Claim::Declared(Declaration::Overrun(name)), site);
    found.extend(finding.variable.clone().map(declared));
    found
}
