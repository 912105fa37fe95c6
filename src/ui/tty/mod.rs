//! The IDE on a real terminal: its event loop, and all of its I/O.

mod clipboard;
mod editor;
mod history;
mod keyboard;
mod panics;
mod terminal;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use crossterm::event::Event;
use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::getpgrp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Look;
use super::cx::{Callback, Cx, Location, Request, Workspace};
use super::ide::Ide;
use super::panes::input::Input;
use super::widgets::highlight;
use crate::protocol::command::Command;
use crate::protocol::debug::DebugCommand;
use crate::protocol::inspect::PaneCommand;
use crate::protocol::run::Level;
use crate::state::{Host, SharedState};
use keyboard::Keyboard;
use panics::Panics;
use terminal::Terminal;

/// The least time between two frames that events, and not keys, call for.
const FRAME: Duration = Duration::from_millis(25);
/// The pause after a frame is at least this many times what the frame took.
const COST_FACTOR: u32 = 4;
/// After a key, this many cheap frames come without that wait, so that the outcome of a step is not held back.
const EAGER_FRAMES: u32 = 8;
/// How often to look whether the terminal is still there, and a replay's clock has moved.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// Runs until the user quits, `quit` is cancelled or the terminal goes away.
pub async fn run(look: Look, state: SharedState, host: Arc<dyn Host>, quit: CancellationToken) -> Result<()> {
    ensure!(
        io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb"),
        "the IDE needs a terminal. Without one, use `backtrail ask`, `triage` or `repl`"
    );
    let runtime = tokio::runtime::Handle::current();
    // A thread of its own, since it blocks on the terminal and must never wait behind a busy task.
    let thread = tokio::task::spawn_blocking(move || {
        let mut session = Session::open(look, state, host, quit)?;
        match runtime.block_on(session.serve()) {
            Err(_) if terminal::is_gone() => Ok(()),
            outcome => outcome.context("the IDE cannot go on"),
        }
    });
    thread.await.context("the IDE failed")?
}

struct Session {
    look: Look,
    state: SharedState,
    host: Arc<dyn Host>,
    quit: CancellationToken,
    ide: Ide,
    keyboard: Keyboard,
    terminal: Terminal,
    /// After the terminal, so that it reports on a restored one.
    panics: Panics,
    jobs: FuturesUnordered<LocalBoxFuture<'static, Callback>>,
    requests: Vec<Request>,
}

impl Session {
    fn open(look: Look, state: SharedState, host: Arc<dyn Host>, quit: CancellationToken) -> Result<Self> {
        let mut ide = Ide::new();
        let history = look.history_file.as_deref().map(history::load).unwrap_or_default();
        ide.with(|input: &mut Input| input.history = history);
        let panics = Panics::watch();
        let terminal = Terminal::open(look.mouse).context("cannot set up the terminal")?;
        let keyboard = Keyboard::start().context("cannot read the keyboard")?;
        // The user's quitting must not cancel what the caller still has to finish.
        let quit = quit.child_token();
        Ok(Self {
            look,
            state,
            host,
            quit,
            ide,
            keyboard,
            terminal,
            panics,
            jobs: FuturesUnordered::new(),
            requests: Vec::new(),
        })
    }

    async fn serve(&mut self) -> io::Result<()> {
        let mut changes = self.state.changes();
        let (mut eager, mut is_urgent) = (EAGER_FRAMES, false);
        loop {
            changes.mark_unchanged();
            let playback = self.host.playback();
            let began = Instant::now();
            if self.paint(std::mem::take(&mut is_urgent))? {
                changes.mark_changed();
            }
            let cost = began.elapsed();
            self.carry_out().await?;
            // Costly frames come seldom enough that a key rarely has to wait for one.
            let due = Instant::now() + (COST_FACTOR * cost).clamp(FRAME, HEARTBEAT);
            let mut is_due = eager > 0 && COST_FACTOR * cost < FRAME;
            eager = eager.saturating_sub(1);
            loop {
                tokio::select! {
                    biased;
                    () = self.quit.cancelled() => return Ok(()),
                    event = self.keyboard.events.recv() => {
                        self.take_burst(event.ok_or(io::ErrorKind::UnexpectedEof)?).await?;
                        (eager, is_urgent) = (EAGER_FRAMES, true);
                    }
                    Some(callback) = self.jobs.next() => self.with_cx(|ide, cx| callback(ide, cx)),
                    panic = self.panics.next() => match panic {
                        Some(report) => self.ide.flash(Level::Error, report),
                        None => return Ok(()),
                    },
                    Ok(()) = changes.changed(), if is_due => {}
                    () = highlight::progressed(), if is_due => {}
                    () = sleep_until(if is_due { Instant::now() + HEARTBEAT } else { due }) => {
                        if std::mem::replace(&mut is_due, true) && terminal::is_gone() {
                            return Ok(());
                        }
                        if self.host.playback() == playback {
                            continue;
                        }
                    }
                }
                break;
            }
        }
    }

    /// Keys that came together share one frame.
    async fn take_burst(&mut self, first: Event) -> io::Result<()> {
        let mut next = Some(first);
        while let Some(event) = next.filter(|_| !self.quit.is_cancelled()) {
            self.with_cx(|ide, cx| ide.handle(event, cx));
            self.carry_out().await?;
            next = self.keyboard.events.try_recv().ok();
        }
        Ok(())
    }

    /// The state is locked only within this call.
    fn with_cx(&mut self, work: impl FnOnce(&mut Ide, &mut Cx)) {
        let playback = self.host.playback();
        let past = playback.as_ref().and_then(|_| self.host.past());
        let state = past.as_ref().unwrap_or(&self.state).read();
        let mut cx = Cx::new(&self.look, &state, &*self.host, playback);
        work(&mut self.ide, &mut cx);
        self.ide.settle(&mut cx);
        self.requests.append(&mut cx.requests);
    }

    /// True when the frame left news out.
    fn paint(&mut self, is_urgent: bool) -> io::Result<bool> {
        let (mut frame, mut cursor, mut is_stale) = (self.terminal.blank_frame()?, None, false);
        self.with_cx(|ide, cx| {
            cx.is_urgent = is_urgent;
            ide.draw(&mut frame, cx);
            (cursor, is_stale) = (cx.cursor, cx.is_stale.get());
        });
        self.terminal.show(frame, cursor).map(|()| is_stale)
    }

    async fn carry_out(&mut self) -> io::Result<()> {
        for request in std::mem::take(&mut self.requests) {
            match request {
                Request::Quit => self.quit.cancel(),
                Request::Send(command) => self.host.send(command),
                Request::Interrupt(what) => self.host.interrupt(what),
                Request::Job(job) => self.jobs.push(job),
                Request::Remember(line) => {
                    self.look.history_file.iter().for_each(|file| history::append(file, &line))
                }
                Request::Redraw => self.terminal.forget(),
                Request::Graphics(then) => {
                    let paused = self.keyboard.pause();
                    let graphics = ratatui_image::picker::Picker::from_query_stdio().ok();
                    drop(paused);
                    // A terminal that does not know a query may have printed it.
                    self.terminal.forget();
                    let screen = self.terminal.blank_frame()?.area;
                    self.with_cx(|ide, cx| then(ide, cx, graphics, screen));
                }
                Request::Copy(text) => self.report(clipboard::copy(&text).map(Some)),
                Request::Theme(name) => {
                    let outcome = self.look.switch_theme(&name);
                    self.report(outcome.map(|()| None));
                }
                Request::Edit(location) => self.edit(&location).await?,
                Request::Suspend => self.suspend().await?,
            }
        }
        Ok(())
    }

    fn report(&mut self, outcome: Result<Option<String>>) {
        match outcome {
            Ok(None) => {}
            Ok(Some(news)) => self.ide.flash(Level::Info, news),
            Err(error) => self.ide.flash(Level::Warning, format!("{error:#}")),
        }
    }

    /// Stops the whole job, as Ctrl-Z would on a plain terminal, so that a wrapper script stops too.
    async fn suspend(&mut self) -> io::Result<()> {
        let mut continued = signal(SignalKind::from_raw(Signal::SIGCONT as i32))?;
        let _paused = self.keyboard.pause();
        self.terminal.leave();
        killpg(getpgrp(), Signal::SIGTSTP)?;
        // With no shell to continue the job, the kernel drops the signal.
        let _ = tokio::time::timeout(Duration::from_secs(1), continued.recv()).await;
        self.terminal.enter()
    }

    async fn edit(&mut self, location: &Location) -> io::Result<()> {
        let is_live = self.host.playback().is_none();
        let shown = self.host.past().filter(|_| !is_live).unwrap_or_else(|| self.state.clone());
        let file = editor::find(location, &self.look, &shown.read(), &*self.host);
        let outcome = match file {
            Err(error) => Err(error),
            Ok(file) => {
                let _paused = self.keyboard.pause();
                self.terminal.leave();
                let outcome =
                    terminal::without_signal_keys(editor::open(file, location.line, &self.quit)).await;
                self.terminal.enter()?;
                if is_live {
                    let reread = PaneCommand::Reread { path: location.file.clone() };
                    self.host.send(Command::Debug(DebugCommand::Pane(reread)));
                }
                outcome
            }
        };
        self.report(outcome);
        Ok(())
    }
}
