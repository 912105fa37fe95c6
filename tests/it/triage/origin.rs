//! Triage and `value_origin` on the shared gdb.

use std::process::Command;

use serde_json::json;

use super::{report, session};
use crate::parts::require;
use crate::support::run::{Owned, Ran, Sandbox};
use crate::support::sshd::Sshd;

#[test]
fn triage_leaves_the_user_at_the_fault_in_their_own_frame() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/null_to_libc.c", &[]);
    let lines = [
        "/triage",
        ">frame",
        ">info breakpoints",
        "/value_origin home",
        "/triage origin=true",
        ">print $_siginfo.si_signo",
    ];
    let ran = session(&sandbox, &["--", &program], &lines);
    ran.says(&[
        "in main () at",
        "No breakpoints",
        "in configure wrote `home`",
        "Cause: null_to_libc.c:",
        "= 11",
    ]);
}

#[test]
fn a_value_is_traced_from_the_very_stop_that_the_user_is_at() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/assertion.c", &[]);
    let lines = [
        ">break take",
        ">run",
        "/value_origin pool.free_slots",
        ">continue",
        "/value_origin pool.free_slots",
        "/value_origin count",
        "/value_origin pool",
        "/value_origin {\"expr\": \"count = 7\"}",
        "/value_origin nothing",
        "/triage",
        ">print count * 1000",
    ];
    session(&sandbox, &["--", &program], &lines).says(&[
        "its initial value",
        "wrote `pool.free_slots`: 2 -> 1",
        "passed `2` as `count`",
        "name one member",
        "change nothing",
        "No symbol \"nothing\"",
        "assertion: `pool.free_slots >= 0` is false",
        "= 2000",
    ]);
}

#[test]
fn a_recording_gdb_goes_backwards_and_comes_back() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/wild_index.c", &[]);
    // The program is gone, so nothing can be run again.
    let lines = [
        ">break main",
        ">run",
        ">record",
        ">continue",
        &format!("!rm {program}"),
        "/value_origin slot",
        ">frame",
    ];
    session(&sandbox, &["--", &program], &lines)
        .says(&["in choose wrote `slot`: 0 -> 900002700", "return table[slot]"]);
}

#[test]
fn an_attached_process_is_never_run_again() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let process = Owned(Command::new(sandbox.compile("faults/blocked_read.c", &[])).spawn().unwrap());
    let pid = process.0.id().to_string();
    sandbox
        .tool("value_origin", json!({"expr": "byte"}), &["--pid", &pid])
        .expect(1)
        .says(&["never done to an attached"]);
}

#[test]
fn a_second_run_that_goes_otherwise_is_reported() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let report = report(
        &sandbox,
        &["--origin", "--", &sandbox.compile("crashes_once.c", &[]), &std::process::id().to_string()],
    );
    assert_eq!((&report["origin"]["reproduced"], &report["cause"]), (&json!(false), &json!(null)));
    assert!(report["origin"]["end"].as_str().unwrap().contains("did not fail the same way"));
}

#[test]
fn the_origin_is_found_where_addresses_change_from_run_to_run() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let gdb = sandbox.write("gdb", "#!/bin/sh\nexec gdb -iex 'set disable-randomization off' \"$@\"\n");
    Ran::of(Command::new("chmod").args(["+x", &gdb])).expect(0);
    for (name, function) in
        [("null_copied.c", "log_out"), ("null_over_zero.c", "make"), ("double_free.c", "send_packet")]
    {
        let program = sandbox.compile(&format!("faults/{name}"), &[]);
        let report = report(&sandbox, &["--origin", "--gdb-path", &gdb, "--", &program]);
        assert_eq!(report["related"][0]["function"], function, "{report}");
    }
}

#[test]
fn the_trail_is_the_same_without_python_and_over_ssh() {
    require!("gdb", "gcc", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    // None of backtrail's modules loads in it, so each pass is led step by step.
    let gdb = sandbox
        .write("gdb", "#!/bin/sh\nexec gdb -iex 'python import sys; sys.modules[\"json\"] = None' \"$@\"\n");
    Ran::of(Command::new("chmod").args(["+x", &gdb])).expect(0);
    let program = sandbox.compile("faults/null_copied.c", &[]);
    let found = |flags: &[&str]| {
        let report = report(&sandbox, &[flags, &["--origin", "--", &program]].concat());
        ["summary", "cause", "runs"].map(|field| report[field].clone())
    };
    let (here, remote) = (found(&[]), sshd.flags());
    assert!(here[1].as_str().unwrap().contains("in log_out wrote `current`"), "{here:?}");
    assert_eq!(found(&["--gdb-path", &gdb]), here);
    assert_eq!(found(&Vec::from_iter(remote.iter().map(String::as_str))), here);
}

#[test]
fn only_the_run_that_the_user_named_needs_no_approval() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/divide.c", &[]);
    let subject = ["--approve", "read-only", "--", &program];
    assert_eq!(sandbox.tool("triage", json!({}), &subject).expect(0).json()["kind"], "division-by-zero");
    sandbox.tool("triage", json!({"stdin": "other"}), &subject).expect(1).says(&["Denied"]);
}
