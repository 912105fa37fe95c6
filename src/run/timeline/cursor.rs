//! Follows one route through one run. gdb counts in the conditions of breakpoints, so the program stops only at the
//! end of a stage.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::counters::Counters;
use super::moment::{Route, Stage, Trigger, Unreachable};
use super::stopped::Stopped;
use crate::gdb::mi::{
    Catch, Console, DeleteBreakpoint, EvaluateNumber, InsertBreakpoint, Location, Request, SetCondition,
};
use crate::protocol::payload::hex;

/// Set once the goal's last stage has fired. What fires at the same stop does not lie before the goal.
pub(super) const ARRIVED: &str = "$backtrail_arrived";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Job {
    /// The run ends where the route does. With `pauses`, it also stops on the way, ever more often towards the end
    /// of each stage.
    Goal { pauses: bool },
    /// The last stage is only counted. The program stops when gdb has been asked more than `cap` times. With
    /// `takes_sights`, gdb notes what each firing looks like.
    Count { cap: u64, counts_arrival: bool, takes_sights: bool },
}

pub(super) struct Cursor<'a> {
    job: Job,
    stages: &'a [Stage],
    /// The count at which the present stage is to stop next.
    until: u64,
    /// In the present stage.
    faults: u64,
    /// Through the present stage's milestone, before that stage.
    passes: u64,
    points: Vec<u32>,
    /// The watched memory did not exist yet.
    is_provisional: bool,
}

/// All that a cursor would ask of gdb, for `driver.py` to carry out.
#[derive(Serialize)]
pub(super) struct CursorPlan {
    name: &'static str,
    stages: Vec<StagePlan>,
}

#[derive(Default, Serialize)]
struct StagePlan {
    count: u64,
    /// The earlier pass whose count stands for `count`.
    found_by: Option<usize>,
    resets: String,
    watches: Vec<Watch>,
    breakpoints: Vec<String>,
    is_fault: bool,
    fault_address: Option<u64>,
}

/// gdb passes over a write that leaves the value as it was, such as NULL over fresh memory. With the count in it, the
/// `lasting` expression differs at every write. That needs memory that can be read, so until there is some, the word
/// alone is watched, and its first write stops the program.
#[derive(Serialize)]
struct Watch {
    word: String,
    provisional: String,
    lasting: String,
}

impl CursorPlan {
    /// From stage `first` on, each takes the count of one of the `passes` before.
    pub fn take_counts(&mut self, first: usize, passes: usize) {
        self.stages
            .iter_mut()
            .skip(first)
            .zip(0..passes)
            .for_each(|(stage, pass)| stage.found_by = Some(pass));
    }

    /// What its last stage watches.
    pub fn last_word(&self) -> Option<String> {
        Some(self.stages.last()?.watches.first()?.word.clone())
    }
}

#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct Tally {
    pub count: u64,
    /// How often gdb was asked, whether or not the trigger's condition held.
    pub asked: u64,
    /// The watched value before and after the last time.
    pub old: Option<u64>,
    pub new: Option<u64>,
}

/// What a stop means to a cursor.
pub(super) enum Progress {
    None,
    /// It has set new breakpoints for the same stage.
    Rearmed,
    /// It has come this far in its stage.
    Pause(Tally),
    /// It has ended a stage with this tally, and set the breakpoints of the next.
    Stage(Tally),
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
        Trigger::Write { .. } | Trigger::Fault { .. } | Trigger::Pass(_) => return None,
        Trigger::Conditional { address, condition } => (
            Point::Code(Location::Address(here(*address))),
            format!("$_backtrail_holds({:#x}, \"{}\")", here(*address), hex(condition.as_bytes())),
        ),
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

/// The next count after `count` at which to pause on the way to `goal`. What is left falls to a quarter each time.
fn next_pause(count: u64, goal: u64) -> u64 {
    let left = goal.saturating_sub(count);
    if left <= 1 { goal } else { goal - (1 << ((left - 1).ilog2() & !1)) }
}

impl<'a> Cursor<'a> {
    pub fn new(route: &'a Route, job: Job) -> Self {
        let (stages, points) = (&route.stages, Vec::new());
        Self { job, stages, until: 0, faults: 0, passes: 0, points, is_provisional: false }
    }

    pub fn stages_left(&self) -> usize {
        self.stages.len()
    }

    /// The start of the names of its convenience variables.
    fn name(&self) -> &'static str {
        if matches!(self.job, Job::Goal { .. }) { "$backtrail_goal" } else { "$backtrail_seen" }
    }

    /// Of the present stage, or after the last one of that.
    pub async fn tally(&self, stopped: Stopped<'_>, counters: &Counters) -> Result<Tally> {
        let count = match self.stages.first().map(|stage| &*stage.triggers) {
            Some([Trigger::Pass(milestone)]) => {
                counters.passes(stopped, milestone).await?.saturating_sub(self.passes)
            }
            Some([Trigger::Fault { .. }]) => self.faults,
            _ => return self.tally_in_gdb(stopped).await,
        };
        Ok(Tally { count, ..Tally::default() })
    }

    async fn tally_in_gdb(&self, stopped: Stopped<'_>) -> Result<Tally> {
        let variables = ["count", "asked", "old", "new", "has_old"].map(|it| format!("{}_{it}", self.name()));
        let [count, asked, old, new, has_old] = stopped.numbers(variables).await?;
        let back = |bits: Option<u64>| bits.map(|bits| stopped.shift.back(bits));
        let old = old.filter(|_| has_old == Some(1) || count > Some(1));
        Ok(Tally { count: count.unwrap_or(0), asked: asked.unwrap_or(0), old: back(old), new: back(new) })
    }

    /// `None` if a stage needs more than breakpoints and watchpoints.
    pub fn plan(mut self, stopped: Stopped<'_>) -> Option<CursorPlan> {
        let mut stages = Vec::new();
        while let Some((stage, later)) = self.stages.split_first() {
            let mut plan =
                StagePlan { count: stage.count, resets: self.resets(stage, stopped), ..StagePlan::default() };
            for trigger in stage.triggers.iter() {
                match (trigger, point_of(trigger, stopped)) {
                    (Trigger::Write { address, size }, _) => {
                        plan.watches.push(self.watch_of(word_at(stopped.shift.forth(*address), *size)));
                    }
                    (Trigger::Fault { address }, _) => {
                        (plan.is_fault, plan.fault_address) =
                            (true, address.map(|it| stopped.shift.forth(it)));
                    }
                    (_, Some((Point::Code(Location::Address(address)), test))) => {
                        plan.breakpoints
                            .push(format!("break *{address:#x} if {}", self.condition(&test, "", address)));
                    }
                    (_, Some((Point::Code(Location::Spec(spec)), test))) => {
                        plan.breakpoints.push(format!("break {spec} if {}", self.condition(&test, "", 0)));
                    }
                    _ => return None,
                }
            }
            stages.push(plan);
            self.stages = later;
        }
        Some(CursorPlan { name: self.name(), stages })
    }

    /// The assignments with which a stage begins.
    fn resets(&self, stage: &Stage, stopped: Stopped<'_>) -> String {
        let name = self.name();
        let mut resets =
            ["count", "asked", "old", "new", "has_old"].map(|it| format!("{name}_{it} = 0")).join(", ");
        if let [Trigger::Write { address, size }] = &*stage.triggers {
            let word = word_at(stopped.shift.forth(*address), *size);
            resets += &format!(", {name}_new = {word}, {name}_has_old = 1");
        }
        resets
    }

    pub async fn begin(&mut self, stopped: Stopped<'_>, counters: &mut Counters) -> Result<()> {
        let (name, Some(stage)) = (self.name(), self.stages.first()) else { return Ok(()) };
        if let Some(milestone) = stage.milestone() {
            self.passes = counters.passes(stopped, milestone).await?;
        }
        (self.until, self.faults) = (self.stop_after(0, stage), 0);
        stopped.assign(format!("{name}_until = {:#x}, {}", self.until, self.resets(stage, stopped)));
        self.count_down(stopped, counters).await?;
        self.arm(stopped, counters).await
    }

    fn stop_after(&self, count: u64, stage: &Stage) -> u64 {
        if self.job == (Job::Goal { pauses: true }) { next_pause(count, stage.count) } else { stage.count }
    }

    async fn count_down(&self, stopped: Stopped<'_>, counters: &mut Counters) -> Result<()> {
        match self.stages.first().and_then(Stage::milestone).filter(|_| self.until > 0) {
            Some(milestone) => counters.stop_at(stopped, milestone, self.passes + self.until).await,
            None => Ok(()),
        }
    }

    /// To be called at every stop, with the address of the fault if it is one.
    pub async fn advance(
        &mut self,
        stopped: Stopped<'_>,
        counters: &mut Counters,
        fault: Option<u64>,
    ) -> Result<Progress> {
        let Some(stage) = self.stages.first() else { return Ok(Progress::None) };
        if let ([Trigger::Fault { address }], Some(fault)) = (&*stage.triggers, fault) {
            self.faults += u64::from(address.is_none_or(|address| address == fault));
        }
        let tally = self.tally(stopped, counters).await?;
        let is_due = tally.count > 0 && tally.count == self.until;
        if is_due && tally.count == stage.count {
            self.stages = &self.stages[1..];
            self.begin(stopped, counters).await?;
            return Ok(Progress::Stage(tally));
        }
        if is_due {
            self.until = self.stop_after(tally.count, stage);
            stopped.assign(format!("{}_until = {:#x}", self.name(), self.until));
        }
        // The other cursor's countdown may have come first.
        self.count_down(stopped, counters).await?;
        let has_memory_now = tally.count > 0 && self.is_provisional;
        if has_memory_now {
            self.arm(stopped, counters).await?;
        }
        Ok(match (is_due, has_memory_now) {
            (true, _) => Progress::Pause(tally),
            (false, true) => Progress::Rearmed,
            (false, false) => Progress::None,
        })
    }

    /// gdb tests conditions in the order of the breakpoints' numbers, so arming again puts this cursor last.
    pub async fn arm(&mut self, stopped: Stopped<'_>, counters: &Counters) -> Result<()> {
        stopped.ask(self.points.drain(..).map(DeleteBreakpoint).collect::<Vec<_>>()).await?;
        self.is_provisional = false;
        let Some(stage) = self.stages.first() else { return Ok(()) };
        let mut breakpoints = Vec::new();
        for trigger in stage.triggers.iter() {
            match (trigger, point_of(trigger, stopped)) {
                (Trigger::Write { address, size }, _) => {
                    self.watch(stopped, word_at(stopped.shift.forth(*address), *size)).await?;
                }
                (_, Some((Point::Code(location), test))) => {
                    let (location, address) = match location {
                        Location::Address(address) => {
                            (Location::Address(counters.running_address(address)), address)
                        }
                        other => (other, 0),
                    };
                    let condition = Some(self.condition(&test, "", address));
                    breakpoints.push(InsertBreakpoint { condition, ..InsertBreakpoint::new(location) });
                }
                (_, Some((Point::SystemCall(call), test))) => {
                    let catch =
                        Catch(format!("syscall {}", call.map(|it| it.to_string()).unwrap_or_default()));
                    let number = stopped.ask(catch).await?.context("gdb cannot catch system calls here")?;
                    stopped.ask(SetCondition { number, condition: self.condition(&test, "", 0) }).await??;
                    self.points.push(number);
                }
                (_, None) => {}
            }
        }
        self.points.extend(stopped.ask(breakpoints).await?.into_iter().flatten().map(|made| made.number));
        Ok(())
    }

    /// `note` is evaluated whenever the trigger fires, and ends in a comma. `address` is that of its instruction, or 0.
    fn condition(&self, test: &str, note: &str, address: u64) -> String {
        let takes_sight = matches!(self.job, Job::Count { takes_sights: true, .. }) && self.stages.len() == 1;
        let (name, sight) = (
            self.name(),
            if takes_sight { format!("$_backtrail_sight({address:#x}),") } else { String::new() },
        );
        let fires = format!("({test}) && ({note}{sight} ++{name}_count == {name}_until)");
        match self.job {
            _ if self.stages.len() > 1 => fires,
            Job::Goal { .. } => format!("{fires} && ({ARRIVED} = 1)"),
            Job::Count { cap, counts_arrival, .. } => {
                let gate = if counts_arrival { String::new() } else { format!("!{ARRIVED} && ") };
                format!("{gate}({fires}, ++{name}_asked > {cap:#x})")
            }
        }
    }

    fn watch_of(&self, word: String) -> Watch {
        let name = self.name();
        let condition = self.condition("1", &format!("{name}_old = {name}_new, {name}_new = {word},"), 0);
        Watch {
            provisional: format!("watch {word} if ({condition}, 1)"),
            lasting: format!("watch {word} + {name}_count * 0x9e3779b97f4a7c15 if ({condition})"),
            word,
        }
    }

    async fn watch(&mut self, stopped: Stopped<'_>, word: String) -> Result<()> {
        let (name, Watch { word, provisional, lasting }) = (self.name(), self.watch_of(word));
        self.is_provisional = stopped.number(word).await?.is_none();
        let line = if self.is_provisional { provisional } else { lasting };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_come_ever_closer_and_end_at_the_goal() {
        let pauses =
            |goal| std::iter::successors(Some(0), move |&at| (at < goal).then(|| next_pause(at, goal)));
        assert_eq!(pauses(300).collect::<Vec<_>>(), [0, 44, 236, 284, 296, 299, 300]);
        assert_eq!(pauses(1).collect::<Vec<_>>(), [0, 1]);
    }
}
