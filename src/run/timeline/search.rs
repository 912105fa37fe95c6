//! Goes back in time by running the program again: once to count, and once to stop at the last. When there is too
//! much to count, the program skips ahead at full speed, and only the last stretch is counted.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::FutureExt;

use super::cursor::{Tally, word_at};
use super::driver::Search;
use super::likeness::Unlike;
use super::moment::{Milestone, Moment, Route, Trigger, Unreachable, Written};
use super::passes::{Census, Counted};
use super::runs::Runs;
use crate::bus::Cancelled;
use crate::gdb::Phase;
use crate::gdb::mi::{Console, Refusal, RefusalKind, StopReason};

/// At about 0.1 ms a hit, counting more takes longer than skipping ahead.
const MAX_HITS: u64 = 600;
/// Behind gdbserver a hit takes a dozen round trips, and a new run only some hundred.
const MAX_REMOTE_HITS: u64 = 40;
/// A person's hit takes a sight too, and their next pass begins at a checkpoint.
const MAX_VISITED_HITS: u64 = 150;
/// Threads share a milestone's counter, in an order that differs from run to run, so it is the last resort.
const MAX_THREAD_HITS: u64 = 20_000;
/// How many different loops are skipped through in one search.
const MAX_MILESTONES: usize = 3;
const WIDENING: u64 = 16;
const NO_CAP: u64 = u64::MAX >> 1;

/// How a run ended after a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aftermath {
    /// `has_passed` tells that it came by the instruction that was asked about.
    Exited {
        status: Option<i32>,
        has_passed: bool,
    },
    Faulted,
    StillRunning,
}

/// Whether another way of counting would fare no better.
fn ends_search(error: &anyhow::Error) -> bool {
    error.is::<Cancelled>() || error.is::<Unlike>() || error.downcast_ref() == Some(&Unreachable::OutOfTime)
}

fn explained(error: anyhow::Error) -> anyhow::Error {
    match Refusal::kind_of(&error) {
        Some(RefusalKind::NoWatchpoints) => Unreachable::NoWatchpoints.into(),
        _ => error,
    }
}

impl Runs {
    fn max_hits(&self) -> u64 {
        match self.checkpoints {
            _ if self.seen.is_some() && self.thread != 1 => MAX_THREAD_HITS,
            Some(_) => MAX_VISITED_HITS,
            None if self.run.gdb.is_native() => MAX_HITS,
            None => MAX_REMOTE_HITS,
        }
    }

    async fn survey(&mut self, goal: &Route, census: Option<Census<'_>>) -> Result<Counted> {
        self.run_to(goal, census).boxed().await.map_err(explained)
    }

    async fn expect(&mut self, since: &Route, legs: &[&[Trigger]], before: &Route) -> Result<()> {
        self.go_ahead(Search { since, legs, before, cap: self.max_hits() }).boxed().await.map_err(explained)
    }

    pub(super) async fn go_to(&mut self, route: &Route) -> Result<Tally> {
        match self.survey(route, None).await? {
            Counted::All(tally) => Ok(tally),
            Counted::TooMany(_) => bail!(Unreachable::Diverged),
        }
    }

    async fn count(
        &mut self,
        from: &Route,
        triggers: &[Trigger],
        before: &Route,
        cap: u64,
    ) -> Result<Counted> {
        self.survey(before, Some(Census { route: &from.then(triggers, 0), cap })).await
    }

    /// A start from which the last firing before `before` can be counted, and that count.
    async fn last_firing(
        &mut self,
        since: Route,
        triggers: &[Trigger],
        before: &Route,
    ) -> Result<(Route, Tally)> {
        let (mut from, mut tried) = (since.clone(), Vec::new());
        let mut counted = self.count(&from, triggers, before, self.max_hits()).await?;
        loop {
            let milestone = match counted {
                Counted::All(tally) => return Ok((from, tally)),
                Counted::TooMany(milestone) => {
                    milestone.filter(|it| !tried.contains(it) && tried.len() < MAX_MILESTONES)
                }
            };
            let narrowed = match &milestone {
                Some(milestone) => self.narrow(&since, milestone, triggers, before).await,
                None => Ok(None),
            };
            tried.extend(milestone);
            (from, counted) = match narrowed {
                Ok(Some(narrowed)) => narrowed,
                Err(error) if ends_search(&error) => return Err(error),
                // The milestone is of no use, as in a library that is loaded later, so all of it is counted.
                _ => match self.count(&from, triggers, before, NO_CAP).await? {
                    Counted::All(tally) if tally.count > 0 || from == since => return Ok((from, tally)),
                    _ => (since.clone(), self.count(&since, triggers, before, NO_CAP).await?),
                },
            };
        }
    }

    /// The same from the checkpoints before `before`, each twice as far back as the last, and then from the start.
    async fn last_firing_ever(&mut self, triggers: &[Trigger], before: &Route) -> Result<(Route, Tally)> {
        let checkpoints = self.checkpoints.iter().flat_map(|it| it.on(&[before])).map(|it| it.route);
        let earlier = checkpoints.filter(|route| route != before && !route.stages.is_empty()).zip(1_u32..);
        for (since, _) in earlier.filter(|(_, place)| place.is_power_of_two()).collect::<Vec<_>>() {
            let (from, tally) = self.last_firing(since, triggers, before).await?;
            if tally.count > 0 {
                return Ok((from, tally));
            }
        }
        self.last_firing(Route::default(), triggers, before).await
    }

    /// Looks for the shortest stretch before `before`, in passes through `milestone`, in which a trigger fires.
    async fn narrow(
        &mut self,
        since: &Route,
        milestone: &Milestone,
        triggers: &[Trigger],
        before: &Route,
    ) -> Result<Option<(Route, Counted)>> {
        let passing = [Trigger::Pass(milestone.clone())];
        let Counted::All(passes) = self.count(since, &passing, before, NO_CAP).await? else {
            return Ok(None);
        };
        // Nothing fires after pass `empty`, and too much happens after the pass in `crowded`.
        let (mut empty, mut step, mut crowded) = (passes.count + 1, 2, None::<(u64, Route, Counted)>);
        loop {
            let floor = crowded.as_ref().map_or(0, |(pass, ..)| *pass);
            if empty - floor <= 1 {
                return Ok(crowded.map(|(_, route, counted)| (route, counted)));
            }
            let pass = if floor == 0 && step < empty { empty - step } else { floor.midpoint(empty) };
            step = step.saturating_mul(WIDENING);
            let route = since.then(&passing, pass);
            match self.count(&route, triggers, before, self.max_hits()).await? {
                Counted::All(Tally { count: 0, .. }) => empty = pass,
                // Bisecting helps only where every hit is a firing, and another loop is better skipped on its own.
                Counted::TooMany(other)
                    if other.as_ref() == Some(milestone) && matches!(triggers, [Trigger::Write { .. }]) =>
                {
                    crowded = Some((pass, route, Counted::TooMany(other)));
                }
                counted => return Ok(Some((route, counted))),
            }
        }
    }

    /// What `last` gives, if the route itself tells.
    fn known_last(&self, triggers: &[Trigger], before: &Route) -> Option<Route> {
        // In a search, what was the last firing before a later moment is the last before this one too. A person may
        // have gone forwards since.
        let same = before.stages.iter().rposition(|stage| *stage.triggers == *triggers);
        match same {
            Some(position) if position + 1 == before.stages.len() => before.one_less(),
            Some(position) if self.seen.is_none() => Some(before.until(position + 1, 0)),
            _ => None,
        }
    }

    /// The last time before `before` that one of `triggers` fired.
    async fn last(&mut self, triggers: &[Trigger], before: &Route) -> Result<Option<Route>> {
        if let Some(known) = self.known_last(triggers, before) {
            return Ok(Some(known));
        }
        let (from, tally) = self.last_firing_ever(triggers, before).await?;
        Ok((tally.count > 0).then(|| from.then(triggers, tally.count)))
    }

    pub(super) async fn back_to(&mut self, triggers: &[Trigger], before: &Route) -> Result<bool> {
        if self.known_last(triggers, before).is_none() {
            self.expect(&Route::default(), &[triggers], before).await?;
        }
        let Some(route) = self.last(triggers, before).await? else { return Ok(false) };
        self.go_to(&route).await.map(|_| true)
    }

    pub(super) async fn back_to_write(
        &mut self,
        address: u64,
        size: u64,
        entry: Option<Trigger>,
    ) -> Result<Written> {
        let (before, write) = (self.now.route()?.clone(), [Trigger::Write { address, size }]);
        // Every function uses the same stack, so only the owner's present call is searched.
        let entry = entry.as_ref().map(std::slice::from_ref);
        match (entry, entry.and_then(|entry| self.known_last(entry, &before))) {
            (Some(entry), None) => self.expect(&Route::default(), &[entry, &write[..]], &before).await?,
            (_, since) => self.expect(&since.unwrap_or_default(), &[&write[..]], &before).await?,
        }
        let since = match entry {
            Some(entry) => self.last(entry, &before).await?,
            None => None,
        };
        let since_entry = since.is_some();
        let (from, tally) = match since {
            Some(since) => self.last_firing(since, &write, &before).await?,
            None => self.last_firing_ever(&write, &before).await?,
        };
        let route = if tally.count > 0 { from.then(&write, tally.count) } else { from };
        let found = match self.has_gone_ahead() {
            true => tally.new,
            false => {
                let word = word_at(self.shift.forth(address), size);
                self.stopped().number(word).await?.map(|it| self.shift.back(it))
            }
        };
        match found.filter(|_| found != tally.new && !before.ends_in_write()) {
            // The debug registers do not see what the kernel writes.
            Some(bits) => {
                let filled = route.then(&[Trigger::KernelWrite { address, size, bits }], 1);
                self.go_to(&filled).await.map(|_| Written::ByKernel)
            }
            None if tally.count == 0 => Ok(Written::Never { since_entry }),
            None => self.go_to_write(route, tally.new).await,
        }
    }

    /// Goes to write number `count` since the last `entry` before the present moment.
    pub async fn go_to_nth_write(
        &mut self,
        address: u64,
        size: u64,
        entry: Trigger,
        count: u64,
    ) -> Result<Option<Written>> {
        let Some(since) = self.last(&[entry], &self.now.route()?.clone()).await? else { return Ok(None) };
        self.go_to_write(since.then(&[Trigger::Write { address, size }], count), None).await.map(Some)
    }

    async fn go_to_write(&mut self, route: Route, expected: Option<u64>) -> Result<Written> {
        let Tally { old, new: Some(new), .. } = self.go_to(&route).await? else {
            bail!(Unreachable::Diverged);
        };
        // A stack canary, a cache key and a pointer that is mangled with either are new in every run.
        let is_random = |expected: u64| expected >> 48 != 0 && new >> 48 != 0;
        if expected.is_some_and(|expected| expected != new && !is_random(expected)) && self.shift.is_none() {
            bail!(Unreachable::Diverged);
        }
        Ok(Written::ByProgram { old, new, is_done: true })
    }

    /// Runs to `moment`, puts `bits` at `address`, and lets the program go on for at most `limit`.
    pub async fn experiment(
        &mut self,
        moment: &Moment,
        change: (u64, u64, u64),
        by: u64,
        limit: Duration,
    ) -> Result<Aftermath> {
        let (address, size, bits) = change;
        self.go_to(moment.route()?).await?;
        let (stopped, shift) = (self.stopped(), self.shift);
        stopped.assign(format!("{} = {:#x}", word_at(shift.forth(address), size), shift.forth(bits)));
        stopped.gdb.tell(Console(format!("tbreak *{:#x}", shift.forth(by))));
        self.arm_alarm().await?;
        let deadline = self.deadline;
        self.deadline = deadline.min(Instant::now() + limit);
        self.now = Moment::Unnamed;
        let mut has_passed = false;
        let aftermath = loop {
            match self.go_on().await {
                Ok(Some(halt)) if self.is_fault(&halt) => break Ok(Aftermath::Faulted),
                Ok(Some(halt)) => {
                    has_passed |= matches!(halt.reason, StopReason::Breakpoint { is_temporary: true, .. })
                }
                Ok(None) => {
                    let status =
                        if let Phase::Exited(exit) = self.run.gdb.phase() { exit.code } else { None };
                    break Ok(Aftermath::Exited { status, has_passed });
                }
                Err(error) if error.is::<Unreachable>() => {
                    break self.run.gdb.interrupt(&self.scope).await.map(|_| Aftermath::StillRunning);
                }
                Err(error) => break Err(error),
            }
        };
        self.deadline = deadline;
        aftermath
    }
}
