//! Starts the program again and again, and follows it into the process that matters.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::checkpoints::Checkpoints;
use super::course::{Course, Descent};
use super::driver::{Began, Driver, FATAL_SIGNALS, Lookout};
use super::likeness::{LIKENESS, Seen};
use super::moment::{Moment, Route, Trigger, Unreachable};
use super::pins;
use super::stopped::Stopped;
use crate::bus::Scope;
use crate::exec::Command;

use crate::gdb::mi::{
    Catch, Console, DeleteAllBreakpoints, DeleteBreakpoint, EvaluateNumber, Exec, FrameId, InsertBreakpoint,
    ListThreadGroups, Location, Request, SetSetting, StopReason,
};
use crate::gdb::{Debugger, Halt, Move, Phase};
use crate::program::arch::Cpu;
use crate::program::shift::{Layout, Shift};
use crate::run::{Run, Runner};
use crate::text::first_hex;

/// Under gdb the program leads a session, so its end hangs up on its children. Under a shell it would not.
pub const KEEP_ORPHANS: &str = "handle SIGHUP nostop noprint nopass";
const CHECKPOINTS_CPU: &str = "i386:x86-64";

pub enum Purpose {
    Search(Lookout),
    /// A person is to stand at its moments, so each arrival is checked, and checkpoints are saved. `written` are the
    /// files that the run changes, if they are known.
    Visit {
        written: Option<Vec<String>>,
    },
}

pub struct Runs {
    pub run: Run,
    count: u32,
    pub course: Arc<Course>,
    pub(super) deadline: Instant,
    pub(super) cpu: &'static Cpu,
    pub(super) scope: Scope,
    pub(super) now: Moment,
    pub(super) thread: u32,
    pub(super) shift: Shift,
    /// With it, each arrival is held against what was seen there before.
    pub(super) seen: Option<Seen>,
    pub(super) checkpoints: Option<Checkpoints>,
    /// Without it, each step of a pass takes a round trip.
    pub(super) driver: Option<Driver>,
    /// The process has its own code, with no counter left in it.
    pub(super) is_intact: bool,
    kept: Vec<u32>,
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

async fn set_up(gdb: &Debugger, course: &Course, is_visit: bool, scope: &Scope) -> Result<&'static Cpu> {
    let mut lines = vec![
        "set backtrace past-main on".into(),
        "handle all nostop noprint pass".into(),
        "handle SIGINT nostop noprint pass".into(),
        format!("handle {} stop print", FATAL_SIGNALS[..5].join(" ")),
        "handle SIGSTOP stop print nopass".into(),
    ];
    lines.extend((!course.lineage.is_empty()).then(|| KEEP_ORPHANS.into()));
    lines.extend((!course.needs_library_info).then(|| "set debug-file-directory".into()));
    gdb.tell(lines.into_iter().map(Console).collect::<Vec<_>>());
    if is_visit {
        gdb.install(&LIKENESS, scope).await?;
    }
    if is_visit || !course.readings.is_empty() {
        pins::pin(gdb, Some(&course.readings), scope).await?;
    }
    gdb.cpu().context("backtrail knows nothing of this CPU's instructions.")
}

impl Runs {
    /// Stands at the start of a contained run.
    #[crate::boxed]
    pub async fn start(
        runner: &Runner,
        course: Arc<Course>,
        purpose: Purpose,
        deadline: Instant,
        scope: &Scope,
    ) -> Result<Self> {
        let run = Box::pin(course.startup.debug_again(runner, scope)).await?;
        let is_visit = matches!(purpose, Purpose::Visit { .. });
        let cpu = match set_up(&run.gdb, &course, is_visit, scope).await {
            Ok(cpu) => cpu,
            Err(error) => {
                run.close().await;
                return Err(error);
            }
        };
        // A child's parents have moved on, and only one CPU's registers can be put back.
        let can_restore = run.gdb.is_native()
            && cpu.gdb_name == CHECKPOINTS_CPU
            && course.lineage.iter().all(|step| *step == Descent::Exec);
        let driver = match &purpose {
            Purpose::Search(lookout) if run.gdb.is_native() && course.lineage.is_empty() => {
                Some(Driver::new(course.alarm, lookout.clone()))
            }
            _ => None,
        };
        let mut runs = Self {
            driver,
            run,
            count: 0,
            course,
            deadline,
            cpu,
            scope: scope.clone(),
            now: Moment::Unnamed,
            thread: 1,
            shift: Shift::default(),
            seen: is_visit.then(Seen::default),
            checkpoints: match purpose {
                Purpose::Visit { written } if can_restore => Some(Checkpoints::new(written)),
                _ => None,
            },
            is_intact: false,
            kept: Vec::new(),
            faults: Vec::new(),
            alarm: None,
            descended: 0,
            forks: 0,
            parents: Vec::new(),
        };
        if let Err(error) = runs.restart().await {
            let failed = runs.run.explain(Err(error), &runs.scope).await;
            runs.close().await;
            return failed;
        }
        Ok(runs)
    }

    /// What follows is another piece of work.
    pub fn renew(&mut self, deadline: Instant, scope: &Scope) {
        (self.deadline, self.scope) = (deadline, scope.clone());
    }

    /// No move deletes these breakpoints. They must be disabled meanwhile.
    pub fn keep(&mut self, breakpoints: Vec<u32>) {
        self.kept = breakpoints;
    }

    /// To be called after the program was moved, or its registers were set, by anyone else.
    pub fn lose_track(&mut self) {
        self.now = Moment::Unnamed;
    }

    /// Has gdb stop anew if the program counter was set, so that the program can be moved by hand. A fault keeps its signal.
    pub async fn settle(&self) -> Result<()> {
        let Phase::Stopped(halt) = self.run.gdb.phase() else { return Ok(()) };
        let is_as_stopped =
            self.stopped().number("$pc".into()).await? == halt.frame.as_ref().map(|it| it.address);
        match is_as_stopped || self.now.route().is_ok_and(Route::ends_in_fault) {
            true => Ok(()),
            false => self.stopped().settle().await,
        }
    }

    pub(super) async fn delete_breakpoints(&self) -> Result<()> {
        let ours = self.run.gdb.breakpoints().into_iter().filter(|it| !self.kept.contains(&it.number));
        match self.kept.is_empty() {
            true => Ok(self.stopped().ask(DeleteAllBreakpoints).await??),
            false => {
                self.stopped().ask(Vec::from_iter(ours.map(|it| DeleteBreakpoint(it.number)))).await.map(drop)
            }
        }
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
    pub(super) async fn restart(&mut self) -> Result<()> {
        if let Some(driver) = &self.driver
            && let Some(began) = driver.start(self.stopped(), self.deadline).await?
        {
            self.stand_at_start(&began);
            return Ok(());
        }
        self.driver = None;
        Box::pin(self.restart_in_steps()).await
    }

    /// The driver has left the program at its entry point, with the alarm as its only breakpoint.
    pub(super) fn stand_at_start(&mut self, began: &Began) {
        self.take_layout(began.layout());
        self.note_thread();
        self.alarm = began.alarm;
        (self.now, self.is_intact) = (Moment::Reached(Route::default()), true);
    }

    fn take_layout(&mut self, layout: Layout) {
        self.shift = Shift { first: *self.course.layout.get_or_init(|| layout), later: layout };
    }

    pub(super) fn note_thread(&mut self) {
        if let Phase::Stopped(halt) = self.run.gdb.phase() {
            self.thread = halt.thread.unwrap_or(1);
        }
    }

    async fn restart_in_steps(&mut self) -> Result<()> {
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
        let deletion = self.kept.is_empty().then_some(DeleteAllBreakpoints);
        if deletion.is_none() {
            self.delete_breakpoints().await?;
        }
        let (_, _, catches) = gdb.batch((deletion, settings, catches), &scope).await?;
        catches.into_iter().try_for_each(|caught| caught.map(drop))?;
        gdb.exec(Exec::StartAtFirstInstruction, &scope).await?;
        self.wait().await?;
        while self.descended < execs_until.unwrap_or(0) {
            self.go_on().await?.ok_or(Unreachable::Diverged)?;
        }
        self.run_to_entry(&gdb).await?;
        (self.now, self.is_intact) = (Moment::Reached(Route::default()), true);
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
            self.take_layout(
                Layout::parse(&stat.stdout_text(), value("AT_BASE").unwrap_or(0)).unwrap_or_default(),
            );
        }
        if pc.ok() != Some(entry) {
            gdb.request(InsertBreakpoint::temporary(Location::Address(entry)), &self.scope).await?;
            self.go_on().await?.ok_or(Unreachable::Diverged)?;
        }
        Ok(())
    }

    async fn wait(&mut self) -> Result<Option<Arc<Halt>>> {
        let left = self.deadline.saturating_duration_since(Instant::now());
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

    pub(super) fn address_of(&self, halt: &Halt) -> u64 {
        self.shift.back(halt.frame.as_ref().map_or(0, |frame| frame.address))
    }

    pub(super) fn is_fault(&self, halt: &Halt) -> bool {
        is_fatal(&halt.reason)
            || matches!(halt.reason, StopReason::Breakpoint { number, .. } if Some(number) == self.alarm)
    }

    /// In the first run, goes on to the next fault. Gives its stop, or `None` at the program's end.
    pub async fn next_fault(&mut self) -> Result<Option<Arc<Halt>>> {
        while let Some(halt) = self.go_on().await? {
            if self.is_fault(&halt) {
                let address = self.address_of(&halt);
                self.faults.push(address);
                let count = self.faults.iter().filter(|&&it| it == address).count() as u64;
                self.now = Moment::Reached(
                    Route::default().then(&[Trigger::Fault { address: Some(address) }], count),
                );
                self.stopped().read_as("auto");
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
                self.stopped().read_as("auto");
                return Ok(true);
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
                self.stopped().read_as("auto");
                return Ok(address);
            }
        }
        Ok(None)
    }
}
