//! Follows one route through one run. gdb counts in the conditions of breakpoints, so the program stops only at the
//! end of a stage.

use anyhow::{Context, Result, ensure};

use super::counters::Counters;
use super::moment::{Milestone, Route, Stage, Trigger, Unreachable};
use super::stopped::Stopped;
use crate::gdb::mi::{
    Catch, Console, DeleteBreakpoint, EvaluateNumber, InsertBreakpoint, Location, Request, SetCondition,
};

/// Set once the goal's last stage has fired. What fires at the same stop does not lie before the goal.
pub(super) const ARRIVED: &str = "$backtrail_arrived";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Job {
    /// The run ends where the route does.
    Goal,
    /// The last stage is only counted. The program stops when gdb has been asked more than `cap` times.
    Count { cap: u64, counts_arrival: bool },
}

pub(super) struct Cursor<'a> {
    job: Job,
    skip: Option<&'a (Milestone, u64)>,
    stages: &'a [Stage],
    points: Vec<u32>,
    /// The watched memory did not exist yet.
    is_provisional: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub count: u64,
    /// How often gdb was asked, whether or not the trigger's condition held.
    pub asked: u64,
    /// The watched value before and after the last time.
    pub old: Option<u64>,
    pub new: Option<u64>,
}

/// A C expression for an unsigned number in memory.
pub fn word_at(address: u64, size: u64) -> String {
    let type_name = ["char", "short", "int"].get(size.ilog2() as usize).unwrap_or(&"long long");
    format!("*(unsigned {type_name}*){address:#x}")
}

/// Where gdb is to stop for a trigger other than a write, and under which condition it fires.
pub(super) enum Point {
    Code(Location),
    SystemCall(Option<u64>),
}

pub(super) fn point_of(trigger: &Trigger, stopped: Stopped) -> Option<(Point, String)> {
    let (here, cpu) = (|address| stopped.shift.forth(address), stopped.cpu);
    Some(match trigger {
        Trigger::Write { .. } => return None,
        Trigger::Instruction { address, stack } => {
            let width = stack.end() - stack.start();
            let test = format!("(unsigned long)$sp - {:#x} <= {width:#x}", here(*stack.start()));
            (
                Point::Code(Location::Address(here(*address))),
                if width == u64::MAX { "1".into() } else { test },
            )
        }
        Trigger::Call { function, argument } => {
            let test = argument.map(|it| format!("(unsigned long)${} == {:#x}", cpu.arguments[0], here(it)));
            (Point::Code(Location::Spec(format!("*{function}"))), test.unwrap_or("1".into()))
        }
        Trigger::Unmap { address } => {
            let [start, length, ..] = cpu.system_calls.arguments;
            let test = format!("{:#x} - (unsigned long)${start} < (unsigned long)${length}", here(*address));
            (Point::SystemCall(cpu.system_calls.number_of("munmap")), test)
        }
        Trigger::KernelWrite { address, size, bits } => {
            (Point::SystemCall(None), format!("{} == {:#x}", word_at(here(*address), *size), here(*bits)))
        }
    })
}

impl<'a> Cursor<'a> {
    pub fn new(route: &'a Route, job: Job) -> Self {
        Self {
            job,
            skip: route.skip.as_ref(),
            stages: &route.stages,
            points: Vec::new(),
            is_provisional: false,
        }
    }

    pub fn stages_left(&self) -> usize {
        self.stages.len() + usize::from(self.skip.is_some())
    }

    /// The start of the names of its convenience variables.
    fn name(&self) -> &'static str {
        if self.job == Job::Goal { "$backtrail_goal" } else { "$backtrail_seen" }
    }

    pub async fn tally(&self, stopped: Stopped<'_>) -> Result<Tally> {
        let variables = ["count", "asked", "old", "new", "has_old"].map(|it| format!("{}_{it}", self.name()));
        let [count, asked, old, new, has_old] = stopped.numbers(variables).await?;
        let back = |bits: Option<u64>| bits.map(|bits| stopped.shift.back(bits));
        let old = old.filter(|_| has_old == Some(1) || count > Some(1));
        Ok(Tally { count: count.unwrap_or(0), asked: asked.unwrap_or(0), old: back(old), new: back(new) })
    }

    pub async fn begin(&mut self, stopped: Stopped<'_>, counters: &mut Counters) -> Result<()> {
        let name = self.name();
        let mut resets =
            ["count", "asked", "old", "new", "has_old"].map(|it| format!("{name}_{it} = 0")).join(", ");
        if let Some([Trigger::Write { address, size }]) = self.stages.first().map(|stage| &stage.triggers[..])
        {
            resets += &format!(
                ", {name}_new = {}, {name}_has_old = 1",
                word_at(stopped.shift.forth(*address), *size)
            );
        }
        stopped.number(resets).await?;
        match self.skip {
            Some((milestone, passes)) => counters.stop_at(stopped, milestone, *passes).await,
            None => self.arm(stopped, counters).await,
        }
    }

    /// To be called at every stop. Gives whether it has set new breakpoints.
    pub async fn advance(&mut self, stopped: Stopped<'_>, counters: &mut Counters) -> Result<bool> {
        if let Some((milestone, passes)) = self.skip {
            self.skip = if counters.passes(stopped, milestone).await? < *passes { self.skip } else { None };
            return self.begin(stopped, counters).await.map(|()| self.skip.is_none());
        }
        let Some(stage) = self.stages.first() else { return Ok(false) };
        let count = self.tally(stopped).await?.count;
        if count > 0 && count == stage.count {
            self.stages = &self.stages[1..];
            // The last stage's tally is still wanted.
            if !self.stages.is_empty() {
                self.begin(stopped, counters).await?;
            }
            return Ok(true);
        }
        let has_memory_now = count > 0 && self.is_provisional;
        if has_memory_now {
            self.arm(stopped, counters).await?;
        }
        Ok(has_memory_now)
    }

    /// gdb tests conditions in the order of the breakpoints' numbers, so arming again puts this cursor last.
    pub async fn arm(&mut self, stopped: Stopped<'_>, counters: &Counters) -> Result<()> {
        stopped.ask(self.points.drain(..).map(DeleteBreakpoint).collect::<Vec<_>>()).await?;
        self.is_provisional = false;
        let Some(stage) = self.stages.first().filter(|_| self.skip.is_none()) else { return Ok(()) };
        let mut breakpoints = Vec::new();
        for trigger in &stage.triggers {
            match (trigger, point_of(trigger, stopped)) {
                (Trigger::Write { address, size }, _) => {
                    self.watch(stopped, word_at(stopped.shift.forth(*address), *size), stage).await?;
                }
                (_, Some((Point::Code(location), test))) => {
                    let location = match location {
                        Location::Address(address) => Location::Address(counters.running_address(address)),
                        other => other,
                    };
                    let condition = Some(self.condition(&test, "", stage));
                    breakpoints.push(InsertBreakpoint { condition, ..InsertBreakpoint::new(location) });
                }
                (_, Some((Point::SystemCall(call), test))) => {
                    let catch =
                        Catch(format!("syscall {}", call.map(|it| it.to_string()).unwrap_or_default()));
                    let number = stopped.ask(catch).await?.context("gdb cannot catch system calls here")?;
                    stopped
                        .ask(SetCondition { number, condition: self.condition(&test, "", stage) })
                        .await??;
                    self.points.push(number);
                }
                (_, None) => {}
            }
        }
        self.points.extend(stopped.ask(breakpoints).await?.into_iter().flatten().map(|made| made.number));
        Ok(())
    }

    /// `note` is evaluated whenever the trigger fires, and ends in a comma.
    fn condition(&self, test: &str, note: &str, stage: &Stage) -> String {
        let (name, count) = (self.name(), stage.count);
        let fires = format!("({test}) && ({note} ++{name}_count == {count:#x})");
        match self.job {
            _ if self.stages.len() > 1 => fires,
            Job::Goal => format!("{fires} && ({ARRIVED} = 1)"),
            Job::Count { cap, counts_arrival } => {
                let gate = if counts_arrival { String::new() } else { format!("!{ARRIVED} && ") };
                format!("{gate}({fires}, ++{name}_asked > {cap:#x})")
            }
        }
    }

    /// gdb passes over a write that leaves the value as it was, such as NULL over fresh memory. With the count in it,
    /// the watched expression differs at every write. That needs memory that can be read, so until there is some,
    /// the word alone is watched, and its first write stops the program.
    async fn watch(&mut self, stopped: Stopped<'_>, word: String, stage: &Stage) -> Result<()> {
        let name = self.name();
        self.is_provisional = stopped.number(word.clone()).await?.is_none();
        let condition = self.condition("1", &format!("{name}_old = {name}_new, {name}_new = {word},"), stage);
        let line = match self.is_provisional {
            true => format!("watch {word} if ({condition}, 1)"),
            false => format!("watch {word} + {name}_count * 0x9e3779b97f4a7c15 if ({condition})"),
        };
        let change = |by: &str| EvaluateNumber(format!("{name}_count {by}= 1")).at(stopped.at);
        let (_, made, _) = stopped.ask((change("-"), Console(line), change("+"))).await?;
        let made = made?;
        self.points.extend(
            crate::text::between(&made, "atchpoint ", ":").and_then(|number| number.parse::<u32>().ok()),
        );
        ensure!(made.contains("Hardware watchpoint"), Unreachable::NoWatchpoints);
        Ok(())
    }
}
