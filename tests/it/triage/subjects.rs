//! Cores, running processes, builds without debug info, standard input, and bad usage.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{report, verdict};
use crate::parts::{self, require};
use crate::support::run::{Owned, Ran, Sandbox, events};

fn run(program: &str, args: &[&str]) {
    let ran = Command::new(program).args(args).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}

fn state_of(process: &Owned, key: &str) -> String {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.0.id())).unwrap();
    status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().into()
}

#[test]
fn a_core_tells_as_much_as_a_run_without_its_output() {
    require!("gdb", "gcc", "g++");
    for (name, kind, function, words) in [
        ("null_field.c", "null-dereference", "port_of", "`peer` is NULL"),
        ("assertion.c", "assertion", "main", "pool.free_slots = -1"),
        ("heap_overrun.c", "heap-corruption", "main", "24-byte block"),
        ("exception.cpp", "uncaught-exception", "parse_port", "std::invalid_argument \\\"no port given"),
    ] {
        let sandbox = Sandbox::new();
        let (program, core) = (sandbox.compile(&format!("faults/{name}"), &[]), sandbox.path("core"));
        run("gdb", &["-nh", "-batch", "-ex", "run", "-ex", &format!("gcore {core}"), &program]);
        let report = report(&sandbox, &["--origin", "--core", &core, "--", &program]);
        assert_eq!(verdict(&report), (kind, function));
        assert!(report.to_string().contains(words) && report["cause"].is_null(), "{report}");
    }
}

#[test]
fn a_script_whose_program_is_missing_is_seen_to_its_end() {
    require!("gdb");
    let sandbox = Sandbox::new();
    // dash starts a command with `vfork`, and that child ends with no `exec`.
    let script = sandbox.write("start.sh", "#!/bin/sh\n./not_built\n./not_built\nexit 3\n");
    run("chmod", &["+x", &script]);
    let report = report(&sandbox, &["--", &script]);
    assert_eq!(report["kind"], "exit-status", "{report}");
    assert!(report["summary"].as_str().unwrap().contains("status 3"), "{report}");
}

#[test]
fn a_deadlocked_process_is_read_and_left_as_it_was() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let process = Owned(Command::new(sandbox.compile("faults/deadlock_order.c", &[])).spawn().unwrap());
    parts::eventually("its threads", || (state_of(&process, "Threads:") == "3").then_some(()));
    let report = report(&sandbox, &["--origin", "--pid", &process.0.id().to_string()]);
    let holders = report["related"].as_array().unwrap().iter().filter(|place| place["role"] == "holds-lock");
    assert_eq!((verdict(&report).0, holders.count()), ("deadlock", 2));
    parts::eventually("it to go on waiting", || state_of(&process, "State:").starts_with('S').then_some(()));
    assert_eq!(state_of(&process, "TracerPid:"), "0");
}

#[test]
fn a_stripped_program_is_placed_by_offset_and_a_debug_file_gives_the_lines_back() {
    require!("gdb", "gcc", "objcopy");
    let sandbox = Sandbox::new();
    let (program, debug) = (sandbox.compile("faults/null_field.c", &[]), sandbox.path("symbols.debug"));
    run("objcopy", &["--only-keep-debug", &program, &debug]);
    run("objcopy", &["--strip-all", &program]);
    let bare = report(&sandbox, &["--origin", "--", &program]);
    assert!(
        matches!(verdict(&bare), ("null-dereference", place) if place.starts_with("null_field+0x")),
        "{bare}"
    );
    assert!(
        bare["location"]["line"].is_null() && bare["cause"].as_str().unwrap().ends_with("-> 0x0."),
        "{bare}"
    );
    run("objcopy", &[&format!("--add-gnu-debuglink={debug}"), &program]);
    let linked = report(&sandbox, &["--origin", "--", &program]);
    assert_eq!((verdict(&linked).1, &linked["related"][0]["function"]), ("port_of", &json!("drop")));
}

#[test]
fn input_comes_from_a_file_on_the_target_or_a_pipe_that_stays_open() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/null_from_stdin.c", &[]);
    sandbox.run(&["triage", "--", &program]).expect(0).says(&["none:"]);
    sandbox.write("it's input", b"a=\xff\nb\n");
    assert_eq!(report(&sandbox, &["--stdin", "it's input", "--", &program])["kind"], "null-dereference");

    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(b"a=1\nb\n").unwrap();
    let mut command = sandbox.command(&["triage", "--origin", "--", &program]);
    Ran::of(command.env("TMPDIR", sandbox.dir()).stdin(Stdio::from(reader)))
        .expect(1)
        .says(&["Cause:", "strchr"]);
    assert_eq!(glob::glob(&sandbox.path("backtrail-input*")).unwrap().count(), 0);
}

#[test]
fn the_offered_rebuild_works_and_finds_the_overflow() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/heap_top.c", &[]);
    let advice = report(&sandbox, &["--", &program])["advice"].as_array().unwrap().last().unwrap().clone();
    run("sh", &["-c", advice.as_str().unwrap().split_once("To build with one: ").unwrap().1]);
    assert_eq!(verdict(&report(&sandbox, &["--", &format!("{program}-asan")])), ("buffer-overflow", "main"));
}

#[test]
fn the_result_is_recorded_as_a_finding_with_a_check() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let report = report(&sandbox, &["--origin", "--", &sandbox.compile("faults/divide.c", &[])]);
    let events = events(report["session"].as_str().unwrap());
    let reports: Vec<_> = events.iter().filter(|event| event["type"] == "triage.report").collect();
    assert!(
        reports[0]["report"]["cause"].is_null()
            && reports.last().unwrap()["report"]["cause"] == report["cause"]
    );
    let finding = events.iter().find(|event| event["type"] == "finding").unwrap();
    assert_eq!(
        finding["check"][0]["expect"],
        json!({"kind": "division-by-zero", "location": {"function": "main"}})
    );
}

#[test]
fn bad_usage_is_named() {
    require!("gdb");
    let sandbox = Sandbox::new();
    for (args, words) in [
        (&["triage"][..], "Name what to look at"),
        (&["triage", "--", "./absent"], "There is no program"),
        (&["triage", "--timeout", "0", "--", "true"], "over 0 seconds"),
        (&["triage", "--timeout", "NaN", "--", "true"], "over 0 seconds"),
        (&["triage", "--stdin", "absent", "--", "true"], "Cannot open the program's input"),
        (&["triage", "--name", "no-such-process"], "No process is called"),
        (&["triage", "--last-crash", "--", "./absent"], "No core of"),
    ] {
        sandbox.run(args).expect(2).says(&[words]);
    }
}

#[test]
fn a_program_that_forks_without_end_gets_a_verdict() {
    require!("gdb");
    let script = ["--timeout", "1", "--", "/bin/sh", "-c", "while :; do /bin/true; done"];
    let report = report(&Sandbox::new(), &script);
    assert!(matches!(report["kind"].as_str(), Some("busy-loop" | "blocked")), "{report}");
    assert!(report["summary"].as_str().unwrap().contains("after 1 s"), "{report}");
}

#[test]
fn children_that_start_programs_at_once_are_not_made_to_crash() {
    require!("gdb");
    let script = "ls | cat | sort | cat; ls | cat";
    assert_eq!(
        Sandbox::new().run(&["triage", "--json", "--", "/bin/sh", "-c", script]).json()["kind"],
        "none"
    );
}

#[test]
fn a_replay_opens_the_source_at_the_fault_and_cites_no_rerun() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    report(&sandbox, &["--origin", "--", &sandbox.compile("faults/null_field.c", &[])]);
    let screen = sandbox.run(&["replay", "last", "--at", "end", "--screen", "160x30"]).expect(0).stdout;
    assert!(screen.contains(" 17 ▲    return peer->port;") && screen.contains("newest first"), "{screen}");
    let story = sandbox.run(&["analyze", "last"]).expect(0).stdout;
    assert!(story.contains("null-dereference") && !story.contains("killed"), "{story}");
}
