//! Reads values and containers of a process that goes on running.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bus::Scope;
use crate::exec::lock;
use crate::gdb::mi::{Error, Language, Refusal, RefusalKind};
use crate::gdb::python::{self, Module, VALUE_TREE};
use crate::gdb::{Calls, Debugger};

const MAX_EXPRESSION_BYTES: usize = 4096;
const MAX_REHEARSED: usize = 1000;
const REHEARSAL: Duration = Duration::from_millis(20);
/// A level of the tree is two of JSON, of which serde reads 128.
const MAX_DEPTH: u32 = 32;

static EXPRESSION: Module = python::module!("live_expression", [VALUE_TREE]);
static QUERIES: Module = python::module!("live_queries", [EXPRESSION]);

python::functions! {
    in QUERIES;
    fn answer(query: &Query, limits: Limits, prefers_globals: bool) -> Answer;
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "query", rename_all = "snake_case")]
pub enum Query {
    Evaluate { expression: String },
    MapGet { expression: String, key: String },
    Enumerate { expression: String, offset: u64, limit: u64 },
}

#[derive(Serialize)]
struct Limits {
    seconds: f64,
    max_depth: u64,
    max_children: u64,
    max_string: u64,
}

#[derive(Deserialize)]
pub struct Answer {
    /// `{name, type, value | children}`, and what the query adds.
    pub tree: Value,
    pub text: String,
}

pub struct Reading {
    pub answer: Answer,
    pub paused: Duration,
    /// It was read while the process ran.
    pub may_be_torn: bool,
}

/// The expressions whose debug info gdb has read.
#[derive(Default)]
struct Rehearsed(Mutex<HashSet<String>>);

impl Rehearsed {
    fn is_new(&self, expression: &str) -> bool {
        let mut rehearsed = lock(&self.0);
        if rehearsed.len() >= MAX_REHEARSED {
            rehearsed.clear();
        }
        rehearsed.insert(expression.into())
    }
}

impl Query {
    /// A process that runs is paused for it if `pauses`, and then runs on. One that is stopped stays so.
    pub async fn ask(
        &self,
        gdb: &Arc<Debugger>,
        calls: Calls,
        pauses: bool,
        scope: &Scope,
    ) -> Result<Reading> {
        let (expression, key) = match self {
            Self::Evaluate { expression } | Self::Enumerate { expression, .. } => (expression, ""),
            Self::MapGet { expression, key } => (expression, key.as_str()),
        };
        ensure!(!expression.trim().is_empty(), "The expression is empty. Name a variable.");
        ensure!(
            expression.len() + key.len() <= MAX_EXPRESSION_BYTES,
            "The expression is over the limit of 4 KiB."
        );
        gdb.install(&QUERIES, scope).await?;
        // No key moves the program meanwhile, and queries take turns.
        let unmoved = gdb.keep_unmoved(scope).await?;
        let is_running = gdb.phase().is_running();
        let language = match is_running {
            true => gdb.main_language().filter(|it| *it != Language::C),
            false => gdb.expression_language(scope).await,
        };
        let (timeouts, output) = (&gdb.settings.gdb.timeouts, &gdb.settings.gdb.output);
        let (time, patience) = match calls {
            Calls::Allowed => (timeouts.call_seconds.0, timeouts.call_seconds.0),
            // The script ends a long read by itself, with better words.
            Calls::Forbidden => (timeouts.eval_seconds.0, timeouts.eval_seconds.0 + Duration::from_secs(2)),
        };
        let call = |time: Duration| {
            let limits = Limits {
                seconds: time.as_secs_f64(),
                max_depth: output.max_depth.min(MAX_DEPTH).into(),
                max_children: output.max_children as u64,
                max_string: output.string_truncate as u64,
            };
            answer(self, limits, is_running).language(language).calls(calls).within(patience)
        };
        if !is_running || !pauses {
            ensure!(!is_running || calls == Calls::Forbidden, "A call or an assignment needs the pause.");
            return match gdb.python(call(time), scope).await {
                Ok(answer) => Ok(Reading { answer, paused: Duration::ZERO, may_be_torn: is_running }),
                Err(Error::Refused(Refusal { kind, message })) if is_running => {
                    let remedy =
                        "Without the pause only globals can be read, and only by a gdb on the target.";
                    bail!(Refusal { kind, message: format!("{message} {remedy}") })
                }
                Err(error) => Err(explain(error.into())),
            };
        }
        // gdb reads debug info when it is first needed, which takes far longer than the query. So a new
        // expression is tried out on the running process first.
        if calls == Calls::Forbidden
            && gdb.extension::<Rehearsed>().is_new(expression)
            && let Err(error) = gdb.python(call(REHEARSAL), scope).await
            && error.refusal().is_none()
        {
            return Err(error.into());
        }
        let (answer, paused) = gdb.python_paused(call(time), unmoved, scope).await.map_err(explain)?;
        Ok(Reading { answer, paused, may_be_torn: false })
    }
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    match Refusal::kind_of(&error) {
        Some(RefusalKind::CallCrashed) => {
            anyhow!("The call crashed. It was unwound, and the process carries on.")
        }
        _ => error,
    }
}
