//! The person's commands that change the moment, and the way to their own stop again.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::backwards::{self, Points};
use super::journey::Journey;
use crate::bus::{Cancelled, Scope};
use crate::exec::lock;
use crate::gdb::{Debugger, Debuggers, Hold, Observer, Phase};
use crate::inspect::Inspector;
use crate::program::shift::Shift;
use crate::protocol::debug::{DebugCommand, FineMotion, Frame, Motion, TravelCommand};
use crate::protocol::inspect::PaneCommand;
use crate::protocol::run::Level;
use crate::protocol::subject::Subject;
use crate::protocol::triage::Destination;
use crate::run::Runner;
use crate::run::timeline::{note_stops, pin};
use crate::triage::{self, Arrival, Landmarks, Scene};

pub struct Traveller {
    debuggers: Arc<Debuggers>,
    runner: Arc<Runner>,
    inspector: Arc<Inspector>,
    landmarks: Arc<Landmarks>,
    /// Locked while it seeks. It outlasts a visit, with its checkpoints.
    journey: Mutex<Option<Journey>>,
    seeking: std::sync::Mutex<CancellationToken>,
}

/// Where a seek has ended.
struct Landing {
    frame: usize,
    summary: String,
    destination: Option<Destination>,
}

/// The selected frame, in a way that another gdb can find, which may list other frames of libraries.
#[derive(Default)]
struct Selection {
    address: u64,
    function: String,
    /// Among the frames that have both.
    rank: usize,
}

/// Has the shared gdb note what it takes to lead another run to its stop.
struct Witness;

#[async_trait::async_trait]
impl Observer for Witness {
    async fn loaded(&self, gdb: &Arc<Debugger>, scope: &Scope) -> Result<()> {
        // Without gdb's Python the program can still be debugged forwards, and a reverse key tells what is missing.
        if matches!(gdb.subject(), Some(Subject::Program(_))) {
            let _ = tokio::join!(note_stops(gdb, scope), pin(gdb, None, scope));
        }
        Ok(())
    }
}

impl Selection {
    async fn of(gdb: &Debugger, shift: Shift, scope: &Scope) -> Result<Self> {
        if !matches!(gdb.phase(), Phase::Stopped(_)) {
            return Ok(Self::default());
        }
        let context = gdb.context(scope).await?;
        let Frame { level, address, function, .. } = context.frame.clone();
        let is_twin = |it: &&Frame| it.level < level && it.address == address && it.function == function;
        let rank = context.stack.iter().filter(is_twin).count();
        Ok(Self { address: shift.back(address), function, rank })
    }

    fn among(&self, scene: &Scene) -> usize {
        let is_it = |(_, it): &(usize, &Frame)| it.address == self.address && it.function == self.function;
        let found = scene.frames.iter().enumerate().filter(is_it).nth(self.rank);
        found.map(|(frame, _)| frame).or(scene.own()).unwrap_or(0)
    }
}

impl Traveller {
    pub fn new(
        debuggers: Arc<Debuggers>,
        runner: Arc<Runner>,
        inspector: Arc<Inspector>,
        landmarks: Arc<Landmarks>,
    ) -> Self {
        Self {
            debuggers,
            runner,
            inspector,
            landmarks,
            journey: Mutex::default(),
            seeking: Default::default(),
        }
    }

    /// From now on a person can go back from each stop of the shared gdb.
    pub fn watch_runs(&self) {
        self.debuggers.observe(Arc::new(Witness));
    }

    /// Carries out any command of the person's, at the moment that they are at.
    #[crate::boxed]
    pub async fn command(&self, command: DebugCommand, scope: &Scope) -> Result<()> {
        use DebugCommand::{Move, OpenSource, Pane, Resize, Travel};
        match command {
            Pane(PaneCommand::Show(_) | PaneCommand::Reread { .. }) | Resize { .. } | OpenSource { .. } => {}
            Travel(TravelCommand::Return) => return self.come_back(false, scope).await,
            Pane(PaneCommand::Restart) => self.come_back(false, scope).await?,
            Pane(PaneCommand::Rebuild { .. }) => self.come_back(true, scope).await?,
            // A key that comes during a seek was meant for neither moment.
            _ if self.journey.try_lock().is_err() => return Ok(()),
            Travel(TravelCommand::Visit(destination)) => {
                return Box::pin(self.visit(destination, scope)).await;
            }
            Travel(TravelCommand::Trace(expression)) => {
                return Box::pin(self.trace(&expression, scope)).await;
            }
            Move(Motion::Fine(motion)) if motion.is_reverse() && self.goes_back_by_runs() => {
                return Box::pin(self.reverse(motion, scope)).await;
            }
            Pane(PaneCommand::ToggleRecording) if self.debuggers.visited().is_some() => {
                bail!("The past needs no recording: the reverse keys work here as it is.")
            }
            _ => {}
        }
        self.inspector.command(command, scope).await
    }

    /// Otherwise gdb has a recording to go through, or the program is not backtrail's to start.
    fn goes_back_by_runs(&self) -> bool {
        let is_started = |gdb: Arc<Debugger>| {
            matches!(gdb.subject(), Some(Subject::Program(_)))
                && matches!(gdb.hold(), None | Some(Hold::Started))
                && !gdb.status().borrow().is_recording
        };
        self.debuggers.visited().is_some() || self.debuggers.current().is_some_and(is_started)
    }

    /// With `forgets`, the program is about to become another.
    async fn come_back(&self, forgets: bool, scope: &Scope) -> Result<()> {
        lock(&self.seeking).cancel();
        let mut journey = scope.cancellable(self.journey.lock()).await?;
        let visited = self.debuggers.visited();
        self.debuggers.end_visit(scope);
        if let Some(gdb) = visited.filter(|gdb| gdb.phase().is_running()) {
            gdb.interrupt(scope).await?;
        }
        if forgets {
            self.landmarks.forget();
            if let Some(journey) = journey.take() {
                journey.close().await;
            }
        }
        Ok(())
    }

    /// Hides the past while `work` moves through it, and then shows where that has landed, or else the person's own stop.
    async fn seek(
        &self,
        task: &str,
        scope: &Scope,
        work: impl AsyncFnOnce(&mut Option<Journey>, &Scope) -> Result<Option<Landing>>,
    ) -> Result<()> {
        let Ok(mut slot) = self.journey.try_lock() else { return Ok(()) };
        let (scope, was_away) = (&scope.child(), self.debuggers.visited());
        *lock(&self.seeking) = scope.cancel.clone();
        let _progress = scope.progress(task);
        self.debuggers.begin_seeking(scope);
        let shown = async {
            let (Some(landing), Some(journey)) = (work(&mut slot, scope).await?, &mut *slot) else {
                return Ok(false);
            };
            journey.hand_over(scope).await?;
            if was_away.as_ref().is_none_or(|gdb| gdb.id != journey.gdb.id) {
                self.inspector.welcome(&journey.gdb, scope).await;
            }
            let level = journey.past.scene.at(landing.frame).level;
            self.debuggers.visit(&journey.gdb, level, landing.summary, landing.destination, scope).await?;
            anyhow::Ok(true)
        };
        let shown = Box::pin(shown).await;
        if !matches!(shown, Ok(true)) {
            self.debuggers.end_visit(scope);
        }
        match (shown, &mut *slot) {
            (Err(error), Some(journey)) if !error.is::<Cancelled>() => {
                let error = journey.explain(error, scope).await;
                bail!("{error:#}{}", if was_away.is_some() { " You are at your own stop again." } else { "" })
            }
            (shown, _) => shown.map(drop),
        }
    }

    async fn visit(&self, destination: Destination, scope: &Scope) -> Result<()> {
        let landmark = self.landmarks.find(&destination)?;
        self.seek("Going to that moment", scope, async |slot, scope| {
            let journey = Journey::along(slot, &landmark.course, &self.runner, scope).await?;
            let (frame, arrival) = Box::pin(landmark.reach(&mut journey.past)).await?;
            let summary = match (arrival, &destination) {
                (Arrival::LastRun, _) => "the last time that this line ran",
                (Arrival::FirstRun, _) => "the first time that this line ran",
                (_, Destination::Parting { is_passing: true }) => "where the passing run parts",
                (_, Destination::Parting { is_passing: false }) => "where the failing run parts",
                _ if journey.past.after_write().is_some() => "just before the write",
                _ if journey.past.mark().is_at_fault() => "at the failure",
                _ => "on the trail",
            };
            Ok(Some(Landing { frame, summary: summary.into(), destination: Some(destination) }))
        })
        .await
    }

    /// The gdb that the person sees, whether that is in the past, and how its addresses are shifted. `None` while it runs.
    async fn standpoint(&self, scope: &Scope) -> Result<Option<(Arc<Debugger>, bool, Shift)>> {
        let (gdb, is_away) = (self.debuggers.followed(scope).await?, self.debuggers.visited().is_some());
        ensure!(
            !matches!(gdb.phase(), Phase::Empty | Phase::Ready),
            "The program has not run yet, so it has no past."
        );
        let journey = self.journey.try_lock().ok();
        let shift = journey
            .as_deref()
            .and_then(Option::as_ref)
            .filter(|_| is_away)
            .map(|it| it.past.timeline.position().2);
        Ok(gdb.can_move().then(|| (gdb, is_away, shift.unwrap_or_default())))
    }

    async fn take_up<'a>(
        &self,
        slot: &'a mut Option<Journey>,
        gdb: &Debugger,
        scope: &Scope,
    ) -> Result<&'a mut Journey> {
        match gdb.is_shared() {
            true => Box::pin(Journey::to_stop_of(slot, gdb, &self.runner, scope)).await,
            false => Box::pin(slot.as_mut().context("The other run has ended.")?.take_over(scope)).await,
        }
    }

    async fn reverse(&self, motion: FineMotion, scope: &Scope) -> Result<()> {
        let Some((gdb, is_away, shift)) = self.standpoint(scope).await? else { return Ok(()) };
        let selection = Selection::of(&gdb, shift, scope).await?;
        let points = match motion {
            FineMotion::ReverseContinue => Some(Points::of(&gdb, shift, scope).await?),
            _ => None,
        };
        self.seek("Going back", scope, async |slot, scope| {
            let past = &mut self.take_up(slot, &gdb, scope).await?.past;
            let (start, frame) = (past.mark(), selection.among(&past.scene));
            let (summary, why_not) = match (motion, &points) {
                (_, Some(points)) => (
                    Box::pin(points.go_back(past)).await?,
                    "No breakpoint or watchpoint is hit before this moment.",
                ),
                (FineMotion::ReverseFinish, _) => {
                    let has_caller = Box::pin(backwards::call(past, frame)).await?;
                    (
                        has_caller.then(|| "back at the call".into()),
                        "No code of the program has called this function.",
                    )
                }
                _ => {
                    let has_moved = match motion {
                        FineMotion::ReverseStep => Box::pin(backwards::into_call(past, frame, scope)).await?,
                        _ => Box::pin(backwards::line(past, frame)).await?.is_some(),
                    };
                    (has_moved.then(|| "stepped back".into()), "No line of the program runs before this one.")
                }
            };
            if let Some(summary) = summary {
                let has_line = past.scene.frames[0].line.is_some() && past.after_write().is_none();
                let frame = past.scene.own().filter(|_| !has_line).unwrap_or(0);
                return Ok(Some(Landing { frame, summary, destination: None }));
            }
            scope.notice(Level::Warning, why_not);
            if is_away {
                past.go_to(&start).await?;
            }
            Ok(is_away.then(|| Landing { frame, summary: "no further back".into(), destination: None }))
        })
        .await
    }

    /// The person stays where they are.
    async fn trace(&self, expression: &str, scope: &Scope) -> Result<()> {
        let standpoint =
            self.standpoint(scope).await?.filter(|(gdb, ..)| matches!(gdb.phase(), Phase::Stopped(_)));
        let (gdb, is_away, shift) =
            standpoint.context("The program is not stopped, so no variable has a value.")?;
        if !self.goes_back_by_runs() {
            return triage::value_origin(&self.runner, &self.landmarks, gdb, expression, scope)
                .await
                .map(drop);
        }
        triage::check_traceable(&gdb, expression, scope).await?;
        let selection = Selection::of(&gdb, shift, scope).await?;
        self.seek(&format!("Tracing {expression}"), scope, async |slot, scope| {
            let past = &mut self.take_up(slot, &gdb, scope).await?.past;
            let (start, frame) = (past.mark(), selection.among(&past.scene));
            Box::pin(triage::trace_from(past, frame, expression, &self.landmarks, scope)).await?;
            if is_away {
                past.renew(Journey::deadline(), scope);
                past.go_to(&start).await?;
            }
            Ok(is_away.then(|| Landing { frame, summary: format!("traced {expression}"), destination: None }))
        })
        .await
    }
}
