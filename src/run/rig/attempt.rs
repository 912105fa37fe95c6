//! One run on the rig, and what came of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::exec::shell_line;
use crate::program::own::is_installed;
use crate::protocol::invocation::Invocation;

#[derive(Clone)]
pub struct Attempt {
    /// Shell code that becomes the program.
    pub(super) line: Arc<str>,
    pub limit: Duration,
    pub patches: Vec<Patch>,
    pub excerpt: Option<Excerpt>,
    pub record: Record,
}

/// Other code for an instruction. The address is the one that the module was linked for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Patch {
    pub module: Arc<str>,
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// The run finds only these bytes in the file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Excerpt {
    pub path: String,
    pub kept: Vec<Range<usize>>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Record {
    Ending,
    /// Which of the rig's traps it meets.
    Coverage,
    /// Each program that it starts, and all that they print.
    Programs,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub enum Ending {
    Exited(i32),
    Killed(String),
    #[default]
    TimedOut,
}

/// The numbers about output are of standard output, with its line ends evened out.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub ending: Ending,
    /// The instruction at which the last fatal signal came.
    pub fault: Option<u64>,
    pub seconds: f32,
    pub length: usize,
    pub digest: u32,
    /// How many bytes at its start, and at its end, are as expected.
    pub right_start: usize,
    pub right_end: usize,
    /// The last line of standard error.
    pub last_words: String,
    /// The numbers of the traps, in the order in which they were first met.
    pub hits: Vec<usize>,
    pub programs: Vec<Program>,
    pub output: String,
}

/// A program that a run has started.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Program {
    /// The number of the one that started it.
    pub parent: Option<usize>,
    pub exe: String,
    pub words: Vec<String>,
    pub cwd: String,
    /// Each as `NAME=VALUE`.
    pub variables: Vec<String>,
    pub stdin: String,
    /// The files whose code it has at its start.
    pub modules: Vec<String>,
    /// Below 0 for a signal. `None` if it outlived the run.
    pub status: Option<i32>,
}

impl Attempt {
    /// `run` is resolved.
    pub fn new(run: &Invocation, limit: Duration) -> Self {
        let (line, patches) = (shell_line(run).into(), Vec::new());
        Self { line, limit, patches, excerpt: None, record: Record::Ending }
    }

    pub fn recording(&self, record: Record) -> Self {
        Self { record, ..self.clone() }
    }

    pub fn with(&self, patch: &Patch) -> Self {
        Self { patches: [&self.patches[..], std::slice::from_ref(patch)].concat(), ..self.clone() }
    }

    pub fn reading(&self, excerpt: Excerpt) -> Self {
        Self { excerpt: Some(excerpt), ..self.clone() }
    }

    pub fn within(&self, limit: Duration) -> Self {
        Self { limit, ..self.clone() }
    }
}

impl Outcome {
    /// Whether it ended in the same way, at the same place and with the same last words. Numbers in those may differ,
    /// since they are mostly positions in the input.
    pub fn ends_like(&self, other: &Self) -> bool {
        let words = |it: &Self| it.last_words.replace(|c: char| c.is_ascii_digit(), "");
        (&self.ending, self.fault, words(self)) == (&other.ending, other.fault, words(other))
    }
}

impl Program {
    pub fn is_own(&self) -> bool {
        !is_installed(&self.exe)
    }

    /// How to start it by itself, with the variables that `first` did not have. `None` if it read a pipe.
    pub fn alone(&self, first: &Self) -> Option<Invocation> {
        let added = self.variables.iter().filter(|it| !first.variables.contains(it));
        let pairs = added.filter_map(|it| it.split_once('=')).filter(|(name, value)| {
            let is_the_shells =
                ["_", "PWD", "OLDPWD", "SHLVL", "MAKEFLAGS", "MFLAGS", "MAKELEVEL"].contains(name);
            !is_the_shells && crate::protocol::invocation::check_variable(name, value).is_ok()
        });
        let env: BTreeMap<_, _> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let is_file = self.stdin.starts_with('/') && !self.stdin.ends_with(" (deleted)");
        is_file.then(|| Invocation {
            program: self.exe.clone(),
            args: self.words.get(1..).unwrap_or_default().into(),
            cwd: Some(self.cwd.clone()),
            env,
            stdin: Some(self.stdin.clone()).filter(|it| it != "/dev/null"),
        })
    }
}
