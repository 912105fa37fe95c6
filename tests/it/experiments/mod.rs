//! Experiments, on the demo firmware in a real QEMU and on a Linux program.

mod commands;
mod fronts;
mod plugins;
mod runbooks;
mod targets;
mod tools;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::gdb::Session;
use crate::parts;
use crate::support::run::{Ran, Sandbox};

const V1: &str = "pump-v1.elf";
const V2: &str = "pump-v2.elf";
/// A budget that no test waits out.
const AMPLE: &str = "80";

fn asset(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/firmware").join(name)
}

fn has_qemu() -> bool {
    ["qemu-system-riscv64", "gdb-multiarch", "riscv64-unknown-elf-gcc", "python3"]
        .into_iter()
        .all(parts::present)
}

/// With the demo firmware built in it. `None` when a part is missing.
fn firmware() -> Option<Sandbox> {
    let sandbox = has_qemu().then(Sandbox::new)?;
    Ran::of(Command::new(asset("build.sh")).arg(sandbox.dir())).expect(0);
    Some(sandbox)
}

/// Runs a program of the RISC-V toolchain in the sandbox.
fn cross(sandbox: &Sandbox, program: &str, args: &[&str]) {
    Ran::of(Command::new(format!("riscv64-unknown-elf-{program}")).args(args).current_dir(sandbox.dir()))
        .expect(0);
}

/// Version 1, past its start-up.
fn idle_session(sandbox: &Sandbox, flags: &[&str]) -> Session {
    let mut session = Session::start(sandbox, &[], &[flags, &["--kernel", V1]].concat());
    session.call("run_until", serde_json::json!({"target": "idle"}));
    session
}

fn post(session: &mut Session, command: u64, arg0: u64, arg1: u64) {
    for (field, value) in [("command", command), ("arg0", arg0), ("arg1", arg1), ("doorbell", 1)] {
        session.call("memory_write", serde_json::json!({"addr": format!("mailbox.{field}"), "value": value}));
    }
}

/// One field of each item, as text.
fn column(items: &Value, field: &str) -> Vec<String> {
    let text = |item: &Value| item[field].as_str().map_or_else(|| item[field].to_string(), Into::into);
    items.as_array().unwrap().iter().map(text).collect()
}

/// The QEMUs that have a file in the sandbox on their command line.
fn simulators(sandbox: &Sandbox) -> Vec<String> {
    let is_ours = |entry: &std::fs::DirEntry| {
        let line = std::fs::read_to_string(entry.path().join("cmdline")).unwrap_or_default();
        line.starts_with("qemu-system-") && line.contains(&sandbox.path(""))
    };
    let processes = std::fs::read_dir("/proc").unwrap().flatten().filter(is_ours);
    processes.map(|entry| entry.file_name().into_string().unwrap()).collect()
}
