//! What the person does to the shared debugger by key.

use std::sync::{Mutex, Weak};

use anyhow::Result;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::line_editor::{LineEditor, Request};
use super::transport::Outgoing;
use super::transport::tty::Input;
use super::{Calls, Debugger, Debuggers, Move, Phase, lock};
use crate::bus::Scope;
use crate::protocol::debug::{DebugCommand, DebugEvent, Motion, SourceText, Terminal};
use crate::protocol::event::Actor;

/// The bounds of `state::screen`.
const SIDE: std::ops::RangeInclusive<u16> = 2..=500;

impl Debuggers {
    /// Returns once gdb has taken the command, not at the stop.
    pub async fn command(&self, command: DebugCommand, scope: &Scope) -> Result<()> {
        match command {
            DebugCommand::Move(motion) => self.shared(scope).await?.move_by_key(motion, scope).await,
            DebugCommand::Pane(command) => Box::pin(self.pane_command(command, scope)).await,
            DebugCommand::ToggleBreakpoint { file, line } => {
                self.shared(scope).await?.toggle_breakpoint(&file, line, scope).await
            }
            DebugCommand::OpenSource { file } => {
                let debugger = self.shared(scope).await?;
                if let Err(error) = debugger.open_source(&file, scope).await {
                    debugger.emit(DebugEvent::Source {
                        path: file,
                        text: SourceText::Missing(format!("{error:#}")),
                    });
                }
                Ok(())
            }
            DebugCommand::Type { terminal, bytes } => {
                self.shared(scope).await?.type_keys(terminal, bytes);
                Ok(())
            }
            DebugCommand::Resize { terminal, rows, cols } => {
                let clamp = |side: u16| side.clamp(*SIDE.start(), *SIDE.end());
                self.resize(terminal, clamp(rows), clamp(cols), scope);
                Ok(())
            }
        }
    }
}

impl Debugger {
    /// Whether a move by key should go ahead now. One that is held down must not pile up.
    pub fn takes_keyed_move(&self) -> bool {
        let status = self.status.borrow();
        !status.phase.is_running() && !status.is_link_down && self.moving.try_lock().is_ok()
    }

    async fn move_by_key(&self, motion: Motion, scope: &Scope) -> Result<()> {
        let Ok(_only_key) = self.keyed_move.try_lock() else { return Ok(()) };
        if !self.takes_keyed_move() {
            return Ok(());
        }
        let was_started = matches!(self.subject(), Some(crate::protocol::subject::Subject::Program { .. }))
            || self.is_simulated();
        let motion = match (motion, self.phase()) {
            (Motion::Continue, Phase::Exited(_)) if was_started => Move::Run,
            // The key was held down past the program's end.
            (Motion::Next | Motion::Step | Motion::Finish | Motion::Fine(_), Phase::Exited(_)) => {
                return Ok(());
            }
            (Motion::Fine(motion), _) => return self.move_finely(motion, scope).await,
            (_, Phase::Empty)
                if self.mi("-data-evaluate-expression --language c &main", scope).await.is_err() =>
            {
                anyhow::bail!(
                    "No program is loaded. Start backtrail with -- PROGRAM, or type `file PROGRAM` in gdb's console."
                );
            }
            (Motion::Continue, Phase::Empty) => Move::Run,
            (_, Phase::Empty) => Move::Start,
            (Motion::Continue, _) => Move::Continue,
            (Motion::Next, _) => Move::Next,
            (Motion::Step, _) => Move::Step,
            (Motion::Finish, _) => Move::Finish,
        };
        self.resume(motion, scope).await
    }

    /// Never waits.
    pub fn type_keys(&self, terminal: Terminal, keys: Vec<u8>) {
        match (terminal, &self.plain_console) {
            (Terminal::Program, _) => self.terminal.send(Input::Keys(keys)),
            (Terminal::Console, Some(console)) => {
                console.feed(&keys, &self.scope);
                self.draw_plain_prompt();
            }
            (Terminal::Console, None) => {
                self.console.user_types();
                self.send(Outgoing::Console(Input::Keys(keys)));
            }
        }
    }

    pub(super) fn resize(&self, terminal: Terminal, rows: u16, cols: u16) {
        self.emit(DebugEvent::Resized { terminal, rows, cols });
        match terminal {
            Terminal::Program => self.terminal.send(Input::Resize { rows, cols }),
            Terminal::Console => {
                self.console.resized(cols);
                self.send(Outgoing::Console(Input::Resize { rows, cols }));
            }
        }
    }

    pub(super) fn draw_plain_prompt(&self) {
        if let Some(console) = &self.plain_console {
            self.console.set_prompt(&lock(&console.editor).display(self.console.cols().into()));
        }
    }
}

/// Runs typed lines one after another.
pub(super) struct PlainConsole {
    editor: Mutex<LineEditor>,
    requests: mpsc::UnboundedSender<(Request, Scope)>,
    /// Ctrl-C cancels the lines that were typed before it.
    typed_so_far: Mutex<CancellationToken>,
}

impl PlainConsole {
    pub fn start(debugger: Weak<Debugger>) -> Self {
        let (requests, mut queue) = mpsc::unbounded_channel::<(Request, Scope)>();
        tokio::spawn(async move {
            while let Some((request, scope)) = queue.recv().await
                && let Some(debugger) = debugger.upgrade()
            {
                // The mirror shows the answer, or the error.
                match request {
                    Request::Run(_) if scope.cancel.is_cancelled() => {}
                    Request::Run(line) => drop(debugger.execute(&line, Calls::Allowed, &scope).await),
                    Request::Interrupt => drop(debugger.interrupt(&scope).await),
                }
            }
        });
        Self { editor: Mutex::default(), requests, typed_so_far: Mutex::default() }
    }

    fn feed(&self, keys: &[u8], scope: &Scope) {
        for request in lock(&self.editor).feed(keys) {
            let mut typed_so_far = lock(&self.typed_so_far);
            if request == Request::Interrupt {
                std::mem::take(&mut *typed_so_far).cancel();
            }
            let scope = Scope { cancel: typed_so_far.clone(), ..scope.bus.scope(Actor::User) };
            let _ = self.requests.send((request, scope));
        }
    }
}
