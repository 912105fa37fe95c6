//! Runs the program again and again, each time up to a chosen moment.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::counters::{Counters, milestone_at};
use super::cursor::{ARRIVED, Cursor, Job, Tally};
use super::moment::{Milestone, Moment, Route, Trigger, Unreachable};
use super::stopped::Stopped;
use crate::bus::Scope;
use crate::exec::Command;
use crate::gdb::code::ShowCpu;
use crate::gdb::mi::{
    Catch, Console, DeleteAllBreakpoints, EvaluateNumber, Exec, FrameId, InsertBreakpoint, ListThreadGroups,
    Location, Request, SetSetting, StopReason,
};
use crate::gdb::{Debugger, Halt, Move, Phase};
use crate::program::arch::Cpu;
use crate::program::maps::Maps;
use crate::program::shift::{Layout, Shift};
use crate::run::Run;
use crate::text::first_hex;

pub const FATAL_SIGNALS: [&str; 7] =
    ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS"];
/// Under gdb the program leads a session, so its end hangs up on its children. Under a shell it would not.
pub const KEEP_ORPHANS: &str = "handle SIGHUP nostop noprint nopass";

/// One step on the way from the program that is started to the process that matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Descent {
    /// Into the child of this fork of the process, counted from 1.
    Fork(u32),
    Exec,
}

/// What all runs have in common.
pub struct Course {
    pub lineage: Vec<Descent>,
    /// A function whose every call counts as a fault, although it raises no signal.
    pub alarm: Option<&'static str>,
    /// Without the debug info of installed libraries, a run starts several times as fast.
    pub needs_library_info: bool,
    pub deadline: Instant,
}

pub(super) enum Counted {
    All(Tally),
    /// The cap was reached, near this milestone if there is one.
    TooMany(Option<Milestone>),
}

/// What to count on the way to a moment.
pub(super) enum Census<'a> {
    Nothing,
    /// The firings of the route's last stage, up to a cap.
    Firings(&'a Route, u64),
    Passes(&'a Milestone),
}

pub struct Runs {
    pub run: Run,
    pub count: u32,
    pub(super) course: Course,
    cpu: &'static Cpu,
    pub(super) scope: Scope,
    pub(super) now: Moment,
    pub(super) thread: u32,
    pub(super) shift: Shift,
    /// Where each fault of the first run was.
    faults: Vec<u64>,
    alarm: Option<u32>,
    /// How much of the lineage lies behind, and how often the present process has forked.
    descended: usize,
    forks: u32,
    /// Those that were left running when a child was followed.
    parents: Vec<u32>,
}

pub fn is_fatal(reason: &StopReason) -> bool {
    reason.signal().is_some_and(|signal| FATAL_SIGNALS.contains(&signal))
}

impl Runs {
    /// Stands at the start of the first run.
    pub async fn start(run: Run, course: Course, scope: &Scope) -> Result<Self> {
        let mut lines = vec![
            "set backtrace past-main on".into(),
            "handle all nostop noprint pass".into(),
            "handle SIGINT nostop noprint pass".into(),
            format!("handle {} stop print", FATAL_SIGNALS[..5].join(" ")),
            "handle SIGSTOP stop print nopass".into(),
        ];
        lines.extend((!course.lineage.is_empty()).then(|| KEEP_ORPHANS.into()));
        lines.extend((!course.needs_library_info).then(|| "set debug-file-directory".into()));
        let (_, cpu) =
            run.gdb.batch((lines.into_iter().map(Console).collect::<Vec<_>>(), ShowCpu), scope).await?;
        let cpu = cpu?.context("backtrail knows nothing of this CPU's instructions.")?;
        let (now, scope, shift) = (Moment::Fault(0), scope.clone(), Shift::default());
        let (faults, parents) = (Vec::new(), Vec::new());
        let mut runs = Self {
            run,
            count: 0,
            course,
            cpu,
            scope,
            now,
            thread: 1,
            shift,
            faults,
            alarm: None,
            descended: 0,
            forks: 0,
            parents,
        };
        if let Err(error) = runs.restart().await {
            let failed = runs.run.explain(Err(error), &runs.scope).await;
            runs.close().await;
            return failed;
        }
        Ok(runs)
    }

    pub async fn close(mut self) {
        self.end_parents().await;
        self.run.close().await;
    }

    pub(super) fn stopped(&self) -> Stopped<'_> {
        let at = FrameId { thread: self.thread, level: 0 };
        Stopped { gdb: &self.run.gdb, scope: &self.scope, cpu: self.cpu, at, shift: &self.shift }
    }

    async fn end_parents(&mut self) {
        for parent in std::mem::take(&mut self.parents) {
            self.run.gdb.target().kill_tree(parent, false, &self.scope.lasting()).await;
        }
    }

    /// Starts the program, and stops it at the entry point of the one that matters, when its libraries are in place.
    async fn restart(&mut self) -> Result<()> {
        let (gdb, scope) = (self.run.gdb.clone(), self.scope.clone());
        self.end_parents().await;
        let execs_until =
            self.course.lineage.iter().rposition(|step| *step == Descent::Exec).map(|last| last + 1);
        if let Some(subject) = gdb.subject().filter(|_| execs_until.is_some() && self.count > 0) {
            // After an `exec`, gdb would start the new program, with the old one's arguments.
            Box::pin(gdb.load(&subject, &scope)).await?;
        }
        if self.count > 0 && !self.course.lineage.is_empty() && !gdb.is_native() {
            // With what is left of the parents, gdb 13 may never hear of the first stop. It keeps the selected one.
            let groups = gdb.request(ListThreadGroups, &scope).await?;
            let ended = groups.iter().filter(|group| group.pid.is_none());
            let removals: Vec<_> = ended.map(|it| Console(format!("remove-inferiors {}", it.id))).collect();
            gdb.batch(removals, &scope).await?;
        }
        (self.count, self.descended, self.forks) = (self.count + 1, 0, 0);
        // Our conditions are C, whatever the program is.
        let settings =
            [("language", "c"), ("follow-fork-mode", "parent")].map(|(it, to)| SetSetting(it, to.into()));
        let events = ["fork", "vfork", "exec"].into_iter().filter(|_| !self.course.lineage.is_empty());
        let catches: Vec<_> = events.map(|it| Catch(it.into())).collect();
        let (_, _, catches) = gdb.batch((DeleteAllBreakpoints, settings, catches), &scope).await?;
        catches.into_iter().try_for_each(|caught| caught.map(drop))?;
        gdb.exec(Exec::StartAtFirstInstruction, &scope).await?;
        self.wait().await?;
        while self.descended < execs_until.unwrap_or(0) {
            self.go_on().await?.ok_or(Unreachable::Diverged)?;
        }
        self.run_to_entry(&gdb).await?;
        self.now = Moment::Reached(Route::default());
        self.arm_alarm().await
    }

    pub(super) async fn arm_alarm(&mut self) -> Result<()> {
        let alarm = self.course.alarm.map(|function| InsertBreakpoint::new(Location::Spec(function.into())));
        self.alarm = self.stopped().ask(alarm).await?.and_then(Result::ok).map(|made| made.number);
        Ok(())
    }

    async fn run_to_entry(&mut self, gdb: &Debugger) -> Result<()> {
        let at = self.stopped().at;
        let questions =
            (Console("info auxv".into()), ["$pc", "$sp"].map(|it| EvaluateNumber(it.into()).at(at)));
        let (auxv, [pc, sp]) = gdb.batch(questions, &self.scope).await?;
        let auxv = auxv?;
        let value = |name| auxv.lines().find(|line| line.contains(name)).and_then(first_hex);
        let entry = value("AT_ENTRY").context("The target does not tell the program's entry point.")?;
        if self.count == 1 || sp.ok() != Some(self.shift.later.stack) {
            let read = Command::program(["cat", &format!("/proc/{}/stat", gdb.pid().unwrap_or(0))]).quiet();
            let stat = gdb.target().run(read, &self.scope).await?;
            self.shift.later =
                Layout::parse(&stat.stdout_text(), value("AT_BASE").unwrap_or(0)).unwrap_or_default();
            self.shift.first = if self.count == 1 { self.shift.later } else { self.shift.first };
        }
        if pc.ok() != Some(entry) {
            gdb.request(InsertBreakpoint::temporary(Location::Address(entry)), &self.scope).await?;
            self.go_on().await?.ok_or(Unreachable::Diverged)?;
        }
        Ok(())
    }

    async fn wait(&mut self) -> Result<Option<Arc<Halt>>> {
        let left = self.course.deadline.saturating_duration_since(Instant::now());
        match self.run.gdb.wait(left, &self.scope).await? {
            Phase::Stopped(halt) if !left.is_zero() => {
                self.thread = halt.thread.unwrap_or(1);
                Ok(Some(halt))
            }
            Phase::Running | Phase::Stopped(_) => bail!(Unreachable::OutOfTime),
            _ => Ok(None),
        }
    }

    /// Gives the next stop, or `None` at the program's end.
    pub(super) async fn go_on(&mut self) -> Result<Option<Arc<Halt>>> {
        let gdb = self.run.gdb.clone();
        gdb.resume(Move::Continue, &self.scope).await?;
        let halt = self.wait().await?;
        match halt.as_ref().map(|halt| &halt.reason) {
            Some(StopReason::Fork { .. } | StopReason::Vfork { .. }) => {
                self.forks += 1;
                let is_the_one = self.course.lineage.get(self.descended) == Some(&Descent::Fork(self.forks));
                if is_the_one {
                    self.parents.extend(gdb.pid());
                    (self.descended, self.forks) = (self.descended + 1, 0);
                }
                let side = if is_the_one { "child" } else { "parent" };
                gdb.request(SetSetting("follow-fork-mode", side.into()), &self.scope).await?;
            }
            Some(StopReason::Exec { .. }) => (self.descended, self.forks) = (self.descended + 1, 0),
            _ => {}
        }
        Ok(halt)
    }

    pub(super) fn is_fault(&self, halt: &Halt) -> bool {
        is_fatal(&halt.reason)
            || matches!(halt.reason, StopReason::Breakpoint { number, .. } if Some(number) == self.alarm)
    }

    /// In the first run, goes on to the next fault. Gives its stop, or `None` at the program's end.
    pub async fn next_fault(&mut self) -> Result<Option<Arc<Halt>>> {
        while let Some(halt) = self.go_on().await? {
            if self.is_fault(&halt) {
                self.faults.push(halt.frame.as_ref().map_or(0, |frame| frame.address));
                self.now = Moment::Fault(self.faults.len() as u32);
                self.stopped().ask(SetSetting("language", "auto".into())).await??;
                return Ok(Some(halt));
            }
        }
        Ok(None)
    }

    /// In the first run, goes on to arrival number `count` at `address`, which must be the next.
    pub async fn next_arrival(&mut self, address: u64, count: u64) -> Result<bool> {
        let point =
            self.stopped().ask(InsertBreakpoint::temporary(Location::Address(address))).await??.number;
        while let Some(halt) = self.go_on().await? {
            if matches!(halt.reason, StopReason::Breakpoint { number, .. } if number == point) {
                self.now = Moment::Reached(Route::default().then(&[Trigger::instruction(address)], count));
                return self.stopped().ask(SetSetting("language", "auto".into())).await.map(|_| true);
            }
        }
        Ok(false)
    }

    /// In the first run, goes on to the `write` that holds byte `offset` of standard output. Gives that byte's address.
    pub async fn next_output(&mut self, offset: u64) -> Result<Option<u64>> {
        let [file, buffer, length, ..] = self.cpu.arguments else { return Ok(None) };
        let test = format!(
            "(int)${file} == 1 && (++$backtrail_writes, ($backtrail_bytes += ${length}) > {offset:#x})"
        );
        let point = InsertBreakpoint {
            condition: Some(test),
            ..InsertBreakpoint::new(Location::Spec("*write".into()))
        };
        self.stopped().number("$backtrail_writes = 0, $backtrail_bytes = 0L".into()).await?;
        let Ok(point) = self.stopped().ask(point).await? else { return Ok(None) };
        while let Some(halt) = self.go_on().await? {
            if matches!(halt.reason, StopReason::Breakpoint { number, .. } if number == point.number) {
                let byte = format!("${buffer} + ${length} - ($backtrail_bytes - {offset:#x})");
                let [count, address] = self.stopped().numbers(["$backtrail_writes".into(), byte]).await?;
                let write = Trigger::Call { function: "write", argument: Some(1) };
                self.now = Moment::Reached(Route::default().then(&[write], count.unwrap_or(1)));
                return self.stopped().ask(SetSetting("language", "auto".into())).await.map(|_| address);
            }
        }
        Ok(None)
    }

    /// Runs from the start to `goal`. With no census, the tally is that of the goal's own last stage.
    pub(super) async fn run_to(&mut self, goal: &Moment, census: Census<'_>) -> Result<Counted> {
        Box::pin(self.restart()).await?;
        let nowhere = Route::default();
        let route = if let Moment::Reached(route) = goal { route } else { &nowhere };
        let (counted, cap) =
            if let Census::Firings(route, cap) = census { (route, cap) } else { (&nowhere, 0) };
        let counts_arrival = counted.ends_in_write() && !route.ends_in_write();
        let (mut seeker, mut counter) =
            (Cursor::new(route, Job::Goal), Cursor::new(counted, Job::Count { cap, counts_arrival }));
        let mut counters = Counters::default();
        let surveyed = if let Census::Passes(milestone) = census { Some(milestone) } else { None };
        let skips = [&route.skip, &counted.skip].into_iter().flatten().map(|(milestone, _)| milestone);
        for milestone in skips.chain(surveyed).collect::<Vec<_>>() {
            counters.install(self.stopped(), milestone).await?;
        }
        self.stopped().number(format!("{ARRIVED} = 0")).await?;
        seeker.begin(self.stopped(), &mut counters).await?;
        counter.begin(self.stopped(), &mut counters).await?;
        let mut faults = 0;
        while if let Moment::Fault(number) = goal { faults < *number } else { seeker.stages_left() > 0 } {
            let halt = self.go_on().await?.ok_or(Unreachable::Diverged)?;
            faults += u32::from(self.is_fault(&halt));
            let stopped = self.stopped();
            if seeker.advance(stopped, &mut counters).await? && seeker.stages_left() > 0 {
                counter.arm(stopped, &counters).await?;
            }
            counter.advance(stopped, &mut counters).await?;
            if cap > 0 && counter.stages_left() == 1 && counter.tally(stopped).await?.asked > cap {
                counters.remove(stopped).await?;
                return self.milestone_here().await.map(Counted::TooMany);
            }
        }
        let stopped = self.stopped();
        let mut tally = match (surveyed, counter.stages_left()) {
            (Some(milestone), _) => {
                Tally { count: counters.passes(stopped, milestone).await?, ..Tally::default() }
            }
            (None, 0) => seeker.tally(stopped).await?,
            (None, 1) => counter.tally(stopped).await?,
            (None, _) => bail!(Unreachable::Diverged),
        };
        stopped.ask((SetSetting("language", "auto".into()), DeleteAllBreakpoints)).await?.1?;
        counters.remove(stopped).await?;
        if let Moment::Fault(number) = goal {
            let [pc, sp] = stopped
                .numbers(["$pc".into(), "$sp".into()])
                .await?
                .map(|it| self.shift.back(it.unwrap_or(0)));
            if self.faults.get(*number as usize - 1) != Some(&pc) {
                bail!(Unreachable::Diverged);
            }
            // The instruction that faults does not lie before its fault.
            let is_this = |it: &Trigger| matches!(it, Trigger::Instruction { address, stack } if *address == pc && stack.contains(&sp));
            let triggers = counted.stages.last().map_or(&[][..], |stage| &stage.triggers);
            tally.count = tally.count.saturating_sub(triggers.iter().any(is_this).into());
        }
        self.now = goal.clone();
        Ok(Counted::All(tally))
    }

    async fn milestone_here(&self) -> Result<Option<Milestone>> {
        let stopped = self.stopped();
        let (maps, pc) = stopped
            .ask((Console("info proc mappings".into()), EvaluateNumber("$pc".into()).at(stopped.at)))
            .await?;
        milestone_at(stopped, &Maps::parse(&maps?), pc?).await
    }
}
