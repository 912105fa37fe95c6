//! `backtrail mcp`, as clients that this project did not write see it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::gdb::Session;
use crate::parts::{self, require};
use crate::support::run::{BINARY, Owned, Ran, Sandbox, events};
use crate::support::terminal::Terminal;

/// The stateless revision, and the older handshake.
const MODES: [&str; 2] = ["auto", "legacy"];

fn python() -> Option<String> {
    std::env::var("BACKTRAIL_TEST_PYTHON")
        .inspect_err(|_| _ = parts::lacking("the Python `mcp` package"))
        .ok()
}

fn check_with_client(python: &str, sandbox: &Sandbox, mode: &str, server: &[&str]) {
    let mut client = Command::new(python);
    client
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/mcp_client.py"))
        .args([mode, &sandbox.path("")]);
    let seen = Ran::of(client.args(server).env_clear().envs(sandbox.variables())).expect(0).json();
    let tools = &seen["tools"];
    assert_eq!(tools.as_object().unwrap().len(), 10);
    assert_eq!(tools["gdb_print"]["annotations"]["readOnlyHint"], true);
    assert_eq!(tools["gdb_print"]["inputSchema"]["required"], json!(["expr"]));
    assert_eq!(tools["call_tool"]["annotations"]["destructiveHint"], true);
    assert!(seen["listed"]["structuredContent"]["text"].as_str().unwrap().contains("gdb_backtrace("));
    assert!(seen["inner"]["structuredContent"]["text"].as_str().unwrap().contains("ledger.c:12"));
    assert_eq!((&seen["run"]["isError"], &seen["bad"]["isError"]), (&json!(false), &json!(true)), "{mode}");
    assert!(seen["run"]["content"][0]["text"].as_str().unwrap().contains("ledger.c:12"), "{}", seen["run"]);
    assert!(seen["run"]["structuredContent"].to_string().contains("SIGSEGV"));
    assert!(seen["progress"].to_string().contains("sleep 600"));
}

/// With its port, and the lines that it printed before.
fn start_http(sandbox: &Sandbox, token: Option<&str>, more: &[&str]) -> (Owned, u16, String) {
    let mut command = sandbox.command(&[&["mcp", "--transport", "http", "--port", "0"], more].concat());
    command.envs(token.map(|token| ("GDBMCP_TOKEN", token))).stderr(Stdio::piped());
    let mut server = Owned(command.spawn().unwrap());
    let mut printed = String::new();
    for line in BufReader::new(server.0.stderr.take().unwrap()).lines().map(Result::unwrap) {
        if let Some((_, address)) = line.split_once("http://127.0.0.1:") {
            return (server, address.trim_end_matches("/mcp").parse().unwrap(), printed);
        }
        printed += &line;
    }
    panic!("the server did not start: {printed}")
}

fn initialize() -> Value {
    let params = json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
}

#[test]
fn the_pypi_client_calls_and_cancels_on_stdio() {
    require!("gdb", "gcc");
    let Some(python) = python() else { return };
    let sandbox = Sandbox::new();
    let program = sandbox.compile("ledger.c", &[]);
    for mode in MODES {
        check_with_client(&python, &sandbox, mode, &["stdio", BINARY, "mcp", "--", &program]);
    }
}

#[test]
fn the_pypi_client_calls_and_cancels_on_http() {
    require!("gdb", "gcc");
    let Some(python) = python() else { return };
    let sandbox = Sandbox::new();
    let (_server, port, _) = start_http(&sandbox, Some("sesame"), &["--", &sandbox.compile("ledger.c", &[])]);
    for mode in MODES {
        check_with_client(
            &python,
            &sandbox,
            mode,
            &["http", &format!("http://127.0.0.1:{port}/mcp"), "sesame"],
        );
    }
}

#[test]
fn http_needs_the_token_and_refuses_a_foreign_origin() {
    let sandbox = Sandbox::new();
    let (_server, port, printed) = start_http(&sandbox, None, &["--session-dir", &sandbox.path("recording")]);
    let token = printed.rsplit(' ').next().unwrap();
    let status = |headers: &str| {
        let (mut stream, body) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), initialize().to_string());
        stream.set_read_timeout(Some(parts::PATIENCE)).unwrap();
        let request = format!(
            "POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n{headers}Content-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut head = [0; 12];
        stream.read_exact(&mut head).unwrap();
        String::from_utf8_lossy(&head[9..]).into_owned()
    };
    assert_eq!(status(""), "401");
    assert_eq!(status(&format!("Authorization: Bearer {}\r\n", &token[1..])), "401");
    assert_eq!(status(&format!("Authorization: Bearer {token}\r\nOrigin: http://example.com\r\n")), "403");
    assert_eq!(status(&format!("Authorization: Bearer {token}\r\n")), "200");
    assert!(!json!(events(&sandbox.path("recording"))).to_string().contains(token));
}

#[test]
fn only_the_named_groups_are_served() {
    let sandbox = Sandbox::new();
    let touch = json!({"name": "linux_run_command", "arguments": {"command": "touch made"}});
    let requests = [
        initialize(),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": touch}),
    ];
    let input = sandbox.write("requests", requests.map(|request| format!("{request}\n")).concat());
    let ran = Ran::of(sandbox.command(&["mcp", "--tools", "gdb"]).stdin(std::fs::File::open(input).unwrap()));
    let replies: Vec<Value> = ran.expect(0).stdout.lines().map(|line| line.parse().unwrap()).collect();
    let reply = |id: u64| replies.iter().find(|reply| reply["id"] == id).unwrap();
    let tools = reply(1)["result"]["tools"].as_array().unwrap();
    let is_served = |name: &str| name.starts_with("gdb_") || name == "read_result";
    assert!(tools.len() >= 18 && tools.iter().map(|tool| tool["name"].as_str().unwrap()).all(is_served));
    assert!(reply(2)["error"]["message"].as_str().unwrap().contains("no tool `linux_run_command`"));
    sandbox.run(&["mcp", "--tools", "gbd"]).expect(2).says(&["Did you mean `gdb`?"]);
}

#[test]
fn a_result_is_compact_in_both_forms_and_a_handle_has_the_rest() {
    require!("gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("ledger.c", &[]);
    let mut session = Session::with_results("compact", &sandbox, &[], &["--", &program]);
    let triage = session.call("triage", json!({"origin": true, "budget": 5}));
    assert_eq!(
        (&triage.data["text"], &triage.data["kind"]),
        (&json!(triage.text), &json!("null-dereference"))
    );
    assert!(triage.data.to_string().len() < triage.text.len() + 1500, "{}", triage.data);

    let printed = session.call("linux_run_command", json!({"command": "seq 100001 100900"}));
    let handle = &printed.data["read_result_handles"]["stdout"];
    let rest = session.call("read_result", json!({"handle": handle, "line": 450}));
    assert!(rest.text.starts_with("100450\n"), "{}", rest.text);
}

#[test]
fn a_client_of_the_ide_moves_the_gdb_on_screen_and_its_writes_ask_there() {
    require!("gdb", "gcc", "tmux");
    let Some(python) = python() else { return };
    let sandbox = Sandbox::new();
    let (program, port) = (sandbox.compile("ledger.c", &[]), parts::free_port().to_string());
    let ide = Terminal::start(&sandbox, &["--mcp", &port, "--", &program], (160, 50));
    ide.wait_for("Serving MCP").wait_for("ledger.c:18");
    let token_file =
        glob::glob(&sandbox.path(".local/state/backtrail/mcp-token-*")).unwrap().next().unwrap().unwrap();
    let (url, token) =
        (format!("http://127.0.0.1:{port}/mcp"), std::fs::read_to_string(&token_file).unwrap());
    std::thread::scope(|threads| {
        threads.spawn(|| check_with_client(&python, &sandbox, "auto", &["http", &url, &token]));
        ide.wait_for("Allow linux_run_command?").answer('y').wait_for("SIGSEGV");
    });
    ide.quit();
    assert!(!token_file.exists());
}
