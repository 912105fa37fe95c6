use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::AWKWARD;
use crate::parts::require;
use crate::support::machines::{self, PASSWORD};
use crate::support::run::{Owned, Ran, Sandbox};
use crate::support::terminal::Terminal;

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

#[test]
fn the_ide_asks_about_a_new_host_and_for_its_password() {
    require!("tmux");
    let Some(server) = machines::with_accounts("PasswordAuthentication yes") else { return };
    let (sandbox, target) = (Sandbox::new(), format!("ann@127.0.0.1:{}", server.port));
    let ide = Terminal::start(&sandbox, &["--target", &target, "--session-dir", "session"], (80, 24));
    ide.wait_for("Trust the new host").wait_for("SHA256:");
    ide.answer('y').wait_for("Password for ann@").keys("C-g").type_text(PASSWORD);
    assert!(!ide.screen().contains("sesame"));
    ide.keys("Enter").wait_until("the question to go", |screen| !screen.contains("Password for"));
    ide.enter("!echo I am $(id -un)").wait_for("I am ann");
    ide.quit();
    assert!(std::fs::read_to_string(sandbox.path(".ssh/known_hosts")).unwrap().contains("ssh-ed25519"));
    assert!(!std::fs::read_to_string(sandbox.path("session/events.jsonl")).unwrap().contains("sesame"));
}

#[test]
fn the_vm_script_checks_its_settings_before_it_does_anything() {
    let sandbox = Sandbox::new();
    let vm = |args: &[&str], setting: (&str, &str)| {
        let mut command = std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/vm"));
        Ran::of(command.args(args).env_clear().envs(sandbox.variables()).envs([setting]))
    };
    vm(&["status"], ("RESET", "0")).expect(1).says(&["stopped"]);
    vm(&["start", "/no/such"], ("QEMU_RES", "big")).expect(2).says(&["QEMU_RES=1280x800"]);
    vm(&["start", "/no/such"], ("GUI", "1")).expect(2).says(&["needs a display"]);
    vm(&["start", "/no/such"], ("DESKTOP", "gnome")).expect(2).says(&["no image at /no/such"]);
    assert_eq!(std::fs::read_dir(sandbox.dir()).unwrap().count(), 0);
}
