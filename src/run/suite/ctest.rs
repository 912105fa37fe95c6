//! CTest.

use std::collections::HashMap;

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;

use super::harness::{Harness, Ran, Test, TestRunner};
use crate::protocol::invocation::Invocation;
use crate::text::file_name;

/// With one of these, the exit status is not the verdict, so CTest itself has to run the test.
const JUDGING: [&str; 4] =
    ["WILL_FAIL", "PASS_REGULAR_EXPRESSION", "FAIL_REGULAR_EXPRESSION", "ENVIRONMENT_MODIFICATION"];

pub struct CTest;

#[derive(Deserialize)]
struct Listing {
    tests: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

impl TestRunner for CTest {
    fn is_started_by(&self, run: &Invocation) -> bool {
        file_name(&run.program) == "ctest"
    }
}

/// The name and the verdict in a line such as `1/9 Test #1: name ....***Failed 0.01 sec`.
pub fn verdict(line: &str) -> Option<(&str, bool)> {
    let (_, rest) = line.split_once(" Test ")?.1.split_once(": ")?;
    let (name, result) = rest.rsplit_once(" .")?;
    let has_run = !["Not Run", "Skipped"].iter().any(|it| result.contains(it));
    (has_run && result.ends_with(" sec")).then(|| (name, result.contains(" Passed ")))
}

#[async_trait]
impl Harness for CTest {
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>> {
        let verdicts: HashMap<_, _> = ran.output.lines().filter_map(verdict).collect();
        let listing = ran.ask([ran.run.args.clone(), vec!["--show-only=json-v1".into()]].concat()).await?;
        let json = &listing[listing.find('{').unwrap_or(0)..];
        let listing: Listing =
            serde_json::from_str(json).context("CTest does not list its tests. That takes version 3.14")?;
        let test = |it: Listed| {
            // One that has begun and has no verdict was cut short.
            let says = |end: &str| ran.output.contains(&format!(": {}{end}", it.name));
            let has_passed =
                verdicts.get(&*it.name).copied().or_else(|| (says("\n") && !says(" .")).then_some(false))?;
            let property = |name: &str| it.properties.iter().find(|it| it.name == name).map(|it| &it.value);
            if JUDGING.iter().any(|name| property(name).is_some_and(|value| *value != false)) {
                let only =
                    ["-R".into(), format!("^{}$", regex::escape(&it.name)), "--output-on-failure".into()];
                let run = ran.with([&ran.run.args[..], &only].concat());
                return Some(Test { name: it.name, run, has_passed, stopping: Some(&[]), ..Test::default() });
            }
            let (program, args) = it.command.split_first()?;
            let cwd = property("WORKING_DIRECTORY").and_then(Value::as_str).map(String::from);
            let mut run = Invocation { program: program.clone(), cwd, stdin: None, ..ran.with(args.into()) };
            let variables = property("ENVIRONMENT").and_then(Value::as_array).into_iter().flatten();
            run.env.extend(
                variables
                    .filter_map(|it| it.as_str()?.split_once('='))
                    .map(|(name, value)| (name.into(), value.into())),
            );
            Some(Test { name: it.name, run, has_passed, ..Test::default() })
        };
        Ok(listing.tests.into_iter().filter_map(test).collect())
    }
}
