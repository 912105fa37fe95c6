//! The debuggers of a run: the one that the person and the agent share, and private ones for reruns.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::{BoxFuture, join_all};
use tokio::sync::watch;

use super::lifecycle::Blueprint;
use super::mi::Exit;
use super::placement::{Need, Placement};
use super::stop_report::{self, StopReport};
use super::transport::tmux::SessionGone;
use super::{Debugger, Hold, Move, Phase, frames, lock};
use crate::bus::{Bus, Scope};
use crate::config::Settings;
use crate::exec::{Executor, Targets};
use crate::protocol::debug::{DebugEvent, Terminal};
use crate::protocol::event::Actor;
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;
use crate::text;

const MAX_ACTIVITY_BYTES: usize = 1500;

pub struct Debuggers {
    bus: Bus,
    targets: Arc<Targets>,
    settings: Arc<Settings>,
    /// The target that the user named the subject for.
    first_target: String,
    /// Held while the shared debugger is started or replaced.
    starting: tokio::sync::Mutex<()>,
    /// Held during a load, so that a tool that comes meanwhile does not load the subject a second time.
    loading: tokio::sync::Mutex<()>,
    state: Mutex<State>,
    user_moves: watch::Sender<()>,
}

/// How a layer above follows the shared debugger.
#[async_trait::async_trait]
pub trait Observer: Send + Sync {
    /// This gdb is about to be the shared one.
    fn shared(&self, _gdb: &Arc<Debugger>) {}

    /// It has loaded a subject. Nothing can start the program before this returns.
    async fn loaded(&self, gdb: &Arc<Debugger>, scope: &Scope) -> Result<()>;

    /// It is an earlier run's gdb, and still has its process.
    async fn rejoined(&self, _gdb: &Arc<Debugger>, _scope: &Scope) -> Result<()> {
        Ok(())
    }

    /// `new` has loaded the program of `old`, which ended unasked.
    async fn replaced(&self, _old: &Debugger, _new: &Debugger, _scope: &Scope) {}
}

/// What came of taking over an earlier run's gdb.
pub enum Rejoined {
    WithProcess,
    WithoutProcess,
    Gone,
    /// It may well be there still.
    Failed(anyhow::Error),
}

#[derive(Default)]
struct State {
    /// It stays here after it has ended, until another takes its place.
    shared: Option<Arc<Debugger>>,
    all: Vec<Weak<Debugger>>,
    /// What was last found out about a target.
    placement: Option<Placement>,
    sizes: Vec<(Terminal, u16, u16)>,
    is_shut_down: bool,
    observers: Vec<Arc<dyn Observer>>,
}

impl Debuggers {
    /// Starts nothing yet.
    pub fn new(bus: &Bus, targets: Arc<Targets>, settings: Arc<Settings>) -> Self {
        Self {
            bus: bus.clone(),
            first_target: targets.current().name().into(),
            targets,
            settings,
            starting: tokio::sync::Mutex::default(),
            loading: tokio::sync::Mutex::default(),
            state: Mutex::default(),
            user_moves: watch::Sender::new(()),
        }
    }

    pub fn observe(&self, observer: Arc<dyn Observer>) {
        lock(&self.state).observers.push(observer);
    }

    fn observers(&self) -> Vec<Arc<dyn Observer>> {
        lock(&self.state).observers.clone()
    }

    /// The shared debugger, if one is running on the current target.
    pub fn current(&self) -> Option<Arc<Debugger>> {
        let shared = lock(&self.state).shared.clone()?;
        let is_here = shared.target().name() == self.targets.current().name();
        (is_here && !matches!(shared.phase(), Phase::Ended(_))).then_some(shared)
    }

    /// Starts gdb on first use, and again after it has ended or the target has changed.
    pub async fn shared(&self, scope: &Scope) -> Result<Arc<Debugger>> {
        match self.current() {
            Some(debugger) => Ok(debugger),
            None => self.shared_as(None, scope).await,
        }
    }

    /// Replaces the shared debugger if it is not what is needed.
    async fn shared_as(&self, need: Option<Need>, scope: &Scope) -> Result<Arc<Debugger>> {
        let _starting = scope.cancellable(self.starting.lock()).await?;
        if let Some(debugger) = self
            .current()
            .filter(|it| need.is_none_or(|need| need == it.placement.need() && !it.is_contained()))
        {
            return Ok(debugger);
        }
        let placement = self.place(need.unwrap_or_default(), scope).await?;
        let old = lock(&self.state).shared.clone();
        if let Some(old) = old {
            old.close().await;
        }
        Ok(self.share(self.start(placement, true, None, scope).await?))
    }

    fn share(&self, debugger: Arc<Debugger>) -> Arc<Debugger> {
        let mut state = lock(&self.state);
        state.observers.iter().for_each(|observer| observer.shared(&debugger));
        state.sizes.iter().for_each(|&(terminal, rows, cols)| debugger.resize(terminal, rows, cols));
        state.shared.insert(debugger).clone()
    }

    /// Takes over the gdb that a run which was killed left on the target, if it still has its program.
    pub async fn rejoin(&self, folder: &str, subject: Option<Subject>, scope: &Scope) -> Result<Rejoined> {
        let _starting = scope.cancellable(self.starting.lock()).await?;
        let placement = self.place(Need::default(), scope).await?;
        let debugger = match self.start(placement, true, Some(folder.into()), scope).await {
            Ok(debugger) => debugger,
            Err(error) if scope.cancel.is_cancelled() => return Err(error),
            Err(error) if error.is::<SessionGone>() => return Ok(Rejoined::Gone),
            Err(error) => return Ok(Rejoined::Failed(error)),
        };
        lock(&debugger.threads).has_gaps = true;
        let debugger = self.share(debugger);
        debugger.status.send_modify(|status| (status.subject, status.is_uncertain) = (subject, true));
        debugger.enter(Phase::Ready);
        debugger.reconcile(scope).await?;
        if !debugger.phase().is_live() {
            return Ok(Rejoined::WithoutProcess);
        }
        Box::pin(debugger.adopt_program(scope)).await?;
        for observer in self.observers() {
            observer.rejoined(&debugger, scope).await?;
        }
        Ok(Rejoined::WithProcess)
    }

    /// Ends the shared gdb if the target has changed, so that no process stays stopped where nobody looks.
    pub async fn leave_old_target(&self) {
        let shared = lock(&self.state).shared.clone();
        if let Some(old) = shared.filter(|_| self.current().is_none()) {
            old.close().await;
        }
    }

    /// A fresh gdb that no pane follows. It ends with `close`, or when it is dropped.
    pub async fn private(&self, scope: &Scope) -> Result<Arc<Debugger>> {
        self.start(self.place(Need::default(), scope).await?, false, None, scope).await
    }

    /// The same, placed as `subject` needs it.
    pub async fn private_for(&self, subject: &Subject, scope: &Scope) -> Result<Arc<Debugger>> {
        self.start(self.place(Need::of(subject, false), scope).await?, false, None, scope).await
    }

    /// The same, where gdb or its gdbserver runs in a sandbox on the current target.
    pub async fn private_inside(&self, sandbox: &Executor, scope: &Scope) -> Result<Arc<Debugger>> {
        self.start(self.place(Need::default(), scope).await?.moved_to(sandbox), false, None, scope).await
    }

    /// Replaces the shared gdb by one on `target`, which is the current target or a sandbox on it. The new one gets the
    /// program and the breakpoints of `old`, once `prepare` has readied it.
    pub async fn move_shared(
        &self,
        old: &Debugger,
        target: &Executor,
        prepare: impl FnOnce(Arc<Debugger>) -> BoxFuture<'static, Result<()>>,
        scope: &Scope,
    ) -> Result<Arc<Debugger>> {
        let _loading = scope.cancellable(self.loading.lock()).await?;
        let _starting = scope.cancellable(self.starting.lock()).await?;
        let subject = old.subject().context("No program is loaded.")?;
        let placement = self.place(Need::default(), scope).await?.moved_to(target);
        old.close().await;
        let new = self.start(placement, true, None, scope).await?;
        prepare(new.clone()).await?;
        Box::pin(self.share(new.clone()).load(&subject, scope)).await?;
        lock(&new.program).is_users_choice = old.is_users_choice();
        for observer in self.observers() {
            observer.loaded(&new, scope).await?;
            observer.replaced(old, &new, scope).await;
        }
        Ok(new)
    }

    async fn place(&self, need: Need, scope: &Scope) -> Result<Placement> {
        let target = self.targets.current();
        let known = lock(&self.state).placement.clone();
        if let Some(known) =
            known.filter(|known| known.target.name() == target.name() && known.need() == need)
        {
            return Ok(known);
        }
        let placement =
            Placement::find(&target, &self.targets.host(), need, &self.settings.gdb, scope).await?;
        Ok(lock(&self.state).placement.insert(placement).clone())
    }

    async fn start(
        &self,
        placement: Placement,
        is_shared: bool,
        folder: Option<String>,
        scope: &Scope,
    ) -> Result<Arc<Debugger>> {
        ensure!(!lock(&self.state).is_shut_down, "backtrail is shutting down.");
        let (host, settings, user_moves) =
            (self.targets.host(), self.settings.clone(), self.user_moves.clone());
        let debugger = Box::pin(Debugger::start(
            Blueprint { placement, is_shared, host, settings, user_moves, folder },
            scope,
        ))
        .await?;
        let mut state = lock(&self.state);
        state.all.retain(|debugger| debugger.strong_count() > 0);
        state.all.push(Arc::downgrade(&debugger));
        Ok(debugger)
    }

    /// Loads a program without running it, attaches, or opens a core, on the shared debugger.
    pub async fn load(&self, subject: &Subject, scope: &Scope) -> Result<()> {
        self.load_as(subject, false, scope).await.map(drop)
    }

    pub async fn load_as(&self, subject: &Subject, sudo: bool, scope: &Scope) -> Result<Arc<Debugger>> {
        let _loading = scope.cancellable(self.loading.lock()).await?;
        self.load_alone(subject, sudo, scope).await
    }

    async fn load_alone(&self, subject: &Subject, sudo: bool, scope: &Scope) -> Result<Arc<Debugger>> {
        let _progress = scope.progress(format!("Loading {subject}"));
        let debugger = self.shared_as(Some(Need::of(subject, sudo)), scope).await?;
        Box::pin(debugger.load(subject, scope)).await?;
        for observer in self.observers() {
            observer.loaded(&debugger, scope).await?;
        }
        if let Some(warning) = debugger.debug_info_warning().filter(|_| scope.origin.call.is_none()) {
            scope.notice(Level::Warning, warning);
        }
        Ok(debugger)
    }

    /// The shared debugger. If nothing is loaded there, `named` is loaded first.
    pub async fn shared_with(&self, named: Option<&Subject>, scope: &Scope) -> Result<Arc<Debugger>> {
        let _loading = scope.cancellable(self.loading.lock()).await?;
        Ok(self.load_if_empty(named, scope).await?.0)
    }

    /// Like `shared_with`, but a process that this attaches to runs on. Gives how long that paused it.
    pub async fn shared_running(
        &self,
        named: Option<&Subject>,
        scope: &Scope,
    ) -> Result<(Arc<Debugger>, Duration)> {
        let _loading = scope.cancellable(self.loading.lock()).await?;
        let (debugger, has_loaded) = self.load_if_empty(named, scope).await?;
        if !has_loaded || debugger.hold() != Some(Hold::Attached) {
            return Ok((debugger, Duration::ZERO));
        }
        debugger.resume(Move::Continue, &self.bus.scope(Actor::System)).await?;
        let paused = lock(&debugger.program).attached_at.map(|at| at.elapsed());
        Ok((debugger, paused.unwrap_or_default()))
    }

    /// Gives whether it has loaded `named`.
    async fn load_if_empty(&self, named: Option<&Subject>, scope: &Scope) -> Result<(Arc<Debugger>, bool)> {
        if let Some(debugger) = self.current().filter(|debugger| !matches!(debugger.phase(), Phase::Empty)) {
            return Ok((debugger, false));
        }
        match named.filter(|_| self.is_on_first_target()) {
            Some(subject) => {
                let old = lock(&self.state).shared.clone();
                let debugger = self.load_alone(subject, false, scope).await?;
                if let Some(old) = old {
                    self.take_over(&old, &debugger, scope).await;
                }
                Ok((debugger, true))
            }
            None => Ok((self.shared(scope).await?, false)),
        }
    }

    /// gdb 13 aborts if a link drops while it lists frames. Without this, a caller would go on as if nothing had
    /// happened.
    async fn take_over(&self, old: &Debugger, new: &Debugger, scope: &Scope) {
        let Phase::Ended(reason) = old.phase() else { return };
        // In a process that was attached to, a breakpoint would stop what has been let go.
        let is_same_program = matches!(new.subject(), Some(Subject::Program { .. }))
            && (old.subject(), old.target().name()) == (new.subject(), new.target().name());
        if !is_same_program || old.status.borrow().is_closing {
            return;
        }
        for observer in self.observers() {
            observer.replaced(old, new, scope).await;
        }
        if old.status.borrow().has_ended_with_process {
            let summary = format!("lost when gdb ended: {}", reason.trim_end_matches('.'));
            new.enter(Phase::Exited(Exit { summary, ..Exit::default() }));
        }
    }

    /// While the guard lives, whoever wants the shared debugger with its program waits.
    pub async fn hold_loads(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.loading.lock().await
    }

    /// On another target the same path or process id means something else.
    pub fn is_on_first_target(&self) -> bool {
        self.targets.current().name() == self.first_target
    }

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
            Phase::Exited(exit) => format!("The program {}.", stop_report::was(&exit.summary)),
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

    /// Ends every gdb, and changes no pane in doing so. An attached process runs on.
    pub async fn shut_down(&self) {
        let all: Vec<_> = {
            let mut state = lock(&self.state);
            state.is_shut_down = true;
            state.all.drain(..).filter_map(|debugger| debugger.upgrade()).collect()
        };
        all.iter().for_each(|debugger| debugger.mute());
        join_all(all.iter().map(|debugger| debugger.close())).await;
        lock(&self.state).shared = None;
    }
}
