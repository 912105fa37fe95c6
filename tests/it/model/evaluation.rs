//! The evaluation script, on one case.

use std::process::Command;

use serde_json::{Value, json};

use crate::parts::require;
use crate::support::llama::{self, Llama};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{BINARY, Ran, Sandbox};

fn evaluate(sandbox: &Sandbox, results: &str, words: &[&str]) -> (Ran, Vec<Value>) {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/evaluation/evaluate.py"));
    command.env_clear().envs(sandbox.variables()).env("PYTHONDONTWRITEBYTECODE", "1");
    let ran = Ran::of(command.args([&sandbox.path(results), "--backtrail", BINARY]).args(words));
    let rows = std::fs::read_to_string(sandbox.path(results)).unwrap_or_default();
    (ran, rows.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn one_case_runs_on_a_real_model_whose_prompt_is_small_and_cached() {
    require!("gcc", "gdb", "python3");
    let Some(llama) = Llama::find() else { return };
    let sandbox = Sandbox::new();
    llama.install_in(&sandbox, "");
    let (_server, url) = llama::serve(&sandbox, "chat-server");
    // This leaves the system prompt and the tools in the cache, so that the server tells their size.
    sandbox.run(&["ask", "?", "--max-steps", "1", "--model-url", &url, "--", "/bin/true"]);
    let words =
        ["--arm", "full", "--case", "pager", "--max-steps", "1", "--max-tokens", "96", "--model-url", &url];
    let (ran, rows) = evaluate(&sandbox, "results", &words);
    ran.expect(0).says(&["| Tuning cases | Model with the harness |"]);
    let row = &rows[0];
    assert_eq!(
        (&row["conclusion"]["cause"]["file"], &row["findings"]),
        (&json!("pager.c"), &json!([1, 1])),
        "{row}"
    );
    let count = |request: usize, at: usize| row["usage"][request][at].as_u64().unwrap();
    assert!(count(1, 1) >= count(0, 0), "the server read part of the first prompt again: {row}");
    assert!((500..=1200).contains(&count(0, 1)), "{row}");
}

#[test]
fn grading_takes_one_line_for_each_place_and_a_run_resumes() {
    require!("gcc", "gdb", "python3");
    let sandbox = Sandbox::new();
    let reply = |message: Value| Step::status(200, json!({"choices": [{ "message": message }]}));
    let run = json!({"tool_calls": [{"id": "1", "function": {"name": "gdb_run", "arguments": "{}"}}]});
    let said = |fault: Value, cause: u32, fix: &str| {
        let conclusion = json!({"fault_line": fault, "why": "", "cause_line": cause, "fix": fix});
        vec![reply(run.clone()), reply(json!({"content": conclusion.to_string()}))]
    };
    let raw = |results: &str, steps: Vec<Step>| {
        let model = ScriptedModel::start(steps);
        let words = ["--arm", "raw", "--arm", "triage", "--case", "pager", "--max-steps", "1", "--model-url"];
        let (ran, rows) = evaluate(&sandbox, results, &[&words[..], &[&model.url()]].concat());
        ran.expect(0);
        (model, rows)
    };
    let grade = |fault, cause, fix| json!({"fault": fault, "cause": cause, "fix": fix});

    let (model, rows) = raw("right", said(json!(13), 8, "view->body = 22;"));
    assert!(model.prompt(1).contains("SIGFPE") && !model.prompt(1).contains("FAULT"));
    assert_eq!([&rows[0]["grade"], &rows[1]["grade"]], [&grade(true, true, true), &grade(true, true, false)]);
    let (_, wrong) = raw("wrong", said(json!([12, 13]), 13, "return 1;"));
    assert_eq!(wrong[0]["grade"], grade(false, false, false));

    sandbox.write("right", format!("{}\n{}\n{{\"arm\": \"fu", rows[0], rows[1]));
    let (model, again) = raw("right", Vec::new());
    assert!(model.requests().is_empty() && again == rows);
}

#[test]
fn a_failed_service_is_read_and_run_by_hand_before_the_model_is_asked() {
    require!("gcc", "python3", "systemd-nspawn", "ssh-keygen");
    let Some(root) = crate::support::machines::systemd_root() else { return };
    let conclusion =
        json!({"fault": "backupd.c:18", "cause": "backupd.c:10", "fix": "return days;", "why": "."});
    let model = ScriptedModel::start(vec![Step::say("."), Step::say(&conclusion.to_string())]);
    let (url, root) = (model.url(), root.display().to_string());
    let words = ["--arm", "full", "--case", "backupd", "--model-url", &url, "--systemd-root", &root];
    let (ran, rows) = evaluate(&Sandbox::new(), "results", &words);
    ran.expect(0);
    for fact in ["backupd.service", "last exit code 2", "backupd.c:10 in days_to_keep returned -7"] {
        assert!(model.prompt(0).contains(fact), "no {fact:?} in {}", model.prompt(0));
    }
    assert_eq!(rows[0]["grade"], json!({"fault": true, "cause": true, "fix": true}));
}
