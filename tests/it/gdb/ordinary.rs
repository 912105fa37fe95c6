//! What everyday programs do: they load libraries, handle signals, fork, draw, read their input and keep pools of threads.

use std::process::Command;

use serde_json::json;

use super::{Session, at, configured};
use crate::parts::{eventually, require};
use crate::support::run::Sandbox;
use crate::support::sshd::Sshd;
use crate::support::terminal::Terminal;

/// Here, and then over SSH with each of these transports.
fn ways(sandbox: &Sandbox, transports: &[&str], test: impl Fn(&[String])) {
    let sshd = Sshd::start();
    test(&[]);
    for transport in transports {
        test(&[sshd.flags(), configured(sandbox, &format!("transport = '{transport}'"))].concat());
    }
}

fn library(sandbox: &Sandbox, source: &str, name: &str) {
    std::fs::rename(sandbox.compile(source, &["-shared", "-fPIC"]), sandbox.path(name)).unwrap();
}

fn words<'a>(flags: &'a [String], rest: &[&'a str]) -> Vec<&'a str> {
    flags.iter().map(String::as_str).chain(rest.iter().copied()).collect()
}

#[test]
fn a_breakpoint_waits_for_its_library() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    library(&sandbox, "plugin.c", "libplugin.so");
    let host = sandbox.compile("plugin_host.c", &[]);
    let conditional = json!({"location": "plugin_scale if value == 2"});
    // The library might be C++, where a condition can hide a call.
    let mut gdb = Session::start(&sandbox, &[], &["--approve", "read-only", "--", &host]);
    gdb.fails("gdb_break", conditional.clone(), "read-only");
    gdb.call("gdb_send_command", json!({"command": "display 1 + 1"}));
    gdb.end();

    let mut gdb = Session::start(&sandbox, &[], &["--approve", "all", "--", &host]);
    gdb.call("gdb_break", conditional).says("is pending");
    gdb.fails("gdb_break", json!({"location": "plugin_host.c:900"}), "line 900");
    assert_eq!(gdb.go("gdb_run"), at("plugin_scale", 10));
    gdb.end();

    let ide = Terminal::start(&sandbox, &["--", &host], (160, 50));
    let source = format!("{}:5", crate::parts::source("plugin.c").display());
    ide.wait_for("STOPPED").keys("o").enter(&source).wait_for("setting = 0;").keys("b");
    ide.wait_for("plugin.c:5 (pending)").wait_until("its mark", |screen| screen.matches('●').count() == 2);
    ide.keys("c").wait_for("plugin.c:5 · breakpoint").quit();
}

#[test]
fn only_a_signal_that_the_program_does_not_handle_stops_it() {
    require!("gdb", "gdbserver", "gcc", "tmux", "sshd");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("gdb/timers.c", &[]);
    ways(&sandbox, &["tmux", "gdbserver"], |flags| {
        let mut gdb = Session::start(&sandbox, flags, &["--", &program]);
        gdb.call("gdb_break", json!({"location": "timers.c:23"}));
        gdb.go("gdb_run");
        assert_eq!(gdb.go("gdb_next"), at("main", 24));
        assert_eq!(gdb.call("gdb_continue", json!({})).data["signal"], "SIGUSR2");
        gdb.call("gdb_continue", json!({})).says("killed by SIGUSR2");
        gdb.end();
    });

    let flags = configured(&sandbox, "stop_signals = ['SIGPIPE']");
    let mut gdb = Session::start(&sandbox, &flags, &["--", &program]);
    gdb.call("gdb_send_command", json!({"command": "handle SIGUSR1 stop"}));
    assert_eq!(gdb.call("gdb_run", json!({})).data["signal"], "SIGUSR1");
    assert_eq!(gdb.call("gdb_continue", json!({})).data["signal"], "SIGPIPE");
    gdb.end();
    let flags = configured(&sandbox, "stop_signals = ['USR1']");
    sandbox.run(&words(&flags, &["doctor"])).expect(2).says(&["`USR1` is no signal"]);
}

#[test]
fn breakpoints_are_hit_in_children_and_in_a_daemon() {
    require!("gdb", "gcc", "tmux", "sshd");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("gdb/daemon.c", &[]);
    ways(&sandbox, &["tmux"], |flags| {
        let mut gdb = Session::start(&sandbox, flags, &["--", &program]);
        gdb.call("gdb_break", json!({"location": "work"}));
        gdb.call("gdb_break", json!({"location": "serve"}));
        gdb.call("gdb_run", json!({})).says("in child process").says("job = 7");

        // A new run ends the child, and a step outlasts the children that come and go under it.
        gdb.call("gdb_send_command", json!({"command": "delete 1"}));
        gdb.call("gdb_break", json!({"location": "daemon.c:24"}));
        assert_eq!(gdb.call("gdb_run", json!({"real": true})).data["frame"]["line"], 24);
        assert_eq!(gdb.go("gdb_next"), at("main", 25));
        assert_eq!(gdb.go("gdb_continue"), at("serve", 9));
        gdb.call("gdb_send_command", json!({"command": "delete"}));
        let end = gdb.call("gdb_continue", json!({})).says("its child later exited with status 3");
        assert_eq!(end.data["exit_code"], 0);
        gdb.end();
    });
}

#[test]
fn main_is_found_in_a_library() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    library(&sandbox, "plugin_host.c", "libmain.so");
    let link = ["-o", "app", "-L.", "-lmain", "-Wl,-rpath,$ORIGIN"];
    assert!(Command::new("gcc").args(link).current_dir(sandbox.dir()).status().unwrap().success());
    Terminal::start(&sandbox, &["--", "./app"], (80, 24)).wait_for("STOPPED  plugin_host.c:7").quit();
}

#[test]
fn a_curses_program_draws_and_gets_its_keys_and_its_size() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let program = sandbox.compile("gdb/boxed.c", &["-lncurses"]);
    for flags in [Vec::new(), [sshd.flags(), configured(&sandbox, "transport = 'plain'")].concat()] {
        let ide = Terminal::start(&sandbox, &words(&flags, &["--", &program]), (80, 24));
        ide.wait_for("STOPPED").keys("c 0").wait_for("┌─────").wait_for("─────┘");
        ide.keys("Down").wait_for("KEY_DOWN").keys("C-g F3").wait_for("KEY_F(3)");
        ide.keys("C-g z").wait_for("│78x19 KEY_F(3)").wait_for(&format!("└{}┘", "─".repeat(76)));
        ide.keys("q").wait_for("exited with status 0").quit();
    }
}

#[test]
fn the_program_gets_what_is_redirected_into_the_ide_in_every_run() {
    require!("gdb", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    sandbox.write("input", "20\n22\n");
    let adds = ["--", "/bin/sh", "-c", "read a; read b; exit $((a + b))"];
    for (shell, flags) in [("<input", Vec::new()), ("< <(cat input)", Vec::new()), ("<input", sshd.flags())] {
        let ide = Terminal::start_redirected(&sandbox, shell, &words(&flags, &adds), (160, 50));
        for _ in 0..2 {
            ide.wait_for("STOPPED").keys("c").wait_for("EXITED  exited with status 42").keys("R");
        }
        ide.wait_for("STOPPED").quit();
    }
}

#[test]
fn threads_with_the_same_stack_are_grouped() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let process = super::Running::start(&sandbox.compile("gdb/pool.c", &[]), &[]);
    eventually("every thread to be past the barrier", || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", process.pid)).unwrap().flatten();
        let calls: Vec<_> =
            threads.map(|it| std::fs::read_to_string(it.path().join("syscall")).unwrap()).collect();
        calls
            .iter()
            .all(|it| it.contains(' ') && it.split(' ').next() == calls[0].split(' ').next())
            .then_some(())
    });
    let mut gdb = Session::start(&sandbox, &[], &["--pid", &process.pid]);
    assert_eq!(gdb.call("gdb_info_threads", json!({})).says("(20 threads)").text.lines().count(), 3);
    gdb.end();

    let ide = Terminal::start(&sandbox, &["--pid", &process.pid], (160, 50));
    ide.wait_for("STOPPED").keys("5").wait_for("▸ 20× idle pool.c:10");
    ide.wait_for("22 idle pool.c:10").keys("Down Enter").wait_for("▾ 20× idle").wait_for("▶ 2  \"pool\"");
    ide.quit();
}
