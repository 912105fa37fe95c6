//! How one run in a workspace ends.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::bus::Scope;
use crate::protocol::footprint::Obstacle;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::{Kind, Report};
use crate::run::Runner;
use crate::run::build::Workspace;
use crate::text::{head_and_tail, printable};
use crate::triage::job::judge;

const SHOWN_BYTES: usize = 600;

#[derive(Default)]
pub struct Outcome {
    pub report: Report,
    pub output: String,
    pub obstacle: Option<Obstacle>,
    pub seconds: f32,
}

impl Outcome {
    /// `run` is resolved. It counts as hung after `limit`.
    pub async fn of(
        run: &Invocation,
        workspace: &Workspace,
        runner: &Runner,
        limit: Duration,
        scope: &Scope,
    ) -> Result<Self> {
        let run = workspace.translate_run(run);
        let run = Invocation { stdin: run.stdin.or(Some("/dev/null".into())), ..run };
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
            Ok(Self { report, output, obstacle: debugged.obstacle(scope).await?, seconds })
        };
        let outcome = outcome.await;
        debugged.close().await;
        outcome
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
