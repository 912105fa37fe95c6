//! One contained gdb that a person visits, and how it comes to stand where they do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use crate::bus::Scope;
use crate::exec::Command;
use crate::gdb::mi::{Console, EnableBreakpoint};
use crate::gdb::{Debugger, Phase};
use crate::program::shift::{Layout, Shift};
use crate::protocol::event::DebuggerId;
use crate::run::timeline::{
    Course, Descent, Purpose, Readings, Route, Runs, Stops, Unlike, Unreachable, note_stops,
};
use crate::run::{Runner, Startup};
use crate::text::first_hex;
use crate::triage::{Mark, Past};

/// For one key.
const LIMIT: Duration = Duration::from_secs(120);

pub struct Journey {
    pub past: Past,
    pub gdb: Arc<Debugger>,
    pub course: Arc<Course>,
    /// The person's run that it repeats, if it does.
    repeats: Option<OwnRun>,
    /// The person's breakpoints that are off while it seeks.
    disabled: Vec<u32>,
    shown: Option<Shown>,
}

/// Where the person took over.
#[derive(Clone)]
struct Shown {
    mark: Mark,
    /// Where the mark's route ends, if the write that it ends in was taken back.
    after_write: Option<u64>,
    run: u64,
}

/// What must stay the same for a journey to serve the person's run still.
#[derive(PartialEq)]
struct OwnRun {
    gdb: DebuggerId,
    number: u64,
    readings: Readings,
    written: Option<Vec<String>>,
}

async fn written(runner: &Runner, startup: &Startup, scope: &Scope) -> Result<Option<Vec<String>>> {
    let footprint = runner.footprint(&startup.invocation, scope).await?;
    Ok(footprint.is_complete().then(|| footprint.files.into_iter().map(|file| file.path).collect()))
}

/// `None` once the process has ended.
async fn layout(gdb: &Debugger, scope: &Scope) -> Result<Option<Layout>> {
    let Some(pid) = gdb.pid().filter(|_| gdb.phase().is_live()) else { return Ok(None) };
    let vector = gdb.request(Console("info auxv".into()), scope).await?;
    let loader = vector.lines().find(|line| line.contains("AT_BASE ")).and_then(first_hex);
    let stat =
        gdb.target().run(Command::program(["cat", &format!("/proc/{pid}/stat")]).quiet(), scope).await?;
    Ok(Layout::parse(&stat.stdout_text(), loader.unwrap_or(0)))
}

impl Journey {
    pub fn deadline() -> Instant {
        Instant::now() + LIMIT
    }

    async fn start(
        runner: &Runner,
        course: Arc<Course>,
        written: Option<Vec<String>>,
        scope: &Scope,
    ) -> Result<Self> {
        let runs = Box::pin(Runs::start(
            runner,
            course.clone(),
            Purpose::Visit { written },
            Self::deadline(),
            scope,
        ))
        .await?;
        let gdb = runs.run.gdb.clone();
        let past = Past::of_runs(runs, Arc::default(), scope).await?;
        Ok(Self { past, gdb, course, repeats: None, disabled: Vec::new(), shown: None })
    }

    /// Leaves in `slot` a journey along `course`. The one that is there serves if it can.
    pub async fn along<'a>(
        slot: &'a mut Option<Self>,
        course: &Arc<Course>,
        runner: &Runner,
        scope: &Scope,
    ) -> Result<&'a mut Self> {
        if let Some(other) = slot.take_if(|it| !Arc::ptr_eq(&it.course, course) || it.has_ended()) {
            other.close().await;
        }
        let journey = match slot.take() {
            Some(journey) => journey,
            None => {
                let written = written(runner, &course.startup, scope).await?;
                Self::start(runner, course.clone(), written, scope).await?
            }
        };
        slot.insert(journey).set_out(scope).await
    }

    /// Leaves in `slot` a journey that stands where `own` does.
    pub async fn to_stop_of<'a>(
        slot: &'a mut Option<Self>,
        own: &Debugger,
        runner: &Runner,
        scope: &Scope,
    ) -> Result<&'a mut Self> {
        let startup = Startup::of(own, scope).await?.context(
            "backtrail did not start this process by itself, so it cannot run it again. Start recording to go back.",
        )?;
        let (stops, readings) = (Stops::of(own, scope).await?, Readings::of(own, scope).await?);
        let run = OwnRun {
            gdb: own.id,
            number: stops.run,
            readings,
            written: written(runner, &startup, scope).await?,
        };
        if let Some(other) = slot.take_if(|it| it.repeats.as_ref() != Some(&run) || it.has_ended()) {
            other.close().await;
        }
        let journey = match slot.take() {
            Some(journey) => journey,
            None => {
                let course = Course {
                    lineage: vec![Descent::Exec; stops.execs],
                    layout: layout(own, scope).await?.map(Into::into).unwrap_or_default(),
                    readings: run.readings.clone(),
                    ..Course::new(startup)
                };
                let written = run.written.clone();
                Self { repeats: Some(run), ..Self::start(runner, Arc::new(course), written, scope).await? }
            }
        };
        let journey = slot.insert(journey).set_out(scope).await?;
        journey.past.follow(&Route::default(), &stops, Shift::default()).await?;
        Ok(journey)
    }

    /// Readies the journey that the person is on for a move from where they stand.
    pub async fn take_over(&mut self, scope: &Scope) -> Result<&mut Self> {
        let mut stops = Stops::of(&self.gdb, scope).await?;
        let Shown { mark, after_write, run } = self.shown.clone().context("No moment is shown.")?;
        let (has_moved, (_, _, shift)) = (!stops.is_empty(), self.past.timeline.position());
        self.set_out(scope).await?;
        if has_moved {
            after_write.into_iter().for_each(|address| stops.skip(shift.forth(address)));
            let from = if stops.run != run { &Route::default() } else { mark.moment.route()? };
            self.past.follow(from, &stops, shift).await?;
        }
        Ok(self)
    }

    async fn set_out(&mut self, scope: &Scope) -> Result<&mut Self> {
        if self.shown.take().is_some() {
            let theirs = self.gdb.breakpoints();
            self.disabled = theirs.iter().filter(|it| it.enabled).map(|it| it.number).collect();
            if self.gdb.phase().is_running() {
                self.gdb.interrupt(scope).await?;
            }
            self.set_theirs(false, scope).await?;
            if !Stops::of(&self.gdb, scope).await.is_ok_and(|stops| stops.is_empty()) {
                self.past.lose_track();
            }
            self.past
                .timeline
                .runs()
                .into_iter()
                .for_each(|runs| runs.keep(theirs.iter().map(|it| it.number).collect()));
        }
        self.past.renew(Self::deadline(), scope);
        Ok(self)
    }

    /// Makes the present moment one that the person can go on from.
    pub async fn hand_over(&mut self, scope: &Scope) -> Result<()> {
        self.past.settle().await?;
        self.set_theirs(true, scope).await?;
        self.disabled.clear();
        let run = note_stops(&self.gdb, scope).await?;
        self.shown = Some(Shown { mark: self.past.mark(), after_write: self.past.after_write(), run });
        Ok(())
    }

    /// Turns the person's breakpoints and view of the stack on or off.
    async fn set_theirs(&self, is_enabled: bool, scope: &Scope) -> Result<()> {
        let changes = self.disabled.iter().map(|&number| EnableBreakpoint { number, is_enabled });
        // The search needs the caller of `main`, and the person does not.
        let callers = Console(format!("set backtrace past-main {}", if is_enabled { "off" } else { "on" }));
        self.gdb.batch((changes.collect::<Vec<_>>(), callers), scope).await?.1?;
        Ok(())
    }

    /// Adds what containment has likely kept the run from, so that it is not taken for the program's own doing.
    pub async fn explain(&mut self, error: anyhow::Error, scope: &Scope) -> anyhow::Error {
        let error = match error.downcast_ref() {
            Some(Unreachable::OutOfTime) => anyhow!("The moment was not reached in {} s.", LIMIT.as_secs()),
            Some(Unreachable::Diverged) => {
                anyhow!(Unlike("it takes another course. Input that was typed is not repeated".into()))
            }
            _ => error,
        };
        match self.past.obstacle().await {
            Ok(Some(obstacle)) if error.is::<Unlike>() && !scope.cancel.is_cancelled() => {
                anyhow!("{error} The contained run {obstacle}.")
            }
            _ => error,
        }
    }

    fn has_ended(&self) -> bool {
        matches!(self.gdb.phase(), Phase::Ended(_))
    }

    pub async fn close(self) {
        // Reruns close without fail.
        let _ = self.past.timeline.close().await;
    }
}
