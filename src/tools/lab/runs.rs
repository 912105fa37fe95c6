//! Tools that run the target, each within a budget.

use anyhow::{Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::common::{bench, listed, marking_missing, place};
use super::hooks::line;
use super::memory::word;
use crate::config::gdb::Seconds;
use crate::lab::Budget;
use crate::protocol::lab::{Ending, show};
use crate::protocol::memory_place::MemoryPlace;
use crate::protocol::tool::Class;
use crate::text::{head_and_tail, plural};
use crate::tools::{Context, Effect, Output, Tool};

const USUAL_SECONDS: f64 = 2.0;
const USUAL_STOPS: u64 = 100_000;
/// In the result. `list_hits` gives the rest.
const MAX_HITS: usize = 200;
const SHOWN_OUTPUT_BYTES: usize = 600;
const MAX_ARGUMENTS: usize = 16;

/// Run the target and record what the hooks see. It is left stopped.
#[derive(Deserialize, JsonSchema)]
pub struct Run {
    /// Seconds. By default 2.
    duration: Option<f64>,
    /// The most hits, not counting returns. By default 100000.
    max_stops: Option<u64>,
    session: Option<String>,
}

/// Run the target to a place, and record what the hooks see on the way.
#[derive(Deserialize, JsonSchema)]
pub struct RunUntil {
    /// A symbol, symbol+offset or an address.
    target: String,
    /// Seconds.
    timeout: Option<f64>,
    max_stops: Option<u64>,
    session: Option<String>,
}

/// Call a function of the target, and give what it returns.
#[derive(Deserialize, JsonSchema)]
pub struct CallFunction {
    /// A symbol or an address.
    target: String,
    /// Numbers, or places for their addresses.
    #[serde(default)]
    args: Vec<Value>,
    session: Option<String>,
}

fn budget(seconds: f64, stops: Option<u64>) -> Result<Budget> {
    ensure!(stops != Some(0), "Bad argument: `max_stops` must be 1 or more.");
    let Seconds(time) = seconds.try_into().map_err(|problem| anyhow!("Bad argument: {problem}."))?;
    Ok(Budget { time, stops: stops.unwrap_or(USUAL_STOPS) })
}

async fn run(
    until: Option<MemoryPlace>,
    budget: Budget,
    session: Option<&str>,
    context: &Context,
) -> Result<Output> {
    let (bench, scope) = (bench(session, context).await?, &context.scope);
    let (first, has_goal) = (bench.hit_total(), until.is_some());
    let ran = bench.run(until, budget, scope).await?;
    let ((hits, _), total) = (bench.hits(first, MAX_HITS), bench.hit_total() - first);
    // A script that pauses at each hit would spend most of its time here.
    if ran.reason != Ending::Hit {
        bench.debugger.await_output(scope).await;
    }
    let output = bench.debugger.take_new_output();
    let mut text = format!("{} {}", ran.summary, plural(ran.stops, "hit"));
    text += &format!(
        "{}{}",
        if hits.is_empty() { "." } else { ":" },
        listed(hits.iter().map(line), total, ", which list_hits gives.")
    );
    if !output.trim().is_empty() {
        text += &format!("\nOutput:\n{}", head_and_tail(output.trim_end(), SHOWN_OUTPUT_BYTES));
    }
    let mut data = json!(ran);
    (data["hits"], data["first_hit"], data["output"]) = (json!(hits), json!(first), json!(output));
    (data["next_hit"], data["reached"]) = (json!(first + total), json!(ran.reason == Ending::Reached));
    let result = Output::new(text, data)?;
    Ok(if has_goal && !matches!(ran.reason, Ending::Reached | Ending::Hit) {
        result.failed(ran.summary)
    } else {
        result
    })
}

impl Tool for Run {
    const NAME: &'static str = "run";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        Ok(crate::tools::restraint::unasked_run(false, context))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        run(
            None,
            budget(self.duration.unwrap_or(USUAL_SECONDS), self.max_stops)?,
            self.session.as_deref(),
            context,
        )
        .await
    }
}

impl Tool for RunUntil {
    const NAME: &'static str = "run_until";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        Ok(crate::tools::restraint::unasked_run(false, context))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let usual = context.services.settings.gdb.timeouts.run_seconds.0.as_secs_f64();
        let budget = budget(self.timeout.unwrap_or(usual), self.max_stops)?;
        marking_missing(run(Some(place(&self.target)?), budget, self.session.as_deref(), context).await)
    }
}

impl CallFunction {
    fn written(&self) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        format!("{}({})", self.target, self.args.iter().map(plain).collect::<Vec<_>>().join(", "))
    }

    async fn call(&self, context: &Context) -> Result<Output> {
        ensure!(self.args.len() <= MAX_ARGUMENTS, "A call has at most {MAX_ARGUMENTS} arguments.");
        let (bench, scope) = (bench(self.session.as_deref(), context).await?, &context.scope);
        let function = bench.locate(&place(&self.target)?, "call", scope).await?;
        ensure!(
            function.is_function || function.type_name.is_none(),
            "`{}` is data, not a function.",
            self.target
        );
        let mut arguments = Vec::new();
        for argument in &self.args {
            arguments.push(word(argument, &bench, scope).await?.cast_signed());
        }
        let value = bench.call(function.address, &arguments, scope).await?;
        let returned = if value.is_null() { String::new() } else { format!(" {}", show(&value)) };
        Output::new(format!("{} returned{returned}.", self.written()), json!({ "value": value }))
    }
}

impl Tool for CallFunction {
    const NAME: &'static str = "call_function";
    const CLASS: Class = Class::Write;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        let session =
            self.session.as_ref().map(|session| format!(" in the session {session}")).unwrap_or_default();
        Ok(Some(Effect::new(Class::Write, format!("call {}{session}", self.written()))))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        marking_missing(self.call(context).await)
    }
}
