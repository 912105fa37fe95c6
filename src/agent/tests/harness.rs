//! The loop: calls, repairs, budgets, interrupts and the user's hand.

use serde_json::json;

use super::*;
use crate::protocol::chat::Outcome;
use crate::state::transcript::Content;

#[tokio::test(flavor = "multi_thread")]
async fn calls_run_in_order_and_the_prompt_only_grows() {
    let echo = |word| ("linux_run_command", json!({"command": format!("echo {word} | tr a-z A-Z")}));
    let rig = Rig::new(vec![
        Step::calls(&[echo("one"), echo("two")]),
        Step::think("so", "Done."),
        run("true"),
        Step::say("Yes."),
    ]);
    let report = rig.ask("first?").await;
    assert_eq!(
        (report.answer.as_str(), report.outcome, report.tool_calls.len()),
        ("Done.", Outcome::Answered, 2)
    );
    assert!(rig.model.prompt(1).find("ONE").unwrap() < rig.model.prompt(1).find("TWO").unwrap());
    assert_eq!(rig.ask("second?").await.answer, "Yes.");
    for later in 1..4 {
        assert!(rig.messages(later).starts_with(&rig.messages(later - 1)));
        assert_eq!(rig.model.requests()[later]["tools"], rig.model.requests()[0]["tools"]);
    }
    rig.assert_valid_history();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_call_goes_back_with_how_to_mend_it() {
    let bad = [
        ("linux_read_file", json!("{\"path\": ")),
        ("linux_read_a_big_file", json!({})),
        ("linux_grep", json!({})),
    ];
    let rig = Rig::new(vec![Step::calls(&bad), Step::say("Sorry.")]);
    assert!(rig.ask("?").await.tool_calls.iter().all(|call| !call.ok));
    for advice in ["again as linux_read_file(path", "Did you mean `linux_read_file`?", "`pattern` is missing"]
    {
        assert!(rig.model.prompt(1).contains(advice), "{}", rig.model.prompt(1));
    }
    rig.assert_valid_history();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_near_miss_is_mended_also_when_it_leaks_and_the_model_is_told() {
    let rig = Rig::new(vec![
        Step::call("linux_wich", json!({"program": "sh"})),
        Step::say(r#"{"name": "run_command", "arguments": {"cmd": ["expr 6 + 7"]}}"#),
        Step::say("13."),
    ]);
    let calls = rig.ask("?").await.tool_calls;
    assert_eq!(
        Vec::from_iter(calls.iter().map(|it| (&*it.name, it.ok))),
        [("linux_which", true), ("linux_run_command", true)]
    );
    assert!(rig.model.prompt(1).ends_with(r#"(Taken as linux_which {"binary":"sh"}.)"#));
    rig.assert_valid_history();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_that_was_not_offered_is_described_and_can_be_called_three_ways() {
    let rig = Rig::new(vec![
        Step::call("list_tools", json!({"group": "linux"})),
        Step::call("call_tool", json!({"name": "linux_which", "arguments": {"binary": "sh"}})),
        Step::call("linux_which", json!({"binary": "ls"})),
        Step::say(r#"<tool_call>{"name": "linux_which", "arguments": {"binary": "cat"}}</tool_call>"#),
        Step::say("Found."),
    ]);
    let report = rig.ask("?").await;
    assert!(!rig.model.requests()[0].to_string().contains("linux_which"));
    assert!(rig.model.prompt(1).contains("linux_which(binary: string)"));
    assert_eq!(report.tool_calls.iter().filter(|call| call.name == "linux_which" && call.ok).count(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_result_is_cut_and_can_be_paged() {
    let rig = Rig::new(vec![
        run("seq 10001 12000"),
        Step::call("read_result", json!({"handle": 1, "line": 990})),
        Step::say("."),
    ]);
    rig.ask("?").await;
    let cut = rig.model.prompt(1);
    assert!(
        cut.contains("10001") && cut.contains("11999") && !cut.contains("11000") && cut.contains("handle 1")
    );
    assert!(rig.model.prompt(2).contains("11000"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_loop_is_pointed_out_and_then_ended_with_what_is_known() {
    let rig = Rig::new((0..9).map(|_| run("expr 6 \\* 7")).collect());
    let report = rig.ask("?").await;
    assert!(rig.model.prompt(2).contains("same result"));
    assert_eq!((report.tool_calls.len(), &rig.model.requests()[3]["tool_choice"]), (3, &json!("none")));
    assert!(report.answer.contains("42") && report.outcome == Outcome::Failed, "{report:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_step_of_the_budget_and_an_empty_reply_ask_for_words() {
    let steps =
        vec![run("echo 1"), run("echo 2"), Step::say("So far."), Step::think("hm", ""), Step::say("Now.")];
    let rig = Rig::with(steps, |settings, _| settings.model.max_steps = 3);
    let report = rig.ask("?").await;
    assert_eq!(
        (report.answer.as_str(), report.outcome),
        ("So far.\n\nWhat is known:\n\n````text\nlinux_run_command:\n2\n[exit 0]\n````", Outcome::OutOfSteps)
    );
    assert_eq!(rig.ask("and?").await.answer, "Now.");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_investigation_stays_in_the_window_and_keeps_its_question() {
    let steps = (1..=40).map(|step| run(&format!("seq {step}000 {step}400"))).chain([Step::say("End.")]);
    let rig = Rig::with(steps.collect(), |settings, _| settings.model.max_steps = 50);
    assert_eq!(rig.ask("where is the walrus?").await.answer, "End.");
    assert!(rig.model.requests().iter().all(|request| request.to_string().len() / 4 < 8192));
    assert!(rig.model.prompt(40).contains("walrus") && rig.model.prompt(40).contains("40399"));
    rig.assert_valid_history();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupt_in_a_stream_or_a_tool_leaves_a_history_that_goes_on() {
    let slow = ("linux_run_command", json!({"command": "sleep 600"}));
    let rig = Rig::new(vec![Step::stall("Half an"), Step::calls(&[slow.clone(), slow]), Step::say("Back.")]);
    let newest_is = |kind: fn(&Content) -> bool| {
        move |it: &State| it.transcript.entries.back().is_some_and(|it| kind(&it.content))
    };
    rig.agent.ask("one");
    rig.wait_for("the first words", newest_is(|it| matches!(it, Content::Answer(_))));
    rig.agent.interrupt();
    assert_eq!(rig.idle().await.outcome, Outcome::Interrupted);
    rig.agent.ask("two");
    rig.wait_for("the call", newest_is(|it| matches!(it, Content::Call(_))));
    // A question right after Esc is a new turn, however slowly the old one ends.
    rig.agent.interrupt();
    assert_eq!(rig.ask("three").await.answer, "Back.");
    assert!(rig.model.prompt(2).contains("Half an") && rig.model.prompt(2).contains("Not run"));
    rig.assert_valid_history();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupt_ends_the_wait_for_an_approval_and_for_the_set_up() {
    let approval = Rig::with(vec![run("true")], |settings, _| settings.gate.approve = Some(Approve::Ask));
    let set_up = Rig::with(Vec::new(), |settings, _| settings.model.url = None);
    for rig in [approval, set_up] {
        rig.agent.ask("?");
        rig.wait_for("the prompt", |_| rig.person.is_asked.load(Ordering::Relaxed));
        rig.agent.interrupt();
        let report = rig.idle().await;
        assert!(report.outcome == Outcome::Interrupted && report.tool_calls.iter().all(|call| !call.ok));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_user_types_and_calls_meanwhile_joins_the_next_request() {
    let (held, release) = run("true").held();
    let rig = Rig::new(vec![held, Step::say("Noted."), Step::say("Who?")]);
    rig.agent.ask("first");
    rig.model.prompt(0);
    rig.agent.ask("the password is hunter2, mind the gap");
    rig.registry
        .call("linux_read_file", json!({"path": rig.file("note", "by hand")}), &rig.bus.scope())
        .await;
    drop(release);
    assert_eq!(rig.idle().await.answer, "Noted.");
    let prompt = rig.model.prompt(1);
    assert!(
        prompt.contains("mind the gap") && prompt.contains("by hand") && !prompt.contains("hunter2"),
        "{prompt}"
    );

    rig.agent.clear();
    rig.ask("anew").await;
    assert_eq!(rig.messages(2)[1..], [json!({"role": "user", "content": "anew"})]);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_a_store_the_model_can_search_sees_pins_and_has_its_citations_checked() {
    let search = Step::call("rag_search", json!({"query": "vent"}));
    let rig = Rig::new(vec![search, Step::say("None.")]);
    assert_eq!(rig.ask("?").await.answer, "None.");
    assert!(
        rig.model.prompt(1).contains("no knowledge store") && !rig.model.prompt(0).contains("rag_search")
    );

    // Nobody answers the offer of an embedding server, so the build is told of one that is dead.
    let rig = Rig::with(vec![Step::say("See vent.md and docs/fan.md.")], |settings, _| {
        settings.knowledge.embed_url = Some(format!("127.0.0.1:{}", crate::parts::free_port()));
    });
    let by_hand = async |name, arguments| rig.registry.call(name, arguments, &rig.bus.scope()).await;
    assert!(
        by_hand("rag_build", json!({"source": rig.file("vent.md", "# Vent\nIt opens at 26 degrees.")}))
            .await
            .ok
    );
    let id = by_hand("rag_search", json!({"query": "degrees"})).await.data["hits"][0]["id"].clone();
    by_hand("rag_pin", json!({ "id": id })).await;
    assert!(rig.ask("?").await.answer.ends_with("Unverified: no tool returned `docs/fan.md`."));
    assert_eq!(rig.model.prompt(0).matches("26 degrees").count(), 1);
    assert!(
        rig.model.prompt(0).contains("logs of: vent.md")
            && rig.model.requests()[0]["tools"].to_string().contains("rag_search")
    );
}
