//! Moves the shared gdb into a sandbox and out again. A gdb cannot change its namespaces, so another takes its place.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};
use futures::FutureExt;

use super::cannot_contain::CannotContain;
use super::debugged::SharedSandbox;
use super::runner::{Runner, settle_in};
use crate::bus::Scope;
use crate::exec::lock;
use crate::gdb::Debugger;

impl Runner {
    /// `None` if `place_shared` can contain it.
    pub async fn why_not_contain_shared(&self, scope: &Scope) -> Result<Option<String>> {
        if self.real_runs.has_keyboard.load(Ordering::Relaxed) {
            return Ok(Some("The IDE's gdb is the user's own, and is never contained".into()));
        }
        if self.debuggers().current().is_some_and(|gdb| gdb.has_sudo()) {
            return Ok(Some("A run under sudo cannot be contained".into()));
        }
        let name = self.targets.current().name().to_owned();
        if !lock(&self.able_targets).contains(&name)
            && let Err(error) = self.try_containing(scope).await
        {
            return Ok(Some(error.downcast::<CannotContain>()?.to_string()));
        }
        lock(&self.able_targets).insert(name);
        Ok(None)
    }

    /// Gives a shared gdb with the program and the breakpoints of `gdb`, whose next start is contained or is real.
    pub async fn place_shared(
        &self,
        gdb: &Arc<Debugger>,
        contains: bool,
        scope: &Scope,
    ) -> Result<Arc<Debugger>> {
        match (contains, gdb.extension::<SharedSandbox>().get()) {
            (false, None) => Ok(gdb.clone()),
            (false, Some(_)) => {
                let is_ready = |_| async { Ok(()) }.boxed();
                self.debuggers().move_shared(gdb, &gdb.target().outside(), is_ready, scope).await
            }
            (true, Some(sandbox)) => {
                // gdb looks at the program's file before its start resets anything.
                gdb.interrupt(scope).await?;
                sandbox.expire(scope).await?;
                sandbox.reset(scope).await.map(|()| gdb.clone())
            }
            (true, None) => {
                let sandbox =
                    self.sandbox(&gdb.invocation().context("No program is loaded.")?, scope).await?;
                let (inside, starts, its_scope) =
                    (sandbox.target().clone(), self.contained_starts.clone(), scope.clone());
                let prepare = |new: Arc<Debugger>| {
                    async move {
                        new.extension::<SharedSandbox>().get_or_init(|| sandbox.clone());
                        settle_in(&sandbox, &new, starts, &its_scope).await
                    }
                    .boxed()
                };
                self.debuggers().move_shared(gdb, &inside, prepare, scope).await
            }
        }
    }
}
