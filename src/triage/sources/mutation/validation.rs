//! A mutant with which the failure was gone is a cure only if that was no chance, the runs that passed still do, and
//! the tests still notice other faults.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::candidate::{Candidate, Tried};
use crate::program::own::{is_test_file, is_test_function};
use crate::protocol::triage::Site;
use crate::run::rig::{Attempt, Ending, Outcome, Record};
use crate::triage::case::Case;
use crate::triage::experiments::{Experiments, Reference, Spectrum};

/// Each with a run without the change beside it.
const CONFIRMATIONS: usize = 3;
/// Most false cures break one of the passing runs that are most like the failing one.
const NEAREST: usize = 4;
const MAX_CURES_A_LINE: usize = 3;
const MAX_WITNESSES: usize = 6;
const MAX_WITNESS_RUNS: usize = 240;

pub struct Validation<'a> {
    spectrum: &'a Spectrum,
    /// Runs that pass, each with a fault put in that its check notices.
    witnesses: Option<Vec<Attempt>>,
    /// The script that ran the test, if no other test of it fails.
    script: Option<Attempt>,
    /// The check is part of the code that is changed, as an interpreter's `assert` is.
    may_silence: bool,
    /// For each function of the test that was on the stack at the failure, its blocks. A cure still comes to each.
    landmarks: Vec<Vec<usize>>,
}

impl<'a> Validation<'a> {
    pub fn new(case: &Case, spectrum: &'a Spectrum) -> Self {
        let (suite, blocks) = (case.suite.as_ref(), &spectrum.survey.blocks);
        let places = case.failure.stack.entries.iter().map(|(site, _)| site).chain(&case.failure.location);
        let blocks_of = |site: &Site| {
            Vec::from_iter(
                (0..blocks.len())
                    .filter(|&it| spectrum.is_test[it] && blocks[it].site.function == site.function),
            )
        };
        let is_test =
            |site: &&Site| is_test_function(&site.function) || site.file.as_deref().is_some_and(is_test_file);
        let landmarks = places.filter(is_test).map(blocks_of).filter(|it| !it.is_empty()).collect();
        let script =
            suite.filter(|it| it.others.iter().all(|it| it.has_passed)).and_then(|it| it.script.as_ref());
        let may_silence =
            case.results.right_output.is_none() && suite.is_none_or(|it| it.chosen.stopping.is_none());
        Self {
            spectrum,
            witnesses: None,
            script: script.map(|run| Attempt::new(run, Duration::from_secs(20))),
            may_silence,
            landmarks,
        }
    }

    /// Decides on each mutant that has passed. Gives false if the program passes without any change, too.
    pub async fn settle(
        &mut self,
        lab: &mut Experiments<'_>,
        all: &mut [Candidate],
        limit: Duration,
        deadline: Instant,
    ) -> Result<bool> {
        let Spectrum { passing, failing, survey, .. } = self.spectrum;
        let passes =
            |all: &[Candidate]| Vec::from_iter((0..all.len()).filter(|&it| all[it].result == Tried::Passes));
        let covering = |it: &Candidate| Vec::from_iter(passing.iter().filter(|run| run.covers[it.block]));
        let altering = Vec::from_iter((0..all.len()).filter(|&it| all[it].result == Tried::Alters));
        let two = |it: &Candidate| covering(it).iter().take(2).map(|run| run.attempt.clone()).collect();
        for (number, outcomes) in try_each(lab, all, altering, &two, deadline).await? {
            let is_specific =
                covering(&all[number]).iter().zip(&outcomes).all(|(run, it)| run.still_passes(it));
            all[number].result = if is_specific { Tried::AltersOnly } else { Tried::AltersOthers };
        }
        if passes(all).is_empty() {
            return Ok(true);
        }
        let (patient, covered) = (lab.failing.within(4 * limit), lab.failing.recording(Record::Coverage));
        if lab
            .rig
            .run(&vec![patient.clone(); CONFIRMATIONS], deadline)
            .await?
            .iter()
            .any(|it| lab.is_cured(it))
        {
            return Ok(false);
        }
        let first_broken = |runs: &[&Reference], outcomes: &[Outcome]| {
            let broken = runs.iter().zip(outcomes).find(|(run, outcome)| !run.still_passes(outcome));
            broken.map(|(run, _)| Tried::Breaks(run.name.clone()))
        };
        let nearest =
            |it: &Candidate| covering(it).iter().take(NEAREST).map(|run| run.attempt.clone()).collect();
        for (number, outcomes) in try_each(lab, all, passes(all), &nearest, deadline).await? {
            all[number].result = first_broken(&covering(&all[number]), &outcomes).unwrap_or(Tried::Passes);
        }
        let traced = |_: &Candidate| Vec::from_iter((!self.landmarks.is_empty()).then(|| covered.clone()));
        for (number, outcomes) in try_each(lab, all, passes(all), &traced, deadline).await? {
            let has_run_test = |it: &Outcome| {
                self.landmarks.iter().all(|blocks| blocks.iter().any(|block| it.hits.contains(block)))
            };
            if !outcomes.iter().all(has_run_test) {
                all[number].result = Tried::Silences;
            }
        }
        if self.may_silence && self.witnesses.is_none() && !passes(all).is_empty() {
            self.witnesses = Some(self.find_witnesses(lab, all, deadline).await?);
        }
        let witnesses = self.witnesses.clone().unwrap_or_default();
        for (number, outcomes) in try_each(lab, all, passes(all), &|_| witnesses.clone(), deadline).await? {
            let hidden = outcomes.iter().filter(|it| it.ending == Ending::Exited(0)).count();
            if hidden >= 2 && 2 * hidden >= outcomes.len() {
                all[number].result = Tried::Silences;
            }
        }
        for number in passes(all) {
            let site = &survey.blocks[all[number].block].site;
            let on_line = all
                .iter()
                .filter(|it| matches!(it.result, Tried::Cures(..)) && survey.blocks[it.block].site == *site);
            if on_line.count() >= MAX_CURES_A_LINE && passing.len() > NEAREST {
                all[number].result = Tried::AltersOnly;
                continue;
            }
            let runs = covering(&all[number]);
            let later = &runs[runs.len().min(NEAREST)..];
            let attempts: Vec<_> = std::iter::repeat_n(&patient, CONFIRMATIONS)
                .chain(failing.iter().chain(later.iter().copied()).map(|it| &it.attempt))
                .chain(&self.script)
                .cloned()
                .collect();
            let Some((_, outcomes)) =
                try_each(lab, all, vec![number], &|_| attempts.clone(), deadline).await?.pop()
            else {
                break;
            };
            let (again, rest) = outcomes.split_at(CONFIRMATIONS);
            let (others, rest) = rest.split_at(failing.len());
            let cured = failing.iter().zip(others).filter(|(_, it)| it.ending == Ending::Exited(0));
            let fails_script = rest.get(later.len()).is_some_and(|it| it.ending != Ending::Exited(0));
            all[number].result = match first_broken(later, rest) {
                _ if !again.iter().all(|it| lab.is_cured(it)) => Tried::Other,
                Some(broken) => broken,
                None if fails_script => Tried::Breaks("the script".into()),
                // One that does not come by the change cannot tell it from the original.
                None => Tried::Cures(
                    passing.iter().filter(|it| it.run.is_some()).count(),
                    cured.map(|(it, _)| it.name.clone()).collect(),
                ),
            };
        }
        Ok(true)
    }

    /// A mutant that left the failure as it was does not crash the program, so where it fails a run, the check has spoken.
    async fn find_witnesses(
        &self,
        lab: &mut Experiments<'_>,
        all: &[Candidate],
        deadline: Instant,
    ) -> Result<Vec<Attempt>> {
        let harmless = all
            .iter()
            .filter(|it| matches!(it.result, Tried::Same | Tried::AltersOnly | Tried::AltersOthers));
        let spoiled = harmless.filter_map(|it| {
            Some(self.spectrum.passing.iter().find(|run| run.covers[it.block])?.attempt.with(&it.patch))
        });
        let spoiled: Vec<_> = spoiled.take(MAX_WITNESS_RUNS).collect();
        let mut found = Vec::new();
        for some in spoiled.chunks(MAX_WITNESS_RUNS / 4) {
            if found.len() < MAX_WITNESSES {
                let outcomes = lab.rig.run(some, deadline).await?;
                let noticed = some
                    .iter()
                    .zip(outcomes)
                    .filter(|(_, it)| (&it.ending, it.fault) == (&lab.baseline.ending, lab.baseline.fault));
                found.extend(noticed.map(|(attempt, _)| attempt.clone()));
            }
        }
        Ok(found.iter().step_by(found.len().div_ceil(MAX_WITNESSES).max(1)).cloned().collect())
    }
}

/// Makes the runs of each of these mutants. One whose runs did not all fit in the time is left out.
async fn try_each(
    lab: &mut Experiments<'_>,
    all: &[Candidate],
    numbers: Vec<usize>,
    runs_of: &(dyn Fn(&Candidate) -> Vec<Attempt> + Sync),
    deadline: Instant,
) -> Result<Vec<(usize, Vec<Outcome>)>> {
    let mutated = |it: &Candidate| Vec::from_iter(runs_of(it).iter().map(|run| run.with(&it.patch)));
    let attempts: Vec<_> = numbers.iter().map(|&it| mutated(&all[it])).collect();
    let mut outcomes = lab.rig.run(&attempts.concat(), deadline).await?.into_iter();
    let share = |(number, attempts): (usize, &Vec<Attempt>)| {
        let own: Vec<_> = outcomes.by_ref().take(attempts.len()).collect();
        (own.len() == attempts.len()).then_some((number, own))
    };
    Ok(numbers.into_iter().zip(&attempts).map_while(share).collect())
}
