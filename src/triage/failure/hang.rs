//! A program that is still there after its time: deadlocked, spinning, or waiting in the kernel.

use std::time::Duration;

use anyhow::{Context, Result};

use super::debuggee::Debuggee;
use super::locks::Graph;
use super::spin;
use super::stall::{Busy, Waiter};
use super::symptom::{Failure, Health, Symptom};
use super::threads::{self, Thread};
use crate::gdb::mi::{Exec, Request, StopReason};
use crate::gdb::{Hold, Phase};
use crate::triage::scene::{Scene, calls};

const SAMPLES: usize = 8;
/// Every look at more threads than this is slow, and a few tell whether any of them runs.
const MANY_THREADS: usize = 32;
const SAMPLE_GAP: Duration = Duration::from_millis(20);
/// A function that does not return within this is taken to hold the loop.
const RETURN_WAIT: Duration = Duration::from_millis(250);
const MAX_WAITERS: usize = 6;

pub struct Hang {
    pub failure: Failure,
    /// Nothing was seen that would ever let it go on.
    pub is_stuck: bool,
}

/// Gives `None` when the program came to another stop, or ended, while it was sampled.
pub async fn read(debuggee: &Debuggee, after: Duration) -> Result<Option<Hang>> {
    let mut samples = vec![threads::read(debuggee).await?];
    let can_run = debuggee.gdb.hold() != Some(Hold::Core);
    let graph = loop {
        let latest = &samples[samples.len() - 1];
        let graph = Graph::of(latest).await?;
        if let Some(failure) = graph.deadlock(debuggee, latest).await? {
            return Ok(Some(Hang { failure, is_stuck: true }));
        }
        if !can_run || samples.len() > 1 {
            break graph;
        }
        for _ in 1..if latest.len() > MANY_THREADS { 3 } else { SAMPLES } {
            if !debuggee.run_for(SAMPLE_GAP).await? {
                return Ok(None);
            }
            samples.push(threads::read(debuggee).await?);
        }
    };
    let latest = &samples[samples.len() - 1];
    let history = |tid: u32| samples.iter().flatten().filter(move |thread| thread.tid == tid);
    let running = |thread: &&Thread| history(thread.tid).filter(|then| then.call.is_none()).count();
    let runners = samples.iter().flatten().filter(|then| then.call.is_none());
    let busiest = runners.filter_map(|then| latest.iter().find(|it| it.tid == then.tid)).max_by_key(running);
    match busiest.filter(|thread| 3 * running(thread) >= samples.len()) {
        Some(thread) if can_run => {
            busy(debuggee, &history(thread.tid).map(|it| &it.scene).collect::<Vec<_>>(), after).await
        }
        Some(thread) => {
            let failure =
                Failure::at(&thread.scene, Symptom::Healthy(Health::CoreWithoutFault), None).await?;
            Ok(Some(Hang { failure, is_stuck: false }))
        }
        None => {
            let is_stuck =
                samples.iter().flatten().all(|thread| thread.call.is_some_and(|call| !call.has_time_limit()));
            Ok(Some(Hang { failure: blocked(debuggee, latest, &graph, after).await?, is_stuck }))
        }
    }
}

async fn blocked(debuggee: &Debuggee, threads: &[Thread], graph: &Graph, after: Duration) -> Result<Failure> {
    let waits_for_child =
        |thread: &Thread| matches!(thread.call.and_then(|call| call.name), Some("wait4" | "waitid"));
    let mut order: Vec<_> = (0..threads.len()).filter(|&index| threads[index].call.is_some()).collect();
    order.sort_by_cached_key(|&it| {
        (threads[it].scene.own().is_none(), graph.next(it).is_some(), waits_for_child(&threads[it]))
    });
    let first = &threads[*order.first().context("The program has no thread left to look at.")?];
    let mut waiters = Vec::new();
    for thread in order.iter().take(MAX_WAITERS).map(|&index| &threads[index]) {
        let (scene, wait) = (thread.scene.clone(), threads::waiting_in(debuggee, thread).await?);
        waiters.push(Waiter { site: calls::own_site(&scene).await?, scene, wait });
    }
    Failure::at(&first.scene, Symptom::Blocked { waiters, threads: threads.len(), after }, None).await
}

/// `samples` are of one thread, which is now stopped at the last of them.
async fn busy(debuggee: &Debuggee, samples: &[&Scene], after: Duration) -> Result<Option<Hang>> {
    let Some((mut scene, holder)) = function_that_stays(debuggee, samples).await? else { return Ok(None) };
    let frame_in =
        |scene: &Scene| scene.frames.iter().position(|frame| Some(&frame.function) == holder.as_ref());
    let mut busy = Busy { after, thread: scene.thread, ..Busy::default() };
    let mut looks = Vec::new();
    while let Some(frame) = frame_in(&scene) {
        looks.extend(spin::look(&scene, frame).await?);
        if looks.is_empty() || looks.len() == SAMPLES {
            break;
        }
        if !debuggee.run_for(SAMPLE_GAP / 4).await? {
            return Ok(None);
        }
        scene = debuggee.scene(Some(scene.thread)).await?;
    }
    if let Some(frame) = frame_in(&scene) {
        scene = scene.from(frame);
        let lines = || looks.iter().map(|look| look.line);
        busy.function = Some(scene.place(0).function);
        busy.samples = lines().min().zip(lines().max()).map(|(first, last)| (first..=last, looks.len()));
        busy.spin =
            scene.source_of(&scene.place(0)).await?.and_then(|(source, _)| spin::find(&source, &looks));
    }
    let is_stuck = busy.spin.as_ref().is_some_and(|spin| spin.is_stuck);
    Ok(Some(Hang { failure: Failure::at(&scene, Symptom::Busy(busy), None).await?, is_stuck }))
}

/// The loop is in the user's innermost function that does not return. Gives the stop that the search ends at.
async fn function_that_stays(
    debuggee: &Debuggee,
    samples: &[&Scene],
) -> Result<Option<(Scene, Option<String>)>> {
    let mut scene = samples[samples.len() - 1].clone();
    loop {
        let is_common = |own: &usize| {
            samples
                .iter()
                .all(|it| it.frames.iter().any(|frame| frame.function == scene.frames[*own].function))
        };
        let own_frames = scene.own_frames();
        let Some(own) = own_frames.iter().copied().find(is_common).or(own_frames.last().copied()) else {
            return Ok(Some((scene, None)));
        };
        let function = Some(scene.frames[own].function.clone());
        if Some(&own) == own_frames.last() {
            return Ok(Some((scene, function)));
        }
        debuggee.gdb.exec(Exec::Finish.at(scene.at(own)), &debuggee.scope).await?;
        let stays = debuggee.pause_after(RETURN_WAIT).await?;
        let has_returned =
            |reason: &StopReason| matches!(reason, StopReason::Finished { .. } | StopReason::StepEnded);
        if !stays && !matches!(debuggee.gdb.phase(), Phase::Stopped(halt) if has_returned(&halt.reason)) {
            return Ok(None);
        }
        scene = debuggee.scene(Some(scene.thread)).await?;
        if stays {
            return Ok(Some((scene, function)));
        }
    }
}
