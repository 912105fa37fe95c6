//! An embedding server whose faults a test controls.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::model::http::Server;

#[derive(Default)]
pub struct Behaviour {
    pub model: String,
    /// Another salt is another model.
    pub salt: usize,
    pub longest: Option<usize>,
    /// A batch with this word in it is never answered.
    pub hangs_on: Option<&'static str>,
    pub is_hanging: bool,
    pub is_broken: bool,
    /// All that was embedded.
    pub inputs: Vec<String>,
}

pub struct Embedder {
    pub url: String,
    pub port: u16,
    behaviour: Arc<Mutex<Behaviour>>,
    _server: Server,
}

impl Embedder {
    pub fn start(model: &str) -> Self {
        let behaviour = Arc::new(Mutex::new(Behaviour { model: model.into(), ..Behaviour::default() }));
        let shared = behaviour.clone();
        let server = Server::start(move |request| {
            let mut it = shared.lock().unwrap();
            if request.method == "GET" {
                return request.reply_json(200, &json!({"data": [{"id": it.model}]}));
            }
            let body: Value = serde_json::from_slice(&request.body).unwrap();
            let inputs: Vec<String> = serde_json::from_value(body["input"].clone()).unwrap();
            if it.is_broken {
                request.reply_json(500, &json!({"error": "out of memory"}));
            } else if inputs.iter().any(|input| it.longest.is_some_and(|longest| input.len() > longest)) {
                request.reply_json(500, &json!({"error": {"message": "input is too large to process"}}));
            } else if inputs.iter().any(|input| it.hangs_on.is_some_and(|word| input.contains(word))) {
                it.is_hanging = true;
                drop(it);
                request.wait_for_hang_up();
            } else {
                let item = |(index, input): (usize, &String)| json!({"index": index, "embedding": vector(input, it.salt)});
                request.reply_json(
                    200,
                    &json!({"data": Vec::from_iter(inputs.iter().enumerate().rev().map(item))}),
                );
                it.inputs.extend(inputs);
            }
        });
        Self { url: server.url(), port: server.port, behaviour, _server: server }
    }

    pub fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock().unwrap()
    }
}

fn vector(text: &str, salt: usize) -> Vec<f32> {
    let mut vector = vec![0.0; 256];
    for word in text.to_lowercase().split(|it: char| !it.is_alphabetic()).filter(|it| !it.is_empty()) {
        vector[word.bytes().fold(salt, |hash, byte| (hash * 31 + usize::from(byte)) % 251)] += 1.0;
    }
    vector
}
