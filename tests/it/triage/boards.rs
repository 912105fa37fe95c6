//! The search on another CPU, behind gdbserver, and on a target that lacks watchpoints.

use std::process::Command;

use serde_json::Value;

use super::{report, verdict};
use crate::parts::{self, require};
use crate::support::machines;
use crate::support::run::{Ran, Sandbox, events};
use crate::support::sshd::Sshd;

/// One that a loaded machine does not reach.
const PATIENT: [&str; 5] = ["--origin", "--budget", "600", "--timeout", "600"];

fn cross_compile(sandbox: &Sandbox, source: &str, flags: &[&str]) -> String {
    let program = sandbox.path(&format!("board/{}", source.replace(['/', '.'], "_")));
    let mut compiler = Command::new("aarch64-linux-gnu-gcc");
    Ran::of(compiler.args(["-g", "-o", &program]).args(flags).arg(parts::source(source))).expect(0);
    program
}

#[track_caller]
fn assert_traced(report: &Value, kind: &str, code: &str) {
    let first = report["related"][0]["code"].as_str().unwrap_or_default();
    assert!(report["kind"] == kind && first.contains(code), "{report}");
    assert!(report["origin"]["reproduced"] == true && report["runs"]["real"] == 1, "{report}");
}

#[test]
fn causes_are_found_on_aarch64() {
    require!("aarch64-linux-gnu-gcc", "gdb-multiarch", "ssh-keygen");
    let sandbox = Sandbox::new();
    sandbox.write("board/spool/first", "no host\n");
    sandbox.write(".config/backtrail/config.toml", "[gdb.timeouts]\neval_seconds = 300\n");
    let consumes = cross_compile(&sandbox, "harm/consumes.c", &[]);
    let hot = cross_compile(&sandbox, "faults/hot_cursor.c", &["-O2"]);
    let smash = cross_compile(&sandbox, "faults/smash_return.c", &["-fno-stack-protector"]);
    let folder = sandbox.path("board");
    let Some((board, sysroot)) = machines::aarch64_board(folder.as_ref()) else { return };
    let target = board.flags_for(&format!("root@127.0.0.1:{}", board.port));
    let target: Vec<_> = target.iter().map(String::as_str).collect();
    let triage = |words: &[&str]| report(&sandbox, &[&target[..], words].concat());

    // Emulation is slow, so only the last of these is a search. The board's own gdb watches the system calls.
    let consumed = triage(&["--timeout", "600", "--cwd", &folder, "--", &consumes]);
    let events = events(consumed["session"].as_str().unwrap());
    let footprint = events.iter().find(|it| it["type"] == "run.footprint").unwrap()["footprint"].to_string();
    assert!(footprint.contains("spool/first") && footprint.contains("removed"), "{footprint}");

    // With a sysroot it is gdbserver's turn. Here an array lies below its caller's return address, and not its own.
    let sysroot = sysroot.to_str().unwrap();
    let smashed = triage(&["--timeout", "600", "--sysroot", sysroot, "--", &smash, &"a".repeat(80)]);
    assert_eq!(verdict(&smashed), ("buffer-overflow", "main"), "{smashed}");

    // It takes the sandbox, watchpoints, the trail by instructions, and a counter to get past three million turns.
    let traced = triage(&[&PATIENT[..], &["--sysroot", sysroot, "--", &hot]].concat());
    assert_traced(&traced, "null-dereference", "before->next = NULL");
}

#[test]
fn a_target_without_watchpoints_is_named_as_that() {
    require!("gdb", "gdbserver", "gcc", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let program = sandbox.compile("faults/null_field.c", &[]);
    let remote = [sshd.flags(), vec!["--sysroot".into(), "/".into()]].concat();
    // gdb knows of its own CPU at once, and learns it from gdbserver only when the program is to move.
    for (setting, flags) in
        [("can-use-hw-watchpoints 0", Vec::new()), ("remote write-watchpoint-packet off", remote)]
    {
        let gdb = sandbox.write("gdb", format!("#!/bin/sh\nexec gdb -iex 'set {setting}' \"$@\"\n"));
        Ran::of(Command::new("chmod").args(["+x", &gdb])).expect(0);
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let report =
            report(&sandbox, &[&PATIENT, &flags[..], &["--gdb-path", &gdb, "--", &program]].concat());
        assert!(report["origin"]["end"].as_str().unwrap().contains("no hardware watchpoints"), "{report}");
        assert!(report["cause"].is_null() && report["location"]["function"] == "port_of", "{report}");
    }
}

#[test]
fn a_forked_child_is_searched_behind_gdbserver() {
    require!("gdb", "gdbserver", "gcc", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let (program, flags) = (sandbox.compile("faults/null_in_child.c", &[]), sshd.flags());
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let report = report(&sandbox, &[&PATIENT, &flags[..], &["--sysroot", "/", "--", &program]].concat());
    assert_traced(&report, "null-dereference", "next_job = NULL");
}
