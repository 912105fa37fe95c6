//! The parts of a report that are about a failing test or a wrong result, and about the experiments on it.

use serde::{Deserialize, Serialize};

use super::site::Site;

/// The suite that the failing test is part of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tests {
    /// Of the test that the report explains.
    pub name: String,
    /// It runs that test alone.
    pub command: String,
    /// The file that this starts.
    pub program: String,
    pub passed: usize,
    /// All that fail, that one first.
    pub failed: Vec<String>,
    pub groups: Vec<Group>,
}

/// Several tests that fail for one reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub reason: String,
    pub tests: Vec<String>,
}

/// A test's check that failed, in the words of its framework.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub expression: Option<String>,
    pub actual: Option<String>,
    pub expected: Option<String>,
}

/// The first line of output that is not as expected. `None` is a line that is not there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Difference {
    pub line: usize,
    pub actual: Option<String>,
    pub expected: Option<String>,
}

/// One changed instruction, with which the failure is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Experiment {
    #[serde(flatten)]
    pub site: Site,
    /// As a clause: "with 5 in place of 6".
    pub change: String,
    pub module: String,
    /// As the module was linked.
    pub address: u64,
    /// The instruction in hex.
    pub old: String,
    pub new: String,
    /// How many runs that passed were seen to pass still.
    pub passing: usize,
}

/// Less input with which the program fails in the same way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SmallerInput {
    /// The arguments, if fewer do.
    pub args: Option<Vec<String>>,
    /// The file on the target that was cut down, which is `-` for standard input.
    pub file: Option<String>,
    pub bytes_before: usize,
    pub bytes: usize,
    /// What is left of it, if that is short text.
    pub text: Option<String>,
    /// The file in the recording's folder that holds it.
    pub saved: Option<String>,
}

/// The first commit with which the program fails.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Commit {
    /// `None` for the changes that are not committed.
    pub id: Option<String>,
    pub subject: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frequency {
    pub failed: u32,
    pub runs: u32,
}
