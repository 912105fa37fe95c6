//! What it takes to be a test runner or a framework.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use crate::bus::Scope;
use crate::exec::{Command, Output, shell_line};
use crate::protocol::invocation::Invocation;
use crate::run::runner::Runner;
use crate::text::{file_name, printable};

const MAX_OUTPUT_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub name: String,
    /// Runs it alone, and exits with 0 if it passes.
    pub run: Invocation,
    pub has_passed: bool,
    /// What it printed within the suite, where that is known.
    pub output: String,
    /// Arguments with which a failed check or an exception stops in gdb. `None` when it may hold further tests.
    pub stopping: Option<&'static [&'static str]>,
}

/// A run that has failed, and may have held tests.
#[derive(Clone)]
pub struct Ran<'a> {
    /// Resolved.
    pub run: Invocation,
    pub output: String,
    /// It is a script, or an interpreter that runs one.
    pub is_script: bool,
    /// For each further run.
    pub limit: Duration,
    pub runner: &'a Runner,
    pub scope: &'a Scope,
}

#[async_trait]
pub trait Harness: Sync {
    /// Those that ran, in their order.
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>>;
}

pub trait TestRunner: Harness {
    fn is_started_by(&self, run: &Invocation) -> bool;
}

pub trait Framework: Harness {
    fn has_printed(&self, output: &str) -> bool;
}

/// Whether `run` is `program`, with one of `goals` among its arguments.
pub fn is_command(run: &Invocation, program: &str, goals: &[&str]) -> bool {
    file_name(&run.program) == program && run.args.iter().any(|arg| goals.contains(&&**arg))
}

impl Ran<'_> {
    /// The command that runs `run` without gdb, with both its streams in their order.
    pub fn command(run: &Invocation, limit: Duration) -> Command {
        Self::script(format!("{} 2>&1", shell_line(run)), &run.to_string(), limit)
    }

    /// The same for shell code that runs tests.
    pub fn script(code: String, shown_as: &str, limit: Duration) -> Command {
        Command::shell(code).shown_as(shown_as).timeout(limit).max_output(MAX_OUTPUT_BYTES)
    }

    pub fn text(output: &Output) -> String {
        printable(&output.stdout_text()).into_owned()
    }

    /// Runs `run` contained, on the files of this run.
    pub async fn contained(&self, run: &Invocation) -> Result<Output> {
        let sandbox = self.runner.sandbox(&self.run, self.scope).await?;
        Ok(self.runner.run_in(&sandbox, Self::command(run, self.limit), self.scope).await?.output)
    }

    /// What the same program prints with these arguments, contained.
    pub async fn ask(&self, args: Vec<String>) -> Result<String> {
        Ok(Self::text(&self.contained(&self.with(args)).await?))
    }

    pub fn with(&self, args: Vec<String>) -> Invocation {
        Invocation { args, ..self.run.clone() }
    }

    /// `path`, as seen from the run's folder.
    pub fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') {
            path.into()
        } else {
            format!("{}/{path}", self.run.cwd.as_deref().unwrap_or("."))
        }
    }
}
