//! Starts each gdb where it belongs, keeps track of them all, and ends them.

use std::sync::{Arc, Mutex, Weak};

use anyhow::{Result, ensure};
use futures::future::join_all;
use tokio::sync::watch;

use crate::bus::{Bus, Scope};
use crate::config::Settings;
use crate::exec::{Executor, Targets, lock};
use crate::gdb::lifecycle::Blueprint;
use crate::gdb::placement::{Need, Placement, Route};
use crate::gdb::{Debugger, Phase};
use crate::protocol::debug::Terminal;
use crate::protocol::subject::Subject;

pub struct Debuggers {
    pub(super) bus: Bus,
    pub(super) targets: Arc<Targets>,
    pub(super) settings: Arc<Settings>,
    /// The target that the user named the subject for.
    pub(super) first_target: String,
    /// Held while the shared debugger is started or replaced.
    pub(super) starting: tokio::sync::Mutex<()>,
    /// Held during a load, so that a tool that comes meanwhile does not load the subject a second time.
    pub(super) loading: tokio::sync::Mutex<()>,
    pub(super) state: Mutex<State>,
    pub(super) user_moves: watch::Sender<()>,
}

/// How a layer above follows the shared debugger.
#[async_trait::async_trait]
pub trait Observer: Send + Sync {
    /// A program on this target is about to be loaded, and gdb may take a while to start.
    async fn expecting(&self, _target: &Executor, _scope: &Scope) {}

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

#[derive(Default)]
pub(super) struct State {
    /// It stays here after it has ended, until another takes its place.
    pub shared: Option<Arc<Debugger>>,
    /// The one that the panes show in its place.
    pub visited: Option<Arc<Debugger>>,
    all: Vec<Weak<Debugger>>,
    /// What was last found out about a target.
    placement: Option<Placement>,
    pub sizes: Vec<(Terminal, u16, u16)>,
    is_shut_down: bool,
    pub observers: Vec<Arc<dyn Observer>>,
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

    pub(super) fn observers(&self) -> Vec<Arc<dyn Observer>> {
        lock(&self.state).observers.clone()
    }

    /// The shared debugger, if one is running on the current target.
    pub fn current(&self) -> Option<Arc<Debugger>> {
        let shared = lock(&self.state).shared.clone()?;
        let is_here = shared.target().name() == self.targets.current().name();
        (is_here && !matches!(shared.phase(), Phase::Ended(_))).then_some(shared)
    }

    /// Whether gdb runs beside a program on the current target. The answer is kept for the start of that gdb.
    pub async fn is_native(&self, scope: &Scope) -> bool {
        self.place(Need::default(), scope).await.is_ok_and(|placement| placement.route == Route::Native)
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

    pub(super) async fn place(&self, need: Need, scope: &Scope) -> Result<Placement> {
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

    pub(super) async fn start(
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

    /// Ends every gdb, and changes no pane in doing so. An attached process runs on.
    pub async fn shut_down(&self) {
        let all: Vec<_> = {
            let mut state = lock(&self.state);
            state.is_shut_down = true;
            state.all.drain(..).filter_map(|debugger| debugger.upgrade()).collect()
        };
        all.iter().for_each(|debugger| debugger.mute());
        join_all(all.iter().map(|debugger| debugger.close())).await;
        let mut state = lock(&self.state);
        (state.shared, state.visited) = (None, None);
    }
}
