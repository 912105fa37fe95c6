//! `--cwd`, `--env` and `--stdin`, and a recording's run made again.

use serde_json::json;

use crate::gdb::{Session, configured};
use crate::parts::require;
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Ran, Sandbox};
use crate::support::sshd::Sshd;
use crate::support::terminal::Terminal;

const FOLDER: &str = "it's $data";
const INPUT: &str = "in put";
/// gdb trims a value, and a shell would read much into this one.
const MODE: &str = " bad 'a\"\n$b ";

/// With `picky`, and the folder and the input that make it crash.
fn picky() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.compile("picky.c", &[]);
    sandbox.write(&format!("{FOLDER}/marker"), "");
    sandbox.write(INPUT, "!");
    sandbox
}

fn subject(sandbox: &Sandbox) -> Vec<String> {
    let (folder, input, program) = (sandbox.path(FOLDER), sandbox.path(INPUT), sandbox.path("picky"));
    let mode = format!("PICKY_MODE={MODE}");
    ["--cwd", &folder, "--env", &mode, "--stdin", &input, "--", &program, "x"].map(String::from).into()
}

fn words<'a>(parts: &[&'a [String]]) -> Vec<&'a str> {
    parts.iter().flat_map(|part| part.iter().map(String::as_str)).collect()
}

#[test]
fn gdb_gets_them_on_every_transport_and_the_next_program_does_not() {
    require!("gdb", "gcc", "tmux", "sshd", "gdbserver");
    let (sandbox, sshd) = (picky(), Sshd::start());
    let other = sandbox.path("other");
    std::fs::copy(sandbox.path("picky"), &other).unwrap();
    for (transport, target) in [("plain", Vec::new()), ("tmux", sshd.flags()), ("gdbserver", sshd.flags())] {
        let flags = [target, configured(&sandbox, &format!("transport = '{transport}'"))].concat();
        let mut gdb = Session::start(&sandbox, &flags, &words(&[&subject(&sandbox)]));
        gdb.call("gdb_start_session_run", json!({"binary": sandbox.path("picky")}));
        gdb.call("gdb_run", json!({})).says("SIGSEGV");
        gdb.call("gdb_print", json!({"expr": "mode"})).says(r#"" bad 'a\"\n$b ""#);
        gdb.call("gdb_print", json!({"expr": "argc"})).says("= 2");

        gdb.call("gdb_start_session_run", json!({"binary": other}));
        gdb.call("gdb_break", json!({"location": "picky.c:12"}));
        gdb.call("gdb_run", json!({}));
        gdb.call("gdb_print", json!({"expr": "has_marker + mode[0]"})).says("= 0");
    }
}

#[test]
fn each_command_that_starts_a_program_takes_them() {
    require!("gdb", "gcc", "sshd");
    let (sandbox, sshd) = (picky(), Sshd::start());
    let subject = subject(&sandbox);
    for target in [Vec::new(), sshd.flags()] {
        let run = |command: &[&str]| sandbox.run(&[command, &words(&[&target, &subject])].concat());
        assert_eq!(run(&["triage", "--json"]).expect(1).json()["kind"], "null-dereference");
        run(&["record", "--hook", "fflush", "--duration", "60"]).expect(0).says(&["SIGSEGV"]);
        if crate::perf::perf_works() {
            assert_eq!(run(&["tool", "perf_stat"]).json()["exit_code"], 139);
        }
    }
}

#[test]
fn the_ide_takes_them() {
    require!("gdb", "gcc", "tmux");
    let sandbox = picky();
    let terminal = Terminal::start(&sandbox, &words(&[&subject(&sandbox)]), (160, 50));
    terminal.wait_for("STOPPED").keys("F5").wait_for("SIGSEGV");
}

#[test]
fn a_relative_path_starts_where_backtrail_does_and_a_program_is_also_sought_in_the_folder() {
    require!("gdb", "gcc");
    let sandbox = picky();
    let triage = ["triage", "--cwd", FOLDER, "--env", "PICKY_MODE=bad", "--stdin", INPUT, "--", "./picky"];
    sandbox.run(&triage).expect(1).says(&["null-dereference"]);
    std::fs::rename(sandbox.path("picky"), sandbox.path(&format!("{FOLDER}/picky"))).unwrap();
    sandbox.run(&triage).expect(1).says(&["null-dereference"]);
}

#[test]
fn a_bad_folder_variable_or_input_is_named() {
    require!("gdb", "gcc");
    let sandbox = picky();
    for (flag, value, said) in [
        ("--cwd", "nowhere", "There is no folder"),
        ("--cwd", INPUT, "is a file, not a folder"),
        ("--stdin", "nothing", "there is no file"),
        ("--stdin", FOLDER, "is a folder, not a file"),
        ("--stdin", "/dev/stdin", "save it in a file"),
        ("--env", "MODE", "NAME=VALUE"),
        ("--env", "A-B=1", "not a variable's name"),
    ] {
        sandbox.run(&["triage", flag, value, "--", "./picky"]).expect(2).says(&[said, flag]);
    }
    sandbox.run(&["triage", "--cwd", ".", "--pid", "1"]).expect(2).says(&["cannot be used with"]);
    sandbox.run(&["repl", "--cwd", "."]).expect(2).says(&["PROGRAM"]);
}

/// Records a crash in `run`, whose folder and variable come only from where backtrail was started.
fn record_inherited(sandbox: &Sandbox) {
    let (dir, input, program) = (sandbox.path("run"), sandbox.path(INPUT), sandbox.path("picky"));
    let mut triage = sandbox.command(&["triage", "--session-dir", &dir, "--stdin", &input, "--", &program]);
    Ran::of(triage.current_dir(sandbox.path(FOLDER)).env("PICKY_MODE", "bad-8f3a")).expect(1);
}

fn verify(sandbox: &Sandbox, more: &[&str]) -> Ran {
    sandbox.run(&[&["verify", "run", "--yes"], more].concat())
}

#[test]
fn verify_repeats_the_folder_and_the_variables_that_were_only_inherited() {
    require!("gdb", "gcc");
    let sandbox = picky();
    record_inherited(&sandbox);
    Ran::of(sandbox.command(&["verify", "run", "--yes"]).env("PICKY_CALM", "1"))
        .expect(0)
        .says(&["1 reproduced"]);

    std::fs::remove_file(sandbox.path(&format!("{FOLDER}/marker"))).unwrap();
    verify(&sandbox, &[]).expect(2).says(&["1 not checkable", "has not been rebuilt"]);
    sandbox.write(&format!("{FOLDER}/marker"), "");

    sandbox.compile("picky.c", &["-DFIXED"]);
    verify(&sandbox, &[]).expect(1).says(&["1 refuted"]);
    verify(&sandbox, &["--", "./picky"]).expect(1).says(&["1 refuted"]);
    sandbox.write(INPUT, "?");
    verify(&sandbox, &[]).expect(2).says(&["has changed since", "--stdin"]);
}

#[test]
fn verify_repeats_the_options_over_ssh() {
    require!("gdb", "gcc", "sshd");
    let (sandbox, sshd) = (picky(), Sshd::start());
    let (flags, subject) = (sshd.flags(), subject(&sandbox));
    sandbox.run(&[&["triage", "--session-dir", "run"], &words(&[&flags, &subject])[..]].concat()).expect(1);
    verify(&sandbox, &words(&[&flags])).expect(0).says(&["1 reproduced"]);
    sandbox.compile("picky.c", &["-DFIXED"]);
    verify(&sandbox, &words(&[&flags])).expect(1).says(&["1 refuted"]);
}

#[test]
fn a_recording_from_elsewhere_is_not_refuted_without_its_variable_or_folder() {
    require!("gdb", "gcc");
    let sandbox = picky();
    record_inherited(&sandbox);
    std::fs::remove_dir_all(sandbox.path(".local/share/backtrail/session-index")).unwrap();
    sandbox.compile("picky.c", &[]);
    verify(&sandbox, &[]).expect(2).says(&["another value of PICKY_MODE", "--env"]);
    verify(&sandbox, &["--env", "PICKY_MODE=bad"]).expect(0).says(&["1 reproduced"]);

    std::fs::rename(sandbox.path(FOLDER), sandbox.path("moved")).unwrap();
    verify(&sandbox, &["--env", "PICKY_MODE=bad"]).expect(2).says(&["is not on this target", "--cwd"]);
    verify(&sandbox, &["--env", "PICKY_MODE=bad", "--cwd", "moved"]).expect(0).says(&["1 reproduced"]);

    // As the first release wrote it.
    let mut events = crate::support::run::events(&sandbox.path("run"));
    events[0].as_object_mut().unwrap().shift_remove("surroundings").unwrap();
    sandbox.write("run/events.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    verify(&sandbox, &[]).expect(2).says(&["does not tell which folder"]);
}

#[test]
fn resume_goes_on_in_the_recorded_folder_with_the_recorded_variables() {
    require!("gdb", "gcc", "tmux");
    let sandbox = picky();
    record_inherited(&sandbox);
    let print = Step::calls(&[
        ("gdb_run", json!({})),
        ("gdb_print", json!({"expr": "has_marker + mode[0] + first"})),
    ]);
    let model = ScriptedModel::start(vec![print, Step::say("So it is.")]);
    sandbox
        .run(&[
            "resume",
            "run",
            "run it and tell what it reads",
            "--approve",
            "all",
            "--model-url",
            &model.url(),
        ])
        .expect(0);
    let sum = format!("= {}", 1 + b'b' + b'!');
    assert!(model.prompt(1).contains(&sum), "{}", model.prompt(1));
}

#[test]
fn a_crash_whose_input_the_recorded_run_consumed_is_not_refuted() {
    require!("gdb", "gcc", "sshd");
    let sshd = Sshd::start();
    for flags in [Vec::new(), sshd.flags()] {
        let (sandbox, flags) = (Sandbox::new(), words(&[&flags]));
        let (program, spool) = (sandbox.compile("fix/spool.c", &[]), sandbox.path("jobs"));
        sandbox.write("jobs/job", "no address");
        sandbox
            .run(&[&["triage", "--session-dir", "run"], &flags[..], &["--", &program, &spool]].concat())
            .expect(1);
        sandbox.compile("fix/spool.c", &[]);
        verify(&sandbox, &flags).expect(2).says(&["1 not checkable", "removed", "jobs/job"]);
        sandbox.write("jobs/job", "no address");
        verify(&sandbox, &flags).expect(0).says(&["1 reproduced"]);
    }
}
