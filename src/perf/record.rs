//! Records a profile: with perf, with the wall-clock sampler, or with both over one run.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::folder::{Slot, part};
use super::install::{Install, Unavailable};
use super::load::download;
use super::symbols::Files;
use super::wall;
use super::workload::{Ended, Job, Meter, Sign, Workload, complaint};
use crate::bus::{Cancelled, Scope};
use crate::exec::{Command, Executor};
use crate::profile::units::{percent, time};

const MAX_SIZE: &str = "1G";
/// A program in which no thread runs for this share of the time is slow because it waits.
const WAITING_SHARE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum CallGraph {
    Dwarf,
    Fp,
    Lbr,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    Cpu,
    Wall,
    Auto,
}

pub struct Recording {
    pub job: Job,
    /// By default the CPU's, or the wall's where perf cannot be used.
    pub clock: Option<Clock>,
    pub frequency: Option<u32>,
    pub call_graph: Option<CallGraph>,
    pub output: Option<String>,
    /// A file of another kind at `output` may be moved aside.
    pub force: bool,
}

pub(super) struct Taken {
    /// On the target.
    pub path: String,
    pub ended: Ended,
    pub notes: Vec<String>,
}

/// What a recording is made with.
pub(super) struct Bench<'a> {
    pub executor: &'a Arc<Executor>,
    /// On this machine.
    pub cache: &'a Path,
    pub scope: &'a Scope,
}

impl Recording {
    pub(super) fn check(&self) -> Result<()> {
        let is_sane = self.frequency.is_none_or(|hertz| (1..=100_000).contains(&hertz));
        ensure!(is_sane, "The frequency must be from 1 to 100000 samples a second.");
        ensure!(
            self.clock != Some(Clock::Wall) || self.call_graph.is_none(),
            "A wall-clock profile finds the callers by itself. Leave out the call graph's method."
        );
        self.job.seconds().map(drop)
    }

    pub(super) async fn run(&self, bench: &Bench<'_>) -> Result<Taken> {
        let output = match &self.output {
            Some(path) => bench.executor.absolute(path, bench.scope).await?,
            None => String::new(),
        };
        if self.clock == Some(Clock::Wall) {
            return Box::pin(self.with_sampler(&output, bench)).await;
        }
        let asks_for_perf =
            self.clock == Some(Clock::Cpu) || self.call_graph.is_some() || self.output.is_some();
        // perf is turned away before it starts the program, so this is still the first run.
        let obstacle = match Box::pin(self.with_perf(&output, bench)).await {
            Err(error) if error.is::<Unavailable>() && !asks_for_perf => error,
            outcome => return outcome,
        };
        match Box::pin(self.with_sampler("", bench)).await {
            Ok(mut taken) => {
                taken.notes.push(format!("This is a wall-clock profile, which needs no perf. {obstacle}"));
                Ok(taken)
            }
            Err(error) if error.is::<Cancelled>() => Err(error),
            Err(error) => Err(anyhow!("{obstacle}\nA wall-clock profile failed too. {error:#}")),
        }
    }

    async fn with_perf(&self, output: &str, bench: &Bench<'_>) -> Result<Taken> {
        let Bench { executor, scope, .. } = *bench;
        // What cannot be recorded is refused before an earlier recording is moved aside.
        let install = Install::probe(executor, scope).await?;
        self.arguments(&install, output)?;
        // A named pipe that is opened for a perf that is then refused cannot be read again.
        if matches!(&self.job.workload, Workload::Program(run) if run.stdin.as_ref().is_some_and(|it| it != "/dev/null"))
        {
            install.try_out(self.job.sudo, executor, scope).await?;
        }
        let slot = Slot::prepare(output, self.force, executor, scope).await?;
        let (data, snapshots) = (part(&slot.named), part(&slot.wall_clock));
        let is_auto = self.clock == Some(Clock::Auto);
        let meter = Meter {
            perf: Some((self.arguments(&install, &data)?, &install)),
            sampler: if is_auto { wall::command(&snapshots, wall::USUAL_HERTZ) } else { Vec::new() },
            sign: Sign::Written(&data),
        };
        let mut ended = match self.job.run(meter, executor, scope).await {
            Ok(ended) => ended,
            Err(error) => return Err(self.discard(&[&data, &snapshots], error, bench).await),
        };
        if !slot.keep(&slot.named, self.job.sudo, executor, scope).await? {
            let error = anyhow!("perf recorded nothing: {}", complaint(&ended.stderr));
            return Err(self.discard(&[&snapshots], error, bench).await);
        }
        if ended.stderr.contains("perf size limit reached") {
            ended.how = format!("Stopped when the recording reached {MAX_SIZE}B.");
        }
        let mut taken = Taken { path: slot.named.clone(), ended, notes: Vec::new() };
        if is_auto {
            match self.wall_clock_if_it_waited(&slot, bench).await {
                Ok(Some(notes)) => (taken.path, taken.notes) = (slot.wall_clock.clone(), notes),
                Err(error) if error.is::<Cancelled>() => return Err(error),
                // Where the sampler cannot run, perf's profile is the one there is.
                Ok(None) | Err(_) => self.remove(&[&snapshots], bench).await,
            }
        }
        Ok(taken)
    }

    /// Gives the notes, if the wall-clock profile is the one that tells more.
    async fn wall_clock_if_it_waited(&self, slot: &Slot, bench: &Bench<'_>) -> Result<Option<Vec<String>>> {
        let copy = self.fetch_snapshots(&slot.wall_clock, bench).await?;
        let path = copy.to_path_buf();
        let waited = tokio::task::spawn_blocking(move || wall::waiting_share(&path)).await??;
        if waited < WAITING_SHARE {
            return Ok(None);
        }
        let mut notes = self.unwind(copy, &slot.wall_clock, slot, bench).await?;
        notes.push(format!(
            "No thread ran for {} of the time, so this is a wall-clock profile. The CPU profile of the same run is {}.",
            percent(waited),
            slot.named
        ));
        Ok(Some(notes))
    }

    async fn with_sampler(&self, output: &str, bench: &Bench<'_>) -> Result<Taken> {
        let slot = Slot::prepare(output, self.force, bench.executor, bench.scope).await?;
        let file = if output.is_empty() { &slot.wall_clock } else { &slot.named };
        let snapshots = part(file);
        let sampler = wall::command(&snapshots, self.frequency.unwrap_or(wall::USUAL_HERTZ));
        let attempt = async {
            let meter = Meter { perf: None, sampler, sign: Sign::Written(&snapshots) };
            let ended = self.job.run(meter, bench.executor, bench.scope).await?;
            let unwound =
                async { self.unwind(self.fetch_snapshots(file, bench).await?, file, &slot, bench).await };
            match unwound.await {
                Ok(notes) => Ok(Taken { path: file.clone(), ended, notes }),
                Err(error) if error.is::<Cancelled>() => Err(error),
                Err(error) => bail!("{} {error:#}", ended.how),
            }
        };
        match attempt.await {
            Err(error) => Err(self.discard(&[&snapshots], error, bench).await),
            taken => taken,
        }
    }

    async fn fetch_snapshots(&self, file: &str, bench: &Bench<'_>) -> Result<tempfile::TempPath> {
        let copy = tempfile::NamedTempFile::new()?.into_temp_path();
        download(
            Command::program(["cat", &part(file)]).sudo(self.job.sudo),
            &copy,
            bench.executor,
            bench.scope,
        )
        .await?;
        Ok(copy)
    }

    /// Puts the text of the profile in the place of the snapshots, and gives the notes.
    async fn unwind(
        &self,
        copy: tempfile::TempPath,
        file: &str,
        slot: &Slot,
        bench: &Bench<'_>,
    ) -> Result<Vec<String>> {
        let Bench { executor, cache, scope } = *bench;
        let files = Files::new(executor.clone(), cache, scope);
        let wall::Script { gzipped, idle_nanoseconds } =
            files.lend(move |files| wall::convert(&copy, files)).await?;
        let write =
            Command::script(r#"cat >"$1""#, &[&part(file)]).stdin(gzipped).sudo(self.job.sudo).quiet();
        executor.run(write, scope).await?.checked()?;
        ensure!(slot.keep(file, self.job.sudo, executor, scope).await?, "Cannot write {file}.");
        let idle = format!(
            "Left out: {} in which threads only waited for other threads or children, which are shown instead.",
            time(idle_nanoseconds)
        );
        Ok(Vec::from_iter((idle_nanoseconds > 0).then_some(idle)))
    }

    async fn discard(&self, parts: &[&str], error: anyhow::Error, bench: &Bench<'_>) -> anyhow::Error {
        self.remove(parts, bench).await;
        error
    }

    /// Also after a cancellation, since the parts hold the program's memory.
    async fn remove(&self, parts: &[&str], bench: &Bench<'_>) {
        let remove =
            Command::program([&["rm", "-f"], parts].concat()).timeout(Duration::from_secs(2)).quiet();
        let _ = bench.executor.run(remove, &bench.scope.lasting()).await;
    }

    fn arguments(&self, install: &Install, file: &str) -> Result<Vec<String>> {
        // Optimised code rarely keeps frame pointers, so only DWARF gives true stacks as things are built.
        let usual = if install.unwinds_dwarf() { CallGraph::Dwarf } else { CallGraph::Fp };
        let (stacks, hertz): (&[&str], _) = match self.call_graph.unwrap_or(usual) {
            CallGraph::Dwarf if usual != CallGraph::Dwarf => bail!(
                "The target's perf cannot unwind with DWARF. Record with `fp` stacks, and build the program \
                 with -fno-omit-frame-pointer."
            ),
            CallGraph::Dwarf => (&["--call-graph", "dwarf"], 499),
            CallGraph::Fp => (&["--call-graph", "fp"], 999),
            CallGraph::Lbr => (&["--call-graph", "lbr"], 999),
            CallGraph::None => (&[], 999),
        };
        let hertz = self.frequency.unwrap_or(hertz).to_string();
        let mut perf = [&["perf", "record", "-F", &hertz], stacks, &["-o", file]].concat();
        // perf would still ask for the kernel's frames, and a recent kernel then refuses the whole recording.
        if install.is_kernel_hidden() && !self.job.sudo && install.has_option("--user-callchains") {
            perf.push("--user-callchains");
        }
        // Without it, perf takes a second longer to end.
        if install.has_option("--no-bpf-event") {
            perf.push("--no-bpf-event");
        }
        // Otherwise perf keeps no copy of a binary that only calls, and its frames are lost after a rebuild or in Hotspot.
        if install.has_option("--buildid-all") {
            perf.push("--buildid-all");
        }
        if install.has_option("--max-size") {
            perf.extend(["--max-size", MAX_SIZE]);
        }
        Ok(perf.into_iter().map(String::from).collect())
    }
}
