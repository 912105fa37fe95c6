//! What the agent and clients may do, and what stays out of recordings and prompts.

use std::path::Path;

use serde_json::{Value, json};

use crate::parts::require;
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Ran, Sandbox, events};
use crate::support::terminal::Terminal;

fn shell(command: &str) -> Step {
    Step::call("linux_run_command", json!({ "command": command }))
}

fn ask(sandbox: &Sandbox, model: &ScriptedModel, question: &str, more: &[&str]) -> Ran {
    let (url, dir) = (model.url(), sandbox.path("recording"));
    sandbox
        .run(&[&["ask", question, "--json", "--model-url", &url, "--session-dir", &dir], more].concat())
        .expect(0)
}

fn decisions(sandbox: &Sandbox) -> Vec<Value> {
    events(&sandbox.path("recording")).into_iter().filter(|event| event["type"] == "tool.decided").collect()
}

#[test]
fn a_write_follows_the_policy_and_each_decision_is_recorded() {
    for (flags, allowed, told) in [
        (&[][..], false, "--approve all"),
        (&["--approve", "read-only"], false, "read-only"),
        (&["--approve", "all"], true, ""),
    ] {
        let sandbox = Sandbox::new();
        let model = ScriptedModel::start(vec![shell("touch made"), Step::say("Done.")]);
        let answer = ask(&sandbox, &model, "go", flags).json();
        assert_eq!(answer["tool_calls"][0]["ok"], allowed);
        assert_eq!(Path::new(&sandbox.path("made")).exists(), allowed);
        assert!(model.prompt(1).contains(told));
        let [decision] = &decisions(&sandbox)[..] else { panic!("not one decision") };
        assert_eq!((&decision["allowed"], &decision["actor"]), (&json!(allowed), &json!("agent")));
        assert!(decision["action"].as_str().unwrap().contains("touch made"));
    }
}

#[test]
fn a_manifest_grants_what_it_names_until_its_budget_ends() {
    let sandbox = Sandbox::new();
    let manifest = "\u{feff}[[grant]]\r\ntool = 'linux_run_*'\r\ncommands = ['touch *']\r\npurpose = 'marks'\r\nbudget = 2\r\n";
    let manifest = sandbox.write("manifest.toml", manifest);
    let commands = ["touch a", "touch b; touch c", "mkdir d", "touch e", "touch f"];
    let model = ScriptedModel::start(commands.map(shell).into_iter().chain([Step::say("Done.")]).collect());
    ask(&sandbox, &model, "go", &["--manifest", &manifest]);
    let made = ["a", "b", "c", "d", "e", "f"].map(|name| Path::new(&sandbox.path(name)).exists());
    assert_eq!(made, [true, false, false, false, true, false]);
    assert_eq!(decisions(&sandbox)[0]["reason"], "the manifest grants it: marks");
    assert!(model.prompt(5).contains("budget of 2"));
}

#[test]
fn a_manifest_limits_file_writes_to_its_paths() {
    let sandbox = Sandbox::new();
    sandbox.write("out/keep", "");
    let grant = format!("[[grant]]\ntool = '*'\npaths = ['{}']\npurpose = 'output'\n", sandbox.path("out"));
    let manifest = sandbox.write("manifest.toml", grant);
    let call = |tool, arguments| sandbox.tool(tool, arguments, &["--manifest", &manifest]);
    call("linux_write_file", json!({"path": sandbox.path("out/new"), "content": "x"})).expect(0);
    for path in ["elsewhere", "out/../elsewhere"] {
        call("linux_write_file", json!({"path": sandbox.path(path), "content": "x"}))
            .expect(1)
            .says(&["Denied"]);
    }
    call("linux_move", json!({"src": manifest, "dst": sandbox.path("out/moved")}))
        .expect(1)
        .says(&["Denied"]);
    call("linux_run_command", json!({"command": "touch elsewhere"})).expect(1).says(&["does not cover"]);
    let profiled = json!({"command": "touch elsewhere", "output": sandbox.path("out/perf.data")});
    call("perf_record", profiled).expect(1).says(&["does not cover"]);
    std::os::unix::fs::symlink(sandbox.dir(), sandbox.path("out/link")).unwrap();
    call("export_hits", json!({"out": "~/out/link/elsewhere"})).expect(1).says(&["does not cover", "really"]);
    assert!(!Path::new(&sandbox.path("elsewhere")).exists());
}

#[test]
fn a_granted_command_gets_neither_root_nor_a_file_to_write() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.write("m.toml", "[[grant]]\ntool = '*'\ncommands = ['true']\npurpose = 'x'\n");
    for (tool, arguments) in [
        ("linux_run_command", json!({"command": "true", "sudo": true})),
        ("linux_run_in_background", json!({"command": "true", "log_path": "~/notes"})),
        ("perf_record", json!({"command": "true", "output": "~/notes"})),
    ] {
        sandbox.tool(tool, arguments, &["--manifest", &manifest]).expect(1).says(&["does not cover"]);
    }
}

#[test]
fn a_mistake_in_a_manifest_stops_the_run_with_its_line() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.write("m.toml", "[[grant]]\npurpose = 'x'\ntool = 'linux_run_comand'\n");
    let ran = sandbox.tool("linux_run_command", json!({"command": "true"}), &["--manifest", &manifest]);
    ran.expect(2).says(&["m.toml:3", "Did you mean `linux_run_command`?"]);
}

#[test]
fn a_reboot_needs_a_person_whatever_the_policy() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.write("m.toml", "[[grant]]\ntool = '*'\npurpose = 'anything'\n");
    // No such program exists, so a gate that failed would do no harm.
    let command = json!({"command": format!("touch ran; {}", sandbox.path("reboot"))});
    let ran = sandbox.tool("linux_run_command", command, &["--approve", "all", "--manifest", &manifest]);
    ran.expect(1).says(&["a person must approve"]);
    assert!(!Path::new(&sandbox.path("ran")).exists());
}

#[test]
fn a_private_key_asks_first_and_is_masked_even_when_allowed() {
    let body = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ";
    for (flags, allowed) in [(&[][..], false), (&["--approve", "all"], true)] {
        let sandbox = Sandbox::new();
        let key = format!("-----BEGIN OPENSSH PRIVATE KEY-----\n{body}\n-----END OPENSSH PRIVATE KEY-----\n");
        let read = Step::call("linux_read_file", json!({"path": sandbox.write(".ssh/id_ed25519", key)}));
        let model = ScriptedModel::start(vec![read, shell("cat .ssh/id_ed25519"), Step::say("Done.")]);
        assert_eq!(ask(&sandbox, &model, "go", flags).json()["tool_calls"][0]["ok"], allowed);
        assert!(!model.prompt(2).contains(body));
        assert!(!json!(events(&sandbox.path("recording"))).to_string().contains(body));
    }
}

#[test]
fn typed_passwords_and_the_api_key_reach_neither_the_prompt_nor_the_recording() {
    let sandbox = Sandbox::new();
    let key = "sk-test-0123456789abcdef";
    sandbox.write(".config/backtrail/config.toml", format!("[model]\napi_key = '{key}'\n"));
    let model = ScriptedModel::start(vec![shell("cat .config/backtrail/config.toml"), Step::say("Done.")]);
    ask(&sandbox, &model, "log in as pi with password hunter2, please", &["--approve", "all"]);
    assert!(model.keys().contains(&format!("Bearer {key}")));
    assert!(model.prompt(1).contains("with password @secret") && model.prompt(1).contains("[secret]"));
    let all = format!("{}{}", json!(model.requests()), json!(events(&sandbox.path("recording"))));
    assert!(!all.contains("hunter2") && !all.contains(key));
}

#[test]
fn the_ide_shows_the_exact_write_and_takes_each_kind_of_answer() {
    require!("tmux");
    let sandbox = Sandbox::new();
    let notes = sandbox.write("notes", "old line\n");
    let model = ScriptedModel::start(vec![
        Step::call("linux_write_file", json!({"path": notes, "content": "new line\n"})),
        shell("touch once"),
        shell("touch always"),
        shell("touch unasked"),
        Step::say("All done."),
    ]);
    let ide = Terminal::start(&sandbox, &["go on", "--model-url", &model.url()], (100, 30));
    ide.wait_for("-old line").wait_for("+new line").answer('r').wait_for("Why not?").enter("keep my notes");
    ide.wait_for("Allow linux_run_command?").wait_for("touch once").answer('y');
    ide.wait_for("touch always").wait_for("Allow linux_run_command?").answer('a');
    ide.wait_for("All done.").quit();
    assert!(model.prompt(1).contains("the user said: keep my notes"));
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "old line\n");
    assert!(["once", "always", "unasked"].iter().all(|name| Path::new(&sandbox.path(name)).exists()));
}

#[test]
fn ask_puts_a_write_to_the_person_on_its_terminal() {
    require!("tmux");
    let sandbox = Sandbox::new();
    let model =
        ScriptedModel::start(vec![shell("touch refused"), shell("mkdir made"), Step::say("All done.")]);
    let terminal = Terminal::start(&sandbox, &["ask", "go on", "--model-url", &model.url()], (120, 30));
    terminal.wait_for("[n] deny").keys("n");
    terminal.wait_until("a second prompt", |screen| screen.matches("[n] deny").count() == 2);
    terminal.keys("y").wait_for("All done.");
    assert_eq!(terminal.wait_for_exit(), 0);
    assert_eq!(["refused", "made"].map(|name| Path::new(&sandbox.path(name)).exists()), [false, true]);
}
