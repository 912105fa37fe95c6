//! Carries out what the person does in the IDE.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::App;
use crate::bus::{Cancelled, Scope};
use crate::protocol::command::{Command, Completion, Interrupt};
use crate::protocol::debug::{CodeLocation, DebugCommand, Motion};
use crate::protocol::event::Actor;
use crate::protocol::inspect::PaneCommand;
use crate::protocol::payload::BlobId;
use crate::protocol::playback::{Match, Playback, Query};
use crate::protocol::run::{Level, RunEvent};
use crate::protocol::tool::ToolSpec;
use crate::state::{Host, SharedState};
use crate::text::Lines;
use crate::viewer::Player;

pub struct LiveHost {
    app: Arc<App>,
    player: Arc<Player>,
    /// The parent of the user's tool calls. An interrupt cancels it and makes a new one.
    calls: Mutex<Scope>,
    debug: UnboundedSender<DebugCommand>,
    terminal: UnboundedSender<DebugCommand>,
}

impl LiveHost {
    pub fn start(app: Arc<App>) -> Result<Arc<Self>> {
        let player = Player::beside(app.bus.recording(), app.bus.state(), app.library.clone())?;
        app.services().inspector.remember_programs();
        app.services().traveller.watch_runs();
        let (debug, debug_commands) = unbounded_channel();
        let (terminal, terminal_commands) = unbounded_channel();
        tokio::spawn(side_by_side(app.clone(), debug_commands));
        tokio::spawn(one_by_one(app.clone(), terminal_commands));
        Ok(Arc::new(Self { player, calls: Mutex::new(app.scope(Actor::User)), app, debug, terminal }))
    }

    /// For slow work of the user's, which Esc interrupts.
    pub fn user_scope(&self) -> Scope {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner).child()
    }
}

/// Commands begin in the order of their keys and none waits for another, so a step that comes while one
/// is under way is dropped by the debugger, not queued here.
async fn side_by_side(app: Arc<App>, mut commands: UnboundedReceiver<DebugCommand>) {
    let mut under_way = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(()) = under_way.next() => {}
            command = commands.recv() => match command {
                Some(command) => under_way.push(debug(&app, command)),
                None => return,
            },
        }
    }
}

/// Typed bytes must arrive in order.
async fn one_by_one(app: Arc<App>, mut commands: UnboundedReceiver<DebugCommand>) {
    while let Some(command) = commands.recv().await {
        debug(&app, command).await;
    }
}

/// Such a command can be interrupted.
fn is_slow(command: &DebugCommand) -> bool {
    match command {
        DebugCommand::Move(Motion::Fine(motion)) => motion.is_reverse(),
        _ => matches!(command, DebugCommand::Pane(PaneCommand::Rebuild { .. }) | DebugCommand::Travel(_)),
    }
}

async fn debug(app: &App, command: DebugCommand) {
    let scope = app.scope(Actor::User);
    report(app.services().traveller.command(command, &scope).await, &scope);
}

/// Shows a failure to the user.
pub fn report(outcome: Result<()>, scope: &Scope) {
    if let Err(error) = outcome
        && !error.is::<Cancelled>()
    {
        scope.notice(Level::Error, format!("{error:#}"));
    }
}

/// Shows the outcome of a slash command.
pub fn tell(outcome: Result<String>, scope: &Scope) {
    report(outcome.map(|text| scope.notice(Level::Info, text)), scope);
}

impl Host for LiveHost {
    fn send(&self, command: Command) {
        match command {
            Command::Ask(text) => self.app.agent.ask(text),
            Command::Clear => self.app.agent.clear(),
            Command::Model(name) => {
                let (app, scope) = (self.app.clone(), self.user_scope());
                tokio::spawn(async move { tell(app.models.switch(&name, &scope).await, &scope) });
            }
            Command::Role(name) => tell(self.app.agent.take_role(&name), &self.app.scope(Actor::User)),
            Command::Tool { name, arguments } => {
                let (registry, scope) = (self.app.registry.clone(), self.user_scope());
                tokio::spawn(async move { registry.call(&name, arguments, &scope).await });
            }
            Command::Note(text) => self.app.scope(Actor::User).emit(RunEvent::Note { text }),
            Command::Debug(command @ (DebugCommand::Type { .. } | DebugCommand::Resize { .. })) => {
                let _ = self.terminal.send(command);
            }
            Command::Debug(command) if is_slow(&command) => {
                let (app, scope) = (self.app.clone(), self.user_scope());
                tokio::spawn(async move {
                    report(app.services().traveller.command(command, &scope).await, &scope)
                });
            }
            Command::Debug(command) => drop(self.debug.send(command)),
            Command::Reply { id, reply } => self.app.prompts.reply(id, reply),
            Command::Playback(_) => self.player.send(command),
        }
    }

    fn interrupt(&self, what: Interrupt) {
        match what {
            Interrupt::Agent => {
                self.app.agent.interrupt();
                let mut calls = self.calls.lock().unwrap_or_else(PoisonError::into_inner);
                std::mem::replace(&mut *calls, self.app.scope(Actor::User)).cancel.cancel();
            }
            Interrupt::Program => {
                let (app, scope) = (self.app.clone(), self.app.scope(Actor::User));
                tokio::spawn(async move {
                    let debuggers = &app.services().debuggers;
                    let paused = match debuggers.visited() {
                        Some(gdb) => gdb.interrupt(&scope).await.map(drop),
                        None => debuggers.interrupt(&scope).await,
                    };
                    report(paused, &scope)
                });
            }
        }
    }

    fn blob(&self, id: &BlobId) -> Option<Vec<u8>> {
        self.player.blob(id)
    }

    fn lines(&self, id: &BlobId) -> Option<Arc<Lines>> {
        self.app.bus.blobs().in_memory(id).or_else(|| self.player.lines(id))
    }

    fn playback(&self) -> Option<Playback> {
        self.player.playback()
    }

    fn past(&self) -> Option<SharedState> {
        Some(self.player.state.clone())
    }

    fn look_up(&self, query: Query) -> BoxFuture<'static, Result<Vec<Match>>> {
        self.player.look_up(query)
    }

    fn shared_at(&self) -> Option<String> {
        self.app.share.as_ref().map(|share| share.url.clone())
    }

    fn tools(&self) -> Vec<ToolSpec> {
        self.app.registry.catalog.specs().cloned().collect()
    }

    fn places(&self) -> BoxFuture<'static, Vec<CodeLocation>> {
        let (app, scope) = (self.app.clone(), self.user_scope());
        let listed =
            tokio::spawn(
                async move { crate::inspect::code_locations(&app.services().debuggers, &scope).await },
            );
        Box::pin(async { listed.await.ok().and_then(Result::ok).unwrap_or_default() })
    }

    fn complete(&self, request: Completion) -> BoxFuture<'static, Vec<String>> {
        let app = self.app.clone();
        Box::pin(async move { app.complete(request).await })
    }
}
