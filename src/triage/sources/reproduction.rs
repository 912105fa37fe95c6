//! Opens the failure's past: in gdb's recording if there is one, and else by bringing the failure about again.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;

use crate::gdb::{Debugger, Hold};
use crate::program::last_words;
use crate::program::own::Ownership;
use crate::protocol::triage::Kind;
use crate::run::Startup;
use crate::run::timeline::{Course, Lookout, Purpose, Readings, Reverse, Runs, Timeline, is_recording};
use crate::triage::case::{Case, End, Setback, Trail};
use crate::triage::failure::{self, Debuggee, Failure, Lead, PANIC_FUNCTION};
use crate::triage::past::Past;
use crate::triage::scene::Scene;
use crate::triage::source::{Cost, Means, Source};

pub struct Reproduction;

#[async_trait]
impl Source for Reproduction {
    fn activity(&self) -> &'static str {
        "Running it again"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        (case.failure.lead.is_some() && case.is_reproduced.is_none()).then_some(Cost::Search(1))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        if let Some(scene) = &case.failure.scene
            && let Some(past) = recorded_past(means, scene).await?
        {
            means.past = Some(past);
            case.is_reproduced = Some(true);
            return Ok(());
        }
        if means.startup.is_none() {
            case.setbacks.push(if means.debuggee.gdb.hold() == Some(Hold::Core) {
                Setback::Core
            } else {
                Setback::Attached
            });
            return Ok(());
        }
        let past = open(means, &case.failure).await?;
        let again = fail_again(means.past.insert(past), &case.failure).await?;
        case.is_reproduced = Some(again.is_ok());
        match again {
            // Its addresses are those of the runs to come.
            Ok(again) if !matches!(case.failure.lead, Some(Lead::Checked { .. })) => {
                case.failure.lead = again.lead
            }
            Ok(_) => {}
            Err(end) => case.trail = Some(Trail { end, ..Trail::default() }),
        }
        Ok(())
    }
}

/// `None` unless gdb has been recording.
pub async fn recorded_past(means: &Means<'_>, scene: &Scene) -> Result<Option<Past>> {
    let Debuggee { gdb, scope, cache, .. } = means.debuggee;
    let Some(cpu) = scene.cpu.filter(|_| gdb.is_shared()) else { return Ok(None) };
    if !is_recording(gdb, scope).await {
        return Ok(None);
    }
    let timeline = Timeline::Recorded(Box::new(Reverse::new(gdb.clone(), cpu, scene.thread, scope).await?));
    Ok(Some(Past::new(timeline, scene.clone(), cache.clone(), scope)))
}

/// A past that stands at the start of a contained run, in the program that `failure` is of.
pub async fn open(means: &Means<'_>, failure: &Failure) -> Result<Past> {
    open_run(means, means.startup.as_ref().context("There is no program to run again.")?, failure).await
}

/// The same for another run of that program.
pub async fn open_run(means: &Means<'_>, startup: &Startup, failure: &Failure) -> Result<Past> {
    let (Debuggee { scope, cache, .. }, deadline) = (means.debuggee, means.after_share(means.trail_share));
    let course = course(means.debuggee, startup, failure).await?;
    let cache = cache.fork().await;
    let known = cache.clone();
    let lookout: Lookout = Arc::new(move |gdb: &Debugger, thread| known.expect_scene(gdb, thread));
    let runs = Box::pin(Runs::start(means.runner, course, Purpose::Search(lookout), deadline, scope)).await?;
    Past::of_runs(runs, cache, scope).await
}

pub async fn course(debuggee: &Debuggee, startup: &Startup, failure: &Failure) -> Result<Arc<Course>> {
    let is_installed = |scene: &Scene| {
        scene
            .own()
            .is_some_and(|own| scene.ownership(&scene.frames[own]) == Ownership::InstalledLibraryWithSource)
    };
    Ok(Arc::new(Course {
        readings: Readings::of(&debuggee.gdb, &debuggee.scope).await?,
        lineage: failure.lineage.clone(),
        alarm: (failure.kind() == Kind::Panic).then_some(PANIC_FUNCTION),
        needs_library_info: failure.scene.as_ref().is_some_and(is_installed),
        ..Course::new(startup.clone())
    }))
}

/// Runs on to the fault that is like `first`, or tells what happened instead.
async fn fail_again(past: &mut Past, first: &Failure) -> Result<Result<Failure, End>> {
    let mut instead = None;
    while let Some(signal) = past.next_fault().await? {
        let (pid, output) = (past.timeline.position().0.pid(), past.output().await);
        let again = match signal {
            Some(signal) => Box::pin(failure::read_signal(&past.scene, &signal, pid, &output)).await?,
            None => failure::panicked(&past.scene, last_words::panics(&output).pop()).await?,
        };
        if again.is_like(first) {
            return Ok(Ok(again));
        }
        instead = Some(Box::new(Failure { scene: None, ..again }));
    }
    Ok(Err(End::OtherFailure(instead, past.obstacle().await?)))
}
