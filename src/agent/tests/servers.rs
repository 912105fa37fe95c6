//! The ways in which model servers differ and fail.

use serde_json::json;

use super::*;
use crate::parts::free_port;
use crate::protocol::chat::Outcome;

async fn failure(rig: &Rig) -> String {
    let report = rig.ask("?").await;
    assert_eq!(report.outcome, Outcome::Failed, "{report:?}");
    report.detail.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_loads_is_busy_or_breaks_off_is_tried_again() {
    let rig = Rig::new(vec![
        Step::status(503, json!({"error": {"message": "Loading model"}})),
        Step::status(429, json!({"error": "slow down"})),
        Step::stream("data: {\"choices\":[{\"delta\":{\"content\":\"Cut\"}}]}\n\n"),
        Step::stream("error: {\"message\":\"slot lost\"}\n\n"),
        Step::say("Here."),
    ]);
    assert_eq!(rig.ask("?").await.answer, "Here.");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_lasting_fault_names_its_cause_and_the_next_question_tries_again() {
    let inside_200 = || Step::status(200, json!({"error": {"code": 402, "message": "no credit"}}));
    let page = Step::Raw { status: 200, kind: "text/html", body: "<html>".into() };
    let steps = vec![
        Step::status(401, json!({"error": "bad key sk-12345678"})),
        inside_200(),
        page,
        Step::say("Up."),
    ];
    let rig = Rig::with(steps, |settings, _| settings.model.api_key = Some("sk-12345678\n".into()));
    let refused = failure(&rig).await;
    assert!(refused.contains("BACKTRAIL_API_KEY") && !refused.contains("sk-123"), "{refused}");
    assert!(failure(&rig).await.contains("no credit"));
    assert!(failure(&rig).await.contains("not an OpenAI-compatible"));
    assert_eq!(rig.ask("?").await.answer, "Up.");
    assert!(rig.model.keys().contains(&"Bearer sk-12345678".into()));

    let dead =
        Rig::with(Vec::new(), |settings, _| settings.model.url = Some(format!("127.0.0.1:{}", free_port())));
    assert!(failure(&dead).await.contains("Start it, or correct --model-url"));
    let silent = Rig::with(vec![Step::stall("")], |settings, _| settings.model.timeout_seconds = 1);
    assert!(failure(&silent).await.contains("timeout_seconds"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_overflow_said_aloud_or_by_an_empty_stream_is_survived() {
    let error = json!({"type": "exceed_context_size_error", "n_prompt_tokens": 3000, "n_ctx": 2900});
    for overflow in [Step::status(400, json!({ "error": error })), Step::stream("data: [DONE]\n\n")] {
        let rig = Rig::new(vec![run("seq 1000 1800"), overflow, Step::say("Fits.")]);
        assert_eq!(rig.ask("?").await.answer, "Fits.");
        assert!(rig.model.prompt(2).len() + 1500 < rig.model.prompt(1).len());
        rig.assert_valid_history();
    }
    let tiny = Rig::new(vec![Step::status(400, json!({ "error": error }))]);
    assert!(failure(&tiny).await.contains("-c 8192"));
}

#[tokio::test(flavor = "multi_thread")]
async fn ollama_which_cuts_in_silence_is_sent_no_more_than_its_window() {
    let rig = Rig::with(vec![Step::say("Fine.")], |_, model| {
        model.page("/props", Value::Null);
        model.page(
            "/v1/models",
            json!({"data": [{"id": "nomic-embed-text"}, {"id": "idle"}, {"id": "qwen:latest"}]}),
        );
        model.page("/api/ps", json!({"models": [{"name": "qwen:latest", "context_length": 3000}]}));
    });
    rig.ask(&"a long paste\n".repeat(5000)).await;
    let request = &rig.model.requests()[0];
    assert!(request["model"] == "qwen:latest" && request.to_string().len() < 3000 * 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_without_native_calls_reads_and_writes_them_as_text() {
    let call = || {
        Step::say(
            "```json\n{\"name\": \"linux_run_command\", \"arguments\": {\"command\": \"expr 6 + 7\"}}\n```",
        )
    };
    let refusal = Step::status(400, json!({"error": "gemma does not support tools"}));
    let by_refusal = Rig::new(vec![refusal, call(), Step::say("13.")]);
    let by_caps = Rig::with(vec![call(), Step::say("13.")], |_, model| {
        model.page("/props", json!({"chat_template_caps": {"supports_tools": false}}));
    });
    for rig in [by_refusal, by_caps] {
        assert!(rig.ask("?").await.tool_calls[0].ok);
        let last = rig.model.requests().pop().unwrap();
        assert!(
            last.get("tools").is_none() && last["messages"][0]["content"].to_string().contains("linux_grep")
        );
        assert!(
            last["messages"][3]["role"] == "user"
                && last["messages"][3]["content"].to_string().contains("13")
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_does_not_stream_is_understood_and_gets_its_reasoning_back() {
    let details = json!([{"type": "reasoning.encrypted", "data": "opaque"}]);
    let call = json!({"function": {"name": "linux_which", "arguments": {"binary": "sh"}}});
    let message = json!({"content": null, "reasoning_details": details, "tool_calls": [call]});
    let rig = Rig::new(vec![Step::status(200, json!({"choices": [{"message": message}]})), Step::say(".")]);
    assert!(rig.ask("?").await.tool_calls[0].ok);
    assert_eq!(rig.messages(1)[2]["reasoning_details"], details);
    rig.assert_valid_history();
}

#[tokio::test(flavor = "multi_thread")]
async fn discovery_passes_over_a_dead_port_a_web_server_and_an_embedding_server() {
    let (web, embedding) = (ScriptedModel::start(Vec::new()), ScriptedModel::start(Vec::new()));
    web.page("/v1/models", json!({"hello": "world"}));
    embedding.page("/v1/models", json!({"data": [{"id": "all-MiniLM-L6-v2.gguf"}]}));
    let rig = Rig::with(vec![Step::say("Found.")], |settings, model| {
        (settings.model.url, settings.model.api_key) = (None, Some("key".into()));
        settings.model.discover = vec![free_port(), web.port, embedding.port, model.port];
    });
    assert_eq!(rig.ask("?").await.answer, "Found.");
    assert!(web.keys().is_empty());
    assert_eq!(rig.bus.bus.state().read().run.model.as_ref().unwrap().window, Some(8192));
}
