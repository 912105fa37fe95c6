//! `triage` and `value_origin`.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gdb::{effect_of_move, effect_of_real_move};
use super::{Context, Effect, Output, Tool};
use crate::gdb::shorten;
use crate::protocol::finding::Step;
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;
use crate::protocol::triage::{Kind, Report};
use crate::reports::{self, Reference};
use crate::run::Scratch;
use crate::run::timeline::is_recording;
use crate::triage::{self, DEFAULT_BUDGET, Input, Job, Publisher};

const MAX_TIMEOUT_SECONDS: f64 = 31_536_000.0;
const MAX_CLAIM_BYTES: usize = 900;

/// Run the program and diagnose its crash or hang: the kind, the place and the bad value.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Triage {
    /// Also run it again to find the line that wrote the bad value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<bool>,
    /// Seconds until it counts as hung.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<f64>,
    /// Seconds for the search; 60 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<f64>,
    /// Text for its standard input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdin_file: Option<String>,
    /// Wait for this systemd unit's next crash instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    /// Read its newest core instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_crash: Option<bool>,
    /// Leave the shared gdb alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private: Option<bool>,
}

impl Triage {
    fn subject(context: &Context) -> Option<Subject> {
        let services = &context.services;
        let named = services.subject.clone().filter(|_| services.debuggers.is_on_first_target());
        services.debuggers.current().and_then(|debugger| debugger.subject()).or(named)
    }

    async fn diagnose(&self, job: &Job<'_>, context: &Context) -> Result<Report> {
        let subject = || {
            Self::subject(context).context(
                "There is nothing to look at. Name a program after `--`, or give --pid, --name or --service.",
            )
        };
        let mut publisher = Publisher::new(job);
        let case = match &self.service {
            Some(unit) => triage::next_crash(job, unit, &mut publisher).await?,
            None if self.last_crash == Some(true) => job.last_crash(&subject()?, &mut publisher).await?,
            None if self.private == Some(true) => job.private(&subject()?, &mut publisher).await?,
            None => job.shared(context.services.subject.as_ref(), &mut publisher).await?,
        };
        Ok(publisher.finish(&case))
    }

    /// The same call on a fresh run should give the same kind in the same function. Lines move with any edit.
    fn check(self, report: &Report, subject: Option<Subject>) -> Vec<Step> {
        let is_repeatable = matches!(subject, Some(Subject::Program { .. } | Subject::Core { .. }))
            && self.service.is_none()
            && self.stdin_file.as_ref().is_none_or(|path| !Scratch::holds(path));
        let mut expect = json!({ "kind": report.kind });
        // Which thread of a cycle, or which function of a recursion, is caught may vary.
        let is_one_place = !matches!(report.kind, Kind::Deadlock | Kind::Blocked | Kind::StackOverflow);
        if let Some(site) = report.location.as_ref().filter(|_| is_one_place) {
            expect["location"] = json!({ "function": site.function });
        }
        let arguments = json!(Self { origin: None, budget: None, private: Some(true), ..self })
            .as_object()
            .cloned()
            .unwrap_or_default();
        is_repeatable
            .then(|| Step { tool: Self::NAME.into(), arguments, expect: Some(expect) })
            .into_iter()
            .collect()
    }
}

impl Tool for Triage {
    const NAME: &'static str = "triage";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let write = |action: String| Ok(Some(Effect::new(Class::Write, action)));
        let subject = Self::subject(context).map(|subject| subject.to_string()).unwrap_or_default();
        match (&self.service, &self.stdin, &self.stdin_file) {
            (Some(unit), ..) => write(format!("attach gdb to {unit} and wait for it to crash")),
            _ if self.last_crash == Some(true) => Ok(None),
            // With other input it is no longer the run that the user named.
            (_, Some(text), _) => write(format!("run {subject} with this input:\n{text}")),
            (_, _, Some(path)) => write(format!("{subject} < {path}")),
            _ => effect_of_move(true, context).await,
        }
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (scope, target) = (&context.scope, context.services.targets.current());
        let is_valid = |seconds: f64| seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS;
        ensure!(self.timeout.is_none_or(is_valid), "The time-out must be over 0 seconds and at most a year.");
        ensure!(self.stdin.is_none() || self.stdin_file.is_none(), "Give `stdin` or `stdin_file`, not both.");
        ensure!(self.budget.is_none_or(is_valid), "The budget must be over 0 seconds and at most a year.");
        let before = scope.bus.state().read().seq;
        let mut stdin = None;
        if let Some(path) = &self.stdin_file {
            let path = target.absolute(path, scope).await?;
            target
                .run(crate::exec::Command::reading(&path, ":").quiet(), scope)
                .await?
                .checked()
                .context("Cannot open the program's input")?;
            stdin = Some(path);
        }
        let input = match &self.stdin {
            Some(text) => Some(Input::of_bytes(&target, text.clone().into_bytes(), scope).await?),
            None => None,
        };
        let job = Job {
            runner: &context.services.runner,
            target: &target,
            scope,
            timeout: self.timeout.map(Duration::from_secs_f64),
            origin: self.origin == Some(true),
            stdin: input.as_ref().map(Input::path).or(stdin),
            budget: self.budget.map_or(DEFAULT_BUDGET, Duration::from_secs_f64),
            build: context.services.settings.build.as_deref(),
        };
        let report = Box::pin(self.diagnose(&job, context)).await;
        if let Some(input) = input {
            input.remove().await;
        }
        let report = report?;
        let cause = report.cause.as_ref().map(|cause| format!(" Cause: {cause}")).unwrap_or_default();
        let claim = shorten(&format!("{}: {}{cause}", report.kind, report.summary), MAX_CLAIM_BYTES);
        let check = self.check(&report, Self::subject(context));
        // The report stands even when no event is left to cite for it.
        let _ = reports::record_finding(scope, &claim, vec![Reference::Since(before)], check).await;
        Output::new(report.text(), report)
    }
}

/// Find the line that last wrote a variable, and where that value came from. The program must be stopped.
#[derive(Deserialize, JsonSchema)]
pub struct ValueOrigin {
    /// Such as `node->next`, in the selected frame.
    expr: String,
}

impl Tool for ValueOrigin {
    const NAME: &'static str = "value_origin";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        match context.services.debuggers.current() {
            Some(debugger) if is_recording(&debugger, &context.scope).await => Ok(None),
            Some(debugger) if debugger.phase().is_live() => effect_of_move(true, context).await,
            _ => effect_of_real_move(true, context).await,
        }
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (services, scope) = (&context.services, &context.scope);
        let debugger = services.debuggers.shared_with(services.subject.as_ref(), scope).await?;
        if let crate::gdb::Phase::Ready = debugger.phase() {
            debugger.go(crate::gdb::Move::Run, services.settings.gdb.timeouts.run_seconds.0, scope).await?;
        }
        let trail = triage::value_origin(&services.runner, debugger, self.expr.trim(), scope).await?;
        Output::new(trail.text(), trail)
    }
}
