//! The searches of the knowledge store, and what it holds.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::protocol::event::{Actor, Event, Seq};
use crate::protocol::knowledge::{KnowledgeEvent, Search, StoreInfo};

/// Older ones stay in the recording only.
const MAX_SEARCHES: usize = 50;
const MAX_PINS: usize = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct KnowledgeState {
    /// Newest first.
    pub searches: VecDeque<Searched>,
    /// `None` until the run has looked.
    pub store: Option<StoreInfo>,
    /// The ids of the chunks that the user pinned, newest first.
    pub pinned: VecDeque<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct Searched {
    pub seq: Seq,
    pub actor: Actor,
    pub search: Search,
}

impl KnowledgeState {
    pub(super) fn apply(&mut self, event: &Event, body: &KnowledgeEvent) {
        match body {
            KnowledgeEvent::Searched(search) => {
                self.searches.push_front(Searched {
                    seq: event.seq,
                    actor: event.origin.actor,
                    search: search.clone(),
                });
                self.searches.truncate(MAX_SEARCHES);
            }
            KnowledgeEvent::Store(info) => self.store = Some(info.clone()),
            KnowledgeEvent::Pinned { hit } => {
                self.pinned.push_front(hit.id);
                self.pinned.truncate(MAX_PINS);
            }
        }
    }
}
