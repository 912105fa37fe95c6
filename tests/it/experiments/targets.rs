//! The simulator that backtrail owns, and the stub that it does not.

use std::process::Command;

use serde_json::json;

use super::{AMPLE, V1, asset, column, cross, firmware, idle_session, post, simulators};
use crate::gdb::{Session, expect_gone};
use crate::parts::{self, require};
use crate::support::run::{Owned, Ran, Sandbox};

const HALT: u64 = 7;

fn signal(name: &str, pid: &str) {
    Ran::of(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, pid])).expect(0);
}

#[test]
fn a_wedged_simulator_is_replaced_and_none_outlives_backtrail() {
    let Some(sandbox) = firmware() else { return };
    let config = sandbox.write("config.toml", "[experiments]\nstop_seconds = 2\n");
    let mut lab = idle_session(&sandbox, &["--config", &config, "--session-dir", "run"]);
    lab.call("set_breakpoint", json!({"target": "dispatch"}));
    let [first] = &simulators(&sandbox)[..] else { panic!("not one QEMU") };
    signal("STOP", first);
    lab.fails("run", json!({"duration": 0.1}), "started afresh");
    expect_gone(first);
    assert_eq!(lab.call("memory_read", json!({"addr": "ctrl.requests"})).data["value"], 0);
    assert_eq!(lab.call("run_until", json!({"target": "idle"})).data["stops"], 5);

    post(&mut lab, HALT, 0, 0);
    assert_eq!(lab.call("run", json!({"duration": AMPLE})).data["reason"], "exited");
    lab.fails("snapshot", json!({"addr": "ctrl"}), "restart_target");
    lab.call("restart_target", json!({}));
    assert_eq!(lab.call("run_until", json!({"target": "idle"})).data["stops"], 5);

    let [last] = &simulators(&sandbox)[..] else { panic!("not one QEMU") };
    lab.server.0.kill().unwrap();
    expect_gone(last);
    sandbox.run(&["analyze", "run"]).expect(0).says(&["Restarts", "wedged"]);
}

#[test]
fn a_stripped_image_behind_a_stub_is_named_by_a_table_and_never_reset() {
    let Some(sandbox) = firmware() else { return };
    cross(&sandbox, "strip", &[V1, "-o", "stripped.elf"]);
    sandbox.run(&["symbols", "export", V1, "--bias", "-0x80000000", "--out", "at-zero.tsv"]).expect(0);
    let port = parts::free_port();
    let mut qemu = Command::new("qemu-system-riscv64");
    qemu.args("-machine virt -bios none -display none -serial none -monitor none -nic none -S".split(' '));
    let _qemu = Owned(
        qemu.args(["-kernel", &sandbox.path(V1), "-gdb", &format!("tcp:127.0.0.1:{port}")]).spawn().unwrap(),
    );
    let listening = format!(":{port:04X} 00000000:0000 0A");
    parts::eventually("the stub", || {
        std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening).then_some(())
    });

    let (address, schema) = (format!("127.0.0.1:{port}"), asset("control.json"));
    let aids = ["--symbol-file", "at-zero.tsv", "--bias", "0x80000000", "--schema", schema.to_str().unwrap()];
    let subject = ["--session-dir", "run", "--remote", &address, "--", "stripped.elf"];
    let mut lab = Session::start(&sandbox, &[], &[&aids[..], &subject].concat());
    lab.call("set_breakpoint", json!({"target": "handle_ping"}));
    lab.call("watch", json!({"target": "ctrl.setpoint"}));
    lab.call("snapshot", json!({"addr": "ctrl"}));
    let ran =
        lab.call("run_until", json!({"target": "idle"})).says("Reached idle").says("handle_ping(a0=41, ");
    ran.says("from dispatch").says("handle_ping returned 42").says("ctrl.setpoint: 0 → 250  by apply_flow");
    lab.call("snapshot", json!({"addr": "ctrl"})).says("ctrl.mode: MODE_OFF → MODE_IDLE");
    assert_eq!(lab.call("call_function", json!({"target": "handle_ping", "args": [-5]})).data["value"], -4);
    lab.fails("restart_target", json!({}), "will not reset it");
    assert_eq!(lab.call("memory_read", json!({"addr": "ctrl.requests"})).data["value"], 5);
    lab.end();
    sandbox.run(&["analyze", "run"]).expect(0).says(&["simulator (QEMU)"]);
}

#[test]
fn with_reverse_qemu_goes_back_to_the_last_write() {
    require!("qemu-img");
    let Some(sandbox) = firmware() else { return };
    let mut lab = idle_session(&sandbox, &["--reverse"]);
    lab.fails("memory_write", json!({"addr": "ctrl.version", "value": 9}), "--reverse");
    lab.call("gdb_send_command", json!({"command": "watch ctrl.setpoint"}));
    lab.call("gdb_send_command", json!({"command": "reverse-continue"})).says("apply_flow");
    assert_eq!(lab.call("memory_read", json!({"addr": "ctrl.requests"})).data["value"], 3);
    lab.end();
}

#[test]
fn a_32_bit_image_gets_its_own_machine() {
    require!("qemu-system-riscv32");
    let Some(sandbox) = firmware() else { return };
    let (script, source) = (asset("firmware.ld"), asset("firmware.c"));
    let flags = "-march=rv32imac -mabi=ilp32 -mcmodel=medany -mno-relax -std=gnu2x -ffreestanding -nostdlib -g -O0 -DVERSION=1 -o 32.elf -T";
    cross(
        &sandbox,
        "gcc",
        &[flags.split(' ').collect(), vec![script.to_str().unwrap(), source.to_str().unwrap(), "-lgcc"]]
            .concat(),
    );
    let record = [
        "record",
        "--kernel",
        "32.elf",
        "--hook",
        "handle_ping,checksum",
        "--until",
        "idle",
        "--duration",
        AMPLE,
        "--json",
    ];
    let hits = sandbox.run(&record).expect(0).json()["experiment"]["first_hits"].take();
    // A 64-bit argument takes two registers there.
    assert_eq!((&hits[0]["args"]["token"], &hits[1]["value"]), (&json!(41), &json!(42)));
    assert_eq!(column(&hits, "value")[6..], ["7", "218", "6761", "209593"]);
}

#[test]
fn a_kernel_that_qemu_cannot_run_is_explained() {
    require!("gdb-multiarch");
    let sandbox = Sandbox::new();
    sandbox.run(&["record", "--kernel", "/bin/true"]).expect(2).says(&["only for RISC-V"]);
    sandbox.run(&["record", "--kernel", "absent.elf"]).expect(2).says(&["There is no program absent.elf"]);
    let config = sandbox.write("config.toml", "[experiments]\nqemu = 'false'\nqemu_args = []\n");
    sandbox
        .run(&["record", "--config", &config, "--kernel", "/bin/true"])
        .expect(2)
        .says(&["QEMU did not start"]);
}
