//! Each `gdb_*` tool, on every kind of target.

use serde_json::json;

use super::{Running, Session, at, configured, expect_gone};
use crate::parts::require;
use crate::support::machines;
use crate::support::run::Sandbox;
use crate::support::sshd::Sshd;

/// `program` is `walk.c`, at a path that is the same here and on the target.
pub fn every_tool(mut gdb: Session, program: &str, core: &str) {
    gdb.fails("gdb_run", json!({}), "gdb_start_session_run");
    gdb.call("gdb_start_session_run", json!({"binary": program, "args": "crash"})).says("not started");
    gdb.fails("gdb_backtrace", json!({}), "gdb_run");
    gdb.fails("gdb_break", json!({"location": "nowhere", "pending": false}), "not defined");
    gdb.call("gdb_break", json!({"location": "main"})).says("Breakpoint 1 in main at walk.c:40");
    gdb.call("gdb_break", json!({"location": "walk.c:44 if total == 10"}));
    assert_eq!(gdb.go("gdb_run"), at("main", 40));
    assert_eq!(gdb.go("gdb_next"), at("main", 41));
    gdb.call("gdb_step", json!({})).says(">17 int sum = a + b;").says("a = 2; b = 3");
    gdb.call("gdb_backtrace", json!({})).says("#0 add(a=2, b=3) at walk.c:17\n#1 main(");
    gdb.call("gdb_finish", json!({})).says("returned 5");
    assert_eq!(gdb.go("gdb_continue"), at("main", 44));
    assert_eq!(gdb.call("gdb_print", json!({"expr": "total + 1"})).data["value"], "11");
    gdb.call("gdb_print", json!({"expr": "/x total"})).says("0xa");
    gdb.fails("gdb_print", json!({"expr": "sum"}), "frame N");
    gdb.call("gdb_list_breakpoints", json!({})).says("if total == 10, hits: 1");
    assert!(
        gdb.call("gdb_info_registers", json!({})).says("<main+").data["registers"].as_object().unwrap().len()
            > 8
    );
    gdb.call("gdb_send_command", json!({"command": "info locals"})).says("total = 10");
    let crash = gdb.call("gdb_continue", json!({})).says("Program output:\ntotal 10").data;
    assert_eq!((&crash["signal"], &crash["frame"]["line"]), (&json!("SIGSEGV"), &json!(45)));
    gdb.call("gdb_read_output", json!({"lines": 5})).says("total 10");
    gdb.call("gdb_send_command", json!({"command": format!("gcore {core}")}));
    gdb.call("gdb_continue", json!({})).says("killed by SIGSEGV");

    gdb.call("gdb_start_session_core", json!({"binary": program, "core": core}))
        .says("SIGSEGV")
        .says("total = 10");
    gdb.fails("gdb_next", json!({}), "cannot run");
    gdb.fails("gdb_send_command", json!({"command": "starti"}), "cannot run");

    gdb.call("gdb_start_session_run", json!({"binary": program, "args": ["args", "a \"b\" $c 'd' \\"]}));
    gdb.call("gdb_send_command", json!({"command": "delete"}));
    assert_eq!(gdb.call("gdb_run", json!({})).says("<a \"b\" $c 'd' \\>").data["exit_code"], 10);

    let process = Running::start(program, &["spin"]);
    gdb.call("gdb_start_session_attach", json!({"pid": process.pid})).says("attached");
    assert_eq!(
        gdb.call("gdb_continue", json!({"timeout": 0.05})).says("gdb_interrupt").data["state"],
        "running"
    );
    gdb.call("gdb_interrupt", json!({})).says("interrupted");
    assert_eq!(gdb.call("gdb_info_threads", json!({})).data["threads"].as_array().unwrap().len(), 2);
    gdb.call("gdb_continue", json!({"timeout": 0.05}));
    let tracer = process.tracer();
    gdb.call("gdb_quit", json!({})).says("runs on");
    process.expect_free();
    expect_gone(&tracer);
    gdb.end();
}

#[test]
fn every_tool_works_locally_and_leaves_nothing() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let program = sandbox.write("a dir/it's", std::fs::read(sandbox.compile("gdb/walk.c", &[])).unwrap());
    std::fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    every_tool(Session::start(&sandbox, &[], &[]), &program, &sandbox.path("core"));
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn every_tool_works_through_sshd_with_and_without_tmux() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let program = sandbox.compile("gdb/walk.c", &[]);
    for transport in ["tmux", "plain"] {
        let flags = [sshd.flags(), configured(&sandbox, &format!("transport = '{transport}'"))].concat();
        every_tool(Session::start(&sandbox, &flags, &[]), &program, &sandbox.path("core"));
    }
}

#[test]
fn sudo_attaches_where_the_account_may_not() {
    require!("gdb", "gcc", "tmux");
    let Some(sshd) = machines::with_accounts("") else { return };
    let sandbox = Sandbox::new();
    let process = Running::start(&sandbox.compile("gdb/walk.c", &[]), &["spin"]);
    let mut gdb = Session::start(&sandbox, &sshd.flags_for(&format!("bob@127.0.0.1:{}", sshd.port)), &[]);
    gdb.fails("gdb_start_session_attach", json!({"pid": process.pid}), "sudo: true");
    gdb.call("gdb_start_session_attach", json!({"pid": process.pid, "sudo": true})).says("spin at walk.c");
    gdb.call("gdb_continue", json!({"timeout": 0.05}));
    gdb.call("gdb_interrupt", json!({})).says("interrupted");
    gdb.end();
    process.expect_free();
}

#[test]
fn only_the_users_program_runs_without_approval() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("gdb/walk.c", &[]);
    let mut gdb = Session::start(&sandbox, &[], &["--approve", "read-only", "--", &program, "crash"]);
    gdb.call("gdb_start_session_run", json!({"binary": "./walk"}));
    gdb.call("gdb_run", json!({})).says("SIGSEGV");
    gdb.call("gdb_send_command", json!({"command": "thread apply all bt"})).says("main");
    for (tool, arguments) in [
        ("gdb_start_session_run", json!({"binary": program, "args": "abort"})),
        ("gdb_start_session_run", json!({"binary": program, "sudo": true})),
        ("gdb_start_session_run", json!({"binary": "/bin/true"})),
        ("gdb_print", json!({"expr": "total = 1"})),
        ("gdb_break", json!({"location": "main if add(1, 2)"})),
        ("gdb_send_command", json!({"command": "bt\n!touch made"})),
        ("gdb_send_command", json!({"command": "run abort"})),
    ] {
        gdb.fails(tool, arguments, "Denied");
    }
    gdb.end();
}

#[test]
fn a_run_gets_the_targets_variables_and_the_sanitizers_options() {
    require!("gdb");
    let sandbox = Sandbox::new();
    let mut gdb = Session::start(&sandbox, &[], &[]);
    gdb.call("configuration_setRemoteEnv", json!({"name": "DROPPED", "value": "1"}));
    gdb.call("configuration_setRemoteEnv", json!({"name": "ASAN_OPTIONS", "value": "verbosity=0"}));
    gdb.call(
        "gdb_start_session_run",
        json!({"binary": "printenv", "args": ["DROPPED", "ADDED", "ASAN_OPTIONS"]}),
    );
    gdb.call("configuration_unsetRemoteEnv", json!({"name": "DROPPED"}));
    gdb.call("configuration_setRemoteEnv", json!({"name": "ADDED", "value": "2"}));
    let ran = gdb.call("gdb_send_command", json!({"command": "run"}));
    assert_eq!(ran.data["output"], "2\nabort_on_error=1:verbosity=0:detect_leaks=0\n");
    gdb.end();
}

#[test]
fn bad_input_names_its_remedy() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let missing = sandbox.tool("gdb_run", json!({}), &["--gdb-path", "/no/gdb", "--", "true"]);
    missing.expect(1).says(&["no gdb at /no/gdb", "--gdb-path"]);
    sandbox
        .tool("gdb_run", json!({}), &["--gdb-path", "/bin/false", "--", "true"])
        .expect(1)
        .says(&["not a working gdb"]);

    let mut gdb = Session::start(&sandbox, &[], &[]);
    let stripped = sandbox.compile("gdb/walk.c", &["-s"]);
    gdb.call("gdb_start_session_run", json!({"binary": stripped, "args": "crash"}))
        .says("Rebuild it with -g");
    gdb.call("gdb_run", json!({})).says("SIGSEGV").says("Rebuild it with -g");
    gdb.fails("gdb_start_session_run", json!({"binary": "./absent"}), "build it first");
    gdb.fails("gdb_start_session_attach", json!({"pid": 4_194_305}), "no process 4194305");
    gdb.fails("gdb_start_session_core", json!({"binary": stripped, "core": "absent"}), "No such file");
    gdb.call("gdb_backtrace", json!({})).says("#0");
    gdb.fails("gdb_start_session_core", json!({"binary": stripped, "core": stripped}), "core");
    gdb.fails(
        "gdb_start_session_run",
        json!({"binary": sandbox.write("notes.txt", "No program.\n")}),
        "compiled program",
    );
    gdb.end();
}

#[test]
fn cpp_printers_work_in_a_frame_of_the_c_library() {
    require!("gdb", "g++", "tmux");
    let sandbox = Sandbox::new();
    let process = Running::start(&sandbox.compile("gdb/containers.cpp", &[]), &["3"]);
    let mut gdb = Session::start(&sandbox, &[], &["--pid", &process.pid]);
    gdb.call("gdb_send_command", json!({"command": "frame 0"}));
    gdb.call("gdb_print", json!({"expr": "squares"})).says("[2] = 4");
    gdb.call("gdb_send_command", json!({"command": "print numbers"})).says("{10, 20, 30}");
    gdb.end();
}

#[test]
fn a_condition_that_hides_a_call_needs_approval_and_a_plain_one_does_not() {
    require!("gdb", "g++");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("gdb/overloads.cpp", &[]);
    let mut gdb = Session::start(&sandbox, &[], &["--approve", "read-only", "--", &program]);
    gdb.fails("gdb_break", json!({"location": "visit if tally[round] == 9"}), "read-only");
    let number =
        gdb.call("gdb_break", json!({"location": "visit if values[round] == 7"})).data["number"].take();
    gdb.call("gdb_run", json!({}));
    let condition = format!("condition {number} tally[1]");
    for command in ["tbreak main if tally.size()", "display tally[0]", "watch round if tally[0]", &condition]
    {
        gdb.fails("gdb_send_command", json!({ "command": command }), "read-only");
    }
    gdb.call("gdb_send_command", json!({"command": "display tally.reads + round"})).says("= 4");
}

#[test]
fn behind_gdbserver_a_script_keeps_the_quote_in_its_path() {
    require!("gdb", "gdbserver", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let script = sandbox.write("it's.sh", "#!/bin/sh\nexit 7\n");
    std::fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let flags = [sshd.flags(), configured(&sandbox, "transport = 'gdbserver'")].concat();
    let mut gdb = Session::start(&sandbox, &flags, &["--", &script]);
    assert_eq!(gdb.call("gdb_run", json!({})).data["exit_code"], 7);
}
