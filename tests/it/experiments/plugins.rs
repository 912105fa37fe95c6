//! Plugins: an MCP server written with the official package, and subcommands on PATH.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use super::column;
use crate::gdb::{Session, expect_gone};
use crate::parts;
use crate::support::run::{Owned, Ran, Sandbox, events};

#[test]
fn a_plugins_tools_are_gated_and_recorded_and_its_death_is_one_failed_call() {
    let Some(python) = std::env::var("BACKTRAIL_TEST_PYTHON")
        .ok()
        .or_else(|| parts::lacking("BACKTRAIL_TEST_PYTHON").then(String::new))
    else {
        return;
    };
    let (sandbox, script) =
        (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/experiments/plugin.py"));
    let config = format!(
        "[plugins.bench]\ncommand = {}\nread_only = ['voltage', 'flood', 'soak', 'helper', 'crash', 'hang']\nstart_seconds = 80\ntimeout_seconds = 3\n\
         [plugins.broken]\ncommand = 'false'\n",
        json!([python, script])
    );
    let flags =
        ["--config", &sandbox.write("config.toml", config), "--approve", "read-only", "--session-dir", "run"];
    let mut client = Session::start(&sandbox, &[], &flags);
    assert_eq!(client.call("bench__voltage", json!({"rail": "core"})).data["result"], 3.3);
    client.fails("bench__voltage", json!({}), "`rail` is missing");
    client.fails("bench__power", json!({"on": false}), "Denied");
    let flood = client.call("bench__flood", json!({})).data;
    assert!(flood["result"].is_null() && flood.to_string().len() < 2 << 20);
    let marker = sandbox.path("marker");
    let is_marked = |word: &str| std::fs::read_to_string(&marker).ok().filter(|text| text == word);
    client.begin("bench__soak", json!({"marker": marker}));
    parts::eventually("the call", || is_marked("begun"));
    client.cancel();
    parts::eventually("the cancel", || is_marked("ended"));
    let helper = client.call("bench__helper", json!({})).data["result"].to_string();
    client.fails("bench__crash", json!({}), "fuse blown");
    expect_gone(&helper);
    client.fails("bench__hang", json!({}), "did not answer in 3 s");
    client.call("note", json!({"text": "still here"}));
    client.end();
    let events = events(&sandbox.path("run"));
    let has = |kind: &str, words: &str| {
        events.iter().any(|it| it["type"] == kind && it.to_string().contains(words))
    };
    assert!(
        has("plugin.log", "probing core")
            && has("plugin.log", "relay clicked")
            && has("tool.called", "bench__voltage")
    );
    assert!(has("run.notice", "The plugin broken has no tools"));
}

#[test]
fn plugins_lists_servers_and_subcommands_and_one_that_never_answers() {
    let (sandbox, port) = (Sandbox::new(), parts::free_port().to_string());
    let mut serve = sandbox.command(&[
        "mcp",
        "--transport",
        "http",
        "--port",
        &port,
        "--auth-token",
        "open-sesame",
        "--tools",
        "live",
    ]);
    let _server = Owned(serve.stderr(Stdio::null()).spawn().unwrap());
    parts::eventually("the server", || std::net::TcpStream::connect(format!("127.0.0.1:{port}")).ok());
    let config = format!(
        "[plugins.far]\nurl = 'http://127.0.0.1:{port}/mcp'\ntoken_variable = 'FAR_TOKEN'\nstart_seconds = 80\n\
         [plugins.mute]\ncommand = 'sleep 600'\nstart_seconds = 0.2\n"
    );
    sandbox.write(".config/backtrail/config.toml", config);
    for name in ["hello", "tools"] {
        let path = sandbox.write(&format!("bin/backtrail-{name}"), "#!/bin/sh\necho \"hello $*\"; exit 7\n");
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    let run = |args: &[&str]| {
        let path = format!("{}:{}", sandbox.path("bin"), std::env::var("PATH").unwrap());
        Ran::of(sandbox.command(args).env("PATH", path).env("FAR_TOKEN", "open-sesame"))
    };
    let listed = run(&["plugins", "--json"]).expect(1).says(&["did not answer in 0.2 s"]).json();
    assert_eq!(
        column(&listed["servers"][0]["tools"], "name"),
        ["far__evaluate", "far__map_get", "far__enumerate", "far__read_result"]
    );
    assert_eq!(column(&listed["commands"], "name"), ["hello"]);
    assert_eq!(run(&["hello", "--loud", "a b"]).expect(7).stdout, "hello --loud a b\n");
    run(&["tools"]).expect(0).says(&["far__evaluate(", "gdb_run("]);
}
