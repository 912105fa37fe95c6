use std::net::TcpStream;

use serde_json::{Value, json};

use crate::parts::{eventually, require};
use crate::support::llama::{self, CHAT_MODEL, Llama};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Owned, Sandbox, events};
use crate::support::sshd::Sshd;
use crate::support::terminal::Terminal;

fn first(session: &str, kind: &str) -> Option<Value> {
    events(session).into_iter().find(|event| event["type"] == kind)
}

#[test]
fn a_real_model_is_asked_about_a_crash_behind_a_real_sshd() {
    require!("gcc", "gdb", "tmux", "sshd");
    let Some(llama) = Llama::find() else { return };
    let (sandbox, server) = (Sandbox::new(), Sshd::start());
    llama.install_in(&sandbox, "max_steps = 3");
    let (program, flags) = (sandbox.compile("faults/null_field.c", &[]), server.flags());
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let ran = sandbox
        .run(&[&["ask", "why does it crash?", "--json"], &flags[..], &["--", &program]].concat())
        .expect(0);

    let report = ran.json();
    let session = report["session"].as_str().unwrap();
    assert!(!report["answer"].as_str().unwrap().is_empty());
    let asked = first(session, "chat.message").unwrap()["message"]["content"].to_string();
    assert!(asked.contains("SIGSEGV") && asked.contains("null_field.c:"), "{asked}");
    assert!(first(session, "gdb.loaded").unwrap()["target"].as_str().unwrap().contains("127.0.0.1"));
    let (model, usage) = (first(session, "run.model").unwrap(), first(session, "chat.usage").unwrap());
    assert_eq!((&model["name"], &model["window"]), (&json!(CHAT_MODEL), &json!(8192)));
    assert!((400..2000).contains(&usage["prompt"].as_u64().unwrap()), "{usage}");
    let last = events(session).into_iter().rfind(|event| event["type"] == "chat.usage").unwrap();
    // The steps are taken out before the answer, so its prompt is the facts and a short new request.
    let [cached, prompt] = ["cached", "prompt"].map(|key| last[key].as_u64().unwrap());
    assert!(cached * 3 > prompt * 2, "the server read the facts again: {last}");
}

#[test]
fn the_managed_server_is_private_and_ends_when_backtrail_is_killed() {
    let Some(llama) = Llama::find() else { return };
    let sandbox = Sandbox::new();
    llama.install_in(&sandbox, "");
    let session = sandbox.path("session");
    let mut repl = sandbox.command(&["repl", "--no-tools", "--session-dir", &session]);
    let mut repl =
        Owned(repl.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap());
    std::io::Write::write_all(repl.0.stdin.as_mut().unwrap(), b"hello\n").unwrap();
    let url = eventually("the server", || Some(first(&session, "run.model")?["url"].as_str()?.to_owned()));
    sandbox.run(&["ask", "hello", "--model-url", &url]).expect(2).says(&["401"]);

    let address = url.strip_prefix("http://127.0.0.1:").unwrap().replace("/v1", "").parse::<u16>().unwrap();
    assert!(TcpStream::connect(("127.0.0.1", address)).is_ok());
    drop(repl);
    eventually("the server's end", || TcpStream::connect(("127.0.0.1", address)).err());
}

#[test]
fn the_chat_script_serves_a_model_that_is_discovered_and_whose_overflow_is_survived() {
    let Some(llama) = Llama::find() else { return };
    let sandbox = Sandbox::new();
    llama.install_in(&sandbox, "window = 512");
    let (_server, url) = llama::serve(&sandbox, "chat-server");
    // Each digit is a token of its own, so the estimate is far too low and the server refuses.
    let mut ask = sandbox.command(&["ask", "--no-tools", &format!("{} What is this?", "7".repeat(800))]);
    ask.env("BACKTRAIL_DISCOVER", url.rsplit(':').next().unwrap().replace("/v1", ""));
    crate::support::run::Ran::of(&mut ask).expect(0).says(&[&url, "shortened to fit"]);
}

#[test]
fn with_no_model_the_facts_and_the_remedy_are_shown() {
    require!("gcc", "gdb", "tmux");
    let sandbox = Sandbox::new();
    let crash = sandbox.compile("faults/null_field.c", &[]);
    sandbox.run(&["ask", "why?", "--", &crash]).expect(2).says(&[
        "SIGSEGV",
        "null_field.c:",
        "--model-url",
        "--yes",
        "2.7 GB",
    ]);
}

#[test]
fn the_agent_yields_to_a_step_and_is_told_of_it() {
    require!("gcc", "gdb", "tmux");
    let sandbox = Sandbox::new();
    let (held, release) = Step::call("gdb_continue", json!({})).held();
    let model = ScriptedModel::start(vec![held, Step::say("You stepped.")]);
    let (program, session) = (sandbox.compile("gdb/walk.c", &[]), sandbox.path("session"));
    let stops = || events(&session).iter().filter(|event| event["type"] == "gdb.stopped").count();
    let ide = Terminal::start(
        &sandbox,
        &["--model-url", &model.url(), "--session-dir", &session, "--", &program],
        (160, 50),
    );
    ide.wait_for("▶");
    ide.keys("C-g i");
    ide.enter("go on");
    model.prompt(0);
    ide.keys("F10");
    eventually("the step", || (stops() == 2).then_some(()));
    drop(release);
    let prompt = model.prompt(1);
    assert!(prompt.contains("Not run: the user has moved") && prompt.contains("next"), "{prompt}");
    ide.wait_for("You stepped.");
    assert_eq!(stops(), 2);
}
