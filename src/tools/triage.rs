//! `triage` and `value_origin`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gdb::{effect_of_move, effect_of_real_move};
use super::{Context, Effect, Output, Tool};
use crate::bus::Cancelled;
use crate::exec::lock;
use crate::gdb::shorten;
use crate::protocol::finding::Step;
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;
use crate::protocol::triage::{Kind, Report, Site};
use crate::reports::{self, Reference};
use crate::run::Scratch;
use crate::run::timeline::is_recording;
use crate::triage::{self, DEFAULT_BUDGET, Hints, Input, Job, MAX_EXPECTED_BYTES};

const MAX_TIMEOUT_SECONDS: f64 = 31_536_000.0;
const MAX_REPEAT: u32 = 100_000;
const MAX_CLAIM_BYTES: usize = 900;

/// Run the program and diagnose its crash, hang or failing test: the kind, the place and the bad value.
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
    /// The failing test to explain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// Other arguments with which it works.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passing: Option<Vec<String>>,
    /// A file with the right output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<String>,
    /// A commit at which it worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good: Option<String>,
    /// Run it up to this often, until it fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
}

pub struct Diagnosis {
    pub report: Report,
    /// Each line that the failing run executes, with its score.
    pub spectrum: Vec<(Site, f32)>,
    is_interrupted: bool,
}

impl Diagnosis {
    pub fn output(self, data: impl Serialize) -> Result<Output> {
        let output = Output::new(self.report.text(), data)?;
        Ok(if self.is_interrupted { output.failed("Interrupted.") } else { output })
    }
}

impl Triage {
    fn subject(context: &Context) -> Option<Subject> {
        let services = &context.services;
        let named = services.subject.clone().filter(|_| services.debuggers.is_on_first_target());
        services.debuggers.current().and_then(|debugger| debugger.subject()).or(named)
    }

    async fn diagnose(&self, job: &Job<'_>, context: &Context) -> Result<Diagnosis> {
        let subject = || {
            Self::subject(context).context(
                "There is nothing to look at. Name a program after `--`, or give --pid, --name or --service.",
            )
        };
        let case = match &self.service {
            Some(unit) => triage::next_crash(job, unit).await?,
            None if self.last_crash == Some(true) => job.last_crash(&subject()?).await?,
            None if self.private == Some(true) => job.private(&subject()?).await?,
            None => job.shared(context.services.subject.as_ref()).await?,
        };
        Ok(Diagnosis {
            report: job.publish(&case, true),
            spectrum: case.results.spectrum,
            is_interrupted: false,
        })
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
        let step = |tool: &str, arguments: serde_json::Value, expect| {
            let mut arguments = arguments.as_object().cloned().unwrap_or_default();
            arguments.retain(|_, value| !value.is_null());
            Step { tool: tool.into(), arguments, expect: Some(expect) }
        };
        let test = report.tests.as_ref().map(|tests| tests.name.clone());
        let experiment = report.experiment.as_ref().filter(|_| self.stdin.is_none() && self.stdin_file.is_none()).map(|it| {
            let arguments = json!({"test": test, "passing": self.passing, "expect": self.expect, "address": it.address, "code": it.new});
            step("intervene", arguments, json!({"experiment": {"new": it.new}}))
        });
        let again =
            Self { origin: None, budget: None, private: Some(true), test, passing: None, good: None, ..self };
        let steps = [step(Self::NAME, json!(again), expect)].into_iter().chain(experiment);
        steps.filter(|_| is_repeatable).collect()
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
            _ if let Some(lines) =
                self.passing.as_ref().filter(|it| **it != context.services.settings.hints.passing) =>
            {
                write(format!("run {subject} with these arguments, contained:\n{}", lines.join("\n")))
            }
            _ => effect_of_move(true, context).await,
        }
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let diagnosis = Box::pin(self.search(Hints::default(), context)).await?;
        let report = diagnosis.report.clone();
        diagnosis.output(report)
    }
}

impl Triage {
    /// `hints` gets what the arguments say, or else the options.
    #[crate::boxed]
    pub async fn search(mut self, mut hints: Hints, context: &Context) -> Result<Diagnosis> {
        let (scope, target) = (&context.scope, context.services.targets.current());
        let given = context.services.settings.hints.clone();
        self.passing = self.passing.or(Some(given.passing).filter(|it| !it.is_empty()));
        (self.expect, self.good, self.repeat) =
            (self.expect.or(given.expect), self.good.or(given.good), self.repeat.or(given.repeat));
        (hints.test, hints.passing) =
            (self.test.clone().unwrap_or_default(), self.passing.clone().unwrap_or_default());
        (hints.good, hints.repeat) = (self.good.clone(), self.repeat.unwrap_or(1));
        ensure!((1..=MAX_REPEAT).contains(&hints.repeat), "It can be repeated 1 to {MAX_REPEAT} times.");
        if let Some(path) = &self.expect {
            let file = target
                .read_file(path, MAX_EXPECTED_BYTES, scope)
                .await
                .context("Cannot read the expected output")?;
            ensure!(file.len() < MAX_EXPECTED_BYTES, "The expected output is over the limit of 16 MiB.");
            hints.expected = Some(file);
        }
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
            landmarks: &context.services.landmarks,
            target: &target,
            scope,
            timeout: self.timeout.map(Duration::from_secs_f64),
            origin: self.origin == Some(true) || hints.good.is_some() || !hints.passing.is_empty(),
            stdin: input.as_ref().map(Input::path).or(stdin),
            budget: self.budget.map_or(DEFAULT_BUDGET, Duration::from_secs_f64),
            build: context.services.settings.build.as_deref(),
            hints: Arc::new(hints),
            runs_before: context.services.runner.counts(),
            shown: Default::default(),
        };
        let diagnosis = Box::pin(self.diagnose(&job, context)).await;
        if let Some(input) = input {
            input.remove().await;
        }
        let shown = lock(&job.shown).clone();
        let diagnosis = match (diagnosis, shown) {
            (Err(error), Some(report)) if error.is::<Cancelled>() => {
                let mut report = Report::clone(&report);
                report.facts.push("The search was interrupted. This is what it had found.".into());
                return Ok(Diagnosis { report, spectrum: Vec::new(), is_interrupted: true });
            }
            (diagnosis, _) => diagnosis?,
        };
        let report = &diagnosis.report;
        let cause = report.cause.as_ref().map(|cause| format!(" Cause: {cause}")).unwrap_or_default();
        let claim = shorten(&format!("{}: {}{cause}", report.kind, report.summary), MAX_CLAIM_BYTES);
        let check = self.check(report, Self::subject(context));
        // The report stands even when no event is left to cite for it.
        let _ = reports::record_finding(scope, &claim, vec![Reference::Since(before)], check).await;
        Ok(diagnosis)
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
        let trail =
            triage::value_origin(&services.runner, &services.landmarks, debugger, self.expr.trim(), scope)
                .await?;
        Output::new(trail.text(), trail)
    }
}
