//! `backtrail record`.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Experiment, conduct, required, seconds};
use crate::cli::subject::SubjectArgs;
use crate::cli::{Exit, output};
use crate::config::Settings;
use crate::gdb::Phase;
use crate::gdb::mi::{InsertBreakpoint, Location};
use crate::lab::Tools;
use crate::protocol::memory_place::{MemoryPlace, Region};
use crate::protocol::run::Level;
use crate::reports::{self, Analysis};

/// A Linux program's memory is gone once it has ended, so its last snapshots are taken here.
const BEFORE_EXIT: &str = "_exit";

#[derive(clap::Args)]
#[command(
    after_help = "A PLACE is a symbol, a field such as ctrl.mode, symbol+offset or an address. A missing symbol is
recorded, and the run goes on.

Examples:
  backtrail record --kernel fw.elf --duration 2 --hook dispatch --watch ctrl+0x10:8 --snapshot ctrl:392
  backtrail record --hook parse_line --snapshot totals -- ./parser input.txt"
)]
pub struct Args {
    /// Record this function's calls and returns. May be repeated
    #[arg(long, value_name = "PLACE", value_delimiter = ',')]
    hook: Vec<MemoryPlace>,
    /// Record writes (w), reads (r) or any access (a). May be repeated
    #[arg(long, value_name = "PLACE[:SIZE][:w|r|a]")]
    watch: Vec<Region>,
    /// Capture this memory at the start and at the end. May be repeated
    #[arg(long, value_name = "PLACE[:SIZE]")]
    snapshot: Vec<Region>,
    /// The budget of time
    #[arg(long, value_name = "S", default_value = "2", value_parser = seconds)]
    duration: f64,
    /// The budget of hits, not counting returns [default: 100000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_stops: Option<u64>,
    /// Run to this place first, and record from there
    #[arg(long, value_name = "PLACE")]
    from: Option<MemoryPlace>,
    /// End at this place, if it comes within the budget
    #[arg(long, value_name = "PLACE")]
    until: Option<MemoryPlace>,
    /// Record no returns, which is faster
    #[arg(long)]
    no_returns: bool,
    /// Hook with hardware breakpoints, for code in flash
    #[arg(long)]
    hardware: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn run(args: Args, settings: Settings) -> Result<Exit> {
    ensure!(
        args.snapshot.iter().all(|it| it.access.is_none()),
        "A snapshot is PLACE or PLACE:SIZE, with no kind."
    );
    let subject = Some(required(&args.subject)?);
    let ((), app) =
        conduct("record", subject, settings, async |experiment| args.record(experiment).await).await?;
    let report = Analysis::of(app.bus.recording())?;
    if args.json {
        output::json(&report)?;
    } else {
        output::line(&reports::summary(&report).plain());
        output::where_recorded(&app);
    }
    Ok(Exit::Success)
}

impl Args {
    async fn record(&self, experiment: &Experiment<'_>) -> Result<()> {
        let bench = experiment.bench().await?;
        if let Some(place) = &self.from {
            unless_missing(experiment, "run_until", json!({"target": place.to_string()})).await?;
        }
        let (kind, returns) = (self.hardware.then_some("hw"), self.no_returns.then_some(false));
        for place in &self.hook {
            unless_missing(
                experiment,
                "set_breakpoint",
                json!({"target": place.to_string(), "kind": kind, "returns": returns}),
            )
            .await?;
        }
        for Region { place, size, access } in &self.watch {
            unless_missing(
                experiment,
                "watch",
                json!({"target": place.to_string(), "size": size, "kind": access}),
            )
            .await?;
        }
        let regions = snapshots(experiment, self.snapshot.iter().collect(), "start").await?;

        let mut before_exit = None;
        if !regions.is_empty() && !bench.machine.is_qemu {
            let insert = InsertBreakpoint::temporary(Location::Spec(BEFORE_EXIT.into()));
            before_exit =
                bench.debugger.request(insert, &experiment.scope).await.ok().map(|made| made.number);
        }
        self.go(experiment, self.until.as_ref()).await?;
        if matches!(bench.debugger.phase(), Phase::Stopped(_)) {
            snapshots(experiment, regions, "end").await?;
        } else if !regions.is_empty() {
            experiment.scope.notice(
                Level::Warning,
                "The target ended before the last snapshots. End the run sooner, with --until.",
            );
        }
        let is_gone = |number| bench.debugger.breakpoints().iter().all(|it| it.number != number);
        if before_exit.is_some_and(is_gone) && bench.debugger.phase().is_live() {
            self.go(experiment, None).await?;
        }
        Ok(())
    }

    /// A place that is not reached is evidence too.
    async fn go(&self, experiment: &Experiment<'_>, goal: Option<&MemoryPlace>) -> Result<()> {
        let _progress = experiment.scope.progress("Recording");
        if let Some(place) = goal {
            let arguments =
                json!({"target": place.to_string(), "timeout": self.duration, "max_stops": self.max_stops});
            let result = experiment.attempt("run_until", arguments).await;
            if result.data["missing"].is_null() {
                ensure!(result.data["reason"].is_string(), "{}", result.text);
                return Ok(());
            }
        }
        experiment
            .call("run", json!({"duration": self.duration, "max_stops": self.max_stops}))
            .await
            .map(drop)
    }
}

/// Gives the regions that the image has.
async fn snapshots<'a>(
    experiment: &Experiment<'_>,
    regions: Vec<&'a Region>,
    moment: &str,
) -> Result<Vec<&'a Region>> {
    let mut taken = Vec::new();
    for region in regions {
        let arguments = json!({"addr": region.place.to_string(), "size": region.size, "label": format!("{}@{moment}", region.place)});
        taken.extend(unless_missing(experiment, "snapshot", arguments).await?.then_some(region));
    }
    Ok(taken)
}

/// Gives whether the symbol is there.
async fn unless_missing(experiment: &Experiment<'_>, tool: &str, arguments: Value) -> Result<bool> {
    let result = experiment.attempt(tool, arguments).await;
    ensure!(result.ok || result.data["missing"].is_string(), "{}", result.text);
    Ok(result.ok)
}
