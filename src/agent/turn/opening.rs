//! The start of a turn: what the question asks for, the evidence, and the first message.

use std::sync::Arc;

use anyhow::Result;

use super::Turn;
use super::request::ASSUMED_WINDOW;
use crate::agent::briefing;
use crate::agent::facts::{Facts, Inquiry};
use crate::agent::listing::Listing;
use crate::agent::notebook::Kind;
use crate::agent::reading::{About, Reading};
use crate::agent::sources::Sources;
use crate::gdb::shorten;
use crate::llm::{Client, Message};
use crate::protocol::chat::ChatEvent;
use crate::protocol::subject::Subject;
use crate::run::suite;
use crate::state::transcript::Content;
use crate::tools::groups;

/// Without it, a small model spends its steps on confirming what the facts have shown.
const FACTS_FIRST: &str = "If the facts are enough, answer from them now, in two sentences, without a tool.";
const MAX_CLAIMS: usize = 5;
const MAX_CLAIM_BYTES: usize = 600;
/// The source gets one part in this many of the window, and at most the tokens below.
const SOURCE_SHARE: u64 = 3;
/// A small model mostly runs on a CPU, which reads some 50 tokens a second.
const SOURCE_TOKENS_IF_SMALL: u64 = 1200;
const SOURCE_TOKENS: u64 = 16_000;

impl Turn<'_> {
    /// Gives the model that is to answer. The facts are shown even if there is none, and before one is downloaded.
    pub(super) async fn open(&mut self, question: &str, known: Option<Reading>) -> Result<Arc<Client>> {
        self.talk.history.begin_turn();
        self.talk.memory.notebook.add(Kind::Question, question);
        let mut parts = self.talk.activity.take().await;
        self.talk.memory.follow(&self.talk.registry.services);
        let mut at_hand = self.talk.models.at_hand(&self.scope).await;
        match self.read(question, known, at_hand.as_ref().ok().and_then(Option::as_deref)).await {
            Ok(reading) => self.reading = reading,
            Err(error) => at_hand = Err(error),
        }
        let mut facts = None;
        if self.talk.role.fresh {
            parts = self.claims();
        } else {
            facts = self.gather(question, at_hand.as_ref().ok().and_then(Option::as_deref)).await;
        }
        if let Some(debugger) = self.talk.registry.services.debuggers.current() {
            debugger.run_on(&self.scope).await;
        }
        let has_evidence = facts.as_ref().is_some_and(|it| it.is_evidence);
        let told = facts.map(|facts| self.take_facts(facts));
        let client = match at_hand {
            Ok(Some(client)) => Ok(client),
            Ok(None) => self.talk.models.chat(&self.scope).await,
            Err(error) => Err(error),
        };
        let is_small = client.as_ref().is_ok_and(|it| it.is_small());
        if has_evidence {
            self.list_source(client.as_deref().ok()).await;
        }
        let memory = &self.talk.memory;
        parts.extend(
            Some(memory.listing.text.clone()).filter(|it| told.is_some() && !self.talk.history.has_told(it)),
        );
        let mut told = told.flatten();
        if let Some(report) = memory.facts.report.as_ref().filter(|_| !memory.listing.functions.is_empty())
            && is_small
            && self.may_guide()
            && (has_evidence || self.reading.fix)
        {
            told = told.map(|_| format!("Facts:\n{}", report.digest()));
            (self.system, self.tools, self.is_guided) = (self.guided_system(), Vec::new(), true);
        }
        parts.extend(told);
        let is_offered = |name: &&str| self.tools.iter().any(|tool| tool.name == *name);
        let more = self
            .reading
            .tools()
            .filter(|name| self.has_program() && !self.tools.is_empty() && !is_offered(name));
        let more = groups::describe(more.filter_map(|name| self.talk.registry.catalog.spec(name).ok()));
        parts.splice(..0, more.filter(|text| !self.talk.history.has_told(text)));
        parts.retain(|part| !part.is_empty());
        let is_urged = is_small && has_evidence && !self.is_guided && self.talk.role.until.is_empty();
        parts.push(match (parts.is_empty(), is_urged) {
            (true, _) => question.into(),
            (false, false) => format!("Question: {question}"),
            (false, true) => format!("Question: {question}\n{FACTS_FIRST}"),
        });
        self.push(Message::User(parts.join("\n\n")));
        if let Err(error) = &client
            && let Some(crate::llm::Error::Unreachable(_)) = error.downcast_ref()
        {
            self.talk.models.shut_down().await;
        }
        client
    }

    /// It also tells the gate whether the question allows a run.
    async fn read(&self, question: &str, known: Option<Reading>, client: Option<&Client>) -> Result<Reading> {
        let (services, role) = (&self.talk.registry.services, &self.talk.role);
        services.intent.set_wants_a_run(false);
        // Whoever chooses a role that has work to do before it answers asks for that work.
        let by_role = role.fresh || !role.until.is_empty();
        let mut reading = match (known, client) {
            (Some(known), _) => known,
            // A program that the model loads needs approval, which covers its run.
            _ if role.fresh || !self.has_program() => Reading::ORDER,
            (None, Some(client)) if !self.tools.is_empty() => {
                Reading::of(question, client, &self.scope).await?
            }
            _ => Reading::default(),
        };
        if role.concludes && matches!(reading.about, About::Run | About::Other | About::Unknown) {
            reading.about = About::Crash;
        }
        reading.is_sure |=
            role.concludes || by_role || reading.is_about_a_failure() && self.was_named_for_its_failure();
        services.intent.set_wants_a_run(by_role || reading.allows_a_run());
        Ok(reading)
    }

    pub(super) fn has_program(&self) -> bool {
        let services = &self.talk.registry.services;
        services.subject.is_some() || services.debuggers.current().is_some()
    }

    /// A test runner is there to be run, and so is a program whose right output or passing runs were given.
    fn was_named_for_its_failure(&self) -> bool {
        let (services, hints) = (&self.talk.registry.services, &self.talk.registry.services.settings.hints);
        matches!(&services.subject, Some(Subject::Program(run)) if suite::is_runner(run))
            || hints.expect.is_some()
            || hints.good.is_some()
            || hints.repeat.is_some()
            || !hints.passing.is_empty()
    }

    /// A role with tools or a stop condition of its own has another job.
    fn may_guide(&self) -> bool {
        let role = &self.talk.role;
        !self.tools.is_empty()
            && role.tools.is_empty()
            && role.until.is_empty()
            && self.reading.is_about_a_failure()
    }

    fn guided_system(&self) -> String {
        let system = briefing::guided(&self.talk.role, self.talk.project.as_deref().unwrap_or_default());
        self.scope.bus.secrets().mask(&system)
    }

    /// Meanwhile the server reads the start of the prompt, which does not depend on the facts.
    async fn gather(&self, question: &str, client: Option<&Client>) -> Option<Facts> {
        let (registry, known) = (&self.talk.registry, &self.talk.memory.facts);
        let inquiry = Inquiry { registry, scope: &self.scope, question, reading: self.reading, known };
        let read_ahead = async {
            match client
                .filter(|_| self.talk.history.messages().is_empty() && self.reading.is_about_a_failure())
            {
                Some(client)
                    if client.is_small() && self.may_guide() && self.reading.about != About::Slow =>
                {
                    client.read_ahead(&self.guided_system(), &[]).await;
                }
                Some(client) => client.read_ahead(&self.system, &self.tools).await,
                None => {}
            }
            std::future::pending().await
        };
        let facts = tokio::select! {
            facts = Box::pin(inquiry.gather()) => facts,
            never = read_ahead => never,
        };
        Some(facts).filter(|facts| !facts.text.is_empty() && !self.scope.cancel.is_cancelled())
    }

    /// Shows and keeps them. Gives what the model is to be told, unless it knows that.
    fn take_facts(&mut self, facts: Facts) -> Option<String> {
        let memory = &mut self.talk.memory;
        // The program's output is told only once, so the same stop reads shorter the second time.
        let is_news = !memory.facts.text.contains(&facts.text);
        if is_news && !facts.unshown.is_empty() {
            self.scope.emit(ChatEvent::Facts { text: facts.unshown.clone() });
        }
        let told =
            (is_news || !self.talk.history.has_told(&facts.text)).then(|| format!("Facts:\n{}", facts.text));
        if facts.is_evidence {
            memory.notebook.add(Kind::Finding, &facts.brief());
            self.facts.clone_from(&facts.text);
            (memory.facts, memory.fix) = (facts, None);
        } else if is_news {
            memory.facts.text = facts.text;
        }
        told
    }

    async fn list_source(&mut self, client: Option<&Client>) {
        let Some(debugger) = self.talk.registry.services.debuggers.current() else { return };
        let most = if client.is_none_or(Client::is_small) { SOURCE_TOKENS_IF_SMALL } else { SOURCE_TOKENS };
        let window = client.and_then(Client::window).unwrap_or(ASSUMED_WINDOW);
        let room = self.talk.history.bytes_in(most.min(window / SOURCE_SHARE));
        let mut sources = Sources::new(&debugger, &self.scope);
        self.talk.memory.listing =
            Listing::of(&self.talk.memory.facts.ranked_sites(), room, &mut sources).await;
    }

    /// For a verifier: the newest claims and how to test them, without the evidence that was cited for them.
    fn claims(&self) -> Vec<String> {
        let state = self.scope.bus.state();
        let state = state.read();
        let findings = state.transcript.entries.iter().rev().filter_map(|entry| match &entry.content {
            Content::Finding { finding, .. } => Some(finding),
            _ => None,
        });
        let mut claims = Vec::new();
        for finding in findings.take(MAX_CLAIMS) {
            let steps = finding
                .check
                .iter()
                .map(|step| format!("\nTo repeat it: {} {}", step.tool, serde_json::json!(step.arguments)));
            let claim =
                format!("Claim: {}{}", shorten(&finding.claim, MAX_CLAIM_BYTES), steps.collect::<String>());
            if !claims.contains(&claim) {
                claims.insert(0, claim);
            }
        }
        let conclusion = self.talk.memory.conclusion.as_ref();
        claims.extend(
            conclusion
                .map(|it| format!("Claim: it fails at {} because of {}. {}", it.fault, it.cause, it.why)),
        );
        claims.splice(..0, self.talk.registry.services.subject.as_ref().map(|it| format!("Debugging {it}")));
        claims
    }
}
