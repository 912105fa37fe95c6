//! The shared debugger as the IDE uses it: what its panes fetch, and what its keys do.

mod changes;
mod fetcher;
mod machine;
mod moves;
mod places;
mod points;
mod python;
mod rebuild;
mod remembered;
mod threads;
mod values;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{OnceCell, watch};

use super::{Debugger, Debuggers};
use crate::bus::Scope;
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::Actor;
use crate::protocol::inspect::{Inspected, PaneCommand, Want};

const PAINT_FIRST: Duration = Duration::from_millis(3);

/// What the IDE wants of whichever gdb is the shared one.
#[derive(Default)]
pub(super) struct Desk {
    wants: watch::Sender<Vec<Want>>,
    /// A script or a lone question must not meet the person's breakpoints.
    remembers: AtomicBool,
}

/// What the IDE keeps of one gdb.
#[derive(Default)]
pub(super) struct Kept {
    has_python: OnceCell<bool>,
    /// Of the log points, by their index in the list that `values.py` keeps.
    messages: Mutex<std::collections::BTreeMap<usize, String>>,
    remembered: Mutex<remembered::Remembered>,
    /// A restart records again.
    wants_recording: AtomicBool,
    /// The memory pane has been given an address, or is about to be.
    has_examined: AtomicBool,
    /// Held from the key until the end of the restart, with the build before it.
    restart_key: tokio::sync::Mutex<()>,
    /// Held while the old process gives way to the new one.
    restarting: tokio::sync::Mutex<()>,
    thread_ids: Mutex<threads::Ids>,
    choosing: tokio::sync::Mutex<()>,
}

impl Desk {
    /// Keeps the panes supplied for as long as `debugger` lives.
    pub(super) fn attend(&self, debugger: &Arc<Debugger>) {
        tokio::spawn(fetcher::run(
            Arc::downgrade(debugger),
            debugger.status.subscribe(),
            self.wants.subscribe(),
        ));
    }

    pub(super) async fn loaded(&self, debugger: &Debugger, scope: &Scope) -> Result<()> {
        if self.remembers.load(Ordering::Relaxed) { debugger.recall(scope).await } else { Ok(()) }
    }
}

impl Debuggers {
    /// From now on a program is loaded with the breakpoints and watches that it last had.
    pub fn remember_programs(&self) {
        self.desk.remembers.store(true, Ordering::Relaxed);
    }

    pub(super) async fn pane_command(&self, command: PaneCommand, scope: &Scope) -> Result<()> {
        let shared = async || self.shared(scope).await;
        match command {
            PaneCommand::Show(wants) => drop(self.desk.wants.send_replace(wants)),
            PaneCommand::RunTo(spot) => shared().await?.run_to(&spot, scope).await?,
            PaneCommand::Restart => shared().await?.restart(scope).await?,
            PaneCommand::Rebuild { command } => shared().await?.rebuild(&command, scope).await?,
            PaneCommand::ToggleRecording => shared().await?.toggle_recording(scope).await?,
            PaneCommand::SelectFrame(choice) => shared().await?.choose_frame(choice, scope).await?,
            PaneCommand::SelectThread(id) => shared().await?.choose_thread(id, scope).await?,
            PaneCommand::Assign { expression, value } => {
                shared().await?.assign(&expression, &value, scope).await?
            }
            PaneCommand::Watch { old, new } => shared().await?.change_watch(old, new, scope)?,
            PaneCommand::Examine { label, expression } => {
                shared().await?.examine(label, &expression, scope).await?
            }
            PaneCommand::Break(command) => shared().await?.break_command(command, scope).await?,
            PaneCommand::Reread { path } => {
                if let Some(debugger) = self.current() {
                    debugger.sources.forget_one(&path);
                    debugger.source(&path, scope).await?;
                }
            }
        }
        Ok(())
    }
}

impl Debugger {
    /// After the person's move, gdb's answers would compete with the painting of the line for a processor.
    pub(super) async fn let_paint(&self) {
        if self.status.borrow().mover.actor == Actor::User {
            tokio::time::sleep(PAINT_FIRST).await;
        }
    }

    pub(super) fn inspected(&self, inspected: Inspected) {
        self.emit(DebugEvent::Inspected(inspected));
    }
}
