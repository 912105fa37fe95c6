//! The tools that read a profile.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{effect_of_reading, given, limit};
use crate::perf::Loaded;
use crate::perf::account::{self, Overview, Section, USUAL_LIMIT, display_name, rounded_percent};
use crate::profile::tree::CallTree;
use crate::profile::units::percent;
use crate::profile::{Cost, FunctionId, diff, relatives, table};
use crate::protocol::tool::Class;
use crate::tools::{Context, Effect, Output, Tool};

pub(super) fn overview(loaded: &Loaded, limit: usize) -> (String, Value) {
    let Overview { text, functions, paths, lines } = account::overview(loaded, limit);
    let mut data = about(loaded);
    (data["functions"], data["paths"], data["lines"]) = (json!(functions), json!(paths), json!(lines));
    data["report"] = json!(text);
    (text, data)
}

fn about(loaded: &Loaded) -> Value {
    json!({
        "data_file": loaded.path,
        "event": loaded.profile.event,
        "total": loaded.profile.total().samples,
        "notes": loaded.stored.notes,
    })
}

/// Hot functions, paths and lines of a profile.
#[derive(Deserialize, JsonSchema)]
pub struct PerfReport {
    /// The newest profile by default.
    data_file: Option<String>,
    limit: Option<usize>,
}

impl Tool for PerfReport {
    const NAME: &'static str = "perf_report";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        effect_of_reading(&[&self.data_file], context).await
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let limit = limit(self.limit, USUAL_LIMIT)?;
        let loaded = context.services.profiler.current(given(&self.data_file), &context.scope).await?;
        let (text, data) = overview(&loaded, limit);
        Output::new(text, data)
    }
}

/// The functions with the most self time.
#[derive(Deserialize, JsonSchema)]
pub struct TopFunctions {
    data_file: Option<String>,
    limit: Option<usize>,
}

impl Tool for TopFunctions {
    const NAME: &'static str = "perf_top_functions";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        effect_of_reading(&[&self.data_file], context).await
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let limit = limit(self.limit, 20)?;
        let loaded = context.services.profiler.current(given(&self.data_file), &context.scope).await?;
        let functions = account::functions(&loaded.profile, &loaded.rows()[..limit.min(loaded.rows().len())]);
        let mut data = about(&loaded);
        data["functions"] = json!(functions.data);
        Output::new(account::heading(&loaded) + &functions.text, data)
    }
}

/// Who calls a function and what it calls, with their shares of the time.
#[derive(Deserialize, JsonSchema)]
pub struct Callers {
    function: String,
    data_file: Option<String>,
    limit: Option<usize>,
}

impl Tool for Callers {
    const NAME: &'static str = "perf_callers";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        effect_of_reading(&[&self.data_file], context).await
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let limit = limit(self.limit, USUAL_LIMIT)?;
        let loaded = context.services.profiler.current(given(&self.data_file), &context.scope).await?;
        let (profile, whole) = (&loaded.profile, loaded.profile.total());
        let row = account::find(&loaded, &self.function)?;
        let entry = |&(function, cost): &(FunctionId, Cost)| {
            let (name, share) = (&profile.function(function).name, cost.share(whole));
            let data = json!({ "name": name, "samples": cost.samples, "percent": rounded_percent(share) });
            (format!("{:>6}  {}", percent(share), display_name(profile, function)), data)
        };
        let relatives = relatives::of(profile, row.function);
        let callers = Section::new("Called by", relatives.callers.iter().take(limit).map(entry));
        let callees = Section::new("Calls", relatives.callees.iter().take(limit).map(entry));
        let [own, total] = [row.own, row.total].map(|cost| percent(cost.share(whole)));
        let name = display_name(profile, row.function);
        let text = format!("{name}: {own} self, {total} total.{}{}", callers.text, callees.text);
        let function = account::functions(profile, &[row]).data.pop();
        Output::new(text, json!({ "function": function, "callers": callers.data, "callees": callees.data }))
    }
}

/// The source lines that take the time, in one function or in all.
#[derive(Deserialize, JsonSchema)]
pub struct HotLines {
    function: Option<String>,
    data_file: Option<String>,
    limit: Option<usize>,
}

impl Tool for HotLines {
    const NAME: &'static str = "perf_hot_lines";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        effect_of_reading(&[&self.data_file], context).await
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let limit = limit(self.limit, USUAL_LIMIT)?;
        let loaded = context.services.profiler.current(given(&self.data_file), &context.scope).await?;
        let lines = match given(&self.function) {
            Some(name) => account::lines_of(&loaded, account::find(&loaded, name)?.function, limit),
            None => account::hot_lines(&loaded, limit),
        };
        ensure!(
            !lines.data.is_empty(),
            "There are no source lines for {}. They need a perf.data and a build with -g. For a function of \
             libc or the kernel, ask perf_callers who calls it.{}",
            given(&self.function).unwrap_or("this profile"),
            account::notes(&loaded.stored.notes),
        );
        Output::new(lines.text.trim_start(), json!({ "lines": lines.data }))
    }
}

/// Compare two profiles, by default the last two, to see whether a fix helped.
#[derive(Deserialize, JsonSchema)]
pub struct Diff {
    old_file: Option<String>,
    new_file: Option<String>,
    limit: Option<usize>,
}

impl Tool for Diff {
    const NAME: &'static str = "perf_diff";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        effect_of_reading(&[&self.old_file, &self.new_file], context).await
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let limit = limit(self.limit, USUAL_LIMIT)?;
        let pair =
            context.services.profiler.pair(given(&self.old_file), given(&self.new_file), &context.scope);
        let [old, new] = pair.await?;
        let both = diff::compare(&old.profile, &new.profile);
        let changes = account::changes(&both, table::rows(&both, &CallTree::top_down(&both, None)), limit);
        let text = format!(
            "Before: {}\nAfter: {}\n{}\nA share also grows when other functions shrink.",
            account::heading(&old),
            account::heading(&new),
            changes.text
        );
        Output::new(text, json!({ "old": about(&old), "new": about(&new), "functions": changes.data }))
    }
}
