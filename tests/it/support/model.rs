//! A model server that follows a script, to force a sequence or a fault. The unit tests share this file.

#![allow(dead_code, reason = "each of the two test binaries uses a part")]

#[path = "http.rs"]
pub mod http;

use std::collections::{HashMap, VecDeque};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::parts::{PATIENCE, eventually};
use http::{Request, Server};

/// The response to one chat request.
pub enum Step {
    /// The `delta` of each chunk of a stream that ends well.
    Deltas(Vec<Value>),
    /// Streams the text, and then stays silent until the client hangs up.
    Stall(String),
    Raw {
        status: u16,
        kind: &'static str,
        body: Vec<u8>,
    },
    /// Waits until the sender sends or is dropped.
    Held(Receiver<()>, Box<Step>),
}

impl Step {
    pub fn say(text: &str) -> Self {
        Self::Deltas(words("content", text))
    }

    pub fn think(reasoning: &str, answer: &str) -> Self {
        Self::Deltas([words("reasoning_content", reasoning), words("content", answer)].concat())
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::calls(&[(name, arguments)])
    }

    /// Arguments that are a string are sent as they are, valid JSON or not.
    pub fn calls(calls: &[(&str, Value)]) -> Self {
        let delta = |(index, (name, arguments)): (usize, &(&str, Value))| {
            let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
            let function = json!({"name": name, "arguments": arguments});
            json!({"tool_calls": [{"index": index, "id": format!("id{index}"), "function": function}]})
        };
        Self::Deltas(calls.iter().enumerate().map(delta).collect())
    }

    pub fn stall(text: &str) -> Self {
        Self::Stall(text.into())
    }

    pub fn status(status: u16, body: Value) -> Self {
        Self::Raw { status, kind: "application/json", body: body.to_string().into() }
    }

    pub fn stream(body: impl Into<Vec<u8>>) -> Self {
        Self::Raw { status: 200, kind: "text/event-stream", body: body.into() }
    }

    /// The step, and what releases it.
    pub fn held(self) -> (Self, Sender<()>) {
        let (release, wait) = channel();
        (Self::Held(wait, Box::new(self)), release)
    }
}

fn words(field: &str, text: &str) -> Vec<Value> {
    text.split_inclusive(' ').map(|word| json!({ field: word })).collect()
}

/// Gives the refusal of a request's body, if the server would refuse it.
type Rule = Box<dyn Fn(&Value) -> Option<Step> + Send>;

#[derive(Default)]
struct Script {
    rule: Option<Rule>,
    refusals: usize,
    reading: Option<Value>,
    steps: VecDeque<Step>,
    pages: HashMap<String, Value>,
    requests: Vec<Value>,
    keys: Vec<String>,
}

pub struct ScriptedModel {
    pub port: u16,
    server: Server,
    script: Arc<Mutex<Script>>,
}

impl ScriptedModel {
    /// Serves the model `scripted`, with a window of 8192 tokens. Past the last step, a request gets a 400.
    pub fn start(steps: Vec<Step>) -> Self {
        let script = Arc::new(Mutex::new(Script { steps: steps.into(), ..Script::default() }));
        let shared = script.clone();
        let server = Server::start(move |request| respond(&request, next_step(&request, &shared)));
        let model = Self { port: server.port, server, script };
        model.page("/v1/models", json!({"object": "list", "data": [{"id": "scripted"}]}));
        model.page("/props", json!({"default_generation_settings": {"n_ctx": 8192}}));
        model
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.server.url())
    }

    /// Sets what the model takes each question to be about, in place of what its English words suggest.
    pub fn reads_as(&self, about: &str, fix: bool) -> &Self {
        self.script.lock().unwrap().reading = Some(json!({"about": about, "fix": fix}));
        self
    }

    /// A request that the rule refuses takes no step, and is not among `requests`.
    pub fn refuse(&self, rule: impl Fn(&Value) -> Option<Step> + Send + 'static) {
        self.script.lock().unwrap().rule = Some(Box::new(rule));
    }

    pub fn refusals(&self) -> usize {
        self.script.lock().unwrap().refusals
    }

    /// Sets the answer to a GET, or to a POST under `/api`. Null is a 404, and one with `error` a 403.
    pub fn page(&self, path: &str, body: Value) {
        self.script.lock().unwrap().pages.insert(path.into(), body);
    }

    /// The bodies of the POSTs so far.
    pub fn requests(&self) -> Vec<Value> {
        self.script.lock().unwrap().requests.clone()
    }

    /// Waits for the POST with this index, and gives the text of all its messages.
    pub fn prompt(&self, index: usize) -> String {
        let request = eventually("a request to the model", || self.requests().get(index).cloned());
        let messages = request["messages"].as_array().unwrap();
        messages.iter().filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n")
    }

    /// The `Authorization` headers so far.
    pub fn keys(&self) -> Vec<String> {
        self.script.lock().unwrap().keys.clone()
    }
}

/// The request to read a question takes no step of the script.
fn reading_of(question: &str) -> Value {
    let signs =
        [("slow", "slow"), ("wrong", "wrong-output"), ("hang", "hang"), ("run it", "run"), ("go on", "run")];
    let failures = ["crash", "why", "bug", "fix"].map(|word| (word, "crash"));
    let about = signs.into_iter().chain(failures).find(|(sign, _)| question.to_lowercase().contains(sign));
    json!({"about": about.map_or("other", |(_, about)| about), "fix": question.contains("fix")})
}

fn next_step(request: &Request, script: &Mutex<Script>) -> Step {
    let mut script = script.lock().unwrap();
    script.keys.extend(request.header("authorization").map(String::from));
    if request.method == "POST" && !request.path.starts_with("/api/") {
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        if body["messages"][0]["content"].as_str().is_some_and(|system| system.contains("Sort the message."))
        {
            let question = body["messages"][1]["content"].as_str().unwrap();
            return Step::say(&script.reading.clone().unwrap_or_else(|| reading_of(question)).to_string());
        }
        if let Some(refusal) = script.rule.as_ref().and_then(|rule| rule(&body)) {
            script.refusals += 1;
            return refusal;
        }
        script.requests.push(body);
        return script
            .steps
            .pop_front()
            .unwrap_or_else(|| Step::status(400, json!({"error": "the script is over"})));
    }
    match script.pages.get(&request.path).filter(|page| !page.is_null()) {
        Some(page) => Step::status(if page.get("error").is_some() { 403 } else { 200 }, page.clone()),
        None => Step::status(404, json!({"error": "no such page"})),
    }
}

fn respond(request: &Request, step: Step) {
    let chunk = |delta: &Value| format!("data: {}\n\n", json!({"choices": [{"delta": delta}]}));
    match step {
        Step::Deltas(deltas) => {
            let first = chunk(&json!({"role": "assistant", "content": null}));
            let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
            let counts = json!({"prompt_tokens": request.body.len() / 4, "completion_tokens": deltas.len()});
            let usage = json!({"choices": [], "usage": counts});
            let middle: String = deltas.iter().map(chunk).collect();
            respond(
                request,
                Step::stream(format!("{first}{middle}data: {end}\n\ndata: {usage}\n\ndata: [DONE]\n\n")),
            );
        }
        Step::Stall(text) => {
            respond(request, Step::stream(chunk(&json!({ "content": text }))));
            request.wait_for_hang_up();
        }
        Step::Raw { status, kind, body } => request.reply(status, &[("Content-Type", kind)], &body),
        Step::Held(wait, step) => {
            let _ = wait.recv_timeout(PATIENCE);
            respond(request, *step);
        }
    }
}
