//! One gdb and its parts. The files beside this one add what can be done with it.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use tokio::sync::{Notify, mpsc, watch};

use super::breakpoints::BreakpointTable;
use super::connection::Connection;
use super::console::Console;
use super::mi::engine::Engine;
use super::placement::{Placement, Route};
use super::plain_console::PlainConsole;
use super::program_terminal::ProgramTerminal;
use super::settings::Borrowed;
use super::source::{Source, Sources};
use super::status::{Hold, LoadedProgram, Phase, Status, StopContext};
use super::threads::KnownThreads;
use super::transport::Outgoing;
use crate::bus::Scope;
use crate::config::Settings;
use crate::exec::{Executor, lock};
use crate::protocol::debug::{Breakpoint, DebugEvent};
use crate::protocol::event::{DebuggerId, Origin};
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;

pub struct Debugger {
    pub id: DebuggerId,
    /// The panes follow it.
    pub(super) is_shared: bool,
    /// For work that no caller waits for. It is cancelled when no more events are wanted.
    pub scope: Scope,
    pub settings: Arc<Settings>,
    pub(super) placement: Placement,
    pub(super) host: Arc<Executor>,
    pub(super) gdb_pid: u32,
    pub(super) engine: Engine,
    pub(super) outgoing: mpsc::UnboundedSender<Outgoing>,
    pub(super) status: watch::Sender<Status>,
    /// Wakes the task that gathers what follows from a change of `status`.
    pub(super) follower: Arc<Notify>,
    pub(super) user_moves: watch::Sender<()>,
    /// Held from asking for a move until gdb has answered.
    pub(super) moving: Arc<tokio::sync::Mutex<()>>,
    pub(super) reconciling: tokio::sync::Mutex<()>,
    /// Held while gdb's output is taken in, and while an answer about its state is, so that neither overtakes the other.
    pub(super) tracking: Mutex<()>,
    pub(super) console: Console,
    /// Stands in for gdb's line editor when there is no tmux.
    pub(super) plain_console: Option<PlainConsole>,
    pub terminal: ProgramTerminal,
    pub(super) program: Mutex<LoadedProgram>,
    pub(super) connection: Mutex<Connection>,
    pub(super) gdb_settings: Borrowed,
    pub(super) breakpoints: Mutex<BreakpointTable>,
    /// It is told of each change while the table is locked, so it must not ask for `breakpoints`.
    pub breakpoint_listener: OnceLock<fn(&Debugger, &[Breakpoint])>,
    pub(super) threads: Mutex<KnownThreads>,
    pub(super) context: tokio::sync::Mutex<Option<Arc<StopContext>>>,
    pub sources: Sources,
    pub(super) extensions: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

/// The epoch of the latest stop whose output has all arrived.
#[derive(Default)]
struct OutputAwaited(Mutex<Option<u64>>);

impl Debugger {
    /// This gdb's one `T`, where a layer above keeps what must last exactly as long as it does.
    pub fn extension<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut all = lock(&self.extensions);
        let one = all.entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default()));
        one.clone().downcast().unwrap_or_default()
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub fn phase(&self) -> Phase {
        self.status.borrow().phase.clone()
    }

    /// Changes whenever the program has moved, or its memory was written.
    pub fn epoch(&self) -> u64 {
        self.status.borrow().epoch
    }

    /// What was last loaded.
    pub fn subject(&self) -> Option<Subject> {
        self.status.borrow().subject.clone()
    }

    /// Of the process that is being debugged.
    pub fn pid(&self) -> Option<u32> {
        self.status.borrow().pid()
    }

    /// `None` when there is no process.
    pub fn hold(&self) -> Option<Hold> {
        let status = self.status.borrow();
        status.pid().and(status.hold)
    }

    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Whether the panes show it.
    pub fn is_followed(&self) -> bool {
        self.is_shared || self.status.borrow().is_visited
    }

    pub fn has_sudo(&self) -> bool {
        self.placement.sudo
    }

    /// Where the program runs.
    pub fn target(&self) -> &Executor {
        &self.placement.target
    }

    /// Where gdb runs, and reads the program's files.
    pub fn machine(&self) -> &Executor {
        &self.placement.launch.machine
    }

    pub fn breakpoints(&self) -> Vec<Breakpoint> {
        lock(&self.breakpoints).all()
    }

    /// A log point whose `printf` command ends in `argument` has `caption` for its message.
    pub fn caption_log_point(&self, argument: String, caption: String) {
        lock(&self.breakpoints).captions.insert(argument, caption);
    }

    /// `path` is as the debug info has it.
    pub async fn source(&self, path: &str, scope: &Scope) -> Result<Arc<Source>> {
        self.sources.get(path, Box::pin(self.download_source(path, scope)), scope).await
    }

    /// Waits until all that the program has printed so far has arrived.
    #[crate::boxed]
    pub async fn await_output(&self, scope: &Scope) {
        let is_started = matches!(self.status.borrow().hold, None | Some(Hold::Started));
        if self.placement.route != Route::Stub && is_started
            || self.is_simulated() && self.target().is_local()
        {
            // A lone process prints nothing while it stands still, unless a person has it call a function.
            let still = {
                let status = self.status.borrow();
                let is_still = matches!(status.phase, Phase::Stopped(_)) && !status.has_forked;
                (is_still && !self.is_shared && !status.is_visited).then_some(status.epoch)
            };
            let awaited = self.extension::<OutputAwaited>();
            if still.is_none() || *lock(&awaited.0) != still {
                self.terminal.await_output(self.target(), self.has_sudo(), scope).await;
                *lock(&awaited.0) = still;
            }
        }
    }

    pub fn program_output(&self) -> String {
        self.terminal.output()
    }

    pub fn take_new_output(&self) -> String {
        self.terminal.take_new_output()
    }

    /// Adds a command that went through MI to the mirror, in the console's words.
    pub fn echo(&self, command: &str, scope: &Scope) {
        self.console.add_command(scope.origin.actor, command);
    }

    /// Adds the answer to an `echo` to the mirror.
    pub fn show(&self, answer: Result<&str, &anyhow::Error>) {
        match answer {
            Ok(text) => self.console.add(text),
            Err(error) => self.console.add(&format!("{error:#}")),
        }
    }

    /// The last lines of the mirror.
    pub fn console_text(&self) -> String {
        self.console.recent_text()
    }

    /// Whether the person gave the last command.
    pub fn is_users_turn(&self) -> bool {
        self.console.is_users()
    }

    /// Records an event of this debugger, unless it is being shut down.
    pub fn emit(&self, event: impl Into<DebugEvent>) {
        self.emit_by(&self.scope.origin, event.into());
    }

    pub(super) fn emit_by(&self, cause: &Origin, event: DebugEvent) {
        if !self.scope.cancel.is_cancelled() {
            let mut scope = self.scope.clone();
            (scope.origin.actor, scope.origin.call) = (cause.actor, cause.call);
            scope.emit(event);
        }
    }

    pub fn notice(&self, level: Level, text: impl Into<String>) {
        if self.is_followed() && !self.scope.cancel.is_cancelled() {
            self.scope.notice(level, text);
        }
    }

    pub(super) fn send(&self, outgoing: Outgoing) {
        // Fails only once gdb has ended, which `status` tells.
        let _ = self.outgoing.send(outgoing);
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.follower.notify_one();
    }
}
