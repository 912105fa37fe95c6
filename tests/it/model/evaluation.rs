//! The evaluation script, on one case of the test's own.

use std::process::Command;

use serde_json::{Value, json};

use super::harness::CRASH;
use crate::parts::require;
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{BINARY, Ran, Sandbox};

#[test]
fn each_arm_is_scored_its_fix_is_run_and_a_run_resumes() {
    require!("gcc", "gdb", "make", "python3");
    let sandbox = Sandbox::new();
    let fixes = json!([{"file": "app.c", "lines": [5], "function": "set_up", "first": 3, "last": 6}]);
    let bug = json!({"id": "app", "repository": "", "commit": "", "kind": "crash", "half": "seeded", "fixes": fixes});
    sandbox.write("seeded.jsonl", format!("{bug}\n"));
    let case = json!({"programs": {"O0": "src/app"}, "args": [], "cwd": "src", "source": "src"});
    sandbox.write("seeded/app/case.json", case.to_string());
    sandbox.write("seeded/app/src/app.c", CRASH);
    sandbox.write("seeded/app/src/Makefile", "app: app.c\n\tgcc -g app.c -o app\n");
    Ran::of(Command::new("make").args(["-C", &sandbox.path("seeded/app/src")])).expect(0);

    let reply = |message: Value| Step::status(200, json!({"choices": [{ "message": message }]}));
    let model = ScriptedModel::start(vec![
        Step::say(
            &json!({"how_to_fix": "", "wrong_code": "table = NULL;", "corrected_code": "table = &limit;"})
                .to_string(),
        ),
        Step::say("It is cleared."),
        reply(json!({"tool_calls": [{"id": "1", "function": {"name": "gdb_run", "arguments": "{}"}}]})),
        reply(json!({"content": "It reads NULL."})),
        reply(
            json!({"content": json!({"suspects": ["app.c:12", "app.c:5"], "fix": "int first = ;"}).to_string()}),
        ),
    ]);
    let evaluate = || {
        let mut command =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/evaluation/evaluate.py"));
        command.env_clear().envs(sandbox.variables()).env("PYTHONDONTWRITEBYTECODE", "1");
        command.args([
            &sandbox.path("results"),
            "--backtrail",
            BINARY,
            "--half",
            "seeded",
            "--cases",
            &sandbox.path(""),
        ]);
        Ran::of(command.args(["--model", "tiny-3B", "--model-url", &model.url()])).expect(0)
    };
    let first = evaluate().says(&[
        "| engine alone | 1 | 1 (100%) | 1 (100%) |",
        "| engine with model, tiny-3B | 1 | 1 (100%) | 0 (0%) | 1 (100%) | 0 (0%) |",
        "| model with raw gdb, tiny-3B | 1 | 0 (0%) | 1 (100%) |",
        "| model with raw gdb, tiny-3B | 1 | 1 (100%) | 1 (100%) | 0 (0%) | 0 (0%) |",
    ]);
    assert!(model.prompt(3).contains("SIGSEGV"));
    sandbox.write("results", std::fs::read_to_string(sandbox.path("results")).unwrap() + "{\"score\": {\"ar");
    assert_eq!((evaluate().stdout, model.requests().len()), (first.stdout, 5));
}
