//! What carries a model through a long or aimless turn: the notebook, budgets and waiting.

use serde_json::json;

use super::*;
use crate::agent::budget::Cut;
use crate::protocol::chat::Outcome;

fn note(kind: &str, text: &str) -> Step {
    Step::call("notebook", json!({"kind": kind, "text": text}))
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_calls_in_a_small_window_keep_the_question_the_notes_and_the_findings() {
    let finding = json!({"claim": "the tusk is 42 cm long", "evidence": ["linux_run_command"]});
    let mut steps = vec![
        run("expr 6 \\* 7"),
        Step::call("finding_record", finding),
        run("seq 1000 1120"),
        note("hypothesis", "it is on the ice"),
        Step::call("notebook", json!({"kind": "hypothesis", "note": "it is in the water"})),
        note("ruled_out", "it is on the ice"),
        Step::call("finding_record", json!({"claim": "it can fly", "evidence": ["wings"]})),
    ];
    steps.extend((2..=194).map(|step| run(&format!("seq {step}000 {step}120"))));
    steps.extend([Step::call("read_result", json!({"handle": 1, "line": 60})), Step::say("End.")]);
    let rig = Rig::with(steps, |settings, _| settings.model.max_steps = 300);
    assert_eq!(rig.ask("where is the walrus?").await.answer, "End.");

    let requests = rig.model.requests();
    assert!(requests.iter().all(|request| request.to_string().len() / 4 < 8192));
    let last = rig.model.prompt(201);
    for kept in [
        "where is the walrus?",
        "Finding: the tusk is 42 cm long",
        "Hypothesis: it is in the water",
        "Ruled out: it is on the ice",
        "194120",
    ] {
        assert!(last.contains(kept), "no {kept:?} in {last}");
    }
    assert!(!last.contains("Hypothesis: it is on the ice") && !last.contains("it can fly"), "{last}");
    assert!(last.contains("\n1060\n"), "a folded result is still within reach: {last}");
    let grows = |pair: &&[Value]| {
        pair[1]["messages"].as_array().unwrap().starts_with(pair[0]["messages"].as_array().unwrap())
    };
    assert!(requests.windows(2).filter(grows).count() > 170, "folding, which costs the cache, is rare");
    rig.assert_valid_history();
}

#[tokio::test(flavor = "multi_thread")]
async fn each_budget_ends_the_turn_with_what_is_known() {
    let echo = |word| ("linux_run_command", json!({"command": format!("echo {word} | tr a-z A-Z")}));
    let steps = || vec![Step::calls(&[echo("one"), echo("two"), echo("three")]), Step::say("So far.")];
    let calls = Rig::with(steps(), |settings, _| settings.model.max_calls = 2);
    let tokens = Rig::with(steps(), |settings, _| settings.model.turn_tokens = Some(100));
    for (rig, cut, known) in [(calls, Cut::Calls, "TWO"), (tokens, Cut::Tokens, "THREE")] {
        let report = rig.ask("?").await;
        assert_eq!((report.cut, report.outcome), (Some(cut), Outcome::OutOfSteps));
        assert!(report.answer.starts_with("So far.") && report.answer.contains(known), "{report:?}");
        assert_eq!(rig.model.requests()[1]["tool_choice"], "none");
        rig.assert_valid_history();
    }

    let steps = vec![note("finding", "the pump is dry"), Step::say("Noted."), Step::stall("")];
    let time = Rig::with(steps, |settings, _| settings.model.turn_seconds = Some(3));
    time.ask("?").await;
    let report = time.ask("and?").await;
    assert!(report.answer.contains("the pump is dry") && report.detail.unwrap().contains("turn_seconds"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wait_for_a_log_line_or_a_jobs_end_is_one_call() {
    let folder = tempfile::tempdir().unwrap();
    let [log, gate] = ["log", "gate"].map(|name| folder.path().join(name).display().to_string());
    let rig = Rig::new(vec![
        Step::call("wait_for", json!({"path": log, "pattern": "ready on [0-9]+"})),
        Step::call("wait_for", json!({"path": log, "pattern": "ready", "new": true, "timeout": 0.3})),
        Step::say("Up."),
    ]);
    rig.agent.ask("wait until it is ready");
    rig.wait_for("the wait", |state| state.transcript.running_call().is_some());
    std::fs::write(&log, "starting\nready on 8080\n").unwrap();
    assert_eq!(rig.idle().await.answer, "Up.");
    assert!(rig.model.prompt(1).ends_with("It came: ready on 8080"));
    assert!(rig.model.prompt(2).ends_with("It has not happened within 0.3 s."));

    let command = format!("until [ -e {gate} ]; do sleep 0.1; done; echo over; exit 3");
    let job =
        rig.registry.call("linux_run_in_background", json!({ "command": command }), &rig.bus.scope()).await;
    let job = &job.data["job"];
    let steps =
        [json!({ "job": job }), json!({"job": job, "pattern": "never"})].map(|it| Step::call("wait_for", it));
    let rig = Rig::new(steps.into_iter().chain([Step::say("Over.")]).collect());
    rig.agent.ask("?");
    rig.wait_for("the wait", |state| state.transcript.running_call().is_some());
    std::fs::write(&gate, "").unwrap();
    rig.idle().await;
    assert!(rig.model.prompt(1).contains("exit 3") && rig.model.prompt(1).ends_with("\nover"));
    assert!(rig.model.prompt(2).contains("No such line came"));
}

#[tokio::test(flavor = "multi_thread")]
async fn waiting_on_is_no_loop() {
    let folder = tempfile::tempdir().unwrap();
    let wait = json!({"path": folder.path().join("log"), "pattern": "ready", "timeout": 0.01});
    let waits = (0..4).map(|_| Step::call("wait_for", wait.clone()));
    let report = Rig::new(waits.chain([Step::say("Not yet.")]).collect()).ask("?").await;
    assert_eq!((report.cut, report.tool_calls.len()), (None, 4));
}
