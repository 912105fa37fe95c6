//! `cargo test`.

use anyhow::Result;
use async_trait::async_trait;
use serde::Deserialize;

use super::harness::{Harness, Ran, Test, TestRunner, is_command};
use super::libtest;
use crate::protocol::invocation::Invocation;
use crate::text::file_name;

pub struct Cargo;

#[derive(Deserialize)]
struct Artifact {
    executable: String,
    manifest_path: String,
}

impl TestRunner for Cargo {
    fn is_started_by(&self, run: &Invocation) -> bool {
        is_command(run, "cargo", &["test", "t"])
    }
}

#[async_trait]
impl Harness for Cargo {
    /// Documentation tests are left out, since their programs are not kept.
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>> {
        let loud: Vec<_> =
            ran.run.args.iter().filter(|arg| !["-q", "--quiet"].contains(&&***arg)).cloned().collect();
        let mut parts = loud.splitn(2, |arg| arg == "--");
        let (ours, theirs) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        // When it is quiet, it does not tell which binary runs.
        let output = if loud == ran.run.args { ran.output.clone() } else { ran.ask(loud.clone()).await? };
        if !output.contains(" Running ") {
            return Ok(Vec::new());
        }
        let list = ["--no-run", "--offline", "--message-format=json"].map(String::from);
        let artifacts = ran.ask([ours, &list].concat()).await?;
        let artifacts: Vec<Artifact> =
            artifacts.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let mut tests = Vec::new();
        for section in output.split("   Doc-tests ").next().unwrap_or_default().split("  Running ").skip(1) {
            let heading = section.lines().next().unwrap_or_default();
            let Some(artifact) = artifacts.iter().find(|it| heading.contains(file_name(&it.executable)))
            else {
                continue;
            };
            let folder = artifact.manifest_path.trim_end_matches("/Cargo.toml").to_owned();
            let mut binary = Invocation {
                program: artifact.executable.clone(),
                cwd: Some(folder.clone()),
                ..ran.with(theirs.into())
            };
            binary.env.insert("CARGO_MANIFEST_DIR".into(), folder);
            let found = libtest::tests(&binary, section);
            // A test that kills the binary, or one with a harness of its own, is not named.
            if found.iter().all(|it| it.has_passed) && section.contains("error: test failed") {
                let name = heading.split(" (").next().unwrap_or(heading).into();
                tests.push(Test { name, run: binary, output: section.into(), ..Test::default() });
            }
            tests.extend(found);
        }
        Ok(tests)
    }
}
