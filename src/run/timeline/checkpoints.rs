//! Saved states of a run, from which a later moment is reached sooner than from the start.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::counters::Counters;
use super::cursor::Tally;
use super::moment::Route;
use super::pins::PINS;
use super::stopped::Stopped;
use crate::gdb::Phase;
use crate::gdb::mi::{Console, Error, StopReason};
use crate::gdb::python::{self, Module};

/// A stretch that is run in less time gets no checkpoint at its end.
const MIN_GAP: Duration = Duration::from_millis(40);
/// Nor does one that takes less than this many times as long as the last checkpoint took to save.
const GAP_PER_COST: u32 = 3;
const MAX_COUNT: usize = 100;
const MAX_BYTES: u64 = 1 << 30;

static CHECKPOINTS: Module = python::module!("checkpoints", [PINS]);

python::functions! {
    in CHECKPOINTS;
    fn save(number: u64, written: &Option<Vec<String>>, is_contained: bool) -> Option<u64>;
    fn restore(number: u64, written: &Option<Vec<String>>, is_contained: bool) -> bool;
    fn forget(number: u64) -> ();
}

/// A moment, with what it takes to go on from there.
#[derive(Clone, Default)]
pub(super) struct Checkpoint {
    number: u64,
    pub route: Route,
    /// Those that the process has there.
    pub counters: Counters,
    /// Of the route's last stage.
    pub tally: Tally,
    /// The one that it is about to get.
    signal: Option<String>,
}

pub(super) struct Checkpoints {
    /// The one that was last used comes last.
    saved: Vec<Checkpoint>,
    /// The files that the run changes, if they are known. No checkpoint is restored across a change to one.
    written: Option<Vec<String>>,
    made: u64,
    /// Of the last saving.
    cost: Duration,
    /// How long the program has run since it last stood at a checkpoint.
    pub ran: Duration,
}

pub(super) enum Restored {
    Done,
    /// The process is as it was.
    Refused,
    /// The process is of no more use.
    Broken,
}

impl Checkpoints {
    pub fn new(written: Option<Vec<String>>) -> Self {
        Self { saved: Vec::new(), written, made: 0, cost: Duration::ZERO, ran: Duration::ZERO }
    }

    /// Those that all of `routes` lead through, the latest first. A run cannot go on from a fault as it first did.
    pub fn on(&self, routes: &[&Route]) -> Vec<Checkpoint> {
        let is_on = |it: &&Checkpoint| {
            let is_left = |rest: Route| rest.stages.is_empty() || it.signal.is_none();
            routes.iter().all(|route| route.after(&it.route).is_some_and(is_left))
        };
        let mut found: Vec<_> = self.saved.iter().filter(is_on).cloned().collect();
        found.sort_by_key(|it| std::cmp::Reverse(it.route.length()));
        found
    }

    /// Saves the present moment, if it took long enough to come to, or is the start.
    pub async fn offer(
        &mut self,
        stopped: Stopped<'_>,
        route: Route,
        counters: &Counters,
        tally: Tally,
    ) -> Result<()> {
        let is_due = self.ran >= MIN_GAP.max(GAP_PER_COST * self.cost) || route.stages.is_empty();
        let Phase::Stopped(halt) = stopped.gdb.phase() else { return Ok(()) };
        let is_known = self.saved.iter().any(|it| it.route == route);
        if !is_due || is_known || matches!(halt.reason, StopReason::Syscall { .. }) {
            return Ok(());
        }
        let (began, signal) = (Instant::now(), halt.stop.signal.clone());
        self.made += 1;
        let bytes = stopped
            .gdb
            .python(save(self.made, &self.written, stopped.gdb.is_contained()), stopped.scope)
            .await?;
        (self.cost, self.ran) = (began.elapsed(), Duration::ZERO);
        let Some(bytes) = bytes else { return Ok(()) };
        self.saved.push(Checkpoint { number: self.made, route, counters: counters.clone(), tally, signal });
        // Two go for each that comes, so that the bytes fall even where checkpoints share most of them.
        let excess = if bytes > MAX_BYTES { 2 } else { self.saved.len().saturating_sub(MAX_COUNT) };
        for old in self.saved.drain(..excess.min(self.saved.len() - 1)).collect::<Vec<_>>() {
            stopped.gdb.python(forget(old.number), stopped.scope).await?;
        }
        Ok(())
    }

    /// The process must have no counters. It is left to be settled.
    pub async fn restore(&mut self, stopped: Stopped<'_>, checkpoint: &Checkpoint) -> Result<Restored> {
        let outcome = stopped
            .gdb
            .python(restore(checkpoint.number, &self.written, stopped.gdb.is_contained()), stopped.scope)
            .await;
        let used = self.saved.extract_if(.., |it| it.number == checkpoint.number).next();
        self.ran = Duration::ZERO;
        Ok(match outcome {
            Err(Error::Refused(_)) => Restored::Broken,
            outcome => {
                self.saved.extend(used);
                if outcome? { Restored::Done } else { Restored::Refused }
            }
        })
    }
}

impl Checkpoint {
    /// Has gdb pass the signal on when the program next moves, as it would have at first.
    pub fn requeued_signal(&self) -> Option<Console> {
        self.signal.as_ref().map(|signal| Console(format!("queue-signal {signal}")))
    }
}
