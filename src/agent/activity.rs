//! What the user did by hand since the model last heard, so that it can be told.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;

use tokio::sync::mpsc::UnboundedReceiver;

use crate::bus::Bus;
use crate::parse::text::head_and_tail;
use crate::protocol::event::{Actor, Body, Event};
use crate::protocol::knowledge::KnowledgeEvent;
use crate::protocol::tool::{CallId, ToolEvent, group_of};

const MAX_NOTES: usize = 8;
const NOTE_BYTES: usize = 1200;

pub(super) struct Activity {
    bus: Bus,
    events: UnboundedReceiver<Event>,
    open_calls: HashMap<CallId, String>,
    notes: VecDeque<String>,
}

impl Activity {
    pub fn watch(bus: &Bus) -> Self {
        let events = bus.subscribe(|event| {
            event.origin.actor == Actor::User && matches!(event.body, Body::Tool(_) | Body::Knowledge(_))
        });
        Self { bus: bus.clone(), events, open_calls: HashMap::new(), notes: VecDeque::new() }
    }

    /// Keeps the queue short while no turn runs.
    pub async fn follow(&mut self) -> Infallible {
        while let Some(event) = self.events.recv().await {
            self.note(event);
        }
        std::future::pending().await
    }

    pub async fn take(&mut self) -> Vec<String> {
        self.bus.flush().await;
        while let Ok(event) = self.events.try_recv() {
            self.note(event);
        }
        self.notes.drain(..).collect()
    }

    fn note(&mut self, event: Event) {
        let note = match (event.body, event.origin.call) {
            (Body::Knowledge(KnowledgeEvent::Pinned { hit }), _) => {
                format!("The user pinned this, from {} ({}):\n{}", hit.place(), hit.heading, hit.text)
            }
            // Of the user's searches, only what is pinned is meant for the model.
            (Body::Tool(ToolEvent::Called { name, arguments }), Some(id)) if group_of(&name) != "rag" => {
                self.open_calls.insert(id, format!("{name} {}", head_and_tail(&arguments.to_string(), 300)));
                return;
            }
            (Body::Tool(ToolEvent::Finished(result)), Some(id)) => {
                let Some(call) = self.open_calls.remove(&id) else { return };
                format!("The user called {call} and got:\n{}", head_and_tail(&result.text, NOTE_BYTES))
            }
            _ => return,
        };
        if self.notes.len() == MAX_NOTES {
            self.notes.pop_front();
        }
        self.notes.push_back(note);
    }
}
