//! Names a moment of a run by counting, and finds that moment again in another run.

use anyhow::{Context, Result, ensure};

use super::Trigger;
use crate::parse::fault::between;
use crate::parse::fault::kernel::Layout;
use crate::triage::probe::{At, Probe, console, line_location, word_at};

/// The `count`th time that one of `triggers` fires, after the stage before. A count of 0 never comes.
#[derive(Clone, Debug)]
pub struct Stage {
    pub triggers: Vec<Trigger>,
    pub count: u64,
}

/// Follows one list of stages through one run. gdb does the counting in breakpoint conditions, so the program stops
/// only at the end of a stage.
pub struct Cursor<'a> {
    stages: &'a [Stage],
    /// The start of the names of its convenience variables.
    name: &'static str,
    /// From the addresses in the stages to those of this run.
    layouts: (Layout, Layout),
    argument: &'static str,
    points: Vec<String>,
    /// The watched memory did not exist yet.
    is_provisional: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(
        stages: &'a [Stage],
        name: &'static str,
        layouts: (Layout, Layout),
        argument: &'static str,
    ) -> Self {
        Self { stages, name, layouts, argument, points: Vec::new(), is_provisional: false }
    }

    pub fn stages_left(&self) -> usize {
        self.stages.len()
    }

    /// How often the present stage has fired, and the watched value before and after the last time.
    pub async fn tally(&self, probe: &Probe, at: At) -> Result<(u64, Option<u64>, Option<u64>)> {
        let names = ["count", "old", "new", "has_old"].map(|variable| format!("{}_{variable}", self.name));
        let [count, old, new, has_old] =
            probe.numbers(at, [&names[0], &names[1], &names[2], &names[3]]).await?;
        Ok((count.unwrap_or(0), old.filter(|_| has_old == Some(1) || count > Some(1)), new))
    }

    pub async fn begin_stage(&mut self, probe: &Probe, at: At) -> Result<()> {
        let name = self.name;
        probe
            .number(at, &format!("{name}_count = 0, {name}_old = 0, {name}_new = 0, {name}_has_old = 0"))
            .await?;
        if let Some([Trigger::Write { address, size }]) = self.stages.first().map(|stage| &stage.triggers[..])
        {
            probe
                .number(
                    at,
                    &format!("{name}_new = {}, {name}_has_old = 1", word_at(self.here(*address), *size)),
                )
                .await?;
        }
        self.arm(probe, at).await
    }

    /// To be called at every stop.
    pub async fn advance(&mut self, probe: &Probe, at: At) -> Result<()> {
        let Some(stage) = self.stages.first() else { return Ok(()) };
        let (count, ..) = self.tally(probe, at).await?;
        if count > 0 && count == stage.count {
            self.stages = &self.stages[1..];
            // The last stage's tally is still wanted.
            return if self.stages.is_empty() {
                self.arm(probe, at).await
            } else {
                self.begin_stage(probe, at).await
            };
        }
        if count > 0 && self.is_provisional { self.arm(probe, at).await } else { Ok(()) }
    }

    fn here(&self, address: u64) -> u64 {
        self.layouts.0.translate(address, &self.layouts.1)
    }

    async fn arm(&mut self, probe: &Probe, at: At) -> Result<()> {
        let deletions: Vec<_> =
            self.points.drain(..).map(|number| format!("-break-delete {number}")).collect();
        probe.ask_all(&deletions).await?;
        self.is_provisional = false;
        let Some(stage) = self.stages.first() else { return Ok(()) };
        let tick = format!("++{}_count == {}", self.name, stage.count);
        for trigger in &stage.triggers {
            let (location, test) = match trigger {
                Trigger::Write { address, size } => {
                    return self.watch(probe, at, word_at(self.here(*address), *size), &tick).await;
                }
                Trigger::Kernel { address, size, bits } => {
                    let made = probe.ask(console("catch syscall")).await?;
                    let number = between(made.str(), "Catchpoint ", " ")
                        .context("gdb cannot catch system calls here.")?;
                    let word = word_at(self.here(*address), *size);
                    probe.ask(console(&format!("condition {number} {word} == {bits:#x} && {tick}"))).await?;
                    self.points.push(number.into());
                    continue;
                }
                Trigger::Line { file, line } => (line_location(file, *line), "1".into()),
                Trigger::Instruction { address } => (format!("*{:#x}", self.here(*address)), "1".into()),
                Trigger::Entry { address, sp } => (
                    format!("*{:#x}", self.here(*address)),
                    format!("(unsigned long)$sp == {:#x}", self.here(*sp)),
                ),
                Trigger::Release { function, pointer } => {
                    let test = pointer.map(|pointer| {
                        format!("(unsigned long){} == {:#x}", self.argument, self.here(pointer))
                    });
                    (format!("*{function}"), test.unwrap_or("1".into()))
                }
            };
            let made = probe.ask(format!("-break-insert -c \"{test} && {tick}\" {location}")).await?;
            self.points.extend(made["bkpt"]["number"].owned());
        }
        Ok(())
    }

    /// gdb passes over a write that leaves the value as it was, such as NULL over fresh memory. With the count in it,
    /// the watched expression differs at every write. That needs memory that can be read, so until there is some,
    /// the word alone is watched, and its first write stops the program.
    async fn watch(&mut self, probe: &Probe, at: At, word: String, tick: &str) -> Result<()> {
        let name = self.name;
        self.is_provisional = probe.number(at, &word).await?.is_none();
        let note = format!("{name}_old = {name}_new, {name}_new = {word}, {tick}");
        let line = match self.is_provisional {
            true => format!("watch {word} if ({note}, 1)"),
            false => format!("watch {word} + {name}_count * 0x9e3779b97f4a7c15 if ({note})"),
        };
        let shift = |change: &str| at.evaluate_c(&format!("{name}_count {change}= 1"));
        let answers = probe.ask_all(&[shift("-"), console(&line), shift("+")]).await?;
        self.points.extend(between(answers[1].str(), "atchpoint ", ":").map(Into::into));
        ensure!(
            answers[1].str().contains("Hardware watchpoint"),
            "This target has no hardware watchpoints. Turn on gdb's `record` before the fault, and the search goes backwards."
        );
        Ok(())
    }
}
