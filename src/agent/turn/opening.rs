//! The first message of a turn: the evidence, then the question.

use super::Turn;
use crate::agent::facts::Inquiry;
use crate::agent::notebook::Kind;
use crate::gdb::shorten;
use crate::llm::Message;
use crate::protocol::chat::ChatEvent;
use crate::state::transcript::Content;
use crate::tools::groups;

/// Without it, a small model spends its steps on confirming what triage has shown.
const FACTS_FIRST: &str = "If the facts are enough, answer from them now, in two sentences, without a tool.";
const MAX_CLAIMS: usize = 5;
const MAX_CLAIM_BYTES: usize = 600;

impl Turn<'_> {
    pub(super) async fn open(&mut self, question: String) {
        self.talk.history.begin_turn();
        self.talk.memory.notebook.add(Kind::Question, &question);
        let mut parts = self.talk.activity.take().await;
        let mut has_evidence = false;
        let role = &self.talk.role;
        // Later in a conversation, "why?" is about the last answer.
        let is_bare_why = question.trim().trim_end_matches('?').eq_ignore_ascii_case("why");
        if role.concludes || is_bare_why && self.talk.memory.facts.text.is_empty() {
            self.topics.presume_a_failure();
        }
        // Whoever chooses a role that has work to do before it answers asks for that work.
        let wants_a_run = self.topics.wants_a_run() || role.fresh || !role.until.is_empty();
        self.talk.registry.services.intent.set_wants_a_run(wants_a_run);
        if self.talk.role.fresh {
            parts = self.claims();
        } else {
            has_evidence = self.add_facts(&question, &mut parts).await;
        }
        if let Some(debugger) = self.talk.registry.services.debuggers.current() {
            debugger.run_on(&self.scope).await;
        }
        let is_offered = |name: &&str| self.tools.iter().any(|tool| tool.name == *name);
        let more = self.topics.tools().filter(|name| !self.tools.is_empty() && !is_offered(name));
        let more = groups::describe(more.filter_map(|name| self.talk.registry.catalog.spec(name).ok()));
        parts.splice(..0, more.filter(|text| !self.talk.history.has_told(text)));
        parts.push(match (parts.is_empty(), has_evidence && self.talk.role.until.is_empty()) {
            (true, _) => question,
            (false, false) => format!("Question: {question}"),
            (false, true) => format!("Question: {question}\n{FACTS_FIRST}"),
        });
        self.push(Message::User(parts.join("\n\n")));
    }

    /// Adds them if they are news. True when a tool established them, rather than only said where the program stands.
    async fn add_facts(&mut self, question: &str, parts: &mut Vec<String>) -> bool {
        self.talk.memory.follow(&self.talk.registry.services);
        let (registry, known) = (&self.talk.registry, &self.talk.memory.facts);
        let facts =
            Inquiry { registry, scope: &self.scope, question, topics: &self.topics, known }.gather().await;
        if facts.text.is_empty() || self.scope.cancel.is_cancelled() {
            return false;
        }
        let is_evidence = facts.is_evidence;
        // The program's output is told only once, so the same stop reads shorter the second time.
        let is_news = !known.text.contains(&facts.text);
        if is_news && !facts.unshown.is_empty() {
            self.scope.emit(ChatEvent::Facts { text: facts.unshown.clone() });
        }
        if !facts.listing.is_empty() && !self.talk.history.has_told(&facts.listing) {
            parts.push(facts.listing.clone());
        }
        if is_news || !self.talk.history.has_told(&facts.text) {
            parts.push(format!("Facts:\n{}", facts.text));
        }
        let memory = &mut self.talk.memory;
        if is_evidence {
            memory.notebook.add(Kind::Finding, &facts.brief());
            memory.facts = facts;
        } else if is_news {
            memory.facts.text = facts.text;
        }
        is_evidence
    }

    /// For a verifier: the newest claims and how to test them, without the evidence that was cited for them.
    fn claims(&self) -> Vec<String> {
        let state = self.scope.bus.state();
        let state = state.read();
        let findings = state.transcript.entries.iter().rev().filter_map(|entry| match &entry.content {
            Content::Finding(finding) => Some(finding),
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
