//! `backtrail triage`, and the tools `triage` and `value_origin`.

mod boards;
mod corpus;
mod field;
mod honesty;
mod memory;
mod origin;
pub mod results;
mod subjects;
mod suites;

use std::process::Command;

use serde_json::Value;

use crate::parts;
use crate::support::run::{Ran, Sandbox};

/// The report of `backtrail triage --json ARGS`, which must have found a fault.
#[track_caller]
fn report(sandbox: &Sandbox, args: &[&str]) -> Value {
    sandbox.run(&[&["triage", "--json"], args].concat()).expect(1).json()
}

/// The kind, and the function that it is in.
fn verdict(report: &Value) -> (&str, &str) {
    (report["kind"].as_str().unwrap(), report["location"]["function"].as_str().unwrap_or_default())
}

/// Its function, its line and its basis.
fn first_suspect(report: &Value) -> (&str, u64, &str) {
    let first = &report["suspects"][0];
    (
        first["function"].as_str().unwrap_or_default(),
        first["line"].as_u64().unwrap_or(0),
        first["basis"].as_str().unwrap_or_default(),
    )
}

/// Runs `script` in the sandbox, with the folder of the test programs as `$P`.
fn shell(sandbox: &Sandbox, script: &str) {
    let sources = parts::source("");
    Ran::of(Command::new("sh").args(["-ec", script]).env("P", sources).current_dir(sandbox.dir())).expect(0);
}

fn says(report: &Value, field: &str, words: &str) -> bool {
    report[field].to_string().contains(words)
}

/// Types `lines` into `backtrail repl`, which works on the shared gdb.
fn session(sandbox: &Sandbox, subject: &[&str], lines: &[&str]) -> Ran {
    let typed = std::fs::File::open(sandbox.write("typed", lines.join("\n") + "\n")).unwrap();
    Ran::of(sandbox.command(&[&["repl"], subject].concat()).stdin(typed)).expect(0)
}
