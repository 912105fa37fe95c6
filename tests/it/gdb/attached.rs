//! A process that backtrail looks at runs on, and notices nothing.

use std::process::Command;

use serde_json::json;

use super::{Running, Session, configured};
use crate::parts::{eventually, require};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::Sandbox;
use crate::support::sshd::Sshd;
use crate::support::terminal::Terminal;

/// Once each of its threads waits.
pub fn waiting_process(sandbox: &Sandbox) -> Running {
    start_waiting(sandbox, &[])
}

fn start_waiting(sandbox: &Sandbox, args: &[&str]) -> Running {
    let process = Running::start(&sandbox.compile("gdb/waits.c", &["-pthread"]), args);
    expect_waiting(&process.pid);
    process
}

/// All of its threads sleep, which they never do again after an EINTR.
#[track_caller]
pub fn expect_waiting(pid: &str) {
    eventually("every thread to wait", || {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).expect("the process has ended");
        let states: Vec<_> =
            threads.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("stat")).ok()).collect();
        assert!(!states.iter().any(|it| it.contains(") Z ")), "the process has ended");
        states.iter().all(|it| it.contains(") S ")).then_some(())
    });
}

fn send(signal: &str, pid: &str) {
    assert!(Command::new("sh").args(["-c", "kill \"$@\"", "sh", signal, pid]).status().unwrap().success());
}

fn attach_and_get_killed(sandbox: &Sandbox, process: &Running, transport: &str) {
    let flags = configured(sandbox, &format!("transport = '{transport}'"));
    let mut gdb = Session::start(sandbox, &flags, &["--pid", &process.pid]);
    gdb.call("gdb_backtrace", json!({}));
    let tracer = process.tracer();
    gdb.server.0.kill().unwrap();
    super::expect_gone(&tracer);
}

fn each_way(sandbox: &Sandbox, sshd: &Sshd, test: impl Fn(&Running, &[String])) {
    test(&waiting_process(sandbox), &[]);
    // While gdbserver attaches, it lets every thread but the first run into its EINTR.
    for (transport, args) in [("tmux", &[][..]), ("gdbserver", &["alone"])] {
        let flags = [sshd.flags(), configured(sandbox, &format!("transport = '{transport}'"))].concat();
        test(&start_waiting(sandbox, args), &flags);
    }
}

#[test]
fn it_runs_on_between_a_clients_calls_and_no_pause_fails_a_system_call() {
    require!("gdb", "gdbserver", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    each_way(&sandbox, &sshd, |process, flags| {
        let mut gdb = Session::start(&sandbox, flags, &["--pid", &process.pid]);
        let mut call = |tool, arguments| {
            let answer = gdb.call(tool, arguments);
            expect_waiting(&process.pid);
            answer
        };
        call("gdb_backtrace", json!({})).says("serve");
        call("gdb_info_threads", json!({})).says("from serve");
        call("gdb_interrupt", json!({})).says("runs on");
        // The selection lasts from one read to the next.
        call("gdb_send_command", json!({"command": "thread 1"}));
        call("gdb_send_command", json!({"command": "frame function main"}));
        call("gdb_print", json!({"expr": "served"})).says("served = ");
        call("evaluate", json!({"expression": "beats"}));
        gdb.end();
        process.expect_free();
        expect_waiting(&process.pid);
    });
}

#[test]
fn triage_leaves_a_waiting_server_running_and_finds_no_fault_of_its_own_making() {
    require!("gdb", "gdbserver", "gcc", "tmux", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    each_way(&sandbox, &sshd, |process, flags| {
        let mut triage = sandbox.command(&["triage", "--json", "--timeout", "1", "--pid", &process.pid]);
        let report = crate::support::run::Ran::of(triage.args(flags)).json();
        assert_ne!(report["kind"], "exit-status", "{report}");
        process.expect_free();
        expect_waiting(&process.pid);
    });
}

#[test]
fn a_breakpoint_that_is_hit_between_calls_is_not_skipped_and_holds_the_process() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let process = waiting_process(&sandbox);
    let mut gdb = Session::start(&sandbox, &[], &["--pid", &process.pid]);
    gdb.call("gdb_send_command", json!({"command": "tbreak usleep"}));
    eventually("the hit", || (!process.runs()).then_some(()));
    gdb.call("gdb_continue", json!({})).says("temporary breakpoint");
    gdb.call("gdb_print", json!({"expr": "twice(4)"})).says("= 8");
    assert!(!process.runs());
    gdb.end();
    process.expect_free();
    expect_waiting(&process.pid);
}

#[test]
fn the_persons_own_pause_outlasts_the_agents_turn() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let process = waiting_process(&sandbox);
    let look = || Step::call("gdb_backtrace", json!({}));
    let model = ScriptedModel::start(vec![look(), Step::say("First."), look(), Step::say("Second.")]);
    let args = ["--pid", &process.pid, "--model-url", &model.url()];
    let ide = Terminal::start(&sandbox, &args, (160, 50));
    ide.wait_for("waits.c").keys("C-g i").enter("where is it?").wait_for("RUNNING");
    eventually("the answer", || (model.requests().len() == 2).then_some(()));
    expect_waiting(&process.pid);
    ide.enter("/gdb_interrupt");
    eventually("the pause", || (!process.runs()).then_some(()));
    ide.wait_gone("RUNNING").enter("and now?");
    assert!(model.prompt(3).contains("serve(set="));
    assert!(!process.runs());
    ide.quit();
    process.expect_free();
    expect_waiting(&process.pid);
}

#[test]
fn a_real_signal_still_arrives_as_eintr() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    // A thread that is often in the kernel would take a signal to the process, for which another was woken.
    let program = sandbox.compile("gdb/waits.c", &["-pthread", "-DBEAT_MICROSECONDS=300"]);
    let mut gdb = Session::start(&sandbox, &[], &["--", &program]);
    gdb.call("gdb_run", json!({"timeout": 0.1}));
    eventually("its start", || gdb.call("gdb_read_output", json!({})).text.contains("ready").then_some(()));
    let threads = gdb.call("gdb_info_threads", json!({})).data;
    let main = threads["threads"][0]["target_id"].as_str().unwrap();
    let pid = main.rsplit(' ').next().unwrap().trim_end_matches(')');
    expect_waiting(pid);
    for _ in 0..20 {
        gdb.call("gdb_interrupt", json!({}));
        assert_eq!(gdb.call("gdb_continue", json!({"timeout": 0.03})).data["state"], "running");
    }
    expect_waiting(pid);

    gdb.call("gdb_interrupt", json!({}));
    gdb.call("gdb_send_command", json!({"command": "handle SIGUSR1 nostop"}));
    send("-USR1", pid);
    gdb.call("gdb_continue", json!({})).says("epoll_wait: EINTR, signalled");
    gdb.end();

    // gdb stops for this signal, which must not hold a process that only runs on.
    let process = waiting_process(&sandbox);
    let mut gdb = Session::start(&sandbox, &[], &["--pid", &process.pid]);
    gdb.call("gdb_backtrace", json!({}));
    send("-USR1", &process.pid);
    super::expect_gone(&process.pid);
    gdb.end();
}

#[test]
fn a_process_that_was_found_stopped_stays_so_when_backtrail_is_killed() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let process = waiting_process(&sandbox);
    let status = || std::fs::read_to_string(format!("/proc/{}/status", process.pid)).unwrap();
    send("-STOP", &process.pid);
    for transport in ["tmux", "plain"] {
        eventually("the stop", || status().contains("T (stopped)").then_some(()));
        attach_and_get_killed(&sandbox, &process, transport);
        eventually("the watchdog's end", || (!has_watchdog(&sandbox)).then_some(()));
        assert!(status().contains("T (stopped)"), "{transport}: {}", status());
    }
}

/// Whether a process that was started in the sandbox still has the watchdog's code among its arguments.
fn has_watchdog(sandbox: &Sandbox) -> bool {
    std::fs::read_dir("/proc").unwrap().flatten().any(|process| {
        let read = |name| {
            String::from_utf8_lossy(&std::fs::read(process.path().join(name)).unwrap_or_default())
                .into_owned()
        };
        let command = read("cmdline");
        (command.contains("let_go") || command.contains("watchdog"))
            && read("environ").contains(sandbox.dir().to_str().unwrap())
    })
}

#[test]
fn killing_backtrail_fails_no_system_call() {
    require!("gdb", "gcc", "tmux");
    let sandbox = Sandbox::new();
    let process = waiting_process(&sandbox);
    for transport in ["tmux", "plain"] {
        attach_and_get_killed(&sandbox, &process, transport);
        process.expect_free();
        expect_waiting(&process.pid);
    }
}
