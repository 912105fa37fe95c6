//! What the panes show: a pure fold over the events. It cannot tell a live run from a replay.
//!
//! A checkpoint is the state, serialised. So each stream keeps only a tail, and a part skips only what it can
//! rebuild.

pub mod debug;
mod host;
pub mod inspect;
pub mod knowledge;
pub mod lab;
pub mod perf;
pub mod run;
pub mod screen;
mod shared;
pub mod trail;
pub mod transcript;
pub mod wire;
mod xterm;

pub use host::Host;
pub use shared::SharedState;

use serde::{Deserialize, Serialize};

use crate::protocol::event::{Body, Event, Seq};

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    /// Of the newest event.
    pub seq: Seq,
    pub t: u64,
    pub run: run::RunState,
    pub transcript: transcript::Transcript,
    pub perf: perf::PerfState,
    pub knowledge: knowledge::KnowledgeState,
    pub wire: wire::WireState,
    pub debug: debug::DebugState,
    pub lab: lab::LabState,
    pub trail: trail::TrailState,
}

impl State {
    pub fn apply(&mut self, event: &Event) {
        self.seq = event.seq;
        self.t = event.t;
        self.transcript.apply(event);
        match &event.body {
            Body::Run(body) => self.run.apply(body),
            Body::Perf(body) => self.perf.apply(event.seq, body),
            Body::Knowledge(body) => self.knowledge.apply(event, body),
            Body::Wire(body) => self.wire.apply(event, body),
            Body::Debug(body) => self.debug.apply(event, body),
            Body::Lab(body) => self.lab.apply(event.seq, body),
            Body::Triage(body) => self.trail.apply(event.seq, body),
            Body::Plugin(_) | Body::Chat(_) | Body::Tool(_) | Body::Finding(_) | Body::Unknown { .. } => {}
        }
    }
}
