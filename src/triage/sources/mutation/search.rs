//! Tries the mutants, the likeliest first, and publishes what they show after each round.

use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

use super::candidate::{Candidate, Tried, plausibility};
use super::scoring;
use super::validation::Validation;
use crate::program::names::short_name;
use crate::protocol::payload::hex;
use crate::protocol::triage::Frequency;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Effect};
use crate::triage::experiments::{Experiments, Spectrum};
use crate::triage::rank::has_cause;
use crate::triage::source::{Cost, Means, Source};
use crate::triage::sources::contrast::{SLACK, has_oracle};

const SHARE_OF_TIME: f32 = 0.75;
const ROUND: Duration = Duration::from_secs(3);
const MAX_IN_A_ROUND: usize = 3000;
/// A run that gets past its failure may have this much more to do.
const LONGER: u32 = 10;
/// Once a change cures every failing test, code that is this much less suspicious is left alone.
const WORTH_TRYING: f32 = 0.6;

pub struct Mutation;

#[async_trait]
impl Source for Mutation {
    fn activity(&self) -> &'static str {
        "Trying small changes to the code"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        (!case.results.spectrum.is_empty() && has_oracle(case) && !has_cause(case))
            .then_some(Cost::Search(15))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (until, probe) = (means.after_share(SHARE_OF_TIME), means.debuggee.probe());
        let Some(lab) = means.bench.steady(case, means.deadline).await? else { return Ok(()) };
        let Some(spectrum) = lab.spectrum.take() else { return Ok(()) };
        let progress = means.debuggee.scope.progress("Changing one instruction at a time");
        let (mut all, mut validation) = (candidates(case, &spectrum), Validation::new(case, &spectrum));
        let (mut open, mut limit): (Vec<_>, _) = ((0..all.len()).collect(), limit_for(lab, &spectrum));
        let mut has_retried = false;
        while !open.is_empty() && Instant::now() < until {
            let failing = lab.failing.within(limit);
            let attempts: Vec<_> =
                open.iter().take(MAX_IN_A_ROUND).map(|&it| failing.with(&all[it].patch)).collect();
            let outcomes = lab.rig.run(&attempts, until.min(Instant::now() + ROUND)).await?;
            for (number, outcome) in open.drain(..outcomes.len()).zip(&outcomes) {
                all[number].result = Tried::of(outcome, lab);
            }
            let is_steady = Box::pin(validation.settle(lab, &mut all, limit, means.deadline)).await?;
            let is_whole_cure = |it: &&Candidate| matches!(&it.result, Tried::Cures(1.., cured) if cured.len() == spectrum.failing.len());
            let best =
                all.iter().filter(is_whole_cure).map(|it| spectrum.scores[it.block]).fold(0.0, f32::max);
            open.retain(|&it| spectrum.scores[all[it].block] >= WORTH_TRYING * best);
            let has_cure = all.iter().any(|it| matches!(it.result, Tried::Cures(..)));
            if open.is_empty()
                && !has_cure
                && !std::mem::replace(&mut has_retried, true)
                && spectrum.passing.is_empty()
            {
                (open, limit) = (
                    (0..all.len()).filter(|&it| all[it].result == Tried::TimedOut).collect(),
                    LONGER * limit,
                );
            }
            case.evidence.retain(|it| !matches!(it.claim, Claim::Mutated(_)));
            if !is_steady {
                let Frequency { failed, runs } = case.results.frequency.unwrap_or_default();
                (case.results.frequency, case.results.proof) =
                    (Some(Frequency { failed, runs: runs + 1 }), None);
                return Ok(());
            }
            let is_searched = open.is_empty() && case.hints.function.is_none() && case.hints.change.is_none();
            let mut found = scoring::evidence(&all, &spectrum, lab.right_output.is_some(), is_searched);
            for evidence in &mut found {
                evidence.site = probe.quoted(evidence.site.clone()).await?;
            }
            case.results.proof = found.first().and_then(|it| match &it.claim {
                Claim::Mutated(mutant) if matches!(mutant.effect, Effect::Cures { .. }) => {
                    Some((it.site.clone(), (**mutant).clone()))
                }
                _ => None,
            });
            case.evidence.extend(found);
            let tried = all.iter().filter(|it| it.result != Tried::Untried).count();
            case.results.mutants = Some((tried, all.len()));
            let next =
                open.first().map(|&it| format!("in {}", spectrum.survey.blocks[all[it].block].site.function));
            progress.update(next.unwrap_or_default(), Some(tried as u64), Some(all.len() as u64));
            (means.publish)(case);
        }
        Ok(())
    }
}

/// Most mutants that never end are told by taking a few times as long as a run that does.
fn limit_for(lab: &Experiments, spectrum: &Spectrum) -> Duration {
    let nearest = spectrum.passing.iter().take(3).map(|it| it.outcome.seconds);
    Duration::from_secs_f32(3.0 * nearest.fold(lab.baseline.seconds, f32::max)) + SLACK
}

fn candidates(case: &Case, Spectrum { survey, scores, is_test, .. }: &Spectrum) -> Vec<Candidate> {
    let hints = &case.hints;
    let mut all = Vec::new();
    for &block in survey.order.iter().rev().filter(|&&block| !is_test[block]) {
        let function = &survey.blocks[block].site.function;
        if hints.function.as_ref().is_none_or(|name| name == function || *name == short_name(function)) {
            let mutations = survey.mutations(&survey.blocks[block]).into_iter();
            all.extend(mutations.map(|(mutation, patch, original)| Candidate {
                block,
                mutation,
                patch,
                original: original.into(),
                result: Tried::Untried,
            }));
        }
    }
    all.retain(|it| {
        hints.change.as_ref().is_none_or(|change| *change == (it.patch.address, hex(&it.patch.bytes)))
    });
    let promise = |it: &Candidate| scores[it.block].powi(2) * (0.3 + plausibility(it.mutation));
    all.sort_by(|one, other| promise(other).total_cmp(&promise(one)));
    all
}
