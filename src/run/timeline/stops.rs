//! Names the moment at which a person stands, from the stops by which they came there.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::driver::FATAL_SIGNALS;
use super::likeness::{Likeness, Unlike, seek};
use super::moment::{Moment, Route, Trigger, Unreachable};
use super::runs::Runs;
use crate::bus::Scope;
use crate::gdb::mi::{InsertBreakpoint, Location, SetSetting, StopReason};
use crate::gdb::python::{self, HIDDEN, Module};
use crate::gdb::{Debugger, Phase};
use crate::program::shift::Shift;

/// How many later arrivals are looked at, when the counted one is not the person's stop.
const MAX_LATER_ARRIVALS: u64 = 1000;
const MAX_UNCOUNTED_ARRIVALS: u64 = 50_000;
/// How long a run goes on, at least, to show that no later moment looks the same.
const MIN_CERTAINTY: Duration = Duration::from_secs(1);
const UNCOUNTED: &str = "A pause, a signal or a watchpoint leaves nothing to count by";

static STOPS: Module = python::module!("stops", [HIDDEN]);

python::functions! {
    in STOPS;
    fn begin() -> u64;
    fn account() -> Account;
}

#[derive(Deserialize)]
struct Account {
    run: u64,
    execs: usize,
    is_child: bool,
    /// `None` if there are too many.
    stops: Option<Vec<Stop>>,
}

#[derive(Deserialize)]
struct Stop {
    address: u64,
    stack: u64,
    cause: Cause,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Cause {
    Step,
    /// It was hit so often since the stop before.
    Breakpoint {
        hits: u64,
        condition: Option<String>,
    },
    Signal(String),
    Other,
}

/// The stops of a gdb since `note_stops` or the program's start, and how it stands after them.
pub struct Stops {
    /// Counts the starts of the program.
    pub run: u64,
    /// How often the process has become another program.
    pub execs: usize,
    stops: Vec<Stop>,
    likeness: Option<Likeness>,
    /// The program has ended, with this status unless it was killed.
    ending: Option<Option<i32>>,
}

/// Forgets the stops so far, and notes those to come. Gives the number of the run.
pub async fn note_stops(gdb: &Debugger, scope: &Scope) -> Result<u64> {
    Ok(gdb.python(begin(), scope).await?)
}

impl Stops {
    pub async fn of(gdb: &Debugger, scope: &Scope) -> Result<Self> {
        let Account { run, execs, is_child, stops } = gdb.python(account(), scope).await?;
        ensure!(!is_child, "This stop is in a child process. Only the process that was started can go back.");
        let stops = stops.context("This run has stopped over 20,000 times. Restart it to go back.")?;
        let (likeness, ending) = match gdb.phase() {
            Phase::Exited(exit) => (None, Some(exit.code)),
            _ => (Likeness::of(gdb, scope).await?, None),
        };
        Ok(Self { run, execs, stops, likeness, ending })
    }

    pub fn is_empty(&self) -> bool {
        self.stops.is_empty() && self.ending.is_none()
    }

    /// Drops the first stop if it is at `address`.
    pub fn skip(&mut self, address: u64) {
        if self.stops.first().is_some_and(|first| first.address == address) {
            self.stops.remove(0);
        }
    }
}

impl Stop {
    /// `None` unless it is the first of its kind since the stop before.
    fn stage(&self, shift: &Shift) -> Option<(Trigger, u64)> {
        let (address, stack) = (shift.back(self.address), shift.back(self.stack));
        Some(match &self.cause {
            Cause::Breakpoint { hits, condition: Some(condition) } => {
                (Trigger::Conditional { address, condition: condition.clone() }, *hits)
            }
            Cause::Breakpoint { hits: hits @ 2.., .. } => (Trigger::instruction(address), *hits),
            Cause::Breakpoint { .. } | Cause::Step => {
                (Trigger::Instruction { address, stack: stack..=stack }, 1)
            }
            // It comes from the C library, which behind gdbserver may lie elsewhere.
            Cause::Signal(name) if name == "SIGABRT" => (Trigger::Fault { address: None }, 1),
            Cause::Signal(name) if FATAL_SIGNALS.contains(&&**name) => {
                (Trigger::Fault { address: Some(address) }, 1)
            }
            Cause::Signal(_) | Cause::Other => return None,
        })
    }
}

impl Runs {
    /// Goes to where a run stood after `stops`, which it made from `from` on and in the addresses after `shift`.
    pub async fn follow(&mut self, from: &Route, stops: &Stops, shift: Shift) -> Result<()> {
        let (mut route, mut is_counted) = (from.clone(), true);
        for stop in &stops.stops {
            match (stop.stage(&shift), route.stages.last_mut()) {
                (Some((trigger, count)), Some(last)) if *last.triggers == [trigger.clone()] => {
                    last.count += count
                }
                (Some((trigger, count)), _) => route = route.then(&[trigger], count),
                (None, _) => is_counted = false,
            }
        }
        if let Some(status) = stops.ending {
            return self.follow_to_end(route, status).await;
        }
        self.go_to(&route).await?;
        let (Some(last), Some(wanted)) = (stops.stops.last(), &stops.likeness) else {
            ensure!(is_counted || route.ends_in_fault(), "{UNCOUNTED}, and this code has no symbols.");
            return Ok(());
        };
        let wanted = wanted.moved(|it| shift.back(it));
        let is_here = last.stage(&shift).is_some();
        let seen = Likeness::of(&self.run.gdb, &self.scope).await?.filter(|_| is_here);
        let verdict = seen.map(|seen| wanted.check(&seen.moved(|it| self.shift.back(it))));
        let (address, stack) = (shift.back(last.address), shift.back(last.stack));
        let trigger = Trigger::Instruction { address, stack: stack..=stack };
        match verdict {
            verdict if route.ends_in_fault() && is_here => Ok(verdict.unwrap_or(Ok(()))?),
            Some(Ok(())) if is_counted => Ok(()),
            // A command such as `next 5` stops only at its end.
            Some(Err(unlike)) if is_counted => {
                let found = self.next_alike(address, stack, &wanted, MAX_LATER_ARRIVALS).await?;
                self.go_to(&route.then(&[trigger], found.ok_or(unlike)?)).await.map(drop)
            }
            verdict => {
                let began = Instant::now();
                let count = match verdict {
                    Some(Ok(())) => Some(0),
                    _ => self.next_alike(address, stack, &wanted, MAX_UNCOUNTED_ARRIVALS).await?,
                };
                let count = count.with_context(|| {
                    format!("{UNCOUNTED}, and another run was not seen to come here. Come by a breakpoint or by steps.")
                })?;
                self.expect_no_twin(address, stack, &wanted, MIN_CERTAINTY.max(began.elapsed())).await?;
                self.go_to(&if count > 0 { route.then(&[trigger], count) } else { route }).await.map(drop)
            }
        }
    }

    /// A program that a signal has ended is last seen at that signal.
    async fn follow_to_end(&mut self, route: Route, status: Option<i32>) -> Result<()> {
        let Some(status) = status else {
            ensure!(route.ends_in_fault(), "The program was killed, so no other run ends as it did.");
            return self.go_to(&route).await.map(drop);
        };
        self.go_to(&route.then(&[Trigger::Call { function: "_exit", argument: None }], 1)).await?;
        let stopped = self.stopped();
        match stopped.number(format!("${}", stopped.cpu.arguments[0])).await?.map(|it| it as u8) {
            Some(other) if i32::from(other) != status => {
                bail!(Unlike(format!("it ends with status {other}, and that was {status}")))
            }
            _ => Ok(()),
        }
    }

    async fn expect_no_twin(
        &mut self,
        address: u64,
        stack: u64,
        wanted: &Likeness,
        limit: Duration,
    ) -> Result<()> {
        let deadline = self.deadline;
        self.deadline = deadline.min(Instant::now() + limit);
        let twin = self.next_alike(address, stack, wanted, MAX_UNCOUNTED_ARRIVALS).await;
        self.deadline = deadline;
        match twin {
            Ok(Some(_)) => bail!(
                "{UNCOUNTED}, and several moments look like this one. Come by a breakpoint or by steps."
            ),
            Err(error) if error.downcast_ref() != Some(&Unreachable::OutOfTime) => Err(error),
            _ => Ok(()),
        }
    }

    /// Runs on to the next arrival that looks like `wanted`, among `most`. Gives its number.
    async fn next_alike(
        &mut self,
        address: u64,
        stack: u64,
        wanted: &Likeness,
        most: u64,
    ) -> Result<Option<u64>> {
        const ARRIVALS: &str = "$backtrail_arrivals";
        self.settle().await?;
        self.now = Moment::Unnamed;
        self.run.gdb.python(seek(&wanted.moved(|it| self.shift.forth(it))), &self.scope).await?;
        let stack = self.shift.forth(stack);
        let test =
            format!("(unsigned long)$sp == {stack:#x} && (++{ARRIVALS} > {most:#x} || $_backtrail_alike())");
        let point = InsertBreakpoint::temporary(Location::Address(self.shift.forth(address)));
        self.stopped().ask(SetSetting("language", "c".into())).await??;
        self.stopped().number(format!("{ARRIVALS} = 0")).await?;
        let point = self.stopped().ask(InsertBreakpoint { condition: Some(test), ..point }).await??.number;
        while let Some(halt) = self.go_on().await? {
            if matches!(halt.reason, StopReason::Breakpoint { number, .. } if number == point) {
                return Ok(self.stopped().number(ARRIVALS.into()).await?.filter(|&count| count <= most));
            }
        }
        Ok(None)
    }
}
