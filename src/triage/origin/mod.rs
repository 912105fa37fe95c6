//! Who last wrote a value, and who gave it to them. `trace` asks the questions; `replay` and `reverse` are the two
//! ways back in time.

mod corruption;
mod cursor;
mod register;
mod replay;
mod rerun;
mod reverse;
mod trace;
mod twin;
mod write;

pub use rerun::Rerun;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::probe::{At, Probe};
use super::scene::Scene;
use super::suspect::Suspect;
use super::{Diagnosis, Lead, abort, signal};
use crate::bus::Scope;
use crate::gdb::{Debugger, Hold, Phase};
use crate::parse::fault::last_words;
use crate::protocol::triage::{Kind, Report, Trail};
use crate::run::Runner;
use replay::{Bookmark, Replay};
use reverse::Reverse;
use trace::Tracer;

/// For all reruns together, unless the time-out of one run asks for more.
const BUDGET: Duration = Duration::from_secs(20);

/// Something that a program does many times, of which the last before some moment is wanted.
#[derive(Clone, Debug, PartialEq)]
enum Trigger {
    Write {
        address: u64,
        size: u64,
    },
    Line {
        file: String,
        line: u32,
    },
    Instruction {
        address: u64,
    },
    /// The entry to a function, with the stack pointer there, which tells a recursion's calls apart.
    Entry {
        address: u64,
        sp: u64,
    },
    /// A call to a function of the allocator, with this first argument if one is given.
    Release {
        function: &'static str,
        pointer: Option<u64>,
    },
    /// A system call after which the memory holds `bits`.
    Kernel {
        address: u64,
        size: u64,
        bits: u64,
    },
}

/// How the last write came about. Except for `Never`, the program is then stopped just before it.
enum Written {
    ByProgram {
        old: Option<u64>,
        new: u64,
    },
    ByKernel,
    /// `since_entry` tells that only the present call of the function that owns the stack slot was searched.
    Never {
        since_entry: bool,
    },
}

enum Clock<'a> {
    Replay(&'a mut Replay),
    Reverse(Reverse<'a>),
}

impl Clock<'_> {
    /// Goes to the last time that one of `triggers` fired. Gives the thread.
    async fn back_to(&mut self, triggers: Vec<Trigger>) -> Result<Option<u32>> {
        match self {
            Self::Replay(replay) => replay.back_to(triggers).await,
            Self::Reverse(reverse) => reverse.back_to(&triggers).await,
        }
    }

    /// `bits` is what the memory holds now.
    async fn back_to_write(
        &mut self,
        address: u64,
        size: u64,
        bits: u64,
        entry: Option<Trigger>,
    ) -> Result<Written> {
        match self {
            Self::Replay(replay) => replay.back_to_write(address, size, bits, entry).await,
            Self::Reverse(reverse) => reverse.back_to_write(address, size, bits).await,
        }
    }

    fn bookmark(&self) -> Bookmark {
        match self {
            Self::Replay(replay) => replay.bookmark(),
            Self::Reverse(_) => Bookmark::default(),
        }
    }

    /// Like `carry`, for an address from the time of `bookmark`.
    fn since(&self, bookmark: &Bookmark, address: u64) -> u64 {
        bookmark.layout.translate(address, &self.bookmark().layout)
    }

    /// Goes forwards again, which only a replay does. Gives whether it did.
    async fn return_to(&mut self, bookmark: &Bookmark) -> Result<bool> {
        match self {
            Self::Replay(replay) => replay.go_to(bookmark.moment.clone()).await.map(|_| true),
            Self::Reverse(_) => Ok(false),
        }
    }

    /// What an address from before the last move is now. It changes only where gdb cannot turn off address
    /// randomisation.
    fn carry(&self, address: u64) -> u64 {
        match self {
            Self::Replay(replay) => replay.carry(address),
            Self::Reverse(_) => address,
        }
    }
}

/// How a debugger's present stop can be looked behind.
pub enum Way {
    Backwards,
    Again(Rerun),
}

impl Way {
    /// The error says why there is none.
    pub async fn of(gdb: &Debugger, scope: &Scope) -> Result<Self> {
        Self::choose(gdb, Rerun::like(gdb, None, scope).await?, scope).await
    }

    async fn choose(gdb: &Debugger, rerun: Option<Rerun>, scope: &Scope) -> Result<Self> {
        if gdb.phase().is_live()
            && gdb.console("info record", scope).await.is_ok_and(|it| it.contains("Active record target"))
        {
            return Ok(Self::Backwards);
        }
        match (rerun, gdb.hold()) {
            (Some(rerun), _) => Ok(Self::Again(rerun)),
            (_, Some(Hold::Core)) => {
                bail!("A core has no past. Run the program itself, with the input that made it crash.")
            }
            _ => bail!(
                "Running it again would repeat its side effects, so that is never done to an attached process. Set a \
                 watchpoint and wait for the next write, or turn on gdb's `record` before the fault."
            ),
        }
    }
}

fn stopped_thread(gdb: &Debugger) -> Result<u32> {
    match gdb.phase() {
        Phase::Stopped(halt) => Ok(halt.stop.thread.unwrap_or(1)),
        _ => bail!(
            "The program is not stopped. Run it to a fault or a breakpoint first: triage or gdb_run does."
        ),
    }
}

/// Follows the diagnosis's lead, and adds the cause to its report.
pub(super) async fn explain(
    runner: &Runner,
    probe: &Probe,
    rerun: Option<Rerun>,
    timeout: Duration,
    diagnosis: &mut Diagnosis,
) -> Result<()> {
    let trail = match (Way::choose(&probe.gdb, rerun, &probe.scope).await?, &diagnosis.scene, &diagnosis.lead)
    {
        (Way::Backwards, Some(scene), Some(lead)) => backwards(probe, scene, lead.clone()).await?,
        (Way::Again(rerun), ..) => {
            let budget = BUDGET.max(2 * timeout);
            let mut replay = Replay::open(
                runner,
                &rerun,
                diagnosis.scene.as_ref(),
                &diagnosis.lineage,
                budget,
                &probe.scope,
            )
            .await?;
            let trail = again(&mut replay, &diagnosis.report).await;
            let trail = replay.run.explain(trail, &probe.scope).await;
            if trail.as_ref().is_ok_and(|trail| trail.reproduced == Some(false))
                && let Ok(Some(met)) = replay.run.obstacle(&probe.scope).await
            {
                diagnosis.report.facts.push(format!("The contained run {met}."));
            }
            replay.close().await;
            trail?
        }
        _ => return Ok(()),
    };
    let report = &mut diagnosis.report;
    let earlier = std::mem::take(&mut report.related);
    for hop in trail.steps.iter().rev() {
        report.relate(&hop.role, hop.site.clone(), &hop.action);
    }
    trail.context.iter().for_each(|it| report.relate(&it.role, it.site.clone(), &it.note));
    // What the source only suggested gives way to what was seen.
    for related in
        earlier.into_iter().filter(|related| related.role != "fills-buffer" || trail.steps.is_empty())
    {
        report.relate(&related.role, related.site, related.note);
    }
    if let Some(victim) =
        trail.context.iter().find(|it| it.role == "smashed").filter(|_| report.location.is_none())
    {
        report.summary = format!("{}, at {}.", report.summary.trim_end_matches('.'), victim.site);
        report.location = Some(victim.site.clone());
    }
    report.related.retain(|related| related.role != "smashed");
    report.cause = trail.steps.last().map(|root| format!("{} {}.", root.site, root.action));
    report.origin = Some(trail);
    Ok(())
}

async fn backwards(probe: &Probe, scene: &Scene, lead: Lead) -> Result<Trail> {
    let reverse = Reverse::new(probe, scene).await?;
    let trail = Tracer::new(probe, Clock::Reverse(reverse.clone()), scene.clone()).follow(lead).await;
    reverse.return_to_present().await?;
    trail
}

async fn again(replay: &mut Replay, first: &Report) -> Result<Trail> {
    let probe = replay.probe.clone();
    let mut instead = None;
    replay.stops_at_panics = first.kind == Kind::Panic;
    while let Some((signal, scene)) = replay.next_fault().await? {
        let output = probe.output().await?;
        let second = match signal {
            Some(signal) => signal::diagnose(&probe, &scene, &signal, &output).await?,
            None => abort::panic(&probe, &scene, last_words::panics(&output).last()).await?,
        };
        let is_same_place = match (&first.location, &second.report.location) {
            // A function's name may be spelled otherwise without a library's debug info.
            (Some(first), Some(second)) if first.line.is_some() => {
                (&first.file, first.line) == (&second.file, second.line)
            }
            (first, second) => first == second,
        };
        match second.lead.filter(|_| second.report.kind == first.kind && is_same_place) {
            Some(lead) => {
                let trail = Tracer::new(&probe, Clock::Replay(replay), scene).follow(lead).await?;
                return Ok(Trail {
                    reproduced: trail.reproduced.or(Some(true)),
                    reruns: replay.runs,
                    ..trail
                });
            }
            None => instead = Some(format!("{}: {}", second.report.kind, second.report.summary)),
        }
    }
    let instead = instead.map_or("It did not fault.".into(), |instead| format!("It gave {instead}"));
    let end = format!("The second run did not fail the same way, so nothing was traced. {instead}");
    Ok(Trail { end, reproduced: Some(false), reruns: replay.runs, ..Trail::default() })
}

/// Traces `expr`, as the selected frame of `gdb` sees it. That gdb is where it was afterwards.
pub async fn value_origin(runner: &Runner, gdb: Arc<Debugger>, expr: &str, scope: &Scope) -> Result<Trail> {
    stopped_thread(&gdb)?;
    let way = Way::of(&gdb, scope).await?;
    // After a fault this selects the user's own frame.
    let level = gdb.context(scope).await?.frame.level;
    let probe = Probe::new(gdb, scope).await?;
    let thread = probe.ask("-thread-info").await?["current-thread-id"]
        .number()
        .context("gdb has no thread selected.")?;
    let scene = Scene::take(&probe, thread).await?;
    let suspect = suspect_of(&probe, At { thread, level }, expr).await?;
    let _progress = scope.progress(format!("Tracing {expr}"));
    let rerun = match way {
        Way::Backwards => return backwards(&probe, &scene, Lead::Value(suspect)).await,
        Way::Again(rerun) => rerun,
    };
    let mut replay = Replay::open(runner, &rerun, Some(&scene), &[], BUDGET, scope).await?;
    let trace = async {
        let Some(twin) = replay.find_twin(&probe, &scene, level, expr).await? else {
            let end = "The second run never came to the same place with the same values, so nothing was traced. Input \
                       that was typed, time, chance and the order of threads all differ between runs.";
            let value = suspect.datum.map(|datum| datum.shown()).unwrap_or_default();
            return Ok(Trail {
                expr: expr.into(),
                value,
                end: end.into(),
                reproduced: Some(false),
                ..Trail::default()
            });
        };
        let probe = replay.probe.clone();
        let suspect = suspect_of(&probe, twin.at(level as usize), expr).await?;
        Tracer::new(&probe, Clock::Replay(&mut replay), twin).follow(Lead::Value(suspect)).await
    };
    let trail = trace.await.map(|trail| Trail {
        reproduced: trail.reproduced.or(Some(true)),
        reruns: replay.runs,
        ..trail
    });
    replay.close().await;
    trail
}

async fn suspect_of(probe: &Probe, at: At, expr: &str) -> Result<Suspect> {
    ensure!(
        crate::parse::fault::tokens::only_reads(expr),
        "`expr` must name a variable, a member or an element, such as `node->next`, and change nothing."
    );
    let Some(datum) = probe.datum(at, expr).await? else {
        let refusal = probe.gdb.evaluate(expr, crate::gdb::Calls::Forbidden, &probe.scope).await.err();
        bail!(
            "Cannot read `{expr}` in the selected frame. {}",
            refusal.map(|it| it.to_string()).unwrap_or_default()
        );
    };
    let told = format!("`{expr}` is {} ({}).", datum.shown(), datum.type_name);
    Suspect::new(datum, at.level as usize).with_context(|| {
        format!("{told} Only a number or a pointer can be traced: name one member or element.")
    })
}
