//! The agent: takes questions, and lets the model investigate through the registry.

mod activity;
mod briefing;
mod budget;
mod citations;
mod conclusion;
mod conversation;
mod edit;
mod facts;
mod fix;
mod flags;
mod history;
mod inbox;
mod json_reply;
mod listing;
mod memory;
mod notebook;
mod project;
mod ranking;
mod reading;
mod repair;
mod repeats;
mod role;
mod shown;
mod sources;
mod steps;
#[cfg(test)]
mod tests;
mod toolbox;
mod turn;
mod turn_report;
mod untested;

pub use role::Role;
pub use turn_report::{CallReport, TurnReport};

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use crate::bus::{Bus, Scope};
use crate::llm::{Message, Models};
use crate::protocol::chat::ChatEvent;
use crate::protocol::event::Actor;
use crate::tools::Registry;
use activity::Activity;
use conversation::Conversation;
use history::History;
use inbox::{Inbox, Job};
use memory::Memory;
use reading::Reading;
use turn::Turn;

#[derive(Clone)]
pub struct Agent {
    bus: Bus,
    registry: Arc<Registry>,
    inbox: Arc<Inbox>,
    _worker: Arc<AbortOnDropHandle<()>>,
}

impl Agent {
    pub fn start(bus: Bus, registry: Arc<Registry>, models: Arc<Models>, role: Role) -> Self {
        let inbox = Arc::new(Inbox::default());
        let conversation = Conversation {
            activity: Activity::watch(&bus, registry.services.debuggers.clone()),
            registry: registry.clone(),
            models,
            inbox: inbox.clone(),
            history: History::default(),
            memory: Memory::default(),
            role,
            project: None,
        };
        let worker = tokio::spawn(conversation.serve(bus.clone()));
        Self { bus, registry, inbox, _worker: Arc::new(AbortOnDropHandle::new(worker)) }
    }

    /// Never waits. During a turn, the text joins the conversation at the next request.
    pub fn ask(&self, text: impl Into<String>) {
        self.put(&text.into(), None);
    }

    /// The same, for a question that is known to be about the program's failure. No model has to read it first.
    pub fn diagnose(&self, text: &str) {
        self.put(text, Some(Reading::FAILURE));
    }

    fn put(&self, text: &str, reading: Option<Reading>) {
        let text = self.bus.secrets().conceal_typed(text);
        self.bus.scope(Actor::User).emit(ChatEvent::Question { text: text.clone() });
        self.inbox.push(Job::Question(text, reading));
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

    /// For the questions that follow, and says so. With no name, it lists the roles.
    pub fn take_role(&self, name: &str) -> Result<String> {
        let dirs = &self.registry.services.settings.dirs;
        let find = |name: &str| Role::find(name, dirs, &self.registry.catalog);
        if name.is_empty() {
            let line = |name: String| {
                format!("{name}: {}", find(&name).map_or_else(|error| format!("{error:#}"), |it| it.about))
            };
            return Ok(Role::names(dirs).into_iter().map(line).collect::<Vec<_>>().join("\n"));
        }
        let role = find(name)?;
        let text = format!("Role: {name}. {}", role.about).trim_end().into();
        self.inbox.push(Job::Role(role));
        Ok(text)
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

impl Conversation {
    async fn serve(mut self, bus: Bus) {
        loop {
            let (job, cancel) = tokio::select! {
                next = self.inbox.next() => next,
                never = self.activity.follow() => match never {},
            };
            let report = match job {
                Job::Question(text, reading) => {
                    let scope = Scope { cancel, ..bus.scope(Actor::Agent) };
                    Some(Turn::run(&mut self, scope, text, reading).await)
                }
                Job::Role(role) => {
                    self.role = role;
                    None
                }
                Job::Restart(messages) => {
                    if messages.is_empty() {
                        bus.scope(Actor::User).emit(ChatEvent::Cleared);
                    }
                    (self.memory, self.project) = Default::default();
                    messages.iter().for_each(|message| self.memory.learn(message, &self.registry.catalog));
                    self.history = History::restored(messages);
                    None
                }
            };
            bus.flush().await;
            self.inbox.finished(report);
        }
    }
}
