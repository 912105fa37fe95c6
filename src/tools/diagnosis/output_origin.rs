//! `output_origin`.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::gdb::shorten;
use crate::protocol::tool::Class;
use crate::tools::gdb::{debugger, effect_of_move};
use crate::tools::{Context, Effect, Output, Tool};
use crate::triage::{self, Trial};

const RUN_LIMIT: Duration = Duration::from_secs(10);
const SHOWN_LINE_BYTES: usize = 200;

/// For a wrong result or an error message: find the line that printed it, and where the value came from.
#[derive(Deserialize, JsonSchema)]
pub struct OutputOrigin {
    /// Words of the output line. The last line by default.
    text: Option<String>,
}

impl Tool for OutputOrigin {
    const NAME: &'static str = "output_origin";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        effect_of_move(true, context).await
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (gdb, runner, scope) = (debugger(context).await?, &context.services.runner, &context.scope);
        let ending = Trial::with(runner, &gdb, RUN_LIMIT, scope, async |trial| trial.finish().await).await?;
        let lines: Vec<_> = ending.output.lines().filter(|line| !line.trim().is_empty()).collect();
        let Some(at) = most_like(&lines, self.text.as_deref().unwrap_or_default()) else {
            bail!("The program printed nothing ({}).", ending.how);
        };
        let (printed, until_then) = (shorten(lines[at].trim(), SHOWN_LINE_BYTES), lines[..=at].join("\n"));
        let Some((site, trail)) =
            Box::pin(triage::output_origin(runner, gdb, lines[at], &until_then, scope)).await?
        else {
            bail!("No string in the program's source fits its output \"{printed}\".");
        };
        let mut text =
            format!("\"{printed}\" is printed at {site}.\n    {}", site.code.as_deref().unwrap_or_default());
        text.extend(trail.as_ref().map(|trail| format!("\n{}", trail.text())));
        Output::new(text, json!({"output": printed, "location": site, "origin": trail}))
    }
}

/// The line that shares the most words with `text`. Of equals, the last.
fn most_like(lines: &[&str], text: &str) -> Option<usize> {
    let words = |text: &str| -> HashSet<String> {
        text.split(|it: char| !it.is_alphanumeric())
            .filter(|it| !it.is_empty())
            .map(str::to_lowercase)
            .collect()
    };
    let wanted = words(text);
    (0..lines.len())
        .max_by_key(|&at| (text.contains(lines[at].trim()), words(lines[at]).intersection(&wanted).count()))
}
