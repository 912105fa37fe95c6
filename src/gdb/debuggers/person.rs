//! The shared gdb as the person meets it, and what the agent is told of that. Nothing here starts a gdb.

use anyhow::Result;
use tokio::sync::watch;

use super::pool::Debuggers;
use crate::bus::Scope;
use crate::exec::lock;
use crate::gdb::stop_report::StopReport;
use crate::gdb::{Move, Phase, frames};
use crate::protocol::debug::{DebugEvent, Terminal};
use crate::protocol::event::Actor;
use crate::text;

const MAX_ACTIVITY_BYTES: usize = 1500;

impl Debuggers {
    /// Does nothing unless a program is loaded and not yet started.
    pub async fn run_to_main(&self, scope: &Scope) -> Result<()> {
        let Some(debugger) =
            self.current().filter(|it| matches!(it.phase(), Phase::Ready) || it.is_at_reset())
        else {
            return Ok(());
        };
        // It is not the person's move, which an agent would yield to.
        let scope = Scope { origin: self.bus.scope(Actor::System).origin, ..scope.clone() };
        debugger.go(Move::Start, self.settings.gdb.timeouts.run_seconds.0, &scope).await.map(drop)
    }

    pub async fn interrupt(&self, scope: &Scope) -> Result<()> {
        match self.current() {
            Some(debugger) => debugger.interrupt(scope).await.map(drop),
            None => Ok(()),
        }
    }

    /// Why the program stopped, the frame, its source and locals, and the callers.
    pub async fn describe(&self, scope: &Scope) -> Result<String> {
        match self.current() {
            Some(debugger) => Ok(StopReport::of(&debugger, scope).await?.to_string()),
            None => Ok("No program is loaded.".into()),
        }
    }

    /// What the person did in gdb since the last call, with gdb's answers and where the program now is.
    pub fn take_user_activity(&self) -> Option<String> {
        let debugger = lock(&self.state).shared.clone()?;
        let done = Some(debugger.console.take_users_text()).filter(|text| !text.is_empty())?;
        let now = match debugger.phase() {
            Phase::Stopped(halt) => {
                let frame = halt.stop.frame.as_ref().map(frames::label).unwrap_or_default();
                format!("The program is now stopped in {frame}.")
            }
            Phase::Running => "The program is now running.".into(),
            Phase::Exited(exit) => format!("The program {}.", exit.told()),
            Phase::Empty | Phase::Ready | Phase::Ended(_) => "The program is not running.".into(),
        };
        Some(format!("{}\n{now}", text::head_and_tail(&done, MAX_ACTIVITY_BYTES)))
    }

    /// Changes each time that the person moves the program, by key or in the console.
    pub fn user_moves(&self) -> watch::Receiver<()> {
        self.user_moves.subscribe()
    }

    /// Starts no gdb. One that starts later gets the size.
    pub fn resize(&self, terminal: Terminal, rows: u16, cols: u16, scope: &Scope) {
        let mut state = lock(&self.state);
        state.sizes.retain(|(other, ..)| *other != terminal);
        state.sizes.push((terminal, rows, cols));
        state.visited.iter().for_each(|debugger| debugger.resize(terminal, rows, cols));
        match &state.shared {
            Some(debugger) if !matches!(debugger.phase(), Phase::Ended(_)) => {
                debugger.resize(terminal, rows, cols)
            }
            ended => {
                let mut scope = scope.clone();
                scope.origin.debugger = ended.as_ref().map(|debugger| debugger.id);
                scope.emit(DebugEvent::Resized { terminal, rows, cols });
            }
        }
    }
}
