//! Runs the target within a budget, and leaves it stopped.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, timeout};

use super::bench::{COLLECT_EVERY, paused};
use super::{Bench, lock};
use crate::bus::{Cancelled, Scope};
use crate::gdb::hooks::{self, SERVICE};
use crate::gdb::mi::{DeleteBreakpoint, InsertBreakpoint, Location, StopReason};
use crate::gdb::python;
use crate::gdb::{Move, Phase, frames};
use crate::protocol::lab::{Ending, LabEvent, Ran};
use crate::protocol::memory_place::MemoryPlace;
use crate::protocol::subject::Subject;

/// Once time is up the next hit stops the target, which loses nothing. An interrupt that met a hit could lose that.
const NEXT_HIT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Budget {
    pub time: Duration,
    /// Hits, without the returns.
    pub stops: u64,
}

python::functions! {
    in SERVICE;
    fn begin(seconds: f64, stops: u64, may_skip: bool) -> ();
    fn expire() -> ();
    /// Why a hook stopped the run, if one did, and whether its time is up.
    fn end() -> (Option<Ending>, bool);
    fn has_stack() -> bool;
}

impl Bench {
    /// In a task of its own, so that a caller that goes away cannot leave the target running.
    pub async fn run(
        self: &Arc<Self>,
        until: Option<MemoryPlace>,
        budget: Budget,
        scope: &Scope,
    ) -> Result<Ran> {
        let (bench, scope) = (self.clone(), scope.clone());
        tokio::spawn(async move { bench.run_alone(until.as_ref(), budget, &scope).await }).await?
    }

    async fn run_alone(&self, until: Option<&MemoryPlace>, budget: Budget, scope: &Scope) -> Result<Ran> {
        let _turn = scope.cancellable(self.turn.lock()).await?;
        let lasting = &scope.lasting();
        let patience = self.common.settings.experiments.stop_seconds.0;
        let counted = || lock(&self.ledger).hooks.values().map(|armed| armed.count).sum::<u64>();
        let before = counted();
        let attempt = async {
            let Ok(goal) = timeout(2 * patience, self.prepare(until, budget, lasting)).await else {
                return Ok(None);
            };
            let goal = goal?;
            let Ok(moved) =
                timeout(budget.time + NEXT_HIT + patience, self.go(budget.time, patience, scope)).await
            else {
                return Ok(None);
            };
            if matches!(moved, Ok(false)) {
                return Ok(None);
            }
            let ended = self.conclude(goal, scope.cancel.is_cancelled(), lasting).await;
            moved.and(ended).map(Some)
        };
        let (reason, is_cut) = Box::pin(attempt).await?.unwrap_or((Ending::Wedged, false));
        let summary = self.summary(reason, until, budget);
        let ran = Ran { session: self.session.clone(), reason, summary, stops: counted() - before, is_cut };
        scope.emit(LabEvent::Ran(ran.clone()));
        match reason {
            Ending::Wedged => Err(self.give_up(&ran.summary, lasting).await),
            Ending::Cancelled => Err(Cancelled.into()),
            _ => Ok(ran),
        }
    }

    /// Gives the number of the breakpoint at `until`.
    async fn prepare(
        &self,
        until: Option<&MemoryPlace>,
        budget: Budget,
        scope: &Scope,
    ) -> Result<Option<u32>> {
        self.debugger.interrupt(scope).await?;
        let prepare = async {
            hooks::tell(&self.debugger, hooks::arm(), scope).await?;
            let goal = match until {
                Some(place) => Some(self.break_once(place, scope).await?),
                None => None,
            };
            let may_skip =
                self.machine.is_qemu && self.machine.architecture.starts_with("riscv") && !self.is_replay();
            self.ask(begin(budget.time.as_secs_f64(), budget.stops, may_skip), scope).await?;
            Ok(goal)
        };
        paused(&self.debugger, prepare, scope).await
    }

    async fn break_once(&self, place: &MemoryPlace, scope: &Scope) -> Result<u32> {
        let is_gdbs = |name: &&String| place.offset == 0 && self.listed(name).is_none();
        let insert =
            async |location| self.debugger.request(InsertBreakpoint::temporary(location), scope).await;
        // By its name gdb stops after the prologue, where the arguments can be read, and finds inlined copies.
        let by_name = match place.symbol.as_ref().filter(is_gdbs) {
            Some(name) => insert(Location::Spec(name.clone())).await.ok(),
            None => None,
        };
        let made = match by_name {
            Some(made) => made,
            None => insert(Location::Address(self.locate(place, "run_until", scope).await?.address)).await?,
        };
        Ok(made.number)
    }

    /// Gives whether the target has stopped.
    async fn go(&self, time: Duration, patience: Duration, scope: &Scope) -> Result<bool> {
        let lasting = &scope.lasting();
        let runs_after = async |limit| anyhow::Ok(self.debugger.wait(limit, lasting).await?.is_running());
        let deadline = Instant::now() + time;
        self.debugger.resume(Move::Continue, lasting).await?;
        while Instant::now() < deadline && !scope.cancel.is_cancelled() {
            if !runs_after(COLLECT_EVERY.min(deadline.saturating_duration_since(Instant::now()))).await? {
                return Ok(true);
            }
            self.collect(lasting).await?;
        }
        self.ask(expire(), lasting).await?;
        Ok(!runs_after(NEXT_HIT).await?
            || matches!(timeout(patience, self.debugger.interrupt(lasting)).await, Ok(Ok(_))))
    }

    /// Gives why the run ended, and whether hits were still coming when its time did.
    async fn conclude(&self, goal: Option<u32>, is_cancelled: bool, scope: &Scope) -> Result<(Ending, bool)> {
        let (by_hook, is_expired) = self.ask(end(), scope).await?;
        self.collect(scope).await?;
        let unreached = goal.filter(|&goal| self.debugger.breakpoints().iter().any(|it| it.number == goal));
        if let Some(number) = unreached {
            self.debugger.request(DeleteBreakpoint(number), scope).await?;
        }
        let reason = match (self.debugger.phase(), by_hook) {
            (Phase::Stopped(_), _) if goal.is_some() && unreached.is_none() => Ending::Reached,
            (Phase::Stopped(_), _) if is_cancelled => Ending::Cancelled,
            (Phase::Stopped(_), Some(reason)) => reason,
            (Phase::Stopped(halt), None)
                if matches!(halt.reason, StopReason::Interrupted | StopReason::Hook) && is_expired =>
            {
                Ending::Duration
            }
            (Phase::Stopped(_), None) => Ending::Stopped,
            _ => Ending::Exited,
        };
        Ok((reason, reason == Ending::Duration && by_hook.is_some()))
    }

    fn summary(&self, reason: Ending, until: Option<&MemoryPlace>, budget: Budget) -> String {
        let (why, at) = match self.debugger.phase() {
            Phase::Stopped(halt) => {
                let frame = halt.stop.frame.clone().unwrap_or_default();
                let listed = self.common.symbols.name_of(frame.address).filter(|_| frame.function == "??");
                (halt.stop.summary.clone(), listed.unwrap_or_else(|| frames::label(&frame)))
            }
            Phase::Exited(exit) => (exit.summary, String::new()),
            _ => Default::default(),
        };
        let ended = match reason {
            Ending::Duration => format!("The budget of {} s ran out in {at}", budget.time.as_secs_f64()),
            Ending::MaxStops => format!("The budget of {} stops ran out in {at}", budget.stops),
            Ending::Hit => format!("A hook stopped the target in {at}"),
            Ending::Reached => return format!("Reached {at}."),
            Ending::Stopped => format!("Stopped ({why}) in {at}"),
            Ending::Exited => format!("The target has ended ({why})"),
            Ending::Cancelled => format!("Cancelled in {at}"),
            Ending::Wedged => return "The target is wedged: it would not stop.".into(),
        };
        until.map_or_else(|| format!("{ended}."), |place| format!("{ended}, before {place} was reached."))
    }

    /// A simulator is replaced by a clean one. Anything else may be real hardware, and is left alone.
    pub(super) async fn give_up(&self, problem: &str, scope: &Scope) -> anyhow::Error {
        if !self.debugger.is_simulated() {
            return anyhow::anyhow!(
                "{problem} backtrail does not reset a target that it did not start, so it is left as it is."
            );
        }
        match self.start_again(problem, scope).await {
            Ok(()) => anyhow::anyhow!(
                "{problem} QEMU was started afresh, and is stopped at its reset vector with the same hooks."
            ),
            Err(error) => error.context(format!("{problem} QEMU could not be started again")),
        }
    }

    /// From the reset vector or the entry point, with the same hooks.
    pub async fn restart(&self, scope: &Scope) -> Result<()> {
        let _turn = scope.cancellable(self.turn.lock()).await?;
        self.start_again("It was asked for.", scope).await
    }

    async fn start_again(&self, why: &str, scope: &Scope) -> Result<()> {
        match self.subject {
            Subject::Kernel { .. } => self.debugger.reset_simulator(scope).await?,
            Subject::Program { .. } => hooks::start_at_entry(&self.debugger, scope).await?,
            _ => bail!(
                "backtrail did not start this target, and it may be real hardware, so it will not reset it. To do that \
                 yourself, send the stub's own command, such as `monitor reset halt`, with gdb_send_command."
            ),
        }
        self.ask(end(), scope).await?;
        self.collect(scope).await?;
        scope.emit(LabEvent::Restarted { session: self.session.clone(), why: why.into() });
        Ok(())
    }

    /// Code at a reset vector has none.
    pub async fn has_stack(&self, scope: &Scope) -> Result<bool> {
        self.alone(self.ask(has_stack(), scope), scope).await
    }
}
