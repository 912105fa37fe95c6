//! What the Trail pane shows beside a report, and where it can send the person.

use serde::{Deserialize, Serialize};

use super::site::Site;

/// Where the failing run first goes another way than the passing run that is most like it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Parting {
    /// The branch.
    #[serde(flatten)]
    pub site: Site,
    /// The name of the test, or the arguments, of the run that passes.
    pub name: String,
    pub failing: Way,
    pub passing: Way,
}

/// What one run does at a parting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Way {
    /// The line that it goes on to.
    pub next: Site,
    /// Those on the branch's line, as `name = value`.
    pub values: Vec<String>,
}

/// A moment that the newest report, or a trace since then, has named.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    Failure,
    Suspect(Site),
    /// Of the failure's own trail, or of the trace of this number.
    Step {
        trace: Option<u64>,
        index: usize,
    },
    Parting {
        is_passing: bool,
    },
}
