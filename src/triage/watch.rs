//! Lets a program run until it faults, ends or overstays, and notes on the way what would be lost by then.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::family::{Family, process_of};
use super::probe::{Probe, console};
use super::scene::Scene;
use super::signal::{self, FATAL};
use super::{Diagnosis, abort, hang, remains, sanitizer};
use crate::gdb::{Hold, Move, Phase};
use crate::parse::fault::between;
use crate::parse::fault::last_words::{self, Panic};
use crate::protocol::triage::{Kind, Report};
use crate::text::plural;

/// A program that throws or recovers more often than this is left to it.
const MAX_NOTED: usize = 100;
/// Breakpoints that only take notes. The first is in Rust programs alone, and the others are in libraries.
const NOTE_POINTS: [&str; 3] = ["rust_panic", "-f __cxa_throw", "-f _exit"];
/// How often the program is sampled in vain once its time is up.
const MAX_SAMPLINGS: usize = 4;

/// Under gdb the program leads a session, so its end hangs up on its children. Under a shell it would not.
pub const KEEP_ORPHANS: &str = "handle SIGHUP nostop noprint nopass";

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Only the report matters, so a signal handler may show whether the program recovers.
    Verdict,
    /// The person goes on from the stop.
    Stay,
    /// A service that keeps running, or is told to stop, is healthy.
    AwaitCrash,
}

struct Watch<'a> {
    probe: &'a Probe,
    timeout: Duration,
    purpose: Purpose,
    /// The number of each of `NOTE_POINTS`.
    points: [Option<String>; 3],
    noted: usize,
    panics: Vec<Scene>,
    thrown: Option<Scene>,
    exiting: Option<Scene>,
    signalled: Option<Scene>,
    /// A fault that went to the program's handler.
    handled: Option<Diagnosis>,
    pid: Option<u32>,
    /// How the first process ended: its status, or a signal.
    end: Option<(Option<i32>, Option<String>)>,
    has_leak_checker: bool,
    family: Family,
    /// Commands that leave gdb as it was found.
    undo: Vec<String>,
}

pub struct Verdict {
    pub diagnosis: Diagnosis,
    /// It ended well, and only a run without gdb can tell whether it leaks.
    pub may_leak: bool,
}

pub fn is_at_fault(phase: &Phase) -> bool {
    matches!(phase, Phase::Stopped(halt) if halt.stop.signal.as_deref().is_some_and(|signal| FATAL.contains(&signal)))
}

/// Runs the loaded program from its start, or goes on with the process that is there.
pub async fn until_verdict(probe: &Probe, timeout: Duration, purpose: Purpose) -> Result<Verdict> {
    let mut watch = Watch {
        probe,
        timeout,
        purpose,
        points: Default::default(),
        noted: 0,
        panics: Vec::new(),
        thrown: None,
        exiting: None,
        signalled: None,
        handled: None,
        pid: probe.gdb.pid(),
        end: None,
        has_leak_checker: false,
        family: Family::default(),
        undo: Vec::new(),
    };
    let diagnosis = async {
        // The return address of `main` can be smashed like any other.
        watch.borrow_setting("backtrace past-main", "on").await?;
        if probe.gdb.hold() == Some(Hold::Core) || is_at_fault(&probe.gdb.phase()) {
            watch.purpose = Purpose::Stay;
            return watch.in_place().await;
        }
        watch.prepare().await?;
        watch.run().await
    };
    let diagnosis = tokio::select! {
        diagnosis = diagnosis => diagnosis,
        never = probe.gdb.keep_awake(&probe.scope) => match never {},
    };
    probe.restore(&watch.undo).await;
    let diagnosis = diagnosis?;
    Ok(Verdict { may_leak: watch.has_leak_checker && diagnosis.report.kind == Kind::None, diagnosis })
}

impl Watch<'_> {
    async fn in_place(&mut self) -> Result<Diagnosis> {
        let phase = self.probe.gdb.phase();
        let diagnosis = if is_at_fault(&phase) {
            self.examine(phase).await?
        } else {
            hang::diagnose(self.probe, Duration::ZERO).await?
        };
        diagnosis.ok_or_else(|| anyhow::anyhow!("The program moved while it was being looked at. Try again."))
    }

    async fn borrow_setting(&mut self, name: &str, value: &str) -> Result<()> {
        let answers =
            self.probe.ask_all(&[format!("-gdb-show {name}"), format!("-gdb-set {name} {value}")]).await?;
        self.undo.extend(answers[0]["value"].text().map(|old| format!("-gdb-set {name} {old}")));
        Ok(())
    }

    async fn prepare(&mut self) -> Result<()> {
        let probe = self.probe;
        if probe.gdb.phase().is_running() {
            probe.gdb.interrupt(&probe.scope).await?;
        }
        // A process that was only attached to is disturbed as little as can be.
        let is_ours = matches!(probe.gdb.hold(), None | Some(Hold::Started));
        if is_ours {
            self.borrow_setting("detach-on-fork", "off").await?;
            self.borrow_setting("schedule-multiple", "on").await?;
            self.borrow_setting("follow-fork-mode", "parent").await?;
            // Else gdb puts breakpoints back into a child whose `exec` it has not yet seen, and that crashes.
            self.borrow_setting("breakpoint always-inserted", "on").await?;
            self.undo.push(console("handle SIGHUP stop print pass"));
        }
        for event in ["fork", "vfork", "exec"].into_iter().filter(|_| is_ours) {
            let made = probe.ask(console(&format!("catch {event}"))).await?;
            self.undo.extend(
                between(made.str(), "Catchpoint ", " ").map(|number| format!("-break-delete {number}")),
            );
        }
        if probe.ask(console("show environment UBSAN_OPTIONS")).await?.str().contains("not defined") {
            probe.ask(console("set environment UBSAN_OPTIONS=print_stacktrace=1")).await?;
            self.undo.push(console("unset environment UBSAN_OPTIONS"));
        }
        let wanted = if is_ours { &NOTE_POINTS[..] } else { &NOTE_POINTS[..1] };
        let commands: Vec<_> = wanted.iter().map(|point| format!("-break-insert {point}")).collect();
        for (point, made) in self.points.iter_mut().zip(probe.ask_all(&commands).await?) {
            *point = made["bkpt"]["number"].owned();
            self.undo.extend(point.as_ref().map(|number| format!("-break-delete {number}")));
        }
        Ok(())
    }

    async fn run(&mut self) -> Result<Diagnosis> {
        let (gdb, scope) = (&self.probe.gdb, &self.probe.scope);
        let mut motion = if gdb.phase().is_live() { Move::Continue } else { Move::Run };
        let (mut left, mut failed_samplings) = (self.timeout, 0);
        loop {
            self.family.steer(self.probe).await?;
            gdb.resume(std::mem::replace(&mut motion, Move::Continue), scope).await?;
            self.pid = self.pid.or(gdb.pid());
            let resumed = Instant::now();
            let mut phase = gdb.wait(left.max(self.family.forks_on_for()), scope).await?;
            left = left.saturating_sub(resumed.elapsed());
            if phase.is_running() {
                phase = gdb.interrupt(scope).await?;
            }
            if let Phase::Stopped(halt) = &phase
                && left.is_zero()
                && halt.record["newpid"].is_present()
                && self.purpose != Purpose::AwaitCrash
            {
                return self.restless(halt.stop.thread).await;
            }
            if let Phase::Stopped(halt) = &phase
                && (left.is_zero() && self.family.forks_on_for().is_zero()
                    || halt.stop.reason == "interrupted")
                && !is_at_fault(&phase)
            {
                if self.purpose == Purpose::AwaitCrash {
                    return Ok(Report::new(Kind::None, "it still runs.").into());
                }
                if self.is_still_loading(halt.stop.thread).await? {
                    left = self.timeout;
                    continue;
                }
                if halt.stop.reason != "interrupted" {
                    self.examine(phase.clone()).await?;
                }
                match hang::diagnose(self.probe, self.timeout).await? {
                    Some(diagnosis) => return self.overstayed(diagnosis).await,
                    None => phase = gdb.phase(),
                }
                failed_samplings += 1;
                if let Phase::Stopped(halt) = &phase
                    && failed_samplings >= MAX_SAMPLINGS
                    && !is_at_fault(&phase)
                {
                    return self.restless(halt.stop.thread).await;
                }
                // Whatever cut the sampling short may come again and again.
                self.silence().await?;
            }
            if let Some(diagnosis) = self.examine(phase).await? {
                return Ok(diagnosis);
            }
        }
    }

    /// It forks, panics or meets a breakpoint too often to be sampled.
    async fn restless(&mut self, thread: Option<u32>) -> Result<Diagnosis> {
        let (seconds, forks) = (self.timeout.as_secs_f32(), self.family.forks());
        let forked =
            if forks > 0 { format!(", and has forked {}", plural(forks, "time")) } else { String::new() };
        let report = Report::new(Kind::BusyLoop, format!("the program still runs after {seconds} s{forked}"));
        let scene = Scene::take(self.probe, thread.unwrap_or(1)).await?;
        let diagnosis = Diagnosis::at(self.probe, &scene, report, None).await?;
        self.overstayed(diagnosis).await
    }

    /// The time that gdb takes to read the symbols of libraries is not the program's.
    async fn is_still_loading(&mut self, thread: Option<u32>) -> Result<bool> {
        let scene = Scene::take(self.probe, thread.unwrap_or(1)).await?;
        let is_loader =
            |address| scene.maps.find(address).is_some_and(|mapping| mapping.label().starts_with("ld-"));
        self.noted += MAX_NOTED / 10;
        Ok(self.noted <= MAX_NOTED
            && scene.own().is_none()
            && scene.frames.iter().any(|frame| is_loader(frame.address)))
    }

    async fn silence(&mut self) -> Result<()> {
        self.thrown = None;
        if let Some(number) = &self.points[1] {
            self.probe.ask(format!("-break-disable {number}")).await?;
        }
        if let Phase::Stopped(halt) = self.probe.gdb.phase()
            && let Some(signal) = halt.stop.signal.as_ref().filter(|signal| !FATAL.contains(&signal.as_str()))
        {
            self.probe.ask(console(&format!("handle {signal} nostop noprint"))).await?;
            self.undo.push(console(&format!("handle {signal} stop print")));
        }
        Ok(())
    }

    /// `None` means that the program should go on.
    async fn examine(&mut self, phase: Phase) -> Result<Option<Diagnosis>> {
        let halt = match &phase {
            Phase::Stopped(halt) => halt,
            Phase::Exited(exit) => return self.exited(exit.code, exit.signal.clone()).await,
            _ => bail!("The program was replaced while it was being watched."),
        };
        let thread = halt.stop.thread.unwrap_or(1);
        let point = self
            .points
            .iter()
            .position(|number| number.is_some() && number.as_deref() == halt.record["bkptno"].text());
        self.family.note(self.probe, halt).await?;
        if point.is_none() && halt.stop.signal.is_none() {
            return Ok(None);
        }
        let scene = Scene::take(self.probe, thread).await?;
        self.noted += 1;
        match (point, &halt.stop.signal) {
            (_, Some(signal)) if is_at_fault(&phase) => return self.faulted(scene, signal).await,
            (Some(0), _) => self.panics.push(scene),
            (Some(1), _) => self.thrown = Some(scene),
            (Some(_), _) if process_of(self.probe, thread).await?.0 > 1 => self.noted -= 1,
            (Some(_), _) => {
                let linked = self.probe.ask(scene.at(0).evaluate_c("&__lsan_do_leak_check")).await?;
                self.has_leak_checker = linked.is_present();
                self.exiting = Some(scene);
                if self.family.forks() > 0 {
                    self.probe.ask(console(KEEP_ORPHANS)).await?;
                }
            }
            (None, _) => self.signalled = Some(scene),
        }
        if self.noted > MAX_NOTED {
            self.silence().await?;
        }
        Ok(None)
    }

    async fn faulted(&mut self, scene: Scene, signal: &str) -> Result<Option<Diagnosis>> {
        let probe = self.probe;
        let is_same_again =
            self.handled.as_ref().and_then(|it| it.scene.as_ref()).is_some_and(|it| it.pc() == scene.pc());
        let is_handlers_doing = scene.under_handler().is_some() || abort::is_raising(&scene);
        if self.handled.is_some() && (is_handlers_doing || (is_same_again && self.noted > MAX_NOTED)) {
            return Ok(self.handled.take());
        }
        let output = self.probe.output().await?;
        let mut diagnosis = signal::diagnose(probe, &scene, signal, &output).await?;
        let report = &mut diagnosis.report;
        let (process, pid) = process_of(self.probe, scene.thread).await?;
        if process > 1 {
            report.facts.push(format!("This is a forked child, process {}.", pid.unwrap_or(0)));
        }
        (diagnosis.lineage, diagnosis.is_after_exec) = self.family.descent(pid.unwrap_or(0));
        if let Some(thrown) = self
            .thrown
            .as_ref()
            .filter(|_| matches!(report.kind, Kind::UncaughtException | Kind::OutOfMemory))
            && let Some(site) = thrown.own_site(probe).await?
        {
            if report.location.is_none() {
                report.summary = format!("{}, thrown at {site}.", report.summary.trim_end_matches('.'));
                (report.location, report.stack) = (Some(site.clone()), thrown.stack());
            }
            if report.location.as_ref() != Some(&site) {
                report.relate("thrown", site, "");
            }
        }
        if let Some(earlier) =
            sanitizer::first(probe, &output).await?.filter(|earlier| earlier.summary != report.summary)
        {
            report.facts.push(format!("Before that, {}", earlier.summary));
            earlier
                .location
                .into_iter()
                .for_each(|site| report.relate("earlier-report", site, earlier.kind.to_string()));
        }
        if !self.has_handler(&scene, signal, pid).await? {
            return Ok(Some(diagnosis));
        }
        diagnosis.report.facts.push(format!("The program has a handler for {signal}."));
        if self.purpose == Purpose::Stay || signal == "SIGTRAP" {
            return Ok(Some(diagnosis));
        }
        diagnosis.finish(probe, &output).await?;
        self.handled = Some(diagnosis);
        Ok(None)
    }

    /// The handlers of Rust and of the sanitizers only report.
    async fn has_handler(&self, scene: &Scene, signal: &str, pid: Option<u32>) -> Result<bool> {
        let (Some(pid), Ok(signal)) = (pid, signal.parse::<nix::sys::signal::Signal>()) else {
            return Ok(false);
        };
        if self.probe.gdb.hold() == Some(Hold::Core)
            || self.points[0].is_some()
            || scene.has_frame("std::rt::")
        {
            return Ok(false);
        }
        let status = self.probe.ask(console(&format!("info proc status {pid}"))).await?;
        let caught = status
            .str()
            .lines()
            .find_map(|line| crate::parse::fault::hex(line.strip_prefix("SigCgt:")?.trim()));
        if caught.is_none_or(|mask| mask >> (signal as u32 - 1) & 1 == 0) {
            return Ok(false);
        }
        Ok(!self.probe.ask(scene.at(0).evaluate_c("&__sanitizer_print_stack_trace")).await?.is_present())
    }

    async fn exited(&mut self, code: Option<i32>, signal: Option<String>) -> Result<Option<Diagnosis>> {
        let groups = self.probe.ask("-list-thread-groups").await?;
        let groups = groups["groups"].items();
        if !groups.first().is_some_and(|group| group["pid"].is_present()) && self.end.is_none() {
            self.end = Some((code, signal));
        }
        if self.family.select_survivor(self.probe, groups).await? {
            return Ok(None);
        }
        // The next run must start the program again, and not its last child.
        self.probe.ask(console("inferior 1")).await?;
        self.ended().await.map(Some)
    }

    async fn overstayed(&mut self, diagnosis: Diagnosis) -> Result<Diagnosis> {
        if diagnosis.report.kind == Kind::Deadlock {
            return Ok(diagnosis);
        }
        let earlier = match self.panics.is_empty() {
            true => sanitizer::first(self.probe, &self.probe.output().await?).await?.map(Diagnosis::from),
            false => Some(self.panicked(&self.probe.output().await?).await?),
        };
        let Some(mut earlier) = earlier else { return Ok(diagnosis) };
        earlier.report.facts.push(format!("The program went on, and {}", diagnosis.report.summary));
        Ok(earlier)
    }

    async fn panicked(&self, output: &str) -> Result<Diagnosis> {
        let messages = last_words::panics(output);
        let follows_another = |panic: &Panic| {
            ["Any { .. }", "Poison", "RecvError", "SendError", "scoped thread panicked"]
                .iter()
                .any(|echo| panic.message.contains(echo))
        };
        let skipped = messages.iter().rev().take_while(|panic| follows_another(panic)).count();
        let skipped = skipped.min(self.panics.len() - 1);
        let scene = &self.panics[self.panics.len() - 1 - skipped];
        let mut diagnosis = abort::panic(self.probe, scene, messages.iter().rev().nth(skipped)).await?;
        if let Some(last) = self.panics.last().filter(|_| skipped > 0)
            && let Some(site) = last.own_site(self.probe).await?
        {
            diagnosis.report.relate("propagated", site, "");
        }
        Ok(Diagnosis { scene: None, ..diagnosis })
    }

    async fn ended(&mut self) -> Result<Diagnosis> {
        let (probe, output) = (self.probe, self.probe.output().await?);
        let (code, signal) = self.end.clone().unwrap_or_default();
        if let Some(report) = sanitizer::first(probe, &output).await? {
            return Ok(report.into());
        }
        let was_told_to = self.purpose == Purpose::AwaitCrash
            && matches!(signal.as_deref(), Some("SIGTERM" | "SIGINT" | "SIGHUP"));
        if code == Some(0) || was_told_to {
            let mut report = Report::new(Kind::None, "the program ran to its end and exited with status 0.");
            report.facts.extend(
                self.handled
                    .take()
                    .map(|it| format!("Its signal handler dealt with this: {}", it.report.summary)),
            );
            report.facts.extend((!self.panics.is_empty()).then(|| "It recovered from a panic.".into()));
            return Ok(report.into());
        }
        if let Some(handled) = self.handled.take() {
            return Ok(Diagnosis { scene: None, ..handled });
        }
        if !self.panics.is_empty() {
            return self.panicked(&output).await;
        }
        if let Some(panic) = last_words::panics(&output).first().filter(|_| code == Some(101)) {
            let summary =
                format!("thread '{}' panicked: {}, at {}.", panic.thread, panic.message, panic.site);
            return Ok(
                Report { location: Some(panic.site.clone()), ..Report::new(Kind::Panic, summary) }.into()
            );
        }
        if signal.as_deref() == Some("SIGKILL")
            && let Some(report) =
                remains::oom_kill(probe.gdb.target(), |kill| Some(kill.pid) == self.pid, &probe.scope).await?
        {
            return Ok(report.into());
        }
        let (summary, scene) = match (code, signal) {
            (Some(code), _) => (format!("the program exited with status {code}"), &self.exiting),
            (_, Some(signal)) if signal == "SIGKILL" => {
                ("SIGKILL ended the program, and the kernel's log, as far as it can be read, shows no OOM kill".into(), &None)
            }
            (_, Some(signal)) => (format!("{signal} ended the program"), &self.signalled),
            _ => bail!("The process went away while it was being watched."),
        };
        match scene.as_ref().filter(|scene| scene.own().is_some()) {
            Some(scene) => Ok(scene.place(probe, Report::new(Kind::ExitStatus, summary)).await?.into()),
            None => Ok(Report::new(Kind::ExitStatus, summary + ".").into()),
        }
    }
}
