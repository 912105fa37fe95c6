//! GoogleTest.

use anyhow::Result;
use async_trait::async_trait;

use super::harness::{Framework, Harness, Ran, Test};

const START: &str = "[ RUN      ] ";
const STOPPING: &[&str] = &["--gtest_break_on_failure", "--gtest_catch_exceptions=0"];

pub struct GoogleTest;

impl Framework for GoogleTest {
    fn has_printed(&self, output: &str) -> bool {
        output.contains(START)
    }
}

#[async_trait]
impl Harness for GoogleTest {
    /// One that has no verdict has ended the program.
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>> {
        let test = |section: &str| {
            let (name, output) = section.split_once('\n').unwrap_or((section, ""));
            let kept = ran.run.args.iter().filter(|arg| !arg.starts_with("--gtest_")).cloned();
            let output = output.split("\n[----------]").next().unwrap_or(output);
            (!output.contains("[  SKIPPED ]")).then(|| Test {
                name: name.into(),
                run: ran.with(kept.chain([format!("--gtest_filter={name}")]).collect()),
                has_passed: output.contains(&format!("[       OK ] {name}")),
                output: output.into(),
                stopping: Some(STOPPING),
            })
        };
        Ok(ran.output.split(START).skip(1).filter_map(test).collect())
    }
}
