//! A real bus over a temporary recording, for unit tests.

use tempfile::TempDir;

use super::{Bus, Scope};
use crate::journal::{Header, Recording, Writer};
use crate::protocol::event::{Actor, Event};

pub struct TestBus {
    pub bus: Bus,
    pub dir: TempDir,
}

impl TestBus {
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let bus = Bus::start(Writer::create(dir.path(), Header::new("test", "local")).unwrap()).unwrap();
        Self { bus, dir }
    }

    pub fn scope(&self) -> Scope {
        self.bus.scope(Actor::User)
    }

    /// All that was sent so far, as read back from the disk.
    pub async fn events(&self) -> Vec<Event> {
        self.bus.flush().await;
        Recording::open(self.dir.path()).unwrap().events().unwrap().collect()
    }
}
