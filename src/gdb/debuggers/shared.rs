//! Starts, replaces and rejoins the shared gdb.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::BoxFuture;

use super::pool::Debuggers;
use crate::bus::Scope;
use crate::exec::{Executor, lock};
use crate::gdb::placement::Need;
use crate::gdb::transport::tmux::SessionGone;
use crate::gdb::{Debugger, Phase};
use crate::protocol::subject::Subject;

/// What came of taking over an earlier run's gdb.
pub enum Rejoined {
    WithProcess,
    WithoutProcess,
    Gone,
    /// It may well be there still.
    Failed(anyhow::Error),
}

impl Debuggers {
    /// Starts gdb on first use, and again after it has ended or the target has changed.
    pub async fn shared(&self, scope: &Scope) -> Result<Arc<Debugger>> {
        match self.current() {
            Some(debugger) => Ok(debugger),
            None => self.shared_as(None, scope).await,
        }
    }

    /// Replaces the shared debugger if it is not what is needed.
    pub(super) async fn shared_as(&self, need: Option<Need>, scope: &Scope) -> Result<Arc<Debugger>> {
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
        state.visited.take().inspect(|gdb| gdb.hide());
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
}
