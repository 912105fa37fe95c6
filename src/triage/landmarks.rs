//! The moments that a report names, kept so that a person can go to them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};

use super::case::{self, Case};
use super::evidence::{Claim, Evidence};
use super::past::{Mark, Past};
use super::probe::Datum;
use super::rank::rank;
use super::report;
use super::scene::naming;
use crate::bus::Scope;
use crate::exec::lock;
use crate::gdb::mi::Location;
use crate::protocol::triage::{Destination, Site, Trail, TriageEvent};
use crate::run::timeline::{Course, Moment, Route, Trigger, Unlike};

const NO_PAST: &str = "A core or an attached process cannot be run again, so it has no moment to go to.";

#[derive(Default)]
pub struct Landmarks(Mutex<Known>);

#[derive(Default)]
struct Known {
    places: Vec<(Destination, Landmark)>,
    /// By the number of the trace.
    steps: HashMap<Option<u64>, Vec<Landmark>>,
}

/// A line, and what is known of the time at which it matters.
#[derive(Clone)]
pub struct Landmark {
    pub course: Arc<Course>,
    site: Site,
    time: Time,
    /// What its line's names held then.
    values: Vec<Datum>,
}

#[derive(Clone)]
enum Time {
    /// It is on the stack then.
    At(Mark),
    /// It has run at some time before then.
    Before(Mark),
    /// The run has no end to count back from.
    Unknown,
}

/// Which time a line was reached.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    Exact,
    LastRun,
    FirstRun,
}

impl Landmarks {
    /// The program is another one now.
    pub fn forget(&self) {
        *lock(&self.0) = Known::default();
    }

    pub fn find(&self, destination: &Destination) -> Result<Landmark> {
        let known = lock(&self.0);
        let found = match destination {
            Destination::Step { trace, index } => known.steps.get(trace).and_then(|steps| steps.get(*index)),
            _ => known.places.iter().find(|(place, _)| place == destination).map(|(_, landmark)| landmark),
        };
        found.cloned().with_context(|| match known.places.is_empty() && known.steps.is_empty() {
            true => {
                format!("{NO_PAST} Nor has a report from before a rebuild or a resume: run triage again.")
            }
            false => "No run is known to come to that line.".into(),
        })
    }

    pub(super) fn note_case(&self, case: &Case) {
        let Some((course, end)) = case.course.as_ref().map(|course| (course, case.end.as_ref())) else {
            return self.forget();
        };
        let of = |it: &Evidence| {
            let is_on_stack = matches!(it.claim, Claim::Failed | Claim::Called { .. });
            match end.filter(|_| is_on_stack && it.mark.is_none() && end.is_some_and(Mark::is_at_fault)) {
                Some(end) => Landmark::new(&it.site, Time::At(end.clone()), course),
                None => Landmark::of(it, end, course),
            }
        };
        let failure =
            case.failure.location.iter().map(|site| Evidence::observed(Claim::Failed, site.clone()));
        let mut places: Vec<_> = failure.map(|it| (Destination::Failure, of(&it))).collect();
        places.extend(
            rank(case).suspects.into_iter().map(|it| (Destination::Suspect(it.site.clone()), of(it))),
        );
        for (way, is_passing) in case.results.parting.iter().flat_map(|(_, ways)| ways).zip([false, true]) {
            places.extend(
                way.iter().map(|way| (Destination::Parting { is_passing }, Landmark::of(way, None, course))),
            );
        }
        let mut known = lock(&self.0);
        known.places = places;
        known.steps.insert(None, steps(case.steps(), end, course));
    }

    /// Shows a trail as far as it has come back from `start`. `number` is `None` for the failure's own.
    pub(super) fn publish(
        &self,
        number: Option<u64>,
        trail: &case::Trail,
        start: &Mark,
        is_whole: bool,
        scope: &Scope,
    ) {
        if let Some(course) = &start.course {
            lock(&self.0).steps.insert(number, steps(&trail.steps, Some(start), course));
        }
        let told = report::trail(trail);
        let trail = Arc::new(Trail { end: if is_whole { told.end.clone() } else { String::new() }, ..told });
        scope.emit(TriageEvent::Traced { number, trail });
    }
}

/// A step that has no mark of its own lies before the step that came after it.
fn steps(steps: &[Evidence], end: Option<&Mark>, course: &Arc<Course>) -> Vec<Landmark> {
    let landmark = |(index, step): (usize, &Evidence)| {
        let later = steps[..index].iter().rev().find_map(|it| it.mark.as_ref());
        Landmark::of(step, later.or(end), course)
    };
    steps.iter().enumerate().map(landmark).collect()
}

impl Landmark {
    fn new(site: &Site, time: Time, usual: &Arc<Course>) -> Self {
        let own = if let Time::At(mark) | Time::Before(mark) = &time { mark.course.clone() } else { None };
        Self { course: own.unwrap_or(usual.clone()), site: site.clone(), time, values: Vec::new() }
    }

    fn of(evidence: &Evidence, later: Option<&Mark>, usual: &Arc<Course>) -> Self {
        // A moment in gdb's recording means nothing to another run.
        let is_routed = |mark: &&Mark| mark.course.is_some();
        match (evidence.mark.as_ref().filter(is_routed), later.filter(is_routed)) {
            (Some(mark), _) => Self {
                values: evidence.values.clone(),
                ..Self::new(&evidence.site, Time::At(mark.clone()), usual)
            },
            (None, Some(later)) => Self::new(&evidence.site, Time::Before(later.clone()), usual),
            (None, None) => Self::new(&evidence.site, Time::Unknown, usual),
        }
    }

    /// Takes `past`, which must be of this course, there. Gives the frame of the line.
    pub async fn reach(&self, past: &mut Past) -> Result<(usize, Arrival)> {
        let arrival = match &self.time {
            Time::At(mark) => {
                past.go_to(mark).await?;
                Arrival::Exact
            }
            Time::Before(mark) => {
                // The line may be in a library that is loaded late.
                past.go_to(mark).await?;
                if !past.back_to(&self.line_starts(past).await?).await? {
                    bail!("{} does not run before that.", self.site);
                }
                Arrival::LastRun
            }
            Time::Unknown => {
                let moment = Moment::Reached(Route::default().then(&self.line_starts(past).await?, 1));
                past.go_to(&past.mark_at(moment)).await?;
                Arrival::FirstRun
            }
        };
        let scene = &past.scene;
        let is_there = |frame: &usize| {
            let place = scene.place(*frame);
            (&place.file, place.line) == (&self.site.file, self.site.line)
        };
        // A function that ends in a jump has left the stack, and gdb moves a line without code to the next.
        let may_be_elsewhere =
            arrival != Arrival::Exact || self.values.is_empty() && !past.mark().is_at_fault();
        let is_elsewhere = || scene.own().filter(|_| may_be_elsewhere);
        let frame = (0..scene.frames.len()).find(is_there).or_else(is_elsewhere);
        let frame = frame.ok_or_else(|| {
            Unlike(format!("it is at {}, and not at {}", scene.place(scene.own().unwrap_or(0)), self.site))
        })?;
        self.check_values(past, frame).await?;
        Ok((frame, arrival))
    }

    async fn line_starts(&self, past: &Past) -> Result<Vec<Trigger>> {
        let (Some(file), Some(line)) = (self.site.file.clone(), self.site.line) else {
            bail!("{} has no line to go to. Build it with -g.", self.site);
        };
        let located = past.scene.probe.locate(Location::Line { file, line }).await?;
        let addresses = located.with_context(|| format!("{} has no code of its own.", self.site))?.addresses;
        Ok(addresses.into_iter().map(Trigger::instruction).collect())
    }

    async fn check_values(&self, past: &Past, frame: usize) -> Result<()> {
        for was in &self.values {
            let Some(is) = naming::datum(&past.scene, frame, &was.expr).await? else { continue };
            // Memory that nothing has set may hold a stack canary or a cache key, which differ from run to run.
            let is_random =
                |datum: &Datum| datum.bits.is_some_and(|bits| (1..0xffff).contains(&(bits >> 48)));
            if is.bits != was.bits && !(is_random(&is) && is_random(was)) {
                bail!(Unlike(format!("`{}` is {} there, and was {}", was.expr, is.shown(), was.shown())));
            }
        }
        Ok(())
    }
}
