//! What triage established about a fault. Code wrote all of it, and no model.

mod experiments;
mod rows;
mod site;
mod walk;

pub use experiments::*;
pub use rows::Tone;
pub use site::Site;
pub use walk::{Destination, Parting, Way};

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::footprint::RunCounts;
use super::tagged::tagged;

tagged!(
    #[serde(tag = "type")]
    pub enum TriageEvent {
        /// A `revised` report replaces the one before: the origin takes longer than the symptom.
        #[serde(rename = "triage.report")]
        Reported { report: Arc<Report>, revised: bool },
        /// A trail as far as it has been followed. Without a `number` it is that of the newest report's failure.
        #[serde(rename = "triage.trail")]
        Traced { number: Option<u64>, trail: Arc<Trail> },
        /// By file, the lines that the newest report's run executes, and none of the runs that pass.
        #[serde(rename = "triage.lines")]
        Contrasted { only_failing: Arc<BTreeMap<String, Vec<u32>>> },
    }
);

/// The symptom.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    None,
    NullDereference,
    BadAccess,
    BadJump,
    BufferOverflow,
    UseAfterFree,
    DoubleFree,
    HeapCorruption,
    StackOverflow,
    DivisionByZero,
    Assertion,
    UncaughtException,
    Panic,
    Abort,
    UndefinedBehavior,
    DataRace,
    Leak,
    Deadlock,
    BusyLoop,
    Blocked,
    OutOfMemory,
    ExitStatus,
    TestFailure,
    WrongOutput,
    /// There is a fault, and what is at hand cannot tell which.
    Unknown,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub kind: Kind,
    pub summary: String,
    /// In one sentence, when the evidence establishes it. It is then the first suspect.
    pub cause: Option<String>,
    /// The innermost frame in the user's own code.
    pub location: Option<Site>,
    /// The places to change, the likeliest first.
    pub suspects: Vec<Suspect>,
    /// The most telling first.
    pub related: Vec<Related>,
    pub facts: Vec<String>,
    /// Innermost first, with library frames and recursion folded.
    pub stack: Vec<String>,
    pub origin: Option<Trail>,
    /// The program's last lines.
    pub output: Vec<String>,
    /// What would establish more.
    pub advice: Vec<String>,
    pub runs: RunCounts,
    /// The sources of evidence that were used, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<Tests>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub experiment: Option<Experiment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub smaller_input: Option<SmallerInput>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frequency: Option<Frequency>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parting: Option<Parting>,
}

impl Report {
    pub const MAX_RELATED: usize = 5;

    /// `None` unless a cause is established.
    pub fn site_of_cause(&self) -> Option<&Site> {
        self.cause.as_ref().and(self.suspects.first()).map(|it| &it.site)
    }
}

/// How a claim is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// Changing only this made the failure go away.
    Proven,
    /// It was seen in a run.
    Observed,
    /// It rests on reading code.
    Inferred,
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    #[serde(flatten)]
    pub site: Site,
    pub basis: Basis,
    /// What the line did, as a clause.
    pub why: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Related {
    pub role: String,
    #[serde(flatten)]
    pub site: Site,
    pub note: String,
}

/// The way of a value, from where it was seen back to where it began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trail {
    pub expr: String,
    pub value: String,
    /// The newest first.
    pub steps: Vec<Hop>,
    /// Places that bear on the last step, such as where its block was allocated.
    pub context: Vec<Related>,
    /// Why the trail ends where it does.
    pub end: String,
    /// Whether running again led to the same stop. `None` when nothing was run again.
    pub reproduced: Option<bool>,
    pub reruns: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hop {
    /// `last-write`, `passed`, `returned`, `freed`, `allocated` or `declared`.
    pub role: String,
    #[serde(flatten)]
    pub site: Site,
    /// What the line did, as a clause: "wrote `p`: 0x4052a0 -> 0x0".
    pub action: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    pub old: Option<String>,
    pub new: Option<String>,
    /// The other values on the line at that time, as `name = value`.
    pub values: Vec<String>,
    pub stack: Vec<String>,
}
