//! Reads values and containers of a process that goes on running. The reading is done by Python inside gdb, where
//! following a pointer costs microseconds and not a round trip.

mod pause;
pub mod render;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::mi::Done as Reply;
use super::{Calls, Debugger, lock};
use crate::bus::Scope;
use crate::gdb::mi;

/// Each comes after those that it imports.
const MODULES: &[(&str, &str)] = &[
    ("live_memory", include_str!("live_memory.py")),
    ("live_hashes", include_str!("live_hashes.py")),
    ("live_keys", include_str!("live_keys.py")),
    ("live_containers", include_str!("live_containers.py")),
    ("live_expression", include_str!("live_expression.py")),
    ("live_tree", include_str!("live_tree.py")),
    ("live_queries", include_str!("live_queries.py")),
    ("live_pause", include_str!("live_pause.py")),
];
const MAX_EXPRESSION_BYTES: usize = 4096;
const MAX_REHEARSED: usize = 1000;
const REHEARSAL: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "query", rename_all = "snake_case")]
pub enum Query {
    Evaluate { expression: String },
    MapGet { expression: String, key: String },
    Enumerate { expression: String, offset: u64, limit: u64 },
}

pub struct Reading {
    /// `{name, type, value | children}`, and what the query adds.
    pub tree: Value,
    /// From asking the process to stop until gdb had set it running, so a little more than it stood still.
    pub paused: Duration,
    /// It was read while the process ran.
    pub may_be_torn: bool,
}

#[derive(Default)]
pub(super) struct Live {
    installed: OnceCell<()>,
    rehearsed: Mutex<HashSet<String>>,
}

/// A query as it goes to gdb.
struct Request {
    json: Value,
    calls: Calls,
    patience: Duration,
    language: Option<&'static str>,
}

impl Request {
    fn command(&self) -> String {
        let language = self.language.map(|language| format!(" --language {language}")).unwrap_or_default();
        let line = python_call("live_queries", "serve", Some(&self.json));
        format!("-interpreter-exec{language} console {}", mi::quote(&line))
    }
}

impl Query {
    fn texts(&self) -> (&str, &str) {
        match self {
            Self::Evaluate { expression } | Self::Enumerate { expression, .. } => (expression, ""),
            Self::MapGet { expression, key } => (expression, key),
        }
    }
}

impl Debugger {
    /// A process that runs is paused for it if `pauses`, and then runs on. One that is stopped stays so.
    pub async fn read_live(
        self: &Arc<Self>,
        query: &Query,
        calls: Calls,
        pauses: bool,
        scope: &Scope,
    ) -> Result<Reading> {
        let (expression, key) = query.texts();
        ensure!(!expression.trim().is_empty(), "The expression is empty. Name a variable.");
        ensure!(
            expression.len() + key.len() <= MAX_EXPRESSION_BYTES,
            "The expression is over the limit of 4 KiB."
        );
        self.live
            .installed
            .get_or_try_init(|| self.install_python(MODULES, "Live inspection", scope))
            .await?;
        // No key moves the program meanwhile, and queries take turns.
        let moving = scope.cancellable(self.moving.clone().lock_owned()).await?;
        let is_running = self.phase().is_running();
        let option =
            if is_running { self.program_language_option() } else { self.language_option(scope).await };
        let timeouts = &self.settings.gdb.timeouts;
        let limit = if calls == Calls::Allowed { timeouts.call_seconds.0 } else { timeouts.eval_seconds.0 };
        let request = |limit| {
            let json = self.request_json(query, is_running, limit);
            // The script ends a long read by itself, with better words.
            let patience = if calls == Calls::Allowed {
                limit
            } else {
                timeouts.eval_seconds.0 + Duration::from_secs(2)
            };
            Request { json, calls, patience, language: option.strip_prefix(" --language ") }
        };
        let ask = async |request: Request| {
            self.mi_calling(&request.command(), calls, request.patience, scope).await
        };
        if !is_running || !pauses {
            ensure!(!is_running || calls == Calls::Forbidden, "A call or an assignment needs the pause.");
            let tree = tree_of(find_answer(&ask(request(limit)).await?)?).map_err(|error| {
                if is_running {
                    anyhow!(
                        "{error} Without the pause only globals can be read, and only by a gdb on the target."
                    )
                } else {
                    error
                }
            })?;
            return Ok(Reading { tree, paused: Duration::ZERO, may_be_torn: is_running });
        }
        // gdb reads debug info when it is first needed, which takes far longer than the query. So a new
        // expression is tried out on the running process first.
        if calls == Calls::Forbidden && self.live.is_new(expression) {
            ask(request(REHEARSAL)).await?;
        }
        // In a task of its own, so that a caller that goes away cannot leave the process stopped.
        let (debugger, request, scope) = (self.clone(), request(limit), scope.clone());
        let paused = tokio::spawn(async move {
            let _moving = moving;
            debugger.answer_paused(&request, &scope).await
        });
        let (answer, paused) = paused.await??;
        Ok(Reading { tree: tree_of(answer)?, paused, may_be_torn: false })
    }

    fn request_json(&self, query: &Query, is_running: bool, limit: Duration) -> Value {
        let output = &self.settings.gdb.output;
        let mut request = json!(query);
        request["seconds"] = limit.as_secs_f64().into();
        request["prefers_globals"] = is_running.into();
        request["limits"] = json!({
            "max_depth": output.max_depth.min(MAX_DEPTH),
            "max_children": output.max_children,
            "string_truncate": output.string_truncate,
        });
        request
    }
}

/// A level of the tree is two of JSON, of which serde reads 128.
const MAX_DEPTH: u32 = 32;

impl Live {
    fn is_new(&self, expression: &str) -> bool {
        let mut rehearsed = lock(&self.rehearsed);
        if rehearsed.len() >= MAX_REHEARSED {
            rehearsed.clear();
        }
        rehearsed.insert(expression.into())
    }
}

/// A JSON string is a Python string too.
fn python_call(module: &str, function: &str, argument: Option<&Value>) -> String {
    let argument = argument.map(|json| Value::from(json.to_string()).to_string()).unwrap_or_default();
    format!("python __import__('{module}').{function}({argument})")
}

fn find_answer(reply: &Reply) -> Result<Value> {
    let answer = reply.output.lines().rev().find_map(|line| line.strip_prefix("live-answer "));
    let answer = answer.with_context(|| format!("gdb gave no answer: {}", reply.output.trim()))?;
    serde_json::from_str(answer).context("The answer is too large. Ask for less")
}

fn tree_of(mut answer: Value) -> Result<Value> {
    match answer["error"].as_str() {
        Some(error) if error.contains("signaled while in a function called") => {
            bail!("The call crashed. It was unwound, and the process carries on.")
        }
        Some(error) => bail!("{error}"),
        None => Ok(answer["node"].take()),
    }
}
