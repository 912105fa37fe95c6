//! Catch2, versions 2 and 3.

use anyhow::Result;
use async_trait::async_trait;

use super::harness::{Framework, Harness, Ran, Test};

/// It stands above and below the name of each test that fails.
const RULE: &str = "-------------------------------------------------------------------------------\n";

pub struct Catch2;

impl Framework for Catch2 {
    fn has_printed(&self, output: &str) -> bool {
        output.contains(" is a Catch") && output.contains(RULE)
    }
}

#[async_trait]
impl Harness for Catch2 {
    /// It names only those that fail, and wraps a long name.
    async fn tests(&self, ran: &Ran<'_>) -> Result<Vec<Test>> {
        let list: &[&str] = match ran.output.contains(" is a Catch v2") {
            true => &["--list-test-names-only"],
            false => &["--list-tests", "--verbosity", "quiet"],
        };
        let names = ran
            .ask(ran.run.args.iter().cloned().chain(list.iter().map(|it| it.to_string())).collect())
            .await?;
        let sections: Vec<_> = ran.output.split(RULE).skip(1).collect();
        let squeezed = |text: &str| text.replace(char::is_whitespace, "");
        let names: Vec<_> =
            names.lines().filter(|name| !name.is_empty()).map(|name| name.trim_matches('"')).collect();
        // A heading goes on with the names of sections, so the longest name that begins it is the test's.
        let owner = |heading: &str| {
            names
                .iter()
                .copied()
                .filter(|name| squeezed(heading).starts_with(&squeezed(name)))
                .max_by_key(|name| name.len())
        };
        let failures: Vec<_> = sections
            .chunks_exact(2)
            .filter(|it| it[1].contains("FAILED:"))
            .map(|it| (owner(it[0]), it[1]))
            .collect();
        let test = |name: &&str| {
            let output = failures.iter().find(|(owner, _)| *owner == Some(*name)).map(|(_, output)| *output);
            let escaped =
                name.chars().flat_map(|c| "\\,[]*~\"".contains(c).then_some('\\').into_iter().chain([c]));
            Test {
                name: name.to_string(),
                run: ran.with(vec![escaped.collect()]),
                has_passed: output.is_none(),
                output: output.unwrap_or_default().into(),
                stopping: Some(&["--break"]),
            }
        };
        Ok(names.iter().map(test).collect())
    }
}
