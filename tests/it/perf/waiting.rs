//! The wall-clock profile.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::{Rig, marked_line};
use crate::parts::{eventually, require};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Owned, Ran};

#[track_caller]
fn check_waits(rig: &Rig, recorded: &Value) {
    assert_eq!(
        (&recorded["event"], &recorded["exit_code"]),
        (&json!("wall-clock"), &json!(0)),
        "{recorded:#}"
    );
    let file = recorded["data_file"].as_str().unwrap();
    let lines = rig.tool("perf_hot_lines", json!({ "data_file": file })).expect(0).json();
    for (mark, wait) in [("SLEEP", "sleeping"), ("LOCK", "lock"), ("PIPE", "pipe I/O")] {
        let is_it = |line: &Value| line["line"] == marked_line("waits.c", mark) && line["wait"] == wait;
        assert!(lines["lines"].as_array().unwrap().iter().any(is_it), "no {wait} in {lines:#}");
    }
    let stacks = rig.home.run(&["flame", file, "--folded", "-"]).expect(0);
    let stacks =
        stacks.says(&[";main;back_off;usleep;", ";main;post;", ";partner;epoll_wait;[poll] "]).stdout;
    assert!(stacks.contains(";computer;compute "), "{stacks}");
}

#[test]
fn over_ssh_each_wait_is_found_at_its_line_and_no_call_is_cut_short() {
    let Some(rig) = Rig::over_ssh() else { return };
    // Its frames are found through the frame pointer, which the kernel does not tell of a thread that waits.
    let command = rig.home.compile("slow/waits.c", &["-O0", "-fstack-clash-protection"]);
    let ran = rig.tool("perf_record", json!({ "command": command, "clock": "wall" }));
    check_waits(&rig, &ran.expect(0).says(&["Left out: "]).json());
}

#[test]
fn where_perf_is_refused_and_only_gdb_has_python_the_program_is_profiled_with_its_input() {
    require!("gdb");
    let Some(rig) = Rig::local() else { return };
    let refusing =
        "#!/bin/sh\ncase $* in *version* | *-h) exit 0;; esac\necho perf_event_paranoid >&2; exit 255\n";
    for (name, script) in [("bin/perf", refusing), ("bin/python3", "#!/bin/sh\nexit 127\n")] {
        std::fs::set_permissions(rig.home.write(name, script), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let program = rig.home.compile("slow/waits.c", &["-O2"]);
    // The pipe stays open, as that of a script may.
    let mut source = Command::new("sh");
    let mut source =
        Owned(source.args(["-c", "echo go; exec sleep 600"]).stdout(Stdio::piped()).spawn().unwrap());
    let mut command = rig.home.command(&["profile", "--", &program, "go"]);
    command.env("PATH", format!("{}:{}", rig.home.path("bin"), std::env::var("PATH").unwrap()));
    let sleep = format!("waits.c:{} in back_off [sleeping]", marked_line("waits.c", "SLEEP"));
    Ran::of(command.stdin(source.0.stdout.take().unwrap())).expect(0).says(&[
        "It ran to its end",
        "needs no perf. The kernel refuses perf",
        &sleep,
    ]);
}

#[test]
fn a_process_that_only_sleeps_is_watched_without_being_woken() {
    let Some(rig) = Rig::local() else { return };
    let idle = Owned(Command::new("sleep").arg("600").spawn().unwrap());
    let of_idle = |file| std::fs::read_to_string(format!("/proc/{}/{file}", idle.0.id())).unwrap();
    eventually("sleep", || of_idle("stat").contains("(sleep) S").then_some(()));
    // After a stop, such as gdb's, the kernel no longer names the call.
    for (signal, state) in [(Signal::SIGSTOP, "(sleep) T"), (Signal::SIGCONT, "(sleep) S")] {
        kill(Pid::from_raw(idle.0.id() as i32), signal).unwrap();
        eventually(state, || of_idle("stat").contains(state).then_some(()));
    }
    let switches = || of_idle("status").lines().find(|it| it.starts_with("voluntary")).map(String::from);
    let before = switches();
    let record = |pid| rig.tool("perf_record", json!({ "pid": pid, "duration": 0.5, "clock": "wall" }));
    let recorded = record(idle.0.id()).expect(0).json();
    assert_eq!(recorded["functions"][0]["name"], "[sleeping]");
    assert!(switches() == before || !cfg!(target_arch = "x86_64"));
    record(4_194_304).expect(1).says(&["cannot be watched", "Check that it is running"]);
}

#[test]
fn the_agent_is_told_what_a_slow_program_waits_for() {
    require!("gdb");
    let Some(rig) = Rig::local() else { return };
    let (program, model) =
        (rig.home.compile("slow/waits.c", &["-O2"]), ScriptedModel::start(vec![Step::say("So.")]));
    rig.home.run(&["ask", "why is it slow?", "--model-url", &model.url(), "--", &program]).expect(0);
    let (prompt, line) = (model.prompt(0), marked_line("waits.c", "SLEEP"));
    assert!(
        prompt.contains("spent waiting (sleeping) at ") && prompt.contains(&format!("waits.c:{line}")),
        "{prompt}"
    );
}
