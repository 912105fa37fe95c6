//! A subject that backtrail starts: runs it until it fails, and goes from a suite to the one test that is to be explained.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::case::{Case, Setback};
use super::expected;
use super::failure::{Ending, Failure, Health, Lead, Note, Purpose, Symptom, Trap, sanitizer};
use super::input::Input;
use super::job::{Job, Seen};
use crate::bus::Cancelled;
use crate::program::{checks, own};
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Check, Frequency, Kind};
use crate::protocol::wire::Status;
use crate::run::suite::{self, Ran, Suite};
use crate::run::{Run, Scratch, Startup};

/// Without `--timeout`. A suite may well take long, and must not be ended halfway.
const SUITE_LIMIT: Duration = Duration::from_secs(3600);
/// A test that fails in its suite and not by itself gets this many runs.
const RUNS_ALONE: u32 = 5;

impl Job<'_> {
    pub(super) async fn program(&self, startup: Startup) -> Result<Case> {
        self.hints.passing_runs(&startup.invocation)?;
        if suite::is_runner(&startup.invocation) {
            return Box::pin(self.run_tests(&startup.unattended())).await;
        }
        let stdout = match self.hints.expected {
            Some(_) => Some(Scratch::new(self.target, self.scope).await?),
            None => None,
        };
        let again = startup.printing_to(stdout.as_ref().map(|folder| format!("{}/output", folder.path())));
        let mut first = again.clone();
        if let Some(path) = &startup.invocation.stdin {
            first.invocation.stdin = Some(Input::first_path(self.target, path, self.scope).await?);
        }
        let is_watched = self.runner.is_asked_for(&first.unattended(), self.scope).await
            && self.runner.debuggers().is_native(self.scope).await;
        let work = async {
            let mut run = first.debug(self.runner, self.scope).await?;
            let case = async {
                let seen = Box::pin(self.until_failure(&mut run, &again, self.hints.repeat)).await?;
                Box::pin(self.explain(seen, startup.printing_to(stdout.as_ref().map(|_| "/dev/null".into()))))
                    .await
            };
            let case = Box::pin(case).await;
            self.close(run, case).await
        };
        self.with_spare(is_watched, &startup, Box::pin(work)).await
    }

    async fn close(&self, run: Run, case: Result<Case>) -> Result<Case> {
        let mut case = run.explain(case, self.scope).await;
        if let Ok(case) = case.as_mut()
            && case.kind() != Kind::None
        {
            case.failure.notes.extend(run.obstacle(self.scope).await?.map(Note::MetObstacle));
        }
        run.close().await;
        case
    }

    /// Makes up to `most` runs. Those after the first are contained, and `run` is then that of the last.
    async fn until_failure(&self, run: &mut Run, startup: &Startup, most: u32) -> Result<Seen> {
        let (patience, began) =
            (self.patience(&Subject::Program(startup.invocation.clone())), Instant::now());
        let mut progress = None;
        for runs in 1.. {
            let mut seen = self.watch(run.gdb.clone(), patience, Purpose::Verdict).await?;
            if let Some(path) = &startup.stdout {
                self.compare(
                    &mut seen.case,
                    &run.gdb.target().read_file(path, expected::MAX_EXPECTED_BYTES, self.scope).await?,
                );
            }
            let (case, is_late) =
                (&mut seen.case, self.hints.repeat < most && began.elapsed() > self.budget / 4);
            if case.kind() != Kind::None || runs >= most || is_late {
                if runs > 1 {
                    case.failure.notes.push(Note::Repeated(runs));
                    case.results.frequency =
                        Some(Frequency { failed: (case.kind() != Kind::None).into(), runs });
                }
                return Ok(seen);
            }
            let progress = progress.get_or_insert_with(|| self.scope.progress("Running it until it fails"));
            progress.update("", Some(runs.into()), Some(most.into()));
            // After an `exec`, gdb would start the new program.
            if !run.gdb.is_contained() || !case.failure.lineage.is_empty() {
                std::mem::replace(run, startup.debug_again(self.runner, self.scope).await?).close().await;
            }
        }
        bail!("There were too many runs.")
    }

    /// A program that has ended by itself, and has printed `stdout`, fails if that is not what was expected.
    fn compare(&self, case: &mut Case, stdout: &[u8]) {
        let (failure, file) = (&mut case.failure, self.hints.expected.as_deref().unwrap_or_default());
        let right =
            case.results.right_output.insert(expected::standard_output(file, stdout, &failure.output));
        let status = match failure.symptom {
            Symptom::Healthy(Health::Ended) => 0,
            Symptom::Ended(Ending::Status(status)) => status,
            _ => return,
        };
        match expected::difference(stdout, right) {
            Some((difference, offset)) => {
                (failure.symptom, case.may_leak) =
                    (Symptom::WrongOutput { difference, offset, status }, false);
            }
            None if stdout != file && stdout.trim_ascii_end() == file.trim_ascii_end() => {
                failure.notes.push(Note::LineEndsDiffer)
            }
            None => {}
        }
    }

    /// If the run was one of several tests, the one that fails takes its place.
    pub(super) async fn explain(&self, mut seen: Seen, startup: Startup) -> Result<Case> {
        let (run, gdb) = (startup.unattended(), &seen.debuggee.gdb);
        let is_kept = seen.is_stuck.is_some() || seen.purpose == Purpose::Stay && gdb.phase().is_live();
        if !matches!(seen.case.kind(), Kind::None | Kind::WrongOutput) && !is_kept {
            // A crash has been caught in the very process that matters.
            let is_script = seen.case.kind() == Kind::ExitStatus && gdb.runs_installed_program();
            if let Some(case) = Box::pin(self.failing_test(&mut seen.case, &run, is_script)).await? {
                return Ok(case);
            }
        }
        seen.case.run = Some(run);
        self.read_check(&mut seen).await?;
        Box::pin(self.conclude(seen, Some(startup))).await
    }

    /// A test runner is no program of the user's, so it runs without gdb.
    async fn run_tests(&self, run: &Invocation) -> Result<Case> {
        let (limit, mut runs) = (self.timeout.unwrap_or(SUITE_LIMIT), 0);
        let progress = self.scope.progress("Running the tests");
        let mut is_asked_for = self.runner.is_asked_for(run, self.scope).await;
        let ran = loop {
            let sandbox = self.runner.admit(run, std::mem::take(&mut is_asked_for), self.scope).await?;
            let ran = sandbox
                .as_ref()
                .map_or(self.target, |it| it.target())
                .run(Ran::command(run, limit), self.scope)
                .await?;
            runs += 1;
            if !ran.success() || runs >= self.hints.repeat {
                break ran;
            }
            progress.update("", Some(runs.into()), Some(self.hints.repeat.into()));
        };
        drop(progress);
        let symptom = match &ran.status {
            Status::Exited(0) => Symptom::Healthy(Health::Ended),
            Status::Exited(status) => Symptom::Ended(Ending::Status(*status)),
            Status::Killed(signal) => Symptom::Ended(Ending::Signal(signal.clone())),
            Status::TimedOut => Symptom::Ended(Ending::TimeLimit(limit)),
            Status::Cancelled => bail!(Cancelled),
            Status::Lost => bail!("The link to the target dropped while the tests ran."),
        };
        let notes = Vec::from_iter((runs > 1).then_some(Note::Repeated(runs)));
        let mut case = Case::new(Failure { output: Ran::text(&ran), notes, ..Failure::new(symptom) });
        if !ran.success()
            && let Some(case) = Box::pin(self.failing_test(&mut case, run, false)).await?
        {
            return Ok(case);
        }
        Ok(case)
    }

    /// The case of a test within `whole` that also fails by itself. Without one, `whole` gets what is known.
    async fn failing_test(
        &self,
        whole: &mut Case,
        run: &Invocation,
        is_script: bool,
    ) -> Result<Option<Case>> {
        let (runner, scope, output) = (self.runner, self.scope, whole.failure.output.clone());
        let ran = Ran {
            run: run.clone(),
            output,
            is_script,
            limit: self.timeout.unwrap_or(self.budget / 2),
            runner,
            scope,
        };
        let mut suite = None;
        let alone = async {
            let Some(suite) = Option::insert(&mut suite, Suite::of(ran, &self.hints.test).await?) else {
                return Ok(None);
            };
            Box::pin(self.test_alone(suite)).await.map(Some)
        };
        match Box::pin(alone).await {
            Err(error) if error.is::<Cancelled>() => return Err(error),
            Err(error) => {
                whole.setbacks.push(Setback::Failed { activity: "Running the failing test alone", error })
            }
            Ok(Some(case)) if case.kind() != Kind::None => return Ok(Some(case)),
            Ok(Some(Case { suite: Some(suite), results, .. })) => {
                whole
                    .failure
                    .notes
                    .push(Note::PassesAlone(suite.chosen.name, results.frequency.map_or(1, |it| it.runs)));
            }
            Ok(_) => {}
        }
        if let Some(suite) = suite.flatten() {
            let (site, check) =
                checks::first(&suite.chosen.output).or(checks::first(&whole.failure.output)).unzip();
            whole.failure.location = site.or(whole.failure.location.take());
            (whole.check, whole.suite) =
                (check.or((whole.kind() == Kind::ExitStatus).then(Check::default)), Some(suite));
            // Nothing can be traced in a failure that does not come again.
            (whole.failure.lead, whole.results.frequency) = (None, None);
            whole.is_reproduced = Some(false);
        }
        Ok(None)
    }

    async fn test_alone(&self, suite: &Suite) -> Result<Case> {
        let (test, mut stopping) = (&suite.chosen, suite.chosen.run.clone());
        stopping.args.extend(test.stopping.unwrap_or_default().iter().map(ToString::to_string));
        // gdb has the stack, and Rust takes long to print its own.
        stopping.env.insert("RUST_BACKTRACE".into(), "0".into());
        let startup = Startup::new(self.runner.as_part_of(&stopping, &test.run, self.scope).await?);
        let mut run = startup.debug_again(self.runner, self.scope).await?;
        let case = async {
            let mut seen =
                Box::pin(self.until_failure(&mut run, &startup, self.hints.repeat.max(RUNS_ALONE))).await?;
            (seen.case.suite, seen.case.run) =
                (Some(suite.clone()), Some(Startup::new(test.run.clone()).unattended()));
            if seen.case.kind() == Kind::None {
                return Ok(seen.case);
            }
            self.read_check(&mut seen).await?;
            Box::pin(self.conclude(seen, Some(startup.clone()))).await
        };
        let case = Box::pin(case).await;
        self.close(run, case).await
    }

    /// Finds out whether the failure is that of a test's check.
    async fn read_check(&self, Seen { case, debuggee, .. }: &mut Seen) -> Result<()> {
        let (failure, suite) = (&mut case.failure, case.suite.as_ref());
        let in_suite = suite.and_then(|it| checks::first(&it.chosen.output));
        let found = checks::first(&failure.output).or(in_suite);
        let is_in_test = failure.location.as_ref().is_some_and(|site| {
            own::is_test_function(&site.function) || site.file.as_deref().is_some_and(own::is_test_file)
        });
        let name = case.run.as_ref().and_then(|it| it.program.rsplit('/').next());
        // A script that wraps one program has no tests.
        let is_test = suite.is_some_and(|it| it.script.is_none() || !it.others.is_empty())
            || name.is_some_and(own::is_test_file);
        // Where the shell of a test's script has ended says nothing.
        if matches!(failure.symptom, Symptom::Ended(_))
            && suite.is_some()
            && debuggee.gdb.runs_installed_program()
            && failure.location.as_ref().is_some_and(|it| it.line.is_none())
        {
            (failure.location, failure.stack, failure.gaps) = Default::default();
        }
        case.check = match (&failure.symptom, found) {
            (Symptom::Panic(_), Some((_, check))) if suite.is_some() => {
                let place = failure.location.as_ref().and_then(|site| site.file.as_ref().zip(site.line));
                let mut code = String::new();
                if let Some((file, line)) = place
                    && let Some(source) = debuggee.probe().source(file).await?
                {
                    code.extend([line, line + 1].into_iter().filter_map(|line| source.code(line)));
                }
                Some(checks::in_order_of(check, &code))
            }
            (Symptom::Trap(Trap::Breakpoint) | Symptom::Signalled { sender: None, .. }, Some((_, check)))
                if suite.is_some() =>
            {
                let value = check
                    .actual
                    .as_deref()
                    .and_then(|it| it.parse().ok().or(it.parse::<bool>().ok().map(i64::from)));
                failure.lead = check.expression.clone().map(|expression| Lead::Checked { expression, value });
                Some(check)
            }
            (Symptom::Ended(Ending::Status(_)), Some((site, check))) => {
                failure.location = Some(sanitizer::resolved(&*debuggee.probe(), site).await?);
                failure.stack = Default::default();
                Some(check)
            }
            (Symptom::Assertion { condition }, _) if suite.is_some() && is_in_test => {
                Some(Check { expression: condition.clone(), ..Check::default() })
            }
            (Symptom::Ended(Ending::Status(_)), None) => is_test.then(Check::default),
            _ => case.check.take(),
        };
        Ok(())
    }
}
