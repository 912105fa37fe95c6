//! What the user did by hand since the model last heard, so that it can be told.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::bus::{Bus, Cancelled, Scope};
use crate::gdb::Debuggers;
use crate::protocol::event::{Actor, Body, Event};
use crate::protocol::knowledge::KnowledgeEvent;
use crate::protocol::tool::{CallId, ToolEvent, group_of};
use crate::text::head_and_tail;

const MAX_NOTES: usize = 8;
const NOTE_BYTES: usize = 1200;
/// The user has finished stepping when no move has come for this long.
const QUIET: Duration = Duration::from_secs(2);
/// How long the agent waits for a program that the user has let run.
const RUN_LIMIT: Duration = Duration::from_secs(10);

pub(super) struct Activity {
    bus: Bus,
    debuggers: Arc<Debuggers>,
    moves: watch::Receiver<()>,
    events: UnboundedReceiver<Event>,
    open_calls: HashMap<CallId, String>,
    notes: VecDeque<String>,
}

impl Activity {
    pub fn watch(bus: &Bus, debuggers: Arc<Debuggers>) -> Self {
        let events = bus.subscribe(|event| {
            event.origin.actor == Actor::User && matches!(event.body, Body::Tool(_) | Body::Knowledge(_))
        });
        Self {
            bus: bus.clone(),
            moves: debuggers.user_moves(),
            debuggers,
            events,
            open_calls: HashMap::new(),
            notes: VecDeque::new(),
        }
    }

    /// Keeps the queue short while no turn runs.
    pub async fn follow(&mut self) -> Infallible {
        while let Some(event) = self.events.recv().await {
            self.note(event);
        }
        std::future::pending().await
    }

    /// Whether the user has moved the program since the model was last told.
    pub fn has_moved(&self) -> bool {
        self.moves.has_changed().unwrap_or(false)
    }

    /// Stands back for as long as the user goes on stepping.
    pub async fn give_way(&mut self, scope: &Scope) -> Result<(), Cancelled> {
        let _progress = scope.progress("The agent waits while you step");
        let mut moved = Instant::now();
        loop {
            let is_running = || self.debuggers.current().is_some_and(|it| it.phase().is_running());
            match scope.cancellable(timeout(QUIET, self.moves.changed())).await? {
                Ok(Ok(())) => moved = Instant::now(),
                Err(_) if is_running() && moved.elapsed() < RUN_LIMIT => {}
                _ => return Ok(()),
            }
        }
    }

    pub async fn take(&mut self) -> Vec<String> {
        self.moves.mark_unchanged();
        self.bus.flush().await;
        while let Ok(event) = self.events.try_recv() {
            self.note(event);
        }
        let in_gdb =
            self.debuggers.take_user_activity().map(|done| format!("The user did this in gdb:\n{done}"));
        self.notes.drain(..).chain(in_gdb).collect()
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
