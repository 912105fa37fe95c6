//! `backtrail triage`, and the tools `triage` and `value_origin`.

mod corpus;
mod field;
mod honesty;
mod memory;
mod origin;
mod subjects;

use serde_json::Value;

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

/// Types `lines` into `backtrail repl`, which works on the shared gdb.
fn session(sandbox: &Sandbox, subject: &[&str], lines: &[&str]) -> Ran {
    let typed = std::fs::File::open(sandbox.write("typed", lines.join("\n") + "\n")).unwrap();
    Ran::of(sandbox.command(&[&["repl"], subject].concat()).stdin(typed)).expect(0)
}
