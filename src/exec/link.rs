//! Tells watchers and the panes how the link to a target stands.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

use crate::bus::{Bus, Scope};
use crate::protocol::event::Actor;
use crate::protocol::run::{Level, LinkState, RunEvent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub state: LinkState,
    /// Counts the connections made. When it changes, every `Process` from before has ended with `Lost`.
    pub generation: u64,
}

pub struct LinkReport {
    pub name: String,
    bus: Bus,
    link: watch::Sender<Link>,
    /// The status line shows only the current target.
    is_current: AtomicBool,
}

impl LinkReport {
    pub fn new(name: &str, bus: &Bus, state: LinkState) -> Self {
        let link = watch::Sender::new(Link { state, generation: u64::from(state == LinkState::Up) });
        Self { name: name.into(), bus: bus.clone(), link, is_current: AtomicBool::new(false) }
    }

    pub fn link(&self) -> watch::Receiver<Link> {
        self.link.subscribe()
    }

    pub fn scope(&self) -> Scope {
        self.bus.scope(Actor::System)
    }

    pub fn set_current(&self, is_current: bool) {
        self.is_current.store(is_current, Ordering::Relaxed);
        self.announce();
    }

    pub fn set(&self, state: LinkState) {
        if self.link.send_if_modified(|link| std::mem::replace(&mut link.state, state) != state) {
            self.announce();
        }
    }

    /// Gives the new generation.
    pub fn connected(&self) -> u64 {
        self.link.send_modify(|link| *link = Link { state: LinkState::Up, generation: link.generation + 1 });
        self.announce();
        let generation = self.link.borrow().generation;
        if generation > 1 {
            self.scope().notice(Level::Info, format!("The link to {} is back.", self.name));
        }
        generation
    }

    pub fn dropped(&self, generation: u64) {
        self.scope().notice(Level::Warning, format!("The link to {} dropped. Reconnecting.", self.name));
        if *self.link.borrow() == (Link { state: LinkState::Up, generation }) {
            self.set(LinkState::Down);
        }
    }

    fn announce(&self) {
        if self.is_current.load(Ordering::Relaxed) {
            self.scope().emit(RunEvent::Link { name: self.name.clone(), state: self.link.borrow().state });
        }
    }
}
