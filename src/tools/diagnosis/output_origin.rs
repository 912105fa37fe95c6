//! `output_origin`.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::bus::Cancelled;
use crate::gdb::{Debugger, shorten};
use crate::parse::fault::outline::{self, Format};
use crate::protocol::tool::Class;
use crate::protocol::triage::{Site, Trail};
use crate::tools::gdb::{debugger, effect_of_move};
use crate::tools::{Context, Effect, Output, Tool};
use crate::triage::{self, Trial};

const RUN_LIMIT: Duration = Duration::from_secs(10);
const MAX_FILES: usize = 200;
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
        let printed = shorten(lines[at].trim(), SHOWN_LINE_BYTES);
        let Some((file, format)) = printer_of(lines[at], &gdb, context).await? else {
            bail!("No string in the program's source fits its output \"{printed}\".");
        };
        let code = gdb.source(&file, scope).await?.line(format.line).map(|line| line.trim().to_owned());
        let site = Site { file: Some(file.clone()), line: Some(format.line), code, ..Site::default() };
        let mut text =
            format!("\"{printed}\" is printed at {site}.\n    {}", site.code.as_deref().unwrap_or_default());

        let mut trail: Option<Trail> = None;
        if let Some(value) = &format.value {
            let earlier = lines[..at].iter().filter(|line| format.fit(line).is_some()).count();
            let traced = Trial::with(runner, &gdb, RUN_LIMIT, scope, async |trial| {
                trial.run_to(&format!("'{file}':{}", format.line), earlier).await?;
                triage::value_origin(runner, trial.gdb.clone(), value, scope).await
            });
            match traced.await {
                Ok(traced) => text += &format!("\n{}", trail.insert(traced).text()),
                Err(error) if error.is::<Cancelled>() => return Err(error),
                Err(error) => text += &format!("\n`{value}` was not traced: {error:#}"),
            }
        }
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

async fn printer_of(output: &str, gdb: &Debugger, context: &Context) -> Result<Option<(String, Format)>> {
    let mut fitting = Vec::new();
    for file in crate::inspect::own_files(gdb, &context.scope).await?.into_iter().take(MAX_FILES) {
        let Ok(source) = gdb.source(&file, &context.scope).await else { continue };
        let formats = outline::formats(source.text()).into_iter();
        fitting.extend(formats.filter_map(|format| Some((format.fit(output)?, file.clone(), format))));
    }
    let best = fitting.into_iter().max_by_key(|(fit, _, format)| (*fit, format.value.is_some()));
    Ok(best.map(|(_, file, format)| (file, format)))
}
