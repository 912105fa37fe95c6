//! Begins a trail where the program itself does not stop: at the first wrong byte of output, or at a check that only
//! printed its complaint.

use anyhow::Result;
use async_trait::async_trait;

use super::reproduction;
use super::trail::{Tracer, follow_lead};
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::failure::{Lead, Symptom};
use crate::triage::scene::{Scene, calls};
use crate::triage::source::{Cost, Means, Source};

/// How much text on each side of the byte is held against the values on a line.
const CONTEXT_BYTES: u64 = 32;

pub struct WrongByte;
pub struct FailedCheck;

#[async_trait]
impl Source for WrongByte {
    fn activity(&self) -> &'static str {
        "Finding the line that printed the difference"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        matches!(case.failure.symptom, Symptom::WrongOutput { offset: Some(_), status: 0, .. })
            .then_some(Cost::Check(4))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let Symptom::WrongOutput { offset: Some(offset), .. } = case.failure.symptom else { return Ok(()) };
        let past = reproduction::open(means, &case.failure).await?;
        let past = means.past.insert(past);
        (case.failure.location, case.failure.stack) = Default::default();
        case.evidence.retain(|it| !matches!(it.claim, Claim::Failed | Claim::Called { .. }));
        let Some(address) = past.next_output(offset).await? else { return Ok(()) };
        let (word, at) = word_around(&past.scene, address).await?;
        past.fault = past.mark();
        // A literal may be written out as it is.
        past.back_to_write(address, 1, None).await?;
        (case.failure.location, case.failure.stack) =
            (calls::own_site(&past.scene).await?, past.scene.stack());
        case.evidence
            .extend(case.failure.location.clone().map(|site| Evidence::observed(Claim::Failed, site)));
        case.failure.lead = Some(Lead::Printed { address, word, at });
        case.is_reproduced = Some(true);
        Ok(())
    }
}

/// The number or the word that holds the byte, and the byte's place in it.
async fn word_around(scene: &Scene, address: u64) -> Result<(Vec<u8>, usize)> {
    let before = scene.read(address - CONTEXT_BYTES, CONTEXT_BYTES).await?;
    let after = scene.read(address, CONTEXT_BYTES).await?;
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-._".contains(byte);
    let at = before.iter().rev().take_while(is_part).count();
    let length = after.iter().take_while(is_part).count().max(usize::from(at == 0)).min(after.len());
    Ok(([&before[before.len() - at..], &after[..length]].concat(), at))
}

#[async_trait]
impl Source for FailedCheck {
    fn activity(&self) -> &'static str {
        "Tracing the value that the check found wrong"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        let has_only_printed = matches!(case.failure.symptom, Symptom::Ended(_)) && case.trail.is_none();
        (case.check.is_some() && has_only_printed && !case.results.spectrum.is_empty())
            .then_some(Cost::Search(11))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (Some(spectrum), Some(check)) =
            (means.bench.opened().and_then(|it| it.spectrum.as_ref()), &case.failure.location)
        else {
            return Ok(());
        };
        // The code that complains is the last that a branch on the check's line leads to.
        let blocks = || {
            spectrum
                .survey
                .order
                .iter()
                .map(|&it| &spectrum.survey.blocks[it])
                .filter(|it| (&it.site.file, it.site.line) == (&check.file, check.line))
        };
        let ways: Vec<_> = blocks().filter_map(|it| it.ways()).flatten().collect();
        let complaint = blocks().rfind(|it| ways.contains(&it.address())).or(blocks().next());
        let Some((module, address)) = complaint.map(|it| (it.module.clone(), it.address())) else {
            return Ok(());
        };
        let mut past = reproduction::open(means, &case.failure).await?;
        let traced = async {
            if past.first_arrival_in(&module, address).await? {
                past.fault = past.mark();
                let mut tracer = Tracer::new(&mut past, 0);
                follow_lead(&mut tracer, &Lead::Condition).await?;
                tracer.hand_over(case);
            }
            anyhow::Ok(())
        };
        let traced = Box::pin(traced).await;
        match means.past.replace(past) {
            Some(earlier) => earlier.timeline.close().await.and(traced),
            None => traced,
        }
    }
}
