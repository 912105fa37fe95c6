//! What code can find out before the model is asked.

mod service;
mod suspects;

use anyhow::Result;
use serde_json::{Value, json};

use super::reading::{About, Reading};
use crate::bus::Scope;
use crate::gdb::{Hold, Phase};
use crate::program::names::plain_name;
use crate::program::own;
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Basis, Kind, Report, Site, Trail};
use crate::tools::{Registry, Services};

const MAX_LEADS: usize = 3;
const HOT_LINES: usize = 3;
const MIN_HOT_PERCENT: f64 = 10.0;
const BRIEF_LINES: usize = 6;

#[derive(Clone, Default)]
pub(super) struct Facts {
    /// Empty when there is no program to speak of.
    pub text: String,
    /// The part that no tool has shown to the user.
    pub unshown: String,
    /// They come from an experiment, and say more than where the program stands.
    pub is_evidence: bool,
    /// Of a fault that triage found.
    pub report: Option<Report>,
    /// The lines that they point at, beginning with the one at which the failure shows.
    pub sites: Vec<Site>,
    /// The lines at which the cause may be.
    pub leads: Vec<Site>,
    /// Triage has left the shared gdb at the fault.
    pub is_on_shared_gdb: bool,
}

impl Facts {
    /// For the end of an answer, and for the notebook.
    pub fn brief(&self) -> String {
        match &self.report {
            Some(Report { kind, summary, cause: Some(cause), .. }) => {
                format!("{kind}: {summary}\nCause: {cause}")
            }
            _ => self.text.lines().take(BRIEF_LINES).collect::<Vec<_>>().join("\n"),
        }
    }

    /// The places whose source the model needs, the most telling first.
    pub fn ranked_sites(&self) -> Vec<Site> {
        let suspects = self.report.iter().flat_map(|report| &report.suspects).map(|it| &it.site);
        let mut sites: Vec<Site> = Vec::new();
        // Where the failure shows matters more than the suspects after the first.
        let (first, others) = (suspects.clone().take(1), suspects.skip(1));
        for site in first.chain(self.sites.first()).chain(others).chain(&self.leads).chain(&self.sites) {
            if !sites.iter().any(|known| known.is_same_line(site)) {
                sites.push(site.clone());
            }
        }
        sites
    }

    fn add(&mut self, text: &str) {
        self.text = format!("{}\n{}", self.text, text.trim_end()).trim_start().into();
    }

    fn add_unshown(&mut self, text: &str) {
        self.add(text);
        self.unshown = format!("{}\n{}", self.unshown, text.trim_end()).trim_start().into();
    }
}

pub(super) struct Inquiry<'a> {
    pub registry: &'a Registry,
    pub scope: &'a Scope,
    pub question: &'a str,
    pub reading: Reading,
    /// What the model was told before.
    pub known: &'a Facts,
}

impl Inquiry<'_> {
    /// A failure is a fact too.
    pub async fn gather(&self) -> Facts {
        let mut facts = Facts::default();
        let _contained = (!self.reading.is_sure).then(|| self.registry.services.containing_runs());
        if let Err(error) = Box::pin(self.look(&mut facts)).await {
            facts.add(&format!("gdb cannot show the program: {error:#}"));
            facts.is_evidence = false;
        }
        if !facts.is_evidence {
            facts.unshown.clone_from(&facts.text);
        }
        facts
    }

    async fn look(&self, facts: &mut Facts) -> Result<()> {
        let Services { debuggers, subject: named, settings, targets, profiler, .. } =
            &*self.registry.services;
        let is_new_failure = self.reading.is_about_a_failure() && self.known.sites.is_empty();
        if debuggers.current().is_none() {
            // A question about a profile must not start gdb, which would pause the process.
            if let Some(text) = profiler.facts().await {
                (facts.text, facts.is_evidence) = (text, true);
                return Ok(());
            } else if named.is_none() {
                if self.known.sites.is_empty() && settings.model.tools {
                    self.failed_service(facts).await;
                }
                return Ok(());
            }
        }
        let debugger = debuggers.shared_with(named.as_ref(), self.scope).await?;
        let Some(subject) = debugger.subject() else { return Ok(()) };
        let target = targets.current();
        let place = if target.is_local() { String::new() } else { format!(" on {}", target.name()) };
        facts.add(&format!("Debugging {subject}{place}"));

        // Only the program that the user named may run without approval.
        let is_named =
            named.as_ref() == Some(&subject) && debuggers.is_on_first_target() && !debugger.has_sudo();
        if is_named && settings.model.tools {
            let can_run =
                matches!(subject, Subject::Program { .. } | Subject::Pid { .. } | Subject::Name { .. });
            if is_new_failure && can_run && self.reading.about == About::Slow && self.profile(facts).await {
                return Ok(());
            }
            if let Some(arguments) = self.due_triage(&subject, debugger.phase(), is_new_failure)
                && self.triage(arguments, facts).await
            {
                return Ok(());
            }
        }
        debugger.begin_look(self.scope).await?;
        facts.add(&debuggers.describe(self.scope).await?);
        if debugger.hold() == Some(Hold::Attached) && !debugger.is_held() {
            facts.add("The process runs on. Each read pauses it for a moment.");
        }
        Ok(())
    }

    /// A stop of the user's own stays as it is.
    fn due_triage(&self, subject: &Subject, phase: Phase, is_new_failure: bool) -> Option<Value> {
        let (is_first, usual) = (self.known.text.is_empty(), json!({"origin": true}));
        let private = json!({"origin": true, "private": true});
        let is_fault = |signal: &str| !matches!(signal, "SIGINT" | "SIGSTOP" | "SIGTRAP" | "0");
        match (subject, phase) {
            (Subject::Program { .. }, Phase::Ready) if self.reading.is_sure => {
                self.reading.is_about_a_failure().then_some(usual)
            }
            (Subject::Program { .. }, Phase::Stopped(halt))
                if halt.stop.signal.as_deref().is_some_and(is_fault) =>
            {
                (is_new_failure || is_first && self.reading.about != About::Other).then_some(usual)
            }
            (Subject::Program { .. }, Phase::Ready | Phase::Stopped(_) | Phase::Exited(_)) => {
                is_new_failure.then_some(private)
            }
            (Subject::Core { .. }, _) => is_first.then_some(usual),
            (Subject::Remote { .. } | Subject::Kernel { .. }, _) => None,
            _ => (is_new_failure && self.reading.about == About::Hang).then(|| json!({"timeout": 1})),
        }
    }

    async fn triage(&self, mut arguments: Value, facts: &mut Facts) -> bool {
        // Only a question that holds something like a test's name can pick one.
        let name = self
            .question
            .split(|c: char| c.is_whitespace() || "?`\"',".contains(c))
            .map(|word| word.trim_end_matches('.'));
        let like_a_name = name.into_iter().find(|word| word.contains("::") || word.contains(['.', '_']));
        if let Some(name) = self.question.split('`').nth(1).or(like_a_name) {
            arguments["test"] = name.into();
        }
        facts.is_on_shared_gdb = arguments.get("private").is_none();
        let result = self.registry.call("triage", arguments, self.scope).await;
        let Some(report) = serde_json::from_value::<Report>(result.data).ok().filter(|_| result.ok) else {
            return false;
        };
        facts.add(&result.text);
        facts.is_evidence = true;
        let steps = report.origin.iter().flat_map(|trail| trail.steps.iter().rev().map(|hop| &hop.site));
        let related = report.related.iter().map(|related| &related.site);
        facts.sites.extend(report.location.iter().chain(steps).chain(related).cloned());
        // Where it fails is no lead: the model is to look further than that.
        let leads = report
            .suspects
            .iter()
            .filter(|it| {
                it.basis == Basis::Proven
                    || report.frequency.is_some() && report.check.is_some()
                    || report.difference.is_some()
                    || report.related.iter().any(|related| related.site == it.site)
            })
            .map(|suspect| &suspect.site)
            .filter(|site| {
                report.related.iter().any(|it| it.site == **site) || Some(*site) != report.location.as_ref()
            });
        facts.leads.extend(leads.take(if report.cause.is_some() { 1 } else { MAX_LEADS }).cloned());
        let unlisted: Vec<_> = facts.leads.iter().filter(|it| !facts.sites.contains(it)).cloned().collect();
        facts.sites.extend(unlisted);
        if report.kind == Kind::None && self.reading.about == About::WrongOutput {
            self.trace_output(self.question, facts).await;
        }
        facts.report = Some(report).filter(|report| report.kind != Kind::None);
        true
    }

    async fn trace_output(&self, text: &str, facts: &mut Facts) {
        let result = self.registry.call("output_origin", json!({ "text": text }), self.scope).await;
        if result.ok {
            facts.add(&result.text);
            facts.sites.extend(serde_json::from_value::<Site>(result.data["location"].clone()));
            let trail: Trail = serde_json::from_value(result.data["origin"].clone()).unwrap_or_default();
            facts.leads = Vec::from_iter(trail.steps.last().map(|hop| hop.site.clone()));
            facts.sites.extend(trail.steps.into_iter().rev().map(|hop| hop.site));
        }
    }

    async fn profile(&self, facts: &mut Facts) -> bool {
        let result = self.registry.call("perf_record", json!({"clock": "auto"}), self.scope).await;
        if !result.ok {
            return false;
        }
        facts.is_evidence = true;
        let mut hot_lines = String::new();
        for line in result.data["lines"].as_array().into_iter().flatten().take(HOT_LINES) {
            let (Ok(site), Some(code)) =
                (serde_json::from_value::<Site>(line.clone()), line["text"].as_str())
            else {
                continue;
            };
            let share = line["percent"].as_f64().unwrap_or(0.0);
            if share < MIN_HOT_PERCENT || !site.file.as_deref().is_some_and(own::is_own_file) {
                continue;
            }
            let how = line["wait"].as_str().map(|wait| format!(" waiting ({wait})")).unwrap_or_default();
            hot_lines += &format!("slow: {share:.0}% of the time is spent{how} at {site}.\n    {code}\n");
            facts.sites.push(Site { code: Some(code.into()), ..site });
        }
        if hot_lines.is_empty() {
            facts.add(&result.text);
            facts.sites.extend(self.innermost_own(&result.data["paths"][0]["frames"]).await);
        } else {
            facts.add_unshown(&hot_lines);
            self.suspect(facts).await;
        }
        true
    }

    /// The start of the last of these functions that is the program's own.
    async fn innermost_own(&self, frames: &Value) -> Option<Site> {
        let places =
            crate::inspect::code_locations(&self.registry.services.debuggers, self.scope).await.ok()?;
        let mut names = frames.as_array()?.iter().rev().filter_map(Value::as_str).map(plain_name);
        let place =
            names.find_map(|name| places.iter().find(|place| plain_name(&place.function) == name))?.clone();
        Some(Site { file: Some(place.file), line: Some(place.line), function: place.function, code: None })
    }

    async fn suspect(&self, facts: &mut Facts) {
        if let Some(debugger) = self.registry.services.debuggers.current() {
            let hottest = facts.sites.first().cloned().unwrap_or_default();
            for (step, name) in suspects::loop_steps(&hottest, &debugger, self.scope).await {
                facts.add_unshown(&format!(
                    "By the source alone, {step} sets `{name}`, which the loop's condition reads."
                ));
                facts.leads.push(step);
            }
        }
    }
}
