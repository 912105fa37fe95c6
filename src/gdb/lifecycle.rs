//! The start of a gdb, the task that listens to it, and its end.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use futures::future::{join, join3};
use nix::sys::signal::SIGKILL;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::connection::Connection;
use super::console::Console;
use super::debugger::Debugger;
use super::follower;
use super::line_editor::Typed;
use super::mi::engine::Engine;
use super::mi::{self, Calls, Detach, EnablePrettyPrinting, Error, Quit, Request, ShowSetting};
use super::placement::{Placement, Route};
use super::plain_console::PlainConsole;
use super::program_terminal::ProgramTerminal;
use super::settings::Borrowed;
use super::source::Sources;
use super::status::{Hold, LoadedProgram, Phase, Status};
use super::transport::tty::Tty;
use super::transport::{self, Incoming, Outgoing, Transport};
use crate::bus::Scope;
use crate::config::Settings;
use crate::config::gdb::Transport as Preference;
use crate::exec::{Executor, lock};
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Actor, DebuggerId};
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
        let program = LoadedProgram::inheriting(placement.target.env());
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
        let (status, (typed, queue)) = (watch::Sender::default(), mpsc::unbounded_channel());
        let machines = [&placement.launch.machine, &*host, &placement.target];
        let sources = Sources::new(machines, settings.clone(), status.subscribe(), &scope, is_shared);
        let debugger = Arc::new(Self {
            id,
            is_shared,
            settings,
            placement,
            host,
            gdb_pid: pid,
            engine: Engine::new(move |lines| drop(to_gdb.send(Outgoing::Mi(lines)))),
            outgoing,
            status,
            follower: Arc::default(),
            user_moves,
            moving: Arc::default(),
            reconciling: tokio::sync::Mutex::default(),
            tracking: Default::default(),
            console: Console::new(&scope, is_shared),
            plain_console: (!has_console).then(|| PlainConsole::new(typed)),
            terminal: ProgramTerminal::new(tty, &scope),
            program: Mutex::new(program),
            connection: Mutex::default(),
            gdb_settings: Borrowed::default(),
            breakpoints: Mutex::default(),
            breakpoint_listener: OnceLock::new(),
            threads: Mutex::default(),
            context: tokio::sync::Mutex::default(),
            sources,
            extensions: Mutex::default(),
            scope,
        });
        tokio::spawn(listen(Arc::downgrade(&debugger), incoming));
        tokio::spawn(follower::run(Arc::downgrade(&debugger), debugger.follower.clone()));
        tokio::spawn(run_typed(Arc::downgrade(&debugger), queue));
        debugger.draw_plain_prompt();
        // The load needs a shell and the account's folder, which are got ready while gdb starts.
        let passing = async {
            match is_shared && debugger.placement.route != Route::Stub {
                true => debugger.begin_passing(caller).await,
                false => Ok(()),
            }
        };
        let ahead = join(debugger.is_start_built_in(caller), debugger.target().account(caller));
        let (set_up, passing, _) = join3(debugger.set_up(limit, caller), passing, ahead).await;
        set_up.and(passing)?;
        debugger.begin_debuginfod(caller).await?;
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
        if let Some(sysroot) = gdb.sysroot.as_ref().filter(|_| self.machine().outside().is_local()) {
            anyhow::ensure!(
                sysroot.is_dir(),
                "The sysroot {} is not a folder. Check --sysroot.",
                sysroot.display()
            );
            lines.push(format!("set sysroot {}", std::path::absolute(sysroot)?.display()));
        }
        if self.is_shared {
            // The pane emulates an xterm, whatever terminal backtrail itself is in.
            lines.extend(["set breakpoint pending on", "set environment TERM=xterm"].map(String::from));
        }
        // Nobody types at such a gdb, so its radix is set once and not for each request.
        lines.extend((!self.is_shared).then(|| "set radix 0xa".into()));
        let lines: Vec<_> = lines.into_iter().map(|line| mi::Console(line).with_users_styles()).collect();
        let printers = EnablePrettyPrinting.within(limit);
        let learned = match self.batch((lines, printers, Borrowed::NAMES.map(ShowSetting)), scope).await {
            Ok((_, _, shown)) => self.gdb_settings.learn(shown).map_err(Error::from),
            Err(ended @ Error::Ended(_)) => Err(ended),
            Err(error) => return Err(error.into()),
        };
        learned.map_err(|error| {
            anyhow!("{} is not a working gdb of version 9 or later. {error}", self.placement.launch.gdb)
        })
    }

    /// Ends gdb. A process that it started ends too, and one that it attached to runs on.
    #[crate::boxed]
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
                let _ = self.request(Detach.within(QUIT_TIMEOUT), &scope).await;
            }
            self.post(Quit);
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
            self.request(mi::Console("kill".into()).with_users_styles().within(QUIT_TIMEOUT), scope).await?;
        }
        self.signal_gdb(SIGKILL, scope).await
    }

    /// From now on nothing that this debugger does changes a pane.
    pub(super) fn mute(&self) {
        self.terminal.flush();
        self.scope.cancel.cancel();
    }

    fn receive(&self, incoming: Incoming) {
        let _alone = lock(&self.tracking);
        match incoming {
            Incoming::Mi(bytes) => self.engine.feed(&bytes, |notice| self.track(notice)),
            Incoming::Console(bytes) => self.console.write(&bytes),
            Incoming::LinkDown => {
                self.status.send_modify(|status| status.is_link_down = true);
                self.engine.fail(&Error::LinkLost);
                self.console.add("[The link dropped. Rejoining gdb…]");
            }
            Incoming::LinkUp => {
                lock(&self.threads).has_gaps = true;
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
                *lock(&self.connection) = Connection::default();
                self.enter(Phase::Ended(reason.clone()));
                // Only now, so that a caller's next call does not take this gdb for a live one.
                self.engine.fail(&Error::Ended(reason));
                self.scope.cancel.cancel();
            }
        }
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
    if is_shared && wants_tmux && placement.target.enclosure().is_none() {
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

/// Runs what is typed at a plain console. The mirror shows the answer, or the error.
async fn run_typed(debugger: Weak<Debugger>, mut queue: mpsc::UnboundedReceiver<(Typed, Scope)>) {
    while let Some((typed, scope)) = queue.recv().await
        && let Some(debugger) = debugger.upgrade()
    {
        match typed {
            Typed::Run(_) if scope.cancel.is_cancelled() => {}
            Typed::Run(line) => drop(debugger.execute(&line, Calls::Allowed, &scope).await),
            Typed::Interrupt => drop(debugger.interrupt(&scope).await),
        }
    }
}
