//! What a patch is held against: the run that fails, and those that pass without the patch.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::outcome::{Bench, Outcome};
use super::verdict::Verdict;
use crate::bus::Scope;
use crate::protocol::invocation::Invocation;
use crate::run::Runner;
use crate::run::suite::{self, Ran, Suite};

/// For a suite's first run.
pub(super) const SUITE_LIMIT: Duration = Duration::from_secs(600);
const SLOWDOWN: u32 = 5;
/// For the tests that are run one by one.
const SINGLE_TESTS_LIMIT: Duration = Duration::from_secs(300);

pub struct Checks {
    /// Resolved. Of a suite, it is the one test that is to be mended.
    pub failing: Invocation,
    /// The content of the file with its right output.
    pub expected: Option<Vec<u8>>,
    /// The program with other arguments, with which it is said to work.
    pub passing: Vec<Invocation>,
    suite: Option<Tests>,
}

struct Tests {
    whole: Invocation,
    limit: Duration,
    suite: Suite,
}

/// The runs of `passing` that end well without the patch, each with its output if that is always the same.
pub(super) struct Baseline<'a>(Vec<(&'a Invocation, Option<Vec<u8>>)>);

pub(super) enum Others {
    Pass(usize),
    Fail(Verdict, String),
}

impl Others {
    pub fn broken(test: &str) -> Self {
        Self::Fail(Verdict::BrokeTests, format!("The test `{test}` passed before, and now fails."))
    }
}

/// With the patch, a suite may take a few times as long as it did without.
pub(super) fn limit_with_patch(taken: Duration) -> Duration {
    (taken * SLOWDOWN).max(Duration::from_secs(60))
}

impl Checks {
    pub fn of_program(failing: Invocation) -> Self {
        Self { failing, expected: None, passing: Vec::new(), suite: None }
    }

    /// Runs `whole`, contained, to see which tests it has. Of those that fail, `test` picks one.
    pub async fn of_tests(
        whole: Invocation,
        test: &str,
        is_script: bool,
        runner: &Runner,
        scope: &Scope,
    ) -> Result<Self> {
        let _progress = scope.progress("Running the tests without the patch");
        let run = Invocation { stdin: whole.stdin.clone().or(Some("/dev/null".into())), ..whole.clone() };
        let is_script = is_script && !suite::is_runner(&run);
        let mut ran = Ran { run, output: String::new(), is_script, limit: SUITE_LIMIT, runner, scope };
        let began = Instant::now();
        let output = ran.contained(&ran.run).await?;
        let limit = limit_with_patch(began.elapsed());
        (ran.output, ran.limit) = (Ran::text(&output), limit);
        let suite = if output.success() { None } else { Suite::of(ran, test).await? };
        let Some(suite) = suite else { return Ok(Self::of_program(whole)) };
        let failing = Self::of_program(suite.chosen.run.clone());
        Ok(Self { suite: Some(Tests { whole, limit, suite }), ..failing })
    }

    /// The run whose files a copy has to show.
    pub fn whole(&self) -> &Invocation {
        self.suite.as_ref().map_or(&self.failing, |tests| &tests.whole)
    }

    pub fn test_name(&self) -> Option<&str> {
        self.suite.as_ref().map(|tests| &*tests.suite.chosen.name)
    }

    pub(super) async fn outcome(&self, bench: &Bench<'_>) -> Result<Outcome> {
        Box::pin(bench.outcome(&self.failing, self.expected.as_deref())).await
    }

    pub(super) async fn baseline(&self, bench: &Bench<'_>) -> Result<Baseline<'_>> {
        let mut runs = Vec::new();
        for run in self.passing.iter().filter(|_| bench.is_contained()) {
            let first = bench.plainly(run, bench.limit).await?;
            if first.success() {
                let is_steady = bench.plainly(run, bench.limit).await?.stdout == first.stdout;
                runs.push((run, is_steady.then(|| first.stdout.to_vec())));
            }
        }
        Ok(Baseline(runs))
    }

    /// Runs all that passed before, with the patch in place.
    pub(super) async fn others(&self, baseline: &Baseline<'_>, bench: &Bench<'_>) -> Result<Others> {
        for (run, stdout) in &baseline.0 {
            let output = bench.plainly(run, bench.limit).await?;
            if !output.success() || stdout.as_ref().is_some_and(|before| *before != output.stdout) {
                return Ok(Others::Fail(
                    Verdict::BrokeTests,
                    format!("`{run}` worked before, and now does not."),
                ));
            }
        }
        let Some(Tests { whole, limit, suite }) = &self.suite else {
            return Ok(Others::Pass(baseline.0.len()));
        };
        let _progress = bench.scope.progress("Running the tests with the patch");
        let passed: Vec<_> = suite.others.iter().filter(|test| test.has_passed).collect();
        if bench.plainly(whole, *limit).await?.success() {
            return Ok(Others::Pass(baseline.0.len() + passed.len()));
        }
        let (deadline, mut count) = (Instant::now() + SINGLE_TESTS_LIMIT, baseline.0.len());
        for test in passed.iter().take_while(|_| Instant::now() < deadline) {
            if !bench.plainly(&test.run, *limit).await?.success() {
                return Ok(Others::broken(&test.name));
            }
            count += 1;
        }
        // Other tests that failed before explain a suite that is still red. Nothing else does.
        Ok(match passed.len() < suite.others.len() {
            true => Others::Pass(count),
            false => {
                Others::Fail(Verdict::Remains, "The test passes by itself, but the suite still fails.".into())
            }
        })
    }
}
