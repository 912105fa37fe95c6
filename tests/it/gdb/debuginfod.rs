//! Debug info and source from a real debuginfod, and no hang on a silent one.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::json;

use super::Session;
use crate::parts::{self, eventually, free_port, require};
use crate::support::run::{Owned, Ran, Sandbox, events};

/// Gives a stripped program. The folder `served` has it whole.
fn stripped(sandbox: &Sandbox) -> String {
    sandbox.write("src/app.c", std::fs::read(parts::source("faults/null_field.c")).unwrap());
    let build = "mkdir served && gcc -g -Wl,--build-id src/app.c -o served/app && strip -o app served/app";
    Ran::of(Command::new("sh").args(["-c", build]).current_dir(sandbox.dir())).expect(0);
    sandbox.path("app")
}

fn using(sandbox: &Sandbox, port: u16, seconds: u32) -> Vec<String> {
    let env = format!("DEBUGINFOD_URLS = 'http://127.0.0.1:{port}', DEBUGINFOD_TIMEOUT = '{seconds}'");
    vec!["--config".into(), sandbox.write("config.toml", format!("target.env = {{ {env} }}"))]
}

#[test]
fn a_stripped_program_gets_its_lines_and_its_source() {
    require!("gdb", "gcc", "debuginfod", "debuginfod-find");
    let (sandbox, port) = (Sandbox::new(), free_port());
    let program = stripped(&sandbox);
    let mut server = Command::new("debuginfod");
    server.env_clear().args(["-F", "-d", ":memory:", "-p", &port.to_string(), &sandbox.path("served")]);
    let _server = Owned(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    eventually("the server", || TcpStream::connect(("127.0.0.1", port)).ok());
    let find = |cache: &str, words: &[&str]| {
        let mut find = Command::new("debuginfod-find");
        find.env("DEBUGINFOD_URLS", format!("http://127.0.0.1:{port}")).env("DEBUGINFOD_CACHE_PATH", cache);
        find.args(words).output().unwrap().status.success().then_some(())
    };
    // A miss is cached, so each try has a cache of its own.
    eventually("its index", || {
        find(
            tempfile::tempdir().unwrap().path().to_str().unwrap(),
            &["source", &program, &sandbox.path("src/app.c")],
        )
    });

    let flags = using(&sandbox, port, 10);
    let mut triage = sandbox.command(&["triage", "--json", &flags[0], &flags[1], "--", &program]);
    let report = Ran::of(&mut triage).expect(1).json();
    let line = report["location"]["line"].as_u64().expect("a line");
    assert!(
        json!(events(report["session"].as_str().unwrap()))
            .to_string()
            .contains("fetching the debug info of app")
    );

    // The server reads the source where it was built, which a map makes the wrong place for backtrail.
    let config = std::fs::read_to_string(&flags[1]).unwrap();
    let map = format!("gdb.source_map = {{ '{}' = '/gone' }}", sandbox.path("src"));
    sandbox.write("config.toml", format!("{config}\n{map}"));
    let mut gdb = Session::start(&sandbox, &flags, &["--", &program]);
    assert_eq!(gdb.call("gdb_run", json!({})).says("// FAULT").data["frame"]["line"], line);
    gdb.end();
}

#[test]
fn a_silent_server_is_given_up_once() {
    require!("gdb", "gcc", "debuginfod-find");
    let (sandbox, silent) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (flags, program) = (using(&sandbox, silent.local_addr().unwrap().port(), 1), stripped(&sandbox));
    let session = sandbox.path("session");
    let ran = sandbox.run(&[
        "tool",
        "gdb_run",
        "{}",
        "--session-dir",
        &session,
        &flags[0],
        &flags[1],
        "--",
        &program,
    ]);
    ran.expect(0).says(&["SIGSEGV"]);
    assert_eq!(json!(events(&session)).to_string().matches("debuginfod gave up on").count(), 1);
}
