//! What happens to gdb and its process when the link drops, the target changes or backtrail is killed.

use serde_json::json;

use super::{Running, Session, at, configured, expect_gone};
use crate::parts::{eventually, require};
use crate::support::run::{Sandbox, events};
use crate::support::sshd::{self, Sshd};
use crate::support::terminal::Terminal;

#[test]
fn a_link_that_is_cut_in_mid_step_rejoins_the_same_gdb() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let (program, gate, recording) =
        (sandbox.compile("gdb/gated.c", &[]), sandbox.path("gate"), sandbox.path("run"));
    let cable = sshd.cable();
    let flags = [sshd.flags_for(&cable.target()), configured(&sandbox, "timeouts.run_seconds = 90")].concat();
    let mut gdb = Session::start(&sandbox, &flags, &["--session-dir", &recording, "--", &program, &gate]);
    gdb.call("gdb_break", json!({"location": "gated.c:12"}));
    gdb.call("gdb_break", json!({"location": "gated.c:15"}));
    assert_eq!(gdb.go("gdb_run"), at("main", 12));

    gdb.begin("gdb_next", json!({}));
    let resumed = || events(&recording).iter().filter(|event| event["type"] == "gdb.running").count();
    eventually("the step's start", || (resumed() == 2).then_some(()));
    cable.unplug();
    // The step ends while nobody listens.
    sandbox.write("gate", "");
    eventually("the step's end", || (!std::fs::exists(&gate).unwrap()).then_some(()));
    cable.plug();
    assert_eq!(gdb.finish().unwrap().data["frame"]["line"], 13);
    gdb.call("gdb_continue", json!({})).says("breakpoint 2").says("passes = 1").says("through");
    gdb.end();
}

#[test]
fn a_gdb_that_crashes_is_named_and_another_takes_its_breakpoints() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("gdb/walk.c", &[]);
    for transport in ["tmux", "plain"] {
        let flags = configured(&sandbox, &format!("transport = '{transport}'"));
        let mut gdb = Session::start(&sandbox, &flags, &["--", &program]);
        gdb.call("gdb_break", json!({"location": "add if a == 2"}));
        assert_eq!(gdb.go("gdb_run"), at("add", 17));
        gdb.fails(
            "gdb_send_command",
            json!({"command": "maint internal-error forced"}),
            "it crashed at maint.c",
        );
        gdb.fails("gdb_backtrace", json!({}), "lost when gdb ended: it crashed");
        gdb.call("gdb_list_breakpoints", json!({})).says("a == 2");
        assert_eq!(gdb.go("gdb_run"), at("add", 17));

        gdb.call("gdb_quit", json!({}));
        gdb.fails("gdb_backtrace", json!({}), "has not been started");
        assert_eq!(gdb.call("gdb_run", json!({})).data["state"], "exited");
        gdb.end();
    }
}

#[test]
fn switching_the_target_lets_go_and_starts_afresh() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let program = sandbox.compile("gdb/walk.c", &[]);
    let process = Running::start(&program, &["spin"]);
    let mut gdb = Session::start(&sandbox, &sshd.flags_for("local"), &["--pid", &process.pid]);
    gdb.call("gdb_backtrace", json!({})).says("spin");
    gdb.call(
        "configuration_setTargetHost",
        json!({"host": "127.0.0.1", "port": sshd.port, "username": sshd::user()}),
    );
    process.expect_free();
    gdb.fails("gdb_run", json!({}), "No program is loaded");
    gdb.call("gdb_start_session_run", json!({"binary": "env"}));
    gdb.call("configuration_setRemoteEnv", json!({"name": "GREETING", "value": "a b"}));
    let output = gdb.call("gdb_run", json!({})).data["output"].to_string();
    assert!(output.contains("SSH_CONNECTION=") && output.contains("GREETING=a b"), "{output}");
    gdb.end();
}

#[test]
fn killing_backtrail_frees_the_process_even_in_a_call_that_hangs() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let process = Running::start(&sandbox.compile("gdb/walk.c", &[]), &["spin"]);
    for (transport, is_in_call) in [("tmux", false), ("tmux", true), ("plain", false), ("plain", true)] {
        let flags = configured(&sandbox, &format!("transport = '{transport}'\ntimeouts.call_seconds = 600"));
        let mut gdb = Session::start(&sandbox, &flags, &["--pid", &process.pid]);
        let ticks = gdb.call("gdb_print", json!({"expr": "ticks"})).data["value"].to_string();
        if is_in_call {
            gdb.begin("gdb_print", json!({"expr": "hang()"}));
            eventually("the call", || process.runs().then_some(()));
        } else {
            gdb.call("gdb_break", json!({"location": "usleep"}));
            gdb.call("gdb_continue", json!({}));
        }
        let tracer = process.tracer();
        gdb.server.0.kill().unwrap();
        process.expect_free();
        expect_gone(&tracer);
        eventually("the clean-up", || {
            std::fs::read_dir(sandbox.path("tmp")).unwrap().next().is_none().then_some(())
        });
        let now =
            sandbox.tool("gdb_print", json!({"expr": "ticks"}), &["--pid", &process.pid]).expect(0).json();
        assert!(!now.to_string().contains(&ticks), "{transport}: the process is not back in its loop");
    }
}

#[test]
fn a_link_that_goes_silent_frees_the_process() {
    require!("gdb", "gdbserver", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let program = sandbox.compile("gdb/walk.c", &[]);
    let cable = sshd.cable();
    let attached = ["tmux", "plain", "gdbserver"].map(|transport| {
        let process = Running::start(&program, &["spin"]);
        let lines = format!("transport = '{transport}'\ntimeouts.grace_seconds = 1");
        let flags = [sshd.flags_for(&cable.target()), configured(&sandbox, &lines)].concat();
        let mut gdb = Session::start(&sandbox, &flags, &["--pid", &process.pid]);
        gdb.call("gdb_print", json!({"expr": "ticks"}));
        (process.tracer(), process, gdb)
    });
    cable.mute();
    attached.iter().for_each(|(_, process, _)| process.expect_free());
    cable.unplug();
    attached.iter().for_each(|(tracer, ..)| expect_gone(tracer));
}

#[test]
fn resume_rejoins_the_gdb_of_a_run_that_was_killed() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let (program, flags) = (sandbox.compile("gdb/walk.c", &[]), sshd.flags());
    let mut gdb = Session::start(&sandbox, &flags, &["--", &program]);
    gdb.call("gdb_break", json!({"location": "add"}));
    assert_eq!(gdb.go("gdb_run"), at("add", 17));
    drop(gdb);
    let args: Vec<_> = ["resume", "last"].into_iter().chain(flags.iter().map(String::as_str)).collect();
    let ide = Terminal::start(&sandbox, &args, (160, 50));
    ide.wait_for("the same gdb").keys("F10").wait_for("walk.c:18").quit();
}
