//! One gdb: its parts, its start and its end. The files beside this one add what can be done with it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use nix::sys::signal::SIGKILL;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::timeout;

use super::console::Console;
use super::context::Context;
use super::keys::PlainConsole;
use super::load::Program;
use super::mi::engine::Engine;
use super::mi::{self, Command, Error, Request, ShowSetting};
use super::placement::{Placement, Route};
use super::program_terminal::ProgramTerminal;
use super::remote::Remote;
use super::requests::console_command;
use super::settings::Borrowed;
use super::source::Sources;
use super::status::{Hold, Phase, Status};
use super::transport::tty::Tty;
use super::transport::{self, Incoming, Outgoing, Transport};
use super::{follower, lock};
use crate::bus::Scope;
use crate::config::Settings;
use crate::config::gdb::Transport as Preference;
use crate::exec::Executor;
use crate::protocol::debug::{Breakpoint, DebugEvent};
use crate::protocol::event::{Actor, DebuggerId, Origin};
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;

const QUIT_TIMEOUT: Duration = Duration::from_secs(3);

/// An older or a smaller gdb lacks some of these, which is no error.
const SET_UP: &[&str] = &[
    "set mi-async on",
    "set confirm off",
    "set pagination off",
    "set debuginfod enabled off",
    "set unwindonsignal on",
    "set print thread-events off",
    "set style sources off",
    // Without it, MI leaves out the address of a frame.
    "set print address on",
    "set startup-with-shell on",
    "unset environment LINES",
    "unset environment COLUMNS",
    // These two are how the program is interrupted.
    "handle SIGSTOP stop print nopass",
    "handle SIGCONT nostop noprint pass",
];

pub struct Debugger {
    pub id: DebuggerId,
    /// The panes follow it.
    pub(super) is_shared: bool,
    /// For work that no caller waits for. It is cancelled when no more events are wanted.
    pub(super) scope: Scope,
    pub(super) settings: Arc<Settings>,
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
    pub(super) keyed_move: tokio::sync::Mutex<()>,
    pub(super) reconciling: tokio::sync::Mutex<()>,
    pub(super) console: Console,
    /// Stands in for gdb's line editor when there is no tmux.
    pub(super) plain_console: Option<PlainConsole>,
    pub(super) terminal: ProgramTerminal,
    pub(super) program: Mutex<Program>,
    pub(super) remote: Mutex<Remote>,
    pub(super) gdb_settings: Borrowed,
    pub(super) breakpoints: Mutex<BTreeMap<u32, Breakpoint>>,
    pub(super) published_breakpoints: Mutex<Vec<Breakpoint>>,
    pub(super) context: tokio::sync::Mutex<Option<Arc<Context>>>,
    pub(super) sources: Sources,
    pub(super) start_counter: Mutex<Option<Arc<std::sync::atomic::AtomicU32>>>,
    pub(super) ide: super::ide::Kept,
    pub(super) live: super::live::Live,
    pub(super) hooks: super::hooks::Hooks,
    pub(super) looks: super::looks::Looks,
}

pub(super) struct Blueprint {
    pub placement: Placement,
    pub is_shared: bool,
    pub host: Arc<Executor>,
    pub settings: Arc<Settings>,
    pub user_moves: watch::Sender<()>,
    /// Of a gdb to join, in place of starting one.
    pub folder: Option<String>,
}

impl Debugger {
    pub(super) async fn start(blueprint: Blueprint, caller: &Scope) -> Result<Arc<Self>> {
        let Blueprint { placement, is_shared, host, settings, user_moves, folder } = blueprint;
        let id = caller.bus.next_id() as DebuggerId;
        let mut scope = caller.bus.scope(Actor::System);
        scope.origin.debugger = Some(id);
        scope.origin.target = Some(placement.target.name().into());
        let limit = settings.gdb.timeouts.attach_seconds.0;
        let program = Program::inheriting(placement.target.env());
        let opened = caller
            .cancellable(timeout(limit, Box::pin(open(&placement, is_shared, folder, &settings, &scope))))
            .await?;
        let (Transport { pid, has_console, folder, outgoing, incoming }, tty) =
            opened.context("gdb did not start in time.")??;

        let scope = scope.child();
        scope.emit(DebugEvent::Opened { shared: is_shared });
        if let Some(folder) = folder {
            scope.emit(DebugEvent::Rejoinable { folder });
        }
        let to_gdb = outgoing.clone();
        let debugger = Arc::new_cyclic(|weak| Self {
            id,
            is_shared,
            settings,
            placement,
            host,
            gdb_pid: pid,
            engine: Engine::new(move |lines| drop(to_gdb.send(Outgoing::Mi(lines)))),
            outgoing,
            status: watch::Sender::default(),
            follower: Arc::default(),
            user_moves,
            moving: Arc::default(),
            keyed_move: tokio::sync::Mutex::default(),
            reconciling: tokio::sync::Mutex::default(),
            console: Console::new(&scope, is_shared),
            plain_console: (is_shared && !has_console).then(|| PlainConsole::start(weak.clone())),
            terminal: ProgramTerminal::new(tty, &scope),
            program: Mutex::new(program),
            remote: Mutex::default(),
            gdb_settings: Borrowed::default(),
            breakpoints: Mutex::default(),
            published_breakpoints: Mutex::default(),
            context: tokio::sync::Mutex::default(),
            sources: Sources::default(),
            start_counter: Mutex::default(),
            ide: Default::default(),
            live: Default::default(),
            hooks: Default::default(),
            looks: Default::default(),
            scope,
        });
        tokio::spawn(listen(Arc::downgrade(&debugger), incoming));
        tokio::spawn(follower::run(Arc::downgrade(&debugger), debugger.follower.clone()));
        debugger.draw_plain_prompt();
        // The load needs a shell and the account's folder, which are got ready while gdb starts.
        let (set_up, _) = tokio::join!(debugger.set_up(limit, caller), debugger.target().account(caller));
        set_up?;
        Ok(debugger)
    }

    async fn set_up(&self, limit: Duration, scope: &Scope) -> Result<()> {
        let gdb = &self.settings.gdb;
        let mut lines: Vec<String> = SET_UP.iter().map(ToString::to_string).collect();
        if self.placement.route == Route::Native {
            lines.push(format!("set inferior-tty {}", self.terminal.path()));
        } else {
            // Once the connection is gone, `run` must not start the program on this machine.
            lines.extend(
                [
                    "set auto-connect-native-target off",
                    "set remotetimeout 0xa",
                    "set tcp connect-timeout 3",
                    "set exec-file-mismatch off",
                ]
                .map(String::from),
            );
        }
        for (from, to) in &gdb.source_map {
            lines.push(format!(
                "set substitute-path {} {}",
                super::load::quote_path(from),
                super::load::quote_path(to)
            ));
        }
        if let Some(sysroot) =
            gdb.sysroot.as_ref().filter(|_| self.placement.launch.machine.outside().is_local())
        {
            anyhow::ensure!(
                sysroot.is_dir(),
                "The sysroot {} is not a folder. Check --sysroot.",
                sysroot.display()
            );
            lines.push(format!("set sysroot {}", std::path::absolute(sysroot)?.display()));
        }
        // Nobody types at such a gdb, so its radix is set once and not for each request.
        lines.extend((!self.is_shared).then(|| "set radix 0xa".into()));
        let lines: Vec<_> = lines.into_iter().map(|line| mi::Console(line).as_typed()).collect();
        let printers = Command::new("-enable-pretty-printing").within(limit);
        let (_, _, shown) = self.batch((lines, printers, Borrowed::NAMES.map(ShowSetting)), scope).await?;
        self.gdb_settings.learn(shown).map_err(|error| {
            anyhow!("{} is not a working gdb of version 9 or later. {error}", self.placement.launch.gdb)
        })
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

    pub fn has_sudo(&self) -> bool {
        self.placement.sudo
    }

    /// Where the program runs.
    pub fn target(&self) -> &Executor {
        &self.placement.target
    }

    pub(super) fn process_has_terminal(&self) -> bool {
        let is_started = matches!(self.status.borrow().hold, None | Some(Hold::Started));
        self.placement.route != Route::Stub && is_started || self.is_simulated() && self.target().is_local()
    }

    /// Records an event of this debugger, unless it is being shut down.
    pub fn emit(&self, event: DebugEvent) {
        self.emit_by(&self.scope.origin, event);
    }

    pub(super) fn emit_by(&self, cause: &Origin, event: DebugEvent) {
        if !self.scope.cancel.is_cancelled() {
            let mut scope = self.scope.clone();
            (scope.origin.actor, scope.origin.call) = (cause.actor, cause.call);
            scope.emit(event);
        }
    }

    pub(super) fn notice(&self, level: Level, text: impl Into<String>) {
        if self.is_shared && !self.scope.cancel.is_cancelled() {
            self.scope.notice(level, text);
        }
    }

    pub(super) fn send(&self, outgoing: Outgoing) {
        // Fails only once gdb has ended, which `status` tells.
        let _ = self.outgoing.send(outgoing);
    }

    /// Ends gdb. A process that it started ends too, and one that it attached to runs on.
    pub async fn close(&self) {
        let scope = self.scope.bus.scope(Actor::System);
        self.status.send_modify(|status| status.is_closing |= !matches!(status.phase, Phase::Ended(_)));
        let mut status = self.status.subscribe();
        let ended = async |status: &mut watch::Receiver<Status>| {
            timeout(QUIT_TIMEOUT, status.wait_for(|status| matches!(status.phase, Phase::Ended(_))))
                .await
                .is_ok()
        };
        if self.is_disposable() && self.kill(&scope).await.is_ok() && ended(&mut status).await {
            return;
        }
        self.leave_simulator(&scope).await;
        if !status.borrow().is_link_down {
            self.unblock(&scope).await;
            self.halt_to_let_go(&scope).await;
            if matches!(self.hold(), Some(Hold::Attached | Hold::Stub)) {
                let _ = self.mi_within("-target-detach", QUIT_TIMEOUT, &scope).await;
            }
            drop(self.engine.send(&["-gdb-exit"]));
            if ended(&mut status).await {
                return;
            }
        }
        self.send(Outgoing::Terminate);
        ended(&mut status).await;
    }

    /// Such a gdb has nothing to save or to let go of: the kernel ends what it started with it.
    fn is_disposable(&self) -> bool {
        let is_own_child =
            self.target().outside().is_local() && !self.has_sudo() && self.placement.route == Route::Native;
        let holds_nothing_foreign =
            matches!(self.subject(), Some(Subject::Program { .. })) && self.hold() == Some(Hold::Started);
        !self.is_shared && is_own_child && holds_nothing_foreign
    }

    /// Quitting would first free all that gdb has read, which takes a tenth of a triage.
    async fn kill(&self, scope: &Scope) -> Result<()> {
        self.emit(DebugEvent::Closed { reason: "it quit.".into() });
        // First, or the end of the process would be recorded as if it were the program's own.
        self.mute();
        if !self.phase().is_running() {
            // So that the process is reaped, and gone by the time that gdb is.
            self.mi_within(&console_command("kill"), QUIT_TIMEOUT, scope).await?;
        }
        self.signal_gdb(SIGKILL, scope).await
    }

    /// From now on nothing that this debugger does changes a pane.
    pub(super) fn mute(&self) {
        self.terminal.flush();
        self.scope.cancel.cancel();
    }

    fn receive(&self, incoming: Incoming) {
        match incoming {
            Incoming::Mi(bytes) => self.engine.feed(&bytes, |notice| self.track(notice)),
            Incoming::Console(bytes) => self.console.write(&bytes),
            Incoming::LinkDown => {
                self.status.send_modify(|status| status.is_link_down = true);
                self.engine.fail(&Error::LinkLost);
                self.console.add("[The link dropped. Rejoining gdb…]");
            }
            Incoming::LinkUp => {
                self.forget_threads();
                self.engine.fail(&Error::LinkLost);
                self.status.send_modify(|status| (status.is_link_down, status.is_uncertain) = (false, true));
                self.console.add("[Rejoined. What gdb printed meanwhile is lost.]");
                self.follower.notify_one();
            }
            Incoming::Ended(reason) => {
                let reason = self.engine.internal_error().map_or(reason, |it| format!("it crashed at {it}"));
                self.terminal.flush();
                self.console.set_prompt("");
                self.console.add(&format!("[gdb has ended: {reason} Type here to start another.]"));
                *lock(&self.remote) = Remote::default();
                self.enter(Phase::Ended(reason.clone()));
                // Only now, so that a caller's next call does not take this gdb for a live one.
                self.engine.fail(&Error::Ended(reason));
                self.scope.cancel.cancel();
            }
        }
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.follower.notify_one();
    }
}

async fn open(
    placement: &Placement,
    is_shared: bool,
    folder: Option<String>,
    settings: &Settings,
    scope: &Scope,
) -> Result<(Transport, Tty)> {
    let launch = &placement.launch;
    if let Some(folder) = folder {
        return transport::tmux::resume(&folder, launch, settings.gdb.timeouts.grace_seconds.0, scope).await;
    }
    // With no console to serve and no link to lose, tmux would only slow each command.
    let is_needless = settings.gdb.is_unattended && placement.target.is_local();
    let wants_tmux = match settings.gdb.transport {
        Preference::Plain => false,
        Preference::Auto => !is_needless,
        Preference::Tmux | Preference::Gdbserver => true,
    };
    if is_shared && wants_tmux {
        let why_not = match placement.has_tmux {
            true => {
                match transport::tmux::start(launch, settings.gdb.timeouts.grace_seconds.0, scope).await {
                    Err(error) if settings.gdb.transport != Preference::Tmux => format!("{error:#}"),
                    Ok((transport, _)) if matches!(placement.route, Route::Gdbserver(_)) => {
                        return Ok((transport, Tty::open(&placement.target, scope).await?));
                    }
                    started => return started,
                }
            }
            false => format!(
                "{} has no tmux 3.0 or later (apt install tmux).",
                super::placement::machine_name(&launch.machine)
            ),
        };
        scope.notice(Level::Info, format!("gdb runs without tmux, with a simpler console: {why_not}"));
    }
    // The person's own gdb settings are for their console, and would only slow a rerun.
    let options = if is_shared { "" } else { "-nh" };
    let terminals =
        if placement.route == Route::Stub { &launch.machine } else { &placement.target }.outside();
    tokio::try_join!(transport::plain::start(launch, options, scope), Tty::open(&terminals, scope))
}

async fn listen(debugger: Weak<Debugger>, mut incoming: mpsc::Receiver<Incoming>) {
    while let Some(message) = incoming.recv().await
        && let Some(debugger) = debugger.upgrade()
    {
        debugger.receive(message);
    }
}
