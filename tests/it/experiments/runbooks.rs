//! The runbooks of `docs/firmware.md`, each against its golden recordings.

use std::process::Command;

use serde_json::json;

use super::{asset, column, has_qemu};
use crate::support::run::{BINARY, Ran, Sandbox};

/// Runs it, and checks each of its recordings against the golden one.
fn runbook(name: &str, recordings: &[&str]) -> Option<(Sandbox, Ran)> {
    let sandbox = has_qemu().then(Sandbox::new)?;
    let mut script = Command::new(asset("runbooks.sh"));
    script.arg(sandbox.dir()).arg(name).env_clear().envs(sandbox.variables()).env("BACKTRAIL", BINARY);
    let ran = Ran::of(&mut script).expect(0).says(&["no claim about timing"]);
    for recording in recordings {
        let golden = asset("golden").join(recording);
        let compared =
            sandbox.run(&["compare", "--json", golden.to_str().unwrap(), recording]).expect(0).json();
        assert!(compared["a"]["facts"].as_u64().unwrap() > 5, "{compared}");
        assert_eq!(compared["a"]["damage"], json!([]));
    }
    Some((sandbox, ran))
}

fn differences(sandbox: &Sandbox, a: &str, b: &str) -> Vec<String> {
    let compared = sandbox.run(&["compare", "--json", a, b]).expect(1).json();
    let told = |it: &serde_json::Value| {
        let side = |name: &str| it[name]["text"].as_str().unwrap_or("none").to_owned();
        format!(
            "{} {} | {} | {}",
            it["kind"].as_str().unwrap(),
            it["symbol"].as_str().unwrap(),
            side("a"),
            side("b")
        )
    };
    compared["differences"].as_array().unwrap().iter().map(told).collect()
}

#[track_caller]
fn expect_among(differences: &[String], starts: &[&str]) {
    for start in starts {
        assert!(differences.iter().any(|it| it.starts_with(start)), "no {start:?} in {differences:#?}");
    }
}

#[test]
fn which_fields_a_request_sets() {
    let Some((sandbox, ran)) = runbook("fields", &["fields"]) else { return };
    assert_eq!(
        ran.stdout.lines().collect::<Vec<_>>(),
        [
            "dispatch set ctrl.last_command: 4 -> 2",
            "dispatch set ctrl.history[5]: 0 -> 2",
            "dispatch set ctrl.requests: 5 -> 6",
            "apply_flow set ctrl.setpoint: 250 -> 1450",
            "apply_flow set ctrl.channels[1].flow: 0 -> 1200",
            "enable_channel set ctrl.channels[1].enabled: 0 -> 1",
            "enable_channel set ctrl.mode: MODE_IDLE -> MODE_RUNNING",
            "dispatch returned 1200",
        ]
    );
    sandbox
        .run(&["analyze", "fields"])
        .expect(0)
        .says(&["7 changes since before", "SET_FLOW sets ctrl.mode"]);
}

#[test]
fn why_a_handler_disappeared() {
    let Some((sandbox, _)) = runbook("handler", &["handler-v1", "handler-v2"]) else { return };
    let report = sandbox.run(&["analyze", "--json", "handler-v2"]).expect(0).json();
    assert_eq!(column(&report["experiment"]["missing"], "name"), ["handle_calibrate"]);
    expect_among(
        &differences(&sandbox, "handler-v1", "handler-v2"),
        &[
            "missing handle_calibrate | none | not in the image",
            "call handle_unknown | none | (",
            "return dispatch | returned 0 (time 2 of 5) | returned -1",
            "field handlers[3] | <handle_calibrate> (in handlers@start) | 0x0",
            "symbol handle_calibrate | function",
        ],
    );
    let replayed = sandbox.run(&["replay", "handler-v2", "--at", "end", "--screen", "80x24"]).expect(0);
    replayed.says(&["6 hits, simulated", "← handle_unknown returned -1", "handlers@end"]);
    // The other handlers have only moved.
    assert_eq!(
        differences(&sandbox, "handler-v1", "handler-v2").iter().filter(|it| it.starts_with("field")).count(),
        1
    );
}

#[test]
fn prototype_a_service() {
    let Some((_sandbox, ran)) = runbook("service", &["service"]) else { return };
    ran.says(&["direct   36", "mailbox  36", "The two agree."]);
}

#[test]
fn a_portability_report() {
    let Some((sandbox, _)) = runbook("portability", &["portability-v1", "portability-v2"]) else { return };
    expect_among(
        &differences(&sandbox, "portability-v1", "portability-v2"),
        &[
            "symbol handle_calibrate | function",
            "symbol report_error | none | function",
            "field ctrl.channels[2].flow | 0 (in end) | 5000",
            "field ctrl.channels[1].gain | 90 (in end) | 100",
            "order apply_flow | apply_flow comes before enable_channel | enable_channel comes before apply_flow",
        ],
    );
}
