//! The targets of a run, and which one is current.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::Executor;
use crate::bus::Bus;
use crate::config::Settings;
use crate::protocol::event::Actor;
use crate::protocol::ports::Prompter;
use crate::protocol::run::{LinkState, RunEvent};

pub struct Targets {
    host: Arc<Executor>,
    current: Arc<Executor>,
}

impl Targets {
    /// Connects to nothing yet.
    pub fn new(bus: &Bus, settings: Arc<Settings>, prompter: Arc<dyn Prompter>) -> Result<Self> {
        ensure!(settings.target.host == "local", "This build runs commands only on --target local.");
        let current = Executor::local(prompter.clone());
        for (name, value) in &settings.target.env {
            current.set_env(name, value)?;
        }
        bus.scope(Actor::System).emit(RunEvent::Link { name: current.name().into(), state: LinkState::Up });
        Ok(Self { host: Arc::new(Executor::local(prompter)), current: Arc::new(current) })
    }

    /// Where the user's program runs.
    pub fn current(&self) -> Arc<Executor> {
        self.current.clone()
    }

    /// This machine, without the target's variables.
    pub fn host(&self) -> Arc<Executor> {
        self.host.clone()
    }

    /// Kills the commands that are under way, and closes every channel. No command runs afterwards.
    pub async fn shut_down(&self) {
        tokio::join!(self.current.shut_down(), self.host.shut_down());
    }
}
