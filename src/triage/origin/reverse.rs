//! Goes back in time in a gdb that has been recording. Nothing runs again, so this suits an attached process too.

use std::time::Duration;

use anyhow::{Result, bail};

use super::{Trigger, Written, stopped_thread};
use crate::gdb::Phase;
use crate::parse::fault::between;
use crate::triage::probe::{At, Probe, console, line_location, word_at};
use crate::triage::scene::Scene;

const MOVE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Reverse<'a> {
    probe: &'a Probe,
    /// The person's breakpoints, which are off meanwhile.
    enabled: Vec<String>,
    /// The number of the recorded instruction that the person had gone back to.
    position: Option<String>,
    first_argument: &'static str,
}

impl<'a> Reverse<'a> {
    pub async fn new(probe: &'a Probe, scene: &Scene) -> Result<Self> {
        let answers = probe.ask_all(&["-break-list".into(), console("info record")]).await?;
        let listed =
            answers[0]["BreakpointTable"]["body"].items().iter().filter(|it| it["enabled"].str() == "y");
        let enabled: Vec<_> = listed.filter_map(|breakpoint| breakpoint["number"].owned()).collect();
        probe
            .ask_all(&enabled.iter().map(|number| format!("-break-disable {number}")).collect::<Vec<_>>())
            .await?;
        let position = between(answers[1].str(), "Current instruction number is ", ".").map(Into::into);
        Ok(Self { probe, enabled, position, first_argument: scene.first_argument() })
    }

    pub async fn return_to_present(self) -> Result<()> {
        let Probe { gdb, scope, .. } = self.probe;
        let scope = scope.lasting();
        let returned = async {
            let is_in_the_past = gdb.console("info record", &scope).await?.contains("Replay mode");
            if let Some(position) = &self.position {
                gdb.console(&format!("record goto {position}"), &scope).await?;
                gdb.invalidate();
            } else if is_in_the_past {
                // Unlike `record goto end`, this announces the stop, with its signal.
                gdb.resume_with("-exec-continue", "continue", &scope).await?;
                gdb.wait(MOVE_TIMEOUT, &scope).await?;
            }
            Ok(())
        };
        let returned = returned.await;
        self.probe
            .restore(&self.enabled.iter().map(|number| format!("-break-enable {number}")).collect::<Vec<_>>())
            .await;
        returned
    }

    /// Gives whether one of `points` stopped it, and not the start of the recording.
    async fn rewind(&self, points: Vec<String>) -> Result<bool> {
        let Probe { gdb, scope, .. } = self.probe;
        let moved = async {
            loop {
                gdb.resume_with("-exec-continue --reverse", "reverse-continue", scope).await?;
                match gdb.wait(MOVE_TIMEOUT, scope).await? {
                    Phase::Stopped(halt) if halt.stop.signal.is_some() => {}
                    Phase::Stopped(halt) => return Ok(halt.stop.reason.contains("point")),
                    _ => {
                        gdb.interrupt(scope).await?;
                        bail!("Going backwards took over {} s.", MOVE_TIMEOUT.as_secs());
                    }
                }
            }
        };
        let has_hit = moved.await;
        self.probe
            .restore(&points.iter().map(|number| format!("-break-delete {number}")).collect::<Vec<_>>())
            .await;
        has_hit
    }

    pub(super) async fn back_to(&self, triggers: &[Trigger]) -> Result<Option<u32>> {
        let mut points = Vec::new();
        for trigger in triggers {
            let location = match trigger {
                Trigger::Line { file, line } => line_location(file, *line),
                Trigger::Instruction { address } => format!("*{address:#x}"),
                Trigger::Release { function, pointer: None } => format!("*{function}"),
                Trigger::Release { function, pointer: Some(pointer) } => {
                    format!("-c \"{} == {pointer:#x}\" *{function}", self.first_argument)
                }
                _ => continue,
            };
            points
                .extend(self.probe.ask(format!("-break-insert {location}")).await?["bkpt"]["number"].owned());
        }
        self.rewind(points).await?.then(|| stopped_thread(&self.probe.gdb)).transpose()
    }

    pub(super) async fn back_to_write(&self, address: u64, size: u64, bits: u64) -> Result<Written> {
        let probe = self.probe;
        // The recording is replayed in software, where a hardware watchpoint may not fire.
        let shown = probe.ask("-gdb-show can-use-hw-watchpoints").await?;
        probe.ask("-gdb-set can-use-hw-watchpoints 0").await?;
        let made = probe.ask(format!("-break-watch --language c \"{}\"", word_at(address, size))).await;
        let rewound = async { self.rewind(made?["wpt"]["number"].owned().into_iter().collect()).await }.await;
        probe.restore(&[format!("-gdb-set can-use-hw-watchpoints {}", shown["value"].str())]).await;
        if !rewound? {
            bail!("Nothing changed it since the recording began.");
        }
        let at = At { thread: stopped_thread(&probe.gdb)?, level: 0 };
        Ok(Written::ByProgram { old: probe.word(at, address, size).await?, new: bits })
    }
}
