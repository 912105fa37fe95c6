//! Ordinary situations, each of which must get a true answer or a plain "I cannot tell".

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{report, says, shell, verdict};
use crate::parts::{self, require};
use crate::support::run::Sandbox;
use crate::support::sshd::Sshd;

const DUMP: &str = "gdb -nh -batch -ex run -ex 'gcore core'";

#[test]
fn a_core_of_another_build_is_named_as_that() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    for (name, kind) in [("null_field", "null-dereference"), ("assertion", "unknown")] {
        shell(
            &sandbox,
            &format!("gcc -g $P/faults/{name}.c -o app; {DUMP} app; gcc -g -O1 $P/faults/{name}.c -o app"),
        );
        let report = report(&sandbox, &["--core", "core", "--", "./app"]);
        assert_eq!((verdict(&report), &report["suspects"]), ((kind, ""), &json!([])), "{report}");
        assert!(says(&report, "advice", "another build"), "{report}");
    }
}

#[test]
fn a_library_that_is_gone_is_named_and_a_closed_one_is_the_cause() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    shell(
        &sandbox,
        &format!(
            "gcc -g -shared -fPIC $P/plugin.c -o libplugin.so; gcc -g $P/plugin_host.c -o host -ldl; {DUMP} host"
        ),
    );
    let closed = report(&sandbox, &["--origin", "--", "./host", "close"]);
    assert!(says(&closed, "cause", "plugin_host.c:13") && says(&closed, "cause", "dlclose"), "{closed}");
    assert!(
        closed["related"].as_array().unwrap().iter().any(|it| it["role"] == "kept" && it["line"] == 11),
        "{closed}"
    );
    let stopped = report(&sandbox, &["--origin", "--", "./host"]);
    assert_eq!(
        (&stopped["suspects"][0]["function"], &stopped["suspects"][0]["basis"]),
        (&json!("plugin_stop"), &json!("proven"))
    );

    assert_eq!(
        verdict(&report(&sandbox, &["--core", "core", "--", "./host"])),
        ("null-dereference", "plugin_scale")
    );
    std::fs::remove_file(sandbox.path("libplugin.so")).unwrap();
    let report = report(&sandbox, &["--core", "core", "--", "./host"]);
    assert!(
        says(&report, "advice", "libplugin.so is missing") && !says(&report, "summary", "smashed"),
        "{report}"
    );
}

#[test]
fn a_static_musl_program_is_read_like_any_other() {
    require!("gdb", "musl-gcc");
    let sandbox = Sandbox::new();
    for (name, kind, function) in
        [("null_to_libc", "null-dereference", "main"), ("assertion", "assertion", "main")]
    {
        shell(&sandbox, &format!("musl-gcc -g -static $P/faults/{name}.c -o app"));
        assert_eq!(verdict(&report(&sandbox, &["--", "./app"])), (kind, function));
    }
}

#[test]
fn the_core_of_another_cpu_is_read_with_gdb_multiarch() {
    require!("gdb", "gdb-multiarch", "aarch64-linux-gnu-gcc", "qemu-aarch64");
    let sandbox = Sandbox::new();
    shell(
        &sandbox,
        "aarch64-linux-gnu-gcc -g -static $P/faults/null_field.c -o app; ulimit -c 65536; ! qemu-aarch64 ./app; mv qemu_app_*.core dump",
    );
    let report = report(&sandbox, &["--core", "dump", "--", "./app"]);
    assert_eq!(verdict(&report), ("null-dereference", "port_of"));
}

#[test]
fn odd_debug_info_gives_what_it_can_and_names_what_it_cannot() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    shell(
        &sandbox,
        "mkdir src; cd src; cp $P/faults/null_field.c .; gcc -g -ffile-prefix-map=$PWD=. null_field.c -o mapped",
    );
    let mapped = report(&sandbox, &["--", "src/mapped"]);
    assert!(mapped["location"]["code"].as_str().unwrap().starts_with("return peer->port;"), "{mapped}");

    shell(
        &sandbox,
        "cd src; gcc -g -gsplit-dwarf null_field.c -o split; gcc -g null_field.c -o plain; rm *.dwo null_field.c",
    );
    let split = report(&sandbox, &["--", "src/split"]);
    assert!(
        split["kind"] == "null-dereference" && says(&split, "advice", "Could not find DWO CU"),
        "{split}"
    );
    let sourceless = report(&sandbox, &["--origin", "--", "src/plain"]);
    assert!(
        says(&sourceless, "cause", "in drop") && says(&sourceless, "advice", "--source-map"),
        "{sourceless}"
    );
}

#[test]
fn a_wrapper_script_is_followed_into_the_program_that_it_starts() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/null_field.c", &[]);
    for last_line in [format!("exec {program} \"$@\""), format!("ls | cat; {program}; true")] {
        let script = sandbox.write("wrapper", format!("#!/bin/sh -u\nexport MODE=test\n{last_line}\n"));
        std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
        let report = report(&sandbox, &["--origin", "--", &script]);
        assert_eq!(
            (verdict(&report), &report["suspects"][0]["function"]),
            (("null-dereference", "port_of"), &json!("drop")),
            "{report}"
        );
    }
}

#[test]
fn the_persons_own_gdb_settings_change_nothing() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let gdb = sandbox
        .write("gdb", "#!/bin/sh\nexec gdb -iex 'set disassembly-flavor intel' -iex 'set radix 16' \"$@\"\n");
    std::fs::set_permissions(&gdb, std::fs::Permissions::from_mode(0o755)).unwrap();
    let report = report(
        &sandbox,
        &["--origin", "--gdb-path", &gdb, "--", &sandbox.compile("faults/wild_index.c", &["-O0"])],
    );
    assert!(
        says(&report, "summary", "`slot` is 900002700") && says(&report, "cause", "in choose"),
        "{report}"
    );
}

#[test]
fn a_value_that_was_only_made_or_copied_is_a_suspect_and_no_cause() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let report = report(&sandbox, &["--origin", "--", &sandbox.compile("faults/null_over_zero.c", &[])]);
    let suspects = report["suspects"].as_array().unwrap();
    assert!(report["cause"].is_null() && suspects.len() <= 10, "{report}");
    assert!(suspects.iter().any(|it| it["function"] == "make" && it["basis"] == "observed"), "{report}");
    assert_eq!(report["runs"]["real"], 1);
}

fn a_slow_program_is_never_cut_short(target: &[&str]) {
    let sandbox = Sandbox::new();
    let (program, patient, hasty) =
        (sandbox.compile("slow_writer.c", &[]), sandbox.path("patient"), sandbox.path("hasty"));
    let triage = |options: &[&str], file| {
        sandbox.run(&[&["triage"], target, options, &["--", &program, file]].concat())
    };
    std::thread::scope(|scope| {
        scope.spawn(|| triage(&[], &patient).expect(0).says(&["may only be slow", "none:"]));
        let report = triage(&["--budget", "1"], &hasty).expect(1).says(&["runs on, and prints to "]).stdout;
        let output = report.split("prints to ").nth(1).unwrap().split(". `kill").next().unwrap();
        parts::eventually("its last lines", || {
            std::fs::read_to_string(output).unwrap().ends_with("118\n119\n").then_some(())
        });
        std::fs::remove_file(output).unwrap();
    });
    for file in [patient, hasty] {
        parts::eventually("the whole file", || {
            (std::fs::read_to_string(&file).unwrap().lines().count() == 120).then_some(())
        });
    }
}

#[test]
fn a_slow_program_is_never_cut_short_here() {
    require!("gdb", "gcc");
    a_slow_program_is_never_cut_short(&[]);
}

#[test]
fn a_slow_program_is_never_cut_short_through_sshd() {
    require!("gdb", "gcc", "sshd");
    let sshd = Sshd::start();
    a_slow_program_is_never_cut_short(&sshd.flags().iter().map(AsRef::as_ref).collect::<Vec<_>>());
}
