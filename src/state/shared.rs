//! The newest state, shared between its one writer and the fronts.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use tokio::sync::watch;

use super::State;

#[derive(Clone, Default)]
pub struct SharedState {
    state: Arc<RwLock<State>>,
    changed: watch::Sender<()>,
}

impl SharedState {
    /// Holding the guard holds up the bus, so never keep it across an `await` or a write to a terminal.
    pub fn read(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.write().unwrap_or_else(PoisonError::into_inner));
        self.changed.send_replace(());
    }

    /// Another state, whose changes wake the same watchers.
    pub fn sibling(&self) -> Self {
        Self { state: Arc::default(), changed: self.changed.clone() }
    }

    /// Wakes once however many updates came meanwhile.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }
}
