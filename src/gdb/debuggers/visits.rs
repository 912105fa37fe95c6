//! Which gdb the person sees and drives: the shared one, or one that stands in the past.

use std::sync::Arc;

use anyhow::Result;

use super::pool::Debuggers;
use crate::bus::Scope;
use crate::exec::lock;
use crate::gdb::{Debugger, Phase};
use crate::protocol::debug::DebugEvent;
use crate::protocol::triage::Destination;

impl Debuggers {
    pub fn visited(&self) -> Option<Arc<Debugger>> {
        lock(&self.state).visited.clone().filter(|gdb| !matches!(gdb.phase(), Phase::Ended(_)))
    }

    /// The one that the panes show. Tools always get the shared one.
    pub async fn followed(&self, scope: &Scope) -> Result<Arc<Debugger>> {
        match self.visited() {
            Some(gdb) => Ok(gdb),
            None => self.shared(scope).await,
        }
    }

    /// The panes stay as they are until the next `visit` or `end_visit`.
    pub fn begin_seeking(&self, scope: &Scope) {
        scope.emit(DebugEvent::Seeking);
        lock(&self.state).visited.iter().for_each(|gdb| gdb.hide());
    }

    /// See `Debugger::show_stop`.
    pub async fn visit(
        &self,
        gdb: &Arc<Debugger>,
        level: u32,
        summary: String,
        destination: Option<Destination>,
        scope: &Scope,
    ) -> Result<()> {
        gdb.show_stop(level, summary, destination, scope).await?;
        let mut state = lock(&self.state);
        if state.visited.replace(gdb.clone()).is_none_or(|before| before.id != gdb.id) {
            state.sizes.iter().for_each(|&(terminal, rows, cols)| gdb.resize(terminal, rows, cols));
        }
        Ok(())
    }

    /// The panes show the shared gdb again, which has not moved for any of this.
    pub fn end_visit(&self, scope: &Scope) {
        lock(&self.state).visited.take().inspect(|gdb| gdb.hide());
        scope.emit(DebugEvent::Returned);
    }
}
