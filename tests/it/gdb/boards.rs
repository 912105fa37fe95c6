//! Targets without gdb.

use std::process::Command;

use serde_json::json;

use super::{Session, at, tools};
use crate::parts::{self, require};
use crate::support::run::{Owned, Ran, Sandbox};
use crate::support::sshd::Sshd;

/// An account whose PATH has the usual programs and gdbserver, and neither gdb nor tmux.
fn board(sandbox: &Sandbox) -> Sshd {
    let bin = sandbox.dir().join("bin");
    std::fs::create_dir(&bin).unwrap();
    for program in std::fs::read_dir("/usr/bin").unwrap().flatten() {
        if !matches!(program.file_name().to_str(), Some("gdb" | "tmux")) {
            std::os::unix::fs::symlink(program.path(), bin.join(program.file_name())).unwrap();
        }
    }
    Sshd::with_config(&format!("SetEnv HOME=DIR/home PATH={}", bin.display()))
}

#[test]
fn every_tool_works_on_a_stripped_binary_behind_gdbserver() {
    require!("gdb", "gdbserver", "gcc", "strip", "sshd");
    let sandbox = Sandbox::new();
    let sshd = board(&sandbox);
    let built = sandbox.compile("gdb/walk.c", &["-static"]);
    let (sysroot, program) = (sandbox.path("sysroot"), format!("{}/walk", sshd.dir().display()));
    Ran::of(Command::new("strip").args([&built, "-o", &program])).expect(0);
    std::fs::create_dir(&sysroot).unwrap();
    std::fs::rename(&built, format!("{sysroot}/walk.unstripped")).unwrap();
    let gdb = Session::start(&sandbox, &sshd.flags(), &["--sysroot", &sysroot]);
    tools::every_tool(gdb, &program, &sandbox.path("core"));
    assert_eq!(std::fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn a_core_from_a_board_is_read_with_the_libraries_of_that_board() {
    require!("gdb", "gdbserver", "gcc", "sshd");
    let sandbox = Sandbox::new();
    let (sshd, program, core) = (board(&sandbox), sandbox.compile("gdb/walk.c", &[]), sandbox.path("core"));
    let script =
        ["-batch", "-ex", "break main", "-ex", "run", "-ex", "break printf", "-ex", "continue", "-ex"];
    Ran::of(Command::new("gdb").args(script).args([&format!("gcore {core}"), &program])).expect(0);
    let mut gdb = Session::start(&sandbox, &sshd.flags(), &[]);
    gdb.call("gdb_start_session_core", json!({"binary": program, "core": core})).says("printf");
    let libraries = json!({"command": "info sharedlibrary libc.so"});
    gdb.call("gdb_send_command", libraries.clone()).says("Yes").says(&sandbox.path("tmp"));

    gdb.call("gdb_start_session_run", json!({"binary": program}));
    gdb.call("gdb_break", json!({"location": "add"}));
    assert_eq!(gdb.go("gdb_run"), at("add", 17));
    gdb.call("gdb_send_command", libraries).says("target:/");
    gdb.end();
}

#[test]
fn after_a_dropped_link_gdbserver_starts_again_with_the_breakpoints() {
    require!("gdb", "gdbserver", "gcc", "sshd");
    let sandbox = Sandbox::new();
    let (sshd, program) = (board(&sandbox), sandbox.compile("gdb/walk.c", &[]));
    let cable = sshd.cable();
    let mut gdb = Session::start(&sandbox, &sshd.flags_for(&cable.target()), &["--", &program]);
    gdb.call("gdb_break", json!({"location": "add"}));
    assert_eq!(gdb.go("gdb_run"), at("add", 17));
    cable.cut();
    parts::eventually("gdb to notice", || {
        gdb.begin("gdb_backtrace", json!({}));
        gdb.finish().err().filter(|error| error.contains("gone"))
    });
    assert_eq!(gdb.go("gdb_run"), at("add", 17));
    gdb.call("gdb_continue", json!({})).says("total 10");
    gdb.end();
}

#[test]
fn an_aarch64_program_steps_under_qemus_stub() {
    require!("gdb-multiarch", "qemu-aarch64", "aarch64-linux-gnu-as", "sshd");
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let (object, elf) = (sandbox.path("count.o"), sandbox.path("count"));
    let mut assemble = Command::new("aarch64-linux-gnu-as");
    Ran::of(assemble.args(["-g", "-o", &object]).arg(parts::source("gdb/count_aarch64.s"))).expect(0);
    Ran::of(Command::new("aarch64-linux-gnu-ld").args(["-o", &elf, &object])).expect(0);
    for flags in [Vec::new(), sshd.flags()] {
        let port = parts::free_port();
        let _qemu =
            Owned(Command::new("qemu-aarch64").args(["-g", &port.to_string(), &elf]).spawn().unwrap());
        let listening = format!(":{port:04X} 00000000:0000 0A");
        parts::eventually("the stub", || {
            std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening).then_some(())
        });
        let mut gdb =
            Session::start(&sandbox, &flags, &["--remote", &format!("127.0.0.1:{port}"), "--", &elf]);
        gdb.call("gdb_break", json!({"location": "count_aarch64.s:10 if $x0 == 2"}));
        assert_eq!(gdb.go("gdb_run").1, 10);
        gdb.call("gdb_next", json!({})).says(">11 b.ne again");
        assert_eq!(gdb.call("gdb_info_registers", json!({})).data["registers"]["x0"], "0x2");
        assert_eq!(gdb.call("gdb_continue", json!({})).data["exit_code"], 3);
        gdb.fails("gdb_run", json!({}), "no longer connected");
        gdb.end();
    }
}

#[test]
fn a_stubs_address_is_never_a_command() {
    require!("gdb");
    let ran =
        Sandbox::new().tool("gdb_backtrace", json!({}), &["--remote", "| touch made:1", "--", "/bin/true"]);
    assert_ne!(ran.says(&["HOST:PORT"]).status, 0);
}
