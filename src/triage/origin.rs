//! Traces what the user asks about, and no failure: a value at their own stop, or a line of output.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::case::{self, Case, End, Setback};
use super::evidence::{Claim, Number, Thing};
use super::experiments::Bench;
use super::failure::{Debuggee, Failure, Lead, Symptom, is_at_fault};
use super::job::DEFAULT_BUDGET;
use super::landmarks::Landmarks;
use super::past::Past;
use super::plan::Plan;
use super::probe::Datum;
use super::report::{self, NEVER_AGAIN};
use super::scene::{Scene, naming};
use super::source::{Cost, Means};
use super::sources::output::Output;
use super::sources::reproduction;
use super::sources::trail::{Tracer, follow_lead};
use crate::bus::Scope;
use crate::gdb::mi::ListThreadIds;
use crate::gdb::{Calls, Debugger, Hold, Phase, classify};
use crate::protocol::triage::{Site, Trail};
use crate::run::timeline::{Moment, Route, Trigger};
use crate::run::{Runner, Startup};

const COMPARED_FRAMES: usize = 6;

async fn means<'a>(
    runner: &'a Runner,
    landmarks: &'a Landmarks,
    debuggee: &'a Debuggee,
) -> Result<Means<'a>> {
    let (startup, deadline) =
        (Startup::of(&debuggee.gdb, &debuggee.scope).await?, Instant::now() + DEFAULT_BUDGET);
    let (run_time, bench) = (Duration::ZERO, Bench::new(runner, &debuggee.scope));
    Ok(Means {
        debuggee,
        runner,
        startup,
        build: None,
        past: None,
        run_time,
        deadline,
        trail_share: 1.0,
        bench,
        landmarks,
        publish: &|_| {},
    })
}

/// The line that printed `printed`, which is one line of `output`, and the trail of its value.
pub async fn output_origin(
    runner: &Runner,
    gdb: Arc<Debugger>,
    printed: &str,
    output: &str,
    scope: &Scope,
) -> Result<Option<(Site, Option<Trail>)>> {
    let (debuggee, landmarks) = (Debuggee::new(gdb, scope), Landmarks::default());
    let mut means = means(runner, &landmarks, &debuggee).await?;
    let mut case =
        Case::new(Failure { output: output.into(), ..Failure::new(Symptom::Printed(printed.into())) });
    let searched =
        Box::pin(Plan::new(&[&Output], Cost::Search(u32::MAX)).carry_out(&mut case, &mut means)).await;
    means.close().await.and(searched)?;
    if let Some(Setback::Failed { error, .. }) = case.setbacks.pop() {
        case.trail = Some(case::Trail { end: End::Failed(format!("{error:#}")), ..case::Trail::default() });
    }
    let printer = case.evidence.iter().find(|it| matches!(it.claim, Claim::Printed { .. }));
    Ok(printer.map(|it| (it.site.clone(), case.trail.as_ref().map(report::trail))))
}

/// Traces `expr`, as the selected frame of `gdb` sees it. That gdb is where it was afterwards.
pub async fn value_origin(
    runner: &Runner,
    landmarks: &Landmarks,
    gdb: Arc<Debugger>,
    expr: &str,
    scope: &Scope,
) -> Result<Trail> {
    ensure!(
        matches!(gdb.phase(), Phase::Stopped(_)),
        "The program is not stopped. Run it to a fault or a breakpoint first: triage or gdb_run does."
    );
    // After a fault this selects the user's own frame.
    let frame = gdb.context(scope).await?.frame.level as usize;
    let debuggee = Debuggee::new(gdb, scope);
    let scene = debuggee.scene(debuggee.ask(ListThreadIds).await??.selected).await?;
    let (mut means, runs_before) = (means(runner, landmarks, &debuggee).await?, runner.counts());
    means.past = reproduction::recorded_past(&means, &scene).await?;
    let _progress = scope.progress(format!("Tracing {expr}"));
    let trail = Box::pin(trace(&mut means, &scene, frame, expr)).await;
    let is_rerun = means.past.as_mut().is_some_and(|past| past.timeline.runs().is_some());
    means.close().await?;
    let (trail, runs) = (trail?, runner.counts() - runs_before);
    let reproduced = is_rerun.then_some(!matches!(trail.end, End::NoSuchStop));
    Ok(Trail { reproduced, reruns: runs.real + runs.contained, ..report::trail(&trail) })
}

async fn trace(means: &mut Means<'_>, scene: &Scene, frame: usize, expr: &str) -> Result<case::Trail> {
    let gdb = &means.debuggee.gdb;
    if means.past.is_none() && means.startup.is_none() {
        ensure!(
            gdb.hold() != Some(Hold::Core),
            "A core has no past. Run the program itself, with the input that made it crash."
        );
        bail!(NEVER_AGAIN);
    }
    let datum = traceable(gdb, scene, frame, expr, &means.debuggee.scope).await?;
    if means.past.is_none() {
        let (is_fault, wanted) = (is_at_fault(&gdb.phase()), Likeness::of(scene, frame, expr).await?);
        let past =
            reproduction::open(means, &Failure::at(scene, Symptom::Printed(String::new()), None).await?)
                .await?;
        let past = means.past.insert(past);
        if !find_same_stop(past, scene, &wanted, is_fault).await? {
            return Ok(case::Trail { start: start_of(&datum), end: End::NoSuchStop, steps: Vec::new() });
        }
    }
    let past = means.past.as_mut().context("There is no past.")?;
    trace_from(past, frame, expr, means.landmarks, &means.debuggee.scope).await
}

fn start_of(datum: &Datum) -> Option<(Thing, Number)> {
    let number = Number { bits: datum.bits?, size: datum.size, is_pointer: datum.is_pointer() };
    Some((Thing::Expression(datum.expr.clone()), number))
}

/// Traces `expr` as `frame` sees it at the present moment of `past`, and shows the trail as it grows.
pub async fn trace_from(
    past: &mut Past,
    frame: usize,
    expr: &str,
    landmarks: &Landmarks,
    scope: &Scope,
) -> Result<case::Trail> {
    let datum =
        naming::datum(&past.scene, frame, expr).await?.context("The second run has no such value.")?;
    let (number, start) = (Some(scope.bus.next_id()), past.mark());
    let show = |trail: &case::Trail| landmarks.publish(number, trail, &start, false, scope);
    let mut tracer = Tracer::new(past, 0);
    (tracer.trail.start, tracer.watcher) = (start_of(&datum), &show);
    follow_lead(&mut tracer, &Lead::Variable { frame, datum }).await?;
    landmarks.publish(number, &tracer.trail, &start, true, scope);
    Ok(tracer.trail)
}

/// Tells what is wrong with `expr`, unless the selected frame of `gdb` has such a value and it can be traced.
pub async fn check_traceable(gdb: &Arc<Debugger>, expr: &str, scope: &Scope) -> Result<()> {
    let frame = gdb.context(scope).await?.frame.level as usize;
    let debuggee = Debuggee::new(gdb.clone(), scope);
    let scene = debuggee.scene(debuggee.ask(ListThreadIds).await??.selected).await?;
    traceable(gdb, &scene, frame, expr, scope).await.map(drop)
}

async fn traceable(gdb: &Debugger, scene: &Scene, frame: usize, expr: &str, scope: &Scope) -> Result<Datum> {
    ensure!(
        classify::is_pure(expr),
        "`expr` must name a variable, a member or an element, such as `node->next`, and change nothing."
    );
    let Some(datum) = naming::datum(scene, frame, expr).await? else {
        let refusal = gdb.evaluate(expr, Calls::Forbidden, scope).await.err();
        bail!(
            "Cannot read `{expr}` in the selected frame. {}",
            refusal.map(|it| it.to_string()).unwrap_or_default()
        );
    };
    let told = format!("`{expr}` is {} ({}).", datum.shown(), datum.type_name);
    ensure!(
        datum.bits.is_some(),
        "{told} Only a number or a pointer can be traced: name one member or element."
    );
    Ok(datum)
}

/// What two runs must share for their stops to count as the same.
struct Likeness<'a> {
    frame: usize,
    expr: &'a str,
    places: Vec<Site>,
    value: Option<String>,
    /// Some may be uninitialised, so they only rank the stops that agree in the rest.
    locals: Vec<String>,
}

impl<'a> Likeness<'a> {
    async fn of(scene: &Scene, frame: usize, expr: &'a str) -> Result<Self> {
        // The stack lies elsewhere in another gdb, and without a fixed layout so does everything.
        let is_address = |word: &&str| word.len() == 14 && word.trim_start_matches('@').starts_with("0x");
        let without_address =
            |value: &str| value.split(' ').filter(|word| !is_address(word)).collect::<Vec<_>>().join(" ");
        let (own, mut locals) = (scene.own_frames(), Vec::new());
        for &frame in own.iter().take(COMPARED_FRAMES) {
            let variables = scene.probe.variables(scene.at(frame)).await?;
            locals
                .extend(variables.iter().map(|it| without_address(it.value.as_deref().unwrap_or_default())));
        }
        let value = naming::datum(scene, frame, expr).await?.map(|datum| without_address(&datum.text));
        Ok(Self {
            frame,
            expr,
            places: own.into_iter().map(|frame| scene.place(frame)).collect(),
            value,
            locals,
        })
    }

    /// How many locals differ. `None` when it is another stop.
    async fn distance(&self, scene: &Scene) -> Result<Option<usize>> {
        let other = Self::of(scene, self.frame, self.expr).await?;
        let differing = self.locals.iter().zip(&other.locals).filter(|(ours, theirs)| ours != theirs).count();
        Ok((self.places == other.places && self.value == other.value).then_some(differing))
    }
}

/// Leaves the rerun at the first stop that has the stack and the values of `scene`, or else at the nearest.
async fn find_same_stop(
    past: &mut Past,
    scene: &Scene,
    wanted: &Likeness<'_>,
    is_fault: bool,
) -> Result<bool> {
    if is_fault {
        while past.next_fault().await?.is_some() {
            if wanted.distance(&past.scene).await?.is_some() {
                return Ok(true);
            }
        }
        return Ok(false);
    }
    let Some(address) = scene.maps.relocate(scene.pc(), &past.scene.maps) else { return Ok(false) };
    let mut nearest = None;
    for count in 1.. {
        if !past.next_arrival(address, count).await? {
            break;
        }
        match wanted.distance(&past.scene).await? {
            Some(0) => return Ok(true),
            Some(distance) if nearest.is_none_or(|(least, _)| distance < least) => {
                nearest = Some((distance, count))
            }
            _ => {}
        }
    }
    let Some((_, count)) = nearest else { return Ok(false) };
    let moment = Moment::Reached(Route::default().then(&[Trigger::instruction(address)], count));
    past.go_to(&past.mark_at(moment)).await.map(|()| true)
}
