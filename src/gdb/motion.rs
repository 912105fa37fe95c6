//! Running, stepping and interrupting the program.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::timeout;

use super::mi::{Console, Error, Exec, Interrupt, Language, Motion, Refusal, RefusalKind, Request};
use super::{Debugger, Hold, Phase};
use crate::bus::{Cancelled, Scope};
use crate::protocol::event::Actor;

const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(10);
const INTERRUPT_AGAIN: Duration = Duration::from_millis(500);
pub const CORE_CANNOT_RUN: &str = "A core file cannot run. Load the program itself to run it.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// From the start. A process that gdb did not start is continued instead, since it would have to be killed.
    Run,
    /// From the start to `main`, or to the entry point when there is no such symbol.
    Start,
    Continue,
    Next,
    Step,
    Finish,
}

/// In Rust, the name may be that of the crate, which has no address.
pub(super) fn find_main() -> impl Request<Reply = String> {
    Console("info address main".into()).language(Language::C).with_users_styles()
}

impl Debugger {
    /// Makes the move and waits for its end. The phase is `Running` if that has not come within `limit`.
    pub async fn go(&self, motion: Move, limit: Duration, scope: &Scope) -> Result<Phase> {
        self.resume(motion, scope).await?;
        self.wait(limit, scope).await
    }

    /// Returns once gdb has taken the move.
    #[crate::boxed]
    pub async fn resume(&self, motion: Move, scope: &Scope) -> Result<()> {
        if matches!(motion, Move::Run | Move::Start) && self.is_simulated() {
            return Box::pin(self.run_from_reset(motion == Move::Start, scope)).await;
        }
        let motion = match (motion, self.hold(), self.phase()) {
            (_, Some(Hold::Core), _) => bail!(CORE_CANNOT_RUN),
            (Move::Run | Move::Start, Some(Hold::Attached | Hold::Stub), _) => Move::Continue,
            (Move::Continue, _, Phase::Ready) => Move::Run,
            (Move::Next | Move::Step, _, Phase::Ready) => Move::Start,
            (motion, ..) => motion,
        };
        if matches!(motion, Move::Run | Move::Start) {
            self.prepare_run(scope).await?;
        }
        let exec = match motion {
            Move::Start => match self.ready_to_start(scope).await? {
                Some(exec) => exec,
                None => return Box::pin(self.start_without_main(scope)).await,
            },
            Move::Run => Exec::Run,
            Move::Continue => Exec::Continue,
            Move::Next => Exec::Next,
            Move::Step => Exec::Step,
            Move::Finish => Exec::Finish,
        };
        self.exec(exec, scope).await
    }

    pub async fn has_main(&self, scope: &Scope) -> bool {
        self.request(find_main(), scope).await.is_ok()
    }

    /// Whether a move can begin at once.
    pub fn can_move(&self) -> bool {
        let status = self.status.borrow();
        !status.phase.is_running()
            && !status.is_link_down
            && !status.is_hushed
            && self.moving.try_lock().is_ok()
    }

    /// Like `resume`, with exactly this motion.
    pub async fn exec(&self, motion: impl Motion, scope: &Scope) -> Result<()> {
        let echo = motion.name();
        self.resume_with(motion, echo, scope).await
    }

    /// Takes any request that sets the program running. The mirror shows `echo` for it.
    pub async fn resume_with<R: Request<Reply: Default>>(
        &self,
        request: R,
        echo: &str,
        scope: &Scope,
    ) -> Result<R::Reply> {
        let _moving = scope.cancellable(self.moving.lock()).await?;
        self.console.add_command(scope.origin.actor, echo);
        if self.phase().is_running() {
            self.console.add(&Refusal::running().message);
            bail!(Refusal::running());
        }
        self.status.send_modify(|status| {
            status.mover = scope.origin.clone();
            // With tmux, what a console command prints at its end goes to MI and not to the console.
            status.is_unprinted =
                request.command().line().starts_with("-exec-") || self.plain_console.is_none();
            status.aborted = None;
        });
        if scope.origin.actor == Actor::User && scope.origin.call.is_none() && self.is_shared {
            self.user_moves.send_replace(());
        }
        match self.request(request.within(self.settings.gdb.timeouts.attach_seconds.0), scope).await {
            // Whether it moved is found out on rejoining.
            Err(Error::LinkLost) => Ok(Default::default()),
            Err(error) => {
                self.console.add(&error.to_string());
                Err(self.explain_start(error))
            }
            Ok(reply) => Ok(reply),
        }
    }

    fn explain_start(&self, error: Error) -> anyhow::Error {
        let Error::Refused(Refusal { kind, message }) = error else { return error.into() };
        let message = match kind {
            RefusalKind::StartupFailed => format!(
                "{message} The program could not be started: it needs execute permission (chmod +x), this machine's \
                 architecture, and its shared libraries (see ldd). {}",
                self.take_new_output().trim()
            ),
            RefusalKind::NotConnected => {
                "The stub is no longer connected. Start it again, then load the program again.".into()
            }
            RefusalKind::NotPermitted => {
                format!(
                    "{message} This system forbids ptrace. In a container, start it with --cap-add=SYS_PTRACE."
                )
            }
            _ => message,
        };
        Refusal { kind, message }.into()
    }

    /// Waits until the program is not running, or `limit` is over. Cancelling stops a program that gdb started.
    pub async fn wait(&self, limit: Duration, scope: &Scope) -> Result<Phase> {
        let mut status = self.status.subscribe();
        let moves = status.borrow().moves;
        let settled = async {
            loop {
                let is_known = |status: &super::status::Status| {
                    !status.phase.is_running() && !status.is_link_down && !status.is_hushed
                };
                drop(
                    status
                        .wait_for(|status| is_known(status) || matches!(status.phase, Phase::Ended(_)))
                        .await,
                );
                if self.reconcile(&self.scope.bus.scope(Actor::System)).await.is_err()
                    || !self.phase().is_running()
                {
                    break;
                }
            }
        };
        if scope.cancellable(timeout(limit, settled)).await.is_err() {
            if self.status.borrow().moves == moves && self.hold() == Some(Hold::Started) {
                let _ = self.interrupt(&scope.lasting()).await;
            }
            return Err(Cancelled.into());
        }
        let status = self.status.borrow();
        match (&status.aborted, &status.phase) {
            (_, Phase::Ended(reason)) => Err(Error::Ended(reason.clone()).into()),
            _ if status.is_link_down => Err(Error::LinkLost.into()),
            (Some(why), _) => bail!(Refusal::new(why)),
            (None, phase) => Ok(phase.clone()),
        }
    }

    /// Stops the program if it runs, and waits until it has. Otherwise gets gdb out of a command that hangs.
    #[crate::boxed]
    pub async fn interrupt(&self, scope: &Scope) -> Result<Phase> {
        // The process runs on after a live read, so that is waited out.
        let mut status = self.status.subscribe();
        scope.cancellable(async { drop(status.wait_for(|status| !status.is_hushed).await) }).await?;
        self.note_interrupt(scope);
        if !self.phase().is_running() {
            self.unblock(scope).await;
        }
        // The command that gdb was busy with may have been the one that resumes the program.
        if !self.phase().is_running() {
            return Ok(self.phase());
        }
        self.console.add_command(scope.origin.actor, "interrupt");
        self.status.send_modify(|status| status.mover = scope.origin.clone());
        self.halt(scope).await
    }

    /// Over the remote protocol gdb can neither kill nor detach a program that runs. Natively it would stop the
    /// threads itself, and leave no moment to restart their system calls.
    pub(super) async fn halt_to_let_go(&self, scope: &Scope) {
        let is_remote = self.placement.route != super::placement::Route::Native;
        if self.phase().is_running()
            && (is_remote || matches!(self.hold(), Some(Hold::Stub | Hold::Attached)))
        {
            // What follows tells of a failure.
            let _ = self.halt(scope).await;
        }
    }

    /// gdb's own way is SIGINT, which a program may block or take with `sigwait` as the order to quit.
    pub(super) async fn halt(&self, scope: &Scope) -> Result<Phase> {
        let is_first =
            self.status.send_if_modified(|status| !std::mem::replace(&mut status.is_interrupting, true));
        let pid = self.pid().filter(|_| self.hold() != Some(Hold::Stub));
        let is_signalled = match pid {
            Some(pid) => !is_first || self.send_stop(pid, scope).await.is_ok(),
            None => false,
        };
        if !is_signalled && self.phase().is_running() {
            self.post(Interrupt);
        }
        let mut status = self.status.subscribe();
        let stopped = status.wait_for(|status| !status.phase.is_running());
        // A stub drops an interrupt that comes while gdb is deciding on a breakpoint.
        let again = async {
            loop {
                tokio::time::sleep(INTERRUPT_AGAIN).await;
                if !is_signalled {
                    self.post(Interrupt);
                }
            }
        };
        let is_in_time = tokio::select! {
            stopped = timeout(INTERRUPT_TIMEOUT, async { drop(stopped.await) }) => stopped.is_ok(),
            () = again => false,
        };
        match pid {
            Some(pid) => self.withdraw_interrupt(pid, &scope.bus.scope(Actor::System)).await,
            None => self.status.send_modify(|status| status.is_interrupting = false),
        }
        if !is_in_time {
            bail!(
                "gdb has not answered the interrupt after {} s. It has stalled, or the program is stuck in the kernel.",
                INTERRUPT_TIMEOUT.as_secs()
            );
        }
        Ok(self.phase())
    }
}
