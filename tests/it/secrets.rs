//! The program's own secrets reach the program, and nothing else.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::parts::{eventually, require};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Owned, Ran, Sandbox};
use crate::support::sshd::Sshd;

const TOKEN: &str = "ghp_Zq7Rk2Wm9Xv4Tb6Yn1Lc8Hd3";
const PASSWORD: &str = "hunter22";
const ARGS: [&str; 2] = ["--password=x", "postgres://u:pw@db"];

/// The program crashes only if it gets all four unchanged.
fn build(sandbox: &Sandbox) -> String {
    let sum =
        |text: &str| text.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    let expected = [TOKEN, PASSWORD, ARGS[0], ARGS[1]].map(sum).into_iter().fold(0, u32::wrapping_add);
    sandbox.compile("login.c", &[&format!("-DEXPECTED={expected}u")])
}

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let pieces = (0..=TOKEN.len() - 8).map(|at| &TOKEN[at..at + 8]);
    for secret in pieces.chain([PASSWORD, "password=x", ":pw@"]) {
        let around = |at: usize| &text[text.floor_char_boundary(at.saturating_sub(200))..at + secret.len()];
        assert_eq!(text.find(secret).map(around), None, "in {what}");
    }
}

fn assert_files_clean(dir: &str) {
    let files = glob::glob(&format!("{dir}/**/*")).unwrap().flatten().filter(|path| path.is_file());
    let files = Vec::from_iter(files);
    assert!(files.len() >= 3, "{files:?}");
    for path in files {
        assert_clean(&path.display().to_string(), &String::from_utf8_lossy(&std::fs::read(&path).unwrap()));
    }
}

/// The target has `APP_TOKEN` among its own variables.
fn ask_verify_and_resume(flags: &[String], is_local: bool) {
    let sandbox = Sandbox::new();
    let program = build(&sandbox);
    let run = |args: &[&str]| {
        let mut command = sandbox.command(&args[..1]);
        Ran::of(command.args(flags).args(&args[1..]).envs(is_local.then_some(("APP_TOKEN", TOKEN))))
    };
    let print = |expr: &str| ("gdb_print", json!({ "expr": expr }));
    let reads = ["token", "clipped", "padded", "given", "*argv@3", "argv[1] + 11", "x"].map(print);
    let flood = json!({"command": "yes \"a $APP_TOKEN\" | head -n 20000"});
    let model = ScriptedModel::start(vec![
        Step::calls(&reads),
        Step::calls(&[("linux_run_command", flood), ("gdb_send_command", json!({"command": "x/4gx token"}))]),
        Step::say("It reads through a null pointer."),
    ]);
    let (url, given) = (model.url(), format!("DB_PASSWORD={PASSWORD}"));
    let ask = ["ask", "why does it crash?", "--model-url", &url, "--approve", "all", "--session-dir", "run"];
    run(&[&ask[..], &["--env", &given, "--", &program], &ARGS].concat()).expect(0);

    let prompt = model.prompt(2);
    for part in ["SIGSEGV", "--password=[secret]", "postgres://u:[secret]@db", "token = \"[secret]", "x = 3"]
    {
        assert!(prompt.contains(part), "no {part} in {prompt}");
    }
    assert!(!prompt.contains("\"x\"") && !prompt.contains("5f706867"), "{prompt}");
    assert_clean("the requests", &json!(model.requests()).to_string());
    for format in ["markdown", "html", "asciicast"] {
        assert_clean(format, &run(&["sessions", "export", "run", "-f", format]).expect(0).stdout);
    }
    run(&["sessions", "pack", "run"]).expect(0);
    let (pack, mut packed) = (std::fs::File::open(sandbox.path("run.backtrail")).unwrap(), Vec::new());
    flate2::read::GzDecoder::new(pack).read_to_end(&mut packed).unwrap();
    assert_clean("the pack", &String::from_utf8_lossy(&packed));

    run(&["verify", "run", "--yes"]).expect(0).says(&["1 reproduced"]);
    run(&["verify", "run.backtrail", "--yes"]).expect(2).says(&["not checkable", "[secret]", "after --"]);
    let by_hand = ["verify", "run.backtrail", "--yes", "--env", &given, "--", &program];
    run(&[&by_hand[..], &ARGS].concat()).expect(0).says(&["1 reproduced"]);

    let again = [json!(["--password=[secret]", "postgres://u:[secret]@db"]), json!(["[secret]", "b"])];
    let again = again.map(|args| ("ab_test", json!({"hypothesis": "the login", "args": args})));
    let again = [&again[..], &[("gdb_send_command", json!({"command": "run --password=[secret]"}))]].concat();
    let model = ScriptedModel::start(vec![Step::calls(&again), Step::say("Still.")]);
    run(&["resume", "run", "why does it still crash?", "--approve", "all", "--model-url", &model.url()])
        .expect(0);
    let request = &model.requests()[1];
    let [.., restored, moved, in_a_command] = &request["messages"].as_array().unwrap()[..] else {
        panic!("{request}")
    };
    assert!(restored.to_string().matches("SIGSEGV").count() >= 2, "{restored}");
    for refused in [moved, in_a_command] {
        assert!(refused.to_string().contains("has a mask in place of a value"), "{refused}");
    }
    assert_clean("the resumed requests", &json!(model.requests()).to_string());
    assert_files_clean(&sandbox.path("run"));

    let private = || glob::glob(&sandbox.path(".local/share/backtrail/*/*.secrets")).unwrap().count();
    let before = private();
    run(&["sessions", "delete", "run"]).expect(0);
    assert_eq!(private(), before - 1);
}

#[test]
fn secrets_stay_out_and_the_run_repeats_here() {
    require!("gdb", "tmux", "cc");
    ask_verify_and_resume(&[], true);
}

#[test]
fn secrets_stay_out_and_the_run_repeats_over_ssh() {
    require!("gdb", "tmux", "cc", "sshd");
    let sshd = Sshd::with_config(&format!("SetEnv APP_TOKEN={TOKEN}"));
    ask_verify_and_resume(&sshd.flags(), false);
}

#[test]
fn an_mcp_client_gets_none_unless_they_are_to_be_shown() {
    require!("gdb", "tmux", "cc");
    let sandbox = Sandbox::new();
    let program = build(&sandbox);
    let hello = json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let call = |id, name, arguments| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}});
    let served = |flags: &[&str]| {
        let mut command = sandbox.command(&[&["mcp"], flags, &["--", &program], &ARGS].concat());
        command.envs([("APP_TOKEN", TOKEN), ("DB_PASSWORD", PASSWORD)]);
        let mut server = Owned(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let (mut input, mut seen) = (server.0.stdin.take().unwrap(), String::new());
        let mut output = BufReader::new(server.0.stdout.take().unwrap());
        for message in [
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            call(1, "gdb_run", json!({})),
            call(2, "gdb_print", json!({"expr": "token"})),
        ] {
            writeln!(input, "{message}").unwrap();
            if message.get("id").is_some() {
                output.read_line(&mut seen).unwrap();
            }
        }
        drop(input);
        eventually("the server's end", || server.0.try_wait().unwrap());
        seen
    };
    let seen = served(&[]);
    assert!(seen.contains("SIGSEGV") && seen.contains("as debian with [secret]"), "{seen}");
    assert_clean("the replies", &seen);
    assert!(served(&["--show-secrets"]).contains(TOKEN));
}

#[test]
fn those_of_an_attached_process_and_of_its_core_are_masked_too() {
    require!("gdb", "tmux", "cc");
    let sandbox = Sandbox::new();
    let program = build(&sandbox);
    let mut command = Command::new(&program);
    command.args(ARGS).arg("wait").envs([("APP_TOKEN", TOKEN), ("DB_PASSWORD", PASSWORD)]);
    let printed = sandbox.path("printed");
    let process = Owned(command.stdout(std::fs::File::create(&printed).unwrap()).spawn().unwrap());
    eventually("its output", || std::fs::read_to_string(&printed).unwrap().contains(TOKEN).then_some(()));
    let (pid, core) = (process.0.id().to_string(), sandbox.path("core"));
    Ran::of(Command::new("gdb").args(["-batch", "-nx", "-p", &pid, "-ex", &format!("gcore {core}")]))
        .expect(0);
    assert!(Path::new(&core).exists());
    for (dir, subject) in [("attached", &["--pid", &pid][..]), ("dead", &["--core", &core, "--", &program])] {
        let flags = [&["--approve", "all", "--session-dir", dir], subject].concat();
        let ran = sandbox.tool("gdb_send_command", json!({"command": "backtrace full"}), &flags).expect(0);
        assert_clean(dir, &ran.says(&["[secret]"]).stdout);
        assert_files_clean(&sandbox.path(dir));
    }
}
