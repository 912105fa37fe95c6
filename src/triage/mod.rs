//! Finds out, with no model, what is wrong with a program and where that began.
//!
//! `watch` runs it to a verdict. `signal`, `abort` and `hang` each read one sort of stop, and may name a `Lead`,
//! which `origin` follows back in time.

mod abort;
mod datum;
mod family;
pub mod fix;
mod hang;
mod heap;
mod input;
mod job;
mod locks;
mod origin;
mod probe;
mod remains;
mod sanitizer;
mod scene;
mod service;
mod signal;
mod smash;
mod suspect;
mod trial;
mod watch;

pub use input::{Input, Stdin};
pub use job::{Job, Wanted};
pub use origin::{Way, value_origin};
pub use trial::{Ending, Trial};

use anyhow::Result;

use crate::gdb::shorten;
use crate::parse::fault::heap::Damage;
use crate::protocol::triage::{Kind, Report};
use probe::Probe;
use scene::Scene;
use suspect::Suspect;

const OUTPUT_LINES: usize = 3;
const OUTPUT_LINE_BYTES: usize = 160;

struct Diagnosis {
    report: Report,
    lead: Option<Lead>,
    /// The stop, while gdb is still at it.
    scene: Option<Scene>,
    /// For a fault in a child: which fork to follow in each generation, counted from 1.
    lineage: Vec<u32>,
    /// The process, or an ancestor, has replaced its program.
    is_after_exec: bool,
}

/// What to follow back to find the cause.
#[derive(Clone)]
enum Lead {
    Value(Suspect),
    /// A word that the program's own code has no business writing.
    Overwritten {
        address: u64,
        what: String,
        /// How often the function itself writes it after its entry.
        own_writes: u64,
    },
    Heap(Damage),
    /// The heap's headers are whole, which leaves the links of its free blocks.
    FreeList,
    /// The pointer, where the source tells it.
    FreedTwice(Option<u64>),
    /// A panic names a value, but its frames are gone. A rerun that stops at the panic has them.
    Unwound,
}

impl From<Report> for Diagnosis {
    fn from(report: Report) -> Self {
        Self { report, lead: None, scene: None, lineage: Vec::new(), is_after_exec: false }
    }
}

impl Diagnosis {
    async fn at(probe: &Probe, scene: &Scene, report: Report, lead: Option<Lead>) -> Result<Self> {
        Ok(Self { lead, scene: Some(scene.clone()), ..scene.place(probe, report).await?.into() })
    }

    /// Adds the program's last words, and what a better build would tell.
    async fn finish(&mut self, probe: &Probe, output: &str) -> Result<()> {
        let report = &mut self.report;
        let is_quoted =
            matches!(report.kind, Kind::None | Kind::Panic | Kind::UncaughtException | Kind::Assertion);
        if !is_quoted && !report.summary.contains("Sanitizer says") {
            report.output = last_lines(output, report);
        }
        if self.scene.is_none() {
            return Ok(());
        }
        if report.location.as_ref().is_some_and(|site| site.line.is_none()) {
            report.advice.push(
                "There is no debug info for that code. Build it with -g, or install its debug file.".into(),
            );
        } else if report.location.as_ref().is_some_and(|site| site.code.is_none()) {
            report.advice.push(
                "The source file was not found. --source-map FROM=TO lets triage name the bad expression."
                    .into(),
            );
        }
        let is_corruption = matches!(
            report.kind,
            Kind::BufferOverflow | Kind::HeapCorruption | Kind::DoubleFree | Kind::BadAccess | Kind::BadJump
        );
        if let Some(program) = probe.gdb.executable().filter(|_| is_corruption)
            && let Ok(project) =
                crate::run::build::Project::find(probe.gdb.target(), &program, None, &probe.scope).await
            && let Some(command) = project.sanitizer_command()
        {
            report
                .advice
                .push(format!("A sanitizer stops at the first bad access. To build with one: {command}"));
        }
        Ok(())
    }
}

/// Without those that the report quotes.
fn last_lines(output: &str, report: &Report) -> Vec<String> {
    let lines =
        output.lines().rev().map(str::trim).filter(|line| !line.is_empty() && !report.summary.contains(line));
    let mut lines: Vec<_> = lines.take(OUTPUT_LINES).map(|line| shorten(line, OUTPUT_LINE_BYTES)).collect();
    lines.reverse();
    lines
}
