//! Goes back in time by running the program again in a private gdb: once to count, and once to stop at the last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::cursor::{Cursor, Stage};
use super::{Rerun, Trigger, Written, stopped_thread};
use crate::bus::Scope;
use crate::gdb::{Move, Phase};
use crate::parse::fault::first_hex;
use crate::parse::fault::kernel::Layout;
use crate::run::{Run, Runner};
use crate::triage::probe::{At, Probe, console, word_at};
use crate::triage::scene::Scene;
use crate::triage::watch::{KEEP_ORPHANS, is_at_fault};

#[derive(Debug, thiserror::Error)]
#[error(
    "A later run took another course, so the trail ends here. Threads, time or chance may steer this program."
)]
pub struct Diverged;

pub struct Replay {
    pub probe: Arc<Probe>,
    pub run: Run,
    pub runs: u32,
    /// A Rust panic counts as a fault, although it raises no signal.
    pub stops_at_panics: bool,
    budget: Duration,
    deadline: Instant,
    /// The moment that the program is stopped at. With no stages, it is fault number `faults`.
    pub(super) now: Vec<Stage>,
    faults: u32,
    /// The function and the line of that fault.
    fault_place: Option<(String, Option<u32>)>,
    lineage: Vec<u32>,
    /// By the process that is being followed.
    forks_seen: u32,
    /// Those that were left running when a child was followed.
    parents: Vec<u32>,
    /// Stages hold the first run's addresses.
    first: Option<Layout>,
    before_move: Layout,
    layout: Layout,
    argument: &'static str,
}

#[derive(Default)]
pub struct Bookmark {
    pub moment: Vec<Stage>,
    pub layout: Layout,
}

struct Tally {
    count: u64,
    new: Option<u64>,
}

impl Replay {
    /// `like` is a stop of the first run, in the process with this `lineage`.
    pub async fn open(
        runner: &Runner,
        rerun: &Rerun,
        like: Option<&Scene>,
        lineage: &[u32],
        budget: Duration,
        scope: &Scope,
    ) -> Result<Self> {
        let run = runner.debug_again(&rerun.loaded, scope).await?;
        let gdb = run.gdb.clone();
        rerun.apply(&gdb, scope).await?;
        let probe = Arc::new(Probe::new(gdb, scope).await?);
        probe.ask("-gdb-set backtrace past-main on").await?;
        probe.ask(console("handle all nostop noprint")).await?;
        probe
            .ask(console(&format!("handle {} stop print", crate::triage::signal::FATAL[..5].join(" "))))
            .await?;
        probe.ask(console("handle SIGSTOP stop print nopass")).await?;
        // Reading the C library's debug info again would take most of each run's time.
        if like.is_none_or(|scene| scene.own().is_none_or(|own| !scene.is_in_system_library(own))) {
            probe.ask(console("set debug-file-directory")).await?;
        }
        Ok(Self {
            probe,
            run,
            runs: 0,
            stops_at_panics: false,
            budget,
            deadline: Instant::now() + budget,
            now: Vec::new(),
            faults: 0,
            fault_place: None,
            lineage: lineage.into(),
            forks_seen: 0,
            parents: Vec::new(),
            first: None,
            before_move: Layout::default(),
            layout: Layout::default(),
            argument: like.map_or("$rdi", Scene::first_argument),
        })
    }

    pub async fn close(mut self) {
        self.end_parents().await;
        self.run.close().await;
    }

    async fn end_parents(&mut self) {
        for parent in std::mem::take(&mut self.parents) {
            let scope = self.probe.scope.lasting();
            self.probe.gdb.target().kill_tree(parent, false, &scope).await;
        }
    }

    /// Starts the program and stops it at its entry point, when its libraries are in place.
    pub(super) async fn restart(&mut self) -> Result<()> {
        self.end_parents().await;
        let probe = self.probe.clone();
        (self.runs, self.forks_seen) = (self.runs + 1, 0);
        // Our conditions are C, whatever the program is.
        probe
            .ask_all(
                &["-break-delete", "-gdb-set language c", "-gdb-set follow-fork-mode parent"].map(Into::into),
            )
            .await?;
        probe.gdb.resume_with(&console("starti &"), "starti", &probe.scope).await?;
        self.wait().await?;
        let auxv = probe.ask(console("info auxv")).await?;
        let entry = auxv.str().lines().find(|line| line.contains("AT_ENTRY")).and_then(first_hex);
        let at = At { thread: stopped_thread(&probe.gdb)?, level: 0 };
        let entry = entry.context("The target does not tell the program's entry point.")?;
        if probe.number(at, "$pc").await? != Some(entry) {
            probe.ask(format!("-break-insert -t *{entry:#x}")).await?;
            self.go_on().await?;
        }
        let stat =
            probe.shell(r#"cat "/proc/$1/stat""#, &[&probe.gdb.pid().unwrap_or(0).to_string()]).await?;
        self.layout = Layout::parse(&stat).unwrap_or_default();
        self.first.get_or_insert(self.layout);
        if self.stops_at_panics {
            probe.ask("-break-insert rust_panic").await?;
        }
        if !self.lineage.is_empty() {
            probe.ask_all(&[console("catch fork"), console("catch vfork"), console(KEEP_ORPHANS)]).await?;
        }
        Ok(())
    }

    async fn wait(&self) -> Result<Phase> {
        let Probe { gdb, scope, .. } = &*self.probe;
        let phase = gdb.wait(self.deadline.saturating_duration_since(Instant::now()), scope).await?;
        if phase.is_running() {
            bail!(
                "The reruns used up their {} s, so the trail ends here. triage with origin and a longer time-out allows more.",
                self.budget.as_secs()
            );
        }
        Ok(phase)
    }

    /// Gives the thread that stopped, or `None` at the program's end.
    pub(super) async fn go_on(&mut self) -> Result<Option<At>> {
        self.probe.gdb.resume(Move::Continue, &self.probe.scope).await?;
        let Phase::Stopped(halt) = self.wait().await? else { return Ok(None) };
        if halt.stop.reason.ends_with("fork") {
            self.forks_seen += 1;
            let is_the_one = self.lineage.get(self.parents.len()) == Some(&self.forks_seen);
            if is_the_one {
                self.parents.extend(self.probe.gdb.pid());
                self.forks_seen = 0;
            }
            self.probe
                .ask(format!("-gdb-set follow-fork-mode {}", if is_the_one { "child" } else { "parent" }))
                .await?;
        }
        Ok(Some(At { thread: halt.stop.thread.unwrap_or(1), level: 0 }))
    }

    fn place(&self) -> Option<(String, Option<u32>)> {
        let Phase::Stopped(halt) = self.probe.gdb.phase() else { return None };
        halt.stop.frame.as_ref().map(|frame| (frame.function.clone(), frame.line))
    }

    fn is_at_fault(&self) -> bool {
        let is_panic = |(function, _): (String, _)| function.ends_with("rust_panic");
        is_at_fault(&self.probe.gdb.phase()) || self.stops_at_panics && self.place().is_some_and(is_panic)
    }

    /// Runs on to the next fault, which becomes the present moment. A panic has no signal.
    pub async fn next_fault(&mut self) -> Result<Option<(Option<String>, Scene)>> {
        if self.runs == 0 {
            self.restart().await?;
        }
        while let Some(at) = self.go_on().await? {
            let phase = self.probe.gdb.phase();
            if let (true, Phase::Stopped(halt)) = (self.is_at_fault(), &phase) {
                (self.faults, self.fault_place) = (self.faults + 1, self.place());
                self.probe.ask("-gdb-set language auto").await?;
                return Ok(Some((halt.stop.signal.clone(), Scene::take(&self.probe, at.thread).await?)));
            }
        }
        Ok(None)
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark { moment: self.now.clone(), layout: self.layout }
    }

    pub fn carry(&self, address: u64) -> u64 {
        self.before_move.translate(address, &self.layout)
    }

    pub(super) fn in_first_run(&self, address: u64) -> u64 {
        self.layout.translate(address, &self.first.unwrap_or_default())
    }

    fn normalised(&self, trigger: Trigger) -> Trigger {
        let first = |address| self.in_first_run(address);
        match trigger {
            Trigger::Write { address, size } => Trigger::Write { address: first(address), size },
            Trigger::Instruction { address } => Trigger::Instruction { address: first(address) },
            Trigger::Entry { address, sp } => Trigger::Entry { address: first(address), sp: first(sp) },
            Trigger::Release { function, pointer } => {
                Trigger::Release { function, pointer: pointer.map(first) }
            }
            other => other,
        }
    }

    /// Runs from the start to the moment `goal`. Gives the tally of the last stage of `counted`, or else of `goal`.
    pub(super) async fn run_to(
        &mut self,
        goal: &[Stage],
        counted: &[Stage],
    ) -> Result<(At, [Option<u64>; 2], u64)> {
        Box::pin(self.restart()).await?;
        let probe = self.probe.clone();
        let layouts = (self.first.unwrap_or_default(), self.layout);
        let mut seeker = Cursor::new(goal, "$backtrail_goal", layouts, self.argument);
        let mut counter = Cursor::new(counted, "$backtrail_seen", layouts, self.argument);
        let start = At { thread: stopped_thread(&probe.gdb)?, level: 0 };
        seeker.begin_stage(&probe, start).await?;
        counter.begin_stage(&probe, start).await?;
        let mut faults = 0;
        loop {
            let at = self.go_on().await?.ok_or(Diverged)?;
            seeker.advance(&probe, at).await?;
            counter.advance(&probe, at).await?;
            faults += u32::from(self.is_at_fault());
            let has_arrived = if goal.is_empty() { faults == self.faults } else { seeker.stages_left() == 0 };
            if !has_arrived {
                continue;
            }
            if (goal.is_empty() && self.place() != self.fault_place) || counter.stages_left() > 1 {
                bail!(Diverged);
            }
            let (count, old, new) =
                if counted.is_empty() { &seeker } else { &counter }.tally(&probe, at).await?;
            probe.ask_all(&["-break-delete".into(), "-gdb-set language auto".into()]).await?;
            return Ok((at, [old, new], count));
        }
    }

    /// How often `triggers` fire between the moment `after` and the present one.
    async fn count(&mut self, after: &[Stage], triggers: &[Trigger]) -> Result<Tally> {
        let counted = [after, &[Stage { triggers: triggers.to_vec(), count: 0 }]].concat();
        let (_, [_, new], count) = self.run_to(&self.now.clone(), &counted).await?;
        Ok(Tally { count, new })
    }

    /// The moment before the present one, if that is itself a firing of `triggers`.
    fn one_earlier(&self, triggers: &[Trigger]) -> Option<Vec<Stage>> {
        let (last, before) = self.now.split_last().filter(|(last, _)| last.triggers == triggers)?;
        Some([before, &[Stage { count: last.count - 1, ..last.clone() }]].concat())
    }

    pub(super) async fn go_to(&mut self, moment: Vec<Stage>) -> Result<(At, [Option<u64>; 2])> {
        let (at, values, _) = self.run_to(&moment, &[]).await?;
        self.now = moment;
        Ok((at, values))
    }

    pub(super) async fn back_to(&mut self, triggers: Vec<Trigger>) -> Result<Option<u32>> {
        self.before_move = self.layout;
        let triggers: Vec<_> = triggers.into_iter().map(|trigger| self.normalised(trigger)).collect();
        let moment = match self.one_earlier(&triggers) {
            Some(moment) => moment,
            None => {
                // The call that the program is stopped in is counted too, and is not before itself.
                let is_call = |trigger: &Trigger| matches!(trigger, Trigger::Release { .. });
                let is_among =
                    self.now.last().is_some_and(|last| last.triggers.iter().chain(&triggers).all(is_call));
                vec![Stage {
                    count: self.count(&[], &triggers).await?.count.saturating_sub(is_among.into()),
                    triggers,
                }]
            }
        };
        if moment.last().is_none_or(|last| last.count == 0) {
            return Ok(None);
        }
        Ok(Some(self.go_to(moment).await?.0.thread))
    }

    pub(super) async fn back_to_write(
        &mut self,
        address: u64,
        size: u64,
        bits: u64,
        entry: Option<Trigger>,
    ) -> Result<Written> {
        self.before_move = self.layout;
        let triggers = vec![self.normalised(Trigger::Write { address, size })];
        let moment = match self.one_earlier(&triggers) {
            Some(moment) => moment,
            None => {
                // Every function uses the same stack, so only the owner's present call is searched.
                let mut moment = Vec::new();
                if let Some(entry) = entry.map(|entry| vec![self.normalised(entry)]) {
                    let count = self.count(&[], &entry).await?.count;
                    moment.extend((count > 0).then_some(Stage { triggers: entry, count }));
                }
                let Tally { count, new } = self.count(&moment, &triggers).await?;
                let at = At { thread: stopped_thread(&self.probe.gdb)?, level: 0 };
                let found = self.probe.word(at, self.carry(address), size).await?;
                if found != new {
                    // The debug registers do not see what the kernel writes.
                    moment.extend((count > 0).then_some(Stage { triggers, count }));
                    let address = self.in_first_run(self.carry(address));
                    moment.push(Stage {
                        triggers: vec![Trigger::Kernel { address, size, bits: found.unwrap_or(bits) }],
                        count: 1,
                    });
                    return self.go_to(moment).await.map(|_| Written::ByKernel);
                }
                moment.push(Stage { triggers, count });
                moment
            }
        };
        if moment.last().is_none_or(|last| last.count == 0) {
            return Ok(Written::Never { since_entry: moment.len() > 1 });
        }
        let (at, [old, new]) = self.go_to(moment).await?;
        let new = new.ok_or(Diverged)?;
        // Where addresses move between runs, so does anything that is made from one.
        if new != bits && self.before_move == self.layout && !is_random(bits, new) {
            bail!(Diverged);
        }
        self.undo_write(at, &word_at(self.carry(address), size), old).await?;
        Ok(Written::ByProgram { old, new })
    }

    /// Goes to write number `count` since the last `entry`. `None` when there was no such entry.
    pub(super) async fn go_to_nth_write(
        &mut self,
        address: u64,
        entry: Trigger,
        count: u64,
    ) -> Result<Option<Written>> {
        self.before_move = self.layout;
        let (entry, write) =
            (vec![self.normalised(entry)], vec![self.normalised(Trigger::Write { address, size: 8 })]);
        let entries = self.count(&[], &entry).await?.count;
        if entries == 0 {
            return Ok(None);
        }
        let (at, [old, new]) = self
            .go_to(vec![Stage { triggers: entry, count: entries }, Stage { triggers: write, count }])
            .await?;
        self.undo_write(at, &word_at(self.carry(address), 8), old).await?;
        Ok(new.map(|new| Written::ByProgram { old, new }))
    }

    /// A watchpoint stops after the instruction, which may be on the next line or outside an inlined function. This
    /// run goes no further, so it can be set back to just before.
    async fn undo_write(&self, at: At, word: &str, old: Option<u64>) -> Result<()> {
        let probe = &self.probe;
        let scene = Scene::take(probe, at.thread).await?;
        let is_repeating = scene
            .instruction(probe)
            .await?
            .is_some_and(|it| it.operands.iter().any(|it| it.starts_with("%es:")));
        let mut changes: Vec<_> = old.map(|old| format!("{word} = {old:#x}")).into_iter().collect();
        match scene.code_before(probe, 0).await?.pop() {
            Some(store) if store.is("push") => {
                changes.extend([format!("$pc = {:#x}", store.address), "$sp += 8".into()])
            }
            Some(store) if !is_repeating => changes.push(format!("$pc = {:#x}", store.address)),
            None if !scene.is_x86 => changes.push("$pc = (char*)$pc - 2".into()),
            _ => {}
        }
        probe.ask_all(&changes.iter().map(|change| at.evaluate_c(change)).collect::<Vec<_>>()).await.map(drop)
    }
}

/// A stack canary, a cache key and a pointer that is mangled with either are new in every run.
fn is_random(expected: u64, found: u64) -> bool {
    expected >> 48 != 0 && found >> 48 != 0
}
