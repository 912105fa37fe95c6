//! `evaluate`, `map_get` and `enumerate`, on a process that runs on.

use std::process::Command;

use serde_json::{Value, json};

use super::{Running, Session, configured};
use crate::parts::{self, require};
use crate::support::run::{Ran, Sandbox, events};
use crate::support::sshd::Sshd;

const LIBCXX_HEADERS: &str = "/usr/include/c++/v1";

fn value(gdb: &mut Session, expression: &str) -> Value {
    gdb.call("evaluate", json!({"expression": expression})).data["value"].take()
}

fn read_every_container(gdb: &mut Session) {
    for (expression, expected) in [
        ("flags", json!(77)),
        ("size", json!(1000)),
        ("numbers[1] + numbers[2]", json!(50)),
        ("squares[numbers[0]]", json!(100)),
        ("by_name[\"key77\"]", json!(77)),
        ("game::entities[(EntityID)1002]->ally->health", json!(0.1)),
        ("(*shared)[0]", json!("caf\u{e9}")),
        ("shared->size()", json!(2)),
        ("bits[69]", json!(true)),
        ("queue.back()", json!(2999)),
        ("nothing", Value::Null),
    ] {
        assert_eq!(value(gdb, expression), expected, "{expression}");
    }
    let hero = r#"{name = "hero", health = 0.1, alive = true, color = Color::Green, ally = 0x"#;
    gdb.call("evaluate", json!({"expression": "game::entities[(EntityID)1002]"})).says(hero);
    let long = gdb.call("evaluate", json!({"expression": "(*shared)[1]", "format": "json"}));
    assert_eq!(serde_json::from_str::<Value>(&long.text).unwrap(), long.data);
    assert_eq!((long.data["value"].as_str().unwrap().len(), &long.data["length"]), (1024, &json!(5000)));
    gdb.fails("evaluate", json!({"expression": "numbers[3]"}), "the size is 3");
    gdb.fails("evaluate", json!({"expression": "squares[-1]"}), "no key -1");

    // The last column says whether it has to scan, where that does not depend on the layout.
    for (map, key, expected, scans) in [
        ("squares", "12", "= 144", Some(false)),
        ("squares", "-1", "not found", Some(false)),
        ("by_name", "\"key5\"", "= 5", Some(false)),
        ("by_name", "key6", "= 6", Some(false)),
        ("hashed", "-7", "= 7", Some(false)),
        ("hashed", "7", "not found", Some(false)),
        ("lengths", "\"nope\"", "not found", Some(false)),
        ("descending", "1", "= 10", Some(false)),
        ("odd_order", "37", "= 37", None),
        ("odd_order", "100", "not found", Some(true)),
        ("odd_hash", "37", "= 37", None),
        ("grid", "{2, 9}", "= \"tree\"", None),
        ("grid", "{.y = 2, .x = 9}", "= \"rock\"", None),
        ("tupled", "{1, \"a\"}", "= 0.5", None),
        ("colors", "Color::Green", "= 103", None),
        ("multi", "2", "= {\"b\", \"c\", \"d\"}", Some(false)),
        ("hashed_multi", "1", "= {5, 5}", Some(false)),
        ("letters", "'b'", "= 98", Some(false)),
        ("repeated", "4", "= {4, 4}", Some(false)),
        ("lone", "-8", "= -8", Some(false)),
        ("twice", "3", "= {3, 3}", Some(false)),
        ("empty", "1", "not found", None),
        ("game::entities", "(EntityID)1002", "\"hero\"", None),
    ] {
        let found = gdb.call("map_get", json!({"map_expr": map, "key_expr": key})).says(expected);
        assert!(scans.is_none_or(|scans| found.data["scanned"] == scans), "{map}[{key}]: {}", found.data);
    }
    for length in [0, 3, 4, 8, 9, 16, 17, 32, 33, 64] {
        let key = format!("\"{}\"", "k".repeat(length));
        let found = gdb.call("map_get", json!({"map_expr": "lengths", "key_expr": key})).data;
        assert_eq!((&found["value"], &found["scanned"]), (&json!(length), &json!(false)));
    }
    gdb.fails("map_get", json!({"map_expr": "grid", "key_expr": "{2}"}), "{x, y}");
    gdb.fails("map_get", json!({"map_expr": "squares", "key_expr": "flags = 1"}), "only read");

    for (container, size, first) in [
        ("squares", 1000, "[0] = 0\n[1] = 1\n"),
        ("bits", 70, "[0] = false\n"),
        ("queue", 3000, "[0] = 2998\n"),
        ("chain", 3, "[2] = 3\n"),
        ("fixed", 2, "[0] = 0.25\n"),
        ("shared", 2, "[0] = \"caf\u{e9}\"\n"),
        ("hashed_multi", 3, "[2] = 6\n"),
        ("empty", 0, "size 0"),
    ] {
        let page = gdb.call("enumerate", json!({"container_expr": container})).says(first).data;
        assert_eq!(
            (&page["size"], page["children"].as_array().unwrap().len()),
            (&json!(size), size.min(100))
        );
    }
    let page = gdb.call("enumerate", json!({"container_expr": "squares", "offset": 997, "limit": 2}));
    assert_eq!(page.says("[998] = 996004").data["next_offset"], 999);
    for (container, problem) in
        [("cyclic", "cycle"), ("backwards", "corrupt"), ("nothing", "null"), ("flags", "not a container")]
    {
        gdb.fails("enumerate", json!({"container_expr": container}), problem);
    }
}

#[test]
fn libstdcxx_containers_are_read_and_calls_are_unwound() {
    require!("gdb", "g++", "tmux");
    let sandbox = Sandbox::new();
    let (process, recording) =
        (Running::start(&sandbox.compile("gdb/containers.cpp", &[]), &[]), sandbox.path("run"));
    let flags = configured(&sandbox, "timeouts.call_seconds = 3");
    let mut gdb = Session::start(&sandbox, &flags, &["--session-dir", &recording, "--pid", &process.pid]);
    read_every_container(&mut gdb);
    assert_eq!(value(&mut gdb, "add(numbers[0], 2)"), 12);
    gdb.fails("evaluate", json!({"expression": "hang()"}), "carries on");
    gdb.fails("evaluate", json!({"expression": "crash()"}), "carries on");

    let paused = gdb.call("evaluate", json!({"expression": "ticks"})).data;
    assert!(paused["paused_ms"].as_f64().unwrap() > 0.0 && paused["possibly_torn"] == false);
    parts::eventually("the process to go on", || {
        let peeked = gdb.call("evaluate", json!({"expression": "ticks", "pause": false})).says("torn").data;
        assert_eq!(peeked["paused_ms"], 0.0);
        (peeked["value"].as_u64() > paused["value"].as_u64()).then_some(())
    });
    Ran::of(Command::new("kill").args(["-TERM", &gdb.server.0.id().to_string()])).expect(0);
    process.expect_free();
    let stops = events(&recording).iter().filter(|event| event["type"] == "gdb.stopped").count();
    assert_eq!(stops, 1, "the panes see the attach and none of the pauses");
    let mentions = events(&recording).iter().filter(|event| event.to_string().contains("SIGSTOP")).count();
    assert!(mentions < 5, "the console tells of {mentions} pauses");
}

#[test]
fn libcxx_containers_are_read_by_name_through_sshd() {
    require!("gdb", "g++", "tmux", "sshd");
    if !std::path::Path::new(LIBCXX_HEADERS).exists() && !parts::lacking("libc++") {
        return;
    }
    let (sandbox, sshd) = (Sandbox::new(), Sshd::start());
    let libraries = ["-nodefaultlibs", "-lc++", "-lc++abi", "-lm", "-lc", "-lgcc_s", "-lgcc"];
    let built = sandbox.compile(
        "gdb/containers.cpp",
        &[&["-nostdinc++", "-isystem", LIBCXX_HEADERS], &libraries[..]].concat(),
    );
    let name = format!("with-a-long-name-{}", sshd.port);
    std::fs::rename(built, sandbox.path(&name)).unwrap();
    let process = Running::start(&sandbox.path(&name), &[]);
    let mut gdb = Session::start(&sandbox, &sshd.flags(), &["--name", &name]);
    read_every_container(&mut gdb);
    gdb.end();
    process.expect_free();
}

#[test]
fn a_radix_from_gdbinit_changes_no_tools_answer() {
    require!("gdb", "g++");
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path(".gdbinit"), "set print address off\nset print pretty on\nset radix 16\n")
        .unwrap();
    let process = Running::start(&sandbox.compile("gdb/containers.cpp", &[]), &[]);
    let mut gdb = Session::start(&sandbox, &[], &["--pid", &process.pid]);
    assert_eq!(value(&mut gdb, "squares[12] + 10"), 154);
    assert_eq!(value(&mut gdb, "add(10, 10)"), 20);
    gdb.call("gdb_interrupt", json!({}));
    assert_eq!(gdb.call("gdb_print", json!({"expr": "flags + 10"})).data["value"], "87");
    assert_ne!(gdb.call("gdb_backtrace", json!({})).data["frames"][0]["address"], 0);
    gdb.call("gdb_send_command", json!({"command": "print flags + 10"})).says("= 0x5d");
}
