//! A pause that is as short as can be, and that no pane shows.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout};

use super::debugger::Debugger;
use super::mi::{Calls, Error, Exec, Refusal, StopReason};
use super::placement::Route;
use super::python::{self, Call, PAUSE};
use super::status::{Hold, Phase, Status};
use super::system_calls::{restart, restart_line};
use crate::bus::Scope;

python::functions! {
    in PAUSE;
    fn can_resume() -> bool;
    /// `restart` is a console line to run at the stop.
    fn begin(call: Value, restart: String) -> ();
    /// The outcome and the seconds of the pause. `None` if the process did not stop for it.
    fn collect() -> Option<(Result<Value, String>, f64)>;
}

/// While it lives, nobody else moves the program.
pub struct Unmoved(#[expect(dead_code, reason = "it is only held")] OwnedMutexGuard<()>);

#[derive(Default)]
struct ResumesByItself(tokio::sync::OnceCell<bool>);

impl Debugger {
    pub async fn keep_unmoved(&self, scope: &Scope) -> Result<Unmoved> {
        Ok(Unmoved(scope.cancellable(self.moving.clone().lock_owned()).await?))
    }

    /// Stops the running process, makes the call, and lets it go on. Also gives the time from asking for the stop
    /// until gdb had set it running, which is a little more than it stood still.
    pub async fn python_paused<T: DeserializeOwned + Send + 'static>(
        self: &Arc<Self>,
        call: Call<T>,
        unmoved: Unmoved,
        scope: &Scope,
    ) -> Result<(T, Duration)> {
        self.install(call.module, scope).await?;
        let known = self.extension::<ResumesByItself>();
        let resumes_by_itself = *known.0.get_or_try_init(|| self.python(can_resume(), scope)).await?;
        // In a task of its own, so that a caller that goes away cannot leave the process stopped.
        let (debugger, scope) = (self.clone(), scope.clone());
        let paused = tokio::spawn(async move {
            let _unmoved = unmoved;
            debugger.pause_unseen(call, resumes_by_itself, &scope).await
        });
        paused.await?
    }

    async fn pause_unseen<T: DeserializeOwned>(
        &self,
        call: Call<T>,
        resumes_by_itself: bool,
        scope: &Scope,
    ) -> Result<(T, Duration)> {
        let forbids_calls = call.options.calls == Some(Calls::Forbidden);
        let mut settings = vec![("suppress-cli-notifications", "on")];
        settings.extend(call.options.language.map(|language| ("language", language.name())));
        settings.extend(forbids_calls.then_some(("may-call-functions", "off")));
        let (before, after) = self.gdb_settings.changes(&settings);

        self.console.hold_prompt();
        self.status.send_modify(|status| status.is_hushed = true);
        drop(self.engine.send(&before));
        let is_beside = self.placement.route == Route::Native
            && matches!(self.hold(), Some(Hold::Attached | Hold::Started));
        let limit = call.options.limit.unwrap_or(self.settings.gdb.timeouts.eval_seconds.0);
        let outcome = match forbids_calls && is_beside && resumes_by_itself {
            true => self.pause_within_gdb(call, limit, scope).await,
            false => self.pause_from_here(call, scope).await,
        };
        drop(self.engine.send(&after));
        self.status.send_modify(|status| status.is_hushed = false);
        // A breakpoint or a crash came first, and the process stays where it is.
        if let stopped @ Phase::Stopped(_) = self.phase() {
            self.enter(stopped);
        }
        outcome
    }

    async fn pause_within_gdb<T: DeserializeOwned>(
        &self,
        call: Call<T>,
        limit: Duration,
        scope: &Scope,
    ) -> Result<(T, Duration)> {
        let lasting = &scope.lasting();
        let mut status = self.status.subscribe();
        let moves = status.borrow().moves;
        let pid = self.pid().context("The process is gone.")?;
        self.status.send_modify(|status| (status.is_interrupting, status.signalled) = (true, None));
        if self.python(begin(call.json(), restart_line()), lasting).await.is_ok() {
            let is_over = |status: &Status| match &status.phase {
                _ if status.is_link_down => true,
                Phase::Running => status.moves != moves,
                Phase::Stopped(halt) => halt.reason != StopReason::Interrupted,
                _ => true,
            };
            let _ = timeout(limit, async { drop(status.wait_for(is_over).await) }).await;
        }
        let collected = self.python(collect(), lasting).await;
        self.withdraw_interrupt(pid, lasting).await;
        match (collected, self.phase()) {
            (Ok(Some((outcome, seconds))), _) => Ok((
                serde_json::from_value(outcome.map_err(Refusal::new)?)?,
                Duration::try_from_secs_f64(seconds).unwrap_or_default(),
            )),
            (_, Phase::Stopped(_)) => Ok((self.python(call, scope).await?, Duration::ZERO)),
            (Err(error), _) => Err(error.into()),
            (_, Phase::Running) => bail!("The process did not stop in time. Try `pause: false`."),
            _ => bail!("The process has ended."),
        }
    }

    /// A call that hangs has to be watched from outside gdb, and a remote process cannot be signalled from inside.
    async fn pause_from_here<T: DeserializeOwned>(
        &self,
        mut call: Call<T>,
        scope: &Scope,
    ) -> Result<(T, Duration)> {
        let (began, lasting) = (Instant::now(), &scope.lasting());
        // The settings of the pause stand for the whole of it.
        let may_call = call.options.calls.take() == Some(Calls::Allowed);
        let halted = self.halt(lasting).await?;
        let is_ours = matches!(halted, Phase::Stopped(halt) if halt.reason == StopReason::Interrupted);
        // A cancel must not keep the continue from being sent. It only unwinds a call that hangs.
        let mut asked =
            pin!(self.batch((call.requests(), restart(), is_ours.then_some(Exec::Continue)), lasting));
        let outcome = tokio::select! {
            biased;
            outcome = &mut asked => outcome,
            () = scope.cancel.cancelled() => {
                self.unblock(lasting).await;
                asked.await
            }
        };
        match outcome {
            Err(Error::Overdue { limit, is_abandoned: true }) if may_call => bail!(
                "The call did not return in {} s. It was unwound, and the process carries on.",
                limit.as_secs_f64()
            ),
            outcome => Ok((Call::read(outcome?.0)?, began.elapsed())),
        }
    }
}
