//! Compares the code that the failing run executes with that of the runs that pass.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;

use crate::program::arch::Flow;
use crate::program::own::{is_test_file, is_test_function};
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::{Kind, Site};
use crate::run::rig::{Attempt, Ending, Record, Survey};
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::experiments::{Reference, Spectrum};
use crate::triage::source::{Cost, Means, Source};

const MAX_PASSING: usize = 200;
const MAX_FAILING: usize = 24;
const MAX_FUNCTIONS: usize = 8;
const MAX_LINES_A_FUNCTION: usize = 4;
const SHARE_OF_TIME: f32 = 0.15;
/// What a run gets beyond some multiple of the time that it has taken.
pub const SLACK: Duration = Duration::from_millis(20);

pub struct Contrast;

/// Whether it is known what a right run does. That a crash stays away is not enough, since most changes to the code
/// that leads to it have that effect.
pub fn has_oracle(case: &Case) -> bool {
    case.is_wrong_result() || case.has_passing_runs() || case.hints.method.is_some()
}

#[async_trait]
impl Source for Contrast {
    fn activity(&self) -> &'static str {
        "Comparing it with runs that pass"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        // For a crash, the stack and the trail tell more than what a part of the input leaves out.
        let has_near_inputs = case.results.has_near_inputs && case.kind() == Kind::ExitStatus;
        (case.allows_experiments() && (has_oracle(case) || has_near_inputs)).then_some(Cost::Search(10))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (until, probe) = (means.after_share(SHARE_OF_TIME), means.debuggee.probe());
        let Some(lab) = means.bench.steady(case, means.deadline).await? else { return Ok(()) };
        let survey = Box::pin(Survey::take(&mut lab.rig, &lab.modules, &lab.failing)).await?;
        let mut all = references(case, &lab.failing, &lab.near)?;
        let traced: Vec<_> = all.iter().map(|(it, _)| it.attempt.recording(Record::Coverage)).collect();
        let outcomes =
            lab.rig.run(&traced, until.max(std::time::Instant::now() + Duration::from_secs(1))).await?;
        all.truncate(outcomes.len());
        let plain = lab
            .rig
            .run(&Vec::from_iter(all.iter().map(|(it, _)| it.attempt.clone())), means.deadline)
            .await?;
        let (mut passing, mut failing) = (Vec::new(), Vec::new());
        for (((mut it, should_pass), traced), outcome) in all.into_iter().zip(outcomes).zip(plain) {
            it.covers = vec![false; survey.blocks.len()];
            traced.hits.iter().for_each(|&block| it.covers[block] = true);
            let passes = outcome.ending == Ending::Exited(0)
                || it.holds_output && matches!(outcome.ending, Ending::Exited(_));
            if it.holds_output && it.run.is_some() && !passes {
                bail!("The program does not work with --passing {:?}.", it.name);
            }
            it.holds_output &= outcome.digest == traced.digest;
            it.attempt.limit = Duration::from_secs_f32(4.0 * outcome.seconds) + 5 * SLACK;
            // One that does otherwise here, or from run to run, tells nothing.
            if passes == should_pass && outcome.ending == traced.ending && !traced.hits.is_empty() {
                if passes { &mut passing } else { &mut failing }.push(Reference { outcome, ..it });
            }
        }
        passing.sort_by_key(|it| it.covers.iter().filter(|covers| !**covers).count());
        let count = |runs: &[Reference], block: usize| runs.iter().filter(|it| it.covers[block]).count();
        let counts: Vec<_> =
            (0..survey.blocks.len()).map(|it| (1 + count(&failing, it), count(&passing, it))).collect();
        let scores: Vec<_> =
            counts.iter().map(|&(failed, passed)| ochiai(failed, passed, 1 + failing.len())).collect();
        let is_test = test_code(case, &Vec::from_iter(survey.blocks.iter().map(|it| &*it.site)));
        // Of equals, the one that the run comes to first may have led to the others.
        let mut order: Vec<_> = survey.order.iter().copied().filter(|&block| !is_test[block]).collect();
        order.sort_by(|&one, &other| scores[other].total_cmp(&scores[one]));
        let top = order.first().map_or(1.0, |&block| scores[block]);
        case.results.only_failing = only_failing(&survey, &counts, !passing.is_empty()).into();
        let (mut lines, mut functions) = (HashSet::new(), HashMap::new());
        for block in order {
            let (site, score, (failed, passed)) = (&survey.blocks[block].site, scores[block], counts[block]);
            // A function's first and last lines say no more than those between them.
            let leaves =
                survey.blocks[block].operations.last().is_some_and(|it| it.instruction.flow == Flow::Return);
            if survey.blocks[block].is_prologue || leaves {
                continue;
            }
            if !lines.insert((&site.file, site.line)) {
                continue;
            }
            case.results.spectrum.push((Site::clone(site), score));
            if passed < passing.len()
                && (functions.len() < MAX_FUNCTIONS || functions.contains_key(&site.function))
            {
                let named = functions.entry(&site.function).or_insert(0);
                *named += 1;
                if *named <= MAX_LINES_A_FUNCTION {
                    let (failing, passing) = ((failed, 1 + failing.len()), (passed, passing.len()));
                    let claim = Claim::Covered { failing, passing, score: score / top };
                    case.evidence.push(Evidence::observed(claim, probe.quoted(Site::clone(site)).await?));
                }
            }
        }
        let scores = scores.iter().map(|score| (score / top).min(1.0)).collect();
        lab.spectrum = Some(Spectrum { survey, passing, failing, scores, is_test });
        Ok(())
    }
}

/// By file, the lines of which no passing run executes any part. `counts` has the failing and passing runs of each block.
fn only_failing(survey: &Survey, counts: &[(usize, usize)], has_passing: bool) -> BTreeMap<String, Vec<u32>> {
    let mut is_shared = BTreeMap::new();
    for (block, (_, passed)) in survey.blocks.iter().zip(counts).filter(|_| has_passing) {
        if let (Some(file), Some(line)) = (&block.site.file, block.site.line) {
            *is_shared.entry((file, line)).or_insert(false) |= *passed > 0;
        }
    }
    let mut lines = BTreeMap::<String, Vec<u32>>::new();
    for ((file, line), _) in is_shared.into_iter().filter(|(_, is_shared)| !is_shared) {
        lines.entry(file.clone()).or_default().push(line);
    }
    lines
}

fn ochiai(failed: usize, passed: usize, all_failing: usize) -> f32 {
    failed as f32 / ((all_failing * (failed + passed)) as f32).sqrt()
}

/// The other runs, each with whether it should pass. The most telling come first, since time may run out.
fn references(case: &Case, failing: &Attempt, near: &[Attempt]) -> Result<Vec<(Reference, bool)>> {
    let reference = |name: String, attempt, run, holds_output| Reference {
        name,
        attempt,
        run,
        outcome: Default::default(),
        holds_output,
        covers: Vec::new(),
    };
    let of_run = |name: &str, run: &Invocation, holds_output| {
        reference(name.into(), Attempt::new(run, failing.limit), Some(run.clone()), holds_output)
    };
    let given =
        case.run.iter().map(|run| case.hints.passing_runs(run)).next().transpose()?.unwrap_or_default();
    let given = given.iter().zip(&case.hints.passing).map(|(run, words)| (of_run(words, run, true), true));
    let mut tests: Vec<_> = case.suite.iter().flat_map(|suite| &suite.others).collect();
    // Tests with a like name are likely to be near in what they do.
    let name = case.suite.as_ref().map_or("", |suite| &suite.chosen.name);
    tests.sort_by_cached_key(|it| {
        std::cmp::Reverse(it.name.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count())
    });
    let some = |has_passed, most| {
        let tests = tests.iter().filter(move |it| it.has_passed == has_passed).take(most);
        tests.map(move |it| (of_run(&it.name, &it.run, false), has_passed)).collect::<Vec<_>>()
    };
    let (mut passing, failing) = (some(true, MAX_PASSING), some(false, MAX_FAILING));
    let later = passing.split_off(passing.len().min(MAX_FAILING));
    let near = near.iter().map(|it| (reference("a part of the input".into(), it.clone(), None, true), true));
    Ok(given.chain(passing).chain(failing).chain(later).chain(near).collect())
}

/// To change a test only silences it. Where tests and code share their files, the names of the functions decide.
fn test_code(case: &Case, sites: &[&Site]) -> Vec<bool> {
    if case.suite.is_none() && case.check.is_none() {
        return vec![false; sites.len()];
    }
    let checker = case.failure.location.as_ref().map(|site| &site.function).filter(|_| case.check.is_some());
    let by_name = |site: &Site| is_test_function(&site.function) || Some(&site.function) == checker;
    let by_file = |site: &Site| by_name(site) || site.file.as_deref().is_some_and(is_test_file);
    let has_other_files = !sites.iter().all(|site| by_file(site));
    sites.iter().map(|site| if has_other_files { by_file(site) } else { by_name(site) }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::triage::Check;
    use crate::triage::failure::{Failure, Symptom};

    #[test]
    fn code_that_only_failing_runs_execute_scores_highest() {
        assert_eq!([ochiai(2, 0, 2), ochiai(2, 6, 2), ochiai(1, 0, 4)], [1.0, 0.5, 0.5]);
    }

    #[test]
    fn a_test_file_is_left_alone_unless_it_holds_all_the_code() {
        let case = Case { check: Some(Check::default()), ..Case::new(Failure::new(Symptom::Panic(None))) };
        let site = |file: &str, function: &str| Site {
            file: Some(file.into()),
            function: function.into(),
            ..Site::default()
        };
        let sites =
            [site("/p/tests/a.c", "test_sum"), site("/p/tests/a.c", "sum"), site("/p/src/b.c", "add")];
        assert_eq!(test_code(&case, &sites.each_ref()), [true, true, false]);
        assert_eq!(test_code(&case, &sites.each_ref()[..2]), [true, false]);
    }
}
