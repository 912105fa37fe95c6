//! Has gdb's Python make the passes of a search, all in one round trip. What that cannot do is left to `passes`: visits,
//! other processes, milestones, system calls, and a gdb that has no Python or is not beside the program.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cursor::{ARRIVED, Cursor, CursorPlan, Job, Tally};
use super::moment::{Route, Trigger, Unreachable};
use super::stopped::Stopped;
use crate::gdb::Debugger;
use crate::gdb::mi::{Error, Refusal, RefusalKind};
use crate::gdb::python::{self, Call, Module};
use crate::gdb::system_calls::restart_line;
use crate::program::shift::Layout;

pub const FATAL_SIGNALS: [&str; 7] =
    ["SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS"];

static DRIVER: Module = python::module!("driver", []);

python::functions! {
    in DRIVER;
    fn start(rules: &Rules) -> Option<Began>;
    fn run(rules: &Rules, plans: &[Plan], stack: u64, is_at_start: bool) -> Outcome;
}

/// Asks ahead what its owner will want to know of a thread at the end of a move.
pub type Lookout = Arc<dyn Fn(&Debugger, u32) + Send + Sync>;

#[derive(Serialize)]
struct Rules {
    alarm: Option<&'static str>,
    arrived: &'static str,
    fatal_signals: [&'static str; 7],
    restart_system_calls: String,
}

/// One pass. Its count is not settled if it ends at a `doubtful` address, or `word` is not as it was last written.
#[derive(Serialize)]
pub(super) struct Plan {
    seeker: CursorPlan,
    counter: CursorPlan,
    cap: u64,
    doubtful: Vec<u64>,
    word: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Began {
    stat: String,
    loader: u64,
    /// The number of its breakpoint.
    pub alarm: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Arrived(Vec<Arrival>),
    /// The program stands at the start of a run whose addresses are not those of the plans.
    Moved(Began),
    Diverged,
}

#[derive(Deserialize)]
pub(super) struct Arrival {
    pub tally: Tally,
    pub is_crowded: bool,
}

/// A search that is likely: each leg is counted on the way to `before`, from the last firing of the leg before it.
/// It then goes to the last firing of the last.
pub(super) struct Search<'a> {
    pub since: &'a Route,
    pub legs: &'a [&'a [Trigger]],
    pub before: &'a Route,
    pub cap: u64,
}

pub(super) struct Driver {
    rules: Rules,
    lookout: Lookout,
    /// Until a run is seen to lie elsewhere, the plans of several runs can be written at once.
    pub has_fixed_layout: bool,
    /// The passes that were made before they were asked for. The program stands at the end of the last.
    pub made: VecDeque<(Pass, Arrival)>,
}

#[derive(PartialEq)]
pub(super) struct Pass {
    pub goal: Route,
    /// The route whose last stage is counted, and the cap.
    pub census: Option<(Route, u64)>,
}

impl Began {
    pub fn layout(&self) -> Layout {
        Layout::parse(&self.stat, self.loader).unwrap_or_default()
    }
}

impl Pass {
    pub fn plan(&self, stopped: Stopped<'_>) -> Option<Plan> {
        let (counted, cap) = self.census.clone().unwrap_or_default();
        let counts_arrival = counted.ends_in_write() && !self.goal.ends_in_write();
        let address = |trigger: &Trigger| match trigger {
            Trigger::Instruction { address, .. } if self.goal.ends_in_fault() => {
                Some(stopped.shift.forth(*address))
            }
            _ => None,
        };
        let counter =
            Cursor::new(&counted, Job::Count { cap, counts_arrival, takes_sights: false }).plan(stopped)?;
        Some(Plan {
            seeker: Cursor::new(&self.goal, Job::Goal { pauses: false }).plan(stopped)?,
            word: counter.last_word().filter(|_| counts_arrival),
            counter,
            cap,
            doubtful: counted.last_triggers().iter().filter_map(address).collect(),
        })
    }
}

impl Search<'_> {
    /// With the count of each leg, as far as they are known.
    pub fn passes(&self, counts: &[u64]) -> Vec<Pass> {
        let (mut route, mut passes) = (self.since.clone(), Vec::new());
        for (index, leg) in self.legs.iter().enumerate() {
            passes.push(Pass { goal: self.before.clone(), census: Some((route.then(leg, 0), self.cap)) });
            route = route.then(leg, counts.get(index).copied().unwrap_or(0));
        }
        passes.push(Pass { goal: route, census: None });
        passes
    }

    pub fn plans(&self, stopped: Stopped<'_>) -> Option<Vec<Plan>> {
        let plan = |(index, pass): (usize, &Pass)| {
            let mut plan = pass.plan(stopped)?;
            let cursor = if pass.census.is_some() { &mut plan.counter } else { &mut plan.seeker };
            cursor.take_counts(self.since.stages.len(), index);
            Some(plan)
        };
        self.passes(&[]).iter().enumerate().map(plan).collect()
    }
}

impl Driver {
    pub fn new(alarm: Option<&'static str>, lookout: Lookout) -> Self {
        let rules = Rules {
            alarm,
            arrived: ARRIVED,
            fatal_signals: FATAL_SIGNALS,
            restart_system_calls: restart_line(),
        };
        Self { rules, lookout, has_fixed_layout: true, made: VecDeque::new() }
    }

    /// Leaves the program at its entry point. `None` if gdb has no Python.
    pub async fn start(&self, stopped: Stopped<'_>, deadline: Instant) -> Result<Option<Began>> {
        match self.call(start(&self.rules), stopped, deadline).await {
            Err(error) if Refusal::kind_of(&error) == Some(RefusalKind::NoPython) => Ok(None),
            began => Ok(Some(began?.ok_or(Unreachable::Diverged)?)),
        }
    }

    pub async fn run(
        &self,
        plans: &[Plan],
        is_at_start: bool,
        stopped: Stopped<'_>,
        deadline: Instant,
    ) -> Result<Outcome> {
        self.call(run(&self.rules, plans, stopped.shift.later.stack, is_at_start), stopped, deadline).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        call: Call<T>,
        stopped: Stopped<'_>,
        deadline: Instant,
    ) -> Result<T> {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            bail!(Unreachable::OutOfTime);
        }
        let look = || (self.lookout)(stopped.gdb, stopped.at.thread);
        match stopped.gdb.python_moving(call.within(left), look, stopped.scope).await {
            Err(Error::Overdue { .. }) => bail!(Unreachable::OutOfTime),
            outcome => Ok(outcome?),
        }
    }
}
