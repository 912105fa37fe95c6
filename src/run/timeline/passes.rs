//! One pass through the program: from its start or a checkpoint to a moment, counting something on the way.

use std::time::Instant;

use anyhow::{Result, bail};

use super::checkpoints::{Checkpoint, Restored};
use super::counters::{Counters, milestone_at};
use super::cursor::{ARRIVED, Cursor, Job, Progress, Tally};
use super::driver::{Arrival, Outcome, Pass, Plan, Search};
use super::likeness::{Likeness, take_sights};
use super::moment::{Milestone, Moment, Route, Stage, Trigger, Unreachable};
use super::runs::Runs;
use super::stopped::Stopped;
use crate::gdb::Phase;
use crate::gdb::mi::{Console, EvaluateNumber, FrameId, Request, StopReason};
use crate::program::maps::Maps;

pub(super) enum Counted {
    All(Tally),
    /// The cap was reached, near this milestone if there is one.
    TooMany(Option<Milestone>),
}

/// What to count on the way to a moment: the firings of the route's last stage, up to a cap.
#[derive(Clone, Copy)]
pub(super) struct Census<'a> {
    pub route: &'a Route,
    pub cap: u64,
}

impl Runs {
    /// With no census, the tally is that of the goal's own last stage.
    pub(super) async fn run_to(&mut self, goal: &Route, census: Option<Census<'_>>) -> Result<Counted> {
        let pass = Pass { goal: goal.clone(), census: census.map(|it| (it.route.clone(), it.cap)) };
        let Some(Arrival { mut tally, is_crowded }) = Box::pin(self.drive(pass)).await? else {
            return Box::pin(self.lead(goal, census)).await;
        };
        if is_crowded {
            return self.milestone_here().await.map(Counted::TooMany);
        }
        (tally.old, tally.new) =
            (tally.old.map(|it| self.shift.back(it)), tally.new.map(|it| self.shift.back(it)));
        if let Some(census) = census.filter(|_| !self.has_gone_ahead()) {
            tally.count -= u64::from(tally.count > 0 && self.is_faulting(goal, census.route).await?);
        }
        self.now = Moment::Reached(goal.clone());
        Ok(Counted::All(tally))
    }

    /// Whether the last pass has settled its count, and the program has gone on to the next.
    pub(super) fn has_gone_ahead(&self) -> bool {
        self.driver.as_ref().is_some_and(|driver| !driver.made.is_empty())
    }

    /// Makes the passes of `search` at once, for `run_to` to find them made.
    pub(super) async fn go_ahead(&mut self, search: Search<'_>) -> Result<()> {
        let has_fixed_layout = self.driver.as_ref().is_some_and(|driver| driver.has_fixed_layout);
        let Some(plans) = search.plans(self.stopped()).filter(|_| has_fixed_layout) else { return Ok(()) };
        let arrivals = self.carry_out(&plans).await?;
        let counts: Vec<_> = arrivals.iter().map(|arrival| arrival.tally.count).collect();
        if let Some(driver) = &mut self.driver {
            driver.made = search.passes(&counts).into_iter().zip(arrivals).collect();
        }
        Ok(())
    }

    /// `None` unless gdb's Python can make the pass.
    async fn drive(&mut self, pass: Pass) -> Result<Option<Arrival>> {
        let Some(driver) = &mut self.driver else { return Ok(None) };
        if let Some((_, arrival)) = driver.made.pop_front().filter(|(made, _)| *made == pass) {
            return Ok(Some(arrival));
        }
        while let Some(plan) = pass.plan(self.stopped()) {
            if let Some(arrival) = self.carry_out(&[plan]).await?.pop() {
                return Ok(Some(arrival));
            }
        }
        Ok(None)
    }

    /// Gives no arrival if the program stands at the start of a run that lies elsewhere than the plans say.
    async fn carry_out(&mut self, plans: &[Plan]) -> Result<Vec<Arrival>> {
        self.driver.iter_mut().for_each(|driver| driver.made.clear());
        let is_at_start = self.leave_moment().await? && self.is_intact;
        let Some(driver) = &self.driver else { bail!("gdb's Python cannot move this program.") };
        let outcome = driver.run(plans, is_at_start, self.stopped(), self.deadline).await?;
        self.note_thread();
        self.is_intact = true;
        match outcome {
            Outcome::Arrived(arrivals) => Ok(arrivals),
            Outcome::Diverged => bail!(Unreachable::Diverged),
            Outcome::Moved(began) => {
                self.driver.iter_mut().for_each(|driver| driver.has_fixed_layout = false);
                self.stand_at_start(&began);
                Ok(Vec::new())
            }
        }
    }

    /// Gives whether that was the start.
    async fn leave_moment(&mut self) -> Result<bool> {
        let left = std::mem::replace(&mut self.now, Moment::Unnamed);
        if self.run.gdb.phase().is_running() {
            self.run.gdb.interrupt(&self.scope).await?;
        }
        Ok(left == Moment::Reached(Route::default()))
    }

    /// Makes the pass from here, with a round trip for each of its steps.
    async fn lead(&mut self, goal: &Route, census: Option<Census<'_>>) -> Result<Counted> {
        let ways: Vec<_> = [goal].into_iter().chain(census.map(|it| it.route)).collect();
        let Checkpoint { route: start, mut counters, mut tally, .. } = Box::pin(self.set_out(&ways)).await?;
        let route = goal.after(&start).unwrap_or_default();
        let counted = census.and_then(|it| it.route.after(&start)).unwrap_or_default();
        let cap = census.map_or(0, |it| it.cap);
        let counts_arrival = counted.ends_in_write() && !goal.ends_in_write();
        let pauses = census.is_none() && self.checkpoints.is_some();
        let takes_sights = self.seen.is_some();
        let mut seeker = Cursor::new(&route, Job::Goal { pauses });
        let mut counter = Cursor::new(&counted, Job::Count { cap, counts_arrival, takes_sights });
        self.stopped().assign(format!("{ARRIVED} = 0"));
        seeker.begin(self.stopped(), &mut counters).await?;
        counter.begin(self.stopped(), &mut counters).await?;
        while seeker.stages_left() > 0 {
            let began = Instant::now();
            let halt = self.go_on().await?.ok_or(Unreachable::Diverged)?;
            self.checkpoints.iter_mut().for_each(|it| it.ran += began.elapsed());
            let (fault, stopped) = (self.is_fault(&halt).then(|| self.address_of(&halt)), self.stopped());
            let progress = seeker.advance(stopped, &mut counters, fault).await?;
            let (left, done) = (seeker.stages_left(), goal.stages.len() - seeker.stages_left());
            if !matches!(progress, Progress::None) && left > 0 {
                counter.arm(stopped, &counters).await?;
            }
            counter.advance(stopped, &mut counters, fault).await?;
            if counter.stages_left() == 1 && counter.tally(stopped, &counters).await?.asked > cap {
                self.clean_up(counters).await?;
                self.take_sights().await?;
                return self.milestone_here().await.map(Counted::TooMany);
            }
            let here;
            (here, tally) = match progress {
                Progress::Stage(tally) => (goal.until(done, 0), tally),
                Progress::Pause(tally) => {
                    let before = goal.stages[done].count - route.stages[route.stages.len() - left].count;
                    (goal.until(done, before + tally.count), tally)
                }
                Progress::None | Progress::Rearmed => continue,
            };
            if pauses {
                self.offer_checkpoint(here, &counters, tally).await?;
            }
        }
        match counter.stages_left() {
            0 => {}
            1 => tally = counter.tally(self.stopped(), &counters).await?,
            _ => bail!(Unreachable::Diverged),
        }
        self.clean_up(counters).await?;
        self.check_arrival(goal).await?;
        if let Some(census) = census {
            self.remember_sights(census.route, tally.count).await?;
            tally.count -= u64::from(tally.count > 0 && self.is_faulting(goal, census.route).await?);
        }
        self.now = Moment::Reached(goal.clone());
        Ok(Counted::All(tally))
    }

    /// Puts the program at the latest moment that it can on all of `ways`, with the counters that they need.
    async fn set_out(&mut self, ways: &[&Route]) -> Result<Checkpoint> {
        let is_at_start = self.leave_moment().await?;
        let mut restored = self.restore_on(ways).await?;
        if restored.is_none() && !(is_at_start && self.is_intact) {
            Box::pin(self.restart()).await?;
            // A new process can take a checkpoint that the old one had moved too far from.
            restored = self.restore_on(ways).await?;
        }
        if !self.is_intact {
            Box::pin(self.restart()).await?;
        }
        self.stopped().read_as("c");
        let (is_restored, mut start) = (restored.is_some(), restored.unwrap_or_default());
        if !is_restored {
            self.offer_checkpoint(Route::default(), &start.counters, start.tally).await?;
        }
        (self.now, self.is_intact) = (Moment::Unnamed, false);
        for way in ways.iter().filter_map(|way| way.after(&start.route)) {
            for milestone in way.stages.iter().filter_map(Stage::milestone) {
                start.counters.install(self.stopped(), milestone).await?;
            }
        }
        if is_restored {
            self.stopped().settle().await?;
            self.stopped().ask(start.requeued_signal()).await?;
            self.arm_alarm().await?;
        }
        start.counters.connect(self.stopped()).await?;
        Ok(start)
    }

    async fn restore_on(&mut self, ways: &[&Route]) -> Result<Option<Checkpoint>> {
        let candidates: Vec<_> = self.checkpoints.iter().flat_map(|it| it.on(ways)).collect();
        let is_at_rest = match self.run.gdb.phase() {
            Phase::Stopped(halt) => !matches!(halt.reason, StopReason::Syscall { .. }),
            _ => false,
        };
        if candidates.is_empty() || !is_at_rest || !self.is_intact {
            return Ok(None);
        }
        self.delete_breakpoints().await?;
        let at = FrameId { thread: self.thread, level: 0 };
        let stopped =
            Stopped { gdb: &self.run.gdb, scope: &self.scope, cpu: self.cpu, at, shift: &self.shift };
        let Some(checkpoints) = &mut self.checkpoints else { return Ok(None) };
        for checkpoint in candidates {
            match checkpoints.restore(stopped, &checkpoint).await? {
                Restored::Done => return Ok(Some(checkpoint)),
                Restored::Refused => {}
                Restored::Broken => {
                    self.is_intact = false;
                    return Ok(None);
                }
            }
        }
        self.arm_alarm().await.map(|()| None)
    }

    async fn offer_checkpoint(&mut self, here: Route, counters: &Counters, tally: Tally) -> Result<()> {
        let at = FrameId { thread: self.thread, level: 0 };
        let stopped =
            Stopped { gdb: &self.run.gdb, scope: &self.scope, cpu: self.cpu, at, shift: &self.shift };
        match &mut self.checkpoints {
            Some(checkpoints) => checkpoints.offer(stopped, here, counters, tally).await,
            None => Ok(()),
        }
    }

    async fn clean_up(&mut self, counters: Counters) -> Result<()> {
        self.delete_breakpoints().await?;
        counters.remove(self.stopped()).await?;
        self.is_intact = true;
        self.stopped().read_as("auto");
        Ok(())
    }

    /// Fails if the present moment is not as it was when a run was last at `route`.
    pub(super) async fn check_arrival(&mut self, route: &Route) -> Result<()> {
        if let Some(seen) = &mut self.seen
            && let Some(likeness) = Likeness::of(&self.run.gdb, &self.scope).await?
        {
            seen.note(route, likeness.moved(|it| self.shift.back(it)))?;
        }
        Ok(())
    }

    async fn take_sights(&self) -> Result<Vec<Option<Likeness>>> {
        match self.seen {
            Some(_) => Ok(self.run.gdb.python(take_sights(), &self.scope).await?),
            None => Ok(Vec::new()),
        }
    }

    /// This run has come to a moment that is known, so its last firings are what a run that stops at one must find.
    async fn remember_sights(&mut self, counted: &Route, count: u64) -> Result<()> {
        let sights = self.take_sights().await?;
        for (sight, count) in sights.into_iter().rev().zip((1..=count).rev()) {
            if let (Some(seen), Some(sight)) = (&mut self.seen, sight) {
                seen.note(
                    &counted.until(counted.stages.len() - 1, count),
                    sight.moved(|it| self.shift.back(it)),
                )?;
            }
        }
        Ok(())
    }

    /// Whether the last firing was of the instruction that faults, which does not lie before its fault.
    async fn is_faulting(&self, goal: &Route, counted: &Route) -> Result<bool> {
        if !goal.ends_in_fault() {
            return Ok(false);
        }
        let registers = self.stopped().numbers(["$pc".into(), "$sp".into()]).await?;
        let [pc, sp] = registers.map(|it| self.shift.back(it.unwrap_or(0)));
        let is_this = |it: &Trigger| matches!(it, Trigger::Instruction { address, stack } if *address == pc && stack.contains(&sp));
        Ok(counted.last_triggers().iter().any(is_this))
    }

    async fn milestone_here(&self) -> Result<Option<Milestone>> {
        let stopped = self.stopped();
        let (maps, pc) = stopped
            .ask((Console("info proc mappings".into()), EvaluateNumber("$pc".into()).at(stopped.at)))
            .await?;
        milestone_at(stopped, &Maps::parse(&maps?), pc?).await
    }
}
