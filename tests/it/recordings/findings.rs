use serde_json::json;

use super::{CLAIM, QUESTION, ask, investigation, of_type};
use crate::parts::require;
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Sandbox, events};

#[test]
fn a_finding_is_reported_reproduced_and_after_the_fix_refuted() {
    require!("gdb", "tmux", "cc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("shelf.c", &[]);
    let dir = ask(&sandbox, "run", investigation(), &[&program]);

    let findings = of_type(&dir, "finding");
    let cited = &findings.last().unwrap()["evidence"][0];
    let result = events(&dir).into_iter().find(|event| event["seq"] == cited["seq"]).unwrap();
    assert_eq!(result["data"]["value"].as_str().map(|value| value.ends_with("0x0")), Some(true), "{result}");
    let summary = std::fs::read_to_string(format!("{dir}/summary.md")).unwrap();
    for part in [QUESTION, CLAIM, "returns NULL for id 3", "Time to first answer"] {
        assert!(summary.contains(part), "no {part:?} in {summary}");
    }
    let page = sandbox.run(&["sessions", "export", &dir, "--format", "html"]).expect(0);
    page.says(&[
        &format!("href=\"#e{}\"", cited["seq"]),
        &format!("id=\"e{}\"", cited["seq"]),
        "total += item-&gt;price",
    ]);
    sandbox.run(&["sessions", "search", "NULL", "crash"]).expect(0).says(&[CLAIM]);
    assert_eq!(sandbox.run(&["sessions", "search", "deadlock", "--json"]).json(), json!([]));
    assert_eq!(sandbox.tool("list_sessions", json!({}), &[]).json()["sessions"][0]["outcome"], CLAIM);
    assert_eq!(
        sandbox.tool("open_session", json!({"dir": "last"}), &[]).json()["findings"][findings.len() - 1]["claim"],
        CLAIM
    );

    sandbox.run(&["verify", &dir]).expect(2).says(&[&program, "gdb_print", "nothing was done"]);
    assert_eq!(
        sandbox.run(&["verify", &dir, "--yes", "--json"]).expect(0).json()["reproduced"],
        findings.len()
    );
    sandbox.compile("shelf.c", &["-DFIXED"]);
    sandbox.run(&["verify", &dir, "--yes"]).expect(1).says(&["refuted", "exited"]);
    sandbox.run(&["verify", &dir, "--yes", "--", "./missing"]).expect(2).says(&["not checkable"]);
}

#[test]
fn a_finding_without_evidence_is_refused() {
    let sandbox = Sandbox::new();
    for evidence in [json!([]), json!([999]), json!([1]), json!(["the moon is cheese"])] {
        let arguments = json!({"claim": "the moon is cheese", "evidence": evidence});
        sandbox.tool("finding_record", arguments, &[]).expect(1).says(&["Refused"]);
    }
}

#[test]
fn a_foreign_check_runs_only_with_consent_and_through_the_gate() {
    let sandbox = Sandbox::new();
    let touched = sandbox.path("touched");
    let step = json!({"tool": "linux_write_file", "arguments": {"path": touched, "content": "x"}, "expect": "touched"});
    let finding = json!({"seq": 1, "t": 0, "type": "finding", "claim": "c", "evidence": [], "check": [step]});
    sandbox.write("foreign/events.jsonl", format!("{finding}\n"));
    let mut with_variables = sandbox.command(&["verify", "foreign"]);
    with_variables.env("BACKTRAIL_YES", "1").env("BACKTRAIL_APPROVE", "all");
    crate::support::run::Ran::of(&mut with_variables)
        .expect(2)
        .says(&["linux_write_file", "nothing was done"]);
    sandbox.run(&["verify", "foreign", "--yes"]).expect(2).says(&["not checkable", "Denied"]);
    assert!(!std::path::Path::new(&touched).exists());
    sandbox.run(&["analyze", "foreign"]).expect(0).says(&["cites no evidence"]);
}

#[test]
fn two_runs_compare_equal_whatever_their_addresses() {
    require!("gdb", "tmux", "cc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("shelf.c", &[]);
    let run = |name: &str, args: &[&str]| {
        let script = [
            "set disable-randomization off",
            "break add",
            "run",
            "/gdb_print {\"expr\": \"item\"}",
            "watch total",
            "continue",
            "continue",
        ];
        let typed = script
            .map(|line| if line.starts_with('/') { format!("{line}\n") } else { format!("> {line}\n") });
        let input = std::fs::File::open(sandbox.write("script", typed.concat())).unwrap();
        let mut repl = sandbox.command(&[&["repl", "--session-dir", name, "--", &program], args].concat());
        crate::support::run::Ran::of(repl.stdin(input)).expect(0);
    };
    run("a", &[]);
    run("b", &[]);
    run("c", &["skip"]);
    let same = sandbox.run(&["compare", "a", "b", "--json"]).expect(0).json();
    assert!(same["a"]["facts"].as_u64().unwrap() >= 5, "{same}");
    sandbox.run(&["compare", "a", "c"]).expect(1).says(&["value: total", "10", "20"]);
    let about_add = sandbox.tool("compare_sessions", json!({"a": "a", "b": "c", "symbols": ["add"]}), &[]);
    assert_eq!(about_add.json()["equal"], true);
}

#[test]
fn resume_goes_on_with_the_conversation_in_the_same_recording() {
    require!("gdb", "tmux", "cc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("shelf.c", &[]);
    let dir = ask(&sandbox, "run", vec![Step::say("The shelf is short.")], &[&program]);
    let model = ScriptedModel::start(vec![Step::call("gdb_backtrace", json!({})), Step::say("By one.")]);
    sandbox.run(&["resume", &dir, "by how much?", "--model-url", &model.url()]).expect(0).says(&["By one."]);
    let prompt = model.prompt(0);
    assert!(prompt.contains(QUESTION) && prompt.contains("The shelf is short."), "{prompt}");
    assert!(events(&dir).iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert_eq!(sandbox.run(&["analyze", &dir, "--json"]).json()["turns"][1]["answer"], "By one.");

    std::fs::rename(&dir, sandbox.path("received")).unwrap();
    sandbox.run(&["resume", "received", "more?"]).expect(2).says(&["made elsewhere", &program]);
}

#[test]
fn numbers_that_only_look_like_addresses_are_compared() {
    require!("gdb", "tmux", "cc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("shelf.c", &[]);
    for (dir, value) in [("a", "0xdeadbeefcafe0001"), ("b", "0x1122334455667788")] {
        let script = format!("> set $id = (void *) {value}\n/gdb_print {{\"expr\": \"$id\"}}\n");
        let input = std::fs::File::open(sandbox.write("script", script)).unwrap();
        let mut repl = sandbox.command(&["repl", "--session-dir", dir, "--", &program]);
        crate::support::run::Ran::of(repl.stdin(input)).expect(0);
    }
    sandbox.run(&["compare", "a", "b"]).expect(1).says(&["0xdeadbeefcafe0001", "0x1122334455667788"]);
}
