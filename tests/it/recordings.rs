//! Recordings as evidence: reports, comparison, verification, files, and the viewer.

mod files;
mod findings;
mod overwriting;
mod sharing;
mod viewer;

use serde_json::{Value, json};

use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Sandbox, events};

pub const QUESTION: &str = "why does it crash?";
pub const CLAIM: &str = "add gets a null item";

/// Runs `ask` in `dir` with a model that takes these steps.
fn ask(sandbox: &Sandbox, dir: &str, steps: Vec<Step>, program: &[&str]) -> String {
    let (model, dir) = (ScriptedModel::start(steps), sandbox.path(dir));
    let args = ["ask", QUESTION, "--model-url", &model.url(), "--session-dir", &dir, "--"];
    sandbox.run(&[&args, program].concat()).expect(0);
    dir
}

/// Stops at each `add`, prints the item, and records a finding with a check.
fn investigation() -> Vec<Step> {
    let check = json!([
        {"tool": "gdb_run"},
        {"tool": "gdb_print", "arguments": {"expr": "item"}, "expect": "0x0"},
    ]);
    let print = ("gdb_print", json!({"expr": "item"}));
    vec![
        Step::calls(&[("gdb_break", json!({"location": "add"})), ("gdb_run", json!({})), print.clone()]),
        Step::calls(&[
            ("gdb_send_command", json!({"command": "delete"})),
            ("gdb_continue", json!({})),
            print,
        ]),
        Step::call("finding_record", json!({"claim": CLAIM, "evidence": ["gdb_print"], "check": check})),
        Step::think("The item is null.", "`find` returns NULL for id 3."),
    ]
}

fn of_type(dir: &str, kind: &str) -> Vec<Value> {
    events(dir).into_iter().filter(|event| event["type"] == kind).collect()
}

/// A recording of the published shape alone.
fn notes(sandbox: &Sandbox, dir: &str, count: u64) -> String {
    let note = |seq| {
        format!("{}\n", json!({"seq": seq, "t": seq * 1000, "type": "note", "text": format!("note {seq}.")}))
    };
    sandbox.write(&format!("{dir}/events.jsonl"), (1..=count).map(note).collect::<String>());
    sandbox.path(dir)
}

fn frame(sandbox: &Sandbox, recording: &str, at: &str) -> crate::support::run::Ran {
    sandbox.run(&["replay", recording, "--at", at, "--screen", "120x40"])
}
