//! An experiment as its panes show it: the newest hits, and how snapshots differ.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::protocol::event::Seq;
use crate::protocol::lab::{Hit, Hook, LabEvent, Missing, Occasion, Snapshot};

/// Older ones stay in the recording only.
const MAX_ENTRIES: usize = 2000;
const MAX_SNAPSHOTS: usize = 100;

#[derive(Default, Serialize, Deserialize)]
pub struct LabState {
    pub simulator: Option<String>,
    pub entries: VecDeque<(Seq, Entry)>,
    /// Without the returns.
    pub hits: u64,
    pub snapshots: VecDeque<(Seq, Snapshot)>,
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Hooked(Hook),
    Missing(Missing),
    Hit(Box<Hit>),
    /// How a run ended, or why the target was restarted.
    Mark(String),
}

impl LabState {
    pub(super) fn apply(&mut self, seq: Seq, event: &LabEvent) {
        let entry = match event.clone() {
            LabEvent::Opened { simulator, .. } => {
                return self.simulator = self.simulator.take().or(simulator);
            }
            LabEvent::Snapshot(snapshot) if snapshot.occasion == Occasion::BeforeWrite => return,
            LabEvent::Snapshot(snapshot) => return push(&mut self.snapshots, (seq, snapshot), MAX_SNAPSHOTS),
            LabEvent::Hooked(hook) => Entry::Hooked(hook),
            LabEvent::Missing(missing) => Entry::Missing(missing),
            LabEvent::Hit(hit) => {
                self.hits += u64::from(hit.is_counted());
                Entry::Hit(hit)
            }
            LabEvent::Ran(ran) => Entry::Mark(ran.summary),
            LabEvent::Injected(injection) => Entry::Mark(injection.to_string()),
            LabEvent::Restarted { why, .. } => Entry::Mark(format!("Restarted. {why}")),
        };
        push(&mut self.entries, (seq, entry), MAX_ENTRIES);
    }
}

fn push<T>(items: &mut VecDeque<T>, item: T, limit: usize) {
    if items.len() == limit {
        items.pop_front();
    }
    items.push_back(item);
}
