//! Crashes that happen with no debugger there.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{report, verdict};
use crate::parts::{self, require};
use crate::support::machines;
use crate::support::run::{Ran, Sandbox};

#[test]
fn the_newest_core_is_found_through_core_pattern() {
    require!("gdb", "gcc");
    if std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().contains(['/', '|', '@']) {
        parts::lacking("a core_pattern that leaves cores in the program's folder");
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/null_field.c", &[]);
    sandbox.write("core.c", &program);
    let crash = r#"ulimit -c unlimited || exit 9; "$0""#;
    if Ran::of(Command::new("sh").args(["-c", crash, &program]).current_dir(sandbox.dir())).status == 9 {
        parts::lacking("the right to leave a core");
        return;
    }
    assert_eq!(
        verdict(&report(&sandbox, &["--last-crash", "--", &program])),
        ("null-dereference", "port_of")
    );
    let other = sandbox.compile("faults/divide.c", &[]);
    sandbox.run(&["triage", "--last-crash", "--", &other]).expect(2).says(&["No core of"]);
}

#[test]
fn the_newest_core_that_apport_has_kept_is_found() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/null_field.c", &[]);
    let name = format!("kept/core.{}.0.boot", program.replace(['/', '.'], "_"));
    let older = std::fs::File::open(sandbox.write(&format!("{name}.9.1"), "cut short")).unwrap();
    older.set_modified(std::time::UNIX_EPOCH).unwrap();
    let save = format!("gcore {name}.10.2");
    Ran::of(
        Command::new("gdb")
            .args(["-batch", "-nx", "-ex", "run", "-ex", &save, &program])
            .current_dir(sandbox.dir()),
    );
    let mut triage = sandbox.command(&["triage", "--json", "--last-crash", "--", &program]);
    let report = Ran::of(triage.env("APPORT_COREDUMP_DIR", sandbox.path("kept"))).expect(1).json();
    assert_eq!(verdict(&report), ("null-dereference", "port_of"));
}

/// A control group with little memory, inside the one that the tests run in.
struct SmallGroup(PathBuf);

impl SmallGroup {
    fn make() -> Option<Self> {
        let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
        let (root, ours, limit) = match groups.lines().find_map(|line| line.split_once(":memory:/")) {
            Some((_, ours)) => ("/sys/fs/cgroup/memory", ours, "memory.limit_in_bytes"),
            None => ("/sys/fs/cgroup", groups.trim().strip_prefix("0::/")?, "memory.max"),
        };
        let group = Self(Path::new(root).join(ours).join(format!("backtrail-test-{}", std::process::id())));
        std::fs::create_dir(&group.0).ok()?;
        std::fs::write(group.0.join(limit), "32M").ok()?;
        Command::new("dmesg").output().ok()?.status.success().then_some(group)
    }
}

impl Drop for SmallGroup {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}

#[test]
fn a_kill_by_the_oom_killer_is_read_from_the_kernels_log() {
    require!("gdb", "gcc");
    let Some(group) = SmallGroup::make() else {
        parts::lacking("a memory control group or the kernel's log");
        return;
    };
    let sandbox = Sandbox::new();
    let program = sandbox.compile("memory_hog.c", &[]);
    let members = group.0.join("cgroup.procs");
    for subject in
        [&["--timeout", "60", "--", &program, members.to_str().unwrap()][..], &["--name", "memory_hog"]]
    {
        let report = report(&sandbox, subject);
        assert!(
            report["kind"] == "out-of-memory"
                && report["summary"].as_str().unwrap().contains("control group"),
            "{report}"
        );
    }
}

/// That system's gdb has no Python.
#[test]
fn a_service_is_waited_for_and_a_stored_core_is_found() {
    require!("gcc");
    let Some((server, _turn)) = machines::booted_system() else { return };
    let sandbox = Sandbox::new();
    let flags = server.flags();
    let target: Vec<&str> = flags.iter().map(AsRef::as_ref).collect();
    let shell =
        |command: &str| sandbox.tool("linux_run_command", serde_json::json!({ "command": command }), &target);
    if shell("command -v gdb && command -v coredumpctl").status != 0 {
        parts::lacking("gdb in the systemd root");
        return;
    }
    parts::compile("crashes_when_traced.c", server.dir(), &["-static"]);
    let unit = "[Service]\nExecStart=/srv/crashes_when_traced\n";
    std::fs::write(server.dir().join("units/pump.service"), unit).unwrap();
    let triage = |args: &[&str]| sandbox.run(&[&["triage", "--json"], &target[..], args].concat());

    triage(&["--service", "absent"]).expect(2).says(&["There is no unit absent"]);
    triage(&["--service", "pump", "--timeout", "0.5"]).expect(0).says(&["did not crash"]);
    // The kernel's core_pattern is not the test's to change, so the core is handed to systemd as the kernel would.
    shell(
        "gdb -batch -ex run -ex 'gcore /tmp/core' -ex 'shell /lib/systemd/systemd-coredump $(pidof crashes_when_traced) \
         0 0 11 $(date +%s) 99999999999 localhost </tmp/core' /srv/crashes_when_traced",
    );
    parts::eventually("the stored core", || (shell("coredumpctl list").status == 0).then_some(()));
    let stored = triage(&["--name", "crashes_when_traced"]).expect(1).json();
    assert_eq!(verdict(&stored), ("null-dereference", "read_level"));

    if !std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().contains("systemd-coredump") {
        shell("systemctl start pump").expect(0);
        assert_eq!(
            verdict(&triage(&["--service", "pump"]).expect(1).json()),
            ("null-dereference", "read_level")
        );
    }
}
