//! What the sources that experiment share: the rig, the run that fails, and the runs that pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::case::{Case, Setback};
use crate::bus::Scope;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::Frequency;
use crate::run::Runner;
use crate::run::rig::{Attempt, Ending, Outcome, Record, Rig, Survey};

/// It must fail this often in a row before a run that passes counts for anything. A slow one gets the fewer runs.
const STEADY_RUNS: std::ops::RangeInclusive<u32> = 3..=12;
const STEADY_TIME: Duration = Duration::from_secs(2);

/// It opens the rig for the first source that needs it.
pub struct Bench<'a> {
    runner: &'a Runner,
    scope: &'a Scope,
    was_opened: bool,
    experiments: Option<Experiments<'a>>,
}

pub struct Experiments<'a> {
    pub rig: Rig<'a>,
    pub failing: Attempt,
    pub baseline: Outcome,
    /// Whether each failing run has printed the same.
    pub is_output_steady: bool,
    /// The user's programs and libraries.
    pub modules: Vec<Arc<str>>,
    /// The standard output of a right run.
    pub right_output: Option<Vec<u8>>,
    /// Runs on a part of the input.
    pub near: Vec<Attempt>,
    /// Once the runs have been contrasted.
    pub spectrum: Option<Spectrum>,
}

/// Which of the failing run's blocks the other runs execute.
pub struct Spectrum {
    pub survey: Survey,
    /// Those that are the most like the failing run come first.
    pub passing: Vec<Reference>,
    /// The other tests that fail.
    pub failing: Vec<Reference>,
    /// For each block, its score by Ochiai's formula, as a share of the highest.
    pub scores: Vec<f32>,
    /// For each block, whether it belongs to a test, and so to the question and not the answer.
    pub is_test: Vec<bool>,
}

/// Another run of the same code.
#[derive(Clone)]
pub struct Reference {
    pub name: String,
    pub attempt: Attempt,
    /// `None` for one on a part of the input, which backtrail has made up.
    pub run: Option<Invocation>,
    pub outcome: Outcome,
    /// Its output is part of what it means to pass.
    pub holds_output: bool,
    /// For each block.
    pub covers: Vec<bool>,
}

impl Reference {
    pub fn still_passes(&self, outcome: &Outcome) -> bool {
        outcome.ending == self.outcome.ending && (!self.holds_output || outcome.digest == self.outcome.digest)
    }
}

impl<'a> Bench<'a> {
    pub fn new(runner: &'a Runner, scope: &'a Scope) -> Self {
        Self { runner, scope, was_opened: false, experiments: None }
    }

    /// `None` unless the run fails there every time. The case then tells why, or an earlier call has failed.
    pub async fn steady(
        &mut self,
        case: &mut Case,
        deadline: Instant,
    ) -> Result<Option<&mut Experiments<'a>>> {
        if let Some(run) = case.run.clone().filter(|_| !std::mem::replace(&mut self.was_opened, true)) {
            let rig = Box::pin(Rig::open(self.runner, &run, self.scope)).await?;
            let limit = deadline.saturating_duration_since(Instant::now()) / 4;
            let experiments = self.experiments.insert(Experiments {
                rig,
                failing: Attempt::new(&run, limit),
                baseline: Outcome::default(),
                is_output_steady: true,
                modules: Vec::new(),
                right_output: case.results.right_output.clone(),
                near: Vec::new(),
                spectrum: None,
            });
            Box::pin(experiments.repeat(case, deadline)).await?;
        }
        let is_steady = case.results.frequency.is_some() && !case.is_flaky();
        Ok(self.experiments.as_mut().filter(|it| is_steady && !it.modules.is_empty()))
    }

    pub fn opened(&self) -> Option<&Experiments<'a>> {
        self.experiments.as_ref()
    }

    pub async fn close(self) {
        if let Some(experiments) = self.experiments {
            experiments.rig.close().await;
        }
    }
}

impl Experiments<'_> {
    /// Whether the run that fails has passed.
    pub fn is_cured(&self, outcome: &Outcome) -> bool {
        let has_right_output = |it: &Outcome| {
            self.right_output
                .as_ref()
                .is_none_or(|right| it.length == right.len() && it.right_start == right.len())
        };
        // A right run may well end with an error, if its output is all that is wrong.
        let ends_as_before =
            matches!(outcome.ending, Ending::Exited(_)) && outcome.ending == self.baseline.ending;
        has_right_output(outcome)
            && (outcome.ending == Ending::Exited(0) || ends_as_before && !has_right_output(&self.baseline))
    }

    /// Finds out how often it fails.
    async fn repeat(&mut self, case: &mut Case, deadline: Instant) -> Result<()> {
        self.rig.expect(self.right_output.as_deref().unwrap_or_default());
        let first = self.rig.run_one(self.failing.recording(Record::Programs)).await?;
        let obstacle = self.rig.obstacle(&first).await?;
        if first.ending == Ending::TimedOut || obstacle.is_some() {
            case.setbacks
                .push(Setback::Unlike(obstacle.or(Some(crate::protocol::footprint::Obstacle::Time))));
            return Ok(());
        }
        let affordable = (STEADY_TIME.as_secs_f32() / first.seconds.max(1e-3)) as u32;
        let count = affordable.clamp(*STEADY_RUNS.start(), *STEADY_RUNS.end()).max(case.hints.repeat);
        let until = Instant::now() + deadline.saturating_duration_since(Instant::now()) / 2;
        let outcomes = self.rig.run(&vec![self.failing.clone(); count as usize], until).await?;
        self.baseline = outcomes.iter().find(|it| it.ending != Ending::Exited(0)).unwrap_or(&first).clone();
        let failures: Vec<_> = outcomes.iter().filter(|it| !self.is_cured(it)).collect();
        let (failed, runs) = (failures.len() as u32, outcomes.len() as u32);
        if failed == 0 && case.results.frequency.is_none() {
            case.setbacks.push(Setback::Unlike(None));
            return Ok(());
        }
        self.is_output_steady = failures.windows(2).all(|pair| pair[0].digest == pair[1].digest);
        self.baseline = failures
            .iter()
            .min_by(|a, b| a.seconds.total_cmp(&b.seconds))
            .map_or(first.clone(), |it| (*it).clone());
        self.modules = first.own_modules();
        let before = case.results.frequency.unwrap_or_default();
        case.results.frequency = Some(Frequency { failed: before.failed + failed, runs: before.runs + runs });
        Ok(())
    }
}
