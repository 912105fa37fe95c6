//! Servers that refuse what the real providers refuse, in their words.

use serde_json::json;

use super::*;

fn replies(body: &Value) -> impl Iterator<Item = &Value> {
    body["messages"].as_array().unwrap().iter().filter(|it| it["role"] == "assistant")
}

fn refusal(message: &str) -> Step {
    Step::status(400, json!({"error": {"message": message}}))
}

/// A call, with further fields in the reply and in the call.
fn call_with(mut delta: Value, mut call: Value) -> Step {
    call["id"] = "call_0123456789-abcdef".into();
    call["function"] = json!({"name": "linux_which", "arguments": r#"{"binary": "sh"}"#});
    delta["tool_calls"] = json!([call]);
    Step::Deltas(vec![delta])
}

fn signed_call() -> Step {
    call_with(json!({}), json!({"extra_content": {"google": {"thought_signature": "signed"}}}))
}

fn reasoned_call(field: &str) -> Step {
    call_with(json!({ field: "I look for a shell." }), json!({}))
}

fn gemini(body: &Value) -> Option<Step> {
    let is_unsigned = |reply: &Value| {
        reply
            .get("tool_calls")
            .is_some_and(|it| it[0]["extra_content"]["google"]["thought_signature"].is_null())
    };
    let error = json!({"code": 400, "message": "Function call is missing a thought_signature in functionCall parts."});
    replies(body).any(is_unsigned).then(|| Step::status(400, json!([{ "error": error }])))
}

fn deepseek(body: &Value) -> Option<Step> {
    let lacks = |it: &Value| {
        it.get("tool_calls").is_some() && it["reasoning_content"].as_str().is_none_or(str::is_empty)
    };
    let message = "The `reasoning_content` in the thinking mode must be passed back to the API.";
    replies(body).any(lacks).then(|| refusal(message))
}

fn groq(body: &Value) -> Option<Step> {
    let stranger = ["reasoning_content", "extra_content", "provider"]
        .into_iter()
        .find(|field| body["messages"].to_string().contains(&format!("\"{field}\":")))?;
    Some(refusal(&format!("'messages.2' : for 'role:assistant' property '{stranger}' is unsupported")))
}

fn mistral(body: &Value) -> Option<Step> {
    let messages = body["messages"].as_array().unwrap();
    let mut ids = messages.iter().filter_map(|it| it["tool_call_id"].as_str());
    let error =
        |status, message: Value| Some(Step::status(status, json!({"object": "error", "message": message})));
    if body.get("stream_options").is_some() {
        let detail = json!({"type": "extra_forbidden", "loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"});
        error(422, json!({"detail": [detail]}))
    } else if ids.any(|id| id.len() != 9 || !id.bytes().all(|it| it.is_ascii_alphanumeric())) {
        error(400, "Tool call id must be a-z, A-Z, 0-9, with a length of 9.".into())
    } else if messages.windows(2).any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user") {
        error(400, "Unexpected role 'user' after role 'tool'".into())
    } else {
        None
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_came_with_a_reply_goes_back_to_that_provider_and_to_no_other() {
    let rig = Rig::new(vec![signed_call(), Step::say("One."), Step::say("Five.")]);
    let others = [
        (deepseek as fn(&Value) -> Option<Step>, reasoned_call("reasoning_content")),
        (groq, reasoned_call("reasoning")),
        (mistral, Step::say("")),
    ];
    rig.model.refuse(gemini);
    assert_eq!(rig.ask("?").await.answer, "One.");
    assert_eq!(rig.messages(1)[2]["tool_calls"][0]["extra_content"]["google"]["thought_signature"], "signed");

    // Each is refused once for each thing that it has to be taught.
    for ((rule, first), (own, refusals)) in others.into_iter().zip([(1, 1), (1, 0), (0, 1)]) {
        let other = ScriptedModel::start(vec![first, Step::say("Next.")]);
        other.refuse(rule);
        rig.models.switch(&other.url(), &rig.bus.scope()).await.unwrap();
        assert_eq!(rig.ask("and?").await.answer, "Next.");
        let last = other.requests().pop().unwrap().to_string();
        assert_eq!(
            (last.matches("I look for a shell.").count(), other.refusals()),
            (own, refusals),
            "{last}"
        );
        assert!(!last.contains("signed"));
    }
    rig.models.switch("default", &rig.bus.scope()).await.unwrap();
    assert_eq!(rig.ask("and?").await.answer, "Five.");
    let last = rig.model.requests().pop().unwrap().to_string();
    assert!(last.contains("signed") && last.contains("skip_thought") && !last.contains("I look"), "{last}");
    rig.assert_valid_history();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resumed_or_folded_conversation_keeps_what_its_provider_wants_back() {
    let reasoned = |step: usize| {
        let Step::Deltas(call) = run(&format!("seq {step}000 {step}400")) else { unreachable!() };
        Step::Deltas([vec![json!({"reasoning_content": "Let me count. ".repeat(60)})], call].concat())
    };
    let rig = Rig::new((1..=12).map(reasoned).chain([Step::say("End."), Step::say("Resumed.")]).collect());
    rig.model.refuse(deepseek);
    assert_eq!(rig.ask("?").await.answer, "End.");
    assert!(rig.model.prompt(12).contains("read_result with handle"), "nothing was folded");

    let events = rig.bus.events().await.into_iter().map(|event| json!(event));
    rig.agent.restore(events.filter_map(|event| event.get("message").cloned()).collect());
    assert_eq!((rig.ask("and?").await.answer.as_str(), rig.model.refusals()), ("Resumed.", 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_that_refuses_its_own_reasoning_and_a_template_that_refuses_a_question_after_a_result() {
    let rig = Rig::new(vec![reasoned_call("reasoning_content"), run("true"), Step::say("Done.")]);
    rig.model.refuse(groq);
    assert_eq!((rig.ask("?").await.answer.as_str(), rig.model.refusals()), ("Done.", 1));

    let by_template = |body: &Value| {
        let template =
            "After the optional system message, conversation roles must alternate user and assistant roles";
        let mut pairs = body["messages"].as_array().unwrap().windows(2);
        let is_refused = pairs.any(|pair| pair[0]["role"] == "tool" && pair[1]["role"] == "user");
        is_refused.then(|| Step::status(500, json!({"error": {"message": template}})))
    };
    let call = || Step::Deltas(vec![json!({"tool_calls": [{"function": {"name": "list_tools"}}]})]);
    for rule in [mistral, by_template] {
        // The last step of the budget asks for words, straight after a result.
        let rig = Rig::with(vec![call(), Step::say("So far.")], |settings, _| settings.model.max_steps = 2);
        rig.model.refuse(rule);
        assert!(rig.ask("?").await.answer.starts_with("So far."));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn openai_gets_its_own_parameters_no_more_than_its_rate_and_needs_no_list() {
    let rig = Rig::with(vec![run("seq 10001 13000"), Step::say("Fits.")], |settings, model| {
        (settings.model.name, settings.model.window) = (Some("o-large".into()), Some(100_000));
        (settings.model.max_tokens, settings.model.temperature) = (Some(500), Some(0.2));
        model.page("/props", Value::Null);
        let message = "You have insufficient permissions for this operation. Missing scopes: api.model.read.";
        model.page("/v1/models", json!({ "error": message }));
    });
    rig.model.refuse(|body| {
        if body.get("max_tokens").is_some() {
            Some(refusal("Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."))
        } else if body.get("temperature").is_some() {
            Some(refusal("Unsupported value: 'temperature' does not support 0.2 with this model."))
        } else {
            let message = "Request too large for o-large on tokens per min (TPM): Limit 4000, Requested 6000.";
            let error = json!({"error": {"message": message, "code": "rate_limit_exceeded"}});
            (body.to_string().len() / 4 > 4000).then(|| Step::status(429, error))
        }
    });
    assert_eq!((rig.ask("?").await.answer.as_str(), rig.model.refusals()), ("Fits.", 3));
    assert_eq!(rig.model.requests()[1]["max_completion_tokens"], 500);
    assert_eq!(rig.bus.bus.state().read().run.model.as_ref().unwrap().window, Some(4000));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_error_in_an_array_is_read() {
    let rig =
        Rig::new(vec![Step::status(400, json!([{"error": {"code": 400, "message": "No such region"}}]))]);
    assert!(rig.ask("?").await.detail.unwrap().ends_with("answered 400: No such region."));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_model_that_is_loaded_on_demand_has_its_own_window() {
    let ollama = |parameters: &str| {
        let shown = json!({"parameters": parameters, "model_info": {"qwen.context_length": 262_144}});
        vec![("/props", Value::Null), ("/api/ps", json!({"models": []})), ("/api/show", shown)]
    };
    let listed =
        |id: &str, status: &str| json!({"id": id, "owned_by": "llamacpp", "status": {"value": status}});
    let router = vec![
        ("/v1/models", json!({"data": [listed("idle", "unloaded"), listed("org/busy:Q4", "loaded")]})),
        ("/props", json!({"role": "router", "default_generation_settings": {"n_ctx": 0}})),
        ("/props?model=org%2Fbusy%3AQ4", json!({"default_generation_settings": {"n_ctx": 12_000}})),
    ];
    for (pages, window) in [(ollama("num_ctx    16384"), 16_384), (ollama(""), 262_144), (router, 12_000)] {
        let set_pages = |_: &mut Settings, model: &ScriptedModel| {
            pages.into_iter().for_each(|(path, page)| model.page(path, page));
        };
        let rig = Rig::with(vec![Step::say("Here.")], set_pages);
        assert_eq!(rig.ask("?").await.answer, "Here.");
        assert_eq!(rig.bus.bus.state().read().run.model.as_ref().unwrap().window, Some(window));
    }
}
