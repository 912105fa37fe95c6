use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::AWKWARD;
use crate::support::machines::{self, PASSWORD};
use crate::support::run::{Owned, Sandbox};

#[test]
fn the_target_and_its_variables_change_in_mid_conversation() {
    let Some(server) = machines::with_accounts("PasswordAuthentication yes") else { return };
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["mcp", "--session-dir", "session", "--known-hosts"]);
    command.arg(server.known_hosts()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = Owned(command.spawn().unwrap());
    let mut replies = BufReader::new(child.0.stdout.take().unwrap()).lines();
    let mut id = 0;
    let mut request = |method: &str, params: Value| {
        id += 1;
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        writeln!(child.0.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut parsed = replies.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        parsed.find(|reply| reply["id"] == id).unwrap()["result"].take()
    };
    let client = json!({"name": "test", "version": "1"});
    request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
    let mut call = |name: &str, arguments: Value| {
        request("tools/call", json!({"name": name, "arguments": arguments}))["structuredContent"].take()
    };
    let probe = json!({"command": r#"printf %s "$(id -un) $DISPLAY $ODD""#});
    let login =
        |password| json!({"host": "127.0.0.1", "port": server.port, "username": "ann", "password": password});

    call("configuration_setRemoteEnv", json!({"name": "ODD", "value": AWKWARD}));
    assert!(call("configuration_setRemoteEnv", json!({"name": "A;B", "value": ""}))["error"].is_string());
    assert!(
        call("configuration_setTargetHost", login("wrong"))["error"].as_str().unwrap().contains("is wrong")
    );
    assert_eq!(call("configuration_getTargetHost", json!({}))["host"], "local");
    assert_eq!(call("configuration_setTargetHost", login(PASSWORD))["username"], "ann");
    assert_eq!(call("linux_run_command", probe.clone())["stdout"], format!("ann :0 {AWKWARD}"));
    call("configuration_unsetRemoteEnv", json!({"name": "ODD"}));
    assert_eq!(call("configuration_getRemoteEnv", json!({}))["env"], json!({"DISPLAY": ":0"}));
    call("configuration_setTargetHost", json!({"host": "local"}));
    assert_eq!(call("linux_run_command", probe)["stdout"], "root  ");
    assert!(!std::fs::read_to_string(sandbox.path("session/events.jsonl")).unwrap().contains("sesame"));
}
