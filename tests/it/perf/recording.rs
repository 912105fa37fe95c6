//! The `perf_` tools on real programs.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Rig, marked_line, named, perf_works};
use crate::parts::{self, eventually};
use crate::support::machines;
use crate::support::run::{Owned, Ran, Sandbox, events};
use crate::support::sshd::Sshd;

/// How many live processes run this file.
fn running(program: &str) -> usize {
    let links = glob::glob("/proc/[0-9]*/exe").unwrap().flatten();
    links.filter(|link| link.read_link().is_ok_and(|path| path == Path::new(program))).count()
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn over_ssh_the_planted_function_and_line_are_found_and_agree_with_perf_report() {
    let Some(rig) = Rig::over_ssh() else { return };
    let program = rig.planted();
    let recorded = rig.tool("perf_record", json!({ "command": format!("{program} 8") })).expect(0).json();
    assert_eq!(recorded["functions"][0]["name"], "hot");
    assert_eq!(recorded["lines"][0]["line"], marked_line("planted.c", "HOT"));
    assert!(recorded["report"].as_str().unwrap().contains("main > work > hot"), "{recorded:#}");
    assert_eq!(
        recorded["event"] == "cpu-clock",
        recorded["notes"].to_string().contains("no hardware counters")
    );

    let file = recorded["data_file"].as_str().unwrap();
    let options = ["--stdio", "--children", "--no-inline", "-g", "none", "--sort", "sym", "-i", file];
    let report = Ran::of(Command::new("perf").arg("report").args(options).env("HOME", rig.home.dir())).stdout;
    // A later run finds the recording by itself.
    let top = rig.tool("perf_top_functions", json!({ "limit": 500 })).expect(0).json();
    for name in ["hot", "warm", "work", "main"] {
        let line = report.lines().find(|line| line.split_whitespace().nth(3) == Some(name)).unwrap();
        let theirs = line.split('%').map(|share| share.trim().parse::<f64>().unwrap());
        for (share, field) in std::iter::zip(["total_percent", "self_percent"], theirs).map(|(a, b)| (b, a)) {
            assert!((figure(&named(&top["functions"], name)[field]) - share).abs() < 1.0, "{line}\n{top:#}");
        }
    }

    let relatives = rig.tool("perf_callers", json!({ "function": "work" })).expect(0).json();
    assert_eq!([&relatives["callers"][0]["name"], &relatives["callees"][0]["name"]], ["main", "hot"]);
    let lines = rig.tool("perf_hot_lines", json!({ "function": "work" })).expect(0).json();
    assert_eq!(lines["lines"][0]["line"], marked_line("planted.c", "CALL"));
    rig.tool("perf_callers", json!({ "function": "wrok" })).expect(1).says(&["Did you mean `work`?"]);

    let heatmap = rig.tool("perf_heatmap", json!({ "output_png": "out/h.png", "limit": 2 })).expect(0).json();
    assert_eq!((&heatmap["count"], &heatmap["functions"][1]["name"]), (&json!(2), &json!("warm")));
    assert_eq!(image::open(heatmap["png"].as_str().unwrap()).unwrap().width(), 1400);
}

#[test]
fn cpp_and_rust_names_are_demangled_and_inlined_code_is_charged_to_the_users_line() {
    let Some(rig) = Rig::over_ssh() else { return };
    for (source, flags, call_graph, short) in [
        ("templates.cpp", &["-O2", "-no-pie"][..], "none", "in Summer::operator()"),
        ("traits.rs", &["-O", "-Cforce-frame-pointers"], "fp", "in traits::Wrapper::digest"),
    ] {
        let command = rig.home.compile(&format!("slow/{source}"), flags);
        let ran = rig.tool("perf_record", json!({ "command": command, "call_graph": call_graph }));
        let recorded = ran.expect(0).says(&[short]).json();
        assert_eq!(recorded["lines"][0]["line"], marked_line(source, "HOT"), "{recorded:#}");
        assert!(figure(&recorded["lines"][0]["percent"]) > 60.0, "{recorded:#}");
    }
}

#[test]
fn a_program_that_never_ends_is_stopped_with_all_that_it_started() {
    let Some(rig) = Rig::over_ssh() else { return };
    let program = rig.planted();
    let arguments = json!({ "command": format!("{program} 0 stubborn | cat"), "duration": 1 });
    let recorded = rig.tool("perf_record", arguments).expect(0).json();
    assert_eq!(recorded["timed_out"], true);
    assert!(figure(&named(&recorded["functions"], "hot")["self"]) > 0.0);
    eventually("the program's end", || (running(&program) == 0).then_some(()));
}

#[test]
fn a_limit_that_the_user_did_not_set_leaves_the_program_to_finish() {
    for (rig, is_default) in [(Rig::local(), false), (Rig::over_ssh(), true)] {
        let Some(rig) = rig else { return };
        let (program, data) = (rig.home.compile("converter.c", &[]), rig.home.write("data.txt", "1\n2\n"));
        let subject = ["--cwd", &rig.home.path(""), "--", &program, "slowly"];
        let told = if is_default {
            let mut profile = rig.home.command(&["profile", "--frequency", "20000", "--call-graph", "none"]);
            let ran =
                Ran::of(profile.args(&rig.flags).args(subject)).expect(0).says(&["It runs on as process"]);
            ran.stdout + &ran.stderr
        } else {
            let mut client = crate::gdb::Session::start(&rig.home, &rig.flags, &subject);
            let answer = client.call("perf_stat", json!({"duration": 0.5})).says("It runs on as process");
            client.end();
            answer.text
        };
        rig.home.write("go", "");
        eventually("its work", || (std::fs::read_to_string(&data).unwrap() == "2\n4\n").then_some(()));
        let folder = told.split("the files in ").nth(1).and_then(|it| it.split_whitespace().next()).unwrap();
        let folder = folder.trim_end_matches('.');
        let printed = || std::fs::read_to_string(format!("{folder}/out.txt")).unwrap();
        eventually("its output", || (printed() == "done\n").then_some(()));
        let _ = std::fs::remove_dir_all(folder);
    }
}

#[test]
fn the_time_limit_holds_when_the_link_drops() {
    let Some(sshd) = (perf_works() && parts::present("sshd")).then(Sshd::start) else { return };
    let (home, cable) = (Sandbox::new(), sshd.cable());
    let program = home.compile("slow/planted.c", &["-O1"]);
    let mut command = home.command(&["profile", "--duration", "3"]);
    command.args(sshd.flags_for(&cable.target())).args(["--", &program, "0"]);
    std::thread::scope(|threads| {
        let backtrail = threads.spawn(|| Ran::of(&mut command));
        eventually("the program's start", || (running(&program) == 1).then_some(()));
        cable.unplug();
        eventually("the program's end", || (running(&program) == 0).then_some(()));
        backtrail.join().unwrap().expect(2).says(&["link lost"]);
    });
}

#[test]
fn a_running_process_is_watched_and_left_running() {
    let Some(rig) = Rig::local() else { return };
    let program = rig.home.path(&format!("watched-{}", std::process::id()));
    std::fs::rename(rig.planted(), &program).unwrap();
    let mut process = Owned(Command::new(&program).arg("0").spawn().unwrap());
    let subject = ["--approve", "read-only", "--name", program.rsplit('/').next().unwrap()];
    let recorded = rig.tool_with("perf_record", json!({ "duration": 1 }), &subject).expect(0).json();
    assert_eq!(recorded["lines"][0]["line"], marked_line("planted.c", "HOT"));
    let stat = rig.tool("perf_stat", json!({ "pid": process.0.id(), "duration": 0.5 })).expect(0).json();
    assert!(figure(&stat["counters"][0]["value"]) > 0.0, "{stat:#}");
    assert!(process.0.try_wait().unwrap().is_none());
    rig.tool("perf_record", json!({ "pid": 4_194_304 }))
        .expect(1)
        .says(&["could not attach", "No such process"]);
}

#[test]
fn a_cancelled_recording_ends_the_program_and_leaves_no_profile() {
    let Some(rig) = Rig::local() else { return };
    let (program, session) = (rig.planted(), rig.home.path("session"));
    let args =
        ["tool", "perf_record", r#"{"duration": 600}"#, "--session-dir", &session, "--", &program, "0"];
    let mut command = rig.home.command(&args);
    let mut backtrail = Owned(
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap(),
    );
    let shows_progress = || events(&session).iter().any(|event| event["total"] == 600_000);
    eventually("the recording", || (running(&program) == 1 && shows_progress()).then_some(()));
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(backtrail.0.id() as i32), nix::sys::signal::SIGINT)
        .unwrap();
    eventually("backtrail's end", || backtrail.0.try_wait().unwrap());
    eventually("the program's end", || (running(&program) == 0).then_some(()));
    assert!(events(&session).iter().any(|event| event["type"] == "perf.failed"));
    rig.tool("perf_report", json!({})).expect(1).says(&["There is no profile"]);
}

#[test]
fn a_failed_recording_does_not_leave_the_old_one_in_its_place() {
    let Some(rig) = Rig::local() else { return };
    let good = json!({ "command": format!("{} 1", rig.planted()), "output": "p.data", "call_graph": "fp" });
    rig.tool("perf_record", good).expect(0);
    let bad = json!({ "command": "./no-such-program", "output": "p.data" });
    rig.tool("perf_record", bad).expect(1).says(&["could not be started", "not found"]);
    rig.tool("perf_report", json!({})).expect(1).says(&["the last recording failed"]);
    rig.tool("perf_report", json!({ "data_file": "p.data" })).expect(1).says(&["No such file"]);
    rig.tool("perf_report", json!({ "data_file": "p.data.old" })).expect(0).says(&["before it was opened"]);
    rig.tool_with("perf_record", json!({}), &["--", "./absent"])
        .expect(1)
        .says(&["There is no program ./absent"]);
}

#[test]
fn the_last_two_recordings_show_whether_a_fix_helped() {
    let Some(rig) = Rig::local() else { return };
    let program = rig.planted();
    let record =
        |args| rig.tool("perf_record", json!({ "command": format!("{program} {args}"), "call_graph": "fp" }));
    let before = record("3").expect(0).json();
    rig.tool("perf_diff", json!({})).expect(1).says(&["only one profile"]);
    rig.home.compile("slow/planted.c", &["-O0"]);
    record("2 fixed").expect(0);
    let diff = rig.tool("perf_diff", json!({})).expect(0).json();
    assert!(figure(&named(&diff["functions"], "hot")["change"]) < -30.0, "{diff:#}");
    assert!(figure(&named(&diff["functions"], "warm")["change"]) > 30.0, "{diff:#}");
    // The program was rebuilt meanwhile, so the older profile's lines must come from perf's copy of it.
    let lines = rig.tool("perf_hot_lines", json!({ "data_file": before["data_file"] })).expect(0).json();
    assert_eq!(lines["lines"][0], before["lines"][0]);
}

#[test]
fn only_the_users_own_command_runs_without_approval() {
    let Some(rig) = Rig::local() else { return };
    rig.planted();
    let stat =
        |arguments| rig.tool_with("perf_stat", arguments, &["--approve", "read-only", "--", "planted", "1"]);
    let counted = stat(json!({ "command": "./planted 1" })).expect(0).json();
    assert!(figure(&counted["counters"][0]["value"]) > 50.0 && counted["exit_code"] == 0, "{counted:#}");
    for other in [
        json!({ "command": "./planted 2" }),
        json!({ "command": "./planted 1; touch made" }),
        json!({ "cwd": "/" }),
        json!({ "sudo": true }),
        json!({ "pid": std::process::id() }),
    ] {
        stat(other).expect(1).says(&["Denied"]);
    }
    stat(json!({ "events": "no-such-event" })).expect(1).says(&["no-such-event", "perf list"]);
    stat(json!({ "duration": 0 })).expect(1).says(&["from 0.1 to 3600"]);
}

#[test]
fn missing_symbols_debug_info_and_samples_each_get_their_remedy() {
    let Some(rig) = Rig::local() else { return };
    for (flag, remedy) in [("-s", "not stripped"), ("-g0", "Build it with -g")] {
        let command = format!("{} 2", rig.home.compile("slow/planted.c", &["-O1", flag]));
        rig.tool("perf_record", json!({ "command": command, "call_graph": "fp" })).expect(0).says(&[remedy]);
    }
    let idle = Owned(Command::new("sleep").arg("600").spawn().unwrap());
    let stat = format!("/proc/{}/stat", idle.0.id());
    eventually("sleep", || std::fs::read_to_string(&stat).unwrap().contains("(sleep) S").then_some(()));
    let arguments = json!({ "pid": idle.0.id(), "duration": 0.2 });
    rig.tool("perf_record", arguments).expect(1).says(&["no samples", "only waited"]);
}

#[test]
fn a_board_without_perf_is_told_what_to_install() {
    let Some(board) = machines::board() else { return };
    let rig = Rig { home: Sandbox::new(), flags: board.flags(), _sshd: Some(board) };
    rig.tool("perf_record", json!({ "command": "true" }))
        .expect(1)
        .says(&["perf is not installed", "linux-perf"]);
}

#[test]
fn a_user_whom_the_kernel_refuses_can_record_with_sudo() {
    let Some(sshd) = perf_works().then(|| machines::with_accounts("")).flatten() else { return };
    let flags = sshd.flags_for(&format!("bob@127.0.0.1:{}", sshd.port));
    let rig = Rig { home: Sandbox::new(), flags, _sshd: Some(sshd) };
    let process = Owned(Command::new(rig.planted()).arg("0").spawn().unwrap());
    let record =
        |sudo| rig.tool("perf_record", json!({ "pid": process.0.id(), "duration": 1, "sudo": sudo }));
    record(false).expect(1).says(&["perf_event_paranoid", "with sudo"]);
    assert!(figure(&named(&record(true).expect(0).json()["functions"], "hot")["self"]) > 0.0);
    rig.tool("perf_top_functions", json!({})).expect(0);

    // At the kernel's usual level the user's own program needs no sudo. Debian's and Ubuntu's levels refuse even that.
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let own = json!({ "command": "head -c 100000000 /dev/zero | md5sum", "call_graph": "dwarf", "output": "own.data" });
    rig.tool("perf_record", own).expect(i32::from(level.trim().parse::<i32>().unwrap() > 2));
}

#[test]
fn hotspot_gets_the_recording_and_its_binaries_or_the_user_is_told_where_they_are() {
    let Some(rig) = Rig::over_ssh() else { return };
    let program = rig.planted();
    let recorded = rig.tool("perf_record", json!({ "command": format!("{program} 1") })).expect(0).json();
    let fetched = rig.tool("perf_open_hotspot", json!({})).expect(0).says(&["The recording is at"]).json();
    let read = |path: &Value| std::fs::read(path.as_str().unwrap()).unwrap();
    assert!(fetched["launched"] == false && read(&fetched["local_path"]) == read(&recorded["data_file"]));
    let mut copies = glob::glob(&format!("{}{program}/*/elf", fetched["symbols"].as_str().unwrap())).unwrap();
    assert!(std::fs::read(copies.next().unwrap().unwrap()).unwrap() == std::fs::read(&program).unwrap());
    // It cannot unwind through a library that it lacks, even one in which no sample fell.
    let libc = format!("{}/**/libc.so.6/*/elf", fetched["symbols"].as_str().unwrap());
    assert_eq!(glob::glob(&libc).unwrap().count(), 1);

    // Hotspot needs a desktop, so a script stands in for it and tells how it was started.
    let stand_in = rig.home.write("bin/hotspot", "#!/bin/sh\necho \"[$DEBUGINFOD_URLS] $*\" >\"$0.args\"\n");
    std::fs::set_permissions(&stand_in, PermissionsExt::from_mode(0o755)).unwrap();
    for (use_debuginfod, start) in [(false, "[] --debugPaths "), (true, "[file:///none] --debugPaths ")] {
        let arguments = json!({ "use_debuginfod": use_debuginfod }).to_string();
        let mut command = rig.home.command(&["tool", "perf_open_hotspot", &arguments]);
        let path = format!("{}:{}", rig.home.path("bin"), std::env::var("PATH").unwrap());
        command.args(&rig.flags).envs([
            ("PATH", &*path),
            ("DISPLAY", ":none"),
            ("DEBUGINFOD_URLS", "file:///none"),
        ]);
        assert_eq!(Ran::of(&mut command).expect(0).says(&["Its binaries are in"]).json()["launched"], true);
        let args = || std::fs::read_to_string(format!("{stand_in}.args")).ok();
        parts::eventually("Hotspot's start", || args().filter(|args| args.starts_with(start)));
    }
}
