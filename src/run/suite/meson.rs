//! `meson test`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde::Deserialize;

use super::harness::{Harness, Ran, Test, TestRunner, is_command};
use crate::protocol::invocation::Invocation;

const MAX_LOG_BYTES: usize = 256 << 20;

pub struct Meson;

/// A line of `testlog.json`.
#[derive(Deserialize)]
struct Logged {
    name: String,
    result: String,
    command: Vec<String>,
    #[serde(default)]
    stdout: String,
}

/// An entry of `intro-tests.json`.
#[derive(Deserialize)]
struct Defined {
    cmd: Vec<String>,
    env: BTreeMap<String, String>,
    workdir: Option<String>,
}

impl TestRunner for Meson {
    fn is_started_by(&self, run: &Invocation) -> bool {
        is_command(run, "meson", &["test"])
    }
}

/// The name in a line such as `1/9 name  OK  0.01s`.
pub fn passed(line: &str) -> Option<&str> {
    let (count, rest) = line.trim_start().split_once(' ')?;
    let (name, time) = rest.rsplit_once(" OK ")?;
    let is_timed = time.split_whitespace().next()?.trim_end_matches('s').parse::<f32>().is_ok();
    (count.contains('/') && is_timed).then(|| name.trim())
}

#[async_trait]
impl Harness for Meson {
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>> {
        let log = ran.output.lines().rev().find_map(|line| line.strip_prefix("Full log written to "));
        let Some((folder, name)) = log.and_then(|it| it.trim_end_matches(".txt").rsplit_once("/meson-logs/"))
        else {
            return Ok(Vec::new());
        };
        let (folder, target) = (ran.absolute(folder), ran.runner.targets.current());
        let log =
            target.read_file(&format!("{folder}/meson-logs/{name}.json"), MAX_LOG_BYTES, ran.scope).await?;
        let defined = target
            .read_file(&format!("{folder}/meson-info/intro-tests.json"), MAX_LOG_BYTES, ran.scope)
            .await?;
        let defined: Vec<Defined> =
            serde_json::from_slice(&defined).context("Cannot read Meson's list of tests")?;
        let test = |it: Logged| {
            // The status of one that is expected to fail is not its verdict.
            let has_passed = it.result == "OK";
            let is_plain = has_passed || ["FAIL", "TIMEOUT", "ERROR"].contains(&&*it.result);
            let (program, args) = it.command.split_first().filter(|_| is_plain)?;
            let definition = defined.iter().find(|defined| it.command.starts_with(&defined.cmd));
            let cwd = definition.and_then(|it| it.workdir.clone()).or(Some(folder.clone()));
            let mut run = Invocation { program: program.clone(), cwd, stdin: None, ..ran.with(args.into()) };
            run.env.extend(definition.into_iter().flat_map(|it| it.env.clone()));
            Some(Test { name: it.name, run, has_passed, output: it.stdout, stopping: None })
        };
        Ok(serde_json::Deserializer::from_slice(&log)
            .into_iter()
            .map_while(Result::ok)
            .filter_map(test)
            .collect())
    }
}
