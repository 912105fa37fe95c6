//! What travels with a piece of work: where its events go, whose they are, and how it is cancelled.

use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::sequencer::Message;
use super::{Bus, QUEUE_BYTES};
use crate::protocol::event::{Actor, Body, Origin};
use crate::protocol::run::{Level, RunEvent};

/// What a queued event costs beside its payload.
const EVENT_OVERHEAD: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

#[derive(Clone)]
pub struct Scope {
    pub bus: Bus,
    pub origin: Origin,
    pub cancel: CancellationToken,
}

impl Bus {
    /// A fresh scope, with a cancellation of its own.
    pub fn scope(&self, actor: Actor) -> Scope {
        Scope {
            bus: self.clone(),
            origin: Origin { actor, ..Origin::default() },
            cancel: CancellationToken::new(),
        }
    }
}

impl Scope {
    /// Is cancelled with this scope, and can also be cancelled alone.
    pub fn child(&self) -> Self {
        Self { cancel: self.cancel.child_token(), ..self.clone() }
    }

    /// For work that must be finished even if this scope is cancelled.
    pub fn lasting(&self) -> Self {
        Self { cancel: CancellationToken::new(), ..self.clone() }
    }

    /// Never waits. Output whose amount another party decides goes through `emit_bulk`.
    pub fn emit(&self, body: impl Into<Body>) {
        self.post(body.into(), None);
    }

    /// Waits for room for `bytes` of payload, so that a flood slows its producer and not the memory.
    pub async fn emit_bulk(&self, body: impl Into<Body>, bytes: usize) {
        let cost = (bytes + EVENT_OVERHEAD).min(QUEUE_BYTES) as u32;
        let room = self.bus.0.room.clone().acquire_many_owned(cost).await.ok();
        self.post(body.into(), room);
    }

    fn post(&self, body: Body, mut room: Option<OwnedSemaphorePermit>) {
        self.bus.secrets().screen(&self.origin, body, |body| {
            self.bus.post(Message::Event { origin: self.origin.clone(), body, room: room.take() });
        });
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        self.emit(RunEvent::Notice { level, text: text.into() });
    }

    /// Shows slow work until the guard is dropped.
    pub fn progress(&self, task: impl Into<String>) -> Progress {
        let progress = Progress { scope: self.clone(), task: task.into() };
        progress.update("", None, None);
        progress
    }

    /// Runs `work` unless the scope is cancelled first.
    pub fn cancellable<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> impl Future<Output = Result<T, Cancelled>> {
        // Each `async fn` that takes a future holds it twice, so unboxed nesting grows exponentially.
        let work = Box::pin(work);
        async { self.cancel.run_until_cancelled(work).await.ok_or(Cancelled) }
    }
}

pub struct Progress {
    scope: Scope,
    task: String,
}

impl Progress {
    /// Each update is an event, so send a few a second at most.
    pub fn update(&self, detail: impl Into<String>, done: Option<u64>, total: Option<u64>) {
        self.scope.emit(RunEvent::Progress { task: self.task.clone(), detail: detail.into(), done, total });
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.scope.emit(RunEvent::ProgressEnded { task: std::mem::take(&mut self.task) });
    }
}
