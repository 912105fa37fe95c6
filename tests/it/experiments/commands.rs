//! `record`, `probe`, `symbols` and `inject`.

use serde_json::json;

use super::{AMPLE, V1, V2, asset, column, cross, firmware};
use crate::parts;

#[test]
fn a_recording_lists_what_is_missing_and_its_snapshots_can_be_decoded_later() {
    let Some(sandbox) = firmware() else { return };
    let hooks = "--hook dispatch --hook gone --watch ctrl+0x10:8 --watch lost:4 --snapshot ctrl:392 --snapshot absent:4";
    let record = format!("record --kernel {V1} --duration {AMPLE} --max-stops 5 {hooks} --session-dir a");
    let report = sandbox.run(&record.split(' ').chain(["--json"]).collect::<Vec<_>>()).expect(0).json();
    assert_eq!(column(&report["experiment"]["missing"], "name"), ["gone", "lost", "absent"]);
    assert_eq!(column(&report["experiment"]["hooks"], "count"), ["4", "1"]);
    assert_eq!((&report["simulator"], &report["not_established"]), (&json!("QEMU"), &json!([])));

    for (elf, dir) in [(V1, "raw1"), (V2, "raw2")] {
        let (stripped, table) = (format!("{dir}.elf"), format!("{dir}.tsv"));
        cross(&sandbox, "strip", &[elf, "-o", &stripped]);
        sandbox.run(&["symbols", "export", elf, "-o", &table]).expect(0);
        let record = format!(
            "record --kernel {stripped} --symbol-file {table} --snapshot ctrl --until idle --duration {AMPLE} --session-dir {dir}"
        );
        sandbox.run(&record.split(' ').collect::<Vec<_>>()).expect(0);
    }
    sandbox.run(&["sessions", "pack", "raw2", "--out", "raw2.backtrail"]).expect(0);
    sandbox
        .run(&["compare", "raw1", "raw2.backtrail"])
        .expect(1)
        .says(&["field: ctrl+0x4\n  A  01 00 00 00"]);
    let schema = asset("control.json");
    let decoded = ["compare", "raw1", "raw2", "--schema", schema.to_str().unwrap()];
    sandbox.run(&decoded).expect(1).says(&["field: ctrl.channels[0].gain\n  A  120"]);
    std::fs::remove_dir_all(sandbox.path("raw2/snapshots")).unwrap();
    sandbox.run(&decoded).expect(1).says(&["cannot be read"]);
}

#[test]
fn probe_tells_what_the_start_up_reaches_in_an_elf_and_in_a_raw_image() {
    let Some(sandbox) = firmware() else { return };
    let probed = sandbox.run(&["probe", V1, "--record", "--duration", "3", "--json"]).expect(0).json();
    assert_eq!(
        (&probed["architecture"], &probed["sections"][0]["name"]),
        (&json!("riscv64"), &json!(".text"))
    );
    assert_eq!(
        probed["reached"].as_array().unwrap()[..5],
        ["_start", "main", "control_init", "self_test", "dispatch"]
    );
    assert!(probed["not_reached"].as_array().unwrap().contains(&json!("handle_halt")));

    cross(&sandbox, "objcopy", &["-O", "binary", V1, "pump.bin"]);
    sandbox.run(&["probe", "pump.bin"]).expect(2).says(&["--load-address"]);
    let raw = ["probe", "pump.bin", "--load-address", "0x80000000", "--record", "--duration", "3", "--json"];
    let main = sandbox.run(&["symbols", "resolve", V1, "main", "--json"]).expect(0).json()[0]["address"]
        .as_u64()
        .unwrap();
    assert_eq!(sandbox.run(&raw).expect(0).json()["reached"][1], format!("sub_{main:x}"));
    let table = sandbox.write("names.tsv", format!("{:08x}\tmy_main\n", main - 0x8000_0000));
    let named = [&raw[..], &["--symbol-file", &table, "--bias", "0x80000000"]].concat();
    assert_eq!(sandbox.run(&named).expect(0).json()["reached"], json!(["my_main"]));
}

#[test]
fn symbols_are_resolved_both_ways_and_compared() {
    let Some(sandbox) = firmware() else { return };
    let table = sandbox.write("ghidra.tsv", "Name\tLocation\tType\nFUN_00000100\tram:00000100\tFunction\n");
    let resolved = sandbox
        .run(&["symbols", "resolve", &table, "--bias", "0x4000", "FUN_00000100+4", "0x4108"])
        .expect(0);
    assert_eq!(resolved.stdout, "0x4104\tFUN_00000100+0x4\n0x4108\tFUN_00000100+0x8\n");
    sandbox.run(&["symbols", "resolve", V1, "dispach"]).expect(1).says(&["Did you mean `dispatch`?"]);
    let diff = sandbox.run(&["symbols", "diff", V1, V2, "--json"]).expect(1).json();
    assert_eq!(
        (column(&diff["removed"], "name"), column(&diff["added"], "name")),
        (vec!["handle_calibrate".into()], vec!["report_error".into()])
    );
    sandbox.run(&["symbols", "export", V1, "--out", "v1.tsv"]).expect(0);
    sandbox.run(&["symbols", "diff", V1, "v1.tsv"]).expect(0);
    sandbox.write("cut.elf", &std::fs::read(sandbox.path(V1)).unwrap()[..100]);
    sandbox.run(&["symbols", "export", "cut.elf"]).expect(2).says(&["cut short"]);
}

#[test]
fn inject_tells_a_disagreement_and_survives_a_service_that_hangs() {
    let Some(sandbox) = firmware() else { return };
    let inject = |more: &str| {
        sandbox.run(
            &format!("inject --kernel {V2} --service service.elf --json {more}")
                .split(' ')
                .collect::<Vec<_>>(),
        )
    };
    // The firmware answers this command itself.
    let outcome = inject(&format!("--cmd 1 --arg0 -8 --timeout {AMPLE}")).expect(1).json();
    assert_eq!(
        [&outcome["direct"], &outcome["mailbox"], &outcome["agree"]],
        [&json!(-1), &json!(-7), &json!(false)]
    );
    // Each way starts from the service's initial data.
    assert_eq!(inject(&format!("--cmd 0x82 --timeout {AMPLE}")).expect(0).json()["mailbox"], 1);
    inject("--cmd 0x81 --arg0 5 --arg1 0 --timeout 1").expect(1).says(&["did not return in 1 s", "ran out"]);
}

#[test]
fn inject_refuses_code_with_relocations_and_code_that_does_not_fit() {
    let Some(sandbox) = firmware() else { return };
    let source = parts::source("lab/absolute_service.c");
    let compile = ["-march=rv64imac", "-mabi=lp64", "-mcmodel=medany", "-nostdlib", source.to_str().unwrap()];
    cross(&sandbox, "gcc", &[&compile[..], &["-c", "-o", "object.o"]].concat());
    cross(
        &sandbox,
        "gcc",
        &[&compile[..], &["-Wl,--emit-relocs,-e,service_main", "-o", "linked.elf"]].concat(),
    );
    let inject = |service: &str, more: &[&str]| {
        sandbox.run(&[&["inject", "--kernel", V1, "--cmd", "1", "--service", service], more].concat())
    };
    for service in ["object.o", "linked.elf", "/bin/true"] {
        inject(service, &[]).expect(2).says(&["it has relocations"]);
    }
    inject("service.elf", &["--load-at", "mailbox"]).expect(2).says(&["has room for 32"]);
}
