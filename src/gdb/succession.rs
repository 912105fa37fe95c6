//! A gdb that takes the place of one that ended unasked. gdb 13 aborts if a link drops while it lists frames.

use super::Debugger;
use super::mi::Exit;
use super::status::Phase;
use crate::bus::Scope;
use crate::protocol::subject::Subject;

impl Debugger {
    /// Call it once the program is loaded. Without it, a caller would go on as if nothing had happened.
    pub(super) async fn succeed(&self, old: &Self, scope: &Scope) {
        let Phase::Ended(reason) = old.phase() else { return };
        // In a process that was attached to, a breakpoint would stop what has been let go.
        let is_same_program = matches!(self.subject(), Some(Subject::Program { .. }))
            && (old.subject(), old.target().name()) == (self.subject(), self.target().name());
        if !is_same_program || old.status.borrow().is_closing {
            return;
        }
        self.inherit_breakpoints(old, scope).await;
        if old.status.borrow().has_ended_with_process {
            let summary = format!("lost when gdb ended: {}", reason.trim_end_matches('.'));
            self.enter(Phase::Exited(Exit { summary, ..Exit::default() }));
        }
    }
}
