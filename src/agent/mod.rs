//! The agent: takes questions, and lets the model investigate through the registry.

mod activity;
mod briefing;
mod citations;
mod facts;
mod history;
mod inbox;
mod repeats;
mod results;
#[cfg(test)]
mod tests;
mod toolbox;
mod turn;

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::bus::{Bus, Scope};
use crate::llm::{Message, Models};
use crate::protocol::chat::{ChatEvent, Outcome};
use crate::protocol::event::Actor;
use crate::tools::Registry;
use activity::Activity;
use citations::Citations;
use history::History;
use inbox::{Inbox, Job};
use results::Results;
use turn::Turn;

#[derive(Clone)]
pub struct Agent {
    bus: Bus,
    inbox: Arc<Inbox>,
    _worker: Arc<AbortOnDropHandle<()>>,
}

#[derive(Clone, Debug)]
pub struct TurnReport {
    pub answer: String,
    pub outcome: Outcome,
    /// Why the turn ended without an answer, and the remedy.
    pub detail: Option<String>,
    pub tool_calls: Vec<CallReport>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallReport {
    pub name: String,
    pub arguments: Value,
    pub ok: bool,
}

impl Agent {
    pub fn start(bus: Bus, registry: Arc<Registry>, models: Arc<Models>) -> Self {
        let inbox = Arc::new(Inbox::default());
        let conversation = Conversation {
            activity: Activity::watch(&bus, registry.services.debuggers.clone()),
            registry,
            models,
            inbox: inbox.clone(),
            history: History::default(),
            results: Results::default(),
            citations: Citations::default(),
            facts: String::new(),
        };
        let worker = tokio::spawn(conversation.serve(bus.clone()));
        Self { bus, inbox, _worker: Arc::new(AbortOnDropHandle::new(worker)) }
    }

    /// Never waits. During a turn, the text joins the conversation at the next request.
    pub fn ask(&self, text: impl Into<String>) {
        let text = self.bus.secrets().conceal_typed(&text.into());
        self.bus.scope(Actor::User).emit(ChatEvent::Question { text: text.clone() });
        self.inbox.push(Job::Question(text));
    }

    /// Stops the turn wherever it is. Questions that wait are kept as context, and not answered.
    pub fn interrupt(&self) {
        self.inbox.interrupt();
    }

    /// Stops the turn and forgets the conversation.
    pub fn clear(&self) {
        self.inbox.interrupt();
        self.inbox.push(Job::Restart(Vec::new()));
    }

    /// Takes up a recorded conversation: its `chat.message` values since the last `chat.cleared`.
    pub fn restore(&self, messages: Vec<Value>) {
        let messages: Vec<_> = messages.iter().filter_map(Message::from_json).collect();
        if !messages.is_empty() {
            self.inbox.push(Job::Restart(messages));
        }
    }

    /// Waits until no turn runs or is queued, and reports on the last one.
    pub async fn idle(&self) -> TurnReport {
        self.inbox.idle().await
    }
}

/// What lasts from turn to turn.
struct Conversation {
    registry: Arc<Registry>,
    models: Arc<Models>,
    inbox: Arc<Inbox>,
    activity: Activity,
    history: History,
    results: Results,
    citations: Citations,
    /// What the model was last told about the program.
    facts: String,
}

impl Conversation {
    async fn serve(mut self, bus: Bus) {
        loop {
            let (job, cancel) = tokio::select! {
                next = self.inbox.next() => next,
                never = self.activity.follow() => match never {},
            };
            let report = match job {
                Job::Question(text) => {
                    let scope = Scope { cancel, ..bus.scope(Actor::Agent) };
                    Some(Turn::run(&mut self, scope, text).await)
                }
                Job::Restart(messages) => {
                    if messages.is_empty() {
                        bus.scope(Actor::User).emit(ChatEvent::Cleared);
                    }
                    (self.results, self.citations, self.facts) = Default::default();
                    messages.iter().for_each(|message| self.citations.learn(message));
                    self.history = History::restored(messages);
                    None
                }
            };
            bus.flush().await;
            self.inbox.finished(report);
        }
    }
}
