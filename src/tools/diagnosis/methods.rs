//! Each of triage's methods of experiment by itself.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::protocol::tool::Class;
use crate::tools::{Context, Effect, Output, Tool, Triage};
use crate::triage::{Hints, Method};

const MAX_LINES: usize = 5000;

/// Compare the code that the failing run executes with that of the tests or arguments that pass.
#[derive(Deserialize, JsonSchema)]
pub struct RunsContrast {
    /// The failing test.
    test: Option<String>,
    /// Other arguments with which it works.
    passing: Option<Vec<String>>,
}

/// Cut the failing input file, stdin or arguments down while the failure stays the same.
#[derive(Deserialize, JsonSchema)]
pub struct InputShrink {}

/// Change one instruction at a time in contained runs, to find the line with which the failure is gone.
#[derive(Deserialize, JsonSchema)]
pub struct Intervene {
    /// Change only this function.
    function: Option<String>,
    /// The failing test.
    test: Option<String>,
    /// Other arguments with which it works.
    passing: Option<Vec<String>>,
    /// A file with the right output.
    expect: Option<String>,
    /// With `code`, repeat only the experiment of a report.
    address: Option<u64>,
    code: Option<String>,
}

/// Find the commit and the hunk since which it fails, in a copy.
#[derive(Deserialize, JsonSchema)]
pub struct HistoryBisect {
    /// A commit at which it worked.
    good: String,
    /// The failing test.
    test: Option<String>,
}

/// Run it until it fails, and count how often it does.
#[derive(Deserialize, JsonSchema)]
pub struct RunRepeat {
    times: u32,
}

/// Each is a triage that uses one method.
trait Experiment {
    fn plan(&self) -> Result<(Triage, Hints)>;
}

fn using(method: Method) -> Hints {
    Hints { method: Some(method), ..Hints::default() }
}

impl Experiment for RunsContrast {
    fn plan(&self) -> Result<(Triage, Hints)> {
        Ok((
            Triage { test: self.test.clone(), passing: self.passing.clone(), ..Triage::default() },
            using(Method::Contrast),
        ))
    }
}

impl Experiment for InputShrink {
    fn plan(&self) -> Result<(Triage, Hints)> {
        Ok((Triage::default(), using(Method::Shrink)))
    }
}

impl Experiment for Intervene {
    fn plan(&self) -> Result<(Triage, Hints)> {
        ensure!(self.address.is_some() == self.code.is_some(), "Give both `address` and `code`, or neither.");
        let (test, passing, expect) = (self.test.clone(), self.passing.clone(), self.expect.clone());
        let (function, change) = (self.function.clone(), self.address.zip(self.code.clone()));
        Ok((
            Triage { test, passing, expect, ..Triage::default() },
            Hints { function, change, ..using(Method::Intervene) },
        ))
    }
}

impl Experiment for HistoryBisect {
    fn plan(&self) -> Result<(Triage, Hints)> {
        Ok((
            Triage { test: self.test.clone(), good: Some(self.good.clone()), ..Triage::default() },
            using(Method::Bisect),
        ))
    }
}

impl Experiment for RunRepeat {
    fn plan(&self) -> Result<(Triage, Hints)> {
        Ok((Triage { repeat: Some(self.times), ..Triage::default() }, using(Method::Repeat)))
    }
}

async fn carry_out((call, hints): (Triage, Hints), context: &Context) -> Result<Output> {
    let lists_lines = hints.method == Some(Method::Contrast);
    let diagnosis =
        Box::pin(Triage { origin: Some(true), private: Some(true), ..call }.search(hints, context)).await?;
    let mut data = json!(diagnosis.report);
    if lists_lines {
        let lines = diagnosis.spectrum.iter().take(MAX_LINES);
        let line = |(site, score): &(crate::protocol::triage::Site, f32)| json!({"file": site.file, "line": site.line, "function": site.function, "score": score});
        data["lines"] = lines.map(line).collect();
    }
    diagnosis.output(data)
}

macro_rules! tools {
    ($($experiment:ty = $name:literal),*) => {
        $(impl Tool for $experiment {
            const NAME: &'static str = $name;
            const CLASS: Class = Class::Observe;

            async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
                self.plan()?.0.effect(context).await
            }

            async fn run(self, context: &Context) -> Result<Output> {
                carry_out(self.plan()?, context).await
            }
        })*
    };
}

tools!(
    RunsContrast = "runs_contrast",
    InputShrink = "input_shrink",
    Intervene = "intervene",
    HistoryBisect = "history_bisect",
    RunRepeat = "run_repeat"
);
