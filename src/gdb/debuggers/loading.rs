//! Loads a subject on the shared gdb: when asked to, or when a tool first needs the one that the user named.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;

use super::pool::Debuggers;
use crate::bus::Scope;
use crate::exec::lock;
use crate::gdb::mi::Exit;
use crate::gdb::placement::Need;
use crate::gdb::{Debugger, Hold, Move, Phase};
use crate::protocol::event::Actor;
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;

impl Debuggers {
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
        let (target, observers) = (self.targets.current(), self.observers());
        let expect = async {
            if let Subject::Program(run) = subject {
                let told = join_all(observers.iter().map(|observer| observer.expecting(&target, scope)));
                // The load takes what this finds, and else tells what is missing.
                let _ = tokio::join!(target.resolve(run, sudo, scope), told);
            }
        };
        let start = self.shared_as(Some(Need::of(subject, sudo)), scope);
        if !matches!(subject, Subject::Remote { .. } | Subject::Kernel { .. }) {
            // Otherwise each of them might ask the person for the password.
            target.expect_commands(1, scope).await?;
        }
        let debugger = tokio::join!(Box::pin(start), Box::pin(expect)).0?;
        Box::pin(debugger.load(subject, scope)).await?;
        let told = join_all(observers.iter().map(|observer| observer.loaded(&debugger, scope))).await;
        told.into_iter().collect::<Result<()>>()?;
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
    #[crate::boxed]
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
}
