//! How one run in a workspace ends.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::bus::Scope;
use crate::exec::{Command, Output, shell_line};
use crate::protocol::footprint::Obstacle;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::{Kind, Report};
use crate::run::Runner;
use crate::run::build::Workspace;
use crate::text::{head_and_tail, printable};
use crate::triage::expected::{self, MAX_EXPECTED_BYTES};
use crate::triage::job::judge;

const SHOWN_BYTES: usize = 600;
/// A fault that comes by chance may also stay away by chance, so each side is run again.
const FURTHER_RUNS: usize = 3;

#[derive(Default)]
pub struct Outcome {
    pub report: Report,
    pub output: String,
    pub obstacle: Option<Obstacle>,
    pub seconds: f32,
    /// There is a file with the right output, and the run's is the same.
    pub prints_as_expected: bool,
}

/// Makes the runs of one trial.
#[derive(Clone, Copy)]
pub struct Bench<'a> {
    pub workspace: &'a Workspace,
    pub runner: &'a Runner,
    /// After this a run counts as hung.
    pub limit: Duration,
    pub scope: &'a Scope,
}

impl Bench<'_> {
    pub fn is_contained(&self) -> bool {
        matches!(self.workspace, Workspace::Contained(_))
    }

    /// Real runs are made only as often as they must be.
    pub fn further_runs(&self) -> usize {
        if self.is_contained() { FURTHER_RUNS } else { 0 }
    }

    fn unattended(&self, run: &Invocation) -> Invocation {
        let run = self.workspace.translate_run(run);
        Invocation { stdin: run.stdin.or(Some("/dev/null".into())), ..run }
    }

    /// Without gdb, and with the two streams apart.
    pub async fn plainly(&self, run: &Invocation, limit: Duration) -> Result<Output> {
        let command = Command::shell(shell_line(&self.unattended(run))).shown_as(run.to_string());
        let command = command.timeout(limit).max_output(MAX_EXPECTED_BYTES).hide_output();
        let Workspace::Contained(sandbox) = self.workspace else {
            return self.workspace.target().run(command, self.scope).await;
        };
        sandbox.reset(self.scope).await?;
        Ok(self.runner.run_in(sandbox, command, self.scope).await?.output)
    }

    /// `run` is resolved. `expected` is the content of a file with its right output.
    pub async fn outcome(&self, run: &Invocation, expected: Option<&[u8]>) -> Result<Outcome> {
        let mut outcome = Box::pin(self.under_gdb(run)).await?;
        if let Some(file) = expected.filter(|_| matches!(outcome.report.kind, Kind::None | Kind::ExitStatus))
        {
            let output = self.plainly(run, self.limit).await?;
            let right = expected::standard_output(file, &output.stdout, &output.stderr_text());
            let difference = expected::difference(&output.stdout, &right).map(|(difference, _)| difference);
            outcome.prints_as_expected = difference.is_none();
            if let Some(line) = difference.as_ref().map(|it| it.line) {
                let summary = format!("line {line} of the output is not as expected.");
                outcome.report = Report { kind: Kind::WrongOutput, summary, difference, ..Report::default() };
            }
        }
        Ok(outcome)
    }

    async fn under_gdb(&self, run: &Invocation) -> Result<Outcome> {
        let (Self { workspace, runner, limit, scope }, run) = (*self, self.unattended(run));
        let debugged = match workspace {
            Workspace::Contained(sandbox) => runner.debug_in(sandbox, &run, scope).await?,
            Workspace::Copied(_) => runner.debug_for_real(&run, scope).await?,
        };
        let began = Instant::now();
        let outcome = async {
            let mut report = Box::pin(judge(debugged.gdb.clone(), limit, scope)).await?;
            let seconds = began.elapsed().as_secs_f32();
            debugged.gdb.await_output(scope).await;
            let output = printable(debugged.gdb.program_output().trim_end()).into();
            report.summary = workspace.translate_back(&report.summary);
            Ok(Outcome {
                report,
                output,
                obstacle: debugged.obstacle(scope).await?,
                seconds,
                prints_as_expected: false,
            })
        };
        let outcome = outcome.await;
        debugged.close().await;
        outcome
    }
}

impl Outcome {
    /// How it ends, with nothing that the program could have chosen to say.
    pub fn brief(&self) -> String {
        let Report { kind, location, difference, .. } = &self.report;
        match (kind, difference, location.as_ref().filter(|site| site.line.is_some())) {
            (Kind::None, ..) => "it ends well".into(),
            (_, Some(difference), _) => format!("line {} of the output is not as expected", difference.line),
            (_, _, Some(site)) => format!("{kind} at {site}"),
            _ => kind.to_string(),
        }
    }

    pub fn has_fault(&self) -> bool {
        self.report.kind != Kind::None
    }

    /// Lines move with any edit, so the function has to do.
    pub fn fails_like(&self, other: &Self) -> bool {
        let function = |it: &Self| it.report.location.as_ref().map(|site| site.function.clone());
        self.report.kind == other.report.kind && function(self) == function(other)
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.report.kind {
            Kind::None => write!(f, "it ends well in {:.2} s.", self.seconds)?,
            kind => write!(f, "{kind}: {}", self.report.summary)?,
        }
        if let Some(obstacle) = self.obstacle {
            write!(f, " ({obstacle})")?;
        }
        if matches!(self.report.kind, Kind::None | Kind::ExitStatus) && !self.output.is_empty() {
            write!(f, " It prints:\n{}", head_and_tail(&self.output, SHOWN_BYTES))?;
        }
        Ok(())
    }
}
