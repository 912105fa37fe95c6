//! `ab_test`.

use anyhow::{Context as _, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::exec::quote;
use crate::gdb::Calls;
use crate::protocol::tool::Class;
use crate::text::head_and_tail;
use crate::tools::commands::{Words, seconds, writes};
use crate::tools::gdb::debugger;
use crate::tools::{Context, Effect, Output, Tool};
use crate::triage::{Ending, Trial};

const DEFAULT_SECONDS: u64 = 5;
const SHOWN_OUTPUT_BYTES: usize = 300;

/// Test a hypothesis: run the program as it is (A) and with one thing changed (B). Give one of set, args and env.
#[derive(Deserialize, JsonSchema)]
pub struct AbTest {
    hypothesis: String,
    /// An assignment, such as `count = 3`. It needs `at`.
    set: Option<String>,
    /// FUNCTION or FILE:LINE, where `set` is made, the first time that it is reached.
    at: Option<String>,
    /// Other arguments.
    args: Option<Words>,
    /// NAME=VALUE
    env: Option<String>,
    /// Seconds for each run; 5 by default.
    timeout: Option<f64>,
}

enum Change<'a> {
    Set { assignment: &'a str, at: &'a str },
    Arguments(String),
    Variable(&'a str),
}

impl AbTest {
    fn change(&self) -> Result<Change<'_>> {
        fn given(text: &Option<String>) -> Option<&str> {
            text.as_deref().map(str::trim).filter(|it| !it.is_empty())
        }
        let change = match (given(&self.set), &self.args, given(&self.env)) {
            (Some(assignment), None, None) => {
                ensure!(assignment.contains('='), "`set` is an assignment, such as `count = 3`.");
                Change::Set {
                    assignment,
                    at: given(&self.at).context("`set` needs `at`: where to make it.")?,
                }
            }
            (None, Some(words), None) => Change::Arguments(
                Words::split(Some(words))?.iter().map(|it| quote(it)).collect::<Vec<_>>().join(" "),
            ),
            (None, None, Some(variable)) => {
                ensure!(variable.contains('='), "`env` is NAME=VALUE.");
                Change::Variable(variable)
            }
            _ => bail!("A pair differs in one thing. Give exactly one of `set`, `args` and `env`."),
        };
        ensure!(!change.to_string().contains(char::is_control), "The change must be on one line.");
        Ok(change)
    }
}

impl std::fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Set { assignment, at } => write!(f, "`{assignment}` at {at}"),
            Self::Arguments(words) => write!(f, "the arguments `{words}`"),
            Self::Variable(variable) => write!(f, "`{variable}` in its environment"),
        }
    }
}

impl Change<'_> {
    async fn make(&self, trial: &Trial, context: &Context) -> Result<()> {
        let (gdb, scope) = (&trial.run.gdb, &context.scope);
        let command = match self {
            Self::Set { assignment, at } => {
                trial.run_to(at).await?;
                return gdb.evaluate(assignment, Calls::Forbidden, scope).await.map(drop);
            }
            Self::Arguments(words) => format!("set args </dev/null {words}"),
            Self::Variable(variable) => format!("set environment {variable}"),
        };
        gdb.console(&command, scope).await.map(drop)
    }
}

impl Tool for AbTest {
    const NAME: &'static str = "ab_test";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let change = self.change()?;
        let subject = debugger(context).await?.subject().map(|it| it.to_string()).unwrap_or_default();
        Ok(Some(writes(format!("run {subject} as it is, and with {change}"), Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (change, limit) = (self.change()?, seconds(self.timeout, DEFAULT_SECONDS)?);
        let (gdb, runner, scope) = (debugger(context).await?, &context.services.runner, &context.scope);
        let plain = || Trial::with(runner, &gdb, limit, scope, async |trial| trial.finish().await);
        let b = Trial::with(runner, &gdb, limit, scope, async |trial| {
            change.make(trial, context).await?;
            trial.finish().await
        });
        let (b, a) = (b.await?, plain().await?);
        // A difference shows nothing if two runs with no change differ as well.
        let again = if a == b { None } else { Some(plain().await?) };
        let (verdict, sentence) = match again {
            None => ("same", "The change makes no difference."),
            Some(again) if a.how != b.how && again.how == a.how => {
                ("differs", "The change alters how the run ends.")
            }
            Some(again) if again == a => ("differs", "The change alters only the output."),
            Some(_) => ("unsteady", "Two runs with no change differ too, so the pair shows nothing."),
        };
        let shown = |Ending { how, output, obstacle }: &Ending| {
            let met = obstacle.map(|it| format!(" (the contained run {it})")).unwrap_or_default();
            match output.is_empty() {
                true => format!("{how}{met}"),
                false => {
                    format!("{how}{met}, after printing:\n{}", head_and_tail(output, SHOWN_OUTPUT_BYTES))
                }
            }
        };
        let text = format!("{sentence}\nA, as it is: {}\nB, with {change}: {}", shown(&a), shown(&b));
        let change = change.to_string();
        Output::new(
            text,
            json!({"hypothesis": self.hypothesis, "change": change, "verdict": verdict, "a": a, "b": b}),
        )
    }
}
