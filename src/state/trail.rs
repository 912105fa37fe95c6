//! The newest report, and the values that were traced since.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::protocol::event::Seq;
use crate::protocol::triage::{Report, Trail, TriageEvent};

/// Older ones stay in the recording only.
const MAX_TRACES: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub struct TrailState {
    pub report: Option<Arc<Report>>,
    /// The failure's own trail, as far as it has been followed.
    pub origin: Option<Arc<Trail>>,
    /// By their numbers, the oldest first.
    pub traces: Vec<(u64, Arc<Trail>)>,
    /// By file, the lines that no run which passes executes.
    pub only_failing: Arc<BTreeMap<String, Vec<u32>>>,
    /// The event that last changed any of this.
    pub changed: Seq,
}

impl TrailState {
    pub(super) fn apply(&mut self, seq: Seq, event: &TriageEvent) {
        match event {
            TriageEvent::Reported { report, revised } => {
                if !revised {
                    *self = Self::default();
                }
                self.origin = report.origin.clone().map(Arc::new).or(self.origin.take());
                self.report = Some(report.clone());
            }
            TriageEvent::Traced { number: None, trail } => self.origin = Some(trail.clone()),
            TriageEvent::Traced { number: Some(number), trail } => {
                self.traces.retain(|(other, _)| other != number);
                self.traces.push((*number, trail.clone()));
                self.traces.drain(..self.traces.len().saturating_sub(MAX_TRACES));
            }
            TriageEvent::Contrasted { only_failing } => self.only_failing = only_failing.clone(),
        }
        self.changed = seq;
    }
}
