//! Lets a program run until it faults, ends or overstays.

mod set_up;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::debuggee::Debuggee;
use super::family::{Family, process_of};
use super::notes::Notes;
use super::overstay::{Allowance, Patience};
use super::signal::{self, SignalInfo};
use super::stall::Busy;
use super::symptom::{Failure, Health, Note, Symptom};
use super::{abort, gaps, hang, sanitizer};
use crate::gdb::mi::{Command, Console, Exit, ListThreadGroups, SetSetting, StopReason, ThreadInfo};
use crate::gdb::{Halt, Hold, Move, PASSING_SETTING, Phase};
use crate::run::timeline::{KEEP_ORPHANS, is_fatal};
use crate::text::hex;
use crate::triage::scene::{Scene, ahead};

/// A program that throws or recovers more often than this is left to it.
const MAX_NOTED: usize = 100;
/// How often the program is sampled in vain once its time is up.
const MAX_SAMPLINGS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Only the report matters, so a signal handler may show whether the program recovers.
    Verdict,
    /// The person goes on from the stop.
    Stay,
    /// A service that keeps running, or is told to stop, is healthy.
    AwaitCrash,
}

/// The breakpoints that only take notes.
#[derive(Clone, Copy, PartialEq)]
enum NotePoint {
    Panic,
    Throw,
    Exit,
}

pub struct Verdict {
    pub failure: Failure,
    /// It ended well, and has a leak checker, which cannot work under gdb.
    pub may_leak: bool,
    /// It is still there, and was seen to be stuck or not.
    pub is_stuck: Option<bool>,
    pub took: Duration,
}

struct Watch<'a> {
    debuggee: Debuggee,
    purpose: Purpose,
    allowance: Allowance,
    /// Is told what a program is doing that gets more time, and how much in all.
    on_wait: &'a (dyn Fn(&Failure, Duration) + Sync),
    points: Vec<(u32, NotePoint)>,
    noted: usize,
    notes: Notes,
    pid: Option<u32>,
    /// How the first process ended.
    end: Option<Exit>,
    has_leak_checker: bool,
    is_stuck: Option<bool>,
    family: Family,
    /// Commands that leave gdb as it was found.
    undo: Vec<Command>,
}

fn status_of(pid: u32) -> Console {
    Console(format!("info proc status {pid}"))
}

pub fn is_at_fault(phase: &Phase) -> bool {
    matches!(phase, Phase::Stopped(halt) if is_fatal(&halt.reason))
}

/// Runs the loaded program from its start, or goes on with the process that is there.
pub async fn until_verdict(
    debuggee: &Debuggee,
    patience: Patience,
    purpose: Purpose,
    on_wait: &(dyn Fn(&Failure, Duration) + Sync),
) -> Result<Verdict> {
    let (gdb, scope) = (&debuggee.gdb, &debuggee.scope);
    let (points, noted, notes, end, has_leak_checker, is_stuck, family, undo) = Default::default();
    let (allowance, pid, debuggee) = (Allowance::new(patience), gdb.pid(), debuggee.clone());
    let mut watch = Watch {
        debuggee,
        purpose,
        allowance,
        on_wait,
        points,
        noted,
        notes,
        pid,
        end,
        has_leak_checker,
        is_stuck,
        family,
        undo,
    };
    let failure = tokio::select! {
        failure = Box::pin(watch.find_failure()) => failure,
        never = gdb.keep_awake(scope) => match never {},
    };
    if gdb.is_shared() {
        let _ = gdb.batch((watch.undo, SetSetting(PASSING_SETTING, "on".into())), &scope.lasting()).await;
    } else {
        gdb.tell(watch.undo);
    }
    let mut failure = gaps::explain(&watch.debuggee, failure).await?;
    failure.output = watch.debuggee.output().await?;
    let may_leak = watch.has_leak_checker && matches!(failure.symptom, Symptom::Healthy(_));
    Ok(Verdict { failure, may_leak, is_stuck: watch.is_stuck, took: watch.allowance.spent })
}

impl Watch<'_> {
    async fn find_failure(&mut self) -> Result<Failure> {
        let gdb = self.debuggee.gdb.clone();
        if is_at_fault(&gdb.phase()) || gdb.hold() == Some(Hold::Core) {
            self.see_past_main().await?;
        }
        let in_place = match gdb.phase() {
            _ if gdb.hold() == Some(Hold::Core)
                && let Some(failure) = gaps::of_core(&self.debuggee).await? =>
            {
                Some(failure)
            }
            Phase::Stopped(halt) if is_fatal(&halt.reason) => {
                self.purpose = Purpose::Stay;
                self.stopped(&halt).await?
            }
            _ if gdb.hold() == Some(Hold::Core) => {
                hang::read(&self.debuggee, Duration::ZERO).await?.map(|hang| hang.failure)
            }
            _ => {
                self.prepare().await?;
                return self.run().await;
            }
        };
        in_place.context("The program moved while it was being looked at. Try again.")
    }

    async fn run(&mut self) -> Result<Failure> {
        let Debuggee { gdb, scope, .. } = self.debuggee.clone();
        let mut motion = if gdb.phase().is_live() { Move::Continue } else { Move::Run };
        let mut failed_samplings = 0;
        loop {
            self.family.steer(&self.debuggee).await?;
            gdb.resume(std::mem::replace(&mut motion, Move::Continue), &scope).await?;
            self.pid = self.pid.or(gdb.pid());
            let resumed = Instant::now();
            let mut phase = gdb.wait(self.allowance.left().max(self.family.forks_on_for()), &scope).await?;
            self.allowance.spend(resumed);
            if phase.is_running() {
                phase = gdb.interrupt(&scope).await?;
            }
            if let Some(failure) = self.examine(&phase).await? {
                return Ok(failure);
            }
            let Phase::Stopped(halt) = &phase else { continue };
            let is_forking = matches!(halt.reason, StopReason::Fork { .. } | StopReason::Vfork { .. });
            let is_over =
                self.allowance.left().is_zero() && (is_forking || self.family.forks_on_for().is_zero());
            if !is_over && halt.reason != StopReason::Interrupted
                || is_fatal(&halt.reason) && self.noted <= MAX_NOTED
            {
                continue;
            }
            if self.purpose == Purpose::AwaitCrash {
                return Ok(Failure::new(Symptom::Healthy(Health::StillRuns)));
            }
            let scene = self.debuggee.scene(halt.thread).await?;
            if self.is_still_loading(&scene) {
                self.allowance.spent = Duration::ZERO;
                continue;
            }
            let after = self.allowance.limit().min(self.allowance.spent);
            let hang = match is_forking || failed_samplings >= MAX_SAMPLINGS {
                // It forks, panics or meets a breakpoint too often to be sampled.
                true => {
                    let busy =
                        Busy { after, thread: scene.thread, forks: self.family.forks, ..Busy::default() };
                    Some(hang::Hang {
                        failure: Failure::at(&scene, Symptom::Busy(busy), None).await?,
                        is_stuck: false,
                    })
                }
                false => Box::pin(hang::read(&self.debuggee, after)).await?,
            };
            let Some(hang) = hang else {
                failed_samplings += 1;
                // Whatever cut the sampling short may come again and again.
                self.silence().await?;
                if let Some(failure) = self.examine(&gdb.phase()).await? {
                    return Ok(failure);
                }
                continue;
            };
            match self.allowance.extend_for(&hang).filter(|_| is_over) {
                Some(in_all) => (self.on_wait)(&hang.failure, in_all),
                None => {
                    self.is_stuck = Some(hang.is_stuck);
                    return self.notes.before_hang(&self.debuggee, hang.failure).await;
                }
            }
        }
    }

    /// The time that gdb takes to read the symbols of libraries is not the program's.
    fn is_still_loading(&mut self, scene: &Scene) -> bool {
        let is_loader =
            |address| scene.maps.find(address).is_some_and(|mapping| mapping.label().starts_with("ld-"));
        self.noted += MAX_NOTED / 10;
        self.noted <= MAX_NOTED
            && scene.own().is_none()
            && scene.frames.iter().any(|frame| is_loader(frame.address))
    }

    /// `None` means that the program should go on.
    async fn examine(&mut self, phase: &Phase) -> Result<Option<Failure>> {
        self.debuggee.settle_at(phase).await?;
        match phase {
            Phase::Stopped(halt) => Box::pin(self.stopped(halt)).await,
            Phase::Exited(exit) => Box::pin(self.exited(exit)).await,
            _ => bail!("The program was replaced while it was being watched."),
        }
    }

    async fn stopped(&mut self, halt: &Halt) -> Result<Option<Failure>> {
        self.family.note(&self.debuggee, halt).await?;
        if matches!(halt.reason, StopReason::Exec { .. }) {
            self.debuggee.cache = self.debuggee.cache.fork().await;
        }
        let is_hit =
            |number: u32| matches!(halt.reason, StopReason::Breakpoint { number: hit, .. } if hit == number);
        let point = self.points.iter().find(|(number, _)| is_hit(*number)).map(|(_, point)| *point);
        let (signal, thread) = (halt.reason.signal(), halt.thread.unwrap_or(1));
        if point.is_none() && signal.is_none() {
            return Ok(None);
        }
        self.debuggee.probe().expect_scene(thread);
        let process = process_of(&self.debuggee, thread).await?;
        if self.family.is_vforked(process.pid) {
            self.read_files_directly().await?;
        }
        // How a child ends is its parent's business, unless it crashes.
        if process.id > 1 && matches!(point, None | Some(NotePoint::Exit)) && !is_fatal(&halt.reason) {
            return Ok(None);
        }
        let scene = self.debuggee.scene(halt.thread).await?;
        // A death test's child is meant to die, and its parent judges how.
        if process.id > 1 && scene.has_frame("_Test::TestBody") {
            return Ok(None);
        }
        self.noted += 1;
        match (point, signal) {
            (_, Some(signal)) if is_fatal(&halt.reason) => {
                return self.faulted(scene, signal, process.id, process.pid).await;
            }
            (Some(NotePoint::Panic), _) => {
                let name = self.debuggee.ask(ThreadInfo(thread)).await?.ok().flatten().and_then(|it| it.name);
                self.notes.panics.push((scene, name.unwrap_or_default()));
            }
            (Some(NotePoint::Throw), _) => self.notes.thrown = Some(scene),
            (Some(NotePoint::Exit), _) => {
                self.has_leak_checker = scene.number(0, "&__lsan_do_leak_check").await?.is_some();
                self.notes.exiting = Some(scene);
                self.debuggee.ask((self.family.forks > 0).then(|| Console(KEEP_ORPHANS.into()))).await?;
            }
            (None, _) => self.notes.signalled = Some(scene),
        }
        if self.noted > MAX_NOTED {
            self.silence().await?;
        }
        Ok(None)
    }

    async fn faulted(
        &mut self,
        scene: Scene,
        signal: &str,
        process: u32,
        pid: Option<u32>,
    ) -> Result<Option<Failure>> {
        if let Some(handled) = &self.notes.handled {
            let is_same_again = handled.scene.as_ref().is_some_and(|it| it.pc() == scene.pc());
            let is_raised = scene.under_handler().is_some()
                || abort::is_raising(&scene)
                || SignalInfo::of(&scene).await?.sender.is_some();
            if is_raised
                || is_same_again && (self.noted > MAX_NOTED || !self.has_handler(&scene, signal, pid).await?)
            {
                return Ok(self.notes.handled.take().map(|failure| Failure { scene: None, ..failure }));
            }
        }
        self.debuggee.gdb.ask_ahead(pid.map(status_of));
        let output = tokio::join!(self.debuggee.output(), ahead::look(&scene)).0?;
        let mut failure = Box::pin(signal::read(&scene, signal, pid, &output)).await?;
        failure.notes.extend(pid.filter(|_| process > 1).map(Note::ForkedChild));
        failure.lineage = self.family.lineage(pid);
        self.notes.add_throw(&mut failure).await?;
        let earlier = sanitizer::survived(&*scene.probe, &output).await?;
        failure.notes.extend(
            earlier
                .filter(|it| !it.is_like(&failure) && it.location != failure.location)
                .map(|it| Note::Before(Box::new(it))),
        );
        if !self.has_handler(&scene, signal, pid).await? {
            return Ok(Some(failure));
        }
        failure.notes.push(Note::HasHandler(signal.into()));
        if self.purpose == Purpose::Stay || signal == "SIGTRAP" {
            return Ok(Some(failure));
        }
        self.notes.handled = Some(failure);
        Ok(None)
    }

    /// The handlers of Rust and of the sanitizers only report.
    async fn has_handler(&self, scene: &Scene, signal: &str, pid: Option<u32>) -> Result<bool> {
        let (Some(pid), Ok(signal)) = (pid, signal.parse::<nix::sys::signal::Signal>()) else {
            return Ok(false);
        };
        let is_rust =
            self.points.iter().any(|(_, point)| *point == NotePoint::Panic) || scene.has_frame("std::rt::");
        if self.debuggee.gdb.hold() == Some(Hold::Core) || is_rust {
            return Ok(false);
        }
        let status =
            self.debuggee.gdb.question(status_of(pid), &self.debuggee.scope).await?.unwrap_or_default();
        let caught = status.lines().find_map(|line| hex(line.strip_prefix("SigCgt:")?.trim()));
        Ok(caught.is_some_and(|mask| mask >> (signal as u32 - 1) & 1 == 1)
            && scene.number(0, "&__sanitizer_print_stack_trace").await?.is_none())
    }

    async fn exited(&mut self, exit: &Exit) -> Result<Option<Failure>> {
        let groups = self.debuggee.ask(ListThreadGroups).await??;
        if groups.first().is_none_or(|group| group.pid.is_none()) {
            self.end.get_or_insert_with(|| exit.clone());
        }
        if self.family.select_survivor(&self.debuggee, &groups).await? {
            return Ok(None);
        }
        // The next run must start the program again, and not its last child.
        self.debuggee.ask(Console("inferior 1".into())).await??;
        let mut end = self.end.take().unwrap_or_default();
        if self.purpose == Purpose::AwaitCrash
            && matches!(end.signal.as_deref(), Some("SIGTERM" | "SIGINT" | "SIGHUP"))
        {
            end = Exit::with_code(0);
        }
        let failure = self.notes.ending(&self.debuggee, end, self.pid).await?;
        let lineage =
            if failure.lineage.is_empty() { self.family.lineage(self.pid) } else { failure.lineage.clone() };
        Ok(Some(Failure { lineage, ..failure }))
    }
}
