//! Rust's own test harness.

use anyhow::Result;
use async_trait::async_trait;

use super::harness::{Framework, Harness, Ran, Test};
use crate::protocol::invocation::Invocation;

pub struct LibTest;

impl Framework for LibTest {
    fn has_printed(&self, output: &str) -> bool {
        output.contains("\ntest result: FAILED.")
    }
}

#[async_trait]
impl Harness for LibTest {
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>> {
        Ok(tests(&ran.run, &ran.output))
    }
}

/// The name in a line such as `test name ... ok`. A documentation test's line is left out, since an edit moves it.
pub fn passed(line: &str) -> Option<&str> {
    line.strip_prefix("test ")?.strip_suffix(" ... ok")?.split(" (line ").next()
}

/// The tests of one binary, which has printed `output`.
pub fn tests(binary: &Invocation, output: &str) -> Vec<Test> {
    let test = |name: &str, has_passed| {
        let args = [name, "--exact", "--include-ignored", "--test-threads=1"].map(String::from).into();
        let printed = output.split_once(&format!("---- {name} stdout ----\n")).map_or("", |(_, rest)| rest);
        let output = printed.split("\n---- ").next().and_then(|it| it.split("\nfailures:\n").next());
        let (name, run) = (name.into(), Invocation { args, ..binary.clone() });
        Test {
            name,
            run,
            has_passed,
            output: output.unwrap_or_default().into(),
            stopping: Some(&["--nocapture"]),
        }
    };
    let passed = output.lines().filter_map(passed);
    let summary = output.rsplit_once("\nfailures:\n").map_or("", |(_, names)| names);
    let failed = summary.lines().map_while(|line| line.strip_prefix("    "));
    let passed = passed.map(|name| test(name.trim_end_matches(" - should panic"), true));
    passed.chain(failed.map(|name| test(name, false))).collect()
}
