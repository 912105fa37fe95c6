//! What the harness knows of a conversation beside its messages, and keeps when those are folded.

use std::collections::HashMap;

use serde_json::Value;

use super::citations::Citations;
use super::facts::Facts;
use super::fix::{FIX_CHECK, FIX_TRY, TestedFix};
use super::listing::Listing;
use super::notebook::Notebook;
use super::shown::Shown;
use super::toolbox;
use crate::llm::{Message, ToolCall};
use crate::protocol::chat::Conclusion;
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Basis, Kind, Report};
use crate::tools::{Catalog, Results, Services};

#[derive(Default)]
pub(super) struct Memory {
    /// What the model was last told about the program.
    pub facts: Facts,
    /// The source that it was shown with those.
    pub listing: Listing,
    /// The newest fix that passed, until it is applied.
    pub fix: Option<TestedFix>,
    pub notebook: Notebook,
    pub results: Results,
    pub citations: Citations,
    pub shown: Shown,
    pub conclusion: Option<Conclusion>,
    /// The program that the facts are about.
    subject: Option<Subject>,
    /// By id, until their results come.
    open_calls: HashMap<String, ToolCall>,
}

impl Memory {
    /// A recorded conversation rebuilds this much: the notes, the citations and what was shown.
    pub fn learn(&mut self, message: &Message, catalog: &Catalog) {
        self.citations.learn(message);
        match message {
            Message::User(text) => self.shown.learn("", text),
            Message::Assistant(reply) => {
                self.open_calls = reply
                    .calls
                    .iter()
                    .map(|call| (call.id.clone(), toolbox::meant(call, catalog).0))
                    .collect();
            }
            // An error repeats the model's own words.
            Message::Tool { text, .. } if text.starts_with("Error: ") || text.starts_with("Not run: ") => {}
            Message::Tool { id, text } => {
                let Some(call) = self.open_calls.remove(id) else { return };
                self.shown.learn(&call.arguments.to_string(), text);
                self.notebook.observe(&call, text);
            }
        }
    }

    /// Drops the facts once gdb holds another program.
    pub fn follow(&mut self, services: &Services) {
        let loaded = services.debuggers.current().and_then(|debugger| debugger.subject());
        let subject = loaded.or_else(|| self.subject.clone()).or_else(|| services.subject.clone());
        if subject != self.subject {
            (self.subject, self.facts) = (subject, Facts::default());
            (self.listing, self.fix) = Default::default();
        }
    }

    /// A triage or an experiment that the model ran, or a patch, changes what was established.
    pub fn take_result(&mut self, tool: &str, data: &Value) {
        match tool {
            "triage" => {
                let report = serde_json::from_value::<Report>(data.clone()).ok();
                self.facts.report = report.filter(|report| report.kind != Kind::None);
            }
            "intervene" => {
                let found = serde_json::from_value::<Report>(data.clone()).unwrap_or_default();
                let proven = found.suspects.into_iter().next().filter(|it| it.basis == Basis::Proven);
                if let (Some(proven), Some(report)) = (proven, &mut self.facts.report) {
                    report.suspects.retain(|it| !it.site.is_same_line(&proven.site));
                    report.suspects.insert(0, proven);
                    (report.cause, report.experiment) = (found.cause, found.experiment);
                }
            }
            FIX_CHECK => self.fix = serde_json::from_value(data.clone()).ok(),
            FIX_TRY => {
                (self.facts.report, self.facts.sites, self.facts.leads) = Default::default();
                (self.listing, self.fix) = Default::default();
            }
            _ => {}
        }
    }
}
