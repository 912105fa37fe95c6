//! Asks gdb what follows from a change. Changes that come faster than that are merged.

use std::sync::{Arc, Weak};

use anyhow::Result;
use tokio::sync::Notify;

use super::Debugger;
use super::mi::{
    Console, Error, Evaluate, Exit, Halt, ListBreakpoints, ListThreadGroups, ListThreads, Request,
    StopReason, Thread, ThreadGroup, Threads, read_integer,
};
use super::signals::WAKE_EVERY;
use super::status::{Hold, Phase};
use crate::bus::Scope;
use crate::exec::lock;
use crate::protocol::event::Actor;

const PAINT_FIRST: std::time::Duration = std::time::Duration::from_millis(3);
/// gdb's answer is out of date if the program has moved meanwhile. The next change tries again.
const MAX_ATTEMPTS: usize = 3;

pub(super) async fn run(debugger: Weak<Debugger>, wake: Arc<Notify>) {
    let mut may_oversleep = false;
    loop {
        let has_news = tokio::select! {
            () = wake.notified() => true,
            () = tokio::time::sleep(WAKE_EVERY), if may_oversleep => false,
        };
        let Some(debugger) = debugger.upgrade() else { return };
        if has_news {
            // A failure leaves the panes as they were, and the next change tries again.
            let _ = debugger.follow().await;
        } else {
            debugger.wake(&debugger.scope).await;
        }
        may_oversleep = debugger.may_oversleep();
    }
}

impl Debugger {
    async fn follow(&self) -> Result<()> {
        // Muting must not abandon a command, since that would interrupt gdb.
        let scope = &self.scope.lasting();
        self.judge_stop(scope).await;
        if self.scope.cancel.is_cancelled() {
            return Ok(());
        }
        self.reconcile(scope).await?;
        self.attend_to_stop(scope).await?;
        if !self.is_followed() || self.status.borrow().is_hushed {
            return Ok(());
        }
        let is_running = self.phase().is_running();
        if self.publish_breakpoints() && is_running {
            // A breakpoint with an ignore count is announced at every hit.
            let mut status = self.status.subscribe();
            let stopped =
                status.wait_for(|status| !status.phase.is_running() || status.passing.stop.is_some());
            let _ = tokio::time::timeout(std::time::Duration::from_millis(200), stopped).await;
        }
        if let Phase::Stopped(_) = self.phase() {
            self.let_paint().await;
            self.context(scope).await?;
        }
        Ok(())
    }

    /// After the person's move, gdb's answers would compete with the painting of the line for a processor.
    pub async fn let_paint(&self) {
        if self.status.borrow().mover.actor == Actor::User {
            tokio::time::sleep(PAINT_FIRST).await;
        }
    }

    /// Brings the phase into line with gdb after a change that MI does not announce, or that was lost with the
    /// link.
    pub(super) async fn reconcile(&self, scope: &Scope) -> Result<()> {
        let _alone = self.reconciling.lock().await;
        for _ in 0..MAX_ATTEMPTS {
            let (is_due, epoch) = {
                let status = self.status.borrow();
                let is_hold_unknown = status.hold.is_none() && matches!(status.phase, Phase::Stopped(_));
                let is_settled = !status.is_loading && !status.is_driven && status.passing.stop.is_none();
                ((status.is_uncertain || is_hold_unknown) && is_settled, status.epoch)
            };
            if !is_due {
                break;
            }
            self.ask_state(epoch, scope).await?;
        }
        Ok(())
    }

    async fn ask_state(&self, epoch: u64, scope: &Scope) -> Result<()> {
        self.status.send_modify(|status| status.is_uncertain = false);
        let exit_code = Evaluate("$_exitcode".into()).with_users_styles();
        let questions =
            (ListThreads, ListThreadGroups, Console("info program".into()).with_users_styles(), exit_code);
        let (threads, groups, account, exit_code) = match self.batch(questions, scope).await {
            Ok((Ok(threads), Ok(groups), account, exit_code)) => (threads, groups, account, exit_code),
            // gdb may only now have found its connection closed.
            Ok(_) | Err(Error::LinkLost | Error::Ended(_)) => {
                self.status.send_modify(|status| status.is_uncertain = true);
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        };
        let account = account.unwrap_or_default();
        let exit_code = exit_code.ok().and_then(|code| read_integer(&code)).map(|code| code as i32);
        {
            // A stop that came between the check and the adoption would be taken back, and waited for in vain.
            let _alone = lock(&self.tracking);
            if self.status.borrow().epoch == epoch && !self.status.borrow().is_loading {
                self.adopt_processes(&groups, &account);
                self.adopt_phase(&threads, &account, exit_code);
            } else {
                self.status.send_modify(|status| status.is_uncertain = true);
            }
        }
        self.adopt_breakpoints(self.request(ListBreakpoints, scope).await?);
        Ok(())
    }

    fn adopt_processes(&self, groups: &[ThreadGroup], account: &str) {
        self.status.send_modify(|status| {
            let preferred = status.processes.last().map(|(group, _)| *group).filter(|_| status.passing.is_on);
            status.processes = groups.iter().filter_map(|group| Some((group.id, group.pid?))).collect();
            preferred.into_iter().for_each(|group| status.prefer(group));
            if status.hold.is_none() && status.pid().is_some() && !status.phase.is_running() {
                status.hold = Some(match account {
                    _ if account.contains("image of attached") => Hold::Attached,
                    _ if account.contains("image of child") => Hold::Started,
                    _ if account.contains("not being run") => Hold::Core,
                    _ => Hold::Stub,
                });
            }
        });
        self.guard_attached(self.pid().filter(|_| self.hold() == Some(Hold::Attached)));
    }

    fn adopt_phase(&self, threads: &Threads<Thread>, account: &str, exit_code: Option<i32>) {
        let current = threads.selected_thread().or(threads.all.first());
        let phase = self.phase();
        let Some(thread) = current else {
            if phase.is_live() {
                let hold = self.status.borrow().hold;
                let gone = |summary: &str| Exit { summary: summary.into(), ..Exit::default() };
                self.enter(Phase::Exited(match (hold, exit_code) {
                    (Some(Hold::Attached | Hold::Stub), _) => gone("detached"),
                    (Some(Hold::Core), _) => gone("core closed"),
                    (_, Some(code)) if phase.is_running() => Exit::with_code(code),
                    _ => gone("killed"),
                }));
            }
            return;
        };
        match (thread.is_running, phase) {
            (true, Phase::Running) | (false, Phase::Stopped(_)) if !self.has_moved(thread) => {}
            (true, _) => self.enter(Phase::Running),
            (_, Phase::Ended(_)) => {}
            _ => self.enter(unannounced_stop(thread, account)),
        }
    }

    /// Whether the innermost frame is not where the last stop was.
    fn has_moved(&self, thread: &Thread) -> bool {
        let Phase::Stopped(halt) = self.phase() else { return false };
        let frames =
            halt.frame.as_ref().zip(thread.frame.as_ref()).filter(|_| halt.thread == Some(thread.id));
        frames.is_some_and(|(old, new)| new.level == 0 && old.address != new.address)
    }
}

/// `account` is what gdb printed of it, such as "It stopped at signal SIGSEGV, Segmentation fault."
pub(super) fn unannounced_stop(thread: &Thread, account: &str) -> Phase {
    Phase::Stopped(Arc::new(Halt::new(
        StopReason::from_account(account),
        Some(thread.id),
        thread.frame.clone(),
    )))
}
