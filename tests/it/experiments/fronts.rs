//! The ways to drive an experiment: the bridge, scripts and the IDE.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use super::{V1, firmware};
use crate::parts::{self, PATIENCE, require};
use crate::support::run::{Owned, Sandbox, events};
use crate::support::terminal::Terminal;

struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(address: &Value) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", address["port"].as_u64().unwrap() as u16)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    /// Null once the bridge has hung up.
    fn send(&mut self, line: impl std::fmt::Display) -> Value {
        let _ = self.0.get_mut().write_all(format!("{line}\n").as_bytes());
        let mut answer = String::new();
        let _ = self.0.read_line(&mut answer);
        serde_json::from_str(&answer).unwrap_or_default()
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut answer = self.send(json!({"id": method, "method": method, "params": params}));
        assert_eq!((&answer["ok"], &answer["id"]), (&json!(true), &json!(method)), "{answer}");
        answer["result"].take()
    }
}

#[test]
fn the_bridge_serves_a_client_that_has_its_token() {
    let Some(sandbox) = firmware() else { return };
    let mut command = sandbox.command(&["bridge", "--kernel", V1]);
    let mut bridge = Owned(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    let mut line = String::new();
    BufReader::new(bridge.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    let address: Value = serde_json::from_str(&line).unwrap();
    let file = sandbox.path(".local/state/backtrail/bridge.json");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), line.trim());

    let mut stranger = Client::connect(&address);
    assert_eq!(stranger.send(json!({"method": "hits", "token": "guess"}))["ok"], false);
    assert_eq!(stranger.send(json!({"method": "hits", "token": address["token"]})), Value::Null);

    let mut client = Client::connect(&address);
    assert_eq!(
        client.send(json!({"method": "bp_set", "target": "dispatch", "token": address["token"]}))["ok"],
        true
    );
    assert!(client.send("not json")["error"].as_str().unwrap().contains("not a JSON object"));
    assert!(
        client.send(json!({"method": "bp_set"}))["error"].as_str().unwrap().contains("`target` is missing")
    );
    assert_eq!(client.call("run_until", json!({"target": "idle"}))["reached"], true);
    assert_eq!(client.call("read_mem", json!({"addr": 0x8001_1000_u64, "size": 4}))["hex"], "50554d50");
    assert_eq!(client.call("call", json!({"target": "dispatch", "args": ["1", "0x10", "0"]}))["value"], 17);
    assert_eq!(client.call("hits", json!({}))["counts"][0]["count"], 6);
    client.call("export_hits", json!({"out": "hits.tsv"}));
    assert!(std::fs::read_to_string(sandbox.path("hits.tsv")).unwrap().ends_with("\tdispatch\t6\n"));

    let stop =
        std::process::Command::new("sh").args(["-c", r#"kill "$0""#, &bridge.0.id().to_string()]).status();
    assert!(stop.unwrap().success());
    assert!(parts::eventually("the bridge's end", || bridge.0.try_wait().unwrap()).success());
    assert!(!std::path::Path::new(&file).exists());
}

#[test]
fn a_callback_runs_while_the_target_waits() {
    let Some(sandbox) = firmware() else { return };
    let script = r#"import backtrail
target = backtrail.connect()
target.hook("dispatch", lambda hit: print(hit.args["command"], target.read_int("ctrl.requests")))
target.hook("checksum", on_return=lambda hit: print("sum", hit.value), pause=False)
print(target.hook("absent"), len(target.run_until("idle", timeout=80).hits))
try:
    target.read("absent")
except backtrail.MissingSymbol as error:
    print(error)
print(target.snapshot("ctrl")["channels[0].gain"])
"#;
    let ran = sandbox.run(&["run", &sandbox.write("harness.py", script), "--kernel", V1]).expect(0);
    let lines = "1 0\n3 1\n2 2\n5 3\nsum 7\nsum 218\nsum 6761\nsum 209593\n4 4\nFalse 18\nThere is no symbol `absent`.\n120\n";
    assert_eq!(ran.stdout, lines);
}

#[test]
fn any_executable_calls_into_the_run_and_one_that_hangs_is_ended() {
    let sandbox = Sandbox::new();
    let script = |text: &str| {
        let path = sandbox.write("script", format!("#!/bin/sh\n{text}\n"));
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        path
    };
    let noting = script(r#"backtrail tool note "{\"text\": \"$1\"}"; exit 4"#);
    sandbox.run(&["run", &noting, "hello", "--session-dir", "run"]).expect(1).says(&["exit status: 4"]);
    assert!(events(&sandbox.path("run")).iter().any(|it| it["type"] == "note" && it["text"] == "hello"));
    sandbox.run(&["run", &script("exec sleep 600"), "--timeout", "0.2"]).expect(2).says(&["did not end"]);
    sandbox.run(&["run", &sandbox.write("plain.txt", "")]).expect(2).says(&["chmod +x"]);
}

#[test]
fn the_ide_shows_the_serial_console_the_hits_and_the_changed_fields() {
    require!("tmux");
    let Some(sandbox) = firmware() else { return };
    let ide = Terminal::start(&sandbox, &["--kernel", V1], (160, 50));
    ide.wait_for("firmware.c:207 · temporary breakpoint")
        .wait_gone("Loading")
        .keys("M-5")
        .wait_for("Hook a function or watch");
    ide.keys("b").enter("handle_ping").wait_for("Hooked handle_ping");
    ide.keys("w").enter("ctrl+0x10:8").wait_for("Watching ctrl.setpoint");
    ide.keys("s").enter("ctrl").wait_for("ctrl#1 (392 bytes");
    ide.keys("F5").wait_for("pump controller 1 ready").wait_for("ctrl.setpoint: 0 → 250  by apply_flow");
    ide.keys("S").wait_for("ctrl.mode  MODE_OFF → MODE_IDLE");
    // The hooks outlast a restart, and a run that is asked for meanwhile waits for it.
    ide.keys("C-g R r").enter("idle").wait_for("4 hits").quit();
}
