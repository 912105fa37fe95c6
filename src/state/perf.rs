//! Which profile the Profile layout shows.

use serde::{Deserialize, Serialize};

use crate::protocol::event::Seq;
use crate::protocol::perf::{PerfEvent, StoredProfile};

#[derive(Default, Serialize, Deserialize)]
pub struct PerfState {
    pub phase: Phase,
    /// The event that last set `phase`.
    pub phase_seq: Seq,
    newest: Option<StoredProfile>,
    /// What the newest can be compared with: the baseline that was named, or else the profile before it.
    pub earlier: Option<StoredProfile>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    None,
    Recording(String),
    Failed(String),
    Shown,
    Compared,
}

impl PerfState {
    pub fn current(&self) -> Option<&StoredProfile> {
        self.newest.as_ref().filter(|_| matches!(self.phase, Phase::Shown | Phase::Compared))
    }

    pub(super) fn apply(&mut self, seq: Seq, event: &PerfEvent) {
        self.phase_seq = seq;
        self.phase = match event.clone() {
            PerfEvent::Recording { title } => Phase::Recording(title),
            PerfEvent::Failed { reason } => Phase::Failed(reason),
            PerfEvent::Shown { profile, baseline } => {
                let phase = if baseline.is_some() { Phase::Compared } else { Phase::Shown };
                let replaced = self.newest.take().filter(|old| old.blob != profile.blob);
                self.earlier = baseline.or(replaced).or(self.earlier.take());
                self.newest = Some(profile);
                phase
            }
        };
    }
}
