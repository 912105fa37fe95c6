//! Asks gdb what follows from a change. Changes that come faster than that are merged.

use std::sync::{Arc, Weak};

use anyhow::Result;
use tokio::sync::Notify;

use super::requests::console_command;
use super::status::{Exit, Halt, Hold, Phase};

use super::{Debugger, frames};
use crate::bus::Scope;
use crate::parse::mi::Value;
use crate::protocol::debug::Stop;

/// gdb's answer is out of date if the program has moved meanwhile. The next change tries again.
const MAX_ATTEMPTS: usize = 3;

pub(super) async fn run(debugger: Weak<Debugger>, wake: Arc<Notify>) {
    loop {
        wake.notified().await;
        let Some(debugger) = debugger.upgrade() else { return };
        // A failure leaves the panes as they were, and the next change tries again.
        let _ = debugger.follow().await;
    }
}

impl Debugger {
    async fn follow(&self) -> Result<()> {
        // Muting must not abandon a command, since that would interrupt gdb.
        let scope = &self.scope.lasting();
        if self.scope.cancel.is_cancelled() {
            return Ok(());
        }
        self.reconcile(scope).await?;
        if !self.is_shared || self.status.borrow().is_hushed {
            return Ok(());
        }
        let is_running = self.phase().is_running();
        if self.publish_breakpoints() && is_running {
            // A breakpoint with an ignore count is announced at every hit.
            let mut status = self.status.subscribe();
            let stopped = status.wait_for(|status| !status.phase.is_running());
            let _ = tokio::time::timeout(std::time::Duration::from_millis(200), stopped).await;
        }
        if let Phase::Stopped(_) = self.phase() {
            self.let_paint().await;
            self.context(scope).await?;
        }
        Ok(())
    }

    /// Brings the phase into line with gdb after a change that MI does not announce, or that was lost with the
    /// link.
    pub(super) async fn reconcile(&self, scope: &Scope) -> Result<()> {
        let _alone = self.reconciling.lock().await;
        for _ in 0..MAX_ATTEMPTS {
            let (is_due, epoch) = {
                let status = self.status.borrow();
                let is_hold_unknown = status.hold.is_none() && matches!(status.phase, Phase::Stopped(_));
                ((status.is_uncertain || is_hold_unknown) && !status.is_loading, status.epoch)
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
        let commands = [
            "-thread-info".into(),
            "-list-thread-groups".into(),
            console_command("info program"),
            "-data-evaluate-expression $_exitcode".into(),
        ];
        let mut replies = self.mi_all(&commands, scope).await?.into_iter();
        let (Some(threads), Some(groups)) = (replies.next(), replies.next()) else { return Ok(()) };
        // gdb may only now have found its connection closed.
        let (Ok(threads), Ok(groups)) = (threads.map(|it| it.fields), groups.map(|it| it.fields)) else {
            self.status.send_modify(|status| status.is_uncertain = true);
            return Ok(());
        };
        let account = replies.next().and_then(Result::ok).map(|reply| reply.output).unwrap_or_default();
        let exit_code = replies.next().and_then(Result::ok).and_then(|reply| reply.fields["value"].number());
        if self.status.borrow().epoch == epoch && !self.status.borrow().is_loading {
            self.adopt_processes(&groups, &account);
            self.adopt_phase(&threads, &account, exit_code);
        } else {
            self.status.send_modify(|status| status.is_uncertain = true);
        }
        self.refresh_breakpoints(scope).await
    }

    fn adopt_processes(&self, groups: &Value, account: &str) {
        let process = |group: &Value| Some((group["id"].owned()?, group["pid"].number()?));
        self.status.send_modify(|status| {
            status.processes = groups["groups"].items().iter().filter_map(process).collect();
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

    fn adopt_phase(&self, threads: &Value, account: &str, exit_code: Option<i32>) {
        let all = threads["threads"].items();
        let current = all.iter().find(|thread| thread["id"] == threads["current-thread-id"]).or(all.first());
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
        match (thread["state"].str(), phase) {
            ("running", Phase::Running) | ("stopped", Phase::Stopped(_)) if !self.has_moved(thread) => {}
            ("running", _) => self.enter(Phase::Running),
            (_, Phase::Ended(_)) => {}
            _ => self.enter(unannounced_stop(thread, account)),
        }
    }

    /// Whether the innermost frame is not where the last stop was.
    fn has_moved(&self, thread: &Value) -> bool {
        let Phase::Stopped(halt) = self.phase() else { return false };
        let is_same_thread = halt.stop.thread == thread["id"].number();
        let frame = frames::parse(&thread["frame"]);
        is_same_thread
            && frame.level == 0
            && halt.stop.frame.as_ref().is_some_and(|old| old.address != frame.address)
    }
}

/// `account` is what gdb printed of it, such as "It stopped at signal SIGSEGV, Segmentation fault."
pub(super) fn unannounced_stop(thread: &Value, account: &str) -> Phase {
    let after = |start: &str| Some(account.split_once(start)?.1.lines().next()?.trim_end_matches('.'));
    let signal = after("stopped at signal ").or(after("terminated with signal "));
    let (reason, summary) = match (signal, after("stopped at breakpoint ")) {
        (Some(signal), _) => ("signal-received", signal.into()),
        (_, Some(number)) => ("breakpoint-hit", format!("breakpoint {number}")),
        _ if account.contains("after being stepped") => ("end-stepping-range", "stepped".into()),
        _ => ("paused", "paused".into()),
    };
    let stop = Stop {
        reason: reason.into(),
        summary,
        signal: signal.and_then(|signal| signal.split(',').next()).map(Into::into),
        thread: thread["id"].number(),
        frame: Some(frames::parse(&thread["frame"])),
    };
    Phase::Stopped(Arc::new(Halt { stop, record: Value::Missing }))
}
