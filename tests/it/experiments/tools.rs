//! The tools, called over MCP so that one QEMU lasts through a test.

use serde_json::{Value, json};

use super::{AMPLE, V1, V2, column, firmware, idle_session, post};
use crate::gdb::Session;
use crate::parts::require;
use crate::support::run::{Sandbox, events};

const CHECKSUM: u64 = 5;
const PULSE: u64 = 6;

fn read(session: &mut Session, place: &str) -> Value {
    session.call("memory_read", json!({ "addr": place })).data["value"].take()
}

#[test]
fn hooks_follow_a_recursion_and_watchpoints_name_the_code() {
    let Some(sandbox) = firmware() else { return };
    let mut lab = idle_session(&sandbox, &[]);
    lab.call("set_breakpoint", json!({"target": "checksum", "kind": "hw"}));
    // The second takes the place of the first.
    lab.call("set_breakpoint", json!({"target": "checksum"}));
    lab.call("watch", json!({"target": "ctrl+0x18", "size": 8}));
    lab.call("watch", json!({"target": "ctrl.history[1]", "kind": "r"}));
    lab.call("watch", json!({"target": "ctrl.last_command", "kind": "a"}));
    post(&mut lab, CHECKSUM, 2, 0);
    let hits = lab.call("run_until", json!({"target": "idle"})).data["hits"].take();
    let brief = |hit: &Value| {
        let what = [&hit["args"]["count"], &hit["value"], &hit["old"], &hit["new"]].map(ToString::to_string);
        format!(
            "{} {} {} {} {}",
            hit["kind"],
            hit["name"],
            hit["depth"],
            what.join(" "),
            hit["site"]["function"]
        )
        .replace('"', "")
    };
    assert_eq!(
        hits.as_array().unwrap().iter().map(brief).collect::<Vec<_>>(),
        [
            "write ctrl.last_command 0 null null 4 5 dispatch",
            "write ctrl.requests 0 null null 5 6 dispatch",
            "entry checksum 0 2 null null null handle_checksum",
            "entry checksum 1 1 null null null checksum",
            "entry checksum 2 0 null null null checksum",
            "return checksum 2 null 7 null null checksum",
            "return checksum 1 null 218 null null checksum",
            "read ctrl.history[1] 1 null null 3 3 checksum",
            "return checksum 0 null 6761 null null handle_checksum",
        ]
    );
    assert_eq!(lab.call("call_function", json!({"target": "checksum", "args": [1]})).data["value"], 218);
    lab.call("export_hits", json!({"out": "hits.tsv"}));
    let address = lab.call("symbols_resolve", json!({"name": "checksum"})).data["hex"].take();
    let tsv = std::fs::read_to_string(sandbox.path("hits.tsv")).unwrap();
    assert!(
        tsv.starts_with(&format!("address\tsymbol\tcount\n{}\tchecksum\t5\n", address.as_str().unwrap())),
        "{tsv}"
    );

    lab.call("memory_hexdump", json!({"addr": "ctrl", "size": 4})).says("PUMP");
    lab.fails("set_breakpoint", json!({"target": "dispach"}), "Did you mean `dispatch`?");
    lab.fails("set_breakpoint", json!({"target": "ctrl"}), "is data");
    lab.fails("memory_read", json!({"addr": "0x7000000000", "size": 4}), "cannot read its memory");
    lab.fails("memory_write", json!({"addr": "ctrl.mode", "value": "0x100000000"}), "does not fit");
    lab.fails("memory_write", json!({"addr": "ctrl.channels[0].enabled", "value": 1}), "bit field");
    lab.fails("memory_read", json!({"addr": "ctrl.version=9"}), "is no place");
    lab.call("gdb_continue", json!({"timeout": 0.1})).says("still running");
    // gdb 13 would abort.
    lab.fails("gdb_send_command", json!({"command": "disassemble main"}), "running");
    assert_eq!(read(&mut lab, "ctrl.requests"), 6);
    lab.fails("run", json!({"duration": 0}), "over 0");
    lab.fails(
        "run_until",
        json!({"target": "handle_halt", "timeout": 0.2}),
        "before handle_halt was reached",
    );
    lab.end();
}

#[test]
fn the_counts_equal_the_firmwares_own_however_the_runs_are_cut() {
    let Some(sandbox) = firmware() else { return };
    let mut lab = idle_session(&sandbox, &[]);
    lab.call("set_breakpoint", json!({"target": "pulse"}));
    post(&mut lab, PULSE, 400, 1000);
    let ran = lab.call("run", json!({"max_stops": 25, "duration": AMPLE})).data;
    assert_eq!((&ran["reason"], &ran["stops"]), (&json!("max_stops"), &json!(25)));
    for _ in 0..3 {
        assert_eq!(lab.call("run", json!({"duration": 0.01})).data["reason"], "duration");
    }
    // Hooks also record while the program is moved by other means.
    lab.call("gdb_break", json!({"location": "idle"}));
    lab.call("gdb_continue", json!({"timeout": AMPLE})).says("idle");
    let listed = lab.call("list_hits", json!({"limit": 1000})).data;
    assert_eq!((&listed["counts"][0]["count"], read(&mut lab, "ctrl.pulses")), (&json!(400), json!(400)));
    let returned: Vec<_> = column(&listed["hits"], "value").into_iter().filter(|it| it != "null").collect();
    assert_eq!(returned, (1001..=1400).map(|it| it.to_string()).collect::<Vec<_>>());
    lab.end();
}

#[test]
fn hooks_on_every_function_change_nothing_that_the_firmware_computes() {
    let Some(sandbox) = firmware() else { return };
    let mut lab = Session::start(&sandbox, &[], &["--kernel", V1]);
    let symbols = sandbox.run(&["symbols", "export", "--json", V1]).expect(0).json();
    for symbol in symbols.as_array().unwrap().iter().filter(|it| it["kind"] == "function") {
        lab.call("set_breakpoint", json!({"target": symbol["name"]}));
    }
    lab.call("open_target", json!({"session": "plain", "kernel": V1}));
    lab.call("open_target", json!({"session": "new", "kernel": V2}));
    for session in ["main", "plain", "new"] {
        lab.call("run_until", json!({"target": "idle", "session": session})).says("ready");
        lab.call("snapshot", json!({"addr": "ctrl", "label": session, "session": session}));
    }
    assert_eq!(lab.call("snapshot_diff", json!({"a": "plain", "b": "main"})).data["total"], 0);
    let changes = lab.call("snapshot_diff", json!({"a": "plain", "b": "new"})).data["changes"].take();
    assert_eq!(
        column(&changes, "field"),
        ["ctrl.version", "ctrl.errors", "ctrl.channels[0].gain", "ctrl.channels[0].calibrated"]
    );
    lab.call("close_target", json!({"session": "new"}));
    lab.fails("run", json!({"session": "new"}), "no session `new`");
    lab.end();
}

#[test]
fn a_write_passes_the_gate_within_the_manifests_ranges() {
    let Some(sandbox) = firmware() else { return };
    let grant =
        "[[grant]]\ntool = 'memory_write'\npurpose = 'post requests'\naddresses = ['0x80011188+32']\n";
    let manifest = sandbox.write("manifest.toml", grant);
    let mut lab = idle_session(&sandbox, &["--manifest", &manifest, "--session-dir", "run"]);
    lab.call("memory_write", json!({"addr": "mailbox.arg0", "value": -2}))
        .says("mailbox.arg0: 0 → 0xfffffffffffffffe");
    lab.fails("memory_write", json!({"addr": "ctrl.version", "value": 9}), "Denied");
    lab.fails("memory_write", json!({"addr": "mailbox+28", "data": "01 02 03 04 05"}), "Denied");
    lab.fails("call_function", json!({"target": "handle_stop"}), "Denied");
    assert_eq!((read(&mut lab, "ctrl.version"), read(&mut lab, "mailbox.result")), (json!(1), json!(0)));
    lab.end();

    let header: Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("run/session.json")).unwrap()).unwrap();
    assert_eq!(
        column(&header["snapshots"], "label"),
        ["before writing mailbox.arg0", "after writing mailbox.arg0"]
    );
    let check = "import hashlib, sys, zlib; b = zlib.decompress(open(sys.argv[1], 'rb').read()); print(b.hex(), hashlib.sha256(b).hexdigest())";
    let after = &header["snapshots"][1];
    let file = sandbox.path(&format!("run/{}", after["file"].as_str().unwrap()));
    let printed = std::process::Command::new("python3").args(["-c", check, &file]).output().unwrap().stdout;
    assert_eq!(
        String::from_utf8(printed).unwrap(),
        format!("feffffffffffffff {}\n", after["sha256"].as_str().unwrap())
    );
}

#[test]
fn the_same_hooks_work_on_a_linux_program() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("lab/ledger_calls.c", &[]);
    let hooks = [
        "--hook",
        "main,post,depth_sum,scale,give_up,tick,ledger_calls.c:16",
        "--watch",
        "book.total",
        "--snapshot",
        "book",
    ];
    for dir in ["a", "b"] {
        let args =
            [&["record", "--duration", AMPLE, "--session-dir", dir][..], &hooks, &["--", &program]].concat();
        let ran = sandbox.run(&args).expect(0).says(&[
            "\"rent\", side=DEBIT, amount=300)  from main",
            "book.total: 0 → -300  by post",
            "ledger_calls.c:16 reached",
            "depth_sum returned 6",
            "scale(range={low = 1, high = 4}, factor=0.5)",
            "scale returned 1.5",
            "<depth_sum>",
            "exited with status 3",
        ]);
        assert!(!ran.stdout.contains("simulator"));
    }
    let hits: Vec<_> = events(&sandbox.path("a")).into_iter().filter(|it| it["type"] == "lab.hit").collect();
    let values = |name: &str, kind: &str| {
        column(&hits.iter().filter(|it| it["name"] == name && it["kind"] == kind).cloned().collect(), "value")
    };
    assert_eq!((values("give_up", "entry").len(), values("give_up", "return")), (2, vec!["7".to_owned()]));
    assert_eq!((values("tick", "entry").len(), values("tick", "return").len()), (100, 100));
    assert_eq!(values("main", "return"), ["3"]);
    sandbox.run(&["compare", "a", "b", "--symbols", "post,depth_sum,scale,book"]).expect(0);
}

#[test]
fn an_ended_program_that_needs_approval_is_not_started_by_a_read() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let mut session = Session::start(&sandbox, &[], &[]);
    session.call("gdb_start_session_run", json!({"binary": sandbox.compile("gdb/walk.c", &[])}));
    session.call("gdb_run", json!({})).says("exited");
    session.fails("snapshot", json!({"addr": "ticks"}), "restart_target");
    session.call("restart_target", json!({}));
    session.call("snapshot", json!({"addr": "ticks"}));
    session.end();
}

#[test]
fn a_hook_carries_out_the_first_instruction_unless_a_breakpoint_is_beside_it() {
    let Some(sandbox) = firmware() else { return };
    let mut lab = idle_session(&sandbox, &[]);
    lab.call("set_breakpoint", json!({"target": "pulse"}));
    let plan = "python import hook_service as it; it.plan_skips(); \
        print('skips', [bool(hook.first) for hook in it.register_hooks()]); it.end()";
    lab.call("gdb_send_command", json!({"command": plan})).says("skips [True]");
    lab.call("gdb_send_command", json!({"command": "break *pulse+4"}));
    lab.call("gdb_send_command", json!({"command": plan})).says("skips [False]");
    lab.end();
}
