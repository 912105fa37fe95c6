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
use crate::protocol::triage::Report;
use crate::reports::{self, Reference};
use crate::triage::{self, Input, Job, Wanted, Way};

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

    fn wanted(&self, context: &Context) -> Result<Wanted> {
        let subject = || {
            Self::subject(context).context(
                "There is nothing to look at. Name a program after `--`, or give --pid, --name or --service.",
            )
        };
        Ok(match &self.service {
            Some(unit) => Wanted::Service(unit.clone()),
            None if self.last_crash == Some(true) => Wanted::LastCrash(subject()?),
            None if self.private == Some(true) => Wanted::Private(subject()?),
            None => Wanted::Shared(context.services.subject.clone()),
        })
    }

    /// The same call on a fresh run should give the same kind in the same function. Lines move with any edit.
    fn check(self, report: &Report, subject: Option<Subject>) -> Vec<Step> {
        let is_repeatable = matches!(subject, Some(Subject::Program { .. } | Subject::Core { .. }))
            && self.service.is_none()
            && self.stdin_file.as_ref().is_none_or(|path| !Input::is_temporary(path));
        let mut expect = json!({ "kind": report.kind });
        // Which thread of a cycle, or which function of a recursion, is caught may vary.
        let is_one_place =
            !report.related.iter().any(|related| ["waits", "recursion"].contains(&&*related.role));
        if let Some(site) = report.location.as_ref().filter(|_| is_one_place) {
            expect["location"] = json!({ "function": site.function });
        }
        let arguments = json!(Self { origin: None, private: Some(true), ..self })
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
        let wanted = self.wanted(context)?;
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
            has_reported: false.into(),
        };
        let report = job.run(wanted).await;
        if let Some(input) = input {
            input.remove(scope).await;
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
            Some(debugger) if matches!(Way::of(&debugger, &context.scope).await, Ok(Way::Backwards)) => {
                Ok(None)
            }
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
