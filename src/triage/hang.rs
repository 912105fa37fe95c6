//! A program that is still there after the time-out: deadlocked, spinning, or waiting in the kernel.

use std::time::Duration;

use anyhow::{Context, Result};

use super::Diagnosis;
use super::datum::listed;
use super::locks::Graph;
use super::probe::{At, Probe};
use super::scene::Scene;
use crate::gdb::{Hold, Move, Phase};
use crate::parse::fault::{between, kernel, short_name};
use crate::protocol::triage::{Kind, Report, Site};

const SAMPLES: usize = 8;
const SAMPLE_GAP: Duration = Duration::from_millis(20);
/// A function that does not return within this is taken to hold the loop.
const RETURN_WAIT: Duration = Duration::from_millis(250);
const MAX_THREADS: usize = 512;

#[derive(Clone, Copy)]
pub struct SystemCall {
    /// Known on x86-64.
    pub number: Option<u64>,
    pub arguments: [u64; 4],
}

impl SystemCall {
    pub fn is_endless_futex(self) -> bool {
        self.number.and_then(kernel::system_call) == Some("futex") && self.arguments[3] == 0
    }
}

pub struct Thread {
    pub scene: Scene,
    pub tid: u32,
    /// The one that it is blocked in.
    pub call: Option<SystemCall>,
}

/// Gives `None` when the program came to another stop, or ended, while it was sampled.
pub async fn diagnose(probe: &Probe, waited: Duration) -> Result<Option<Diagnosis>> {
    let mut samples = vec![threads(probe).await?];
    let can_run = probe.gdb.hold() != Some(Hold::Core);
    loop {
        let latest = &samples[samples.len() - 1];
        if let Some(deadlock) = Graph::of(probe, latest).await?.deadlock(probe).await? {
            return Ok(Some(deadlock));
        }
        if !can_run || samples.len() > 1 {
            break;
        }
        // Every look at many threads is slow, and a few tell whether any of them runs.
        for _ in 1..if latest.len() > 32 { 3 } else { SAMPLES } {
            probe.gdb.resume(Move::Continue, &probe.scope).await?;
            if !pause_after(probe, SAMPLE_GAP).await? {
                return Ok(None);
            }
            samples.push(threads(probe).await?);
        }
    }
    let latest = &samples[samples.len() - 1];
    let history = |tid: u32| samples.iter().flatten().filter(move |thread| thread.tid == tid);
    let running = |thread: &&Thread| history(thread.tid).filter(|then| then.call.is_none()).count();
    let busiest =
        latest.iter().rev().max_by_key(running).filter(|thread| 3 * running(thread) >= samples.len());
    let time = if waited.is_zero() { String::new() } else { format!(" after {} s", waited.as_secs_f32()) };
    match busiest {
        Some(thread) if can_run => {
            busy_loop(probe, &history(thread.tid).map(|it| &it.scene).collect::<Vec<_>>(), &time).await
        }
        Some(thread) => {
            let report =
                Report::new(Kind::None, "the core shows no fault: it was taken while the program ran");
            Diagnosis::at(probe, &thread.scene, report, None).await.map(Some)
        }
        None => blocked(probe, latest, &time).await.map(Some),
    }
}

/// Lets the running program go on for `time`. Gives whether it was then interrupted, and not stopped otherwise.
async fn pause_after(probe: &Probe, time: Duration) -> Result<bool> {
    if !probe.gdb.wait(time, &probe.scope).await?.is_running() {
        return Ok(false);
    }
    Ok(
        matches!(probe.gdb.interrupt(&probe.scope).await?, Phase::Stopped(halt) if halt.stop.reason == "interrupted"),
    )
}

async fn threads(probe: &Probe) -> Result<Vec<Thread>> {
    let mut listed = probe.ask("-thread-info").await?["threads"].items().to_vec();
    listed.truncate(MAX_THREADS);
    let has_children = probe.ask("-list-thread-groups").await?["groups"].items().len() > 1;
    let mut threads: Vec<Thread> = Vec::new();
    for entry in listed {
        let Some(id) = entry["id"].number() else { continue };
        let name = format!("{})", entry["target-id"].str());
        let tid =
            between(&name, "LWP ", ")").or(between(&name, "process ", ")")).and_then(|tid| tid.parse().ok());
        let scene = match threads.last().filter(|_| !has_children) {
            Some(other) => other.scene.of_thread(probe, id).await?,
            None => Scene::take(probe, id).await?,
        };
        let call = blocking_call(probe, &scene).await?;
        threads.push(Thread { scene, tid: tid.unwrap_or(id), call });
    }
    Ok(threads)
}

async fn blocking_call(probe: &Probe, scene: &Scene) -> Result<Option<SystemCall>> {
    let at = scene.at(0);
    if !scene.is_x86 {
        let before = probe.ask(at.console("x/2i $pc - 4")).await?;
        let is_in_kernel = before.str().contains("svc") || before.str().contains("ecall");
        let first = probe.number(at, scene.first_argument()).await?.unwrap_or(0);
        return Ok(is_in_kernel.then_some(SystemCall { number: None, arguments: [first, 0, 0, 0] }));
    }
    let registers = probe.numbers(at, ["$orig_rax", "$rax", "$rdi", "$rsi", "$rdx", "$r10"]).await?;
    let [number, result, arguments @ ..] = registers.map(Option::unwrap_or_default);
    // A call that was cut short has EINTR or one of the kernel's codes for a restart as its result.
    let is_blocked = (number as i64) >= 0 && matches!(result as i64, -4 | -516..=-512);
    // backtrail reads the program's terminal, so a write to that only waits its turn.
    let is_printing = kernel::system_call(number) == Some("write") && matches!(arguments[0], 1 | 2);
    let is_printing = is_printing && probe.gdb.hold() == Some(Hold::Started);
    Ok((is_blocked && !is_printing).then_some(SystemCall { number: Some(number), arguments }))
}

/// Such as "fgets (read on fd 0)".
pub async fn waiting_in(probe: &Probe, thread: &Thread) -> Result<String> {
    let call = thread.call.context("The thread is not waiting.")?;
    let name = call
        .number
        .map(|number| kernel::system_call(number).map_or(format!("system call {number}"), Into::into));
    let mut detail = name.clone().unwrap_or("a system call".into());
    if name.as_deref().is_some_and(kernel::takes_descriptor) {
        let fd = call.arguments[0].to_string();
        detail += &format!(" on fd {fd}");
        if matches!(probe.gdb.hold(), Some(Hold::Started | Hold::Attached)) {
            let file = probe.shell(r#"readlink "/proc/$1/fd/$2""#, &[&thread.tid.to_string(), &fd]).await?;
            detail += format!(", {file}").trim_end().trim_end_matches(',');
        }
    }
    Ok(match thread.scene.callee(probe, thread.scene.own().unwrap_or(0)).await? {
        Some(callee) if Some(&callee) != name.as_ref() => format!("{callee} ({detail})"),
        _ => detail,
    })
}

async fn blocked(probe: &Probe, threads: &[Thread], time: &str) -> Result<Diagnosis> {
    let graph = Graph::of(probe, threads).await?;
    let waits_for_child =
        |thread: &Thread| thread.call.and_then(|call| kernel::system_call(call.number?)) == Some("wait4");
    let mut order: Vec<_> = (0..threads.len()).filter(|&index| threads[index].call.is_some()).collect();
    order.sort_by_key(|&index| {
        (threads[index].scene.own().is_none(), graph.is_follower(index), waits_for_child(&threads[index]))
    });
    let first = &threads[*order.first().context("The program has no thread left to look at.")?];
    let who = if threads.len() > 1 {
        format!("no thread runs, and thread {}", first.scene.thread)
    } else {
        "the program".into()
    };
    let waiting = waiting_in(probe, first).await?;
    let mut report = Report::new(Kind::Blocked, format!("{who} still waits in {waiting}{time}"));
    if waiting.contains("fd 0, /dev/pts") {
        report
            .advice
            .push("It waits for input. Type it in the program's terminal, or give it as stdin.".into());
    }
    for thread in order.iter().skip(1).take(Report::MAX_RELATED).map(|&index| &threads[index]) {
        if let Some(site) = thread.scene.own_site(probe).await? {
            report.relate(
                "waits",
                site,
                format!("thread {} in {}", thread.scene.thread, waiting_in(probe, thread).await?),
            );
        }
    }
    report
        .facts
        .push("No cycle of locks was found. An idle program that waits for work looks the same.".into());
    Diagnosis::at(probe, &first.scene, report, None).await
}

/// `samples` are of one thread, which is now stopped at the last of them.
async fn busy_loop(probe: &Probe, samples: &[&Scene], time: &str) -> Result<Option<Diagnosis>> {
    let mut scene = samples[samples.len() - 1].clone();
    let is_common = |scene: &Scene, own: usize| {
        samples
            .iter()
            .all(|sample| sample.frames.iter().any(|frame| frame.function == scene.frames[own].function))
    };
    let mut next = 0;
    let mut holder = None;
    // The loop is in the innermost function that does not return.
    while let Some(own) = scene.own_from(next) {
        holder = Some(scene.frames[own].function.clone());
        next = own + 1;
        if !is_common(&scene, own) {
            continue;
        }
        if scene.own_from(next).is_none() {
            break;
        }
        probe.gdb.resume_with(&scene.at(own).command("-exec-finish", ""), "finish", &probe.scope).await?;
        let is_stuck = pause_after(probe, RETURN_WAIT).await?;
        let has_returned = matches!(probe.gdb.phase(), Phase::Stopped(halt) if halt.stop.reason.ends_with("finished") || halt.stop.reason.ends_with("range"));
        if !is_stuck && !has_returned {
            return Ok(None);
        }
        (scene, next) = (scene.of_thread(probe, scene.thread).await?, 0);
        if is_stuck {
            break;
        }
    }
    let index_in =
        |scene: &Scene| scene.frames.iter().position(|frame| Some(&frame.function) == holder.as_ref());
    let Some(own) = index_in(&scene) else {
        let report = Report::new(
            Kind::BusyLoop,
            format!("thread {} still runs{time}, outside the program's own code", scene.thread),
        );
        return Diagnosis::at(probe, &scene, report, None).await.map(Some);
    };
    let lines: Vec<u32> =
        samples.iter().copied().chain([&scene]).filter_map(|it| it.frames[index_in(it)?].line).collect();
    scene.frames.drain(..own);
    let site = scene.site(probe, 0).await?;
    let mut report =
        Report::new(Kind::BusyLoop, format!("`{}` still runs{time} and does not return", site.function));
    if let (Some(&first), Some(&last)) = (lines.iter().min(), lines.iter().max()) {
        let span = if first == last { format!("line {first}") } else { format!("lines {first} to {last}") };
        report
            .facts
            .push(format!("{} samples all fell on {span}. A slow computation looks the same.", lines.len()));
        add_loop(probe, scene.at(0), site, first, &mut report).await?;
    }
    Diagnosis::at(probe, &scene, report, None).await.map(Some)
}

/// Relates the head of the loop around `line`, with the values that it tests.
async fn add_loop(probe: &Probe, at: At, site: Site, line: u32, report: &mut Report) -> Result<()> {
    let Some(source) = probe.source(site.file.as_deref()).await? else { return Ok(()) };
    let Some(function) = source.function(&short_name(&site.function), line) else { return Ok(()) };
    let Some(head) = function.loop_around(line) else { return Ok(()) };
    let values = listed(&probe.data_of(at, source.statement(head)).await?).join(", ");
    report.relate("loop", probe.with_code(Site { line: Some(head), ..site }).await?, values);
    Ok(())
}
